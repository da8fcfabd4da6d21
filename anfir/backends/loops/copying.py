"""Builds a new loop from some statements of an old one's body."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from anfir import ops
from anfir.backends.marks import OURS, SCRATCH
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceCopy,
    ValueNode,
)
from anfir.ir.attributes import Attrs
from anfir.ir.types import INT, Type, is_tiny, static_shape
from anfir.ops.attributes import BORROW


def loop_over(
    count: Node,
    body: Callable[..., Sequence[Node]],
    initial: Sequence[Node],
    types: Sequence[Type],
    attrs: Attrs | None = None,
) -> list[Node]:
    """`body(i, *carried)` gives `(go_on, *carried)`. Unlike `ops.repeat`, it keeps the extents."""
    builder, graph = ops.current_builder(), FuncGraph(GraphDebugInfo())
    parameters = [graph.add_parameter(type_) for type_ in (INT, *types)]
    with builder.region(graph):
        graph.set_results(body(*parameters))
    return builder.items(builder.emit(ops.loop, graph, count, *initial, attrs=attrs or {}))


class Copier:
    """Copies statements to the end of the graph that is being built."""

    def __init__(
        self,
        given: Mapping[Node, Node],
        kept: Set[Node] | None = None,
        equals: Mapping[Node, Node] | None = None,
        marks: Callable[[CNode], Attrs] = lambda node: {},
    ) -> None:
        """If `kept` is given, only the statements in it are copied, at any depth."""
        self.copies, self._kept, self._equals, self._marks = dict(given), kept, equals or {}, marks

    def __getitem__(self, node: Node) -> Node:
        return self.copies.get(node, node)

    def add(self, nodes: Iterable[CNode], graph: FuncGraph | None = None) -> None:
        graph = graph or ops.current_builder().graph
        for node in (x for x in nodes if self._kept is None or x in self._kept):
            if node in self._equals:
                self.copies[node] = self[self._equals[node]]
                continue
            inputs = list(map(self.__getitem__, node.inputs))
            for k, x in enumerate(inputs if node.prim in (ops.cond, ops.loop) else ()):
                if isinstance(region := ops.constant_or(x), FuncGraph):
                    inputs[k] = ValueNode(self._region(region))
            self.copies[node] = new = CNode(inputs, graph, _derived(node))
            new.copy_notes(node)
            new.attrs.update(self._marks(node))
            new.type, new.effect_info = node.type, node.effect_info
            if node.prim is ops.fused:  # what is known of a segment's parameters is for one call
                new.set_input(1, ValueNode(ops.Fused(node).segment.clone()))

    def _region(self, region: FuncGraph) -> FuncGraph:
        copy = FuncGraph(GraphDebugInfo(trace_info=TraceCopy(region.debug_info)))
        for parameter in region.parameters:
            self.copies[parameter] = copy.add_parameter(parameter.type, _derived(parameter))
        self.add(region.order, copy)
        copy.output = self[region.output]
        return copy


def _derived(node: Node) -> NodeDebugInfo:
    return NodeDebugInfo(trace_info=TraceCopy(node.debug_info, None))


class Buffers:
    """Room for the values that one stage hands to another, for each trip of a block."""

    def __init__(self, values: Iterable[Node], trips: Node, is_scratch: bool) -> None:
        self._buffers: dict[Node, Node] = {}
        marks = SCRATCH.on(is_scratch)
        for value in values:
            sizes = *(static_shape(value.type) or ()), trips
            emit = ops.current_builder().emit
            self._buffers[value] = emit(ops.empty, value.numeric.dtype, *sizes, attrs=marks)

    def read(self, value: Node, trip: Node) -> Node:
        if is_tiny(value.type):
            return ops.load(ops.index(self._buffers[value], value.numeric.ndim, trip))
        return ops.get(self._buffers[value], trip)

    def write(self, value: Node, copy: Node, trip: Node) -> None:
        if is_tiny(value.type):
            ops.store(ops.index(self._buffers[value], value.numeric.ndim, trip), copy)
        else:
            ops.set_(self._buffers[value], copy, trip)


class PartialSums:
    """The first chunk of trips adds to the arrays themselves, and each other to zeros."""

    def __init__(self, arrays: Sequence[Node], chunks: Node) -> None:
        self._count = ops.maximum(ops.subtract(chunks, 1), 0)
        room = (ops.empty(x.numeric.dtype, self._count, *ops.shape(x)) for x in arrays)
        self.stacks = {x: ops.zeros_like(y, -0.0) for x, y in zip(arrays, room, strict=True)}

    def of_chunk(self, number: Node) -> dict[Node, Node]:
        def own() -> list[Node]:
            return [ops.index(x, 0, ops.subtract(number, 1)) for x in self.stacks.values()]

        chosen = self.stacks and ops.branch(ops.equal(number, 0), lambda: [*self.stacks], own)
        return dict(zip(self.stacks, chosen, strict=True))

    def add_up(self) -> None:
        def add(k: Node) -> list[Node]:
            for array, stack in self.stacks.items():
                ops.accumulate(array, part := ops.read(ops.index(stack, 0, k)))
                if isinstance(part, CNode) and part.prim is ops.load and not is_tiny(part.type):
                    BORROW.mark(part)
            return [ops.constant(True)]

        if self.stacks:
            loop_over(self._count, add, [], [], OURS.on())
