"""NumPy's and `math`'s numerical routines on long sums, special values and edges."""

import math

import mpmath as mp
import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython

import anfir
from accuracy import scipy_table as table
from accuracy.judge import each, judge, judge_derivative

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("unverified")]

LONG = 2_000_000
ROUNDING_ULPS = 4  # for where NumPy's own errors happen to cancel
LONG_SUMS = {
    "sum": lambda x: x.sum(),
    "sum of short rows": lambda x: (x.reshape(-1, 4) * np.ones(4, x.dtype)).sum(),
    "sum of rows": lambda x: x.reshape(2, -1).sum(1),
    "sum of columns in Fortran order": lambda x: (2 * x.reshape(2, -1).T).sum(0),
    "mean": lambda x: x.reshape(2, -1).mean(1),
    "nanmean": lambda x: np.nanmean(x),
    "average": lambda x: np.average(x, weights=x),
    "trapezoid": lambda x: np.trapezoid(x),
    "cumsum": lambda x: np.cumsum(x)[-1],
    "add.reduce": lambda x: np.add.reduce(x),
    "add.reduceat": lambda x: np.add.reduceat(x, np.array([0, 5])),
    "add.reduceat of columns": lambda x: np.add.reduceat(x.reshape(-1, 2), np.array([0])),
    "correlate": lambda x: np.correlate(x, x),
    "convolve": lambda x: np.convolve(x, x[2:], "valid"),
    "vecdot": lambda x: np.vecdot(x, x),
    "einsum": lambda x: np.einsum("i,i", x, x),
    "histogram": lambda x: np.histogram(x, 1, weights=x)[0],
    "dist": lambda x: math.dist(x[:100_000], 0 * x[:100_000]),
}


@pytest.mark.parametrize("name", LONG_SUMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums(name, dtype, backend, jit):
    """Equal terms all round the same way, which is the worst case for adding in turn."""
    # The NumPy back end runs loops in Python.
    is_loop = name in ("cumsum", "histogram", "dist") and backend == "numpy"
    function, x = LONG_SUMS[name], np.full(LONG // 100 if is_loop else LONG, 0.1, dtype)
    ours, theirs, truth = jit(function)(x), function(x), function(x.astype(np.longdouble))
    assert np.asarray(ours).dtype == np.asarray(theirs).dtype
    allowed = 4 * abs(theirs - truth) + ROUNDING_ULPS * np.finfo(dtype).eps * abs(truth)
    assert np.all(abs(ours - truth) <= allowed), (ours, theirs, truth)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_long_kernel(mode, backend):
    def both(a, v):
        return np.convolve(a, v, mode), np.correlate(v, a, mode)

    same_as_cpython(both, normal(90), normal(70, seed=1), backend=backend)


def test_gradients_of_long_sums(backend):
    def score(a, v):
        segments = np.add.reduceat(a.reshape(-1, 2), np.array([0, 3]))
        return np.sum(np.convolve(a, v) ** 2) + np.sum(segments**2)

    gradient_agrees(score, normal(90), normal(70, seed=1), backend=backend, wrt=(0, 1))


def test_reduceat_keeps_a_negative_zero(backend):
    x = np.repeat([-0.0, 0.0, -1, 1], 20)
    judge(lambda x: np.add.reduceat(x, np.array([0, 20, 40])), [x], backend=backend)


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_spreads_inf_and_nan_as_numpy_does(edge_order, backend):
    def slopes(y, x):
        return np.gradient(y, x, edge_order=edge_order)

    y = np.array([1, np.inf, 2, 3, np.nan, 5, 7, -np.inf, 4, 1])
    for x in (np.arange(10.0), np.arange(10.0) ** 2):
        judge(slopes, [y, x], backend=backend)


@pytest.mark.parametrize("length", [10, 2 * 211])
def test_real_transforms_treat_the_end_frequencies_as_real(length, jit):
    ends = jit(lambda x: np.fft.rfft(x))(normal(length))[[0, -1]]
    assert ends.imag.tolist() == [0, 0]
    spectrum = np.fft.rfft(normal(length))
    spectrum.imag[[0, -1]] = np.nan, 1e30
    np.testing.assert_allclose(jit(lambda z: np.fft.irfft(z))(spectrum), normal(length), 1e-9)


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, np.array])
def test_a_power_of_a_half(kind, backend):
    def roots(x, y):
        return np.power(x, 0.5), np.power(x, y), x**0.5, x**y

    for x in (-np.inf, -0.0, 2.0):
        judge(roots, [kind(x), 0.5], backend=backend)


@pytest.mark.parametrize("order", [1, 2])
def test_sinc_near_zero(order, backend):
    x, reference = np.array([0, 5e-17, 1e-8, 1e-3, 0.31, 0.32, 40.3]), each(mp.sincpi)
    judge(lambda x: np.sinc(x), [x], reference, backend=backend)
    options = {"backend": backend, "order": order, "elementwise": True}
    judge_derivative(lambda x: np.sinc(x), [x], reference, rtol=1e-13, **options)


def test_slopes_at_the_end_of_a_table(jit):
    knots, heights = np.array([0.0, 1, 2]), np.array([1.0, 2, 5])
    assert jit(anfir.grad(lambda x: np.interp(x, knots, heights)))(2.0) == 3
    assert jit(anfir.grad(lambda q: np.quantile(heights, q)))(1.0) == 6
    assert jit(anfir.grad(lambda y: np.quantile(y, 1.0)))(heights).tolist() == [0, 0, 1]


def test_curvature_of_a_perfect_correlation(backend):
    x = np.array([-1.0, 0, 1])

    def reference(y):
        centred = y - sum(y) / 3
        return (y[2] - y[0]) / mp.sqrt(2 * sum(centred * centred))

    options = {"backend": backend, "order": 2, "normwise": True}
    judge_derivative(lambda y: np.corrcoef(x, y)[0, 1], [2 * x], reference, **options)


MATH = """sqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh asin acos atan
    asinh acosh atanh erf erfc gamma lgamma"""
MATH_REFERENCES = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "lgamma": table.log_gamma,
}


@pytest.mark.parametrize("name", MATH.split())
def test_math_functions(name, backend):
    function, reference = getattr(math, name), MATH_REFERENCES.get(name) or getattr(mp, name)

    def called(x):
        return function(x)

    for x in [*table.GAMMA, 5e-324, -5e-324, 709.9, 1.7e308, -180.5]:
        judge(called, [float(x)], reference, backend=backend)


@pytest.mark.parametrize("name", [name for name in MATH.split() if hasattr(np, name)])
def test_ufuncs_on_whole_vectors(name, backend):
    function, reference = getattr(np, name), MATH_REFERENCES.get(name) or getattr(mp, name)
    for dtype in (np.float64, np.float32):
        x = np.array([*table.GAMMA, 5e-324, 1e-44, 88.7, -103, 709.7, -745, 1e22] * 2, dtype)
        judge(lambda x: function(x), [x], each(reference), backend=backend)
