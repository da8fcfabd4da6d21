"""The methods of lists and tuples, and sorting."""

from collections.abc import Iterable, Set
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.staging import current, refuse_unless
from anfir.library.abstract.values import FALSE, NONE, TRUE, Growing, Known, Number, Value
from anfir.library.emit.lists import drop_last, growing
from anfir.library.emit.numbers import index_node
from anfir.library.python.classes import nominal_type
from anfir.library.python.comparisons import may_hold_nan
from anfir.library.python.iterables import is_iterator

_MOST_MERGED = 256  # NumPy sorts more numbers than this


@definition(list.extend)
def _extend(items: list[Any], more: Iterable[Any], /) -> None:
    for item in more if is_iterator(more) else list(more):  # it may be `items` itself
        items.append(item)


def _moved(items: list[Any], source: int, target: int) -> bool:
    """Moves an item to another position in one step, if that can be done here."""
    return False


@rule(_moved)
def _move(items: Value, source: Value, target: Value) -> Value:
    if not isinstance(items, Growing) or current.stage.serves_derivative:
        return FALSE
    ops.rows_move(growing(items).node, index_node(source), index_node(target))
    return TRUE


@definition(list.pop)
def pop(items: list[Any], position: int = -1, /) -> Any:
    if not -len(items) <= position < len(items):
        raise IndexError("pop index out of range")
    item = items[position]
    if position != -1 and not _moved(items, position % len(items), len(items) - 1):
        for k in range(position % len(items) + 1, len(items)):
            items[k - 1] = items[k]
    drop_last(items)
    return item


@definition(list.insert)
def _insert(items: list[Any], position: int, item: Any, /) -> None:
    position = max(position + len(items), 0) if position < 0 else min(position, len(items))
    items.append(item)
    if not _moved(items, len(items) - 1, position):
        for k in range(len(items) - 1, position, -1):
            items[k] = items[k - 1]
        items[position] = item


@definition(list.clear)
def _clear(items: list[Any], /) -> None:
    while items:
        drop_last(items)


@definition()
def refill(items: list[Any], contents: list[Any]) -> None:
    items.clear()
    items.extend(contents)


@definition()
def assign_slice(items: list[Any], key: slice, values: Iterable[Any]) -> None:
    new = list(values)
    start, stop, step = key.indices(len(items))
    if len(range(start, stop, step)) == len(new):
        for position, item in zip(range(start, stop, step), new):  # noqa: B905
            items[position] = item
    elif step == 1:
        rest = items[max(start, stop) :]
        _shorten(items, start)
        items.extend(new + rest)
    else:
        raise ValueError("attempt to assign a sequence to an extended slice of another size")


@definition()
def delete_slice(items: list[Any], key: slice) -> None:
    start, stop, step = key.indices(len(items))
    count = len(range(start, stop, step))
    first = start if step > 0 else start + step * (count - 1)
    for position in range(first, len(items) - count) if count else range(0):
        gaps = count if abs(step) == 1 else min((position - first) // (abs(step) - 1) + 1, count)
        items[position] = items[position + gaps]
    _shorten(items, len(items) - count)


@definition()
def _shorten(items: list[Any], length: int) -> None:
    for _ in range(len(items) - length):
        drop_last(items)


@definition(slice.indices)
def _indices(key: slice, length: int, /) -> tuple[int, int, int]:
    step = 1 if key.step is None else key.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start = _clipped(key.start, low if step > 0 else high, length, low, high)
    return start, _clipped(key.stop, high if step > 0 else low, length, low, high), step


@definition()
def _clipped(bound: int | None, default: int, length: int, low: int, high: int) -> int:
    if bound is None:
        return default
    return max(int(bound) + length, low) if bound < 0 else min(int(bound), high)


@definition(list.reverse)
def _reverse(items: list[Any], /) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


@definition(list.index, tuple.index)
def _index(items: Any, wanted: Any, /) -> int:
    for position, item in enumerate(items):
        if wanted in (item,):
            return position
    raise ValueError(f"{wanted!r} is not in the sequence")


@definition(list.count, tuple.count)
def _count(items: Any, wanted: Any, /) -> int:
    return sum(wanted in (item,) for item in items)


@definition(list.remove)
def _remove(items: list[Any], wanted: Any, /) -> None:
    items.pop(items.index(wanted))


@definition()
def _sorted_positions(keys: list[Any], reverse: bool) -> Any:
    """A stable merge sort, from the bottom up."""
    count = len(keys)
    order, merged, width = np.arange(count), np.arange(count), 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for k in range(start, end):
                takes_right = left == middle
                if left < middle and right < end:
                    a, b = keys[order[left]], keys[order[right]]
                    takes_right = bool(a < b if reverse else b < a)
                merged[k] = order[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        order, merged, width = merged, order, 2 * width
    return order


def _are_reals(keys: list[Any]) -> bool:
    """Whether all are real numbers of one type, as far as compile time can tell."""
    return False


@rule(_are_reals)
def _have_one_real_type(keys: Value) -> Value:
    kind = current.stage.facts.item_kind(keys.site) if isinstance(keys, Growing) else None
    return Known(isinstance(kind, Number) and kind.dtype.kind != "c")


@definition()
def _positions_by_numpy(keys: list[Any], reverse: bool) -> Any:
    numbers = np.array(keys[::-1] if reverse else keys)
    if reverse:  # equal keys keep their order here too
        return len(keys) - 1 - _stable_order(numbers)[::-1]
    return _stable_order(numbers)


@definition()
def _stable_order(numbers: Any) -> Any:
    """Without ties any sort is stable, and the default is the fastest."""
    order = np.argsort(numbers)
    ordered = numbers[order]
    return np.argsort(numbers, kind="stable") if np.any(ordered[1:] == ordered[:-1]) else order


@definition(sorted)
def _sorted(iterable: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    for score in keys:
        require_ordered(score)
    is_long = _are_reals(keys) and len(keys) > _MOST_MERGED
    order = _positions_by_numpy(keys, reverse) if is_long else _sorted_positions(keys, reverse)
    return [items[position] for position in order]


def require_ordered(key: object) -> None:
    """For library code."""


@rule(require_ordered, takes_unions=True)
def _require_ordered(key: Value) -> Value:
    cause = "sorting {} is not supported, since the result depends on the algorithm"
    if any(issubclass(nominal_type(x), Set) for x in getattr(key, "options", [key])):
        raise Unsupported(cause.format("sets"))
    refuse_unless(ops.invert(may_hold_nan(key)), cause.format("NaN"))
    return NONE


@definition(list.sort)
def _sort(items: list[Any], /, *, key: Any = None, reverse: bool = False) -> None:
    refill(items, sorted(items, key=key, reverse=reverse))


for _name in "extend pop insert clear reverse index count remove sort".split():  # noqa: SIM905
    METHODS[list, _name] = getattr(list, _name)
METHODS[tuple, "index"], METHODS[tuple, "count"] = tuple.index, tuple.count
METHODS[list, "copy"], METHODS[slice, "indices"] = list, slice.indices
