"""Makes a graph whole again after a pass that only edited its edges."""

from anfir.ir import (
    CNode,
    FuncGraph,
    NodeDebugInfo,
    TraceOpt,
    VerifyError,
    depend,
    graphs,
    make_tuple,
    reschedule,
    update_state,
    verify,
    walk,
)
from anfir.ir.inference import INFERENCE_ERRORS, infer
from anfir.ir.types import Tuple, Type, without_sizes
from anfir.passes.auto_monad import auto_monad, unthread


def signature(root: FuncGraph) -> tuple[Type, Type] | None:
    """What the caller of a typed program relies on."""
    if not root.flags.get("typed"):
        return None
    parts = (Tuple(tuple(node.type for node in nodes)) for nodes in (root.arguments, root.results))
    return without_sizes(next(parts)), without_sizes(next(parts))


def repair(root: FuncGraph, before: tuple[Type, Type] | None) -> None:
    """Order, provenance, types and monads are worked out again. Raises VerifyError."""
    for node in walk(root):
        if isinstance(node, CNode) and not node.inputs:
            raise VerifyError(f"a CNode in {node.func_graph} has no inputs")
    reschedule(root)
    everything, has_monads = graphs(root), "monads" in root.flags
    for graph in everything:
        _trace_new_nodes(graph)
    if root.flags.get("typed"):
        for graph in everything:
            unthread(graph)
            if not graph.output.is_apply(make_tuple):
                graph.set_results([graph.output])
        _infer_all(root)
        if has_monads:
            auto_monad(root)
    verify(root)
    if before is not None and (after := signature(root)) != before:
        shown = (" -> ".join(map(str, types or ())) for types in (before, after))
        raise VerifyError("the program's signature was {}, and is now {}".format(*shown))


def _trace_new_nodes(graph: FuncGraph) -> None:
    """A node that was made without debug info leads back to its user, or else to its graph."""
    for user in reversed(graph.order):
        if user.debug_info.source_location is None:
            user.debug_info = NodeDebugInfo(trace_info=TraceOpt(graph.debug_info))
        for node in user.inputs if user.prim not in (update_state, depend) else ():
            if isinstance(node, CNode) and node.debug_info.source_location is None:
                node.debug_info = NodeDebugInfo(trace_info=TraceOpt(user.debug_info))


def _infer_all(root: FuncGraph) -> None:
    nodes = [node for node in walk(root) if isinstance(node, CNode)]
    for node in nodes:
        try:
            infer(node)
        except INFERENCE_ERRORS as error:
            at = node.debug_info.source_location
            raise VerifyError(f"{node!r} has wrong operands: {error} ({at})") from error
