"""`scipy.special`, against SciPy itself."""

import mpmath as mp
import numpy as np
import pytest
from checks import gradient_agrees, normal, run_python, same_as_cpython
from scipy import special
from scipy.stats import norm

import anfir

EDGES = np.array([-np.inf, -800, -2.5, -2, -0.0, 0, 1e-9, 0.3, 0.5001, 1, 7.5, 200, np.inf, np.nan])
UNARY = "erf erfc gammaln gamma digamma ndtr expit log_expit logit".split()


def applied(name):
    function = getattr(special, name)
    return lambda *args: function(*args)


@pytest.mark.parametrize("name", UNARY)
def test_values_at_edges_and_gradient(name, backend):
    f = applied(name)
    np.testing.assert_allclose(anfir.compile(f, backend=backend)(EDGES), f(EDGES), rtol=1e-12)
    gradient_agrees(lambda x: np.sum(f(x)), np.array([0.1, 0.45, 0.9]), backend=backend)


@pytest.mark.parametrize("x", [0.7, 3, np.float32(0.7), np.ones(2, np.float32), np.arange(1, 3)])
def test_types_are_scipys(x, backend):
    same_as_cpython(applied("gammaln"), x, backend=backend, rtol=1e-6)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py"])
def test_zero_times_a_logarithm(name, backend):
    f, x = applied(name), np.array([[0.0], [2.0]])
    np.testing.assert_allclose(anfir.compile(f, backend=backend)(x, EDGES), f(x, EDGES), rtol=1e-14)


@pytest.mark.parametrize("z", [0.3 + 0.4j, 8 + 1e-3j, -3e5 + 2j, 6 - 5j, 1e4 - 1j, 40j])
def test_the_slope_of_wofz_does_not_cancel(z):
    def parts(x):
        w = special.wofz(x + z)
        return w.real, w.imag

    with mp.workdps(60):
        exact = mp.mpc(z)
        w = mp.exp(-(exact**2)) * mp.erfc(-1j * exact)
        wanted = complex(2j / mp.sqrt(mp.pi) - 2 * exact * w)
    slopes = anfir.compile(anfir.jacobian(parts), backend="numpy")(0.0)
    assert complex(*slopes) == pytest.approx(wanted, rel=1e-12, abs=0)


def test_betaln_does_not_cancel(backend):
    a, b = np.array([0.5, 3.0, 12.0, 1e12, -2.5]), np.array([0.25, 40.0, 15.0, 2.0, 30.0])
    same_as_cpython(applied("betaln"), a, b, backend=backend, rtol=1e-12)
    gradient_agrees(applied("betaln"), 15.0, 15.0, backend=backend, wrt=(0, 1))


def test_the_slope_of_betaln_beside_a_tiny_argument(backend):
    slope = anfir.compile(anfir.grad(applied("betaln")), backend=backend)
    for a in (1e-3, 2.5, 9.9, 10.0, 1e6):
        np.testing.assert_allclose(slope(a, 1e-30), -1e-30 * special.polygamma(1, a), 1e-14)


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_polygamma(order, backend):
    def f(x):
        return special.polygamma(order, x)

    same_as_cpython(f, np.array([0.01, 0.9, 4.0, 1e6]), backend=backend, rtol=1e-12)


def test_logsumexp_keeps_small_terms_and_infinities(backend):
    def f(x):
        return special.logsumexp(x, axis=1)

    x = np.array([[0.0, -50], [-np.inf, -np.inf], [np.inf, 0], [900, 900]])
    np.testing.assert_allclose(anfir.compile(f, backend=backend)(x), f(x), rtol=1e-14)
    gradient_agrees(lambda x: np.sum(f(x) ** 2), np.round(normal(6, 3)), backend=backend)


def test_importing_anfir_leaves_scipy_alone():
    assert run_python("-c", "import anfir, sys; print('scipy' in sys.modules)") == "False\n"


def test_logsumexp_with_weights_at_edges(backend):
    def f(x, b):
        return special.logsumexp(x, 1, b), special.logsumexp(x[0, 0], keepdims=True)

    x = np.array([[0.0, -50], [900, 0], [np.inf, 0], [-np.inf, -np.inf], [1, 2], [1, 2], [1, 2]])
    b = np.array([[1.0, 1], [0, 2], [0, 1], [1, 1], [3, -1], [1, -1], [0, 0]])
    for got, want in zip(anfir.compile(f, backend=backend)(x, b), f(x, b), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-14, strict=True)


def test_order_of_a_bessel_function_has_no_derivative(jit):
    with pytest.raises(anfir.CompileError, match="no derivative"):
        jit(anfir.grad(applied("jv")))(1.5, 2.0)


def test_normal_distribution_at_edges(backend):
    def f(x, scale):
        return (
            norm.pdf(x, 1, scale),
            norm.logpdf(x, scale=scale),
            norm.cdf(x),
            norm.ppf(x, 0, scale),
        )

    same_as_cpython(f, EDGES, np.array([[2.0], [0.0], [-1.0]]), backend=backend)
