"""Strings. One that is only known at run time is a Python object, handled by calling Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Record, Value, is_record, lift, python_type
from anfir.library.emit.python_calls import python_call

_METHODS = (
    "capitalize casefold center count endswith find format index isalnum isalpha isdigit islower "
    "isspace isupper ljust lower lstrip partition removeprefix removesuffix replace rfind rjust "
    "rsplit rstrip split splitlines startswith strip title upper zfill"
)


def is_text(value: Value) -> bool:
    return python_type(value) in (str, np.str_)


def evaluate(function: Callable[..., Any], like: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Now, if all is known; otherwise when the program runs. `like` is an example of the result."""
    if all(map(is_constant, [*args, *kwargs.values()])):
        result = ask(function, *map(example, args), **{k: example(v) for k, v in kwargs.items()})
        return call(list, tuple(result)) if type(result) is list else lift(result)
    if type(like) not in (str, bool, int):
        raise Unsupported(f"`{function.__name__}` needs strings that are known at compile time")
    return python_call(function, args, kwargs, like=like)


def concatenate(parts: Sequence[Value]) -> Value:
    return (
        parts[0]
        if len(parts) == 1
        else evaluate(str.join, "", Known(""), Record(tuple, tuple(parts)))
    )


def _method(function: Callable[..., Any], /, *args: Value, **kwargs: Value) -> Value:
    name = function.__name__
    is_test = name.startswith("is") or name.endswith("with")
    is_list = "split" in name or name == "partition"
    like: Any = (
        []
        if is_list
        else True
        if is_test
        else 0
        if name in ("count", "find", "rfind", "index")
        else ""
    )
    return evaluate(function, like, *args, **kwargs)


for _name in _METHODS.split():
    METHODS[str, _name] = _function = getattr(str, _name)
    rule(_function)(functools.partial(_method, _function))
for _function in (str, repr, ascii, format, chr, hex, bin, oct):
    rule(_function, takes_unions=True)(functools.partial(evaluate, _function, ""))
rule(ord)(functools.partial(evaluate, ord, 0))


@rule(str.join)
def _join(separator: Value, parts: Value, /) -> Value:
    items = call(list, parts)
    return evaluate(
        str.join, "", separator, call(tuple, items) if is_record(items, list) else items
    )


METHODS[str, "join"] = str.join


def binary(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    """One of the two is a string."""
    is_comparison = operation.__name__ in ("lt", "le", "gt", "ge", "eq", "ne", "contains")
    return evaluate(operation, True if is_comparison else "", a, b)
