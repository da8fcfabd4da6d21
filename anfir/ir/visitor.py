"""Visitors: one method for each primitive, called operands first."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

from anfir import loading
from anfir.ir.debug import TraceGuard
from anfir.ir.nodes import OPERATORS, CNode, FuncGraph, Node, Parameter, ValueNode
from anfir.ir.traces import TraceOpt
from anfir.ir.traversal import graphs, reschedule, walk
from anfir.ir.types import Scalar

R = TypeVar("R")


@functools.cache
def _method_name(operator: str) -> str:
    return "visit_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", operator).lower()


class Visitor(Generic[R]):
    """Define `visit_sin` and the like. In them, `self.visit(operand)` gives its result."""

    def __init_subclass__(cls, exhaustive: bool = False) -> None:
        super().__init_subclass__()
        # anfir's own visitors are defined during loading
        if not cls.__module__.startswith("anfir."):
            loading.load_everything()
        known = {_method_name(name): operator for name, operator in OPERATORS.items()}
        for name in vars(cls):
            if name.startswith("visit_") and name not in known and not hasattr(Visitor, name):
                raise TypeError(f"{cls.__name__}.{name} names no primitive")
        missing = [name for name, op in known.items() if op.is_primitive and not hasattr(cls, name)]
        if exhaustive and missing:
            raise TypeError(f"{cls.__name__} is exhaustive but lacks {', '.join(sorted(missing))}")

    @functools.cached_property
    def results(self) -> dict[Node, R]:
        return {}

    def visit_graph(self, graph: FuncGraph) -> R:
        """Visit every reachable node once, and give the result for the output."""
        for node in list(walk(graph)):
            self.visit(node)
        return self.results[graph.output]

    def visit(self, node: Node) -> R:
        if node not in self.results:
            self.results[node] = self._dispatch(node)
        return self.results[node]

    def _dispatch(self, node: Node) -> R:
        if isinstance(node, CNode):
            return self.visit_cnode(node)
        if isinstance(node, Parameter):
            return self.visit_parameter(node)
        return (
            self.visit_value_node(node) if isinstance(node, ValueNode) else self.generic_visit(node)
        )

    def visit_parameter(self, node: Parameter) -> R:
        return self.generic_visit(node)

    def visit_value_node(self, node: ValueNode) -> R:
        return self.generic_visit(node)

    def visit_cnode(self, node: CNode) -> R:
        if node.prim is None:
            return self.visit_call(node)
        return getattr(self, _method_name(node.prim.name), self.generic_visit)(node)

    def visit_call(self, node: CNode) -> R:
        return self.generic_visit(node)

    def generic_visit(self, node: Node) -> R:
        return None  # type: ignore[return-value]


class _Insertion(threading.local):
    graph: FuncGraph | None = None


insertion = _Insertion()


@contextlib.contextmanager
def _building_for(node: Node) -> Iterator[list[CNode]]:
    """Build in `node`'s graph. The yielded list holds the new nodes once the block ends."""
    graph, built = node.func_graph, list[CNode]()
    start = len(graph.order) if graph else 0
    outer, insertion.graph = insertion.graph, graph
    try:
        with TraceGuard(TraceOpt(node.debug_info)):
            yield built
    finally:
        insertion.graph = outer
    built += graph.order[start:] if graph else ()


@contextlib.contextmanager
def replacing(node: Node) -> Iterator[None]:
    """Primitives called in the block build nodes in `node`'s graph, that lead back to `node`.

    Their effects happen just before `node`, or for a parameter at the start of the graph.
    """
    with _building_for(node) as built:
        yield
    graph = node.func_graph
    if graph is not None and any(new.is_statement for new in built):  # edges place the others
        del graph.order[-len(built) :]
        place = graph.order.index(node) if isinstance(node, CNode) else 0
        # A new list, since the caller may be looping over the old one.
        graph.order = [*graph.order[:place], *built, *graph.order[place:]]


def as_node(result: object, old: Node) -> Node:
    """A replacement for `old`, as a node. A plain number takes the dtype of a scalar `old`."""
    if isinstance(result, int | float) and isinstance(old.type, Scalar):
        result = old.type.dtype.type(result)
    return result if isinstance(result, Node) else ValueNode(result)


class Rewriter(Visitor[Node]):
    """Edits a graph in place. A method returns what replaces its argument, or None.

    By then the node's own operands have been replaced. Effects that it builds happen just before.
    """

    changed = False

    def visit_graph(self, graph: FuncGraph) -> Node:
        self.results.clear()
        self.changed = False
        self._built: dict[Node, list[CNode]] = {}  # what takes each visited node's place
        orders = {inner: list(inner.order) for inner in graphs(graph)}
        super().visit_graph(graph)
        for inner, order in orders.items():
            placed = [new for node in inner.parameters for new in self._built.get(node, [])]
            placed += [new for node in order for new in self._built.get(node, [node])]
            # What is left was built in another node's graph; `reschedule` places it.
            inner.order = list(dict.fromkeys([*placed, *inner.order[len(order) :]]))
            inner.output = self.results.get(inner.output, inner.output)
        reschedule(graph)
        return graph.output

    def _dispatch(self, node: Node) -> Node:
        if isinstance(node, CNode):
            node.inputs = [self.results.get(used, used) for used in node.inputs]
        with _building_for(node) as built:
            given: object = super()._dispatch(node)
        result = node if given is None else as_node(given, node)
        self.changed |= result is not node or any(new.is_statement for new in built)
        if isinstance(node, CNode) and (result is node or any(node in x.inputs for x in built)):
            built.append(node)
        self._built[node] = built
        return result
