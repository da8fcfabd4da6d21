"""The type rules of the transforms: each call of one becomes a primitive on a typed graph."""

from collections.abc import Callable, Mapping, Sequence

from anfir.calling import transforms
from anfir.errors import Unsupported
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.values import NONE, Array, Record, Union, Value
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms import (
    asides,  # noqa: F401 (registers rules)
    callbacks,  # noqa: F401 (registers a rule)
    custom,
    custom_forward,
    derivatives,
    jacobians,
    maps,
    markers,
    precision,
    pullbacks,
    shards,
)
from anfir.passes.specialize.transforms.pullbacks import Pullback, call_pullback
from anfir.passes.specialize.transforms.staged import Call

__all__ = ["Pullback", "call_pullback", "call_transformed"]
MAX_NESTED = 24

_RULES: dict[type, Callable[..., Value]] = {
    transforms.Gradient: derivatives.gradient,
    transforms.Jvp: derivatives.jvp,
    transforms.Vjp: pullbacks.vjp,
    transforms.Resumable: pullbacks.resumable,
    transforms.Jacobian: jacobians.jacobian,
    transforms.Vmap: maps.vmap,
    transforms.Shard: shards.shard,
    transforms.CustomVjp: custom.custom_vjp,
    transforms.CustomJvp: custom_forward.custom_jvp,
    transforms.Checkpoint: markers.checkpoint,
    transforms.MixedPrecision: precision.mixed_precision,
}


def call_transformed(
    specializer: Specializer, record: Record, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    is_mapping = isinstance(record.detail, transforms.Vmap | transforms.Shard)
    # To map an array, its rank and memory order must be known.
    open_arrays = [k for k, arg in enumerate(args) if is_mapping and _is_one_of_arrays(arg)]

    def with_options(options: Sequence[Value]) -> Value:
        chosen = dict(enumerate(args)) | dict(zip(open_arrays, options, strict=True))
        return _apply(specializer, record, list(chosen.values()), kwargs)

    return without_unions([args[k] for k in open_arrays], with_options)


def _is_one_of_arrays(value: Value) -> bool:
    return isinstance(value, Union) and all(isinstance(x, Array) for x in value.options)


def _apply(
    specializer: Specializer, record: Record, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    function, *rules = record.items
    if function == NONE:
        function, *args = args
    if specializer.transforms == MAX_NESTED:
        raise Unsupported(
            f"transforms nest more than {MAX_NESTED} deep here, as when a function takes its own "
            "gradient, which has derivatives of unbounded order"
        )
    specializer.transforms += 1
    try:
        return _RULES[type(record.detail)](
            Call(specializer, function, args, kwargs), record.detail, *rules
        )
    finally:
        specializer.transforms -= 1
