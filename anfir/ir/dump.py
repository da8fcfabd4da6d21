"""The text form of a graph. It holds no addresses, and is the same on every run."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from anfir.ir.constants import constant_text, name_of
from anfir.ir.debug import DebugInfo, Location
from anfir.ir.nodes import CNode, FuncGraph, Node, ValueNode, depend, name_nodes, update_state
from anfir.ir.traversal import free_variables
from anfir.ir.types import UNKNOWN

FORMAT_VERSION = 1
RESERVED = r"""\s(),:{}$%@#"'=\[\]"""  # the characters that cannot be part of a name
MARKS = {"forward": "in_forward_flag", "stopped": "stop_gradient"}


def dump_ir(root: FuncGraph, *, brief: bool = False, plugins: Sequence[str] = ()) -> str:
    """The graph as text that `parse_ir` reads. `brief` omits the comments under each node."""
    printer = Printer(root)
    lines = [f"# anfir IR, format {FORMAT_VERSION}", *printer.summary()]
    lines += [printable(f"# Plugins: {', '.join(plugins)}")] if plugins else []
    if not brief:
        name_nodes(printer.graphs)
    for graph in printer.graphs:
        lines += ["", printer.head(graph) + " {"]
        lines += [] if brief else _places("Defined in", [graph.debug_info], indent=2)
        for node in graph.order:
            is_plumbing = node.prim in (update_state, depend)
            lines.append(f"  {printer.statement(node)}")
            if node.type is not UNKNOWN and not is_plumbing:
                lines.append(f"      : {printer.signature(node)}")
            lines += [] if brief or is_plumbing else _comments(node)
        lines += [f"  {printer.ending(graph)}", "}"]
    return "\n".join(lines) + "\n"


def _label(info: DebugInfo) -> str:
    return re.sub(f"[{RESERVED}]", "_", printable(info.label))


class Printer:
    """The pieces of the text, for every view that shows nodes."""

    def __init__(self, root: FuncGraph) -> None:
        self.root, self._free = root, free_variables(root)
        self.graphs = list(self._free)
        self._positions = {graph: k for k, graph in enumerate(self.graphs)}
        self.graph_names = {g: f"@{_label(g.debug_info)}.{k}" for g, k in self._positions.items()}
        self.names: dict[Node, str] = {}
        parameters = itertools.count(1)
        for graph in self.graphs:
            for parameter in graph.parameters:
                self.names[parameter] = f"%para{next(parameters)}_{_label(parameter.debug_info)}"
            self.names.update((node, f"%{index}") for index, node in enumerate(graph.order))

    def summary(self) -> list[str]:
        return [
            f"# IR entry: {self.graph_names[self.root]}",
            f"# Total subgraphs: {len(self.graphs)}",
            f"# Total nodes: {sum(len(graph.order) for graph in self.graphs)}",
            *(f"# {self.declaration(parameter)}" for parameter in self.root.parameters),
        ]

    def declaration(self, node: Node) -> str:
        return self.names[node] + ("" if node.type is UNKNOWN else f": {node.type}")

    def head(self, graph: FuncGraph) -> str:
        head = f"subgraph {self.graph_names[graph]}"
        head += f"({', '.join(map(self.declaration, graph.parameters))})"
        owners = {n.func_graph for n in self._free[graph] if n.func_graph in self._positions}
        if owners:
            parent = max(filter(None, owners), key=self._positions.__getitem__)
            head += f" parent: {self.graph_names[parent]}"
        return head + self._notes("flags", graph.flags)

    def statement(self, node: CNode, labelled: bool = True) -> str:
        callee, *operands = (self.operand(used, node.func_graph) for used in node.inputs)
        if isinstance(node.inputs[0], ValueNode) and not (node.prim or node.callee):
            callee = callee if callee.startswith("<") else f"({callee})"
        label = _label(node.debug_info) if labelled and node.debug_info.root_name else ""
        line = (
            f"{self.names[node]}{f'({label})' if label else ''} = {callee}({', '.join(operands)})"
        )
        line += self._notes("attrs", node.attrs) + self._notes("primal_attrs", node.primal_attrs)
        return line + "".join(f" {mark}" for mark, flag in MARKS.items() if getattr(node, flag))

    def signature(self, node: CNode) -> str:
        return f"({', '.join(str(operand.type) for operand in node.operands)}) -> {node.type}"

    def ending(self, graph: FuncGraph) -> str:
        return f"Return({self.operand(graph.output, graph)})"

    def _notes(self, title: str, notes: Mapping[str, object]) -> str:
        return f" {title}: {constant_text(notes, self.graph_names)}" if notes else ""

    def operand(self, node: Node, graph: FuncGraph | None) -> str:
        if isinstance(node, ValueNode):
            return constant_text(node.value, self.graph_names)
        name = self.names.get(node, f"%<outside>{_label(node.debug_info)}")
        if node.func_graph is graph or node.func_graph not in self.graph_names:
            return name
        return f"$({self.graph_names[node.func_graph]}:{name})"


def printable(text: str) -> str:
    """Blank out control characters, so that source text cannot break out of its comment."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _place(title: str, at: Location, indent: int) -> str:
    span = f"{at.line}:{at.column}-{at.end_line}:{at.end_column}"
    return " " * indent + printable(f"# {title} {at.file}:{span}, in {at.function}/{at.text}/")


def _places(title: str, infos: Iterable[DebugInfo], indent: int = 6) -> list[str]:
    locations = filter(None, (info.source_location for info in infos))
    return list(dict.fromkeys(_place(title, location, indent) for location in locations))


def value_text(value: object) -> str:
    """A recorded value, on one short line."""
    with np.printoptions(threshold=12, edgeitems=2, precision=6):
        text = " ".join((str(value) if isinstance(value, np.generic) else name_of(value)).split())
    return text if len(text) <= 200 else f"{text[:200]}..."


def _comments(node: CNode) -> list[str]:
    lines = [f"      # Scope: {printable(node.fullname_with_scope)}"]
    lines += [_place("In file", location, 6) for location in node.debug_info.call_path]
    lines += [f"      # Rule: {printable(rule)}"] if (rule := node.debug_info.rule) else []
    lines += _places("Forward node in", node.primal_debug_infos)
    lines += _places("Fused node in", node.fused_debug_infos)
    if node.forward is not None:
        lines.append(f"      # Value: {printable(value_text(node.forward[0].value))}")
    return lines
