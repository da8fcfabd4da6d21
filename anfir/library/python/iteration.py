"""What a `for` loop sees of each kind of iterable."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import Rows
from anfir.library.abstract.control import pick, split
from anfir.library.abstract.examples import mismatch
from anfir.library.abstract.kinds import (
    ITERATORS,
    as_leaves,
    from_leaves,
    join,
    kind_of,
    leaf_types,
    same_structure,
)
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition, rule
from anfir.library.abstract.staging import (
    Raises,
    Unreachable,
    call,
    current,
    known,
    refuse_unless,
    require,
)
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Generator,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    is_python_number,
    is_record,
    lift,
    python_number,
    python_type,
)
from anfir.library.emit import flat, lists, slices
from anfir.library.emit.indexing import subarray
from anfir.library.emit.numbers import index_node
from anfir.library.python import dicts
from anfir.library.python.iterables import each, each_of_size, zipped
from anfir.library.python.iterables import numbered as numbered_stream
from anfir.library.python.objects import class_of, special_method
from anfir.ops.limits import TOO_LARGE

MAX_UNROLLED = 16  # a longer tuple or list of like items is walked by a real loop
MAX_COPIES = 32


@attrs.frozen
class Counted:
    """Items by position. The length is asked again on each trip if it may change."""

    length: Callable[[], Node]
    item: Callable[[Node], Value]
    may_change: bool = False


@attrs.frozen
class Streamed:
    """Items that a generator hands to the loop one by one."""

    generator: Record


Items = Sequence[Value] | Counted


def stream_or_items(value: Value) -> Items | Streamed:
    if isinstance(value, Array):
        if value.ndim == 0:
            raise Raises(TypeError("iteration over a 0-d array"))
        return Counted(lambda: ops.size(value.node, 0), lambda i: _row(value, i))
    if isinstance(value, Record) and value.form is np.flatiter:
        total = flat.walked_size(value)
        return Counted(lambda: total, lambda i: flat.get_item(value, python_number(i)))
    if isinstance(value, Growing):
        return Counted(lambda: ops.rows_length(value.node), lambda i: lists.read(value, i), True)
    if (method := special_method(value, "__iter__")) is not None:
        iterator = current.stage.call(method, [], {}, inline=True)
        if special_method(iterator, "__next__") is not None:
            raise Unsupported(
                "a class with `__next__` is not supported", "write `__iter__` as a generator"
            )
        return stream_or_items(iterator)
    if isinstance(value, Record) and value.form in (Generator, dict):
        return Streamed(value) if value.form is Generator else stream_or_items(dicts.keys_of(value))
    if isinstance(value, Record) and is_record(value, tuple, list):
        return value.items
    if isinstance(value, Record) and value.form in _WALKS:
        return _WALKS[value.form](*value.items)
    if isinstance(value, Known) and isinstance(
        value.value, str | bytes | frozenset | enum.EnumType | enum.Flag
    ):
        return list(map(lift, value.value))
    mismatch(iter, value)


def items_of(value: Value) -> Items:
    """For a consumer that takes every item, so that a generator may be run to its end first."""
    items = stream_or_items(value)
    return items_of(call(drained, items.generator)) if isinstance(items, Streamed) else items


@definition()
def drained(generator: Any) -> list[Any]:
    return [item for item in generator]  # noqa: C416


def leading_items(value: Value, count: int) -> Items:
    """At least the first `count` items, if there are so many. A generator is asked for no more."""
    items = stream_or_items(value)
    return items_of(call(_taken, items.generator, count)) if isinstance(items, Streamed) else items


@definition()
def _taken(generator: Any, count: int) -> list[Any]:
    items = []
    for item in generator:
        items.append(item)
        if len(items) == count:
            break
    return items


def counted(items: Items) -> Counted:
    if isinstance(items, Counted):
        return items

    def item(i: Node) -> Value:
        if not items:
            raise Unreachable
        return pick(i, [lambda value=value: value for value in items])

    return Counted(lambda: ops.constant(len(items)), item)


def for_a_loop(items: Items, copies: int) -> Items:
    """`copies` of the loop exist already, because of the unrolled loops around it."""
    if isinstance(items, Counted) or len(items) <= max(min(MAX_UNROLLED, MAX_COPIES // copies), 1):
        return items
    return as_rows(items)


def are_like_constants(items: Sequence[Value]) -> bool:
    """Whether they are numbers of one type, or tuples of them."""

    def is_numbers(item: Value) -> bool:
        if isinstance(item, Record):
            return item.form is tuple and all(map(is_numbers, item.items))
        return is_python_number(item)

    return all(is_numbers(x) and same_structure(kind_of(items[0]), kind_of(x)) for x in items)


def as_rows(items: Sequence[Value]) -> Items:
    """For a real loop, if they have one structure."""
    if not items:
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


def _indexable(value: Value) -> Value:
    return (
        value
        if isinstance(value, Array | Growing) or is_record(value, range)
        else call(list, value)
    )


def _walk_zip(*iterables: Value) -> Items | Streamed:
    found = list(map(stream_or_items, iterables))
    parts = [part for part in found if not isinstance(part, Streamed)]
    if len(found) - len(parts) > 1:
        raise Unsupported("`zip` of two generators is not supported", "make a list of one")
    for k, part in enumerate(found):
        if isinstance(part, Streamed):
            before, after = (
                tuple(map(_indexable, side)) for side in (iterables[:k], iterables[k + 1 :])
            )
            return stream_or_items(call(zipped, before, part.generator, after))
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


def _walk_enumerate(iterable: Value, start: Value) -> Items | Streamed:
    def numbered(i: Value, item: Value) -> Value:
        return Record(tuple, (call(operator.add, i, start), item))

    items = stream_or_items(iterable)
    if isinstance(items, Streamed):
        return stream_or_items(call(numbered_stream, items.generator, start))
    if isinstance(items, Counted):
        return attrs.evolve(items, item=lambda i: numbered(python_number(i), items.item(i)))
    return [numbered(Known(i), item) for i, item in enumerate(items)]


def _walk_reversed(sequence: Value, size: Value) -> Items:
    items, length = items_of(sequence), index_node(size)
    if not isinstance(items, Counted):
        return items[::-1]

    def item(i: Node) -> Value:
        position = ops.subtract(ops.subtract(length, 1), i)
        if items.may_change:
            cause = "shortening a list while `reversed` walks it is not supported"
            refuse_unless(ops.less(position, items.length()), cause)
        return items.item(position)

    return Counted(lambda: length, item)


_WALKS: dict[type, Callable[..., Items | Streamed]] = {
    range: _walk_range,
    zip: _walk_zip,
    enumerate: _walk_enumerate,
    reversed: _walk_reversed,
}


def in_use(*iterables: Value) -> tuple[Value, ...]:
    """A loop or an iterator must notice later changes, so these are drafts no longer."""
    for iterable in iterables:
        if isinstance(iterable, Record):
            iterable.home = None
    return iterables


def _begun(*iterables: Value) -> tuple[Value, ...]:
    """An iterator notes the size of a dict or a set when it is made, not at its first item."""

    def begun(value: Value) -> Value:
        is_set = isinstance(value, Record) and LIBRARY_CLASSES.get(value.form) is set
        if is_set or dicts.may_change_size(value):
            return call(each_of_size, value, call(len, value))
        return value

    return tuple(map(begun, in_use(*iterables)))


def _require_iterable(value: Value) -> Value:
    """An iterator fails when it is made, and not at its first item."""
    options = value.options if isinstance(value, Union) else [value]
    if any(isinstance(x, Number) or is_python_number(x) or x == NONE for x in options):
        return (
            split(value, _require_iterable) if isinstance(value, Union) else mismatch(iter, value)
        )
    return NONE


@rule(range)
def _range(first: Value, stop: Value | None = None, step: Value = Known(1), /) -> Value:
    bounds = (Known(0), first, step) if stop is None else (first, stop, step)
    nodes = list(map(index_node, bounds))
    require(ops.not_equal(nodes[2], 0), ValueError, "range() arg 3 must not be zero")
    pairs = zip(bounds, nodes, strict=True)  # an int input stays one, so that it can be pinned
    return Record(range, tuple(x if python_type(x) is int else python_number(n) for x, n in pairs))


@rule(iter, takes_unions=True)
def _iter(iterable: Value, /) -> Value:
    _require_iterable(iterable)
    return call(each, *_begun(iterable))


@rule(zip, takes_unions=True)
def _zip(*iterables: Value, strict: Value = FALSE) -> Value:
    for iterable in iterables:
        _require_iterable(iterable)
    if known(strict, "`strict`"):
        sizes = [index_node(call(len, iterable)) for iterable in iterables]
        for size in sizes[1:]:  # Python would raise only after the common items
            refuse_unless(ops.equal(size, sizes[0]), "the arguments of `zip` differ in length")
    return Record(zip, _begun(*iterables))


@rule(enumerate, takes_unions=True)
def _enumerate(iterable: Value, start: Value = Known(0)) -> Value:
    _require_iterable(iterable)
    return Record(enumerate, (*_begun(iterable), call(operator.index, start)))


@rule(reversed, takes_unions=True)
def _reversed(sequence: Value, /) -> Value:
    if is_record(sequence, *ITERATORS):
        raise Raises(TypeError("an iterator is not reversible"))
    options = sequence.options if isinstance(sequence, Union) else [sequence]
    if any(class_of(option) and not is_record(option, tuple) for option in options):
        raise Unsupported("`reversed` of an object is not supported")
    return Record(reversed, (*in_use(sequence), call(len, sequence)))
