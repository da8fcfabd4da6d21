"""Chooses how a segment's loops run: which is the vector loop, the blocks, and what lies where.

Note [Loop planning]
--------------------
A segment (Note [Fusion]) says what each element is. A `Plan` says in which order memory is visited,
and `writer.py` turns it into LLVM. For a softmax over the rows of `x`, the plan is:

    for each block of rows:                          the shared loop; threads divide it
        for row in block: for j in vectors: ...      traversal 1: maxima -> scratch
        for row in block: for j in vectors: ...      traversal 2: exponentials, sums -> scratch
        for row in block: for j in vectors: ...      traversal 3: quotients -> result

1. Each phase of the segment is one or more loop nests (`loop_nest.py`), and each nest becomes a
   `Traversal`. A lone nest merges the loops that all its arrays run through without gaps.
2. The traversals share their outer loops, as few as make a row small. The last shared loop is
   tiled into *blocks* of about `BLOCK_ELEMENTS` elements.
3. Each array that a traversal reads or writes is a `Stream`: an address, and a stride for each
   loop. What one traversal hands to the next lives in *scratch* memory the size of a block.
4. `_cost` picks the loop that runs in vector lanes. It need not be the last: for an array of shape
   (n, 3) it is the first. An input that is read many times across its layout is copied first.
5. A reduction along a shared loop has a *partial* result for each chunk of blocks. The caller
   combines them in order.

Extents and strides are `Val`s of the calling function, and may be known only at run time. The
choices then rest on a typical extent, which affects speed and nothing else.

Invariant: the plan depends on types and extents, and not on the number of threads. So a sum rounds
alike on any number of them.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar

import attrs

from anfir import ops
from anfir.backends.kernels.loop_nest import LoopNest, folded_loops, nests_of, widest_item
from anfir.backends.kernels.plan import Fold, Place, Plan, Stream, Traversal
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import form_of
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vectors import period_of
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import DType, Scalar, is_float
from anfir.passes.fusion.axes import Access, loop_axes, real_axes

BLOCK_ELEMENTS = 4096  # so that what one traversal leaves for the next is in the nearest cache
_TYPICAL_EXTENT = 1024  # of one that only run time knows
_LONG_CHAIN, _SHORT_BODY = 4, 4
_SHORT_ROW = 64  # rows to a block, where the vector loop runs across them


def lanes_of(segment: FuncGraph) -> int:
    """Two vectors at a time keep the core busy during a long chain of costly steps."""
    is_long = sum(node.is_costly for node in segment.order) >= _LONG_CHAIN
    # Each vector of an extreme waits for the last, through a comparison and a test for NaN.
    extremes = (x for x in segment.order if x.prim in (ops.reduce_max, ops.reduce_min))
    waits = len(segment.order) <= _SHORT_BODY and any(
        type(x.type) is Scalar and is_float(x.type) for x in extremes
    )
    return min(vector_bits() // (8 * widest_item(segment)), 16) * (
        4 if waits else 2 if is_long else 1
    )


def product(values: Sequence[Val], one: Val) -> Val:
    return functools.reduce(operator.mul, values, one)


def _guess(extent: Val) -> int:
    return _TYPICAL_EXTENT if extent.constant is None else int(extent.constant)


@attrs.define(eq=False)
class _Scratch:
    """A value of one block. Its axes are loops of the traversal that makes it."""

    dtype: DType
    extents: list[Val]
    fastest: int
    users: list[tuple[Stream, Sequence[int | None]]] = attrs.Factory(list)


class StridedArray(Protocol):
    """Strides are in bytes."""

    @property
    def dtype(self) -> DType: ...
    @property
    def data(self) -> Val: ...
    @property
    def sizes(self) -> tuple[Val, ...]: ...
    @property
    def strides(self) -> tuple[Val, ...]: ...
    def with_axes(self, sizes: Sequence[Val], strides: Sequence[Val]) -> Self: ...


Array = TypeVar("Array", bound=StridedArray, covariant=True)


class Caller(Protocol[Array]):
    """The function that starts a kernel: it has the operands, and provides memory."""

    @property
    def code(self) -> Code: ...
    def scalar(self, node: Node) -> Val: ...
    def array(self, node: Node) -> Array: ...
    def is_dense(self, array: Node) -> bool: ...
    def allocate(self, node: CNode, dtype: DType, sizes: Sequence[Val]) -> Array: ...


class Operands(Generic[Array]):
    """What the caller has for the nodes of a segment."""

    def __init__(self, caller: Caller[Array], call: CNode) -> None:
        fused, self._caller = ops.Fused(call), caller
        self.given = dict[Node, Node](zip(fused.segment.arguments, fused.arguments, strict=True))
        self._arrays: dict[Node, Array] = {}
        self._sizes = ops.Builder(fused.segment)

    def array(self, parameter: Node) -> Array:
        if parameter not in self._arrays:
            self._arrays[parameter] = self._caller.array(self.given[parameter])
        return self._arrays[parameter]

    def extent(self, array: Node, axis: int) -> Val:
        origin = self._sizes.size_origin(array, axis)
        if isinstance(origin, tuple):
            return self.array(origin[0]).sizes[origin[1]]
        return self._caller.scalar(self.given.get(origin, origin))


class Planner(Generic[Array]):
    def __init__(self, caller: Caller[Array], call: CNode) -> None:
        self.caller, self.code, self.call = caller, caller.code, call
        self.segment = ops.Fused(call).segment
        operands = Operands(caller, call)
        self.given, self._array, self._extent = operands.given, operands.array, operands.extent
        self.nests, self.lanes = nests_of(self.segment), lanes_of(self.segment)
        self.results: dict[Node, Array] = {}
        self.permuted: set[Node] = set()  # results that are not in C order
        self.sources: dict[Stream, Node] = {}  # the operand that a stream reads, or stores to
        self._scratches: dict[object, _Scratch] = {}
        self._traversals: list[Traversal] = []
        self._partials: list[tuple[Fold, Val]] = []
        self._handed_on = {read.base for nest in self.nests for read in nest.inputs}
        self._zero, self._one = self.code.const(0), self.code.const(1)

    def plan(self) -> Plan:
        extents = [self._extents(nest.domain) for nest in self.nests]
        self.shared = self._shared_loops(extents)
        if len(self.nests) > 1 or not self._flattened(self.nests[0], extents[0]):
            for nest, own in zip(self.nests, extents, strict=True):
                self._add(nest, own)
        block, is_bounded = self._block()
        totals = [fold for one in self._traversals for fold in one.folds if fold.stream is None]
        scalars = {
            p: self.caller.scalar(x) for p, x in self.given.items() if type(p.type) is Scalar
        }
        gathered = (
            x.operands[0] for nest in self.nests for x in nest.steps if x.prim is ops.gather
        )
        tables = {x: (self._array(x).data, self._array(x).strides) for x in gathered}
        scratch = self._place_scratches(block)
        return Plan(
            self._traversals,
            self.shared,
            block,
            self.lanes,
            scalars,
            tables,
            scratch,
            self._partials,
            totals,
            is_bounded,
        )

    def _extents(self, array: Node) -> list[Val]:
        return [self._extent(array, axis) for axis in real_axes(array)]

    def _shared_loops(self, extents: Sequence[Sequence[Val]]) -> int:
        """As few as make a row small, and no more than all that is handed on has."""
        made = [x for x in self._handed_on if x not in self.given and x.func_graph is not None]
        most = min([*map(len, extents), *(len(real_axes(x)) for x in made)])
        for count in range(1, most):
            if all(math.prod(map(_guess, own[count:])) <= BLOCK_ELEMENTS for own in extents):
                return count
        return most

    # Streams

    def _stream(self, array: StridedArray, axes: Sequence[int | None]) -> Stream:
        strides = [self._zero if axis is None else array.strides[axis] for axis in axes]
        present = [(axis, loop) for loop, axis in enumerate(axes) if axis is not None]
        known = [loop for _, loop in present if strides[loop].constant == array.dtype.itemsize]
        last = max(present, default=(0, None))[1]
        is_likely = last is not None and strides[last].constant is None
        fastest = known[-1] if known else last if is_likely else None
        return Stream(Place.SHARED, array.dtype, array.data, strides, fastest)

    def _operand(self, parameter: Node, axes: Sequence[int | None]) -> Stream:
        stream = self._stream(self._array(parameter), axes)
        self.sources[stream] = self.given[parameter]
        return stream

    def _result(self, node: Node, axes: Sequence[int | None]) -> Stream:
        if node not in self.results:
            sizes = [self._extent(node, axis) for axis in range(node.numeric.ndim)]
            self.results[node] = self.caller.allocate(self.call, node.numeric.dtype, sizes)
        return self._stream(self.results[node], axes)

    def _in_scratch(self, key: object, axes: Sequence[int | None]) -> Stream:
        """`axes` count the scratch's own. The strides follow once the block's size is known."""
        scratch = self._scratches[key]
        strides = [self._zero if axis is None else self._one for axis in axes]
        fastest = axes.index(scratch.fastest) if scratch.fastest in axes else None
        stream = Stream(Place.SCRATCH, scratch.dtype, self._zero, strides, fastest)
        scratch.users.append((stream, axes))
        return stream

    def _new_scratch(
        self, key: object, dtype: DType, one: Traversal, loops: Sequence[int]
    ) -> Stream:
        fastest = loops.index(one.vector) if one.vector in loops else len(loops) - 1
        self._scratches[key] = _Scratch(dtype, [one.extents[k] for k in loops], fastest)
        return self._in_scratch(key, _positions(loops, len(one.extents)))

    def _read(self, read: Access) -> Stream:
        if read.base in self.given:
            return self._operand(read.base, read.axes)
        own = real_axes(read.base)
        return self._in_scratch(read.base, [x if x is None else own.index(x) for x in read.axes])

    # Traversals

    def _start(self, nest: LoopNest, extents: list[Val]) -> Traversal:
        """With all that it reads, and what it writes of its whole domain to shared memory."""
        reads = {x: self._read(x) for x in nest.inputs if type(x.base.type) is not Scalar}
        one = Traversal(extents, len(extents) - 1, nest.steps, dict(reads.items()))
        for node in (x for x in nest.steps if x in self.segment.results):
            one.writes.append((node, self._result(node, loop_axes(node))))
        one.writes += [(x, self._operand(ops.accessed(x), loop_axes(x))) for x in nest.stores]
        one.folds += [Fold(node, folded_loops(node)) for node in nest.folds]
        return one

    def _flattened(self, nest: LoopNest, extents: list[Val]) -> bool:
        """Loops that all arrays run through end to end become one."""
        is_total = all(not real_axes(node) for node in nest.folds)
        if len(extents) == 1 or not is_total:
            return False
        one = self._start(nest, list(extents))
        is_dense = self.caller.is_dense
        is_whole = all(read.is_whole for read in one.reads if isinstance(read, Access))
        are_dense = is_whole and all(map(is_dense, self.sources.values()))
        for loop in reversed(range(1, len(extents))):
            if are_dense or all(_runs_on(x, loop, one.extents[loop]) for x in one.streams):
                one.extents[loop - 1 : loop + 1] = [one.extents[loop - 1] * one.extents[loop]]
                for stream in one.streams:
                    del stream.strides[loop - 1]
                    if stream.fastest is not None and stream.fastest >= loop:
                        stream.fastest -= 1
        for fold in one.folds:
            fold.loops = list(range(len(one.extents)))
        self.shared = self._shared_loops([one.extents])
        self._finish(nest, one)
        return True

    def _add(self, nest: LoopNest, extents: list[Val]) -> None:
        self._finish(nest, self._start(nest, extents))

    def _finish(self, nest: LoopNest, one: Traversal) -> None:
        every_loop = range(len(one.extents))
        one.vector = min(reversed(every_loop), key=lambda k: self._cost(nest, one, k))
        for key, stream in list(one.reads.items()):
            self._rearrange(one, key, stream)
        for node in (node for node in nest.steps if node in self._handed_on):
            one.writes.insert(
                0, (node, self._new_scratch(node, node.numeric.dtype, one, every_loop))
            )
        afterwards = [x for fold in one.folds for x in self._place_fold(one, fold)]
        self._traversals += [one, *afterwards]

    def _cost(self, nest: LoopNest, one: Traversal, vector: int) -> float:
        """Roughly in cycles, for one element."""
        length = max(_guess(one.extents[vector]), 1)
        if vector < self.shared - 1:
            return math.inf
        if vector == self.shared - 1 and vector < len(one.extents) - 1:
            length = min(length, _SHORT_ROW)
        each, per_row = nest.arithmetic / 2, 4.0 + len(one.streams)
        for stream in one.streams:
            is_reused = any(stride.constant == 0 for stride in stream.strides)
            if stream.strides[vector].constant != 0:
                is_read = stream in one.reads.values()
                is_near = stream.fastest == vector or (is_read and is_reused)
                period = period_of(stream.strides[vector], form_of(stream.dtype))
                each += (
                    1
                    if is_near
                    else (period or self.lanes) * (2 if is_read else 4) / (1 + bool(period))
                )
        for fold in one.folds:
            each += 1.5 * (vector not in fold.loops)
            per_row += 10 * (vector in fold.loops and len(fold.loops) < len(one.extents))
        return (each * math.ceil(length / self.lanes) + per_row) / length

    def _rearrange(self, one: Traversal, key: object, stream: Stream) -> None:
        """What is read many times along a loop that it is not contiguous in is copied first."""
        loops = [k for k, stride in enumerate(stream.strides) if stride.constant != 0]
        if (
            one.vector not in loops
            or stream.fastest == one.vector
            or len(loops) == len(one.extents)
        ):
            return
        if loops[: self.shared] != list(range(self.shared)):
            stream.fastest = one.vector if stream.place is Place.SHARED else stream.fastest
            return
        one.reads[key] = self._new_scratch((one, key), stream.dtype, one, loops)
        copy = self._part_of(one, loops)
        stream.strides = [stream.strides[k] for k in loops]
        stream.fastest = loops.index(stream.fastest) if stream.fastest in loops else None
        for scratch in self._scratches.values():
            scratch.users = [
                (x, [axes[k] for k in loops] if x is stream else axes) for x, axes in scratch.users
            ]
        copy.reads[key] = stream
        copy.writes.append((key, self._in_scratch((one, key), range(len(loops)))))
        self._traversals.append(copy)

    def _part_of(self, one: Traversal, loops: Sequence[int]) -> Traversal:
        vector = loops.index(one.vector) if one.vector in loops else len(loops) - 1
        return Traversal([one.extents[k] for k in loops], vector)

    def _place_fold(self, one: Traversal, fold: Fold) -> list[Traversal]:
        """Gives the traversals that must follow."""
        node, count = fold.node, len(one.extents)
        kept = [k for k in range(count) if k not in fold.loops]
        if not kept:
            return []
        if kept[: self.shared] != list(range(self.shared)):
            self._place_partial(one, fold, kept)
            return []
        own, each = real_axes(node), range(len(kept))
        is_natural = one.vector not in kept[:-1]
        if node in self._handed_on or not is_natural:
            fold.stream = self._new_scratch(node, node.numeric.dtype, one, kept)
            again = functools.partial(self._in_scratch, node, each)
        else:
            fold.stream = self._result(
                node, [x if x is None else own[x] for x in _positions(kept, count)]
            )
            again = functools.partial(self._result, node, own)
        fold.is_only_write = fold.loops in ([], [one.vector])
        if not fold.is_only_write:
            start = self._part_of(one, kept)
            start.writes.append((fold.prim.identity(node.numeric.dtype), again()))
            self._traversals.append(start)
        if fold.stream.place is Place.SHARED or node not in self.segment.results:
            return []
        copy = self._part_of(one, kept)
        copy.reads[node] = again()
        copy.writes.append((node, self._result(node, own)))
        return [copy]

    def _place_partial(self, one: Traversal, fold: Fold, kept: list[int]) -> None:
        """Its array has the vector loop's axis last, even if it must then be copied."""
        node, own = fold.node, real_axes(fold.node)
        permutation = sorted(range(len(kept)), key=lambda k: kept[k] == one.vector)
        array = self.caller.allocate(
            self.call, node.numeric.dtype, [one.extents[kept[k]] for k in permutation]
        )
        self.permuted.update([node] if permutation != sorted(permutation) else [])
        sizes, strides = [self._one] * node.numeric.ndim, [self._zero] * node.numeric.ndim
        for position, k in enumerate(permutation):
            sizes[own[k]], strides[own[k]] = array.sizes[position], array.strides[position]
        self.results[node] = array.with_axes(sizes, strides)
        axes = [x if x is None else own[x] for x in _positions(kept, len(one.extents))]
        fold.stream = attrs.evolve(self._stream(self.results[node], axes), place=Place.PARTIAL)
        fold.stream.fastest = kept[permutation[-1]]
        self._partials.append((fold, product(array.sizes, self._one)))

    # Blocks

    def _block(self) -> tuple[Val, bool]:
        code, last = self.code, self.shared - 1
        rows = [product(one.extents[self.shared :], self._one) for one in self._traversals]
        longest = functools.reduce(code.maximum, rows, self._one)
        block = code.maximum(self._one * BLOCK_ELEMENTS / longest, 1)
        if any(one.vector == last for one in self._traversals):
            block = code.units(block, _SHORT_ROW) * _SHORT_ROW
        count = self._traversals[0].extents[last]
        if count.constant is not None or not _is_small(block * longest):  # to save scratch
            block = code.minimum(block, code.maximum(count, 1))
        return block, _is_small(block * longest)

    def _place_scratches(self, block: Val) -> Val:
        end = self._zero
        for scratch in self._scratches.values():
            extents = dict(enumerate(scratch.extents)) | {self.shared - 1: block}
            inner = [axis for axis in extents if axis >= self.shared - 1]
            steps, step = {}, self.code.const(scratch.dtype.itemsize)
            for axis in sorted(
                inner, key=lambda axis: (axis == scratch.fastest, axis), reverse=True
            ):
                steps[axis], step = step, step * extents[axis]
            for stream, axes in scratch.users:
                stream.data = end
                stream.strides = [
                    self._zero if x is None else steps.get(x, self._zero) for x in axes
                ]
            end += self.code.units(step, 64) * 64
        return end


def _is_small(elements: Val) -> bool:
    return elements.constant is not None and elements.constant <= 4 * BLOCK_ELEMENTS


def _positions(loops: Sequence[int], count: int) -> list[int | None]:
    return [loops.index(k) if k in loops else None for k in range(count)]


def _runs_on(stream: Stream, loop: int, extent: Val) -> bool:
    """Whether a step of the loop before this one goes on where this one ends."""
    outer, inner = stream.strides[loop - 1].constant, stream.strides[loop].constant
    if inner is None or outer is None:
        return False
    return outer == inner == 0 or (extent.constant is not None and outer == inner * extent.constant)
