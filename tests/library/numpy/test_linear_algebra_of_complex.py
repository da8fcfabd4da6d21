"""`np.linalg` and `scipy.linalg` on complex matrices, against the originals and differences."""

import contextlib
import functools

import numpy as np
import pytest
import scipy.linalg as sl
from checks import calls_of, gradient_agrees, last_stage, normal
from conformance.compare import assert_same
from exact import outcome
from numpy import linalg

import anfir
from anfir import ops
from anfir.backends.native.operations import tiny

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


@pytest.mark.parametrize("function", [solvers, hermitian])
def test_gradient_in_native_code(function):
    gradient_agrees(lambda x: score(function(joined(x))), CASES[function], backend="native")


def assert_same_outcome(compiled, function, *args):
    found, wanted = (outcome(f, args)[0] for f in (compiled, function))
    if isinstance(wanted, type):
        assert found is wanted
    else:
        assert_same(found, wanted)


def small_system(a, b):
    return linalg.solve(a, b), linalg.inv(a.T), linalg.solve(a, b[:, 0]), linalg.det(a)


@pytest.mark.parametrize("n", [1, 2, 4])
def test_small_systems_are_solved_in_registers(n):
    a, b, compiled = joined(parts(n, n)), joined(parts(n, 2)), anfir.compile(small_system)
    solves = calls_of(ops.linear_solve, last_stage(small_system, a, b))
    assert solves
    assert all(map(tiny.runs_in_registers, solves))
    scales, ones = np.logspace(0, 12, n), np.ones((n, n))
    hard = [a, a[::-1], a * scales, a * scales[:, None], 1e300 * a, 1e-300 * a, 1j * a.real]
    for each in [*hard, (1 + 2j) * ones, 0 * a, a + 1e13j * ones, a * np.nan, a + np.inf]:
        assert_same_outcome(compiled, small_system, each.copy(), b)


PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
FIELD = np.array([0.3, -0.7, 0.4])


def sectors(p):
    """A Hamiltonian in two blocks, so that half of its eigenvectors start with a zero."""
    h = np.tensordot(p, PAULI, 1)
    return np.kron(np.diag([1.0, 1.7]), h) + np.diag([0.1, 0.3, 0.2, 0.9])


def test_values_have_derivatives_whatever_the_phases():
    def f(p):
        h = sectors(p)
        return score([linalg.eigvalsh(h), linalg.eigh(h)[0], sl.eigh(h)[0], linalg.svdvals(h)])

    check_derivatives(f, FIELD, "numpy")


def test_densities_have_a_gradient_where_a_phase_has_none(backend):
    def f(p):
        h = sectors(p)
        w, v = linalg.eigh(h)
        evolved = v * np.exp(-1j * w) @ v.conj().T
        return score([abs(v) ** 2, evolved, abs(sl.eigh(h)[1]) ** 2, abs(linalg.svd(h).U) ** 2])

    gradient_agrees(f, FIELD, backend=backend)


def test_a_phase_that_rounding_decides_has_no_derivative(jit):
    def f(p):
        return score([linalg.eigh(sectors(p))[1]])

    with pytest.raises(anfir.CompileError, match="phase"):
        jit(anfir.grad(f))(FIELD)
    assert np.isnan(jit(lambda p: anfir.jvp(f, (p,), (np.ones(3),))[1])(FIELD))


def test_small_anchors_give_the_right_derivative_or_none():
    def f(x, coupling):
        weights = np.ones((3, 3))
        weights[1:, 0] = coupling
        h = joined(x) * weights + np.diag([9.0, 0.0, 3.0])
        return np.sum(np.sin(3 * abs(linalg.eigh(h)[1][1:]) ** 2))

    x, (u, v) = parts(3, 3), normal(2, 2, 3, 3)
    gradient = anfir.compile(anfir.grad(f), backend="numpy")
    forward = anfir.compile(
        lambda x, c: anfir.jvp(lambda y: f(y, c), (x,), (u,))[1], backend="numpy"
    )
    second = anfir.compile(
        lambda x, c: anfir.jvp(lambda y: np.sum(gradient(y, c) * u), (x,), (v,))[1], backend="numpy"
    )
    for coupling in np.logspace(0, -18, 10):
        plain = functools.partial(f, coupling=coupling)
        slope, curvature = slope_of(plain, x, u), curvature_of(plain, x, u, v)
        assert np.sum(gradient(x, coupling) * u) == pytest.approx(slope, 1e-6)
        for derivative, wanted in ((forward, slope), (second, curvature)):
            found = np.nan
            with contextlib.suppress(anfir.CompileError):
                found = derivative(x, coupling)
            assert found == pytest.approx(wanted, 1e-4) or (np.isnan(found) and coupling < 1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (9, 2), (5, 6), (30, 30)])
def test_phases_in_each_of_lapacks_methods(shape):
    def f(x):
        a = joined(x)
        square = a[: min(shape), : min(shape)]
        return score([*linalg.svd(a, False), *sl.svd(a, False), *linalg.eigh(square, "U")])

    gradient_agrees(f, parts(*shape), backend="numpy")


@pytest.mark.parametrize("n", [3, 10])
def test_determinant_of_a_singular_matrix(n):
    x = parts(n, n) / 3
    x[:, -1] = x[:, 0]
    check_derivatives(lambda x: score([linalg.det(joined(x))]), x, "numpy")


@pytest.mark.parametrize("t", [0.0, 40.0])
def test_evolution_by_a_degenerate_hamiltonian(t):
    def f(p):
        h = np.kron(np.eye(2), np.tensordot(p, PAULI, 1))
        return score([sl.expm(-1j * h * t)]) / (1 + t * t)

    check_derivatives(f, FIELD, "numpy")


def test_norm_is_smooth_where_an_element_is_zero():
    x = parts(3, 3) * np.tri(3)
    check_derivatives(lambda x: linalg.norm(joined(x)) + sl.norm(joined(x)[0]), x, "numpy")


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.cond(a, 1),
        lambda a: linalg.cond(np.stack([a, a + np.eye(3)]), "fro"),
        lambda a: linalg.cholesky(a),
        lambda a: linalg.eig(a)[0],
        lambda a: linalg.eigh(a)[0],
        lambda a: linalg.slogdet(a),
        lambda a: linalg.pinv(a),
        lambda a: sl.solve(a, a, assume_a="pos"),
    ],
)
def test_failures(function):
    compiled, ones = anfir.compile(function, backend="numpy"), np.ones((3, 3), complex)
    for a in (0 * ones, -ones, ones * np.nan, ones[:2], ones[:0, :0]):
        assert_same_outcome(compiled, function, a)
