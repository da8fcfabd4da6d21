"""Flattening values to leaves and back, and finding the kind that covers two others."""

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NoReturn

import attrs

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import (
    INT,
    OBJECT,
    Ref,
    Rows,
    Scalar,
    Type,
    join_types,
    type_of_constant,
    without_sizes,
)
from anfir.library.abstract.staging import Restart, current
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Cell,
    Certainty,
    Dynamic,
    Generator,
    Heap,
    Held,
    Known,
    Leaf,
    Number,
    Opaque,
    Record,
    Union,
    Value,
    describe,
    is_python_number,
    node_in,
    python_type,
    type_in,
    with_types,
)
from anfir.ops import layouts
from anfir.ops.attributes import PURE

MAX_OPTIONS = 12
MAX_STRINGS = 4  # different constant strings in one union
ITERATORS = (zip, enumerate, reversed, Generator)
_TEXT = Opaque(OBJECT, str)


def _map_leaves(value: Value, change: Callable[[Dynamic, Leaf], Leaf]) -> Value:
    if isinstance(value, Record):
        if value.form in ITERATORS:
            keep(value)
        value.home = None  # the record now has a copy, so it is no longer a draft
        items = tuple(_map_leaves(item, change) for item in value.items)
        handle = _map_leaves(value.handle, change)
        return Record(value.form, items, value.detail, value.sites, handle, maker=value.maker)
    if isinstance(value, Union):
        tag = change(value, value.leaf)
        return Union(tag, tuple(change(value, slot) for slot in value.slots), value.options)
    if isinstance(value, Dynamic):
        return attrs.evolve(value, leaf=change(value, value.leaf))
    return value


def is_draft(record: Record) -> bool:
    return record.home is ops.current_builder().graph


def iterator_refusal() -> Unsupported:
    return Unsupported(
        "keeping an iterator or a generator, or using it more than once, is not supported",
        "consume it where it is made, or make a list of it",
    )


def keep(iterator: Value) -> NoReturn:
    """Restart so that the iterator has a stored position. See Note [Kept iterators]."""
    kept = current.stage.facts.kept_iterators
    if isinstance(iterator, Record) and not iterator.sites <= kept:
        kept |= iterator.sites
        raise Restart
    current.stage.make_live(iterator)
    raise iterator_refusal()


def kind_of(value: Value) -> Value:
    # A list's type follows from its site, and may still widen.
    return _map_leaves(value, lambda owner, x: None if isinstance(owner, Heap) else node_in(x).type)


def from_leaves(kind: Value, nodes: Iterator[Node]) -> Value:
    return _map_leaves(kind, lambda owner, leaf: next(nodes))


def _parts(value: Value) -> Iterator[tuple[Dynamic, Leaf]]:
    if isinstance(value, Record):
        for item in (*value.items, value.handle):
            yield from _parts(item)
    elif isinstance(value, Dynamic):
        yield value, value.leaf
        yield from ((value, slot) for slot in getattr(value, "slots", ()))


def leaves(value: Value) -> list[Node]:
    return [node_in(leaf) for _, leaf in _parts(value)]


def leaf_types(kind: Value) -> list[Type]:
    return [rows_type(x.site) if isinstance(x, Heap) else type_in(leaf) for x, leaf in _parts(kind)]


def rows_type(site: object) -> Rows:
    facts = current.stage.facts
    shared = facts.row_types.setdefault(site, Rows([]))
    shared.fields[:] = leaf_types(facts.item_kind(site))
    return shared


def require_no_cycle(rows: Heap, kind: Value) -> None:
    """Rows have one type, which cannot contain itself."""

    def sites_in(value: Value) -> Iterator[Hashable]:
        yield from [value.site] if isinstance(value, Heap) else ()
        for part in value.items if isinstance(value, Record) else getattr(value, "options", ()):
            yield from sites_in(part)

    stage = current.stage
    if rows.site in reachable(sites_in(kind), lambda site: sites_in(stage.facts.item_kind(site))):
        stage.make_live(rows)
        raise Unsupported(
            "a list, object or function that can hold one of its own kind is not supported",
            "link the parts by their positions in a list",
        )


def _slot_type(type_: Type) -> Type:
    """A slot's type. Constant extents are kept, so that short rows can stay in registers."""
    if isinstance(type_, Ref):
        return Ref(
            type_.dtype, tuple(size if isinstance(size, int) else None for size in type_.shape)
        )
    return without_sizes(type_)


def _slot_layout(options: Sequence[Value]) -> tuple[list[Type], list[list[int]]]:
    """The types of a union's slots, and the slots of each option. Options share scalar slots."""
    slots: list[Type] = []
    positions: list[list[int]] = []
    for option in options:
        taken: list[int] = []
        for type_ in leaf_types(option):
            free = (k for k, slot in enumerate(slots) if slot == type_ and k not in taken)
            position = next(free, len(slots)) if isinstance(type_, Scalar) else len(slots)
            if position == len(slots):
                slots.append(_slot_type(type_))
            taken.append(position)
        positions.append(taken)
    return slots, positions


def slot_positions(union: Union) -> list[list[int]]:
    return _slot_layout(union.options)[1]


def option_values(union: Union) -> list[Value]:
    return [
        from_leaves(option, (node_in(union.slots[k]) for k in positions))
        for option, positions in zip(union.options, slot_positions(union), strict=True)
    ]


def generalised(kind: Value) -> Value:
    """The kind with its Python numbers no longer constant."""
    if isinstance(kind, Known) and is_python_number(kind):
        return Number(type_of_constant(kind.value), python=True)
    return attrs.evolve(kind, source=None) if isinstance(kind, Number) else kind


def _alike(a: Value, b: Value) -> bool:
    """Whether two kinds differ only in what need not be known at compile time."""
    if isinstance(a, Record) and isinstance(b, Record):
        cells = ([x if isinstance(x, Cell) else None for x in record.items] for record in (a, b))
        first, second = ((x.form, with_types(x.detail), next(cells)) for x in (a, b))
        return first == second
    if isinstance(a, Array) and isinstance(b, Array):
        return (a.dtype, a.ndim, a.writeable) == (b.dtype, b.ndim, b.writeable)
    if isinstance(a, Held) and isinstance(b, Held):
        return True
    if _TEXT in (a, b):
        return python_type(a) is python_type(b)
    return generalised(a) == generalised(b)


def _merged(a: Value, b: Value) -> Value:
    if a == b:
        return a
    if isinstance(a, Record) and isinstance(b, Record):
        items = tuple(map(join, a.items, b.items))
        handle = join(a.handle, b.handle)
        return Record(a.form, items, a.detail, a.sites | b.sites, handle, maker=a.maker)
    if isinstance(a, Held) and isinstance(b, Held):
        cls = a.cls if a.cls is b.cls else None
        return Held(OBJECT, cls=cls, is_guess=a.is_guess or b.is_guess)
    if isinstance(a, Array) and isinstance(b, Array):
        return _merged_arrays(a, b)
    return _TEXT if b == _TEXT else generalised(a)


def _merged_arrays(a: Array, b: Array) -> Array:
    order, certainty = a.order, max(a.certainty, b.certainty)
    if a.order != b.order:
        # In a loop, `b` comes from the body. Once an order is chosen it must stay, or the kinds
        # would never converge.
        order = a.order if a.certainty is Certainty.LIKELY else b.order
        certainty = Certainty.LIKELY
    type_, is_view = join_types(a.type, b.type), a.is_view and b.is_view
    return Array(type_, order, a.writeable, is_view, certainty)


def _options(kind: Value) -> list[Value]:
    return list(kind.options) if isinstance(kind, Union) else [] if kind is ABSENT else [kind]


def join(a: Value, b: Value) -> Value:
    """The narrowest kind that covers both."""
    if a == b:
        return a
    options = _options(a)
    for new in _options(b):
        position = next((k for k, old in enumerate(options) if _alike(old, new)), None)
        if position is None:
            _note_changing_length(options, new)
            options.append(new)
        else:
            options[position] = _merged(options[position], new)
    strings = [option for option in options if python_type(option) is str]
    if len(strings) > MAX_STRINGS or (_TEXT in strings and len(strings) > 1):
        options = [*(option for option in options if option not in strings), _TEXT]
    if len(options) == 1:
        return options[0]
    if len(options) > MAX_OPTIONS:
        seen = ", ".join(dict.fromkeys(map(describe, options[:4])))
        raise Unsupported(
            f"a value here can have more than {MAX_OPTIONS} different types ({seen}, ...)",
            "sizes may depend on the data, but not ndim or the length of a tuple",
        )
    return Union(INT, tuple(_slot_layout(options)[0]), tuple(options))


def _note_changing_length(options: list[Value], new: Value) -> None:
    """If same-site lists or dicts differ in shape, restart with that site as rows or a table."""
    if isinstance(new, Record) and new.form in (list, dict):
        for old in options:
            if isinstance(old, Record) and (shared := old.sites & new.sites):
                current.stage.facts.restart_as_growing(shared)


def same_structure(a: Value, b: Value, loosely: bool = False) -> bool:
    """Whether a join loses only constants and extents, or with `loosely`, also leaf types."""
    if isinstance(a, Record) and isinstance(b, Record):
        if (
            loosely
            and a.form in (list, dict)
            and a.sites & b.sites
            and a.handle == b.handle == NONE
        ):
            return True
        return _alike(a, b) and all(
            same_structure(x, y, loosely) for x, y in zip(a.items, b.items, strict=True)
        )
    return _alike(a, b) or (loosely and not isinstance(a, Record) and not isinstance(b, Record))


def number_node(value: Value) -> Node:
    """The node of a number."""
    if isinstance(value, Dynamic) and not isinstance(value, Union):
        return value.node
    assert isinstance(value, Known)
    if type(value.value) is int and not -(2**63) <= value.value < 2**63:
        raise Unsupported(f"the int {value.value} does not fit in 64 bits")
    return ops.constant(
        int(value.value) if isinstance(value.value, enum.IntEnum | enum.IntFlag) else value.value
    )


def as_leaves(value: Value, kind: Value) -> list[Node]:
    """The leaves that represent `value` as one of the wider `kind`."""
    if value is ABSENT:
        return [ops.filler(type_) for type_ in leaf_types(kind)]
    if isinstance(kind, Union):
        return _as_union(value, kind)
    if isinstance(kind, Record) and isinstance(value, Record):
        pairs = zip((*value.items, value.handle), (*kind.items, kind.handle), strict=True)
        return [leaf for item, wanted in pairs for leaf in as_leaves(item, wanted)]
    if kind == _TEXT and isinstance(value, Known):
        return [
            ops.current_builder().emit(
                ops.python, layouts.Constant(value.value), OBJECT, attrs=PURE.on()
            )
        ]
    if kind == _TEXT and isinstance(value, Union):
        return _retagged(value, option_values(value), kind)
    return [number_node(value)] if isinstance(kind, Dynamic) else []


def _as_union(value: Value, kind: Union) -> list[Node]:
    if isinstance(value, Union):
        if value.options == kind.options:
            return leaves(value)
        return _retagged(value, option_values(value), kind)
    tag = next(k for k, option in enumerate(kind.options) if _alike(option, kind_of(value)))
    filled = dict(zip(slot_positions(kind)[tag], as_leaves(value, kind.options[tag]), strict=True))
    slots = [filled.get(k) or ops.filler(type_in(x)) for k, x in enumerate(kind.slots)]
    return [ops.constant(tag), *slots]


def _retagged(union: Union, options: list[Value], kind: Value) -> list[Node]:
    *others, last = options
    if not others:
        return as_leaves(last, kind)
    return ops.branch(
        ops.equal(union.node, len(others)),
        lambda: as_leaves(last, kind),
        lambda: _retagged(union, others, kind),
    )
