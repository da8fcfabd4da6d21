"""A list is a record until it changes where compile time cannot follow; then it is rows."""

from collections.abc import Hashable, Sequence

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.control import split
from anfir.library.abstract.kinds import (
    as_leaves,
    from_leaves,
    is_draft,
    join,
    kind_of,
    leaf_types,
    require_no_cycle,
    rows_type,
)
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import Restart, Unreachable, current
from anfir.library.abstract.values import ABSENT, NONE, Growing, Heap, Record, Union, Value


def empty_rows(site: Hashable) -> Growing:
    return Growing(ops.rows_new(rows_type(site)), site)


def list_at(site: Hashable, items: Sequence[Value], handle: Value = NONE) -> Value:
    if site not in current.stage.facts.growing:
        home = ops.current_builder().graph if handle == NONE else None
        return Record(list, tuple(items), None, frozenset([site]), handle, home)
    rows = empty_rows(site)
    current.stage.facts.first_lengths[site] = len(items)
    _admit(rows, items)
    for item in items:
        append(rows, item)
    return rows


def make_list(items: Sequence[Value], part: Hashable = None) -> Value:
    """`part` tells apart the lists that one operation makes."""
    return list_at((current.stage.site, part), items)


def changed_while_differentiated() -> Unsupported:
    return Unsupported(
        "this transform cannot take a container that changes or has mixed types",
        "pass an array, or change a copy",
    )


def growing(value: Value) -> Growing:
    """A list that is about to be changed."""
    assert isinstance(value, Growing | Record)
    facts = current.stage.facts
    if not facts.differentiated.isdisjoint(
        [value.site] if isinstance(value, Growing) else value.sites
    ):
        raise changed_while_differentiated()
    if isinstance(value, Record):
        facts.restart_as_growing(value.sites)
    facts.edited.add(value.site)
    facts.fillers.setdefault(value.site, set()).update(facts.fixed_loops)
    return value


def require_fixed_length(value: Value) -> None:
    """If this is the caller's list, taken as rows only for its length's sake, take its items."""
    facts = current.stage.facts
    if isinstance(value, Growing) and value.site in facts.unsized - facts.spelled_out:
        facts.spelled_out.add(value.site)
        facts.items.clear()
        raise Restart


def _admit(rows: Heap, items: Sequence[Value]) -> Value:
    """The kind of the rows' items, which must cover these."""
    facts = current.stage.facts
    wider = kind = facts.item_kind(rows.site)
    for item in items:
        wider = join(wider, kind_of(item))
    if wider != kind:
        require_no_cycle(rows, wider)
        facts.items[rows.site], facts.is_stale = wider, True
        rows_type(rows.site)  # which widens the type of the rows that exist
    return wider


def append(rows: Heap, item: Value) -> Value:
    ops.rows_append(rows.node, *as_leaves(item, _admit(rows, [item])))
    return NONE


def read(rows: Heap, i: Node) -> Value:
    kind = current.stage.facts.item_kind(rows.site)
    if kind is ABSENT:  # nothing is ever put in
        raise Unreachable
    fields = range(len(leaf_types(kind)))
    item = from_leaves(kind, (ops.rows_get(rows.node, i, field) for field in fields))
    return current.stage.from_heap(item, rows)


def write(rows: Heap, i: Node, item: Value) -> Value:
    for field, node in enumerate(as_leaves(item, _admit(rows, [item]))):
        ops.rows_set(rows.node, i, field, node)
    return NONE


@rule(list.append, takes_unions=True)
def _append(items: Value, item: Value, /) -> Value:
    if isinstance(items, Union):
        return split(items, lambda one: _append(one, item))
    if isinstance(items, Record) and is_draft(items):
        items.items += (item,)
        return NONE
    return append(growing(items), item)


def drop_last(items: list[object]) -> None:
    """For library code: shorten a list that is not empty."""
    del items[-1]


@rule(drop_last)
def _drop_last(items: Value) -> Value:
    if isinstance(items, Record) and is_draft(items):
        items.items = items.items[:-1]
    else:
        ops.rows_pop(growing(items).node)
    return NONE


METHODS[list, "append"] = list.append
