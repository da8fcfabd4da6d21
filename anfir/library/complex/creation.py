"""Making complex arrays and NumPy's complex scalars."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir.memory_order import order_of
from anfir.ir.types import DType
from anfir.library.abstract.control import split
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, current, known, refuse_unless, require
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Growing,
    Known,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.complex_values import (
    from_pairs,
    is_array,
    is_complex,
    is_operand,
    like,
    new_array,
    operand,
    pairs_of,
    part_dtype,
    parts,
    store,
)
from anfir.library.numpy.complex_calls import complex_rule, holds_complex
from anfir.library.numpy.creation import KEEP, given_sizes, layout_like
from anfir.library.python.sequences import is_sequence


def _dtype_or(dtype: Value, model: Value) -> DType:
    wanted: Any = known(dtype, "a dtype")
    return np.asarray(example(model)).dtype if wanted is None else ask(np.dtype, wanted)


def _nested_part(value: Any, position: int, dtype: DType) -> Any:
    """Nested sequences of one part of each number."""
    raise NotImplementedError("it exists only in compiled code")


@definition()
def _each_part(items: Iterable[Any], position: int, dtype: DType) -> list[Any]:
    return [_nested_part(item, position, dtype) for item in items]


@complex_rule(_nested_part, always=True)
def take_part(value: Value, position: Value, dtype: Value) -> Value:
    if isinstance(value, Union):
        return split(value, lambda one: take_part(one, position, dtype))
    if isinstance(value, Growing):
        return call(_each_part, value, position, dtype)
    if isinstance(value, Record) and is_sequence(value):
        return tuple_of(take_part(item, position, dtype) for item in value.items)
    if not is_operand(value):
        raise Unsupported(f"making an array from {a_or_an(describe(value))} is not supported")
    if is_complex(value) or position == Known(0):
        return parts(value)[position != Known(0)]
    return call(np.zeros_like, value, dtype) if is_array(value) else Known(0.0)


def _dtypes(value: Value, combine: Callable[..., set[DType]]) -> set[DType]:
    """Of the numbers in nested sequences. `combine` merges those of the options of a union."""
    if isinstance(value, Union):
        return combine(*(_dtypes(option, combine) for option in value.options))
    if isinstance(value, Growing):
        return _dtypes(current.stage.facts.item_kind(value.site), combine)
    if isinstance(value, Record) and is_sequence(value):
        return set().union(*(_dtypes(item, combine) for item in value.items))
    return set() if value is ABSENT else {np.asarray(example(value)).dtype}


def common_dtype(items: Value) -> DType:
    wanted = np.result_type(*_dtypes(items, set.union))
    if np.result_type(bool, *_dtypes(items, set.intersection)) != wanted:
        raise Unsupported("the dtype of this array depends on the data", "give `dtype`")
    return wanted


def _from_sequence(items: Value, dtype: Value) -> Value:
    wanted = common_dtype(items) if dtype == NONE else _dtype_or(dtype, Known(0j))
    real = Known(part_dtype(wanted))
    re, im = (call(np.array, take_part(items, Known(k), real), real) for k in range(2))
    if dtype == NONE:
        size = arrays.product(ops.shape(arrays.as_array(re).node))
        cause = "this array would not be complex, as it is with other data"
        refuse_unless(ops.greater(size, 0), cause, "give `dtype`")
    return like(example(re).astype(wanted), (re, im))


@complex_rule(np.array)
def _array(object: Value, dtype: Value = NONE) -> Value:
    if not is_operand(object):
        return _from_sequence(object, dtype)
    return like(ask(np.array, example(object), _dtype_or(dtype, object)), parts(object))


@complex_rule(np.copy)
def _copy_in_order(a: Value, order: Value = KEEP) -> Value:
    whole = operand(a)
    return like(ask(np.copy, example(whole), known(order, "`order`")), parts(whole))


@complex_rule(np.asarray)
def _asarray(a: Value, dtype: Value = NONE) -> Value:
    return a if is_array(a) and _dtype_or(dtype, a) == example(a).dtype else _array(a, dtype)


@complex_rule(np.ndarray.astype)
def _astype(value: Value, /, dtype: Value) -> Value:
    wanted = _dtype_or(dtype, Known(0.0))
    return like(np.ones_like(example(value), wanted)[... if is_array(value) else ()], parts(value))


@complex_rule(np.ndarray.copy)
def _copy(array: Value, /) -> Value:
    return from_pairs(call(np.ndarray.copy, pairs_of(array)))


def _scalar_of(kind: type, value: Value = Known(0), /) -> Value:
    array = call(np.asarray, value, kind)
    return array if example(array).ndim else like(kind(), parts(array))


for _kind in (np.complex64, np.complex128):
    complex_rule(_kind, always=True)(functools.partial(_scalar_of, _kind))


@complex_rule(np.empty)
def _empty(shape: Value, dtype: Value = NONE) -> Value:
    if holds_complex(shape):
        raise Unsupported("an extent cannot be complex")
    sizes, wanted = given_sizes(shape), _dtype_or(dtype, Known(0.0))
    valid = arrays.all_of([ops.greater_equal(size, 0) for size in sizes])
    require(valid, ValueError, "negative dimensions are not allowed")
    arrays.require_addressable(sizes, wanted)
    return new_array(wanted, sizes, arrays.c_order(len(sizes)))


@complex_rule(np.empty_like)
def _empty_like(
    prototype: Value, /, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    model = call(np.asarray, prototype)
    real, wanted = arrays.as_array(parts(model)[0]), _dtype_or(dtype, model)
    if wanted.kind != "c":
        return call(np.empty_like, real, wanted, order, shape=shape)
    real = attrs.evolve(real, order=order_of(example(model)))
    return new_array(wanted, *layout_like(real, wanted, order, shape))


def _filled(array: Value, fill: Value) -> Value:
    if is_complex(array):
        store(array, parts(operand(fill)))
    else:
        call(operator.setitem, array, ..., fill)
    return array


@complex_rule(np.full)
def _full(shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    fill = operand(fill_value)
    return _filled(_empty(shape, Known(_dtype_or(dtype, fill))), fill)


@complex_rule(np.full_like)
def _full_like(
    a: Value, fill_value: Value, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    return _filled(_empty_like(a, dtype, order, shape=shape), fill_value)


@complex_rule(np.eye)
def _eye(N: Value, M: Value = NONE, k: Value = Known(0), dtype: Value = NONE) -> Value:
    if any(map(holds_complex, (N, M, k))):
        raise Unsupported("an extent cannot be complex")
    return _astype(call(np.eye, N, M, k), dtype)


def _constant(fill: float, shape: Value, dtype: Value = NONE) -> Value:
    return _full(shape, Known(fill), dtype)


def _constant_like(
    fill: float, a: Value, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    return _full_like(a, Known(fill), dtype, order, shape=shape)


for _make, _make_like, _fill in ((np.zeros, np.zeros_like, 0.0), (np.ones, np.ones_like, 1.0)):
    complex_rule(_make)(functools.partial(_constant, _fill))
    complex_rule(_make_like)(functools.partial(_constant_like, _fill))
