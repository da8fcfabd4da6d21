"""The calls of Python that the library's own code makes. See Note [Fallback]."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from anfir.calling.replay.profile import Private
from anfir.calling.replay.sites import Effect
from anfir.library.abstract.asking import PRESUMED
from anfir.library.abstract.control import split
from anfir.library.abstract.values import FALSE, Held, Known, Opaque, Record, Union, Value, tuple_of
from anfir.passes.specialize.fallback.operations import ALL_OF_PYTHON, PURE, Manner, in_python
from anfir.passes.specialize.fallback.protocols import IS_HELD
from anfir.passes.specialize.state import Specializer

_SOLVER = "SciPy's solver runs in Python, and calls your function compiled"


def ask_python(
    specializer: Specializer, function: Callable[..., Any], args: Sequence[Value], label: str
) -> Value:
    presumed = PRESUMED[function]
    manner = Manner(function.__name__ + label, IS_HELD, Effect.NONE, presumed)
    return _called(specializer, function, args, attrs.evolve(manner, only_reads=True, channel=PURE))


def run_solver(
    specializer: Specializer, function: Callable[..., Any], args: Sequence[Value]
) -> Value:
    is_pure = args[0] == FALSE
    manner = Manner(
        function.__name__,
        _SOLVER,
        presumed=PRESUMED[function],
        only_reads=is_pure,
        channel=PURE if is_pure else ALL_OF_PYTHON,
        compiles_functions=True,
    )
    return _called(specializer, function, args, manner)


def _called(
    specializer: Specializer, function: Callable[..., Any], args: Sequence[Value], manner: Manner
) -> Value:
    # In a tuple the operands are not consumed, so that a later call of Python can have them.
    return _hidden(in_python(specializer, _applied, [Known(function), tuple_of(args)], {}, manner))


def _applied(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    return function(*args)


def _hidden(value: Value) -> Value:
    """With private objects as plain data, which sends no operation to Python."""
    if isinstance(value, Union):
        return split(value, _hidden)
    if isinstance(value, Record):
        return attrs.evolve(value, items=tuple(map(_hidden, value.items)))
    if isinstance(value, Held) and value.cls and issubclass(value.cls, Private):
        return Opaque(value.leaf, value.cls)
    return value
