"""The incomplete gamma and beta functions, Student's distribution function, and their inverses.

The derivatives by their shapes are primitives, up to the second. See Note [Derivatives by a shape].
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.scipy import tails
from anfir.library.scipy.gamma_terms import (
    edge_factor,
    exponent_beside_edge,
    gamma_density,
    log_beside_edge,
    polygamma_gap,
    xlog1py,
)
from anfir.library.scipy.ufuncs import by_scipy, scipy_special, special_primitive, with_slopes
from anfir.ops.base import Term
from anfir.ops.transcendental import digamma

_MOST_DEGREES = 1e8  # beyond, the score by the degrees of freedom is lost in rounding


def _gap(n: int, z: Any, w: Any) -> Any:
    return tails.once_if_alike(functools.partial(polygamma_gap.evaluate, n), z, w)


def _trigamma(z: Any) -> Any:
    return tails.once_if_alike(functools.partial(scipy_special().zeta, 2), z)


def _finite(x: Term, slope: Term) -> Term:
    return ops.select(ops.isinf(x), 0, slope)


def _gamma_by_shape(order: int, a: Any, x: Any) -> Any:
    """The variable is `log(t)`."""
    special, side = scipy_special(), np.where(x > a, 1.0, -1.0)

    def fall(s: Any) -> Any:
        return a * side * s - x * np.expm1(side * s)

    s = tails.reach(fall) * tails.NODES
    density, score = np.exp(fall(s)), np.log(x) - special.psi(a) + side * s
    factor = score if order == 1 else score * score - _trigamma(a)
    tail = np.where(side > 0, -special.gammaincc(a, x), special.gammainc(a, x))
    mean = tails.integral(density * factor) / tails.integral(density)
    return np.where(tail == 0, 0.0, tail * mean)


def _gamma_slope(a: Term, x: Term) -> Term:
    return _finite(x, gamma_density(a, x))


_gammainc_by_aa = with_slopes(
    "gammainc_by_aa", tails.in_blocks(functools.partial(_gamma_by_shape, 2)), None, None
)
_gammainc_by_a = with_slopes(
    "gammainc_by_a",
    tails.in_blocks(functools.partial(_gamma_by_shape, 1)),
    lambda out, a, x: _gammainc_by_aa(a, x),
    lambda out, a, x: _finite(x, ops.scale(gamma_density(a, x), ops.log(x) - digamma(a))),
)


def _beta_by_shapes(by: str, a: Any, b: Any, x: Any) -> Any:
    """The variable is `logit(t)`. The upper tail is the lower one of the mirrored density."""
    special, is_upper = scipy_special(), x * b > (1 - x) * a
    p, q = np.where(is_upper, b, a), np.where(is_upper, a, b)
    near, rest = np.where(is_upper, 1 - x, x), np.where(is_upper, x, 1 - x)

    def changes(s: Any) -> Any:
        """Of the logarithms of `near` and `rest`."""
        loss = near * np.expm1(-s)
        growth = -np.where(loss > -0.5, np.log1p(loss), np.log(rest + near * np.exp(-s)))
        return -np.logaddexp(
            0, np.where(s < 500, np.log(rest * np.expm1(s)), s + np.log(rest))
        ), growth

    def fall(of_near: Any, of_rest: Any) -> Any:
        return p * of_near + q * of_rest

    of_near, of_rest = changes(tails.reach(lambda s: fall(*changes(s))) * tails.NODES)
    density = np.exp(fall(of_near, of_rest))

    def score(shape: str) -> Any:
        if shape == "a":
            return np.log(x) + _gap(0, a, b) + np.where(is_upper, of_rest, of_near)
        return np.log1p(-x) + _gap(0, b, a) + np.where(is_upper, of_near, of_rest)

    factor = score(by[0])
    if by == "ab":
        factor = factor * score("b") + _trigamma(a + b)
    elif len(by) == 2:
        factor = factor * factor + (_gap(1, a, b) if by == "aa" else _gap(1, b, a))
    tail = special.betainc(a, b, x)
    is_small = is_upper & (tail > 0.99)
    tail = np.where(is_upper, tail - 1, tail)
    tail[is_small] = -special.betaincc(a[is_small], b[is_small], x[is_small])
    mean = tails.integral(density * factor) / tails.integral(density)
    return np.where(tail == 0, 0.0, tail * mean)


betaln = special_primitive(
    "betaln", lambda out, a, b: -polygamma_gap(0, a, b), lambda out, a, b: -polygamma_gap(0, b, a)
)


def _beta_slope(a: Term, b: Term, x: Term) -> Term:
    rest = 1 - x
    of_rest = xlog1py(exponent_beside_edge(b - 1, rest), ops.select(ops.equal(rest, 0), 0, -x))
    size = ops.exp(log_beside_edge(a - 1, x) + of_rest - betaln(a, b))
    return edge_factor(a - 1, x) * edge_factor(b - 1, rest) * size


def _betainc_by(by: str, *slopes: Callable[..., Term] | None) -> ops.Elementwise:
    evaluate = tails.in_blocks(functools.partial(_beta_by_shapes, by))
    return with_slopes(f"betainc_by_{by}", evaluate, *slopes)


_by_aa, _by_ab, _by_bb = (_betainc_by(by, None, None, None) for by in ("aa", "ab", "bb"))
_betainc_by_a = _betainc_by(
    "a",
    lambda out, *given: _by_aa(*given),
    lambda out, *given: _by_ab(*given),
    lambda out, a, b, x: ops.scale(_beta_slope(a, b, x), ops.log(x) + polygamma_gap(0, a, b)),
)
_betainc_by_b = _betainc_by(
    "b",
    lambda out, *given: _by_ab(*given),
    lambda out, *given: _by_bb(*given),
    lambda out, a, b, x: ops.scale(_beta_slope(a, b, x), ops.log1p(-x) + polygamma_gap(0, b, a)),
)


def _student_density(df: Any, t: Any) -> Any:
    few = np.minimum(df, 1e100)
    size = scipy_special().poch(few / 2, 0.5) / np.sqrt(few * math.pi)
    return size * np.exp(-(few + 1) / 2 * np.log1p(t * t / few))


def _student_by_degrees(order: int, df: Any, t: Any) -> Any:
    """The variable is `arcsinh(t / sqrt(df))`. Near the middle, the integral starts from there."""
    start, is_central = np.arcsinh(abs(t) / np.sqrt(df)), abs(t) < 1

    def fall(s: Any) -> Any:
        near = np.log1p(2 * np.sinh(s / 2) ** 2 + np.tanh(start) * np.sinh(s))
        return -df * np.where(s < 500, near, s + np.log1p(np.tanh(start)) - math.log(2))

    width = np.where(is_central, -start, tails.reach(fall))
    s = width * tails.NODES
    u = start + s
    share = np.tanh(u) ** 2
    log_cosh = np.where(u < 1, -np.log1p(-share) / 2, np.logaddexp(u, -u) - math.log(2))
    half = np.full_like(df, 0.5)
    factor = (_gap(0, df / 2, half) - 1 / df + (1 + 1 / df) * share) / 2 - log_cosh
    if order == 2:
        bend = (1 - 2 * share + (df + 1) * share * share) / (2 * df * df)
        factor = factor * factor + _gap(1, df / 2, half) / 4 + bend
    size = _student_density(df, t) * np.hypot(np.sqrt(df), t)
    total = -np.sign(t) * size * width * tails.integral(np.exp(fall(s)) * factor)
    return np.where(np.isinf(t), 0.0, np.where(df > _MOST_DEGREES, np.nan, total))


def _student_score(df: Term, t: Term) -> Term:
    share = t * t / (df + t * t)
    twice = polygamma_gap(0, 0.5 * df, 0.5) - 1 / df + (1 + 1 / df) * share - ops.log1p(t * t / df)
    return _finite(t, ops.select(ops.greater(df, _MOST_DEGREES), math.nan, 0.5 * twice))


_student_slope = with_slopes(
    "student_density",
    _student_density,
    lambda out, df, t: out * _student_score(df, t),
    lambda out, df, t: _finite(t, -out * t * (1 + 1 / df) / (1 + t * t / df)),
)
_stdtr_by_df_df = with_slopes(
    "stdtr_by_df_df", tails.in_blocks(functools.partial(_student_by_degrees, 2)), None, None
)
_stdtr_by_df = with_slopes(
    "stdtr_by_df",
    tails.in_blocks(functools.partial(_student_by_degrees, 1)),
    lambda out, df, t: _stdtr_by_df_df(df, t),
    lambda out, df, t: _student_slope(df, t) * _student_score(df, t),
)


def _with_inverse(name: str, inverse: str, sign: int, *slopes: Any) -> ops.Elementwise:
    """The `slopes` are those of the lower tail, and the last of them is by the point."""
    *by_shapes, _ = slopes
    by_point: Callable[..., Term] = slopes[-1]

    def direct(slope: Callable[..., Term], out: Term, *given: Term) -> Term:
        return sign * slope(*given)

    def implicit(slope: Callable[..., Term], out: Term, *given: Term) -> Term:
        return -slope(*given[:-1], out) / by_point(*given[:-1], out)

    def by_share(out: Term, *given: Term) -> Term:
        return sign / by_point(*given[:-1], out)

    sample = f"f({'other + 1, ' * len(by_shapes)}vector)"
    by_scipy(inverse, *(functools.partial(implicit, x) for x in by_shapes), by_share, sample=sample)
    return by_scipy(name, *(functools.partial(direct, x) for x in slopes), sample=sample)


gammainc = _with_inverse("gammainc", "gammaincinv", 1, _gammainc_by_a, _gamma_slope)
gammaincc = _with_inverse("gammaincc", "gammainccinv", -1, _gammainc_by_a, _gamma_slope)
betainc = _with_inverse("betainc", "betaincinv", 1, _betainc_by_a, _betainc_by_b, _beta_slope)
betaincc = _with_inverse("betaincc", "betainccinv", -1, _betainc_by_a, _betainc_by_b, _beta_slope)
_with_inverse("stdtr", "stdtrit", 1, _stdtr_by_df, _student_slope)
