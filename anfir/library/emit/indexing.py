"""Reading and writing `array[key]`."""

from collections.abc import Sequence

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import INT, DType
from anfir.library.abstract.registry import METHODS, rule, without_inner_unions
from anfir.library.abstract.staging import Raises, call, refuse_unless, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Number,
    Record,
    Value,
    a_or_an,
    describe,
    is_foreign,
    is_list,
    is_record,
    python_type,
)
from anfir.library.emit import arrays, slices, ufuncs
from anfir.library.emit.numbers import index_node
from anfir.library.emit.selection import Picked, Selection, position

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
    if is_foreign(key):  # NumPy takes whatever has `__index__` or `__array__`
        raise Unsupported(f"indexing by {a_or_an(describe(key))} is not supported")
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


def entries_of(key: Value) -> tuple[Value, ...]:
    return key.items if isinstance(key, Record) and key.form is tuple else (key,)


def _entries(array: Array, key: Value) -> list[Value]:
    """One entry for each axis. The ellipsis stays as a marker, since it separates indices."""
    given = entries_of(key)
    entries = list(map(_entry, given))
    if any(isinstance(entry, Array) and entry.dtype.kind in "fc" for entry in entries):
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


def _element(array: Array, entries: Sequence[Value]) -> list[Node]:
    sizes = ops.shape(array.node)
    return [position(index_node(entry), sizes[k], k) for k, entry in enumerate(entries)]


def _without_axis(order: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(k - (k > axis) for k in order if k != axis)


def subarray(array: Array, axis: int, i: Node) -> Array:
    return array.viewed(ops.index(array.node, axis, i), _without_axis(array.order, axis), False)


def with_new_axis(array: Array, axis: int) -> Array:
    order = [k + (k >= axis) for k in array.order]
    order.insert(axis, axis)
    return array.viewed(ops.expand_dims(array.node, axis), tuple(order), is_view=False)


def _view(array: Array, entries: Sequence[Value]) -> tuple[Array, list[Picked]]:
    """Apply the ints, slices and new axes, and note the axes that arrays index."""
    is_fancy = any(isinstance(entry, Array) for entry in entries)
    picked: list[Picked] = []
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
                picked.append(Picked(axis + k, original + k, indices))
            axis += entry.ndim
        elif entry != _ELLIPSIS and is_fancy:
            indices = arrays.contents(entry, INT.dtype)
            if _is_single(entry):  # checked even if the arrays beside it pick nothing
                position(indices, ops.size(array.node, axis), original)
            picked.append(Picked(axis, original, indices, entry))
            axis += 1
        elif entry != _ELLIPSIS:
            size = ops.size(array.node, axis)
            array = subarray(array, axis, position(index_node(entry), size, original))
        original += _width(entry)
    return array, picked


def _require_fit(mask: Array, array: Array, axis: int = 0, original: int = 0) -> None:
    for k, given in enumerate(ops.shape(mask.node)):
        size = ops.size(array.node, axis + k)
        message = (
            f"boolean index did not match indexed array along axis {original + k}; "
            "size of axis is {} but size of corresponding boolean axis is {}"
        )
        fits = arrays.same_size(size, given)
        if ops.constant_or(fits) is not True:  # NumPy does not check an empty axis of a mask
            fits = ops.bitwise_or(fits, ops.equal(given, 0))
        require(fits, IndexError, message, size, given)


def _coordinates(mask: Array, array: Array, axis: int, original: int) -> list[Node]:
    _require_fit(mask, array, axis, original)
    table = ops.new(ops.nonzero(arrays.contents(mask)))
    return [ops.load(ops.index(table, 0, k)) for k in range(mask.ndim)]


def _selection(view: Array, picked: list[Picked], entries: Sequence[Value]) -> Selection:
    spots = [k for k, x in enumerate(entries) if isinstance(x, Array) or _is_single(x)]
    return Selection(view, picked, side_by_side=spots[-1] - spots[0] == len(spots) - 1)


def _leading_mask(array: Array, key: Value, entries: Sequence[Value]) -> Node | None:
    """If the key is one mask: its elements, in the shape of the axes that it covers."""
    mask = entries[0] if len(entries_of(key)) == 1 else None
    if not (isinstance(mask, Array) and _is_mask(mask)):
        return None
    _require_fit(mask, array)
    chosen, sizes = arrays.contents(mask), ops.shape(array.node)[: mask.ndim]
    fits = arrays.all_of(list(map(arrays.same_size, ops.shape(chosen), sizes)))
    (chosen,) = ops.branch(fits, lambda: [chosen], lambda: [ops.broadcast_to(False, *sizes)])
    return arrays.stretched(chosen, sizes)


def _count(mask: Node) -> Node:
    return ops.reduce_sum(ops.cast(mask, INT.dtype), arrays.c_order(mask.numeric.ndim))


def _set_where(array: Array, mask: Node, node: Node) -> None:
    """The value has an element for each that is picked, or else is the same for every pick."""
    sizes = ops.shape(array.node)
    if mask.numeric.ndim == array.ndim and node.numeric.ndim:
        node = ops.expand(arrays.fitted(node, [_count(mask)]), mask, 0.0)
    else:
        node = arrays.stretched(arrays.fitted(node, sizes[mask.numeric.ndim :]), sizes)
    while mask.numeric.ndim < array.ndim:
        mask = ops.expand_dims(mask, mask.numeric.ndim)
    ops.store_where(array.node, node, arrays.stretched(mask, sizes))


def get_item(array: Array, key: Value) -> Value:
    entries = _entries(array, key)
    if len(entries) == 1 and (mask := _leading_mask(array, key, entries)):
        return arrays.allocate(ops.compress(arrays.contents(array), mask, _count(mask)))
    if all(map(_is_single, entries)):
        return Number(ops.get(array.node, *_element(array, entries)), python=False)
    view, picked = _view(array, entries)
    return (
        _selection(view, picked, entries).gathered() if picked else attrs.evolve(view, is_view=True)
    )


def get_scalar_item(scalar: Value, key: Value) -> Value:
    """A NumPy scalar is indexed as a copy of it in a 0-d array."""
    return get_item(arrays.as_array(scalar), key)


def _element_value(value: Value, dtype: DType) -> Node:
    if dtype.kind == "b" and (
        isinstance(value, Array) or is_list(value) or is_record(value, tuple)
    ):
        value = call(bool, value)
    node = arrays.assignable(value, dtype)
    if node.numeric.ndim:
        error = TypeError if dtype.kind == "c" else ValueError
        raise Raises(error("setting an array element with a sequence."))
    return node


def refuse_rereading(target: Value, source: Value) -> None:
    if isinstance(target, Array) and isinstance(source, Array) and target.ndim == 1 <= source.ndim:
        refuse_unless(
            ops.invert(ops.rereads(target.node, source.node)),
            "in this assignment NumPy would read elements that it has already overwritten",
            "assign a copy",
        )


def set_item(array: Array, key: Value, value: Value) -> None:
    arrays.require_writeable(array)
    entries = _entries(array, key)
    if all(map(_is_single, entries)):
        at = _element(array, entries)
        ops.set_(array.node, _element_value(value, array.dtype), *at)
        return
    if mask := _leading_mask(array, key, entries):
        node, spare = _assigned_to_picks(value, array.dtype), array.ndim - mask.numeric.ndim
        if node.numeric.ndim > 1 and not spare:
            message = "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input"
            raise Raises(TypeError(f"{message}, input has {node.numeric.ndim} dimensions"))
        if node.numeric.ndim <= spare or not spare:
            _set_where(array, mask, node)
            return
    view, picked = _view(array, entries)
    if not picked:
        # After `a[i:j] += b`, the view is assigned to itself.
        if not (isinstance(value, Array) and value.node is view.node):
            refuse_rereading(view, value)
            arrays.overwrite(view.node, arrays.assignable(value, array.dtype))
        return
    _selection(view, picked, entries).scatter(_assigned_to_picks(value, array.dtype))


def _assigned_to_picks(value: Value, dtype: DType) -> Node:
    is_cast_as_an_array = isinstance(value, Number) and not value.python
    return (arrays.contents if is_cast_as_an_array else arrays.assignable)(value, dtype)


@rule(np.ufunc.at, samples=["f(np.add, vector, indices, number)"])
def _at(ufunc: Value, a: Value, indices: Value, b: Value, /) -> Value:
    function = ufunc.value if isinstance(ufunc, Known) else None
    if not (isinstance(function, np.ufunc) and function.nin == 2) or function is np.power:
        raise Unsupported("`at` is not supported for this function")
    compute, operand = ufuncs.computation(function), arrays.as_array(b)
    if not isinstance(a, Array):
        raise Raises(TypeError("first operand must be array"))
    if not a.writeable:
        raise Unsupported("`at` on a read-only array is not supported")
    left, right, _ = ufuncs.loop_dtypes(function, [a, operand], None)

    def combine(old: Node, value: Node) -> Node:
        return ops.cast(compute(ops.cast(old, left), value), a.dtype)

    def update(key: Value) -> Value:
        entries = _entries(a, key)
        view, picked = _view(a, entries)
        chosen = _selection(view, picked, entries) if picked else None
        if operand.ndim > (len(chosen.shape) if chosen else view.ndim):
            raise Raises(ValueError("array is not broadcastable to correct shape"))
        node = arrays.contents(operand, right)
        if chosen and function is np.add and left == a.dtype:
            chosen.add(node)
        elif chosen:
            chosen.scatter(node, combine)
        else:
            node = arrays.fitted(node, ops.shape(view.node))
            arrays.overwrite(view.node, combine(arrays.contents(view), node))
        return NONE

    return without_inner_unions(indices, update)


METHODS[np.ufunc, "at"] = np.ufunc.at
