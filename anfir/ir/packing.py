"""A typed graph as flat lists, which pickle whatever its depth and need no source file."""

from typing import Any, TypeAlias

import attrs

from anfir import loading
from anfir.ir.debug import DebugInfo, GraphDebugInfo, Location, NodeDebugInfo
from anfir.ir.nodes import OPERATORS, CNode, FuncGraph, Node, Operator, ValueNode, graph_of
from anfir.ir.traces import TraceCopy
from anfir.ir.traversal import graphs

Packed: TypeAlias = list[tuple[Any, ...]]


def places(info: DebugInfo) -> list[Location]:
    """The call path, with the text of each line."""
    return [attrs.evolve(at, recorded_text=at.text) for at in info.call_path]


def info_at(path: list[Location]) -> NodeDebugInfo:
    """The inverse of `places`."""
    info = None
    for at in reversed(path):
        here = NodeDebugInfo(location=at)
        info = NodeDebugInfo(trace_info=TraceCopy(here, info)) if info else here
    return info or NodeDebugInfo()


def pack(root: FuncGraph, at: DebugInfo | None = None) -> Packed:
    """Flatten a graph without monads. Provenance is cut to call paths, or to that of `at`."""
    common = at and places(at)
    everything = graphs(root)
    nodes: list[Node] = [x for graph in everything for x in (*graph.parameters, *graph.order)]
    numbers = {thing: k for things in (everything, nodes) for k, thing in enumerate(things)}

    def edge(node: Node) -> tuple[str, Any]:
        if (named := graph_of(node)) is not None or node.func_graph is not None:
            return ("graph", numbers[named]) if named else ("node", numbers[node])
        is_operator = isinstance(node.value, Operator)
        return ("operator", node.value.name) if is_operator else ("constant", node.value)

    return [
        (
            dict(graph.flags),
            common or places(graph.debug_info),
            [parameter.type for parameter in graph.parameters],
            [
                (x.type, dict(x.attrs), common or places(x.debug_info), [*map(edge, x.inputs)])
                for x in graph.order
            ],
        )
        for graph in everything
    ]


def unpack(packed: Packed) -> FuncGraph:
    loading.load_scipy_rules()
    everything: list[FuncGraph] = []
    nodes: list[Node] = []
    edges = []
    for flags, path, types, calls in packed:
        everything.append(graph := FuncGraph(GraphDebugInfo(trace_info=TraceCopy(info_at(path)))))
        graph.flags = dict(flags)
        nodes += [graph.add_parameter(type_, info_at(path)) for type_ in types]
        for type_, notes, places_, inputs in calls:
            node = graph.output = CNode((), graph, info_at(places_))
            node.type, node.attrs = type_, dict(notes)
            nodes.append(node)
            edges.append((node, inputs))
    tables: dict[str, Any] = {"graph": everything, "operator": OPERATORS, "node": nodes}
    for node, inputs in edges:
        found = (tables[kind][key] if kind in tables else key for kind, key in inputs)
        node.inputs = [x if isinstance(x, Node) else ValueNode(x) for x in found]
    return everything[0]
