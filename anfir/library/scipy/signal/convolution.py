"""Convolutions, and the filters that slide a window."""

import math
from typing import Any

import numpy as np
from scipy import fft, signal

from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import all_axes, one_axis, refuse
from anfir.library.scipy.filtering import (
    convolved,
    convolved_along,
    convolved_beyond,
    convolved_last,
)
from anfir.library.scipy.ndimage.ranks import picked
from anfir.library.scipy.signal.arguments import MODULE, as_floats
from anfir.library.scipy.signal.design import firwin
from anfir.library.scipy.twins import constants_from, twin_of

_twin = twin_of(MODULE)


@definition()
def _span(n: int, m: int, mode: str, leans_right: bool = False) -> tuple[int, int]:
    """The start and the length of what a mode keeps of the full convolution."""
    if mode == "same":
        return (m - 1 + leans_right) // 2, n
    return (0, n + m - 1) if mode == "full" else (min(n, m) - 1, abs(n - m) + 1)


@definition()
def _spans(a: Any, b: Any, mode: str, leans_right: bool = False) -> Any:
    both = [_span(a.shape[k], b.shape[k], mode, leans_right) for k in tuple(range(a.ndim))]
    return tuple([start for start, _ in both]), tuple([size for _, size in both])


@_twin
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim == 0:
        return a * b
    return convolved(a, b, *_spans(a, b, mode)).astype(np.result_type(a.dtype, b.dtype))


@_twin
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(np.conj(in2)), mode)


@twin_of(MODULE, "fftconvolve", "oaconvolve")
def _by_fft(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    a, b = as_floats(in1), as_floats(in2)
    if axes is None:
        return convolve(a, b, mode)
    chosen = all_axes(tuple(axes) if isinstance(axes, list) else axes, a.ndim)
    lengths = tuple([fft.next_fast_len(a.shape[k] + b.shape[k] - 1) for k in chosen])
    whole = fft.ifftn(fft.fftn(a, lengths, chosen) * fft.fftn(b, lengths, chosen), None, chosen)
    for k in tuple(range(a.ndim)):
        if k in chosen or mode == "same":
            other = b.shape[k] if k in chosen else whole.shape[k] - a.shape[k] + 1
            start, size = _span(a.shape[k], other, mode)
            whole = whole[(slice(None),) * k + (slice(start, start + size),)]
    return whole if np.iscomplexobj(a) or np.iscomplexobj(b) else whole.real


@definition()
def _in_plane(a: Any, b: Any, mode: str, boundary: str, fill: Any, leans_right: bool) -> Any:
    offsets, sizes = _spans(a, b, mode, leans_right)
    if mode == "valid":
        found = convolved(a, b, offsets, sizes)
    else:
        is_periodic = boundary in ("wrap", "circular")
        beyond = "constant" if boundary in ("fill", "pad") else "wrap" if is_periodic else "reflect"
        found = convolved_beyond(a, b, offsets, sizes, beyond, fill)
    return found.astype(np.result_type(a.dtype, b.dtype))


@_twin
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    return _in_plane(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, False)


@_twin
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    return _in_plane(np.asarray(in1), np.flip(np.conj(in2)), mode, boundary, fillvalue, True)


def _polynomial_fits(window: int, degree: int, derivative: int) -> Any:
    """The matrix of the filter for a signal as long as its window, and then its kernel."""
    fits = signal.savgol_filter(np.eye(window), window, degree, derivative, axis=0)
    return np.vstack((fits, signal.savgol_coeffs(window, degree, derivative)))


@_twin
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    given = as_floats(x)
    own, half = one_axis(axis, given.ndim), window_length // 2
    lines, fits = (
        given.swapaxes(own, -1),
        constants_from(_polynomial_fits, 2, window_length, polyorder, deriv),
    )
    if mode == "interp":
        count = lines.shape[-1]
        parts = (
            lines[..., :window_length] @ fits[:half].T,
            convolved_along(lines, fits[-1], given.ndim - 1, half, "constant", 0)[
                ..., half : count - half
            ],
            lines[..., count - window_length :] @ fits[window_length - half : -1].T,
        )
        found = np.concatenate(parts, -1)
    else:
        found = convolved_along(lines, fits[-1], given.ndim - 1, half, mode, cval)
    return (found / delta**deriv).swapaxes(own, -1).astype(given.dtype)


@twin_of(MODULE)
def medfilt(volume: Any, kernel_size: Any = None) -> Any:
    size = 3 if kernel_size is None else kernel_size
    return picked("median_filter", volume, (size, None), None, 0.0, "constant", 0, None)


@definition()
def _decimated(taps: Any, x: Any, up: int, down: int, axis: int, start: int, count: int) -> Any:
    """`count` samples, from `start`, of the filtered signal with zeros between its own."""
    lines = np.moveaxis(x, axis, -1)
    spaced = np.zeros((*lines.shape[:-1], lines.shape[-1] * up), lines.dtype)
    spaced[..., ::up] = lines
    return np.moveaxis(convolved_last(spaced, taps, start, count * down)[..., ::down], -1, axis)


@_twin
def upfirdn(h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1) -> Any:
    taps, given = np.asarray(h), np.asarray(x)
    count = ((given.shape[axis] - 1) * up + len(taps) - 1) // down + 1
    dtype = np.result_type(taps.dtype, given.dtype, np.float32)
    return _decimated(taps, given, up, down, axis, 0, count).astype(dtype)


@_twin
def resample_poly(x: Any, up: int, down: int, axis: int = 0, window: Any = ("kaiser", 5.0)) -> Any:
    given, common = np.asarray(x), math.gcd(int(up), int(down))
    if given.dtype.kind not in "fc" or not isinstance(window, (str, tuple)):
        refuse("`resample_poly` needs floats, and the name of a window")
    up, down = int(up) // common, int(down) // common
    rate = max(up, down)
    half = 10 * rate * (rate > 1)
    taps = firwin(2 * half + 1, 1 / rate, window=window) * up
    count = -(-given.shape[axis] * up // down)
    return _decimated(taps, given, up, down, axis, half, count).astype(given.dtype)
