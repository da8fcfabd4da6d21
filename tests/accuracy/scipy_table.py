"""Hard inputs for each function of `scipy.special` and `scipy.stats` that anfir compiles."""

import itertools
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
from scipy import special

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


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, INF, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def upper_beta(a, b, x):
    return lower_beta(b, a, 1 - x)


def student(df, t):
    half = mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / (mp.sqrt(df) * mp.beta(df / 2, 0.5))
    return 0.5 + t * half if t > -1 else lower_beta(df / 2, 0.5, df / (df + t * t)) / 2


def inverse(function, name):
    def reference(*args):
        *shapes, share = args
        near = mp.mpf(getattr(special, name)(*map(float, args)))
        start = near, near * (1 + mp.mpf(1e-14))
        return mp.findroot(lambda x: function(*shapes, x) / share - 1, start)

    return reference


def box_cox(logarithm, power):
    return mp.expm1(power * logarithm) / power if power else logarithm


def log_of_inverse_box_cox(y, power):
    return mp.log1p(power * y) / power if power else y


def voigt(x, sigma, gamma):
    z = mp.mpc(x, gamma) / (sigma * mp.sqrt(2))
    return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (sigma * mp.sqrt(2 * mp.pi))


def owens_t(h, a):
    terms = (a ** (2 * k + 1) * lower_gamma(k + 1, h * h / 2) for k in range(30))
    total = sum((-1) ** k * term / (2 * k + 1) for k, term in enumerate(terms))
    return (mp.atan(a) - total) / (2 * mp.pi)


def associated_legendre(m, v, x):
    size = (-1) ** m * mp.fac2(2 * m - 1) * (1 - x * x) ** (m / 2)
    return size * mp.gegenbauer(v - m, m + 0.5, x)


def spherical(bessel):
    return lambda n, x: mp.sqrt(mp.pi / (2 * x)) * bessel(n + 0.5, x)


def of(reference, *points, wrt=None):
    """A function that SciPy computes, so that only its derivatives need hard inputs."""
    points = [x if isinstance(x, tuple) else (x,) for x in points]
    return Row(reference, [], points, tuple(range(len(points[0]))) if wrt is None else wrt)


def of_degree(reference, *points):
    return of(reference, *points, wrt=(len(points[0]) - 1,))


GAMMA_POINTS = (2.5, 1.3), (1e-3, 1e-5), (0.01, 2), (3, 1e-20), (0.5, 60), (500, 480), (40, 400)
BETA_POINTS = (2.5, 1.5, 0.35), (0.01, 3, 0.2), (7, 0.02, 1 - 1e-9), (2, 3, 1e-20), (90, 60, 0.95)
STUDENT_POINTS = (2.5, 0.35), (0.1, -1e9), (3, 1e-9), (30, -40), (7, 12), (1e3, -2)
ORDERS = (0.3, 1e-6), (1.5, 0.7), (0.01, 3), (9, 35), (40, 300), (-0.4, 2)
BOX_COX = (0.3, 0), (2, 1e-9), (5, 0.05), (1e-3, -2), (0.2, 1.5)
DEGREES = (0, 0.3), (1, 0.3), (5, 1), (12, -0.999)
ELLIPTIC = (0.7, 0), (1e-4, 0.5), (5, 0.9), (-1.5, 1 - 1e-6), (1, -30)

# Each is differentiated by all of its operands, unless the row says otherwise.
BY_SCIPY = {
    "gammainc": of(lower_gamma, *GAMMA_POINTS[:-1]),
    "gammaincc": of(upper_gamma, *GAMMA_POINTS[:3], *GAMMA_POINTS[4:]),
    "betainc": of(lower_beta, *BETA_POINTS),
    "betaincc": of(upper_beta, *BETA_POINTS[::2]),
    "stdtr": of(student, *STUDENT_POINTS),
    "gammaincinv": of(inverse(lower_gamma, "gammaincinv"), (2.5, 1e-30), (40, 0.9)),
    "gammainccinv": of(inverse(upper_gamma, "gammainccinv"), (2.5, 1e-30)),
    "betaincinv": of(inverse(lower_beta, "betaincinv"), (2.5, 1.5, 1e-30)),
    "betainccinv": of(inverse(upper_beta, "betainccinv"), (2.5, 9.5, 0.3)),
    "stdtrit": of(inverse(student, "stdtrit"), (4.5, 0.975)),
    "chdtr": of(lambda df, x: lower_gamma(df / 2, x / 2), (3, 1e-9)),
    "chdtrc": of(lambda df, x: upper_gamma(df / 2, x / 2), (3, 200)),
    "pdtr": of(lambda k, mean: upper_gamma(k + 1, mean), (0, 0.3), (3, 200), wrt=(1,)),
    "pdtrc": of(lambda k, mean: lower_gamma(k + 1, mean), (3, 1e-9), wrt=(1,)),
    "fdtr": of(lambda m, n, x: lower_beta(m / 2, n / 2, m * x / (m * x + n)), (3, 7, 1e-9)),
    "fdtrc": of(lambda m, n, x: lower_beta(n / 2, m / 2, n / (m * x + n)), (3, 7, 1e12)),
    "iv": of(mp.besseli, *ORDERS),
    "kv": of(mp.besselk, *ORDERS[:3], (9.5, 35), *ORDERS[5:]),
    "ive": of(ive, (1.5, 0.7), (2.5, 1e4), (30, 200)),
    "kve": of(lambda v, x: mp.besselk(v, x) * mp.exp(x), (1.5, 0.7), (2.5, 1e4)),
    "k0e": of(lambda x: mp.besselk(0, x) * mp.exp(x), 0.7, 1e7),
    "k1e": of(lambda x: mp.besselk(1, x) * mp.exp(x), 0.7, 1e7),
    "yn": of_degree(mp.bessely, (2, 0.7)),
    "kn": of_degree(mp.besselk, (2, 0.7)),
    "spherical_jn": of_degree(spherical(mp.besselj), (0, 1e-9), (1, 0.7), (4, 40)),
    "spherical_yn": of_degree(spherical(mp.bessely), (0, 1e-9), (4, 40)),
    "spherical_in": of_degree(spherical(mp.besseli), (0, 1e-9), (4, 40)),
    "spherical_kn": of_degree(spherical(mp.besselk), (0, 1e-9), (4, 40)),
    "erfi": of(mp.erfi, 1e-9, -9),
    "ndtri_exp": of(lambda y: ndtri(mp.exp(y)), -0.3, -900),
    "wrightomega": of(lambda x: mp.lambertw(mp.exp(x)), -200, 0.3, 1e4),
    "log1p": of(mp.log1p, 1e-20, -0.999),
    "expm1": of(mp.expm1, 1e-20, -50),
    "cosm1": of(lambda x: mp.cos(x) - 1, 1e-9, 2),
    "powm1": of(mp.powm1, (1 + 1e-9, 3), (7, 1e-9)),
    "exprel": of(lambda x: box_cox(1, x), 0, 1e-9, 0.09, 0.11, -80, 300),
    "rgamma": of(mp.rgamma, 0.3, -2.5, 150),
    "poch": of(mp.rf, (0.3, 2), (1e9, 0.5), (7, -1e-9), (-2.5, 3)),
    "binom": of(mp.binomial, (7.5, 2), (1e9, 3), (-0.5, 4)),
    "comb": of(mp.binomial, (7.5, 2)),
    "factorial": of(mp.factorial, 0.3, 20),
    "multigammaln": of(lambda a: log_gamma(a) + log_gamma(a - 0.5), 0.6, 1e9),
    "zeta": of(mp.zeta, (1.001, 1), (2.5, 1e-3), (9, 4), (3, 1e6)),
    "owens_t": of(owens_t, (0.3, 0.2), (-4, 0.1)),
    "boxcox": of(lambda x, power: box_cox(mp.log(x), power), *BOX_COX),
    "boxcox1p": of(lambda x, power: box_cox(mp.log1p(x), power), *BOX_COX),
    "inv_boxcox": of(lambda *args: mp.exp(log_of_inverse_box_cox(*args)), *BOX_COX),
    "inv_boxcox1p": of(lambda *args: mp.expm1(log_of_inverse_box_cox(*args)), *BOX_COX),
    "huber": of(lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), (1, 0), (1, -3)),
    "pseudo_huber": of(lambda d, r: d * (mp.hypot(d, r) - d), (1, 0.3), (2, -30)),
    "voigt_profile": of(voigt, (0.3, 1, 0.5), (5, 0.5, 0.01), (2, 1e-6, 0.5), (-1e5, 1, 2)),
    "expn": of_degree(mp.expint, (0, 0.3), (1, 1e-9), (3, 300)),
    "sici": of(lambda x: (mp.si(x), mp.ci(x)), 1e-9, 0.49, 0.51, 1e4),
    "shichi": of(lambda x: (mp.shi(x), mp.chi(x)), 1e-9, 0.49, 300),
    "fresnel": of(lambda x: (mp.fresnels(x), mp.fresnelc(x)), 1e-9, -7.3),
    "airy": of(lambda x: [f(x, k) for f in (mp.airyai, mp.airybi) for k in (0, 1)], 0.3, -7, 30),
    "ellipk": of(mp.ellipk, 0, 1e-9, 0.24, 0.26, 1 - 1e-9, -1e4),
    "ellipe": of(mp.ellipe, 0, 1e-9, 0.24, 0.26, 1 - 1e-9, -1e4),
    "ellipkm1": of(lambda p: mp.ellipk(1 - p), 1e-9, 1),
    "ellipkinc": of(mp.ellipf, *ELLIPTIC),
    "ellipeinc": of(mp.ellipe, *ELLIPTIC),
    "ellipj": of(
        lambda u, m: [mp.ellipfun(kind, u, m=m) for kind in ("sn", "cn", "dn")],
        (0.7, 0.3),
        (9, 0.9),
    ),
    "hyp0f1": of_degree(mp.hyp0f1, (1.5, 0), (0.5, -30)),
    "hyp1f1": of_degree(mp.hyp1f1, (0.5, 1.5, 0), (2, 0.5, -30)),
    "hyp2f1": of_degree(mp.hyp2f1, (0.5, 1.2, 2.5, 0), (1, 0.5, 2.2, -30), (1, 0.5, 2.2, 0.99)),
    "lpmv": of_degree(associated_legendre, (1, 3, 0.3), (2, 2, -0.9), (0, 4, 0.6)),
    "eval_legendre": of_degree(mp.legendre, *DEGREES),
    "eval_chebyt": of_degree(mp.chebyt, *DEGREES),
    "eval_chebyu": of_degree(mp.chebyu, *DEGREES),
    "eval_hermite": of_degree(mp.hermite, *DEGREES),
    "eval_hermitenorm": of_degree(lambda n, x: mp.hermite(n, x / 2**0.5) / 2 ** (n / 2), *DEGREES),
    "eval_laguerre": of_degree(lambda n, x: mp.laguerre(n, 0, x), *DEGREES),
    "eval_genlaguerre": of_degree(mp.laguerre, (0, 0.5, 2), (6, 0.5, 30)),
    "eval_gegenbauer": of_degree(mp.gegenbauer, (0, 0.7, 0.3), (6, 0.7, 1)),
    "eval_jacobi": of_degree(mp.jacobi, (0, 0.5, 2, 0.3), (6, 0.5, 2, -0.9)),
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
