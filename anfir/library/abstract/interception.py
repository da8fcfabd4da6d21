"""Lets a part of the library see each call first, for objects that no table of functions can list.

An interceptor gets the function and the arguments, which may be objects that Python holds. It gives
the result, or None to pass. If it raises `Unsupported`, the call runs in Python.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from anfir.library.abstract.values import Value

Interceptor: TypeAlias = Callable[[Any, Sequence[Value], Mapping[str, Value]], Value | None]
INTERCEPTORS: list[Interceptor] = []
DIFFERENTIATED_NAMES: set[str] = set()  # of what they give derivatives to, for `anfir ops`


class Intercepted:
    """Base of the records that stand for objects which may change, or share memory with others.

    If Python may keep or change one, the call that makes it runs in Python too.
    """


def intercepted(target: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value | None:
    for interceptor in INTERCEPTORS:
        if (result := interceptor(target, args, kwargs)) is not None:
            return result
    return None
