"""Sets. A real set decides membership and order; the members themselves stay native."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from anfir.library.dicts import calls_python
from anfir.library.registry import METHODS, definition, library_class


def _new_members() -> tuple[set[Any], dict[Any, int]]:
    return set(), {}


def _count(members: Any) -> int:
    return len(members[0])


def _has(members: Any, item: Any) -> bool:
    return item in members[0]


def _admit(members: Any, item: Any, row: int) -> bool:
    """Whether it is new."""
    members[0].add(item)
    return bool(members[1].setdefault(item, row) == row)


def _expel(members: Any, item: Any) -> None:
    members[0].remove(item)
    del members[1][item]


def _rows(members: Any) -> Any:
    return np.array([members[1][item] for item in members[0]], np.int64)


for _function, _like in (
    (_new_members, ()),
    (_count, 0),
    (_has, True),
    (_admit, True),
    (_expel, None),
    (_rows, np.arange(1)),
):
    calls_python(_function, _like)


@library_class(set)
class Set:
    def __init__(self) -> None:
        self.members = _new_members()
        self.rows: list[Any] = []

    def __len__(self) -> int:
        return _count(self.members)

    def __contains__(self, item: Any) -> bool:
        return _has(self.members, item)

    def __iter__(self) -> Iterator[Any]:
        rows = _rows(self.members)
        for row in rows:
            yield self.rows[row]
            if len(self) != len(rows):
                raise RuntimeError("Set changed size during iteration")

    @staticmethod
    def rebuild(members: Any, rows: list[Any]) -> Any:
        return members[0]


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
    for item in items:
        target.add(item)


@definition(set)
def _set(items: Iterable[Any] = (), /) -> Any:
    result: Any = Set()
    result.update(items)
    return result


for _name in ("add", "remove", "discard", "update"):
    METHODS[set, _name] = getattr(set, _name)
