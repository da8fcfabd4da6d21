"""Reductions and products of values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import INT, DType, Tensor, Type, value_type
from anfir.ops.arithmetic import add, equal, maximum, minimum, multiply
from anfir.ops.base import PRIMITIVES, Primitive, Term
from anfir.ops.builder import SizeOrigin, shape, size
from anfir.ops.elementwise import Elementwise, cast
from anfir.ops.shapes import OverLeadingAxes, broadcast_to, expand_dims, reshape, transpose


def _kept(x: Node, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(x.numeric.ndim) if axis not in axes]


class Reduction(Primitive):
    """`reduce(x, axes)` combines along the sorted `axes` and drops them. The dtype stays."""

    def __init__(self, name: str, combine: Elementwise, identity: Callable[[DType], Any]) -> None:
        super().__init__(name)
        self.combine, self.identity = combine, identity

    def infer(self, x: Node, axes: Node) -> Type:
        sizes = tuple(x.numeric.shape[axis] for axis in _kept(x, axes.value))
        return value_type(x.numeric.dtype, sizes)

    def evaluate(self, x: Any, axes: tuple[int, ...]) -> Any:
        ufunc: Any = self.combine.implementation
        return ufunc.reduce(x, axes, dtype=x.dtype, initial=self.identity(x.dtype))

    def fold(self, x: Node, axes: Node) -> Node | None:
        return None if axes.value else x

    def batch_first(self, count: Node, x: Node, axes: Node) -> Node:
        return self(x, tuple(axis + 1 for axis in axes.value))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], _kept(operands[0], operands[1].value)[axis]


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
    samples = ("matrix.max(0)", "matrix.min(1)")

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        """Equal elements share the derivative."""
        x, axes = operands
        winners = cast(equal(x, _spread(out, x, axes.value)), x.dtype)
        return reduce_sum(tangent * winners, axes) / reduce_sum(winners, axes)


def _limit(dtype: DType, highest: bool) -> Any:
    if dtype.kind == "f":
        return np.inf if highest else -np.inf
    if dtype.kind == "b":
        return highest
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


reduce_sum = _Sum("reduce_sum", add, lambda dtype: dtype.type(0))
reduce_max = _Extremum("reduce_max", maximum, lambda dtype: _limit(dtype, highest=False))
reduce_min = _Extremum("reduce_min", minimum, lambda dtype: _limit(dtype, highest=True))


class _Matmul(Primitive):
    """The product of two matrices whose inner extents agree."""

    samples = ("square @ matrix", "vector @ matrix")

    def infer(self, a: Node, b: Node) -> Type:
        (rows, _), (_, columns) = a.numeric.shape, b.numeric.shape
        return Tensor(a.numeric.dtype, (rows, columns))

    def evaluate(self, a: Any, b: Any) -> Any:
        return a @ b

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        a, b = operands
        return self(a, tangent) if position else self(tangent, b)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        other = transpose(operands[1 - position], (1, 0))
        return self(other, cotangent) if position else self(cotangent, other)

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        a, b = operands
        if all(mapped):
            return PRIMITIVES["matmul_stacks"](a, b)
        if mapped[1]:
            flipped = transpose(b, (0, 2, 1)), transpose(a, (1, 0))
            return transpose(self.batch(count, flipped, mapped[::-1]), (0, 2, 1))
        _, rows, inner = shape(a)
        return reshape(self(reshape(a, multiply(count, rows), inner), b), count, rows, size(b, 1))


class _MatmulAdd(Primitive):
    """`matmul_add(a, b, c)` is `a @ b + c`. `fuse` makes it, after all derivatives are taken."""

    def infer(self, a: Node, b: Node, c: Node) -> Type:
        return matmul.infer(a, b)

    def evaluate(self, a: Any, b: Any, c: Any) -> Any:
        return a @ b + c

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis], axis


class _Position(Primitive):
    """`argmax(x, axis)` or `argmin`, along an axis that is not empty."""

    samples = ("matrix.argmax(0)", "matrix.argmin(1)")

    def infer(self, x: Node, axis: Node) -> Type:
        return value_type(INT.dtype, tuple(x.numeric.shape[k] for k in _kept(x, [axis.value])))

    def evaluate(self, x: Any, axis: int) -> Any:
        return getattr(x, self.name)(axis)

    def batch_first(self, count: Node, x: Node, axis: Node) -> Node:
        return self(x, axis.value + 1)


class _Nonzero(Primitive):
    """The coordinates of the true elements: one row for each axis."""

    samples = ("matrix[matrix > 0]",)

    def infer(self, x: Node) -> Type:
        return Tensor(INT.dtype, (x.numeric.ndim, None))

    def evaluate(self, x: Any) -> Any:
        return np.array(np.nonzero(x), np.int64)


matmul, nonzero = _Matmul("matmul"), _Nonzero("nonzero")
matmul_add = _MatmulAdd("matmul_add")
argmax, argmin = _Position("argmax"), _Position("argmin")


class _AlongRows(OverLeadingAxes):
    """Rearranges the last axis. NumPy does it, since only it knows how it will order ties."""

    def infer(self, x: Node, how: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _Sort(_AlongRows):
    samples = ("np.sort(matrix)",)

    def evaluate(self, x: Any, kind: Any) -> Any:
        return np.sort(x, kind=kind)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return permute(tangent, argsort(operands[0], "stable"))


class _Argsort(_AlongRows):
    samples = ("np.argsort(matrix)",)

    def infer(self, x: Node, how: Node) -> Type:
        return Tensor(INT.dtype, x.numeric.shape)

    def evaluate(self, x: Any, kind: Any) -> Any:
        return np.argsort(x, kind=kind)


class _Permute(_AlongRows):
    """`permute(x, positions)`. Each row of `positions` is a permutation."""

    linear = True
    samples = ("np.sort(matrix, 0)",)

    def evaluate(self, x: Any, positions: Any) -> Any:
        return np.take_along_axis(x, positions, -1)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, argsort(operands[1], "quicksort"))


sort, argsort, permute = _Sort("sort"), _Argsort("argsort"), _Permute("permute")
