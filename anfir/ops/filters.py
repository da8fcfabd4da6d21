"""Convolution and recursion, in which the derivatives of all linear filters are written."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size

# The number of terms from which FFTs are faster, for one axis and for more.
_LONG_LINE, _LONG_SUM = 1024, 160


def _window(x: Any, starts: Sequence[int], sizes: Sequence[int]) -> Any:
    """A part of `x`, which is zero outside its bounds."""
    source, target = [], []
    for start, size, extent in zip(starts, sizes, x.shape, strict=True):
        low = max(start, 0)
        high = max(min(start + size, extent), low)
        source.append(slice(low, high))
        target.append(slice(low - start, high - start))
    if (part := x[tuple(source)]).shape == tuple(sizes):
        return part
    whole = np.zeros(sizes, x.dtype)
    whole[tuple(target)] = part
    return whole


def _by_fft(padded: Any, kernel: Any) -> Any:
    fft, is_real = importlib.import_module("scipy.fft"), padded.dtype.kind == "f"
    forward, back = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
    axes = [k for k, extent in enumerate(kernel.shape) if extent > 1]
    lengths = [fft.next_fast_len(padded.shape[k], is_real) for k in axes]
    whole = back(forward(padded, lengths, axes) * forward(kernel, lengths, axes), lengths, axes)
    return whole[tuple(slice(m - 1, n) for m, n in zip(kernel.shape, padded.shape, strict=True))]


def _convolution(a: Any, b: Any, offsets: Sequence[int], sizes: Sequence[int]) -> Any:
    signal, kernel = (a, b) if a.size >= b.size else (b, a)
    if not (terms := min(kernel.size, math.prod(sizes))):
        return np.zeros(sizes, a.dtype)
    starts = [offset - m + 1 for offset, m in zip(offsets, kernel.shape, strict=True)]
    padded = _window(signal, starts, [n + m - 1 for n, m in zip(sizes, kernel.shape, strict=True)])
    is_line = padded.size == padded.shape[-1]
    if terms > (_LONG_LINE if is_line else _LONG_SUM):
        return _by_fft(padded, kernel)
    if is_line:
        return np.convolve(padded.ravel(), kernel.ravel(), "valid").reshape(sizes)
    padded, kernel = np.ascontiguousarray(padded), np.flip(kernel).copy()
    windows = np.ndarray((*sizes, *kernel.shape), a.dtype, padded, 0, padded.strides * 2)
    outer, inner = range(a.ndim), range(a.ndim, 2 * a.ndim)
    return np.einsum(windows, [*outer, *inner], kernel, [*inner], [*outer])


class _Convolve(Primitive):
    """`convolve(a, b, is_correlation, *offsets, *sizes)`, with an offset and a size for each axis.

    Element `i` is the sum of `a[i + offset - k] * b[k]` over `k`, or for a correlation that of
    `a[i - offset + k] * b[k]`. The operands are zero outside their bounds.
    """

    traits = Trait.COMPLEX_JVP

    def infer(self, a: Node, b: Node, is_correlation: Node, *more: Node) -> Type:
        return Tensor(a.numeric.dtype, tuple(map(static_size, more[a.numeric.ndim :])))

    def evaluate(self, a: Any, b: Any, is_correlation: bool, *more: int) -> Any:
        offsets, sizes = [*map(int, more[: a.ndim])], [*map(int, more[a.ndim :])]
        if is_correlation:
            b, offsets = np.flip(b), [m - 1 - k for m, k in zip(b.shape, offsets, strict=True)]
        return np.ascontiguousarray(_convolution(a, b, offsets, sizes))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[axis - operands[0].numeric.ndim]

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        a, b, *more = operands
        return self(a, tangent, *more) if position else self(tangent, b, *more)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        a, b, is_correlation, *more = operands
        extents = *more[: len(more) // 2], *operands[position].shape
        if not is_correlation.value:
            return self(cotangent, a if position else b, True, *extents)
        return (
            self(a, cotangent, True, *extents) if position else self(cotangent, b, False, *extents)
        )


class _Deconvolve(Primitive):
    """`deconvolve(x, a, is_correlation)`: the `y` of which `convolve` with `a` makes `x`.

    That is a recursion along the last axis. The other axes of `a` have the extent 1.
    """

    traits = Trait.COMPLEX_JVP

    def infer(self, x: Node, a: Node, is_correlation: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def evaluate(self, x: Any, a: Any, is_correlation: bool) -> Any:
        if a.size == 1 or not x.size:
            return np.ascontiguousarray(x / a.flat[0])
        run, step = importlib.import_module("scipy.signal").lfilter, -1 if is_correlation else 1
        return np.ascontiguousarray(
            run(np.ones(1, x.dtype), a.ravel(), x[..., ::step])[..., ::step]
        )

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        _, a, is_correlation = operands
        if not position:
            return self(tangent, a, is_correlation)
        change = convolve(out, tangent, is_correlation, *[0] * out.ndim, *out.shape)
        return -self(change, a, is_correlation)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, operands[1], not operands[2].value)


convolve, deconvolve = _Convolve("convolve"), _Deconvolve("deconvolve")
