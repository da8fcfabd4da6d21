"""`compile`, `grad` and `value_and_grad`."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from anfir.compiled import CompiledFunction, NativeFunction, Options, backend_named
from anfir.ir import FuncGraph
from anfir.library.examples import ask
from anfir.library.registry import rule
from anfir.library.staging import known
from anfir.library.transforms import Gradient, GradientOptions
from anfir.library.values import FALSE, Known, Record, Value

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")
Folder = str | os.PathLike[str] | None


class Function(Protocol[P, R_co]):
    """A compiled function, as an editor sees it."""

    @property
    def compilations(self) -> int: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def stages(self, *args: P.args, **kwargs: P.kwargs) -> dict[str, FuncGraph]: ...
    def record(self, *args: P.args, **kwargs: P.kwargs) -> FuncGraph: ...
    def explain(self, *args: P.args, **kwargs: P.kwargs) -> str: ...


@overload
def compile(
    fn: Callable[P, R],
    *,
    backend: str = ...,
    plugins: Iterable[object] = ...,
    save_graphs: Folder = ...,
) -> Function[P, R]: ...
@overload
def compile(
    *, backend: str = ..., plugins: Iterable[object] = ..., save_graphs: Folder = ...
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def compile(
    fn: Callable[..., Any] | None = None,
    *,
    backend: str = "native",
    plugins: Iterable[object] = (),
    save_graphs: Folder = None,
) -> Any:
    """Compile `fn` on its first call with each signature. Also a decorator.

    The result gives what CPython gives, or raises `CompileError`. `backend` is "native", or
    "numpy" for the reference. `save_graphs` is a folder for the IR text after each pass.
    """
    kind = backend_named(backend)
    if isinstance(plugins, str) or not isinstance(plugins, Iterable):
        raise TypeError("plugins must be a list of modules or objects")
    options = Options(tuple(plugins), None if save_graphs is None else Path(save_graphs).resolve())
    if fn is None:
        return functools.partial(
            compile, backend=backend, plugins=options.plugins, save_graphs=options.save_graphs
        )
    _require_callable(fn)
    if os.environ.get("ANFIR_DISABLE") == "1":
        return fn
    if isinstance(fn, CompiledFunction):
        inner, fn = fn.options, fn.function
        options = Options(inner.plugins + options.plugins, options.save_graphs or inner.save_graphs)
    return kind(fn, options)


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
    kind, inherited = (
        (type(fn), fn.options) if isinstance(fn, CompiledFunction) else (NativeFunction, Options())
    )
    return cast("Function[P, Any]", kind(Gradient(fn, options), inherited))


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
