"""Visitors: one method for each primitive, called operands first."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from anfir import loading
from anfir.ir.attributes import LIBRARY
from anfir.ir.debug import TraceGuard
from anfir.ir.library_calls import NAME_SOURCES
from anfir.ir.nodes import (
    OPERATORS,
    CNode,
    FuncGraph,
    Node,
    Parameter,
    ValueNode,
    make_tuple,
    tuple_getitem,
)
from anfir.ir.ration import ration
from anfir.ir.traces import TraceOpt
from anfir.ir.traversal import graphs, reschedule, statements, walk
from anfir.ir.types import Scalar, Tuple

R = TypeVar("R")


@functools.cache
def _method_name(operator: str) -> str:
    return "visit_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", operator).lower()


def _is_library_method(method: str) -> bool:
    loading.load("anfir.nn")
    loading.load("anfir.random")
    return any(_method_name(name) == method for names in NAME_SOURCES for name in names())


def _method_for(node: CNode) -> str:
    if node.prim is not None:
        return _method_name(node.prim.name)
    name = (LIBRARY.of(node) or "").rpartition(".")[2]
    # `np.matmul` is met as the primitive in its graph, and so must not be met again.
    if not name or any(str(x.prim) == name for x in statements(node.subgraphs[0])):
        return "visit_call"
    return _method_name(name)


class Visitor(Generic[R]):
    """Define `visit_sin` and the like. In them, `self.visit(operand)` gives its result."""

    def __init_subclass__(cls, exhaustive: bool = False) -> None:
        super().__init_subclass__()
        # anfir's own visitors are defined during loading
        if not cls.__module__.startswith("anfir."):
            loading.load_everything()
        known = {_method_name(name): operator for name, operator in OPERATORS.items()}
        for name in vars(cls):
            is_other = name.startswith("visit_") and not (name in known or hasattr(Visitor, name))
            if is_other and not _is_library_method(name):
                raise TypeError(f"{cls.__name__}.{name} names no primitive or library function")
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
        otherwise = self.visit_call if node.prim is None else self.generic_visit
        return getattr(self, _method_for(node), otherwise)(node)

    def visit_call(self, node: CNode) -> R:
        return self.generic_visit(node)

    def generic_visit(self, node: Node) -> R:
        return None  # type: ignore[return-value]


class _Insertion(threading.local):
    graph: FuncGraph | None = None
    builder: Any = None  # made by `ops.current_builder` when the block first needs one


insertion = _Insertion()


@contextlib.contextmanager
def _building_for(node: Node, rule: str = "") -> Iterator[list[CNode]]:
    """Build in `node`'s graph. The yielded list holds the new nodes once the block ends."""
    graph, built = node.func_graph, list[CNode]()
    start = len(graph.order) if graph else 0
    outer = insertion.graph, insertion.builder
    insertion.graph, insertion.builder = graph, None
    try:
        with TraceGuard(TraceOpt(node.debug_info, rule)):
            yield built
    finally:
        insertion.graph, insertion.builder = outer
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
    is_whole = isinstance(result, Node) and isinstance(result.type, Tuple)
    if isinstance(old.type, Tuple) and old.func_graph and not is_whole:
        items = result if isinstance(result, list | tuple) else [result]
        nodes = [x if isinstance(x, Node) else ValueNode(x) for x in items]
        result = CNode([make_tuple.node, *nodes], old.func_graph)
        result.type = make_tuple.infer(*nodes)
    return result if isinstance(result, Node) else ValueNode(result)


class Rewriter(Visitor[Node]):
    """Edits a graph in place. A method returns what replaces its argument, or None.

    A loop, a branch or a call is replaced by the list of its results. By then the node's operands
    and graphs have been rewritten. Effects that a method builds happen just before the node.
    """

    changed = False

    def visit_graph(self, graph: FuncGraph) -> Node:
        self.results.clear()
        self.changed = False
        self._built: dict[Node, list[CNode]] = {}  # what takes each visited node's place
        self._orders = {inner: list(inner.order) for inner in graphs(graph)}
        super().visit_graph(graph)
        for inner in list(self._orders):
            self._finish(inner)
        reschedule(graph)
        return graph.output

    def visit(self, node: Node) -> Node:
        result, owner = super().visit(node), node.func_graph
        if owner in self._orders and node is owner.output:  # a method may be about to copy it
            self._finish(owner)
        return result

    def _finish(self, graph: FuncGraph) -> None:
        order = self._orders.pop(graph)
        placed = [new for node in graph.parameters for new in self._built.get(node, [])]
        placed += [new for node in order for new in self._built.get(node, [node])]
        # What is left was built in another node's graph; `reschedule` places it.
        graph.order = list(dict.fromkeys([*placed, *graph.order[len(order) :]]))
        graph.output = self.results.get(graph.output, graph.output)

    def _dispatch(self, node: Node) -> Node:
        rule = type(self).__name__
        if isinstance(node, CNode):
            node.inputs = [self.results.get(used, used) for used in node.inputs]
            if (item := _item_of_new_tuple(node)) is not None:
                self._built[node] = []
                return item
            rule += f".{_method_for(node)}"
        if ration.is_spent:
            return node
        with _building_for(node, rule) as built:
            given: object = super()._dispatch(node)
            result = node if given is None else as_node(given, node)
        if result is not node or any(new.is_statement for new in built):
            self.changed = True
            ration.spend(rule, node, result)
        if isinstance(node, CNode) and (result is node or any(node in x.inputs for x in built)):
            built.append(node)
        self._built[node] = built
        return result


def _item_of_new_tuple(node: CNode) -> Node | None:
    """So that the users of a replaced loop or call see its new results themselves."""
    whole = node.operands[0] if node.prim is tuple_getitem else None
    if not (isinstance(whole, CNode) and whole.prim is make_tuple and whole.debug_info.rule):
        return None
    return whole.operands[int(node.operands[1].value)]
