"""The arguments of NumPy's functions that their own rules need not take.

One that has its default value, or that means nothing to a plain array, is dropped. `out` and
`overwrite_input` are carried out around a call without them. Any other is refused.
"""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.registry import DEFINITIONS, without_unions
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import FALSE, Known, Value
from anfir.library.emit.primitives import rule_for
from anfir.library.numpy import outputs, scrambling

Parameters = Mapping[str, inspect.Parameter]
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
_WITHOUT_EFFECT: dict[str, tuple[object, ...]] = {
    "subok": (False, True),  # a subclass is never taken as an array
    "device": ("cpu",),
}
# As methods, these give their positional arguments another meaning than as functions.
_BY_NAME_ONLY = np.any, np.all, np.choose


def _is_numpys(function: object) -> bool:
    home = getattr(function, "__objclass__", function)
    module = getattr(home, "__module__", None)
    return isinstance(function, np.ufunc) or str(module).partition(".")[0] == "numpy"


def _signatures(function: Any) -> tuple[inspect.Signature, Parameters] | None:
    """NumPy's signature, and the parameters of what is compiled for it."""
    is_listed = (rule_for(function) or function in DEFINITIONS) and _is_numpys(function)
    return _read_signatures(function) if is_listed else None


@functools.cache
def _read_signatures(function: Any) -> tuple[inspect.Signature, Parameters] | None:
    found = rule_for(function)
    ours = found.build if found else DEFINITIONS[function]
    try:
        return inspect.signature(function), inspect.signature(ours).parameters
    except ValueError:  # before NumPy 2.4, a function that is written in C has none
        return None


def _has_no_effect(name: str, value: Value, theirs: Parameters) -> bool:
    harmless = (theirs[name].default, *_WITHOUT_EFFECT.get(name, ())) if name in theirs else ()
    return any(value == Known(x) for x in harmless)


def _is_carried_out(function: Any, name: str) -> bool:
    return function in outputs.FUNCTIONS if name == "out" else name == "overwrite_input"


def refused_keywords(function: Any) -> list[str]:
    """The keywords of a listed function of NumPy's that may have only their default value."""
    if not (signatures := _signatures(function)):
        return []
    signature, ours = signatures
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in ours.values()):
        return []  # its own rule decides
    return [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and not (name in ours or name in _WITHOUT_EFFECT or _is_carried_out(function, name))
    ]


def call_with_keywords(
    function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """None if the call is for the function's own rule, as it stands."""
    if not (signatures := _signatures(function)):
        return None
    signature, ours = signatures
    theirs = signature.parameters
    kinds = {parameter.kind for parameter in ours.values()}
    count = sum(parameter.kind in _POSITIONAL for parameter in ours.values())
    if inspect.Parameter.VAR_POSITIONAL in kinds or function in _BY_NAME_ONLY:
        count = len(args)
    if len(args) <= count and not kwargs:
        return None
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return None
    names = [name for name, parameter in theirs.items() if parameter.kind in _POSITIONAL]
    if len(args) > max(count, len(names)):
        return None
    named = {**dict(zip(names[count:], args[count:], strict=False)), **kwargs}
    extra = set() if inspect.Parameter.VAR_KEYWORD in kinds else named.keys() - ours
    if not extra and len(args) <= count:
        return None

    def build(values: Sequence[Value]) -> Value:
        leading, given = values[: len(args)][:count], zip(named, values[len(args) :], strict=True)
        kept = {k: x for k, x in given if not (k in extra and _has_no_effect(k, x, theirs))}
        if unknown := [k for k in kept if k in extra and not _is_carried_out(function, k)]:
            raise Unsupported(f"this `{unknown[0]}` of `{function.__name__}` is not supported")
        return _carried_out(function, leading, kept, dict(zip(names, leading, strict=False)))

    return without_unions([*args, *named.values()], build)


def _carried_out(
    function: Any, args: Sequence[Value], kwargs: dict[str, Value], leading: dict[str, Value]
) -> Value:
    """`leading` has `args` by name."""
    if "out" in kwargs and function in outputs.FUNCTIONS:
        out, overwrites = kwargs.pop("out"), kwargs.pop("overwrite_input", FALSE)
        if known(overwrites, "`overwrite_input`"):
            raise Unsupported("`out` together with `overwrite_input` is not supported")
        return outputs.call_into(out, function, args, kwargs, leading)
    overwrites = kwargs.pop("overwrite_input", FALSE)
    result = call(function, *args, **kwargs)
    if known(overwrites, "`overwrite_input`"):
        scrambling.scramble(function, leading | kwargs)
    return result
