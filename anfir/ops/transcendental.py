"""Functions of floats: powers, logarithms, trigonometry, rounding and classification."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ops.arithmetic import bitwise_and, equal, less, not_equal
from anfir.ops.base import Term
from anfir.ops.elementwise import (
    Element,
    Elementwise,
    ScalarBuilder,
    cast,
    evaluator,
    primitive,
    select,
)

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
        takes_complex="D->D" in ufunc.types,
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
tanh = _function(np.tanh, "tanh", lambda d, out, x: d * _tanh_slope(x))


def _sech_squared(b: ScalarBuilder, x: Element) -> Element:
    decay = b.math("exp", b.math("fabs", x) * -2)
    return decay * 4 / ((decay + 1) * (decay + 1))


# The slope of `tanh`. In the tails, `1 - tanh(x) ** 2` would lose all of its digits.
sech_squared: Elementwise = Elementwise(
    "sech_squared",
    evaluator(_sech_squared),
    _sech_squared,
    jvp=[lambda d, out, x: d * (out * tanh(x) * -2)],
    costly=True,
)


def _tanh_slope(x: Term) -> Term:
    return 1 / (cosh(x) * cosh(x)) if x.dtype.kind == "c" else sech_squared(x)


def _root_of_one_plus_square(x: Term) -> Term:
    return sqrt(1 + x * x) if x.dtype.kind == "c" else hypot(x, 1)


def _cosine(sine: Term) -> Term:
    return sqrt((1 - sine) * (1 + sine))


arcsin = _function(np.arcsin, "asin", lambda d, out, x: d / _cosine(x), samples=_INSIDE_ONE)
arccos = _function(np.arccos, "acos", lambda d, out, x: -(d / _cosine(x)), samples=_INSIDE_ONE)
arctan = _function(np.arctan, "atan", lambda d, out, x: d / (1 + x * x))
arcsinh = _function(np.arcsinh, "asinh", lambda d, out, x: d / _root_of_one_plus_square(x))
arccosh = _function(
    np.arccosh, "acosh", lambda d, out, x: d / (sqrt(x - 1) * sqrt(x + 1)), samples=(1.3, 2.5, 40.0)
)
arctanh = _function(
    np.arctanh, "atanh", lambda d, out, x: d / ((1 - x) * (1 + x)), samples=_INSIDE_ONE
)
cbrt = _function(np.cbrt, "cbrt", lambda d, out, x: d / (3 * out * out))
exp2 = _function(np.exp2, "exp2", lambda d, out, x: d * (out * math.log(2)))
hypot: Elementwise = _function(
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
    is_whole = np.result_type(y).kind == "i"  # a check stands guard over negative exponents
    result = np.power(x, np.maximum(y, 0) if is_whole else y)
    if np.iscomplexobj(x) or not np.any(y == 0.5):
        return result
    return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), result)[()]


power: Elementwise = Elementwise(
    "power",
    _pow,
    lambda b, x, y: b.math("pow", x, y),
    jvp=[
        lambda d, out, x, y: d * y * power(x, y - 1),
        lambda d, out, x, y: d * out * log(select(bitwise_and(equal(x, 0), not_equal(y, 0)), 1, x)),
    ],
    costly=True,
    samples=_PAIRS,
    implementation=np.power,
)


def _rounding(ufunc: np.ufunc) -> Elementwise:
    name = ufunc.__name__
    return primitive(
        ufunc, lambda b, x: b.math(name, x) if x.kind == "f" else x, jvp=[None], takes_complex=True
    )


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
copysign: Elementwise = primitive(
    np.copysign,
    lambda b, x, y: b.math("copysign", x, y),
    jvp=[lambda d, out, x, y: d * (copysign(1, x) * copysign(1, y)), None],
    samples=_PAIRS,
)


def _fmod(b: ScalarBuilder, x: Element, y: Element) -> Element:
    if x.kind == "f":
        return x % y
    traps = (y == 0) | (y == -1) if x.kind == "i" else y == 0
    return x % b.select(traps, 1, y)


fmod = primitive(
    np.fmod,
    _fmod,
    jvp=[lambda d, out, x, y: d, lambda d, out, x, y: d * rint((out - x) / y)],
    costly=True,
    samples=_PAIRS,
)


def _logaddexp(b: ScalarBuilder, x: Element, y: Element) -> Element:
    gap = b.select(x == y, x.like(0), -b.math("fabs", x - y))
    return b.select(x > y, x, y) + b.math("log1p", b.math("exp", gap))


def _weight(x: Term, y: Term) -> Term:
    """The share of `exp(x)` in the sum. Equal infinities get half each."""
    gap = select(bitwise_and(isinf(x), equal(x, y)), 0, x - y)
    decay = exp(select(less(gap, 0), gap, -gap))  # so that no later derivative overflows
    return select(less(gap, 0), decay, 1) / (1 + decay)


logaddexp = primitive(
    np.logaddexp,
    _logaddexp,
    jvp=[lambda d, out, x, y: d * _weight(x, y), lambda d, out, x, y: d * _weight(y, x)],
    costly=True,
    samples=_PAIRS,
)

# `x * 2**n`, rounded once. `n` is a whole float that fits in 32 bits.
ldexp: Elementwise = Elementwise(
    "ldexp",
    lambda x, n: np.ldexp(x, n.astype(np.int32)),
    lambda b, x, n: b.math("ldexp", x, b.convert(n, np.dtype(np.int32))),
    jvp=[lambda d, out, x, n: ldexp(d, n), None],
    transpose=[lambda g, x, n: ldexp(g, n)],
)
# The exponent that `frexp` gives, as a float.
exponent = Elementwise(
    "exponent",
    lambda x: np.frexp(x)[1].astype(x.dtype),
    lambda b, x: b.select((x != 0) & (b.math("fabs", x) < math.inf), b.math("logb", x) + 1, 0),
    jvp=[None],
)


def _from_math(function: Callable[[float], float], scalar: Any, jvp: Any) -> Elementwise:
    """A function that NumPy lacks."""

    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    each = np.vectorize(total, [np.float64])
    return Elementwise(
        function.__name__,
        lambda x: each(x).astype(x.dtype)[()],
        scalar,
        jvp=[jvp],
        costly=True,
    )


def _gamma(b: ScalarBuilder, x: Element) -> Element:
    """CPython gives the factorials exactly, as far as floats hold them; C's library does not."""
    result = b.math("tgamma", x)
    for n in range(1, 24):
        result = b.select(x == n, math.gamma(n), result)
    return result


def _bell(x: Term) -> Term:
    return exp(-(x * x)) * (2 / math.sqrt(math.pi))


BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
SERIES_START = 10  # from here on the asymptotic series is exact to rounding


# The two roots of the digamma function that are nearest to 0, each as the sum of two floats.
_ROOTS = (-0.5040830082644554, -8.15428206243813e-18), (1.4616321449683622, 9.549995429965697e-17)


def digamma(x: Term) -> Term:
    """The digamma function, built from primitives so that it has native code and derivatives.

    It is summed as its change from a root. All those terms have one sign, so none cancel.
    """
    is_reflected = less(x, -1)
    y = select(is_reflected, 1 - x, x)
    root, rest = (cast(select(less(y, 0), *pair), x.dtype) for pair in zip(*_ROOTS, strict=True))
    gap = y - root - rest
    u, at_root = 1 / (y + SERIES_START), 1 / (root + SERIES_START)
    # The asymptotic series is a polynomial in u. Horner's rule gives its divided difference too.
    series = [0.5, *(c for k, b in enumerate(BERNOULLI, 1) for c in (b / (2 * k), 0.0))][:-1]
    value: Any = 0.0
    difference: Any = 0.0
    for coefficient in reversed(series):
        value = at_root * value + coefficient
        difference = u * difference + value
    total = gap * u * (at_root * difference)
    for k in range(SERIES_START - 1, 0, -1):
        total += gap / (y + k) / (root + k)
    result = select(isinf(y), y, log1p(gap * at_root) + total + gap / y / root)
    return result - select(is_reflected, math.pi / tan((x - rint(x)) * math.pi), 0)


erf = _from_math(math.erf, lambda b, x: b.math("erf", x), lambda d, out, x: d * _bell(x))
erfc = _from_math(math.erfc, lambda b, x: b.math("erfc", x), lambda d, out, x: -(d * _bell(x)))
gamma = _from_math(math.gamma, _gamma, lambda d, out, x: d * (out * digamma(x)))
lgamma = _from_math(math.lgamma, lambda b, x: b.math("lgamma", x), lambda d, out, x: d * digamma(x))
