"""Linear operations on the last two axes, in which the factorisations' derivatives are written."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size
from anfir.ops.limits import DataRefusal
from anfir.ops.reductions import reduce_sum
from anfir.ops.shapes import OverLeadingAxes

# Weights for `weigh_triangles`.
BELOW, ON, ABOVE = (1, 0, 0), (0, 1, 0), (0, 0, 1)
LOWER, UPPER, OFF = (1, 1, 0), (0, 1, 1), (1, 0, 1)


class _MainDiagonal(OverLeadingAxes):
    """`main_diagonal(x)`: the diagonal of each square matrix."""

    linear = True
    samples = ("np.trace(square)",)

    def infer(self, x: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape[:-1])

    def evaluate(self, x: Any) -> Any:
        return x.diagonal(0, -2, -1).copy()

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return weigh_triangles(as_every_row(cotangent), (0, 1, 0))


class _AsEveryRow(OverLeadingAxes):
    """The square matrix whose rows all equal a vector."""

    linear = True
    samples = ("np.linalg.eigh(definite)[1]",)

    def infer(self, x: Node) -> Type:
        return Tensor(x.numeric.dtype, (*x.numeric.shape, x.numeric.shape[-1]))

    def evaluate(self, x: Any) -> Any:
        return x[..., None, :].repeat(x.shape[-1], -2)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], min(axis, operands[0].numeric.ndim - 1)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return reduce_sum(cotangent, (operands[0].ndim - 1,))


class _SelfAdjoint(Primitive):
    linear = True

    def infer(self, x: Node, *options: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, *operands[1:])


class _WeighTriangles(_SelfAdjoint, OverLeadingAxes):
    """`weigh_triangles(x, (below, on, above))`. A weight of zero clears even a NaN."""

    samples = ("np.linalg.cholesky(definite)",)

    def evaluate(self, x: Any, weights: tuple[int, int, int]) -> Any:
        rows, columns = x.shape[-2:]
        side = np.sign(np.arange(columns) - np.arange(rows)[:, None])
        factors = np.array(weights, x.dtype)[side + 1]
        return np.multiply(x, factors, out=np.zeros(x.shape, x.dtype), where=factors != 0)


class _Provided(_SelfAdjoint):
    """`provided(x, ok, message)` is `x`. It refuses the derivative at run time unless `ok`."""

    samples = ("np.linalg.pinv(matrix)",)

    def evaluate(self, x: Any, ok: bool, message: str) -> Any:
        if not ok:
            raise DataRefusal(message)
        return x.copy()


class _Completion(_SelfAdjoint):
    """`completion(x, count, is_adjoint)`: the tangent `x` of a basis that LAPACK has completed.

    One real vector after the first `count` is determined by them. Any others are LAPACK's choice,
    so their tangents are NaN, and an adjoint that shows a use of them is refused.
    """

    samples = ("np.linalg.svd(matrix)[2] ** 2",)

    def evaluate(self, x: Any, count: int, is_adjoint: bool) -> Any:
        result = x.copy()
        if x.shape[-1] - count > (x.dtype.kind != "c"):
            if not is_adjoint:
                result[..., count:] = np.nan
            elif np.any(abs(x[..., count:]) > 0):
                raise DataRefusal(
                    "no gradient through the singular vectors that complete a basis: they are "
                    "not unique"
                )
        return result

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, operands[1], not operands[2].value)


class _LeadingColumns(Primitive):
    """`leading_columns(x, *count)`: what, multiplied from the right, keeps so many columns of `x`.

    Without a count, it cuts a wide matrix down to a square one.
    """

    traits = Trait.COMPLEX_JVP
    samples = ("np.linalg.qr(matrix)",)

    def infer(self, x: Node, *count: Node) -> Type:
        *stack, rows, columns = x.numeric.shape
        return Tensor(x.numeric.dtype, (*stack, columns, static_size(*count) if count else rows))

    def evaluate(self, x: Any, *count: int) -> Any:
        *stack, rows, columns = x.shape
        kept = count[0] if count else rows
        return np.zeros((*stack, 1, 1), x.dtype) + np.eye(columns, kept, dtype=x.dtype)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


main_diagonal, completion = _MainDiagonal("main_diagonal"), _Completion("completion")
as_every_row, weigh_triangles = _AsEveryRow("as_every_row"), _WeighTriangles("weigh_triangles")
provided, leading_columns = _Provided("provided"), _LeadingColumns("leading_columns")
