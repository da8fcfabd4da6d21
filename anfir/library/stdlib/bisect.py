"""`bisect`. The probes are Python's, so the answer is too when the items are not sorted."""

import bisect
import operator
from typing import Any

from anfir.library.abstract.registry import definition


@definition()
def _search(items: Any, wanted: Any, lo: int, hi: int | None, key: Any, after: bool) -> int:
    low, high = operator.index(lo), -1 if hi is None else operator.index(hi)
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high == -1:
        high = len(items)
    while low < high:
        middle = (low + high) // 2
        probe = items[middle] if key is None else key(items[middle])
        if (not wanted < probe) if after else probe < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@definition(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, False)


@definition(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, True)


@definition(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    position = _search(a, x if key is None else key(x), lo, hi, key, False)
    a.insert(position, x)


@definition(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    position = _search(a, x if key is None else key(x), lo, hi, key, True)
    a.insert(position, x)
