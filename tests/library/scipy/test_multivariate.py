"""Distributions of vectors and matrices, kernel densities, and statistics of samples."""

import numpy as np
import pytest
from checks import normal
from scipy import special, stats

import anfir

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("unverified")]

P = np.array([0.7, 1.2, 2.1])
POINTS, SAMPLE = normal(5, 2), normal(9, seed=1)
PRIOR = stats.multivariate_normal([0.5, 1], [[2, 0.3], [0.3, 1]])
SMOOTHED = stats.gaussian_kde(POINTS.T, 0.8)


def covariance(p):
    """Its upper triangle is wrong, so that a derivative must read what SciPy reads."""
    return np.array([[p[1], p[2] / 9], [p[0] / 2, p[2]]])


def normals(p):
    return (
        stats.multivariate_normal.logpdf(POINTS, p[:2], covariance(p)).sum()
        + stats.multivariate_normal.pdf(SAMPLE, mean=p[0], cov=p[1]).sum()
        + stats.multivariate_normal.logpdf(p, cov=p[1] * np.eye(3), allow_singular=True)
    )


def frozen_normals(p):
    made = stats.multivariate_normal(mean=[p[0], 0.0], cov=p[1:])
    return made.logpdf(POINTS[POINTS[:, 0] < p[0]]).sum() + made.entropy() + PRIOR.pdf(p[:2])


def probits(p):
    symmetric = (covariance(p) + covariance(p).T) / 2
    return np.log(stats.multivariate_normal.cdf(POINTS * p[0], [0, p[1]], symmetric)).sum()


def students(p):
    return stats.multivariate_t(p[:2], covariance(p), df=p[2]).logpdf(POINTS).sum()


def shares(p):
    q = special.softmax(p)
    return (
        stats.dirichlet.logpdf(q, p)
        + stats.dirichlet(p).pdf(q[:2])
        + stats.multinomial.logpmf([[1, 0, 4], [2, 2, 1]], 5, q).sum()
    )


def matrices(p):
    x = covariance(p[::-1] + 1)
    inverse = stats.invwishart(p[2] + 1, covariance(p))
    return stats.wishart.logpdf(x, df=p[2], scale=covariance(p)) + inverse.logpdf(x)


def kernel_densities(p):
    made = stats.gaussian_kde(SAMPLE * p[0] + SAMPLE**2, weights=np.exp(p[1] * SAMPLE))
    return made(p).sum() + SMOOTHED.logpdf(p[:2])[0]


def moments(p):
    x = np.exp(p[0] * POINTS) + p[1]
    shape = stats.skew(x, bias=False) + stats.kurtosis(x, None, bias=False) + stats.zscore(x)[1]
    spread = stats.sem(x) + stats.gmean(x) + stats.hmean(x) + stats.trim_mean(x, 0.25)
    spread = spread + stats.iqr(x) + stats.median_abs_deviation(x, scale="normal")
    return np.sum(shape + spread) + stats.entropy(p, base=2) + stats.entropy([0, 1, 3], p)


def lines(p):
    y = np.sin(p[0] * SAMPLE) + p[1] * SAMPLE**2
    r, chance = stats.pearsonr(SAMPLE, y)
    fit = stats.linregress(SAMPLE + p[2], y)
    return r + chance + fit.slope + fit[1] + fit.stderr + fit.intercept_stderr


def differences(function, step=1e-5):
    return np.array([(function(P + x) - function(P - x)) / (2 * step) for x in step * np.eye(3)])


@pytest.mark.parametrize(
    "model",
    [
        normals,
        frozen_normals,
        probits,
        students,
        shares,
        matrices,
        kernel_densities,
        moments,
        lines,
    ],
)
def test_value_and_two_derivatives(model):
    both = anfir.compile(anfir.value_and_grad(model), backend="numpy")
    value, slope = both(P)
    assert type(value) is type(model(P)) and value == pytest.approx(model(P), rel=1e-14)
    np.testing.assert_allclose(slope, differences(model), 1e-6, 1e-8)
    curvature = anfir.compile(anfir.hessian(model), backend="numpy")(P)
    np.testing.assert_allclose(curvature, differences(lambda p: both(p)[1]), 1e-6, 1e-8)


def test_a_matrix_that_is_no_covariance(jit):
    def density(c, allow_singular):
        return stats.multivariate_normal.logpdf([c, c], None, [[1, c], [c, 1]], allow_singular)

    both = jit(anfir.value_and_grad(density))
    with pytest.raises(np.linalg.LinAlgError):
        both(1.0, False)
    value, slope = both(1.0, True)
    assert value == density(1.0, True) and np.isnan(slope)


@pytest.mark.usefixtures("fallback")
def test_what_a_model_lacks_runs_in_python():
    def widened(x):
        made = stats.gaussian_kde(SAMPLE)
        made.set_bandwidth(2.0)
        return x * made(0.3)[0] * PRIOR.dim

    assert anfir.grad(widened)(1.0) == pytest.approx(widened(1.0))
    assert anfir.compile(lambda x: PRIOR.logpdf(x))(P[:2]) == PRIOR.logpdf(P[:2])
    with pytest.raises(anfir.CompileError, match="gradient"):
        anfir.grad(
            lambda p: stats.pearsonr(SAMPLE, SAMPLE**2 + p * SAMPLE).confidence_interval()[0]
        )(1.0)
