"""Copies of graphs."""

from collections.abc import Iterable

import attrs

from anfir.ir.debug import DebugInfo, GraphDebugInfo, NodeDebugInfo
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode, graph_of
from anfir.ir.traces import TraceCopy
from anfir.ir.traversal import graphs


def clone(root: FuncGraph) -> FuncGraph:
    """A copy of `root` and of every graph that it reaches."""
    return clone_graphs(graphs(root))[root]


def clone_graphs(
    originals: Iterable[FuncGraph], call_site: DebugInfo | None = None
) -> dict[FuncGraph, FuncGraph]:
    """Copy these graphs together. Nodes of other graphs are shared, not copied."""
    copies: dict[FuncGraph, FuncGraph] = {}
    new_nodes: dict[Node, Node] = {}

    def derived(node: Node) -> NodeDebugInfo:
        return NodeDebugInfo(trace_info=TraceCopy(node.debug_info, call_site))

    def counterpart(node: Node) -> Node:
        graph = graph_of(node)
        return ValueNode(copies[graph]) if graph in copies else new_nodes.get(node, node)

    for graph in originals:
        copy = copies[graph] = FuncGraph(GraphDebugInfo(trace_info=TraceCopy(graph.debug_info)))
        copy.flags, copy.effect_info = dict(graph.flags), attrs.evolve(graph.effect_info)
        for parameter in graph.parameters:
            new_nodes[parameter] = copy.add_parameter(parameter.type, derived(parameter))
        for node in graph.order:
            new = new_nodes[node] = CNode((), copy, derived(node))
            new.copy_notes(node)
            new.type, new.effect_info = node.type, node.effect_info
            new.effect_handled, new.load_flag = node.effect_handled, node.load_flag
            new.forward = node.forward
            new.assigned_name = None if call_site else node.assigned_name
    for graph, copy in copies.items():
        for node, new in zip(graph.order, copy.order, strict=True):
            new.inputs = map(counterpart, node.inputs)
        copy.output = counterpart(graph.output)
    return copies
