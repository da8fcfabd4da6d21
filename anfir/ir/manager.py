"""Use lists that stay up to date while edges are edited."""

from collections import defaultdict
from typing import Self

from anfir.ir.nodes import CNode, FuncGraph, Node
from anfir.ir.traversal import graphs


class GraphManager:
    """Tracks who uses each node of `root` and of the graphs that it reaches.

    Leaving a `with` block detaches it, so that later edits no longer pay for the bookkeeping.
    """

    def __init__(self, root: FuncGraph) -> None:
        self.graphs: list[FuncGraph] = []
        self._uses: defaultdict[Node, dict[tuple[CNode, int], None]] = defaultdict(dict)
        self._adopt(root)

    def _adopt(self, root: FuncGraph) -> None:
        for graph in graphs(root):
            if graph.manager is not self:
                graph.manager = self
                self.graphs.append(graph)
                for node in graph.order:
                    self._link(node)

    def _link(self, node: CNode) -> None:
        for index, used in enumerate(node.inputs):
            self._uses[used][node, index] = None

    def rewire(self, node: CNode, old_inputs: tuple[Node, ...]) -> None:
        """Called by a CNode whose inputs have just changed."""
        for index, used in enumerate(old_inputs):
            self._uses[used].pop((node, index), None)
        self._link(node)
        for inner in node.subgraphs:
            if inner.manager is not self:
                self._adopt(inner)

    def uses(self, node: Node) -> list[tuple[CNode, int]]:
        """Each `(user, i)` for which `user.inputs[i]` is `node`."""
        return list(self._uses.get(node, ()))

    def users(self, node: Node) -> list[CNode]:
        return list(dict.fromkeys(user for user, _ in self._uses.get(node, ())))

    def replace(self, old: Node, new: Node) -> None:
        """Make every user of `old`, except `new` itself, use `new`."""
        for user, index in self.uses(old):
            if user is not new:
                user.set_input(index, new)
        if old.func_graph is not None and old.func_graph.output is old:
            old.func_graph.output = new

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for graph in self.graphs:
            if graph.manager is self:
                graph.manager = None
