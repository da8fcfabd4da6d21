"""Two mappings of one file share memory at different addresses, which no test of overlap sees."""

import itertools
import mmap
import os
import weakref
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anfir.errors import compile_error
from anfir.ir import Location

_MAPS = Path("/proc/self/maps")
_files: weakref.WeakKeyDictionary[mmap.mmap, Hashable] = weakref.WeakKeyDictionary()


def require_one_mapping_each(path: Sequence[Location], written: int, *arrays: Any) -> None:
    """The first `written` arrays are those that the program may write."""
    mappings = [(k, found) for k, x in enumerate(arrays) if (found := _mapping_of(x)) is not None]
    for (k, a), (_, b) in itertools.combinations(mappings, 2):
        if k < written and a is not b and _files[a] is not None and _files[a] == _files[b]:
            cause = "an array that this function writes maps the same file as another of its arrays"
            raise compile_error(cause, path, "map the file once, and pass views of that")


def _mapping_of(array: Any) -> mmap.mmap | None:
    owner, name = array, None
    while isinstance(owner, np.ndarray | memoryview):
        name = getattr(owner, "filename", name)
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if not isinstance(owner, mmap.mmap):
        return None
    if owner not in _files:
        _files[owner] = _file_at(owner) if _MAPS.exists() else name and os.path.realpath(name)
    return owner


def _file_at(mapping: mmap.mmap) -> Hashable:
    """Its device and inode. Linux knows them for shared memory and deleted files too."""
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    for line in _MAPS.read_bytes().splitlines():
        span, _, _, device, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end and int(inode):
            return device, inode
    return None
