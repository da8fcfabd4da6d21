"""Built-in functions."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.types import FLOAT, INT
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.registry import METHODS, definition, rule, without_unions
from anfir.library.abstract.staging import Raises, call, current, require
from anfir.library.abstract.values import (
    NONE,
    PYTHON_NUMBERS,
    Array,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    describe,
    is_complex_value,
    is_numeric,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays, numbers
from anfir.library.emit.indexing import entries_of
from anfir.library.emit.numbers import converted, float_argument, index_node, truncated
from anfir.library.emit.python_calls import python_call
from anfir.library.python.objects import special_method
from anfir.library.python.text import is_text


@rule(print, takes_unions=True)
def _print(*values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE) -> Value:
    options = Record(dict, (sep, end, flush), ("sep", "end", "flush"))
    if current.stage.facts.is_open:
        return python_call(print, values, options.by_name, like=None, acts=True)
    everything = tuple_of([tuple_of(values), options])
    ops.print_(layout_of(everything, as_copy=True), *leaves(everything))
    return NONE


def _converted_by(method: Value, kind: type) -> Value:
    """What `__float__` or `__int__` returns must be an instance of that class."""

    def exact(results: Sequence[Value]) -> Value:
        if not issubclass(python_type(results[0]), kind):
            raise Raises(TypeError(f"__{kind.__name__}__ returned {describe(results[0])}"))
        return call(kind, results[0])

    return without_unions([call(method)], exact)


@rule(float)
def _float(value: Value = Known(0.0), /) -> Value:
    if (method := special_method(value, "__float__")) is not None:
        return _converted_by(method, float)
    if isinstance(value, Opaque) and is_text(value):
        return python_call(float, [value], like=0.0, only_looks=False)
    if isinstance(value, Known):
        return Known(ask(float, value.value))
    return python_number(float_argument(value))


@rule(int)
def _int(value: Value = Known(0), /) -> Value:
    if (method := special_method(value, "__int__")) is not None:
        return _converted_by(method, int)
    if isinstance(value, Opaque) and is_text(value):
        return python_call(int, [value], like=0)
    if isinstance(value, Known):
        return Known(ask(int, value.value))
    if (
        not is_numeric(value)
        or is_complex_value(value)
        or (isinstance(value, Array) and value.ndim)
    ):
        mismatch(int, value)
    node = arrays.contents(value)
    kind = node.numeric.dtype.kind
    if kind == "f":
        return python_number(truncated(ops.cast(node, FLOAT.dtype)))
    return python_number(ops.cast(node, INT.dtype) if kind == "b" else index_node(value))


@rule(np.ndarray.item, samples=["f(vector[:1])", "f(matrix, 5)", "f(matrix, (1, -1))"])
def _item(value: Value, /, *index: Value) -> Value:
    if index:
        index = entries_of(index[0]) if len(index) == 1 else index
        if not (isinstance(value, Array) and len(index) in (1, value.ndim)):
            raise Unsupported("`item` takes one flat position, or one for each axis")
        positions = tuple(python_number(index_node(i)) for i in index)
        if len(index) == 1:
            return _item(call(operator.getitem, call(np.flatiter, value), positions[0]))
        return _item(call(operator.getitem, value, positions))
    if isinstance(value, Array):
        message = "can only convert an array of size 1 to a Python scalar"
        require(ops.equal(arrays.product(ops.shape(value.node)), 1), ValueError, message)
        value = Number(ops.get(value.node, *[0] * value.ndim), python=False)
    assert isinstance(value, Number)
    return call(PYTHON_NUMBERS.get(value.dtype.kind, int), value)


METHODS[np.ndarray, "item"] = METHODS[np.generic, "item"] = np.ndarray.item


@rule(round)
def _round(number: Value, ndigits: Value = NONE) -> Value:
    if ndigits != NONE:
        return numbers.round_digits(number, ndigits)
    ask(round, example(number))
    if not issubclass(python_type(number), float | np.floating):
        return python_number(index_node(number))
    return python_number(truncated(ops.rint(converted(number, FLOAT.dtype))))


@rule(pow)
def _pow(base: Value, exp: Value, mod: Value = NONE) -> Value:
    return numbers.modular_power(base, exp, mod)


@definition(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b
