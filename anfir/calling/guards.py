"""What a compiled program assumes about its inputs.

These classes are the definition. The native entry makes the same tests in machine code.
"""

from __future__ import annotations

import abc
import math
from typing import Any

import attrs
import numpy as np

from anfir.calling.sources import UNDEFINED, Arguments, Source
from anfir.ir.memory_order import fits_order, has_tied_strides, repeats_elements
from anfir.ir.types import DType, Ref


@attrs.frozen
class Guard(abc.ABC):
    source: Source

    @abc.abstractmethod
    def holds(self, found: Any, arguments: Arguments) -> bool: ...


@attrs.frozen
class IsUndefined(Guard):
    def holds(self, found: Any, arguments: Arguments) -> bool:
        return found is UNDEFINED


@attrs.frozen
class Is(Guard):
    other: Source

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return found is self.other.fetch(arguments)


@attrs.frozen
class HasType(Guard):
    """The object has exactly this type. An int must also fit in 64 bits."""

    type: type

    def holds(self, found: Any, arguments: Arguments) -> bool:
        is_too_large = type(found) is int and not -(2**63) <= found < 2**63
        return type(found) is self.type and not is_too_large


@attrs.frozen
class Equals(Guard):
    value: Any

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return is_same_constant(found, self.value)


@attrs.frozen
class HasLength(Guard):
    """The object is a tuple, list or dict of exactly this type and length."""

    type: type
    length: int

    def holds(self, found: Any, arguments: Arguments) -> bool:
        measure: Any = tuple.__len__ if isinstance(found, tuple) else len
        return type(found) is self.type and measure(found) == self.length


@attrs.frozen
class IsListOf(Guard):
    """The object is a list of any length, whose items all pass `HasType`."""

    type: type

    def holds(self, found: Any, arguments: Arguments) -> bool:
        typed = HasType(self.source, self.type)
        return type(found) is list and all(typed.holds(item, arguments) for item in found)


@attrs.frozen
class HasKeys(Guard):
    """A dict with these keys in this order."""

    keys: tuple[Any, ...]

    def holds(self, found: Any, arguments: Arguments) -> bool:
        if type(found) is not dict or len(found) != len(self.keys):
            return False
        return all(map(is_same_constant, found, self.keys))


@attrs.frozen
class AreDistinct(Guard):
    others: tuple[Source, ...]

    def holds(self, found: Any, arguments: Arguments) -> bool:
        identities = {id(found), *(id(other.fetch(arguments)) for other in self.others)}
        return len(identities) == 1 + len(self.others)


@attrs.frozen
class HasElements(Guard):
    """The object is another library's array, with this dtype and rank."""

    dtype: DType
    ndim: int

    def holds(self, found: Any, arguments: Arguments = ()) -> bool:
        return bool(found.dtype == self.dtype and found.ndim == self.ndim)


@attrs.frozen
class IsArray(Guard):
    type: Ref
    order: tuple[int, ...]
    writeable: bool
    dense: bool
    may_repeat: bool  # whether it may be broadcast along an axis
    may_tie: bool  # whether two axes may have one stride

    @property
    def is_c_order(self) -> bool:
        """Whether `order` is C order, the only one that fits a new empty array's zero strides."""
        return self.order == tuple(range(len(self.order)))

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return (
            type(found) is np.ndarray
            and (found.dtype, found.ndim) == (self.type.dtype, self.type.ndim)
            and (found.flags.aligned, found.flags.writeable) == (True, self.writeable)
            and (is_dense if self.dense else fits_order)(found, self.order)
            and (self.is_c_order or any(found.strides))
            and (self.may_repeat or not repeats_elements(found))
            and (self.may_tie or self.dense or not has_tied_strides(found))
        )


@attrs.frozen
class HasCutExtent(Guard):
    """An array's extent along `axis`, capped at `limit`, is unchanged."""

    axis: int
    limit: int
    extent: int

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return bool(min(found.shape[self.axis], self.limit) == self.extent)


def is_same_constant(found: Any, value: Any) -> bool:
    """Equality that, unlike `==`, tells `(1, 2)` from `(1.0, 2.0)`, and 0.0 from -0.0."""
    if type(found) is not type(value):
        return False
    if isinstance(value, tuple):
        items, wanted = (tuple(tuple.__iter__(x)) for x in (found, value))
        return len(items) == len(wanted) and all(map(is_same_constant, items, wanted))
    if type(value) is complex:
        return is_same_constant((found.real, found.imag), (value.real, value.imag))
    return bool(found.hex() == value.hex() if type(value) is float else found == value)


def is_dense(array: Any, order: tuple[int, ...]) -> bool:
    """Whether an array's strides are exactly those of a new array with this axis order."""
    sizes = [array.shape[axis] for axis in order]
    steps = (array.itemsize * math.prod(sizes[k + 1 :]) for k in range(len(sizes)))
    return all(array.strides[axis] == step for axis, step in zip(order, steps, strict=True))
