"""`vmap` as a loop over the items."""

from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import is_light, regions
from anfir.ir import CNode, FuncGraph, Node, ValueNode
from anfir.ir.types import Rows
from anfir.passes.mapping import trips
from anfir.passes.wrappers import call, function_of, types, written_parameters

_MAX_INLINED = 300  # statements


def has_effects(function: FuncGraph) -> bool:
    return function.effect_info.io or bool(written_parameters(function))


def loop_over_items(node: CNode) -> FuncGraph:
    vmap = ops.Application(node)
    function = vmap.function

    def in_a_loop(count: Node, *arguments: Node) -> list[Node]:
        stacks = rooms(function, count, arguments)

        def trip(i: Node, *given: Node) -> None:
            results = call(function, [i, *given[len(stacks) :]])
            for stack, result in zip(given, results, strict=False):
                trips.fill_slot(stack, i, result)

        # A short, light body stays an ordinary loop, which can have lanes as well as threads.
        is_short = sum(len(graph.order) for graph in regions(function)) <= _MAX_INLINED
        is_plain = (
            is_short and is_light(function) and not any(isinstance(x.type, Rows) for x in stacks)
        )
        trips.for_each_trip(
            count, [*stacks, *arguments], trip, not (is_plain or has_effects(function))
        )
        return [ops.load(_stacked(x, count) if isinstance(x.type, Rows) else x) for x in stacks]

    return function_of(types(vmap.passed), in_a_loop)


def rooms(function: FuncGraph, count: Node, arguments: Sequence[Node]) -> list[Node]:
    return [_room(function, result, count, arguments) for result in function.results]


def _room(function: FuncGraph, result: Node, count: Node, arguments: Sequence[Node]) -> Node:
    """Storage for one result: the final stack, if the arguments determine an item's extents."""
    passed: dict[Node, Node] = dict(zip(function.parameters[1:], arguments, strict=True))

    def extent(array: Node, axis: int) -> Node | None:
        origin = inside.size_origin(array, axis)
        if isinstance(origin, tuple):
            return ops.size(passed[origin[0]], origin[1]) if origin[0] in passed else None
        if dim := ops.Dim.of(origin):
            return extent(dim.array, dim.axis)
        return origin if isinstance(origin, ValueNode) else passed.get(origin)

    inside = ops.Builder(function)
    sizes = [extent(result, axis) for axis in range(result.numeric.ndim)]
    if all(sizes):
        return ops.empty(result.numeric.dtype, count, *sizes)
    return trips.slots_for(count, result.numeric)


def _stacked(slots: Node, count: Node) -> Node:
    ops.check(ops.greater(count, 0), ValueError, "need at least one array to stack")
    first = trips.slot(slots, 0)
    stack = ops.empty(first.numeric.dtype, count, *ops.shape(first))

    def copy(i: Node) -> list[Node]:
        item = trips.slot(slots, i)
        trips.require_shape(item, ops.shape(first), "the results of `vmap` differ in an extent")
        ops.store(ops.index(stack, 0, i), ops.load(item))
        return []

    ops.repeat(count, copy)
    return stack
