"""Replaces calls with the callee's body, except for one function in each cycle of recursion."""

from collections import Counter

from anfir import ops
from anfir.analysis.structure import named_functions, regions
from anfir.ir import CNode, FuncGraph, Node, NodeDebugInfo, TraceCopy, statements, tuple_getitem
from anfir.ir.clone import clone_graphs
from anfir.ops.attributes import CHECKPOINT, FRAMELESS
from anfir.passes.auto_monad import on_statements
from anfir.passes.editing import substitute

MAX_GROWTH = 4000  # nodes that the copies of one function may add


@on_statements
def inline(root: FuncGraph) -> bool:
    """Replace calls with the callee's body, except in recursion."""
    return inline_calls(root)


def inline_calls(root: FuncGraph) -> bool:
    """`inline`, for graphs without monads."""
    order, recursive = _callees_first(root)
    calls = Counter(function for node in statements(root) for function in named_functions(node))
    inlinable: set[FuncGraph] = set()
    changed = False
    for function in order:
        changed |= _inline_into(function, inlinable, calls)
        size = sum(len(graph.order) for graph in regions(function))
        if function not in recursive and size * (calls[function] - 1) <= MAX_GROWTH:
            inlinable.add(function)
    return changed


def _callees(function: FuncGraph) -> list[FuncGraph]:
    nodes = (node for graph in regions(function) for node in graph.order)
    return [callee for node in nodes for callee in named_functions(node)]


def _callees_first(root: FuncGraph) -> tuple[list[FuncGraph], set[FuncGraph]]:
    """The functions with callees before callers, and the set of those that close a call cycle."""
    order: dict[FuncGraph, None] = {}
    recursive = set()
    path = {root: iter(_callees(root))}
    while path:
        function = next(reversed(path))
        callee = next(path[function], None)
        if callee is None:
            order[path.popitem()[0]] = None
        elif callee in path:
            recursive.add(callee)
        elif callee not in order:
            path[callee] = iter(_callees(callee))
    return list(order), recursive


def _inline_into(function: FuncGraph, inlinable: set[FuncGraph], calls: Counter[FuncGraph]) -> bool:
    replacements: dict[Node, Node] = {}
    results: dict[Node, tuple[Node, ...]] = {}
    for graph in regions(function):
        order, graph.order = graph.order, []
        for node in order:
            if (callee := node.callee) is not None and callee in inlinable and not _must_stay(node):
                body = _body(node, callee, is_last_use=calls[callee] == 1)
                calls[callee] -= 1
                replacements.update(zip(body.parameters, node.operands, strict=True))
                results[node] = body.results
                for inner in body.order:
                    if inner is not body.output:
                        inner.func_graph = graph
                        graph.order.append(inner)
            elif node.prim is tuple_getitem and (item := ops.Item(node)).call in results:
                replacements[node] = results[item.call][item.position]
            else:
                graph.order.append(node)
    substitute(function, replacements)
    return bool(results)


def _must_stay(call: CNode) -> bool:
    return call.is_parallel or CHECKPOINT.is_present(call)


def _body(call: CNode, callee: FuncGraph, is_last_use: bool) -> FuncGraph:
    """The callee's body to splice in: a clone, or the callee itself at its last call."""
    site = None if FRAMELESS.is_on(call) else call.debug_info
    if not is_last_use:
        return clone_graphs(regions(callee), site)[callee]
    for graph in regions(callee):
        for node in graph.order:
            node.debug_info = NodeDebugInfo(trace_info=TraceCopy(node.debug_info, site))
    return callee
