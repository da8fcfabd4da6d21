"""Writes the kernel of a sweep."""

import functools
import math
from collections.abc import Sequence

from anfir.backends.cuda.devices.base import THREADS, Grid
from anfir.backends.cuda.work.formulas import Fold, Formula, Point
from anfir.backends.cuda.work.tiling import Loops, Tile
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, WORD, Form, form_of

_RADIX = 8  # totals that one thread combines between two barriers


def shape_words(loops: Loops, splits: int) -> list[int]:
    """The arguments that follow the streams' starts and the numbers, unless they are built in."""
    return [*loops.kept, *loops.folded, *(x for own in loops.strides for x in own), splits]


class SweepWriter:
    def __init__(
        self, grid: Grid, formula: Formula, loops: Loops, tile: Tile, splits: int, is_exact: bool
    ) -> None:
        """Unless `is_exact`, the kernel serves all loops of these ranks."""
        self.grid, self.code, self.formula, self.tile = grid, grid.code, formula, tile
        self._index = Form("u", 64 if tile.is_wide else 32)
        self._starts = [grid.next_word() for _ in loops.strides]
        self._numbers = [grid.next_word() for _ in range(formula.numbers)]
        words = shape_words(loops, splits)
        given = iter([self.code.const(x) if is_exact else grid.next_word() for x in words])
        self._kept, self._folded = ([next(given) for _ in x] for x in (loops.kept, loops.folded))
        self._strides = [[self._narrow(next(given)) for _ in own] for own in loops.strides]
        self._splits, one = next(given), self.code.const(1)
        self._count, self._terms = (math.prod(x, start=one) for x in (self._kept, self._folded))

    def _narrow(self, value: Val) -> Val:
        return value.to(self._index)

    def write(self) -> None:
        self._fold() if self.formula.folds else self._map()

    # Indices

    def _within(self, index: Val, count: Val, stretch: int) -> tuple[Val, Val]:
        """An index that is safe to read at, and whether it is the given one.

        Reading at a spare index, in place of a branch, lets a thread's loads overlap.
        """
        if count.constant is not None and not count.constant % stretch:
            return index, self.code.const(True, BIT)
        is_live = index < self._narrow(count)
        return self.code.select(is_live, index, 0), is_live

    def _unravelled(self, index: Val, extents: Sequence[Val]) -> list[Val]:
        indices = []
        for extent in map(self._narrow, extents[:0:-1]):
            quotient = index / extent
            indices.append(index - quotient * extent)
            index = quotient
        return [index, *reversed(indices)] if extents else []

    def _address(self, stream: int, indices: Sequence[Val]) -> Val:
        steps = (i * stride for i, stride in zip(indices, self._strides[stream], strict=False))
        offset = sum(steps, self.code.const(0, self._index))
        return self._starts[stream] + offset.to(Form("i", offset.bits)).to(I64)

    def _visit(self, places: Sequence[tuple[Sequence[Val], Val]]) -> list[Sequence[Val]]:
        """For each place, which is indices and whether they are live, gives the folds' terms."""
        formula, grid = self.formula, self.grid
        reads, first_write = len(formula.reads), len(formula.reads) + formula.cursors
        points = []
        for indices, _ in places:
            at = [self._address(stream, indices) for stream in range(first_write)]
            values = [
                grid.pointer(x).load(form_of(t)) for x, t in zip(at, formula.reads, strict=False)
            ]
            points.append(Point(grid, values, at[reads:], self._numbers))
        results = [formula.compute(point) for point in points]
        for (indices, is_live), result in zip(places, results, strict=True):
            with self.code.when(is_live):
                for stream, value in enumerate(result[: len(formula.writes)], first_write):
                    grid.pointer(self._address(stream, indices)).store(value)
        return [result[len(formula.writes) :] for result in results]

    def _map(self) -> None:
        stretch = THREADS * self.tile.unrolled
        with self.grid.threads() as thread:
            first = self._narrow(self.grid.block * stretch + thread)
            with self.code.when(first < self._narrow(self._count)):
                steps = range(0, stretch, THREADS)
                each = (self._within(first + step, self._count, stretch) for step in steps)
                self._visit([(self._unravelled(i, self._kept), is_live) for i, is_live in each])

    # Folds

    def _form(self, fold: Fold) -> Form:
        """Of a running total."""
        return form_of(fold.dtype if self.tile.is_short else fold.wide)

    def _combine(self, fold: Fold, *terms: Val) -> Val:
        combine = functools.partial(fold.prim.combine.scalar, self.grid.elements)
        return functools.reduce(combine, terms)

    def _position(self, thread: Val) -> tuple[Val, Val, Val]:
        """A thread's kept index, its place among that index's folders, and its block's split."""
        tile, thread = self.tile, self._narrow(thread)
        if tile.folds_fastest:
            keeper, folder = thread / tile.folders, thread % tile.folders
        else:
            keeper, folder = thread % tile.keepers, thread / tile.keepers
        block, tiles = self._narrow(self.grid.block), self.code.units(self._count, tile.keepers)
        split = block / self._narrow(tiles) if tile.is_split else block.like(0)
        return (block - split * self._narrow(tiles)) * tile.keepers + keeper, folder, split

    def _fold(self) -> None:
        folds, tile = self.formula.folds, self.tile
        cells = [self.grid.shared(THREADS * WORD) for _ in folds] if tile.folders > 1 else []
        with self.grid.threads() as thread:
            kept, folder, split = self._position(thread)
            with self.code.when(kept < self._narrow(self._count)):
                self._hand_on(self._own_totals(kept, folder, split), cells, thread)
        spacing, width = 1 if tile.folds_fastest else tile.keepers, tile.folders
        while width > 1:
            rest = max(width // _RADIX, 1)
            with self.grid.threads() as thread:
                kept, folder, _ = self._position(thread)
                with self.code.when((kept < self._narrow(self._count)) & (folder < rest)):
                    others = [thread + k * spacing for k in range(0, width, rest)]
                    totals = [
                        self._combine(fold, *(own.load(self._form(fold), x) for x in others))
                        for fold, own in zip(folds, cells, strict=True)
                    ]
                    self._hand_on(totals, cells if rest > 1 else [], thread)
            width = rest

    def _own_totals(self, kept: Val, folder: Val, split: Val) -> list[Val]:
        code, tile, folds = self.code, self.tile, self.formula.folds
        identities = [fold.prim.identity(fold.dtype) for fold in folds]
        totals = [
            code.variable(code.const(x, self._form(f)))
            for f, x in zip(folds, identities, strict=True)
        ]
        stretch, outer = tile.folders * tile.unrolled, self._unravelled(kept, self._kept)
        first = code.variable(split * stretch + folder)
        with code.forever() as done:
            code.jump_if(first.get() >= self._narrow(self._terms), done)
            steps = range(0, stretch, tile.folders)
            each = [self._within(first.get() + step, self._terms, stretch) for step in steps]
            rows = self._visit([([*outer, *self._unravelled(i, self._folded)], x) for i, x in each])
            for k, (fold, total) in enumerate(zip(folds, totals, strict=True)):
                live = (
                    code.select(x, row[k], identities[k])
                    for (_, x), row in zip(each, rows, strict=True)
                )
                total.set(
                    self._combine(fold, total.get(), self._combine(fold, *live).to(total.form))
                )
            first.set(first.get() + self._narrow(self._splits * stretch))
        return [total.get() for total in totals]

    def _hand_on(self, totals: Sequence[Val], cells: Sequence[Val], thread: Val) -> None:
        """To the threads that go on combining them, or with no `cells`, to memory."""
        for own, total in zip(cells, totals, strict=False):
            own.store(total, thread)
        if cells:
            return
        kept, _, split = self._position(thread)
        indices, folds = self._unravelled(kept, self._kept), self.formula.folds
        for stream, (fold, total) in enumerate(zip(folds, totals, strict=True), -len(folds)):
            if self.tile.is_split:
                place = split.to(I64) * self._count + kept.to(I64)
                self.grid.pointer(self._starts[stream] + place * fold.wide.itemsize).store(total)
            else:
                self.grid.pointer(self._address(stream, indices)).store(
                    total.to(form_of(fold.dtype))
                )
