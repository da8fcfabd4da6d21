"""Systems whose matrix is banded, Toeplitz or circulant."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Known, Value
from anfir.library.emit import arrays
from anfir.library.emit.numbers import index_node
from anfir.library.emit.slopes import derivative_order
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.linear_algebra import require_unless
from anfir.library.scipy.linalg.arguments import (
    checked,
    common_dtype,
    dagger,
    inexact,
    ordered_as,
    stands_in,
    under_derivatives,
)
from anfir.library.scipy.linalg.special_matrices import toeplitz
from anfir.library.scipy.linalg.twins import array_from, by_scipy, quietly, solved, twinned
from anfir.ops.bands import band_solve, band_solve_fails

_LEAST_BLOCK = 32  # columns of a banded Cholesky factor that are found at once
_SAMPLE_BANDS = "np.array([[0, 1, 1], [4, 5, 3]]) * number.real"


@intrinsic
def _band_solve(
    method: Value, bands: Value, b: Value, upper: Value, is_transposed: Value = Known(False)
) -> Value:
    name = str(known(method, "a method"))
    system = arrays.contents(bands), arrays.contents(b)
    operands = *system, index_node(upper), bool(known(is_transposed, "a flag")), name
    solution = band_solve(*operands)
    message = "the matrix is not positive definite" if name == "definite" else "singular matrix"
    require_unless(solution, lambda: band_solve_fails(*operands), np.linalg.LinAlgError, message)
    return arrays.result(solution)


@definition()
def _as_columns(sides: Any) -> Any:
    return sides[:, None] if sides.ndim == 1 else sides


@definition()
def _banded_system(ab: Any, b: Any, check_finite: bool) -> Any:
    bands, sides = checked(ab, check_finite), checked(b, check_finite)
    if bands.ndim != 2 or bands.shape[1] != len(sides):
        raise ValueError("shapes of ab and b are not compatible.")
    return inexact(bands, sides), _as_columns(inexact(sides, bands))


@definition()
def _shaped_as(name: str, b: Any, x: Any) -> Any:
    return x[:, 0].copy() if np.ndim(b) == 1 else ordered_as(name, x)


@definition()
def all_bands(half: Any, lower: bool) -> Any:
    """The bands on both sides of a Hermitian matrix, from those on one."""
    width, n = len(half) - 1, half.shape[1]
    bands = np.zeros((2 * width + 1, n), half.dtype)
    bands[width] = half[0 if lower else width].real
    for k in range(1, min(width + 1, n)):
        below = half[k, : n - k] if lower else np.conj(half[width - k, k:])
        bands[width + k, : n - k], bands[width - k, k:] = below, np.conj(below)
    return bands


@stands_in(
    "f((1, 1), matrix, line)",
    "f((0, 2), matrix, table.T)",
    overwrite_ab=[False],
    overwrite_b=[False],
)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (below, above), (bands, sides) = l_and_u, _banded_system(ab, b, check_finite)
    if below + above + 1 != len(bands) or below < 0 or above < 0:
        raise ValueError("invalid values for the number of lower and upper diagonals")
    return _shaped_as("solve_banded", b, _band_solve("general", bands, sides, above))


@stands_in(f"f({_SAMPLE_BANDS}, np.ones(3))", overwrite_ab=[False], overwrite_b=[False])
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    half, sides = _banded_system(ab, b, check_finite)
    x = _band_solve("definite", all_bands(half, lower), sides, len(half) - 1)
    return _shaped_as("solveh_banded", b, x)


@under_derivatives(f"f(({_SAMPLE_BANDS}, False), np.ones(3))", overwrite_b=[False])
def cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    given, lower = cb_and_lower
    factor, sides = _banded_system(given, b, check_finite)
    if lower:
        x = _band_solve("triangular", factor, sides, 0)
        x = _band_solve("triangular", np.conj(factor), x, 0, True)
    else:
        x = _band_solve("triangular", np.conj(factor), sides, len(factor) - 1, True)
        x = _band_solve("triangular", factor, x, len(factor) - 1)
    return _shaped_as("cho_solve_banded", b, x)


@definition()
def _cholesky_by_blocks(bands: Any, lower: bool) -> Any:
    """A dense window moves down the diagonal. Its first columns leave an update for the next."""
    width, n = len(bands) // 2, bands.shape[1]
    block = max(width, _LEAST_BLOCK)
    factor = np.zeros((width + 1, n), bands.dtype)
    update = np.zeros((width, width), bands.dtype)
    for start in range(0, n, block):
        size = min(block + width, n - start)
        window, shared = np.zeros((size, size), bands.dtype), min(width, size)
        for k in range(min(width + 1, size)):
            along = np.arange(size - k)
            window[along + k, along] = bands[width + k, start : start + size - k]
        window[:shared, :shared] -= update[:shared, :shared]
        columns = quietly("scipy_cholesky", window)[0]
        for k in range(min(width + 1, size)):
            along = np.arange(min(block, size - k))
            if lower:
                factor[k, start + along] = columns[along + k, along]
            else:
                factor[width - k, start + k + along] = np.conj(columns[along + k, along])
        rest = columns[block:, :block]
        update[: len(rest), : len(rest)] = rest @ dagger(rest)
    return factor


@stands_in(f"f({_SAMPLE_BANDS})", overwrite_ab=[False])
def cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Any:
    half = inexact(np.asarray(ab))
    value = array_from(by_scipy("cholesky_banded", ab, False, lower, check_finite), half.dtype, 2)
    if not derivative_order():
        return value
    rows, columns = np.arange(len(half))[:, None], np.arange(half.shape[1])
    is_corner = rows + columns >= half.shape[1] if lower else rows + columns < len(half) - 1
    twin = _cholesky_by_blocks(all_bands(half, lower), lower)
    return twinned(value, np.where(is_corner, half, twin))


@stands_in("f(np.array([3, number]), np.ones(2))", vectors=["c_or_cr"])
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    edges = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    dtype, sides = np.result_type(common_dtype(b, *edges), np.float64), np.asarray(b)
    value = array_from(by_scipy("solve_toeplitz", c_or_cr, b, check_finite), dtype, sides.ndim)
    if not derivative_order():
        return value
    twin = solved(
        toeplitz(*edges).astype(dtype), _as_columns(sides.astype(dtype)), "scipy_toeplitz"
    )
    return twinned(value, twin[:, 0] if sides.ndim == 1 else twin)


@stands_in("f(np.array([3, number]), np.ones(2))", vectors=["c"])
def solve_circulant(c: Any, b: Any) -> Any:
    column, sides = np.asarray(c), np.asarray(b)
    value = array_from(by_scipy("solve_circulant", c, b), common_dtype(c, b), sides.ndim)
    if not derivative_order():
        return value
    return twinned(value, np.fft.ifft(np.fft.fft(sides.T) / np.fft.fft(column)).T)
