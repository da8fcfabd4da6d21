"""`copy.copy` and `copy.deepcopy`, for the values where no object's own hook has a say."""

import copy
import operator
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import LIBRARY_CLASSES, rule
from anfir.library.abstract.staging import call, current, refuse_unless
from anfir.library.abstract.values import (
    ABSENT,
    Array,
    Cell,
    Growing,
    Known,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    is_named_tuple,
    python_type,
)
from anfir.library.emit import fields, lists
from anfir.library.python import dicts, objects

MAX_PARTS = 64  # each pair of them is compared
_IMMUTABLE = (bool, int, float, complex, str, type(None), np.generic)
_HOOKS = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


def _refusal(value: Value) -> Unsupported:
    cause = f"this copy of {a_or_an(describe(value))} is not supported"
    return Unsupported(cause, "build it part by part")


def _is_immutable(value: Value) -> bool:
    if isinstance(value, Union):
        return all(map(_is_immutable, value.options))
    if value is ABSENT or current.stage.is_function(value):
        return True
    is_member = isinstance(value, Known) and objects.class_of(value) is not None  # of an enum
    return is_member or issubclass(python_type(value), _IMMUTABLE)


def _rebuilt(record: Value, each: Callable[[Value], Value], number: int = 0) -> Value:
    """A new container or object of `each` part. `number` tells it from others made here."""

    def part(item: Value) -> Value:
        if not isinstance(item, Cell):
            return each(item)
        if item.may_be_empty:
            raise _refusal(record)
        return each(fields.read_cell(item, lambda: ABSENT))

    if not isinstance(record, Record):
        raise _refusal(record)
    form = record.form
    if form is list:
        return lists.make_list(list(map(part, record.items)), number)
    if form is dict:
        return dicts.make_dict(dict(zip(record.keys, map(part, record.items), strict=True)), number)
    own = (base for base in form.__mro__ if base not in (object, tuple, SimpleNamespace))
    if form in LIBRARY_CLASSES or any(hook in vars(base) for base in own for hook in _HOOKS):
        raise _refusal(record)
    if form is tuple or is_named_tuple(form):
        return Record(form, tuple(map(part, record.items)))
    if objects.class_of(record) is None:
        raise _refusal(record)
    parts = dict(zip(record.keys, map(part, record.items), strict=True))
    return fields.make_record(form, parts, (current.stage.site, form, number))


def _require_distinct(a: Value, b: Value) -> None:
    """Python would give one copy for both."""
    if isinstance(a, Array) and isinstance(b, Array):
        is_same = ops.overlaps(a.node, b.node)
    elif Growing in (type(a), type(b)) and getattr(a, "site", None) != getattr(b, "site", None):
        return  # a list that changes has one site wherever it is seen
    else:
        is_same = number_node(call(operator.is_, a, b))
    refuse_unless(ops.invert(is_same), "`deepcopy` of parts that share memory is not supported")


@rule(copy.deepcopy)
def _deep_copy(whole: Value, /) -> Value:
    seen: list[Value] = []
    copies: dict[int, Value] = {}

    def copied(value: Value) -> Value:
        if _is_immutable(value):
            return value
        if issubclass(python_type(value), tuple):
            return _rebuilt(value, copied)
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Union) or len(seen) == MAX_PARTS:
            raise _refusal(whole)
        for earlier in seen:
            if python_type(earlier) is python_type(value):
                _require_distinct(earlier, value)
        seen.append(value)
        if python_type(value) is np.ndarray:
            result = call(np.copy, value)
        elif isinstance(value, Growing):
            if not _is_immutable(current.stage.facts.item_kind(value.site)):
                raise _refusal(value)
            result = call(list, value)
        else:
            result = _rebuilt(value, copied, len(seen))
        return copies.setdefault(id(value), result)

    return copied(whole)


@rule(copy.copy)
def _copy(value: Value, /) -> Value:
    if (kind := python_type(value)) in (list, dict, dicts.Table):
        return call(list if kind is list else dict, value)
    if kind is np.ndarray:
        return call(np.copy, value)
    return value if kind is tuple or _is_immutable(value) else _rebuilt(value, lambda part: part)
