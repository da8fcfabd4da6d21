"""Writes a plan as a function over explicit vectors: `kernel(frame, chunk, thread)`."""

import functools
import math
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.kernels.plan import Fold, Place, Plan, Stream, Traversal
from anfir.backends.kernels.steps import StepWriter
from anfir.backends.llvm.code import Code, Val, Variable
from anfir.backends.llvm.elements import Elements, splat
from anfir.backends.llvm.forms import BIT, F64, I64, Form, form_of
from anfir.backends.llvm.vectors import (
    each_vector,
    folded,
    gather_lanes,
    lane_numbers,
    load_lanes,
    store_lanes,
)
from anfir.ir import CNode, Node

MAX_ON_STACK = 48 << 10  # bytes of scratch
_UNITS_UNWATCHED = 64  # between two looks for Ctrl-C
_MAX_DUPLICATED = 24  # steps; a longer body is written once, and always runs under a mask
_MAX_SHORT_SUM = 4096  # elements of float32 whose sum needs no float64
_STRETCH = 32  # vectors that are added in turn, with no compensation


def wide_form(fold: Fold) -> Form:
    """Long sums of float32 are kept in float64."""
    form = form_of(fold.node.numeric.dtype)
    return F64 if form.kind == "f" and fold.prim.combine is ops.add else form


def identity(code: Code, fold: Fold, form: Form) -> Val:
    return code.const(fold.prim.identity(fold.node.numeric.dtype), form)


def combine(fold: Fold, a: Val, b: Val) -> Val:
    return fold.prim.combine.scalar(Elements(a.code), a, b.to(a.form))


class Total:
    """The running result of a fold. A sum of floats is compensated, by Kahan's method."""

    def __init__(self, code: Code, fold: Fold, start: Val) -> None:
        self._fold, self._value = fold, code.variable(start)
        is_sum = start.kind == "f" and fold.prim.combine is ops.add
        self._excess = code.variable(code.const(0, start.form)) if is_sum else None

    def get(self) -> Val:
        return self._value.get()

    def add(self, part: Val) -> None:
        old = self.get()
        if self._excess is None:
            self._value.set(combine(self._fold, old, part))
            return
        part = part.to(old.form) - self._excess.get()
        self._value.set(new := old + part)
        excess = (new - old) - part
        self._excess.set(old.code.select(excess - excess == 0, excess, 0))  # not inf or NaN


def _across_lanes(fold: Fold, vector: Val) -> Val:
    columns = [[k] for k in range(vector.form.lanes)]
    return folded(vector, columns, functools.partial(combine, fold))


class Kernel:
    """`captured` are the caller's values that it needs, in the order of the frame."""

    def __init__(self, code: Code, plan: Plan) -> None:
        self.code, self.plan = code, plan
        self.frame, self.chunk, self.thread = code.parameters
        self.captured: list[Val] = []
        self._own: dict[str, Val] = {}
        self._totals = {x: Total(code, x, identity(code, x, wide_form(x))) for x in plan.totals}

    def own(self, value: Val) -> Val:
        """One of the caller's values, as this function has it."""
        if value.constant is not None:
            return self.code.const(value.constant, value.form)
        if value.text not in self._own:
            with self.code.at_entry():
                self._own[value.text] = self.frame.load(value.form, len(self.captured))
            self.captured.append(value)
        return self._own[value.text]

    def write(self, units: Val, chunks: Val, heap: Val | None, totals: Val) -> None:
        """A unit is one block, at one index of the loops around it. `heap` is any scratch."""
        code, plan, own = self.code, self.plan, self.own
        if heap is not None:
            self.scratch = own(heap) + self.thread * own(plan.scratch)
        else:
            self.scratch = code.stack(f"[{plan.scratch.constant} x i8], align 64")
        if chunks.constant == 1:
            self.chunk = code.const(0)
        for fold, count in plan.partials:
            self._start_partial(fold, own(count))
        first, last = (own(units) * k / own(chunks) for k in (self.chunk, self.chunk + 1))
        with code.count(first, last) as unit:
            self._unit(unit)
            if units.constant is None or units.constant >= _UNITS_UNWATCHED:
                with code.when(((unit + 1) & (_UNITS_UNWATCHED - 1)) == 0, rare=True):
                    with code.when(~code.call(BIT, "anfir_may_go_on")):
                        code.return_()
        for k, (_, total) in enumerate(self._totals.items()):
            own(totals).store(total.get(), self.chunk * len(self._totals) + k)

    def _partial(self, stream: Stream) -> Val:
        if stream.others is None:
            return self.own(stream.data)
        second, spacing = map(self.own, stream.others)
        return self.code.select(
            self.chunk == 0, self.own(stream.data), second + (self.chunk - 1) * spacing
        )

    def _start_partial(self, fold: Fold, count: Val) -> None:
        assert fold.stream is not None
        start, size = self._partial(fold.stream), fold.stream.dtype.itemsize
        fill = identity(self.code, fold, form_of(fold.stream.dtype).times(self.plan.lanes))
        each_vector(
            count, self.plan.lanes, lambda j, mask: store_lanes(start + j * size, fill, mask), True
        )

    def _unit(self, unit: Val) -> None:
        code, (*around, rows) = self.code, map(self.own, self.plan.outer)
        block = self.own(self.plan.block)
        blocks = code.units(rows, block)
        indices = [(unit % blocks if around else unit) * block]
        unit = unit / blocks if around else unit
        for k, extent in reversed(list(enumerate(around))):
            indices.insert(0, unit % extent if k else unit)
            unit = unit / extent if k else unit
        is_even = (
            rows.constant is not None and block.constant and not rows.constant % block.constant
        )
        count = block if is_even else code.minimum(rows - indices[-1], block)
        for one in self.plan.traversals:
            _TraversalWriter(self, one).write(indices, count)

    def start_of(self, stream: Stream, indices: Sequence[Val]) -> Val:
        if stream.place is Place.SCRATCH:
            return self.scratch + self.own(stream.data)
        address = self._partial(stream) if stream.place is Place.PARTIAL else self.own(stream.data)
        for index, stride in zip(indices, stream.strides, strict=False):
            address += index * self.own(stride)
        return address

    def add_to_total(self, fold: Fold, value: Val) -> None:
        self._totals[fold].add(value)


class _TraversalWriter:
    def __init__(self, kernel: Kernel, one: Traversal) -> None:
        self.kernel, self.code, self.one, self.lanes = kernel, kernel.code, one, kernel.plan.lanes
        self.rows: dict[Stream, Val] = {}  # where each stream's current row starts
        self.same: dict[object, Val] = {}  # the values that a whole row shares
        self.loops = [k for k in range(kernel.plan.shared - 1, len(one.extents)) if k != one.vector]
        self.sums = {
            fold: Variable(self.code, self._sum_form(fold).times(self.lanes))
            for fold in one.folds
            if one.vector in fold.loops
        }

    def _depth(self, fold: Fold) -> int:
        """How many loops are around its running total, which goes on through all the others."""
        return max((n + 1 for n, k in enumerate(self.loops) if k not in fold.loops), default=0)

    def _sum_form(self, fold: Fold) -> Form:
        inside = *self.loops[self._depth(fold) :], self.one.vector
        lengths = [self.one.extents[k].constant for k in inside]
        length = math.prod(math.inf if n is None else n for n in lengths)
        is_short = fold.stream is not None and length <= _MAX_SHORT_SUM
        is_narrow = is_short or self.kernel.plan.is_bounded
        return form_of(fold.node.numeric.dtype) if is_narrow else wide_form(fold)

    def write(self, indices: Sequence[Val], rows: Val) -> None:
        one, own, blocked = self.one, self.kernel.own, len(indices) - 1
        self.first = indices[-1]
        self.counts = {k: own(x) for k, x in enumerate(one.extents) if k > blocked} | {
            blocked: rows
        }
        self._nest(0, {stream: self.kernel.start_of(stream, indices) for stream in one.streams})

    def _nest(self, depth: int, starts: dict[Stream, Val]) -> None:
        code, own = self.code, self.kernel.own
        folds = [fold for fold in self.sums if self._depth(fold) == depth]
        for fold in folds:
            self.sums[fold].set(identity(code, fold, self.sums[fold].form))
        if depth == len(self.loops):
            self._row(starts)
        else:
            loop = self.loops[depth]

            def each_index(start: Val, length: Val) -> None:
                with code.count(start, start + length) as i:
                    moved = {x: at + i * own(x.strides[loop]) for x, at in starts.items()}
                    self._nest(depth + 1, moved)

            inner = [self.counts[k] for k in self.loops[depth + 1 :]]
            vectors = math.prod(inner, start=code.units(self.counts[self.one.vector], self.lanes))
            stretch = code.maximum(code.const(_STRETCH) / code.maximum(vectors, 1), 1)
            self._in_stretches(self.counts[loop], stretch, depth, each_index)
        for fold in folds:
            total = _across_lanes(fold, self.sums[fold].get())
            if fold.stream is None:
                self.kernel.add_to_total(fold, total)
                continue
            form, cell = form_of(fold.stream.dtype), starts[fold.stream]
            cell.store(
                (total if fold.is_only_write else combine(fold, total, cell.load(form))).to(form)
            )

    def _row(self, starts: dict[Stream, Val]) -> None:
        one, self.rows = self.one, starts
        for key, stream in one.reads.items():
            if stream.strides[one.vector].constant == 0:
                self.same[key] = splat(starts[stream].load(form_of(stream.dtype)), self.lanes)
        is_long = len(one.steps) > _MAX_DUPLICATED

        def each_element(start: Val, length: Val) -> None:
            each_vector(length, self.lanes, lambda j, mask: self._vector(start + j, mask), is_long)

        stretch = self.code.const(_STRETCH * self.lanes)
        self._in_stretches(self.counts[one.vector], stretch, len(self.loops), each_element)

    def _in_stretches(
        self, count: Val, stretch: Val, depth: int, body: Callable[[Val, Val], None]
    ) -> None:
        """`body(start, length)` writes a loop. Along a long one, rounding would pile up."""
        code = self.code
        sums = [x for x in self.sums if self._depth(x) <= depth and self._rounds(x)]
        if not sums or (count <= stretch).constant:
            body(code.const(0), count)
            return
        totals = {fold: Total(code, fold, self.sums[fold].get()) for fold in sums}
        with code.count(0, code.units(count, stretch)) as k:
            for fold in sums:
                self.sums[fold].set(identity(code, fold, self.sums[fold].form))
            is_even = count.constant and stretch.constant and not count.constant % stretch.constant
            body(k * stretch, stretch if is_even else code.minimum(count - k * stretch, stretch))
            for fold, total in totals.items():
                total.add(self.sums[fold].get())
        for fold, total in totals.items():
            self.sums[fold].set(total.get())

    def _rounds(self, fold: Fold) -> bool:
        """Whether it is a sum of floats that is kept in their own precision."""
        dtype = fold.node.numeric.dtype
        is_narrow = self.sums[fold].form.bits == 8 * dtype.itemsize
        return fold.prim.combine is ops.add and dtype.kind == "f" and is_narrow

    def _at(self, stream: Stream, j: Val) -> tuple[Val, Val | None]:
        """The address of a vector, and its stride unless that is one element."""
        if stream.fastest == self.one.vector:
            return self.rows[stream] + j * stream.dtype.itemsize, None
        stride = self.kernel.own(stream.strides[self.one.vector])
        return self.rows[stream] + j * stride, stride

    def _vector(self, j: Val, mask: Val | None) -> None:
        code, one, lanes = self.code, self.one, self.lanes

        def load(stream: Stream) -> Val:
            address, stride = self._at(stream, j)
            return load_lanes(address, form_of(stream.dtype).times(lanes), mask, stride)

        def store(stream: Stream, value: Val) -> None:
            address, stride = self._at(stream, j)
            store_lanes(address, value, mask, stride)

        steps = _VectorSteps(self, load, j, mask)
        steps.write(one.steps)
        for fold in one.folds:
            value = steps.term(fold.node)
            if fold in self.sums:
                old = self.sums[fold].get()
                new = combine(fold, old, value)
                self.sums[fold].set(new if mask is None else code.select(mask, new, old))
            elif fold.stream is not None:
                old = identity(code, fold, value.form) if fold.is_only_write else load(fold.stream)
                store(fold.stream, combine(fold, old, value))
        values = []
        for source, stream in one.writes:  # all is read before anything is overwritten
            if source in one.reads:
                values.append(steps.read(source))
            elif isinstance(source, CNode):
                values.append(steps.written(source))
            else:
                values.append(code.const(source, form_of(stream.dtype).times(lanes)))  # type: ignore[arg-type]
        for (_, stream), value in zip(one.writes, values, strict=True):
            store(stream, value)


class _VectorSteps(StepWriter):
    """For the vector that starts at element `j` of the row in hand."""

    def __init__(
        self, writer: _TraversalWriter, load: Callable[[Stream], Val], j: Val, mask: Val | None
    ) -> None:
        super().__init__(Elements(writer.code), writer.lanes)
        self._writer, self._load, self._j, self._mask = writer, load, j, mask
        self._kernel, self._loaded = writer.kernel, dict(writer.same)

    def read(self, access: object) -> Val:
        if access not in self._loaded:
            self._loaded[access] = self._load(self._writer.one.reads[access])
        return self._loaded[access]

    def scalar(self, parameter: Node) -> Val:
        value = self._kernel.own(self._kernel.plan.scalars[parameter])
        with value.code.at_entry():
            return splat(value, self._lanes)

    def position(self) -> Val:
        first = splat(self._writer.first + self._j, self._lanes)
        return first + lane_numbers(first.code, I64.times(self._lanes))

    def gather(self, table: Node, indices: Sequence[Val]) -> Val:
        (start, strides), own = self._kernel.plan.tables[table], self._kernel.own
        steps = (i * splat(own(x), self._lanes) for i, x in zip(indices, strides, strict=True))
        offsets = functools.reduce(Val.__add__, steps)
        return gather_lanes(own(start), offsets, form_of(table.numeric.dtype), self._mask)
