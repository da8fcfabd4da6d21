"""The text form of a graph. It holds no addresses and is the same on every run."""

import inspect
import itertools
from collections import Counter
from typing import Any

import numpy as np

from anfir.ir.debug import DebugInfo, Location
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode, depend, update_state
from anfir.ir.traversal import free_variables
from anfir.ir.types import UNKNOWN, Type, dtype_name


def dump_ir(root: FuncGraph) -> str:
    return _Dump(root).text()


class _Dump:
    def __init__(self, root: FuncGraph) -> None:
        self.root = root
        self.free = free_variables(root)
        self.graph_names = {
            graph: f"@{graph.debug_info.label}.{index}" for index, graph in enumerate(self.free)
        }
        self.names: dict[Node, str] = {}
        self.operator_counts: Counter[str] = Counter()
        parameters = itertools.count(1)
        for graph in self.free:
            for parameter in graph.parameters:
                self.names[parameter] = f"%para{next(parameters)}_{parameter.debug_info.label}"
            self.names.update((node, f"%{index}") for index, node in enumerate(graph.order))

    def text(self) -> str:
        lines = [
            f"# IR entry: {self.graph_names[self.root]}",
            f"# Total subgraphs: {len(self.free)}",
            f"# Total nodes: {sum(len(graph.order) for graph in self.free)}",
            *(f"# {self.typed(parameter)}" for parameter in self.root.parameters),
        ]
        for graph in self.free:
            lines += ["", *self.subgraph(graph)]
        return "\n".join(lines) + "\n"

    def typed(self, node: Node) -> str:
        return self.names[node] + ("" if node.type is UNKNOWN else f": {node.type}")

    def subgraph(self, graph: FuncGraph) -> list[str]:
        head = f"subgraph {self.graph_names[graph]}"
        owners = {node.func_graph for node in self.free[graph]}
        if parent := next((outer for outer in reversed(self.free) if outer in owners), None):
            head += f" parent: {self.graph_names[parent]}"
        head += f"({', '.join(map(self.typed, graph.parameters))})"
        if graph.flags:
            head += f" flags: {self.constant(graph.flags)}"
        body = [line for node in graph.order for line in self.statement(node)]
        return [head + " {", *body, f"  Return({self.operand(graph.output, graph)})", "}"]

    def statement(self, node: CNode) -> list[str]:
        callee, *operands = (self.operand(used, node.func_graph) for used in node.inputs)
        label = node.debug_info.label
        line = f"  {self.names[node]}{f'({label})' if label else ''} = "
        line += f"{callee}({', '.join(operands)})"
        for title, notes in (("attrs", node.attrs), ("primal_attrs", node.primal_attrs)):
            line += f" {title}: {self.constant(notes)}" if notes else ""
        line += " forward" if node.in_forward_flag else ""
        if node.prim in (update_state, depend):
            return [line]
        lines = [line]
        if node.type is not UNKNOWN:
            given = ", ".join(str(operand.type) for operand in node.operands)
            lines.append(f"      : ({given}) -> {node.type}")
        path = node.debug_info.call_path
        lines.append(f"      # Scope: {self.scope(node, path)}")
        lines += [f"      # In {_place(location)}" for location in path]
        lines += _sources("Forward", node.primal_debug_infos)
        return lines + _sources("Fused", node.fused_debug_infos)

    def scope(self, node: CNode, path: list[Location]) -> str:
        operator = node.prim.name if node.prim else "call"
        self.operator_counts[operator] += 1
        scopes = ["Gradients"] * bool(node.primal_debug_infos) + ["Default"]
        scopes += [location.function for location in reversed(path)]
        return "/".join([*scopes, f"{operator}-op{self.operator_counts[operator] - 1}"])

    def operand(self, node: Node, graph: FuncGraph | None) -> str:
        if isinstance(node, ValueNode):
            return self.constant(node.value)
        name = self.names.get(node, "%<unlisted>")
        if node.func_graph is graph or node.func_graph not in self.graph_names:
            return name
        return f"$({self.graph_names[node.func_graph]}:{name})"

    def constant(self, value: Any) -> str:
        if isinstance(value, FuncGraph):
            return self.graph_names[value]
        if isinstance(value, np.generic):
            return f"{dtype_name(value.dtype)}({value})"
        if isinstance(value, np.dtype):
            return dtype_name(value)
        if isinstance(value, tuple):
            return f"({', '.join(map(self.constant, value))}{',' * (len(value) == 1)})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k}: {self.constant(v)}" for k, v in value.items()) + "}"
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return f"<{value.__name__}>"
        return str(value) if isinstance(value, Type) else repr(value)


def _place(location: Location) -> str:
    return f"{location}:{location.column}/{location.text.strip()}/"


def _sources(title: str, infos: tuple[DebugInfo, ...]) -> list[str]:
    locations = filter(None, (info.source_location for info in infos))
    return list(dict.fromkeys(f"      # {title}: {_place(location)}" for location in locations))
