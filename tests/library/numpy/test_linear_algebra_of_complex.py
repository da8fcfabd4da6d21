"""`np.linalg` and `scipy.linalg` on complex matrices, against the originals and differences."""

import numpy as np
import pytest
import scipy.linalg as sl
from checks import normal
from conformance.compare import assert_same
from numpy import linalg

import anfir

pytestmark = pytest.mark.filterwarnings("ignore")


def parts(*shape, seed=0):
    """The real and imaginary parts of matrices that are well conditioned, and not Hermitian."""
    re, im = normal(2, *shape, seed=seed)
    return np.stack([re + 4 * np.eye(*shape[-2:]), im * 0.7])


def joined(x):
    return x[0] + 1j * x[1]


def solvers(a):
    solved = linalg.solve(a, a[0, 0] ** 2), linalg.solve(a[0], a * a), linalg.solve(a.real, a)
    powers = linalg.matrix_power(a / 4, 3), linalg.matrix_power(a[0], -2)
    sizes = linalg.det(a) / 50, linalg.det(a[0]) / 50, *linalg.slogdet(a), *linalg.slogdet(a[0])
    return *solved, linalg.inv(a), linalg.inv(a[0]), linalg.solve(a[0], a[1]), *powers, *sizes


def hermitian(a):
    lower = linalg.cholesky(a), *linalg.eigh(a), linalg.eigvalsh(a[0]), linalg.eigvalsh(a, "U")
    return *lower, linalg.cholesky(a[1], upper=True), *linalg.eigh(a[0], "U")


def general(a):
    return *linalg.eig(a), linalg.eigvals(a[0])


def singular(a):
    both = *linalg.svd(a, full_matrices=False), *linalg.svd(a.T, full_matrices=False)
    return *both, *linalg.svd(a[:3]), linalg.svdvals(a), linalg.svd(a).S, linalg.matrix_rank(a)


def orthogonal(a):
    factors = *linalg.qr(a), *linalg.qr(a.T), *linalg.qr(a[:3])
    fits = *linalg.lstsq(a, a[:, :2] ** 2), linalg.lstsq(a.T, a[0].real)[0]
    return *factors, linalg.pinv(a), linalg.pinv(a.T), *fits


def norms(a):
    norm, cond = linalg.norm, linalg.cond
    spectral = norm(a[0], 2), norm(a, -2, (0, 2)), norm(a, "nuc", (2, 1), keepdims=True)
    sums = norm(a[0], 1), norm(a, -1, (2, 0)), norm(a[1], np.inf), norm(a), norm(a[0], "fro")
    rows = norm(a, 2, 1), norm(a, 3, 1), norm(a, 0, 1), norm(a, -np.inf, 0), linalg.vector_norm(a)
    others = np.trace(a), np.identity(3, complex) @ a[0], np.eye(3, k=1, dtype=a.dtype) * a[0]
    return *spectral, *sums, *rows, cond(a), cond(a[0], -2), cond(a, 1), cond(a[0], "fro"), *others


def scipy_solvers(a):
    b = a[:, :2] ** 2
    kinds = (sl.solve(a, b, assume_a="gen"), sl.solve(a, b, assume_a="sym"), sl.solve(a.real, b))
    kinds += sl.solve(a, b, assume_a="her"), sl.solve(a, b, lower=True, assume_a="pos")
    triangles = sl.solve_triangular(a, b), sl.solve_triangular(a, b, "C", True)
    triangles += (sl.solve_triangular(a, b[:, 0], 1, unit_diagonal=True),)
    return sl.solve(a, b), *kinds, *triangles, sl.inv(a), sl.det(a) / 50, sl.norm(a[0]), sl.norm(a)


def scipy_factors(a):
    b, lu = a[:, :2] ** 2, sl.lu_factor(a[::-1])
    solved = sl.lu_solve(lu, b), sl.lu_solve(lu, b, 1), sl.lu_solve(lu, b, 2)
    solved += sl.cho_solve(sl.cho_factor(a), b), sl.cho_solve((a, True), b)
    built = sl.toeplitz(a[0]), sl.block_diag(a.real, a)
    return *lu, *solved, sl.cholesky(a), sl.cholesky(a, True), *built


def signed(results):
    """In SciPy's default method, rounding may decide the sign of an eigenvector."""
    values, vectors = results
    return values, vectors * np.sign(vectors[0].real)


def scipy_hermitian(a):
    b = a.T + np.eye(3)
    plain = *signed(sl.eigh(a)), *signed(sl.eigh(a, lower=False)), sl.eigvalsh(a, lower=False)
    return *plain, *sl.eigh(a, b), *sl.eigh(a, b, lower=False), sl.eigvalsh(a, b)


def scipy_oblong(a):
    factors = *sl.svd(a, False), *sl.svd(a.T, False), *sl.qr(a, mode="economic"), sl.svdvals(a)
    x, squares, _, values = sl.lstsq(a, a[:, :2] ** 2)
    return *factors, sl.pinv(a), x, squares, values


def exponential(a):
    return sl.expm(-1j * a[:2, :2]), sl.expm(-1j * (a + a.conj().T))


CASES = {
    **dict.fromkeys([solvers, hermitian, general, norms], parts(2, 3, 3)),
    **dict.fromkeys([singular, orthogonal, scipy_oblong], parts(4, 3)),
    **dict.fromkeys([scipy_solvers, scipy_factors, scipy_hermitian], parts(3, 3)),
    exponential: parts(9, 9),
}
every_case = pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)


def score(results):
    total = 0.0
    for result in results:
        y = np.asarray(result).flatten()
        total = total + np.sum(np.sin(y.real + np.arange(y.size)) + np.sin(y.imag + 1))
    return total


def slope_of(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


def curvature_of(f, x, first, second, step=1e-4):
    return slope_of(lambda y: slope_of(f, y, first, step), x, second, step)


def check_derivatives(f, x, backend):
    """Reverse and forward mode, and each of them over reverse mode."""
    u, v = normal(2, *x.shape, seed=7)

    def slope(x):
        return np.sum(anfir.grad(f)(x) * u)

    def derivatives(x):
        first, second = anfir.value_and_grad(slope)(x)
        mixed = anfir.jvp(slope, (x,), (v,))[1]
        return first, anfir.jvp(f, (x,), (u,))[1], np.sum(second * v), mixed

    found = anfir.compile(derivatives, backend=backend)(x)
    assert found[:2] == pytest.approx([slope_of(f, x, u)] * 2, 1e-6, 1e-7)
    assert found[2:] == pytest.approx([curvature_of(f, x, u, v)] * 2, 1e-4, 1e-4)


@every_case
def test_values(function):
    z = joined(CASES[function])
    assert_same(anfir.compile(function)(z), function(z), 1e-10)
    single = z.astype(np.complex64)
    assert_same(anfir.compile(function, backend="numpy")(single), function(single), 1e-3)


@every_case
def test_two_derivatives_in_both_modes(function, unverified):
    check_derivatives(lambda x: score(function(joined(x))), CASES[function], "numpy")
