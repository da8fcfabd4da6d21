"""The built-in functions that consume or wrap an iterable."""

import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from anfir.library.abstract.kinds import ITERATORS
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.values import Known, Value, is_record
from anfir.library.python.objects import special_method


class _NotGiven:
    pass


@definition(any)
def _any(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@definition(all)
def _all(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@definition()
def _extreme(beats: Any, items: Any, key: Any, default: Any) -> Any:
    best = None
    for item in items:
        score = item if key is None else key(item)
        if best is None or beats(score, best[0]):
            best = score, item
    if best is not None:
        return best[1]
    if default is _NotGiven:
        raise ValueError("min() or max() of an empty iterable")
    return default


@definition(min)
def _min(first: Any, /, *others: Any, key: Any = None, default: Any = _NotGiven) -> Any:
    return _extreme(operator.lt, _candidates(first, others, default), key, default)


@definition(max)
def _max(first: Any, /, *others: Any, key: Any = None, default: Any = _NotGiven) -> Any:
    return _extreme(operator.gt, _candidates(first, others, default), key, default)


@definition()
def _candidates(first: Any, others: tuple[Any, ...], default: Any) -> Any:
    if others and default is not _NotGiven:
        raise TypeError("min() or max() of several arguments takes no default")
    return (first, *others) if others else first


@definition()
def each(items: Iterable[Any]) -> Iterator[Any]:
    yield from items


@definition()
def each_of_size(items: Collection[Any], size: int) -> Iterator[Any]:
    if len(items) != size:
        raise RuntimeError("dictionary or set changed size during iteration")
    yield from items


def is_iterator(value: object) -> bool:
    return isinstance(value, Iterator)


def is_an_iterator(value: Value) -> bool:
    return is_record(value, *ITERATORS) or special_method(value, "__next__") is not None


@rule(is_iterator)
def _is_iterator(value: Value) -> Value:
    return Known(is_an_iterator(value))


@definition()
def numbered(items: Iterable[Any], count: int) -> Iterator[Any]:
    for item in items:
        yield count, item
        count += 1


@definition()
def zipped(before: Any, stream: Iterable[Any], after: Any) -> Iterator[Any]:
    """`zip` with one generator, between tuples of sequences. It asks no more of it than Python."""
    k = 0
    if all(len(sequence) > 0 for sequence in before):
        for item in stream:
            if any(k >= len(sequence) for sequence in after):
                return
            yield (
                *[sequence[k] for sequence in before],
                item,
                *[sequence[k] for sequence in after],
            )
            k += 1
            if any(k >= len(sequence) for sequence in before):
                return
