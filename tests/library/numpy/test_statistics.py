"""Statistics, searches, signals and polynomials, against NumPy and central differences."""

import numpy as np
import pytest
from checks import always_refused, gradient_agrees, needs_python, normal, same_as_cpython
from exact import agrees

import anfir

TABLE = normal(4, 10)
GAPS = np.where(TABLE > 0.9, np.nan, np.where(TABLE < -1.5, -np.inf, TABLE))
TABLES = [TABLE, GAPS, (TABLE * 3).astype(np.int32), normal(10, 4).astype(np.float32).T]


def differences(a):
    return np.diff(a), np.diff(a, 2, 0), np.diff(a[0], prepend=0, append=a[1]), np.diff(a > 0)


def calculus(a):
    x = np.arange(10) ** 1.5
    slopes = np.gradient(a, 0.5), np.gradient(np.nan_to_num(a, neginf=2), x, axis=1, edge_order=2)
    return *slopes, np.trapezoid(a, x), np.trapezoid(a, dx=0.1, axis=0)


def phases(a):
    return np.unwrap(a * 3).copy()  # test_every_function.py checks the memory order


def averages(a):
    weighted = np.average(a, 0, [1, 2, 3, 4], True), np.average(a, weights=a * a + 1)
    return *weighted, np.average(a), np.ptp(a, 1), np.nanstd(a, 1, ddof=1), np.nanargmax(a, 1)


def covariances(a):
    weighted = np.cov(a.T, rowvar=False, aweights=np.arange(10), fweights=np.arange(10) % 3)
    return np.cov(a), np.cov(a[0], ddof=0), np.corrcoef(a[0], a[1:]), weighted


def masks(a):
    sums = a.sum(0, where=a > 0, initial=2), a.mean(where=a[0] > 0), a[0].prod(where=a[0] > 0)
    return *sums, a.max(1, where=a < 0, initial=-9), a.argmin(0, keepdims=True)


def medians(a):
    return np.median(a), np.median(a[:3], 0, keepdims=True), np.nanmedian(a, 1)


def quantiles(a):
    lower = np.quantile(a[0], 0.4, method="lower")
    return np.quantile(a, 0.3, 1), np.percentile(a, [0, 75, 100]), lower, np.nanpercentile(a, 60)


def methods(a):
    folds = np.add.reduce(a), np.subtract.reduce(a, 1), np.logaddexp.reduce(a * 1.0, None)
    runs = np.minimum.accumulate(a, 1), np.add.reduceat(a, [0, 5, 2], 1)
    return *folds, *runs, np.subtract.outer(a[0], a[:, 1])


def searches(a):
    found = np.sort(a[0]).searchsorted(a), np.digitize(a[0, 0], [0, 1]), np.lexsort((a[0], a[1]))
    return *found, np.partition(a, 3), np.isin(a, a[0]), np.unique(a, True, True, True)


def bins(a):
    x = np.nan_to_num(a, neginf=0)
    weighted = np.histogram(x, [-1, 0, 2], weights=x * x), np.histogram(x, 3, (-1, 1), True)
    return np.histogram(x, 4), *weighted, np.bincount(x[0] > 0, x[1], 3)


def interpolation(a):
    knots = np.linspace(-1, 1, 10)
    return np.interp(a, knots, a[0], right=7), np.interp(0.3, knots, a[1], period=1.7)


def convolutions(a):
    x, k = a[0], a[1, :4]
    return (
        np.convolve(k, x),
        np.convolve(x, k, "same"),
        np.correlate(k, x, "same"),
        np.correlate(x, k),
    )


def polynomials(a):
    p = a[0, :4]
    return np.polyval(p, a), np.polyval(p, 2), np.vander(p, 3), np.polyder(p, 2), np.polyint(p)


def element_wise(a):
    tests = np.isclose(a, a[0], atol=0.5), np.allclose(a, a), np.array_equal(a, a, True)
    formulas = np.sinc(a), np.heaviside(a, 0.5), np.logaddexp2(a, a[0]), np.float_power(a, 2)
    return *tests, *formulas, np.isneginf(a), np.nan_to_num(a, nan=1.5)


def mapped(a):
    larger = np.vectorize(lambda x, y: x if x > y else y)
    return larger(a, a[0]), np.apply_along_axis(lambda row: row[:2] * row.sum(), 0, a)


FUNCTIONS = [
    *(differences, calculus, phases, averages, covariances, masks, medians, quantiles, methods),
    *(searches, bins, interpolation, convolutions, polynomials, element_wise, mapped),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_same_as_numpy(function, backend):
    for a in TABLES if backend == "numpy" else TABLES[:2]:
        agrees(function, backend, a, rtol=1e-12)


def test_windows_and_sets(backend):
    def f(n):
        windows = np.hanning(n), np.hamming(n), np.blackman(n), np.bartlett(n)
        return windows, np.setdiff1d(np.arange(n), [1, 3]), np.gcd(n, np.arange(5))

    for n in (-1, 0, 1, 2, 9):
        agrees(f, backend, n, rtol=1e-15)


DIFFERENTIABLE = {
    "quantile": lambda a: np.quantile(a, [0.3, 0.9], 1) + np.median(a) + np.partition(a[0], 2)[2],
    "cov": lambda a: np.corrcoef(a) + np.average(a, 1, a[0] ** 2),
    "interp": lambda a: np.interp(a[0], np.sort(a[1]), a[2]) + np.convolve(a[0], a[3, :3], "same"),
    "polyfit": lambda a: np.polyval(np.polyfit(a[0], a[1], 2), a[2]) + np.unique(a[3]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name, backend):
    function = DIFFERENTIABLE[name]
    gradient_agrees(lambda a: np.sin(function(a)).sum(), TABLE, backend=backend)


@pytest.mark.parametrize(
    "function",
    [
        anfir.grad(lambda x: np.interp(0.5, x, x)),
        anfir.grad(lambda x: np.union1d(x, x).sum()),
    ],
)
def test_refusals(function):
    always_refused(function, TABLE[0], backend="numpy")


def test_a_rare_method_of_quantile_needs_python():
    needs_python(lambda x: np.quantile(x, 0.5, method="hazen"), TABLE[0], backend="numpy")


def test_weighted_count_of_nothing_is_not_given_as_floats(jit):
    with pytest.raises(anfir.CompileError, match="gives ints"):
        jit(lambda i, w: np.bincount(i, w))(np.zeros(0, int), np.zeros(0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_even_bins_at_their_edges(dtype, backend):
    def counts(x):
        return np.histogram(x, 49), np.histogram(x, 7, (0.1, 0.8), weights=x)

    edges = np.concatenate([np.linspace(0, 1, 50), np.linspace(0.1, 0.8, 8)]).astype(dtype)
    x = np.concatenate([edges, np.nextafter(edges, 2), np.nextafter(edges, -2)]).clip(0, 1)
    same_as_cpython(counts, x, backend=backend)
