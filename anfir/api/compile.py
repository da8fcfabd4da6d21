"""`compile`."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from anfir import loading
from anfir.api.functions import CompiledFunction, Options, compiled_for
from anfir.ir import FuncGraph

P = ParamSpec("P")
Q = ParamSpec("Q")
Owner = TypeVar("Owner")
R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")
Folder = str | os.PathLike[str] | None


class Function(Protocol[P, R_co]):
    """A compiled function, as an editor sees it."""

    __name__: str

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Function[Concatenate[Owner, Q], R_co]", instance: Owner, owner: type | None = None
    ) -> Callable[Q, R_co]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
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
    strict: bool = ...,
    plugins: Iterable[object] = ...,
    save_graphs: Folder = ...,
) -> Function[P, R]: ...
@overload
def compile(
    *,
    backend: str = ...,
    strict: bool = ...,
    plugins: Iterable[object] = ...,
    save_graphs: Folder = ...,
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
@overload
def compile(
    fn: FuncGraph, *, backend: str = ..., plugins: Iterable[object] = ..., save_graphs: Folder = ...
) -> Callable[..., tuple[Any, ...]]: ...
def compile(
    fn: Callable[..., Any] | FuncGraph | None = None,
    *,
    backend: str = "native",
    strict: bool = False,
    plugins: Iterable[object] = (),
    save_graphs: Folder = None,
) -> Any:
    """Compile `fn` on its first call with each signature. Also a decorator.

    The result gives what CPython gives, or raises `CompileError`. `backend` is "native", "cuda"
    for a GPU, "numpy" for the reference, or a plugin's. With `strict`, a line that would run in
    Python is refused. `save_graphs` is a folder for the IR after each pass.

    A typed graph compiles at once, to a function from its arguments to the tuple of its results.
    """
    if isinstance(plugins, str) or not isinstance(plugins, Iterable):
        raise TypeError("plugins must be a list of modules or objects")
    options = Options(
        tuple(plugins), None if save_graphs is None else Path(save_graphs).resolve(), bool(strict)
    )
    if fn is None:
        return functools.partial(
            compile,
            backend=backend,
            strict=strict,
            plugins=options.plugins,
            save_graphs=options.save_graphs,
        )
    if isinstance(fn, FuncGraph):
        return loading.load("anfir.api.graphs").compile_graph(fn, backend, options)
    require_callable(fn)
    if os.environ.get("ANFIR_DISABLE") == "1":
        return fn
    if isinstance(fn, CompiledFunction):
        inner, fn = fn.options, fn.function
        options = Options(
            inner.plugins + options.plugins,
            options.save_graphs or inner.save_graphs,
            options.is_strict or inner.is_strict,
        )
    return compiled_for(backend, fn, options)


def require_callable(fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"expected a function, not {type(fn).__name__}")
