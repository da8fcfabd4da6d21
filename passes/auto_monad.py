"""Expresses the order of effects as data flow, through chains of U and IO tokens."""

import functools
from collections import defaultdict
from collections.abc import Callable

from anfir.ir import (
    CNode,
    EffectInfo,
    EffectState,
    FuncGraph,
    Node,
    NodeDebugInfo,
    depend,
    graphs,
    update_state,
)
from anfir.ir.effects import PURE, effect
from anfir.ir.types import IO, Monad, U

_CALL = effect(raises=True)  # any call can be the one that goes too deep


def _own_effect(node: CNode) -> EffectInfo:
    return _CALL if node.prim is None else node.prim.effect_of(node)


def detect_effects(root: FuncGraph) -> None:
    """Set `effect_info` on every graph and call, to a fixed point through recursion."""
    everything = graphs(root)
    namers: defaultdict[FuncGraph, list[FuncGraph]] = defaultdict(list)
    compound = []
    for graph in everything:
        graph.effect_info = EffectInfo(state=EffectState.DETECTING)
        for node in graph.order:
            node.effect_info = own = _own_effect(node)
            if own is not PURE:
                graph.effect_info.merge(own)
            if inner := node.subgraphs:
                compound.append((node, inner))
                for named in inner:
                    namers[named].append(graph)
    work = everything[::-1]
    for graph in work:
        for outer in namers[graph]:
            before = outer.effect_info.names
            outer.effect_info.merge(graph.effect_info)
            work += [outer] * (outer.effect_info.names != before)
    for node, inner in compound:
        own, node.effect_info = node.effect_info, EffectInfo(state=EffectState.DETECTED)
        for part in (own, *(graph.effect_info for graph in inner)):
            node.effect_info.merge(part)
    for graph in everything:
        graph.effect_info.state = EffectState.DETECTED


def _monads(info: EffectInfo) -> tuple[Monad, ...]:
    # Printing is on the U chain too: it must keep its place among writes and exceptions.
    return (U, IO) if info.io else (U,) if info.ordered else ()


def auto_monad(root: FuncGraph) -> bool:
    detect_effects(root)
    pending = [
        graph
        for graph in graphs(root)
        if not graph.flags.get("monads")
        or any(node.effect_info.ordered != node.effect_handled for node in graph.order)
    ]
    for graph in pending:
        _unthread(graph)
        _thread(graph)
    return bool(pending)


def _thread(graph: FuncGraph) -> None:
    graph.flags["monads"] = True
    location = graph.debug_info.source_location
    tokens: dict[Monad, Node] = {
        monad: graph.add_parameter(monad, NodeDebugInfo(monad.name.lower(), location))
        for monad in _monads(graph.effect_info)
    }
    if not tokens:
        return
    order, graph.order = graph.order, []
    for node in order:
        graph.order.append(node)
        if monads := _monads(node.effect_info):
            node.inputs = (*node.inputs, *(tokens[monad] for monad in monads))
            node.effect_handled = True
            for monad in monads:
                inputs = update_state.node, tokens[monad], node
                tokens[monad] = CNode(inputs, graph, node.debug_info)
                tokens[monad].type = monad
    for token in tokens.values():
        result = graph.output
        graph.output = CNode([depend.node, result, token], graph, NodeDebugInfo("", location))
        graph.output.type = result.type


def _unthread(graph: FuncGraph) -> None:
    if not graph.flags.pop("monads", False):
        return
    graph.output, graph.parameters = graph.result, graph.arguments
    graph.order = [node for node in graph.order if node.prim not in (update_state, depend)]
    for node in graph.order:
        if node.effect_handled:
            node.inputs = node.inputs[: 1 + len(node.operands)]
            node.effect_handled = False


def on_statements(run: Callable[[FuncGraph], bool]) -> Callable[[FuncGraph], bool]:
    """For a pass that moves, copies or drops effects.

    It sees no tokens: `graph.order` alone orders the effects, and they are threaded again after.
    """

    @functools.wraps(run)
    def wrapped(root: FuncGraph) -> bool:
        for graph in graphs(root):
            _unthread(graph)
        changed = run(root)
        auto_monad(root)
        return changed

    return wrapped
