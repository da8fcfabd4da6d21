"""`ndarray.flat`. It is a record of the form `np.flatiter` that holds the array.

It has no position, so only one loop may walk it. Its `detail` says whether that is certain.
"""

import operator
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.kinds import iterator_refusal
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition, rule
from anfir.library.abstract.staging import Raises, call, refuse_unless
from anfir.library.abstract.values import (
    Array,
    Record,
    Value,
    is_numeric,
    is_record,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays, slices
from anfir.library.emit.numbers import index_node


@rule(np.flatiter, samples=["matrix.flat[1::5]", "matrix.flat[-2]"])
def _flat(array: Value, /) -> Value:
    if not (isinstance(array, Array) and array.ndim):
        raise Unsupported("`flat` of a 0-d array is not supported")
    return Record(np.flatiter, (array,))


def _length(flat: Record) -> Value:
    return call(np.size, flat.items[0])


PROPERTIES[np.ndarray, "flat"] = np.flatiter
METHODS[np.flatiter, "__len__"] = rule(_length)(_length)


def note_use(flat: Record, is_used_once: bool, is_argument: bool) -> None:
    """One that a second expression gives was kept somewhere."""
    is_new = flat.detail is None or (is_argument and flat.detail == "walkable")
    flat.detail = "walkable" if is_used_once and is_new else "kept"


def walked_size(flat: Record) -> Node:
    if flat.detail == "kept":
        raise iterator_refusal()
    return index_node(_length(flat))


def _positions(key: Value, total: Node) -> Node:
    if isinstance(key, Record) and key.form is slice:
        start, count, step = slices.span(key, total)
        return ops.add(start, ops.multiply(ops.iota(count), step))
    if python_type(key) is bool or not issubclass(python_type(key), int | np.integer):
        raise Unsupported("`flat` takes an int or a slice", "index `ravel()` or the array itself")
    return slices.position(index_node(key), total, "index {} is out of bounds for size {}")


def _coordinates(flat: Record, key: Value) -> tuple[Array, Value]:
    array = arrays.as_array(flat.items[0])
    sizes = ops.shape(array.node)
    rest = _positions(key, arrays.product(sizes))
    found: list[Node] = []
    for size in sizes[:0:-1]:
        found, rest = [ops.remainder(rest, size), *found], ops.floor_divide(rest, size)
    return array, tuple_of(arrays.result(node) for node in [rest, *found])


def get_item(flat: Record, key: Value) -> Value:
    return call(operator.getitem, *_coordinates(flat, key))


def set_item(flat: Record, key: Value, value: Value) -> Value:
    arrays.require_writeable(arrays.as_array(flat.items[0]), "underlying array")
    array, at = _coordinates(flat, key)
    if is_record(key, slice):
        if isinstance(value, Array):  # NumPy would read what it has just written
            cause = "assigning a part of an array to its own `flat` is not supported"
            refuse_unless(ops.invert(ops.overlaps(array.node, value.node)), cause, "copy the part")
        return call(_cycle, array, at, value)
    if not is_numeric(value) or isinstance(value, Array):
        raise Unsupported("one element of `flat` takes a number")
    if python_type(value) is complex and arrays.as_array(array).dtype.kind not in "cb":
        raise Raises(ValueError("Error setting single item of array."))
    return call(operator.setitem, array, at, value)


@definition()
def _cycle(array: Any, at: Any, value: Any) -> None:
    """The values are not broadcast, but repeated for as long as it takes."""
    values = np.array(value, array.dtype).flatten()
    if len(values) > 0:
        array[at] = values[np.arange(len(at[0])) % len(values)]
