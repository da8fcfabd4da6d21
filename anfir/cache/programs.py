"""Programs in the disk cache, by the typed graph that they were made from.

That graph holds all that a program depends on: helpers in any file, constants, types and extents.
So nothing can be stale, at the price of parsing and specialising before each look-up.
"""

import functools
import io
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from anfir.cache import disk
from anfir.cache.fingerprint import Fingerprint
from anfir.ir import FuncGraph, Operator
from anfir.ir.nodes import OPERATORS
from anfir.ops.base import RESERVED_NAMES


@functools.cache
def _compiler() -> str:
    """Changes with any edit of our own source, as in an editable install."""
    stamps = []
    for folder, subfolders, names in os.walk(Path(__file__).parents[1], followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for status in (os.stat(os.path.join(folder, name)) for name in sorted(names)):
            stamps.append((status.st_size, status.st_mtime_ns))
    return repr((stamps, sys.version, np.__version__))


class _Pickler(pickle.Pickler):
    """The graph's own objects are those of the process that loads the program."""

    def __init__(self, file: io.BytesIO, objects: list[Any]) -> None:
        super().__init__(file)
        self._numbers = {id(value): k for k, value in enumerate(objects)}

    def persistent_id(self, value: object) -> object:
        return value.name if isinstance(value, Operator) else self._numbers.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, objects: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._objects = objects

    def persistent_load(self, name: str | int) -> object:
        return OPERATORS[name] if isinstance(name, str) else self._objects[name]


class Stored:
    """The place of one program."""

    def __init__(self, typed: FuncGraph, machine: str) -> None:
        found = Fingerprint(typed)
        self._objects = found.objects
        self._key = disk.key_of(_compiler(), machine, found.text)
        # The rules of a user's own primitive are code that the key does not cover.
        self._is_allowed = all(operator.name in RESERVED_NAMES for operator in found.operators)

    def load(self) -> Any:
        data = disk.load(self._key) if self._is_allowed else None
        return _Unpickler(data, self._objects).load() if data else None

    def save(self, code: object) -> None:
        if self._is_allowed:
            _Pickler(file := io.BytesIO(), self._objects).dump(code)
            disk.store(self._key, file.getvalue())
