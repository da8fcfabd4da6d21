"""Our own private methods, where SciPy's would not do. See Note [Twins of distributions].

Each takes the family, a standardised point inside the support, and valid shapes.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import special
from scipy.stats import _continuous_distns

from anfir.library.abstract.registry import definition
from anfir.library.scipy.distributions import FORMULAS
from anfir.library.scipy.special_twins import expm1_over, log1p_over

F = TypeVar("F", bound=Callable[..., Any])
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

# Within a radius of these shapes, SciPy switches to a limit or loses the digits of a slope.
NO_SLOPE_NEAR = {
    "kappa4": ((0.0, 1e-4),),
    "ncx2": ((0.0, 0.0),),
    "pearson3": ((0.0, 1e-2),),
    "trapezoid.stats": ((0.0, 0.0), (1.0, 0.0)),
    "triang": ((0.0, 0.0), (1.0, 0.0)),
    "genextreme.stats": ((0.0, 1e-2),),
}


def _formula(*methods: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for method in methods:
            family, _, name = method.partition(".")
            FORMULAS[family, name] = function
        return definition()(function)

    return register


@definition()
def _either(condition: Any, args: Any, first: Any, second: Any, fill: Any) -> Any:
    """Each side gets NaN for the other's elements, so that it has no say in their derivatives."""
    taken: Any = ()
    others: Any = ()
    for x in args if isinstance(args, tuple | list) else (args,):
        is_float = np.asarray(x).dtype.kind == "f"
        taken = (*taken, np.where(condition, x, np.nan) if is_float else x)
        others = (*others, np.where(condition, np.nan, x) if is_float else x)
    return np.where(condition, first(*taken), fill if second is None else second(*others))


if hasattr(_continuous_distns, "xpx"):

    @definition(_continuous_distns.xpx.apply_where)
    def _apply_where(cond: Any, args: Any, f1: Any, f2: Any = None, fill_value: Any = None) -> Any:
        return _either(cond, args, f1, f2, fill_value)

else:

    @definition(_continuous_distns._lazywhere)
    def _lazywhere(cond: Any, arrays: Any, f: Any, fillvalue: Any = None, f2: Any = None) -> Any:
        return _either(cond, arrays, f, f2, fillvalue)


@definition(_continuous_distns._lazyselect)
def _lazyselect(condlist: Any, choicelist: Any, arrays: Any, default: Any = 0) -> Any:
    result = default
    for condition, choice in zip(condlist, choicelist):  # noqa: B905
        result = _either(condition, arrays, choice, None, result)
    return result


@_formula("genextreme._loglogcdf")
def _(family: Any, x: Any, c: Any) -> Any:
    return log1p_over(c, -x)


@_formula("genextreme._logpdf")
def _(family: Any, x: Any, c: Any) -> Any:
    logarithm = log1p_over(c, -x)
    return (1 - c) * logarithm - np.exp(logarithm)


@_formula("genpareto._logsf")
def _(family: Any, x: Any, c: Any) -> Any:
    return -log1p_over(c, x)


@_formula("genpareto._logpdf")
def _(family: Any, x: Any, c: Any) -> Any:
    return -(1 + c) * log1p_over(c, x)


@_formula("skewnorm._logpdf")
def _(family: Any, x: Any, a: Any) -> Any:
    return special.log_ndtr(a * x) - x * x / 2 + (math.log(2) - _LOG_ROOT_TWO_PI)


@_formula("skewnorm._pdf", "ncx2._pdf")
def _(family: Any, x: Any, *shapes: Any) -> Any:
    return np.exp(family._logpdf(x, *shapes))


@_formula("skewnorm._cdf")
def _(family: Any, x: Any, a: Any) -> Any:
    return special.ndtr(x) - 2 * special.owens_t(x, a)


@definition()
def _log_normal_mass(a: Any, b: Any) -> Any:
    """Between two bounds, mirrored so that the lower one is in the left tail."""
    is_mirrored = a > -b
    low, high = np.where(is_mirrored, -b, a), np.where(is_mirrored, -a, b)
    is_open, is_whole = low == -np.inf, high == np.inf
    upper = np.where(is_whole, 0.0, special.log_ndtr(np.where(is_whole, 0.0, high)))
    gap = special.log_ndtr(np.where(is_open, np.nan, low)) - upper
    return upper + np.where(is_open, 0.0, np.log(-np.expm1(gap)))


@_formula("truncnorm._logpdf")
def _truncated_log_density(family: Any, x: Any, a: Any, b: Any) -> Any:
    return -x * x / 2 - _LOG_ROOT_TWO_PI - _log_normal_mass(a, b)


@_formula("truncnorm._logcdf")
def _truncated_log_share(family: Any, x: Any, a: Any, b: Any) -> Any:
    whole = _log_normal_mass(a, b)
    below, above = _log_normal_mass(a, x) - whole, _log_normal_mass(x, b) - whole
    return np.where(below < above, below, np.log1p(-np.exp(above)))


@_formula("truncnorm._logsf")
def _(family: Any, x: Any, a: Any, b: Any) -> Any:
    return _truncated_log_share(family, -x, -b, -a)


@_formula("truncnorm._stats")
def _(family: Any, a: Any, b: Any, moments: Any) -> Any:
    low, high = np.where(np.isinf(a), 0.0, a), np.where(np.isinf(b), 0.0, b)
    at_low = np.where(np.isinf(a), 0.0, np.exp(_truncated_log_density(family, low, a, b)))
    at_high = np.where(np.isinf(b), 0.0, np.exp(_truncated_log_density(family, high, a, b)))
    mean = at_low - at_high
    return mean, 1 + (low - mean) * at_low - (high - mean) * at_high


@_formula("binom._cdf")
def _(family: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(k + 1, n - k, p)


@_formula("binom._sf")
def _(family: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betainc(k + 1, n - k, p)


@_formula("nbinom._cdf")
def _(family: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betainc(n, k + 1, p)


@_formula("nbinom._sf")
def _(family: Any, k: Any, n: Any, p: Any) -> Any:
    return special.betaincc(n, k + 1, p)


@_formula("nbinom._stats")
def _(family: Any, n: Any, p: Any) -> Any:
    return n * (1 - p) / p, n * (1 - p) / (p * p)


@_formula("skellam._pmf")
def _(family: Any, k: Any, mu1: Any, mu2: Any) -> Any:
    first, second = np.sqrt(mu1), np.sqrt(mu2)
    scaled = special.ive(np.abs(k), 2 * first * second)
    return scaled * np.exp(k * np.log(first / second) - (first - second) ** 2)


@_formula("powerlaw._support_mask")
def _(family: Any, x: Any, a: Any) -> Any:
    return ((x > 0) | ((x == 0) & (a >= 1))) & (x <= 1)


@_formula("pareto._stats")
def _pareto_moments(family: Any, b: Any, moments: Any) -> Any:
    return b / (b - 1), b / ((b - 1) ** 2 * (b - 2))


@_formula("lomax._stats")
def _(family: Any, c: Any) -> Any:
    return 1 / (c - 1), _pareto_moments(family, c, "mv")[1]


@_formula("truncpareto._logpdf")
def _(family: Any, x: Any, b: Any, c: Any) -> Any:
    return -(b + 1) * np.log(x) - np.log(expm1_over(-b, np.log(c)))


@_formula("truncpareto._cdf")
def _(family: Any, x: Any, b: Any, c: Any) -> Any:
    return expm1_over(-b, np.log(x)) / expm1_over(-b, np.log(c))


@_formula("truncpareto._sf")
def _(family: Any, x: Any, b: Any, c: Any) -> Any:
    return x**-b * expm1_over(-b, np.log(c / x)) / expm1_over(-b, np.log(c))


@_formula("geninvgauss._logpdf")
def _(family: Any, x: Any, p: Any, b: Any) -> Any:
    return (p - 1) * np.log(x) - b * (x - 1) ** 2 / (2 * x) - np.log(2 * special.kve(p, b))
