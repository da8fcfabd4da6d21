"""The densities and masses of the common distributions of `scipy.stats`, with derivatives.

A formula takes a standardised point and the shape parameters, under SciPy's names. It gives the
logarithm, whether the point is in the support, and whether the parameters are valid.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.library.model.examples import ask
from anfir.library.model.limits import refuse_if
from anfir.library.model.registry import STAND_INS, definition, rule
from anfir.library.model.staging import call
from anfir.library.model.values import Known, Value
from anfir.library.scipy.special import betaln, gammaln, xlog1py, xlogy

Formula = Callable[..., tuple[Any, Any, Any]]
_LOG_PI, _LOG_TWO = math.log(math.pi), math.log(2)
_LOG_ROOT_TWO_PI = (_LOG_TWO + _LOG_PI) / 2


@definition()
def _floats(x: Any) -> Any:
    return np.asarray(x, np.float64)


@definition()
def _shape_parameter(x: Any) -> Any:
    refuse_if(np.asarray(x).dtype.kind == "b", "a bool as a shape parameter is not supported")
    return _floats(x)


@definition()
def _evaluate(formula: Formula, as_log: bool, x: Any, shapes: Any, loc: Any, scale: Any) -> Any:
    width = np.asarray(scale)
    z = _floats((np.asarray(x) - np.asarray(loc)) / width)
    value, is_inside, is_valid = formula(z, *shapes)
    value = np.where(is_inside, value - np.log(_floats(width)), -np.inf)
    value = np.where(is_valid & (width > 0) & ~np.isnan(z), value, np.nan)
    result = np.asarray(value if as_log else np.exp(value))
    return np.ascontiguousarray(result) if result.ndim else result[()]


def _family(kind: str, *samples: str) -> Callable[[Formula], Formula]:
    """Register `pdf` or `pmf`, and its logarithm, for the family of the formula's name."""

    def register(formula: Formula) -> Formula:
        point, *shapes = inspect.signature(formula).parameters.values()
        placing = {"loc": Known(0)} | ({"scale": Known(1)} if kind == "pdf" else {})
        optional = (point.replace(name=name, default=value) for name, value in placing.items())
        signature = inspect.Signature([point, *shapes, *optional])

        def stand_in(as_log: bool) -> Callable[..., Value]:
            def compile_it(*args: Value, **kwargs: Value) -> Value:
                given = {"scale": Known(1), **placing} | ask(
                    signature.bind, *args, **kwargs
                ).arguments
                values = tuple(call(_shape_parameter, given[shape.name]) for shape in shapes)
                x, loc, scale = given[point.name], given["loc"], given["scale"]
                return call(_evaluate, formula, as_log, x, values, loc, scale)

            return rule(compile_it, samples=samples)(compile_it)

        name = formula.__name__
        STAND_INS["scipy.stats", f"{name}.{kind}"] = stand_in(False)
        STAND_INS["scipy.stats", f"{name}.log{kind}"] = stand_in(True)
        return definition()(formula)

    return register


@_family("pdf", "f(matrix, df=line + 2, scale=number)")
def t(x: Any, df: Any) -> Any:
    n = np.where(np.isinf(df) | (df <= 0), 1.0, df)
    value = (
        -betaln(_floats(n / 2), _floats(0.5)) - np.log(n) / 2 - (n + 1) / 2 * np.log1p(x * x / n)
    )
    return np.where(np.isinf(df), -(x * x) / 2 - _LOG_ROOT_TWO_PI, value), True, df > 0


@_family("pdf", "f(matrix, number)")
def cauchy(x: Any) -> Any:
    return -_LOG_PI - 2 * np.log(np.hypot(1, x)), True, True


@_family("pdf", "f(matrix, scale=number)")
def laplace(x: Any) -> Any:
    return -np.abs(x) - _LOG_TWO, True, True


@_family("pdf", "f(vector, 0.1, number)")
def uniform(x: Any) -> Any:
    return np.zeros_like(x), (x >= 0) & (x <= 1), True


@_family("pdf", "f(vector, scale=number)")
def expon(x: Any) -> Any:
    return -x, x >= 0, True


@_family("pdf", "f(vector, other + 1, scale=number)")
def gamma(x: Any, a: Any) -> Any:
    return xlogy(a - 1, x) - x - gammaln(a), x >= 0, a > 0


@_family("pdf", "f(vector, other + 1)")
def chi2(x: Any, df: Any) -> Any:
    return xlogy(df / 2 - 1, x) - x / 2 - gammaln(df / 2) - _LOG_TWO * df / 2, x >= 0, df > 0


@_family("pdf", "f(vector, s=number, scale=other)")
def lognorm(x: Any, s: Any) -> Any:
    return -((np.log(x) / s) ** 2) / 2 - np.log(s * x) - _LOG_ROOT_TWO_PI, x > 0, s > 0


@_family("pdf", "f(vector, other, b=number)")
def beta(x: Any, a: Any, b: Any) -> Any:
    area = betaln(np.where(a > 0, a, 1.0), np.where(b > 0, b, 1.0))
    value = xlogy(a - 1, x) + xlog1py(b - 1, -x) - area
    return value, (x >= 0) & (x <= 1), (a > 0) & (b > 0)


@definition()
def _is_count(k: Any) -> Any:
    return (k >= 0) & (k == np.floor(k))


@_family("pmf", "f(indices, vector)")
def poisson(k: Any, mu: Any) -> Any:
    return xlogy(k, mu) - gammaln(k + 1) - mu, _is_count(k), mu >= 0


@_family("pmf", "f(indices, 4, vector)")
def binom(k: Any, n: Any, p: Any) -> Any:
    ways = gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))
    value = ways + xlogy(k, p) + xlog1py(n - k, -p)
    return value, _is_count(k) & (k <= n), _is_count(n) & (p >= 0) & (p <= 1)


@_family("pmf", "f(indices, number, vector)")
def nbinom(k: Any, n: Any, p: Any) -> Any:
    ways = gammaln(n + k) - gammaln(k + 1) - gammaln(n)
    return ways + n * np.log(p) + xlog1py(k, -p), _is_count(k), (n > 0) & (p > 0) & (p <= 1)
