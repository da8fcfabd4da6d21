"""Chooses which thread visits which index of a sweep.

A sweep's loops are *kept* or *folded*. Each sort is flattened into one range. The threads of a
block form a tile over the two ranges, turned so that neighbouring threads read neighbouring memory.
Where there are too few tiles to fill a GPU, several blocks *split* the folded range.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anfir.backends.cuda.devices.base import THREADS
from anfir.backends.cuda.strided import Numbers, merged

# These are fixed, and not asked of the GPU, so that sums round alike on every model.
_BLOCKS_TO_FILL = 2048
_WARP = 32  # threads that read together
_SECTOR = 32  # bytes that memory gives at once
_SHORT_FOLD = 16  # terms that need no wider dtype, and few threads
_MIN_REUSE = 256  # how often each element of an array is read, if a copy of it is to pay
_TERMS_EACH = 8  # at least, before another thread is worth its share of combining
_MAX_UNROLLED_COST = 200


class Loops(NamedTuple):
    kept: Numbers
    folded: Numbers
    strides: tuple[Numbers, ...]  # of each stream: along the kept loops, then the folded ones


class Tile(NamedTuple):
    """All that a kernel's code depends on, if it takes the extents and strides as arguments."""

    folders: int  # threads that share one kept index
    folds_fastest: bool  # neighbouring threads differ in the folded index
    unrolled: int  # indices that a thread loads before it computes any
    is_split: bool
    is_wide: bool  # indices or offsets need 64 bits
    is_short: bool = False  # a fold has so few terms that their own dtype can hold the total

    @property
    def keepers(self) -> int:
        return THREADS // self.folders


def loops_of(extents: Numbers, folded: Numbers, strides: Sequence[Numbers], leader: int) -> Loops:
    """In the memory order of the stream `leader`, unless that is broadcast."""
    order = list(range(len(extents)))
    if all(step or size == 1 for step, size in zip(strides[leader], extents, strict=True)):
        order.sort(key=lambda loop: -abs(strides[leader][loop]))
    (kept, outer), (inner, rest) = (
        merged([extents[k] for k in group], [[own[k] for k in group] for own in strides])
        for group in ([k for k in order if k not in folded], [k for k in order if k in folded])
    )
    return Loops(kept, inner, tuple(a + b for a, b in zip(outer, rest, strict=True)))


def units(count: int, unit: int) -> int:
    return -(-count // unit)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _sectors(extents: Numbers, strides: Sequence[Numbers]) -> float:
    """That a warp reads for each element, if it runs along these loops."""
    count = min(math.prod(extents), _WARP)
    indices = np.array(np.unravel_index(range(count), extents))
    return sum(len(set(np.dot(own, indices) // _SECTOR)) for own in strides) / count


def _is_wide(loops: Loops) -> bool:
    extents = loops.kept + loops.folded
    reaches = (sum(abs(a * b) for a, b in zip(extents, own, strict=True)) for own in loops.strides)
    return max(*reaches, 2 * math.prod(loops.kept), 2 * math.prod(loops.folded)) >= 2**31


def tile_for_map(loops: Loops, cost: int, may_unroll: bool) -> tuple[Tile, int]:
    """With the number of blocks. `cost` is that of one element, in additions."""
    count = math.prod(loops.kept)
    most = min(_MAX_UNROLLED_COST // cost, count // (THREADS * _BLOCKS_TO_FILL // 4))
    unrolled = 1 if most < 2 or not may_unroll else 2 if most < 4 else 4
    return Tile(1, False, unrolled, False, _is_wide(loops)), units(count, THREADS * unrolled)


def tile_for_fold(loops: Loops, cost: int, may_split: bool) -> tuple[Tile, int]:
    """With the number of blocks that split each tile's folded range."""
    kept, terms, rank = math.prod(loops.kept), math.prod(loops.folded), len(loops.kept)
    if terms <= _SHORT_FOLD:
        # What is read once, or written, needs enough threads side by side to fill a sector.
        streamed = (x for x in loops.strides if all(x[:rank]) and loops.folded and x[-1])
        folders = max((_SECTOR // abs(x[-1]) for x in streamed), default=1) if terms >= 8 else 1
        folders = min(_power_of_two(max(folders, 1)), _power_of_two(terms) // 2 or 1)
        each = units(terms, folders)
        unrolled = each if each * cost <= 2 * _MAX_UNROLLED_COST else 1
        return Tile(folders, True, unrolled, False, _is_wide(loops), is_short=True), 1
    along_kept, along_folded = [x[:rank] for x in loops.strides], [x[rank:] for x in loops.strides]
    folds_fastest = not rank or (
        _sectors(loops.folded, along_folded) < _sectors(loops.kept, along_kept)
    )
    if folds_fastest:
        folders = max(_power_of_two(terms // _TERMS_EACH), THREADS // _power_of_two(kept))
        folders = min(folders, _power_of_two(terms), THREADS)
    else:
        keepers = THREADS if kept >= THREADS * _BLOCKS_TO_FILL // 4 else _WARP
        folders = THREADS // min(keepers, _power_of_two(kept))
    unrolled = max(min(4, _MAX_UNROLLED_COST // cost, terms // folders), 1)
    wanted = _BLOCKS_TO_FILL // units(kept, THREADS // folders)
    splits = max(min(wanted, terms // (folders * _TERMS_EACH)), 1) if may_split else 1
    return Tile(folders, folds_fastest, unrolled, splits > 1, _is_wide(loops)), splits


def rearranged(loops: Loops, tile: Tile, stream: int, itemsize: int) -> Numbers | None:
    """The strides of a copy that a warp would read in one piece, for a stream that is reused."""
    extents, strides = loops.kept + loops.folded, loops.strides[stream]
    across = len(extents) - 1 if tile.folds_fastest and tile.folders > 1 else len(loops.kept) - 1
    reuse = math.prod(size for size, step in zip(extents, strides, strict=True) if not step)
    if reuse < _MIN_REUSE or extents[across] < 8 or abs(strides[across]) <= itemsize:
        return None
    better, step = [0] * len(extents), itemsize
    for loop in sorted(range(len(extents)), key=lambda k: (k != across, -k)):
        if strides[loop]:
            better[loop], step = step, step * extents[loop]
    return tuple(better)
