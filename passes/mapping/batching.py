"""Batching: rewrites straight-line code for one item into code for all, by each `batch` rule."""

from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGuard,
    TraceVmapOperation,
    free_variables,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.traits import Trait
from anfir.ir.types import Ref
from anfir.ops.attributes import FROZEN
from anfir.passes.wrappers import written_parameters


def batched(function: FuncGraph) -> FuncGraph | None:
    """Turn `(i, *arguments)` into `(count, *arguments)`. None if the function needs a loop."""
    effects = function.effect_info
    # Writes are batched only for the sake of a scatter-add, as in the gradient of a gather.
    scatters = any(node.prim is ops.scatter_add for node in function.order)
    has_writes = effects.memory and (not scatters or bool(written_parameters(function)))
    if has_writes or effects.io or effects.back_mem:
        return None
    graph = clone_graphs(regions(function))[function]
    return graph if _Batcher(graph).run() else None


class _Batcher:
    def __init__(self, graph: FuncGraph) -> None:
        self._graph, self._free = graph, free_variables(graph)
        self._counter = graph.parameters[0]
        self._count = graph.parameters[0] = graph.add_parameter(self._counter.type)
        graph.parameters.pop()
        self._has_writes = graph.effect_info.memory
        self._new: dict[Node, Node] = {}
        self._mapped: set[Node] = {self._counter}

    def run(self) -> bool:
        graph = self._graph
        results, order, graph.order = graph.results, graph.order[:-1], []
        with ops.Builder(graph) as builder:
            self._new[self._counter] = ops.iota(self._count)
            for node in order:
                captured = (x for inner in node.subgraphs for x in self._free[inner])
                if any(x in self._new for x in captured):
                    return False
                builder.notes = node
                with TraceGuard(TraceVmapOperation(node.debug_info)):
                    if not self._visit(node):
                        return False
            builder.notes = None
            stacks = (ops.for_each(self._count, self._now(x), x in self._mapped) for x in results)
            graph.set_results(list(stacks))
        return True

    def _now(self, node: Node) -> Node:
        return self._new.get(node, node)

    def _visit(self, node: CNode) -> bool:
        prim, operands = node.prim, list(map(self._now, node.operands))
        mapped = [operand in self._mapped for operand in node.operands]
        if not any(mapped):
            node.inputs = node.inputs[0], *operands
            self._graph.order.append(node)
            if self._has_writes and self._may_be_written(node):  # each item needs its own
                self._new[node] = ops.new(ops.for_each(self._count, ops.read(node), False))
                self._mapped.add(node)
            return not node.effect_info.memory
        if prim is ops.dim:
            self._new[node] = ops.size(operands[0], ops.Dim(node).axis + 1)
            return True
        if not isinstance(prim, ops.Primitive):
            return False
        new = self._all_items(node, mapped) or prim.batch(self._count, operands, mapped)
        if new is not None:
            self._new[node] = new
            self._mapped.add(node)
        return new is not None

    def _may_be_written(self, node: CNode) -> bool:
        return node.has(Trait.ALLOCATES) and type(node.type) is Ref and not FROZEN.is_on(node)

    def _all_items(self, node: CNode, mapped: Sequence[bool]) -> Node | None:
        """Batch `array[i]`, where `i` is the item counter, as a slice of the array itself."""
        if mapped[0] or node.operands[-1] is not self._counter:
            return None
        whole = self._now(node.operands[0])
        if node.prim is ops.get and len(mapped) == 2:
            return ops.load(self._first_items(whole))
        is_first_axis = node.prim is ops.index and node.operands[1].value == 0
        return self._first_items(whole) if is_first_axis else None

    def _first_items(self, ref: Node) -> Node:
        return ops.slice_(ref, 0, 0, self._count, 1)
