"""What the models need beyond plain NumPy. See Note [Emulated objects]."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import attrs

from anfir.calling.replay import expectations
from anfir.calling.replay.profile import Seen
from anfir.calling.replay.sites import Effect
from anfir.library.abstract.control import branch, split
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Held,
    Known,
    Opaque,
    Record,
    Union,
    Value,
    is_record,
    tuple_of,
)
from anfir.ops import layouts
from anfir.passes.specialize.fallback.live import Emulated
from anfir.passes.specialize.fallback.operations import Manner, in_python
from anfir.passes.specialize.fallback.protocols import IS_HELD
from anfir.passes.specialize.state import Specializer


class Private:
    """Base of the objects that the models keep in Python. The program never sees one."""

    __slots__ = ()


def is_emulated(value: Any) -> bool:
    """`isinstance` cannot tell, since it answers for the real class."""
    return isinstance(value, Emulated)


@rule(is_emulated)
def _is_emulated(value: Value) -> Value:
    return Known(is_record(value, Emulated))


def rarely(condition: Any) -> bool:
    """The condition, compiled as false until a run finds it true.

    A branch that leaves its work to Python would otherwise cost every call its gradient.
    """
    return bool(condition)


@rule(rarely)
def _rarely(condition: Value) -> Value:
    specializer, truth = cast("Specializer", current.stage), call(bool, condition)
    if isinstance(truth, Known) or _place(specializer) in specializer.facts.profile.reached:
        return truth
    branch(number_node(truth), lambda: await_rare_case(specializer), lambda: NONE)
    return FALSE


def _place(specializer: Specializer) -> Hashable:
    return *specializer.path, "rare"


def await_rare_case(specializer: Specializer) -> Value:
    """End this path, unless a run has come this far."""
    profile, place = specializer.facts.profile, _place(specializer)
    if place not in profile.reached:
        parts = [layouts.Constant(profile), layouts.Constant(place)]
        specializer.end_in_miss(layouts.Call(expectations.reached, parts))
    return NONE


def read_only(array: Any, is_refused: bool = False) -> Any:
    """A view. A write to it raises NumPy's error, or with `is_refused` a `CompileError`."""
    return array


@rule(read_only)
def _read_only(array: Array, is_refused: Value = FALSE) -> Value:
    return attrs.evolve(array, writeable=False if is_refused == FALSE else None, is_view=True)


_PRESUMED: dict[object, Seen] = {}


def usually_gives(seen: Seen) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function that compiled models call in Python. It must have no effect."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _PRESUMED[function] = seen
        rule(function, takes_unions=True)(lambda *args: ask_python(function, args))
        return function

    return register


def ask_python(function: Callable[..., Any], args: Sequence[Value], label: str = "") -> Value:
    """`label` tells apart the calls of one function that one operation makes."""
    manner = Manner(function.__name__ + label, IS_HELD, Effect.NONE, _PRESUMED[function])
    # In a tuple the operands are not consumed, so Python can have them if the model declines.
    operands = [Known(function), tuple_of(args)]
    return _hidden(in_python(cast("Specializer", current.stage), _applied, operands, {}, manner))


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
