"""Functions of floats: powers, logarithms, trigonometry, rounding and classification."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ops.arithmetic import equal
from anfir.ops.base import Term
from anfir.ops.elementwise import Elementwise, primitive, select

_POSITIVE = (0.3, 1.7, 40.0)
_INSIDE_ONE = (0.3, -0.8, 0.01)
_PAIRS = ((0.3, 1.7), (2.5, -0.6), (1.2, 3.0))


def _function(
    ufunc: np.ufunc,
    c_name: str,
    *jvp: Callable[..., Term],
    samples: Sequence[Any] = (0.3, -1.7, 2.5),
) -> Elementwise:
    return primitive(
        ufunc,
        lambda b, *operands: b.math(c_name, *operands),
        jvp=jvp,
        costly=True,
        samples=samples,
    )


sqrt = _function(np.sqrt, "sqrt", lambda d, out, x: d * (0.5 * (1 / out)), samples=_POSITIVE)
exp = _function(np.exp, "exp", lambda d, out, x: d * out)
expm1 = _function(np.expm1, "expm1", lambda d, out, x: d * exp(x))
log = _function(np.log, "log", lambda d, out, x: d / x, samples=_POSITIVE)
log1p = _function(np.log1p, "log1p", lambda d, out, x: d / (x + 1), samples=_POSITIVE)
log2 = _function(np.log2, "log2", lambda d, out, x: d / (x * math.log(2)), samples=_POSITIVE)
log10 = _function(np.log10, "log10", lambda d, out, x: d / (x * math.log(10)), samples=_POSITIVE)
sin = _function(np.sin, "sin", lambda d, out, x: d * cos(x))
cos: Elementwise = _function(np.cos, "cos", lambda d, out, x: -(d * sin(x)))
tan = _function(np.tan, "tan", lambda d, out, x: d * (1 + out * out))
sinh = _function(np.sinh, "sinh", lambda d, out, x: d * cosh(x))
cosh: Elementwise = _function(np.cosh, "cosh", lambda d, out, x: d * sinh(x))
tanh = _function(np.tanh, "tanh", lambda d, out, x: d * (1 - out * out))
arcsin = _function(np.arcsin, "asin", lambda d, out, x: d / sqrt(1 - x * x), samples=_INSIDE_ONE)
arccos = _function(np.arccos, "acos", lambda d, out, x: -d / sqrt(1 - x * x), samples=_INSIDE_ONE)
arctan = _function(np.arctan, "atan", lambda d, out, x: d / (1 + x * x))
hypot = _function(
    np.hypot,
    "hypot",
    lambda d, out, x, y: d * x / out,
    lambda d, out, x, y: d * y / out,
    samples=_PAIRS,
)
arctan2 = _function(
    np.arctan2,
    "atan2",
    lambda d, out, y, x: d * (x / hypot(x, y)) / hypot(x, y),
    lambda d, out, y, x: -(d * (y / hypot(x, y)) / hypot(x, y)),
    samples=_PAIRS,
)


def _pow(x: Any, y: Any) -> Any:
    """C's `pow`. For one exponent of 0.5 NumPy takes the root, which differs at -0.0 and -inf."""
    result = np.power(x, y)
    if not np.any(y == 0.5):
        return result
    return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), result)[()]


power: Elementwise = Elementwise(
    "power",
    _pow,
    lambda b, x, y: b.math("pow", x, y),
    jvp=[
        lambda d, out, x, y: d * y * power(x, y - 1),
        lambda d, out, x, y: d * out * log(select(equal(x, 0), 1, x)),
    ],
    costly=True,
    samples=_PAIRS,
    implementation=np.power,
)


def _rounding(ufunc: np.ufunc) -> Elementwise:
    name = ufunc.__name__
    return primitive(ufunc, lambda b, x: b.math(name, x) if x.kind == "f" else x, jvp=[None])


floor, ceil, trunc, rint = map(_rounding, (np.floor, np.ceil, np.trunc, np.rint))

isnan = primitive(np.isnan, lambda b, x: x != x, predicate=True)
isinf = primitive(
    np.isinf,
    lambda b, x: b.math("fabs", x) == math.inf if x.kind == "f" else x != x,
    predicate=True,
)
isfinite = primitive(
    np.isfinite,
    lambda b, x: b.math("fabs", x) < math.inf if x.kind == "f" else x == x,
    predicate=True,
)
