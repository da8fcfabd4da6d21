"""Dicts.

A dict whose keys are all constants is a record. Any other is a table: Python hashes the
keys, and the keys and values themselves stay in native lists, with their gradients.
"""

import functools
import operator
from collections.abc import Hashable, Iterator, Mapping, MappingView
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask
from anfir.library.abstract.limits import refuse_if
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
from anfir.library.python.comparisons import holds_nan, may_hold_nan, nan_refusal


def _new_index() -> dict[Any, int]:
    return {}


def _row_of(index: dict[Any, int], key: Any) -> int:
    return index.get(key, -1)


def _claim_row(index: dict[Any, int], key: Any, free: int) -> int:
    return index.setdefault(key, free)


def _forget(index: dict[Any, int], key: Any) -> int:
    return index.pop(key)


def _size(index: dict[Any, int]) -> int:
    return len(index)


def _rows(index: dict[Any, int]) -> Any:
    return np.array(list(index.values()), np.int64)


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


def _require_no_nan(keys: Any) -> None:
    if holds_nan(keys):
        raise nan_refusal()


def calls_python(function: Any, like: Any, takes_key: bool = False) -> None:
    """With `takes_key`, the arguments begin with the keys so far and the one to look for."""

    def call_it(*args: Value) -> Value:
        if takes_key:
            check = functools.partial(python_call, _require_no_nan, args[:1], like=None)
            branch(may_hold_nan(args[1]), check, lambda: NONE)
        return python_call(function, list(map(as_key, args)), like=like)

    rule(function, takes_unions=True)(call_it)


for _function in (_row_of, _claim_row, _forget):
    calls_python(_function, like=0, takes_key=True)
calls_python(_size, like=0)
calls_python(_new_index, like={})
calls_python(_rows, like=np.arange(1))


@library_class(dict)
class Table:
    def __init__(self) -> None:
        self.index = _new_index()
        self.names: list[Any] = []
        self.contents: list[Any] = []

    def __len__(self) -> int:
        return _size(self.index)

    def __contains__(self, key: Any) -> bool:
        return _row_of(self.index, key) >= 0

    def __getitem__(self, key: Any) -> Any:
        row = _row_of(self.index, key)
        if row < 0:
            raise KeyError(key)
        return self.contents[row]

    def __setitem__(self, key: Any, value: Any) -> None:
        row = _claim_row(self.index, key, len(self.names))
        if row < len(self.names):
            self.contents[row] = value
        else:
            self.names.append(key)
            self.contents.append(value)

    def __delitem__(self, key: Any) -> None:
        _forget(self.index, key)

    def __iter__(self) -> Iterator[Any]:
        rows, added = _rows(self.index), len(self.names)
        for row in rows:
            yield self.names[row]
            if _size(self.index) != len(rows):
                raise RuntimeError("dictionary changed size during iteration")
            refuse_if(len(self.names) != added, "the keys of this dict changed during the loop")

    @staticmethod
    def rebuild(index: dict[Any, int], names: list[Any], contents: list[Any]) -> Any:
        return {names[row]: contents[row] for row in index.values()}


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
        call(operator.setitem, table, key, value)
    table.handle = handle
    return table


def make_dict(parts: Mapping[Hashable, Value], part: Hashable = None) -> Value:
    return dict_at((current.stage.site, part), parts)


def constant_key(key: Value) -> list[Hashable]:
    """The key in a list, if it is known now; or else an empty list."""
    if is_record(key, tuple):
        assert isinstance(key, Record)
        parts = list(map(constant_key, key.items))
        is_plain = all(guarded_defining_class(key.form, x) is tuple for x in ("__hash__", "__eq__"))
        is_fixed = is_plain and all(parts)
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
    position = python_call(_position_among, [record.detail, key], like=0)
    return call(
        operator.getitem, tuple_of(get_item(record, lift(k)) for k in record.keys), position
    )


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
        for key in self.mapping:
            yield self.mapping[key]


@library_class(type({}.items()))
class Items(_View):
    def __iter__(self) -> Iterator[Any]:
        for key in self.mapping:
            yield key, self.mapping[key]


@definition(dict.get)
def _get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


@definition(dict.setdefault)
def _set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@definition(dict.pop)
def _pop(mapping: Any, key: Any, /, *default: Any) -> Any:
    if default and key not in mapping:
        return default[0]
    value = mapping[key]
    del mapping[key]
    return value


def _has_keys(value: object) -> bool:
    return hasattr(value, "keys")


@rule(_has_keys)
def _class_has_keys(value: Value) -> Value:
    return Known(guarded_defining_class(nominal_type(value), "keys") is not None)


@definition(dict.update)
def update(mapping: Any, other: Any = (), /, **named: Any) -> None:
    if _has_keys(other):
        for key in other.keys():  # noqa: SIM118
            mapping[key] = other[key]
    else:
        for key, value in other:
            mapping[key] = value
    for key in named:
        mapping[key] = named[key]


@definition(dict.clear)
def _clear(mapping: Any, /) -> None:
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


for _name in ("get", "setdefault", "pop", "update", "clear", "copy"):
    METHODS[dict, _name] = getattr(dict, _name)
METHODS[dict, "keys"], METHODS[dict, "values"], METHODS[dict, "items"] = Keys, Values, Items


@definition()
def merge_mapping(target: Any, other: Any) -> None:
    """`{**other}`, which unlike `update` takes no sequence of pairs."""
    if not (isinstance(other, dict) or hasattr(other, "keys")):
        raise TypeError("the operand of ** is not a mapping")
    dict.update(target, other)
