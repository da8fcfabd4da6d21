"""`PPoly` and its subclasses: a polynomial on each interval, from the highest power down."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition
from anfir.library.emit.slopes import nan_unless
from anfir.library.numpy.intrinsics import refuse
from anfir.library.python.models import another
from anfir.library.python.unrolled import folded
from anfir.library.scipy.interpolate.borrowed import as_roots, from_scipy
from anfir.library.scipy.interpolate.points import (
    as_floats,
    as_points,
    finished,
    intervals,
    padded,
    periodic_integral,
    stored_as,
    wrapped,
)


@definition()
def _falling_factorial(n: Any, count: int) -> Any:
    return folded(count, lambda product, k: product * (n - k), 1.0)


@definition()
def _powers(c: Any) -> Any:
    """Of each row of coefficients, ready to broadcast against them."""
    return padded(np.arange(len(c) - 1, -1, -1), c.ndim - 1)


@definition()
def _pieces(x: Any, points: Any) -> Any:
    """The breakpoints may fall as well as rise."""
    sign = 1.0 if x[-1] >= x[0] else -1.0
    return intervals(x, points, 0, len(x) - 2, lambda knot, at: not sign * at < sign * knot)


@definition()
def _is_inside(x: Any, points: Any) -> Any:
    return (points >= min(x[0], x[-1])) & (points <= max(x[0], x[-1]))


@definition()
def _series(c: Any, piece: Any, offset: Any, first: int, weight: Any) -> Any:
    """Of the terms from the degree `first` up, in SciPy's order of operations."""

    def add_term(sums: Any, j: int) -> Any:
        (total, power), degree = sums, first + j
        return total + c[len(c) - 1 - degree][piece] * power * weight(degree), power * offset

    start = np.zeros_like(c[0][piece])[()], np.ones_like(offset)[()]
    return folded(len(c) - first, add_term, start)[0]


@definition()
def _evaluated(c: Any, piece: Any, offset: Any, nu: int) -> Any:
    return _series(c, piece, offset, nu, lambda degree: _falling_factorial(degree, nu))


@definition()
def _area(c: Any, piece: Any, offset: Any) -> Any:
    """From the start of a piece."""
    return offset * _series(c, piece, offset, 0, lambda degree: 1 / (degree + 1))


def _solved_by_scipy(c: Any, x: Any, *options: Any) -> Any:
    return interpolate.PPoly.construct_fast(c, x).solve(*options)


@definition()
def _integral(c: Any, x: Any, a: Any, b: Any) -> Any:
    first, last = _pieces(x, a), _pieces(x, b)
    total = _area(c, last, b - x[last]) - _area(c, first, a - x[first])
    for piece in range(min(first, last), max(first, last)):
        total = total + _area(c, piece, x[piece + 1] - x[piece]) * (1.0 if first < last else -1.0)
    return total


@definition()
def _antiderivative(c: Any, x: Any) -> Any:
    areas = _area(c, slice(None), padded(np.diff(x), c.ndim - 2))
    starts = np.concatenate((np.zeros_like(areas[:1]), np.cumsum(areas[:-1], axis=0)))
    return np.concatenate((c / (_powers(c) + 1), starts[None]))


@model(interpolate.PPoly)
class Piecewise(Model):
    CHANGING_METHODS = ("extend",)
    FIELDS = {name: stored_as(name) for name in ("c", "x", "extrapolate", "axis")}  # noqa: RUF012

    @classmethod
    def rebuild(cls, *fields: Any) -> Any:
        return LIBRARY_CLASSES[cls].construct_fast(*fields)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        mode, points = self.extrapolate if extrapolate is None else extrapolate, as_points(x)
        if fixed(nu, "`nu`") < 0:
            raise ValueError("Order of derivative cannot be negative")
        if mode == "periodic":
            points = wrapped(points, self.x[0], self.x[-1])
        piece, extra = _pieces(self.x, points), self.c.ndim - 2
        values = _evaluated(self.c, piece, padded(points - self.x[piece], extra), fixed(nu, "`nu`"))
        is_valid = points == points if mode and mode != "periodic" else _is_inside(self.x, points)
        return finished(nan_unless(padded(is_valid, extra), values), points, self.axis)

    def derivative(self, nu: int = 1) -> Any:
        order = fixed(nu, "`nu`")
        if order < 0:
            return self.antiderivative(-order)
        if order >= len(self.c):
            c = np.zeros_like(self.c[:1])
        else:
            c = (self.c * _falling_factorial(_powers(self.c), order))[: len(self.c) - order].copy()
        return another(self, c, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> Any:
        order = fixed(nu, "`nu`")
        if order <= 0:
            return self.derivative(-order)
        c = folded(order, lambda c, _: _antiderivative(c, self.x), self.c)
        mode = False if self.extrapolate == "periodic" else self.extrapolate
        return another(self, c, self.x, mode, self.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        mode, c, x = self.extrapolate if extrapolate is None else extrapolate, self.c, self.x
        start, end = np.float64(float(a)), np.float64(float(b))
        if start != start or end != end or (mode == "periodic" and x[-1] < x[0]):
            raise ValueError("Integral bounds not in order")
        if mode == "periodic":
            found = periodic_integral(lambda p, q: _integral(c, x, p, q), start, end, x[0], x[-1])
            return np.asarray(found)
        is_valid = bool(mode) or (_is_inside(x, start) and _is_inside(x, end))
        return np.asarray(nan_unless(is_valid, _integral(c, x, start, end)))

    def solve(self, y: Any = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Any:
        if self.c.ndim != 2 or np.iscomplexobj(self.c):
            refuse("roots are supported for one real value at each point")
        mode, level = self.extrapolate if extrapolate is None else extrapolate, float(y)
        found = from_scipy(_solved_by_scipy, 1, self.c, self.x, level, discontinuity, mode)
        return as_roots(lambda at: self(at, 0, True) - level, found, self.x)

    def roots(self, discontinuity: bool = True, extrapolate: Any = None) -> Any:
        return self.solve(0.0, discontinuity, extrapolate)


@definition()
def extrapolation(given: Any, default: Any) -> Any:
    mode = fixed(given, "`extrapolate`")
    return default if mode is None else mode if mode == "periodic" else bool(mode)


@converter(interpolate.PPoly)
def _ppoly(c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> Any:
    c, x, axis = as_floats(c), np.asarray(x, np.float64), fixed(axis, "`axis`")
    if x.ndim != 1 or not 0 <= axis < c.ndim - 1:
        refuse("these axes do not fit a piecewise polynomial")
    if axis:
        c = np.moveaxis(c, (axis, axis + 1), (0, 1))
    if len(x) < 2 or len(c) == 0 or c.shape[1] != len(x) - 1:
        raise ValueError("there must be coefficients for each of at least one interval")
    if not (np.all(x[1:] >= x[:-1]) or np.all(x[1:] <= x[:-1])):
        raise ValueError("`x` must be strictly increasing or decreasing.")
    mode = extrapolation(extrapolate, True)
    return Piecewise(np.ascontiguousarray(c), np.ascontiguousarray(x), mode, axis)
