"""`compile`, `grad` and `value_and_grad`."""

import functools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from anfir.compiled import BACKENDS, CompiledFunction, NumPyFunction
from anfir.ir import FuncGraph
from anfir.library.examples import ask
from anfir.library.registry import rule
from anfir.library.staging import known
from anfir.library.transforms import Gradient, GradientOptions
from anfir.library.values import FALSE, Known, Record, Value

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")


class Function(Protocol[P, R_co]):
    """A compiled function, as an editor sees it."""

    @property
    def compilations(self) -> int: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def stages(self, *args: P.args, **kwargs: P.kwargs) -> dict[str, FuncGraph]: ...


@overload
def compile(fn: Callable[P, R], *, backend: str = ...) -> Function[P, R]: ...
@overload
def compile(*, backend: str = ...) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def compile(fn: Callable[..., Any] | None = None, *, backend: str = "native") -> Any:
    """Compile `fn` on its first call with each signature. Also a decorator.

    The result gives what CPython gives, or raises `CompileError`. `backend` is "native", or
    "numpy" for the reference.
    """
    if backend not in BACKENDS:
        raise ValueError(
            f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}"
        )
    if fn is None:
        return functools.partial(compile, backend=backend)
    _require_callable(fn)
    if os.environ.get("ANFIR_DISABLE") == "1":
        return fn
    return BACKENDS[backend](fn.function if isinstance(fn, CompiledFunction) else fn)


def grad(
    fn: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function[P, Any]:
    """The gradient of a function that returns one float, by the arguments at `argnums`.

    With `has_aux`, `fn` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    return _gradient(fn, _options(argnums, False, has_aux))


def value_and_grad(
    fn: Callable[P, R], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function[P, tuple[R, Any]]:
    """Like `grad`, but the result is `(what fn returns, gradient)`."""
    return _gradient(fn, _options(argnums, True, has_aux))


def _require_callable(fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"expected a function, not {type(fn).__name__}")


def _options(argnums: Any, with_value: bool, has_aux: object) -> GradientOptions:
    if not isinstance(argnums, Sequence):
        return GradientOptions(operator.index(argnums), with_value, bool(has_aux))
    return GradientOptions(tuple(map(operator.index, argnums)), with_value, bool(has_aux))


def _gradient(fn: Callable[P, Any], options: GradientOptions) -> Function[P, Any]:
    _require_callable(fn)
    backend = "numpy" if isinstance(fn, NumPyFunction) else "native"
    return cast("Function[P, Any]", BACKENDS[backend](Gradient(fn, options)))


def _inner_gradient(
    with_value: bool, fn: Value, argnums: Value = Known(0), has_aux: Value = FALSE
) -> Value:
    options = ask(_options, known(argnums, "`argnums`"), with_value, known(has_aux, "`has_aux`"))
    return Record(Gradient, (fn,), options)


rule(grad)(functools.partial(_inner_gradient, False))
rule(value_and_grad)(functools.partial(_inner_gradient, True))


@rule(compile)
def _inner_compile(fn: Value, *, backend: Value | None = None) -> Value:
    return fn
