"""Derivatives of the routines of `scipy.linalg` that come from the equation that was solved."""

import numpy as np
import pytest
import scipy.linalg as sl
from checks import gradient_agrees, normal

import anfir

pytestmark = pytest.mark.filterwarnings("ignore")

POINT, MIX, ALONG, ACROSS = normal(4, 5, 5)
EYE = np.eye(5)
ON_LAST, ON_FIRST = np.array([[0], [0], [9]]), np.array([[9], [0], [0]])


def score(result):
    if isinstance(result, tuple):
        return score(result[0]) + score(result[1])
    x = np.ravel(result)
    return np.sum(np.cos(np.arange(len(x)) * 1.7 + 1) * (x.real + 0.3 * x.imag) + 0.1 * x.real**2)


def by_banded_factor(half, b, lower):
    return sl.cho_solve_banded((sl.cholesky_banded(half, lower=lower), lower), b)


# Of a real, a complex and a positive definite matrix.
CALLS = {
    "banded": lambda a, z, d: (
        sl.solve_banded((2, 1), a[:4], z),
        sl.solve_banded((0, 1), z[:2], d[0]),
    ),
    "hermitian banded": lambda a, z, d: (
        sl.solveh_banded(a[:3] + ON_LAST, a[3]),
        sl.solveh_banded(z[:3] + ON_FIRST, z, lower=True),
    ),
    "banded factor": lambda a, z, d: by_banded_factor(z[:3] + ON_LAST, a[3], False),
    "long banded factor": lambda a, z, d: by_banded_factor(
        np.tile(a[:3], 14) + ON_FIRST, np.tile(a[3], 14), True
    ),
    "toeplitz": lambda a, z, d: (sl.solve_toeplitz(d[0], a[1]), sl.solve_toeplitz((d[0], z[2]), a)),
    "circulant": lambda a, z, d: (sl.solve_circulant(a[0], z), sl.circulant(a[0])),
    "transposed": lambda a, z, d: sl.solve(a, d, transposed=True),
    "hankel": lambda a, z, d: (sl.hankel(a[0], a[1, :3]), sl.companion(a[0])),
    "roots": lambda a, z, d: (sl.sqrtm(z), sl.sqrtm(EYE + (a - POINT))),
    "logarithms": lambda a, z, d: (sl.logm(z), sl.logm(EYE + np.eye(5, k=1) + (a - POINT))),
    "powers": lambda a, z, d: (
        sl.fractional_matrix_power(d, a[0, 0]),
        sl.fractional_matrix_power(a, 3),
    ),
    "circular": lambda a, z, d: (sl.sinm(a), sl.cosm(z)),
    "polar": lambda a, z, d: (sl.polar(z[:3], "left"), sl.polar(EYE + (a - POINT))),
    "procrustes": lambda a, z, d: sl.orthogonal_procrustes(a[:, :3], d[:, 2:]),
    "sylvester": lambda a, z, d: sl.solve_sylvester(a, d[:2, :2], a[:, :2]),
    "lyapunov": lambda a, z, d: (
        sl.solve_lyapunov(z - 3 * EYE, z),
        sl.solve_discrete_lyapunov(a / 5, d),
    ),
    "riccati": lambda a, z, d: sl.solve_continuous_are(a, a[:, :2], d, d[:2, :2], d, a[:, 3:] / 9),
    "discrete riccati": lambda a, z, d: sl.solve_discrete_are(z / 2, a[:, :1], d, d[0, 0]),
    "tridiagonal": lambda a, z, d: (
        sl.eigh_tridiagonal(a[0], a[1, 1:], select="v", select_range=(-9, 0.0)),
        sl.eigvalsh_tridiagonal(a[0], a[1, 1:]),
    ),
    "banded eigenpairs": lambda a, z, d: sl.eig_banded(
        z[:3], True, select="i", select_range=(0, 1)
    ),
    "subset": lambda a, z, d: sl.eigh(z, subset_by_index=[1, 2], lower=False),
    "subset of a pencil": lambda a, z, d: sl.eigh(a, d, subset_by_index=(0, 1)),
    "general": lambda a, z, d: (sl.eig(z), sl.eigvals(a, d)),
}


def check_two_derivatives(call, backend):
    def f(a):
        return score(call(a, a + 0.5j * (a @ MIX), a @ a.T / 5 + EYE))

    def slope(a):
        return anfir.jvp(f, (a,), (ALONG,))[1]

    def difference(a, step=3e-5):
        return (f(a + step * ALONG) - f(a - step * ALONG)) / (2 * step)

    first, second = anfir.compile(anfir.value_and_grad(slope), backend=backend)(POINT)
    assert first == pytest.approx(difference(POINT), 1e-5)
    expected = (difference(POINT + 3e-5 * ACROSS) - difference(POINT - 3e-5 * ACROSS)) / 6e-5
    assert np.sum(second * ACROSS) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.usefixtures("unverified")
def test_two_derivatives(name):
    check_two_derivatives(CALLS[name], "numpy")


@pytest.mark.usefixtures("fallback", "unverified")
def test_real_matrix_with_a_complex_result():
    check_two_derivatives(lambda a, z, d: (sl.logm(a), sl.eig(a)), "numpy")


def test_crank_nicolson_loop_never_makes_a_dense_matrix(backend):
    def heat(rates):
        u, bands = np.sin(np.linspace(0, 30, 100_000)), np.empty((3, 100_000))
        bands[0], bands[1], bands[2] = -rates[0], 1 + rates[0] + rates[1], -rates[1]
        for _ in range(3):
            u = sl.solve_banded((1, 1), bands, u, check_finite=False)
        return u[0] + u[-2]

    gradient_agrees(heat, np.array([0.7, 0.4]), backend=backend)


def test_lowest_states_of_a_long_chain(backend):
    x = np.linspace(-5, 5, 20_000)

    def observables(p):
        hop = np.full(len(x) - 1, -1e3)
        potential = 2e3 + p[0] * x**2 + p[1] * x
        levels, states = sl.eigh_tridiagonal(potential, hop, select="i", select_range=(0, 1))
        return levels[1] + 100 * np.sum(x * states[:, 0] ** 2)

    gradient_agrees(observables, np.array([0.7, 0.4]), backend=backend)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda a: sl.solve_banded((1, 1), a[:3] * 0, a[0]), np.linalg.LinAlgError),
        (lambda a: sl.solve_banded((1, 1), a[:4], a[0]), ValueError),
        (lambda a: sl.solveh_banded(-(a[:2] ** 2), a[0]), np.linalg.LinAlgError),
        (lambda a: sl.eigh_tridiagonal(a[0], a[1, 1:], True, "i", (0, 5)), ValueError),
        (lambda a: sl.solve_sylvester(a, a, a[:2]), ValueError),
    ],
)
def test_errors_are_scipys(call, error):
    def f(a):
        return np.sum(call(a))

    for run in f, anfir.compile(anfir.grad(f), backend="numpy"):
        with pytest.raises(error):
            run(POINT)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: sl.sqrtm(np.diag([1.0, 1, 1, 1, 0]) + (a - POINT)),
        lambda a: sl.polar(np.ones((5, 2)) + (a - POINT)[:, :2])[0],
        lambda a: sl.eigh(EYE + (a - POINT), subset_by_index=[0, 0])[1],
    ],
)
def test_no_number_where_there_is_no_derivative(call):
    def f(a):
        return score(call(a))

    assert np.isnan(anfir.compile(anfir.grad(f), backend="numpy")(POINT)).any()
