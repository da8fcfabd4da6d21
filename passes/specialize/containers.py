"""Containers and instances among the inputs, and what must be written back to them."""

import enum
import functools
import sys
import types
from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.analysis.reachability import reachable
from anfir.calling import guards
from anfir.calling.origins import package_of
from anfir.calling.sources import Attribute, Entry, Fixed, Item, Source
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, Node, make_tuple, statements, tuple_getitem
from anfir.ir.types import Rows
from anfir.library.abstract import models
from anfir.library.abstract.control import loop
from anfir.library.abstract.kinds import leaves, number_node, rows_type
from anfir.library.abstract.layouts import Unusable, layout_of, width
from anfir.library.abstract.staging import Restart, current
from anfir.library.abstract.values import (
    NONE,
    Cell,
    Growing,
    Known,
    Number,
    Record,
    Value,
    tuple_of,
)
from anfir.library.emit import fields, lists
from anfir.library.emit.python_calls import python_call
from anfir.library.python import dicts, objects
from anfir.library.python.iteration import counted, items_of
from anfir.ops import layouts
from anfir.passes.specialize.reading import Reader, leave_to_python

_NAMESPACES = ("Namespace", "SimpleNamespace")
_PASSING_ON = (make_tuple, tuple_getitem)
MAX_SPELLED_OUT = 64  # a longer list of numbers is passed whole, not as one input per item


def site_of(source: Source) -> Hashable:
    """The items of one list share a site, so that a loop over them sees one kind."""
    if isinstance(source, Item):
        return site_of(source.whole), "item"
    if isinstance(source, Entry | Attribute):
        return site_of(source.whole), source.key if isinstance(source, Entry) else source.name
    return source


def _copy_row(
    source: Growing, target: Growing, i: Node, carried: Sequence[Value]
) -> tuple[Node, Sequence[Value]]:
    lists.append(target, lists.read(source, i))
    return ops.constant(True), carried


def is_container(found: object) -> bool:
    """The standard library's objects keep state that its C code and other threads change."""
    cls = type(found)
    is_standard = package_of(cls) in sys.stdlib_module_names and cls.__name__ not in _NAMESPACES
    return cls in (list, dict) or (objects.is_plain_class(cls) and not is_standard)


@attrs.frozen
class Change:
    """How to write new contents back to one of the caller's objects."""

    how: layouts.Update
    handle: Value
    contents: Value

    @property
    def leaves(self) -> list[Node]:
        return [*leaves(self.handle), *leaves(self.contents)]

    @property
    def layout(self) -> layouts.Change:
        facts, contents = current.stage.facts, self.contents
        is_unchanged = isinstance(contents, Growing) and contents.site not in facts.edited
        return layouts.Change(
            "same" if is_unchanged else self.how, width(contents), layout_of(contents)
        )


class Containers:
    def __init__(self, inputs: Reader) -> None:
        self._inputs = inputs
        self._first: dict[int, Source] = {}
        self._open: set[int] = set()  # ids of the containers being read, to detect cycles
        self._attribute_dicts: dict[int, Source] = {}  # the source of the owner, by id
        self._kinds: dict[Source, type] = {}
        self._values: dict[Source, Value] = {}
        self._changed_kinds: set[type] = set()
        self._compared_sites: set[Hashable] = set()
        self._unfinished: dict[Hashable, Growing] = {}
        self.lists: dict[Hashable, Growing] = {}  # the caller's that are rows, by site
        self.changes: list[Change] = []

    def observe(self, source: Source, found: Any, name: str) -> Value:
        inputs, first = self._inputs, self._first.setdefault(id(found), source)
        if id(found) in self._open:
            raise Unsupported(
                f"`{name}` leads back to an object that holds it, which is not supported"
            )
        own_dict = self._first.get(id(getattr(found, "__dict__", 0)))
        if (other := self._attribute_dicts.get(id(found), own_dict)) is not None:
            leave_to_python(inputs.facts, [source, other])
            raise Unsupported(f"`{name}` is given both as an object and as its `__dict__`")
        if first != source:
            inputs.guard(guards.Is(source, first))
            return inputs.require(first)
        self._open.add(id(found))
        try:
            kind = type(found)
            observe = self._list if kind is list else self._dict if kind is dict else self._instance
            value = (self._model if models.model_of_class(kind) else observe)(source, found, name)
        except Unsupported:
            del self._first[id(found)]
            raise
        finally:
            self._open.remove(id(found))
        self._kinds[source] = type(found)
        self._values[source] = value
        return value

    def _note(self, how: layouts.Update, kind: type, handle: Value, contents: Value) -> None:
        self._changed_kinds.add(kind)
        self.changes.append(Change(how, handle, contents))

    def _note_list(self, handle: Value, rows: Growing) -> None:
        """A list that is edited is published with its first items, to tell what was assigned."""
        self.lists.setdefault(rows.site, rows)
        if rows.site not in self._inputs.facts.edited:
            self._note("list", list, handle, rows)
            return
        with self._inputs.prologue():
            first = Growing(ops.rows_new(rows_type(rows.site)), rows.site)
            loop(ops.rows_length(rows.node), [], functools.partial(_copy_row, rows, first))
        self._note("patch", list, handle, tuple_of([rows, first]))

    def note_append_only(self, entry: FuncGraph) -> None:
        """Restart if a list need not be copied in, since the program only appends to it."""
        facts = self._inputs.facts
        if any(x.how == "list" and x.layout.how == "list" for x in self.changes):
            raise Restart  # it was read before it was known to be edited
        if not (edited := {site: x for site, x in self.lists.items() if site in facts.edited}):
            return
        aliases, prologue = Aliases(entry), entry.order[: self._inputs.prologue_length]
        own = {*prologue, *(x for node in prologue for g in node.subgraphs for x in statements(g))}
        looked_at = reachable(
            (
                aliases[x]
                for node in statements(entry)
                if node not in own and not node.subgraphs and node.prim not in _PASSING_ON
                for x in node.operands[node.prim is ops.rows_append :]
                if isinstance(x.type, Rows)
            ),
            lambda memory: [held.root for held in memory.fields.values()],
        )
        sites = {site for site, rows in edited.items() if aliases[rows.node] not in looked_at}
        sites -= {site for site in sites if len(self.sources_at({site})) > 1}
        facts.looked_at |= edited.keys() - sites
        if (sites := sites - facts.looked_at) != facts.append_only:
            facts.append_only = sites
            facts.items.clear()
            raise Restart

    def note_cells(self, how: layouts.Update, record: Record) -> None:
        pairs = zip(record.keys, record.items, strict=True)
        if cells := {key: item for key, item in pairs if isinstance(item, Cell)}:
            self._note(
                how, record.form, record.handle, Record(dict, tuple(cells.values()), tuple(cells))
            )

    def unfinished(self, site: Hashable) -> Growing:
        if site not in self._unfinished:
            with self._inputs.prologue():
                rows = self._unfinished[site] = lists.empty_rows(("unfinished", site))
                self._inputs.facts.edited.add(rows.site)
                self.changes.append(
                    Change(
                        "unfinished", self._inputs.handle(Fixed(None, "None"), object, "none"), rows
                    )
                )
        return self._unfinished[site]

    def _list(self, source: Source, found: list[Any], name: str) -> Value:
        inputs = self._inputs
        if site_of(source) in inputs.facts.append_only:
            inputs.guard(guards.HasType(source, list))
            with inputs.prologue():
                added = self.lists[site_of(source)] = lists.empty_rows(site_of(source))
            self._note("extend", list, inputs.handle(source, list, name), added)
            return added
        if self._is_unsized(source, found):
            return self._numbers(source, type(found[0]), name)
        inputs.guard(guards.HasLength(source, list, len(found)))
        items = [inputs.require(Item(source, k), f"{name}_{k}") for k in range(len(found))]
        handle = inputs.handle(source, list, name)
        with inputs.prologue():
            value = lists.list_at(site_of(source), items, handle)
        if isinstance(value, Growing):
            self._note_list(handle, value)
        return value

    def _is_unsized(self, source: Source, found: list[Any]) -> bool:
        """Whether to pass a list whole: numbers of one type, and long or of varying length."""
        inputs, kind = self._inputs, type(found[0]) if found else None
        varies = inputs.history.has_varied(site_of(source), len(found))
        if kind not in (float, int, np.float64) or site_of(source) in inputs.facts.spelled_out:
            return False
        return (varies or len(found) > MAX_SPELLED_OUT) and guards.IsListOf(source, kind).holds(
            found, ()
        )

    def _numbers(self, source: Source, kind: type, name: str) -> Value:
        inputs, site = self._inputs, site_of(source)
        inputs.guard(guards.IsListOf(source, kind))
        inputs.facts.unsized.add(site)
        handle = inputs.handle(source, list, name)
        with inputs.prologue():
            array = python_call(
                np.fromiter, [handle, np.dtype(kind)], like=np.zeros(1, kind), acts=False
            )
            items, rows = counted(items_of(array)), lists.empty_rows(site)

            def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
                lists.append(
                    rows, Number(number_node(items.item(i)), python=kind is not np.float64)
                )
                return ops.constant(True), carried

            loop(items.length(), [], trip)
        self._note_list(handle, rows)
        return rows

    def _dict(self, source: Source, found: dict[Any, Any], name: str) -> Value:
        inputs = self._inputs
        if not all(map(_is_plain_key, found)):
            raise Unsupported(f"the keys of `{name}` must be strings, numbers, or tuples of them")
        inputs.guard(guards.HasKeys(source, tuple(found)))
        parts = {key: inputs.require(Entry(source, key), f"{name}_{key}") for key in found}
        handle = inputs.handle(source, dict, name)
        with inputs.prologue():
            value = dicts.dict_at(site_of(source), parts, handle)
        assert isinstance(value, Record)
        if value.form is dict:
            self.note_cells("entries", value)
        else:
            self._note("table", dict, handle, attrs.evolve(value, handle=NONE))
        return value

    def _instance(self, source: Source, found: Any, name: str) -> Value:
        inputs, cls = self._inputs, type(found)
        inputs.guard(guards.HasType(source, cls))
        sources: dict[Hashable, Source] = {}
        for base in reversed(cls.__mro__):
            slots = (k for k, v in vars(base).items() if isinstance(v, types.MemberDescriptorType))
            sources |= {
                slot: Attribute(source, slot) for slot in slots if not slot.startswith("__")
            }
        if cls.__dictoffset__:
            self._attribute_dicts[id(vars(found))] = source
            inputs.guard(
                guards.HasKeys(stored := Attribute(source, "__dict__"), tuple(vars(found)))
            )
            sources |= {key: Entry(stored, key) for key in vars(found)}
        read = {key: self._attribute(at, f"{name}_{key}") for key, at in sources.items()}
        parts = {key: value for key, value in read.items() if value is not None}
        handle = inputs.handle(source, cls, name)
        with inputs.prologue():
            record = fields.make_record(cls, parts, site_of(source), handle)
        self.note_cells("attributes", record)
        return record

    def _model(self, source: Source, found: Any, name: str) -> Value:
        """See Note [Models]. An inner object that holds some of the fields is watched too."""
        inputs, cls, paths = (
            self._inputs,
            models.model_of_class(type(found)),
            models.paths_in(found),
        )
        assert cls is not None and paths is not None
        steps = dict.fromkeys(path[:k] for path in paths.values() for k in range(len(path)))
        holders = [functools.reduce(Attribute, path, source) for path in steps]
        if not inputs.facts.profile.live.isdisjoint(holders):
            raise Unsupported(f"Python changes `{name}`")
        for holder in holders:
            inputs.guard(guards.HasType(holder, type(inputs.fetch(holder))))
        if type(found).__dictoffset__:
            inputs.guard(guards.HasKeys(Attribute(source, "__dict__"), tuple(vars(found))))
        parts: dict[Hashable, Value] = dict.fromkeys(paths, NONE)
        for key, path in paths.items():
            if path:
                parts[key] = self._field(functools.reduce(Attribute, path, source), f"{name}_{key}")
        with inputs.prologue():
            handle = inputs.handle(source, type(found), name)
            record = fields.make_record(cls, parts, site_of(source), handle)
        self._values |= dict.fromkeys(holders, record)
        return record

    def _field(self, source: Source, name: str) -> Value:
        """The ints and bools of a model are settings, such as a degree, and so are constants."""
        inputs, found = self._inputs, self._inputs.fetch(source)
        if type(found) in (bool, int):
            inputs.guard(guards.Equals(source, found))
            return Known(found)
        if type(found) is tuple:
            inputs.guard(guards.HasLength(source, tuple, len(found)))
            return tuple_of(self._field(Item(source, k), f"{name}_{k}") for k in range(len(found)))
        return inputs.require(source, name)

    def _attribute(self, source: Source, name: str) -> Value | None:
        try:
            return self._inputs.read(source, name)
        except Unsupported as refusal:
            if not self._inputs.facts.profile.is_strict:
                raise
            return Known(Unusable(refusal))

    def sources_at(self, sites: Set[Hashable]) -> list[Source]:
        return [
            source
            for source, value in self._values.items()
            if site_of(source) in sites or (isinstance(value, Record) and value.sites & sites)
        ]

    def modelled(self) -> dict[Source, bool]:
        """Each container, with whether it is changed, or is too long to watch."""

        def is_copied(value: Value) -> bool:
            if not isinstance(value, Record) or value.form is dicts.Table:
                return True
            return any(isinstance(item, Cell) for item in value.items)

        return {source: is_copied(value) for source, value in self._values.items()}

    def keep_apart(self, sites: Set[Hashable]) -> None:
        """Record that the program depends on whether containers from these sites are identical."""
        self._compared_sites |= sites

    def is_one_object(self, sites: Set[Hashable]) -> bool:
        """Whether `sites` is a single site that holds exactly one of the caller's objects."""
        return len(sites) == 1 and sum(site_of(source) in sites for source in self._kinds) == 1

    def guard_identities(self) -> None:
        """Guard that changed or compared containers stay distinct objects in later calls."""
        groups: defaultdict[type, list[Source]] = defaultdict(list)
        for source, kind in self._kinds.items():
            if kind in self._changed_kinds or site_of(source) in self._compared_sites:
                groups[kind].append(source)
        # A later call may pass an object's own `__dict__` as one of the dicts.
        owners = [x for x in self._attribute_dicts.values() if x in self._kinds]
        changing = [x for x in owners if self._changed_kinds & {dict, self._kinds[x]}]
        if changing and (plain := [x for x, kind in self._kinds.items() if kind is dict]):
            groups[dict] = [*plain, *(Attribute(x, "__dict__") for x in changing)]
        for first, *others in groups.values():
            if others:
                self._inputs.guard(guards.AreDistinct(first, tuple(others)))


def _is_plain_key(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_plain_key, key))
    return (
        type(key) in (str, int, float, complex, bool, bytes, type(None))
        or isinstance(key, enum.Enum)
    ) and key == key
