"""The arguments of a gradient as they are at its call, whatever changes them before or during it.

A differentiated value must be a parameter, so a cell's contents take its place. If the function
assigns to it, the function gets a cell of its own, which is copied back afterwards.
"""

import operator
from collections.abc import Hashable, Sequence

import attrs
import numpy as np

from anfir import ops
from anfir.library.basics import fields, lists
from anfir.library.basics.lists import require_fixed_length
from anfir.library.model.control import branch
from anfir.library.model.layouts import Internal
from anfir.library.model.registry import LIBRARY_CLASSES, without_unions
from anfir.library.model.staging import call, current, refuse_unless
from anfir.library.model.values import (
    ABSENT,
    NONE,
    Array,
    Cell,
    Growing,
    Heap,
    Known,
    Record,
    Union,
    Value,
    python_type,
    tuple_of,
)

_UNSET = Known(Internal())


def is_bookkeeping(value: Value) -> bool:
    """A counter, a log with no float in it, or an attribute that the function itself adds."""
    if not isinstance(value, Heap):
        return False
    facts = current.stage.facts
    if isinstance(value, Cell) and value.may_be_empty and value.site in facts.copied_back:
        return True
    kind = facts.item_kind(value.site)
    options = kind.options if isinstance(kind, Union) else [kind]
    return all(x is ABSENT or python_type(x) in (bool, int, str, type(None)) for x in options)


def _is_copied_back(value: Value) -> bool:
    if not isinstance(value, Cell) or value.site not in current.stage.facts.copied_back:
        return False
    return value.may_be_empty or not is_bookkeeping(value)


class Snapshot:
    def __init__(self) -> None:
        self.sites: set[Hashable] = set()  # of what must not change behind the snapshot's back
        self._copies: dict[int, tuple[Value, Value]] = {}  # the original keeps its id in use
        self._cells: dict[int, tuple[Cell, Cell]] = {}  # the caller's, and the function's own

    @property
    def originals(self) -> dict[int, Value]:
        """By the id of each copy, the innermost container or list that it was taken from."""
        copies = reversed(self._copies.values())
        return {id(copy): original for original, copy in copies if not isinstance(original, Cell)}

    def take(self, value: Value) -> Value:
        """What is reached twice is still one container."""
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._copy(value)
        return self._copies[id(value)][1]

    def _copy(self, value: Value) -> Value:
        if _is_copied_back(value) and isinstance(value, Cell):
            self.sites.add(value.site)
        if is_bookkeeping(value):
            return value
        if isinstance(value, Cell) and not value.may_be_empty:
            self.sites.add(value.site)
            return self.take(lists.read(value, ops.constant(0)))
        if isinstance(value, Growing):
            return self._spelled_out(value)
        if not isinstance(value, Record) or value.form in LIBRARY_CLASSES:
            return value
        if value.form is not list:
            self.sites |= value.sites
        items = tuple(map(self.take, value.items))
        is_same = all(map(operator.is_, items, value.items))
        return value if is_same else attrs.evolve(value, items=items, home=None)

    def _spelled_out(self, rows: Growing) -> Value:
        """A list whose items are replaced between gradients must keep its length and one type."""
        facts = current.stage.facts
        length = facts.first_lengths.get(rows.site)
        if not length or isinstance(facts.item_kind(rows.site), Union):
            return rows
        cause = "this transform cannot take a list whose length has changed"
        refuse_unless(ops.equal(ops.rows_length(rows.node), length), cause, "use an array")
        self.sites.add(rows.site)
        items = tuple(self.take(lists.read(rows, ops.constant(k))) for k in range(length))
        return Record(list, items, None, frozenset([rows.site]))

    def with_own_cells(self, originals: Sequence[Value], given: Sequence[Value]) -> list[Value]:
        """Inside the function: its parameters, with a cell for each field that it assigns."""
        self._cells.clear()
        return list(map(self._with_own_cells, originals, given))

    def _with_own_cells(self, original: Value, given: Value) -> Value:
        if isinstance(original, Record) and isinstance(given, Record):
            items = tuple(map(self._with_own_cells, original.items, given.items))
            return attrs.evolve(given, items=items)
        if not (isinstance(original, Cell) and _is_copied_back(original)):
            return given
        if id(original) not in self._cells:
            self._cells[id(original)] = original, _own_cell(("own", original.site), given)
        return self._cells[id(original)][1]

    def assigned(self) -> Value:
        """At the end of the function: what its cells hold."""
        return tuple_of(fields.read_cell(own, lambda: _UNSET) for _, own in self._cells.values())

    def copy_back(self, assigned: Value) -> None:
        def store(cell: Cell, value: Value) -> Value:
            return without_unions(
                [value], lambda one: NONE if one[0] == _UNSET else fields.write_cell(cell, one[0])
            )

        assert isinstance(assigned, Record)
        for (cell, _), value in zip(self._cells.values(), assigned.items, strict=True):
            store(cell, value)


def _own_cell(site: Hashable, given: Value) -> Cell:
    if not isinstance(given, Cell):
        return fields.new_cell(site, given)
    own, outer = fields.new_cell(site), given

    def start_with(held: Sequence[Value]) -> Value:
        # A copy, or else the caller's rows would seem to hold what the function stores later.
        return lists.append(own, call(np.copy, *held) if isinstance(held[0], Array) else held[0])

    def inherit() -> Value:
        return without_unions([lists.read(outer, ops.constant(0))], start_with)

    branch(fields.is_set(outer), inherit, lambda: NONE)
    return own


def as_of_now(args: Sequence[Value], snapshot: Snapshot) -> Value:
    for arg in args:
        require_fixed_length(arg)
    return snapshot.take(tuple_of(args))
