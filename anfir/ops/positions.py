"""What finds or orders the positions of elements: extremes, non-zeros and sorts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import INT, Tensor, Type, value_type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.reductions import kept_axes
from anfir.ops.shapes import OverLeadingAxes


class _Position(Primitive):
    """`argmax(x, axis)` or `argmin`, along an axis that is not empty."""

    samples = ("matrix.argmax(0)", "matrix.argmin(1)")

    def infer(self, x: Node, axis: Node) -> Type:
        return value_type(INT.dtype, tuple(x.numeric.shape[k] for k in kept_axes(x, [axis.value])))

    def evaluate(self, x: Any, axis: int) -> Any:
        return getattr(x, self.name)(axis)

    def batch_first(self, count: Node, x: Node, axis: Node) -> Node:
        return self(x, axis.value + 1)


class _Nonzero(Primitive):
    """The coordinates of the true elements: one row for each axis."""

    samples = ("np.nonzero(matrix > 0)",)

    def infer(self, x: Node) -> Type:
        return Tensor(INT.dtype, (x.numeric.ndim, None))

    def evaluate(self, x: Any) -> Any:
        return np.array(np.nonzero(x), np.int64)


nonzero = _Nonzero("nonzero")
argmax, argmin = _Position("argmax"), _Position("argmin")


class _AlongRows(OverLeadingAxes):
    """Rearranges the last axis. NumPy does it, since only it knows how it will order ties."""

    traits = OverLeadingAxes.traits | Trait.OWNS_RESULT

    def infer(self, x: Node, how: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _Sort(_AlongRows):
    traits = _AlongRows.traits | Trait.COMPLEX_JVP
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
