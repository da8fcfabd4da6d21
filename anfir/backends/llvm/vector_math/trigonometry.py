"""The circular functions and the arctangents."""

import math

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import F64, Form
from anfir.backends.llvm.vector_math import coefficients, library
from anfir.backends.llvm.vector_math.floats import (
    PI,
    bits_of,
    copysign,
    fabs,
    fma,
    from_bits,
    nearest_whole,
    pieces,
    polynomial,
    short_and_rest,
)

# Below this size, multiples of the pieces of a quarter turn are exact, and the pieces are precise
# enough for the floats that lie nearest to a multiple.
_REDUCIBLE = 2.0**22
_QUARTER_TURN = {32: pieces(PI / 2, 30), 64: pieces(PI / 2, 30, 53, 84)}


def _reduced(x: Val) -> tuple[Val, Val, Val]:
    """`n`, `sin r` and `cos r`, where `x = n pi / 2 + r`."""
    r = x.to(F64)
    whole, n = nearest_whole(r, 2 / math.pi)
    for piece in _QUARTER_TURN[x.bits]:
        r = fma(whole, -piece, r)
    r = r.to(x.form)
    square = r * r
    cube = fma(square, r, 0.0)  # never -0.0, which would turn the sine of -0.0 into 0.0
    sine = fma(cube, polynomial(square, coefficients.SIN[x.bits]), r)
    cosine = fma(square, fma(square, polynomial(square, coefficients.COS[x.bits]), -0.5), 1)
    return n.to(Form("i", x.bits)), sine, cosine


def _turned(n: Val, sine: Val, cosine: Val) -> Val:
    """The sine, `n` quarter turns further on."""
    chosen = n.code.select((n & 1) == 0, sine, cosine)
    return from_bits(bits_of(chosen) ^ ((n & 2) << (n.bits - 2)))


def _if_reducible(result: Val, name: str, x: Val) -> Val:
    return library.unless(~(fabs(x) > _REDUCIBLE), result, name, x)  # NaN needs no call


def sin(x: Val) -> Val:
    return _if_reducible(_turned(*_reduced(x)), "sin", x)


def cos(x: Val) -> Val:
    n, sine, cosine = _reduced(x)
    return _if_reducible(_turned(n + 1, sine, cosine), "cos", x)


def tan(x: Val) -> Val:
    n, sine, cosine = _reduced(x)
    select, is_even = x.code.select, (n & 1) == 0
    return _if_reducible(select(is_even, sine, cosine) / select(is_even, cosine, -sine), "tan", x)


def _nearest_eighth(y: Val, x: Val) -> tuple[Val, Val]:
    """For a point in the first quadrant: eighths of a turn, and the tangent of what is left."""
    select = x.code.select
    is_flat, is_steep = y + y <= x, x + x <= y
    above = select(is_flat, y, select(is_steep, -x, y - x))
    below = select(is_flat, x, select(is_steep, y, y + x))
    return select(is_flat, 0, select(is_steep, 2, x.like(1))), above / below


def _angle(eighths: Val, t: Val) -> Val:
    eighth, eighth_rest = short_and_rest(PI / 4, t)
    square = t * t
    series = polynomial(square, coefficients.ATAN[t.bits])
    return fma(eighths, eighth, t) + fma(square * t, series, eighths * eighth_rest)


def atan(x: Val) -> Val:
    return copysign(_angle(*_nearest_eighth(fabs(x), x.like(1))), x)


def atan2(y: Val, x: Val) -> Val:
    select, height, width = x.code.select, fabs(y), fabs(x)
    eighths, t = _nearest_eighth(height, select(y == 0, 1, width))  # avoids 0 / 0
    is_left = bits_of(x) < 0
    angle = _angle(select(is_left, 4 - eighths, eighths), select(is_left, -t, t))
    return library.unless(height + width < math.inf, copysign(angle, y), "atan2", y, x)
