"""Functions of `scipy.special` that SciPy computes, and whose derivatives come from a formula."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import Value
from anfir.library.emit.slopes import differentiated_as, nan_unless, of_terms
from anfir.library.numpy.intrinsics import refuse
from anfir.library.numpy.long_tail import call_pure
from anfir.library.scipy import holomorphic, incomplete, special_slopes
from anfir.library.scipy.special import floats, gamma, gammaln
from anfir.library.scipy.ufuncs import MODULE, twin_of_ufunc
from anfir.ops.transcendental import BERNOULLI, SERIES_START

_gammainc, _gammaincc = of_terms(incomplete.gammainc), of_terms(incomplete.gammaincc)
_betainc, _binom = of_terms(incomplete.betainc), of_terms(special_slopes.binom)
_wofz = of_terms(holomorphic.wofz)
_NEAR = 0.1  # within it of 0, the closed forms of the two ratios would lose their slopes' digits
_exprel_series = of_terms(
    lambda u: 1 + special_slopes.power_series([1 / math.factorial(k) for k in range(2, 14)], u)
)
_log1p_series = of_terms(
    lambda u: 1 + special_slopes.power_series([1 / k for k in range(2, 20)], -u)
)
_ZETA_TERMS = tuple(x / math.factorial(2 * k) for k, x in enumerate(BERNOULLI, 1))


@definition()
def expm1_over(c: Any, x: Any) -> Any:
    """`expm1(c * x) / c`, which is smooth at a `c` of 0."""
    is_near = np.abs(c * x) < _NEAR
    series = x * _exprel_series(np.where(is_near, c * x, 0.0))
    return np.where(is_near, series, np.expm1(c * x) / np.where(is_near, 1.0, c))


@definition()
def log1p_over(c: Any, x: Any) -> Any:
    """`log1p(c * x) / c`, likewise."""
    is_near = np.abs(c * x) < _NEAR
    series = x * _log1p_series(np.where(is_near, c * x, 0.0))
    return np.where(is_near, series, np.log1p(c * x) / np.where(is_near, 1.0, c))


@twin_of_ufunc("f(matrix)")
def exprel(x: Any) -> Any:
    return expm1_over(x, 1.0)


@twin_of_ufunc("f(vector, other - 0.4)")
def boxcox(x: Any, power: Any) -> Any:
    return expm1_over(power, np.log(x))


@twin_of_ufunc("f(vector, other - 0.4)")
def boxcox1p(x: Any, power: Any) -> Any:
    return expm1_over(power, np.log1p(x))


@twin_of_ufunc("f(vector, other - 0.4)")
def inv_boxcox(y: Any, power: Any) -> Any:
    return np.exp(log1p_over(power, y))


@twin_of_ufunc("f(vector, other - 0.4)")
def inv_boxcox1p(y: Any, power: Any) -> Any:
    return np.expm1(log1p_over(power, y))


@twin_of_ufunc("f(number, matrix)")
def huber(delta: Any, r: Any) -> Any:
    size = np.abs(r)
    return nan_unless(delta >= 0, np.where(size <= delta, r * r / 2, delta * (size - delta / 2)))


@twin_of_ufunc("f(number, matrix)")
def pseudo_huber(delta: Any, r: Any) -> Any:
    return nan_unless(delta >= 0, delta * r * r / (np.hypot(delta, r) + delta))


@twin_of_ufunc("f(matrix, number, line)")
def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    """Far from the Gaussian core, the slopes of the closed form by `sigma` cancel."""
    z = x + 1j * gamma
    is_far = (np.hypot(x, gamma) > 40 * sigma) & (sigma >= 0)
    width = np.where(is_far, 1.0, sigma * math.sqrt(2))
    core = _wofz(np.asarray(z / width)).real / width / math.sqrt(math.pi)
    inverse = 1 / np.where(is_far, z, 1.0)
    u = sigma * sigma * inverse * inverse
    series = 1 + u * (1 + 3 * u * (1 + 5 * u * (1 + 7 * u * (1 + 9 * u * (1 + 11 * u)))))
    profile = np.where(is_far, -(inverse * series).imag / math.pi, core)
    return nan_unless((sigma >= 0) & (gamma >= 0), profile)


@twin_of_ufunc("f(other + 1, vector)")
def chdtr(df: Any, x: Any) -> Any:
    return _gammainc(df / 2, x / 2)


@twin_of_ufunc("f(other + 1, vector)")
def chdtrc(df: Any, x: Any) -> Any:
    return _gammaincc(df / 2, x / 2)


@twin_of_ufunc("f(indices, vector)")
def pdtr(k: Any, mean: Any) -> Any:
    return _gammaincc(np.floor(k) + 1, mean)


@twin_of_ufunc("f(indices, vector)")
def pdtrc(k: Any, mean: Any) -> Any:
    return _gammainc(np.floor(k) + 1, mean)


@definition()
def _share_below(a: Any, b: Any, p: Any, q: Any) -> Any:
    """`betainc(a, b, p / (p + q))`, but for a constant. A ratio near 1 would be rounded."""
    is_low = p < q
    sign, first, second = (
        np.where(is_low, 1.0, -1.0),
        np.where(is_low, a, b),
        np.where(is_low, b, a),
    )
    return sign * _betainc(first, second, 1 / (1 + np.where(is_low, q / p, p / q)))


@twin_of_ufunc("f(other + 1, 4.5, vector)")
def fdtr(dfn: Any, dfd: Any, x: Any) -> Any:
    return _share_below(dfn / 2, dfd / 2, dfn * x, dfd)


@twin_of_ufunc("f(other + 1, 4.5, vector)")
def fdtrc(dfn: Any, dfd: Any, x: Any) -> Any:
    return -_share_below(dfn / 2, dfd / 2, dfn * x, dfd)


def _twin_of_function(sample: str) -> Callable[[Any], Any]:
    """`twin_of_ufunc` for a function in Python, of which the twin has the numeric parameters."""

    def register(twin: Any) -> Any:
        def compile_it(*args: Value, **kwargs: Value) -> Value:
            function = getattr(sys.modules[MODULE], twin.__name__)
            if not current.stage.derivative_order:
                return call_pure(function, args, kwargs)
            derivatives = call(twin, *args, **kwargs)
            held = {name: call(stop_gradient, x) for name, x in kwargs.items()}
            value = call_pure(function, [call(stop_gradient, x) for x in args], held)
            return call(_with_derivatives, value, derivatives)

        STAND_INS[MODULE, twin.__name__] = rule(compile_it, samples=[sample])(compile_it)
        return definition()(twin)

    return register


@definition()
def _with_derivatives(value: Any, twin: Any) -> Any:
    given = np.asarray(value)
    if given.dtype.kind != "f":
        refuse("a result that is no float is not supported here")
    result = differentiated_as(given, np.asarray(twin, given.dtype))
    return np.asarray(result) if isinstance(value, np.ndarray) else type(value)(result)


@_twin_of_function("f(vector + 1, other)")
def zeta(x: Any, q: Any = None) -> Any:
    """By the Euler-Maclaurin sum."""
    s, start = floats(x), 1.0 if q is None else floats(q)
    end = start + SERIES_START
    total, rising = end / (s - 1) + 0.5, s / end
    for k, term in enumerate(_ZETA_TERMS):
        total = total + term * rising
        rising = rising * (s + 2 * k + 1) * (s + 2 * k + 2) / (end * end)
    total = total * end**-s
    for k in range(SERIES_START):
        total = total + (start + k) ** -s
    return nan_unless((s > (-1 if q is None else 1)) & (start > 0), total)


@_twin_of_function("f(vector + 3, other)")
def comb(N: Any, k: Any, *, exact: bool = False) -> Any:
    if exact:
        refuse("`exact` is not supported")
    n, taken = floats(N), floats(k)
    return np.where((taken >= 0) & (taken <= n), _binom(n, taken), 0.0)


@_twin_of_function("f(3 * vector)")
def factorial(n: Any, exact: bool = False) -> Any:
    if exact:
        refuse("`exact` is not supported")
    return np.where(floats(n) < 0, 0.0, gamma(floats(n) + 1))


@definition(samples=["f(vector + 1, 3)", "f(number, 2)"])
def multigammaln(a: Any, d: Any) -> Any:
    if np.asarray(d).dtype.kind not in "iu":
        refuse("`multigammaln` is supported for a dimension that is an int")
    if np.any(np.asarray(a) <= (d - 1) / 2):
        raise ValueError("`a` must exceed `(d - 1) / 2`")
    terms = gammaln(floats(a)[..., None] - np.arange(d) / 2)
    total = np.sum(terms, axis=-1) + d * (d - 1) / 4 * math.log(math.pi)
    return total.astype(np.float32) if np.asarray(a).dtype == np.float32 else total


STAND_INS[MODULE, "multigammaln"] = multigammaln
