"""What a `for` loop sees of each kind of iterable."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import Rows
from anfir.library.abstract.control import pick, split
from anfir.library.abstract.examples import mismatch
from anfir.library.abstract.kinds import (
    ITERATORS,
    as_leaves,
    from_leaves,
    join,
    keep,
    kind_of,
    leaf_types,
    same_structure,
)
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition
from anfir.library.abstract.staging import (
    Raises,
    Unreachable,
    call,
    current,
    refuse_unless,
    require,
)
from anfir.library.abstract.values import (
    Array,
    Generator,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    describe,
    is_foreign,
    is_list,
    is_numeric,
    is_python_number,
    is_record,
    lift,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import flat, lists, slices
from anfir.library.emit.indexing import subarray
from anfir.library.emit.numbers import index_node
from anfir.library.python import dicts, text
from anfir.library.python.iterables import is_an_iterator, zipped
from anfir.library.python.iterables import numbered as numbered_stream
from anfir.library.python.iterators import Adapter, Cursor, Kept, in_step, in_step_with, pulled
from anfir.library.python.objects import special_method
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
    source: Value | None = None  # the kept iterator that it takes them from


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
    if is_foreign(value):
        return stream_or_items(current.stage.items_of_held(value))
    if is_record(value, Kept):
        generator = call(pulled, value)
        assert isinstance(generator, Record)
        return Streamed(generator, value)
    if (iterator := own_iterator(value)) is not None:
        return stream_or_items(adapted(iterator))
    if isinstance(value, Record) and value.form in (Generator, dict):
        return Streamed(value) if value.form is Generator else stream_or_items(dicts.keys_of(value))
    if isinstance(value, Record) and is_record(value, tuple, list):
        return value.items
    if isinstance(value, Record) and value.form in _WALKS:
        return _WALKS[value.form](*value.items)
    if text.is_read_at_run_time(value):
        return Counted(lambda: text.length(value), lambda i: text.character(value, i))
    if isinstance(value, Known) and isinstance(
        value.value, str | bytes | frozenset | enum.EnumType | enum.Flag
    ):
        return list(map(lift, value.value))
    mismatch(iter, value)


def own_iterator(value: Value) -> Value | None:
    """What the value's `__iter__` gives, if its class is written in Python and has one."""
    if (method := special_method(value, "__iter__")) is None:
        return None
    iterator = current.stage.call(method, [], {}, inline=True)
    is_modelled = is_numeric(iterator) or isinstance(iterator, Record | Growing)
    if is_modelled and python_type(value) not in LIBRARY_CLASSES and not is_an_iterator(iterator):
        raise Raises(TypeError(f"iter() returned non-iterator of type '{describe(iterator)}'"))
    return iterator


def adapted(iterator: Value) -> Value:
    is_users = not is_record(iterator, Kept) and special_method(iterator, "__next__") is not None
    return call(Adapter, iterator) if is_users else iterator


def kept(iterable: Value) -> Value:
    """A `Kept` iterator over the value. See Note [Kept iterators]."""
    if isinstance(iterable, Union):
        return split(iterable, kept)
    if is_record(iterable, Kept):
        return iterable
    if (iterator := own_iterator(iterable)) is not None:
        return kept(adapted(iterator))
    if is_record(iterable, *ITERATORS, np.flatiter):
        keep(iterable)
    items = stream_or_items(*in_use(iterable))
    if isinstance(items, Streamed):
        keep(items.generator)
    is_live = isinstance(items, Counted) or is_list(iterable)
    return call(Cursor, iterable if is_live else tuple_of(items), 0, 1)  # type: ignore[arg-type]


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


def are_alike(items: Sequence[Value]) -> bool:
    """Whether they differ only in their numbers, strings and arrays."""
    if any(is_record(item, *ITERATORS) for item in items):
        return False
    return all(same_structure(kind_of(items[0]), kind_of(x), loosely=True) for x in items)


def as_rows(items: Sequence[Value], loosely: bool = False) -> Items:
    """For a real loop, if they have one structure."""
    if not items:
        return items
    kind = kind_of(items[0])
    for item in items:
        if not (loosely or same_structure(kind, kind_of(item))):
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
        return stream_or_items(_zip_of_streams(iterables, found))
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


def _zip_of_streams(iterables: Sequence[Value], found: Sequence[Items | Streamed]) -> Value:
    """One generator can drive the loop. The other streams must be kept iterators."""

    def source(k: int) -> Value:
        part = found[k]
        if not isinstance(part, Streamed):
            return kept(_indexable(iterables[k]))
        is_recipe = is_record(iterables[k], *ITERATORS)
        return part.source or keep(iterables[k] if is_recipe else part.generator)

    for k, (iterable, part) in enumerate(zip(iterables, found, strict=True)):
        has_site = isinstance(iterable, Record) and iterable.form in ITERATORS and iterable.sites
        if isinstance(part, Streamed) and not (part.source or has_site):
            before, after = (tuple(map(source, x)) for x in (range(k), range(k + 1, len(found))))
            return call(in_step_with, before, part.generator, after)
    return call(in_step, tuple(map(source, range(len(found)))))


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
