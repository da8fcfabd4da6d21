"""`itertools`, as generators.

What Python checks or copies when the iterator is made is done in a plain function, which then
returns the generator.
"""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from anfir.errors import Unsupported
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    NONE,
    Known,
    Value,
    describe,
    is_numeric,
    is_record,
    python_type,
)
from anfir.library.python.iteration import kept
from anfir.library.python.iterator_builtins import begun, recipe_or_kept
from anfir.library.python.iterators import Count, Cycle, Kept, Resumed

_ARITY = "the length of the tuples"


@definition()
def _at_least(least: int, number: Any, message: str) -> int:
    if operator.index(number) < least:
        raise ValueError(message)
    return operator.index(number)


@rule(itertools.count)
def _count(start: Value = Known(0), step: Value = Known(1)) -> Value:
    if python_type(start) is bool or not (is_numeric(start) and is_numeric(step)):
        raise Unsupported(f"counting from {describe(start)} by {describe(step)} is not supported")
    return recipe_or_kept(
        itertools.count, lambda: call(_counted, start, step), lambda: call(Count, start, step)
    )


@definition()
def _counted(start: Any, step: Any) -> Iterator[Any]:
    while True:
        following = start + step
        yield start
        start = following


@rule(itertools.repeat, takes_unions=True)
def _repeat(object: Value, times: Value | None = None) -> Value:
    trips = NONE if times is None else call(range, times)
    return recipe_or_kept(
        itertools.repeat,
        lambda: call(_repeated, object, trips),
        lambda: call(Resumed, _repeated, object, NONE if times is None else kept(trips)),
    )


@definition()
def _repeated(item: Any, trips: Iterable[int] | None) -> Iterator[Any]:
    if trips is None:
        while True:
            yield item
    else:
        for _ in trips:
            yield item


@rule(itertools.cycle, takes_unions=True)
def _cycle(iterable: Value, /) -> Value:
    (items,) = begun(iterable)
    return recipe_or_kept(
        itertools.cycle, lambda: call(_cycled, items), lambda: call(Cycle, kept(items))
    )


@definition()
def _cycled(items: Iterable[Any], /) -> Iterator[Any]:
    seen = []
    for item in items:
        seen.append(item)
        yield item
    while seen:
        yield from seen


@definition(itertools.chain)
def _chain(*parts: Iterable[Any]) -> Iterator[Any]:
    return _flattened(parts)


@definition(itertools.chain.from_iterable)
def _flattened(parts: Iterable[Iterable[Any]], /) -> Iterator[Any]:
    for part in parts:
        yield from part


@definition(itertools.islice)
def _islice(items: Iterable[Any], first: Any, /, *others: Any) -> Iterator[Any]:
    key = slice(first, *others)
    start, stop = _bound(key.start, 0, 0), _bound(key.stop, 0, None)
    return _sliced(items, start, stop, _bound(key.step, 1, 1))


@definition()
def _bound(given: Any, least: int, default: int | None) -> Any:
    message = "an argument of islice() is not an integer in the range that it allows"
    if given is None:
        return default
    if not hasattr(given, "__index__"):
        raise ValueError(message)
    return _at_least(least, given, message)


@definition()
def _sliced(items: Iterable[Any], start: int, stop: int | None, step: int) -> Iterator[Any]:
    """It takes as many items as Python does, which shows if making them has effects."""
    position = 0
    if stop is None or max(start, stop) > 0:
        for item in items:
            is_inside = position >= start and (stop is None or position < stop)
            if is_inside and (position - start) % step == 0:
                yield item
            position += 1
            if stop is not None and position >= max(start, stop):
                return


@definition(itertools.accumulate)
def _accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    combine = operator.add if func is None else func
    held = None
    if initial is not None:
        held = (initial,)
        yield initial
    for item in iterable:
        held = (item if held is None else combine(held[0], item),)
        yield held[0]


@definition(itertools.pairwise)
def _pairwise(items: Iterable[Any], /) -> Iterator[Any]:
    held = None
    for item in items:
        if held is not None:
            yield held[0], item
        held = (item,)


@definition(itertools.takewhile)
def _takewhile(holds: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if not holds(item):
            return
        yield item


@definition(itertools.dropwhile)
def _dropwhile(holds: Any, items: Iterable[Any], /) -> Iterator[Any]:
    has_begun = False
    for item in items:
        if has_begun or not holds(item):
            has_begun = True
            yield item


@definition(itertools.filterfalse)
def _filterfalse(holds: Any, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if not (item if holds is None else holds(item)):
            yield item


@definition(itertools.starmap)
def _starmap(function: Any, rows: Iterable[Any], /) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


@definition(itertools.compress)
def _compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    for item, is_chosen in zip(data, selectors):  # noqa: B905
        if is_chosen:
            yield item


@rule(itertools.zip_longest, takes_unions=True)
def _zip_longest(*columns: Value, fillvalue: Value = NONE) -> Value:
    return call(_padded, tuple(map(kept, columns)), fillvalue)


@definition()
def _padded(sources: tuple[Kept, ...], fill: Any) -> Iterator[Any]:
    are_open = (True,) * len(sources)
    while sources:
        are_open, row = _padded_row(sources, are_open, fill)
        if not any(are_open):
            return
        yield row


@definition()
def _padded_row(sources: tuple[Kept, ...], are_open: tuple[bool, ...], fill: Any) -> Any:
    """Which sources gave an item, and the row. One that has run out is not asked again."""
    if not sources:
        return (), ()
    is_found, item = sources[0].advance() if are_open[0] else (False, fill)
    others_found, others = _padded_row(sources[1:], are_open[1:], fill)
    return (is_found, *others_found), (item if is_found else fill, *others)


def _pool(items: Iterable[Any]) -> Any:
    """The items as they are now, by position."""
    return list(items)


@rule(_pool)
def _copy_unless_immutable(items: Value) -> Value:
    return items if is_record(items, range) else call(list, items)


@definition(itertools.product)
def _product(*iterables: Iterable[Any], repeat: int = 1) -> Iterator[Any]:
    times = _at_least(0, fixed(repeat, _ARITY), "repeat argument cannot be negative")
    return _crossed(_pools(iterables if times else ()) * times)


@definition()
def _pools(iterables: tuple[Any, ...]) -> tuple[Any, ...]:
    return (_pool(iterables[0]), *_pools(iterables[1:])) if iterables else ()


@definition()
def _crossed(pools: tuple[Any, ...], chosen: tuple[Any, ...] = ()) -> Iterator[Any]:
    if pools:
        for item in pools[0]:
            yield from _crossed(pools[1:], (*chosen, item))
    else:
        yield chosen


@definition()
def _arity(r: int) -> int:
    return _at_least(0, fixed(r, _ARITY), "r must be non-negative")


@definition(itertools.combinations)
def _combinations(iterable: Iterable[Any], r: int) -> Iterator[Any]:
    return _ascending(_pool(iterable), _arity(r), 0, 1, ())


@definition(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Iterable[Any], r: int) -> Iterator[Any]:
    return _ascending(_pool(iterable), _arity(r), 0, 0, ())


@definition()
def _ascending(pool: Any, wanted: int, start: int, gap: int, chosen: Any) -> Iterator[Any]:
    if wanted:
        for k in range(start, len(pool) - gap * (wanted - 1)):
            yield from _ascending(pool, wanted - 1, k + gap, gap, (*chosen, pool[k]))
    else:
        yield chosen


@definition(itertools.permutations)
def _permutations(iterable: Iterable[Any], r: int | None = None) -> Iterator[Any]:
    pool = _pool(iterable)
    return _arranged(pool, _arity(len(pool) if r is None else r), (), ())


@definition()
def _arranged(pool: Any, wanted: int, taken: tuple[int, ...], chosen: Any) -> Iterator[Any]:
    if not wanted:
        yield chosen
    elif len(taken) + wanted <= len(pool):
        for k in range(len(pool)):
            if k not in taken:
                yield from _arranged(pool, wanted - 1, (*taken, k), (*chosen, pool[k]))
