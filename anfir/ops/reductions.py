"""Sums and extremes along axes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import DType, Type, value_type
from anfir.ops.arithmetic import add, equal, maximum, minimum
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.elementwise import Elementwise, cast
from anfir.ops.shapes import broadcast_to, expand_dims


def kept_axes(x: Node, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(x.numeric.ndim) if axis not in axes]


class Reduction(Primitive):
    """`reduce(x, axes)` combines along the sorted `axes` and drops them. The dtype stays."""

    traits = Trait.TOTAL

    def __init__(self, name: str, combine: Elementwise, identity: Callable[[DType], Any]) -> None:
        super().__init__(name)
        self.combine, self.identity = combine, identity

    def infer(self, x: Node, axes: Node) -> Type:
        sizes = tuple(x.numeric.shape[axis] for axis in kept_axes(x, axes.value))
        return value_type(x.numeric.dtype, sizes)

    def evaluate(self, x: Any, axes: tuple[int, ...]) -> Any:
        ufunc: Any = self.combine.implementation
        return ufunc.reduce(x, axes, dtype=x.dtype, initial=self.identity(x.dtype))

    def fold(self, x: Node, axes: Node) -> Node | None:
        return None if axes.value else x

    def batch_first(self, count: Node, x: Node, axes: Node) -> Node:
        return self(x, tuple(axis + 1 for axis in axes.value))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], kept_axes(operands[0], operands[1].value)[axis]


def _spread(reduced: Term, like: Term, axes: Sequence[int]) -> Term:
    if len(axes) < like.ndim:
        for axis in axes:
            reduced = expand_dims(reduced, axis)
    return broadcast_to(reduced, *like.shape)


class _Sum(Reduction):
    linear = True
    samples = ("stack.sum((0, 2))",)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return _spread(cotangent, operands[0], operands[1].value)


class _Extremum(Reduction):
    traits = Reduction.traits | Trait.COMPLEX_JVP
    samples = ("matrix.max(0)", "matrix.min(1)")

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        """Equal elements share the derivative."""
        x, axes = operands
        winners = cast(equal(x, _spread(out, x, axes.value)), x.dtype)
        return reduce_sum(tangent * winners, axes) / reduce_sum(winners, axes)


def _limit(dtype: DType, highest: bool) -> Any:
    if dtype.kind == "f":
        return np.inf if highest else -np.inf
    if dtype.kind == "c":  # NumPy orders them by the real part, and then by the other
        return complex(*[np.inf if highest else -np.inf] * 2)
    if dtype.kind == "b":
        return highest
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


reduce_sum = _Sum("reduce_sum", add, lambda dtype: dtype.type(0))
# A sum of negative zeros stays negative. See Note [Zeros and poles].
sum_cotangents = _Sum("sum_cotangents", add, lambda dtype: dtype.type(-0.0))
reduce_max = _Extremum("reduce_max", maximum, lambda dtype: _limit(dtype, highest=False))
reduce_min = _Extremum("reduce_min", minimum, lambda dtype: _limit(dtype, highest=True))
