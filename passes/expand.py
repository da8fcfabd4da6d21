"""The pass that expands transforms, innermost first, so that nesting them needs nothing new."""

from collections import Counter
from collections.abc import Callable

from anfir import ops
from anfir.blame import blaming
from anfir.errors import PassError, compile_error
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    Rewriter,
    TraceExpandJ,
    TraceGradFpropApp,
    TraceGuard,
    ValueNode,
    statements,
)
from anfir.ir.inference import detect_effects
from anfir.ir.types import without_sizes
from anfir.ops.attributes import CHECKPOINT, DERIVATIVE_ORDER, FRAMELESS, MOVED, PAST_BUDGET, RETRY
from anfir.ops.slopes import differentiated_as
from anfir.passes.auto_monad import on_statements
from anfir.passes.autodiff import differentiate, push_forward, sealed
from anfir.passes.autodiff.budgets import plan_budgets
from anfir.passes.autodiff.moved import at_moved_inputs
from anfir.passes.editing import replace_nodes
from anfir.passes.mapping import map_items, map_parts
from anfir.passes.retries import Backend, plan_retries, with_retry

_MARKERS = ops.stop_gradient, ops.grad_into  # which only a derivative would act on
_DERIVATIVES = ops.j, ops.jvp


def awaits_expansion(node: CNode) -> bool:
    return isinstance(node.prim, ops.Transform | ops.Sealed) or node.prim in _MARKERS


def _has_expansion(node: CNode) -> bool:
    prim = node.prim
    return isinstance(prim, ops.Primitive) and type(prim).expand is not ops.Primitive.expand


def expander(backend: Backend | None) -> Callable[[FuncGraph], bool]:
    has_started = False

    @on_statements
    def expand(root: FuncGraph) -> bool:
        nonlocal has_started
        if not has_started:
            plan_budgets(root)
        if backend is not None and not has_started:
            plan_retries(root, backend)
        if not has_started:
            _note_derivative_orders(root)
        has_started = True
        return _expand(root)

    def expand_j(root: FuncGraph) -> bool:
        """Replace the innermost transforms with ordinary graphs."""
        nodes = statements(root)
        if any(awaits_expansion(x) or CHECKPOINT.of(x) for x in nodes):
            return expand(root)
        return any(map(_has_expansion, statements(root))) and _expand_primitives(root)

    return expand_j


class _Expansions(Rewriter):
    def generic_visit(self, node: Node) -> Node:
        if not (isinstance(node, CNode) and isinstance(node.prim, ops.Primitive)):
            return node
        with blaming(f"`expand` of the primitive `{node.prim}`"):
            new = node.prim.expand(*node.operands) or node
        if without_sizes(new.type) != without_sizes(node.type):
            raise PassError(f"`expand` of `{node.prim}` gave {new.type}, and not {node.type}")
        return new


@on_statements
def _expand_primitives(root: FuncGraph) -> bool:
    expansions = _Expansions()
    expansions.visit_graph(root)
    return expansions.changed


def _expand(root: FuncGraph) -> bool:
    with sealed(root):
        pending = _transforms(root)
        innermost = [node for node in pending if not _transforms(ops.Application(node).function)]
        outermost = [node for node in statements(root) if isinstance(node.prim, ops.Sealed)]
        for node in innermost:
            if node.prim is not ops.vmap:
                _replace(node, root)
    if pending and not innermost:
        cause = "a function that applies a transform to itself nests it without end"
        raise compile_error(cause, pending[0].debug_info.call_path)
    if unsealed := [node for node in innermost if node.prim is ops.vmap] if pending else outermost:
        detect_effects(root)
        for node in unsealed:
            _replace(node, root)
    if not (pending or outermost):
        _drop_markers(root)
    return True


def _note_derivative_orders(root: FuncGraph) -> None:
    derivatives = {
        x: ops.Derivative(x).function for x in statements(root) if x.prim in _DERIVATIVES
    }
    nested = (
        x for function in derivatives.values() for x in statements(function) if x in derivatives
    )
    for node, count in Counter(nested).items():
        DERIVATIVE_ORDER.set(derivatives[node], count + 1)


def _transforms(function: FuncGraph) -> list[CNode]:
    return [node for node in statements(function) if isinstance(node.prim, ops.Transform)]


def _replace(node: CNode, root: FuncGraph) -> None:
    assert node.prim is not None
    with TraceGuard(TraceExpandJ(node.debug_info)):
        if node.prim is ops.j:
            function = differentiate(
                _function(node), ops.Derivative(node).wrt, bool(PAST_BUDGET.of(root))
            )
        else:
            function = _EXPANSIONS[node.prim](node)
        if job := RETRY.pop(node):
            function = with_retry(function, job)
    name, origin = node.prim.name, node.debug_info
    if node.prim is ops.j:
        name, origin = "grad", NodeDebugInfo(trace_info=TraceGradFpropApp(origin))
    node.debug_info = NodeDebugInfo(name, trace_info=TraceExpandJ(origin))
    node.inputs = [ValueNode(function), *ops.Application(node).passed]
    FRAMELESS.mark(node)


def _drop_markers(root: FuncGraph) -> None:
    """Remove the markers once no derivative is left to take, since they would block fusion."""
    nodes = list(statements(root))
    for node in nodes:
        if CHECKPOINT.of(node):
            CHECKPOINT.pop(node)
    twinned = (x for x in nodes if x.prim is differentiated_as and x.type == x.operands[0].type)
    markers = [*twinned, *(node for node in nodes if node.prim in _MARKERS)]
    replace_nodes(root, {node: node.operands[0] for node in markers})


def _function(node: CNode) -> FuncGraph:
    function = ops.Derivative(node).function
    moved = MOVED.pop(node)
    return function if moved is None else at_moved_inputs(function, moved)


_EXPANSIONS: dict[object, Callable[[CNode], FuncGraph]] = {
    ops.jvp: lambda node: push_forward(_function(node), ops.Jvp(node).wrt, ops.Jvp(node).outputs),
    ops.vmap: map_items,
    ops.shard: map_parts,
    ops.custom_vjp: lambda node: ops.CustomVjp(node).function,
}
