"""Looks through the operands that compiled code has built for a call of Python."""

from __future__ import annotations

import functools
import gc
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from anfir.calling.origins import is_users_own

ATOMS = frozenset([bool, int, float, complex, str, type(None), np.float64, np.int64])


def contents(found: Any, seen: set[int]) -> Iterator[Any]:
    """An operand that compiled code has built, and all that it holds."""
    yield found
    if type(found) in ATOMS or id(found) in seen:
        return
    seen.add(id(found))
    if isinstance(found, dict):
        parts: Any = [*found, *found.values()]
    elif isinstance(found, tuple | list | set | deque):
        parts = found
    elif isinstance(found, FunctionType):
        parts = [*(found.__closure__ or ()), found.__defaults__, found.__kwdefaults__]
    elif isinstance(found, CellType | functools.partial | MethodType | BuiltinMethodType):
        parts = [x for x in gc.get_referents(found) if not isinstance(x, ModuleType | type)]
    else:
        is_instance = not isinstance(found, type | ModuleType) and is_users_own(type(found))
        parts = getattr(found, "__dict__", {}).values() if is_instance else ()
    for part in parts:
        yield from contents(part, seen)


def is_array(found: object) -> bool:
    return type(found) is np.ndarray and not found.dtype.hasobject


def glance(parts: Sequence[Any], with_data: bool) -> list[tuple[int, object, bytes]]:
    """For each: how many references it and its base have, and an array's header and contents."""
    count = sys.getrefcount
    return [
        (
            count(x) + (0 if x.base is None else count(x.base)),
            (x.shape, x.strides, x.dtype),
            x.tobytes() if with_data else b"",
        )
        if type(x) is np.ndarray
        else (count(x), None, b"")
        for x in parts
    ]
