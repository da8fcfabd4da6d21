"""`hypot`, and `pow` as `exp(y log x)`. That product's error is magnified: it needs extra bits."""

import math

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import F64, I64
from anfir.backends.llvm.vector_math import coefficients, library
from anfir.backends.llvm.vector_math.exponentials import reduced
from anfir.backends.llvm.vector_math.floats import (
    LN2,
    copysign,
    fabs,
    fma,
    leading,
    nearest_whole,
    polynomial,
    power_of_two,
    short_and_rest,
    sum_and_error,
)
from anfir.backends.llvm.vector_math.logarithms import decomposed

_NORMAL_RESULTS = 708  # the exp of anything smaller in size is a normal float64
_LEAST_ROOT = 2.0**-450  # whose square has all its digits
_MOST_MULTIPLIED = 6  # of whole exponents
_LARGEST_BASE = 2.0**150  # whose multiplied powers, and its inverse's, keep all their digits
_TWO_THIRDS = 171 / 256  # the polynomial makes up the difference


def power(x: Val, y: Val) -> Val:
    """One exponent for all lanes is often a small whole number, though only a run shows it."""
    code = x.code
    if y.constant is not None and y.constant in range(_MOST_MULTIPLIED + 1):
        return _multiplied(x, y, code.const(int(y.constant)))
    if y.text not in code.splats:
        return _any_power(x, y)
    exponent, result = y.lane(0), code.variable(x)
    is_small = _is_whole(exponent) & (exponent >= 0) & (exponent <= _MOST_MULTIPLIED)
    with code.when(is_small):
        result.set(_multiplied(x, y, exponent.to(I64)))
    with code.when(~is_small):
        result.set(_any_power(x, y))
    return result.get()


def _multiplied(x: Val, y: Val, exponent: Val) -> Val:
    """Each power is an exact power of x's leading bits, and a small rest. So it rounds once."""
    select, wide = x.code.select, x.to(F64)
    head = leading(wide, 53 // _MOST_MULTIPLIED)
    rest, exact, small = wide - head, wide.like(1), wide.like(0)
    for bit in (1, 2, 4):
        is_set = (exponent & bit) != 0
        small = select(is_set, fma(small, head + rest, exact * rest), small)
        exact = select(is_set, exact * head, exact)
        head, rest = head * head, rest * fma(head, 2, rest)
    result = select(x == 0, exact, exact + small).to(x.form)
    is_ordinary = (x == 0) | ((fabs(wide) > 1 / _LARGEST_BASE) & (fabs(wide) < _LARGEST_BASE))
    return library.unless(is_ordinary, result, "pow", x, y)


def _any_power(x: Val, y: Val) -> Val:
    select, size = x.code.select, fabs(x)
    result, logarithm = (_of_float64 if x.bits == 64 else _of_float32)(size, y)
    is_whole = _is_whole(y)
    is_ordinary = (fabs(logarithm) < _NORMAL_RESULTS) & (size < math.inf) & ((x > 0) | is_whole)
    is_ordinary &= size >= 2.0**-1022 if x.bits == 64 else size > 0
    # Zeros are common in data, and fill the lanes beyond an array's end.
    is_ordinary |= (x == 0) & (y >= 0)
    result = select((x == 0) & (y > 0), 0, result)
    result = select(is_whole & ~_is_whole(y * 0.5), copysign(result, x), result)
    return library.unless(is_ordinary, result, "pow", x, y)


def _is_whole(x: Val) -> Val:
    return x.code.call(x.form, f"llvm.rint.{x.form.suffix}", x) == x


def _of_float32(x: Val, y: Val) -> tuple[Val, Val]:
    """The power and its logarithm. float64 supplies the extra bits."""
    exponent, f = decomposed(x.to(F64))
    s = f / (f + 2)
    log_x = fma(s, polynomial(s * s, coefficients.POW_LOG[32]), exponent * math.log(2))
    logarithm = log_x * y.to(F64)
    whole, n = nearest_whole(logarithm, 1 / math.log(2))
    r = fma(whole, -math.log(2), logarithm)
    return (polynomial(r, coefficients.POW_EXP[32]) * power_of_two(n)).to(x.form), logarithm


def _of_float64(x: Val, y: Val) -> tuple[Val, Val]:
    """The power and, roughly, its logarithm."""
    log_x, log_rest = _long_log(x)
    short_y = leading(y, 26)
    logarithm = short_y * log_x  # exact
    n, head, tail = reduced(logarithm, fma(y - short_y, log_x, y * log_rest))
    # Rounding only once makes exact powers, such as 3**2, come out exact.
    total, error = sum_and_error(x.like(1), head)
    return (total + (error + tail)) * power_of_two(n), logarithm


def _long_log(x: Val) -> tuple[Val, Val]:
    """`log x` as 26 leading bits and a rest.

    `log(1 + f) = 2 atanh(s) + 2 atanh(d)`, where `s` is `f / (f + 2)` cut so short that the first
    two terms of its series are exact, and the tiny `d` accounts for the cut.
    """
    n, f = decomposed(x)
    s, short_f = leading(f / (f + 2), 15), leading(f, 26)
    twice, minus_s = s + s, -s
    d = fma(minus_s, f - short_f, fma(minus_s, short_f, f - twice)) / (fma(minus_s, f, f) + 2)
    square = s * s
    cube = square * s
    ln2, ln2_rest = short_and_rest(LN2, x)
    series, series_error = sum_and_error(twice, cube * _TWO_THIRDS)
    total, total_error = sum_and_error(n * ln2, series)
    rest = fma(d, fma(d * d, 2 / 3, 2), fma(n, ln2_rest, series_error + total_error))
    rest = fma(cube, polynomial(square, coefficients.POW_LOG[64]), rest)
    short = leading(total + rest, 26)
    return short, (total - short) + rest


def hypot(x: Val, y: Val) -> Val:
    """The plain root, corrected by what its square misses of the sum of squares."""
    if x.bits == 32:
        a, b = x.to(F64), y.to(F64)
        root = _root(fma(a, a, b * b))
        return library.unless(root < math.inf, root.to(x.form), "hypot", x, y)
    a, b, select = fabs(x), fabs(y), x.code.select
    a, b = select(a < b, b, a), select(a < b, a, b)
    root = _root(fma(a, a, b * b))
    (a2, a_rest), (b2, b_rest), (r2, r_rest) = map(_square, (a, b, root))
    missed = ((a2 - r2) + b2) + ((a_rest - r_rest) + b_rest)
    is_zero = (a == 0) & (b == 0)
    is_ordinary = is_zero | ((root > _LEAST_ROOT) & (root < 1 / _LEAST_ROOT))
    return library.unless(
        is_ordinary, select(is_zero, 0, root + missed / (root + root)), "hypot", x, y
    )


def _root(x: Val) -> Val:
    return x.code.call(x.form, f"llvm.sqrt.{x.form.suffix}", x)


def _square(x: Val) -> tuple[Val, Val]:
    """An exact term, and the small rest."""
    head = leading(x, 26)
    return head * head, (x - head) * (x + head)
