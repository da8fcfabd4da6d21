"""The twins of the rules that fit curves through samples."""

from typing import Any

import numpy as np
from scipy import integrate

from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis, refuse
from anfir.library.scipy.twins import constants_from, twin_of

_twin = twin_of("scipy.integrate")


@definition()
def _last(values: Any, axis: int, ndim: int) -> Any:
    """With this axis at the end, if they have as many as the samples."""
    array = np.asarray(values)
    if array.dtype.kind in "fc" and array.dtype not in (np.float64, np.complex128):
        refuse("this rule is supported only in double precision")
    return np.moveaxis(array, one_axis(axis, ndim), -1) if array.ndim == ndim else array


@definition()
def _first_areas(y: Any, widths: Any) -> Any:
    """Over the first of two intervals, under the parabola through their three samples."""
    near, far = widths[..., :-1], widths[..., 1:]
    slopes = np.diff(y) / widths
    bend = (slopes[..., 1:] - slopes[..., :-1]) / (near + far)
    return near * (y[..., :-2] + y[..., 1:-1]) / 2 - bend * near**3 / 6


@definition()
def _areas(y: Any, x: Any, dx: Any, axis: int) -> Any:
    """Of each interval, along the last axis. Pairs of intervals share a parabola."""
    ndim = np.ndim(y)
    heights = _last(y, axis, ndim) * 1.0
    count = heights.shape[-1] - 1
    widths = _last(dx, axis, ndim) * np.ones(count) if x is None else np.diff(_last(x, axis, ndim))
    areas = widths * (heights[..., 1:] + heights[..., :-1]) / 2
    if count > 1:
        second = _first_areas(heights[..., ::-1], widths[..., ::-1])[..., ::-1]
        areas[..., :-1:2] = _first_areas(heights, widths)[..., ::2]
        areas[..., 1::2] = second[..., ::2]
        areas[..., -1] = second[..., -1]
    return areas


@_twin
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    return _areas(y, x, dx, axis).sum(-1)


@_twin
def cumulative_simpson(
    y: Any, *, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    sums = np.cumsum(_areas(y, x, dx, axis), -1)
    if initial is not None:
        sums = np.concatenate((np.zeros((*sums.shape[:-1], 1)), sums), -1)
        sums = sums + _last(initial, axis, sums.ndim)
    return np.moveaxis(sums, -1, axis)


def _romberg_weights(count: int) -> Any:
    """The weight of a sample goes by the highest power of 2 that divides its position."""
    positions = np.arange(count)
    powers, kinds = np.unique(positions & -positions, return_inverse=True)
    return integrate.romb(1.0 * (powers[:, None] == positions))[kinds]


@_twin
def romb(y: Any, dx: Any = 1.0, axis: int = -1, show: bool = False) -> Any:
    heights = _last(y, axis, np.ndim(y))
    return heights @ constants_from(_romberg_weights, 1, heights.shape[-1]) * dx
