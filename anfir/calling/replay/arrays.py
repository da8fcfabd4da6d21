"""The arrays that compiled code and Python share during one call. See Note [Replay]."""

import operator
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.errors import CompileError
from anfir.ir.memory_order import order_of

MAX_FEW, MAX_FEW_BYTES = 8, 1 << 16


def root_of(array: Any) -> Any:
    """The ndarray of which this one is a view, or itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def fresh_ids(box: Sequence[Any]) -> Iterator[int]:
    """Of the arrays in `box`, and in its tuples, to whose memory nothing else refers."""
    for k in range(len(box)):
        if sys.getrefcount(box[k]) > 2:  # the box's reference, and the argument
            continue
        if type(box[k]) is np.ndarray:
            if _is_alone(box[k]):
                yield id(box[k])
        elif isinstance(box[k], tuple) and type(box[k]).__getitem__ is tuple.__getitem__:
            yield from fresh_ids(box[k])


def _is_alone(array: Any) -> bool:
    if array.base is None:
        return bool(array.flags.owndata)
    return bool(
        type(array.base) is np.ndarray
        and sys.getrefcount(array.base) == 2
        and array.base.flags.owndata
        and array.transpose(order_of(array)).flags.c_contiguous
        and array.nbytes == array.base.nbytes
    )


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _writeable(array: Any) -> Any:
    """A view through which its memory can be restored, or None if nobody can write there."""
    view = array.view()
    try:
        view.flags.writeable = True
    except ValueError:
        return None
    return view


def _bytes_of(root: Any) -> Any:
    return root.transpose(order_of(root)).reshape(-1).view(np.uint8)


def _moved(view: Any, root: Any, target: Any) -> Any:
    """The same view of another buffer."""
    same = (view.shape, view.strides, view.dtype) == (target.shape, target.strides, target.dtype)
    if view is root and same:
        return target
    offset = _address(view) - _address(root)
    moved = np.ndarray(view.shape, view.dtype, _bytes_of(target), offset, view.strides)
    moved.flags.writeable = view.flags.writeable
    return moved


class Contents(NamedTuple):
    """What an array held at some moment."""

    array: Any
    data: bytes

    @classmethod
    def of(cls, array: Any) -> "Contents":
        return cls(array, array.tobytes())

    def is_current(self) -> bool:
        return bool(self.array.tobytes() == self.data)

    def restore(self) -> None:
        if not self.is_current() and (target := _writeable(self.array)) is not None:
            target[...] = np.frombuffer(self.data, target.dtype).reshape(target.shape)


class SharedArrays:
    def __init__(self) -> None:
        self.reachable: dict[Hashable, Any] = {}  # what any call of Python may write
        self._first: dict[Hashable, Contents] = {}  # in the order in which they were met
        # By the id of a buffer that Python has kept from an earlier run: it, and this run's buffer.
        self._twins: dict[int, tuple[Any, Any]] = {}

    @staticmethod
    def _key(array: Any) -> Hashable:
        return _address(array), array.shape, array.strides, array.itemsize

    def share(self, array: Any) -> None:
        self.reachable.setdefault(self._key(array), array)

    def is_saved(self, array: Any) -> bool:
        return self._key(array) in self._first

    def save(self, first: Contents) -> None:
        self._first.setdefault(self._key(first.array), first)

    def now(self) -> list[Contents]:
        """Of all that a replay may change."""
        self.update_kept()
        arrays = {key: first.array for key, first in self._first.items()} | self.reachable
        return list(map(Contents.of, arrays.values()))

    def rewind(self) -> None:
        self._twins.clear()
        for first in reversed(self._first.values()):  # where they overlap, the earliest counts
            first.restore()

    def forget(self) -> None:
        self.reachable.clear()
        self._first.clear()

    @property
    def has_twins(self) -> bool:
        return bool(self._twins)

    @property
    def are_few(self) -> bool:
        """Whether comparing all the reachable ones costs about as much as a call."""
        arrays = self.reachable.values()
        return len(arrays) <= MAX_FEW and sum(array.nbytes for array in arrays) <= MAX_FEW_BYTES

    @property
    def kept(self) -> list[Any]:
        return [old for old, _ in self._twins.values()]

    def pair(self, old: Any, new: Any) -> None:
        """Python has kept `old`, and was given it where this run gives `new`."""
        first, second = root_of(old), root_of(new)
        if first is second or id(first) in self._twins or not old.size:
            return
        places = (_address(x) - _address(root) for x, root in ((old, first), (new, second)))
        if first.nbytes != second.nbytes or len(set(places)) > 1 or old.shape != new.shape:
            raise CompileError("this call cannot be repeated: an array has changed its layout")
        if second.flags.owndata and second.flags.writeable:
            self._twins[id(first)] = first, second

    def current(self, array: Any) -> Any:
        """The array that stands for this one in the present run."""
        if not self._twins:
            return array
        if (root := root_of(array)).flags.owndata:
            twins = self._twins.get(id(root))
        else:  # a view that `as_strided` or a buffer has made
            offsets = ((_address(array) - _address(pair[0]), pair) for pair in self._twins.values())
            twins = next((pair for offset, pair in offsets if 0 <= offset < pair[0].nbytes), None)
        return _moved(array, *twins) if twins else array

    def lasting(self, result: Any, depth: int = 4) -> Any:
        """A result with its arrays replaced by those that Python has kept for them."""
        if not (self._twins and depth):
            return result
        if type(result) is tuple:
            items = tuple(self.lasting(item, depth - 1) for item in result)
            return result if all(map(operator.is_, items, result)) else items
        if type(result) in (list, dict):
            for key in list(result) if type(result) is dict else range(len(result)):
                result[key] = self.lasting(result[key], depth - 1)
        for old, new in self._twins.values() if type(result) is np.ndarray else ():
            if root_of(result) is new:
                return _moved(result, new, old)
        return result

    def update_kept(self) -> None:
        for old, new in self._twins.values():
            if (target := _writeable(old)) is not None:
                _bytes_of(target)[:] = _bytes_of(new)

    def apply(self, written: Contents) -> None:
        """Repeat a write of Python's in the present run's memory."""
        Contents(self.current(written.array), written.data).restore()
