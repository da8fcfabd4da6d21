"""The running sums of cotangents in one backward graph."""

from __future__ import annotations

from anfir import ops
from anfir.ir import FuncGraph, Node, NodeDebugInfo, TraceGetEnv
from anfir.ops.transforms import value_of


class Cotangents:
    """The cotangent sums of one graph. A region continues the sums of its enclosing graphs.

    So a branch that is not taken, or a trip that does not use an array, costs nothing for it.
    """

    def __init__(
        self, forward: FuncGraph, outer: Cotangents | None = None, loop: FuncGraph | None = None
    ) -> None:
        self.sums: dict[Node, Node] = {}
        self.carried: list[Node] = []  # the outer nodes whose sums a backward loop carries
        self._forward, self._outer, self._loop = forward, outer, loop

    def get(self, node: Node) -> Node | None:
        if node in self.sums or node.func_graph is self._forward or self._outer is None:
            return self.sums.get(node)
        if self._loop is None:
            return self._outer.get(node)
        info = NodeDebugInfo(trace_info=TraceGetEnv(node.debug_info))
        self.sums[node] = self._loop.add_parameter(value_of(node), info)
        self.carried.append(node)
        return self.sums[node]

    def add(self, node: Node, cotangent: Node) -> None:
        so_far = self.get(node)
        self.sums[node] = cotangent if so_far is None else ops.add(so_far, cotangent)

    def outer_nodes(self) -> list[Node]:
        return [node for node in self.sums if node.func_graph is not self._forward]
