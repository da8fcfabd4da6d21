"""Functions: the outermost one, nested `def`s, lambdas and comprehensions."""

import ast
import inspect
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NoReturn

from anfir.calling.recordings import Recording
from anfir.errors import compile_error
from anfir.frontend import syntax
from anfir.frontend.comprehensions import give_private_names, parts_of
from anfir.frontend.desugar import desugared
from anfir.frontend.grammar import require_known_syntax
from anfir.frontend.handlers import Handlers
from anfir.frontend.scopes import assigned, defaults, parameters, scope_of
from anfir.frontend.sets import constant_sets
from anfir.frontend.source import Function, definition
from anfir.frontend.statements import RESULT
from anfir.frontend.syntax import Missing
from anfir.frontend.trees import Collect, as_loops, build, placed
from anfir.frontend.variables import Origin, Sibling
from anfir.ir import (
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceListComp,
    ValueNode,
    free_variables,
)


def parse(function: FunctionType | Recording) -> FuncGraph:
    """The graph of a Python function. Its flag `signature` says how to bind arguments."""
    if isinstance(function, Recording):
        return function.copy_of_graph()
    code = function.__code__
    tree, placed_code, lines = definition(code, function.__globals__)
    file, cells = placed_code.co_filename, frozenset(code.co_freevars)
    origin = Origin(file, lines, cells, constant_sets(placed_code))

    def refuse(at: Any, what: str) -> NoReturn:
        span = at.lineno, at.col_offset, at.end_lineno, at.end_col_offset
        raise compile_error(f"{what} is not supported", [origin.location(span, code.co_name)])

    scopes = code.co_qualname.split(".")[:-1]
    classes = (
        [a for a, b in zip(scopes, [*scopes[1:], ""], strict=True) if "<locals>" not in (a, b)]
        if scopes
        else []
    )
    require_known_syntax(tree, refuse)
    tree = desugared(tree, "".join(classes[-1:]), refuse)
    give_private_names(tree)
    graph = FuncGraph(GraphDebugInfo(code.co_name))
    FunctionParser(origin, scope_of(tree), graph, {}, frozenset()).fill(tree)
    _name_captures(graph, origin)
    return graph


def _name_captures(root: FuncGraph, origin: Origin) -> None:
    """Set the flag `captures`: for each name, its free variable's index, or `(constant,)`."""
    free = free_variables(root) if origin.captures else {}
    for graph in origin.captures.keys() & free.keys():
        graph.flags["captures"] = {
            name: (node.value,) if isinstance(node, ValueNode) else free[graph].index(node)
            for name, node in origin.captures[graph].items()
            if node in free[graph]
            or (isinstance(node, ValueNode) and node.value is not Missing.UNBOUND)
        }


def _signature(function: Function) -> inspect.Signature:
    given, kinds = function.args, inspect.Parameter
    positional = [*given.posonlyargs, *given.args]
    optional = positional[len(positional) - len(given.defaults) :]
    optional += [
        p for p, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default
    ]
    groups: list[tuple[Sequence[ast.arg | None], inspect._ParameterKind]] = [
        (given.posonlyargs, kinds.POSITIONAL_ONLY),
        (given.args, kinds.POSITIONAL_OR_KEYWORD),
        ([given.vararg], kinds.VAR_POSITIONAL),
        (given.kwonlyargs, kinds.KEYWORD_ONLY),
        ([given.kwarg], kinds.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            inspect.Parameter(p.arg, kind, default=... if p in optional else kinds.empty)
            for members, kind in groups
            for p in members
            if p
        ]
    )


_CONTAINERS: dict[type, tuple[object, object]] = {
    ast.ListComp: (syntax.make_list, list.append),
    ast.SetComp: (set, set.add),
    ast.DictComp: (syntax.make_dict, operator.setitem),
}


class FunctionParser(Handlers):
    def fill(self, function: Function) -> None:
        graph = self.graph
        graph.debug_info.location = self.location(function)
        graph.flags["signature"] = _signature(function)
        self._make_cells(function, self.scope.cells)
        for parameter in parameters(function):
            info = NodeDebugInfo(parameter.arg, self.location(parameter))
            self.write(parameter, parameter.arg, graph.add_parameter(debug_info=info))
        if hasattr(function, "consumer_parameters"):
            graph.flags["generator"] = True
        if not isinstance(function.body, list):
            graph.output = self.value(function.body)
            return
        body = [*function.body, ast.copy_location(ast.Return(None), function.body[-1])]
        self.liveness.analyse(body, set())
        self.block(body)
        graph.output = self.values[RESULT]

    def _make_cells(self, at: ast.AST, names: frozenset[str]) -> None:
        for name in sorted(names):
            self.values[name] = self.emit(at, syntax.make_cell)

    def _nested(self, function: Function, graph: FuncGraph, siblings: dict[str, Sibling]) -> None:
        captured: dict[str, Node | Sibling] = {}
        for name in scope_of(function).free:
            if name in siblings and name not in self.cell_names:
                captured[name] = siblings[name]
            elif name in self.scope.local:
                captured[name] = self.current(name)
            elif name in self.captured:
                captured[name] = self.captured[name]
        cells = self.cell_names & captured.keys()
        FunctionParser(self.origin, scope_of(function), graph, captured, cells).fill(function)
        self.origin.captures[graph] = {k: x for k, x in captured.items() if isinstance(x, Node)}

    def visit_Lambda(self, node: ast.Lambda) -> Node:
        graph = FuncGraph(GraphDebugInfo(getattr(node, "name", "<lambda>")))
        values = list(map(self.value, defaults(node)))
        self._nested(node, graph, {})
        if node in self.scope.lent:
            graph.flags["lent"] = True  # the closure must not escape the call that takes it
        return self.emit(node, syntax.closure, graph, *values)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        group = self.scope.groups[node]
        if node is not group[0]:
            return
        decorators = list(map(self.value, node.decorator_list))
        values = tuple(map(self.value, defaults(node)))
        graphs = [
            FuncGraph(GraphDebugInfo(getattr(member, "shown", member.name))) for member in group
        ]
        siblings = {m.name: Sibling(graph, values) for m, graph in zip(group, graphs, strict=True)}
        for member, graph in zip(group, graphs, strict=True):
            self._nested(member, graph, {} if decorators else siblings)
        for member, graph in zip(group, graphs, strict=True):
            function = self.emit(member, syntax.closure, graph, *values)
            for decorator in reversed(decorators):
                function = self.emit(member, decorator, function)
            self.write(member, member.name, function)

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Node:
        make, add = _CONTAINERS[type(node)]
        container = self.mark(self.emit(node, make), TraceListComp)
        collect = build(Collect, parts=parts_of(node), add=add, container=container)
        loop = placed(as_loops(node.generators, collect), node)
        self._make_cells(node, self.scope.cells & assigned(part.target for part in node.generators))
        self.liveness.analyse([loop], set())
        self.visit(loop)
        return container

    visit_SetComp = visit_DictComp = visit_ListComp

    def visit_Collect(self, node: Collect) -> None:
        self.emit(node, node.add, node.container, *map(self.value, node.parts))
