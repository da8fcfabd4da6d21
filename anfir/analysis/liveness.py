"""Whole-program liveness: the nodes, parameters and results that anything observable needs."""

from collections import defaultdict

from anfir import ops
from anfir.analysis.aliases import base_of
from anfir.analysis.structure import call_arguments, item_sources, named_functions
from anfir.ir import CNode, FuncGraph, Node, tuple_getitem
from anfir.ir.traits import Trait


class Liveness:
    """`live` has the live nodes, and `results` the live result positions of each graph.

    The graphs must have no monads, and their effects must be detected.
    """

    def __init__(self, root: FuncGraph) -> None:
        self.live: set[Node] = set()
        self.results: defaultdict[FuncGraph, set[int]] = defaultdict(set)
        # The nodes that become live when a parameter or a buffer does. This grows as callers become
        # live.
        self._feeds: defaultdict[Node, list[Node]] = defaultdict(list)
        self._work: list[Node] = [*root.results]
        self._entered: set[FuncGraph] = set()
        self._enter(root)
        while self._work:
            node = self._work.pop()
            if node.func_graph is not None and node not in self.live:
                self.live.add(node)
                if isinstance(node, CNode):
                    self._need_operands(node)
                self._work += self._feeds.get(node, ())

    def _enter(self, graph: FuncGraph) -> None:
        if graph not in self._entered:
            self._entered.add(graph)
            for node in graph.order:
                target = base_of(ops.accessed(node)) if isinstance(node.prim, ops.Write) else node
                # a write to a local buffer is live only if the buffer is
                if target is not node and target.has(Trait.ALLOCATES):
                    self._feed(target, node)
                elif node.effect_info.observable:
                    self._work.append(node)

    def _feed(self, parameter: Node, source: Node) -> None:
        (self._work if parameter in self.live else self._feeds[parameter]).append(source)

    def _need_operands(self, node: CNode) -> None:
        if node.prim is tuple_getitem:
            whole, position = ops.Item(node).key
            self._work += [whole, *item_sources(whole, position)]
            for graph in whole.subgraphs:
                self.results[graph].add(position)
            return
        for graph in node.subgraphs:
            self._enter(graph)
        if node.prim is ops.loop:
            loop = ops.Loop(node)
            self._work += [loop.trip_count, loop.continues]
            for parameter, *sources in zip(
                loop.carried, loop.initial_values, loop.next_values, strict=True
            ):
                for source in sources:
                    self._feed(parameter, source)
        elif node.callee is not None:
            for parameter, argument in zip(
                node.callee.parameters, call_arguments(node), strict=True
            ):
                self._feed(parameter, argument)
        else:
            self._work += node.operands
            for function in named_functions(node):  # it keeps its signature
                self._work += [*function.parameters, *function.results]
                self.results[function].update(range(len(function.results)))
