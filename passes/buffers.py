"""Removes the copies that `Load` and `new` imply, wherever no write could show the difference."""

import bisect
from collections import defaultdict

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory
from anfir.ir import CNode, FuncGraph, GraphManager, Node, make_tuple
from anfir.ir.traits import Trait
from anfir.ir.types import has_few_elements, is_tiny
from anfir.ops.attributes import BORROW, FROZEN, REUSE
from anfir.passes.auto_monad import on_statements
from anfir.passes.fusion.ownership import owns_its_memory


@on_statements
def plan_buffers(root: FuncGraph) -> bool:
    """Mark the loads and new buffers that need no copy."""
    with GraphManager(root) as manager:
        planner, changed = _Planner(root, manager), False
        for graph in manager.graphs:
            for node in graph.order:
                if REUSE.fits(node) and owns_its_memory(node.operands[0], node, manager):
                    REUSE.mark(node)
                    changed = True
                elif node.prim is ops.load and planner.can_borrow(node):
                    BORROW.mark(node)
                    changed = True
    return changed


class _Planner:
    def __init__(self, root: FuncGraph, manager: GraphManager) -> None:
        self.manager, self.aliases = manager, Aliases(root)
        self.positions = {n: k for graph in manager.graphs for k, n in enumerate(graph.order)}
        self.callers: defaultdict[FuncGraph | None, list[CNode]] = defaultdict(list)
        for node in self.positions:
            for inner in node.subgraphs:
                self.callers[inner].append(node)
        # The positions at which each graph may write each alias class, in calls and regions too.
        self.writes: defaultdict[tuple[FuncGraph | None, Memory], list[int]] = defaultdict(list)
        work = [(n, memory) for n in self.positions for memory in self.aliases.written_by(n)]
        for node, memory in work:
            places = self.writes[node.func_graph, memory]
            if not places:
                work += [(caller, memory) for caller in self.callers[node.func_graph]]
            bisect.insort(places, self.positions[node])

    def can_borrow(self, load: CNode) -> bool:
        if FROZEN.is_on(load):
            return True
        if is_tiny(load.type):  # a tiny array is loaded into registers
            return False
        writes = self.writes[load.func_graph, self.aliases[ops.accessed(load)]]
        following = bisect.bisect(writes, self.positions[load])
        next_write = writes[following] if following < len(writes) else len(self.positions)
        if following == len(writes) and self._is_private(ops.accessed(load), load.func_graph):
            return True  # the value takes the buffer over
        sharing: list[Node] = [load]
        for value in sharing:
            for user in self.manager.users(value):
                if user.is_view:
                    sharing.append(user)
                elif _keeps(user) or not self._is_in_time(user, load.func_graph, next_write):
                    return False
        return True

    def _is_private(self, ref: Node, graph: FuncGraph | None) -> bool:
        is_own = ref.has(Trait.ALLOCATES) and ref.func_graph is graph
        return is_own and not (self.aliases[ref].escapes or has_few_elements(ref.type))

    def _is_in_time(self, user: CNode, graph: FuncGraph | None, next_write: int) -> bool:
        statement = user
        while statement.func_graph is not graph:
            statement = self.callers[statement.func_graph][0]
        # A segment acts as if it read all of its operands before it wrote.
        reads_first = statement is user and user.prim in (ops.fused, ops.store)
        return self.positions[statement] < next_write + reads_first


def _keeps(user: CNode) -> bool:
    """Whether a call holds on to its operand after it has run."""
    return user.prim in (None, make_tuple, ops.loop, ops.rows_append, ops.rows_set)
