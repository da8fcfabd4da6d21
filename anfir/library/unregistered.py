"""Calls of what no table lists: classes, random draws, and functions that only compute."""

import sys
from collections.abc import Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

from anfir.errors import Unsupported
from anfir.library.abstract.values import Known, Record, Value
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy import long_tail, randomness
from anfir.library.python import objects

_CALLBACK = "`anfir ops` lists what compiles, and `anfir.callback` calls any other Python"


def call_unregistered(
    target: Any,
    name: str,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    is_the_librarys: bool,
) -> Value:
    """`is_the_librarys`: a rule makes the call, and so has chosen the function and its options."""
    if isinstance(target, type) and issubclass(target, BaseException):
        if kwargs:
            return python_call(target, args, kwargs, like=object())
        return Record(target, tuple(args))
    if is_the_librarys and long_tail.is_pure(target):
        return long_tail.call_pure(target, args, kwargs)
    if randomness.is_source(type(owner := getattr(target, "__self__", None))):
        return randomness.draw(type(owner), name, Known(target), args, kwargs)
    if randomness.makes_source(target):
        return randomness.new_source(target, args, kwargs)
    if isinstance(target, type) and (
        target is SimpleNamespace or target.__module__ not in sys.stdlib_module_names | {"numpy"}
    ):
        return objects.construct(target, args, kwargs)
    module = getattr(target, "__module__", None)
    prefix = "" if module in (None, "builtins") else f"{module}."
    name = target.__qualname__ if isinstance(target, FunctionType) else name
    raise Unsupported(f"calling `{prefix}{name}` is not supported", _CALLBACK)
