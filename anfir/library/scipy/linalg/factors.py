"""Factorisations, and the norms."""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import refuse_if
from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.scipy.linalg.arguments import (
    as_matrix,
    as_square,
    checked,
    has_batched_results,
    inexact,
    ordered_as,
    stands_in,
)


@stands_in("f(definite)", "f(definite, lower=True)")
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    matrix = inexact(as_square(a, check_finite))
    if lower:
        return ordered_as("cholesky", by_routine("scipy_cholesky", matrix)[0])
    return ordered_as("cholesky", by_routine("scipy_cholesky_upper", matrix.T)[0].T)


@stands_in("f(definite)", "f(definite, True)")
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    factor = cholesky(a, lower, check_finite=check_finite)
    if has_batched_results():
        return factor, np.array(lower)
    factor += np.triu(a, 1) if lower else np.tril(a, -1)
    return factor, lower


@stands_in("f(square)", "f(matrix)", "f(matrix.T)")
def lu_factor(a: Any, *, check_finite: bool = True) -> Any:
    factors, pivots = by_routine("scipy_lu", inexact(as_matrix(a, check_finite)))
    return ordered_as("lu_factor", factors), pivots.astype(np.int32)


@stands_in("f(matrix)")
def svdvals(a: Any, *, check_finite: bool = True) -> Any:
    return by_routine("scipy_svdvals", inexact(as_matrix(a, check_finite)))[0]


@stands_in("f(matrix, full_matrices=False)", "f(matrix, compute_uv=False)")
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *, check_finite: bool = True
) -> Any:
    if not compute_uv:
        return svdvals(a, check_finite=check_finite)
    matrix = inexact(as_matrix(a, check_finite))
    if full_matrices:
        left, values, right = by_routine("scipy_full_svd", matrix)
    else:
        left, values, right = by_routine("scipy_svd", matrix)
    return ordered_as("svd", left), values, ordered_as("svd", right, 2)


@stands_in("f(matrix.T, mode='economic')", mode=["economic"])
def qr(a: Any, *, mode: str, check_finite: bool = True) -> Any:
    q, r = by_routine("scipy_qr", inexact(as_matrix(a, check_finite)))
    return ordered_as("qr", q), ordered_as("qr", r, 1)


@stands_in("f(vector)", "f(matrix, 1, axis=0)", "f(matrix)")
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    array = checked(a, check_finite)
    is_whole = array.dtype.kind in "fc" and axis is None and not keepdims and array.size > 0
    if is_whole and array.ndim == 2:  # its type would depend on the matrix's strides
        refuse_if(ord in (1, np.inf), "this norm is only supported in `np.linalg.norm`")
    if is_whole and array.ndim == 1 and ord in (None, 2):
        # As BLAS does, it keeps the squares in range. A power of two scales without rounding.
        wide = np.asarray(array, np.result_type(array.dtype, np.float64))
        largest = np.max(np.abs(stop_gradient(wide)))
        unit = 2.0**600 if largest > 1e140 else 2.0**-600 if largest < 1e-140 else 1.0
        return float(array.real.dtype.type(unit * np.linalg.norm(wide / unit)))
    return np.linalg.norm(array, ord, axis, keepdims)
