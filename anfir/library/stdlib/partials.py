"""`functools.partial`, and the placeholders that it takes from Python 3.14 on."""

import functools
from collections.abc import Sequence

import attrs

from anfir.errors import Unsupported
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import Raises, current
from anfir.library.abstract.values import (
    Body,
    Known,
    Record,
    Union,
    Value,
    dict_of,
    python_type,
    tuple_of,
)

_PLACEHOLDERS = [type(vars(functools)["Placeholder"])] if "Placeholder" in vars(functools) else []


def _is_placeholder(value: Value) -> bool:
    if isinstance(value, Union) and any(map(_is_placeholder, value.options)):
        raise Unsupported("an argument that is only sometimes a `Placeholder` is not supported")
    return python_type(value) in _PLACEHOLDERS


@rule(functools.partial, takes_unions=True)
def _partial(function: Value, /, *args: Value, **kwargs: Value) -> Value:
    if any(map(_is_placeholder, [*args[-1:], *kwargs.values()])):
        raise Raises(TypeError("a Placeholder cannot come last, nor be passed by keyword"))
    return Record(functools.partial, (function, tuple_of(args), dict_of(kwargs)))


def positional(stored: Sequence[Value], given: Sequence[Value]) -> list[Value]:
    """The arguments of a call of a partial. The first that are given fill its placeholders."""
    if (needed := sum(map(_is_placeholder, stored))) > len(given):
        message = f"expected at least {needed}, got {len(given)}"
        raise Raises(TypeError(f"missing positional arguments in 'partial' call; {message}"))
    rest = iter(given)
    return [*(next(rest) if _is_placeholder(value) else value for value in stored), *rest]


@rule(functools.wraps)
def _wraps(wrapped: Value) -> Value:
    return _partial(Known(functools.update_wrapper), wrapped=wrapped)


@rule(functools.update_wrapper)
def _update_wrapper(wrapper: Value, wrapped: Value) -> Value:
    """Only Python reads a function's attributes, so they are copied when it is handed over."""
    if not (isinstance(wrapper, Record) and isinstance(wrapper.detail, Body)):
        raise Unsupported("`wraps` is supported only on a function that compiled code defines")
    current.stage.facts.wrappers.add(wrapper.detail.graph)
    position = next((k for k, item in enumerate(wrapper.items) if item is wrapped), None)
    return attrs.evolve(wrapper, detail=attrs.evolve(wrapper.detail, wrapped=position))
