"""Banded matrices in LAPACK's storage, at a cost that is linear in their size.

`bands[upper + i - j, j]` is the element `[i, j]` of a square matrix that has `upper` diagonals
above the main one. The corners of `bands` that stand for no element are never read.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size
from anfir.ops.solving import lapack, scipy_linalg, solution_or_nan

_SAMPLE = "scipy.linalg.solve_banded((1, 1), matrix, line)"


def _diagonals(shape: Sequence[int], upper: int) -> Iterator[tuple[int, slice, slice]]:
    """Each row of the storage, with the rows and the columns of the matrix that it passes."""
    count, n = shape
    for k in range(max(upper - n + 1, 0), min(count, upper + n)):
        below, above = max(k - upper, 0), max(upper - k, 0)
        yield k, slice(below, n - above), slice(above, n - below)


def _transposed(bands: Any, upper: int) -> Any:
    result = np.zeros_like(bands)
    for k, rows, columns in _diagonals(bands.shape, upper):
        result[-1 - k, rows] = bands[k, columns]
    return result


class _OnBands(Primitive):
    """The result has the shape of the second operand."""

    traits = Trait.COMPLEX_JVP

    def infer(self, first: Node, second: Node, *others: Node) -> Type:
        return Tensor(second.numeric.dtype, second.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1], axis


class _BandTimes(_OnBands):
    """`band_times(bands, x, upper, is_transposed)`: the product with the matrix `x`."""

    samples = ("scipy.linalg.eig_banded(np.tri(2) + number, True)[1] ** 2",)

    def evaluate(self, bands: Any, x: Any, upper: int, is_transposed: bool) -> Any:
        result = np.zeros(x.shape, x.dtype)
        for k, rows, columns in _diagonals(bands.shape, upper):
            target, source = (columns, rows) if is_transposed else (rows, columns)
            result[target] += bands[k, columns, None] * x[source]
        return result

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(*operands[:position], tangent, *operands[position + 1 :])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        bands, x, upper, is_transposed = operands
        if position:
            return self(bands, cotangent, upper, not is_transposed.value)
        left, right = (x, cotangent) if is_transposed.value else (cotangent, x)
        return band_outer(left, right, upper, bands.shape[0])


class _BandOuter(Primitive):
    """`band_outer(left, right, upper, count)`: so many bands of `left @ right.T`."""

    traits = Trait.COMPLEX_JVP
    samples = (_SAMPLE,)

    def infer(self, left: Node, right: Node, upper: Node, count: Node) -> Type:
        return Tensor(left.numeric.dtype, (static_size(count), left.numeric.shape[0]))

    def evaluate(self, left: Any, right: Any, upper: int, count: int) -> Any:
        result = np.zeros((count, len(left)), left.dtype)
        for k, rows, columns in _diagonals(result.shape, upper):
            result[k, columns] = np.einsum("ij,ij->i", left[rows], right[columns])
        return result

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return (operands[0], 0) if axis else operands[3]

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(*operands[:position], tangent, *operands[position + 1 :])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return band_times(cotangent, operands[1 - position], operands[2], position == 1)


def _general(bands: Any, b: Any, upper: int) -> Any:
    widths = len(bands) - 1 - upper, upper
    return scipy_linalg().solve_banded(widths, bands, b, check_finite=False)


def _definite(bands: Any, b: Any, upper: int) -> Any:
    return scipy_linalg().solveh_banded(bands[: upper + 1], b, check_finite=False)


def _triangular(bands: Any, b: Any, upper: int) -> Any:
    x, zero_at = lapack("tbtrs", bands)(bands, b, "U" if upper else "L")
    if zero_at:
        raise np.linalg.LinAlgError
    return x


_METHODS: dict[str, Callable[[Any, Any, int], Any]] = {
    "general": _general,
    "definite": _definite,
    "triangular": _triangular,
}


def _solve(bands: Any, b: Any, upper: int, is_transposed: bool, method: str) -> Any:
    if is_transposed:
        bands, upper = _transposed(bands, upper), len(bands) - 1 - upper
    return _METHODS[method](bands, b, int(upper)) if b.size else b.copy()


class _BandSolve(_OnBands):
    """`band_solve(bands, b, upper, is_transposed, method)`. A failure gives NaNs."""

    samples = (_SAMPLE,)

    def evaluate(self, bands: Any, b: Any, *options: Any) -> Any:
        return solution_or_nan(lambda *system: _solve(*system, *options), bands, b)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        bands, _, upper, is_transposed, method = operands
        sides = tangent if position else -band_times(tangent, out, upper, is_transposed)
        return self(bands, sides, upper, is_transposed, method)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        bands, _, upper, is_transposed, method = operands
        return self(bands, cotangent, upper, not is_transposed.value, method)


class _BandSolveFails(Primitive):
    """Whether SciPy raises `LinAlgError` for these operands of `band_solve`."""

    samples = (_SAMPLE,)

    def infer(self, *operands: Node) -> Type:
        return BOOL

    def evaluate(self, *operands: Any) -> Any:
        try:
            _solve(*operands)
        except np.linalg.LinAlgError:
            return np.True_
        return np.False_


band_times, band_outer = _BandTimes("band_times"), _BandOuter("band_outer")
band_solve, band_solve_fails = _BandSolve("band_solve"), _BandSolveFails("band_solve_fails")
