"""Dicts.

A dict whose keys are all constants is a record. Any other is a table, whose keys and values
are in native lists, with their gradients.
"""

from collections.abc import Hashable, Iterator, Mapping, MappingView
from typing import Any

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import (
    LIBRARY_CLASSES,
    METHODS,
    definition,
    library_class,
    rule,
)
from anfir.library.abstract.staging import Raises, call, current
from anfir.library.abstract.values import (
    NONE,
    Cell,
    Held,
    Known,
    Opaque,
    Record,
    Union,
    Value,
    is_record,
    lift,
    python_number,
    tuple_of,
    with_types,
)
from anfir.library.emit import fields
from anfir.library.emit.python_calls import python_call
from anfir.library.python.classes import guarded_defining_class, nominal_type
from anfir.library.python.comparisons import holds_nan
from anfir.library.python.hash_tables import (
    AFTER,
    BEFORE,
    END,
    HashTable,
    hash_of,
    header,
    insertion_order,
    item_at,
    link,
    new_column,
    put_at,
    remove_at,
)
from anfir.library.python.keys import (
    compare_in_python,
    hash_in_python,
    is_plain_tuple,
    position_among,
)
from anfir.ops.hashing import CHANGES, USED


def as_key(key: Value) -> Value:
    """Python finds a plain object by its address, which only the caller's own objects have."""
    if isinstance(key, Union):
        if any(as_key(option) != option for option in key.options):
            raise Unsupported("a key that is only sometimes an object is not supported")
        return key
    if not isinstance(key, Record) or key.form in LIBRARY_CLASSES:
        return key
    hashing, equality = (guarded_defining_class(key.form, x) for x in ("__hash__", "__eq__"))
    is_hashable = hashing is not None and vars(hashing)["__hash__"] is not None
    if not (key.sites and is_hashable and object in (hashing, equality)):
        return attrs.evolve(key, items=tuple(map(as_key, key.items)))
    if not isinstance(key.handle, Opaque):
        raise Unsupported(
            "an object that compiled code made cannot be a key or a member of a set",
            "use a number that names it, or make its class a frozen dataclass",
        )
    return key.handle


def calls_python(function: Any, like: Any) -> None:
    """Register one of the few calls of Python that a table makes for its own bookkeeping."""

    def call_it(*args: Value) -> Value:
        return python_call(function, list(map(as_key, args)), like=like)

    rule(function, takes_unions=True)(call_it)


calls_python(hash_in_python, like=0)
calls_python(compare_in_python, like=True)


@library_class(dict)
class Table(HashTable):
    def __init__(self) -> None:
        HashTable.__init__(self)
        self.contents = new_column("contents")

    def __contains__(self, key: Any) -> bool:
        return self._row_of(hash_of(key), key) >= 0

    def __getitem__(self, key: Any) -> Any:
        row = self._row_of(hash_of(key), key)
        if row < 0:
            raise KeyError(key)
        return item_at(self.contents, row)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._assign(hash_of(key), key, value)

    def __delitem__(self, key: Any) -> None:
        _pop(self, key)

    def __iter__(self) -> Iterator[Any]:
        for row in self._rows():
            yield item_at(self.names, row)

    def _assign(self, code: int, key: Any, value: Any) -> int:
        row = self._row_of(code, key)
        if row < 0:
            return self._add(code, key, value)
        put_at(self.contents, row, value)
        return row

    def _add(self, code: int, key: Any, value: Any) -> int:
        self.contents.append(value)
        return self._add_key(code, key)

    def _remove(self, row: int) -> Any:
        value = item_at(self.contents, row)
        remove_at(self.contents, row)
        self._remove_key(row)
        return value

    def _rows(self) -> Iterator[int]:
        size, changes, row = header(self.slots, USED), header(self.slots, CHANGES), END
        for _ in range(size):
            row = link(self.links, row, AFTER)
            yield row
            self._require_unchanged(
                size,
                changes,
                "dictionary changed size during iteration",
                "the keys of this dict changed during the loop",
            )

    @staticmethod
    def rebuild(names: list[Any], links: Any, slots: Any, contents: list[Any]) -> Any:
        return {names[row]: contents[row] for row in insertion_order(links)}


def _is_table(mapping: object) -> bool:
    return isinstance(mapping, Table)


@rule(_is_table)
def _is_table_record(mapping: Value) -> Value:
    return Known(is_record(mapping, Table))


def as_table(mapping: Any) -> Any:
    """For library code that needs the rows of a dict."""


@rule(as_table)
def _as_table(mapping: Record) -> Value:
    return become_table(mapping) if mapping.form is dict else mapping


def is_dict(value: Value) -> bool:
    """A plain dict that compiled code can look into."""
    return isinstance(value, Record) and value.form in (dict, Table)


def may_change_size(value: Value) -> bool:
    """Whether it is a dict, or a view of one, whose keys may come and go at run time."""
    if not isinstance(value, Record):
        return False
    if value.form is dict:
        return any(map(_may_be_absent, value.items))
    if issubclass(value.form, _View):
        return may_change_size(value.items[0])
    return issubclass(value.form, Table)


def dict_at(site: Hashable, parts: Mapping[Hashable, Value], handle: Value = NONE) -> Value:
    if site not in current.stage.facts.growing:
        return fields.make_record(dict, parts, site, handle)
    table = call(Table)
    assert isinstance(table, Record)
    for key, value in parts.items():
        call(Table._add, table, call(hash_of, key), key, value)
    table.handle = handle
    return table


def make_dict(parts: Mapping[Hashable, Value], part: Hashable = None) -> Value:
    return dict_at((current.stage.site, part), parts)


def constant_key(key: Value) -> list[Hashable]:
    """The key in a list, if it is known now; or else an empty list."""
    if is_record(key, tuple):
        assert isinstance(key, Record)
        parts = list(map(constant_key, key.items))
        is_fixed = is_plain_tuple(key) and all(parts)
        return [tuple.__new__(key.form, (part for (part,) in parts))] if is_fixed else []
    if not isinstance(key, Known) or holds_nan(key.value):
        return []
    current.stage.note_identity(key)
    ask(hash, key.value)
    return [key.value]


def become_table(record: Record) -> Value:
    current.stage.facts.restart_as_growing(record.sites)


def _missing(key: Hashable) -> Value:
    raise Raises(KeyError(key))


def get_item(record: Record, key: Value) -> Value:
    if fixed := constant_key(key):
        return fields.get_field(record, fixed[0], lambda: _missing(fixed[0]))
    if record.sites.isdisjoint(current.stage.facts.differentiated):
        return become_table(record)
    # A gradient has the keys of its dict, so they must stay known.
    if (found := position_among(key, record.keys)) is None:
        position = python_call(_position_among, [record.detail, key], like=0)
    else:
        position = python_number(found)
    return call(_value_at, tuple_of(get_item(record, lift(k)) for k in record.keys), position, key)


@definition()
def _value_at(values: tuple[Any, ...], position: int, key: Any) -> Any:
    if position < 0:
        raise KeyError(key)
    return values[position]


def _position_among(keys: tuple[Hashable, ...], key: Hashable) -> int:
    return {known: position for position, known in enumerate(keys)}[key]


def set_item(record: Record, key: Value, value: Value) -> Value:
    fixed = constant_key(key)
    if not fixed or _awaits_another_form(record, fixed[0]):
        return become_table(record)
    return fields.set_field(record, fixed[0], value)


def _may_be_absent(item: Value) -> bool:
    return isinstance(item, Cell) and item.may_be_empty


def _awaits_another_form(record: Record, key: Hashable) -> bool:
    """As `1` does for `1.0`. A dict keeps whichever of them came first."""
    found = fields.part(record, key)
    if found is None or not _may_be_absent(found):
        return False
    return with_types(key) not in map(with_types, record.keys)


def contains(record: Record, key: Value) -> Value:
    fixed = constant_key(key)
    return python_number(fields.has_field(record, fixed[0])) if fixed else become_table(record)


def length(record: Record) -> Value:
    count = ops.constant(0)
    for key in record.keys:
        count = ops.select(fields.has_field(record, key), ops.add(count, 1), count)
    return python_number(count)


def keys_of(record: Record) -> Value:
    """Something to iterate over."""
    keys = tuple_of(map(lift, record.keys))
    is_fixed = not any(map(_may_be_absent, record.items))
    record.home = None  # a key that is added during the loop must be noticed
    return keys if is_fixed else call(_present, record, keys)


@definition()
def _present(mapping: Any, keys: Any) -> Iterator[Any]:
    size = len(mapping)
    for key in keys:
        if key in mapping:
            yield key
            if len(mapping) != size:
                raise RuntimeError("dictionary changed size during iteration")


@definition()
def entries_of(mapping: Any) -> Iterator[Any]:
    if _is_table(mapping):
        for row in mapping._rows():
            yield item_at(mapping.names, row), item_at(mapping.contents, row)
    else:
        for key in mapping:
            yield key, mapping[key]


@library_class(MappingView)
class _View:
    def __init__(self, mapping: Any) -> None:
        self.mapping = mapping

    def __len__(self) -> int:
        return len(self.mapping)


@library_class(type({}.keys()))
class Keys(_View):
    def __contains__(self, key: Any) -> bool:
        return key in self.mapping

    def __iter__(self) -> Iterator[Any]:
        yield from self.mapping


@library_class(type({}.values()))
class Values(_View):
    def __iter__(self) -> Iterator[Any]:
        for _, value in entries_of(self.mapping):
            yield value


@library_class(type({}.items()))
class Items(_View):
    def __iter__(self) -> Iterator[Any]:
        yield from entries_of(self.mapping)


@definition(dict.get)
def _get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if _is_table(mapping):
        row = mapping._row_of(hash_of(key), key)
        return default if row < 0 else item_at(mapping.contents, row)
    return mapping[key] if key in mapping else default  # noqa: SIM401


@definition(dict.setdefault)
def _set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if _is_table(mapping):
        code = hash_of(key)
        row = mapping._row_of(code, key)
        if row < 0:
            row = mapping._add(code, key, default)
        return item_at(mapping.contents, row)
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@definition(dict.pop)
def _pop(mapping: Any, key: Any, /, *default: Any) -> Any:
    if _is_table(mapping):
        row = mapping._row_of(hash_of(key), key)
        if row >= 0:
            return mapping._remove(row)
        if default:
            return default[0]
        raise KeyError(key)
    if default and key not in mapping:
        return default[0]
    value = mapping[key]
    del mapping[key]
    return value


@definition()
def pop_end(mapping: Any, is_last: Any, message: str) -> Any:
    table = as_table(mapping)
    row = link(table.links, END, BEFORE) if is_last else link(table.links, END, AFTER)
    if row == END:
        raise KeyError(message)
    return item_at(table.names, row), table._remove(row)


@definition(dict.popitem)
def _pop_item(mapping: Any, /) -> Any:
    return pop_end(mapping, True, "popitem(): dictionary is empty")


def _has_keys(value: object) -> bool:
    return hasattr(value, "keys")


@rule(_has_keys)
def _class_has_keys(value: Value) -> Value:
    if isinstance(value, Held):
        return call(hasattr, value, "keys")
    return Known(guarded_defining_class(nominal_type(value), "keys") is not None)


@definition(dict.update)
def update(mapping: Any, other: Any = (), /, **named: Any) -> None:
    if _is_table(other):
        for key, value in entries_of(other):
            mapping[key] = value
    elif _has_keys(other):
        for key in other.keys():  # noqa: SIM118
            mapping[key] = other[key]
    else:
        for key, value in other:
            mapping[key] = value
    for key in named:
        mapping[key] = named[key]


@definition(dict.clear)
def _clear(mapping: Any, /) -> None:
    if _is_table(mapping):
        mapping.contents.clear()
        mapping._remove_all_keys()
    else:
        for key in list(mapping):
            del mapping[key]


@definition(dict, dict.copy)
def _dict(other: Any = (), /, **named: Any) -> Any:
    result: dict[Any, Any] = {}
    result.update(other, **named)
    return result


@definition()
def merged(a: Any, b: Any) -> Any:
    result = dict(a)
    result.update(b)
    return result


@definition(dict.fromkeys)
def _from_keys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


@definition()
def equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(key in b and (a[key],) == (b[key],) for key in a)


for _name in ("get", "setdefault", "pop", "popitem", "update", "clear", "copy"):
    METHODS[dict, _name] = getattr(dict, _name)
METHODS[dict, "keys"], METHODS[dict, "values"], METHODS[dict, "items"] = Keys, Values, Items


@definition()
def merge_mapping(target: Any, other: Any) -> None:
    """`{**other}`, which unlike `update` takes no sequence of pairs."""
    if not (isinstance(other, dict) or hasattr(other, "keys")):
        raise TypeError("the operand of ** is not a mapping")
    dict.update(target, other)
