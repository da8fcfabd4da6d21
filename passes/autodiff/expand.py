"""The pass: expands each `J` that holds no other, so that nested gradients need nothing new."""

import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.errors import compile_error
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceEquiv,
    TraceExpandJ,
    TraceGradBprop,
    TraceGradBpropApp,
    TraceGradFprop,
    TraceGuard,
    ValueNode,
    clone,
    graphs,
    statements,
)
from anfir.ir.types import INT, Ref
from anfir.passes.auto_monad import on_statements
from anfir.passes.autodiff.activity import Activity, mark_stopped
from anfir.passes.autodiff.backward import Backward, Program, backward_graph, sensitivity
from anfir.passes.autodiff.residuals import ForwardEdits, FunctionScope, Scope, Tape
from anfir.passes.autodiff.shadows import Shadows, copy_broadcasts
from anfir.passes.structure import call_arguments, functions, substitute


def _has_j(graph: FuncGraph) -> bool:
    return any(node.prim is ops.j for node in statements(graph))


def expand_j(root: FuncGraph) -> bool:
    """Replace the innermost gradients with forward and backward graphs."""
    if _has_j(root):
        return _expand_innermost(root)
    stops = {node: node.operands[0] for node in statements(root) if node.prim is ops.stop_gradient}
    # With no gradient left to take, they would only stand in the way of fusion.
    for graph in graphs(root) if stops else ():
        graph.order = [node for node in graph.order if node not in stops]
    for function in functions(root) if stops else ():
        substitute(function, dict(stops.items()))
    return bool(stops)


@on_statements
def _expand_innermost(root: FuncGraph) -> bool:
    calls = [node for node in statements(root) if node.prim is ops.j]
    innermost = [node for node in calls if not _has_j(node.operands[0].value)]
    if calls and not innermost:
        cause = "a function that takes its own gradient has derivatives of unbounded order"
        raise compile_error(cause, calls[0].debug_info.call_path)
    for node in innermost:
        forward = _differentiate(node.operands[0].value, node.operands[1].value)
        node.inputs = [ValueNode(forward), *call_arguments(node)]
        node.debug_info = NodeDebugInfo("grad", trace_info=TraceExpandJ(node.debug_info))
        node.attrs["frameless"] = True
    return bool(innermost)


def _forward_copy(function: FuncGraph) -> FuncGraph:
    root, numbers = clone(function), itertools.count(1)
    for graph in graphs(root):
        graph.debug_info = GraphDebugInfo(trace_info=TraceGradFprop(graph.debug_info))
        for parameter in graph.parameters:
            parameter.debug_info = NodeDebugInfo(trace_info=TraceGradFprop(parameter.debug_info))
        for node in graph.order:
            node.debug_info = NodeDebugInfo(trace_info=TraceEquiv(node.debug_info, next(numbers)))
    return root


def _differentiate(function: FuncGraph, positions: tuple[int, ...]) -> FuncGraph:
    """A graph that returns the results of `function`, then the gradients of the first."""
    root = _forward_copy(function)
    wrt = [root.parameters[position] for position in positions]
    copy_broadcasts(root)
    mark_stopped(root)
    activity = Activity(root, wrt)
    shadows = Shadows(root, activity).of
    forward_graphs = graphs(root)
    for node in statements(root):
        node.in_forward_flag = True
    callees = [graph for graph in functions(root)[1:] if graph in activity.graphs]
    edits, tapes = ForwardEdits(), {callee: Tape() for callee in callees}
    program = Program(activity, shadows, edits, {f: backward_graph(f) for f in callees})
    for callee in callees:
        _reverse_function(program, callee, tapes)
    rows = [edits.make(edits.first[root], root, ops.rows_new, tape.type) for tape in tapes.values()]
    backward = _reverse_root(program, root, rows, wrt)
    for graph in forward_graphs:
        edits.apply(graph)
    results = root.results
    with ops.Builder(root) as builder, TraceGuard(TraceGradBpropApp(root.debug_info)):
        call: CNode = builder.call(backward, [builder.constant(1.0)], backward.output.type)
        call.attrs["frameless"] = True
        root.set_results([*results, *builder.items(call)])
    return root


def _reverse_root(
    program: Program, root: FuncGraph, tapes: list[CNode], wrt: Sequence[Node]
) -> FuncGraph:
    graph = backward_graph(root)
    incoming = sensitivity(graph, root.results[0])
    with ops.Builder(graph), TraceGuard(TraceGradBprop(root.debug_info)):
        backward = Backward(program, Scope(root, graph), tapes)
        backward.add(root.results[0], incoming)
        backward.sweep(root)
        graph.set_results([_gradient(backward, parameter) for parameter in wrt])
    return graph


def _gradient(backward: Backward, parameter: Node) -> Node:
    if parameter in backward.program.shadows:
        return backward.shadow(parameter)
    total = backward.total(parameter)
    return ops.new(total) if type(parameter.type) is Ref else total


def _reverse_function(program: Program, function: FuncGraph, tapes: dict[FuncGraph, Tape]) -> None:
    """`backward(row, *tapes, *cotangents of results) -> cotangents of parameters`.

    The forward function takes the tapes too, and returns the row that it added to its own.
    """
    graph, edits = program.backward_graphs[function], program.edits
    with TraceGuard(TraceGradBprop(function.debug_info)):
        row = graph.add_parameter(INT)
        handles: dict[Node, Node] = {
            function.add_parameter(tape.type): graph.add_parameter(tape.type)
            for tape in tapes.values()
        }
        own = list(handles)[list(tapes).index(function)]
        scope = FunctionScope(
            function, graph, dict(handles), tape=tapes[function], rows=handles[own], row=row
        )
        results = [function.results[k] for k in program.varying(function.results)]
        incoming = [sensitivity(graph, result) for result in results]
        with ops.Builder(graph):
            backward = Backward(program, scope, list(handles))
            for result, cotangent in zip(results, incoming, strict=True):
                backward.add(result, cotangent)
            backward.sweep(function)
            varying = program.varying(function.parameters)
            graph.set_results([backward.total(function.parameters[k]) for k in varying])
    last = edits.last[function]
    edits.results[function].append(edits.make(last, function, ops.rows_length, own))
    tapes[function].push(edits, function, own)
