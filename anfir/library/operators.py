"""Python's operators: each is sent on to numbers, sequences or NumPy by its operands."""

import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.types import BOOL
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.control import split
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import rule, without_inner_unions, without_unions
from anfir.library.abstract.staging import Raises, call, require
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Array,
    Foreign,
    Known,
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
from anfir.library.emit import arrays, flat, indexing, numbers, ufuncs
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.shorthands import subscripted
from anfir.library.python import (
    comparisons,
    dicts,
    keys,
    list_methods,
    objects,
    overloaded,
    sequences,
    text,
)
from anfir.library.python.classes import guarded_defining_class, has_unknown_class
from anfir.library.python.comparisons import EQUALITY, ORDERING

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
_COMPARING = *EQUALITY, *ORDERING
_BITWISE = operator.and_, operator.or_, operator.xor


def _as_its_int(value: Value, other: Value, operation: Callable[..., Any]) -> Value:
    """A member of an `IntEnum` or an `IntFlag` beside a number or a sequence."""
    if not (isinstance(value, Known) and isinstance(value.value, enum.Enum) and is_constant(value)):
        return value
    if not isinstance(value.value, int):
        return value
    if is_numeric(other) and not is_python_number(other):  # NumPy takes it for no Python int
        return lift(np.int64(value.value)) if operation in _COMPARING else value
    is_flag_operation = isinstance(value.value, enum.Flag) and operation in _BITWISE
    takes_int = is_python_number(other) or sequences.is_sequence(other)
    return Known(int(value.value)) if takes_int and not is_flag_operation else value


def _binary(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if (python_type(a), python_type(b)) == (complex, np.float64) and operation not in ORDERING:
        assert isinstance(b, Number)
        b = Number(b.node, python=True)  # to Python's complex it is a float like any other
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(operation, a, b)
    if objects.class_of(a) or objects.class_of(b):
        return overloaded.binary(operation, a, b, lambda: _built_in(operation, ufunc, a, b))
    return _built_in(operation, ufunc, a, b)


def _built_in(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value:
    if is_constant(a) and is_constant(b) and not any(map(sequences.is_sequence, (a, b))):
        return lift(ask(operation, example(a), example(b)))
    a, b = _as_its_int(a, b, operation), _as_its_int(b, a, operation)
    if isinstance(a, Array) or isinstance(b, Array):
        return _with_an_array(operation, ufunc, a, b)
    for family in _FAMILIES:
        if (result := family(operation, ufunc, a, b)) is not None:
            return result
    if operation in _COMPARING:
        return comparisons.compare(operation, a, b)
    mismatch(operation, a, b)


def _with_an_array(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value:
    if text.is_text(a) and operation is operator.mod:
        return text.binary(operation, a, b)
    if not all(is_numeric(x) or sequences.is_sequence(x) for x in (a, b)):
        mismatch(operation, a, b)
    if operation is operator.pow and b == Known(2):
        return call(np.square, a)  # as NumPy does; for bools it shows in the dtype
    if operation is operator.pow and isinstance(a, Array):
        return ufuncs.array_power(a, b)
    return call(ufunc, a, b)


def _on_numbers(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    if is_python_number(a) and is_python_number(b):
        return numbers.binary(operation, a, b)
    is_defined = is_numeric(a) and is_numeric(b) and ufunc is not np.matmul
    has_numpy = any(isinstance(x, Number) and not x.python for x in (a, b))
    if has_numpy and ufunc not in (np.multiply, np.matmul):
        is_defined |= sequences.is_sequence(a) or sequences.is_sequence(b)  # NumPy converts it
    if is_defined and ufunc is np.power:
        return ufuncs.scalar_power(a, b)
    if operation in ORDERING and is_numeric(a) and is_numeric(b):
        return ufuncs.scalar_ordering(ufunc, a, b)
    return call(ufunc, a, b) if is_defined else None


def _on_text(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    operands = text.is_text(a), text.is_text(b)
    is_defined = all(operands) if operation in _COMPARING else any(operands)
    return text.binary(operation, a, b) if is_defined else None


def _on_dicts(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value) -> Value | None:
    if not (dicts.is_dict(a) and dicts.is_dict(b)):
        return None
    if operation in EQUALITY:
        same = call(dicts.equal, a, b)
        return same if operation is operator.eq else _not(same)
    return call(dicts.merged, a, b) if operation is operator.or_ else None


def _on_sequences(
    operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value
) -> Value | None:
    return sequences.binary(operation, a, b)


_FAMILIES = _on_numbers, _on_text, _on_dicts, _on_sequences


def _in_place(operation: Callable[..., Any], ufunc: np.ufunc, a: Value, b: Value, /) -> Value:
    if (method := objects.special_method(a, f"__i{operation.__name__.rstrip('_')}__")) is not None:
        return overloaded.unless_declined(call(method, b), lambda: _binary(operation, ufunc, a, b))
    if isinstance(a, Array) and ufunc is not np.matmul:
        if not (is_numeric(b) or sequences.is_sequence(b)):
            mismatch(operation, a, b)
        if ufunc is np.power:
            return ufuncs.array_power(a, b, out=a)
        return ufuncs.apply(ufunc, a, b, out=a)
    if is_list(a) and operation is operator.add:
        if issubclass(python_type(b), np.ndarray | np.generic) and is_numeric(b):
            return _binary(operation, ufunc, a, b)  # Python asks NumPy first
        if objects.special_method(b, "__radd__") is not None:  # Python asks it first
            raise Unsupported(f"`+=` of a list and {a_or_an(describe(b))} is not supported")
        call(list.extend, a, b)
        return a
    if operation is operator.or_ and dicts.is_dict(a):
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
    if is_constant(value):
        return lift(ask(operation, example(value)))
    return call(ufunc, value) if is_numeric(value) else mismatch(operation, value)


for _name, _ufunc in (_BINARY | _COMPARISONS).items():
    _operation = getattr(operator, f"__{_name}__")
    rule(_operation)(functools.partial(_binary, _operation, _ufunc))
    if _name in _BINARY:
        rule(getattr(operator, f"i{_name}"))(functools.partial(_in_place, _operation, _ufunc))
for _operation, _ufunc in _UNARY.items():
    rule(_operation)(functools.partial(_unary, _operation, _ufunc))


@rule(operator.truth, bool)
def _truth(value: Value = Known(False), /) -> Value:
    if isinstance(value, Array):
        message = "The truth value of an array that has not exactly one element is ambiguous."
        require(ops.equal(arrays.product(ops.shape(value.node)), 1), ValueError, message)
        value = Number(ops.get(value.node, *[0] * value.ndim), python=False)
    if isinstance(value, Number):
        return python_number(ops.cast(value.node, BOOL.dtype))
    if (method := objects.special_method(value, "__bool__")) is not None:
        return without_unions([call(method)], lambda one: _require_bool(one[0]))
    if is_constant(value) and isinstance(value, Known):
        return Known(ask(bool, value.value))
    has_length = objects.special_method(value, "__len__") or python_type(value) is str
    if has_length or sequences.is_sequence(value) or is_record(value, range, dict, np.flatiter):
        return call(operator.gt, call(len, value), 0)
    decides = any(guarded_defining_class(python_type(value), x) for x in ("__bool__", "__len__"))
    if decides or is_record(value, Foreign) or has_unknown_class(value):
        return python_call(bool, [value], like=True)
    return TRUE


def _require_bool(result: Value) -> Value:
    if python_type(result) is not bool:
        raise Raises(TypeError(f"__bool__ should return bool, returned {describe(result)}"))
    return result


@rule(operator.not_)
def _not(value: Value, /) -> Value:
    return python_number(ops.invert(number_node(call(operator.truth, value))))


@rule(operator.contains)
def _contains(container: Value, item: Value, /) -> Value:
    if (method := objects.special_method(container, "__contains__")) is not None:
        return call(bool, call(method, item))
    if isinstance(container, Record) and container.form is dict:
        return dicts.contains(container, item)
    if isinstance(container, Known) and is_constant(container) and is_constant(item):
        return Known(ask(comparisons.checked, operator.contains, container.value, example(item)))
    if (found := keys.in_constant_set(item, container)) is not None:
        return found
    if python_type(container) in (set, frozenset):
        operands = [operator.contains, container, dicts.as_key(item)]
        return python_call(comparisons.checked, operands, like=True)
    if comparisons.only_python_sees_into(container):
        return comparisons.by_python(operator.contains, container, item)
    is_int = is_python_number(item) or isinstance(item, Number)
    if (
        is_record(container, range)
        and is_int
        and issubclass(python_type(item), int | np.signedinteger)
    ):
        return call(sequences.in_range, container, call(int, item))
    if isinstance(container, Array):
        return call(bool, call(np.any, call(operator.eq, container, item)))
    return call(sequences.contains, sequences.as_built_in(container), item)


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
        return text.get_item(whole, key)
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
