"""Removes nodes, results, carried values and parameters that nothing observable needs."""

from collections.abc import Sequence
from typing import TypeVar

from anfir import ops
from anfir.analysis.liveness import Liveness
from anfir.ir import CNode, FuncGraph, Node, Parameter, graphs, tuple_getitem
from anfir.ir.inference import detect_effects
from anfir.ir.types import Tuple

_T = TypeVar("_T")
_Signature = tuple[list[Parameter], list[Node]]  # a graph's parameters and results


def remove_dead_code(root: FuncGraph) -> bool:
    """Remove dead code, and say whether any was found. The graphs must have no monads."""
    detect_effects(root)
    liveness = Liveness(root)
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


def _live_positions(parameters: Sequence[Parameter], liveness: Liveness) -> list[int]:
    return [k for k, parameter in enumerate(parameters) if parameter in liveness.live]


def _picked(items: Sequence[_T], positions: Sequence[int]) -> list[_T]:
    return [items[k] for k in positions]


def _narrow_call(
    node: CNode, liveness: Liveness, narrowed: dict[FuncGraph, _Signature]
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
