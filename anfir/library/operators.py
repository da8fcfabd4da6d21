"""Python's operators: each is sent on to numbers, sequences or NumPy by its operands."""

import functools
import operator
from collections.abc import Callable
from types import ModuleType, NoneType
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import BOOL
from anfir.library import arrays, indexing, numbers, sequences, ufuncs
from anfir.library.control import split
from anfir.library.examples import ask, mismatch
from anfir.library.kinds import number_node
from anfir.library.registry import METHODS, PROPERTIES, rule, without_inner_unions, without_unions
from anfir.library.staging import Raises, call, current, known, require
from anfir.library.values import (
    NONE,
    Array,
    Known,
    Method,
    Number,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    is_list,
    is_numeric,
    is_python_number,
    is_record,
    lift,
    python_number,
    python_type,
)

_BINARY: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISONS: dict[str, Any] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY: dict[Callable[..., Any], np.ufunc] = {
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
}
_IMMUTABLE = (bool, int, float, str, bytes, type(None), type, np.dtype)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Known) and isinstance(value.value, _IMMUTABLE)


def _binary(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(operation, a, b)
    has_array = isinstance(a, Array) or isinstance(b, Array)
    if sequences.is_sequence(a) or sequences.is_sequence(b):
        if has_array and all(is_numeric(x) or sequences.is_sequence(x) for x in (a, b)):
            return call(ufunc, a, b)
        return sequences.binary(operation, a, b)
    if is_numeric(a) and is_numeric(b):
        if operation is operator.pow and isinstance(a, Array) and b == Known(2):
            return call(np.square, a)  # as NumPy does; for bools it shows in the dtype
        return call(ufunc, a, b)
    if isinstance(a, Known) and isinstance(b, Known) and _is_plain(a) and _is_plain(b):
        return lift(ask(operation, a.value, b.value))
    types = {python_type(a), python_type(b)}
    is_unrelated = not has_array and types & {str, NoneType} and (is_numeric(a) or is_numeric(b))
    if is_unrelated and operation in (operator.eq, operator.ne):
        return Known(operation is operator.ne)
    mismatch(operation, a, b)


def _in_place(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if isinstance(a, Array) and ufunc is not np.matmul:
        if not (is_numeric(b) or sequences.is_sequence(b)):
            mismatch(operation, a, b)
        return ufuncs.apply(ufunc, a, b, out=a)
    if is_list(a) and operation is operator.add and not isinstance(b, Array):
        call(list.extend, a, b)
        return a
    if isinstance(a, Array) or is_list(a):
        raise Unsupported(
            f"in-place `{operation.__name__}` of {a_or_an(describe(a))} is not supported"
        )
    return _binary(operation, ufunc, a, b)


def _unary(operation: Callable[..., Any], ufunc: np.ufunc, value: Value, /) -> Value:
    if is_python_number(value):
        return numbers.unary(operation, value)
    return call(ufunc, value) if is_numeric(value) else mismatch(operation, value)


for _name, _ufunc in (_BINARY | _COMPARISONS).items():
    _operation = getattr(operator, f"__{_name}__")
    rule(_operation)(functools.partial(_binary, _operation, _ufunc))
    if _name in _BINARY:
        rule(getattr(operator, f"i{_name}"))(functools.partial(_in_place, _operation, _ufunc))
for _operation, _ufunc in _UNARY.items():
    rule(_operation)(functools.partial(_unary, _operation, _ufunc))


def truth(value: Value) -> Node:
    return number_node(call(operator.truth, value))


@rule(operator.truth, bool)
def _truth(value: Value = Known(False), /) -> Value:
    if isinstance(value, Array):
        message = "The truth value of an array that has not exactly one element is ambiguous."
        require(ops.equal(arrays.product(ops.shape(value.node)), 1), ValueError, message)
        value = Number(ops.get(value.node, *[0] * value.ndim), python=False)
    if isinstance(value, Number):
        return python_number(ops.cast(value.node, BOOL.dtype))
    if isinstance(value, Known):
        return Known(bool(value.value))
    if sequences.is_sequence(value) or is_record(value, range):
        return call(operator.gt, call(len, value), 0)
    raise Unsupported(f"the truth value of {a_or_an(describe(value))} is not supported")


@rule(operator.not_)
def _not(value: Value, /) -> Value:
    return python_number(ops.invert(truth(value)))


@rule(operator.is_)
def _is(a: Value, b: Value, /) -> Value:
    if python_type(a) is not python_type(b) and (_is_plain(a) or _is_plain(b)):
        return Known(False)
    if python_type(a) is bool and python_type(b) is bool:
        return call(operator.eq, a, b)
    if (
        isinstance(a, Known)
        and isinstance(b, Known)
        and isinstance(a.value, type | np.ufunc | None)
    ):
        return Known(a.value is b.value)
    raise Unsupported(f"`is` between {describe(a)} and {describe(b)} is not supported")


@rule(operator.is_not)
def _is_not(a: Value, b: Value, /) -> Value:
    return _not(_is(a, b))


@rule(operator.contains)
def _contains(container: Value, item: Value, /) -> Value:
    if not sequences.is_sequence(container):
        mismatch(operator.contains, container, item)
    return call(sequences.contains, container, item)


@rule(slice, takes_unions=True)
def _slice(first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Record(slice, (NONE, first, NONE) if stop is None else (first, stop, step))


@rule(operator.getitem)
def _get_item(whole: Value, key: Value, /) -> Value:
    if isinstance(whole, Array):
        return without_inner_unions(key, lambda key: indexing.get_item(whole, key))
    if sequences.is_sequence(whole) or is_record(whole, range):
        return without_inner_unions(key, lambda key: sequences.get_item(whole, key))
    mismatch(operator.getitem, whole, key)


@rule(operator.setitem, takes_unions=True)
def _set_item(whole: Value, key: Value, item: Value, /) -> Value:
    def assign(whole: Value, key: Value, item: Value) -> Value:
        if is_list(whole):
            return sequences.set_item(whole, key, item)
        if isinstance(item, Union):
            return split(item, lambda one: assign(whole, key, one))
        if not isinstance(whole, Array):
            mismatch(operator.setitem, whole, key, item)
        indexing.set_item(whole, key, item)
        return NONE

    return without_unions(
        [whole], lambda one: without_inner_unions(key, lambda key: assign(one[0], key, item))
    )


@rule(getattr)
def _get_attribute(owner: Value, attribute: Value, /) -> Value:
    name, kind = str(known(attribute, "the name of an attribute")), python_type(owner)
    if isinstance(owner, Known) and isinstance(owner.value, ModuleType):
        return current.stage.module_attribute(owner.value, name)
    for base in kind.__mro__:
        if (base, name) in PROPERTIES:
            return call(PROPERTIES[base, name], owner)
        if (base, name) in METHODS:
            return Record(Method, (Known(METHODS[base, name]), owner))
    is_builtin = is_numeric(owner) or sequences.is_sequence(owner) or owner == NONE
    if is_builtin and not hasattr(kind, name):
        raise Raises(AttributeError(f"'{kind.__name__}' object has no attribute '{name}'"))
    shown = getattr(owner.value, "__name__", None) if isinstance(owner, Known) else None
    raise Unsupported(f"`{shown or kind.__name__}.{name}` is not supported")
