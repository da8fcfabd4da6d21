"""Scatter-adds that add in order, as `np.add.at` does, and so give the same bits on every run.

The *picks* that go to one place are chained in any order, by exchanging ints atomically. Each pick
then walks its chain to find the pick that follows it. Last, the first pick of each place adds all.
"""

import math
from collections.abc import Sequence

import numpy as np

from anfir import ops
from anfir.backends.cuda.strided import Numbers, Strided, dense_strides, merged
from anfir.backends.cuda.work.formulas import Formula, Point
from anfir.backends.cuda.work.moves import Copy, Fill, by_picks, picked
from anfir.backends.cuda.work.sweeps import Sweep
from anfir.backends.cuda.work.workspace import Workspace
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I32, I64, form_of
from anfir.ir.types import BOOL, INT, DType

_MAX_CHAIN = 256  # walking costs the square of its length, so the host takes longer ones
_END = 2**31 - 1
_LINK = np.dtype(np.int32)


def _head(at: Point) -> Val:
    """The numbers are the address of the heads, and their stride for each index."""
    count = len(at.values)
    return at.numbers[0] + picked(at.values, at.numbers[1 : count + 1])


def _clear(at: Point) -> list[Val]:
    at.store(_head(at), at.grid.code.const(_END, I32))
    return []


def _chain(at: Point) -> list[Val]:
    head, own = at.grid.pointer(_head(at)), at.cursors[0].to(I32)
    return [at.grid.code.op(I32, f"atomicrmw xchg {head}, {own} monotonic")]


def _order(at: Point) -> list[Val]:
    code, own, (links, is_too_long) = at.grid.code, at.cursors[0].to(I32), at.numbers[-2:]
    other, length = code.variable(at.load(_head(at), I32)), code.variable(code.const(0))
    following, is_first = code.variable(own.like(_END)), code.variable(code.const(True, BIT))
    with code.forever() as done:
        code.jump_if(other.get() == _END, done)
        with code.when(length.get() == _MAX_CHAIN):
            at.store(is_too_long, code.const(True, BIT))
            code.jump(done)
        is_first.set(is_first.get() & (other.get() >= own))
        following.set(
            code.minimum(following.get(), code.select(other.get() > own, other.get(), _END))
        )
        other.set(at.load(links + other.get().to(I64) * _LINK.itemsize, I32))
        length.set(length.get() + 1)
    return [following.get(), is_first.get()]


class ScatterAdd:
    def __init__(self, dtype: DType, count: int) -> None:
        indices, form = [INT.dtype] * count, form_of(dtype)

        def add(at: Point) -> list[Val]:
            code, (*place, is_first), (row, terms, own) = at.grid.code, at.values, at.cursors
            *steps, term_step, followers = at.numbers
            with code.when(is_first):
                cell = row + picked(place, steps)
                total, pick = code.variable(at.load(cell, form)), code.variable(own)
                with code.forever() as done:
                    term = at.load(terms + pick.get() * term_step, form)
                    total.set(ops.add.scalar(at.grid.elements, total.get(), term))
                    pick.set(at.load(followers + pick.get() * _LINK.itemsize, I32).to(I64))
                    code.jump_if(pick.get() == _END, done)
                at.store(cell, total.get())
            return []

        self._clear, self._chain, self._order, self._add = (
            Sweep(Formula(compute, reads, cursors, writes, numbers=numbers, has_effects=True))
            for compute, reads, cursors, writes, numbers in (
                (_clear, indices, 0, [], count + 1),
                (_chain, indices, 1, [_LINK], count + 1),
                (_order, indices, 1, [_LINK, BOOL.dtype], count + 3),
                (add, [*indices, BOOL.dtype], 3, [], count + 2),
            )
        )
        self._copy, self._lower_flag = Copy(dtype), Fill(BOOL.dtype, False)

    def __call__(self, space: Workspace, arrays: Sequence[Strided], _: Numbers) -> bool:
        table, terms, *indices = arrays
        picks, rank = indices[0].sizes, len(indices[0].sizes)
        if table.may_repeat or math.prod(picks) >= _END:
            return False
        if not (ordered := self._ordered(space, table, indices)):
            return False
        if len(merged(picks, [terms.strides[:rank]])[0]) > 1:
            terms = self._copy.dense(space, terms)
        (followers, firsts), (steps,) = ordered, merged(picks, [terms.strides[:rank]])[1]
        *of_indices, of_table = by_picks(table, indices)
        by_pick = firsts.strides + (0,) * (len(terms.sizes) - rank)
        starts = [*(x.address for x in (*indices, firsts, table, terms)), 0]
        strides = *of_indices, by_pick, of_table, (0,) * rank + terms.strides[rank:], by_pick
        numbers = *table.strides[: len(indices)], sum(steps), followers.address
        self._add.run(space, terms.sizes, starts, strides, numbers)
        return True

    def _ordered(
        self, space: Workspace, table: Strided, indices: Sequence[Strided]
    ) -> tuple[Strided, Strided] | None:
        """For each pick, the next one to the same place, and whether it is the first there."""
        picks, heads = indices[0].sizes, space.empty(_LINK, table.sizes[: len(indices)])
        links, followers, firsts = (space.empty(x, picks) for x in (_LINK, _LINK, BOOL.dtype))
        own = Strided(BOOL.dtype, 0, picks, dense_strides(picks, 1))
        self._lower_flag(space, [flag := space.empty(BOOL.dtype, ())], ())
        for sweep, streams, more in (
            (self._clear, [], []),
            (self._chain, [own, links], []),
            (self._order, [own, followers, firsts], [links.address, flag.address]),
        ):
            _, starts, _, strides = zip(*indices, *streams, strict=True)
            sweep.run(space, picks, starts, strides, [heads.address, *heads.strides, *more])
        is_too_long = np.zeros(1, bool)
        space.device.download(is_too_long.ctypes.data, flag.address, 1)
        return None if is_too_long[0] else (followers, firsts)
