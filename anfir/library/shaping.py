"""The shape of an array, and views that change it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library import arrays
from anfir.library.creation import given_sizes
from anfir.library.examples import ask, example
from anfir.library.registry import METHODS, PROPERTIES, rule
from anfir.library.staging import Raises, known, require
from anfir.library.values import NONE, Array, Known, Value, python_number, tuple_of


def _sizes(value: Value) -> list[Node]:
    value = arrays.numeric(value)
    return ops.shape(value.node) if isinstance(value, Array) else []


@rule(np.shape)
def _shape(a: Value) -> Value:
    return tuple_of(map(python_number, _sizes(a)))


@rule(np.ndim)
def _ndim(a: Value) -> Value:
    return Known(len(_sizes(a)))


@rule(np.size)
def _size(a: Value) -> Value:
    return python_number(arrays.product(_sizes(a)))


@rule(np.result_type)
def _result_type(*operands: Value) -> Value:
    return Known(ask(np.result_type, *map(example, operands)))


def axes_of(axis: Value, ndim: int) -> tuple[int, ...]:
    given: Any = known(axis, "an axis")
    return arrays.c_order(ndim) if given is None else ask(normalize_axis_tuple, given, ndim)


def permuted(array: Array, axes: Sequence[int]) -> Array:
    order = tuple(axes.index(axis) for axis in array.order)
    return Array(ops.transpose(array.node, tuple(axes)), order, array.writeable)


@rule(np.transpose)
def _transpose(a: Value, axes: Value = NONE) -> Value:
    array = arrays.as_array(a)
    order = axes_of(axes, array.ndim)[:: -1 if axes == NONE else 1]
    if len(order) != array.ndim:
        raise Raises(ValueError("axes don't match array"))
    return permuted(array, order)


@rule(np.ndarray.transpose)
def _transpose_method(a: Value, /, *axes: Value) -> Value:
    return _transpose(a, tuple_of(axes) if len(axes) > 1 else axes[0] if axes else NONE)


def _completed(sizes: list[Node], total: Node) -> list[Node]:
    """The extents, with a negative one worked out from the others."""
    message = f"cannot reshape array of size {{}} into shape {arrays.shape_text(len(sizes))}"
    unknown = [ops.less(size, 0) for size in sizes]
    count, rest, valid = ops.constant(0), ops.constant(1), ops.constant(True)
    for size, is_unknown in zip(sizes, unknown, strict=True):
        factor = ops.select(is_unknown, 1, size)
        count = ops.select(is_unknown, ops.add(count, 1), count)
        valid = ops.bitwise_and(valid, ops.invert(ops.multiply_overflows(rest, factor)))
        rest = ops.multiply(rest, factor)
    require(ops.less_equal(count, 1), ValueError, "can only specify one unknown dimension")
    divides = ops.bitwise_and(ops.not_equal(rest, 0), ops.equal(ops.remainder(total, rest), 0))
    fits = ops.select(ops.equal(count, 0), ops.equal(rest, total), divides)
    require(ops.bitwise_and(valid, fits), ValueError, message, total, *sizes)
    missing = ops.floor_divide(total, rest)
    return [ops.select(flag, missing, size) for size, flag in zip(sizes, unknown, strict=True)]


def _view_or_copy(array: Array, sizes: Sequence[Node], is_view: Node) -> Array:
    if not array.writeable:
        # Whether the result may be written would depend on the strides.
        raise Unsupported("reshaping a read-only array is not supported", "copy it first")
    source = ops.branch(
        is_view, lambda: [array.node], lambda: [arrays.allocate(arrays.contents(array)).node]
    )[0]
    return Array(ops.regroup(source, *sizes), arrays.c_order(len(sizes)))


@rule(np.reshape)
def _reshape(a: Value, /, shape: Value) -> Value:
    array = arrays.as_array(a)
    sizes = _completed(given_sizes(shape), arrays.product(ops.shape(array.node)))
    return _view_or_copy(array, sizes, ops.can_reshape(array.node, *sizes))


@rule(np.ndarray.reshape)
def _reshape_method(a: Value, first: Value, /, *more: Value) -> Value:
    return _reshape(a, tuple_of([first, *more]) if more else first)


@rule(np.ravel)
def _ravel(a: Value) -> Value:
    array = arrays.as_array(a)
    total = arrays.product(ops.shape(array.node))
    return _view_or_copy(array, [total], ops.is_contiguous(array.node))


@rule(np.ndarray.flatten)
def _flatten(a: Value, /) -> Value:
    return _ravel(arrays.allocate(arrays.contents(a)))


for _owner in (np.ndarray, np.generic):
    PROPERTIES[_owner, "shape"], PROPERTIES[_owner, "ndim"] = np.shape, np.ndim
    PROPERTIES[_owner, "size"], PROPERTIES[_owner, "dtype"] = np.size, np.result_type
PROPERTIES[np.ndarray, "T"], METHODS[np.ndarray, "ravel"] = np.transpose, np.ravel
for _name in ("transpose", "reshape", "flatten"):
    METHODS[np.ndarray, _name] = getattr(np.ndarray, _name)
