"""Python's operators: each is sent on to numbers, sequences or NumPy by its operands."""

import enum
import functools
import operator
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import BOOL
from anfir.library.basics import arrays, flat, indexing, numbers, ufuncs
from anfir.library.basics.python_calls import python_call
from anfir.library.model.control import split
from anfir.library.model.examples import ask, example, mismatch
from anfir.library.model.kinds import number_node
from anfir.library.model.registry import LIBRARY_CLASSES, rule, without_inner_unions, without_unions
from anfir.library.model.staging import call, known, require
from anfir.library.model.values import (
    NONE,
    Array,
    Dynamic,
    Known,
    Number,
    Opaque,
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
from anfir.library.numpy.shorthands import subscripted
from anfir.library.python import dicts, list_methods, objects, overloaded, sequences, text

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
_EQUALITY = operator.eq, operator.ne
_IMMUTABLE = (
    bool,
    int,
    float,
    str,
    bytes,
    type(None),
    type,
    np.dtype,
    enum.Enum,
    type(NotImplemented),
)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Known) and isinstance(value.value, _IMMUTABLE)


def _is_plain_enum(value: Value) -> bool:
    kind = python_type(value)
    return issubclass(kind, enum.Enum) and not issubclass(kind, int | float | str)


def _as_its_int(value: Value) -> Value:
    is_int_enum = isinstance(value, Known) and isinstance(value.value, enum.IntEnum)
    return Known(int(value.value)) if is_int_enum and isinstance(value, Known) else value


def _binary(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(operation, a, b)
    if objects.class_of(a) or objects.class_of(b):
        return overloaded.binary(operation, a, b, lambda: _built_in(operation, ufunc, a, b))
    return _built_in(operation, ufunc, a, b)


def _built_in(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value:
    if not any(isinstance(x, Dynamic) and not is_python_number(x) for x in (a, b)):
        a, b = _as_its_int(a), _as_its_int(b)  # NumPy would not take one for a Python int
    if isinstance(a, Array) or isinstance(b, Array):
        return _with_an_array(operation, ufunc, a, b)
    for family in _FAMILIES:
        if (result := family(operation, ufunc, a, b)) is not None:
            return result
    mismatch(operation, a, b)


def _with_an_array(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value:
    if text.is_text(a) and operation is operator.mod:
        return text.binary(operation, a, b)
    if not all(is_numeric(x) or sequences.is_sequence(x) for x in (a, b)):
        mismatch(operation, a, b)
    if operation is operator.pow and b == Known(2):
        return call(np.square, a)  # as NumPy does; for bools it shows in the dtype
    return call(ufunc, a, b)


def _on_numbers(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(operation, a, b)
    is_defined = is_numeric(a) and is_numeric(b) and ufunc is not np.matmul
    return call(ufunc, a, b) if is_defined else None


def _on_text(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    if not (text.is_text(a) or text.is_text(b)):
        return None
    types = {python_type(a), python_type(b)}
    if operation in _EQUALITY and types != {str} and object not in types:
        return Known(operation is operator.ne)
    return text.binary(operation, a, b)


def _on_dicts(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    types = {python_type(a), python_type(b)}
    if operation in _EQUALITY and all(LIBRARY_CLASSES.get(kind, kind) is dict for kind in types):
        same = call(dicts.equal, a, b)
        return same if operation is operator.eq else _not(same)
    is_merge = operation is operator.or_ and types <= {dict, dicts.Table}
    return call(dicts.merged, a, b) if is_merge else None


def _on_sequences(
    operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value
) -> Value | None:
    has_sequence = sequences.is_sequence(a) or sequences.is_sequence(b)
    return sequences.binary(operation, a, b) if has_sequence and ufunc is not np.matmul else None


def _on_constants(
    operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value
) -> Value | None:
    if isinstance(a, Known) and isinstance(b, Known) and _is_plain(a) and _is_plain(b):
        return lift(ask(operation, a.value, b.value))
    types = {python_type(a), python_type(b)}
    is_apart = object not in types and (NoneType in types or any(map(_is_plain_enum, (a, b))))
    return Known(operation is operator.ne) if operation in _EQUALITY and is_apart else None


_FAMILIES = _on_numbers, _on_text, _on_dicts, _on_sequences, _on_constants


def _in_place(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if (method := objects.special_method(a, f"__i{operation.__name__.rstrip('_')}__")) is not None:
        return overloaded.unless_declined(call(method, b), lambda: _binary(operation, ufunc, a, b))
    if isinstance(a, Array) and ufunc is not np.matmul:
        if not (is_numeric(b) or sequences.is_sequence(b)):
            mismatch(operation, a, b)
        return ufuncs.apply(ufunc, a, b, out=a)
    if is_list(a) and operation is operator.add and not isinstance(b, Array):
        call(list.extend, a, b)
        return a
    if operation is operator.or_ and python_type(a) in (dict, dicts.Table):
        call(dict.update, a, b)
        return a
    if isinstance(a, Array) or is_list(a) or is_record(a, dict):
        raise Unsupported(
            f"in-place `{operation.__name__}` of {a_or_an(describe(a))} is not supported"
        )
    return _binary(operation, ufunc, a, b)


def _unary(operation: Callable[..., Any], ufunc: np.ufunc, value: Value, /) -> Value:
    if is_python_number(value):
        return numbers.unary(operation, value)
    if (method := objects.special_method(value, f"__{operation.__name__}__")) is not None:
        return call(method)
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
    if (method := objects.special_method(value, "__bool__")) is not None:
        return call(bool, call(method))
    if isinstance(value, Known):
        return Known(bool(value.value))
    has_length = objects.special_method(value, "__len__") or text.is_text(value)
    if has_length or sequences.is_sequence(value) or is_record(value, range, dict, np.flatiter):
        return call(operator.gt, call(len, value), 0)
    if isinstance(value, Record) and value.form is not slice:
        return Known(True)
    if isinstance(value, Opaque):
        return python_call(bool, [value], like=True)
    raise Unsupported(f"the truth value of {a_or_an(describe(value))} is not supported")


@rule(operator.not_)
def _not(value: Value, /) -> Value:
    return python_number(ops.invert(truth(value)))


@rule(operator.is_)
def _is(a: Value, b: Value, /) -> Value:
    types = {python_type(a), python_type(b)}
    if types == {bool}:
        return call(operator.eq, a, b)
    if isinstance(a, Known) and isinstance(b, Known) and not types & {int, float, str, bytes}:
        return Known(a.value is b.value)
    if all(isinstance(x, Opaque) or _is_plain(x) for x in (a, b)) and object in types:
        return python_call(operator.is_, [a, b], like=True, is_pure=True)
    if len(types) == 2 and (_is_plain(a) or _is_plain(b) or all(map(objects.class_of, (a, b)))):
        return Known(False)
    if isinstance(a, Record) and isinstance(b, Record) and a.sites and b.sites:
        if isinstance(a.handle, Opaque) and isinstance(b.handle, Opaque):
            return python_call(operator.is_, [a.handle, b.handle], like=True, is_pure=True)
        if a is b or (a.sites.isdisjoint(b.sites) and NONE in (a.handle, b.handle)):
            return Known(a is b)
    raise Unsupported(f"`is` between {describe(a)} and {describe(b)} is not supported")


@rule(operator.is_not)
def _is_not(a: Value, b: Value, /) -> Value:
    return _not(_is(a, b))


@rule(operator.contains)
def _contains(container: Value, item: Value, /) -> Value:
    if (method := objects.special_method(container, "__contains__")) is not None:
        return call(bool, call(method, item))
    if isinstance(container, Record) and container.form is dict:
        return dicts.contains(container, item)
    if text.is_text(container):
        return text.binary(operator.contains, container, item)
    if python_type(container) in (set, frozenset):
        if isinstance(container, Known) and _is_plain(item):
            return Known(known(item, "a member") in container.value)
        return python_call(operator.contains, [container, _hashed(item)], like=True)
    if is_record(container, range) and issubclass(python_type(item), int | np.signedinteger):
        return call(sequences.in_range, container, item)
    if isinstance(container, Array):
        return call(bool, call(np.any, call(operator.eq, container, item)))
    return call(sequences.contains, container, item)


def _hashed(item: Value) -> Value:
    """Python gets a copy, so it must be something that is found by its value."""
    example(item)
    return item


@rule(slice, takes_unions=True)
def _slice(first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Record(slice, (NONE, first, NONE) if stop is None else (first, stop, step))


@rule(operator.getitem)
def _get_item(whole: Value, key: Value, /) -> Value:
    if (method := objects.special_method(whole, "__getitem__")) is not None:
        return call(method, key)
    if isinstance(whole, Record) and whole.form is dict:
        return dicts.get_item(whole, key)
    if text.is_text(whole):
        return text.evaluate(operator.getitem, "", whole, key)
    if isinstance(whole, Array):
        return without_inner_unions(key, lambda key: indexing.get_item(whole, key))
    if isinstance(whole, Number) and not whole.python:
        return without_inner_unions(key, lambda key: indexing.get_scalar_item(whole, key))
    if isinstance(whole, Record) and whole.form is np.flatiter:
        return without_inner_unions(key, lambda key: flat.get_item(whole, key))
    if sequences.is_sequence(whole) or is_record(whole, range):
        return without_inner_unions(key, lambda key: sequences.get_item(whole, key))
    if (built := subscripted(whole, key)) is not None:
        return built
    mismatch(operator.getitem, whole, key)


@rule(operator.setitem, takes_unions=True)
def _set_item(whole: Value, key: Value, item: Value, /) -> Value:
    def assign(whole: Value, key: Value, item: Value) -> Value:
        if (method := objects.special_method(whole, "__setitem__")) is not None:
            return call(method, key, item)
        if isinstance(whole, Record) and whole.form is dict:
            return dicts.set_item(whole, key, item)
        if is_list(whole):
            return sequences.set_item(whole, key, item)
        if isinstance(item, Union):
            return split(item, lambda one: assign(whole, key, one))
        if isinstance(whole, Record) and whole.form is np.flatiter:
            return flat.set_item(whole, key, item)
        if not isinstance(whole, Array):
            mismatch(operator.setitem, whole, key, item)
        indexing.set_item(whole, key, item)
        return NONE

    return without_unions(
        [whole], lambda one: without_inner_unions(key, lambda key: assign(one[0], key, item))
    )


@rule(operator.delitem)
def _delete_item(whole: Value, key: Value, /) -> Value:
    if (method := objects.special_method(whole, "__delitem__")) is not None:
        return call(method, key)
    if isinstance(whole, Record) and whole.form is dict:
        return dicts.become_table(whole)
    if not is_list(whole):
        mismatch(operator.delitem, whole, key)
    call(list_methods.delete_slice if is_record(key, slice) else list_methods.pop, whole, key)
    return NONE
