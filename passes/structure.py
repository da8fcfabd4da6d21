"""The shape of a typed program: its functions, their regions, and how values cross them."""

from collections.abc import Iterator, Mapping

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, graphs, statements, tuple_getitem


def called_function(node: CNode) -> FuncGraph | None:
    """The closed graph that a node runs. Branches and loop bodies are regions instead."""
    return node.operands[0].value if node.prim in (ops.j, ops.fused) else node.callee


def call_arguments(node: CNode) -> tuple[Node, ...]:
    return node.operands[2 if node.prim is ops.j else 1 if node.prim is ops.fused else 0 :]


def functions(root: FuncGraph) -> list[FuncGraph]:
    called = (called_function(node) for node in statements(root))
    return list(dict.fromkeys([root, *filter(None, called)]))


def regions(function: FuncGraph) -> list[FuncGraph]:
    """A function's own graph, and the branches and loop bodies in it."""
    found = [function]
    for graph in found:
        for node in graph.order:
            if node.prim in (ops.cond, ops.loop, ops.try_):
                found += node.subgraphs
    return found


def item_sources(whole: CNode, position: int) -> list[Node]:
    """The nodes whose values one result of a call, branch or loop can have."""
    if whole.prim is ops.loop:
        return [whole.operands[0].value.parameters[position + 1]]
    # The gradients of a `J` come after its function's results, and are new.
    results = [graph.results for graph in whole.subgraphs]
    return [nodes[position] for nodes in results if position < len(nodes)]


def flows(root: FuncGraph) -> Iterator[tuple[Node, Node]]:
    """Each `(source, target)` where a value passes unchanged into or out of a graph."""
    for graph in graphs(root):
        for node in graph.order:
            if node.prim is tuple_getitem:
                whole, position = node.operands
                assert isinstance(whole, CNode)
                yield from ((source, node) for source in item_sources(whole, position.value))
            elif node.prim is ops.loop:
                body: FuncGraph = node.operands[0].value
                yield from zip(node.operands[2:], body.arguments[1:], strict=True)
                yield from zip(body.results[1:], body.arguments[1:], strict=True)
            elif function := called_function(node):
                yield from zip(call_arguments(node), function.arguments, strict=True)


def substitute(function: FuncGraph, replacements: Mapping[Node, Node]) -> None:
    """Rewire a function and its regions. A replacement may itself be replaced."""

    def final(node: Node) -> Node:
        while node in replacements:
            node = replacements[node]
        return node

    for graph in regions(function):
        for node in graph.order:
            if any(used in replacements for used in node.inputs):
                node.inputs = map(final, node.inputs)
