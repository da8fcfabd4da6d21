"""Statistics of samples. SciPy computes them, and the formulas here give the derivatives."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _stats_py

from anfir.library.abstract.models import converter
from anfir.library.abstract.registry import definition, library_class
from anfir.library.abstract.values import Value
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.intrinsics import intrinsic, refuse
from anfir.library.scipy.stats.values import (
    doubles,
    numbers_from,
    object_from,
    only_under_a_derivative,
    with_twin,
)


@definition()
def _sample(a: Any) -> Any:
    only_under_a_derivative()
    return doubles(a)


@definition()
def _centred(x: Any, axis: Any) -> Any:
    return x - np.mean(x, axis=axis, keepdims=True)


@definition()
def _count(x: Any, axis: Any) -> Any:
    return x.size if axis is None else x.shape[axis]


@definition()
def _standardised_moment(x: Any, order: int, axis: Any) -> Any:
    apart = _centred(x, axis)
    return np.mean(apart**order, axis=axis) / np.mean(apart * apart, axis=axis) ** (order / 2)


@converter(stats.skew)
def _(a: Any, axis: Any = 0, bias: bool = True) -> Any:
    x = _sample(a)
    numbers, n = numbers_from("skew", x, axis, bias), _count(x, axis)
    factor = 1.0 if bias or n <= 2 else np.sqrt(n * (n - 1.0)) / (n - 2.0)
    return with_twin(numbers, factor * _standardised_moment(x, 3, axis))


@converter(stats.kurtosis)
def _(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    x = _sample(a)
    numbers, n = numbers_from("kurtosis", x, axis, fisher, bias), _count(x, axis)
    factor = 1.0 if bias or n <= 3 else (n * n - 1.0) / ((n - 2.0) * (n - 3.0))
    return with_twin(numbers, factor * _standardised_moment(x, 4, axis))


@definition(stats.zscore)
def _(a: Any, axis: Any = 0, ddof: Any = 0) -> Any:
    x = _sample(a)
    numbers = numbers_from("zscore", x, axis, ddof)
    return with_twin(numbers, _centred(x, axis) / np.std(x, axis=axis, ddof=ddof, keepdims=True))


@converter(stats.sem)
def _(a: Any, axis: Any = 0, ddof: Any = 1) -> Any:
    x = _sample(a)
    numbers = numbers_from("sem", x, axis, ddof)
    return with_twin(numbers, np.std(x, axis=axis, ddof=ddof) / np.sqrt(_count(x, axis)))


@converter(stats.gmean)
def _(a: Any, axis: Any = 0) -> Any:
    x = _sample(a)
    return with_twin(numbers_from("gmean", x, axis), np.exp(np.mean(np.log(x), axis=axis)))


@converter(stats.hmean)
def _(a: Any, axis: Any = 0) -> Any:
    x = _sample(a)
    return with_twin(numbers_from("hmean", x, axis), 1 / np.mean(1 / x, axis=axis))


@converter(stats.iqr)
def _(x: Any, axis: Any = None) -> Any:
    a = _sample(x)
    spread = np.percentile(a, 75, axis=axis) - np.percentile(a, 25, axis=axis)
    return with_twin(numbers_from("iqr", a, axis), spread)


@converter(stats.median_abs_deviation)
def _(x: Any, axis: Any = 0, *, scale: Any = 1.0) -> Any:
    a = _sample(x)
    numbers = numbers_from("median_abs_deviation", a, axis, scale=scale)
    spread = np.median(np.abs(a - np.median(a, axis=axis, keepdims=True)), axis=axis)
    return with_twin(numbers, spread / (special.ndtri(0.75) if isinstance(scale, str) else scale))


@converter(stats.trim_mean)
def _(a: Any, proportiontocut: Any, axis: Any = 0) -> Any:
    x = _sample(a)
    numbers = numbers_from("trim_mean", x, proportiontocut, axis)
    rows = np.sort(x.ravel() if axis is None else np.moveaxis(x, axis, 0), axis=0)
    cut = int(proportiontocut * len(rows))
    return with_twin(numbers, np.mean(rows[cut : len(rows) - cut], axis=0))


@converter(stats.entropy)
def _(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    p, q = _sample(pk), None if qk is None else doubles(qk)
    numbers = numbers_from("entropy", p, q, base, axis=axis)
    if q is None:
        terms = special.entr(p / np.sum(p, axis=axis, keepdims=True))
    else:
        p, q = np.broadcast_arrays(p, q)
        p, q = p / np.sum(p, axis=axis, keepdims=True), q / np.sum(q, axis=axis, keepdims=True)
        terms = special.xlogy(p, p) - special.xlogy(p, q)
    return with_twin(numbers, np.sum(terms, axis=axis) / (1.0 if base is None else np.log(base)))


@library_class(_stats_py.PearsonRResult)
class Correlation:
    def __init__(self, real: Any, statistic: Any, pvalue: Any) -> None:
        self.real_ = real
        self.statistic = statistic
        self.pvalue = pvalue

    def other_attribute(self, name: str) -> Any:
        if name != "correlation":
            raise AttributeError(name)
        return self.statistic

    def __getitem__(self, index: Any) -> Any:
        return (self.statistic, self.pvalue)[index]

    def __iter__(self) -> Any:
        return iter((self.statistic, self.pvalue))

    @staticmethod
    def rebuild(real: Any, *_: Any) -> Any:
        return real


@library_class(type(stats.linregress([0, 1, 2], [0, 1, 3])))
class Regression:
    def __init__(self, real: Any, items: Any, intercept_stderr: Any) -> None:
        self.real_ = real
        self.items_ = items
        self.slope, self.intercept, self.rvalue, self.pvalue, self.stderr = items
        self.intercept_stderr = intercept_stderr

    def __getitem__(self, index: Any) -> Any:
        return self.items_[index]

    def __iter__(self) -> Any:
        return iter(self.items_)

    @staticmethod
    def rebuild(real: Any, *_: Any) -> Any:
        return real


def _numbers(result: Any) -> Any:
    more = [result.intercept_stderr] if hasattr(result, "intercept_stderr") else []
    return np.array([*result, *more], np.float64)


@intrinsic
def numbers_of(result: Value) -> Value:
    return python_call(_numbers, [result], like=np.zeros(1), acts=False)


@definition()
def _line(x: Any, y: Any) -> Any:
    """What `linregress` gives. The errors come from the residuals, which keep their digits."""
    if x.ndim != 1 or y.ndim != 1:
        refuse("this function of `scipy.stats` is supported for vectors")
    u, v, degrees = _centred(x, 0), _centred(y, 0), np.float64(len(x) - 2)
    slope = (u @ v) / (u @ u)
    error = np.sqrt(np.sum((v - slope * u) ** 2) / (u @ u) / degrees)
    r, chance = (
        (u @ v) / np.sqrt((u @ u) * (v @ v)),
        2 * special.stdtr(degrees, -abs(slope / error)),
    )
    return slope, y.mean() - slope * x.mean(), r, chance, error, error * np.sqrt(np.mean(x * x))


@converter(stats.pearsonr)
def _(x: Any, y: Any) -> Any:
    a, b = _sample(x), doubles(y)
    real = object_from("pearsonr", a, b)
    numbers, twins = numbers_of(real), _line(a, b)
    return Correlation(real, with_twin(numbers[:1], twins[2]), with_twin(numbers[1:], twins[3]))


@converter(stats.linregress)
def _(x: Any, y: Any) -> Any:
    a, b = _sample(x), doubles(y)
    real = object_from("linregress", a, b)
    numbers, twins = numbers_of(real), _line(a, b)
    items: Any = ()
    for k in (0, 1, 2, 3, 4, 5):
        items = (*items, with_twin(numbers[k : k + 1], twins[k]))
    return Regression(real, items[:5], items[5])
