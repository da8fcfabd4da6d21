"""Gives a solver that runs in Python the user's function, compiled. See Note [Solvers]."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from anfir.calling.origins import package_of
from anfir.calling.replay.log import current_log


def _apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


# With globals of its own it is not taken for one of our functions, which are never parsed.
_APPLY = FunctionType(_apply.__code__, {"__name__": "solver"})


def _code_in(function: object) -> object:
    while isinstance(function, MethodType | functools.partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    found = function if isinstance(function, FunctionType) else type(function).__call__
    is_written = isinstance(found, FunctionType) and package_of(found) not in ("scipy", "anfir")
    return found.__code__ if is_written else None


def natively(function: Any) -> Any:
    """A closure is new in each call, so it is an argument of a program that is kept by its code."""
    profile, code = current_log().profile, _code_in(function)
    if profile is None or code is None:
        return function
    if code not in profile.callbacks:
        profile.callbacks[code] = profile.compile(_APPLY)
    return functools.update_wrapper(functools.partial(profile.callbacks[code], function), function)
