"""A form of the IR for reading only: one line for each node, with the source's names."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from anfir.ir.constants import constant_text
from anfir.ir.dump import printable
from anfir.ir.library_calls import LibraryCall
from anfir.ir.nodes import (
    CNode,
    FuncGraph,
    Node,
    ValueNode,
    depend,
    make_tuple,
    tuple_getitem,
    update_state,
)
from anfir.ir.traversal import graphs
from anfir.ir.types import UNKNOWN, Tuple

_MAX_CONSTANT = 40  # characters


def dump_brief(root: FuncGraph) -> str:
    """Tokens, attrs and the insides of library calls are left out, so it cannot be parsed."""
    everything = graphs(root)
    calls = filter(None, (LibraryCall.of(x) for graph in everything for x in graph.order))
    hidden = {inner for call in calls for inner in graphs(call.node.subgraphs[0])}
    shown = [graph for graph in everything if graph not in hidden]
    names = _Names(shown, everything)
    return "\n".join(names.text(graph) for graph in shown)


def _statements(graph: FuncGraph) -> list[CNode]:
    returned = graph.result if graph.result.is_apply(make_tuple) else None
    return [x for x in graph.order if x is not returned and x.prim not in (update_state, depend)]


class _Names:
    def __init__(self, shown: list[FuncGraph], everything: list[FuncGraph]) -> None:
        self._counts: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        self._graphs = {graph: self._new(f"@{_function(graph)}") for graph in everything}
        nodes = (x for graph in shown for x in (*graph.arguments, *_statements(graph)))
        self._items: defaultdict[Node, list[CNode]] = defaultdict(list)
        self._nodes: dict[Node, str] = {}
        for node in nodes:
            if isinstance(node, CNode) and _is_result(node):
                twins = (
                    x for x in self._items[node.operands[0]] if _position(x) == _position(node)
                )
                if twin := next(twins, None):
                    self._nodes[node] = self._nodes[twin]
                    continue
                self._items[node.operands[0]].append(node)
            if not isinstance(node.type, Tuple) or node.is_apply(make_tuple):
                self._nodes[node] = self._new(_variable(node))

    def _new(self, name: str) -> str:
        number = next(self._counts[name])
        return f"%{number}" if not name else f"{name}.{number}" if number else name

    def _operand(self, given: object) -> str:
        if isinstance(given, Node) and not isinstance(given, ValueNode):
            return self._nodes.get(given, "?")
        if isinstance(given, tuple | list):
            return f"[{', '.join(map(self._operand, given))}]"
        text = constant_text(given.value if isinstance(given, Node) else given, self._graphs)
        return text if len(text) <= _MAX_CONSTANT else f"{text[: _MAX_CONSTANT - 3]}..."

    def _typed(self, node: Node) -> str:
        return self._nodes[node] + ("" if node.type is UNKNOWN else f": {node.type}")

    def _targets(self, node: CNode) -> str:
        if node in self._nodes:
            return f"{self._typed(node)} = "
        items = {_position(item): self._typed(item) for item in self._items[node]}
        targets = (items.get(k, "_") for k in range(max(items, default=-1) + 1))
        return f"{', '.join(targets)} = " if items else ""

    def _line(self, node: CNode) -> str:
        callee, *operands = map(self._operand, (node.inputs[0], *node.operands))
        if call := LibraryCall.of(node):
            named = (f"{key}={self._operand(item)}" for key, item in call.kwargs.items())
            callee, operands = call.name, [*map(self._operand, call.args), *named]
        at, rule = node.debug_info.source_location, node.debug_info.rule
        notes = [f"{PurePath(at.file).name}:{at.line}"] if at else []
        notes += ["gradient"] * bool(node.primal_debug_infos) + [f"by {rule}"] * bool(rule)
        statement = f"  {self._targets(node)}{callee}({', '.join(operands)})"
        return printable(f"{statement:60}  # {', '.join(notes)}")

    def text(self, graph: FuncGraph) -> str:
        head = f"{self._graphs[graph]}({', '.join(map(self._typed, graph.arguments))})"
        ending = f"  return {', '.join(map(self._operand, graph.results))}".rstrip()
        lines = (self._line(node) for node in _statements(graph) if not _is_result(node))
        return "\n".join([head, *lines, ending, ""])


def _is_result(node: CNode) -> bool:
    """It is shown to the left of its call."""
    whole = node.operands[0] if node.prim is tuple_getitem else None
    return isinstance(whole, CNode) and bool(whole.subgraphs)


def _position(item: CNode) -> int:
    return int(item.operands[1].value)


def _function(graph: FuncGraph) -> str:
    at = graph.debug_info.source_location
    return printable(at.function) if at else "graph"


def _variable(node: Node) -> str:
    """The name in the source. A gradient's nodes lead back to variables that they do not hold."""
    name = node.debug_info.root_name
    is_backward = isinstance(node, CNode) and node.primal_debug_infos
    at = node.debug_info.source_location
    is_own = name.isidentifier() and not is_backward and not (at and name == at.function)
    return name if is_own else ""
