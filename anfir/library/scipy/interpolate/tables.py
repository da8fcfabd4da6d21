"""`interp1d`."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import chosen, inexact, refuse
from anfir.library.numpy.signals import between_knots
from anfir.library.scipy.interpolate.fitting import make_interp_spline
from anfir.library.scipy.interpolate.points import (
    finished,
    has_passed,
    intervals,
    padded,
)
from anfir.library.scipy.releases import scipy_is_at_least

_SPLINES = ("zero", "slinear", "quadratic", "cubic")
_STEPS = ("nearest", "nearest-up", "previous", "next")
# The names of SciPy's methods, of which an object holds one.
_AS_NUMPY, _WITH_NANS = "_call_linear_np", "_call_nan_spline"


@definition()
def _as_numpy(x: Any, y: Any, points: Any) -> Any:
    """As `np.interp`, but for points outside."""
    knots, points = np.asarray(x, np.float64), np.asarray(points, np.float64)[()]
    if np.ndim(points) == 0:
        return between_knots(points, knots, y)
    low = intervals(knots, points, 0, len(knots) - 2)
    high = np.minimum(low + 1, len(knots) - 1)
    line = (y[high] - y[low]) / (knots[high] - knots[low]) * (points - knots[low]) + y[low]
    if not np.any(np.isnan(line)):
        return differentiated_as(np.where(points == knots[-1], y[-1], line), line)
    found = points.flatten()
    for k in range(len(found)):
        found[k] = between_knots(found[k], knots, y)
    return found.reshape(points.shape)


@definition()
def _on_lines(x: Any, y: Any, points: Any) -> Any:
    low = intervals(x, points, 0, len(x) - 2, has_passed)
    high, extra = np.minimum(low + 1, len(x) - 1), y.ndim - 1
    width, offset = padded(x[high] - x[low], extra), padded(points - x[low], extra)
    if not scipy_is_at_least(1, 18):
        return (y[high] - y[low]) / width * offset + y[low]
    return offset / width * y[high] + padded(x[high] - points, extra) / width * y[low]


@definition()
def _step(x: Any, points: Any, kind: str) -> Any:
    """The position of the value that each point takes."""
    last = len(x) - 1
    if kind == "previous":
        return intervals(x, points, 0, last)
    if kind == "next":
        below = intervals(x, points, 0, last, has_passed)
        return np.minimum(below + ~(points <= x[below]), last)
    low = intervals(x, points, 0, last - 1)
    high = np.minimum(low + 1, last)
    middle = x[low] / 2.0 + x[high] / 2.0
    return chosen(points <= middle if kind == "nearest" else points < middle, low, high)


@definition()
def _fill(given: Any, shape: Any) -> Any:
    """One number, or one for each of the values at a point."""
    fill = np.asarray(given)
    if fill.ndim > max(len(shape), 1):
        raise ValueError("fill_value must be able to broadcast up to the values at a point")
    return (
        np.broadcast_to(fill, shape if len(shape) else (1,)).flatten() if fill.ndim else fill[None]
    )


@definition()
def _filled(is_outside: Any, fill: Any, values: Any, y: Any) -> Any:
    shaped = fill[0] if y.ndim == 1 else np.resize(fill, y.shape[1:])
    return chosen(padded(is_outside, y.ndim - 1), shaped.astype(values.dtype), values)


@model(interpolate.interp1d)
class Table(Model):
    FIELDS = {  # noqa: RUF012
        **{name: name for name in ("x", "y", "_y", "axis", "_kind", "bounds_error")},
        "fill_value": "_fill_value_orig",
        "_extrapolate": "_extrapolate",
        "below": "_fill_value_below |",
        "above": "_fill_value_above |",
        "_spline": "_spline |",
        "method": "_call.__name__",
    }

    @classmethod
    def rebuild(cls, *fields: Any) -> Any:
        own = dict(zip(cls.FIELDS, fields, strict=True))
        kind = own["_kind"] if own["_spline"] is None else own["_spline"].k
        options = {name: own[name] for name in ("axis", "bounds_error", "fill_value")}
        return interpolate.interp1d(own["x"], own["y"], kind, assume_sorted=True, **options)

    def __call__(self, x: Any) -> Any:
        points, knots = inexact(np.asarray(x))[()], self.x
        if np.iscomplexobj(points) or self.method == _WITH_NANS:
            refuse("complex points, and a spline through NaNs, are not supported")
        shape = np.moveaxis(self.y, self.axis, 0).shape
        y = self._y[:, 0] if len(shape) == 1 else self._y.reshape(shape)
        if self._kind == "spline":
            found = self._spline(points)
            values = (
                found[..., 0][()] if y.ndim == 1 else found.reshape(np.shape(points) + shape[1:])
            )
        elif self.method == _AS_NUMPY:
            values = _as_numpy(knots, self.y, points)
        elif self._kind == "linear":
            values = _on_lines(knots, y, points)
        else:
            values = np.array(y[_step(knots, points, self._kind)])[()]
        if not self._extrapolate:
            is_below, is_above = points < knots[0], points > knots[-1]
            if not self.bounds_error:
                values = _filled(is_above, self.above, _filled(is_below, self.below, values, y), y)
            elif np.any(is_below | is_above):
                raise ValueError("A value in x_new is outside the interpolation range.")
        return finished(values, points, self.axis)


@definition()
def _sorted(x: Any, y: Any, axis: int) -> Any:
    if np.all(x[1:] >= x[:-1]):
        return x.copy(), y.copy()
    order = np.argsort(x, kind="stable")
    return x[order], np.take(y, order, axis).copy()


@definition()
def _spline(x: Any, rows: Any, degree: int) -> Any:
    if len(x) <= degree:
        raise ValueError("x and y arrays must have more entries than the degree")
    if degree > 1:  # one NaN spoils all
        rows = rows * (np.nan if np.any(np.isnan(rows)) else 1.0)
    return make_interp_spline(x, rows, degree, check_finite=False)


@converter(interpolate.interp1d)
def _interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Any:
    x, y, kind = np.asarray(x), np.asarray(y), fixed(kind, "`kind`")
    is_known = isinstance(kind, int) or kind in ("linear", *_SPLINES, *_STEPS)
    if x.ndim != 1 or y.ndim == 0 or x.dtype.kind not in "if" or not is_known:
        refuse("these arguments of `interp1d` are not supported")
    if len(x) != y.shape[axis] or len(x) == 0:
        raise ValueError("x and y arrays must be equal in length along interpolation axis.")
    axis, y = fixed(axis, "`axis`") % y.ndim, inexact(y)
    if not fixed(assume_sorted, "`assume_sorted`"):
        x, y = _sorted(x, y, axis)
    elif fixed(copy, "`copy`"):
        x, y = x.copy(), y.copy()
    moved = np.moveaxis(y, axis, 0)
    rows, spline = moved[:, None] if y.ndim == 1 else moved.reshape(len(x), -1), None
    if isinstance(kind, int) or kind in _SPLINES:
        degree = kind if isinstance(kind, int) else fixed(_SPLINES.index(kind), "`kind`")
        kind, spline = "spline", _spline(x, rows, degree)
    extrapolates, raises = isinstance(fill_value, str), fixed(bounds_error, "`bounds_error`")
    if extrapolates and (raises or fill_value != "extrapolate"):
        refuse("this `fill_value` is not supported")
    if raises is None or extrapolates:
        raises = not extrapolates
    if extrapolates and kind in ("previous", "next"):
        extrapolates = False
        fill_value = (np.nan, moved[-1]) if kind == "previous" else (moved[0], np.nan)
    below = above = None
    if isinstance(fill_value, tuple) and len(fill_value) == 2:
        below, above = _fill(fill_value[0], moved.shape[1:]), _fill(fill_value[1], moved.shape[1:])
    elif not extrapolates:
        fill_value = np.asarray(fill_value)
        below = above = _fill(fill_value, moved.shape[1:])
    is_plain = y.ndim == 1 and y.dtype == np.float64 and x.dtype.itemsize == 8
    method = _AS_NUMPY if kind == "linear" and is_plain and not extrapolates else ""
    settings = axis, kind, raises, fill_value, extrapolates
    return Table(x, y, rows, *settings, below, above, spline, method)
