"""The linear filters. Each is a convolution of the image, extended by its mode."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis, refuse
from anfir.library.scipy.filtering import convolved_along, convolved_beyond
from anfir.library.scipy.ndimage.arguments import MODULE, as_output, chosen_axes, for_axis
from anfir.library.scipy.twins import twin_of

_twin = twin_of(MODULE)


@definition()
def _correlated(x: Any, weights: Any, axis: int, mode: str, cval: Any, origin: int = 0) -> Any:
    kernel = np.asarray(weights)[::-1]
    return convolved_along(x, kernel, axis, (len(kernel) - 1) // 2 - origin, mode, cval)


@_twin
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    x = np.asarray(input)
    found = _correlated(x, np.conj(weights), one_axis(axis, x.ndim), mode, cval, origin)
    return as_output(found, x, output)


@_twin
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    x, offset = np.asarray(input), len(weights) // 2 + origin
    return as_output(
        convolved_along(x, weights, one_axis(axis, x.ndim), offset, mode, cval), x, output
    )


@definition()
def _filtered(
    x: Any, kernel: Any, mode: str, cval: Any, origin: Any, axes: Any, is_flipped: bool
) -> Any:
    chosen = chosen_axes(axes, x.ndim)
    if chosen != tuple([k for k in tuple(range(x.ndim)) if k in chosen]):
        refuse("the `axes` of a kernel must be in order")
    kernel = kernel[tuple([slice(None) if k in chosen else None for k in tuple(range(x.ndim))])]
    offsets: Any = ()
    for axis in tuple(range(x.ndim)):
        count = kernel.shape[axis]
        shift = for_axis(origin, chosen.index(axis)) if axis in chosen else 0
        offsets = (*offsets, (count - 1) // 2 - shift if is_flipped else count // 2 + shift)
    return convolved_beyond(x, kernel, offsets, x.shape, mode, cval)


@_twin
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x, kernel = np.asarray(input), np.flip(np.conj(weights))
    return as_output(_filtered(x, kernel, mode, cval, origin, axes, True), x, output)


@_twin
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x = np.asarray(input)
    return as_output(_filtered(x, np.asarray(weights), mode, cval, origin, axes, False), x, output)


@definition()
def _bell(sigma: Any, order: int, truncate: Any, radius: Any) -> Any:
    """A derivative of the Gaussian, whose samples sum to 1 before they are differentiated."""
    width = float(sigma)
    reach = int(truncate * width + 0.5) if radius is None else radius
    x = np.arange(-reach, reach + 1) / width
    heights = np.exp(-0.5 * x * x)
    kernel = heights / heights.sum()
    lower = kernel
    for k in range(fixed(order, "`order`")):
        kernel, lower = -(x * kernel + k * lower / width) / width, kernel
    return kernel


@_twin
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    return convolve1d(input, _bell(sigma, order, truncate, radius), axis, output, mode, cval)


@_twin
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    x = np.asarray(input)
    for k, axis in enumerate(chosen_axes(axes, x.ndim)):
        width = for_axis(sigma, k)
        is_blurred = width > 1e-15
        kernel = (
            _bell(width, for_axis(order, k), truncate, for_axis(radius, k))
            if is_blurred
            else np.ones(1)
        )
        x = convolved_along(x, kernel, axis, len(kernel) // 2, for_axis(mode, k), cval)
    return as_output(x, input, output)


@_twin
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    return correlate1d(input, np.full(size, 1 / size), axis, output, mode, cval, origin)


@_twin
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    x = np.asarray(input)
    for k, axis in enumerate(chosen_axes(axes, x.ndim)):
        count = max(int(for_axis(size, k)), 1)
        shift = for_axis(origin, k) * (count > 1)
        x = _correlated(x, np.full(count, 1 / count), axis, for_axis(mode, k), cval, shift)
    return as_output(x, input, output)


@definition()
def _edges(input: Any, axis: int, output: Any, mode: Any, cval: Any, middle: float) -> Any:
    x = np.asarray(input)
    own = one_axis(axis, x.ndim)
    x = _correlated(x, (-1.0, 0.0, 1.0), own, for_axis(mode, own), cval)
    for other in tuple(range(x.ndim)):
        if other != own:
            x = _correlated(x, (1.0, middle, 1.0), other, for_axis(mode, other), cval)
    return as_output(x, input, output)


@_twin
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    return _edges(input, axis, output, mode, cval, 1.0)


@_twin
def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    return _edges(input, axis, output, mode, cval, 2.0)


@_twin
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    x = np.asarray(input)
    total: Any = 0.0
    for k, axis in enumerate(chosen_axes(axes, x.ndim)):
        total = total + _correlated(x, (1.0, -2.0, 1.0), axis, for_axis(mode, k), cval)
    return as_output(total, x, output)


@definition()
def _gaussian_slopes(x: Any, sigma: Any, order: int, mode: Any, cval: Any, options: Any) -> Any:
    """The derivative of this order along each axis."""
    found: Any = ()
    for axis in tuple(range(x.ndim)):
        orders = tuple([order * (k == axis) for k in tuple(range(x.ndim))])
        dtype = np.result_type(x.dtype, np.float64)
        found = (
            *found,
            gaussian_filter(x, sigma, orders, dtype, for_axis(mode, axis), cval, **options),
        )
    return found


@_twin
def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    x, options = np.asarray(input), {"truncate": truncate, "radius": radius}
    return as_output(sum(_gaussian_slopes(x, sigma, 2, mode, cval, options)), x, output)


@_twin
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    x, options = np.asarray(input), {"truncate": truncate, "radius": radius}
    slopes = _gaussian_slopes(x, sigma, 1, mode, cval, options)
    return as_output(np.sqrt(sum([each * each for each in slopes])), x, output)
