"""Gathers the nodes of each library call into a graph, so that plugins see the call as one node.

It happens once the program is typed, and `inline` undoes it. So the compiled code is the same
with and without it, and only a compilation that something observes pays for it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir import ops
from anfir.analysis.structure import regions, with_regions
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    GraphManager,
    Node,
    NodeDebugInfo,
    TraceCopy,
    ValueNode,
    graphs,
    statements,
    tuple_getitem,
)
from anfir.ir.attributes import FRAMELESS, LIBRARY, LIBRARY_ARGUMENTS
from anfir.ir.library_calls import library_name
from anfir.ir.nodes import OPERATORS
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.registry import METHODS
from anfir.library.abstract.values import Array, Known, Number, Record, Value

_PACKAGES = ("numpy.", "scipy.", "anfir.nn.", "anfir.random.")
_CONSTANTS = bool, int, float, complex, str, type(None), np.dtype


class Span(NamedTuple):
    """The nodes that one call of a library function has built."""

    name: str
    graph: FuncGraph
    nodes: list[CNode]
    arguments: tuple[Any, ...]  # as the attr holds them
    operands: list[Node]
    results: list[Node]
    origin: NodeDebugInfo


class _NotPlain(Exception):
    """IR text cannot spell an argument."""


def _spelled(value: Value, operands: list[Node]) -> Any:
    if isinstance(value, Array | Number):
        operands.append(value.node)
        return ...
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(_spelled(item, operands) for item in value.items)
    if isinstance(value, Known) and isinstance(value.value, _CONSTANTS):
        return value.value
    if isinstance(value, Known) and value.value in (*np.ScalarType[:4], *np.sctypeDict.values()):
        return np.dtype(value.value)
    raise _NotPlain


def _name_of(function: Any) -> str:
    """Empty for what stays as it is: Python's own functions, and ufuncs that are primitives."""
    name = library_name(function) if hasattr(function, "__name__") else ""
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    if name == "matmul" or name.startswith(_PACKAGES) or (is_ufunc and name not in OPERATORS):
        return name
    methods = (key[1] for key, x in METHODS.items() if x is function and key[0] is np.ndarray)
    return next((f"numpy.{method}" for method in methods), "")


def span_of(
    function: Any, args: Sequence[Value], kwargs: Mapping[str, Value], result: Value, start: int
) -> Span | None:
    """For a call that has just ended, whose nodes begin at `start` in the current graph."""
    if getattr(function, "__objclass__", None) is np.ufunc and isinstance(args[0], Known):
        function, args = getattr(args[0].value, function.__name__), args[1:]
    if not (name := _name_of(function)):
        return None
    graph, operands = ops.current_builder().graph, list[Node]()
    try:
        positional = tuple(_spelled(x, operands) for x in args)
        arguments = positional, {key: _spelled(x, operands) for key, x in kwargs.items()}
    except _NotPlain:
        return None
    nodes = graph.order[start:]
    return Span(name, graph, nodes, arguments, operands, leaves(result), NodeDebugInfo())


def outline(root: FuncGraph, spans: Sequence[Span]) -> None:
    # Under `try`, a call would change what `lower_try` builds.
    bodies = (x.subgraphs[0] for x in statements(root) if x.prim is ops.try_)
    eligible = set(graphs(root)).difference(*map(graphs, bodies))
    present = set(statements(root))
    with GraphManager(root) as manager:
        for span in reversed(spans):  # an outer call ends after those within it
            is_whole = all(x in present and x.func_graph is span.graph for x in span.nodes)
            if span.nodes and span.graph in eligible and is_whole:
                _outline(span, manager)


def _is_movable(node: CNode) -> bool:
    prim = node.prim
    return prim is ops.dim or (isinstance(prim, ops.Primitive) and prim.can_speculate(node))


def _staying_outside(span: Span, manager: GraphManager) -> tuple[list[CNode], list[CNode]] | None:
    """The extents that later code shares, to come before the call and after it."""
    inside, results = set(with_regions(span.nodes)), set(span.results)
    staying: set[CNode] = set()
    for node in reversed(span.nodes):
        users = manager.users(node)
        if node not in results and any(x in staying or x not in inside for x in users):
            if not _is_movable(node):
                return None
            staying.add(node)
    before: dict[CNode, None] = {}
    after: list[CNode] = []
    for node in filter(staying.__contains__, span.nodes):
        if all(x in before or x not in inside for x in node.operands):
            before[node] = None
        elif all(x in staying or x not in inside for x in manager.users(node)):
            after.append(node)
        else:
            return None
    return list(before), after


def _outline(span: Span, manager: GraphManager) -> None:
    if (staying := _staying_outside(span, manager)) is None:
        return
    (before, after), graph = staying, span.graph
    start = graph.order.index(span.nodes[0])
    if graph.order[start : start + len(span.nodes)] != span.nodes:
        return
    graph.order, rest = graph.order[:start] + before, graph.order[start + len(span.nodes) :]
    name = span.name.rpartition(".")[2]
    callee = FuncGraph(GraphDebugInfo(name, span.origin.source_location))
    callee.order = [x for x in span.nodes if x not in before and x not in after]
    for node in callee.order:
        node.func_graph = callee
    callee.set_results(span.results)
    operands = _close(callee, span.operands)
    call = CNode([ValueNode(callee), *operands], graph, span.origin)
    call.type = callee.output.type
    call.attrs = FRAMELESS.on() | LIBRARY.given(span.name) | LIBRARY_ARGUMENTS.given(span.arguments)
    own = set(regions(callee))
    for position, result in enumerate(span.results):
        users = [(x, k) for x, k in manager.uses(result) if x.func_graph not in own]
        if result.func_graph is callee and users:
            info = NodeDebugInfo(trace_info=TraceCopy(result.debug_info))
            item = CNode([tuple_getitem.node, call, ValueNode(position)], graph, info)
            item.type = result.type
            for user, index in users:
                user.set_input(index, item)
    graph.order += [*after, *rest]


def _close(callee: FuncGraph, given: Iterable[Node]) -> list[Node]:
    """Give it a parameter for each of the given nodes, and then for all else that it uses."""
    own, operands = regions(callee), list(given)
    nodes = [node for graph in own for node in graph.order]
    free = (x for node in nodes for x in node.inputs if x.func_graph and x.func_graph not in own)
    operands += [x for x in dict.fromkeys(free) if x not in operands]
    where = callee.debug_info.location
    parameters = [callee.add_parameter(x.type, NodeDebugInfo("", where)) for x in operands]
    pairs = zip(operands, parameters, strict=True)
    standing = {old: new for old, new in pairs if old.func_graph}
    for node in nodes:
        node.inputs = [standing.get(x, x) for x in node.inputs]
    return operands
