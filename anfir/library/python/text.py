"""Strings. One that is only known at run time is a Python object, handled by calling Python.

Lengths, items, slices, `+`, comparisons and `ord` have primitives, since loops repeat them.
"""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import OBJECT
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import call, require
from anfir.library.abstract.values import (
    NONE,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    is_record,
    lift,
    python_number,
    python_type,
)
from anfir.library.emit import slices
from anfir.library.emit.numbers import index_node
from anfir.library.emit.python_calls import python_call
from anfir.ops import layouts
from anfir.ops.attributes import PURE
from anfir.ops.text import (
    text_code,
    text_concatenate,
    text_equal,
    text_length,
    text_less,
    text_slice,
)

_METHODS = (
    "capitalize casefold center count endswith find format index isalnum isalpha isdigit islower "
    "isspace isupper ljust lower lstrip partition removeprefix removesuffix replace rfind rjust "
    "rsplit rstrip split splitlines startswith strip title upper zfill"
)

# The primitive behind each, whether it swaps the operands, and whether it negates the answer.
_COMPARISONS: dict[object, tuple[ops.Primitive, bool, bool]] = {
    operator.eq: (text_equal, False, False),
    operator.ne: (text_equal, False, True),
    operator.lt: (text_less, False, False),
    operator.ge: (text_less, False, True),
    operator.gt: (text_less, True, False),
    operator.le: (text_less, True, True),
}
_PLAIN_FORMAT = re.compile(r"[<>^]?[-+ ]?\d{0,3},?(\.\d\d?)?[bdeEfFgGoxX%]?")
MAX_SPELLED_OUT = 256  # the characters of a longer constant are not constants themselves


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


def object_node(value: Value) -> Node:
    """The node of a constant, or of an object that compiled code only holds."""
    if isinstance(value, Opaque):
        return value.node
    assert isinstance(value, Known)
    layout = layouts.Constant(value.value)
    return ops.current_builder().emit(ops.python, layout, OBJECT, attrs=PURE.on())


def _are_native(*values: Value) -> bool:
    """Whether the primitives take them, and the answer is not known already."""
    return all(python_type(x) is str for x in values) and not all(map(is_constant, values))


def length(text: Value) -> Node:
    if isinstance(text, Known):
        return ops.constant(len(text.as_a(str)))
    return text_length(object_node(text))


def character(text: Value, position: Node) -> Value:
    return Opaque(text_slice(object_node(text), position, 1), str)


def is_read_at_run_time(value: Value) -> bool:
    """Whether it is a string whose characters a loop reads one by one."""
    if python_type(value) is not str:
        return False
    return not isinstance(value, Known) or len(value.as_a(str)) > MAX_SPELLED_OUT


def _is_int(value: Value) -> bool:
    return python_type(value) in (int, np.int64, np.int32)


def _is_plain_slice(key: Record) -> bool:
    is_forward = key.form is slice and key.items[2] == NONE
    return is_forward and all(bound == NONE or _is_int(bound) for bound in key.items)


def get_item(text: Value, key: Value) -> Value:
    if python_type(text) is str and not (is_constant(text) and is_constant(key)):
        if _is_int(key):
            start = slices.position(index_node(key), length(text), "string index out of range")
            return character(text, start)
        if isinstance(key, Record) and _is_plain_slice(key):
            start, count, _ = slices.span(key, length(text))
            start = ops.select(ops.equal(count, 0), 0, start)
            return Opaque(text_slice(object_node(text), start, count), str)
    return evaluate(operator.getitem, "", text, key)


def _as_field(part: Value) -> tuple[str, list[Value]] | None:
    """Its text in a template and its argument, for a constant or a number just formatted."""
    if isinstance(part, Known):
        return part.as_a(str).replace("{", "{{").replace("}", "}}"), []
    node = object_node(part)
    made = ops.PythonCall.of(node) if node.func_graph is ops.current_builder().graph else None
    match made and PURE.is_on(made.node) and made.layout:
        case layouts.Invoke(
            _, layouts.Tuple([layouts.Constant(f), layouts.Tuple([_, layouts.Constant(how)]), _])
        ) if f is format and made:
            return f"{{:{how}}}", [python_number(made.leaves[0])]
    return None


def _formatted(fields: Sequence[tuple[str, list[Value]]]) -> Value:
    """One call makes the whole string, and no part of it is made alone."""
    template = "".join(text for text, _ in fields)
    numbers = [number for _, given in fields for number in given]
    return python_call(str.format, [template, *numbers], like="", is_pure=True)


def concatenate(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    if _are_native(*parts):
        if None not in (fields := [*map(_as_field, parts)]):
            return _formatted([field for field in fields if field])
        return Opaque(functools.reduce(text_concatenate, map(object_node, parts)), str)
    return evaluate(str.join, "", Known(""), Record(tuple, tuple(parts)))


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
for _function in (str, repr, ascii, chr, hex, bin, oct):
    rule(_function, takes_unions=True)(functools.partial(evaluate, _function, ""))


@rule(format, takes_unions=True)
def _format(value: Value, specification: Value = Known(""), /) -> Value:
    if isinstance(value, Opaque) and value.kind is str and specification == Known(""):
        return value
    if _always_formats(value, specification):
        return python_call(format, [value, specification], like="", is_pure=True)
    return evaluate(format, "", value, specification)


def _always_formats(value: Value, specification: Value) -> bool:
    """Whether it is a Python number whose text depends on nothing else, and cannot fail."""
    how = specification.value if isinstance(specification, Known) else None
    if not (isinstance(value, Number) and value.python and type(how) is str):
        return False
    if not _PLAIN_FORMAT.fullmatch(how):
        return False
    try:
        format(example(value), how)
    except ValueError:
        return False
    return True


@rule(ord)
def _ord(text: Value, /) -> Value:
    if not _are_native(text):
        return evaluate(ord, 0, text)
    message = "ord() expected a character, but string of length {} found"
    require(ops.equal(length(text), 1), TypeError, message, length(text))
    return python_number(text_code(object_node(text), 0))


@rule(str.__len__)
def _len(text: Value, /) -> Value:
    return python_number(length(text))


METHODS[str, "__len__"] = str.__len__


@rule(str.join)
def _join(separator: Value, parts: Value, /) -> Value:
    items = call(list, parts)
    return evaluate(
        str.join, "", separator, call(tuple, items) if is_record(items, list) else items
    )


METHODS[str, "join"] = str.join


def binary(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    """One of the two is a string."""
    if operation in _COMPARISONS and _are_native(a, b):
        test, is_swapped, is_negated = _COMPARISONS[operation]
        holds = test(*map(object_node, (b, a) if is_swapped else (a, b)))
        return python_number(ops.invert(holds) if is_negated else holds)
    if operation is operator.add and _are_native(a, b):
        return concatenate([a, b])
    is_comparison = operation.__name__ in ("lt", "le", "gt", "ge", "eq", "ne", "contains")
    return evaluate(operation, True if is_comparison else "", a, b)
