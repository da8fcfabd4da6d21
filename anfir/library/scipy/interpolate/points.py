"""The points at which an interpolant is evaluated: where they lie, and the shape of the result.

A single point is a number and not an array, so that it costs no allocation.
"""

from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import chosen


def stored_as(name: str) -> str:
    """The places in which the releases of SciPy keep a field of a spline."""
    return f"_delegate_to.{name} | _{name} | {name}"


@definition()
def as_points(x: Any) -> Any:
    return np.asarray(np.asarray(x), np.float64)[()]  # so that a complex number is refused


@definition()
def as_floats(values: Any) -> Any:
    found = np.asarray(values)
    return np.asarray(found, np.result_type(found.dtype, np.float64))


@definition()
def clamped(points: Any, low: Any, high: Any) -> Any:
    """A point on a bound keeps all of its slope."""
    return chosen(points < low, low, chosen(points > high, high, points))


@definition()
def wrapped(points: Any, low: Any, high: Any) -> Any:
    return low + (points - low) % (high - low)


@definition()
def padded(values: Any, count: int) -> Any:
    """With axes of length 1 at the end, for data that has several values at each point."""
    return values[(..., *(None,) * count)] if count and np.ndim(values) else values


@definition()
def finished(values: Any, points: Any, axis: int) -> Any:
    """An array in which the axes of the points, which come first, have moved to `axis`."""
    result, count = np.asarray(values), np.ndim(points)
    if axis == 0 or count == 0:
        return result
    return np.moveaxis(result, tuple(range(count)), tuple(range(axis, axis + count)))


@definition()
def has_reached(knot: Any, point: Any) -> Any:
    return not point < knot


@definition()
def has_passed(knot: Any, point: Any) -> Any:
    return not point <= knot


@definition()
def _bisected(knots: Any, point: Any, first: int, last: int, is_beyond: Any) -> int:
    """With no branch on the data, which a processor could not predict."""
    count = last - first + 1
    while count > 1:
        half = count >> 1
        first, count = first + half * is_beyond(knots[first + half], point), count - half
    return first


@definition()
def intervals(knots: Any, points: Any, first: int, last: int, is_beyond: Any = has_reached) -> Any:
    """For each point, the last knot from `first` to `last` that it is beyond, or else `first`."""
    knots, points = stop_gradient(knots), stop_gradient(points)
    if np.ndim(points) == 0:
        return _bisected(knots, points, first, last, is_beyond)
    flat, found, at = points.ravel(), np.empty(points.size, np.intp), first
    for k in range(len(flat)):
        point = flat[k]
        is_near = at < last and is_beyond(knots[at], point) and not is_beyond(knots[at + 1], point)
        if not is_near:  # sorted points mostly stay in one interval
            at = _bisected(knots, point, first, last, is_beyond)
        found[k] = at
    return found.reshape(points.shape)


@definition()
def periodic_integral(integral: Any, a: Any, b: Any, low: Any, high: Any) -> Any:
    """`integral(a, b)` serves within one period."""
    start, end = wrapped(a, low, high), wrapped(b, low, high)
    turns = np.rint(stop_gradient(((b - end) - (a - start)) / (high - low)))
    return integral(start, end) + turns * integral(low, high)
