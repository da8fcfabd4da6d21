"""Restores a graph's invariants after a pass that only edited its edges."""

from collections.abc import Sequence
from typing import Self

import attrs

from anfir import ops
from anfir.analysis.aliases import falsely_frozen
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceOpt,
    VerifyError,
    depend,
    graphs,
    make_tuple,
    reschedule,
    statements,
    tuple_getitem,
    update_state,
    verify,
    walk,
)
from anfir.ir.inference import INFERENCE_ERRORS, infer
from anfir.ir.types import Tuple, without_sizes
from anfir.ops.attributes import MONADS, TYPED
from anfir.passes.auto_monad import auto_monad, unthread


@attrs.frozen
class Promises:
    """What the caller of a typed program, and the passes so far, rely on."""

    signature: Tuple  # the arguments' types and the results'
    doubtful_reads: list[CNode]  # `frozen`, though a write to their memory cannot be ruled out

    @classmethod
    def of(cls, root: FuncGraph) -> Self | None:
        if not TYPED.of(root):
            return None
        sides = (Tuple(tuple(x.type for x in nodes)) for nodes in (root.arguments, root.results))
        return cls(Tuple(tuple(sides)), falsely_frozen(root))

    def check(self, now: Self) -> None:
        if without_sizes(now.signature) != without_sizes(self.signature):
            shown = (" -> ".join(map(str, side.signature.items)) for side in (self, now))
            raise VerifyError("the program's signature was {}, and is now {}".format(*shown))
        known = set(self.doubtful_reads)
        _require_none([node for node in now.doubtful_reads if node not in known])


def _require_none(falsely_frozen: Sequence[CNode]) -> None:
    if falsely_frozen:
        at = falsely_frozen[0].debug_info.source_location
        raise VerifyError(
            f"it writes memory that {at} reads as constant, by the attr `frozen`; "
            "a pass that adds writes must run before `find_aliases`"
        )


def verify_in_substance(root: FuncGraph) -> None:
    """`verify`, and also check each `frozen` mark against the alias analysis."""
    verify(root)
    if TYPED.of(root):
        _require_none(falsely_frozen(root, trust_shadows=True))


def _check_edges(root: FuncGraph) -> None:
    for graph in graphs(root):
        if not all(node.inputs for node in graph.order):
            raise VerifyError(f"a CNode in {graph} has no inputs")
        for used in [*(used for node in graph.order for used in node.inputs), graph.output]:
            if not isinstance(used, Node):
                raise VerifyError(
                    f"{graph} uses {used!r}, which is no node; write ValueNode({used!r})"
                )


def take_tuples_apart(root: FuncGraph) -> None:
    """`TupleGetItem(MakeTuple(a, b), 0)` becomes `a`. Passes expect only calls to give tuples."""

    def item(node: Node) -> Node:
        if not (isinstance(node, CNode) and node.prim is tuple_getitem and node.size == 3):
            return node
        whole, position = item(node.operands[0]), ops.constant_or(node.operands[1])
        if isinstance(whole, CNode) and whole.prim is make_tuple:
            return item(whole.operands[position])
        return node

    nodes = list(statements(root)) if TYPED.of(root) else []
    found: dict[Node, Node] = {x: source for x in nodes if (source := item(x)) is not x}
    if found:
        for node in nodes:
            node.inputs = [found.get(used, used) for used in node.inputs]
        for graph in graphs(root):
            graph.output = found.get(graph.output, graph.output)
        reschedule(root)


def repair(root: FuncGraph, before: Promises | None) -> None:
    """Recompute order, provenance, types and monads. Raises VerifyError."""
    _check_edges(root)
    reschedule(root)
    take_tuples_apart(root)
    everything, has_monads = graphs(root), MONADS.of(root)
    for graph in everything:
        _trace_new_nodes(graph)
    if TYPED.of(root):
        for graph in everything:
            unthread(graph)
            if not graph.output.is_apply(make_tuple):
                graph.set_results([graph.output])
        reschedule(root)  # drops the tuples that only tokens used
        _infer_all(root)
        if has_monads:
            auto_monad(root)
    verify(root)
    if before is not None:
        if (now := Promises.of(root)) is None:
            raise VerifyError("it is no longer marked as typed")
        before.check(now)


def _trace_new_nodes(graph: FuncGraph) -> None:
    """Give each node that lacks debug info the location of its user, or else of its graph."""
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
