"""`shard`: the function is compiled for one part, which runs locally or on a Dask worker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anfir import ops
from anfir.calling.transforms import Shard
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, Node, TraceShard
from anfir.ir.types import INT, Ref, Rows
from anfir.library.abstract.examples import ask
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.staging import Raises
from anfir.library.abstract.values import NONE, Array, Number, Record, Value, is_record, tuple_of
from anfir.library.distributed import Blocks, DaskArray
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.ops.transforms import value_of
from anfir.passes import wrappers
from anfir.passes.journal import needs_journal
from anfir.passes.mapping.parts import in_a_loop
from anfir.passes.specialize.transforms import maps, trees
from anfir.passes.specialize.transforms.snapshots import Snapshot
from anfir.passes.specialize.transforms.staged import Call, Staged


class _Parts:
    """The arguments that are split. Each is passed as a stand-in with the type of one part."""

    def __init__(self, options: Shard) -> None:
        self._options = options
        self.wholes: dict[Node, Node] = {}  # by stand-in: a reference, or an object for Dask
        self._lengths: list[Node] = []
        self._chunks: Value = NONE

    def stand_in(self, leaf: Value, axis: int) -> Value:
        if isinstance(leaf, Record) and leaf.form is DaskArray:
            dtype, ndim = leaf.detail_as(Blocks).dtype, leaf.detail_as(Blocks).ndim
            position = ask(normalize_axis_index, axis, ndim)
            given = leaf.items[0], position, self._chunks
            chunks = python_call(self._options.chunks, given, like=object())
            self._chunks = chunks if self._chunks == NONE else self._chunks
            part = ops.undefined(Ref(dtype, (None,) * ndim))
            self.wholes[part] = number_node(chunks)
            return Array(part, arrays.c_order(ndim))

        def cut(array: Array) -> Value:
            whole = maps.moved(array, ask(normalize_axis_index, axis, array.ndim), 0)
            self._lengths.append(ops.size(whole.node, 0))
            part = ops.undefined(wrappers.without_length(whole.type))
            self.wholes[part] = whole.node
            return whole.viewed(part, whole.order)

        return cut(maps.mapped_array(leaf))

    @property
    def are_remote(self) -> bool:
        return self._chunks != NONE

    def lengths(self) -> Node:
        """The length of each part: as `np.array_split` gives them, or those of Dask's chunks."""
        if self.are_remote:
            found = python_call(getattr, [self._chunks, "lengths"], like=np.zeros(1, INT.dtype))
            lengths = arrays.contents(found)
            maps.common_length([ops.reduce_sum(lengths, (0,)), *self._lengths], "shard")
            return lengths
        total = maps.common_length(self._lengths, "shard")
        count = ops.minimum(ops.maximum(total, 1), self._options.parts)
        is_longer = ops.less(ops.iota(count), ops.remainder(total, count))
        return ops.add(ops.cast(is_longer, INT.dtype), ops.floor_divide(total, count))


def shard(outer: Call, options: Shard) -> Value:
    def move_back(leaf: Value, axis: int) -> Value:
        array = maps.mapped_array(leaf)
        return maps.moved(array, 0, axis % array.ndim)

    def one_part(everything: Record) -> Value:
        inner = maps.with_mapped(target.unpacked(everything), options.in_axes, move_back)
        flat = results.flatten(inner.run())
        kinds = [x for x in trees.leaves_of(results.kind) if isinstance(x, Number | Array | Record)]
        return tuple_of(map(_for_joining, flat, kinds, results.axes))

    snapshot, parts, results = Snapshot(), _Parts(options), maps.Results(outer, options.out_axes)
    target = maps.as_they_are_now(outer, options.in_axes, snapshot)
    target = maps.with_mapped(target, options.in_axes, parts.stand_in)
    if any(is_record(leaf, DaskArray) for leaf in trees.leaves_of(target.packed())):
        raise Unsupported("a Dask array must have an axis in `in_axes`", "or pass `x.compute()`")
    lengths = parts.lengths()
    with target.unchanging(snapshot.sites):
        staged = target.closed(target.stage(target.packed(), one_part, TraceShard))
    joined = _run(target, staged, parts, lengths, [axis == "sum" for axis in results.axes])
    return results.rebuild(iter(joined), _joined)


def _for_joining(leaf: Value, kind: Value, axis: Any) -> Value:
    if axis == "sum":
        is_bool = isinstance(leaf, Number | Array) and leaf.dtype.kind == "b"
        return arrays.result(arrays.contents(leaf, INT.dtype)) if is_bool else leaf
    if not isinstance(leaf, Array) or not leaf.ndim:
        raise Raises(ValueError('numbers cannot be concatenated; `out_axes="sum"` adds them'))
    return maps.moved(leaf, ask(normalize_axis_index, axis, leaf.ndim), 0)


def _joined(node: Node, kind: Value, axis: Any) -> Value:
    if axis != "sum":
        return maps.with_first_axis_at(node, kind, axis)
    return trees.holding(node, kind)


def _run(
    target: Call, staged: Staged, parts: _Parts, lengths: Node, sums: list[bool]
) -> list[Node]:
    wholes = [parts.wholes.get(x, x) for x in staged.operands]
    written = wrappers.written_parameters(staged.graph)
    if any(
        staged.operands[k] not in parts.wholes or type(wholes[k].type) is not Ref for k in written
    ):
        raise Unsupported(
            "a part of this `shard` writes to an argument that all parts share, or to a Dask array",
            'return what it computes instead; `out_axes="sum"` adds up the parts',
        )
    target.require_no_buffer(staged.graph, written, "shard")
    wrappers.require_separate(wholes, written, target.specializer.path)
    function = _on_values(staged.graph, written, lengths)
    splits = (*(len(wholes) if x in parts.wholes else None for x in staged.operands), None)
    count, sums = ops.size(lengths, 0), [*sums, *[False] * len(written)]
    given = [*map(wrappers.as_value, wholes), lengths]
    has_lists = any(isinstance(x.type, Rows) for x in given)
    if parts.are_remote and has_lists:
        cause = "a list or variable that compiled code changes cannot be sent to Dask"
        raise Unsupported(cause, "pass an array")
    if has_lists or (needs_journal(function) and not parts.are_remote):
        joined = in_a_loop(function, splits, sums, count, given, is_parallel=False)
    else:
        joined = wrappers.applied(ops.shard, function, splits, tuple(sums), count, *given)
    for k, contents in zip(written, joined[len(joined) - len(written) :], strict=True):
        ops.store(wholes[k], contents)
    return joined


def _on_values(function: FuncGraph, written: Sequence[int], lengths: Node) -> FuncGraph:
    """A pure wrapper of `function`, which also returns the final contents of the written parts."""

    def build(*values: Node) -> list[Node]:
        pairs = enumerate(zip(function.parameters, values, strict=False))
        given = [
            wrappers.as_reference(x, k in written) if type(p.type) is Ref else x
            for k, (p, x) in pairs
        ]
        results = [*wrappers.call(function, given), *(given[k] for k in written)]
        return list(map(wrappers.as_value, results))

    taken = [value_of(p) if type(p.type) is Ref else p.type for p in function.parameters]
    return wrappers.function_of([*taken, lengths.type], build)
