"""Polynomials, as arrays of coefficients from the highest power down."""

import functools
from typing import Any

import numpy as np

from anfir.library.model.limits import refuse_if
from anfir.library.model.registry import definition
from anfir.library.model.staging import call
from anfir.library.numpy.complex_calls import complex_rule
from anfir.library.numpy.intrinsics import refuse


@definition(np.polyval, samples=["f(vector, matrix)", "f(line, number)"])
def _polyval(p: Any, x: Any) -> Any:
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
        power = power * x
    return table


@definition()
def _coefficients(p: Any) -> Any:
    p = np.asarray(p)
    if p.ndim > 1:
        refuse("the coefficients of a polynomial must have one dimension")
    return p if p.ndim else p[None]


@definition(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = np.asarray(p)
    for _ in range(int(m)):
        powers = np.arange(len(p) - 1, 0, -1)
        p = p[:-1] * powers
    return p


@definition(np.polyint)
def _polyint(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p = np.asarray(p)
    for _ in range(int(m)):
        p = np.concatenate((p / np.arange(len(p), 0, -1), np.zeros(1)))
    return p


@definition()
def _padded(p: Any, length: int) -> Any:
    return np.concatenate((np.zeros(max(length - len(p), 0), p.dtype), p))


@definition(np.polyadd, samples=["f(vector, line)", "f(line, [number])"])
def _polyadd(a1: Any, a2: Any) -> Any:
    p, q = _coefficients(a1), _coefficients(a2)
    return _padded(p, len(q)) + _padded(q, len(p))


@definition(np.polymul, samples=["f(vector, line)", "f([0, 0, number], vector)"])
def _polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@definition()
def _without_leading_zeros(given: Any) -> Any:
    p = _coefficients(given)
    used = np.flatnonzero(p)
    return p[used[0] :].copy() if len(used) else np.zeros(1, p.dtype)


@definition(np.polysub, samples=["f(vector, line)", "f(line, [number])"])
def _polysub(a1: Any, a2: Any) -> Any:
    p, q = _coefficients(a1), _coefficients(a2)
    return _padded(p, len(q)) - _padded(q, len(p))


@definition()
def _least_squares(columns: Any, target: Any) -> Any:
    """By modified Gram-Schmidt, which is stable when the target is reduced with the columns."""
    count = len(columns)
    basis, rest = columns.copy(), target.copy()
    triangle, solution = np.zeros((count, count)), np.zeros(count)
    for k in range(count):
        length = np.sqrt(np.sum(basis[k] * basis[k]))
        is_sound = length > 1e-6 * np.sqrt(np.sum(columns[k] * columns[k]))
        refuse_if(not is_sound, "a poorly conditioned `polyfit` is not supported")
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


@definition(np.polyfit, samples=["f(rising, other, 1)", "f(rising, other, 1, w=vector)"])
def _polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if y.ndim == 2 or x.dtype.itemsize < 8:
        refuse("`polyfit` is supported for one series, with `x` in float64 or ints")
    if x.ndim != 1 or x.size == 0 or y.shape != x.shape:
        raise TypeError("expected x and y to be non-empty vectors of the same length")
    columns, target = np.vander(x, int(deg) + 1).T, y.astype(np.float64)
    if w is not None:
        if np.shape(w) != x.shape:
            raise TypeError("expected w and y to have the same length")
        columns, target = columns * np.asarray(w), target * np.asarray(w)
    return _least_squares(columns, target)


complex_rule(np.polyval)(functools.partial(call, _polyval))
