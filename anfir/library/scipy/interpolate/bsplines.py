"""`BSpline`, and the basis that all splines with knots `t` and a degree `k` share."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import nan_unless
from anfir.library.numpy.intrinsics import chosen, one_axis, refuse
from anfir.library.python.unrolled import each, folded
from anfir.library.scipy.interpolate.piecewise import extrapolation
from anfir.library.scipy.interpolate.points import (
    as_floats,
    as_points,
    clamped,
    finished,
    intervals,
    padded,
    periodic_integral,
    stored_as,
    wrapped,
)


@definition()
def _raised(lower: Any, before: Any, after: Any, points: Any, is_slope: bool) -> Any:
    """The basis of the next degree, or its derivative, by the recurrence of Cox and de Boor.

    `before` and `after` hold the knots on each side of the points, from the nearest outwards.
    """
    degree = len(lower)

    def halves(j: int) -> Any:
        left, right = before[degree - 1 - j], after[j]
        is_empty = right == left
        share = chosen(is_empty, 0.0, lower[j] / chosen(is_empty, 1.0, right - left))
        if is_slope:
            return -degree * share, degree * share
        return share * (right - points), share * (points - left)

    parts = each(degree, halves)
    inner = each(degree - 1, lambda j: parts[j][1] + parts[j + 1][0])
    return (parts[0][0], *inner, parts[-1][1])


@definition()
def basis(t: Any, k: int, points: Any, nu: int = 0) -> Any:
    """The positions of the `k + 1` basis functions that are not zero, and their values."""
    at = intervals(t, points, k, len(t) - k - 2)
    before, after = each(k, lambda j: t[at - j]), each(k, lambda j: t[at + 1 + j])
    start = (np.full(np.shape(points), float(nu <= k))[()],)
    values = folded(k, lambda lower, j: _raised(lower, before, after, points, j >= k - nu), start)
    return each(k + 1, lambda j: at - k + j), values


@definition()
def combined(c: Any, bases: Any, chosen_so_far: Any = ()) -> Any:
    """The sum of coefficients times weights, with a basis for each of the first axes of `c`."""
    if len(chosen_so_far) == len(bases):
        return c[chosen_so_far]
    positions, weights = bases[len(chosen_so_far)]

    def term(j: int) -> Any:
        inner = combined(c, bases, (*chosen_so_far, positions[j]))
        return inner * padded(weights[j], c.ndim - len(bases))

    return folded(len(weights) - 1, lambda total, j: total + term(j + 1), term(0))


@definition()
def evaluated(t: Any, c: Any, k: int, points: Any, nu: int = 0) -> Any:
    return combined(c, (basis(t, k, points, nu),))


@definition()
def _lowered(t: Any, c: Any, k: int) -> Any:
    widths = t[k + 1 : -1] - t[1 : -k - 1]
    if np.any(widths == 0):
        raise ValueError("The spline has internal repeated knots and is not differentiable")
    slopes = (c[1 : len(widths) + 1] - c[: len(widths)]) * k / padded(widths, c.ndim - 1)
    return t[1:-1], np.concatenate((slopes, np.zeros((k, *c.shape[1:])))), k - 1


@definition()
def _integrated(t: Any, c: Any, k: int) -> Any:
    widths = t[k + 1 :] - t[: -k - 1]
    sums = np.cumsum(c[: len(widths)] * padded(widths, c.ndim - 1), axis=0) / (k + 1)
    rest = np.repeat(sums[-1:], k + 2, axis=0)
    knots = np.concatenate((t[:1], t, t[-1:]))
    return knots, np.concatenate((np.zeros_like(sums[:1]), sums, rest)), k + 1


@definition()
def derivative(t: Any, c: Any, k: int, nu: int) -> Any:
    """Of a negative order it is an antiderivative. There are as many coefficients as knots."""
    if nu > k or nu == 0:
        refuse("the order of a derivative must be from 1 to the degree of the spline")
    step = _lowered if nu > 0 else _integrated
    return folded(abs(nu), lambda spline, _: step(*spline), (t, c, k))


@definition()
def integral(t: Any, c: Any, k: int, a: Any, b: Any) -> Any:
    knots, sums, degree = _integrated(t, c, k)
    ends = evaluated(knots, sums, degree, np.array([a, b], np.float64))
    return ends[1] - ends[0]


@definition()
def integral_inside(t: Any, c: Any, k: int, a: Any, b: Any) -> Any:
    """The spline counts as zero beyond its ends."""
    low, high = t[k], t[-k - 1]
    return integral(t, c, k, clamped(float(a), low, high), clamped(float(b), low, high))


@model(interpolate.BSpline)
class BSpline(Model):
    FIELDS = {name: stored_as(name) for name in ("t", "c", "k", "extrapolate", "axis")}  # noqa: RUF012

    @classmethod
    def rebuild(cls, *fields: Any) -> Any:
        return interpolate.BSpline.construct_fast(*fields)

    @property
    def tck(self) -> Any:
        return self.t, self.c, self.k

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        mode, points = self.extrapolate if extrapolate is None else extrapolate, as_points(x)
        k, order = fixed(self.k, "the degree"), fixed(nu, "`nu`")
        if order < 0:
            refuse("the order of a derivative cannot be negative")
        low, high = self.t[k], self.t[-k - 1]
        if mode == "periodic":
            points = wrapped(points, low, high)
        values = evaluated(self.t, self.c, k, points, order)
        if not mode or mode == "periodic":
            is_inside = (points >= low) & (points <= high)
            values = nan_unless(padded(is_inside, self.c.ndim - 1), values)
        elif order == k:
            values = nan_unless(padded(points == points, self.c.ndim - 1), values)
        return finished(values, points, self.axis)

    def derivative(self, nu: int = 1) -> Any:
        t, c, k = derivative(self.t, self.c, fixed(self.k, "the degree"), fixed(nu, "`nu`"))
        return BSpline(t, c, k, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> Any:
        t, c, k = derivative(self.t, self.c, fixed(self.k, "the degree"), -fixed(nu, "`nu`"))
        mode = False if self.extrapolate == "periodic" else self.extrapolate
        return BSpline(t, c, k, mode, self.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        mode = self.extrapolate if extrapolate is None else extrapolate
        t, c, k = self.t, self.c, fixed(self.k, "the degree")
        start, end, low, high = np.float64(float(a)), np.float64(float(b)), t[k], t[-k - 1]
        if mode == "periodic":
            found = periodic_integral(lambda p, q: integral(t, c, k, p, q), start, end, low, high)
        elif mode:
            found = integral(t, c, k, start, end)
        else:
            overlaps = max(start, end) >= low and min(start, end) <= high
            found = nan_unless(c.ndim == 1 or overlaps, integral_inside(t, c, k, start, end))
        return np.asarray(found)


@converter(interpolate.BSpline)
def _bspline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Any:
    t, c, k = np.asarray(t, np.float64), as_floats(c), fixed(k, "the degree")
    if t.ndim != 1 or c.ndim == 0 or not isinstance(k, int) or k < 0:
        refuse("these arguments do not fit a B-spline")
    count, axis = len(t) - k - 1, one_axis(axis, c.ndim)
    if count <= k or c.shape[axis] < count:
        raise ValueError("Knots, coefficients and degree are inconsistent.")
    if not (np.all(np.isfinite(t)) and np.all(t[1:] >= t[:-1]) and t[k] < t[count]):
        raise ValueError("Knots must be finite and in order, and at least two internal ones differ")
    c = np.ascontiguousarray(np.moveaxis(c, axis, 0) if axis else c)
    return BSpline(np.ascontiguousarray(t), c, k, extrapolation(extrapolate, False), axis)
