"""A graph in the forms that other tools read."""

import importlib
import json
from typing import Any

from anfir.ir.dump import FORMAT_VERSION, Printer
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode


def to_networkx(root: FuncGraph) -> Any:
    """A `networkx.MultiDiGraph`, with an edge from each operand to its user.

    Nodes are named as in a dump, and have `text`, `op`, `type`, `graph`, `file` and `line`. An
    edge's key is the input's position. A graph's output has an edge to each node that names it.
    """
    printer = Printer(root)
    exported = importlib.import_module("networkx").MultiDiGraph(  # slow to load, and seldom needed
        entry=printer.graph_names[root], format=FORMAT_VERSION
    )

    def key(node: Node) -> str:
        assert node.func_graph is not None
        return f"{printer.graph_names[node.func_graph]}:{printer.names[node]}"

    for node in printer.names:
        at = node.debug_info.source_location
        exported.add_node(
            key(node),
            text=printer.statement(node) if isinstance(node, CNode) else printer.declaration(node),
            op=str(node.prim or "call") if isinstance(node, CNode) else "parameter",
            type=str(node.type),
            graph=key(node).partition(":")[0],
            file=at and at.file,
            line=at and at.line,
        )
    for node in printer.names:
        for position, used in enumerate(node.inputs if isinstance(node, CNode) else ()):
            is_graph = isinstance(used, ValueNode) and isinstance(used.value, FuncGraph)
            source = used.value.output if is_graph else used
            if source in printer.names:
                exported.add_edge(key(source), key(node), position)
    return exported


def dump_json(root: FuncGraph) -> str:
    """The graph as JSON, in NetworkX's node-link form."""
    data = importlib.import_module("networkx").node_link_data(to_networkx(root), edges="edges")
    return json.dumps(data, indent=1) + "\n"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'


def dump_dot(root: FuncGraph) -> str:
    """The graph in Graphviz's DOT language, with one cluster for each subgraph."""
    exported = to_networkx(root)
    clusters: dict[str, list[str]] = {}
    for name, node in exported.nodes.items():
        label = _quoted(f"{node['text'].partition(' primal_attrs: ')[0]}\n{node['type']}")
        shape = "ellipse" if node["op"] == "parameter" else "box"
        clusters.setdefault(node["graph"], []).append(
            f"    {_quoted(name)} [label={label}, shape={shape}];"
        )
    lines = ["digraph anfir {", '  node [fontname="monospace"];']
    for number, (graph, members) in enumerate(clusters.items()):
        lines += [
            f"  subgraph cluster_{number} {{",
            f"    label={_quoted(graph)};",
            *members,
            "  }",
        ]
    lines += [f"  {_quoted(source)} -> {_quoted(user)};" for source, user in exported.edges()]
    return "\n".join([*lines, "}"]) + "\n"
