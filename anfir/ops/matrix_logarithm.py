"""The principal logarithm of a matrix, and its derivatives of any order.

A derivative of `f` at `t` along `e` is the corner of `f([[t, e], [0, t]])`, whether or not
eigenvalues repeat. With the Schur form for `t`, that block matrix is a triangle. Its logarithm is
found by taking roots until the diagonal blocks are near the identity.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ops.matrix_exponential import MatrixFunctionDerivative
from anfir.ops.solving import scipy_linalg

_NEAR_IDENTITY, _NODES = 0.25, 10  # so many nodes then integrate `1 / (1 + s x)` to rounding
_MAX_ROOTS = 128


def _log_of_triangle(triangle: Any, n: int) -> Any:
    """`n` is the size of its diagonal blocks, which are all the same."""
    identity, roots = np.eye(len(triangle)), 0
    while abs((triangle - identity)[:n, :n]).sum(0).max() > _NEAR_IDENTITY and roots < _MAX_ROOTS:
        triangle, roots = scipy_linalg().sqrtm(triangle), roots + 1
    x = triangle - identity
    return 2.0**roots * sum(
        scipy_linalg().solve_triangular(identity + (1 + node) / 2 * x, x, check_finite=False)
        * (weight / 2)
        for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True)
    )


def _schur(a: Any) -> tuple[Any, Any]:
    """A real matrix keeps its real eigenvalues exactly so, and thus on one side of the cut."""
    if a.imag.any():
        return scipy_linalg().schur(a.astype(complex))  # type: ignore[no-any-return]
    triangle, basis = scipy_linalg().rsf2csf(*scipy_linalg().schur(a.real.astype(float)))
    return triangle + 0j, basis  # the sum turns -0.0 into 0.0


def _has_smooth_logarithm(a: Any, values: Any) -> bool:
    """Not at 0. On the cut only for a complex result, and if rounding cannot choose the side."""
    noise = len(a) * np.finfo(a.dtype).eps * abs(values).max()
    is_on_cut = (values.real < 0) & (abs(values.imag) <= noise)
    return bool(
        values.all() and (not is_on_cut.any() or (a.dtype.kind == "c" and not a.imag.any()))
    )


def _derivative(a: Any, directions: Sequence[Any]) -> Any:
    if not (a.size and np.isfinite(a).all()):
        return np.full(a.shape, np.nan)
    triangle, basis = _schur(a)
    if not _has_smooth_logarithm(a, triangle.diagonal()):
        return np.full(a.shape, np.nan)
    n, unit, least = len(a), 1.0, abs(triangle.diagonal()).min()
    for direction in directions:
        if not np.isfinite(size := abs(direction).max()) or size == 0:
            return np.full(a.shape, size * 0)
        turned = basis.T.conj() @ (direction / size) @ basis * least
        corner = np.kron(np.eye(len(triangle) // n), turned)
        triangle = np.block([[triangle, corner], [np.zeros_like(corner), triangle]])
        unit *= size / least
    result = basis @ _log_of_triangle(triangle, n)[:n, -n:] @ basis.T.conj() * unit
    return result if a.dtype.kind == "c" else result.real


logm_derivative = MatrixFunctionDerivative(
    "logm_derivative", _derivative, "scipy.linalg.logm(np.eye(2) + number.real)"
)
