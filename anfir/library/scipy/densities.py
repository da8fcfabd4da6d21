"""The densities and masses of the common distributions of `scipy.stats`, with derivatives.

A formula takes a standardised point and the shape parameters, under SciPy's names. It gives the
logarithm, whether the point is in the support, and whether the parameters are valid. Where the
exponential of that would lose digits or derivatives, the family has a `plain` formula too.
"""

import importlib
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.examples import ask
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value
from anfir.library.emit.slopes import (
    derivative_order,
    differentiated_as,
    nan_unless,
    of_terms,
    with_logarithm,
)
from anfir.library.scipy import gamma_terms
from anfir.library.scipy.special import floats, log_beta, xlog1py, xlogy

Formula = Callable[..., tuple[Any, Any, Any]]
_LOG_PI, _LOG_TWO = math.log(math.pi), math.log(2)
_LOG_ROOT_TWO_PI = (_LOG_TWO + _LOG_PI) / 2
_LARGEST_EXPONENT = 700.0  # whose exponential is finite
_LAPLACE_UNDERFLOW = 1074 * _LOG_TWO - math.log(1.5)  # beyond it, the density rounds to 0
_MANY_DEGREES = 100.0

_gamma_density = of_terms(gamma_terms.gamma_density)
_log_gamma_density = of_terms(gamma_terms.log_gamma_density)
_edge_factor = of_terms(gamma_terms.edge_factor)
_log_beside_edge = of_terms(gamma_terms.log_beside_edge)
_exponent_beside_edge = of_terms(gamma_terms.exponent_beside_edge)


@definition()
def _shape_parameter(x: Any) -> Any:
    refuse_if(np.asarray(x).dtype.kind == "b", "a bool as a shape parameter is not supported")
    return floats(x)


@definition()
def _evaluate(
    formula: Formula, plain: Any, as_log: bool, x: Any, shapes: Any, loc: Any, scale: Any
) -> Any:
    width = np.asarray(scale)
    z = floats((np.asarray(x) - np.asarray(loc)) / width)
    logarithm, is_inside, is_valid = formula(z, *shapes)
    is_valid = is_valid & (width > 0) & ~np.isnan(z)
    if as_log:
        value = np.where(is_inside, logarithm - np.log(floats(width)), -np.inf)
    else:
        density = np.exp(logarithm) if plain is None else plain(is_inside & is_valid, z, *shapes)
        value = np.where(is_inside, density, 0.0) / width
    result = np.asarray(nan_unless(is_valid, value))
    return np.ascontiguousarray(result) if result.ndim else result[()]


def _family(
    kind: str, *samples: str, plain: Callable[..., Any] | None = None
) -> Callable[[Formula], Formula]:
    """Register `pdf` or `pmf`, and its logarithm, for the family of the formula's name."""

    def register(formula: Formula) -> Formula:
        point, *shapes = inspect.signature(formula).parameters.values()
        placing = {"loc": Known(0)} | ({"scale": Known(1)} if kind == "pdf" else {})
        optional = (point.replace(name=name, default=value) for name, value in placing.items())
        signature = inspect.Signature([point, *shapes, *optional])

        def stand_in(as_log: bool, plain: Callable[..., Any] | None) -> Callable[..., Value]:
            def compile_it(*args: Value, **kwargs: Value) -> Value:
                given = {"scale": Known(1), **placing} | ask(
                    signature.bind, *args, **kwargs
                ).arguments
                values = tuple(call(_shape_parameter, given[shape.name]) for shape in shapes)
                x, loc, scale = given[point.name], given["loc"], given["scale"]
                return call(_evaluate, formula, plain, as_log, x, values, loc, scale)

            return rule(compile_it, samples=samples)(compile_it)

        name = formula.__name__
        STAND_INS["scipy.stats", f"{name}.{kind}"] = stand_in(False, plain)
        STAND_INS["scipy.stats", f"{name}.log{kind}"] = stand_in(True, None)
        return definition()(formula)

    return register


def _by_scipy(family: str, kind: str) -> Callable[..., Any]:
    """The family's own routine for standardised, valid arguments. It has no derivative."""

    def evaluate(*operands: Any) -> Any:
        routine = operator.attrgetter(f"{family}._{kind}")(importlib.import_module("scipy.stats"))
        return routine(*operands)

    return of_terms(ops.Elementwise(f"stats_{family}_{kind}", evaluate, None, costly=True))


_beta_pdf, _binom_pmf = _by_scipy("beta", "pdf"), _by_scipy("binom", "pmf")
_nbinom_pmf = _by_scipy("nbinom", "pmf")


@definition()
def _called(routine: Any, is_used: Any, x: Any, a: Any, b: Any) -> Any:
    x, a, b = stop_gradient((x, a, b))
    return routine(np.where(is_used, x, 1.0), np.where(is_used, a, 1.0), np.where(is_used, b, 1.0))


@definition()
def _with_beta_slopes(value: Any, constant: Any, p: Any, i: Any, j: Any) -> Any:
    """`value`, with the derivatives of `exp(constant) * p**i * (1 - p)**j`."""
    if derivative_order() == 0:
        return value
    q = 1 - p
    factor = _edge_factor(i, p) * _edge_factor(j, q)
    log_of_q = xlog1py(_exponent_beside_edge(j, q), np.where(q == 0, 0.0, -p))
    rest = constant + _log_beside_edge(i, p) + log_of_q
    # For large exponents, the value is more accurate than the exponential of the logarithm.
    is_whole = (factor == 1) & (value > 0)
    size = np.where(is_whole, value, np.exp(np.minimum(rest, _LARGEST_EXPONENT)))
    return differentiated_as(value, factor * with_logarithm(size, rest))


@definition()
def _log1p_over(u: Any) -> Any:
    """`log1p(u) / u` for a small `u`."""
    total = 0.0
    for k in (9, 8, 7, 6, 5, 4, 3, 2, 1):
        total = 1 / k - u * total
    return total


@_family("pdf", "f(matrix, df=line + 2, scale=number)")
def t(x: Any, df: Any) -> Any:
    # With many degrees of freedom, series in 1 / df keep the digits of the derivative by it.
    has_many = df > _MANY_DEGREES
    few, w = np.where(has_many | (df <= 0), 1.0, df), 1 / np.where(has_many, df, np.inf)
    series = w * (w * w * (1 / 24 + w * w * (17 / 112 * w * w - 1 / 20)) - 1 / 4)
    constant = -log_beta(floats(few / 2), floats(0.5)) - np.log(few) / 2
    u = np.where(df == np.inf, 0.0, x * x / df)
    is_near = has_many & (u < 1 / _MANY_DEGREES)
    near = x * x * (1 + w) * _log1p_over(np.where(is_near, u, 0.0))
    decay = np.where(is_near, near, (df + 1) * np.log1p(u)) / 2
    return np.where(has_many, series - _LOG_ROOT_TWO_PI, constant) - decay, True, df > 0


@definition()
def _cauchy(is_used: Any, x: Any) -> Any:
    inverse = 1 / np.hypot(1, x)
    return inverse * inverse / np.pi


@_family("pdf", "f(matrix, number)", plain=_cauchy)
def cauchy(x: Any) -> Any:
    return -_LOG_PI - 2 * np.log(np.hypot(1, x)), True, True


@definition()
def _laplace(is_used: Any, x: Any) -> Any:
    return np.exp(-np.abs(x)) / 2


@_family("pdf", "f(matrix, scale=number)", plain=_laplace)
def laplace(x: Any) -> Any:
    """SciPy takes the logarithm of the density, even where that has underflowed."""
    offset = np.where(np.abs(x) > _LAPLACE_UNDERFLOW, np.inf, _LOG_TWO)
    return -np.abs(x) - offset, True, True


@_family("pdf", "f(vector, 0.1, number)")
def uniform(x: Any) -> Any:
    return np.zeros_like(x), (x >= 0) & (x <= 1), True


@_family("pdf", "f(vector, scale=number)")
def expon(x: Any) -> Any:
    return -x, x >= 0, True


@definition()
def _gamma(is_used: Any, x: Any, a: Any) -> Any:
    return _gamma_density(a, x)


@_family("pdf", "f(vector, other + 1, scale=number)", plain=_gamma)
def gamma(x: Any, a: Any) -> Any:
    return _log_gamma_density(a, x), x >= 0, a > 0


@definition()
def _chi2(is_used: Any, x: Any, df: Any) -> Any:
    return _gamma_density(df / 2, x / 2) / 2


@_family("pdf", "f(vector, other + 1)", plain=_chi2)
def chi2(x: Any, df: Any) -> Any:
    is_valid = (df > 0) & ((df < np.inf) | (x < 1))  # elsewhere SciPy's formula gives NaN
    return _log_gamma_density(df / 2, x / 2) - _LOG_TWO, x >= 0, is_valid


@_family("pdf", "f(vector, s=number, scale=other)")
def lognorm(x: Any, s: Any) -> Any:
    value = -((np.log(x) / s) ** 2) / 2 - np.log(s * x) - _LOG_ROOT_TWO_PI
    return value, (x > 0) & (x < np.inf), s > 0


@definition()
def _beta(is_used: Any, x: Any, a: Any, b: Any) -> Any:
    value = _called(_beta_pdf, is_used, x, a, b)
    return _with_beta_slopes(value, -log_beta(a, b), x, a - 1, b - 1)


@_family("pdf", "f(vector, other, b=number)", plain=_beta)
def beta(x: Any, a: Any, b: Any) -> Any:
    value = xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b)
    return value, (x >= 0) & (x <= 1), (a > 0) & (b > 0)


@definition()
def _is_count(k: Any) -> Any:
    return (k >= 0) & (k == np.floor(k))


@definition()
def _poisson(is_used: Any, k: Any, mu: Any) -> Any:
    return _gamma_density(k + 1, mu)


@_family("pmf", "f(indices, vector)", plain=_poisson)
def poisson(k: Any, mu: Any) -> Any:
    return _log_gamma_density(k + 1, mu), _is_count(k), mu >= 0


@definition()
def _log_ways(k: Any, others: Any) -> Any:
    """The binomial coefficient, of whole numbers."""
    value = -log_beta(floats(k + 1), floats(others + 1)) - np.log(k + others + 1)
    return np.where((k == 0) | (others == 0), 0.0, value)


@definition()
def _binom(is_used: Any, k: Any, n: Any, p: Any) -> Any:
    value = np.minimum(_called(_binom_pmf, is_used, k, n, p), 1.0)
    return _with_beta_slopes(value, _log_ways(k, n - k), p, k, n - k)


@_family("pmf", "f(indices, 4, vector)", plain=_binom)
def binom(k: Any, n: Any, p: Any) -> Any:
    value = _log_ways(k, n - k) + xlogy(k, p) + xlog1py(n - k, -p)
    return value, _is_count(k) & (k <= n), _is_count(n) & (p >= 0) & (p <= 1)


@definition()
def _log_rising(k: Any, n: Any) -> Any:
    """`n * (n + 1) * ... * (n + k - 1) / k!`."""
    return np.where(k == 0, 0.0, -log_beta(floats(k + 1), n) - np.log(k + n))


@definition()
def _nbinom(is_used: Any, k: Any, n: Any, p: Any) -> Any:
    value = np.minimum(_called(_nbinom_pmf, is_used, k, n, p), 1.0)
    return _with_beta_slopes(value, _log_rising(k, n), p, n, k)


@_family("pmf", "f(indices, number, vector)", plain=_nbinom)
def nbinom(k: Any, n: Any, p: Any) -> Any:
    value = _log_rising(k, n) + n * np.log(p) + xlog1py(k, -p)
    return value, _is_count(k), (n > 0) & (p > 0) & (p <= 1)
