"""Hides the graphs of the primitives that have derivative rules of their own."""

import contextlib
from collections.abc import Iterator

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.ir import FuncGraph, ValueNode, clone, statements
from anfir.ir.nodes import graph_of
from anfir.ops.structured import Hidden


@contextlib.contextmanager
def sealed(root: FuncGraph) -> Iterator[None]:
    """Inside the block, traversals and clones do not enter the graphs of sealed primitives."""
    for node in statements(root):
        if isinstance(node.prim, ops.Sealed):
            hide = (ValueNode(Hidden(x.value)) if graph_of(x) else x for x in node.inputs)
            node.inputs = list(hide)
    yield
    reachable([root], _unseal)


def _unseal(graph: FuncGraph) -> list[FuncGraph]:
    """Reveal the hidden graphs in `graph`, and return its subgraphs."""
    for node in graph.order:
        if isinstance(node.prim, ops.Sealed) or node.prim is None:
            node.inputs = [_shown(x) for x in node.inputs]
    return [inner for node in graph.order for inner in node.subgraphs]


@contextlib.contextmanager
def with_own_forward_rules(root: FuncGraph) -> Iterator[None]:
    """Inside the block, each `custom_vjp` shows a copy of its forward graph, free to edit."""
    copies: dict[FuncGraph, FuncGraph] = {}
    calls, work = [], [root]
    for graph in work:
        for node in statements(graph):
            if custom := ops.CustomVjp.of(node):
                if (forward := custom.function) not in copies:
                    copies[forward] = clone(forward)
                    work.append(copies[forward])
                calls.append((custom, copies[forward]))
    for custom, copy in calls:
        custom.function = copy
    yield
    for custom, _ in calls:
        custom.hide_function()


def _shown(node: object) -> ValueNode:
    is_hidden = type(node) is ValueNode and type(node.value) is Hidden
    return ValueNode(node.value.graph) if is_hidden else node  # type: ignore[attr-defined, return-value]
