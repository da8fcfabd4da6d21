"""An array as plain numbers, in the host's memory or a device's."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from anfir.ir.types import DType

Numbers = tuple[int, ...]


def dense_strides(sizes: Sequence[int], itemsize: int) -> Numbers:
    strides = [itemsize]
    for size in sizes[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1]) if sizes else ()


def merged(sizes: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[Numbers, list[Numbers]]:
    """The fewest loops that take several arrays through their elements in the same order."""
    loops: list[tuple[int, Numbers]] = []
    for axis, size in enumerate(sizes):
        steps = tuple(own[axis] for own in strides)
        if loops and loops[-1][1] == tuple(step * size for step in steps):
            size *= loops.pop()[0]
        if size != 1:
            loops.append((size, steps))
    each = [tuple(steps[k] for _, steps in loops) for k in range(len(strides))]
    return tuple(size for size, _ in loops), each


class Strided(NamedTuple):
    """Strides are in bytes."""

    dtype: DType
    address: int
    sizes: Numbers
    strides: Numbers

    @classmethod
    def of(cls, array: Any) -> "Strided":
        return cls(array.dtype, array.__array_interface__["data"][0], array.shape, array.strides)

    def at(self, address: int) -> "Strided":
        return Strided(self.dtype, address, self.sizes, self.strides)

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        start, stop = self.address, self.address + self.dtype.itemsize
        for size, stride in zip(self.sizes, self.strides, strict=True):
            if not size:
                return range(self.address, self.address)
            if stride < 0:
                start += (size - 1) * stride
            else:
                stop += (size - 1) * stride
        return range(start, stop)

    def may_overlap(self, other: "Strided") -> bool:
        mine, theirs = self.span, other.span
        return max(mine.start, theirs.start) < min(mine.stop, theirs.stop)

    @property
    def may_repeat(self) -> bool:
        """Whether two of its elements may be one, as in a broadcast or in sliding windows."""
        covered = self.dtype.itemsize
        for step, size in sorted(zip(map(abs, self.strides), self.sizes, strict=True)):
            if size > 1 and step < covered:
                return True
            covered += (size - 1) * step
        return False

    @property
    def lies_by_rows(self) -> bool:
        """Whether each row of its last two axes is contiguous, and ends before the next."""
        (rows, columns), (down, across) = self.sizes[-2:], self.strides[-2:]
        size = self.dtype.itemsize
        return (columns == 1 or across == size) and (rows == 1 or down >= columns * size)

    def as_ndarray(self, owner: object = None, writeable: bool = True) -> Any:
        """If the memory is a device's, nothing may read the result. It keeps `owner` alive."""
        described = {"shape": self.sizes, "strides": self.strides, "typestr": self.dtype.str}
        described |= {"data": (self.address, not writeable), "version": 3}  # type: ignore[dict-item]
        return np.asarray(SimpleNamespace(__array_interface__=described, owner=owner))
