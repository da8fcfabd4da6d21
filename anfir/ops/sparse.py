"""Products and solves with sparse matrices. See Note [Sparse matrices].

A matrix is three operands: an object that applies it, a *pattern* that lists its entries, and the
array of those entries. The first gives the value, and the other two only the derivative. A vector
may also be a matrix of columns. A last operand, if given, is the length of the result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size


def _length_of(x: Term) -> Term:
    return x.shape[0]


class _OnVectors(Primitive):
    """Its operands end with the vector, whether to transpose the matrix, and perhaps the length."""

    traits = Trait.COMPLEX_JVP | Trait.OWNS_RESULT
    vector: int  # the position of that operand

    def infer(self, *operands: Node) -> Type:
        x, _, *length = operands[self.vector :]
        rows = static_size(length[0]) if length else None
        return Tensor(x.numeric.dtype, (rows, *x.numeric.shape[1:]))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin | None:
        x, _, *length = operands[self.vector :]
        return (x, axis) if axis else next(iter(length), None)

    def _of(self, x: Term, operands: Sequence[Term]) -> Term:
        return self(*operands[: self.vector], x, *operands[self.vector + 1 :])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        x, is_transposed = operands[self.vector : self.vector + 2]
        return self(*operands[: self.vector], cotangent, not is_transposed.value, _length_of(x))


class _EntriesTimes(_OnVectors):
    """`entries_times(pattern, entries, x, is_transposed)`, which is linear in both arrays."""

    vector = 2

    def evaluate(self, pattern: Any, entries: Any, x: Any, is_transposed: bool, *_: int) -> Any:
        return np.ascontiguousarray(pattern.times(entries, x, is_transposed), x.dtype)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(*operands[:position], tangent, *operands[position + 1 :])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        if position == self.vector:
            return super().transpose(position, cotangent, operands)
        pattern, entries, x, is_transposed = operands[:4]
        sides = (x, cotangent) if is_transposed.value else (cotangent, x)
        return outer_at_entries(pattern, *sides, _length_of(entries))


class _OuterAtEntries(Primitive):
    """`outer_at_entries(pattern, left, right, count)`: those entries of `left @ right.T`."""

    traits = _OnVectors.traits

    def infer(self, pattern: Node, left: Node, right: Node, count: Node) -> Type:
        return Tensor(left.numeric.dtype, (static_size(count),))

    def evaluate(self, pattern: Any, left: Any, right: Any, count: int) -> Any:
        return pattern.outer(left, right)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[3]

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(*operands[:position], tangent, *operands[position + 1 :])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        own, other = operands[position], operands[3 - position]
        return entries_times(operands[0], cotangent, other, position == 2, _length_of(own))


class _SparseProduct(_OnVectors):
    """`sparse_product(matrix, pattern, entries, x, is_transposed)`."""

    vector = 3

    def evaluate(self, matrix: Any, _: Any, __: Any, x: Any, is_transposed: bool, *___: int) -> Any:
        return np.ascontiguousarray(matrix.apply(x, is_transposed), x.dtype)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        if position == self.vector:
            return self._of(tangent, operands)
        return entries_times(operands[1], tangent, *operands[self.vector :])


class _SparseSolve(_SparseProduct):
    """`sparse_solve(inverse, pattern, entries, b, is_transposed, length)`.

    Tangents and adjoints go through the same `inverse`, and so share its factorisation.
    """

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        if position != self.vector:
            tangent = -entries_times(operands[1], tangent, out, *operands[self.vector + 1 :])
        return self._of(tangent, operands)


entries_times = _EntriesTimes("entries_times")
outer_at_entries = _OuterAtEntries("outer_at_entries")
sparse_product, sparse_solve = _SparseProduct("sparse_product"), _SparseSolve("sparse_solve")
