"""Guards on the state of the process: classes, abstract base classes, and NumPy's warnings.

Each is tested in Python. The native entry first compares a stamp that is cheap to read, such as a
class's version number, and calls Python only if that has changed since the guard last held.
"""

import abc
import contextlib
import operator
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import attrs
import numpy as np

from anfir.calling.guards import Guard
from anfir.calling.sources import Arguments, Fixed

QUIET = (None, "ignore", "warn")  # the settings of `np.errstate` that do not change a result
HUNTING_NANS = ContextVar("debug_nans", default=False)  # while set, every program's guards fail
FILTERS_ARE_GLOBAL = not getattr(sys.flags, "context_aware_warnings", False)
# Python adds these to a class when it is copied or inspected.
_NOTES = ("__slotnames__", "__annotations__", "__annotations_cache__", "__annotate_func__")


@attrs.frozen
class Ambient(Guard):
    """A guard on the process's state. Its `source` only names it in messages.

    The test runs Python, so it must come before any guard that borrows a reference.
    """

    source: Fixed

    @abc.abstractmethod
    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool: ...


def _behaviour(name: str, value: object) -> object:
    """The part of a class attribute that matters to a program which has not read it."""
    if type(value) is FunctionType:
        return value.__code__
    if name.startswith("__") and name.endswith("__"):
        return value
    return (
        type(value) if hasattr(type(value), "__get__") or hasattr(type(value), "__set__") else None
    )


def outline_of(cls: type) -> tuple[object, ...]:
    """The objects that decide how a class and its instances behave. Its plain data is left out."""
    outline: list[object] = [type(cls)]
    for base in cls.__mro__:
        outline.append(base)
        for name, value in list(vars(base).items()) if can_change(base) else ():
            outline += () if name in _NOTES else (name, _behaviour(str(name), value))
    return tuple(outline)


def can_change(cls: type) -> bool:
    is_immutable = 1 << 8
    return not cls.__flags__ & is_immutable


@attrs.frozen
class ClassIsUnchanged(Ambient):
    """The class has the same bases, and they have the same methods and descriptors."""

    outline: tuple[object, ...] = attrs.field(eq=id)

    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool:
        now = outline_of(self.source.value)
        return len(now) == len(self.outline) and all(map(operator.is_, now, self.outline))


@attrs.frozen
class IsNotRegistered(Ambient):
    """The class has not been registered as a virtual subclass of `classes`."""

    classes: Any

    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool:
        return not issubclass(self.source.value, self.classes)


@attrs.frozen
class ErrorsAreQuiet(Ambient):
    """NumPy is not set to raise on floating-point errors, which compiled code would not do.

    It also fails under `debug_nans`, which is how those calls leave the fast path.
    """

    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool:
        return not HUNTING_NANS.get() and all(setting in QUIET for setting in np.geterr().values())


def _filters() -> list[Any]:
    return list(
        vars(warnings)["filters"] if FILTERS_ARE_GLOBAL else vars(warnings)["_get_filters"]()
    )


def raising_faults() -> frozenset[str] | None:
    """The floating-point faults that NumPy warns of, if a filter may make that an error."""
    for action, message, category, module, line in _filters():
        covers = issubclass(RuntimeWarning, category)
        if action == "error" and (covers or issubclass(category, RuntimeWarning)):
            return frozenset(fault for fault, setting in np.geterr().items() if setting == "warn")
        if covers and not (message or module or line):
            break
    return None


@attrs.frozen
class FaultsRaise(Ambient):
    """`raising_faults()` still gives `faults`."""

    faults: frozenset[str] | None
    accepted_filters: list[Any] = attrs.field(factory=lambda: [None], eq=False)  # the stamp

    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool:
        filters = _filters()
        if is_same := raising_faults() == self.faults:
            self.accepted_filters[:] = filters
        return is_same


@contextlib.contextmanager
def hunting(is_on: bool) -> Iterator[None]:
    token = HUNTING_NANS.set(is_on)
    try:
        yield
    finally:
        HUNTING_NANS.reset(token)


@contextlib.contextmanager
def debug_nans() -> Iterator[None]:
    """In this block, a NaN in a compiled function's result raises `FloatingPointError`.

    The message names the line that made it, in the function or in its derivative.
    """
    with hunting(True), np.errstate():  # native entries check the flag only if an errstate is set
        yield
