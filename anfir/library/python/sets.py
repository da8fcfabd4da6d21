"""Sets. A real set decides membership and order; the members themselves stay native."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import METHODS, definition, library_class, rule
from anfir.library.abstract.values import Known, Value, is_record
from anfir.library.python.classes import nominal_type
from anfir.library.python.comparisons import holds_nan, nan_refusal
from anfir.library.python.dicts import calls_python

_RESERVED = -1  # the row of a member that is about to be added


def _new_members() -> tuple[set[Any], dict[Any, int]]:
    return set(), {}


def _count(members: Any) -> int:
    return len(members[0])


def _has(members: Any, item: Any) -> bool:
    return item in members[0]


def _admit(members: Any, item: Any, row: int) -> bool:
    """Whether it is new."""
    members[0].add(item)
    if members[1].setdefault(item, _RESERVED) == _RESERVED:
        members[1][item] = row
    return bool(members[1][item] == row)


def _reserve(members: Any, items: Any) -> None:
    """Python makes room for all of a frozenset or a dict at once, which shows in the order."""
    source = items if type(items) is frozenset else dict.fromkeys(items)
    members[0].update(source)
    for item in source:
        members[1].setdefault(item, _RESERVED)


def _expel(members: Any, item: Any) -> None:
    members[0].remove(item)
    del members[1][item]


def _rows(members: Any) -> Any:
    return np.array([members[1][item] for item in members[0]], np.int64)


def _require_one_nan_at_most(a: Any, b: Any) -> None:
    smaller, larger = sorted((a[0], b[0]), key=len)
    if holds_nan(smaller) and holds_nan(larger):
        raise nan_refusal()


def _compare(operation: Any, a: Any, b: Any) -> bool:
    _require_one_nan_at_most(a, b)
    return bool(operation(a[0], b[0]))


def _operate(operation: Any, a: Any, b: Any) -> Any:
    """Python does it, since the order of the result depends on how it is done."""
    _require_one_nan_at_most(a, b)
    result = operation(a[0], b[0])
    return a if result is a[0] else (result, {})


def _adopt(members: Any, free: int, a: Any, b: Any) -> Any:
    """Number the new members from `free`. Gives their rows in `a`, or inverted, in `b`."""
    # By identity, because 1 and 1.0 are equal and either may have been kept.
    sources = {id(x): ~row for x, row in b[1].items()} | {id(x): row for x, row in a[1].items()}
    kept = {id(item): row for item, row in members[1].items()}
    new = [item for item in members[0] if id(item) not in kept]
    kept |= {id(item): row for row, item in enumerate(new, free)}
    members[1].clear()
    members[1].update((item, kept[id(item)]) for item in members[0])
    return np.array([sources[id(item)] for item in new], np.int64)


for _function, _like in (
    (_compare, True),
    (_operate, ()),
    (_adopt, np.arange(1)),
    (_new_members, ()),
    (_count, 0),
    (_reserve, None),
    (_rows, np.arange(1)),
):
    calls_python(_function, _like)
calls_python(_has, True, takes_key=True)
calls_python(_admit, True, takes_key=True)
calls_python(_expel, None, takes_key=True)


@library_class(set)
class Set:
    def __init__(self, members: Any) -> None:
        self.members = members
        self.rows: list[Any] = []

    def __len__(self) -> int:
        return _count(self.members)

    def __contains__(self, item: Any) -> bool:
        return _has(self.members, item)

    def __iter__(self) -> Iterator[Any]:
        rows, added = _rows(self.members), len(self.rows)
        for row in rows:
            yield self.rows[row]
            if len(self) != len(rows):
                raise RuntimeError("Set changed size during iteration")
            refuse_if(len(self.rows) != added, "the members of this set changed during the loop")

    def __or__(self, other: Any) -> Any:
        return _combined(operator.or_, self, other)

    def __ior__(self, other: Any) -> Any:
        return _changed(operator.ior, self, other)

    def __and__(self, other: Any) -> Any:
        return _combined(operator.and_, self, other)

    def __iand__(self, other: Any) -> Any:
        return _changed(operator.iand, self, other)

    def __sub__(self, other: Any) -> Any:
        return _combined(operator.sub, self, other)

    def __isub__(self, other: Any) -> Any:
        return _changed(operator.isub, self, other)

    def __xor__(self, other: Any) -> Any:
        return _combined(operator.xor, self, other)

    def __ixor__(self, other: Any) -> Any:
        return _changed(operator.ixor, self, other)

    def __eq__(self, other: Any) -> Any:
        return _compared(operator.eq, self, other)

    def __le__(self, other: Any) -> Any:
        return _compared(operator.le, self, other)

    def __lt__(self, other: Any) -> Any:
        return _compared(operator.lt, self, other)

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(item in self for item in other)

    def issubset(self, other: Iterable[Any], /) -> bool:
        return bool(self <= set(other))

    def issuperset(self, other: Iterable[Any], /) -> bool:
        return all(item in self for item in other)

    def union(self, other: Iterable[Any], /) -> Any:
        result = set(self)
        result.update(other)
        return result

    def intersection(self, other: Any, /) -> Any:
        return self & _only_a_set(other)

    def difference(self, other: Any, /) -> Any:
        return self - _only_a_set(other)

    @staticmethod
    def rebuild(members: Any, rows: list[Any]) -> Any:
        return members[0]


def _is_set(value: object) -> bool:
    """Whether it is a set that compiled code made."""
    return isinstance(value, Set)


@rule(_is_set)
def _is_set_record(value: Value) -> Value:
    return Known(is_record(value, Set))


def _is_hashed(value: object) -> bool:
    return type(value) in (dict, frozenset)


@rule(_is_hashed)
def _is_dict_or_frozenset(value: Value) -> Value:
    return Known(nominal_type(value) in (dict, frozenset))


@definition()
def _only_a_set(other: Any) -> Any:
    refuse_if(not _is_set(other), "this method needs a set that compiled code made")
    return other


@definition()
def _compared(operation: Any, a: Set, b: Set) -> Any:
    return _compare(operation, a.members, b.members) if _is_set(b) else NotImplemented


@definition()
def _filled(result: Set, a: Set, b: Set) -> Set:
    for row in _adopt(result.members, len(result.rows), a.members, b.members):
        result.rows.append(a.rows[row] if row >= 0 else b.rows[~row])
    return result


@definition()
def _combined(operation: Any, a: Set, b: Set) -> Any:
    if not _is_set(b):
        return NotImplemented
    return _filled(Set(_operate(operation, a.members, b.members)), a, b)


@definition()
def _changed(operation: Any, a: Set, b: Set) -> Any:
    if not _is_set(b):
        return NotImplemented
    _operate(operation, a.members, b.members)
    return _filled(a, a, b)


@definition(set.add)
def _add(target: Any, item: Any, /) -> None:
    if _admit(target.members, item, len(target.rows)):
        target.rows.append(item)


@definition(set.remove)
def _remove(target: Any, item: Any, /) -> None:
    _expel(target.members, item)


@definition(set.discard)
def _discard(target: Any, item: Any, /) -> None:
    if item in target:
        target.remove(item)


@definition(set.update)
def _update(target: Any, items: Iterable[Any], /) -> None:
    if _is_set(items):  # Python makes room for all at once, which shows in the order
        target |= items
        return
    if _is_hashed(items):
        _reserve(target.members, items if type(items) is frozenset else list(items))
    for item in items:
        target.add(item)


@definition(set)
def _set(items: Iterable[Any] = (), /) -> Any:
    result: Any = Set(_new_members())
    result.update(items)
    return result


for _name in ("add", "remove", "discard", "update"):
    METHODS[set, _name] = getattr(set, _name)
METHODS[set, "copy"] = set
