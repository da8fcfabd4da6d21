"""Expresses the order of effects as data flow, through chains of U and IO tokens."""

import functools
from collections.abc import Callable

from anfir.ir import (
    CNode,
    EffectInfo,
    FuncGraph,
    Node,
    NodeDebugInfo,
    depend,
    graphs,
    update_state,
)
from anfir.ir.inference import detect_effects
from anfir.ir.types import IO, Monad, U
from anfir.ops.attributes import MONADS


def _monads(info: EffectInfo) -> tuple[Monad, ...]:
    # Printing is on the U chain too: it must keep its place among writes and exceptions.
    return (U, IO) if info.io else (U,) if info.ordered else ()


def auto_monad(root: FuncGraph) -> bool:
    """Order effects by threading U and IO tokens."""
    detect_effects(root)
    pending = [
        graph
        for graph in graphs(root)
        if not MONADS.of(graph)
        or any(node.effect_info.ordered != node.effect_handled for node in graph.order)
    ]
    for graph in pending:
        unthread(graph)
        _thread(graph)
    return bool(pending)


def note_effects(root: FuncGraph) -> bool:
    """Stands for `auto_monad` where no plugin or dump will see the graph.

    Our own passes and back ends go by `graph.order`, so tokens would only cost them time.
    """
    detect_effects(root)
    return False


def _thread(graph: FuncGraph) -> None:
    MONADS.set(graph, True)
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


def unthread(graph: FuncGraph) -> None:
    if not MONADS.pop(graph):
        return
    graph.output, graph.parameters = graph.result, graph.arguments
    graph.order = [node for node in graph.order if node.prim not in (update_state, depend)]
    for node in graph.order:
        if node.effect_handled:
            node.inputs = node.inputs[: 1 + len(node.operands)]
            node.effect_handled = False


def on_statements(run: Callable[[FuncGraph], bool]) -> Callable[[FuncGraph], bool]:
    """Decorate a pass that moves, copies or drops effects, so that it runs without tokens.

    It sees no tokens: `graph.order` alone orders the effects, and they are threaded again after.
    """

    @functools.wraps(run)
    def wrapped(root: FuncGraph) -> bool:
        had_tokens = MONADS.of(root)
        for graph in graphs(root) if had_tokens else ():
            unthread(graph)
        changed = run(root)
        (auto_monad if had_tokens else note_effects)(root)
        return changed

    return wrapped
