"""The built-in functions that make an iterator or advance one. See Note [Kept iterators]."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.control import split
from anfir.library.abstract.examples import mismatch
from anfir.library.abstract.kinds import ITERATORS
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition, rule
from anfir.library.abstract.staging import Raises, call, current, known, refuse_unless, require
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Held,
    Known,
    Number,
    Record,
    Union,
    Value,
    describe,
    is_python_number,
    is_record,
    python_number,
    python_type,
)
from anfir.library.emit.numbers import index_node
from anfir.library.python import dicts
from anfir.library.python.classes import defining_class, real_type
from anfir.library.python.iterables import each, each_of_size
from anfir.library.python.iteration import adapted, in_use, kept, own_iterator
from anfir.library.python.iterators import Cursor, Kept, Numbered, Resumed, in_step
from anfir.library.python.objects import class_of, special_method


def recipe_or_kept(
    maker: object, recipe: Callable[[], Value], stored: Callable[[], Value]
) -> Value:
    """The result of a call of `maker`: `recipe()`, until this call's result is seen to be kept."""
    site = current.stage.site, maker
    if site in current.stage.facts.kept_iterators:
        return stored()
    made = recipe()
    assert isinstance(made, Record)
    return attrs.evolve(made, sites=frozenset([site]))


def _is_users(value: Value) -> bool:
    return class_of(value) not in (None, *LIBRARY_CLASSES)


def begun(*iterables: Value) -> tuple[Value, ...]:
    """An iterator calls `__iter__`, and notes the size of a dict or a set, when it is made."""

    def one(value: Value) -> Value:
        _require_iterable(value)
        if _is_users(value) and (iterator := own_iterator(value)) is not None:
            return adapted(iterator)
        is_set = isinstance(value, Record) and LIBRARY_CLASSES.get(value.form) is set
        if is_set or dicts.may_change_size(value):
            return call(each_of_size, value, call(len, value))
        return value

    return tuple(map(one, in_use(*iterables)))


def _require_iterable(value: Value) -> Value:
    """An iterator fails when it is made, and not at its first item."""
    options = value.options if isinstance(value, Union) else [value]
    if any(isinstance(x, Number) or is_python_number(x) or x == NONE for x in options):
        return (
            split(value, _require_iterable) if isinstance(value, Union) else mismatch(iter, value)
        )
    return NONE


@rule(range)
def _range(first: Value, stop: Value | None = None, step: Value = Known(1), /) -> Value:
    bounds = (Known(0), first, step) if stop is None else (first, stop, step)
    nodes = list(map(index_node, bounds))
    require(ops.not_equal(nodes[2], 0), ValueError, "range() arg 3 must not be zero")
    pairs = zip(bounds, nodes, strict=True)  # an int input stays one, so that it can be pinned
    return Record(range, tuple(x if python_type(x) is int else python_number(n) for x, n in pairs))


@rule(iter, takes_unions=True)
def _iter(iterable: Value, /) -> Value:
    if is_record(iterable, Kept, *ITERATORS):
        return iterable
    if _is_users(iterable) and (iterator := own_iterator(iterable)) is not None:
        return iterator
    (items,) = begun(iterable)
    return recipe_or_kept(iter, lambda: call(each, items), lambda: kept(items))


def _has_length(value: Value) -> bool:
    if isinstance(value, Union):
        return all(map(_has_length, value.options))
    if isinstance(value, Held):
        return hasattr(value.cls, "__len__")
    if _is_users(value) and not is_record(value, tuple):
        return special_method(value, "__len__") is not None
    return not is_record(value, Kept, *ITERATORS)


@rule(zip, takes_unions=True)
def _zip(*iterables: Value, strict: Value = FALSE) -> Value:
    parts = begun(*iterables)
    if known(strict, "`strict`"):
        if not all(map(_has_length, iterables)):
            raise Unsupported("a strict `zip` of this object is not supported", "make a list of it")
        sizes = [index_node(call(len, iterable)) for iterable in iterables]
        for size in sizes[1:]:  # Python would raise only after the common items
            refuse_unless(ops.equal(size, sizes[0]), "the arguments of `zip` differ in length")
    return recipe_or_kept(
        zip, lambda: Record(zip, parts), lambda: call(Resumed, in_step, tuple(map(kept, parts)))
    )


@rule(enumerate, takes_unions=True)
def _enumerate(iterable: Value, start: Value = Known(0)) -> Value:
    (items,), count = begun(iterable), call(operator.index, start)
    return recipe_or_kept(
        enumerate,
        lambda: Record(enumerate, (items, count)),
        lambda: call(Numbered, kept(items), count),
    )


@rule(reversed, takes_unions=True)
def _reversed(sequence: Value, /) -> Value:
    if is_record(sequence, Kept, *ITERATORS):
        raise Raises(TypeError("an iterator is not reversible"))
    options = sequence.options if isinstance(sequence, Union) else [sequence]
    if any(class_of(option) and not is_record(option, tuple) for option in options):
        raise Unsupported("`reversed` of an object is not supported")
    size = call(len, *in_use(sequence))
    return recipe_or_kept(
        reversed,
        lambda: Record(reversed, (sequence, size)),
        lambda: call(_backwards, kept(sequence), size),
    )


@definition()
def _backwards(forwards: Cursor, size: int) -> Cursor:
    return Cursor(forwards.items, size - 1, -1)


@rule(map, takes_unions=True)
def _map(function: Value, first: Value, /, *others: Value) -> Value:
    iterables = begun(first, *others)
    return recipe_or_kept(
        map,
        lambda: call(_mapped, function, *iterables),
        lambda: call(Resumed, _mapped, function, *map(kept, iterables)),
    )


@definition()
def _mapped(function: Any, /, *iterables: Any) -> Iterator[Any]:
    for items in zip(*iterables):  # noqa: B905
        yield function(*items)


@rule(filter, takes_unions=True)
def _filter(function: Value, iterable: Value, /) -> Value:
    (items,) = begun(iterable)
    return recipe_or_kept(
        filter,
        lambda: call(_filtered, function, items),
        lambda: call(Resumed, _filtered, function, kept(items)),
    )


@definition()
def _filtered(function: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


@rule(next, takes_unions=True)
def _next(iterator: Value, default: Value | None = None, /) -> Value:
    if isinstance(iterator, Union):
        return split(iterator, lambda one: _next(one, default))
    if is_record(iterator, *ITERATORS):
        return call(_first, iterator, *([] if default is None else [default]))
    if (method := special_method(iterator, "__next__")) is not None:
        return call(method) if default is None else call(_next_or, adapted(iterator), default)
    if defining_class(real_type(iterator), "__next__"):
        raise Unsupported("`next` of this kind of iterator is not supported")
    raise Raises(TypeError(f"'{describe(iterator)}' object is not an iterator"))


@definition()
def _first(recipe: Iterator[Any], *default: Any) -> Any:
    for item in recipe:
        return item
    if default:
        return default[0]
    raise StopIteration


@definition()
def _next_or(iterator: Kept, default: Any) -> Any:
    is_found, item = iterator.advance()
    return item if is_found else default
