"""Finds the values that may differ between the lanes of a loop. The others are computed once."""

from collections import defaultdict
from collections.abc import Iterable

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import called_function
from anfir.ir import CNode, FuncGraph, Node, graphs, tuple_getitem
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, has_few_elements


def varying_nodes(body: FuncGraph, counters: Iterable[Node]) -> set[Node]:
    """A branch or a loop is among them if the lanes may part ways there."""
    onward: defaultdict[Node, list[Node]] = defaultdict(list)
    starts = list(counters)
    for node in (x for graph in graphs(body) for x in graph.order):
        sources = list(node.operands)
        if node.prim is ops.loop:
            loop = ops.Loop(node)
            sources = [loop.trip_count, loop.continues]
            for carried, *given in zip(
                loop.carried, loop.initial_values, loop.next_values, strict=True
            ):
                for source in (node, *given):
                    onward[source].append(carried)
        elif node.prim is tuple_getitem:
            call, position = ops.Item(node).key
            if call.prim is ops.loop:
                sources = [ops.Loop(call).carried_at(position)]
            else:
                sources += [graph.results[position] for graph in call.subgraphs]
        elif function := called_function(node):
            sources = []
            for operand, parameter in zip(
                node.operands[::-1], function.arguments[::-1], strict=False
            ):
                onward[operand].append(parameter)
        elif node.has(Trait.ALLOCATES) or node.prim is ops.as_ref or _indexes_registers(node):
            starts.append(node)  # each lane has memory of its own
        for source in sources:
            onward[source].append(node)
    return reachable(starts, onward.__getitem__)


def _indexes_registers(node: Node) -> bool:
    if not (isinstance(node, CNode) and node.prim in (ops.index, ops.slice_)):
        return False
    return type(whole := node.operands[0].type) is Tensor and has_few_elements(whole)
