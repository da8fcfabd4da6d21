"""Reading and writing `array[key]`."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import INT
from anfir.library import arrays, slices
from anfir.library.numbers import index_node
from anfir.library.staging import Raises, call, require
from anfir.library.values import (
    NONE,
    Array,
    Known,
    Number,
    Record,
    Value,
    is_list,
    is_record,
    python_type,
)

_ELLIPSIS, _EVERYTHING = Known(...), Record(slice, (NONE, NONE, NONE))
_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)


def _entry(key: Value) -> Value:
    if is_list(key) or is_record(key, tuple, range):
        array = arrays.as_array(key)
        is_empty = array.type.shape == (0,)
        return call(np.array, array, INT.dtype) if is_empty else array
    if issubclass(python_type(key), bool | np.bool_) or (_is_mask(key) and not _width(key)):
        raise Unsupported("indexing by a single bool is not supported")
    valid = issubclass(python_type(key), int | np.integer | slice | np.ndarray)
    if not valid and key not in (NONE, _ELLIPSIS):
        raise Raises(IndexError(_NOT_AN_INDEX))
    return key


def _is_mask(entry: Value) -> bool:
    return isinstance(entry, Array) and entry.dtype.kind == "b"


def _width(entry: Value) -> int:
    """How many axes an entry consumes."""
    if isinstance(entry, Array) and _is_mask(entry):
        return entry.ndim
    return 0 if entry in (NONE, _ELLIPSIS) else 1


def _entries(array: Array, key: Value) -> list[Value]:
    """One entry for each axis. The ellipsis stays as a marker, since it separates indices."""
    given = key.items if isinstance(key, Record) and key.form is tuple else [key]
    entries = list(map(_entry, given))
    if any(isinstance(entry, Array) and entry.dtype.kind == "f" for entry in entries):
        raise Raises(IndexError("arrays used as indices must be of integer (or boolean) type"))
    if entries.count(_ELLIPSIS) > 1:
        raise Raises(IndexError("an index can only have a single ellipsis ('...')"))
    used = sum(map(_width, entries))
    if used > array.ndim:
        counts = f"array is {array.ndim}-dimensional, but {used} were indexed"
        raise Raises(IndexError(f"too many indices for array: {counts}"))
    gap = entries.index(_ELLIPSIS) if _ELLIPSIS in entries else len(entries)
    return [*entries[:gap], *[_EVERYTHING] * (array.ndim - used), *entries[gap:]]


def _is_single(entry: Value) -> bool:
    if isinstance(entry, Array):
        return entry.ndim == 0
    return entry not in (NONE, _ELLIPSIS) and not is_record(entry, slice)


def _position(i: Node, size: Node, axis: int) -> Node:
    return slices.position(i, size, f"index {{0}} is out of bounds for axis {axis} with size {{1}}")


def _element(array: Array, entries: Sequence[Value]) -> list[Node]:
    sizes = ops.shape(array.node)
    return [_position(index_node(entry), sizes[k], k) for k, entry in enumerate(entries)]


def _without_axis(order: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(k - (k > axis) for k in order if k != axis)


def subarray(array: Array, axis: int, i: Node) -> Array:
    return Array(ops.index(array.node, axis, i), _without_axis(array.order, axis), array.writeable)


def with_new_axis(array: Array, axis: int) -> Array:
    order = [k + (k >= axis) for k in array.order]
    order.insert(axis, axis)
    return Array(ops.expand_dims(array.node, axis), tuple(order), array.writeable)


@attrs.frozen
class _Picked:
    """An axis of the view that an array of indices selects from."""

    axis: int
    original_axis: int
    indices: Node


def _view(array: Array, entries: Sequence[Value]) -> tuple[Array, list[_Picked]]:
    """Apply the ints, slices and new axes, and note the axes that arrays index."""
    is_fancy = any(isinstance(entry, Array) for entry in entries)
    picked: list[_Picked] = []
    axis = original = 0
    for entry in entries:
        if entry == NONE:
            array, axis = with_new_axis(array, axis), axis + 1
        elif isinstance(entry, Record):
            if entry != _EVERYTHING:
                span = slices.span(entry, ops.size(array.node, axis))
                array = attrs.evolve(array, leaf=ops.slice_(array.node, axis, *span))
            axis += 1
        elif isinstance(entry, Array) and _is_mask(entry):
            for k, indices in enumerate(_coordinates(entry, array, axis, original)):
                picked.append(_Picked(axis + k, original + k, indices))
            axis += entry.ndim
        elif entry != _ELLIPSIS and is_fancy:
            picked.append(_Picked(axis, original, arrays.contents(entry, INT.dtype)))
            axis += 1
        elif entry != _ELLIPSIS:
            size = ops.size(array.node, axis)
            array = subarray(array, axis, _position(index_node(entry), size, original))
        original += _width(entry)
    return array, picked


def _coordinates(mask: Array, array: Array, axis: int, original: int) -> list[Node]:
    for k, given in enumerate(ops.shape(mask.node)):
        size = ops.size(array.node, axis + k)
        message = (
            f"boolean index did not match indexed array along axis {original + k}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        require(arrays.same_size(size, given), IndexError, message, size, given)
    table = ops.new(ops.nonzero(arrays.contents(mask)))
    return [ops.load(ops.index(table, 0, k)) for k in range(mask.ndim)]


class _Selection:
    """The elements that index arrays pick, visited by a loop so that each costs O(1) to reverse.

    In `source` and in a buffer of `shape`, the picked axes come first.
    """

    def __init__(self, view: Array, picked: list[_Picked], entries: Sequence[Value]) -> None:
        axes = [part.axis for part in picked]
        others = [axis for axis in range(view.ndim) if axis not in axes]
        self.source = ops.transpose(view.node, (*axes, *others))
        message = "shape mismatch: indexing arrays could not be broadcast together with shapes"
        self.sizes = arrays.common_shape([part.indices for part in picked], IndexError, message)
        self.shape = [*self.sizes, *(ops.size(view.node, axis) for axis in others)]
        self.picked = picked
        self.tables = [
            arrays.allocate(arrays.stretched(p.indices, self.sizes)).node for p in picked
        ]
        # In the result, the picked axes stay in place if their entries stand side by side.
        spots = [k for k, x in enumerate(entries) if isinstance(x, Array) or _is_single(x)]
        start = axes[0] if spots[-1] - spots[0] == len(spots) - 1 else 0
        inner = range(len(self.sizes), len(self.shape))
        self.result_axes = (*inner[:start], *range(len(self.sizes)), *inner[start:])

    def for_each(self, visit: Callable[[list[Node], list[Node]], object], at: list[Node]) -> None:
        """Call `visit(position in the selection, position in the source)`."""
        if len(at) < len(self.sizes):

            def trip(i: Node) -> list[Node]:
                self.for_each(visit, [*at, i])
                return []

            ops.repeat(self.sizes[len(at)], trip)
            return
        found = [
            _position(ops.get(table, *at), ops.size(self.source, k), part.original_axis)
            for k, (table, part) in enumerate(zip(self.tables, self.picked, strict=True))
        ]
        visit(at, found)


def _move(target: Node, to: list[Node], source: Node, at: list[Node]) -> None:
    if len(at) == source.numeric.ndim:
        ops.set_(target, ops.get(source, *at), *to)
        return
    for i in to:
        target = ops.index(target, 0, i)
    for i in at:
        source = ops.index(source, 0, i)
    ops.store(target, ops.load(source))


def get_item(array: Array, key: Value) -> Value:
    entries = _entries(array, key)
    if all(map(_is_single, entries)):
        return Number(ops.get(array.node, *_element(array, entries)), python=False)
    view, picked = _view(array, entries)
    if not picked:
        return view
    chosen = _Selection(view, picked, entries)
    out = ops.empty(array.dtype, *chosen.shape)
    chosen.for_each(lambda at, found: _move(out, at, chosen.source, found), [])
    return arrays.in_order(out, ops.inverse_order(chosen.result_axes))


def set_item(array: Array, key: Value, value: Value) -> None:
    arrays.require_writeable(array)
    entries = _entries(array, key)
    if all(map(_is_single, entries)):
        position = _element(array, entries)
        node = arrays.assignable(value, array.dtype)
        if node.numeric.ndim:
            raise Raises(ValueError("setting an array element with a sequence."))
        ops.set_(array.node, node, *position)
        return
    view, picked = _view(array, entries)
    if not picked:
        # After `a[i:j] += b`, the view is assigned to itself.
        if not (isinstance(value, Array) and value.node is view.node):
            arrays.overwrite(view.node, arrays.assignable(value, array.dtype))
        return
    chosen = _Selection(view, picked, entries)
    shape = [chosen.shape[axis] for axis in chosen.result_axes]
    node = arrays.fitted(arrays.assignable(value, array.dtype), shape)
    if node.numeric.ndim:
        node = ops.transpose(node, ops.inverse_order(chosen.result_axes))
    values = arrays.allocate(node).node
    chosen.for_each(lambda at, found: None, [])  # a bad index raises before anything is written
    chosen.for_each(lambda at, found: _move(chosen.source, found, values, at), [])
