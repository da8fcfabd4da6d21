"""The rules of `scipy.integrate` that work on samples."""

from typing import Any

import numpy as np

from anfir.library.model.limits import refuse_if
from anfir.library.model.registry import STAND_INS, definition


@definition()
def _points(x: Any, ndim: int) -> Any:
    points = np.asarray(x)
    refuse_if(points.dtype.kind == "b", "bools as `x` are not supported")
    refuse_if(points.ndim not in (1, ndim), "`x` must have one axis, or as many as `y`")
    return points


@definition(samples=["f(matrix, rising, axis=0)", "f(vector, dx=number)"])
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(y, None if x is None else _points(x, np.ndim(y)), dx, axis)


@definition(samples=["f(matrix, rising, axis=0)", "f(vector, dx=number, initial=0)"])
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    heights = np.moveaxis(np.asarray(y), axis, -1)
    if heights.shape[-1] == 0:
        raise ValueError("there must be a point to integrate over")
    widths = dx
    if x is not None:
        points = _points(x, heights.ndim)
        widths = np.diff(points if points.ndim == 1 else np.moveaxis(points, axis, -1))
        if widths.shape[-1] != heights.shape[-1] - 1:
            raise ValueError("`x` and `y` differ in length along the axis")
    areas = np.cumsum(widths * (heights[..., 1:] + heights[..., :-1]) / 2.0, axis=-1)
    areas = np.moveaxis(areas, -1, axis)
    if initial is None:
        return np.copy(areas)
    if initial != 0:
        raise ValueError("`initial` can only be None or 0")
    start = np.moveaxis(np.zeros((*heights.shape[:-1], 1), areas.dtype), -1, axis)
    return np.concatenate((start, areas), axis)


STAND_INS.update({("scipy.integrate", f.__name__): f for f in (trapezoid, cumulative_trapezoid)})
