"""`x**k * exp(-x) / k!` and its parts, for densities and for the slope of `gammainc`.

As `exp(k * log(x) + ...)`, a power has no derivative at 0, and for `k == 1` its second derivative
is the difference of two terms in `1 / x**2`. So at those points the power is split:
`x**k == edge_factor(k, x) * exp(log_beside_edge(k, x))`.
"""

import functools
import math
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.scipy.ufuncs import scipy_special, special_primitive, with_slopes
from anfir.ops.base import Term
from anfir.ops.slopes import power_of_zero
from anfir.ops.transcendental import BERNOULLI, SERIES_START, digamma

_LARGE_COUNT = 30  # from here on, `k * log(x)` and `log(k!)` would cancel
_STIRLING = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI, 1)]

gammaln = special_primitive(
    "gammaln",
    lambda out, x: digamma(x),
    native=lambda b, x: b.select(x == -math.inf, x, b.math("lgamma", x)),
)


@functools.cache
def _gauss_rule() -> Any:
    return np.polynomial.legendre.leggauss(6)


def _polygamma(n: Any, x: Any) -> Any:
    return scipy_special().polygamma(n, x)[()]


def _polygamma_gap(n: Any, z: Any, w: Any) -> Any:
    """Where the two terms would cancel, it is the integral of the next derivative."""
    n, z, w = np.broadcast_arrays(n, z, w)
    gap, is_near = np.array(_polygamma(n, z + w) - _polygamma(n, z)), abs(w) < z / 8
    nodes, weights = _gauss_rule()
    n, z, w = (x[is_near][:, None] for x in (n, z, w / 2))
    gap[is_near] = w * _polygamma(n + 1, z + w * (1 + nodes)) @ weights
    return gap[()]


polygamma: ops.Elementwise = with_slopes(
    "special_polygamma", _polygamma, None, lambda out, n, x: polygamma(n + 1, x)
)
# `polygamma(n, z + w) - polygamma(n, z)`.
polygamma_gap: Any = with_slopes(
    "polygamma_gap",
    _polygamma_gap,
    None,
    lambda out, n, z, w: polygamma_gap(n + 1, z, w),
    lambda out, n, z, w: polygamma(n + 1, z + w),
)


def both(a: Term, b: Term) -> Term:
    return ops.bitwise_and(a, b)


def between(low: float, x: Term, high: float) -> Term:
    return both(ops.greater(x, low), ops.less(x, high))


def times_logarithm(x: Term, y: Term, logarithm: Term) -> Term:
    """`x * logarithm`, or 0 for an `x` of 0, unless the logarithm's argument `y` is NaN."""
    is_zero, product = ops.equal(x, 0), x * logarithm
    is_limit = both(is_zero, both(ops.equal(y, y), ops.invert(ops.isfinite(logarithm))))
    return ops.select(is_limit, power_of_zero(x, 1, 1), ops.select(is_zero, product + 0.0, product))


def xlogy(x: Term, y: Term) -> Term:
    return times_logarithm(x, y, ops.log(y))


def xlog1py(x: Term, y: Term) -> Term:
    return times_logarithm(x, y, ops.log1p(y))


def _is_linear(k: Term, x: Term) -> Term:
    return both(ops.equal(k, 1), ops.less(x, 1))


def edge_factor(k: Term, x: Term) -> Term:
    return ops.select(ops.equal(x, 0), power_of_zero(x, k, 0), ops.select(_is_linear(k, x), x, 1))


def exponent_beside_edge(k: Term, x: Term) -> Term:
    return ops.select(ops.equal(x, 0), 0, ops.select(_is_linear(k, x), k - 1, k))


def log_beside_edge(k: Term, x: Term) -> Term:
    return xlogy(exponent_beside_edge(k, x), ops.select(ops.equal(x, 0), 1, x))


def stirling_rest(z: Term) -> Term:
    """What `gammaln` has beyond Stirling's formula, for a large `z`."""
    inverse = 1 / z
    square = inverse * inverse
    rest: Any = 0.0
    for coefficient in reversed(_STIRLING):
        rest = square * rest + coefficient
    return inverse * rest  # type: ignore[no-any-return]


def stirling_drop(z: Term, w: Term) -> Term:
    """`stirling_rest(z) - stirling_rest(z + w)`, with `w` factored out so that nothing cancels."""
    u, v = 1 / z, 1 / (z + w)
    u_square, v_square = u * u, v * v
    rest: Any = _STIRLING[-1]
    divided: Any = 0.0  # the divided difference of that polynomial between the two squares
    for coefficient in reversed(_STIRLING[:-1]):
        divided, rest = v_square * divided + rest, u_square * rest + coefficient
    return w * u * v * (v * (u + v) * divided + rest)  # type: ignore[no-any-return]


def log_rising_ratio(z: Term, w: Term) -> Term:
    """The sum of `log1p(w / (z + k))` for each `k` below `SERIES_START`."""
    excess = w / z
    for k in range(1, SERIES_START):
        excess = excess + w / (z + k) * (1 + excess)
    return ops.log1p(excess)


def _log_density(a: Term, x: Term, exponent: Term, base: Term) -> Term:
    """`exponent * log(base)` stands for `(a - 1) * log(x)`."""
    k = a - 1
    is_large = between(_LARGE_COUNT, k, math.inf)
    is_scaled = both(is_large, between(1, x, math.inf))
    count = ops.select(is_large, k, _LARGE_COUNT)
    inverse = 1 / count
    ratio = x * inverse
    log_power = xlogy(exponent, ops.select(is_scaled, ratio, base))
    # Near the mode, the rounding of the ratio is most of the error. This takes it out again.
    rounding = ops.select(between(0.5, ratio, 2), (x - k) * inverse - (ratio - 1), 0)
    constant = 0.5 * (ops.log(count) + math.log(2 * math.pi)) + stirling_rest(count)
    scaled = log_power + (k - x) + k * rounding - constant
    return ops.select(is_scaled, scaled, log_power - x - gammaln(a))


def log_gamma_density(a: Term, x: Term) -> Term:
    return _log_density(a, x, a - 1, x)


def gamma_density(a: Term, x: Term) -> Term:
    k, base = a - 1, ops.select(ops.equal(x, 0), 1, x)
    return edge_factor(k, x) * ops.exp(_log_density(a, x, exponent_beside_edge(k, x), base))
