"""Factorisations, and the norms."""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import derivative_order, differentiated_as
from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.scipy.linalg.arguments import (
    SCALED,
    as_matrix,
    as_square,
    checked,
    common_dtype,
    dagger,
    has_batched_results,
    inexact,
    ordered_as,
    stands_in,
    under_derivatives,
)
from anfir.library.scipy.linalg.twins import (
    array_from,
    by_scipy,
    constant,
    solved_sylvester,
    twinned,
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


@definition()
def _with_polar_derivatives(value: Any, a: Any) -> Any:
    """For a square or tall `a`. The factor `u` is orthonormal, and `dagger(u) @ a` Hermitian."""
    u, stretch = value, constant(dagger(value) @ a)
    # Unlike elimination, this gives NaNs for a matrix that only rounding has made regular.
    inverse = solved_sylvester(stretch, stretch, 2 * np.eye(len(stretch), dtype=a.dtype))
    for _ in range(derivative_order()):
        step = 1.5 * u - 0.5 * u @ (dagger(u) @ u)
        inside = dagger(step) @ a
        moved = step + step @ solved_sylvester(stretch, stretch, inside - dagger(inside))
        if a.shape[0] > a.shape[1]:
            moved += (a - step @ inside) @ inverse
        u = twinned(u, moved)
    return u


@under_derivatives(f"f({SCALED})[1]")
def polar(a: Any, side: str = "right") -> Any:
    found, matrix = by_scipy("polar", a, side), np.asarray(a, common_dtype(a))
    u, stretch = array_from(found, matrix.dtype, 2, 0), array_from(found, matrix.dtype, 2, 1)
    if matrix.shape[0] < matrix.shape[1]:
        u = twinned(u, dagger(_with_polar_derivatives(dagger(u), dagger(matrix))))
    else:
        u = _with_polar_derivatives(u, matrix)
    return u, twinned(stretch, dagger(u) @ matrix if side == "right" else matrix @ dagger(u))


@under_derivatives(f"f({SCALED}, np.tri(2))")
def orthogonal_procrustes(A: Any, B: Any, check_finite: bool = True) -> Any:
    found, dtype = by_scipy("orthogonal_procrustes", A, B, check_finite), common_dtype(A, B)
    products = dagger(np.asarray(A, dtype)) @ np.asarray(B, dtype)
    rotation = _with_polar_derivatives(array_from(found, dtype, 2, 0), products)
    scale = array_from(found, products.real.dtype, 0, 1)
    return rotation, differentiated_as(scale, np.sum(np.conj(rotation) * products).real)
