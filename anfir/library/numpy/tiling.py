"""Copies in which the elements are repeated, rotated, added to or left out."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import has_few_elements
from anfir.library.abstract.control import branch
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import Raises, call, known, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Value,
    is_record,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.indexing import with_new_axis
from anfir.library.numpy.axes import along, axis_of
from anfir.library.numpy.creation import given_sizes
from anfir.library.python.sequences import is_sequence

_MAX_HALO = 8  # places of a shift that counts as part of a stencil


@rule(np.tile, samples=["f(vector, (2, 2))", "f(matrix, 2)"])
def _tile(A: Value, reps: Value) -> Value:
    array, counts = arrays.as_array(A), given_sizes(reps)
    valid = arrays.all_of([ops.greater_equal(count, 0) for count in counts])
    require(valid, ValueError, "negative dimensions are not allowed")
    while array.ndim < len(counts):
        array = with_new_axis(array, 0)
    arrays.require_addressable([*counts, *ops.shape(array.node)], array.dtype)

    def tiled() -> Value:
        node = arrays.contents(array)
        for axis, count in enumerate(counts, array.ndim - len(counts)):
            if ops.constant_or(count) != 1:
                sizes = ops.shape(node)
                node = ops.broadcast_to(
                    ops.expand_dims(node, axis), *sizes[:axis], count, *sizes[axis:]
                )
                sizes[axis] = ops.multiply(count, sizes[axis])
                node = ops.reshape(node, *sizes)
        return arrays.allocate(node)

    def reshaped() -> Value:
        each = zip([1] * (array.ndim - len(counts)) + [*counts], ops.shape(array.node), strict=True)
        return call(np.reshape, array, tuple_of(python_number(ops.multiply(*x)) for x in each))

    def repeated() -> Value:
        """NumPy only reshapes an empty array. With three axes, a reduction can show its order."""
        sizes = ops.shape(array.node)
        if array.ndim < 3 or not any(map(orders.may_be_short, sizes)):
            return tiled()
        return branch(ops.equal(arrays.product(sizes), 0), reshaped, tiled)

    if orders.is_in_c_order(array) and array.ndim < 3:
        return tiled()
    is_plain_copy = arrays.all_of([ops.equal(count, 1) for count in counts])
    return branch(is_plain_copy, lambda: call(np.array, array), repeated)


@definition()
def _rolled(array: Any, shift: int, axis: int) -> Any:
    out, n = np.empty_like(array), array.shape[axis]
    k = shift % max(n, 1)
    out[along(axis, slice(k, None))] = array[along(axis, slice(None, n - k))]
    out[along(axis, slice(None, k))] = array[along(axis, slice(n - k, None))]
    return out


@rule(np.roll, samples=["f(matrix, (1, -2), (0, 1))", "f(waves, 1)"])
def _roll(a: Value, shift: Value, axis: Value = NONE) -> Value:
    array = arrays.as_array(a)
    if axis == NONE and array.ndim == 1:
        axis = Known(0)
    if axis == NONE:
        return call(
            np.reshape, call(np.roll, call(np.ravel, array), shift, 0), call(np.shape, array)
        )
    if arrays.as_array(shift).dtype.kind not in "iu":
        raise Unsupported("the shift of `np.roll` must be an int")
    given: Any = known(axis, "an axis")
    axes = [axis_of(call(int, k), array.ndim) for k in np.ravel(given).tolist()]
    shifts = given_sizes(shift)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Raises(ValueError("shape mismatch: objects cannot be broadcast to a single shape"))
    if not (axes and shifts):
        return call(np.array, array)
    for k in range(max(len(axes), len(shifts))):
        array = _shifted(array, shifts[k % len(shifts)], axes[k % len(axes)])
    return array


def _shifted(array: Array, shift: Node, axis: int) -> Array:
    is_near = abs(ops.constant_or(shift, _MAX_HALO + 1)) <= _MAX_HALO
    if is_near and orders.is_in_c_order(array) and not has_few_elements(array.type):
        return arrays.allocate(ops.roll(arrays.contents(array), axis, shift))
    return arrays.as_array(call(_rolled, array, python_number(shift), axis))


@definition(np.append, samples=["f(matrix, square, 1)", "f(vector, number)"])
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate((np.asarray(arr).flatten(), np.asarray(values).flatten()))
    return np.concatenate((arr, values), axis)


@definition(np.resize)
def _resize(a: Any, new_shape: Any) -> Any:
    flat = np.asarray(a).flatten()
    out = np.zeros(new_shape, flat.dtype)
    if len(flat) > 0:
        out.reshape(-1)[:] = flat[np.arange(out.size) % len(flat)]
    return out


def new_like(array: Array, shape: Value) -> Value:
    sizes = given_sizes(shape)
    arrays.require_addressable(sizes, array.dtype)
    return arrays.uninitialised(array.dtype, sizes, orders.fortran_or_c(array))


rule(new_like)(new_like)


@definition()
def _resized(array: Any, axis: int, change: int) -> Any:
    shape = array.shape
    return new_like(array, (*shape[:axis], shape[axis] + change, *shape[axis + 1 :]))  # type: ignore[arg-type]


def _array_and_axis(arr: Value, axis: Value) -> tuple[Array, int]:
    array = arrays.as_array(arr)
    if axis == NONE:
        return arrays.as_array(call(np.ndarray.flatten, array)), 0
    return array, axis_of(axis, array.ndim)


@definition()
def _without(array: Any, positions: Any, axis: int, is_several: bool) -> Any:
    keep = np.ones(array.shape[axis], bool)
    keep[positions] = False
    kept = array[along(axis, keep)]
    if is_several and (np.size(positions) != 1 or np.asarray(positions).dtype == bool):
        return kept  # NumPy indexes by a mask here too, which decides the memory order
    out = _resized(array, axis, kept.shape[axis] - len(keep))
    out[...] = kept
    return out


@definition()
def _without_one(array: Any, index: int, axis: int) -> Any:
    n = array.shape[axis]
    if not -n <= index < n:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {n}")
    gap, out = index + n if index < 0 else index, _resized(array, axis, -1)
    out[along(axis, slice(None, gap))] = array[along(axis, slice(None, gap))]
    out[along(axis, slice(gap, None))] = array[along(axis, slice(gap + 1, None))]
    return out


@rule(np.delete, samples=["f(matrix, [0, -1], 1)", "f(vector, 1)"])
def _delete(arr: Value, obj: Value, axis: Value = NONE) -> Value:
    array, k = _array_and_axis(arr, axis)
    if python_type(obj) in (int, np.int64):
        return call(_without_one, array, call(int, obj), k)
    is_several = is_sequence(obj) or is_record(obj, range) or isinstance(obj, Array)
    if is_several:
        positions = arrays.as_array(obj)
        if positions.dtype.kind == "b":
            sizes, message = ops.shape(positions.node), "a mask must be as long as the axis"
            fits = len(sizes) == 1 and ops.equal(sizes[0], ops.size(array.node, k))
            require(fits or ops.constant(False), ValueError, message)
        obj = call(list, obj) if is_record(obj, tuple) else obj
    return call(_without, array, obj, k, is_several)


@definition()
def _inserted_at(array: Any, index: int, values: Any, axis: int) -> Any:
    n = array.shape[axis]
    if not -n <= index <= n:
        raise IndexError("the index is out of bounds for the axis")
    start, count = index + n if index < 0 else index, values.shape[axis]
    out = _resized(array, axis, count)
    out[along(axis, slice(None, start))] = array[along(axis, slice(None, start))]
    out[along(axis, slice(start, start + count))] = values
    out[along(axis, slice(start + count, None))] = array[along(axis, slice(start, None))]
    return out


@definition()
def _inserted(array: Any, indices: Any, values: Any, block: Any, axis: int) -> Any:
    if len(indices) == 1:
        return _inserted_at(array, int(indices[0]), block, axis)
    n = array.shape[axis]
    refuse_if(np.any(indices < -n), "inserting before the start of an axis is not supported")
    places = np.where(indices < 0, indices + n, indices)
    places[np.argsort(places, kind="stable")] += np.arange(len(places))
    out = _resized(array, axis, len(places))
    is_old = np.ones(n + len(places), bool)
    is_old[places] = False
    out[along(axis, places)] = values
    out[along(axis, is_old)] = array
    return out


@rule(np.insert, samples=["f(matrix, 1, vector, axis=1)", "f(vector, [0, 2], number)"])
def _insert(arr: Value, obj: Value, values: Value, axis: Value = NONE) -> Value:
    array, k = _array_and_axis(arr, axis)
    indices, block = arrays.as_array(obj), arrays.as_array(call(np.asarray, values, array.dtype))
    if indices.dtype.kind != "i" or indices.ndim > 1:
        raise Unsupported("`np.insert` takes an int or a sequence of ints as positions")
    while block.ndim < array.ndim:
        block = with_new_axis(block, 0)
    if indices.ndim:
        return call(_inserted, array, call(np.asarray, indices, int), values, block, k)
    return call(_inserted_at, array, call(int, indices), call(np.moveaxis, block, 0, k), k)
