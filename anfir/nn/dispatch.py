"""Makes one function serve plain arrays, compiled code and symbolic tensors."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from anfir.library.abstract.registry import definition

P = ParamSpec("P")
R = TypeVar("R")


def layer(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def dispatch(*args: P.args, **kwargs: P.kwargs) -> Any:
        for operand in (*args, *kwargs.values()):
            if hasattr(operand, "record_call"):
                return operand.record_call(dispatch, *args, **kwargs)
        return function(*args, **kwargs)

    definition(dispatch)(function)
    return dispatch
