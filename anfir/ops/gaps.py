"""Division by numbers that rounding may have spoilt.

The derivative of an eigenvector divides by the gaps between eigenvalues, and that of an LU or QR
factor by the pivots. Where such a divisor is not far above its own rounding error, the quotient has
no digits: a function that is smooth there gets the difference of two huge, inexact terms. Each
further derivative divides once more, so it needs a wider gap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.limits import DataRefusal


def tolerance(dtype: Any) -> float:
    """The relative error, by estimate, from which a derivative is withheld."""
    return 1e-2 if dtype in (np.float32, np.complex64) else 1e-6


def least_gap(dtype: Any, order: int) -> float:
    """A gap, relative to the largest value, that is safe for a derivative of that order."""
    return float(8 * (np.finfo(dtype).eps / tolerance(dtype)) ** (1 / order))


class _AreDistinct(Primitive):
    """`are_distinct(values, and_from_zero)`: whether no gap in a sorted row is mere rounding."""

    samples = ("np.linalg.svd(square)",)

    def infer(self, values: Node, and_from_zero: Node) -> Type:
        return BOOL

    def evaluate(self, values: Any, and_from_zero: bool) -> Any:
        gaps = np.diff(values, append=0) if and_from_zero else np.diff(values)
        noise = 16 * np.finfo(values.dtype).eps * abs(values).max(-1, keepdims=True, initial=0)
        return ~np.any(abs(gaps) <= noise)


class _GapNoise(Primitive):
    """`gap_noise(values, left, a, right)`: for each pair of values, the error of their gap.

    It measures how far `left @ a @ right` is from the diagonal of the values, so the small values
    of a badly scaled matrix count as accurate if they are.
    """

    traits = Trait.COMPLEX_JVP
    samples = ("np.linalg.eigh(definite)[1]",)

    def infer(self, values: Node, left: Node, a: Node, right: Node) -> Type:
        return Tensor(values.numeric.dtype, (*values.numeric.shape, values.numeric.shape[-1]))

    def evaluate(self, values: Any, left: Any, a: Any, right: Any) -> Any:
        residual = left @ a @ right - values[..., None] * np.eye(values.shape[-1], dtype=a.dtype)
        largest = abs(values).max(-1, initial=0)[..., None, None]
        rounding = np.finfo(a.dtype).eps * np.minimum(abs(left) @ abs(a) @ abs(right), largest)
        errors = np.maximum(abs(residual), rounding)
        errors = np.maximum(errors, errors.diagonal(0, -2, -1)[..., None])
        return np.maximum(errors, errors.mT)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], min(axis, operands[0].numeric.ndim - 1)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


class _OverGaps(Primitive):
    """`over_gaps(x, gaps, noise, order, is_adjoint)` is `x / gaps` in a derivative of that order.

    Where `x` is zero the gap does not matter. Elsewhere a spoilt gap gives NaN, since the program
    may not use that part of a tangent. An adjoint shows that it does, so there it is refused.
    """

    traits = Trait.COMPLEX_JVP
    samples = _GapNoise.samples

    def infer(self, x: Node, *others: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def evaluate(self, x: Any, gaps: Any, noise: Any, order: int, is_adjoint: bool) -> Any:
        error = noise / abs(gaps)
        error *= np.maximum(error / np.finfo(x.dtype).eps, 1) ** int(order - 1)
        matters = x != 0
        is_spoilt = matters & ((error > tolerance(x.dtype)) | (gaps == 0))
        if is_adjoint and is_spoilt.any():
            raise DataRefusal(
                "no gradient through a factorisation whose eigenvalues or singular values nearly "
                "repeat, or whose matrix nearly lacks full rank: rounding would decide it"
            )
        quotient = np.divide(x, gaps, out=np.zeros(x.shape, x.dtype), where=matters)
        quotient[is_spoilt] = np.nan
        return quotient

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        _, gaps, noise, order, is_adjoint = operands
        if position == 0:
            return self(tangent, gaps, noise, order, is_adjoint)
        if position == 1:
            return -self(tangent * out, gaps, noise, order.value + 1, is_adjoint)
        return None

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, *operands[1:4], not operands[4].value)


are_distinct, gap_noise = _AreDistinct("are_distinct"), _GapNoise("gap_noise")
over_gaps = _OverGaps("over_gaps")


def divided(x: Term, gaps: Term, noise: Term) -> Term:
    """`x / gaps` in the rule of a first derivative. All three arrays have one shape."""
    return over_gaps(x, gaps, noise, 1, False)
