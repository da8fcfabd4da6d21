"""The derivatives of every family in `scipy.stats`, against mpmath and against differences."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import anfir

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("unverified")]


def two_derivatives(function, backend="numpy"):
    return anfir.compile(
        lambda p: (anfir.grad(function)(p), anfir.hessian(function)(p)), backend=backend
    )


def differences(function, p, step=1e-5):
    moves = step * np.eye(len(p))
    return np.array([(function(p + move) - function(p - move)) / (2 * step) for move in moves])


def extreme_value(x, c):
    logarithm = mp.log1p(-c * x) / c if c else -x
    return (1 - c) * logarithm - mp.exp(logarithm)


def normal_tail(x):
    return mp.erfc(x / mp.sqrt(2)) / 2


# Each method, its reference, and a point followed by the shapes.
HARD = {
    "genextreme.logpdf": (extreme_value, [1.7, 0.0]),
    "genpareto.logsf": (lambda x, c: -mp.log1p(c * x) / c if c else -x, [40.0, 1e-12]),
    "skewnorm.pdf": (lambda x, a: 2 * mp.npdf(x) * mp.ncdf(a * x), [0.8, 0.0]),
    "weibull_min.logsf": (lambda x, c: -(x**c), [300.0, 2.5]),
    "gamma.logsf": (lambda x, a: mp.log(mp.gammainc(a, x, regularized=True)), [200.0, 2.5]),
    "gennorm.cdf": (
        lambda x, b: (
            0.5 + x * mp.hyp1f1(1 / b, 1 + 1 / b, -(abs(x) ** b)) / (2 * mp.gamma(1 + 1 / b))
        ),
        [0.0, 4.5],
    ),
    "truncnorm.logpdf": (
        lambda x, a, b: mp.log(mp.npdf(x) / (normal_tail(a) - normal_tail(b))),
        [41.0, 40.0, 41.5],
    ),
    "weibull_min.isf": (lambda q, c: (-mp.log(q)) ** (1 / c), [1e-40, 1.5]),
}


@pytest.mark.parametrize("name", HARD)
def test_tails_and_special_shapes(name):
    (reference, point), (family, _, method) = HARD[name], name.partition(".")
    function, count = getattr(getattr(stats, family), method), len(point)
    slope, curvature = two_derivatives(lambda p: function(*p))(np.array(point))
    units = np.eye(count, dtype=int)
    with mp.workdps(150):

        def exact(orders):
            return float(mp.diff(reference, point, orders.tolist(), h=mp.mpf(10) ** -55))

        wanted = [exact(a) for a in units], [[exact(a + b) for b in units] for a in units]
    np.testing.assert_allclose(slope, wanted[0], 1e-10, 1e-30)
    np.testing.assert_allclose(curvature, wanted[1], 1e-8, 1e-15 * np.abs(wanted[1]).max())


DATA = np.array([-3.0, 0.4, 1.3, 2.6])
COUNTS = np.array([0, 2, 5])


PRIOR = stats.gumbel_r(0.5, scale=2).logpdf


def priors(p):
    return (
        PRIOR(p[0])
        + stats.halfnorm.logpdf(p[0], scale=p[1])
        + stats.weibull_min.logpdf(p[0], p[2])
        + stats.invgamma(a=p[2], loc=-p[0]).logpdf(p[1])
        + stats.vonmises.logpdf(DATA, p[2], loc=p[0]).sum()
    )


def partly_outside_the_support(p):
    densities = stats.pareto.pdf(DATA[:, None], p[:2], scale=p[2] - 1)
    shares = stats.lognorm.cdf([-1, 0, 1.5, np.inf], p[0], scale=p[1])
    return densities.sum() + shares.sum() + stats.rayleigh.sf(DATA, *p[:2]).sum()


def truncated_at_zero(p):
    made = stats.truncnorm(-p[0] / p[1], np.inf, loc=p[0], scale=p[1])
    return made.logcdf(p[2]) + made.mean()


def counts(p):
    share = p[0] / 2
    return np.sum(
        stats.nbinom.logcdf(COUNTS, p[2], share)
        + stats.poisson.sf(COUNTS + 0.5, p[1])
        + stats.binom.cdf(COUNTS, 5, share)
        + stats.geom.pmf(COUNTS, share)
        + stats.logser.cdf(COUNTS, share)
    )


def quantiles(p):
    low, high = stats.logistic.interval(0.9, p[0], p[1])
    return high * low + stats.gamma(p[2], scale=p[1]).median()


def without_a_formula(p):
    return stats.rice.cdf(DATA, p[0], scale=p[1]).sum()


def summaries(p):
    made = stats.gamma(p[2], scale=p[1])
    return made.entropy() + made.std() + stats.weibull_min.var(p[0]) + made.stats()[0]


MODELS = [priors, partly_outside_the_support, truncated_at_zero, counts, quantiles, summaries]


@pytest.mark.parametrize("model", [*MODELS, without_a_formula])
def test_two_derivatives_of_models(model):
    p, slopes = np.array([0.7, 1.2, 2.1]), anfir.compile(anfir.grad(model), backend="numpy")
    curvature = anfir.compile(anfir.hessian(model), backend="numpy")(p)
    np.testing.assert_allclose(slopes(p), differences(model, p), 1e-6, 1e-8)
    np.testing.assert_allclose(curvature, differences(slopes, p), 1e-6, 1e-8)


def test_the_value_is_scipys_own(jit):
    p = np.array([0.7, 1.2, 2.1])
    assert jit(anfir.value_and_grad(priors))(p)[0] == pytest.approx(priors(p), rel=1e-15)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda c: stats.weibull_min.logpdf(1.0, c), -1.0),
        (lambda c: stats.triang.pdf(0.3, c), 1.0),
        (lambda df: stats.t.cdf(1.0, df), 1e12),
        (lambda scale: stats.cauchy.var(0, scale), 1.0),
    ],
)
def test_a_slope_that_is_not_known_is_nan(function, x):
    assert np.isnan(anfir.compile(anfir.grad(function), backend="numpy")(x))


def test_a_density_that_cannot_be_compiled_refuses_only_its_own_gradient():
    def beside(x):
        return x * stats.nct.pdf(0.3, 4, 0.5)

    assert anfir.grad(beside)(2.0) == stats.nct.pdf(0.3, 4, 0.5)
    with pytest.raises(anfir.CompileError, match="gradient"):
        anfir.grad(lambda x: stats.nct.pdf(x, 4, 0.5))(0.3)


def test_a_matern_kernel_by_its_smoothness(backend):
    def kernel(p):
        r = np.array([1e-9, 0.3, 4.0]) * np.sqrt(2 * p[0]) / p[1]
        return np.sum(2 ** (1 - p[0]) / special.gamma(p[0]) * r ** p[0] * special.kv(p[0], r))

    p = np.array([1.3, 0.8])
    found = anfir.compile(anfir.grad(kernel), backend=backend)(p)
    np.testing.assert_allclose(found, differences(kernel, p), 1e-7)


def test_numpys_own_bessel_function(backend):
    x = np.array([0.0, 1e-9, -3.0, 700.0])
    slope, curvature = two_derivatives(lambda x: np.sum(np.i0(x)), backend)(x)
    np.testing.assert_allclose(slope, special.i1(x), 1e-12)
    np.testing.assert_allclose(curvature.diagonal(), special.ivp(0, x, 2), 1e-12)


@pytest.mark.usefixtures("fallback")
def test_columns_of_a_table():
    table = pytest.importorskip("pandas").DataFrame({"time": DATA + 4, "dose": DATA})

    def survival(p):
        return stats.weibull_min.logsf(table["time"], p[0], scale=np.exp(p[1] * table.dose)).sum()

    p = np.array([0.7, 0.2])
    np.testing.assert_allclose(anfir.grad(survival)(p), differences(survival, p), 1e-7)
