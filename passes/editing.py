"""Edits of a graph without monads that several passes make."""

import contextlib
from collections.abc import Iterator, Mapping

from anfir import ops
from anfir.analysis.structure import functions, regions
from anfir.ir import CNode, FuncGraph, Node, graphs


def substitute(
    function: FuncGraph, replacements: Mapping[Node, Node], is_final: bool = False
) -> None:
    """Rewire a function and its regions. Unless `is_final`, a replacement is replaced in turn."""

    def final(node: Node) -> Node:
        while node in replacements:
            node = replacements[node]
            if is_final:
                break
        return node

    for graph in regions(function):
        for node in graph.order:
            if any(used in replacements for used in node.inputs):
                node.inputs = map(final, node.inputs)


@contextlib.contextmanager
def inserting_before(node: CNode) -> Iterator[None]:
    """Inside the block, new nodes are inserted before `node`. The graph must have no monads."""
    graph = node.func_graph
    assert graph is not None
    position = graph.order.index(node)
    graph.order, rest = graph.order[:position], graph.order[position:]
    with ops.Builder(graph):
        yield
    graph.order += rest


def replace_nodes(root: FuncGraph, replacements: Mapping[Node, Node]) -> None:
    """Drop these nodes, and let their users use the replacements."""
    for graph in graphs(root) if replacements else ():
        graph.order = [node for node in graph.order if node not in replacements]
    for function in functions(root) if replacements else ():
        substitute(function, replacements)
