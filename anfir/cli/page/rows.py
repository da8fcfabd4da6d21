"""Turns each stage into rows: for every graph a head, its parameters, its nodes and its Return."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from anfir.cli.page.sources import Sources
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    ValueNode,
    depend,
    free_variables,
    graph_of,
    update_state,
)
from anfir.ir.constants import constant_key, constant_text
from anfir.ir.dump import Printer
from anfir.ir.types import UNKNOWN, Monad

Row = dict[str, Any]
_MAX_CONSTANT = 10  # characters


class Rows:
    """A row's `id` is the same in every stage, and its `change` compares it with the last stage.

    Its edges are lists of ids: `uses` for values, `after` for effects, `captures` for what the
    graphs that it names take from outside, and `calls` for those graphs. Empty fields are left out.
    """

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._ids: dict[Hashable, int] = {}
        self._states: dict[int, object] = {}
        self._token_keys: dict[Hashable, Hashable] = {}

    def of_stage(self, root: FuncGraph) -> list[Row]:
        printer, free = Printer(root), free_variables(root)
        previous, self._states = self._states, {}
        self._token_keys = dict(pair for graph in printer.graphs for pair in _token_keys(graph))
        rows = []
        for graph in printer.graphs:
            for key, state, row in self._of_graph(graph, printer, free):
                number = self._id(key)
                self._states[number] = state
                if number not in previous:
                    row["change"] = "new"
                elif previous[number] != state:
                    row["change"] = "edited"
                rows.append({"id": number} | {k: v for k, v in row.items() if v not in ("", [])})
        return rows

    def _id(self, key: Hashable) -> int:
        return self._ids.setdefault(self._token_keys.get(key, key), len(self._ids))

    def _of_graph(
        self, graph: FuncGraph, printer: Printer, free: dict[FuncGraph, list[Node]]
    ) -> Iterator[tuple[Hashable, object, Row]]:
        """For each row: what identifies it, what a pass may change of it, and its fields."""
        info = self._sources.number(graph.debug_info)
        flags = constant_text(graph.flags, printer.graph_names) if graph.flags else ""
        head = {"kind": "head", "text": printer.graph_names[graph], "info": info, "flags": flags}
        yield graph, flags, head
        for parameter in graph.parameters:
            row: Row = {"kind": "parameter", "text": printer.names[parameter]}
            yield parameter, parameter.type, row | self._common(parameter)
        # Until tokens are threaded, only the schedule orders the nodes that may have effects.
        last_statement: list[int] = []
        for node in graph.order:
            row = self._common(node) | self._call(node, printer) | self._edges(node.inputs, free)
            if node.is_statement:
                row["after"] += last_statement
                last_statement = [self._id(node)]
            yield node, self._state(node), row
        if graph.result.func_graph:
            info = self._sources.number(graph.result.debug_info)
        row = {"kind": "return", "text": printer.ending(graph), "info": info}
        row |= self._edges((graph.output,), free)
        row["after"] += last_statement
        if graph.result is not graph.output:
            row["result"] = printer.operand(graph.result, graph)
        yield (graph, "return"), self._input_key(graph.output), row

    def _common(self, node: Node) -> Row:
        row: Row = {
            "info": self._sources.number(node.debug_info),
            "type": "" if node.type is UNKNOWN else str(node.type),
            "rule": node.debug_info.rule,
        }
        if node.is_apply(update_state) or node.is_apply(depend) or type(node.type) is Monad:
            row["token"] = 1
        return row

    def _call(self, node: CNode, printer: Printer) -> Row:
        text, primal_attrs = printer.statement(node, labelled=False), ""
        if node.primal_attrs:
            primal_attrs = constant_text(node.primal_attrs, printer.graph_names)
            before, _, marks = text.rpartition(f" primal_attrs: {primal_attrs}")
            text = before + marks
        return {
            "kind": "node",
            "text": text,
            "label": _label(node, printer),
            "primalAttrs": primal_attrs,
            "fused": list(map(self._sources.number, node.fused_debug_infos)),
            "forward": list(map(self._sources.number, node.primal_debug_infos)),
        }

    def _edges(self, inputs: tuple[Node, ...], free: dict[FuncGraph, list[Node]]) -> Row:
        computed = [x for x in inputs if x.func_graph]
        named = [graph for graph in map(graph_of, inputs) if graph]
        captured = dict.fromkeys(x for graph in named for x in free[graph])
        return {
            "uses": [self._id(x) for x in computed if type(x.type) is not Monad],
            "after": [self._id(x) for x in computed if type(x.type) is Monad],
            "captures": list(map(self._id, captured)),
            "calls": list(map(self._id, named)),
        }

    def _input_key(self, node: Node) -> object:
        return self._id(node) if node.func_graph else graph_of(node) or constant_key(node.value)

    def _state(self, node: CNode) -> object:
        inputs = list(map(self._input_key, node.inputs))
        marks = node.in_forward_flag, node.stop_gradient
        return inputs, dict(node.attrs), node.func_graph, node.type, marks


def _token_keys(graph: FuncGraph) -> Iterator[tuple[Hashable, Hashable]]:
    """Identify each token parameter, UpdateState and Depend by its role.

    Many passes drop these nodes and thread the same tokens again, which is no change to show.
    """
    for parameter in graph.parameters:
        if type(parameter.type) is Monad:
            yield parameter, (graph, parameter.type)
    seen = Counter[Hashable]()
    for node in graph.order:
        role: Hashable
        if node.prim is update_state:
            role = graph, node.type, node.inputs[-1]
        elif node.prim is depend:
            role = graph, node.inputs[-1].type
        else:
            continue
        seen[role] += 1
        yield node, (role, seen[role])


def _label(node: CNode, printer: Printer) -> str:
    """For a box in the drawing: the callee and the short constants, which have no edges."""
    callee = "call" if node.inputs[0].func_graph else printer.operand(node.inputs[0], None)
    constants = (printer.operand(x, None) for x in node.operands if isinstance(x, ValueNode))
    return " ".join([callee, *(text for text in constants if len(text) <= _MAX_CONSTANT)])
