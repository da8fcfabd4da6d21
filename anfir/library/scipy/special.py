"""`scipy.special`, in plain NumPy. SciPy is only asked for dtypes, and only if it is loaded."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.calling.transforms import stop_gradient
from anfir.ir.types import has_few_elements
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Array, Value
from anfir.library.emit.slopes import (
    derivative_order,
    differentiated_as,
    nan_unless,
    of_terms,
    power_of_zero,
    with_logarithm,
)
from anfir.library.numpy.intrinsics import intrinsic, laid_out_as, model_of, operand
from anfir.library.scipy import gamma_terms
from anfir.library.scipy.ufuncs import (
    MODULE,
    scipy_special,
    special_primitive,
    stand_in_for_ufunc,
    with_slopes,
)
from anfir.ops.transcendental import BERNOULLI, SERIES_START, digamma

_ROOT_HALF = math.sqrt(0.5)


def _also_in_python(prim: ops.Elementwise) -> Callable[..., Any]:
    """For the layers of `anfir.nn`, which run uncompiled too."""

    def function(x: Any) -> Any:
        return prim.evaluate(np.asarray(x))

    rule(function)(of_terms(prim))
    return function


erf, erfc = of_terms(ops.erf), _also_in_python(ops.erfc)
gamma = of_terms(
    special_primitive("gamma", lambda out, x: out * digamma(x), native=ops.gamma.scalar)
)
_gamma_by_scipy = of_terms(
    with_slopes(
        "special_gamma_of_many", lambda x: scipy_special().gamma(x), lambda out, x: out * digamma(x)
    )
)
gammaln = of_terms(gamma_terms.gammaln)
xlogy, xlog1py = of_terms(gamma_terms.xlogy), of_terms(gamma_terms.xlog1py)
_digamma, _stirling_drop = of_terms(digamma), of_terms(gamma_terms.stirling_drop)
_log_rising_ratio = of_terms(gamma_terms.log_rising_ratio)
_beta = of_terms(special_primitive("beta", None, None))


@definition()
def floats(x: Any) -> Any:
    return np.asarray(np.asarray(x), np.float64)  # a complex number is refused, and no TypeError


@definition()
def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


@definition()
def psi(x: Any) -> Any:
    return nan_unless((x == 0) | ~_is_pole(x), _digamma(x))


@definition()
def _log_gamma_drop(z: Any, w: Any) -> Any:
    """`gammaln(z) - gammaln(z + w)`, where both are in the range of Stirling's series."""
    return w - w * np.log(z + w) - (z - 0.5) * np.log1p(w / z) + _stirling_drop(z, w)


@definition()
def _shifted_drop(z: Any, w: Any) -> Any:
    """The same for any positive `z`, which the recurrence of gamma moves into that range."""
    return _log_gamma_drop(z + SERIES_START, w) + _log_rising_ratio(z, w)


@definition()
def log_beta(a: Any, b: Any) -> Any:
    """Of two float64, away from the poles of gamma."""
    large, small = np.where(a > b, a, b), np.where(a > b, b, a)
    # Two large logarithms would cancel, so their difference is taken from the series.
    is_large = np.minimum(large, a + b) >= SERIES_START
    z, w = np.where(is_large, large, SERIES_START), np.where(is_large, small, 0.0)
    series = np.where(large == np.inf, -small * large, _log_gamma_drop(z, w))
    drop = gammaln(large) - gammaln(a + b)
    if derivative_order() > 0:
        # For a tiny `small`, the slopes of those two terms cancel as well.
        is_near = ~is_large & (small > 0) & (small < 0.5 * large)
        shifted = _shifted_drop(np.where(is_near, large, 1.0), np.where(is_near, small, 0.0))
        drop = differentiated_as(drop, np.where(is_near, shifted, drop))
    return gammaln(small) + np.where(is_large, series, drop)


@definition()
def betaln(a: Any, b: Any) -> Any:
    refuse_if(np.any(_is_pole(a) | _is_pole(b)), "`betaln` at a pole of gamma is not supported")
    return log_beta(a, b)


@definition()
def beta(a: Any, b: Any) -> Any:
    value = _beta(stop_gradient(a), stop_gradient(b))
    if derivative_order() == 0:
        return value
    return differentiated_as(value, with_logarithm(value, log_beta(a, b)))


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
    is_negative = x < 0
    return np.where(is_negative, x, -0.0) - np.log1p(np.exp(np.where(is_negative, x, -x)))


@definition()
def logit(p: Any) -> Any:
    centred = 2 * p - 1  # exact near a half, where the quotient would lose digits
    return np.where(np.abs(centred) < 0.5, 2 * np.arctanh(centred), np.log(p / (1 - p)))


@intrinsic
def _gamma_of_any(x: Array) -> Value:
    """SciPy's is several times faster than C's, once the call is paid for."""
    return call(gamma if not x.ndim or has_few_elements(x.type) else _gamma_by_scipy, x)


stand_in_for_ufunc("beta", beta, ["f(vector, -other)"])
stand_in_for_ufunc("betaln", betaln, ["f(30 * vector, other)"])
stand_in_for_ufunc("gamma", _gamma_of_any)
for _name in ("gammaln", "psi", "ndtr"):
    stand_in_for_ufunc(_name, globals()[_name])
for _name in ("erf", "erfc", "expit", "log_expit", "logit", "xlogy", "xlog1py"):
    stand_in_for_ufunc(_name, globals()[_name], widens=False)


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
    return np.asarray((1 if n % 2 else -1) * gamma(n + 1.0) * total)


def _compile_polygamma(n: Value, x: Value) -> Value:
    order: Any = known(n, "the order of `polygamma`")
    call(refuse_if, type(order) is not int or order < 0, "the order must be an int, 0 or more")
    terms = (
        number * math.comb(order + 2 * k - 1, 2 * k - 1) / (2 * k)
        for k, number in enumerate(BERNOULLI, 1)
    )
    return call(_polygamma, order, x, tuple(terms)[::-1])


@definition()
def _peak(x: Any, axis: Any, order: int) -> Any:
    """A shift that keeps exponentials in range. It cancels, so it needs no derivative in theory.

    But derivatives from this `order` on hold `1 - p` for the largest share `p`, which rounds to
    0. With a shift that moves with that term, they hold the sum of the other shares instead.
    """
    return np.max(x if derivative_order() >= order else stop_gradient(x), axis=axis, keepdims=True)


@definition()
def _finite_peak(x: Any, axis: Any, order: int) -> Any:
    peak = _peak(x, axis, order)
    return np.where(np.isfinite(peak), peak, 0)


@definition(samples=["f(matrix)", "f(matrix, axis=0)"])
def softmax(x: Any, axis: Any = None) -> Any:
    values = np.asarray(x)
    weights = np.exp(values - _peak(values, axis, 1))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@definition(samples=["f(matrix)", "f(matrix, axis=0)"])
def log_softmax(x: Any, axis: Any = None) -> Any:
    refuse_if(np.asarray(x).dtype.kind == "b", "`log_softmax` of bools is not supported")
    shifted = np.asarray(x) - _finite_peak(np.asarray(x), axis, 1)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@definition()
def softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


@definition()
def _log_weighted_sum(values: Any, b: Any, axis: Any) -> Any:
    peak = _finite_peak(np.where(b == 0, -np.inf, values), axis, 2)
    # A term without weight counts for nothing, even if it is not finite. Then nor is its slope.
    weights = np.exp(values - peak)
    terms = np.where((b == 0) & ~np.isfinite(weights), power_of_zero(b, 0.5, 0), b * weights)
    # As without weights, the largest terms are kept apart from the rest.
    at_peak = np.sum(np.where(values == peak, stop_gradient(b), 0), axis=axis, keepdims=True)
    unit = np.where((at_peak > 0) & np.isfinite(at_peak), at_peak, 0)
    own = np.where((values == peak) & (unit > 0), stop_gradient(b), 0)
    rest = np.sum(terms - own, axis=axis, keepdims=True)
    is_largest = np.abs(rest) < unit
    divisor = np.where(is_largest, unit, 1)
    apart = np.log(divisor) + np.log1p(rest / divisor)
    result = peak + np.where(is_largest, apart, np.log(unit + rest))
    plain = np.log(np.sum(stop_gradient(b * np.exp(values)), axis=axis, keepdims=True))
    return np.where(
        np.isfinite(result) | (result == plain), result, differentiated_as(plain, result)
    )


@definition()
def _log_sum(values: Any, axis: Any) -> Any:
    peak = _finite_peak(values, axis, 2)
    # The largest terms are kept apart, or else the others would be lost beside their 1.
    is_peak, weights = values == peak, np.exp(values - peak)
    rest = np.sum(np.where(is_peak, weights - 1, weights), axis=axis, keepdims=True)
    count = np.sum(is_peak, axis=axis, keepdims=True)
    logarithm = np.log1p(rest + (count - 1).astype(rest.dtype))
    if derivative_order():  # a limit at a sum of zeros has tiny terms, which -1 would absorb
        logarithm = np.where(count == 0, np.log(np.where(count == 0, rest, 1)), logarithm)
    return peak + logarithm


def _by_scipy(a: Any, b: Any, axis: Any) -> Any:
    return sys.modules[MODULE].logsumexp(a, axis, b, keepdims=True)


@definition(samples=["f(matrix, 1, keepdims=True)", "f(matrix, axis=1, b=line)", "f(number)"])
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    dtype = np.result_type(operand(a), 1.0 if b is None else operand(b), 1.0)
    values = np.atleast_1d(np.asarray(a, dtype))
    refuse_if(values.size == 0, "`logsumexp` of an empty array is not supported")
    if b is None:
        result = _log_sum(values, axis)
        if dtype.kind == "c":  # the principal value
            result.imag -= 2 * np.pi * np.rint(result.imag / (2 * np.pi))
    else:
        refuse_if(dtype.kind == "c", "`b` is not supported in `logsumexp` of complex values")
        weights = np.asarray(b, dtype)
        zeros = np.zeros_like(values * weights)
        result = _log_weighted_sum(values + zeros, weights + zeros, axis)
        if result.ndim > 1:
            result = laid_out_as(model_of(_by_scipy, values, weights, axis=axis), result)
    return result if keepdims else np.sum(result, axis=axis)


rule(_compile_polygamma, samples=["f(1, vector)", "f(0, number)"])(_compile_polygamma)
STAND_INS[MODULE, "polygamma"] = _compile_polygamma
STAND_INS.update({(MODULE, f.__name__): f for f in (softmax, log_softmax, softplus, logsumexp)})
