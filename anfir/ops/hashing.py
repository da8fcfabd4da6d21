"""Python's hashes, and the slots in which dicts and sets look them up.

Note [Slots]
------------
Slots are an open-addressed table from a hash to a row number. The keys are not in it: the program
keeps those in lists, and compares them itself. The table is a list of pairs of ints, so every pass
that can copy or save a list can do so with it.

    (used, fill), (changes, finger)       the header; `fill` counts vacated slots too
    (hash, row) ...                       a power of two of slots, or (NO_HASH, EMPTY or VACATED)

A set's iteration order is that of its slots, so the hashes, the probe sequence, the reuse of
vacated slots and the growth are all those of CPython's sets. Dicts use the same table, and keep
their insertion order beside it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.effects import effect
from anfir.ir.types import BOOL, INT, Type
from anfir.ops.base import Primitive, constant_or
from anfir.ops.memory import Write

HEADER_ROWS = 2
USED, FILL, CHANGES, FINGER = (0, 0), (0, 1), (1, 0), (1, 1)  # each is a row and a field
NO_HASH, EMPTY, VACATED = -1, -1, -2  # no object has the hash -1
MIN_SLOTS, RUN_LENGTH, PERTURB_SHIFT = 8, 10, 5
LARGE_TABLE = 50_000  # one with more keys grows to twice their number, and not four times

# A tuple's hash is a variant of xxHash.
XX_START, XX_ITEM_FACTOR, XX_FACTOR = (
    2870177450012600261,
    14029467366897019727,
    11400714785074694791,
)
XX_ROTATION, XX_LENGTH_MASK, XX_IN_PLACE_OF_NO_HASH = 31, XX_START ^ 3527539, 1546275796

_WORD = 2**64 - 1
Slots = list[list[Any]]


class _Hash(Primitive):
    def infer(self, *operands: Node) -> Type:
        return INT


class _HashNumber(_Hash):
    """`hash(x)` of an int64, a uint64 or a float64. A NaN, which has no address here, gives 0."""

    samples = ("len({x for x in vector})",)

    def evaluate(self, x: Any) -> Any:
        return np.int64(hash(x) if x == x else 0)

    def fold(self, x: Node) -> Any:
        return None if constant_or(x) is None else self.evaluate(x.value)


class _HashTuple(_Hash):
    """The hash of a tuple, from those of its items."""

    samples = ("len({(x, 1) for x in vector})",)

    def evaluate(self, *hashes: Any) -> Any:
        state = XX_START
        for item in hashes:
            state = (state + int(item) * XX_ITEM_FACTOR) & _WORD
            state = ((state << XX_ROTATION | state >> 64 - XX_ROTATION) * XX_FACTOR) & _WORD
        state = (state + (len(hashes) ^ XX_LENGTH_MASK)) & _WORD
        return np.uint64(XX_IN_PLACE_OF_NO_HASH if state == _WORD else state).astype(np.int64)

    def fold(self, *hashes: Node) -> Any:
        fixed = list(map(constant_or, hashes))
        return None if None in fixed else self.evaluate(*fixed)


class _HashObject(_Hash):
    """`hash(x)` of a string or another constant. It may differ in the next process."""

    samples = ("len({(x, 'a', None) for x in vector})",)

    def evaluate(self, x: object) -> Any:
        return np.int64(hash(x))


def _probes(slots: Slots, code: int) -> Iterator[list[Any]]:
    """The slots to try for a hash: runs of neighbours, with jumps between them."""
    mask, perturb = len(slots) - HEADER_ROWS - 1, int(code) & _WORD
    start = perturb & mask
    while True:
        for step in range(RUN_LENGTH if start + RUN_LENGTH - 1 <= mask else 1):
            yield slots[HEADER_ROWS + start + step]
        perturb >>= PERTURB_SHIFT
        start = (5 * start + 1 + perturb) & mask


def _count(slots: Slots, word: tuple[int, int], step: int) -> None:
    slots[word[0]][word[1]] += step


class _SlotFind(Primitive):
    """`slot_find(slots, hash, skipped)`: a row with this hash, after so many others, or EMPTY."""

    effect = effect(load=True)
    samples = ("len({x for x in vector})",)

    def infer(self, slots: Node, code: Node, skipped: Node) -> Type:
        return INT

    def evaluate(self, slots: Slots, code: int, skipped: int) -> Any:
        probes = _probes(slots, code)
        while True:
            own, row = next(probes)
            if row == EMPTY or (own == code and not skipped):
                return row
            if own == code:
                skipped -= 1


class _SlotAdd(Write):
    """`slot_add(slots, hash, row)` enters a new key, and grows a table that is 60% full."""

    samples = ("len({x for x in vector})",)

    def evaluate(self, slots: Slots, code: int, row: int) -> None:
        vacated = None
        for slot in _probes(slots, code):
            if slot[1] == EMPTY:
                break
            vacated = slot if slot[1] == VACATED else vacated
        (vacated or slot)[:] = code, row
        _count(slots, USED, 1)
        _count(slots, CHANGES, 1)
        _count(slots, FILL, vacated is None)
        used, fill = slots[0]
        if vacated is None and 5 * fill >= 3 * (len(slots) - HEADER_ROWS - 1):
            slots_resize.evaluate(slots, used * (2 if used > LARGE_TABLE else 4))


class _SlotReplace(Write):
    """`slot_replace(slots, hash, row, other)` renumbers a row. With VACATED, it removes it."""

    samples = ("len({x for x in vector} ^ {vector[0]})",)

    def evaluate(self, slots: Slots, code: int, row: int, other: int) -> None:
        slot = next(slot for slot in _probes(slots, code) if slot[1] == row)
        slot[:] = np.int64(NO_HASH if other == VACATED else code), other
        _count(slots, USED, -int(other == VACATED))


class _SlotsResize(Write):
    """`slots_resize(slots, count)` moves the keys to the least table of more than `count` slots.

    It makes an empty table of a new list, and of a table whose `used` has been set to 0.
    """

    samples = ("len({x for x in vector})",)

    def evaluate(self, slots: Slots, count: int) -> None:
        header = slots[:HEADER_ROWS] or [[np.int64(0)] * 2 for _ in range(HEADER_ROWS)]
        used = header[0][1] = header[0][0]
        kept = [slot for slot in slots[HEADER_ROWS:] if slot[1] >= 0] if used else []
        free, size = (np.int64(NO_HASH), np.int64(EMPTY)), 1 << int(count).bit_length()
        slots[:] = header + [list(free) for _ in range(max(size, MIN_SLOTS))]
        _count(slots, CHANGES, 1)
        for code, row in kept:
            next(slot for slot in _probes(slots, code) if slot[1] == EMPTY)[:] = code, row


class _SameSlots(Primitive):
    """Whether two tables are one."""

    samples = ("len({x for x in vector} ^ {vector[0]})",)

    def infer(self, a: Node, b: Node) -> Type:
        return BOOL

    def evaluate(self, a: Slots, b: Slots) -> Any:
        return np.bool_(a is b)


hash_number, hash_tuple = _HashNumber("hash_number"), _HashTuple("hash_tuple")
hash_object, same_slots = _HashObject("hash_object"), _SameSlots("same_slots")
slot_find, slot_add = _SlotFind("slot_find"), _SlotAdd("slot_add")
slot_replace, slots_resize = _SlotReplace("slot_replace"), _SlotsResize("slots_resize")
