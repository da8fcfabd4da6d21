"""`functools.reduce`, and the functions of `operator` that have no symbol."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from anfir.library.abstract.examples import ask
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Value, python_number, python_type
from anfir.library.emit.numbers import index_node


class _NotGiven:
    pass


@definition(functools.reduce)
def _reduce(function: Any, items: Iterable[Any], initial: Any = _NotGiven, /) -> Any:
    held = None if initial is _NotGiven else (initial,)
    for item in items:
        held = (item if held is None else function(held[0], item),)
    if held is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return held[0]


@rule(operator.index)
def _index(number: Value, /) -> Value:
    if python_type(number) is np.bool_:  # older releases of NumPy allow it
        ask(operator.index, np.True_)
        return call(int, number)
    return python_number(index_node(number))


@definition(operator.concat)
def _concat(a: Any, b: Any, /) -> Any:
    is_alike = isinstance(a, (list, tuple, str)) and isinstance(b, type(a))
    refuse_if(not is_alike, "`concat` needs two lists, two tuples or two strings")
    return a + b


@definition()
def _getter(get: Any, first: Any, others: tuple[Any, ...]) -> Any:
    if not others:
        return lambda whole, /: get(whole, first)
    return lambda whole, /: _each(get, whole, (first, *others))


@definition()
def _each(get: Any, whole: Any, keys: tuple[Any, ...]) -> tuple[Any, ...]:
    return (get(whole, keys[0]), *_each(get, whole, keys[1:])) if keys else ()


@definition(operator.itemgetter)
def _itemgetter(key: Any, /, *others: Any) -> Any:
    return _getter(operator.getitem, key, others)


@definition(operator.attrgetter)
def _attrgetter(path: str, /, *others: str) -> Any:
    return _getter(_follow, path, others)


@definition()
def _follow(owner: Any, path: str) -> Any:
    name, dot, rest = path.partition(".")
    return _follow(getattr(owner, name), rest) if dot else getattr(owner, name)


@definition(operator.methodcaller)
def _methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda owner, /: getattr(owner, name)(*args, **kwargs)
