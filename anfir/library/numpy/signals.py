"""Interpolation, convolution and window functions."""

from typing import Any

import numpy as np

from anfir.ir.types import has_few_elements
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.abstract.values import Array, Known, Value, python_number
from anfir.library.emit import arrays
from anfir.library.emit.slopes import differentiated_as, serves_derivative
from anfir.library.numpy.intrinsics import complex_from, from_numpy, intrinsic, refuse
from anfir.ops.interpolation import interpolated, is_ordered

_SHORT_KERNEL = 64  # terms that may be added in turn
_SHORT_TABLE = 1024  # knots whose order takes less time to check than a call of NumPy


@definition()
def between_knots(x: Any, xp: Any, fp: Any) -> Any:
    low, high = 0, len(xp) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if xp[middle] <= x:
            low = middle
        else:
            high = middle
    slope = (fp[high] - fp[low]) / (xp[high] - xp[low])
    if x == xp[high]:
        is_line = np.isfinite(slope)  # then the last knot has the slope from its left
        return differentiated_as(
            fp[high], fp[high] + slope * (x - xp[high]) if is_line else fp[high]
        )
    found = slope * (x - xp[low]) + fp[low]
    if found == found or x != x:
        return found
    # An infinite value spoils the line from one end, but perhaps not from the other.
    if x == xp[low]:
        return fp[low]
    found = slope * (x - xp[high]) + fp[high]
    return fp[low] if found != found and fp[low] == fp[high] else found


@definition(
    np.interp,
    samples=["f(matrix, rising, other, left=number)", "f(line, rising, other, period=0.5)"],
)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if not np.iscomplexobj(fp):
        return _interp_reals(x, xp, fp, left, right, period)
    values = np.asarray(fp)
    before = (None, None) if left is None else (left.real, left.imag)
    after = (None, None) if right is None else (right.real, right.imag)
    return complex_from(
        _interp_reals(x, xp, values.real, before[0], after[0], period),
        _interp_reals(x, xp, values.imag, before[1], after[1], period),
    )


@intrinsic
def _has_few_knots(xp: Value) -> Value:
    return Known(has_few_elements(arrays.as_array(xp).type))


@intrinsic
def _is_ordered(xp: Value, most: Value) -> Value:
    return python_number(is_ordered(arrays.as_array(xp).node, arrays.contents(most)))


@intrinsic
def _by_numpy(*operands: Value) -> Value:
    return arrays.allocate(interpolated(*map(arrays.contents, operands)))


@definition()
def _interp_reals(x: Any, xp: Any, fp: Any, left: Any, right: Any, period: Any) -> Any:
    x, xp, fp = np.asarray(x, np.float64), np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    if xp.ndim != 1 or fp.ndim != 1 or len(xp) != len(fp):
        raise ValueError("fp and xp must be one-dimensional and of the same length")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, order = np.asarray(x % period), np.argsort(xp % period)
        xp, fp = xp[order] % period, fp[order]
        xp = np.concatenate((xp[-1:] - period, xp, xp[:1] + period))
        fp = np.concatenate((fp[-1:], fp, fp[:1]))
    refuse_if(len(xp) == 0 and x.size == 0, "`interp` of nothing is not supported")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    found = x.flatten()
    if serves_derivative() or _has_few_knots(xp):
        refuse_if(not np.all(xp[1:] >= xp[:-1]), "`interp` needs `xp` in increasing order")
    elif not _is_ordered(xp, _SHORT_TABLE + 16 * x.size):  # a search reads only a few knots
        ends = float(fp[0] if left is None else left), float(fp[-1] if right is None else right)
        found = _by_numpy(found, xp, fp, *ends)
        return found.reshape(x.shape) if x.ndim else found[0]
    for k in range(len(found)):
        point = found[k]
        if point < xp[0]:
            found[k] = fp[0] if left is None else left
        elif point > xp[-1]:
            found[k] = fp[-1] if right is None else right
        else:
            found[k] = between_knots(point, xp, fp) if len(xp) > 1 else fp[0]
    return found.reshape(x.shape) if x.ndim else found[0]


@definition()
def _convolved(a: Any, v: Any, mode: Any, leans_right: bool) -> Any:
    if not isinstance(mode, str):
        refuse("`mode` must be a string")
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("the operands must have one dimension")
    if len(a) == 0 or len(v) == 0:
        raise ValueError("the operands cannot be empty")
    dtype = np.result_type(a.dtype, v.dtype)
    signal, kernel = np.asarray(a, dtype), np.asarray(v, dtype)
    if len(signal) < len(kernel):
        signal, kernel = kernel, signal
    signal = np.ascontiguousarray(signal)
    n, m = len(signal), len(kernel)
    if mode == "full":
        start, length = 0, n + m - 1
    elif mode == "same":
        start, length = m // 2 if leans_right else (m - 1) // 2, n
    elif mode == "valid":
        start, length = m - 1, n - m + 1
    else:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    out = np.zeros(length, dtype)
    if m > _SHORT_KERNEL and dtype.kind in "fc":
        backwards = np.ascontiguousarray(kernel[::-1])
        for j in range(start, start + length):
            low, high = max(0, j - m + 1), min(n, j + 1)
            out[j - start] = np.sum(
                signal[low:high] * backwards[low + m - 1 - j : high + m - 1 - j]
            )
        return out
    for k in range(m):
        low, high = max(start, k), min(start + length, k + n)
        out[low - start : high - start] += signal[low - k : high - k] * kernel[k]
    return out


@intrinsic
def _convolved_by_numpy(a: Array, v: Array, mode: Value) -> Value:
    return from_numpy(np.convolve, np.zeros(1, np.result_type(a.dtype, v.dtype)), a, v, mode)


@definition(np.convolve, samples=["f(line, vector, 'same')", "f(vector, waves[0])"])
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if (np.iscomplexobj(a) or np.iscomplexobj(v)) and not serves_derivative():
        return _convolved_by_numpy(a, v, mode)
    return _convolved(a if a.ndim else a[None], v if v.ndim else v[None], mode, False)


@definition(np.correlate, samples=["f(vector, line, 'full')", "f(line, vector)"])
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    v = v.conj() if v.dtype.kind == "c" else v
    return _convolved(a, v[::-1] if v.ndim else v, mode, a.size < v.size)


@definition()
def _offsets(M: Any) -> Any:
    """Twice each point's distance from the middle of a window."""
    return np.arange(1 - np.float64(M), np.float64(M), 2)


@definition(np.hanning)
def _hanning(M: Any) -> Any:
    if np.float64(np.asarray(M)) <= 1:
        return np.ones(int(M == 1))
    return 0.5 + 0.5 * np.cos(np.pi * _offsets(M) / (M - 1))


@definition(np.hamming)
def _hamming(M: Any) -> Any:
    if np.float64(np.asarray(M)) <= 1:
        return np.ones(int(M == 1))
    return 0.54 + 0.46 * np.cos(np.pi * _offsets(M) / (M - 1))


@definition(np.blackman)
def _blackman(M: Any) -> Any:
    if np.float64(np.asarray(M)) <= 1:
        return np.ones(int(M == 1))
    angles = np.pi * _offsets(M) / (M - 1)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


@definition(np.bartlett)
def _bartlett(M: Any) -> Any:
    if np.float64(np.asarray(M)) <= 1:
        return np.ones(int(M == 1))
    return 1 - np.abs(_offsets(M)) / (M - 1)
