"""The error function and its complement."""

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.vector_math import coefficients
from anfir.backends.llvm.vector_math.exponentials import reduced
from anfir.backends.llvm.vector_math.floats import (
    MANTISSA,
    at_most,
    copysign,
    fabs,
    fma,
    leading,
    polynomial,
    power_of_two,
    scaled,
)

_ERF_IS_ONE = {32: 4.0, 64: 6.0}
_ERFC_IS_ZERO = {32: 10.25, 64: 27.5}


def _erf_below_one(x: Val) -> Val:
    return fma(x, polynomial(x * x, coefficients.ERF[x.bits]), x)


def erf(x: Val) -> Val:
    size = at_most(fabs(x), _ERF_IS_ONE[x.bits])
    n, head, tail = reduced(polynomial(size - 1, coefficients.LOG_ERFC[x.bits]))
    far = fma(-power_of_two(n), head + tail + 1, 1)
    return x.code.select(size < 1, _erf_below_one(x), copysign(far, x))


def erfc(x: Val) -> Val:
    select, size = x.code.select, at_most(fabs(x), _ERFC_IS_ZERO[x.bits])
    # exp would magnify the rounding of the square, so that comes in an exact part and a rest.
    short = leading(size, (MANTISSA[x.bits] + 1) // 2)
    n, head, tail = reduced(short * -short, (short - size) * (short + size))
    excess = polynomial((size - 3) / (size + 3), coefficients.ERFC[x.bits])
    # (1 + bell) * (1 + excess) / (1 + 2 size), with the small terms summed first.
    bell = head + tail
    far = scaled((fma(bell, excess, excess) + bell + 1) / fma(size, 2, 1), n)
    return select(size < 0.5, 1 - _erf_below_one(x), select(x < 0, 2 - far, far))
