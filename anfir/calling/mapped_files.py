"""Two mappings of one file share memory at different addresses, which no test of overlap sees."""

import itertools
import mmap
import os
import weakref
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anfir.errors import compile_error
from anfir.ir import Location

_MAPS = Path("/proc/self/maps")


class _Place(NamedTuple):
    file: Hashable
    shift: int | None  # from an address to its position in the file, if that is known


_places: weakref.WeakKeyDictionary[mmap.mmap, _Place | None] = weakref.WeakKeyDictionary()


def require_one_mapping_each(path: Sequence[Location], written: int, *arrays: Any) -> None:
    """Refuse if one of the first `written` arrays overlaps another through a second mapping."""
    mappings = [(k, found) for k, x in enumerate(arrays) if (found := _mapping_of(x)) is not None]
    for (k, a), (j, b) in itertools.combinations(mappings, 2):
        if k < written and a is not b and _meet(arrays[k], _places[a], arrays[j], _places[b]):
            cause = "an array that this function writes maps the same file as another of its arrays"
            raise compile_error(cause, path, "map the file once, and pass views of that")


def _meet(a: Any, at_a: _Place | None, b: Any, at_b: _Place | None) -> bool:
    if at_a is None or at_b is None or at_a.file != at_b.file:
        return False
    if at_a.shift is None or at_b.shift is None:
        return True
    (a_low, a_high), (b_low, b_high) = byte_bounds(a), byte_bounds(b)
    distance = at_b.shift - at_a.shift
    return a_low < b_high + distance and b_low + distance < a_high


def _mapping_of(array: Any) -> mmap.mmap | None:
    owner, name = array, None
    while isinstance(owner, np.ndarray | memoryview):
        name = getattr(owner, "filename", name)
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if not isinstance(owner, mmap.mmap):
        return None
    if owner not in _places:
        by_name = _Place(os.path.realpath(name), None) if name else None
        _places[owner] = _place_of(owner) if _MAPS.exists() else by_name
    return owner


def _place_of(mapping: mmap.mmap) -> _Place | None:
    """A mapping's file, by device and inode, which even deleted files have on Linux."""
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    for line in _MAPS.read_bytes().splitlines():
        span, _, offset, device, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end and int(inode):
            return _Place((device, inode), int(offset, 16) - start)
    return None
