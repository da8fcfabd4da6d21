"""Tuples, lists and ranges: items, slices, unpacking, joining and comparing."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.control import branch, loop
from anfir.library.abstract.examples import ask, mismatch
from anfir.library.abstract.kinds import is_draft, number_node
from anfir.library.abstract.registry import LIBRARY_CLASSES, METHODS, definition, rule
from anfir.library.abstract.staging import Raises, call, current, known, refuse_unless, require
from anfir.library.abstract.values import (
    NONE,
    TRUE,
    Array,
    Growing,
    Known,
    Record,
    Value,
    describe,
    is_list,
    is_numeric,
    is_record,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import lists, slices
from anfir.library.emit.numbers import index_node
from anfir.library.emit.python_calls import python_call
from anfir.library.python import dicts, list_methods
from anfir.library.python.comparisons import (
    EQUALITY,
    ORDERING,
    may_hold_nan,
    only_python_sees_into,
)
from anfir.library.python.identity import same_object
from anfir.library.python.iteration import (
    Counted,
    Items,
    Streamed,
    counted,
    drained,
    items_of,
    leading_items,
    stream_or_items,
)
from anfir.library.python.objects import class_of, special_method

MAX_FIXED_LENGTH = 64  # a list that is repeated past this length is kept as rows


def _fixed(items: Items) -> Sequence[Value] | None:
    """The items, if their number is known now."""
    if not isinstance(items, Counted):
        return items
    length = ops.constant_or(items.length())
    if length is None or length > MAX_FIXED_LENGTH:
        return None
    return [items.item(ops.constant(i)) for i in range(length)]


def _collect(count: Node, item: Callable[[Node], Value]) -> Value:
    rows = lists.growing(lists.make_list([]))

    def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        lists.append(rows, item(i))
        return ops.constant(True), carried

    loop(count, [], trip)
    return rows


@rule(list)
def _list(iterable: Value = Record(tuple, ()), /) -> Value:
    found = stream_or_items(iterable)
    if isinstance(found, Streamed):
        return call(drained, found.generator)
    if (fixed := _fixed(found)) is not None:
        return lists.make_list(fixed)
    items = counted(found)
    return _collect(items.length(), items.item)


@rule(tuple)
def _tuple(iterable: Value = Record(tuple, ()), /) -> Value:
    lists.require_fixed_length(iterable)
    if isinstance(items := stream_or_items(iterable), Streamed):
        return _tuple(call(drained, items.generator))
    if (fixed := _fixed(items)) is not None:
        return tuple_of(fixed)
    cause = "a tuple whose length is only known at run time is not supported"
    source = counted(items)
    if width := slices.evident_length(length := source.length()):
        refuse_unless(
            ops.equal(length, width), f"{cause}, and this one has fewer than {width} items"
        )
        return tuple_of(source.item(ops.constant(i)) for i in range(width))
    if isinstance(iterable, Growing):
        current.stage.facts.restart_with_fixed_length(iterable.site)
    current.stage.facts.restart_with_expanded_loop()
    raise Unsupported(cause)


@rule(len)
def _len(value: Value, /) -> Value:
    if (method := special_method(value, "__len__")) is not None:
        return call(_checked_length, call(method))
    if isinstance(value, Record) and value.form is dict:
        return dicts.length(value)
    if length := METHODS.get((python_type(value), "__len__")):
        return call(length, value)
    if isinstance(value, Known) and is_constant(value):
        return Known(ask(len, value.value))
    if only_python_sees_into(value):
        return python_call(len, [value], like=0)
    is_sized = is_list(value) or is_record(value, tuple, range)
    if not (is_sized or (isinstance(value, Array) and value.ndim)):
        mismatch(len, value)
    return python_number(counted(items_of(value)).length())


@definition()
def _checked_length(result: Any) -> int:
    length = operator.index(result)
    if length < 0:
        raise ValueError("__len__() should return >= 0")
    return length


def _position(sequence: Value, key: Value, verb: str) -> Node:
    if isinstance(key, Record) and class_of(key) and special_method(key, "__index__") is None:
        name = python_type(sequence).__name__
        raise Raises(TypeError(f"{name} indices must be integers or slices, not {describe(key)}"))
    message = f"{python_type(sequence).__name__} {verb}index out of range"
    return slices.position(index_node(key), counted(items_of(sequence)).length(), message)


def get_item(sequence: Value, key: Value) -> Value:
    items = items_of(sequence)
    if not (isinstance(key, Record) and key.form is slice):
        return counted(items).item(_position(sequence, key, ""))
    if is_record(sequence, range):
        return call(_sliced_range, sequence, key)
    is_tuple = is_record(sequence, tuple)
    if not isinstance(items, Counted) and (is_tuple or all(type(x) is Known for x in key.items)):
        bounds = slice(*(known(bound, "the bounds of a tuple's slice") for bound in key.items))
        chosen = ask(operator.getitem, items, bounds)
        return tuple_of(chosen) if is_tuple else lists.make_list(chosen)
    source = counted(items)
    start, count, step = slices.span(key, source.length())
    return _collect(count, lambda i: source.item(ops.add(start, ops.multiply(i, step))))


def set_item(sequence: Value, key: Value, item: Value) -> Value:
    if is_record(key, slice):
        return call(list_methods.assign_slice, sequence, key, item)
    if isinstance(sequence, Record) and is_draft(sequence) and isinstance(key, Known):
        items = list(sequence.items)
        items[_position(sequence, key, "assignment ").value] = item
        sequence.items = tuple(items)
        return NONE
    if (
        isinstance(sequence, Record)
        and isinstance(key, Known)
        and isinstance(item, Array)
        and sequence.items[_position(sequence, key, "assignment ").value] == item
    ):
        return NONE  # as after `arrays[k] += x`
    rows = lists.growing(sequence)
    return lists.write(rows, _position(rows, key, "assignment "), item)


def unpack(iterable: Value, count: int, star: int | None) -> Value:
    """The values for `count` targets, of which the one at `star` takes a list."""
    items = leading_items(iterable, count + 1) if star is None else items_of(iterable)
    source, needed = counted(items), count - (star is not None)
    length = source.length()
    expected = f"expected {'' if star is None else 'at least '}{needed}"
    message = f"not enough values to unpack ({expected}, got {{}})"
    require(ops.greater_equal(length, needed), ValueError, message, length)
    if star is None:
        message = f"too many values to unpack ({expected})"
        require(ops.less_equal(length, needed), ValueError, message)
        return tuple_of(source.item(ops.constant(i)) for i in range(count))
    head = [source.item(ops.constant(i)) for i in range(star)]
    if isinstance(items, Counted):
        middle = _collect(ops.subtract(length, needed), lambda i: source.item(ops.add(i, star)))
    else:
        middle = lists.make_list(items[star : len(items) - needed + star])
    tail = [source.item(ops.subtract(length, needed - i)) for i in range(star, needed)]
    return tuple_of([*head, middle, *tail])


def is_sequence(value: Value) -> bool:
    return is_list(value) or is_record(value, tuple)


def as_built_in(value: Value) -> Value:
    """The operators of `tuple` see a named tuple's items, whatever methods its class has."""
    return tuple_of(value.items) if isinstance(value, Record) and is_record(value, tuple) else value


def binary(operation: Callable[..., Any], a: Value, b: Value) -> Value | None:
    """None if the operation is not one that sequences define."""
    a, b = as_built_in(a), as_built_in(b)
    if operation is operator.mul and is_sequence(a) != is_sequence(b):
        sequence, times = (a, b) if is_sequence(a) else (b, a)
        return _repeated(sequence, times) if is_numeric(times) else None
    if not (is_sequence(a) and is_sequence(b) and is_list(a) == is_list(b)):
        return None
    if operation is operator.add:
        if isinstance(a, Record) and isinstance(b, Record):
            return _like(a, a.items + b.items)
        return call(_joined, a, b)
    if operation in EQUALITY:
        same = _equal_records(a, b) if is_record(a, tuple) else call(_equal_lists, a, b)
        return same if operation is operator.eq else call(operator.not_, same)
    return call(_ordered, operation, a, b) if operation in ORDERING else None


def _like(model: Record, items: Sequence[Value]) -> Value:
    return tuple_of(items) if is_record(model, tuple) else lists.make_list(items)


def _repeated(sequence: Value, times: Value) -> Value:
    count = index_node(times)
    if isinstance(sequence, Record):
        fixed = ops.constant_or(count)
        if is_record(sequence, tuple):
            fixed = known(times, "the length of a tuple")
        if is_record(sequence, tuple) or (fixed is not None and fixed <= MAX_FIXED_LENGTH):
            return _like(sequence, sequence.items * fixed)
    return call(_tiled, sequence, times)


def _equal_records(a: Any, b: Any) -> Value:
    return call(_equal_items, a, b) if len(a.items) == len(b.items) else Known(False)


@definition()
def _equal_items(a: Sequence[Any], b: Sequence[Any]) -> bool:
    for x, y in zip(a, b):  # noqa: B905, SIM110
        if not _same_item(x, y):
            return False
    return True


@definition()
def _equal_lists(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and _equal_items(a, b)


def _same_item(a: object, b: object) -> bool:
    """How containers compare their items."""
    return a is b or a == b


@rule(_same_item)
def _compare_items(a: Value, b: Value) -> Value:
    if np.ndarray in (python_type(a), python_type(b)):
        raise Unsupported("comparing containers of arrays is not supported")
    if issubclass(python_type(a), float | complex | np.inexact):
        # A number has no identity here, which matters just where it does not equal itself.
        if python_type(a) is python_type(b):
            both = ops.bitwise_and(may_hold_nan(a), may_hold_nan(b))
            refuse_unless(ops.invert(both), "looking for NaN in a container is not supported")
    elif not is_numeric(a) and (is_same := same_object(a, b)) is not None:
        return branch(number_node(is_same), lambda: TRUE, lambda: _equal(a, b))
    elif class_of(a) not in (None, *LIBRARY_CLASSES) and not is_record(a, tuple):
        raise Unsupported("looking for an object in a container is not supported")
    return _equal(a, b)


def _equal(a: Value, b: Value) -> Value:
    return call(bool, call(operator.eq, a, b))


@definition()
def contains(items: Iterable[Any], wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if _same_item(item, wanted):
            return True
    return False


@definition()
def _ordered(compare: Any, a: Sequence[Any], b: Sequence[Any]) -> Any:
    for x, y in zip(a, b):  # noqa: B905
        if not _same_item(x, y):
            return compare(x, y)
    return compare(len(a), len(b))


@definition()
def in_range(numbers: range, wanted: Any) -> bool:
    steps, rest = divmod(wanted - numbers.start, numbers.step)
    return bool(rest == 0 and 0 <= steps < len(numbers))


@definition()
def _sliced_range(numbers: range, key: slice) -> range:
    start, stop, step = key.indices(len(numbers))
    first, stride = numbers.start, numbers.step
    return range(first + start * stride, first + stop * stride, step * stride)


@definition()
def _joined(a: list[Any], b: list[Any]) -> list[Any]:
    result = list(a)
    for item in b:
        result.append(item)
    return result


@definition()
def _tiled(items: list[Any], times: int) -> list[Any]:
    if len(items) * float(times) > 2.0**36:  # rather than fill all memory on the way there
        raise MemoryError
    result = []
    for _ in range(times):
        for item in items:
            result.append(item)
    return result
