"""Reading and changing the exponent of a float. The results are exactly those of C."""

import math

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import Form
from anfir.backends.llvm.vector_math.floats import BIAS, MANTISSA, fabs, power_of_two
from anfir.backends.llvm.vector_math.logarithms import decomposed_with_subnormals


def logb(x: Val) -> Val:
    select, size = x.code.select, fabs(x)
    n, f = decomposed_with_subnormals(size)
    return select(size < math.inf, select(x == 0, -math.inf, select(f < 0, n - 1, n)), size)


def ldexp(x: Val, n: Val) -> Val:
    """In three steps. The first two stop short of underflow, so that only the last rounds."""
    code, highest, n = x.code, BIAS[x.bits], n.to(Form("i", x.bits))
    lowest = 1 - highest
    for _ in range(2):
        down = code.select(n < lowest, n.like(lowest + MANTISSA[x.bits] + 1), 0)
        step = code.select(n > highest, highest, down)
        x, n = x * power_of_two(step), n - step
    return x * power_of_two(code.minimum(code.maximum(n, lowest), highest))
