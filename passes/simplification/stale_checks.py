"""Drops the checks of operations that a rule with `drops_checks` has replaced."""

from collections.abc import Iterator, Sequence

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.inference import detect_effects


def _needs(node: Node) -> Iterator[Node]:
    if isinstance(node, CNode):
        yield from node.operands
        yield from (graph.output for graph in node.subgraphs)


def drop_checks_of(root: FuncGraph, replaced: Sequence[CNode]) -> None:
    """A check goes if it tests what only those nodes needed, and is part of the same operation."""
    detect_effects(root)
    nodes = list(statements(root))
    effects = (x for x in nodes if x.effect_info.observable and x.prim is not ops.check)
    used = reachable([root.output, *effects], _needs)

    def unused_behind(starts: Sequence[Node]) -> set[Node]:
        return reachable(starts, lambda x: () if x in used else _needs(x)) - used

    unused = {x for x in unused_behind(replaced) if isinstance(x, CNode)}
    for check in filter(None, map(ops.Check.of, nodes)):
        at, graph = check.node.debug_info.source_location, check.node.func_graph
        tested = unused & unused_behind([check.ok])
        if graph and any(x.debug_info.source_location == at for x in tested):
            graph.order.remove(check.node)
