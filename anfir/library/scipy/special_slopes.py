"""Functions of `scipy.special` that SciPy computes, and whose derivatives have closed forms."""

import math
from collections.abc import Sequence

from anfir import ops
from anfir.library.scipy.gamma_terms import between, polygamma_gap
from anfir.library.scipy.ufuncs import by_scipy, parts_by_scipy
from anfir.ops.base import Term
from anfir.ops.transcendental import digamma

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)

# Far out, the closed forms of some slopes are differences of terms that agree in most digits.
# From these points on, an asymptotic series of so many terms is exact to rounding.
FAR_ERROR_FUNCTION, _TERMS = 7.0, 24
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(_TERMS)]


def power_series(coefficients: Sequence[float], u: Term) -> Term:
    """With no constant term."""
    total = u * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = u * (total + coefficient)
    return total


def error_function_tail(is_far: Term, x: Term, sign: int) -> Term:
    inverse = 1 / ops.select(is_far, x, FAR_ERROR_FUNCTION)
    return power_series(_ODD_FACTORIALS, inverse * inverse * (sign / 2))


def _erfcx_slope(out: Term, x: Term) -> Term:
    is_far = ops.greater(x, FAR_ERROR_FUNCTION)
    far = error_function_tail(is_far, x, -1) * (2 / _ROOT_PI)
    return ops.select(is_far, far, 2 * x * out - 2 / _ROOT_PI)


def _dawsn_slope(out: Term, x: Term) -> Term:
    is_far = ops.greater(ops.absolute(x), FAR_ERROR_FUNCTION)
    return ops.select(is_far, -error_function_tail(is_far, x, 1), 1 - 2 * x * out)


def log_ndtr_slope(out: Term, x: Term) -> Term:
    is_left = ops.less(x, 0)
    left = _ROOT_TWO / _ROOT_PI / erfcx(ops.select(is_left, x, 0) * (-1 / _ROOT_TWO))
    return ops.select(is_left, left, ops.exp(-0.5 * x * x - out) * (1 / _ROOT_TWO / _ROOT_PI))


def _log_ratio(x: Term, y: Term) -> Term:
    return ops.select(between(0.5, x / y, 2), ops.log1p((x - y) / y), ops.log(x / y))


def _kl_div_slope(out: Term, x: Term, y: Term) -> Term:
    return ops.select(between(0.5, x / y, 2), (y - x) / y, 1 - x / y)


erfcx = by_scipy("erfcx", _erfcx_slope)
by_scipy("erfinv", lambda out, y: _ROOT_PI / 2 * ops.exp(out * out))
by_scipy("erfcinv", lambda out, y: -_ROOT_PI / 2 * ops.exp(out * out))
ndtri = by_scipy("ndtri", lambda out, p: _ROOT_TWO * _ROOT_PI * ops.exp(0.5 * out * out))
log_ndtr = by_scipy("log_ndtr", log_ndtr_slope)
by_scipy("loggamma", lambda out, x: digamma(x))
by_scipy("dawsn", _dawsn_slope)
by_scipy("exp1", lambda out, x: -ops.exp(-x) / x)
by_scipy("expi", lambda out, x: ops.exp(x) / x)
by_scipy("entr", lambda out, x: -1 - ops.log(x))
by_scipy("rel_entr", lambda out, x, y: ops.log(x / y) + 1, lambda out, x, y: -x / y)
by_scipy("kl_div", lambda out, x, y: _log_ratio(x, y), _kl_div_slope)

by_scipy("erfi", lambda out, x: 2 / _ROOT_PI * ops.exp(x * x))
by_scipy("ndtri_exp", lambda out, y: 1 / log_ndtr_slope(y, out), sample="f(-vector)")
by_scipy("wrightomega", lambda out, x: out / (1 + out))
by_scipy("log1p", lambda out, x: 1 / (1 + x), sample="f(vector)")
by_scipy("expm1", lambda out, x: ops.exp(x))
by_scipy("cosm1", lambda out, x: -ops.sin(x))
by_scipy("rgamma", lambda out, x: -out * digamma(x))
by_scipy(
    "powm1",
    lambda out, x, y: y * x ** (y - 1),
    lambda out, x, y: x**y * ops.log(x),
    sample="f(vector, other)",
)
by_scipy(
    "owens_t",
    lambda out, h, a: ops.exp(-0.5 * h * h) * ops.erf(a * h / _ROOT_TWO) / -math.sqrt(8 * math.pi),
    lambda out, h, a: ops.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
)
by_scipy(
    "poch",
    lambda out, z, m: out * polygamma_gap(0, z, m),
    lambda out, z, m: out * digamma(z + m),
)
binom = by_scipy(
    "binom",
    lambda out, n, k: out * polygamma_gap(0, n - k + 1, k),
    lambda out, n, k: out * polygamma_gap(0, k + 1, n - 2 * k),
    sample="f(vector + 3, other)",
)


def _sine_ratio(x: Term, sign: int) -> Term:
    """`sin(x) / x`, or for the `sign` 1, `sinh(x) / x`."""
    is_near = between(-0.5, x, 0.5)
    small, large = ops.select(is_near, x, 0), ops.select(is_near, 1, x)
    series = power_series([sign**k / math.factorial(2 * k + 1) for k in range(1, 9)], small * small)
    return ops.select(is_near, 1 + series, (ops.sin if sign < 0 else ops.sinh)(large) / large)


def _expn_slope(out: Term, n: Term, x: Term) -> Term:
    return ops.select(ops.equal(n, 0), -out * (1 + 1 / x), -expn(ops.maximum(n - 1, 0), x))


expn: ops.Elementwise = by_scipy("expn", None, _expn_slope, sample="f(2, vector)", has_degree=True)
parts_by_scipy("sici", [lambda out, x: _sine_ratio(x, -1)], [lambda out, x: ops.cos(x) / x])
parts_by_scipy("shichi", [lambda out, x: _sine_ratio(x, 1)], [lambda out, x: ops.cosh(x) / x])
parts_by_scipy(
    "fresnel",
    [lambda out, x: ops.sin(math.pi / 2 * x * x)],
    [lambda out, x: ops.cos(math.pi / 2 * x * x)],
)
_airy: list[ops.Elementwise] = parts_by_scipy(
    "airy",
    [lambda out, x: _airy[1](x)],
    [lambda out, x: x * _airy[0](x)],
    [lambda out, x: _airy[3](x)],
    [lambda out, x: x * _airy[2](x)],
)
