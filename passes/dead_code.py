"""Removes nodes, results, carried values and parameters that nothing observable needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from anfir import ops
from anfir.analysis.aliases import base_of
from anfir.analysis.structure import call_arguments, item_sources, named_functions
from anfir.ir import CNode, FuncGraph, Node, Parameter, graphs, tuple_getitem
from anfir.ir.inference import detect_effects
from anfir.ir.traits import Trait
from anfir.ir.types import Tuple

_T = TypeVar("_T")
_Signature = tuple[list[Parameter], list[Node]]  # a graph's parameters and results


class _Liveness:
    def __init__(self, root: FuncGraph) -> None:
        self.live: set[Node] = set()
        self.results: defaultdict[FuncGraph, set[int]] = defaultdict(set)
        # Who else is needed once a parameter or a buffer is. Filled in as the callers come alive.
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
                if target is not node and target.has(Trait.ALLOCATES):  # it matters if that is used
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


def remove_dead_code(root: FuncGraph) -> bool:
    """The graphs must have no monads."""
    detect_effects(root)
    liveness = _Liveness(root)
    live, changed = liveness.live, False
    everything = graphs(root)
    for graph in everything:
        kept = [node for node in graph.order if node in live or node is graph.output]
        changed |= len(kept) != len(graph.order)
        graph.order = kept
    positions: dict[Node, list[int]] = {}  # of each call: the results that stay
    narrowed: dict[FuncGraph, _Signature] = {}
    for graph in graphs(root):
        for node in graph.order:
            if node.prim in (None, ops.cond, ops.loop):
                positions[node] = _narrow_call(node, liveness, narrowed)
            elif node.prim is tuple_getitem and (item := ops.Item(node)).call in positions:
                new = positions[item.call].index(item.position)
                if new != item.position:
                    item.position = new
    for graph, (parameters, results) in narrowed.items():
        if (len(parameters), len(results)) != (len(graph.parameters), len(graph.results)):
            changed = True
            graph.parameters = parameters
            graph.set_results(results)
    return changed


def _live_positions(parameters: Sequence[Parameter], liveness: _Liveness) -> list[int]:
    return [k for k, parameter in enumerate(parameters) if parameter in liveness.live]


def _picked(items: Sequence[_T], positions: Sequence[int]) -> list[_T]:
    return [items[k] for k in positions]


def _narrow_call(
    node: CNode, liveness: _Liveness, narrowed: dict[FuncGraph, _Signature]
) -> list[int]:
    """Drop a call's dead operands, and note in `narrowed` what each of its graphs keeps."""
    if node.prim is ops.loop:
        loop = ops.Loop(node)
        results = _live_positions(loop.carried, liveness)
        narrowed[loop.body] = (
            [loop.counter, *_picked(loop.carried, results)],
            [loop.continues, *_picked(loop.next_values, results)],
        )
        loop.initial_values = _picked(loop.initial_values, results)
    else:
        for graph in node.subgraphs:  # a callee, or two sides that keep the same results
            parameters, returned = _live_positions(graph.parameters, liveness), graph.results
            results = sorted(k for k in liveness.results[graph] if k < len(returned))
            narrowed[graph] = _picked(graph.parameters, parameters), _picked(returned, results)
        if node.prim is None:
            node.inputs = (node.inputs[0], *_picked(node.operands, parameters))
    assert isinstance(node.type, Tuple)
    node.type = Tuple(tuple(node.type.items[k] for k in results))
    return results
