"""The objects that `compile` and `grad` return, as the specialiser sees them; `stop_gradient`."""

from typing import Any, TypeVar

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.types import is_float
from anfir.library.registry import rule
from anfir.library.staging import call
from anfir.library.values import Array, Known, Number, Record, Value

R = TypeVar("R")


class Compiled:
    """A compiled function. Compiled code that calls it compiles its `function` instead."""

    __slots__ = ()
    function: Any


@attrs.frozen
class GradientOptions:
    argnums: int | tuple[int, ...]
    with_value: bool
    has_aux: bool


@attrs.frozen
class Gradient:
    """The gradient of a function, not yet compiled."""

    function: Any
    options: GradientOptions


def stop_gradient(x: R) -> R:
    """`x` itself. No gradient flows back through the result to the numbers and arrays in it."""
    return x


@rule(stop_gradient)
def _stop_gradient(x: Value) -> Value:
    if isinstance(x, Record) and x.form in (tuple, list):
        return attrs.evolve(x, items=tuple(call(stop_gradient, item) for item in x.items))
    if isinstance(x, Number | Array):
        return attrs.evolve(x, leaf=ops.stop_gradient(x.node)) if is_float(x.type) else x
    if not isinstance(x, Known):
        raise Unsupported(
            "`stop_gradient` takes numbers, arrays, and tuples and fixed lists of them"
        )
    return x
