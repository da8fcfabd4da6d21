"""Walks over graphs. None of them recurses, so depth is no limit."""

from collections.abc import Iterable, Iterator

from anfir.ir.nodes import CNode, FuncGraph, Node, depend, graph_of, make_tuple
from anfir.ir.types import UNKNOWN


def graphs(root: FuncGraph) -> list[FuncGraph]:
    """`root` and every graph that it reaches, each after the graph that first names it."""
    found, seen = [root], {root}
    for graph in found:
        returned = graph_of(graph.output)
        named = [inner for node in graph.order for inner in node.subgraphs]
        for inner in [*named, returned] if returned else named:
            if inner not in seen:
                seen.add(inner)
                found.append(inner)
    return found


def statements(root: FuncGraph) -> Iterator[CNode]:
    """The CNodes of `root` and of every graph that it reaches."""
    return iter([node for graph in graphs(root) for node in graph.order])


def _roots(graph: FuncGraph) -> list[Node]:
    return [*graph.parameters, *(node for node in graph.order if node.is_statement), graph.output]


def walk(graph: FuncGraph) -> Iterator[Node]:
    """Every node reachable from `graph`, nested graphs included, operands first."""
    seen: set[Node] = set()
    entered = {graph}

    def needs(node: Node) -> Iterable[Node]:
        if isinstance(node, CNode):
            return node.inputs
        if (inner := graph_of(node)) is None or inner in entered:
            return ()
        entered.add(inner)
        return _roots(inner)

    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(_roots(graph)))]
    while stack:
        node, pending = stack[-1]
        for needed in pending:
            if needed not in seen:
                seen.add(needed)
                stack.append((needed, iter(needs(needed))))
                break
        else:
            stack.pop()
            if node is not None:
                yield node


def free_variables(root: FuncGraph) -> dict[FuncGraph, list[Node]]:
    """For each graph, the nodes of other graphs that it, or a graph that it names, uses."""
    everything = graphs(root)
    free: dict[FuncGraph, dict[Node, None]] = {graph: {} for graph in everything}
    namers: dict[FuncGraph, set[FuncGraph]] = {graph: set() for graph in everything}
    work: list[tuple[FuncGraph, Node]] = []
    for graph in everything:
        for used in [*(used for node in graph.order for used in node.inputs), graph.output]:
            if used.func_graph is None:
                if inner := graph_of(used):
                    namers[inner].add(graph)
            elif used.func_graph is not graph:
                work.append((graph, used))
    position = {graph: index for index, graph in enumerate(everything)}
    for graph, used in work:
        if used.func_graph is not graph and used not in free[graph]:
            free[graph][used] = None
            work += [(outer, used) for outer in sorted(namers[graph], key=position.__getitem__)]
    return {graph: list(nodes) for graph, nodes in free.items()}


def reschedule(root: FuncGraph) -> None:
    """Make every `order` follow the edges again, moving no node that is already in place."""
    live = [node for node in walk(root) if isinstance(node, CNode)]
    alive = set(live)
    owners = dict.fromkeys([root, *(node.func_graph for node in live if node.func_graph)])
    for graph in owners:
        graph.order = [node for node in graph.order if node in alive and node.func_graph is graph]
    free = free_variables(root)
    for graph in owners:
        graph.order = _operands_first(graph, free)
        if graph.result.is_apply(make_tuple) and graph.result.type is not UNKNOWN:
            # A statement that was added at the end still comes before the return.
            graph.order.sort(key=lambda node: node is graph.result or node.prim is depend)


def _operands_first(graph: FuncGraph, free: dict[FuncGraph, list[Node]]) -> list[CNode]:
    def needs(node: CNode) -> Iterator[Node]:
        yield from node.inputs
        for inner in node.subgraphs:
            yield from free[inner]

    order: list[CNode] = []
    seen: set[Node] = set()
    stack: list[tuple[CNode | None, Iterator[Node]]] = [(None, iter(graph.order))]
    while stack:
        for needed in stack[-1][1]:
            if isinstance(needed, CNode) and needed.func_graph is graph and needed not in seen:
                seen.add(needed)
                stack.append((needed, needs(needed)))
                break
        else:
            if (node := stack.pop()[0]) is not None:
                order.append(node)
    return order
