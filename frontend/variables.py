"""The state of parsing one function: the graph being filled, and what each name stands for."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import NoReturn

import attrs

from anfir.errors import compile_error
from anfir.frontend import syntax
from anfir.frontend.scopes import Scope
from anfir.frontend.sets import ConstantSet
from anfir.frontend.syntax import Missing, Symbol
from anfir.ir import (
    CNode,
    DebugInfo,
    FuncGraph,
    GraphDebugInfo,
    Location,
    Node,
    NodeDebugInfo,
    Operator,
    TraceInfo,
    ValueNode,
)


@attrs.frozen
class Origin:
    """What all the functions nested in one code object share."""

    file: str
    lines: Sequence[str] | None  # of a source that is in no file
    cells: frozenset[str]  # the free variables of the outermost function
    constant_sets: dict[object, ConstantSet]
    maybe_unbound: set[Node] = attrs.Factory(set)
    captures: dict[FuncGraph, dict[str, Node]] = attrs.Factory(dict)

    def location(self, span: Sequence[int], function: str) -> Location:
        line, column, end_line, end_column = span
        text = self.lines[line - 1].rstrip() if self.lines else None
        return Location(self.file, line, column, end_line, end_column, function, text)


@attrs.frozen
class Sibling:
    """A `def` that is still being parsed. Each reference to it builds an equal closure."""

    graph: FuncGraph
    defaults: tuple[Node, ...]


class Variables:
    def __init__(
        self,
        origin: Origin,
        scope: Scope,
        graph: FuncGraph,
        captured: dict[str, Node | Sibling],
        captured_cells: frozenset[str],
    ) -> None:
        self.origin, self.scope, self.graph = origin, scope, graph
        self.function_name = graph.debug_info.name
        self.captured = captured
        self.cell_names = scope.cells | captured_cells
        self.values: dict[str, Node] = {}
        self.snapshots: list[dict[str, Node]] = []  # cells from which handlers read variables

    def location(self, at: ast.AST) -> Location:
        span = [getattr(at, part) for part in at._attributes]
        return self.origin.location(span, self.function_name)

    def refuse(self, at: ast.AST, what: str) -> NoReturn:
        raise compile_error(f"{what} is not supported", [self.location(at)])

    def emit(self, at: ast.AST, callee: object, *operands: object) -> CNode:
        """Add a call to the graph. `callee` and the operands may be nodes or constants."""
        head = callee.node if isinstance(callee, Operator) else callee
        inputs = (x if isinstance(x, Node) else ValueNode(x) for x in (head, *operands))
        return CNode(inputs, self.graph, NodeDebugInfo(location=self.location(at)))

    @staticmethod
    def mark(node: Node, trace: type[TraceInfo]) -> Node:
        node.debug_info = NodeDebugInfo(trace_info=trace(node.debug_info))
        return node

    def derive_graph(self, at: ast.AST, trace: type[TraceInfo]) -> FuncGraph:
        origin: DebugInfo = self.graph.debug_info
        return FuncGraph(GraphDebugInfo("", self.location(at), trace(origin)))

    @contextlib.contextmanager
    def inside(self, graph: FuncGraph) -> Iterator[None]:
        """Fill a branch or loop body. Its assignments are forgotten at the end."""
        outer = self.graph, self.values
        self.graph, self.values = graph, dict(self.values)
        yield
        self.graph, self.values = outer

    def current(self, name: str) -> Node:
        """A local's node, which for a cell is the cell itself."""
        if name not in self.values:
            self.values[name] = ValueNode(Missing.UNBOUND)
        return self.values[name]

    def may_be_unbound(self, node: Node) -> bool:
        unbound = isinstance(node, ValueNode) and node.value is Missing.UNBOUND
        return unbound or node in self.origin.maybe_unbound

    def read(self, at: ast.AST, name: str) -> Node:
        is_local = name in self.scope.local
        node = self.current(name) if is_local else self.captured.get(name)
        error = UnboundLocalError if is_local else NameError
        if node is None:
            return self.emit(at, syntax.resolve, self._symbol(name))
        if isinstance(node, Sibling):
            return self.emit(at, syntax.closure, node.graph, *node.defaults)
        if name in self.cell_names:
            node = self.emit(at, syntax.cell_get, node, name, error)
            return self.emit(at, syntax.bound, node, name, error)
        if self.may_be_unbound(node) or name in self.scope.deleted:
            return self.emit(at, syntax.bound, node, name, error)
        return node

    def write(self, at: ast.AST, name: str, value: Node) -> None:
        if name in self.cell_names:
            cell = self.values[name] if name in self.scope.local else self.captured[name]
            self.emit(at, syntax.cell_set, cell, value)
        elif name in self.scope.local:
            if isinstance(value, CNode) and not value.debug_info.name:
                value.debug_info.name = name
            self.values[name] = value
            for cells in self.snapshots:
                if name in cells:
                    self.emit(at, syntax.cell_set, cells[name], value)
        else:
            self.emit(at, syntax.rebind, self._symbol(name), value)

    def _symbol(self, name: str) -> Symbol:
        return Symbol(name, name in self.origin.cells and name not in self.scope.global_names)
