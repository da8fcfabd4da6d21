"""Calls that only a derivative makes. See Note [Solvers]."""

import functools
import operator
from collections.abc import Sequence
from typing import cast

import attrs
import numpy as np

from anfir import ops
from anfir.analysis.aliases import has_memory
from anfir.calling.replay.sites import Site
from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.ir import CNode, FuncGraph, Node, TraceGradFprop, graphs
from anfir.ir.types import NOTHING, Rows, is_inexact
from anfir.library.abstract.kinds import as_leaves, from_leaves, kind_of, leaf_types
from anfir.library.abstract.registry import rule
from anfir.library.abstract.solving import (
    aside,
    decisions,
    has_effects,
    held,
    parameter_count,
    sums_of_inputs,
)
from anfir.library.abstract.staging import Unreachable, call, current
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Body,
    Closure,
    Known,
    Method,
    Number,
    Record,
    Value,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.ops import layouts
from anfir.passes import wrappers
from anfir.passes.autodiff.jumps import deciding_parameters, log_decisions
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms.staged import Call, Staged


def _staged(function: Value, args: Sequence[Value], is_held: bool) -> Staged:
    specializer = cast("Specializer", current.stage)
    target = Call(specializer, function, args, {})
    given, orders = target.packed(), -specializer.derivative_order if is_held else 0
    instance = target.instance(
        kind_of(given), lambda x: target.unpacked(x).run(), TraceGradFprop, orders
    )
    operands = as_leaves(given, instance.arguments)
    return target.closed(Staged(instance.graph, operands, instance.result))


def _only_acts(node: CNode) -> bool:
    """Whether it prints, or calls Python for no result."""
    python = ops.PythonCall.of(node)
    return node.prim is ops.print_ or (python is not None and python.result_type == NOTHING)


def _acts(graph: FuncGraph) -> bool:
    return any(_only_acts(node) for inner in graphs(graph) for node in inner.order)


def _keep_from_replays(python: ops.PythonCall) -> None:
    """Which calls are made aside changes as a program learns, so a log could not match them up."""
    layout = python.layout
    if isinstance(layout, layouts.Call) and isinstance(site := layout.function, Site):
        python.layout = attrs.evolve(layout, function=attrs.evolve(site, is_aside=True))


def _stopped(node: Node) -> Node:
    return ops.stop_gradient(node) if isinstance(node.type, Rows) or is_inexact(node.type) else node


def _call_aside(staged: Staged, is_held: bool, outputs: Sequence[Node] = ()) -> Value:
    for graph in graphs(staged.graph):
        graph.order = [node for node in graph.order if not _only_acts(node)]
        for python in filter(None, map(ops.PythonCall.of, graph.order)):
            _keep_from_replays(python)
    written = wrappers.written_parameters(staged.graph)
    operands = list(map(_stopped, staged.operands)) if is_held else staged.operands
    copies = (ops.duplicate(x) if k in written else x for k, x in enumerate(operands))
    results = wrappers.call(staged.graph, [*copies, *outputs])
    if staged.result is ABSENT:
        raise Unreachable
    return from_leaves(staged.result, iter(results))


@rule(aside)
def _aside(function: Value, /, *args: Value) -> Value:
    return _call_aside(_staged(function, args, is_held=False), is_held=False)


@rule(held)
def _held(function: Value, /, *args: Value) -> Value:
    # The function may read floats from Python, or a differentiated object by another route.
    return call(stop_gradient, _call_aside(_staged(function, args, is_held=True), is_held=True))


@rule(decisions)
def _decisions(function: Value, /, *args: Value) -> Value:
    staged = _staged(function, args, is_held=False)
    count = sum(len(leaf_types(kind_of(x))) for x in args)
    rows = log_decisions(staged.graph, staged.graph.parameters[:count])
    if rows is None:
        return NONE
    log = ops.rows_new(rows)
    _call_aside(staged, is_held=False, outputs=[log])
    table = ops.empty(np.dtype(float), ops.rows_length(log), 2)

    def copy_row(row: Node) -> list[Node]:
        for field in range(2):
            ops.set_(table, ops.rows_get(log, row, field), row, field)
        return []

    ops.repeat(ops.rows_length(log), copy_row)
    return arrays.in_order(table, (0, 1))


@rule(has_effects)
def _has_effects(function: Value, /, *args: Value) -> Value:
    staged = _staged(function, args, is_held=True)
    written = (staged.operands[k] for k in wrappers.written_parameters(staged.graph))
    return Known(staged.result is ABSENT or _acts(staged.graph) or any(map(has_memory, written)))


@rule(parameter_count)
def _parameter_count(function: Value) -> Value:
    if isinstance(function, Record) and function.form is Method:
        return call(operator.sub, _parameter_count(function.items[0]), 1)
    if isinstance(function, Record) and function.form is Closure:
        graph = function.detail_as(Body).graph
    elif isinstance(function, Known) and isinstance(function.value, UserFunction):
        graph = cast("Specializer", current.stage).parsed.user_graph(function.value)
    else:
        raise Unsupported("the parameters of this function cannot be counted")
    parameters = graph.flags["signature"].parameters.values()
    return Known(sum(x.kind <= x.POSITIONAL_OR_KEYWORD for x in parameters))


def _plus(total: Node, node: Node, around: Sequence[Rows] = ()) -> Node:
    """Add all the floats that `node` holds. `around` has the lists that hold it in turn."""
    if isinstance(rows := node.type, Rows) and not any(rows is x for x in around):

        def add_row(row: Node, total: Node) -> list[Node]:
            for field in range(len(rows.fields)):
                total = _plus(total, ops.rows_get(node, row, field), [*around, rows])
            return [total]

        return ops.repeat(ops.rows_length(node), add_row, [total])[0]
    if not is_inexact(node.type):
        return total
    node = ops.reduce_sum(wrappers.as_value(node), tuple(range(node.numeric.ndim)))
    for part in (ops.real(node), ops.imag(node)) if node.numeric.dtype.kind == "c" else (node,):
        total = ops.add(total, ops.cast(part, total.numeric.dtype))
    return total


@rule(sums_of_inputs)
def _sums_of_inputs(function: Value, /, *args: Value) -> Value:
    staged = _staged(function, args, is_held=True)
    deciding = [staged.operands[k] for k in deciding_parameters(staged.graph)]
    sums = (functools.reduce(_plus, x, ops.constant(0.0)) for x in (staged.operands, deciding))
    return tuple_of([Number(total, python=True) for total in sums])
