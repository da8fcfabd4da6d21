"""The exponentials and the hyperbolic functions."""

import math

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.vector_math import coefficients
from anfir.backends.llvm.vector_math.floats import (
    BIAS,
    LN2,
    MANTISSA,
    at_least,
    at_most,
    copysign,
    fabs,
    fma,
    nearest_whole,
    polynomial,
    power_of_two,
    scaled,
    short_and_rest,
)

_SATURATED = 40  # beyond it, exp(x) and 1 are too far apart to be added
_SATURATED_EXPONENT = 60


def reduced(x: Val, extra: Val | None = None) -> tuple[Val, Val, Val]:
    """`n`, `head` and `tail`, where `exp(x + extra) = 2**n * (1 + head + tail)`."""
    ln2, ln2_rest = short_and_rest(LN2, x)
    whole, n = nearest_whole(x if extra is None else x + extra, 1 / math.log(2))
    head = fma(whole, -ln2, x)  # exact
    low = whole * -ln2_rest if extra is None else fma(whole, -ln2_rest, extra)
    r = head + low
    return n, head, fma(polynomial(r, coefficients.EXP[x.bits]), r * r, low)


def _clamped(x: Val, unit: float) -> Val:
    """To where the result is already zero or infinite. It doubles with each `unit`."""
    limit = (BIAS[x.bits] + MANTISSA[x.bits] + 2) * unit
    return at_least(at_most(x, limit), -limit)


def _near_zero(r: Val) -> Val:
    return fma(polynomial(r, coefficients.EXP[r.bits]), r * r, r) + 1


def exp(x: Val) -> Val:
    x = _clamped(x, math.log(2))
    ln2, ln2_rest = short_and_rest(LN2, x)
    whole, n = nearest_whole(x, 1 / math.log(2))
    return scaled(_near_zero(fma(whole, -ln2_rest, fma(whole, -ln2, x))), n)


def exp2(x: Val) -> Val:
    x = _clamped(x, 1)
    whole, n = nearest_whole(x, 1)
    return scaled(_near_zero((x - whole) * math.log(2)), n)


def _minus_one(n: Val, head: Val, tail: Val) -> Val:
    scale = power_of_two(n)
    return fma(scale, tail, fma(scale, head, scale - 1))


def _expm1_in_factors(x: Val) -> tuple[Val, Val]:
    """A float and an exponent of two, which is zero until the 1 no longer counts."""
    n, head, tail = reduced(at_most(x, (BIAS[x.bits] + 3) * math.log(2)))
    first = x.code.minimum(n, _SATURATED_EXPONENT)
    return _minus_one(first, head, tail), n - first


def expm1(x: Val) -> Val:
    grown, n = _expm1_in_factors(at_least(x, -_SATURATED))
    return copysign(grown * power_of_two(n), x)


def sinh(x: Val) -> Val:
    grown, n = _expm1_in_factors(fabs(x))
    return copysign((grown + grown / (grown + 1)) * power_of_two(n - 1), x)


def cosh(x: Val) -> Val:
    grown, n = _expm1_in_factors(fabs(x))
    return (grown + (1 / (grown + 1) + 1)) * power_of_two(n - 1)


def tanh(x: Val) -> Val:
    grown = _minus_one(*reduced(at_most(fabs(x) * 2, _SATURATED)))
    return copysign(grown / (grown + 2), x)
