"""The rules of `scipy.integrate` that work on samples."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition
from anfir.library.numpy.axes import along
from anfir.library.numpy.intrinsics import one_axis, operand


@definition()
def _points(x: Any, ndim: int) -> Any:
    points = np.asarray(x)
    refuse_if(points.dtype.kind == "b", "bools as `x` are not supported")
    refuse_if(points.ndim not in (1, ndim), "`x` must have one axis, or as many as `y`")
    return points


@definition(samples=["f(matrix, rising, axis=0)", "f(vector, dx=number)"])
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.asarray(y)
    points = None if x is None else _points(x, heights.ndim)
    if points is not None and points.ndim > 1:
        points = np.broadcast_to(points, heights.shape)
    area = np.trapezoid(heights, points, dx, axis)
    dtype = np.result_type(heights, 1.0)  # unlike in NumPy, the widths have no say
    return area if area.dtype == dtype else area.astype(dtype)


@definition(samples=["f(matrix, rising, axis=0)", "f(vector, dx=number, initial=0)"])
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    heights = np.asarray(y)
    length = heights.shape[axis]
    if length == 0:
        raise ValueError("there must be a point to integrate over")
    own = one_axis(axis, heights.ndim)
    if x is None:
        widths = operand(dx)
    else:
        points = _points(x, heights.ndim)
        if points.ndim == 1:
            points = points[(None,) * own + (slice(None),) + (None,) * (heights.ndim - 1 - own)]
        widths = np.diff(points, axis=own)
        if widths.shape[own] != length - 1:
            raise ValueError("`x` and `y` differ in length along the axis")
    sides = heights[along(own, slice(1, None))] + heights[along(own, slice(None, -1))]
    areas = np.cumsum(widths * sides / 2.0, axis=axis)
    if initial is None:
        return areas
    if initial != 0:
        raise ValueError("`initial` can only be None or 0")
    others = np.moveaxis(areas, axis, -1).shape[:-1]
    start = np.moveaxis(np.full((*others, 1), initial, areas.dtype), -1, axis)
    return np.concatenate((start, areas), axis)


STAND_INS.update({("scipy.integrate", f.__name__): f for f in (trapezoid, cumulative_trapezoid)})
