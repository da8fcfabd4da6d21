"""Functions of `scipy.special` that SciPy computes, and whose derivatives have closed forms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from anfir import ops
from anfir.library.emit.slopes import of_terms
from anfir.library.scipy.gamma_terms import between, both, gamma_density
from anfir.library.scipy.ufuncs import special_primitive, stand_in_for_ufunc
from anfir.ops.base import Term
from anfir.ops.transcendental import digamma

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # for library code

# Far out, the closed forms of some slopes are differences of terms that agree in most digits.
# From these points on, an asymptotic series of so many terms is exact to rounding.
FAR_ERROR_FUNCTION, _FAR_BESSEL, _TERMS = 7.0, 30.0, 24
_ODD_FACTORIALS = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(_TERMS)]


def _by_scipy(name: str, *slopes: Callable[..., Term] | None) -> ops.Elementwise:
    prim = special_primitive(name, *slopes)
    FUNCTIONS[name] = of_terms(prim)
    stand_in_for_ufunc(name, FUNCTIONS[name], [] if all(slopes) else ["f(1.5, vector)"])
    return prim


def _power_series(coefficients: Sequence[float], u: Term) -> Term:
    """With no constant term."""
    total = u * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = u * (total + coefficient)
    return total


def error_function_tail(is_far: Term, x: Term, sign: int) -> Term:
    inverse = 1 / ops.select(is_far, x, FAR_ERROR_FUNCTION)
    return _power_series(_ODD_FACTORIALS, inverse * inverse * (sign / 2))


def _erfcx_slope(out: Term, x: Term) -> Term:
    is_far = ops.greater(x, FAR_ERROR_FUNCTION)
    far = error_function_tail(is_far, x, -1) * (2 / _ROOT_PI)
    return ops.select(is_far, far, 2 * x * out - 2 / _ROOT_PI)


def _dawsn_slope(out: Term, x: Term) -> Term:
    is_far = ops.greater(ops.absolute(x), FAR_ERROR_FUNCTION)
    return ops.select(is_far, -error_function_tail(is_far, x, 1), 1 - 2 * x * out)


def _log_ndtr_slope(out: Term, x: Term) -> Term:
    is_left = ops.less(x, 0)
    left = _ROOT_TWO / _ROOT_PI / erfcx(ops.select(is_left, x, 0) * (-1 / _ROOT_TWO))
    return ops.select(is_left, left, ops.exp(-0.5 * x * x - out) * (1 / _ROOT_TWO / _ROOT_PI))


def _gammainc_slope(out: Term, a: Term, x: Term) -> Term:
    return ops.select(ops.equal(x, math.inf), 0, gamma_density(a, x))


def _log_ratio(x: Term, y: Term) -> Term:
    return ops.select(between(0.5, x / y, 2), ops.log1p((x - y) / y), ops.log(x / y))


def _kl_div_slope(out: Term, x: Term, y: Term) -> Term:
    return ops.select(between(0.5, x / y, 2), (y - x) / y, 1 - x / y)


def _scaled_bessel_slope(out: Term, v: Any, x: Term) -> Term:
    """Of `ive`, which is even or odd wherever it has a value for a negative `x`."""
    size = ops.absolute(x)
    is_far = both(ops.greater(size, _FAR_BESSEL), ops.greater(size, v * v))
    inverse = 1 / ops.select(is_far, size, math.inf)
    term: Any = 1.0
    value: Any = 1.0
    slope: Any = 0.5
    for k in range(1, _TERMS):
        term = inverse * ((2 * k - 1) ** 2 - 4 * v * v) * (1 / (8 * k)) * term
        value, slope = term + value, term * (k + 0.5) + slope
    near = 0.5 * (ive(v - 1, x) + ive(v + 1, x)) - ops.sign(x) * out
    return ops.select(is_far, -(out * ops.sign(x) * inverse) * (slope / value), near)


erfcx = _by_scipy("erfcx", _erfcx_slope)
_by_scipy("erfinv", lambda out, y: _ROOT_PI / 2 * ops.exp(out * out))
_by_scipy("erfcinv", lambda out, y: -_ROOT_PI / 2 * ops.exp(out * out))
_by_scipy("ndtri", lambda out, p: _ROOT_TWO * _ROOT_PI * ops.exp(0.5 * out * out))
_by_scipy("log_ndtr", _log_ndtr_slope)
_by_scipy("loggamma", lambda out, x: digamma(x))
_by_scipy("dawsn", _dawsn_slope)
_by_scipy("exp1", lambda out, x: -ops.exp(-x) / x)
_by_scipy("expi", lambda out, x: ops.exp(x) / x)
_by_scipy("gammainc", None, _gammainc_slope)
_by_scipy("gammaincc", None, lambda out, a, x: -_gammainc_slope(out, a, x))
_by_scipy("entr", lambda out, x: -1 - ops.log(x))
_by_scipy("rel_entr", lambda out, x, y: ops.log(x / y) + 1, lambda out, x, y: -x / y)
_by_scipy("kl_div", lambda out, x, y: _log_ratio(x, y), _kl_div_slope)

jv: ops.Elementwise = _by_scipy("jv", None, lambda out, v, x: 0.5 * (jv(v - 1, x) - jv(v + 1, x)))
yv: ops.Elementwise = _by_scipy("yv", None, lambda out, v, x: 0.5 * (yv(v - 1, x) - yv(v + 1, x)))
iv: ops.Elementwise = _by_scipy("iv", None, lambda out, v, x: 0.5 * (iv(v - 1, x) + iv(v + 1, x)))
kv: ops.Elementwise = _by_scipy("kv", None, lambda out, v, x: -0.5 * (kv(v - 1, x) + kv(v + 1, x)))
ive: ops.Elementwise = _by_scipy("ive", None, _scaled_bessel_slope)
_by_scipy("j0", lambda out, x: -jv(1, x))
_by_scipy("j1", lambda out, x: 0.5 * (jv(0, x) - jv(2, x)))
_by_scipy("y0", lambda out, x: -yv(1, x))
_by_scipy("y1", lambda out, x: 0.5 * (yv(0, x) - yv(2, x)))
_by_scipy("i0", lambda out, x: iv(1, x))
_by_scipy("i1", lambda out, x: 0.5 * (iv(0, x) + iv(2, x)))
_by_scipy("k0", lambda out, x: -kv(1, x))
_by_scipy("k1", lambda out, x: -0.5 * (kv(0, x) + kv(2, x)))
_by_scipy("i0e", lambda out, x: _scaled_bessel_slope(out, 0, x))
_by_scipy("i1e", lambda out, x: _scaled_bessel_slope(out, 1, x))
