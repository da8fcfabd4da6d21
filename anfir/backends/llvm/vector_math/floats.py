"""The steps that the functions share: polynomials, bit patterns and extra precision."""

import math
from collections.abc import Sequence
from fractions import Fraction

from anfir.backends.llvm.code import Operand, Val
from anfir.backends.llvm.forms import Form

MANTISSA = {32: 23, 64: 52}
BIAS = {32: 127, 64: 1023}

LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
PI = Fraction("3.14159265358979323846264338327950288419716939937511")


def pieces(value: Fraction, *places: int) -> list[float]:
    """Terms that sum to `value`, cut at these binary places. Short ones have exact multiples."""
    terms = []
    for place in places:
        terms.append(math.floor(value * 2**place) / 2**place)
        value -= Fraction(terms[-1])
    return [*terms, float(value)]


def short_and_rest(value: Fraction, like: Val) -> list[float]:
    """Two terms. The first leaves room to be multiplied by any exponent exactly."""
    return pieces(value, 40 if like.bits == 64 else 15)


def fma(a: Val, b: Operand, c: Operand) -> Val:
    """Fused only where the CPU can, so nothing may rely on the product's being exact."""
    return a.code.call(a.form, f"llvm.fmuladd.{a.form.suffix}", a, a.like(b), a.like(c))


def fabs(x: Val) -> Val:
    return x.code.call(x.form, f"llvm.fabs.{x.form.suffix}", x)


def sqrt(x: Val) -> Val:
    return x.code.call(x.form, f"llvm.sqrt.{x.form.suffix}", x)


def copysign(x: Val, sign: Val) -> Val:
    return x.code.call(x.form, f"llvm.copysign.{x.form.suffix}", x, sign)


def at_most(x: Val, limit: float) -> Val:
    """NaN passes."""
    return x.code.select(x > limit, limit, x)


def at_least(x: Val, limit: float) -> Val:
    """NaN passes."""
    return x.code.select(x < limit, limit, x)


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Lowest degree first. A long one makes two chains that run side by side."""
    if len(coefficients) < 5:
        return _horner(x, coefficients)
    square = x * x
    return fma(_horner(square, coefficients[1::2]), x, _horner(square, coefficients[0::2]))


def _horner(x: Val, coefficients: Sequence[float]) -> Val:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def bits_of(x: Val) -> Val:
    return x.cast("bitcast", Form("i", x.bits))


def from_bits(bits: Val) -> Val:
    return bits.cast("bitcast", Form("f", bits.bits))


def power_of_two(n: Val) -> Val:
    return from_bits((n + BIAS[n.bits]) << MANTISSA[n.bits])


def scaled(x: Val, n: Val) -> Val:
    """`x * 2**n` in two steps, so that results near overflow and subnormal ones are right."""
    half = n >> 1
    return x * power_of_two(half) * power_of_two(n - half)


def nearest_whole(x: Val, factor: float) -> tuple[Val, Val]:
    """`x * factor` rounded, as a float and as an int. Never poison, as a conversion can be."""
    shifter = x.like(1.5 * 2.0 ** MANTISSA[x.bits])
    shifted = fma(x, factor, shifter)
    return shifted - shifter, bits_of(shifted) - bits_of(shifter)


def leading(x: Val, digits: int) -> Val:
    """`x` cut to so many binary digits, so that products of such numbers are exact."""
    return from_bits(bits_of(x) & -(1 << (MANTISSA[x.bits] + 1 - digits)))


def sum_and_error(larger: Val, smaller: Val) -> tuple[Val, Val]:
    total = larger + smaller
    return total, (larger - total) + smaller
