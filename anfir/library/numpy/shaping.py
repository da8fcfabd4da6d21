"""The shape of an array, and views that change it."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, PROPERTIES, rule
from anfir.library.abstract.staging import Raises, known, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Certainty,
    Known,
    Value,
    is_numeric,
    python_number,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.indexing import with_new_axis
from anfir.library.numpy.creation import given_sizes


def _sizes(value: Value) -> list[Node]:
    value = arrays.numeric(value)
    return ops.shape(value.node) if isinstance(value, Array) else []


@rule(np.shape)
def _shape(a: Value) -> Value:
    return tuple_of(map(python_number, _sizes(a)))


@rule(np.ndim)
def _ndim(a: Value) -> Value:
    return Known(len(_sizes(a)))


@rule(np.size, samples=["f(matrix)", "f(stack, -1)"])
def _size(a: Value, axis: Value = NONE) -> Value:
    sizes = _sizes(a)
    return python_number(arrays.product([sizes[k] for k in axes_of(axis, len(sizes))]))


@rule(np.result_type)
def _result_type(*operands: Value) -> Value:
    given = (example(x) if is_numeric(x) else known(x, "a dtype") for x in operands)
    return Known(ask(np.result_type, *given))


def axes_of(axis: Value, ndim: int) -> tuple[int, ...]:
    given: Any = known(axis, "an axis")
    return arrays.c_order(ndim) if given is None else ask(normalize_axis_tuple, given, ndim)


@rule(np.transpose)
def _transpose(a: Value, axes: Value = NONE) -> Value:
    array = arrays.as_array(a)
    order = axes_of(axes, array.ndim)[:: -1 if axes == NONE else 1]
    if len(order) != array.ndim:
        raise Raises(ValueError("axes don't match array"))
    return a if arrays.is_numpy_scalar(a) else arrays.permuted(array, order)


@rule(np.ndarray.transpose, samples=["f(stack, 1, 0, 2)", "f(matrix)"])
def _transpose_method(a: Value, /, *axes: Value) -> Value:
    return _transpose(a, tuple_of(axes) if len(axes) > 1 else axes[0] if axes else NONE)


@rule(np.broadcast_to, samples=["f(vector, (2, 3))", "f(waves, (2, 3, 4))"])
def broadcast_to(array: Value, shape: Value) -> Value:
    source, sizes = arrays.as_array(array), given_sizes(shape)
    valid = arrays.all_of([ops.greater_equal(size, 0) for size in sizes])
    require(valid, ValueError, "all elements of broadcast shape must be non-negative")
    arrays.require_addressable(sizes, source.dtype)
    if source.ndim > len(sizes):
        raise Raises(ValueError("input operand has more dimensions than allowed"))
    fits = arrays.fits(ops.shape(source.node), sizes)
    require(fits, ValueError, "operands could not be broadcast together")
    while source.ndim < len(sizes):
        source = with_new_axis(source, 0)
    certainty = max(source.certainty, Certainty.MAY_REPEAT)
    return Array(ops.broadcast_to(source.node, *sizes), source.order, False, certainty=certainty)


for _owner in (np.ndarray, np.generic):
    PROPERTIES[_owner, "shape"], PROPERTIES[_owner, "ndim"] = np.shape, np.ndim
    PROPERTIES[_owner, "size"], PROPERTIES[_owner, "dtype"] = np.size, np.result_type
PROPERTIES[np.ndarray, "T"], METHODS[np.ndarray, "transpose"] = np.transpose, np.ndarray.transpose
