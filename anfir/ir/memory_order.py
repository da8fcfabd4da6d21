"""The order in which the axes of an ndarray lie in memory."""

import itertools
from typing import Any


def fits_order(array: Any, order: tuple[int, ...]) -> bool:
    strides = [abs(array.strides[k]) for k in order if array.shape[k] > 1 and array.strides[k]]
    return all(a >= b for a, b in itertools.pairwise(strides))


def order_of(array: Any) -> tuple[int, ...]:
    """The axes from the longest stride to the shortest; C order wherever that is not wrong."""
    axes = tuple(range(array.ndim))
    if fits_order(array, axes):
        return axes
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))
