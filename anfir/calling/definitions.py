"""Python code that compiles in place of a function which anfir cannot see into."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
GIVEN: dict[int, tuple[object, FunctionType]] = {}  # by the id of the original, which it keeps


def definition(*originals: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate a function, to have it compiled and differentiated in place of the originals.

    It holds for all that this process compiles from now on.
    """
    if not originals or not all(map(callable, originals)):
        raise TypeError("@definition takes the functions to stand for, as in @definition(lib.f)")

    def register(function: F) -> F:
        if not isinstance(function, FunctionType) or any(function is x for x in originals):
            raise TypeError("a definition is another function, written in Python")
        GIVEN.update({id(original): (original, function) for original in originals})
        return function

    return register


def given_for(original: object) -> FunctionType | None:
    return GIVEN[id(original)][1] if id(original) in GIVEN else None
