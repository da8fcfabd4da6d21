"""Resampling. Each function evaluates the image's spline at coordinates of its own."""

from typing import Any

import numpy as np
from scipy import special

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Record, Value
from anfir.library.emit import arrays
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import complex_from, intrinsic, is_known_to_be, one_axis, refuse
from anfir.library.scipy.filtering import extended, on_axis
from anfir.library.scipy.ndimage.arguments import MODULE, as_output, chosen_axes, for_axis
from anfir.library.scipy.twins import constants_from, twin_of
from anfir.ops import resampling

_twin, _FLOAT = twin_of(MODULE), np.dtype(float)
_MARGIN = 12  # by which SciPy pads for the modes that its prefilter lacks


@intrinsic
def _spline_at(coefficients: Value, at: Record, order: Value, mode: Value) -> Value:
    plan = known(order, "`order`"), known(mode, "`mode`"), (0,) * len(at.items)
    coordinates = (arrays.contents(x, _FLOAT) for x in at.items)
    return arrays.allocate(
        resampling.spline_at(arrays.contents(coefficients, _FLOAT), plan, *coordinates)
    )


@intrinsic
def _prefiltered(x: Value, axis: Value, order: Value, mode: Value) -> Value:
    options = known(axis, "`axis`"), known(order, "`order`"), known(mode, "`mode`")
    return arrays.allocate(resampling.spline_filter(arrays.contents(x, _FLOAT), *options, False))


@_twin
def spline_filter1d(
    input: Any, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    x = np.asarray(input)
    if np.iscomplexobj(x):
        refuse("a complex image is not supported here")
    return as_output(_prefiltered(x, one_axis(axis, x.ndim), order, mode), x, output)


@_twin
def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> Any:
    x = np.asarray(input)
    for axis in tuple(range(x.ndim)):
        x = spline_filter1d(x, order, axis, np.float64, mode)
    return as_output(x, input, output)


@definition()
def _sampled(x: Any, at: Any, order: int, mode: str, cval: Any, prefilter: bool) -> Any:
    if np.iscomplexobj(x):
        options = at, order, mode
        return complex_from(
            _sampled(x.real, *options, np.real(cval), prefilter),
            _sampled(x.imag, *options, np.imag(cval), prefilter),
        )
    x = x.astype(np.float64)
    if fixed(prefilter, "`prefilter`") and fixed(order, "`order`") > 1:
        if mode in ("nearest", "grid-constant"):
            at = tuple([each + _MARGIN for each in at])
            for axis in tuple(range(x.ndim)):
                x = extended(x, axis, _MARGIN, _MARGIN, mode, cval)
        x = spline_filter(x, order, np.float64, mode)
    values = _spline_at(x, at, order, mode)
    if mode not in ("constant", "grid-constant") or is_known_to_be(cval, 0):
        return values
    if mode == "constant":
        return values + cval * (1 - _spline_at(np.ones(x.shape), stop_gradient(at), 0, mode))
    return values + cval * (1 - _spline_at(np.ones(x.shape), at, order, mode))


@definition()
def _grid(shape: Any) -> Any:
    """The positions along each axis, ready to broadcast."""
    return tuple(
        [on_axis(np.arange(0.0, shape[k]), k, len(shape)) for k in tuple(range(len(shape)))]
    )


@definition()
def _resampled(x: Any, at: Any, shape: Any, output: Any, *options: Any) -> Any:
    whole = tuple([np.broadcast_to(each, shape) for each in at])
    return as_output(_sampled(x, whole, *options), x, output)


@_twin
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x, points = np.asarray(input), np.asarray(coordinates, np.float64)
    at = tuple([points[k] for k in tuple(range(x.ndim))])
    return _resampled(x, at, points.shape[1:], output, order, mode, cval, prefilter)


@_twin
def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x = np.asarray(input)
    at = tuple([line - for_axis(shift, k) for k, line in enumerate(_grid(x.shape))])
    return _resampled(x, at, x.shape, output, order, mode, cval, prefilter)


@definition()
def _zoomed(line: Any, old: int, new: int, grid_mode: bool) -> Any:
    if grid_mode:
        return (line + 0.5) * (old / max(new, 1)) - 0.5
    return line * ((old - 1) / max(new - 1, 1))


@_twin
def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Any:
    x = np.asarray(input)
    shape = tuple([round(x.shape[k] * float(for_axis(zoom, k))) for k in tuple(range(x.ndim))])
    at = tuple(
        [_zoomed(line, x.shape[k], shape[k], grid_mode) for k, line in enumerate(_grid(shape))]
    )
    return _resampled(x, at, shape, output, order, mode, cval, prefilter)


@definition()
def _affine(row: Any, offset: Any, lines: Any) -> Any:
    """The sum is in SciPy's order, since rounding decides which points are outside."""
    for k, line in enumerate(lines):
        offset = offset + line * row[k]
    return offset


@_twin
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x, factors = np.asarray(input), np.asarray(matrix, np.float64)
    shape = x.shape if output_shape is None else tuple(output_shape)
    lines = _grid(shape)
    at: Any = ()
    for k in tuple(range(x.ndim)):
        start = float(for_axis(offset, k))
        if factors.ndim == 1:
            exact = (lines[k] + start / factors[k]) * factors[k]
            at = (*at, differentiated_as(exact, lines[k] * factors[k] + start))
        else:
            start = float(factors[k, x.ndim]) if factors.shape[1] == x.ndim + 1 else start
            at = (*at, _affine(factors[k], start, lines))
    return _resampled(x, at, shape, output, order, mode, cval, prefilter)


def _turn(angle: float, rows: int, columns: int, reshape: bool) -> Any:
    """For both axes: the row of the matrix, the offset and the new extent, as SciPy rounds them."""
    cosine, sine = special.cosdg(angle), special.sindg(angle)
    matrix, old = np.array([[cosine, sine], [-sine, cosine]]), np.array([rows, columns])
    corners = matrix @ (np.indices((2, 2)).reshape(2, 4) * old[:, None])
    new = np.floor(np.ptp(corners, 1) + 0.5) if reshape else old
    return np.column_stack((matrix, (old - 1) / 2 - matrix @ ((new - 1) / 2), new))


@_twin
def rotate(
    input: Any,
    angle: Any,
    axes: Any = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    x = np.asarray(input)
    first, second = chosen_axes(axes, x.ndim)
    down, across = (first, second) if first < second else (second, first)
    turn = constants_from(_turn, 2, angle, x.shape[down], x.shape[across], reshape)
    shape = rows, columns = int(turn[0, 3]), int(turn[1, 3])
    lines = i, j = _grid(shape)
    cosine, sine = np.cos(np.pi / 180 * angle), np.sin(np.pi / 180 * angle)
    i, j = i - (rows - 1) / 2, j - (columns - 1) / 2
    at = (
        differentiated_as(_affine(turn[0], turn[0, 2], lines), cosine * i + sine * j),
        differentiated_as(_affine(turn[1], turn[1, 2], lines), cosine * j - sine * i),
    )
    options = output, order, mode, cval, prefilter
    if x.ndim == 2:
        return _resampled(x, at, shape, *options)
    planes = np.moveaxis(x, (down, across), (-2, -1))
    others = planes.shape[:-2]
    turned = np.stack(
        [_resampled(each, at, shape, *options) for each in planes.reshape(-1, *planes.shape[-2:])]
    )
    return np.moveaxis(turned.reshape(*others, *shape), (-2, -1), (down, across))


@_twin
def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    x = np.asarray(input)
    if labels is not None:
        if index is not None and np.ndim(index):
            refuse("a sequence as `index` is not supported")
        x = np.where(np.asarray(labels) > 0 if index is None else np.asarray(labels) == index, x, 0)
    return tuple([np.sum(x * line) / np.sum(x) for line in _grid(x.shape)])
