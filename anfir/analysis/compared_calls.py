"""Finds calls of one function whose results a program compares with each other.

`cost(x[i]) == best` finds the best item only if both sides were rounded by the same code.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable

from anfir import ops
from anfir.analysis.aliases import Aliases, has_memory
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import flows
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.types import Rows, Scalar, is_inexact

_COMPARISONS = ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal


def compared_calls(root: FuncGraph, functions: Collection[ops.Primitive]) -> set[CNode]:
    """The scalar calls of `functions` whose results are compared with each other."""
    nodes, aliases = list(statements(root)), Aliases(root)

    def place(node: Node) -> Hashable:
        return aliases[node] if has_memory(node) else node

    onward: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    for source, target in [*flows(root), *(step for node in nodes for step in _steps(node))]:
        if is_inexact(target.type) or type(target.type) is Rows:
            onward[place(source)].add(place(target))
    origins: defaultdict[Hashable, set[CNode]] = defaultdict(set)
    for call in (x for x in nodes if x.prim in functions and type(x.type) is Scalar):
        for reached in reachable([place(call)], onward.__getitem__):
            origins[reached].add(call)
    found: set[CNode] = set()
    for node in (x for x in nodes if x.prim in _COMPARISONS):
        left, right = (origins[place(x)] for x in node.operands)
        found.update(*((a, b) for a in left for b in right if a is not b and a.prim is b.prim))
    return found


def _steps(node: CNode) -> list[tuple[Node, Node]]:
    """The data-flow edges of a call. Long sums have none, as programs do not expect them to tie."""
    if node.prim in (ops.reduce_sum, ops.matmul) or _is_running_sum(node):
        return []
    target = ops.accessed(node) if isinstance(node.prim, ops.Write) else node
    return [(operand, target) for operand in node.operands]


def _is_running_sum(node: CNode) -> bool:
    body = node.func_graph
    if node.prim not in (ops.add, ops.subtract) or body is None:
        return False
    carried = zip(body.parameters, body.results, strict=False)
    return any(after is node and before in node.operands for before, after in carried)
