"""Reverse mode: a forward graph that ends by calling a backward graph.

Note [Reverse mode]
-------------------
The input is typed IR with branches, loops, calls and writes to arrays. The output is IR of the
same sort, so it can be optimised, and differentiated again.

    forward                              backward, from the last statement to the first
    for i in range(n):                   for i in reversed(range(n)):
        t = a[i]                             g = da[i + 1]; da[i + 1] = 0    adjoint of the write
        tape.append(t)                       t = tape[i]
        a[i + 1] = sin(t)                    da[i] += g * cos(t)             adjoint of the read

The derivative of the result by a value is that value's *cotangent*, or adjoint. It has two forms.
An immutable value's cotangent is a value of the backward graph. Memory that is written, or read in
pieces, has a *shadow* (`da` above): a second buffer that holds the cotangent of what is in the
first at that point of the program. A shadow is viewed and passed wherever its buffer is, so two
views that overlap have shadows that overlap, and aliasing needs no further analysis.

`differentiate` goes through these steps:

1. `activity.py` finds what depends on the inputs, and which form its cotangent takes.
2. `shadows.py` adds the shadows to the forward graph.
3. `adjoints.py` walks each graph backwards. A branch reverses to a branch on the same condition, a
   loop to a loop that counts down, and a call to a call of the callee's backward graph. Reads and
   writes have the rules shown above, which change only the shadow: `a` is never restored. Any other
   primitive has a rule for tangents (`jvp`), which gives a lazy `Term`, linear in the tangent.
   `poles.py` turns that into a cotangent, by the `transpose` rule of each linear primitive in it.
4. When a rule needs a forward value (a *residual*), it asks `residuals.py`. The backward graph is
   a closure over the forward one, so it uses top-level values directly. Elsewhere a cheap value is
   computed again, and any other is saved: from a branch as one more result, and from a loop or a
   call that was not inlined on a *tape*, a list with one row for each trip or call. These edits of
   the forward graph are applied last, so only what some rule used is saved.

Invariant: the forward graph computes what the function did, with the same effects. The backward
graph never reads memory that the function may have overwritten, and never consumes a tape.

Less is stored than this suggests:

- A read that nothing overwrites later is made again (`analysis/overwrites.py`).
- An array that a trip makes and hands on has no shadow on the tape (`handovers.py`).
- A loop that sums terms has no tape (Note [Replayed trips]), nor one that picks one (`winners.py`).
- Past a budget, a loop runs parts of itself twice (Note [Budget]).

For a zero that meets an infinite slope, see Note [Zeros and poles].
"""

import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.overwrites import lasting_reads
from anfir.analysis.structure import functions, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceEquiv,
    TraceGetEnv,
    TraceGradBprop,
    TraceGradBpropApp,
    TraceGradFprop,
    TraceGuard,
    graphs,
    statements,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.types import INT, Ref
from anfir.ops.attributes import FRAMELESS
from anfir.passes.autodiff.activity import Activity, mark_stopped
from anfir.passes.autodiff.adjoints import ReverseSweep
from anfir.passes.autodiff.augmentation import working_copy
from anfir.passes.autodiff.backward import (
    Backward,
    Program,
    backward_graph,
    is_captured,
    sensitivity,
)
from anfir.passes.autodiff.budgets import add_tails
from anfir.passes.autodiff.checkpoints import detach_checkpoints, prepare_checkpoints
from anfir.passes.autodiff.grad_into import drop_grad_into, move_grad_into_to_values
from anfir.passes.autodiff.handovers import cut_handovers, undo_cuts
from anfir.passes.autodiff.lost_gradients import require_none_lost
from anfir.passes.autodiff.poles import Rules
from anfir.passes.autodiff.replays import replayed_loops
from anfir.passes.autodiff.residuals import ForwardEdits, FunctionScope, Scope, Tape
from anfir.passes.autodiff.shadows import Shadows, copy_broadcasts
from anfir.passes.autodiff.winners import isolate_winners


def _forward_copy(function: FuncGraph) -> FuncGraph:
    root, numbers = working_copy(function), itertools.count(1)
    for graph in graphs(root):
        graph.debug_info = GraphDebugInfo(trace_info=TraceGradFprop(graph.debug_info))
        for parameter in graph.parameters:
            parameter.debug_info = NodeDebugInfo(trace_info=TraceGradFprop(parameter.debug_info))
        for node in graph.order:
            node.debug_info = NodeDebugInfo(trace_info=TraceEquiv(node.debug_info, next(numbers)))
    return root


def differentiate(function: FuncGraph, positions: tuple[int, ...], can_restart: bool) -> FuncGraph:
    """A graph that returns the results of `function`, then the gradients of its first result."""
    root = _forward_copy(function)
    wrt = [root.parameters[position] for position in positions]
    copy_broadcasts(root)
    markers = move_grad_into_to_values(root)
    isolate_winners(root)
    meters = add_tails(root, [*wrt, *markers], can_restart)
    cut_handovers(root)
    prepare_checkpoints(root)
    mark_stopped(root)
    activity = Activity(root, [*wrt, *markers])
    require_none_lost(root, activity, root.results[:1])
    rules = Rules(root, activity)
    lasting = lasting_reads(root)
    loops = replayed_loops(root, activity, lasting)
    shadows = Shadows(root, activity, rules)
    checkpoints = detach_checkpoints(root, activity, shadows)
    replayed = [checkpoint.function for checkpoint in checkpoints.values()]
    forward_graphs = list(dict.fromkeys(g for start in (root, *replayed) for g in graphs(start)))
    for graph in forward_graphs:
        for node in graph.order:
            node.in_forward_flag = True
    called = dict.fromkeys(f for start in (root, *replayed) for f in functions(start))
    callees = [graph for graph in called if graph is not root and graph in activity.graphs]
    flat = [body for callee in callees for body in _recursive_loops(callee, activity)]
    edits, tapes = ForwardEdits(meters), {graph: Tape() for graph in (*callees, *flat)}
    in_replays = (f for trip in loops.values() for f in functions(trip.loop.body)[1:])
    untaped = clone_graphs({graph: None for f in in_replays for graph in regions(f)})
    program = Program(
        root,
        activity,
        rules,
        activity.feeding(root.results[0]),
        shadows.of,
        shadows.late,
        edits,
        {f: backward_graph(f) for f in callees},
        checkpoints,
        loops,
        untaped,
        tapes,
        lasting,
    )
    for callee in callees:
        _reverse_function(program, callee)
    rows = [edits.make(edits.first[root], root, ops.rows_new, tape.type) for tape in tapes.values()]
    backward = _reverse_root(program, root, rows, wrt)
    for graph in forward_graphs:
        edits.apply(graph)
    results = root.results
    with ops.Builder(root) as builder, TraceGuard(TraceGradBpropApp(root.debug_info)):
        call: CNode = builder.call(backward, [builder.constant(1.0)], backward.output.type)
        FRAMELESS.mark(call)
        root.set_results([*results, *builder.items(call)])
    drop_grad_into(root)
    undo_cuts(root)
    return root


def _recursive_loops(function: FuncGraph, activity: Activity) -> list[FuncGraph]:
    """All calls share the tapes of these bodies, so that a call allocates nothing."""
    if not any(node.callee is function for node in statements(function)):
        return []
    loops = (ops.Loop.of(node) for graph in regions(function) for node in graph.order)
    return [loop.body for loop in loops if loop and loop.body in activity.graphs]


def _reverse_root(
    program: Program, root: FuncGraph, tapes: list[CNode], wrt: Sequence[Node]
) -> FuncGraph:
    graph = backward_graph(root)
    incoming = sensitivity(graph, root.results[0])
    with ops.Builder(graph), TraceGuard(TraceGradBprop(root.debug_info)):
        backward = ReverseSweep(program, Scope(root, graph), tapes)
        backward.add(root.results[0], incoming)
        backward.sweep(root)
        graph.set_results([_gradient(backward, parameter) for parameter in wrt])
    return graph


def _gradient(backward: Backward, parameter: Node) -> Node:
    if parameter in backward.program.shadows:
        return backward.shadow(parameter)
    total = backward.total(parameter)
    return ops.new(total) if type(parameter.type) is Ref else total


def _reverse_function(program: Program, function: FuncGraph) -> None:
    """`backward(row, *tapes, *cotangents of results) -> cotangents of parameters`.

    The forward function takes the tapes too, and returns the row that it added to its own.
    """
    graph, edits, tapes = program.backward_graphs[function], program.edits, program.tapes
    for parameter in filter(is_captured, function.parameters):
        if shadow := program.shadows.get(parameter):
            shadow.debug_info = NodeDebugInfo(trace_info=TraceGetEnv(shadow.debug_info))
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
            backward = ReverseSweep(program, scope, list(handles))
            for result, cotangent in zip(results, incoming, strict=True):
                backward.add(result, cotangent)
            backward.sweep(function)
            varying = program.varying(function.parameters)
            graph.set_results([backward.total(function.parameters[k]) for k in varying])
    last = edits.last[function]
    edits.results[function].append(edits.make(last, function, ops.rows_length, own))
    tapes[function].push(edits, function, own)
