"""The logarithms."""

import math
from fractions import Fraction

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import I32
from anfir.backends.llvm.vector_math import coefficients
from anfir.backends.llvm.vector_math.floats import (
    BIAS,
    LN2,
    LN10,
    MANTISSA,
    bits_of,
    copysign,
    fma,
    from_bits,
    pieces,
    polynomial,
    short_and_rest,
)


def decomposed(x: Val) -> tuple[Val, Val]:
    """`n` and `f`, where a normal `x = 2**n * (1 + f)` and `1 + f` is within a root of 2 of 1."""
    bits, mantissa = bits_of(x), MANTISSA[x.bits]
    n = (bits - bits_of(x.like(math.sqrt(0.5)))) >> mantissa
    # Before AVX-512, only vectors of 32-bit ints convert in one instruction.
    return n.to(I32).to(x.form), from_bits(bits - (n << mantissa)) - 1


def decomposed_with_subnormals(x: Val) -> tuple[Val, Val]:
    code, mantissa = x.code, MANTISSA[x.bits]
    is_subnormal = x < 2.0 ** (1 - BIAS[x.bits])
    n, f = decomposed(code.select(is_subnormal, x * 2.0**mantissa, x))
    return code.select(is_subnormal, n - mantissa, n), f


def _shortfall(f: Val) -> Val:
    """`f - log(1 + f)`, from `log(1 + f) = 2 atanh(s)`. It leaves the leading term exact."""
    s = f / (f + 2)
    square = s * s
    return s * fma(-square, polynomial(square, coefficients.LOG[f.bits]), f)


def _with_edges(x: Val, result: Val) -> Val:
    select = x.code.select
    edge = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, edge)


def _natural(n: Val, f: Val, shortfall: Val) -> Val:
    ln2, ln2_rest = short_and_rest(LN2, f)
    return fma(n, ln2, f - fma(n, -ln2_rest, shortfall))


def log(x: Val) -> Val:
    n, f = decomposed_with_subnormals(x)
    return _with_edges(x, _natural(n, f, _shortfall(f)))


def log1p(x: Val) -> Val:
    total = x + 1
    lost = (x - (total - 1)) / total  # what rounding the sum takes from its logarithm
    n, f = decomposed(total)
    return copysign(_with_edges(total, _natural(n, f, _shortfall(f) - lost)), x)


def _in_base(f: Val, ln_base: Fraction) -> Val:
    """The logarithm of `1 + f`."""
    factor, factor_rest = pieces(1 / ln_base, MANTISSA[f.bits])
    return fma(f, factor, fma(_shortfall(f), -factor, f * factor_rest))


def log2(x: Val) -> Val:
    n, f = decomposed_with_subnormals(x)
    return _with_edges(x, n + _in_base(f, LN2))


def log10(x: Val) -> Val:
    n, f = decomposed_with_subnormals(x)
    step, step_rest = short_and_rest(LN2 / LN10, x)
    return _with_edges(x, fma(n, step, fma(n, step_rest, _in_base(f, LN10))))
