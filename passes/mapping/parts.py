"""`shard`: a loop over the parts that may run on threads, or a call that hands them to Dask."""

from collections.abc import Sequence
from typing import Any

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.packing import pack
from anfir.ir.types import INT, OBJECT, Ref, Rows, Tensor, Tuple, without_sizes
from anfir.ops import layouts
from anfir.passes.mapping import trips
from anfir.passes.wrappers import as_value, call, function_of, types

Splits = Sequence[int | None]


def map_parts(node: CNode) -> FuncGraph:
    """The expansion of a `shard`, as a graph `(count, *arguments) -> results`."""
    shard = ops.Shard(node)
    function, splits, sums = shard.function, shard.splits, shard.sums

    def build(count: Node, *arguments: Node) -> list[Node]:
        if is_remote(shard):
            assert isinstance(node.type, Tuple)
            return _remotely(function, splits, sums, arguments, node.type)
        return in_a_loop(function, splits, sums, count, arguments, is_parallel=True)

    return function_of(types(shard.passed), build)


def is_remote(shard: ops.Shard) -> bool:
    pairs = zip(shard.arguments, shard.splits, strict=True)
    return any(split is not None and x.type == OBJECT for x, split in pairs)


def in_a_loop(
    function: FuncGraph,
    splits: Splits,
    sums: Sequence[bool],
    count: Node,
    arguments: Sequence[Node],
    is_parallel: bool,
) -> list[Node]:
    slots = [trips.slots_for(count, result.numeric) for result in function.results]
    bounds = {k: _bounds(arguments[k], count) for k in dict.fromkeys(splits) if k is not None}

    def trip(i: Node, *given: Node) -> None:
        own = dict(zip(bounds, given[len(slots) :], strict=False))
        pairs = zip(given[len(slots) + len(own) :], splits, strict=True)
        results = call(function, [x if k is None else _part(x, own[k], i) for x, k in pairs])
        for place, result in zip(given, results, strict=False):
            trips.fill_slot(place, i, result)

    trips.for_each_trip(count, [*slots, *bounds.values(), *arguments], trip, is_parallel)
    pairs = zip(slots, sums, strict=True)
    return [(_added if is_sum else _concatenated)(place, count) for place, is_sum in pairs]


def _bounds(lengths: Node, count: Node) -> Node:
    bounds, each = ops.empty(INT.dtype, ops.add(count, 1)), ops.as_ref(lengths)
    ops.set_(bounds, 0, 0)

    def add_end(i: Node) -> list[Node]:
        ops.set_(bounds, ops.add(ops.get(bounds, i), ops.get(each, i)), ops.add(i, 1))
        return []

    ops.repeat(count, add_end)
    return bounds


def _part(whole: Node, bounds: Node, i: Node) -> Node:
    start = ops.get(bounds, i)
    length = ops.subtract(ops.get(bounds, ops.add(i, 1)), start)
    return ops.load(ops.slice_(ops.as_ref(whole), 0, start, length, 1))


def _added(slots: Node, count: Node) -> Node:
    """The sum of the slots, in the order of the parts, so that every run rounds alike."""
    is_array = isinstance(slots.type, Rows)

    def item(i: Node | int) -> Node:
        return ops.load(trips.slot(slots, i)) if is_array else ops.get(slots, i)

    def add(i: Node, total: Node) -> list[Node]:
        part = item(ops.add(i, 1))
        trips.require_shape(part, ops.shape(total), "the sums of `shard` differ in an extent")
        return [ops.add(total, part)]

    return ops.repeat(ops.subtract(count, 1), add, [item(0)])[0]


def _concatenated(slots: Node, count: Node) -> Node:
    def add_length(i: Node, total: Node) -> list[Node]:
        return [ops.add(total, ops.size(trips.slot(slots, i), 0))]

    first, zero = trips.slot(slots, 0), ops.constant(0)
    (length,) = ops.repeat(count, add_length, [zero])
    others = ops.shape(first)[1:]
    whole = ops.empty(first.numeric.dtype, length, *others)

    def copy(i: Node, start: Node) -> list[Node]:
        part = trips.slot(slots, i)
        trips.require_shape(part, others, "the results of `shard` differ in an extent")
        ops.store(ops.slice_(whole, 0, start, ops.size(part, 0), 1), ops.load(part))
        return [ops.add(start, ops.size(part, 0))]

    ops.repeat(count, copy, [zero])
    return ops.load(whole)


def _remotely(
    function: FuncGraph, splits: Splits, sums: Sequence[bool], given: Sequence[Node], type_: Tuple
) -> list[Node]:
    def for_a_worker(*arrays: Node) -> list[Node]:
        results = call(function, list(map(as_value, arrays)))
        return [ops.new(x) if x.numeric.ndim else x for x in results]

    kinds = (parameter.type for parameter in function.parameters)
    taken = [Ref(x.dtype, x.shape) if isinstance(x, Tensor) else x for x in kinds]
    job = Job(pack(function_of(taken, for_a_worker)), splits, sums)
    layout = layouts.Call(job, [layouts.LEAF] * len(given))
    builder = ops.current_builder()
    results = builder.emit(ops.python, layout, OBJECT, *given)
    pairs = zip(map(layouts.item_of_leaf, range(len(sums))), type_.items, strict=True)
    return [builder.emit(ops.python, x, without_sizes(item), results) for x, item in pairs]


class Job:
    """A function with no source, and how to cut its arguments and join its results."""

    def __init__(self, packed: Any, splits: Splits, sums: Sequence[bool]) -> None:
        self.packed, self.splits, self.sums = packed, splits, sums

    def __call__(self, *arguments: Any) -> Any:
        remote = next(x for x in arguments if hasattr(x, "run_parts"))
        return remote.run_parts(self, arguments)

    def __repr__(self) -> str:
        return "job"
