"""Flattening values to leaves and back, and finding the kind that covers two others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import INT, Rows, Scalar, Type, join_types, type_of_constant, without_sizes
from anfir.library.staging import current
from anfir.library.values import (
    ABSENT,
    Array,
    Dynamic,
    Growing,
    Known,
    Number,
    Record,
    Union,
    Value,
    describe,
    is_python_number,
)

MAX_OPTIONS = 12
ITERATORS = (zip, enumerate, reversed)


def _map_leaves(value: Value, change: Callable[[Dynamic, Any], Any]) -> Value:
    if isinstance(value, Record):
        if value.form in ITERATORS:
            raise iterator_refusal(value)
        items = tuple(_map_leaves(item, change) for item in value.items)
        return Record(value.form, items, value.detail)
    if isinstance(value, Union):
        tag = change(value, value.leaf)
        return Union(tag, tuple(change(value, slot) for slot in value.slots), value.options)
    if isinstance(value, Dynamic):
        return attrs.evolve(value, leaf=change(value, value.leaf))
    return value


def iterator_refusal(iterator: Value) -> Unsupported:
    return Unsupported(
        f"keeping the iterator that `{describe(iterator)}` returns is not supported",
        "call it in the `for` statement that consumes it, or make a list of it",
    )


def kind_of(value: Value) -> Value:
    # A list's type follows from its site, and may still widen.
    return _map_leaves(value, lambda owner, leaf: None if type(owner) is Growing else leaf.type)


def from_leaves(kind: Value, nodes: Iterator[Node]) -> Value:
    return _map_leaves(kind, lambda owner, leaf: next(nodes))


def _parts(value: Value) -> Iterator[tuple[Dynamic, Any]]:
    if isinstance(value, Record):
        for item in value.items:
            yield from _parts(item)
    elif isinstance(value, Dynamic):
        yield value, value.leaf
        yield from ((value, slot) for slot in getattr(value, "slots", ()))


def leaves(value: Value) -> list[Node]:
    return [leaf for _, leaf in _parts(value)]


def leaf_types(kind: Value) -> list[Type]:
    return [rows_type(x.site) if isinstance(x, Growing) else leaf for x, leaf in _parts(kind)]


def rows_type(site: object) -> Rows:
    return Rows(leaf_types(current.stage.facts.item_kind(site)))


def _slot_layout(options: Sequence[Value]) -> tuple[list[Type], list[list[int]]]:
    """The types of a union's slots, and the slots of each option. Scalars share."""
    slots: list[Type] = []
    positions: list[list[int]] = []
    for option in options:
        taken: list[int] = []
        for type_ in leaf_types(option):
            free = (k for k, slot in enumerate(slots) if slot == type_ and k not in taken)
            position = next(free, len(slots)) if isinstance(type_, Scalar) else len(slots)
            slots += [without_sizes(type_)] * (position == len(slots))
            taken.append(position)
        positions.append(taken)
    return slots, positions


def slot_positions(union: Union) -> list[list[int]]:
    return _slot_layout(union.options)[1]


def option_values(union: Union) -> list[Value]:
    return [
        from_leaves(option, (union.slots[k] for k in positions))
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
        return (a.form, a.detail, len(a.items)) == (b.form, b.detail, len(b.items))
    if isinstance(a, Array) and isinstance(b, Array):
        return (a.dtype, a.order, a.writeable) == (b.dtype, b.order, b.writeable)
    return generalised(a) == generalised(b)


def _merged(a: Value, b: Value) -> Value:
    if a == b:
        return a
    if isinstance(a, Record) and isinstance(b, Record):
        return Record(a.form, tuple(map(join, a.items, b.items)), a.detail)
    if isinstance(a, Array) and isinstance(b, Array):
        return attrs.evolve(a, leaf=join_types(a.leaf, b.leaf))
    return generalised(a)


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
    if len(options) == 1:
        return options[0]
    if len(options) > MAX_OPTIONS:
        seen = ", ".join(dict.fromkeys(map(describe, options[:4])))
        raise Unsupported(
            f"a value here can have more than {MAX_OPTIONS} different types ({seen}, ...)",
            "sizes may change in a loop, but not the rank of an array or the length of a tuple",
        )
    return Union(INT, tuple(_slot_layout(options)[0]), tuple(options))


def _note_changing_length(options: list[Value], new: Value) -> None:
    def site(kind: Value) -> object:
        return kind.detail if isinstance(kind, Record) and kind.form is list else None

    if site(new) is not None and site(new) in map(site, options):
        facts = current.stage.facts
        facts.restart_with(facts.growing, site(new))


def same_structure(a: Value, b: Value) -> bool:
    """Whether joining two kinds only forgets numbers and sizes."""
    if isinstance(a, Record) and isinstance(b, Record):
        return _alike(a, b) and all(map(same_structure, a.items, b.items))
    return _alike(a, b)


def number_node(value: Value) -> Node:
    """The node of a number."""
    if isinstance(value, Dynamic):
        return value.node
    assert isinstance(value, Known)
    if type(value.value) is int and not -(2**63) <= value.value < 2**63:
        raise Unsupported(f"the int {value.value} does not fit in 64 bits")
    return ops.constant(value.value)


def as_leaves(value: Value, kind: Value) -> list[Node]:
    """The leaves that represent `value` as one of the wider `kind`."""
    if value is ABSENT:
        return [ops.filler(type_) for type_ in leaf_types(kind)]
    if isinstance(kind, Union):
        return _as_union(value, kind)
    if isinstance(kind, Record) and isinstance(value, Record):
        pairs = zip(value.items, kind.items, strict=True)
        return [leaf for item, wanted in pairs for leaf in as_leaves(item, wanted)]
    return [number_node(value)] if isinstance(kind, Dynamic) else []


def _as_union(value: Value, kind: Union) -> list[Node]:
    if isinstance(value, Union):
        if value.options == kind.options:
            return leaves(value)
        return _retagged(value, option_values(value), kind)
    tag = next(k for k, option in enumerate(kind.options) if _alike(option, kind_of(value)))
    filled = dict(zip(slot_positions(kind)[tag], as_leaves(value, kind.options[tag]), strict=True))
    slots = [filled.get(k) or ops.filler(type_) for k, type_ in enumerate(kind.slots)]
    return [ops.constant(tag), *slots]


def _retagged(union: Union, options: list[Value], kind: Union) -> list[Node]:
    *others, last = options
    if not others:
        return _as_union(last, kind)
    return ops.branch(
        ops.equal(union.node, len(others)),
        lambda: _as_union(last, kind),
        lambda: _retagged(union, others, kind),
    )
