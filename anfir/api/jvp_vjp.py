"""`jvp` and `vjp`, which take a function together with its arguments."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, TypeVar, overload

import numpy as np

from anfir.api.compile import require_callable
from anfir.api.functions import Compilation, Options, inherited
from anfir.calling.ambient import HUNTING_NANS
from anfir.calling.innermost import innermost
from anfir.calling.transforms import Jvp, PythonPullback, Resumable, Transformed, Vjp
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import current, known
from anfir.library.abstract.values import FALSE, Record, Value
from anfir.passes.specialize.transforms.callbacks import follow
from anfir.passes.specialize.transforms.pullbacks import Replay

R = TypeVar("R")
Aux = TypeVar("Aux")
Pull = Callable[[Any], tuple[Any, ...]]


@functools.lru_cache(maxsize=256)
def _shared(kind: Any, options: Options, transform: object, _: Hashable) -> Any:
    return kind(Transformed(None, transform), options)


def applier(fn: Any, transform: object) -> Any:
    """A compiled `(fn, *args)`. Closures over one code share it, so a new lambda costs nothing."""
    require_callable(fn)
    function, _ = innermost(Transformed(fn, transform))
    kind: Any
    kind, options = inherited(fn)
    return _shared(kind, options, transform, id(getattr(function, "__code__", function)))


@overload
def jvp(
    fn: Callable[..., R],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: Literal[False] = ...,
) -> tuple[R, R]: ...
@overload
def jvp(
    fn: Callable[..., tuple[R, Aux]],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: Literal[True],
) -> tuple[R, R, Aux]: ...
@overload
def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool
) -> tuple[Any, ...]: ...
def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`(fn(*primals), its derivative in the direction of the tangents)`, by forward mode.

    With `has_aux`, `fn` returns `(out, aux)` and `aux` comes third.
    """
    return applier(fn, Jvp(bool(has_aux)))(fn, primals, tangents)  # type: ignore[no-any-return]


@overload
def vjp(fn: Callable[..., R], *primals: Any, has_aux: Literal[False] = ...) -> tuple[R, Pull]: ...
@overload
def vjp(
    fn: Callable[..., tuple[R, Aux]], *primals: Any, has_aux: Literal[True]
) -> tuple[R, Pull, Aux]: ...
@overload
def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool) -> tuple[Any, ...]: ...
def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(fn(*primals), pullback)`. `pullback(cotangent)` gives a tuple of gradients.

    It may be called again, and is for the arguments and globals as they were at this call.
    With `has_aux`, `fn` returns `(out, aux)` and `aux` comes third.
    """
    function, log = applier(fn, Resumable(bool(has_aux))), Replay()
    arguments = fn, log, *primals

    def first_run(found: Compilation) -> tuple[Compilation, list[Any], Any]:
        log.clear()
        inputs = found.interface.copied(found.interface.values(arguments))
        return found, inputs, function.call_with(found, arguments)

    found = function.run(arguments, (), first_run, function.with_graph)
    compilation, inputs, (returned, floats, paths) = found
    models = [(np.shape(x), np.asarray(x).dtype) for x in floats]

    def pull(cotangent: Any) -> tuple[Any, ...]:
        replay = Replay(log)
        leaves = (follow(cotangent, path, "the cotangent") for path in paths)
        replay.cotangents = [_conformed(x, *model) for x, model in zip(leaves, models, strict=True)]
        given = compilation.interface.copied(inputs, only_written=True)
        run = compilation.watched if HUNTING_NANS.get() else compilation.on_values
        (gradients,) = run(*(replay if x is log else x for x in given))
        return gradients  # type: ignore[no-any-return]

    pullback = PythonPullback(pull)
    return (returned[0], pullback, returned[1]) if has_aux else (returned, pullback)


def _conformed(leaf: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    array = np.zeros(shape, dtype) if leaf is None else np.asarray(leaf, dtype)
    if array.shape != shape:
        raise ValueError(f"the cotangent has the shape {array.shape}, not {shape}")
    return array


@rule(jvp)
def _inner_jvp(fn: Value, primals: Value, tangents: Value, has_aux: Value = FALSE) -> Value:
    transformed = Record(Transformed, (fn,), Jvp(bool(known(has_aux, "`has_aux`"))))
    return current.stage.call(transformed, [primals, tangents], {})


@rule(vjp)
def _inner_vjp(fn: Value, *primals: Value, has_aux: Value = FALSE) -> Value:
    transformed = Record(Transformed, (fn,), Vjp(bool(known(has_aux, "`has_aux`"))))
    return current.stage.call(transformed, primals, {})
