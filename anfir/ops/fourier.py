"""Fourier, cosine and sine transforms, as NumPy or SciPy computes them, and their transposes."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type, complex_dtype
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size
from anfir.ops.shapes import OverLeadingAxes

# A half spectrum stands for one in which each frequency has a conjugate mirror image.
TO_HALF, FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")
_TRANSPOSES = {"rfft": "hfft", "hfft": "rfft", "irfft": "ihfft", "ihfft": "irfft"}
_imported = functools.cache(importlib.import_module)


class Plan(NamedTuple):
    """What is constant in a transform. The IR holds it as a plain tuple."""

    module: str
    name: str  # the function in `module`, such as "rfft" or "fftn"
    axes: tuple[int, ...]  # negative
    norm: str | None
    type: int | None  # of a cosine or sine transform

    def steps(self) -> list[tuple[str, int]]:
        """The transforms over one axis that make it up, each with its position in `axes`."""
        name, (*others, last) = self.name.removesuffix("n"), range(len(self.axes))
        if name == "irfft":
            return [*(("ifft", k) for k in others), (name, last)]
        return [(name, last), *((name.removeprefix("r"), k) for k in reversed(others))]

    def run(self, name: str, x: Any, lengths: Any, axes: Any, workers: int | None) -> Any:
        function = getattr(_imported(self.module), name)
        if workers is None and self.type is None:
            return function(x, lengths, axes, self.norm)
        options = {} if workers is None else {"workers": int(workers)}
        first = (x,) if self.type is None else (x, self.type)
        return function(*first, lengths, axes, self.norm, **options)


_plan = functools.cache(Plan)


def _multiplicities(length: int, axis: int, like: Any) -> Any:
    """How often each frequency of a half spectrum occurs in the whole."""
    counts = np.ones(length // 2 + 1, like.real.dtype)
    counts[1 : (length + 1) // 2] = 2
    return counts.reshape(-1, *[1] * (-1 - axis))


def _cosines_transposed(plan: Plan, name: str, x: Any, axis: int, workers: Any) -> Any:
    """The types 2 and 3 are each other's transposes, but for an end point that counts half."""
    assert plan.type is not None
    other = {2: 3, 3: 2}.get(plan.type, plan.type)
    is_cosine, length = name.endswith("dct"), x.shape[axis]

    def weights(type_: int) -> Any:
        """The weights of the terms of the sum. An inverse of type 2 has those of type 3."""
        each = np.ones(length, x.real.dtype)
        if plan.norm != "ortho" and type_ == (2 if name.startswith("i") else 3):
            each[0 if is_cosine else -1] = 0.5
        if plan.norm != "ortho" and type_ == 1 and is_cosine:
            each[[0, -1]] = 0.5
        return each.reshape(-1, *[1] * (-1 - axis))

    result = plan._replace(type=other).run(name, x / weights(other), length, axis, workers)
    return result * weights(plan.type)


def _resized(x: Any, axis: int, size: int) -> Any:
    if size <= x.shape[axis]:
        return x.swapaxes(axis, 0)[:size].swapaxes(axis, 0)
    widths = [(0, 0)] * x.ndim
    widths[axis] = 0, size - x.shape[axis]
    return np.pad(x, widths)


def _transposed(plan: Plan, x: Any, lengths: list[int], sizes: list[int], workers: Any) -> Any:
    """`sizes` are the extents of the transform's own operand."""
    extents, steps = dict(zip(plan.axes, sizes, strict=True)), []
    for name, k in plan.steps():
        axis, length = plan.axes[k], lengths[k]
        steps.append((name, axis, length, extents[axis]))
        extents[axis] = length // 2 + 1 if name in TO_HALF else length
    for name, axis, length, size in reversed(steps):
        if name in TO_HALF:
            x = x * (1 / _multiplicities(length, axis, x))
        if plan.type is None:
            x = plan.run(_TRANSPOSES.get(name, name), x, length, axis, workers)
        else:
            x = _cosines_transposed(plan, name, x, axis, workers)
        if name in FROM_HALF:
            x *= _multiplicities(length, axis, x)
        x = _resized(x, axis, size)
    return x


class _Fft(Primitive):
    """`fft(x, plan, is_transposed, dtype, workers, *lengths, *sizes)`.

    For each axis of the plan, there is the length of the transform and the extent of the result.
    """

    linear = True
    traits = Trait.OWNS_RESULT
    samples = ("np.fft.fft(matrix)",)

    def infer(self, x: Node, plan: Node, is_transposed: Node, dtype: Node, *more: Node) -> Type:
        shape, axes = list(x.numeric.shape), Plan(*plan.value).axes
        for axis, size in zip(axes, more[-len(axes) :], strict=True):
            shape[axis] = static_size(size)
        return Tensor(np.dtype(dtype.value), tuple(shape))

    def evaluate(
        self, x: Any, given: Any, is_transposed: bool, dtype: Any, workers: Any, *more: int
    ) -> Any:
        plan = _plan(*given)
        _, name, axes, _, _ = plan
        if is_transposed:
            numbers = [*map(int, more)]
            result = _transposed(plan, x, numbers[: len(axes)], numbers[len(axes) :], workers)
        elif name[-1] == "n":
            lengths = [*map(int, more[: len(axes)])]
            is_whole = name != "irfftn" and lengths == [x.shape[axis] for axis in axes]
            result = plan.run(name, x, None if is_whole else lengths, axes, workers)
        else:
            result = plan.run(name, x, int(more[0]), axes[0], workers)
        if result.dtype != dtype and np.dtype(dtype).kind != "c":
            result = result.real
        return np.ascontiguousarray(result, dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        x, axes = operands[0], Plan(*operands[1].value).axes
        sizes = dict(zip(axes, operands[-len(axes) :], strict=True))
        return sizes.get(axis - x.numeric.ndim, (x, axis))

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        x, plan, is_transposed, _, *more = operands
        axes = Plan(*plan.value).axes
        sizes = (x.shape[axis] for axis in axes)
        return self(cotangent, plan, not is_transposed.value, x.dtype, *more[: -len(axes)], *sizes)

    def batch_first(self, count: Node, *operands: Node) -> Node:
        return self(*operands)


class _FftOfPairs(OverLeadingAxes):
    """`fourier(z, inverse)`, which only IR files of 0.1.0 have. Neither direction is scaled.

    The last axis of `z` holds real and imaginary parts, and the one before it is transformed.
    """

    linear = True

    def infer(self, z: Node, inverse: Node) -> Type:
        return Tensor(z.numeric.dtype, z.numeric.shape)

    def evaluate(self, z: Any, inverse: bool) -> Any:
        whole = np.ascontiguousarray(z).view(complex_dtype(z.dtype))[..., 0]
        result = np.fft.ifft(whole, norm="forward") if inverse else np.fft.fft(whole)
        return np.ascontiguousarray(result)[..., None].view(z.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, not operands[1].value)


fft, fourier = _Fft("fft"), _FftOfPairs("fourier")
