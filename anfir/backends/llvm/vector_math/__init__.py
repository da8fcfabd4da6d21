"""Functions of C's math library from arithmetic alone, so that they work on whole vectors.

They hold for any number of lanes, and whether or not the CPU fuses multiplication and addition.
A lane's result never depends on the other lanes.
"""

from collections.abc import Callable

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.vector_math import (
    error_function,
    exponentials,
    exponents,
    inverses,
    logarithms,
    powers,
    trigonometry,
)

INLINED: dict[str, Callable[..., Val]] = {
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "pow": powers.power,
    "hypot": powers.hypot,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "atan": trigonometry.atan,
    "atan2": trigonometry.atan2,
    "asin": inverses.asin,
    "acos": inverses.acos,
    "asinh": inverses.asinh,
    "acosh": inverses.acosh,
    "atanh": inverses.atanh,
    "cbrt": inverses.cbrt,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
}
EXACT: dict[str, Callable[..., Val]] = {"logb": exponents.logb, "ldexp": exponents.ldexp}
