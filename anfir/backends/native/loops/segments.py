"""The call of a fused segment: fits its operands to the plan, launches it, joins its parts."""

from collections.abc import Iterator, Sequence

from anfir.backends.kernels.loop_nest import cost_of
from anfir.backends.kernels.plan import Fold, Plan, Stream, Traversal
from anfir.backends.kernels.planning import Planner, product
from anfir.backends.kernels.writer import (
    MAX_ON_STACK,
    Kernel,
    Total,
    combine,
    identity,
    wide_form,
)
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, PTR, form_of
from anfir.backends.llvm.vectors import each_vector, load_lanes, store_lanes
from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.function import Function
from anfir.backends.native.runtime.memory import HEADER, nothing
from anfir.backends.native.runtime.threads import MAX_CHUNKS, thread_count
from anfir.ir import CNode, Node
from anfir.ir.types import Ref, is_tiny
from anfir.ops.attributes import BORROW, FROZEN

CHUNK_WORK = 1 << 17  # in additions of float32: a few microseconds
_PER_STREAM = 2
_PARTIAL_SHARE = 16  # elements that a chunk visits for each that it must combine afterwards


def run_segment(f: Function, node: CNode) -> list[Held]:
    code, planner = f.code, Planner(f, node)
    plan = planner.plan()
    temporaries = _Temporaries(f, node, plan, planner.sources)
    units, work, chunks = _sizes(f, plan)
    for fold, count in plan.partials:
        assert fold.stream is not None
        if chunks.constant != 1:
            spacing = code.units(count * fold.stream.dtype.itemsize, 64) * 64
            fold.stream.others = temporaries.block((chunks - 1) * spacing), spacing
    heap = None
    if plan.scratch.constant is None or plan.scratch.constant > MAX_ON_STACK:
        heap = temporaries.block(plan.scratch * code.select(chunks == 1, 1, thread_count()))
    totals = code.words(len(plan.totals) * int(chunks.constant or MAX_CHUNKS))
    kernel = Kernel(f.unit.helper("kernel", [PTR, I64, I64]), plan)
    kernel.write(units, chunks, heap, totals)
    launch(
        f,
        node,
        code.pointer(f.unit.shared(kernel.code)),
        code.packed(kernel.captured),
        chunks,
        work,
    )
    for fold, count in plan.partials:
        _join_partials(fold, count, chunks, plan.lanes)
    temporaries.finish()
    results: dict[Node, Held] = {}
    for result, array in planner.results.items():
        if result in planner.permuted and not is_tiny(result.type):
            block, array = array.block, f.dense_copy(node, array)
            code.do("anfir_release", block)
        results[result] = f.converted(node, array, Ref(array.dtype), result.type)
    for k, fold in enumerate(plan.totals):
        total = Total(code, fold, identity(code, fold, wide_form(fold)))
        with code.count(0, chunks) as chunk:
            total.add(totals.load(wide_form(fold), chunk * len(plan.totals) + k))
        results[fold.node] = total.get().to(form_of(fold.node.numeric.dtype))
    return [results[result] for result in planner.segment.results]


def launch(f: Function, node: CNode, kernel: Val, frame: Val, chunks: Val, work: Val) -> None:
    code = f.code
    is_short = (chunks == 1) & (work < MAX_CHUNKS * CHUNK_WORK)
    if is_short.constant != 0:
        with code.when(is_short):
            code.do(kernel, frame, 0, 0)
    if is_short.constant != 1:
        with code.when(~is_short):
            f.fail_if(~code.call(BIT, "anfir_launch", f.context, kernel, frame, chunks, work), node)


def _sizes(f: Function, plan: Plan) -> tuple[Val, Val, Val]:
    """The units, the work, and the chunks. Those follow from the data alone, and so do sums."""
    code, one = f.code, f.code.const(1)
    *around, rows = plan.outer
    units = product([*around, code.units(rows, plan.block)], one)
    work = elements = code.const(0)
    for each in plan.traversals:
        steps = sum(cost_of(step) for step in each.steps)
        cost = (steps + len(each.folds) + _PER_STREAM * len(each.streams)) * 16 // plan.lanes
        elements += (count := product(each.extents, one))
        work += count * cost
    most = code.minimum(code.minimum(work / CHUNK_WORK, MAX_CHUNKS), units)
    for _, count in plan.partials:
        most = code.minimum(most, elements / (code.maximum(count, 1) * _PARTIAL_SHARE))
    most = code.maximum(most, 1)
    if most.constant is not None:
        return units, work, code.const(1 << int(most.constant).bit_length() - 1)
    return units, work, one << (63 - code.call(I64, "llvm.ctlz.i64", most, code.const(0, BIT)))


def _join_partials(fold: Fold, count: Val, chunks: Val, lanes: int) -> None:
    stream = fold.stream
    if stream is None or stream.others is None:
        return
    (second, spacing), form = stream.others, form_of(stream.dtype).times(lanes)

    def add(j: Val, mask: Val | None) -> None:
        here, there = (start + j * stream.dtype.itemsize for start in (stream.data, part))
        store_lanes(here, combine(fold, *(load_lanes(x, form, mask) for x in (here, there))), mask)

    with count.code.count(0, chunks - 1) as k:
        part = second + k * spacing
        each_vector(count, lanes, add, is_long=True)


class _Temporaries:
    """Stand-ins for operands that are not as the plan needs them, and other blocks of the call."""

    def __init__(self, f: Function, node: CNode, plan: Plan, sources: dict[Stream, Node]) -> None:
        self._f, self._node, self._sources = f, node, sources
        self._blocks: list[Val] = []
        self._homeward: list[tuple[Val, Array, Array]] = []
        self._uses = [(one, x) for one in plan.traversals for x in one.streams if x in sources]
        stored = [(one, x) for one, x in self._uses if type(sources[x].type) is Ref]
        clashes = {stream: f.code.const(False, BIT) for _, stream in self._uses}
        for writer, written in stored:
            for stream, clash in self._clashes(writer, written):
                is_smaller = any(stride.constant == 0 for stride in stream.strides)
                clashes[stream if is_smaller else written] |= clash
        for one, stream in self._uses:
            is_needed = clashes[stream]
            if stream.fastest == one.vector:
                is_needed |= stream.strides[one.vector] != stream.dtype.itemsize
            if is_needed.constant != 0:
                self._replace(one, stream, is_needed, (one, stream) in stored)

    def block(self, length: Val) -> Val:
        self._blocks.append(self._f.allocate_block(self._node, length))
        return self._blocks[-1] + HEADER

    def _array(self, one: Traversal, stream: Stream, loops: Sequence[int]) -> Array:
        sizes, strides = (tuple(parts[k] for k in loops) for parts in (one.extents, stream.strides))
        return Array(stream.dtype, nothing(self._f.code), stream.data, sizes, strides)

    def _clashes(self, writer: Traversal, stored: Stream) -> Iterator[tuple[Stream, Val]]:
        """For each read: whether storing in place could spoil an element before it is read."""
        code, aliases = self._f.code, self._f.unit.storage.aliases
        memory = aliases[self._sources[stored]]
        for one, stream in self._uses:
            source = _borrowed_from(self._sources[stream])
            if stream is not stored and source is not None and aliases[source] is memory:
                described = [
                    part
                    for nest, x in ((writer, stored), (one, stream))
                    for array in [self._array(nest, x, range(len(nest.extents)))]
                    for part in (*array.layout(), x.dtype.itemsize, x.data)
                ]
                yield stream, code.call(BIT, "anfir_clashes", *described)

    def _replace(self, one: Traversal, stream: Stream, is_needed: Val, is_stored: bool) -> None:
        f, loops = self._f, [k for k, x in enumerate(stream.strides) if x.constant != 0]
        loops.sort(key=lambda k: k == one.vector)
        given = self._array(one, stream, loops)

        def stand_in() -> Array:
            dense = f.allocate(self._node, given.dtype, given.sizes)
            return dense if is_stored else f.copy_into(dense, given)

        array = f.array_or(is_needed, stand_in, given)
        stream.data = array.data
        for k, stride in zip(loops, array.strides, strict=True):
            stream.strides[k] = stride
        self._homeward.append((is_needed, array, given if is_stored else array))

    def finish(self) -> None:
        code = self._f.code
        for is_needed, array, home in self._homeward:
            with code.when(is_needed, rare=True):
                if home is not array:
                    self._f.copy_into(home, array)
                code.do("anfir_release", array.block)
        for block in self._blocks:
            code.do("anfir_release", block)


def _borrowed_from(value: Node) -> Node | None:
    """The reference whose memory a value is, if something may write to that."""
    while isinstance(value, CNode):
        if BORROW.is_on(value) and not FROZEN.is_on(value):
            return value.operands[0]
        if not (value.is_view or BORROW.is_on(value)):
            break
        value = value.operands[0]
    return None
