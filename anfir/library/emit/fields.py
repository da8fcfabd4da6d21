"""The named parts of objects and dicts, and the cells that hold those that change.

A record starts as a draft, which can be edited at compile time by the graph that made it. Once it
has been passed on, a part that changes needs a cell, and specialisation starts again with one.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

from anfir import ops
from anfir.ir import CNode, Node
from anfir.library.abstract.control import Thunk, branch
from anfir.library.abstract.kinds import ITERATORS, is_draft, keep
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import Restart, Widened, current, refuse_unless
from anfir.library.abstract.values import NONE, Cell, Record, Value, is_python_number, is_record
from anfir.library.emit import lists
from anfir.ops.attributes import CELL

MAX_SITES = 6  # where a field of a class is seen to change, before it is assumed to everywhere


def new_cell(site: Hashable, initial: Value | None = None) -> Cell:
    cell = Cell(lists.empty_rows(site).node, site, may_be_empty=initial is None)
    assert isinstance(cell.node, CNode)
    CELL.mark(cell.node)
    if initial is not None:
        lists.append(cell, initial)
    return cell


def is_set(cell: Cell) -> Node:
    return ops.greater(ops.rows_length(cell.node), 0) if cell.may_be_empty else ops.constant(True)


def read_cell(cell: Cell, otherwise: Thunk) -> Value:
    facts = current.stage.facts
    if cell.site in facts.differentiated and cell.site in facts.copied_back:
        raise lists.changed_while_differentiated()
    return branch(is_set(cell), lambda: lists.read(cell, ops.constant(0)), otherwise)


def write_cell(cell: Cell, value: Value, on_first: Callable[[], object] = lambda: None) -> Value:
    def first() -> Value:
        on_first()
        return lists.append(cell, value)

    if cell.site in current.stage.facts.differentiated:
        raise lists.changed_while_differentiated()
    return branch(is_set(cell), lambda: lists.write(cell, ops.constant(0), value), first)


def _held(form: type, site: Hashable, key: Hashable, value: Value) -> Value:
    if is_record(value, *ITERATORS) and form not in LIBRARY_CLASSES:
        keep(value)
    if isinstance(value, Cell) and current.stage.facts.is_stale:  # a record is being refreshed
        return value
    # Finding out site by site may take an attempt for each.
    if is_python_number(value) and current.stage.facts.changed_fields[form, key] >= MAX_SITES:
        return new_cell((form, key), value)
    needs_cell = (site, key) in current.stage.facts.changing
    return new_cell((site, key), value) if needs_cell else value


def make_record(
    form: type, parts: Mapping[Hashable, Value], site: Hashable, handle: Value = NONE
) -> Record:
    """Keys that are added after it has been passed on come last, as empty cells."""
    own = form if handle == NONE else object  # the caller's objects get no cell on suspicion
    items = {key: _held(own, site, key, value) for key, value in parts.items()}
    late = [key for key in current.stage.facts.added.get(site, ()) if key not in items]
    items |= {key: new_cell((site, key)) for key in late}
    home = ops.current_builder().graph if handle == NONE else None
    return Record(form, tuple(items.values()), tuple(items), frozenset([site]), handle, home)


def _position(keys: Sequence[Hashable], key: Hashable) -> int | None:
    """As a dict finds it. A dtype equals its name, but is another key."""
    wanted = hash(key)
    return next((k for k, own in enumerate(keys) if hash(own) == wanted and own in (key,)), None)


def part(record: Record, key: Hashable) -> Value | None:
    """The value or the cell."""
    position = _position(record.keys, key)
    return None if position is None else record.items[position]


def get_field(record: Record, key: Hashable, otherwise: Thunk) -> Value:
    found = part(record, key)
    if isinstance(found, Cell):
        return read_cell(found, otherwise)
    return otherwise() if found is None else found


def has_field(record: Record, key: Hashable) -> Node:
    found = part(record, key)
    return is_set(found) if isinstance(found, Cell) else ops.constant(found is not None)


def _require_last(record: Record, position: int) -> None:
    """The keys of a dict have one order here, which must be the order in which they came."""
    for later in record.items[position:] if record.form is dict else ():
        absent = ops.invert(is_set(later)) if isinstance(later, Cell) else ops.constant(False)
        refuse_unless(absent, "the order in which this dict gets its keys depends on the data")


def set_field(record: Record, key: Hashable, value: Value) -> Value:
    found, position = part(record, key), _position(record.keys, key)
    if isinstance(found, Cell) and position is not None:
        return write_cell(found, value, functools.partial(_require_last, record, position + 1))
    if found is value or (found == value and not isinstance(value, Record)):
        return NONE  # as after `self.array += x`
    if not is_draft(record):
        facts = current.stage.facts
        if assigned := {(site, key) for site in record.sites & facts.differentiated}:
            if assigned <= facts.copied_back or (found is None and record.form is dict):
                raise lists.changed_while_differentiated()
            facts.copied_back |= assigned
        for site in record.sites:
            if found is None:
                facts.added.setdefault(site, {})[key] = None
            facts.changing.add((site, key))
        facts.outdate(record.sites)
        if record.form is not dict and record.handle == NONE:
            facts.changed_fields[record.form, key] += 1
            if facts.changed_fields[record.form, key] == MAX_SITES:
                facts.items.clear()
                raise Restart
        raise Widened
    keys, items = list(record.keys), list(record.items)
    (site,) = record.sites
    if position is None:
        position = sum(not (isinstance(item, Cell) and item.may_be_empty) for item in items)
        _require_last(record, position)
        keys.insert(position, key)
        items.insert(position, value)
    items[position] = _held(record.form, site, key, value)
    record.detail, record.items = tuple(keys), tuple(items)
    return NONE
