"""The inverses of the sine, the cosine, the hyperbolic functions and the cube."""

import math

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.vector_math import coefficients
from anfir.backends.llvm.vector_math.floats import (
    LN2,
    MANTISSA,
    PI,
    copysign,
    fabs,
    fma,
    leading,
    nearest_whole,
    pieces,
    polynomial,
    power_of_two,
    sqrt,
)
from anfir.backends.llvm.vector_math.logarithms import decomposed_with_subnormals, log1p

# Beyond this, `x + 1` has the logarithm of `x`, and the square is still finite.
_HUGE = {32: 2.0**30, 64: 2.0**60}
_INVERSE_CUBE_ROOT = 1 / 3, 2 / 9, 14 / 81, 35 / 243, 91 / 729  # ((1 - e)**(-1/3) - 1) / e


def _small_angle(x: Val) -> tuple[Val, Val, Val]:
    """Whether `|x|` is over a half, and an angle in two terms.

    If so, that is half of `acos |x|`, and otherwise it is `asin |x|`.
    """
    select, size = x.code.select, fabs(x)
    is_steep = size > 0.5
    square = select(is_steep, (1 - size) * 0.5, size * size)
    sine = select(is_steep, sqrt(square), size)
    return is_steep, sine, sine * square * polynomial(square, coefficients.ASIN[x.bits])


def _from_quarters(count: Val, factor: Val, angle: Val, rest: Val) -> Val:
    """`count` quarter turns, plus `factor` times the angle. The products are exact."""
    quarter, quarter_rest = pieces(PI / 2, MANTISSA[count.bits])
    return fma(count, quarter, factor * angle) + fma(count, quarter_rest, factor * rest)


def asin(x: Val) -> Val:
    is_steep, *angle = _small_angle(x)
    count, factor = (x.code.select(is_steep, x.like(a), b) for a, b in ((1, 0), (-2, 1)))
    return copysign(_from_quarters(count, factor, *angle), x)


def acos(x: Val) -> Val:
    select, (is_steep, *angle) = x.code.select, _small_angle(x)
    sign = copysign(x.like(1), x)
    return _from_quarters(select(is_steep, 1 - sign, 1), select(is_steep, 2 * sign, -sign), *angle)


def _log_of_sum(x: Val, excess: Val) -> Val:
    """`log(1 + excess)`, where that sum approaches `2 x`."""
    select, is_huge = x.code.select, x > _HUGE[x.bits]
    return log1p(select(is_huge, x, excess)) + select(is_huge, x.like(float(LN2)), 0)


def asinh(x: Val) -> Val:
    size, square = fabs(x), x * x
    return copysign(_log_of_sum(size, size + square / (sqrt(square + 1) + 1)), x)


def acosh(x: Val) -> Val:
    above = x - 1
    result = _log_of_sum(x, above + sqrt(fma(above, above, above + above)))
    return x.code.select(x < 1, math.nan, result)


def atanh(x: Val) -> Val:
    size = fabs(x)
    double, below = size + size, 1 - size
    is_small = size < 0.5  # there `below` is rounded, so it divides only the smaller term
    quotient = x.code.select(is_small, double * size, double) / below
    return copysign(log1p(x.code.select(is_small, double + quotient, quotient)) * 0.5, x)


def cbrt(x: Val) -> Val:
    """A short estimate has an exact cube, so a series in its error gives all the digits."""
    select, size = x.code.select, fabs(x)
    n, f = decomposed_with_subnormals(size)
    third, whole_third = nearest_whole(n, 1 / 3)
    rest = fma(third, -3, n)

    def to_the_rest(base: float) -> Val:
        return select(rest == 0, 1, select(rest > 0, x.like(base), 1 / base))

    cube = (f + 1) * to_the_rest(2)
    estimate = polynomial(f, coefficients.CBRT[x.bits]) * to_the_rest(2 ** (1 / 3))
    root = leading(estimate, (MANTISSA[x.bits] + 1) // 3)
    error = (cube - root * root * root) / cube
    root = fma(root * error, polynomial(error, _INVERSE_CUBE_ROOT), root)
    return select((size > 0) & (size < math.inf), copysign(root * power_of_two(whole_third), x), x)
