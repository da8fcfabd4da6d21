"""Polynomials, as arrays of coefficients from the highest power down."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value
from anfir.library.numpy.intrinsics import refuse
from anfir.library.numpy.leading_zeros import (
    is_differentiated,
    long_form,
    with_long_form,
    zero_for_dropped,
)
from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.python.classes import nominal_type


@rule(np.polyval, samples=["f(vector, matrix)", "f(line, number)"])
def _polyval(p: Value, x: Value) -> Value:
    return call(p, x) if nominal_type(p) is np.poly1d else call(_horner, long_form(p), x)


@definition()
def _horner(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    refuse_if(len(p) == 0, "a polynomial without coefficients is not supported")
    total = np.zeros_like(x) * x + p[0]
    for coefficient in p[1:]:
        total = total * x + coefficient
    return total


@definition(np.vander, samples=["f(vector, 4, increasing=True)"])
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count = len(x) if N is None else N
    table = np.empty((len(x), count), np.result_type(x.dtype, np.int64))
    power = np.ones(len(x), table.dtype)
    for k in range(count):
        table[:, k if increasing else count - 1 - k] = power
        power = power * x if k else x.astype(table.dtype)  # a factor 1 would spoil a complex inf
    return table


@definition()
def _coefficients(p: Any) -> Any:
    p = np.asarray(p)
    if p.ndim > 1:
        refuse("the coefficients of a polynomial must have one dimension")
    return p if p.ndim else p[None]


@rule(np.polyder)
def _polyder(p: Value, m: Value = Known(1)) -> Value:
    if nominal_type(p) is np.poly1d:
        return call(call(getattr, p, "deriv"), m)
    is_copy = isinstance(m, Known) and m.value != 0  # of order 0 it is `p` itself
    return with_long_form(_derivative, p, m) if is_copy else call(_derivative, p, m)


@definition()
def _derivative(p: Any, m: int) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in range(int(m)):
        powers = np.arange(len(p) - 1, 0, -1)
        p = p[:-1] * powers
    return p


@rule(np.polyint)
def _polyint(p: Value, m: Value = Known(1)) -> Value:
    if nominal_type(p) is np.poly1d:
        return call(call(getattr, p, "integ"), m)
    is_copy = isinstance(m, Known) and m.value != 0
    return with_long_form(_integral, p, m) if is_copy else call(_integral, p, m)


@definition()
def _integral(p: Any, m: int) -> Any:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p = np.asarray(p)
    for _ in range(int(m)):
        p = np.concatenate((p / np.arange(len(p), 0, -1), np.zeros(1)))
    return p


@definition()
def _padded(p: Any, length: int) -> Any:
    return p if len(p) >= length else np.concatenate((np.zeros(length - len(p), p.dtype), p))


@rule(np.polyadd, samples=["f(vector, line)", "f(line, [number])"])
def _polyadd(a1: Value, a2: Value) -> Value:
    return with_long_form(_sum, a1, a2)


@definition()
def _sum(a1: Any, a2: Any) -> Any:
    p, q = _coefficients(a1), _coefficients(a2)
    return _padded(p, len(q)) + _padded(q, len(p))


@rule(np.polymul, samples=["f(vector, line)", "f([0, 0, number], vector)"])
def _polymul(a1: Value, a2: Value) -> Value:
    return with_long_form(_product, a1, a2, for_long=_long_product)


@definition()
def _product(a1: Any, a2: Any) -> Any:
    (p, first), (q, second) = without_leading_zeros(a1), without_leading_zeros(a2)
    product = np.convolve(p, q)
    return product - first - second if is_differentiated(product) else product


@definition()
def _long_product(a1: Any, a2: Any) -> Any:
    p, q = _coefficients(a1), _coefficients(a2)
    if len(p) and len(q) and np.all(np.isfinite(p)) and np.all(np.isfinite(q)):
        return np.convolve(p, q)
    return _product(p, q)


@definition()
def without_leading_zeros(given: Any) -> Any:
    """Also a zero that stands for them in a derivative."""
    p = _coefficients(given)
    used = np.flatnonzero(p)
    count, zero = used[0] if len(used) else max(len(p) - 1, 0), p.dtype.type(0)
    if is_differentiated(p) and count:
        zero = zero_for_dropped(p[:count])
    return _padded(p[count:], 1).copy(), zero


@rule(np.polysub, samples=["f(vector, line)", "f(line, [number])"])
def _polysub(a1: Value, a2: Value) -> Value:
    return with_long_form(_difference, a1, a2)


@definition()
def _difference(a1: Any, a2: Any) -> Any:
    p, q = _coefficients(a1), _coefficients(a2)
    return _padded(p, len(q)) - _padded(q, len(p))


@definition()
def _well_conditioned_fit(columns: Any, target: Any) -> Any:
    """By modified Gram-Schmidt, which is stable when the target is reduced with the columns.

    It is NaN unless the columns are so far from dependent that NumPy would drop none.
    """
    count = len(columns)
    basis, rest = columns.copy(), target.copy()
    triangle, solution = np.zeros((count, count)), np.zeros(count)
    volume = 1.0  # of the normalised columns. Their least singular value exceeds half of it
    for k in range(count):
        length = np.sqrt(np.sum(basis[k] * basis[k]))
        volume *= length / np.sqrt(np.sum(columns[k] * columns[k]))
        if not (volume > max(1e-9, len(target) * 1e-14) and length > 1e-140):
            return np.full(count, np.nan)
        unit = basis[k] / length
        triangle[k, k], solution[k] = length, np.sum(unit * rest)
        rest -= solution[k] * unit
        for j in range(k + 1, count):
            triangle[k, j] = np.sum(unit * basis[j])
            basis[j] -= triangle[k, j] * unit
    for k in range(count - 1, -1, -1):
        known = np.sum(triangle[k, k + 1 :] * solution[k + 1 :])
        solution[k] = (solution[k] - known) / triangle[k, k]
    return solution


@definition()
def _any_fit(table: Any, targets: Any, rcond: float) -> Any:
    """As NumPy fits: by `lstsq` on columns of unit length, for each column of the targets."""
    lengths = np.sqrt(np.sum(table * table, axis=0))
    return by_routine("polyfit", table / lengths, targets, rcond)[0] / lengths[:, None]


@definition()
def _fit_with_covariance(table: Any, targets: Any, rcond: float, is_scaled: bool) -> Any:
    """The covariance has a last axis for the targets, of extent 1 unless it is scaled."""
    lengths = np.sqrt(np.sum(table * table, axis=0))
    columns, (count, terms) = table / lengths, table.shape
    found, misfits, rank, _ = np.linalg.lstsq(columns, targets, rcond)
    refuse_if(rank < terms, "the covariance of a poorly conditioned fit is not supported")
    spread = (np.linalg.inv(columns.T @ columns) / np.outer(lengths, lengths))[:, :, None]
    if not is_scaled:
        return found / lengths[:, None], spread
    if count <= terms:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    return found / lengths[:, None], spread * (misfits / (count - terms))


@definition(
    np.polyfit,
    samples=["f(rising, other, 1)", "f(rising, other, 1, w=vector)", "f(rising, matrix, 1)"],
)
def _polyfit(x: Any, y: Any, deg: int, *, w: Any = None, cov: Any = False) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or x.size == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError("expected x and y to be non-empty vectors of the same length")
    table, targets = np.vander(x, int(deg) + 1), y if y.ndim == 2 else y[:, None]
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected w and y to have the same length")
        weights = (np.asarray(w) + 0.0)[:, None]
        table, targets = table * weights, (targets * weights).astype(y.dtype)
    dtype, rcond = np.result_type(table, targets), float(len(x) * np.finfo(x.dtype).eps)
    table, targets = np.asarray(table, dtype), targets.astype(dtype)
    if fixed(cov, "`cov`"):
        refuse_if(dtype != np.float64, "the covariance of a fit is supported for float64")
        found, spread = _fit_with_covariance(table, targets, rcond, cov != "unscaled")
        return (found[:, 0].copy(), spread[..., 0].copy()) if y.ndim == 1 else (found, spread)
    if y.ndim == 2:
        return _any_fit(table, targets, rcond)
    if x.dtype == np.float64 and dtype == np.float64:
        found = _well_conditioned_fit(table.T, targets[:, 0])
        if np.all(np.isfinite(found)):
            return found
    return _any_fit(table, targets, rcond)[:, 0].copy()
