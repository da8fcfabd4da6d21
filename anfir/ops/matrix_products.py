"""Products of two matrices, and of two stacks of them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.arithmetic import multiply
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, shape, size
from anfir.ops.shapes import OverLeadingAxes, reshape, transpose

X = TypeVar("X", Node, Term)


def _ndim(x: Node | Term) -> int:
    return (x if isinstance(x, Term) else x.numeric).ndim


def flipped(x: X) -> X:
    """Each matrix of a stack, transposed."""
    *stack, rows, columns = range(_ndim(x))
    order: tuple[int, ...] = (*stack, columns, rows)
    return transpose(x, order)


def times(a: X, b: X) -> X:
    """The product of two matrices, or of two stacks of one shape."""
    return matmul(a, b) if _ndim(a) == 2 else matmul_stacks(a, b)


class _Matmul(Primitive):
    """The product of two matrices whose inner extents agree."""

    traits = Trait.OWNS_RESULT | Trait.TRANSIENT | Trait.TOTAL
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
            return matmul_stacks(a, b)
        if mapped[1]:
            swapped = transpose(b, (0, 2, 1)), transpose(a, (1, 0))
            return transpose(self.batch(count, swapped, mapped[::-1]), (0, 2, 1))
        _, rows, inner = shape(a)
        return reshape(self(reshape(a, multiply(count, rows), inner), b), count, rows, size(b, 1))


class _MatmulStacks(OverLeadingAxes):
    """`matmul` along leading axes, which the operands have in common."""

    traits = Trait.OWNS_RESULT
    samples = ("stack @ stack.mT",)

    def infer(self, a: Node, b: Node) -> Type:
        return Tensor(a.numeric.dtype, (*a.numeric.shape[:-1], b.numeric.shape[-1]))

    def evaluate(self, a: Any, b: Any) -> Any:
        return np.matmul(a, b, order="C")

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis == operands[0].numeric.ndim - 1], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        a, b = operands
        return self(a, tangent) if position else self(tangent, b)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        other = flipped(operands[1 - position])
        return self(other, cotangent) if position else self(cotangent, other)


class _MatmulAdd(Primitive):
    """`matmul_add(a, b, c)` is `a @ b + c`. `fuse` makes it, after all derivatives are taken."""

    traits = Trait.OWNS_RESULT

    def infer(self, a: Node, b: Node, c: Node) -> Type:
        return matmul.infer(a, b)

    def evaluate(self, a: Any, b: Any, c: Any) -> Any:
        return a @ b + c

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis], axis


matmul, matmul_add = _Matmul("matmul"), _MatmulAdd("matmul_add")
matmul_stacks = _MatmulStacks("matmul_stacks")
