"""Runs a function once for a group of items that all take the same path through it.

The products of a Jacobian do: only their tangents differ. So the function's own values are computed
once, and each tangent gets a first axis for the group, which for a number is one vector register.
Unlike `batching.py`, this goes through branches, loops, writes and lists.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, base_of, has_memory, row_fields
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import flows, is_light, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGuard,
    TraceVmapOperation,
    clone,
    make_tuple,
    statements,
    tuple_getitem,
)
from anfir.ir.traits import Trait
from anfir.ir.types import MAX_TINY, Numeric, Ref, Rows, Tensor, Type, is_tiny, static_shape
from anfir.passes.mapping import trips
from anfir.passes.mapping.items import rooms
from anfir.passes.wrappers import as_value, call, function_of, types

_WIDTH, _MAX_WIDTH = 8, 16
_SHAPE_ONLY = ops.dim, ops.rows_length
_PASSING_LISTS = (
    *(ops.rows_length, ops.rows_get, ops.rows_set, ops.rows_append, ops.rows_pop),
    *(ops.loop, make_tuple),
)


class _Unfit(Exception):
    pass


def in_lockstep(vmap: CNode) -> FuncGraph | None:
    """As `map_items`. None if the items may part ways, or a loop over them will get lanes."""
    function, (count, *_) = ops.Application(vmap).function, ops.Application(vmap).passed
    nodes = list(statements(function))
    if is_light(function) or not any(x.prim is ops.loop for x in nodes):
        return None
    if any(x.prim is None or isinstance(x.prim, ops.Applies) or x.effect_info.io for x in nodes):
        return None
    try:
        group = _Group(clone(function), ops.constant_or(count, math.inf))
    except _Unfit:
        return None

    def build(count: Node, *arguments: Node) -> list[Node]:
        stacks = rooms(function, count, arguments)
        if any(isinstance(x.type, Rows) for x in stacks):
            raise _Unfit

        def trip(number: Node, count: Node, *given: Node) -> None:
            first = ops.multiply(number, group.width)
            items = ops.minimum(ops.add(ops.iota(group.width), first), ops.subtract(count, 1))
            own = ops.minimum(ops.subtract(count, first), group.width)
            results = call(group.graph, [items, *given[len(stacks) :]])
            for stack, result in zip(given, results, strict=False):
                rows = ops.load(ops.slice_(ops.new(result), 0, 0, own, 1))
                ops.store(ops.slice_(stack, 0, first, own, 1), rows)

        groups = ops.floor_divide(ops.add(count, group.width - 1), group.width)
        trips.for_each_trip(groups, [count, *stacks, *arguments], trip, is_parallel=True)
        return list(map(ops.load, stacks))

    try:
        return function_of(types(ops.Application(vmap).passed), build)
    except _Unfit:
        return None


class _Group:
    """`graph` takes a vector of item numbers in place of one."""

    def __init__(self, graph: FuncGraph, count: float) -> None:
        self.graph, self._aliases = graph, Aliases(graph)
        self._varying = self._reached(graph.parameters[0])
        nodes = [x for region in regions(graph) for x in (*region.parameters, *region.order)]
        self._mapped = {x for x in nodes if self._key(x) in self._varying}
        self.width = 1
        if any(self._type(x) != x.type for x in graph.parameters[1:]):
            raise _Unfit
        for node in (x for x in statements(graph) if x.prim not in _PASSING_LISTS):
            if any(isinstance(x.type, Rows) and self._type(x) != x.type for x in node.operands):
                raise _Unfit
        sizes = (math.prod(static_shape(x.type) or ()) for x in self._mapped if is_tiny(x.type))
        room = MAX_TINY // max(sizes, default=1)  # so that what was in registers stays there
        self.width = int(count) if count <= min(room, _MAX_WIDTH) else min(room, _WIDTH)
        if self.width < 2:
            raise _Unfit
        self._new: dict[Node, Node] = {}
        with ops.Builder(graph) as self._builder:
            self._count = ops.constant(self.width)
            self._rebuild(graph, [True] * len(graph.results))

    def _key(self, node: Node) -> Hashable:
        return self._aliases[node] if type(node.type) is Ref else node

    def _reached(self, counter: Node) -> set[Hashable]:
        """The values, buffers and fields of lists that differ between the items."""
        onward: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for source, target in flows(self.graph):
            onward[self._key(source)].append(self._key(target))
        for node in statements(self.graph):
            if fields := row_fields(node):
                for field, held in (pair for pair in fields if not has_memory(pair[1])):
                    place = self._aliases[ops.accessed(node)], field
                    onward[place if held is node else held].append(node if held is node else place)
            elif not (node.subgraphs or node.prim in (make_tuple, tuple_getitem, *_SHAPE_ONLY)):
                target = ops.accessed(node) if isinstance(node.prim, ops.Write) else node
                for operand in node.operands:
                    onward[self._key(operand)].append(self._key(target))
        return reachable([counter], onward.__getitem__)

    def _is_mapped_field(self, memory: Memory, field: int) -> bool:
        held = memory.fields.get(field)
        return (held.root if held else (memory, field)) in self._varying

    def _widened(self, type_: Type, memory: Memory | None, is_mapped: bool) -> Type:
        if isinstance(type_, Rows) and memory:
            each = ((x, memory.fields.get(k), k) for k, x in enumerate(type_.fields))
            return Rows(
                [
                    self._widened(x, y and y.root, self._is_mapped_field(memory, k))
                    for x, y, k in each
                ]
            )
        if not (is_mapped and isinstance(type_, Numeric)):
            return type_
        return (Ref if type(type_) is Ref else Tensor)(type_.dtype, (self.width, *type_.shape))

    def _type(self, node: Node) -> Type:
        memory = self._aliases[node] if has_memory(node) else None
        return self._widened(node.type, memory, node in self._mapped)

    def _now(self, node: Node, is_wanted_mapped: bool = False) -> Node:
        found = self._new.get(node, node)
        is_lacking = is_wanted_mapped and node not in self._mapped
        return ops.for_each(self._count, found, False) if is_lacking else found

    def _rebuild(self, graph: FuncGraph, mapped_results: Sequence[bool]) -> None:
        results, order, graph.order = graph.results, graph.order[:-1], []
        for parameter in graph.parameters:
            parameter.type = self._type(parameter)
        for node in order:
            self._builder.notes = node
            with TraceGuard(TraceVmapOperation(node.debug_info)):
                self._visit(node)
        with TraceGuard(TraceVmapOperation(graph.debug_info)):
            graph.set_results(list(map(self._now, results, mapped_results)))

    def _visit(self, node: CNode) -> None:
        mapped, operands = [x in self._mapped for x in node.operands], node.operands
        if node.prim in (ops.rows_new, ops.undefined):
            assert isinstance(node.prim, ops.Primitive)
            self._new[node] = node.prim(self._type(node))
        elif node.prim is ops.dim:
            self._new[node] = ops.size(self._now(operands[0]), ops.Dim(node).axis + mapped[0])
        elif node.subgraphs:
            self._control(node)
        elif fields := row_fields(node):
            memory, start = self._aliases[operands[0]], len(operands) - len(fields)
            if any(mapped[: None if node.prim is ops.rows_get else start]):
                raise _Unfit
            wanted = {
                start + k: self._is_mapped_field(memory, x) for k, (x, _) in enumerate(fields)
            }
            is_read = node.prim is ops.rows_get
            self._keep(
                node,
                [
                    self._now(x, not is_read and wanted.get(k, False))
                    for k, x in enumerate(operands)
                ],
            )
        elif node.prim is tuple_getitem or not (any(mapped) or node in self._mapped):
            self._keep(node, list(map(self._now, operands)))
        elif (new := self._batched(node, list(map(self._now, operands)), mapped)) is not None:
            self._new[node] = new
        else:
            raise _Unfit

    def _keep(self, node: CNode, operands: Sequence[Node]) -> None:
        assert node.prim is not None
        node.inputs = node.inputs[0], *operands
        node.type = node.prim.infer(*operands)
        self._builder.graph.order.append(node)

    def _control(self, node: CNode) -> None:
        if loop := ops.Loop.of(node):
            steering, pairs = (
                [loop.trip_count, loop.continues],
                zip(loop.initial_values, loop.carried, strict=True),
            )
            given = [
                self._now(loop.trip_count),
                *(self._now(x, y in self._mapped) for x, y in pairs),
            ]
            wanted = [False, *(x in self._mapped for x in loop.carried)]
            operands = [node.operands[0], *given]
        else:
            cond = ops.Cond(node)
            steering, operands = [cond.test], list(map(self._now, node.operands))
            both = zip(*(side.results for side in cond.sides), strict=True)
            wanted = [not self._mapped.isdisjoint(pair) for pair in both]
        if not self._mapped.isdisjoint(steering):
            raise _Unfit
        for region in node.subgraphs:
            with self._builder.region(region):
                self._rebuild(region, wanted)
        self._keep(node, operands)

    def _batched(self, node: CNode, operands: list[Node], mapped: list[bool]) -> Node | None:
        prim, count = node.prim, self._count
        assert isinstance(prim, ops.Primitive)
        if node.has(Trait.ALLOCATES):  # in C order, which only a reshape of a view would notice
            if prim is ops.empty:
                return None if any(mapped) else prim(operands[0], count, *operands[1:])
            if prim is ops.zeros_like:
                room = ops.empty(node.numeric.dtype, count, *ops.shape(operands[0])[mapped[0] :])
                return prim(room, *operands[1:])
            return ops.new(self._now(node.operands[0], True))
        if prim is ops.regroup and base_of(node) is not node.operands[0]:
            return None
        if prim in (ops.set_, ops.accumulate) and not any(mapped[2:]):
            cell, value = operands[0], self._now(node.operands[1], True)
            for i in operands[2:]:
                cell = ops.index(cell, 1, i)
            return ops.store(cell, value if prim is ops.set_ else ops.add(as_value(cell), value))
        return prim.batch(count, operands, mapped) if any(mapped) else None
