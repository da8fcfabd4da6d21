"""The parsed and resolved graphs of one compilation. They outlive its restarts."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable
from types import CodeType, FunctionType
from typing import Any

from anfir.calling.sources import Fixed, Source
from anfir.frontend import parse, syntax
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    TraceCombileLikeGraphs,
    free_variables,
    graphs,
)
from anfir.ir.clone import clone_graphs
from anfir.passes.resolve import resolve_names
from anfir.passes.specialize.inputs import UserFunction


@functools.cache
def _library_graph(function: FunctionType) -> FuncGraph:
    graph = parse(function)
    resolve_names(graph, function, Fixed(function, function.__name__))
    return graph


class Parsed:
    def __init__(self) -> None:
        self.functions: dict[Source, UserFunction] = {}
        self._shared: dict[CodeType, FuncGraph] = {}
        self.free: dict[FuncGraph, list[Node]] = {}
        self.stopping: set[Node] = set()  # the steps of generators that may raise StopIteration
        self.makers = Counter[FuncGraph]()  # how many nodes make each nested function
        self.reshaped: set[Node] = set()  # the objects whose `.shape` is assigned
        self.users: defaultdict[Node, list[CNode]] = defaultdict(list)
        self._using_graphs: defaultdict[Node, list[FuncGraph]] = defaultdict(list)
        # See Note [Fallback].
        self.beyond_reach: set[Hashable] = set()  # calls of SciPy's source that do not compile
        self.own: list[object] = []  # the compiled function, and those that it only wraps
        self.in_python: set[CNode] = set()  # the calls that make what Python must share
        self.refused: dict[CNode, dict[Hashable, str]] = {}  # the cause, by a call's situation

    def user_graph(self, user: UserFunction) -> FuncGraph:
        if user.graph is None:
            user.graph = self._parse(user.function)
            resolve_names(user.graph, user.function, user.source)
        return self._indexed(user.graph)

    def _parse(self, function: Any) -> FuncGraph:
        """Parse a function. Closures with the same code get copies of one parse."""
        if not getattr(function, "__closure__", None):
            return parse(function)
        if is_first := function.__code__ not in self._shared:
            self._shared[function.__code__] = parse(function)
        shared = self._shared[function.__code__]
        copies = clone_graphs(graphs(shared))
        for original, copy in copies.items():
            copy.debug_info = original.debug_info
            pairs = zip(*([*g.parameters, *g.order] for g in (original, copy)), strict=True)
            for old, new in pairs:
                new.debug_info = old.debug_info
        if not is_first:
            link = TraceCombileLikeGraphs(shared.debug_info)
            copies[shared].debug_info = GraphDebugInfo(shared.debug_info.name, trace_info=link)
        return copies[shared]

    def globals_at(self, file: str) -> dict[str, Any] | None:
        """Of the functions that come from this file."""
        found = (user.function for user in self.functions.values())
        functions = (x for x in found if isinstance(x, FunctionType))
        return next((x.__globals__ for x in functions if x.__code__.co_filename == file), None)

    def module_of(self, file: str) -> str:
        return str((self.globals_at(file) or {"__name__": "<string>"}).get("__name__"))

    def library_graph(self, function: FunctionType) -> FuncGraph:
        return self._indexed(_library_graph(function))

    def _indexed(self, root: FuncGraph) -> FuncGraph:
        if root not in self.free:
            free = free_variables(root)
            self.free.update(free)
            for graph in free:
                self.reshaped.update(
                    x.operands[0] for x in graph.order if x.prim is syntax.set_shape
                )
                self.makers.update(
                    x.operands[0].value for x in graph.order if x.prim is syntax.closure
                )
                for used in [*(x for node in graph.order for x in node.inputs), graph.output]:
                    self._using_graphs[used].append(graph)
                for node in graph.order:
                    for operand in node.operands:
                        self.users[operand].append(node)
        return root

    def is_used_once(self, node: Node) -> bool:
        """Whether the node has at most one use, and that use is in the node's own graph."""
        return self._using_graphs[node] in ([], [node.func_graph])

    def is_temporary(self, node: Node) -> bool:
        """Whether its value has no name, and goes to one operation."""
        return not node.debug_info.name and self.is_used_once(node)

    def is_unused(self, node: Node) -> bool:
        return not self._using_graphs[node]

    def is_inside(self, graph: FuncGraph, outer: UserFunction) -> bool:
        return outer.graph is not None and graph in graphs(outer.graph)

    @staticmethod
    def place_of(node: CNode) -> Hashable:
        """A name for a node that stays the same when its function is parsed again."""
        assert node.func_graph is not None
        return node.debug_info.source_location, node.func_graph.order.index(node)
