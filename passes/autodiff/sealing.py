"""Hides the graphs of the primitives that have derivative rules of their own."""

import contextlib
from collections.abc import Iterator

import attrs

from anfir import ops
from anfir.ir import CNode, FuncGraph, ValueNode, statements
from anfir.ir.nodes import graph_of


@attrs.frozen
class Hidden:
    graph: FuncGraph


@contextlib.contextmanager
def sealed(root: FuncGraph) -> Iterator[None]:
    """Inside the block, no walk or clone enters them."""
    for node in statements(root):
        if isinstance(node.prim, ops.Sealed):
            hide = (ValueNode(Hidden(x.value)) if graph_of(x) else x for x in node.inputs)
            node.inputs = list(hide)
    yield
    work, seen = [root], {root}
    for graph in work:
        for node in graph.order:
            if isinstance(node.prim, ops.Sealed) or node.prim is None:
                node.inputs = [_shown(x) for x in node.inputs]
            work += (fresh := [inner for inner in node.subgraphs if inner not in seen])
            seen.update(fresh)


def _shown(node: object) -> ValueNode:
    is_hidden = type(node) is ValueNode and type(node.value) is Hidden
    return ValueNode(node.value.graph) if is_hidden else node  # type: ignore[attr-defined, return-value]


def graph_at(node: CNode, position: int) -> FuncGraph:
    """An operand of a sealed call, hidden or not."""
    return _shown(node.operands[position]).value  # type: ignore[no-any-return]
