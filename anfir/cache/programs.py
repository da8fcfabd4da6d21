"""Machine code in the disk cache, by the typed graph that it was made from.

That graph holds all that the code depends on: helpers in any file, constants, types and extents.
So nothing can be stale. `warm_start.py` finds the key without making the graph.
"""

import functools
import io
import os
import pickle
import sys
from typing import Any

import numpy as np

from anfir import loading
from anfir.cache import disk
from anfir.cache.fingerprint import Fingerprint
from anfir.ir import FuncGraph
from anfir.ir.nodes import OPERATORS, Operator


@functools.cache
def compiler_stamp() -> str:
    """Changes with any edit of our own source, as in an editable install."""
    stamps, folders = [], [os.path.dirname(os.path.dirname(__file__))]
    for folder in folders:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith(".py"):
                stamps.append(((status := entry.stat()).st_size, status.st_mtime_ns))
            elif entry.name != "__pycache__" and entry.is_dir():
                folders.append(entry.path)
    return disk.key_of(repr((stamps, sys.version, sys.flags.optimize, np.__version__)))


class _Pickler(pickle.Pickler):
    """The graph's own objects are those of the process that loads the program."""

    def __init__(self, file: io.BytesIO, objects: list[Any], whole: object) -> None:
        super().__init__(file)
        self._objects, self._whole = objects, whole
        self._numbers = {id(value): k for k, value in enumerate(objects)}

    def persistent_id(self, value: object) -> object:
        if isinstance(value, Operator):
            return value.name
        is_job = callable(value) and type(value).__module__.startswith("anfir.passes.")
        if is_job and value is not self._whole:
            return _pickled(value, self._objects)
        return self._numbers.get(id(value))


def _pickled(value: object, objects: list[Any]) -> bytes:
    _Pickler(file := io.BytesIO(), objects, value).dump(value)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, objects: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._objects = objects

    def persistent_load(self, name: str | int | bytes) -> object:
        if isinstance(name, bytes):
            return _LateJob(name, self._objects)
        if isinstance(name, str) and name not in OPERATORS:
            loading.load_scipy_rules()
        return OPERATORS[name] if isinstance(name, str) else self._objects[name]


class _LateJob:
    """A job that compiles something when called. Few ever are, and each needs the compiler."""

    def __init__(self, data: bytes, objects: list[Any]) -> None:
        self._load = functools.cache(lambda: _Unpickler(data, objects).load())

    def __call__(self, *arguments: object) -> object:
        return self._load()(*arguments)


class Stored:
    """The place of one program. It has no key if it uses code that no key covers."""

    def __init__(self, key: str | None, objects: list[Any]) -> None:
        self.key, self.objects = key, objects

    @classmethod
    def of(cls, typed: FuncGraph, machine: str) -> "Stored":
        found = Fingerprint(typed)
        is_allowed = all(operator.is_built_in for operator in found.operators)
        key = disk.key_of(compiler_stamp(), machine, found.text)
        return cls(key if is_allowed else None, found.objects)

    def load(self) -> Any:
        data = disk.load(self.key) if self.key else None
        return _Unpickler(data, self.objects).load() if data else None

    def save(self, code: object) -> None:
        if self.key:
            disk.store(self.key, _pickled(code, self.objects))
