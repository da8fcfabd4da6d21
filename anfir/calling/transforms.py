"""What the transforms return, as the specialiser sees it; the markers that steer them."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from anfir.ir.types import DType

R = TypeVar("R")


class Compiled:
    """A compiled function. Compiled code that calls it compiles its `function` instead."""

    __slots__ = ()
    function: Any


@attrs.define(eq=False)
class Transformed:
    """A transform of a function, not yet compiled. The class of `options` says which.

    Where `function` is None, it is the first argument of each call.
    """

    function: Any
    options: Any
    rules: tuple[Any, ...] = ()  # further functions

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        if not isinstance(getattr(self, "options", None), CustomVjp):
            raise TypeError("only what `custom_vjp` returns takes rules")
        if not (callable(fwd) and callable(bwd)):
            raise TypeError("`fwd` and `bwd` must be functions")
        self.rules = fwd, bwd

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        if not isinstance(getattr(self, "options", None), CustomJvp):
            raise TypeError("only what `custom_jvp` returns takes such a rule")
        if not callable(rule):
            raise TypeError("the rule must be a function")
        self.rules = (rule,)
        return rule


@attrs.frozen
class Gradient:
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool
    memory: int | None = None


@attrs.frozen
class Jacobian:
    argnums: int | tuple[int, ...]
    has_aux: bool
    is_square: bool = False  # so that forward mode is the cheaper
    is_sparse: bool = False


@attrs.frozen
class Jvp:
    has_aux: bool


@attrs.frozen
class Vjp:
    has_aux: bool


@attrs.frozen
class Resumable:
    """`vjp` for a caller in Python. The first argument is a `Replay`."""

    has_aux: bool


class PythonPullback:
    """What `vjp` gives a caller in Python. Compiled code reaches it by a callback."""

    def __init__(self, pull: Callable[[Any], tuple[Any, ...]]) -> None:
        self._pull = pull

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        return self._pull(cotangent)

    @functools.cached_property
    def example(self) -> tuple[Any, ...]:
        """The gradients for a cotangent of zeros."""
        return self._pull(None)


class ByName(tuple[tuple[Any, Any], ...]):
    """The axes for the entries of a dict, in a form that can be hashed."""

    def __repr__(self) -> str:
        return repr(dict(self))


@attrs.frozen
class Vmap:
    in_axes: Any
    out_axes: Any


@attrs.frozen
class Shard:
    in_axes: Any
    out_axes: Any
    parts: int
    chunks: type  # wraps an array that is on other machines


@attrs.frozen
class CustomVjp:
    pass


@attrs.frozen
class CustomJvp:
    pass


@attrs.frozen
class Checkpoint:
    pass


@attrs.frozen
class MixedPrecision:
    dtype: DType


def callback(fn: Callable[..., R], /, *args: Any, like: Any) -> R:
    """`fn(*args)`, run by Python even where the caller is compiled.

    `like` is an example of the result: its structure, dtypes and numbers of dimensions.
    """
    return fn(*args)


def grad_into(x: R, buffer: Any) -> R:
    """`x` itself. The gradient that comes back to the result is also added to `buffer`."""
    if _on_symbols(x, stop_gradient) is not x:
        raise TypeError("a trace copies the arrays that it captures, so it has no `grad_into`")
    return x


def stop_gradient(x: R) -> R:
    """`x` itself. No gradient flows back through the result to the numbers and arrays in it."""
    return _on_symbols(x, stop_gradient)  # type: ignore[no-any-return]


def _on_symbols(tree: Any, marker: Callable[[Any], Any]) -> Any:
    """Record the marker on a tree's traced tensors. A tree with none is returned unchanged."""
    if hasattr(type(tree), "record_call"):
        return tree.record_call(marker, tree)
    if not isinstance(tree, tuple | list | dict):
        return tree
    old = list(tree.values() if isinstance(tree, dict) else tree)
    new = [_on_symbols(item, marker) for item in old]
    if all(map(operator.is_, old, new)):
        return tree
    if isinstance(tree, dict):
        return dict(zip(tree, new, strict=True))
    return type(tree)(*new) if hasattr(tree, "_fields") else type(tree)(new)
