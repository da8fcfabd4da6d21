"""Between slots and Python's own sets, with each member in the same slot on both sides."""

import ctypes
import operator
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from anfir.library.python.comparisons import holds_nan
from anfir.ops.hashing import EMPTY, HEADER_ROWS, MIN_SLOTS, NO_HASH
from anfir.ops.packed_rows import column_of

_WORD = ctypes.sizeof(ctypes.c_ssize_t)


def occupied_slots(members: Set[Any]) -> Any:
    """The number of slots, or 0 if they cannot be copied as they are, and then the members'."""
    has_nan = not set(map(type, members)) <= {int, str} and holds_nan(members)
    counts = (ctypes.c_ssize_t * 4).from_address(id(members) + object.__basicsize__)
    fill, used, mask, table = counts
    slots = np.frombuffer(ctypes.string_at(table, (mask + 1) * 2 * _WORD), np.intp).reshape(-1, 2)
    is_occupied = (slots[:, 0] != 0) & (slots[:, 1] != NO_HASH)  # an address, and a hash
    return np.array(
        [0 if has_nan or fill != used else mask + 1, *np.flatnonzero(is_occupied)], np.int64
    )


class _Placeholder(int):
    """It hashes to the slot of its own number, and equals no member."""

    __slots__ = ()
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def set_like(members: Sequence[Any], slots: Sequence[Sequence[Any]]) -> set[Any]:
    rows = column_of(slots, 1)[HEADER_ROWS:]
    plain = set(members)
    in_order = [members[row] for row in rows if row >= 0]
    if all(map(operator.is_, plain, in_order)):
        return plain
    # A new member takes a vacated slot. So fill every slot in use, and vacate one at a time.
    taken = [_Placeholder(slot) for slot, row in enumerate(rows) if row != EMPTY]
    spare = (_Placeholder(slot) for slot, row in enumerate(rows) if row == EMPTY)
    enough = len(rows) // 4 + 1 if len(rows) > MIN_SLOTS else 0  # to get a table of this size
    taken += [next(spare) for _ in range(enough - len(taken))]
    result: set[Any] = set(dict.fromkeys(taken[:enough]))
    result.update(taken[enough:])
    for placeholder in taken:
        if rows[placeholder] >= 0:
            result.remove(placeholder)
            result.add(members[rows[placeholder]])
    for placeholder in taken:
        result.discard(placeholder)
    return result
