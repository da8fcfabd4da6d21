"""A sweep: one kernel that visits every index of some loops, and may fold along some of them."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from anfir.backends.cuda.devices.base import Device, Launch
from anfir.backends.cuda.strided import Numbers, dense_strides
from anfir.backends.cuda.work import tiling
from anfir.backends.cuda.work.formulas import Formula, copying
from anfir.backends.cuda.work.sweep_writer import SweepWriter, shape_words
from anfir.backends.cuda.work.tiling import Loops, Tile
from anfir.backends.cuda.work.workspace import Workspace

_MAX_EXACT = 3  # layouts that get a kernel of their own, before one kernel serves all the others
_MAX_REMEMBERED = 256


class _Ready(NamedTuple):
    launch: Launch
    blocks: int
    shape: Sequence[int]  # the last arguments
    loops: Loops
    splits: int
    copies: Sequence["_Rearranged"]


class _Rearranged(NamedTuple):
    stream: int
    extents: Numbers
    strides: tuple[Numbers, Numbers]  # as it lies, and in the copy
    sweep: "Sweep"


class Sweep:
    def __init__(self, formula: Formula, folded: Numbers = (), may_split: bool = True) -> None:
        self.formula, self._folded, self._may_split = formula, folded, may_split
        self._ready: dict[object, _Ready] = {}
        self._general: dict[object, Launch] = {}
        self._copies: dict[int, Sweep] = {}

    def run(
        self,
        space: Workspace,
        extents: Numbers,
        starts: Sequence[int],
        strides: tuple[Numbers, ...],
        numbers: Sequence[int] = (),
    ) -> None:
        """No extent is 0. A fold's stream has the stride 0 along the folded loops."""
        key = space.device, extents, strides
        ready = self._ready.get(key) or self._ready.setdefault(key, self._prepared(*key))
        for stream, sizes, steps, copy in ready.copies:
            source, starts = starts[stream], list(starts)
            starts[stream] = space.empty(self.formula.reads[stream], sizes).address
            copy.run(space, sizes, [source, starts[stream]], steps)
        if ready.splits == 1:
            ready.launch(ready.blocks, [*starts, *numbers, *ready.shape])
            return
        folds, kept = self.formula.folds, ready.loops.kept
        partials = [space.empty(fold.wide, (ready.splits, *kept)).address for fold in folds]
        ready.launch(ready.blocks, [*starts[: -len(folds)], *partials, *numbers, *ready.shape])
        of_partials = [dense_strides((ready.splits, *kept), fold.wide.itemsize) for fold in folds]
        of_results = [(0, *own[: len(kept)]) for own in ready.loops.strides[-len(folds) :]]
        streams = [*partials, *starts[-len(folds) :]], (*of_partials, *of_results)
        self._joining.run(space, (ready.splits, *kept), *streams)

    @functools.cached_property
    def _joining(self) -> "Sweep":
        """Folds what the splits have left."""
        folds = self.formula.folds
        formula = Formula(lambda at: at.values, [fold.wide for fold in folds], folds=folds)
        return Sweep(formula, (0,), may_split=False)

    def _with_copies(self, loops: Loops, tile: Tile) -> tuple[Loops, list[_Rearranged]]:
        strides, copies = list(loops.strides), []
        for stream, dtype in enumerate(self.formula.reads):
            if better := tiling.rearranged(loops, tile, stream, dtype.itemsize):
                each = zip(loops.kept + loops.folded, better, strict=True)
                sizes = tuple(size if step else 1 for size, step in each)
                copy = self._copies.setdefault(stream, Sweep(copying(dtype)))
                copies.append(_Rearranged(stream, sizes, (strides[stream], better), copy))
                strides[stream] = better
        return loops._replace(strides=tuple(strides)), copies

    def _prepared(self, device: Device, extents: Numbers, strides: tuple[Numbers, ...]) -> _Ready:
        formula, splits = self.formula, 1
        leader = len(formula.reads) + formula.cursors if formula.writes else 0
        loops = tiling.loops_of(extents, self._folded, strides, leader)
        cost = formula.cost + len(strides)
        if formula.folds:
            tile, splits = tiling.tile_for_fold(loops, cost, self._may_split)
            blocks = tiling.units(math.prod(loops.kept), tile.keepers) * splits
        else:
            tile, blocks = tiling.tile_for_map(loops, cost, may_unroll=not formula.has_effects)
        loops, copies = self._with_copies(loops, tile)

        def compiled(is_exact: bool) -> Launch:
            return device.compile(
                lambda grid: SweepWriter(grid, formula, loops, tile, splits, is_exact).write()
            )

        if len(self._ready) < _MAX_EXACT and not self._general:
            return _Ready(compiled(True), blocks, (), loops, splits, copies)
        if len(self._ready) == _MAX_REMEMBERED:
            self._ready.clear()
        if (key := (device, tile, len(loops.kept), len(loops.folded))) not in self._general:
            self._general[key] = compiled(False)
        return _Ready(self._general[key], blocks, shape_words(loops, splits), loops, splits, copies)
