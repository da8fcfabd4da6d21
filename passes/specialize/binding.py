"""Matches the arguments of a call to the parameters of a parsed function."""

import inspect
from collections.abc import Callable, Sequence

from anfir.ir import (
    FuncGraph,
)
from anfir.library.abstract.staging import Raises
from anfir.library.abstract.values import Body, Record, Value, tuple_of
from anfir.library.python import dicts
from anfir.passes.specialize.state import Keywords


def bind(
    graph: FuncGraph,
    args: Sequence[Value],
    kwargs: Keywords,
    default: Callable[[str], Value | None],
) -> list[Value]:
    """One value for each parameter, or the TypeError that Python would raise."""
    signature: inspect.Signature = graph.flags["signature"]
    function = graph.debug_info.name
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise Raises(TypeError(f"{function}() {error}")) from None
    values = []
    for name, parameter in signature.parameters.items():
        value = given.get(name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            value = tuple_of(value or ())
        elif parameter.kind is parameter.VAR_KEYWORD:
            value = dicts.make_dict(value or {}, graph)
        elif (value := value or default(name)) is None:
            raise Raises(TypeError(f"{function}() missing a required argument: '{name}'"))
        values.append(value)
    return values


def defaults_of(closure: Record, captured: int) -> dict[str, Value]:
    """The closure's default arguments by name. Its items hold them after the captured values."""
    parameters = closure.detail_as(Body).graph.flags["signature"].parameters.values()
    optional = [parameter.name for parameter in parameters if parameter.default is ...]
    return dict(zip(optional, closure.items[captured : captured + len(optional)], strict=True))
