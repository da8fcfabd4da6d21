"""Finds the plugins that installed packages declare, without reading every package's metadata."""

import contextlib
import functools
import importlib
import os
import pickle
import sys
from collections.abc import Iterator

from anfir.cache import disk


def _stamps() -> Iterator[tuple[str, int, int]]:
    """Of each file that could declare one. An entry of `sys.path` may also be an archive."""
    for entry in map(os.path.abspath, sys.path):
        files = [entry]
        with contextlib.suppress(OSError):
            folders = (x for x in sorted(os.listdir(entry)) if x.lower().endswith("-info"))
            files = [os.path.join(entry, folder, "entry_points.txt") for folder in folders]
        for file in files:
            with contextlib.suppress(OSError):
                status = os.stat(file)
                yield file, status.st_size, status.st_mtime_ns


@functools.cache
def declared() -> list[tuple[str, str]]:
    """The name and the target of each entry point in the group `anfir`."""
    key = disk.key_of("entry points", repr(list(_stamps())))
    if data := disk.load(key):
        return pickle.loads(data)  # type: ignore[no-any-return]
    entries = importlib.import_module("importlib.metadata").entry_points(group="anfir")
    found = [(entry.name, entry.value) for entry in entries]
    disk.store(key, pickle.dumps(found))
    return found
