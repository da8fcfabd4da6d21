"""Sets. Each operation visits, adds and resizes as CPython's does, which shows in the order."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from anfir.library.abstract.registry import METHODS, definition, library_class, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Known, Value, is_record, lift
from anfir.library.python.classes import nominal_type
from anfir.library.python.dicts import calls_python
from anfir.library.python.hash_tables import (
    HASH,
    HashTable,
    are_one,
    capacity,
    fill_slot,
    hash_of,
    header,
    item_at,
    link,
    resize,
    row_in_slot,
    set_header,
)
from anfir.library.python.iterables import is_iterator
from anfir.library.python.real_sets import occupied_slots, set_like
from anfir.ops.hashing import CHANGES, EMPTY, FILL, FINGER, LARGE_TABLE, NO_HASH, USED


def _hash_as_frozen(members: set[Any]) -> int:
    return hash(frozenset(members))


def _layout(members: frozenset[Any]) -> Any:
    return occupied_slots(members)


@rule(_layout)
def _layout_now_or_later(members: Value) -> Value:
    """The hashes of numbers are the same in each process that may load the program."""
    if isinstance(members, Known) and _holds_only_numbers(members.value):
        return lift(tuple(occupied_slots(members.as_a(frozenset)).tolist()))
    return call(occupied_slots, members)


def _holds_only_numbers(found: object) -> bool:
    if isinstance(found, tuple | frozenset):
        return all(map(_holds_only_numbers, found))
    return type(found) in (bool, int, float)


calls_python(occupied_slots, like=np.arange(1))
calls_python(_hash_as_frozen, like=0)


@library_class(set)
class Set(HashTable):
    def __contains__(self, item: Any) -> bool:
        return self._row_of(_hash_to_find(item), item) >= 0

    def __iter__(self) -> Iterator[Any]:
        size, changes = header(self.slots, USED), header(self.slots, CHANGES)
        for _, item in self._entries():
            yield item
            self._require_unchanged(
                size,
                changes,
                "Set changed size during iteration",
                "the members of this set changed during the loop",
            )

    def __or__(self, other: Any) -> Any:
        return self.union(other) if _is_any_set(other) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self.intersection(other) if _is_any_set(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self.difference(other) if _is_any_set(other) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other) if _is_any_set(other) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        return _in_place(_update, self, other)

    def __iand__(self, other: Any) -> Any:
        return _in_place(Set.intersection_update, self, other)

    def __isub__(self, other: Any) -> Any:
        return _in_place(Set.difference_update, self, other)

    def __ixor__(self, other: Any) -> Any:
        return _in_place(Set.symmetric_difference_update, self, other)

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and self <= other if _is_set(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self <= other if _is_set(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        if not _is_set(other):
            return NotImplemented
        if len(self) > len(other):
            return False
        return all(_holds(other, code, item) for code, item in self._entries())

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(self._row_of(code, item) >= 0 for code, item in _hashed(other))

    def issubset(self, other: Iterable[Any], /) -> bool:
        return bool(self <= (other if _is_set(other) else set(other)))

    def issuperset(self, other: Iterable[Any], /) -> bool:
        return all(self._row_of(code, item) >= 0 for code, item in _hashed(other))

    def union(self, /, *others: Iterable[Any]) -> Any:
        result = set(self)
        for other in others:
            if not _is_same(self, other):
                result.update(other)
        return result

    def intersection(self, other: Any, /) -> Any:
        result = Set()
        if _is_same(self, other):
            _update(result, self)
        elif _is_any_set(other) and len(other) > len(self):
            result._add_common(self, other)
        else:
            result._add_common(other, self)
        return result

    def difference(self, other: Any, /) -> Any:
        result = Set()
        if (_is_any_set(other) or _is_dict(other)) and len(self) // 4 <= len(other):
            for code, item in self._entries():
                if not _holds(other, code, item):
                    result._add_key(code, item)
        else:
            _update(result, self)
            result.difference_update(other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        result = set(other)
        result.symmetric_difference_update(self)
        return result

    def intersection_update(self, other: Any, /) -> None:
        common = self.intersection(other)
        self._remove_all_keys()
        resize(self.slots, capacity(common.slots) - 1)
        for code, item in common._entries():
            self._add_key(code, item)
        self._rearrange(common._occupied())

    def difference_update(self, other: Any, /) -> None:
        if _is_same(self, other):
            self._remove_all_keys()
            return
        for code, item in _hashed(other):
            self._discard(code, item)
        size = len(self)
        if header(self.slots, FILL) - size > (capacity(self.slots) - 1) // 4:
            resize(self.slots, size * (2 if size > LARGE_TABLE else 4))

    def symmetric_difference_update(self, other: Any, /) -> None:
        if _is_same(self, other):
            self._remove_all_keys()
            return
        is_distinct = _is_any_set(other) or _is_dict(other)
        for code, item in _hashed(other if is_distinct else set(other)):
            if not self._discard(code, item):
                self._add_key(code, item)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        mask = capacity(self.slots) - 1
        position = header(self.slots, FINGER) & mask
        while (row := row_in_slot(self.slots, position)) < 0:
            position = (position + 1) & mask
        set_header(self.slots, FINGER, position + 1)
        item = item_at(self.names, row)
        self._remove_key(row)
        return item

    def clear(self) -> None:
        self._remove_all_keys()

    def _occupied(self) -> Iterator[int]:
        for position in range(capacity(self.slots)):
            if row_in_slot(self.slots, position) >= 0:
                yield position

    def _entries(self) -> Iterator[Any]:
        """Each member's hash and itself."""
        for position in self._occupied():
            row = row_in_slot(self.slots, position)
            yield link(self.links, row, HASH), item_at(self.names, row)

    def _add(self, code: int, item: Any) -> None:
        if self._row_of(code, item) < 0:
            self._add_key(code, item)

    def _discard(self, code: int, item: Any) -> bool:
        row = self._row_of(code, item)
        if row >= 0:
            self._remove_key(row)
        return row >= 0

    def _add_common(self, items: Any, searched: Any) -> None:
        for code, item in _hashed(items):
            if _holds(searched, code, item):
                self._add(code, item)

    def _reserve(self, count: int) -> None:
        if (header(self.slots, FILL) + count) * 5 >= (capacity(self.slots) - 1) * 3:
            resize(self.slots, (len(self) + count) * 2)

    def _merge(self, other: Any, clean_capacity: int, positions: Any) -> None:
        """A new table of the same size as one that has no vacated slot is its exact copy."""
        if other:
            self._reserve(len(other))
            is_copy = header(self.slots, FILL) == 0 and capacity(self.slots) == clean_capacity
            for code, item in _hashed(other):
                self._add(code, item)
            if is_copy and len(self) == len(other):
                self._rearrange(positions)

    def _rearrange(self, positions: Any) -> None:
        """Put the rows in these slots."""
        for position in range(capacity(self.slots)):
            fill_slot(self.slots, position, NO_HASH, EMPTY)
        for row, position in enumerate(positions):
            fill_slot(self.slots, position, link(self.links, row, HASH), row)

    @staticmethod
    def rebuild(names: list[Any], links: Any, slots: Any) -> Any:
        return set_like(names, slots)


def _is_set(value: object) -> bool:
    """Whether it is a set that compiled code made."""
    return isinstance(value, Set)


@rule(_is_set)
def _is_set_record(value: Value) -> Value:
    return Known(is_record(value, Set))


@definition()
def _is_any_set(value: object) -> bool:
    return not is_iterator(value) and isinstance(value, (set, frozenset))


def _is_dict(value: object) -> bool:
    return type(value) is dict


@rule(_is_dict)
def _is_plain_dict(value: Value) -> Value:
    return Known(nominal_type(value) is dict)


@definition()
def _is_same(a: Set, b: Any) -> Any:
    return _is_set(b) and are_one(a.slots, b.slots)


@definition()
def _hash_to_find(item: Any) -> Any:
    """A set finds the frozenset that equals it."""
    return _hash_as_frozen(item) if isinstance(item, set) else hash_of(item)


@definition()
def _hashed(items: Any) -> Iterator[Any]:
    if _is_set(items):
        yield from items._entries()
    else:
        for item in items:
            yield hash_of(item), item


@definition()
def _holds(container: Any, code: int, item: Any) -> Any:
    return container._row_of(code, item) >= 0 if _is_set(container) else item in container


@definition()
def _in_place(operation: Any, a: Set, b: Any) -> Any:
    if not _is_any_set(b):
        return NotImplemented
    operation(a, b)
    return a


@definition(set.add)
def _add(target: Any, item: Any, /) -> None:
    target._add(hash_of(item), item)


@definition(set.remove)
def _remove(target: Any, item: Any, /) -> None:
    if not target._discard(_hash_to_find(item), item):
        raise KeyError(item)


@definition(set.discard)
def _discard(target: Any, item: Any, /) -> None:
    target._discard(_hash_to_find(item), item)


@definition(set.update)
def _update(target: Any, items: Any, /) -> None:
    if _is_set(items):
        if not are_one(target.slots, items.slots):
            is_clean = header(items.slots, FILL) == len(items)
            target._merge(items, capacity(items.slots) if is_clean else 0, items._occupied())
    elif _is_any_set(items):  # one of Python's own, as a display of constants is
        layout = _layout(items)
        target._merge(items, int(layout[0]), layout[1:])
    else:
        if _is_dict(items):
            target._reserve(len(items))
        for item in items:
            target._add(hash_of(item), item)


@definition(set)
def _set(items: Iterable[Any] = (), /) -> Any:
    result = Set()
    _update(result, items)
    return result


for _name in ("add", "remove", "discard", "update"):
    METHODS[set, _name] = getattr(set, _name)
METHODS[set, "copy"] = set
