"""The distributions of `scipy.stats`."""

import numpy as np
import pytest
from checks import refusal_message
from scipy import stats

import anfir


def test_frozen_distributions():
    def f(given, x):
        made = stats.gamma(2.0, scale=x)
        return given.logpdf(x), given.ppf(0.3), made.cdf(1.0), made.mean(), given

    for given in (stats.norm(1, scale=2.0), stats.norm(3, scale=1.0), stats.t(3)):
        *found, same = anfir.compile(f, backend="numpy")(given, 0.7)
        assert same is given and found == pytest.approx(f(given, 0.7)[:-1])
    assert "`scipy.stats.norm.rvs` is not" in refusal_message(lambda: stats.norm(0, 1).rvs())


@pytest.mark.parametrize(
    "name", "t cauchy laplace uniform expon gamma chi2 lognorm beta poisson binom nbinom".split()
)
@pytest.mark.filterwarnings("ignore")
def test_densities_at_their_edges(name):
    family = getattr(stats, name)
    method = family.logpmf if hasattr(family, "pmf") else family.logpdf
    x = np.array([-np.inf, -1, 0, 0.4, 1, 3, np.nan])
    shapes = np.array([-1, 0, 0.5, 1, 4, np.nan])
    args = [x, shapes[:, None], shapes[:, None, None]][: 1 + family.numargs]
    found = anfir.compile(lambda *args: method(*args), backend="numpy")(*args)
    np.testing.assert_allclose(found, method(*args), rtol=1e-12, atol=1e-14)
