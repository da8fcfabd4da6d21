"""Built-in functions."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.types import FLOAT, INT
from anfir.library import arrays
from anfir.library.examples import ask, mismatch
from anfir.library.kinds import leaves
from anfir.library.layouts import layout_of
from anfir.library.numbers import converted, float_argument, index_node, truncated
from anfir.library.registry import METHODS, definition, rule
from anfir.library.staging import call, known, require
from anfir.library.values import (
    NONE,
    Array,
    Formatted,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    is_list,
    is_numeric,
    python_number,
    python_type,
    tuple_of,
)


@rule(print, takes_unions=True)
def _print(*values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE) -> Value:
    options = Record(dict, (sep, end, flush), ("sep", "end", "flush"))
    everything = tuple_of([tuple_of(values), options])
    ops.print_(layout_of(everything), *leaves(everything))
    return NONE


def _frozen(value: Value) -> Value:
    """Text is put together only when it is shown, so it must not see later writes."""
    if isinstance(value, Array):
        return arrays.allocate(arrays.contents(value))
    if isinstance(value, Record) and not is_list(value):
        return Record(value.form, tuple(map(_frozen, value.items)), value.detail)
    options = value.options if isinstance(value, Union) else [value]
    if any(isinstance(option, Array | Record | Growing) for option in options):
        raise Unsupported(
            "formatting a list, or a value that may be an array, is not supported",
            "pass it to `print` as an argument of its own",
        )
    return value


def formatted(value: Value, conversion: str, specification: Value) -> Value:
    return Record(str, (Record(Formatted, (_frozen(value), specification), conversion),))


@rule(float)
def _float(value: Value = Known(0.0), /) -> Value:
    if isinstance(value, Known):
        return Known(ask(float, value.value))
    return python_number(float_argument(value))


@rule(int)
def _int(value: Value = Known(0), /) -> Value:
    if isinstance(value, Known):
        return Known(ask(int, value.value))
    if not is_numeric(value) or (isinstance(value, Array) and value.ndim):
        mismatch(int, value)
    node = arrays.contents(value)
    kind = node.numeric.dtype.kind
    if kind == "f":
        return python_number(truncated(ops.cast(node, FLOAT.dtype)))
    return python_number(ops.cast(node, INT.dtype) if kind == "b" else index_node(value))


@rule(np.ndarray.item)
def _item(value: Value, /) -> Value:
    if isinstance(value, Array):
        message = "can only convert an array of size 1 to a Python scalar"
        require(ops.equal(arrays.product(ops.shape(value.node)), 1), ValueError, message)
        value = Number(ops.get(value.node, *[0] * value.ndim), python=False)
    assert isinstance(value, Number)
    return call({"f": float, "b": bool}.get(value.dtype.kind, int), value)


METHODS[np.ndarray, "item"] = METHODS[np.generic, "item"] = np.ndarray.item


@rule(round)
def _round(number: Value) -> Value:
    if not issubclass(python_type(number), float | np.floating):
        return python_number(index_node(number))
    return python_number(truncated(ops.rint(converted(number, FLOAT.dtype))))


@rule(isinstance)
def _isinstance(value: Value, classes: Value, /) -> Value:
    if not (is_numeric(value) or python_type(value) in (tuple, list, str, range, type(None))):
        raise Unsupported("`isinstance` is supported for numbers, arrays, sequences and None")
    wanted: Any = known(classes, "the class")
    return Known(ask(issubclass, python_type(value), wanted))


@rule(pow)
def _pow(base: Value, exp: Value) -> Value:
    return call(operator.pow, base, exp)


@definition(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@definition(sum)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@definition()
def _extreme(beats: Any, items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("min() or max() of an empty sequence")
    best = items[0]
    for item in items[1:]:
        if beats(item, best):
            best = item
    return best


@rule(min, takes_unions=True)
def _min(first: Value, /, *others: Value) -> Value:
    return call(_extreme, operator.lt, tuple_of([first, *others]) if others else first)


@rule(max, takes_unions=True)
def _max(first: Value, /, *others: Value) -> Value:
    return call(_extreme, operator.gt, tuple_of([first, *others]) if others else first)
