"""The common parts of `scipy.linalg`, for single real matrices, in terms of `np.linalg`."""

import math
from typing import Any

import numpy as np

from anfir.library.limits import refuse_if
from anfir.library.registry import STAND_INS, definition
from anfir.library.transforms import stop_gradient

# The Padé approximant of degree 13 is exact to rounding up to this norm (Higham, 2005).
_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_PADE_NORM = 5.37


@definition()
def _checked(given: Any, check_finite: bool) -> Any:
    array = np.asarray(given)
    refuse_if(array.ndim > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if check_finite and not np.all(np.isfinite(array)):
        raise ValueError("array must not contain infs or NaNs")
    return array


@definition()
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    matrix = _checked(a, check_finite)
    return np.linalg.cholesky(matrix) if lower else np.linalg.cholesky(matrix.T).T


@definition()
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy leaves the other triangle unspecified. Here it is that of `a`."""
    unused = np.triu(a, 1) if lower else np.tril(a, -1)
    return cholesky(a, lower, check_finite=check_finite) + unused, lower


@definition()
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    matrix, known = _checked(a, check_finite), _checked(b, check_finite)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError('trans must be 0, 1, 2, "N", "T" or "C"')
    triangle = np.tril(matrix) if lower else np.triu(matrix)
    if unit_diagonal:
        np.fill_diagonal(triangle, 1)
    is_plain = trans in (0, "N")
    system = triangle if is_plain else triangle.T
    # Given an upper triangle, elimination has nothing to do, and what is left is substitution.
    if bool(lower) == is_plain:
        return np.linalg.solve(system[::-1, ::-1], known[::-1])[::-1].copy()
    return np.linalg.solve(system, known)


@definition()
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = solve_triangular(factor, b, int(not lower), lower, check_finite=check_finite)
    return solve_triangular(factor, half, int(bool(lower)), lower, check_finite=False)


@definition()
def solve(a: Any, b: Any, *, check_finite: bool = True) -> Any:
    return np.linalg.solve(_checked(a, check_finite), _checked(b, check_finite))


@definition()
def inv(a: Any, *, check_finite: bool = True) -> Any:
    return np.linalg.inv(_checked(a, check_finite))


@definition()
def expm(A: Any) -> Any:
    """By scaling and squaring."""
    given = _checked(A, False)
    matrix = given.astype(np.float64)
    norm = np.max(np.sum(np.abs(stop_gradient(matrix)), axis=0))
    refuse_if(not np.isfinite(norm), "`expm` of a matrix with inf or NaN is not supported")
    halvings = math.ceil(math.log2(norm / _PADE_NORM)) if norm > _PADE_NORM else 0
    scaled = matrix * 0.5**halvings
    square, identity = scaled @ scaled, np.eye(len(matrix))
    even, odd = _PADE[12] * identity, _PADE[13] * identity
    for k in (10, 8, 6, 4, 2, 0):
        even, odd = even @ square + _PADE[k] * identity, odd @ square + _PADE[k + 1] * identity
    odd = odd @ scaled
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result.astype(np.float32) if given.dtype == np.float32 else result


@definition()
def block_diag(first: Any, *others: Any) -> Any:
    result = np.array(np.atleast_2d(_checked(first, False)))
    for other in others:
        block = np.atleast_2d(_checked(other, False))
        rows, columns = result.shape
        shape = rows + block.shape[0], columns + block.shape[1]
        larger = np.zeros(shape, np.result_type(result, block))
        larger[:rows, :columns], larger[rows:, columns:] = result, block
        result = larger
    return result


for _function in (cholesky, cho_factor, cho_solve, solve_triangular, solve, inv, expm, block_diag):
    STAND_INS["scipy.linalg", _function.__name__] = _function
