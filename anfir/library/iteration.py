"""What a `for` loop sees of each kind of iterable."""

import operator
from collections.abc import Callable, Sequence

import attrs

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import Rows
from anfir.library import lists, slices
from anfir.library.control import pick
from anfir.library.examples import mismatch
from anfir.library.indexing import subarray
from anfir.library.kinds import as_leaves, from_leaves, join, kind_of, leaf_types, same_structure
from anfir.library.numbers import TOO_LARGE, index_node
from anfir.library.registry import rule
from anfir.library.staging import Raises, Unreachable, call, require
from anfir.library.values import Array, Growing, Known, Number, Record, Value, python_number

MAX_UNROLLED = 16  # a longer tuple or list of like items is walked by a real loop


@attrs.frozen
class Counted:
    """Items by position. The length is asked again on each trip if it may change."""

    length: Callable[[], Node]
    item: Callable[[Node], Value]
    may_change: bool = False


Items = Sequence[Value] | Counted


def items_of(value: Value) -> Items:
    if isinstance(value, Array):
        if value.ndim == 0:
            raise Raises(TypeError("iteration over a 0-d array"))
        return Counted(lambda: ops.size(value.node, 0), lambda i: _row(value, i))
    if isinstance(value, Growing):
        return Counted(lambda: ops.rows_length(value.node), lambda i: lists.read(value, i), True)
    if isinstance(value, Record) and value.form in _WALKS:
        return _WALKS[value.form](*value.items)
    mismatch(iter, value)


def counted(items: Items) -> Counted:
    if isinstance(items, Counted):
        return items

    def item(i: Node) -> Value:
        if not items:
            raise Unreachable
        return pick(i, [lambda value=value: value for value in items])

    return Counted(lambda: ops.constant(len(items)), item)


def for_a_loop(items: Items) -> Items:
    if isinstance(items, Counted) or len(items) <= MAX_UNROLLED:
        return items
    kind = kind_of(items[0])
    for item in items:
        if not same_structure(kind, kind_of(item)):
            return items
        kind = join(kind, kind_of(item))
    types = leaf_types(kind)
    rows = ops.rows_new(Rows(types))
    for item in items:
        ops.rows_append(rows, *as_leaves(item, kind))
    return Counted(
        counted(items).length,
        lambda i: from_leaves(kind, (ops.rows_get(rows, i, k) for k in range(len(types)))),
    )


def _row(array: Array, i: Node) -> Value:
    return Number(ops.get(array.node, i), False) if array.ndim == 1 else subarray(array, 0, i)


def _walk_range(*bounds: Value) -> Items:
    start, stop, step = map(index_node, bounds)

    def length() -> Node:
        ends = (stop, start) if ops.constant_or(step) == 1 else (start, stop)
        require(ops.invert(ops.subtract_overflows(*ends)), OverflowError, TOO_LARGE)
        return slices.steps_between(start, stop, step)

    return Counted(length, lambda i: python_number(ops.add(start, ops.multiply(i, step))))


def _walk_zip(*iterables: Value) -> Items:
    parts = list(map(items_of, iterables))
    fixed = [part for part in parts if not isinstance(part, Counted)]
    if len(fixed) == len(parts):
        return [Record(tuple, row) for row in zip(*fixed, strict=False)]
    columns = list(map(counted, parts))

    def length() -> Node:
        shortest, *others = (column.length() for column in columns)
        for other in others:
            shortest = shortest if other is shortest else ops.minimum(shortest, other)
        return shortest

    def item(i: Node) -> Value:
        return Record(tuple, tuple(column.item(i) for column in columns))

    return Counted(length, item, any(column.may_change for column in columns))


def _walk_enumerate(iterable: Value, start: Value) -> Items:
    def numbered(i: Value, item: Value) -> Value:
        return Record(tuple, (call(operator.add, i, start), item))

    items = items_of(iterable)
    if isinstance(items, Counted):
        return attrs.evolve(items, item=lambda i: numbered(python_number(i), items.item(i)))
    return [numbered(Known(i), item) for i, item in enumerate(items)]


def _walk_reversed(sequence: Value) -> Items:
    items = items_of(sequence)
    if not isinstance(items, Counted):
        return items[::-1]
    length = items.length()  # no supported operation shortens a list
    return Counted(lambda: length, lambda i: items.item(ops.subtract(ops.subtract(length, 1), i)))


_WALKS: dict[type, Callable[..., Items]] = {
    tuple: lambda *items: items,
    list: lambda *items: items,
    range: _walk_range,
    zip: _walk_zip,
    enumerate: _walk_enumerate,
    reversed: _walk_reversed,
}


@rule(range)
def _range(first: Value, stop: Value | None = None, step: Value = Known(1), /) -> Value:
    bounds = (Known(0), first, step) if stop is None else (first, stop, step)
    nodes = list(map(index_node, bounds))
    require(ops.not_equal(nodes[2], 0), ValueError, "range() arg 3 must not be zero")
    return Record(range, tuple(map(python_number, nodes)))


@rule(zip)
def _zip(*iterables: Value) -> Value:
    return Record(zip, iterables)


@rule(enumerate)
def _enumerate(iterable: Value, start: Value = Known(0)) -> Value:
    return Record(enumerate, (iterable, python_number(index_node(start))))


@rule(reversed)
def _reversed(sequence: Value, /) -> Value:
    if isinstance(sequence, Record) and sequence.form in (zip, enumerate, reversed):
        raise Raises(TypeError(f"'{sequence.form.__name__}' object is not reversible"))
    return Record(reversed, (sequence,))
