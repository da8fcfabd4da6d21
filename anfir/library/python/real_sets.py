"""Between slots and Python's own sets, with each member in the same slot on both sides."""

import ctypes
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from anfir.ops.hashing import EMPTY, HEADER_ROWS, MIN_SLOTS, NO_HASH

_WORD = ctypes.sizeof(ctypes.c_ssize_t)


def occupied_slots(members: Set[Any]) -> Any:
    """The number of slots, or 0 if one of them has been vacated, and then those of the members."""
    counts = (ctypes.c_ssize_t * 4).from_address(id(members) + object.__basicsize__)
    fill, used, mask, table = counts
    slots = np.frombuffer(ctypes.string_at(table, (mask + 1) * 2 * _WORD), np.intp).reshape(-1, 2)
    is_occupied = (slots[:, 0] != 0) & (slots[:, 1] != NO_HASH)  # an address, and a hash
    return np.array([mask + 1 if fill == used else 0, *np.flatnonzero(is_occupied)], np.int64)


class _Placeholder(int):
    """It hashes to the slot of its own number, and equals no member."""

    __slots__ = ()
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def set_like(members: Sequence[Any], slots: Sequence[Sequence[Any]]) -> set[Any]:
    rows = [row for _, row in slots[HEADER_ROWS:]]
    plain = set(members)
    in_order = (members[row] for row in rows if row >= 0)
    if all(a is b for a, b in zip(plain, in_order, strict=False)):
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
