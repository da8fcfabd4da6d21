"""`defaultdict`, `Counter`, `OrderedDict` and `deque`, when compiled code makes them."""

import collections
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import METHODS, definition, library_class
from anfir.library.python.dicts import Table, as_table, entries_of, pop_end, update
from anfir.library.python.hash_tables import hash_of, item_at, move_to_end, put_at
from anfir.library.python.iterables import is_iterator
from anfir.library.python.list_methods import refill


@library_class(collections.defaultdict)
class DefaultTable(Table):
    def __init__(self, factory: Any) -> None:
        Table.__init__(self)
        self.default_factory = factory

    def __getitem__(self, key: Any) -> Any:
        code = hash_of(key)
        row = self._row_of(code, key)
        if row < 0:
            if self.default_factory is None:
                raise KeyError(key)
            row = self._assign(code, key, self.default_factory())  # it may have added the key
        return item_at(self.contents, row)

    @staticmethod
    def rebuild(*parts: Any) -> Any:
        return collections.defaultdict(parts[-1], Table.rebuild(*parts[:-1]))


@definition(collections.defaultdict)
def _defaultdict(factory: Any = None, other: Any = (), /, **named: Any) -> Any:
    if factory is not None and not callable(factory):
        raise TypeError("first argument must be callable or None")
    result = DefaultTable(factory)
    update(result, other, **named)
    return result


@library_class(collections.Counter)
class Tally(Table):
    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)  # type: ignore[attr-defined]

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)  # type: ignore[attr-defined]

    def update(self, items: Any = None, /) -> None:
        if items is None:
            return
        if _is_mapping(items):
            is_first = not self
            for key, count in items.items():
                self[key] = count if is_first else count + self[key]
        else:
            for key in items:
                code = hash_of(key)
                row = self._row_of(code, key)
                if row < 0:
                    self._add(code, key, 1)
                else:
                    put_at(self.contents, row, item_at(self.contents, row) + 1)

    def total(self) -> Any:
        return sum(self.values())  # type: ignore[attr-defined]

    def most_common(self, n: int | None = None) -> list[Any]:
        ranked = sorted(entries_of(self), key=lambda x: x[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    @staticmethod
    def rebuild(*parts: Any) -> Any:
        return collections.Counter(Table.rebuild(*parts))


@definition()
def _is_mapping(items: Any) -> bool:
    return not is_iterator(items) and isinstance(items, Mapping)


@definition(collections.Counter)
def _counter(items: Any = None, /) -> Any:
    result = Tally()
    result.update(items)
    return result


@library_class(collections.OrderedDict)
class Ordered:
    """It holds a dict, so that keys that are constants stay so."""

    def __init__(self, entries: dict[Any, Any]) -> None:
        self.entries = entries

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, key: Any) -> bool:
        return key in self.entries

    def __getitem__(self, key: Any) -> Any:
        return self.entries[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.entries[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.entries

    def get(self, key: Any, default: Any = None) -> Any:
        return self.entries.get(key, default)

    def pop(self, key: Any, /, *default: Any) -> Any:
        return self.entries.pop(key, *default)

    def popitem(self, last: bool = True) -> Any:
        return pop_end(self.entries, last, "dictionary is empty")

    def move_to_end(self, key: Any, last: bool = True) -> None:
        table = as_table(self.entries)
        row = table._row_of(hash_of(key), key)
        if row < 0:
            raise KeyError(key)
        move_to_end(table.slots, table.links, row, bool(last))

    def __eq__(self, other: object) -> bool:
        refuse_if(True, "comparing an `OrderedDict` is not supported")
        return False

    @staticmethod
    def rebuild(entries: dict[Any, Any]) -> Any:
        return collections.OrderedDict(entries)


@definition(collections.OrderedDict)
def _ordered_dict(other: Any = (), /, **named: Any) -> Any:
    return Ordered(dict(other, **named))


METHODS[collections.defaultdict, "update"] = dict.update
METHODS[collections.OrderedDict, "update"] = dict.update
for _name in ("get", "pop", "popitem"):
    METHODS[collections.defaultdict, _name] = METHODS[dict, _name]
    METHODS[collections.Counter, _name] = METHODS[dict, _name]
    METHODS[collections.OrderedDict, _name] = getattr(Ordered, _name)
METHODS[collections.OrderedDict, "move_to_end"] = Ordered.move_to_end
for _kind in (collections.defaultdict, collections.Counter, collections.OrderedDict):
    for _name in ("setdefault", "clear", "keys", "values", "items"):
        METHODS[_kind, _name] = METHODS[dict, _name]


@library_class(collections.deque)
class Ring:
    """The items stand in `slots` from `head` on, and wrap around."""

    def __init__(self, maxlen: int | None) -> None:
        self.slots: list[Any] = []
        self.head, self.used, self.changes, self.maxlen = 0, 0, 0, maxlen

    def __len__(self) -> int:
        return self.used

    def _slot(self, position: int) -> int:
        if not -self.used <= operator.index(position) < self.used:
            raise IndexError("deque index out of range")
        return (self.head + operator.index(position) % self.used) % len(self.slots)

    def __getitem__(self, position: int) -> Any:
        return self.slots[self._slot(position)]

    def __setitem__(self, position: int, item: Any) -> None:
        self.slots[self._slot(position)] = item

    def __iter__(self) -> Iterator[Any]:
        changes = self.changes
        for position in range(self.used):
            yield self[position]
            if self.changes != changes:
                raise RuntimeError("deque mutated during iteration")

    def _grow(self, filler: Any) -> None:
        if self.used == len(self.slots):
            spare = [filler] * (self.used + 1)
            refill(self.slots, self.slots[self.head :] + self.slots[: self.head] + spare)
            self.head = 0
        self.used += 1
        self.changes += 1

    def append(self, item: Any, /) -> None:
        self._grow(item)
        self[-1] = item
        if self.maxlen is not None and self.used > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        self._grow(item)
        self.head = (self.head - 1) % len(self.slots)
        self[0] = item
        if self.maxlen is not None and self.used > self.maxlen:
            self.pop()

    def pop(self) -> Any:
        if not self.used:
            raise IndexError("pop from an empty deque")
        item = self[-1]
        self.used -= 1
        self.changes += 1
        return item

    def popleft(self) -> Any:
        if not self.used:
            raise IndexError("pop from an empty deque")
        item = self[0]
        self.head = (self.head + 1) % len(self.slots)
        self.used -= 1
        self.changes += 1
        return item

    def extend(self, items: Iterable[Any], /) -> None:
        for item in items if is_iterator(items) else list(items):  # it may be this deque
            self.append(item)

    def clear(self) -> None:
        self.changes += self.used
        self.used = 0

    @staticmethod
    def rebuild(slots: list[Any], head: int, used: int, changes: int, maxlen: int | None) -> Any:
        return collections.deque((slots[head:] + slots[:head])[:used], maxlen)


@definition(collections.deque)
def _deque(iterable: Iterable[Any] = (), maxlen: int | None = None) -> Any:
    refuse_if(maxlen is not None and type(maxlen) is not int, "`maxlen` must be a Python int")
    if maxlen is not None and maxlen < 0:
        raise ValueError("maxlen must be non-negative")
    result = Ring(maxlen)
    for item in iterable:
        result.append(item)
    return result
