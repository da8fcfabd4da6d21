"""Makes one function serve plain arrays, compiled code and symbolic tensors."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from anfir.library.registry import definition

P = ParamSpec("P")


def layer(function: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(function)
    def dispatch(*args: P.args, **kwargs: P.kwargs) -> Any:
        for operand in (*args, *kwargs.values()):
            if hasattr(operand, "record_call"):
                return operand.record_call(dispatch, *args, **kwargs)
        return function(*args, **kwargs)

    definition(dispatch)(function)
    return dispatch
