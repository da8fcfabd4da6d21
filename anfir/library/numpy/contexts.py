"""`np.errstate`. Its "ignore" and "warn" matter only where a filter makes warnings errors."""

from typing import Any

import numpy as np

from anfir.calling.ambient import QUIET
from anfir.errors import Unsupported
from anfir.library.abstract.registry import library_class, rule
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import NONE, Known, Value


@library_class(np.errstate)
class _Quiet:
    def __init__(self, outside: Any, inside: Any) -> None:
        self.outside, self.inside = outside, inside

    def __enter__(self) -> None:
        _enter(self.outside, self.inside)

    def __exit__(self, *details: Any) -> None:
        _leave(self.outside)


def _enter(outside: object, inside: object) -> None:
    """Stands for the change of the faults that NumPy warns of."""


def _leave(outside: object) -> None:
    """Stands for its undoing."""


@rule(_enter)
def _enter_block(outside: Known, inside: Known) -> Value:
    if current.stage.faults != outside.value:
        raise Unsupported("this `np.errstate` was made under other settings than it is used in")
    current.stage.faults = None if inside == NONE else inside.as_a(frozenset)
    return NONE


@rule(_leave)
def _leave_block(outside: Known) -> Value:
    """The handler of a `with` is compiled after its body, so this runs however the body ends."""
    current.stage.faults = None if outside == NONE else outside.as_a(frozenset)
    return NONE


@rule(np.errstate)
def _errstate(**settings: Value) -> Value:
    given = {name: known(setting, "a setting") for name, setting in settings.items()}
    if not (given.keys() <= {"all", *np.geterr()} and all(x in QUIET for x in given.values())):
        raise Unsupported(
            'np.errstate is only supported with "ignore" and "warn"',
            "test the result with `np.isfinite` instead",
        )
    outside = inside = current.stage.faults
    if outside is not None:
        before = {fault: "warn" if fault in outside else "ignore" for fault in np.geterr()}
        after = {
            fault: given.get(fault) or given.get("all") or old for fault, old in before.items()
        }
        inside = frozenset(fault for fault, setting in after.items() if setting == "warn")
    return call(_Quiet, Known(outside), Known(inside))
