"""Making arrays from a shape or from another array."""

import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, DType
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule, without_unions
from anfir.library.abstract.staging import Raises, call, known, require
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Array,
    Known,
    Number,
    Record,
    Value,
    checked_dtype,
    is_numeric,
    python_number,
    python_type,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import index_node
from anfir.library.emit.python_calls import python_call
from anfir.library.python.sequences import is_sequence

KEEP = Known("K")


def dtype_or(value: Value, default: DType) -> DType:
    wanted: Any = known(value, "a dtype")
    return default if wanted is None else checked_dtype(ask(np.dtype, wanted))


def order_letter(order: Value, default: str, allowed: str = "CFAK") -> str:
    name = known(order, "`order`")
    if not isinstance(name, str | None):
        raise Unsupported("`order` must be a string")
    letter = default if name is None else name.upper()
    if letter not in tuple(allowed):
        raise Raises(ValueError(f"order must be one of {', '.join(allowed)} (got {name!r})"))
    return letter


def axes_in(order: Value, ndim: int) -> tuple[int, ...]:
    return arrays.c_order(ndim)[:: -1 if order_letter(order, "C", "CF") == "F" else 1]


def order_like(model: Array, letter: str) -> arrays.MemoryOrder:
    """The order that a letter gives to a copy of `model`."""
    if letter in "CF":
        return axes_in(Known(letter), model.ndim)
    return orders.of_copy(model) if letter == "K" else orders.fortran_or_c(model)


def given_sizes(shape: Value) -> list[Node]:
    if isinstance(shape, Known) and isinstance(shape.value, bytes | enum.EnumType):
        raise Unsupported("a shape must be an int, a tuple, a list or an array")
    is_several = is_sequence(shape) or (isinstance(shape, Array) and shape.ndim)
    items = call(tuple, shape) if is_several else Record(tuple, (shape,))
    assert isinstance(items, Record)
    return [index_node(without_unions([item], _as_extent)) for item in items.items]


def _as_extent(given: Sequence[Value]) -> Value:
    """It may be one option of a union, since `2**k` is a float if `k` is negative."""
    if python_type(given[0]) is bool:
        raise Raises(TypeError("an integer is required"))
    return python_number(index_node(given[0]))


def _checked_sizes(shape: Value, dtype: DType) -> list[Node]:
    sizes = given_sizes(shape)
    valid = arrays.all_of([ops.greater_equal(size, 0) for size in sizes])
    require(valid, ValueError, "negative dimensions are not allowed")
    arrays.require_addressable(sizes, dtype)
    return sizes


def _filled(
    sizes: Sequence[Node], fill: Value, dtype: DType, order: arrays.MemoryOrder = ()
) -> Array:
    return arrays.allocate(arrays.fitted(arrays.contents(fill, dtype), sizes), order)


@rule(np.empty, samples=["f((2, 3), np.float32, 'F').shape", "f(3, int).dtype"])
def _empty(shape: Value, dtype: Value = NONE, order: Value = Known("C")) -> Value:
    wanted = dtype_or(dtype, FLOAT.dtype)
    sizes = _checked_sizes(shape, wanted)
    return arrays.uninitialised(wanted, sizes, axes_in(order, len(sizes)))


@rule(np.ndarray, samples=["f((2, 3), np.float32, order='F').shape", "f(3).dtype"])
def _ndarray(shape: Value, dtype: Value = NONE, *, order: Value = NONE) -> Value:
    return _empty(shape, dtype, Known("F" if order_letter(order, "C") == "F" else "C"))


def _layout_like(
    model: Array, dtype: DType, order: Value, shape: Value
) -> tuple[list[Node], arrays.MemoryOrder]:
    """The extents and the order of the axes."""
    sizes = ops.shape(model.node) if shape == NONE else _checked_sizes(shape, dtype)
    letter = order_letter(order, "K")
    if shape == NONE:
        return sizes, order_like(model, letter)
    if letter == "K":
        return sizes, orders.of_resized(model, sizes)
    small = (2,) * len(sizes)
    return sizes, orders.of_result(
        np.empty_like, model, None, letter, shape=small, gaps_matter=True
    ) if letter == "A" else axes_in(order, len(sizes))


@rule(np.empty_like, samples=["f(matrix).shape", "f(vector, int, shape=(2, 1)).shape"])
def _empty_like(
    prototype: Value, /, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    model = arrays.as_array(prototype)
    wanted = dtype_or(dtype, model.dtype)
    return arrays.uninitialised(wanted, *_layout_like(model, wanted, order, shape))


@rule(np.full, samples=["f((2, 3), vector, order='F')", "f(3, number, np.float64)"])
def _full(shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = Known("C")) -> Value:
    fill = arrays.numeric(fill_value)
    wanted = dtype_or(dtype, np.asarray(example(fill)).dtype)
    sizes = _checked_sizes(shape, wanted)
    return _filled(sizes, fill, wanted, axes_in(order, len(sizes)))


@rule(np.full_like, samples=["f(matrix, line)", "f(matrix, number, shape=(2, 5))"])
def _full_like(
    a: Value, fill_value: Value, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    model, fill = arrays.as_array(a), arrays.numeric(fill_value)
    wanted = dtype_or(dtype, model.dtype)
    sizes, axes = _layout_like(model, wanted, order, shape)
    return _filled(sizes, fill, wanted, axes)


def _constant(fill: float, shape: Value, dtype: Value = NONE, order: Value = Known("C")) -> Value:
    return _full(shape, Known(fill), dtype, order)


def _constant_like(
    fill: float, a: Value, dtype: Value = NONE, order: Value = KEEP, *, shape: Value = NONE
) -> Value:
    return _full_like(a, Known(fill), dtype, order, shape=shape)


for _make, _make_like, _fill in ((np.zeros, np.zeros_like, 0.0), (np.ones, np.ones_like, 1.0)):
    rule(_make)(functools.partial(_constant, _fill))
    rule(_make_like)(functools.partial(_constant_like, _fill))


@rule(np.ndarray.copy)
def _copy_method(array: Value, /, order: Value = Known("C")) -> Value:
    source = arrays.as_array(array)
    return arrays.allocate(arrays.contents(source), order_like(source, order_letter(order, "C")))


@rule(np.copy, samples=["f(matrix)", "f(matrix, 'A')", "f([vector, other], order='F')"])
def _copy(a: Value, order: Value = KEEP) -> Value:
    return _copy_method(a, Known(order_letter(order, "K")))


@rule(np.ndarray.astype, samples=["f(matrix, int)", "f(vector, np.float64, copy=False)"])
def _astype(
    value: Value,
    /,
    dtype: Value,
    order: Value = KEEP,
    casting: Value = Known("unsafe"),
    *,
    copy: Value = TRUE,
) -> Value:
    letter = order_letter(order, "K")
    if (how := known(casting, "`casting`")) == "same_value":
        raise Unsupported("the `casting` 'same_value' is not supported")
    if how != "unsafe":
        ask(np.asarray(example(value)).astype, known(dtype, "a dtype"), casting=how)
    if isinstance(dtype, Known) and dtype.value in (np.float16, np.longdouble):
        # There is no arithmetic in these, but such an array can be handed back.
        return python_call(
            np.ndarray.astype if isinstance(value, Array) else np.generic.astype,
            [value, dtype, letter],
            like=object(),
            only_looks=False,
        )
    wanted = dtype_or(dtype, FLOAT.dtype)
    if not isinstance(value, Array):
        return Number(arrays.contents(value, wanted), False)

    def converted() -> Value:
        return arrays.allocate(arrays.contents(value, wanted), order_like(value, letter))

    if known(copy, "`copy`") or wanted != value.dtype:
        return converted()
    if letter == "A":
        return branch(
            orders.is_only_fortran(value), lambda: value, lambda: call(np.asarray, value, order="C")
        )
    return call(np.asarray, value, order=letter)


def _scalar_of(dtype: DType, value: Value = Known(0), /) -> Value:
    if isinstance(value, Array) or is_sequence(value):
        converted = arrays.as_array(call(np.asarray, value, dtype))
        return converted if converted.ndim else arrays.result(arrays.contents(converted))
    if isinstance(value, Number) and not value.python:
        return Number(arrays.contents(value, dtype), python=False)
    return Number(arrays.assignable(value, dtype), python=False)


for _code in "?bBhHiIlLfdFD":
    rule(np.dtype(_code).type)(functools.partial(_scalar_of, np.dtype(_code)))


@rule(np.ndarray.fill, samples=["f(matrix, number)"])
def _fill_with(array: Value, value: Value, /) -> Value:
    if isinstance(value, Array) or not is_numeric(value):
        raise Unsupported("`fill` is supported with a number")
    return call(operator.setitem, array, ..., value)


METHODS[np.ndarray, "copy"], METHODS[np.ndarray, "fill"] = np.ndarray.copy, np.ndarray.fill
METHODS[np.ndarray, "astype"] = METHODS[np.generic, "astype"] = np.ndarray.astype
