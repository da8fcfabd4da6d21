"""`np.fft`."""

import math
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.values import Known, Value
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import complex_from, in_order_of


def _transformed(z: Any, inverse: bool) -> Any:
    """For library code."""


@rule(_transformed)
def _compile_transformed(z: Value, inverse: Known) -> Value:
    return arrays.result(ops.fft(arrays.contents(z), inverse.value))


@definition()
def _as_complex(a: Any) -> Any:
    z = np.asarray(a)
    is_single = z.dtype == np.float32 or z.dtype == np.complex64
    return np.asarray(z, np.complex64 if is_single else np.complex128)


@definition()
def _position(z: Any, axis: int) -> int:
    if not -z.ndim <= fixed(axis, "an axis") < z.ndim:
        raise IndexError("the axis of the transform is out of range")
    return fixed(axis, "an axis") % z.ndim  # type: ignore[no-any-return]


@definition()
def _resized(rows: Any, length: int) -> Any:
    result = np.zeros((*rows.shape[:-1], length), rows.dtype)
    result[..., : rows.shape[-1]] = rows[..., :length]
    return result


@definition()
def _of_rows(rows: Any, n: Any, norm: Any, inverse: bool) -> Any:
    length = rows.shape[-1] if n is None else n
    if length < 1:
        raise ValueError("a transform needs at least one point")
    if norm not in (None, "backward", "forward", "ortho"):
        raise ValueError('norm must be "backward", "forward" or "ortho"')
    result = _transformed(rows if n is None else _resized(rows, n), inverse)
    if norm != "ortho" and inverse == (norm == "forward"):
        return result
    scale = 1 / math.sqrt(length) if norm == "ortho" else 1 / int(length)
    return complex_from(result.real * scale, result.imag * scale)


@definition()
def _restored(rows: Any, axis: int, model: Any) -> Any:
    """With the last axis back in its place, and in the memory order of the argument."""
    return in_order_of(np.asarray(model), np.swapaxes(rows, _position(rows, axis), -1))


@definition()
def _rows(a: Any, axis: int) -> Any:
    z = _as_complex(a)
    return np.swapaxes(z, _position(z, axis), -1)


@definition(np.fft.fft, samples=["f(matrix, 5, 0, 'ortho')", "f(waves)"])
def _fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _restored(_of_rows(_rows(a, axis), n, norm, False), axis, a)


@definition(np.fft.ifft, samples=["f(matrix, 5, 0, 'forward')", "f(waves)"])
def _ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _restored(_of_rows(_rows(a, axis), n, norm, True), axis, a)


@definition(np.fft.rfft, samples=["f(matrix, 5, 0, 'ortho')", "f(line)"])
def _rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if np.iscomplexobj(a):
        raise TypeError("`rfft` takes real values")
    rows = _of_rows(_rows(a, axis), n, norm, False)
    length = rows.shape[-1]
    half = rows[..., : length // 2 + 1]
    # The frequencies that are their own mirror image are real, and not just nearly so.
    frequencies = np.arange(half.shape[-1])
    is_real = (frequencies == 0) | (2 * frequencies == length)
    return _restored(complex_from(half.real, np.where(is_real, 0, half.imag)), axis, a)


@definition(np.fft.irfft, samples=["f(matrix, 5, 0, 'ortho')", "f(waves)"])
def _irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    half = _rows(a, axis)
    length = 2 * (half.shape[-1] - 1) if n is None else n
    refuse_if(half.shape[-1] == 0, "`irfft` of no frequencies is not supported")
    # Each frequency stands for its mirror image too, unless it is its own.
    rows = _resized(half[..., : length // 2 + 1], length)
    rows.real[..., 1 : (length + 1) // 2] *= 2
    rows.imag[..., 1 : (length + 1) // 2] *= 2
    rows.imag[..., :1] = 0
    rows.imag[..., (length + 1) // 2 :] = 0
    return _restored(_of_rows(rows, None, norm, True).real, axis, a)


@definition()
def _over(a: Any, s: Any, axes: Any, norm: Any, inverse: bool) -> Any:
    z = _as_complex(a)
    chosen = _chosen_axes(z.ndim, s, axes)
    for k in tuple(range(len(chosen)))[::-1]:
        rows = _rows(z, chosen[k])
        n = None if s is None else rows.shape[-1] if s[k] == -1 else s[k]
        z = np.swapaxes(_of_rows(rows, n, norm, inverse), _position(z, chosen[k]), -1)
    return in_order_of(np.asarray(a), z)


@definition(np.fft.fftn)
def _fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(a, s, axes, norm, False)


@definition(np.fft.ifftn)
def _ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(a, s, axes, norm, True)


@definition(np.fft.fft2)
def _fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _over(a, s, axes, norm, False)


@definition(np.fft.ifft2)
def _ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _over(a, s, axes, norm, True)


@definition()
def _chosen_axes(ndim: int, s: Any, axes: Any) -> Any:
    chosen = tuple(range(-(ndim if s is None else len(s)), 0)) if axes is None else tuple(axes)
    refuse_if(len(chosen) == 0, "a transform over no axes is not supported")
    if s is not None and len(s) != len(chosen):
        raise ValueError("`s` and `axes` have different lengths")
    return chosen


@definition(np.fft.rfftn, samples=["f(stack)", "f(matrix, (4, 5), (0, 1), 'ortho')"])
def _rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    chosen = _chosen_axes(np.ndim(a), s, axes)
    half = np.fft.rfft(a, None if s is None or s[-1] == -1 else s[-1], chosen[-1], norm)
    if len(chosen) == 1:
        return half
    return _over(half, None if s is None else tuple(s)[:-1], chosen[:-1], norm, False)


@definition(np.fft.irfftn, samples=["f(stack)", "f(waves, (4, 5), (0, 1), 'ortho')"])
def _irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    chosen, half = _chosen_axes(np.ndim(a), s, axes), np.asarray(a)
    if len(chosen) > 1:
        half = _over(a, None if s is None else tuple(s)[:-1], chosen[:-1], norm, True)
    n = None if s is None else half.shape[chosen[-1]] if s[-1] == -1 else s[-1]
    return _irfft(half, n, chosen[-1], norm)


@definition(np.fft.rfft2)
def _rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _rfftn(a, s, axes, norm)


@definition(np.fft.irfft2)
def _irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _irfftn(a, s, axes, norm)


@definition()
def _shifted(x: Any, axes: Any, direction: int) -> Any:
    values = np.asarray(x)
    chosen = (
        (axes,) if isinstance(axes, int) else tuple(range(values.ndim) if axes is None else axes)
    )
    refuse_if(len(chosen) == 0, "a shift over no axes is not supported")
    for axis in chosen:
        values = np.roll(values, direction * (values.shape[axis] // 2), axis)
    return values


@definition(np.fft.fftshift)
def _fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@definition(np.fft.ifftshift)
def _ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


@definition(np.fft.fftfreq)
def _fftfreq(n: int, d: float = 1.0) -> Any:
    if not isinstance(n, (int, np.integer)) or n < 0:
        raise ValueError("n should be an integer that is not negative")
    return ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d))


@definition(np.fft.rfftfreq)
def _rfftfreq(n: int, d: float = 1.0) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return np.arange(n // 2 + 1) * (1.0 / (n * d))
