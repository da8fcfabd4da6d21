"""`scipy.special`, in plain NumPy. SciPy is only asked for dtypes, and only if it is loaded."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.basics import arrays, ufuncs
from anfir.library.basics.transforms import stop_gradient
from anfir.library.model.examples import ask, example
from anfir.library.model.limits import refuse_if
from anfir.library.model.registry import STAND_INS, definition, rule
from anfir.library.model.staging import call, known
from anfir.library.model.values import Array, Number, Value
from anfir.library.numpy.intrinsics import operand
from anfir.ops.transcendental import BERNOULLI, SERIES_START, digamma_of

MODULE = "scipy.special"
_ROOT_HALF = math.sqrt(0.5)


def _of_floats(evaluate: Callable[..., Any], build: Callable[[Node], Node]) -> Callable[..., Any]:
    """A function of a float array that NumPy lacks."""

    def function(x: Any) -> Any:
        return evaluate(np.asarray(x))

    def compile_it(x: Value) -> Value:
        x = arrays.numeric(x)
        dtype = x.dtype if isinstance(x, Array | Number) else np.dtype(float)
        return ufuncs.elementwise(build, [x], [dtype])

    rule(function)(compile_it)
    return function


erf, erfc, _gamma, _lgamma = (
    _of_floats(prim.evaluate, prim) for prim in (ops.erf, ops.erfc, ops.gamma, ops.lgamma)
)


def _digamma(x: Any) -> Any:
    """For library code."""


@rule(_digamma)
def _compile_digamma(x: Value) -> Value:
    return ufuncs.elementwise(digamma_of, [x], [np.dtype(float)])


@definition()
def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


@definition()
def gammaln(x: Any) -> Any:
    return np.where(np.isinf(x), x, np.where(_is_pole(x), np.inf, _lgamma(x)))


@definition()
def gamma(x: Any) -> Any:
    return np.where(x == 0, np.copysign(np.inf, x), np.where(_is_pole(x), np.nan, _gamma(x)))


@definition()
def psi(x: Any) -> Any:
    return np.where(x == 0, np.copysign(np.inf, -x), np.where(_is_pole(x), np.nan, _digamma(x)))


@definition()
def _stirling_rest(z: Any) -> Any:
    """What `gammaln` has beyond Stirling's formula, for a large `z`."""
    rest = 0.0
    for k in (7, 6, 5, 4, 3, 2, 1):
        rest = rest / (z * z) + BERNOULLI[k - 1] / (2 * k * (2 * k - 1))
    return rest / z


@definition()
def betaln(a: Any, b: Any) -> Any:
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    refuse_if(np.any(_is_pole(a) | _is_pole(b)), "`betaln` at a pole of gamma is not supported")
    large, small = np.where(a > b, a, b), np.where(a > b, b, a)
    # Two large logarithms would cancel, so their difference is taken from the series.
    leading = small - small * np.log(a + b) - (large - 0.5) * np.log1p(small / large)
    series = leading + _stirling_rest(large) - _stirling_rest(a + b)
    is_large = np.minimum(large, a + b) >= SERIES_START
    return gammaln(small) + np.where(is_large, series, gammaln(large) - gammaln(a + b))


@definition()
def ndtr(x: Any) -> Any:
    return 0.5 * erfc(-_ROOT_HALF * x)


@definition()
def expit(x: Any) -> Any:
    is_negative = x < 0
    small = np.exp(np.where(is_negative, x, -x))
    return np.where(is_negative, small, 1) / (1 + small)


@definition()
def log_expit(x: Any) -> Any:
    return -np.logaddexp(0, -x)


@definition()
def logit(p: Any) -> Any:
    centred = 2 * p - 1  # exact near a half, where the quotient would lose digits
    return np.where(np.abs(centred) < 0.5, 2 * np.arctanh(centred), np.log(p / (1 - p)))


@definition()
def _times_logarithm(x: Any, y: Any, logarithm: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y) & ~np.isfinite(logarithm), 0, x * logarithm + 0.0)


@definition()
def xlogy(x: Any, y: Any) -> Any:
    return _times_logarithm(x, y, np.log(y))


@definition()
def xlog1py(x: Any, y: Any) -> Any:
    return _times_logarithm(x, y, np.log1p(y))


@definition()
def _sign_of_gamma(x: Any) -> Any:
    return np.where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)


@definition()
def beta(a: Any, b: Any) -> Any:
    return _sign_of_gamma(a) * _sign_of_gamma(b) * _sign_of_gamma(a + b) * np.exp(betaln(a, b))


def stand_in_for_ufunc(
    name: str, function: Callable[..., Any], samples: Sequence[str] = ()
) -> None:
    """`function` gets arrays of the dtype that SciPy's result has."""

    def compile_it(*operands: Value) -> Value:
        values, ufunc = list(map(arrays.numeric, operands)), getattr(sys.modules[MODULE], name)
        if len(values) > ufunc.nin:
            raise Unsupported(f"`out` is not supported in `{name}`")
        dtype = ask(ufunc, *map(example, values)).dtype
        result = call(function, *(call(np.asarray, value, dtype) for value in values))
        return call(_scalar_if_single, call(np.asarray, result, dtype))

    STAND_INS[MODULE, name] = rule(compile_it, samples=samples)(compile_it)


@definition()
def _scalar_if_single(x: Any) -> Any:
    return x if x.ndim else x[()]


stand_in_for_ufunc("erf", erf)
stand_in_for_ufunc("erfc", erfc)
stand_in_for_ufunc("beta", beta, ["f(vector, -other)"])
stand_in_for_ufunc("betaln", betaln, ["f(30 * vector, other)"])
for _function in (gammaln, gamma, psi, ndtr, expit, log_expit, logit, xlogy, xlog1py):
    stand_in_for_ufunc(_function.__name__, _function)


@definition()
def _polygamma(n: int, given: Any, terms: tuple[float, ...]) -> Any:
    """By the Euler-Maclaurin sum for Hurwitz's zeta function."""
    x = np.asarray(given, np.float64)
    if n == 0:
        return (
            np.asarray(psi(x))
            .astype(np.result_type(np.asarray(given), np.float32))
            .astype(np.float64)
        )
    refuse_if(np.any(x < 0), "`polygamma` of a negative number is not supported")
    z = x + (SERIES_START + n)
    tail: Any = 0.0
    for term in terms:
        tail = (tail + term) / (z * z)
    total = z**-n * (1 / n + 0.5 / z + tail)
    for k in range(SERIES_START + n - 1, -1, -1):
        total = total + np.abs(x + k) ** -(n + 1)
    return np.asarray((1 if n % 2 else -1) * math.gamma(n + 1) * total)


def _compile_polygamma(n: Value, x: Value) -> Value:
    order: Any = known(n, "the order of `polygamma`")
    call(refuse_if, type(order) is not int or order < 0, "the order must be an int, 0 or more")
    terms = (
        number * math.comb(order + 2 * k - 1, 2 * k - 1) / (2 * k)
        for k, number in enumerate(BERNOULLI, 1)
    )
    return call(_polygamma, order, x, tuple(terms)[::-1])


@definition()
def finite_peak(x: Any, axis: Any) -> Any:
    """A shift that keeps exponentials in range. It cancels, so it needs no gradient."""
    peak = np.max(stop_gradient(x), axis=axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


@definition(samples=["f(matrix)", "f(matrix, axis=0)"])
def softmax(x: Any, axis: Any = None) -> Any:
    values = np.asarray(x)
    weights = np.exp(values - np.max(stop_gradient(values), axis=axis, keepdims=True))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@definition(samples=["f(matrix)", "f(matrix, axis=0)"])
def log_softmax(x: Any, axis: Any = None) -> Any:
    refuse_if(np.asarray(x).dtype.kind == "b", "`log_softmax` of bools is not supported")
    shifted = np.asarray(x) - finite_peak(np.asarray(x), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@definition()
def softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


@definition()
def _log_weighted_sum(values: Any, b: Any, axis: Any) -> Any:
    peak = finite_peak(np.where(b == 0, -np.inf, values), axis)
    # A term without weight counts for nothing, even if it is not finite.
    weights = np.exp(values - peak)
    terms = np.where((b == 0) & ~np.isfinite(weights), 0, b * weights)
    # As without weights, the largest terms are kept apart from the rest.
    at_peak = np.sum(np.where(values == peak, stop_gradient(b), 0), axis=axis, keepdims=True)
    unit = np.where((at_peak > 0) & np.isfinite(at_peak), at_peak, 0)
    own = np.where((values == peak) & (unit > 0), stop_gradient(b), 0)
    rest = np.sum(terms - own, axis=axis, keepdims=True)
    divisor = np.where(unit > 0, unit, 1)
    result = peak + np.where(unit > 0, np.log(divisor) + np.log1p(rest / divisor), np.log(rest))
    plain = np.log(np.sum(stop_gradient(b * np.exp(values)), axis=axis, keepdims=True))
    return np.where(np.isfinite(result), result, plain)


@definition()
def _log_sum(values: Any, axis: Any) -> Any:
    peak = finite_peak(values, axis)
    # The largest terms are kept apart, or else the others would be lost beside their 1.
    is_peak, weights = values == peak, np.exp(values - peak)
    rest = np.sum(np.where(is_peak, weights - 1, weights), axis=axis, keepdims=True)
    return peak + np.log1p(
        rest + (np.sum(is_peak, axis=axis, keepdims=True) - 1).astype(rest.dtype)
    )


@definition(samples=["f(matrix, 1, keepdims=True)", "f(matrix, axis=1, b=line)", "f(number)"])
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    dtype = np.result_type(operand(a), 1.0 if b is None else operand(b), 1.0)
    values = np.atleast_1d(np.asarray(a, dtype))
    refuse_if(values.size == 0, "`logsumexp` of an empty array is not supported")
    if b is None:
        result = _log_sum(values, axis)
    else:
        weights = np.asarray(b, dtype)
        zeros = np.zeros_like(values * weights)
        result = _log_weighted_sum(values + zeros, weights + zeros, axis)
    return result if keepdims else np.sum(result, axis=axis)


rule(_compile_polygamma, samples=["f(1, vector)", "f(0, number)"])(_compile_polygamma)
STAND_INS[MODULE, "polygamma"] = _compile_polygamma
STAND_INS.update({(MODULE, f.__name__): f for f in (softmax, log_softmax, softplus, logsumexp)})
