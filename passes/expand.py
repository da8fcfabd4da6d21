"""The pass that expands transforms, innermost first, so that nesting them needs nothing new."""

from collections import Counter
from collections.abc import Callable

from anfir import ops
from anfir.analysis.structure import call_arguments
from anfir.errors import compile_error
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceExpandJ,
    TraceGradFpropApp,
    TraceGuard,
    ValueNode,
    statements,
)
from anfir.ir.inference import detect_effects
from anfir.passes.auto_monad import on_statements
from anfir.passes.autodiff import differentiate, push_forward, sealed
from anfir.passes.autodiff.moved import at_moved_inputs
from anfir.passes.autodiff.poles import ORDER
from anfir.passes.editing import replace_nodes
from anfir.passes.mapping import map_items, map_parts
from anfir.passes.retries import Backend, plan_retries, with_retry

_MARKERS = ops.stop_gradient, ops.grad_into  # which only a derivative would act on
Expansion = Callable[[CNode], tuple[FuncGraph, tuple[Node, ...]]]  # a function, and its arguments


def awaits_expansion(node: CNode) -> bool:
    return isinstance(node.prim, ops.Transform | ops.Sealed) or node.prim in _MARKERS


def expander(backend: Backend | None) -> Callable[[FuncGraph], bool]:
    has_started = False

    @on_statements
    def expand(root: FuncGraph) -> bool:
        nonlocal has_started
        if backend is not None and not has_started:
            plan_retries(root, backend)
        if not has_started:
            _note_orders(root)
        has_started = True
        return _expand(root)

    def expand_j(root: FuncGraph) -> bool:
        """Replace the innermost transforms with ordinary graphs."""
        nodes = statements(root)
        return any(awaits_expansion(x) or x.attrs.get("checkpoint") for x in nodes) and expand(root)

    return expand_j


def _expand(root: FuncGraph) -> bool:
    with sealed(root):
        pending = _transforms(root)
        innermost = [node for node in pending if not _transforms(node.operands[0].value)]
        outermost = [node for node in statements(root) if isinstance(node.prim, ops.Sealed)]
        for node in innermost:
            if node.prim is not ops.vmap:
                _replace(node)
    if pending and not innermost:
        cause = "a function that applies a transform to itself nests it without end"
        raise compile_error(cause, pending[0].debug_info.call_path)
    if unsealed := [node for node in innermost if node.prim is ops.vmap] if pending else outermost:
        detect_effects(root)
        for node in unsealed:
            _replace(node)
    if not (pending or outermost):
        _drop_markers(root)
    return True


def _note_orders(root: FuncGraph) -> None:
    derivatives = [node for node in statements(root) if node.prim in (ops.j, ops.jvp)]
    nested = (x for node in derivatives for x in statements(node.subgraphs[0]) if x in derivatives)
    for node, count in Counter(nested).items():
        node.subgraphs[0].flags[ORDER] = count + 1


def _transforms(function: FuncGraph) -> list[CNode]:
    return [node for node in statements(function) if isinstance(node.prim, ops.Transform)]


def _replace(node: CNode) -> None:
    assert node.prim is not None
    with TraceGuard(TraceExpandJ(node.debug_info)):
        function, arguments = _EXPANSIONS[node.prim](node)
        if job := node.attrs.pop("retry", None):
            function = with_retry(function, job)
    name, origin = node.prim.name, node.debug_info
    if node.prim is ops.j:
        name, origin = "grad", NodeDebugInfo(trace_info=TraceGradFpropApp(origin))
    node.debug_info = NodeDebugInfo(name, trace_info=TraceExpandJ(origin))
    node.inputs = [ValueNode(function), *arguments]
    node.attrs["frameless"] = True


def _drop_markers(root: FuncGraph) -> None:
    """With no derivative left to take, they would only stand in the way of fusion."""
    nodes = list(statements(root))
    for node in nodes:
        if node.attrs.get("checkpoint"):
            del node.attrs["checkpoint"]
    replace_nodes(root, {node: node.operands[0] for node in nodes if node.prim in _MARKERS})


def _function(node: CNode) -> FuncGraph:
    function: FuncGraph = node.operands[0].value
    return at_moved_inputs(function, node.attrs.pop("moved")) if "moved" in node.attrs else function


def _reverse(node: CNode) -> tuple[FuncGraph, tuple[Node, ...]]:
    return differentiate(_function(node), node.operands[1].value), node.operands[2:]


def _forward(node: CNode) -> tuple[FuncGraph, tuple[Node, ...]]:
    return push_forward(_function(node), *(x.value for x in node.operands[1:3])), node.operands[3:]


_EXPANSIONS: dict[object, Expansion] = {
    ops.j: _reverse,
    ops.jvp: _forward,
    ops.vmap: lambda node: (map_items(node), node.operands[1:]),
    ops.shard: lambda node: (map_parts(node), node.operands[3:]),
    ops.custom_vjp: lambda node: (node.operands[0].value, tuple(call_arguments(node))),
}
