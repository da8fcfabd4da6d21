"""`np.array` and `np.asarray`: arrays from nested sequences."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT, DType
from anfir.library.abstract.control import branch, loop, split
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.kinds import leaves, number_node
from anfir.library.abstract.registry import rule, without_unions
from anfir.library.abstract.staging import Raises, call, current, known, refuse_unless, require
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    TRUE,
    Array,
    Certainty,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    a_or_an,
    checked_dtype,
    describe,
    is_numeric,
    is_record,
    tuple_of,
)
from anfir.library.emit import arrays, orders
from anfir.library.numpy.creation import axes_in, dtype_or, order_letter
from anfir.library.python.iteration import Counted, counted, items_of
from anfir.library.python.sequences import is_sequence

_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
_NEEDS_COPY = "Unable to avoid copy while creating an array as requested."


@rule(np.asarray, np.asanyarray, samples=["f([vector, other], float)", "f(matrix, order='F')"])
def _asarray_with_options(
    a: Value, dtype: Value = NONE, order: Value = NONE, *, copy: Value = NONE
) -> Value:
    return _array_with_options(a, dtype, copy=copy, order=order)


def _asarray_in_order(a: Value, dtype: Value = NONE, order: Value = NONE) -> Value:
    array = arrays.as_array(_asarray(a, dtype))
    letter = order_letter(order, "K")
    if letter in "KA" or not array.ndim:
        return array
    return _contiguous(-1 if letter == "F" else 1, array)


def _asarray(a: Value, dtype: Value = NONE) -> Value:
    if isinstance(a, Array) and dtype_or(dtype, a.dtype) == a.dtype:
        return a
    return _array(a, dtype)


def _contiguous(direction: int, /, a: Value, dtype: Value = NONE) -> Value:
    array = arrays.as_array(call(np.atleast_1d, _asarray(a, dtype)))
    order = arrays.c_order(array.ndim)[::direction]
    return branch(
        ops.is_contiguous(ops.transpose(array.node, order)),
        lambda: attrs.evolve(array, order=order, certainty=Certainty.KNOWN),
        lambda: arrays.allocate(arrays.contents(array), order),
    )


rule(np.ascontiguousarray)(functools.partial(_contiguous, 1))
rule(np.asfortranarray)(functools.partial(_contiguous, -1))


@rule(
    np.array,
    samples=["f([vector, other])", "f(matrix, np.float64, order='F', ndmin=3)", "f([number, 1])"],
)
def _array_with_options(
    object: Value,
    dtype: Value = NONE,
    *,
    copy: Value = TRUE,
    order: Value = Known("K"),
    ndmin: Value = Known(0),
) -> Value:
    must_copy, letter = known(copy, "`copy`"), order_letter(order, "K")
    if not isinstance(must_copy, bool | None):
        raise Unsupported("`copy` must be True, False or None")
    if must_copy is False:
        require(_needs_no_copy(object, dtype, letter), ValueError, _NEEDS_COPY)
    if not must_copy:
        found = _asarray_in_order(object, dtype, order)
        return without_unions([found], lambda one: _with_axes(arrays.as_array(*one), ndmin))
    array = arrays.as_array(_array(object, dtype))
    if letter in "CF":
        array = arrays.allocate(arrays.contents(array), axes_in(order, array.ndim))
    elif letter == "A" and isinstance(object, Array):
        own = orders.of_result(np.array, object, array.dtype, order="A", gaps_matter=True)
        array = arrays.allocate(arrays.contents(array), own)
    return _with_axes(array, ndmin)


def _needs_no_copy(a: Value, dtype: Value, letter: str) -> Node:
    if not isinstance(a, Array):
        _array(a, dtype)  # which refuses what may lend its memory
        return ops.constant(False)
    if dtype_or(dtype, a.dtype) != a.dtype:
        return ops.constant(False)
    if letter in "KA" or not a.ndim:
        return ops.constant(True)
    return ops.is_contiguous(ops.transpose(a.node, axes_in(Known(letter), a.ndim)))


def _with_axes(array: Array, ndmin: Value) -> Value:
    missing = ask(np.array, 0, ndmin=known(ndmin, "`ndmin`")).ndim - array.ndim
    return call(np.expand_dims, array, arrays.c_order(missing)) if missing > 0 else array


@rule(np.require, samples=["f(matrix, float, ['F', 'W'])", "f(stack, requirements='CA')"])
def _require(a: Value, dtype: Value = NONE, requirements: Value = NONE) -> Value:
    names: Any = known(requirements, "`requirements`")
    ask(np.require, 0, None, names)
    letters = {name[0].upper() for name in names or ()}
    if "O" in letters:
        raise Unsupported("the requirement 'OWNDATA' is not supported", "make a copy")
    order = Known(next((letter for letter in "CF" if letter in letters), "A"))

    def writeable(value: Value) -> Value:
        array = arrays.as_array(value)
        if "W" not in letters or array.writeable is not False:
            return array
        return call(np.copy, array, order)

    return without_unions([_asarray_in_order(a, dtype, order)], lambda found: writeable(*found))


def _array(object: Value, dtype: Value = NONE) -> Value:
    if isinstance(object, Array):
        node = arrays.contents(object, dtype_or(dtype, object.dtype))
        return arrays.allocate(node, orders.of_copy(object))
    if isinstance(object, Number) and not object.python:  # on its own, it is cast unchecked
        return arrays.allocate(arrays.contents(object, dtype_or(dtype, object.dtype)))
    found = _dtypes(object)
    natural = checked_dtype(np.result_type(*found)) if found else FLOAT.dtype
    ndim = _depth(object)
    out = ops.empty(dtype_or(dtype, natural), *_shape(object, ndim))
    has_widest = _fill(out, object, natural)
    if dtype == NONE and found and (natural in found or not isinstance(object, Record)):
        # The items that a list holds at run time decide NumPy's dtype, and ours is fixed.
        is_empty = ops.equal(arrays.product(ops.shape(out)), 0)
        empty_is_right = ops.bitwise_and(is_empty, ops.constant(natural == FLOAT.dtype))
        refuse_unless(
            ops.bitwise_or(has_widest, empty_is_right),
            f"this array would not have the dtype {natural} that it has with other data",
            "give `dtype`",
        )
    return Array(out, arrays.c_order(ndim))


def _parts(value: Value) -> Sequence[Value]:
    """The items of a sequence, or the kinds that they can have."""
    if isinstance(value, Growing):
        kind = current.stage.facts.item_kind(value.site)
        return [] if kind is ABSENT else [kind]
    if isinstance(value, Union):
        return value.options
    if is_record(value, range):
        return [Number(INT, python=True)]
    if isinstance(value, Record) and is_sequence(value):
        return value.items
    raise Unsupported(f"making an array from {a_or_an(describe(value))} is not supported")


def _dtypes(value: Value) -> set[DType]:
    if is_numeric(value):
        return {np.asarray(example(value)).dtype}
    return set().union(*map(_dtypes, _parts(value)))


def _holds_growing(value: Value) -> bool:
    """Such a list may be empty, and then its rank is 1 whatever its items would be."""
    parts = value.items if isinstance(value, Record) else getattr(value, "options", ())
    return isinstance(value, Growing) or any(map(_holds_growing, parts))


def _depth(value: Value) -> int:
    if is_numeric(value):
        return value.ndim if isinstance(value, Array) else 0
    depths = set(map(_depth, _parts(value))) or {0}
    if len(depths) > 1 and isinstance(value, Record) and not _holds_growing(value):
        raise Raises(ValueError(_RAGGED))
    if len(depths) > 1:
        raise Unsupported("making an array from items whose rank may differ is not supported")
    return depths.pop() + (not isinstance(value, Union))


def _shape(value: Value, ndim: int) -> list[Node]:
    """The shape that the first item at each level suggests."""
    if isinstance(value, Array) or ndim == 0:
        return ops.shape(value.node) if isinstance(value, Array) else []
    if isinstance(value, Union):
        sizes = split(value, lambda one: tuple_of(Number(n, True) for n in _shape(one, ndim)))
        return leaves(sizes)
    items = counted(items_of(value))
    length = items.length()
    if ndim == 1:
        return [length]
    cause = "this empty list gives an array of another rank than it does with other data"
    refuse_unless(ops.greater(length, 0), cause)
    return [length, *_shape(items.item(ops.constant(0)), ndim - 1)]


def _fill(out: Node, value: Value, widest: DType, at: Sequence[Node] = ()) -> Node:
    """Copy `value` to `out[at]`. Gives whether any of it had the dtype `widest`."""
    if isinstance(value, Union):
        seen = split(value, lambda one: Number(_fill(out, one, widest, at), True))
        return number_node(seen)
    sizes = ops.shape(out)[len(at) :]
    if is_numeric(value):
        node = arrays.assignable(value, out.numeric.dtype)
        require(
            arrays.all_of(list(map(arrays.same_size, ops.shape(node), sizes))), ValueError, _RAGGED
        )
        _put(out, at, node)
        return ops.constant(widest in _dtypes(value))
    items = items_of(value)
    require(arrays.same_size(counted(items).length(), sizes[0]), ValueError, _RAGGED)
    if not isinstance(items, Counted):
        any_seen = ops.constant(False)
        for k, item in enumerate(items):
            any_seen = ops.bitwise_or(any_seen, _fill(out, item, widest, [*at, ops.constant(k)]))
        return any_seen

    def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        now = _fill(out, items.item(i), widest, [*at, i])
        return ops.constant(True), [Number(ops.bitwise_or(number_node(carried[0]), now), True)]

    return number_node(loop(sizes[0], [Known(False)], trip)[0])


def _put(out: Node, at: Sequence[Node], node: Node) -> None:
    if node.numeric.ndim == 0:
        ops.set_(out, node, *at)
        return
    for i in at:
        out = ops.index(out, 0, i)
    ops.store(out, node)
