"""`heapq`. The comparisons and swaps are CPython's, so ties end up where they do there."""

import heapq
import operator
from collections.abc import Iterable
from typing import Any

from anfir.library.abstract.registry import definition
from anfir.library.emit.lists import drop_last
from anfir.library.python.iterables import is_iterator


@definition()
def _require_list(heap: object) -> None:
    if not isinstance(heap, list):
        raise TypeError("heap argument must be a list")


@definition()
def _rise(heap: list[Any], place: int, top: int, goes_above: Any) -> None:
    item = heap[place]
    while place > top:
        above = (place - 1) >> 1
        parent = heap[above]
        if not goes_above(item, parent):
            break
        heap[above], heap[place] = item, parent
        place = above


@definition()
def _settle(heap: list[Any], top: int, goes_above: Any) -> None:
    """The item at `top` drops all the way to a leaf, and then rises to its place."""
    place, size, item = top, len(heap), heap[top]
    while place < size >> 1:
        below = 2 * place + 1
        if below + 1 < size:
            below += not goes_above(heap[below], heap[below + 1])
        heap[place], heap[below] = heap[below], item
        place = below
    _rise(heap, place, top, goes_above)


@definition()
def _arrange(heap: list[Any], goes_above: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, top, goes_above)


@definition()
def _replace_top(heap: list[Any], item: Any, goes_above: Any) -> Any:
    first, heap[0] = heap[0], item
    _settle(heap, 0, goes_above)
    return first


@definition()
def _is_greater(a: Any, b: Any) -> Any:
    """Items need only have `<`."""
    return b < a


@definition(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    _require_list(heap)
    _arrange(heap, operator.lt)


@definition(heapq.heappush)
def _heappush(heap: list[Any], item: Any, /) -> None:
    _require_list(heap)
    heap.append(item)
    _rise(heap, len(heap) - 1, 0, operator.lt)


@definition()
def _require_items(heap: list[Any]) -> None:
    _require_list(heap)
    if len(heap) == 0:
        raise IndexError("index out of range")


@definition(heapq.heappop)
def _heappop(heap: list[Any], /) -> Any:
    _require_items(heap)
    last = heap[-1]
    drop_last(heap)
    return _replace_top(heap, last, operator.lt) if len(heap) else last


@definition(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any, /) -> Any:
    _require_items(heap)
    return _replace_top(heap, item, operator.lt)


@definition(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any, /) -> Any:
    _require_list(heap)
    return _replace_top(heap, item, operator.lt) if len(heap) and heap[0] < item else item


@definition()
def _best(count: int, iterable: Any, key: Any, is_worse: Any, reverse: bool) -> list[Any]:
    """A heap holds the best so far, with the worst of them on top. Of equals, the first wins."""
    if count != 1 and not is_iterator(iterable) and count >= len(iterable):
        return sorted(iterable, key=key, reverse=reverse)[:count]
    heap: list[Any] = []
    entered: list[Any] = []
    if operator.index(count) > 0:
        for item in iterable:
            score = item if key is None else key(item)
            if len(heap) < count or is_worse(heap[0][0], score):
                entry = score, -len(entered) if reverse else len(entered)
                entered.append(item)
                if len(heap) == count:
                    _replace_top(heap, entry, is_worse)
                else:
                    heap.append(entry)
                    if len(heap) == count:
                        _arrange(heap, is_worse)
    if len(heap) < count:
        _arrange(heap, is_worse)
    return [entered[abs(entry[1])] for entry in sorted(heap, reverse=reverse)]


@definition(heapq.nsmallest)
def _nsmallest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return _best(n, iterable, key, _is_greater, False)


@definition(heapq.nlargest)
def _nlargest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return _best(n, iterable, key, operator.lt, True)
