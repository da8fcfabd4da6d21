"""Loops that library code runs at compile time, so that their counters are constants."""

from collections.abc import Callable
from typing import Any

from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Known, Value, tuple_of


def each(count: int, item: Callable[[int], Any]) -> tuple[Any, ...]:
    return tuple(map(item, range(count)))


def folded(count: int, step: Callable[[Any, int], Any], state: Any) -> Any:
    """A count that is computed makes it an ordinary loop."""
    return _looped(count, step, state)


@definition()
def _looped(count: int, step: Callable[[Any, int], Any], state: Any) -> Any:
    for k in range(count):
        state = step(state, k)
    return state


def _counters(count: Value) -> range:
    length: Any = known(count, "a count")
    return range(length)


@rule(each)
def _each(count: Value, item: Value) -> Value:
    return tuple_of(call(item, k) for k in _counters(count))


@rule(folded)
def _folded(count: Value, step: Value, state: Value) -> Value:
    if not isinstance(count, Known):
        return call(_looped, count, step, state)
    for k in _counters(count):
        state = call(step, state, k)
    return state
