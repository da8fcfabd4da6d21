"""What dicts and sets share: keys in a list, slots that find them, and their insertion order.

A key's position in the list is its *row*. The rows have no gaps: when a key is removed, the last
one takes its row. *Links* hold each row's hash, and chain the rows in the order in which they came.
See Note [Slots] for the slots.

Library Python is compiled again at each use, so the steps of a lookup are rules.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import attrs

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import INT
from anfir.library.abstract.control import branch, loop
from anfir.library.abstract.kinds import number_node, rows_type
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import library_class, rule, without_unions
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Dynamic,
    Heap,
    Known,
    Number,
    Record,
    Value,
    python_number,
    tuple_of,
)
from anfir.library.emit import lists
from anfir.library.python import keys
from anfir.ops import hashing
from anfir.ops.hashing import CHANGES, EMPTY, HEADER_ROWS, USED, VACATED
from anfir.ops.packed_rows import column_of

HASH, BEFORE, AFTER = range(3)  # the fields of a link
END = -1  # the row before the first and after the last. Its link comes first


@attrs.frozen
class Words(Heap):
    """Rows of ints that only the library reads. Python gets them as they are stored."""


def step(build: Callable[..., Any]) -> Callable[..., Any]:
    """A rule that only library code calls. It may give a node for a number."""

    def give_value(*args: Value) -> Value:
        result = build(*args)
        if isinstance(result, Node):
            return python_number(result)
        return NONE if result is None else result

    rule(build, takes_unions=True)(give_value)
    return build


def _new_words(site: str, width: int) -> Words:
    """All tables share the site, so that tables from two places still have one kind of words."""
    current.stage.facts.items[Words, site] = tuple_of([Number(INT, python=True)] * width)
    return Words(ops.rows_new(rows_type((Words, site))), (Words, site))


@step
def _new_slots() -> Value:
    slots = _new_words("slots", 2)
    hashing.slots_resize(slots.node, 0)
    return slots


@step
def _new_links() -> Value:
    links = _new_words("links", 3)
    ops.rows_append(links.node, 0, END, END)
    return links


@step
def new_column(name: Known) -> Value:
    """A list with one item for each row."""
    return lists.empty_rows((current.stage.site, name.value))


def _on_column(column: Value, use: Callable[[Heap], Value]) -> Value:
    return without_unions([column], lambda one: use(lists.growing(one[0])))


@step
def item_at(column: Value, row: Value) -> Value:
    def read(one: Sequence[Value]) -> Value:
        assert isinstance(one[0], Heap)
        return lists.read(one[0], number_node(row))

    return without_unions([column], read)


@step
def put_at(column: Value, row: Value, item: Value) -> Value:
    return _on_column(column, lambda rows: lists.write(rows, number_node(row), item))


@step
def remove_at(column: Value, row: Value) -> Value:
    """The last item takes its place."""

    def remove(rows: Heap) -> Value:
        last = ops.subtract(ops.rows_length(rows.node), 1)
        for field in range(len(rows_type(rows.site).fields)):
            ops.rows_set(rows.node, number_node(row), field, ops.rows_get(rows.node, last, field))
        ops.rows_pop(rows.node)
        return NONE

    return _on_column(column, remove)


@step
def header(slots: Dynamic, word: Record) -> Node:
    return ops.rows_get(slots.node, *map(number_node, word.items))


@step
def set_header(slots: Dynamic, word: Record, number: Value) -> None:
    ops.rows_set(slots.node, *map(number_node, (*word.items, number)))


@step
def capacity(slots: Dynamic) -> Node:
    return ops.subtract(ops.rows_length(slots.node), HEADER_ROWS)


@step
def row_in_slot(slots: Dynamic, position: Value) -> Node:
    return ops.rows_get(slots.node, ops.add(number_node(position), HEADER_ROWS), 1)


@step
def fill_slot(slots: Dynamic, position: Value, code: Value, row: Value) -> None:
    at = ops.add(number_node(position), HEADER_ROWS)
    for field, number in enumerate((code, row)):
        ops.rows_set(slots.node, at, field, number_node(number))


@step
def resize(slots: Dynamic, count: Value) -> None:
    hashing.slots_resize(slots.node, number_node(count))


@step
def are_one(slots: Dynamic, others: Dynamic) -> Node:
    return hashing.same_slots(slots.node, others.node)


def _link(links: Dynamic, row: Node | int, field: int) -> Node:
    return ops.rows_get(links.node, ops.add(row, 1), field)


def _chain(links: Dynamic, first: Node | int, second: Node | int) -> None:
    ops.rows_set(links.node, ops.add(first, 1), AFTER, second)
    ops.rows_set(links.node, ops.add(second, 1), BEFORE, first)


def _unchain(links: Dynamic, row: Node) -> None:
    _chain(links, _link(links, row, BEFORE), _link(links, row, AFTER))


def _last_row(links: Dynamic) -> Node:
    return ops.subtract(ops.rows_length(links.node), 2)


@step
def link(links: Dynamic, row: Value, field: Known) -> Node:
    return _link(links, number_node(row), field.as_a(int))


@step
def move_to_end(slots: Dynamic, links: Dynamic, moved: Value, is_last: Value) -> None:
    row, to_back = number_node(moved), number_node(is_last)
    _unchain(links, row)
    before = ops.select(to_back, _link(links, END, BEFORE), END)
    _chain(links, row, _link(links, before, AFTER))
    _chain(links, before, row)
    ops.rows_set(slots.node, *CHANGES, ops.add(ops.rows_get(slots.node, *CHANGES), 1))


@step
def hash_of(key: Value) -> Node:
    return keys.hash_of(key)


@step
def _find(slots: Dynamic, names: Value, code: Value, key: Value) -> Value:
    def trip(skipped: Node, _: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        row = python_number(hashing.slot_find(slots.node, number_node(code), skipped))
        is_over = branch(
            ops.equal(number_node(row), EMPTY),
            lambda: TRUE,
            lambda: keys.same_key(item_at(names, row), key),
        )
        return ops.invert(number_node(is_over)), [row]

    return loop(ops.constant(ops.FOREVER), [Known(EMPTY)], trip)[0]


@step
def _enter(slots: Dynamic, links: Dynamic, names: Value, code: Value, key: Value) -> Node:
    _on_column(names, lambda rows: lists.append(rows, key))
    before = _link(links, END, BEFORE)
    ops.rows_append(links.node, number_node(code), before, END)
    row = _last_row(links)
    ops.rows_set(links.node, ops.add(before, 1), AFTER, row)
    ops.rows_set(links.node, END + 1, BEFORE, row)
    hashing.slot_add(slots.node, number_node(code), row)
    return row


@step
def _strike(slots: Dynamic, links: Dynamic, struck: Value) -> None:
    row, last = number_node(struck), _last_row(links)

    def renumber_last() -> list[Node]:
        code, before, after = (_link(links, last, field) for field in (HASH, BEFORE, AFTER))
        hashing.slot_replace(slots.node, code, last, row)
        ops.rows_set(links.node, ops.add(row, 1), HASH, code)
        _chain(links, before, row)
        _chain(links, row, after)
        return []

    hashing.slot_replace(slots.node, _link(links, row, HASH), row, VACATED)
    _unchain(links, row)
    ops.branch(ops.equal(row, last), list, renumber_last)
    ops.rows_pop(links.node)


@step
def _strike_all(slots: Dynamic, links: Dynamic) -> None:
    def drop_link(_: Node) -> list[Node]:
        ops.rows_pop(links.node)
        return []

    ops.repeat(ops.rows_get(slots.node, *USED), drop_link)
    _chain(links, END, END)
    ops.rows_set(slots.node, *USED, 0)
    hashing.slots_resize(slots.node, 0)


@library_class(Collection)
class HashTable:
    def __init__(self) -> None:
        self.names = new_column("names")
        self.links = _new_links()
        self.slots = _new_slots()

    def __len__(self) -> int:
        return header(self.slots, USED)  # type: ignore[no-any-return]

    def _row_of(self, code: int, key: Any) -> int:
        """Negative for a key that is absent."""
        return _find(self.slots, self.names, code, key)  # type: ignore[no-any-return]

    def _add_key(self, code: int, key: Any) -> int:
        """Gives its row. It must be absent."""
        return _enter(self.slots, self.links, self.names, code, key)  # type: ignore[no-any-return]

    def _remove_key(self, row: int) -> None:
        remove_at(self.names, row)
        _strike(self.slots, self.links, row)

    def _remove_all_keys(self) -> None:
        self.names.clear()
        _strike_all(self.slots, self.links)

    def _require_unchanged(self, size: int, changes: int, resized: str, replaced: str) -> None:
        """For a loop. If keys changed but not the size, CPython's next key is unspecified."""
        if header(self.slots, USED) != size:
            raise RuntimeError(resized)
        refuse_if(header(self.slots, CHANGES) != changes, replaced)


def insertion_order(links: Sequence[Sequence[Any]]) -> Iterator[int]:
    """The rows, from links that have been handed to Python."""
    after, row = column_of(links, AFTER), END
    while (row := after[row + 1]) != END:
        yield row
