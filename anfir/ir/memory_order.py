"""The order in which the axes of an ndarray lie in memory, and the int that encodes it.

A *stride code* has four bits for each axis, starting from the lowest. They rank the axis by the
length of its stride: 1 for the shortest, and 0 for an axis along which the address does not
change. `GAPS` is set unless the elements fill one block of memory in ascending order.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Order = tuple[int, ...]  # the axes, from the longest stride to the shortest
RANK_BITS, MAX_RANKED_AXES = 4, 15
GAPS = 1 << RANK_BITS * MAX_RANKED_AXES


def fits_order(array: Any, permutation: Order) -> bool:
    strides = [
        abs(array.strides[k]) for k in permutation if array.shape[k] > 1 and array.strides[k]
    ]
    return all(a >= b for a, b in itertools.pairwise(strides))


def order_of(array: Any) -> Order:
    """An array's axes from the longest stride to the shortest. C order is preferred if it fits."""
    axes = tuple(range(array.ndim))
    if fits_order(array, axes):
        return axes
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))


def repeats_elements(array: Any) -> bool:
    """Whether an array is broadcast along some axis, which then has no place in the order."""
    pairs = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(n > 1 and not step for n, step in pairs)


def has_tied_strides(array: Any) -> bool:
    """Whether two axes have one stride, as in sliding windows. A transposition then ranks anew."""
    pairs = zip(array.shape, array.strides, strict=True)
    steps = [abs(step) for n, step in pairs if n > 1 and step]
    return len(set(steps)) < len(steps)


def code_of_order(order: Order) -> int:
    return sum(rank << RANK_BITS * axis for rank, axis in enumerate(reversed(order), 1))


def code_of_array(array: Any, ranks_units: bool = False) -> int:
    pairs = zip(array.shape, array.strides, strict=True)
    steps = [abs(step) if ranks_units or n != 1 else 0 for n, step in pairs]
    ranks = (step and 1 + sum(0 < other < step for other in steps) for step in steps)
    is_dense = array.transpose(order_of(array)).flags.c_contiguous
    return sum(rank << RANK_BITS * k for k, rank in enumerate(ranks)) | (0 if is_dense else GAPS)


def ranks_in(code: int, ndim: int) -> list[int]:
    return [code >> RANK_BITS * axis & (1 << RANK_BITS) - 1 for axis in range(ndim)]


def order_in(code: int, ndim: int) -> Order:
    ranks = ranks_in(code, ndim)
    return tuple(sorted(range(ndim), key=lambda axis: -ranks[axis]))


def miniature(dtype: Any, code: int, shape: Sequence[int]) -> Any:
    """A sample array with this stride code: valid indices if ints, invertible if square."""
    ranks, step = ranks_in(code, len(shape)), np.dtype(dtype).itemsize * (2 if code & GAPS else 1)
    spans = [max(size, 1) for size in shape]
    inside = (
        math.prod(n for n, other in zip(spans, ranks, strict=True) if 0 < other < rank)
        for rank in ranks
    )
    strides = [step * count if rank else 0 for rank, count in zip(ranks, inside, strict=True)]
    array = np.ndarray(shape, dtype, np.zeros(2 * math.prod(spans), dtype), 0, strides)
    if array.dtype.kind in "fc":
        array[...] = np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 1
    return array


def steps_like(array: Any) -> list[int]:
    """Strides, counted in elements, for a copy that NumPy treats as it treats `array`.

    They have the same ranks and signs, and leave a gap of one element wherever it has a gap.
    """
    if array.flags.forc:
        return [stride // array.itemsize for stride in array.strides]
    steps, step, dense = [0] * array.ndim, 1, array.itemsize
    for axis in sorted(range(array.ndim), key=lambda k: (abs(array.strides[k]), -k)):
        size, stride = array.shape[axis], array.strides[axis]
        if stride:
            own = step + (abs(stride) != dense)
            steps[axis] = own if stride > 0 else -own
            if size > 1:
                step, dense = own * size, abs(stride) * size
    return steps


def strided_copy(array: Any, steps: Sequence[int]) -> Any:
    """A copy with these strides, counted in elements."""
    reaches = [max(size - 1, 0) * int(step) for size, step in zip(array.shape, steps, strict=True)]
    strides, span = [int(step) * array.itemsize for step in steps], 1 + sum(map(abs, reaches))
    if span == array.size and min(reaches, default=0) >= 0:  # it can own its memory
        copy = np.ndarray(array.shape, array.dtype, strides=strides)
    else:
        start = -sum(reach for reach in reaches if reach < 0) * array.itemsize
        copy = np.ndarray(array.shape, array.dtype, np.empty(span, array.dtype), start, strides)
    copy[...] = array
    return copy
