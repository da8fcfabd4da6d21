"""Determinants of small matrices, with derivatives of any order that hold at singular ones too."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.types import Tensor, Type, scalar_type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.reductions import reduce_sum

MAX_ORDER = 8  # of the matrix


class _Determinant(Primitive):
    samples = ("np.linalg.det(square)",)

    def infer(self, a: Node) -> Type:
        return scalar_type(a.numeric.dtype)

    def evaluate(self, a: Any) -> Any:
        return np.linalg.det(a)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return reduce_sum(tangent * cofactors(operands[0]), (0, 1))


def _signed_minors(a: Any) -> Any:
    each = np.arange(len(a))
    others = np.array([np.delete(each, k) for k in each])
    minors = np.linalg.det(a[others[:, None, :, None], others[None, :, None, :]])
    return np.where((each[:, None] + each) % 2, -minors, minors)


class _Cofactors(Primitive):
    """`cofactors(a, *directions)`: the gradient of the determinant, differentiated along each.

    The determinant is linear in each row, so a direction takes the place of one row after another.
    """

    samples = _Determinant.samples

    def infer(self, a: Node, *directions: Node) -> Type:
        return Tensor(a.numeric.dtype, a.numeric.shape)

    def evaluate(self, a: Any, *directions: Any) -> Any:
        total = np.zeros(a.shape, a.dtype)
        for rows in itertools.permutations(range(len(a)), len(directions)):
            mixed = a.copy()
            for row, direction in zip(rows, directions, strict=True):
                mixed[row] = direction[row]
            kept = np.delete(np.arange(len(a)), rows) if rows else slice(None)
            total[kept] += _signed_minors(mixed)[kept]
        return total

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self.transpose(position, tangent, operands) if position else self(*operands, tangent)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        """Derivatives of one function are symmetric in all their directions."""
        return self(operands[0], *operands[1:position], cotangent, *operands[position + 1 :])


determinant, cofactors = _Determinant("determinant"), _Cofactors("cofactors")
