"""Lists and closure cells. A list is a record until something changes it; then it is rows."""

from collections.abc import Hashable, Sequence

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.control import branch, split
from anfir.library.kinds import as_leaves, from_leaves, join, kind_of, leaf_types, rows_type
from anfir.library.registry import METHODS, rule
from anfir.library.staging import Restart, Unreachable, current
from anfir.library.values import ABSENT, NONE, Growing, Record, Union, Value


@attrs.frozen
class Outside:
    """The site of a list that the caller made."""

    source: Hashable


def empty_rows(site: Hashable) -> Growing:
    return Growing(ops.rows_new(rows_type(site)), site)


def make_list(items: Sequence[Value], part: Hashable = None) -> Value:
    """`part` tells apart the lists that one operation makes."""
    site = current.stage.site, part
    if site not in current.stage.facts.growing:
        return Record(list, tuple(items), site)
    rows = empty_rows(site)
    for item in items:
        append(rows, item)
    return rows


def growing(value: Value) -> Growing:
    """A list that is about to be changed."""
    if isinstance(value, Growing):
        return value
    assert isinstance(value, Record)
    if isinstance(value.detail, Outside):
        raise Unsupported(
            "changing or returning a list that was made outside compiled code is not supported",
            "work on a copy: `list(items)`",
        )
    facts = current.stage.facts
    facts.restart_with(facts.growing, value.detail)


def _row(rows: Growing, item: Value) -> list[Node]:
    facts = current.stage.facts
    kind = facts.item_kind(rows.site)
    wider = join(kind, kind_of(item))
    if wider != kind:
        facts.items[rows.site] = wider
        raise Restart
    return as_leaves(item, kind)


def append(rows: Growing, item: Value) -> Value:
    ops.rows_append(rows.node, *_row(rows, item))
    return NONE


def read(rows: Growing, i: Node) -> Value:
    kind = current.stage.facts.item_kind(rows.site)
    if kind is ABSENT:  # nothing is ever put in
        raise Unreachable
    fields = range(len(leaf_types(kind)))
    return from_leaves(kind, (ops.rows_get(rows.node, i, field) for field in fields))


def write(rows: Growing, i: Node, item: Value) -> Value:
    for field, node in enumerate(_row(rows, item)):
        ops.rows_set(rows.node, i, field, node)
    return NONE


def set_cell(cell: Growing, item: Value) -> None:
    is_set = ops.greater(ops.rows_length(cell.node), 0)
    branch(is_set, lambda: write(cell, ops.constant(0), item), lambda: append(cell, item))


@rule(list.append, takes_unions=True)
def _append(items: Value, item: Value, /) -> Value:
    if isinstance(items, Union):
        return split(items, lambda one: _append(one, item))
    return append(growing(items), item)


METHODS[list, "append"] = list.append
