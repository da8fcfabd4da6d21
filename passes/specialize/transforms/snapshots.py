"""Snapshots of a gradient's arguments, taken at its call, so that mutation cannot affect them.

A differentiated value must be a parameter, so a cell's contents take its place. If the function
assigns to it, the function gets a cell of its own, which is copied back afterwards. Until then,
that cell is listed as *unfinished*, so that the entry can write it back if the function raises.
If compiled code might catch that exception, the function returns it instead, and it is raised again
once the cells are copied back.
"""

import operator
from collections.abc import Callable, Hashable, Sequence

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, GraphDebugInfo, Node
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import LIBRARY_CLASSES, without_unions
from anfir.library.abstract.staging import current, refuse_unless
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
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
from anfir.library.emit import fields, lists
from anfir.library.emit.lists import require_fixed_length
from anfir.passes.specialize import raising

_UNSET = Known(Internal())


def is_bookkeeping(value: Value) -> bool:
    """Whether a value is mutable state with no gradient: a counter, a log or an added attribute."""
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
        # of the containers that were copied, and so must not change
        self.sites: set[Hashable] = set()
        # holding the original keeps its id unique
        self._copies: dict[int, tuple[Value, Value]] = {}
        self._cells: dict[int, tuple[Cell, Cell]] = {}  # the caller's, and the function's own
        self._added: dict[int, Value] = {}  # what the cells of attributes that may be missing hold
        self._unfinished: list[Growing] = []  # the list in which each of those cells is entered

    @property
    def originals(self) -> dict[int, Value]:
        """Maps the id of each copy to the innermost container or list that it was taken from."""
        copies = reversed(self._copies.values())
        return {id(copy): original for original, copy in copies if not isinstance(original, Cell)}

    def take(self, value: Value) -> Value:
        """Snapshot a value. A container that is reached twice is copied once."""
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._copy(value)
        return self._copies[id(value)][1]

    def _copy(self, value: Value) -> Value:
        if _is_copied_back(value) and isinstance(value, Cell):
            self.sites.add(value.site)
            if value.may_be_empty:
                self._added[id(value)] = fields.read_cell(value, lambda: _UNSET)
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
        """Snapshot a growing list item by item. It must keep its first length and one item type."""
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
        """The function's parameters, with a private cell for each field that it assigns."""
        self._cells.clear()
        self._unfinished.clear()
        return list(map(self._with_own_cells, originals, given))

    def _with_own_cells(self, original: Value, given: Value) -> Value:
        if not (isinstance(original, Record) and isinstance(given, Record)):
            return given
        items = list(map(self._with_own_cells, original.items, given.items))
        for k, cell in enumerate(original.items):
            if isinstance(cell, Cell) and _is_copied_back(cell):
                if id(cell) not in self._cells:
                    own = _own_cell(("own", cell.site), cell, self._added.get(id(cell), items[k]))
                    self._cells[id(cell)] = cell, own
                    self._note_unfinished(given, given.keys[k], own)
                items[k] = self._cells[id(cell)][1]
        return attrs.evolve(given, items=tuple(items))

    def _note_unfinished(self, owner: Record, key: Hashable, own: Cell) -> None:
        """List a private cell for write-back, in case an exception ends the whole call."""
        if owner.handle != NONE:
            rows = current.stage.unfinished(own.site)
            shown = attrs.evolve(own, leaf=ops.stop_gradient(own.node))
            lists.append(rows, tuple_of([owner.handle, Record(dict, (shown,), (key,))]))
            self._unfinished.append(rows)

    def lists_unfinished(self, node: Node) -> bool:
        """Whether the node is a list of unfinished cells, which the function never reads."""
        return any(rows.node is node for rows in self._unfinished)

    def run(self, function: Callable[[], Sequence[Value]]) -> Value:
        """The function's two results, then what `copy_back` takes."""

        def attempt() -> Value:
            return tuple_of([*function(), NONE])

        if self._cells and current.stage.facts.has_handlers:
            graphs = FuncGraph(GraphDebugInfo()), FuncGraph(GraphDebugInfo())
            outcome = raising.guarded(graphs, attempt, lambda x: tuple_of([ABSENT, ABSENT, x]))
        else:
            outcome = attempt()
        assert isinstance(outcome, Record)
        tree, returned, error = outcome.items
        if tree is ABSENT:
            raise Unsupported("this transformed function assigns to its argument and always raises")
        cells = tuple_of(fields.read_cell(own, lambda: _UNSET) for _, own in self._cells.values())
        return tuple_of([tree, returned, cells, error])

    def copy_back(self, assigned: Value, error: Value) -> None:
        def store(cell: Cell, value: Value) -> Value:
            return without_unions(
                [value], lambda one: NONE if one[0] == _UNSET else fields.write_cell(cell, one[0])
            )

        assert isinstance(assigned, Record)
        for (cell, _), value in zip(self._cells.values(), assigned.items, strict=True):
            store(cell, value)
        for rows in self._unfinished:
            ops.rows_pop(rows.node)
        without_unions([error], lambda one: NONE if one[0] == NONE else raising.raise_value(one[0]))


def _own_cell(site: Hashable, outer: Cell, held: Value) -> Cell:
    if not outer.may_be_empty:
        return fields.new_cell(site, held)
    own = fields.new_cell(site)
    without_unions([held], lambda one: NONE if one[0] == _UNSET else lists.append(own, one[0]))
    return own


def as_of_now(args: Sequence[Value], snapshot: Snapshot) -> Value:
    for arg in args:
        require_fixed_length(arg)
    return snapshot.take(tuple_of(args))
