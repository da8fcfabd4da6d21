"""`np.fft`. The work is done on real arrays whose last axis holds the two parts."""

import functools
import math
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import DEFINITIONS, SAMPLES, definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Array, Known, Value
from anfir.library.emit import arrays, complex_values
from anfir.library.numpy.complex_calls import complex_rule


def _transformed(pairs: Any, inverse: bool) -> Any:
    """For library code."""


@rule(_transformed)
def _compile_transformed(pairs: Value, inverse: Known) -> Value:
    return arrays.result(ops.fourier(arrays.contents(pairs), inverse.value))


def _from_pairs(pairs: Any) -> Any:
    """For library code."""


rule(_from_pairs)(lambda pairs: complex_values.from_pairs(pairs))


def _in_order_of(model: Any, result: Any) -> Any:
    """For library code."""


@rule(_in_order_of)
def _compile_in_order_of(model: Array, result: Array) -> Value:
    order = (*model.order, *range(model.ndim, result.ndim))
    return result if result.order == order else arrays.allocate(arrays.contents(result), order)


@definition()
def _as_complex(pairs: Any, given: Any) -> Any:
    return _from_pairs(_in_order_of(np.asarray(given).real, pairs))


@definition()
def _as_pairs(a: Any) -> Any:
    z = np.asarray(a)
    # The `imag` of a real array has an order that only the run tells, which would double the code.
    pairs = np.stack((z.real, z.imag if z.dtype.kind == "c" else np.zeros_like(z)), axis=-1)
    return pairs if pairs.dtype.kind == "f" else pairs.astype(np.float64)


@definition()
def _position(pairs: Any, axis: int) -> int:
    rank = pairs.ndim - 1
    if not -rank <= fixed(axis, "an axis") < rank:
        raise IndexError("the axis of the transform is out of range")
    return fixed(axis, "an axis") % rank  # type: ignore[no-any-return]


@definition()
def _resized(rows: Any, length: int) -> Any:
    result = np.zeros((*rows.shape[:-2], length, 2), rows.dtype)
    result[..., : rows.shape[-2], :] = rows[..., :length, :]
    return result


@definition()
def _along(pairs: Any, n: Any, axis: int, norm: Any, inverse: bool) -> Any:
    rows = np.swapaxes(pairs, _position(pairs, axis), -2)
    length = rows.shape[-2] if n is None else n
    if length < 1:
        raise ValueError("a transform needs at least one point")
    if norm not in (None, "backward", "forward", "ortho"):
        raise ValueError('norm must be "backward", "forward" or "ortho"')
    result = _transformed(rows if n is None else _resized(rows, n), inverse)
    if norm == "ortho":
        result *= 1 / math.sqrt(length)
    elif inverse != (norm == "forward"):
        result *= 1 / int(length)
    return np.ascontiguousarray(np.swapaxes(result, _position(pairs, axis), -2))


@definition()
def _fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _as_complex(_along(_as_pairs(a), n, axis, norm, False), a)


@definition()
def _ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _as_complex(_along(_as_pairs(a), n, axis, norm, True), a)


@definition(np.fft.rfft, samples=["f(matrix, 5, 0, 'ortho')", "f(line)"])
def _rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    pairs = _along(_as_pairs(a), n, axis, norm, False)
    rows = np.swapaxes(pairs, _position(pairs, axis), 0)
    # The frequencies that are their own mirror image are real, and not just nearly so.
    rows[0, ..., 1] = 0
    if len(rows) % 2 == 0:
        rows[len(rows) // 2, ..., 1] = 0
    half = np.swapaxes(rows[: len(rows) // 2 + 1], _position(pairs, axis), 0)
    return _as_complex(half.copy(), a)


@definition()
def _irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    pairs = _as_pairs(a)
    half = np.swapaxes(pairs, _position(pairs, axis), -2)
    length = 2 * (half.shape[-2] - 1) if n is None else n
    refuse_if(half.shape[-2] == 0, "`irfft` of no frequencies is not supported")
    # Each frequency stands for its mirror image too, unless it is its own.
    rows = _resized(half[..., : length // 2 + 1, :], length)
    rows[..., 1 : (length + 1) // 2, :] *= 2
    rows[..., :1, 1] = 0
    rows[..., (length + 1) // 2 :, 1] = 0
    signal = _along(rows, None, -1, norm, True)[..., 0]
    return _in_order_of(np.asarray(a).real, np.swapaxes(signal, _position(pairs, axis), -1).copy())


@definition()
def _over(a: Any, s: Any, axes: Any, norm: Any, inverse: bool) -> Any:
    pairs = _as_pairs(a)
    chosen = _chosen_axes(pairs.ndim - 1, s, axes)
    for k in tuple(range(len(chosen)))[::-1]:
        whole = pairs.shape[_position(pairs, chosen[k])]
        n = None if s is None else whole if s[k] == -1 else s[k]
        pairs = _along(pairs, n, chosen[k], norm, inverse)
    return _as_complex(pairs, a)


@definition()
def _fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(a, s, axes, norm, False)


@definition()
def _ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _over(a, s, axes, norm, True)


@definition()
def _fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _over(a, s, axes, norm, False)


@definition()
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


@definition(samples=["f(stack)", "f(waves, (4, 5), (0, 1), 'ortho')"])
def _irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    chosen, half = _chosen_axes(np.ndim(a), s, axes), np.asarray(a)
    if len(chosen) > 1:
        half = _over(a, None if s is None else tuple(s)[:-1], chosen[:-1], norm, True)
    n = None if s is None else half.shape[chosen[-1]] if s[-1] == -1 else s[-1]
    return _irfft(half, n, chosen[-1], norm)


@definition(np.fft.rfft2)
def _rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _rfftn(a, s, axes, norm)


@definition()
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


@definition()
def _fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@definition()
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


for _function in (
    *(_fft, _ifft, _irfft, _fftn, _ifftn, _irfftn, _fft2, _ifft2, _irfft2),
    *(_fftshift, _ifftshift),
):
    _public = getattr(np.fft, _function.__name__[1:])
    DEFINITIONS[_public], SAMPLES[_public] = DEFINITIONS[_function], SAMPLES[_function]
    complex_rule(_public)(functools.partial(call, _function))
