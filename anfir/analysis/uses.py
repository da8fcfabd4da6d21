"""Where the buffers and lists of a program are used, and in which order."""

import functools
from collections import defaultdict

from anfir import ops
from anfir.analysis.aliases import has_memory
from anfir.ir import CNode, FuncGraph, Node, graphs
from anfir.ir.traits import Trait


class Uses:
    """Of a closed program without monads, as it is when first asked."""

    def __init__(self, root: FuncGraph) -> None:
        self._root = root

    @functools.cached_property
    def of(self) -> defaultdict[Node, list[CNode]]:
        found = defaultdict(list)
        for node in self._positions:
            for used in dict.fromkeys(node.operands):
                found[used].append(node)
        return found

    @functools.cached_property
    def _positions(self) -> dict[CNode, int]:
        return {x: k for graph in graphs(self._root) for k, x in enumerate(graph.order)}

    @functools.cached_property
    def owners(self) -> dict[FuncGraph | None, CNode]:
        """The branch or loop that runs each region."""
        controls = (x for x in self._positions if x.prim in (ops.cond, ops.loop))
        return {region: node for node in controls for region in node.subgraphs}

    def position(self, node: CNode, graph: FuncGraph | None) -> int:
        """Of the statement of `graph` that is the node or holds it."""
        while node.func_graph is not graph:
            node = self.owners[node.func_graph]
        return self._positions[node]

    def path(self, node: CNode) -> list[CNode]:
        """The branches and loops around a node, from the outermost, and then the node."""
        found = [node]
        while owner := self.owners.get(found[-1].func_graph):
            found.append(owner)
        return found[::-1]

    def through_views(self, ref: Node) -> tuple[list[Node], list[CNode]]:
        """The reference with its views, and the other calls that use any of them."""
        family, others = [ref], dict[CNode, None]()
        for member in family:
            for user in self.of[member]:
                if user.is_view and has_memory(user) and user.operands[0] is member:
                    family.append(user)
                else:
                    others[user] = None
        return family, list(others)

    def last_write(self, buffer: Node) -> int | None:
        """Of a new buffer, as a position in its graph. None if it may be handed on before that."""
        graph, (family, users) = buffer.func_graph, self.through_views(buffer)
        members = set(family)
        writes = (x for x in users if isinstance(x.prim, ops.Write) and ops.accessed(x) in members)
        last = max((self.position(x, graph) for x in writes), default=-1)
        return last if all(self.position(x, graph) > last for x in users if keeps(x)) else None


def keeps(user: CNode) -> bool:
    """Whether the memory of an operand can be reached through the call's result, or later."""
    return not (user.has(Trait.TRANSIENT) or user.prim is ops.load)
