"""How library code that is written in Python says what it cannot do."""

import operator
from typing import TypeVar

from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, known, refuse_unless
from anfir.library.abstract.values import NONE, Known, Value, lift

T = TypeVar("T")


def refuse_if(condition: object, cause: str) -> None:
    """Raise a `CompileError` at the user's call."""


@rule(refuse_if)
def _refuse_if(condition: Value, cause: Known) -> Value:
    refuse_unless(number_node(call(operator.not_, condition)), cause.as_a(str))
    return NONE


def fixed(value: T, role: str) -> T:
    """The value as a constant, so that it may decide the length of a tuple."""
    return value


@rule(fixed)
def _fixed(value: Value, role: Known) -> Value:
    return lift(known(value, role.as_a(str)))
