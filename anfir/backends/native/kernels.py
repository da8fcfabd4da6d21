"""Writes a loop nest as a function over explicit vectors: `kernel(frame, chunk)`."""

import contextlib
from collections.abc import Collection

from anfir import ops
from anfir.backends.native.code import Code, Variable
from anfir.backends.native.elements import Elements, lane, splat
from anfir.backends.native.jit import vector_bits
from anfir.backends.native.loop_nest import Fold, LoopNest
from anfir.backends.native.runtime.launch import Frame, Slot, slot_offset
from anfir.backends.native.values import BIT, F64, I32, I64, PTR, Form, Val, form_of
from anfir.ir import Node
from anfir.ir.types import STATIC

_MAX_DUPLICATED = 24  # steps; a longer body is written once, and always runs under a mask
_ALIGNMENT = 64  # elements; chunks of a flat array start at a multiple of it


def lanes_of(nest: LoopNest) -> int:
    return min(vector_bits() // (8 * nest.widest_item), 16)


def accumulator_form(fold: Fold) -> Form:
    """Long sums of float32 are kept in float64."""
    form = form_of(fold.node.numeric.dtype)
    return F64 if form.kind == "f" and fold.prim is ops.reduce_sum else form


def identity(code: Code, fold: Fold, form: Form) -> Val:
    return code.const(fold.prim.identity(fold.node.numeric.dtype), form)


def combine(fold: Fold, a: Val, b: Val) -> Val:
    return fold.prim.combine.scalar(Elements(a.code), a, b.to(a.form))  # type: ignore[no-any-return]


def _across_lanes(fold: Fold, vector: Val) -> Val:
    while (half := vector.form.lanes // 2) > 1:
        vector = combine(fold, _part(vector, 0, half), _part(vector, half, half))
    return combine(fold, lane(vector, 0), lane(vector, 1))


def _part(vector: Val, start: int, lanes: int) -> Val:
    chosen = f"<{lanes} x i32> <{', '.join(f'i32 {start + k}' for k in range(lanes))}>"
    text = f"shufflevector {vector}, {vector.form} poison, {chosen}"
    return vector.code.op(vector.form.times(lanes), text)


class Kernel:
    def __init__(self, code: Code, nest: LoopNest, repeated: Collection[Node]) -> None:
        """`repeated` are the reads that have one element for each row."""
        self.code, self.nest, self.repeated = code, nest, repeated
        self.lanes = lanes_of(nest)
        self.frame, self.chunk = code.parameters
        self.values: dict[Node, Val] = {}
        self.rows: dict[Node, Val] = {}  # where each stream's current row starts
        self.sums = {
            fold: Variable(code, accumulator_form(fold).times(self.lanes))
            for fold in nest.folds
            if fold.is_along_rows
        }

    def write(self) -> None:
        code, nest, frame = self.code, self.nest, self.frame
        first_scalar = slot_offset(nest.ndim, len(nest.streams))
        for k, node in enumerate(nest.scalars):
            value = frame.load(form_of(node.numeric.dtype), first_scalar + k)
            self.values[node] = splat(value, self.lanes)
        strides = {}
        for k, node in enumerate(nest.streams):
            slot = slot_offset(nest.ndim, k)
            self.rows[node] = frame.load(PTR, slot + Slot.DATA)
            strides[node] = [frame.load(I64, slot + Slot.STRIDES + n) for n in range(nest.ndim - 1)]
        *outer, row = self._ranges()
        self._reset(nest.totals)
        with contextlib.ExitStack() as loops:
            for axis, bounds in enumerate(outer):
                i = loops.enter_context(code.count(*bounds))
                self.rows = {
                    node: start + i * strides[node][axis] for node, start in self.rows.items()
                }
            self._row(*row)
        for k, fold in enumerate(nest.totals):
            total = _across_lanes(fold, self.sums[fold].get())
            frame.load(PTR, Frame.PARTIALS).store(total, self.chunk * len(nest.totals) + k)

    def _ranges(self) -> list[tuple[Val, Val]]:
        """This chunk's part of each axis."""
        code, ndim, frame = self.code, self.nest.ndim, self.frame
        extents = [frame.load(I64, Frame.SHAPE + ndim + axis) for axis in range(ndim)]
        is_flat = frame.load(I64, Frame.IS_FLAT) != 0 if ndim > 1 else code.const(1, BIT)
        whole = code.select(is_flat, extents[-1], extents[0])
        unit = code.select(is_flat, _ALIGNMENT, 1)
        shift = code.call(I64, "llvm.cttz.i64", frame.load(I64, Frame.CHUNKS), code.const(0, BIT))
        share = [
            code.minimum((((whole * k) >> shift) + unit - 1) & -unit, whole)
            for k in (self.chunk, self.chunk + 1)
        ]
        ranges = [(code.const(0), extent) for extent in extents]
        for axis, is_split in ((0, ~is_flat), (ndim - 1, is_flat)):
            low, high = (
                code.select(is_split, *pair) for pair in zip(share, ranges[axis], strict=True)
            )
            ranges[axis] = low, high
        return ranges

    def _reset(self, folds: list[Fold]) -> None:
        for fold in folds:
            self.sums[fold].set(identity(self.code, fold, self.sums[fold].form))

    def _row(self, start: Val, stop: Val) -> None:
        code, nest, lanes = self.code, self.nest, self.lanes
        for node in self.repeated:
            self.values[node] = splat(self.rows[node].load(form_of(node.numeric.dtype)), lanes)
        by_row = [fold for fold in nest.partial_folds if fold.is_along_rows]
        self._reset(by_row)
        if len(nest.steps) <= _MAX_DUPLICATED:
            rest = stop - ((stop - start) & (lanes - 1))
            with code.count(start, rest, lanes) as j:
                self._vector(j, None)
            with code.when(rest < stop):
                self._vector(rest, self._mask(stop - rest))
        else:
            with code.count(start, stop, lanes) as j:
                self._vector(j, self._mask(code.minimum(stop - j, lanes)))
        for fold in by_row:
            form, cell = form_of(fold.node.numeric.dtype), self.rows[fold.node]
            cell.store(
                combine(fold, _across_lanes(fold, self.sums[fold].get()), cell.load(form)).to(form)
            )

    def _mask(self, count: Val) -> Val:
        positions = ", ".join(f"i32 {k}" for k in range(self.lanes))
        return Val(self.code, I32.times(self.lanes), f"<{positions}>") < splat(
            count.to(I32), self.lanes
        )

    def _operand(self, node: Node, j: Val, mask: Val | None, known: dict[Node, Val]) -> Val:
        form = form_of(node.numeric.dtype).times(self.lanes)
        if node.func_graph is None:
            return self.code.const(node.value, form)
        if node not in known:
            known[node] = self._load(self.rows[node], j, form, mask)
        return known[node]

    def _vector(self, j: Val, mask: Val | None) -> None:
        nest, elements, known = self.nest, Elements(self.code), dict(self.values)
        for node in nest.steps:
            assert isinstance(node.prim, ops.Elementwise)
            operands = [
                x.value if x.type is STATIC else self._operand(x, j, mask, known)
                for x in node.operands
            ]
            known[node] = node.prim.scalar(elements, *operands)
        for fold in nest.folds:
            value = self._operand(fold.node.operands[0], j, mask, known)
            if fold.is_along_rows:
                old = self.sums[fold].get()
                new = combine(fold, old, value)
                self.sums[fold].set(new if mask is None else self.code.select(mask, new, old))
            else:
                row = self.rows[fold.node]
                self._store(
                    row, j, combine(fold, self._load(row, j, value.form, mask), value), mask
                )
        for output in nest.outputs:
            self._store(self.rows[output], j, known[output], mask)
        for node in nest.stores:  # last, since it may overwrite what the others read
            self._store(self.rows[node], j, self._operand(node.operands[1], j, mask, known), mask)

    def _load(self, row: Val, j: Val, form: Form, mask: Val | None) -> Val:
        stored = form.in_memory
        address = row + j * (stored.bits // 8)
        if mask is None:
            return address.load(form)
        alignment, zeros = self.code.const(stored.bits // 8, I32), self.code.const(0, stored)
        name = f"llvm.masked.load.{stored.suffix}.p0"
        return self.code.call(stored, name, address, alignment, mask, zeros).to(form)

    def _store(self, row: Val, j: Val, value: Val, mask: Val | None) -> None:
        stored = value.form.in_memory
        address = row + j * (stored.bits // 8)
        if mask is None:
            address.store(value)
            return
        alignment = self.code.const(stored.bits // 8, I32)
        self.code.do(
            f"llvm.masked.store.{stored.suffix}.p0", value.to(stored), address, alignment, mask
        )
