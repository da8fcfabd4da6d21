"""Hard inputs for each function of `scipy.special` and `scipy.stats` that anfir compiles."""

import itertools
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

INF, NAN = np.inf, np.nan


class Row(NamedTuple):
    """`reference` is for mpmath's scalars. The points are tuples of arguments."""

    reference: Any
    values: list  # where the value is judged
    slopes: list  # where two derivatives are, by each argument in `wrt`
    wrt: tuple = (0,)
    edges: list = []  # (argument, side, point): derivatives from one side


def grid(*axes):
    return list(itertools.product(*axes))


def both_signs(*sizes):
    return [*sizes, *(-x for x in sizes)]


SPECIAL = [0.0, -0.0, INF, -INF, NAN]
LINE = SPECIAL + both_signs(1e-300, 1e-30, 1e-9, 0.3, 1, 2, 2.5, 5.9, 9, 26, 37, 170.5, 800, 1e30)
UNIT = SPECIAL + [1e-300, 1e-20, 0.01, 0.3, 0.5, 0.5 + 1e-9, 0.74, 1 - 1e-12, 1, -1, 2]
GAMMA = LINE + [1 + 1e-9, 2 - 1e-9, 1.4616321449683622, 1.46, -0.504083, -3 + 1e-9, 1e305]
TAILS = both_signs(0.3, 3, 6.9, 7.1, 25)
FAR = [29, 31, 1e3, 1e7, 1e15]
POSITIVE = [1e-20, 1e-3, 0.7, 3, 40]
SHAPES = [-1, 0, NAN, 1e-20, 0.5, 1, 2, 7.5, 150, 1e6, 1e13]


def unary(reference, slopes, values=LINE, edges=()):
    return Row(reference, grid(values), grid(slopes), edges=[(0, s, (x,)) for s, x in edges])


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)) * (1 - 2 * p))


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def xlogy(x, y):
    return x * mp.log(y) if x else mp.mpf(0)


def log_gamma(x):
    return mp.re(mp.loggamma(x))


def betaln(a, b):
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def ive(v, x):
    return mp.besseli(v, x) * mp.exp(-abs(x))


def of_order(reference, slopes):
    return Row(reference, grid([0, 1, 2.5, -0.5, 40], LINE), grid([0, 1, 2.5, 9], slopes), (1,))


def of_incomplete_gamma(reference):
    slopes = grid([0.5, 1, 2, 3.5], [1e-20, 0.3, 60]) + [(500, 480), (500, 300)]
    edges = [(1, 1, (a, 0)) for a in (1, 2, 3)]
    return Row(reference, grid(SHAPES, LINE), slopes, (1,), edges)


BETA_VALUES = grid([1e-20, 0.5, 1, 3.5, 9.5, 60, 1e8, 1e15, INF, NAN, -0.25], [1e-9, 2.5, 80, INF])
BETA_SLOPES = grid([1e-5, 0.7, 12.5, 1e9], [0.4, 15])
PAIRS = grid(SPECIAL + [1e-300, 1, -2, 3.5], SPECIAL + [1e-300, 1e-9, 0.5, 1, -1, -3, 1e300])
NEAR_PAIRS = [(1e-20, 2), (3, 1e-9), (0.7, 0.7 + 1e-10), (5, 4)]

ELEMENTWISE = {
    "erf": unary(mp.erf, [0, 1e-9, 0.3, -3, 9]),
    "erfc": unary(mp.erfc, [0, 1e-9, 0.3, -9, 25]),
    "ndtr": unary(mp.ncdf, [1e-9, 0.3, 12, -35]),
    "log_ndtr": unary(log_ndtr, [0, *TAILS, 30, -1e3, -1e9]),
    "erfcx": unary(lambda x: mp.erfc(x) * mp.exp(x * x), [0, *TAILS, *FAR]),
    "dawsn": unary(lambda x: mp.sqrt(mp.pi) / 2 * mp.erfi(x) / mp.exp(x * x), TAILS + FAR),
    "erfinv": unary(mp.erfinv, [1e-20, 0.3, -0.9, 1 - 1e-9], UNIT),
    "erfcinv": unary(lambda y: -ndtri(y / 2) / mp.sqrt(2), [1e-100, 1e-9, 0.3, 1.2], UNIT),
    "ndtri": unary(ndtri, [1e-100, 1e-9, 0.3, 0.6], UNIT),
    "expit": unary(lambda x: 1 / (1 + mp.exp(-x)), [0, *TAILS, 60, -700]),
    "log_expit": unary(lambda x: -mp.log1p(mp.exp(-x)), [0, *TAILS, 700, -60]),
    "softplus": unary(lambda x: mp.log1p(mp.exp(x)), [0, *TAILS, 60, -60]),
    "logit": unary(lambda p: mp.log(p / (1 - p)), [1e-100, 0.01, 0.4, 0.5, 1 - 1e-12], UNIT),
    "gamma": unary(mp.gamma, [1e-20, 0.3, 1.4616321449683622, -2.5, 150], GAMMA),
    "gammaln": unary(log_gamma, [1e-20, 1, 1.4616321449683622, -0.504083, -7.5, 1e15], GAMMA),
    "psi": unary(mp.digamma, [1e-20, 0.3, 1.46, -0.3, -1 - 1e-9, -7.3, 1e15], GAMMA),
    "beta": Row(mp.beta, BETA_VALUES + grid([0, -1], [1, 2.5]), BETA_SLOPES, (0, 1)),
    "betaln": Row(betaln, BETA_VALUES, BETA_SLOPES, (0, 1)),
    "xlogy": Row(xlogy, PAIRS, NEAR_PAIRS + [(0, 0.3)], (0, 1), [(1, 1, (0, 0))]),
    "xlog1py": Row(
        lambda x, y: x * mp.log1p(y) if x else x, PAIRS, NEAR_PAIRS, (0, 1), [(1, 1, (0, -1))]
    ),
    "entr": unary(lambda x: -xlogy(x, x), POSITIVE),
    "rel_entr": Row(lambda x, y: xlogy(x, x / y), PAIRS, NEAR_PAIRS, (0, 1)),
    "kl_div": Row(lambda x, y: xlogy(x, x / y) - x + y, PAIRS, NEAR_PAIRS, (0, 1)),
    "exp1": unary(mp.e1, [*POSITIVE, 600]),
    "expi": unary(mp.ei, [*POSITIVE, 600, -600]),
    "gammainc": of_incomplete_gamma(lambda a, x: mp.gammainc(a, 0, x, regularized=True)),
    "gammaincc": of_incomplete_gamma(lambda a, x: 1 - mp.gammainc(a, 0, x, regularized=True)),
    "jv": of_order(mp.besselj, [1e-9, 0.7, 40, 1e4]),
    "yv": of_order(mp.bessely, [1e-9, 0.7, 1e4]),
    "iv": of_order(mp.besseli, [1e-9, 0.7, 600]),
    "kv": of_order(mp.besselk, [1e-9, 0.7, 600]),
    "ive": of_order(ive, [1e-9, 0.7, 29, 31, 90, 1e7]),
    "j0": unary(lambda x: mp.besselj(0, x), [0, *POSITIVE, -1e4]),
    "j1": unary(lambda x: mp.besselj(1, x), [0, *POSITIVE, -1e4]),
    "y0": unary(lambda x: mp.bessely(0, x), POSITIVE),
    "y1": unary(lambda x: mp.bessely(1, x), POSITIVE),
    "i0": unary(lambda x: mp.besseli(0, x), [0, *POSITIVE, -600]),
    "i1": unary(lambda x: mp.besseli(1, x), [0, *POSITIVE, -600]),
    "k0": unary(lambda x: mp.besselk(0, x), [1e-20, 0.7, 600]),
    "k1": unary(lambda x: mp.besselk(1, x), [1e-20, 0.7, 600]),
    "i0e": unary(lambda x: ive(0, x), both_signs(*POSITIVE, *FAR)),
    "i1e": unary(lambda x: ive(1, x), both_signs(*POSITIVE, *FAR)),
}


def shares(x):
    weights = np.array([mp.exp(value - max(x)) for value in x])
    return weights / sum(weights)


def logsumexp(x):
    *rest, top = sorted(x)
    return top + mp.log1p(sum(mp.exp(value - top) for value in rest))


# Functions of a vector, each judged on every one of VECTORS.
ALONG_AN_AXIS = {
    "softmax": shares,
    "log_softmax": lambda x: x - logsumexp(x),
    "logsumexp": logsumexp,
}
SMOOTH_VECTORS = [[0, -50, -60], [900, 900, 899], [-1e4, -1e4 + 1, -1e4 - 40], [1e-9, 0, 0.3]]
VECTORS = SMOOTH_VECTORS + [[-INF] * 3, [INF, 0, 1], [INF, INF, -INF], [NAN, 0, 1], [0, -INF, 1]]

POLYGAMMA_ORDERS = [0, 1, 2, 7, 60, 200]
POLYGAMMA_POINTS = [0, 1e-30, 1e-3, 0.9, 1.46, 11, 70, 1e4, 1e30, INF, NAN]


def t(x, df):
    size = 1 / (mp.sqrt(df) * mp.beta(df / 2, 0.5)) if df < INF else mp.npdf(0)
    return size * (mp.exp(-(df + 1) / 2 * mp.log1p(x * x / df)) if df < INF else mp.exp(-x * x / 2))


def gamma(x, a):
    return x ** (a - 1) * mp.exp(-x) * mp.rgamma(a)


HALF_LINE = SPECIAL + [-1, 1e-300, 1e-9, 0.3, 1, 8, 140, 900, 1e6 + 500, 1e13 + 1e6]
COUNTS = [-1, NAN, 0, 1, 2, 2.5, 3, 40, 1e6]
CHANCES = [-0.1, NAN, 0, 1e-300, 2e-13, 0.3, 0.5, 1 - 2e-13, 1, 1.5]

# The references are of the standardised density, and serve its logarithm too.
DENSITIES = {
    "norm": unary(mp.npdf, [0, 0.3, -30]),
    "t": Row(
        t,
        grid(LINE, [*SHAPES, 99, 101, INF]),
        grid([0, 0.3, -30], [0.5, 7.5, 101, 1e9]),
        (0, 1),
    ),
    "cauchy": unary(lambda x: 1 / (mp.pi * (1 + x * x)), [0, 1e-9, 3, -1e30]),
    "laplace": unary(lambda x: mp.exp(-abs(x)) / 2, [0.3, -600]),
    "uniform": unary(lambda x: mp.mpf(1), [0.3], UNIT),
    "expon": unary(lambda x: mp.exp(-x), [1e-9, 600], edges=[(1, 0)]),
    "gamma": Row(
        gamma,
        grid(HALF_LINE, [*SHAPES, INF]),
        grid([1e-20, 0.3, 50], [0.5, 1, 2, 7.5]) + [(140, 150), (1e9 + 5e4, 1e9)],
        (0, 1),
        [(0, 1, (0, a)) for a in (1, 2, 3, 4)] + [(1, 0, (0, 2.5))],
    ),
    "chi2": Row(
        lambda x, df: gamma(x / 2, df / 2) / 2,
        grid(HALF_LINE, [*SHAPES, 4, INF]),
        grid([1e-20, 0.3, 50], [1, 2, 4, 150]),
        (0, 1),
        [(0, 1, (0, df)) for df in (2, 4, 6)],
    ),
    "lognorm": Row(
        lambda x, s: mp.npdf(mp.log(x) / s) / (s * x),
        grid(HALF_LINE, [*SHAPES, INF]),
        grid([1e-9, 0.3, 1e6], [0.9, 30]),
        (0, 1),
    ),
    "beta": Row(
        lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        grid(CHANCES, [0, 0.5, 1, 2, 150, 1e13], [NAN, 0.5, 1, 3.5, 1e13]),
        grid([1e-20, 0.3, 1 - 1e-9], [0.5, 2, 7.5], [2, 12.5]) + [(0.3, 1, 1), (2e-13, 2.5, 1e13)],
        (0, 1, 2),
        [(0, 1, (0, a, 3.5)) for a in (1, 2, 3)] + [(0, -1, (1, 3.5, b)) for b in (1, 2, 3)],
    ),
    "poisson": Row(
        lambda k, mu: gamma(mu, k + 1),
        grid([*COUNTS, 150, 1e13, INF], HALF_LINE),
        grid([0, 1, 2, 40], [1e-6, 0.3, 50]) + [(1, 1e-20), (1e9, 1e9 + 5e4)],
        (1,),
        [(1, 1, (k, 0)) for k in (0, 1, 2, 3)],
    ),
    "binom": Row(
        lambda k, n, p: mp.binomial(n, k) * p**k * (1 - p) ** (n - k),
        grid(COUNTS, [-1, 0, 1, 2.5, 3, 100, 2e6, 1e13], CHANCES),
        grid([0, 1, 2, 5], [5], [1e-20, 0.3, 1 - 1e-9]) + [(3, 1e13, 2e-13), (1e6, 2e6, 0.501)],
        (2,),
        [(2, side, (k, 5, p)) for k in range(6) for side, p in ((1, 0), (-1, 1))]
        + [(2, 1, (1000, 2000, 0))],
    ),
    "nbinom": Row(
        lambda k, n, p: mp.binomial(n + k - 1, k) * p**n * (1 - p) ** k,
        grid(COUNTS, SHAPES, CHANCES),
        grid([0, 1, 2, 40], [0.5, 1, 7.5], [1e-9, 0.3, 0.99]) + [(3, 1e9, 1 - 2e-9)],
        (1, 2),
        [(2, -1, (k, 3.5, 1)) for k in range(4)],
    ),
}

# SciPy takes the exponential of the logarithm for these, which magnifies its last bit.
EXPONENTIATED = ["t.pdf", "gamma.pdf", "chi2.pdf", "lognorm.pdf", "poisson.pmf"]

OTHER_METHODS = {
    "norm.cdf": ELEMENTWISE["ndtr"],
    "norm.sf": unary(lambda x: mp.ncdf(-x), [0.3, -12, 35]),
    "norm.logcdf": ELEMENTWISE["log_ndtr"],
    "norm.logsf": unary(lambda x: log_ndtr(-x), [0, *TAILS, 1e9]),
    "norm.ppf": ELEMENTWISE["ndtri"],
}
