"""exp, log and tanh from arithmetic alone, so that they work on whole vectors and inline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from anfir.backends.native.values import Form, Operand, Val


class _Format(NamedTuple):
    mantissa: int
    bias: int
    ln2_high: float  # ends in zero bits, so that multiples of it are exact
    ln2_low: float
    exp_degree: int
    log_terms: int


_FORMATS = {
    64: _Format(52, 1023, float.fromhex("0x1.62e42fee00000p-1"), 1.9082149292705877e-10, 13, 10),
    32: _Format(23, 127, float.fromhex("0x1.62e4p-1"), 1.428606820309417e-06, 7, 4),
}


def _fma(a: Val, b: Operand, c: Operand) -> Val:
    return a.code.call(a.form, f"llvm.fmuladd.{a.form.suffix}", a, a.like(b), a.like(c))


def _polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Lowest degree first. The even and the odd terms make two chains that run side by side."""
    square = x * x
    halves = []
    for part in (coefficients[0::2], coefficients[1::2]):
        total = x.like(part[-1])
        for coefficient in reversed(part[:-1]):
            total = _fma(total, square, coefficient)
        halves.append(total)
    return _fma(halves[1], x, halves[0])


def _bits(x: Val) -> Val:
    return x.cast("bitcast", Form("i", x.bits))


def _power_of_two(n: Val, like: Val) -> Val:
    shape = _FORMATS[like.bits]
    return ((n + shape.bias) << shape.mantissa).cast("bitcast", like.form)


def _reduced(x: Val) -> tuple[Val, Val]:
    """`n` and `exp(r) - 1`, where `x = n ln 2 + r`."""
    shape = _FORMATS[x.bits]
    shifter = x.like(1.5 * 2.0**shape.mantissa)  # adding it rounds to a whole number
    shifted = _fma(x, 1 / math.log(2), shifter)
    n = shifted - shifter
    r = _fma(n, -shape.ln2_low, _fma(n, -shape.ln2_high, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, shape.exp_degree + 1)])
    return _bits(shifted) - _bits(shifter), _fma(series, r * r, r)


def exp(x: Val) -> Val:
    shape, code = _FORMATS[x.bits], x.code
    limit = (shape.bias + shape.mantissa + 2) * math.log(2)
    clamped = code.select(x > limit, limit, x)  # NaN passes both
    n, rest = _reduced(code.select(clamped < -limit, -limit, clamped))
    half = n >> 1  # in two steps, so that results near overflow and subnormal ones are right
    return (rest + 1) * _power_of_two(half, x) * _power_of_two(n - half, x)


def tanh(x: Val) -> Val:
    code = x.code
    size = code.call(x.form, f"llvm.fabs.{x.form.suffix}", x)
    n, rest = _reduced(code.select(size > 20, 20, size) * 2)
    scale = _power_of_two(n, x)
    grown = _fma(scale, rest, scale - 1)
    return code.call(x.form, f"llvm.copysign.{x.form.suffix}", grown / (grown + 2), x)


def log(x: Val) -> Val:
    shape, code = _FORMATS[x.bits], x.code
    is_subnormal = x < 2.0 ** (1 - shape.bias)
    bits = _bits(code.select(is_subnormal, x * 2.0**shape.mantissa, x))
    # x = 2**n * (1 + f), with 1 + f between the roots of 1/2 and 2.
    n = (bits - _bits(x.like(math.sqrt(0.5)))) >> shape.mantissa
    f = (bits - (n << shape.mantissa)).cast("bitcast", x.form) - 1
    exponent = code.select(is_subnormal, n - shape.mantissa, n).to(x.form)
    # log(1 + f) = 2 atanh(s), arranged so that the leading term f is exact.
    s = f / (f + 2)
    square, correction = s * s, f * f * 0.5
    series = _polynomial(square, [2 / (2 * k + 3) for k in range(shape.log_terms)])
    small = _fma(s, _fma(series, square, correction), exponent * shape.ln2_low)
    result = _fma(exponent, shape.ln2_high, f - (correction - small))
    edge = code.select(x == 0, -math.inf, code.select(x < 0, math.nan, x))
    return code.select((x > 0) & (x < math.inf), result, edge)
