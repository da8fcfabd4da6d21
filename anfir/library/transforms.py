"""What the transforms return, as the specialiser sees it; the markers that steer them."""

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


@attrs.frozen
class Gradient:
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool


@attrs.frozen
class Jacobian:
    argnums: int | tuple[int, ...]
    has_aux: bool
    is_square: bool = False  # so that forward mode is the cheaper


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


class ByName(tuple[tuple[Any, Any], ...]):
    """The axes for the entries of a dict, in a form that can be hashed."""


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
    return x


def stop_gradient(x: R) -> R:
    """`x` itself. No gradient flows back through the result to the numbers and arrays in it."""
    return x
