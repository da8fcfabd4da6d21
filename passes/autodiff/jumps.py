"""Finds the decisions of a function, at which its result can jump, and what they depend on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements
from anfir.ir.types import FLOAT, Numeric, Rows, is_complex, is_inexact
from anfir.passes import wrappers
from anfir.passes.autodiff.activity import Activity
from anfir.passes.closures import close_functions
from anfir.passes.editing import inserting_before

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
_ROUNDINGS = ("floor", "ceil", "rint", "trunc", "sign", "cast")
# From the result and the operands: an outcome, and a level that passes a constant as that changes.
_LEVELS: dict[str, Callable[..., tuple[Any, Any]]] = {
    **dict.fromkeys(_COMPARISONS, lambda out, a, b: (out, ops.subtract(a, b))),
    **dict.fromkeys(_ROUNDINGS, lambda out, x, *_: (out, x)),
    "floor_divide": lambda out, a, b: (out, ops.divide(a, b)),
    "remainder": lambda _, a, b: (ops.floor_divide(a, b), ops.divide(a, b)),
    "fmod": lambda _, a, b: (ops.trunc(ops.divide(a, b)), ops.divide(a, b)),
    "copysign": lambda _, a, b: (ops.copysign(1.0, b), b),
    "arctan2": lambda _, y, x: (ops.copysign(1.0, y), y),
}
_WITH_STEPS = _LEVELS.keys() - {"cast"}
_TRUE_ALMOST_NOWHERE = ["equal", "not_equal", "isnan", "isinf", "isfinite", "dim"]


def _may_jump(node: CNode) -> bool:
    if not isinstance(node.prim, ops.Primitive) or node.subgraphs:
        return False
    if node.prim is ops.python:
        return True
    drops_floats = hasattr(node.type, "dtype") and not is_inexact(node.type)
    return node.prim.name in _WITH_STEPS or (
        drops_floats and node.prim.name not in _TRUE_ALMOST_NOWHERE
    )


def _decisions(function: FuncGraph) -> list[CNode]:
    """Its comparisons and roundings, other than those that only a check uses."""
    nodes = [node for node in statements(function) if node.prim is not ops.check]
    acting: list[Node] = [node for node in nodes if not isinstance(node.prim, ops.Elementwise)]
    used = reachable(acting, lambda node: node.operands if isinstance(node, CNode) else ())
    return [node for node in nodes if node in used and _may_jump(node)]


def deciding_parameters(function: FuncGraph) -> list[int]:
    """The positions of those that reach a decision."""
    activity = Activity(function, [])
    deciding = {activity.key(x) for node in _decisions(function) for x in node.operands}
    reads = [node for node in statements(function) if node.prim is ops.rows_get]

    def taken_from(parameter: Node) -> list[Node]:
        if type(parameter.type) is not Rows:
            return [parameter]
        lists = reachable(
            [activity.aliases[parameter]], lambda x: [y.root for y in x.fields.values()]
        )
        return [node for node in reads if activity.aliases[ops.accessed(node)] in lists]

    sources = map(taken_from, function.parameters)
    return [k for k, each in enumerate(sources) if deciding & activity.computed_from(each)]


def _is_real(node: Node) -> bool:
    return isinstance(node.type, Numeric) and not is_complex(node.type)


def _doubles(node: Node) -> Node:
    return ops.cast(wrappers.as_value(node), np.dtype(float))


def _total(node: Node) -> Node:
    return ops.reduce_sum(_doubles(node), tuple(range(node.numeric.ndim)))


def _outcome_and_level(node: CNode) -> tuple[Node, Node]:
    """Where the level is not known, as for `argmax`, it has NaN for its slopes."""
    assert node.prim is not None
    operands = list(filter(_is_real, node.operands))
    if node.prim.name in _LEVELS:
        outcome, level = _LEVELS[node.prim.name](node, *map(_doubles, operands))
        return _doubles(outcome), level
    level = ops.constant(0.0)
    for operand in operands:
        level = ops.add(level, ops.multiply(_total(operand), np.nan))
    return _doubles(node), ops.broadcast_to(level, *ops.shape(node))


def _append(log: Node, outcome: Node, level: Node) -> None:
    if not outcome.numeric.ndim:
        ops.rows_append(log, outcome, level)
        return
    count = ops.constant(1)
    for size in ops.shape(outcome):
        count = ops.multiply(count, size)
    flat = [ops.as_ref(ops.reshape(x, count)) for x in (outcome, level)]

    def add_one(k: Node) -> list[Node]:
        ops.rows_append(log, *(ops.get(x, k) for x in flat))
        return []

    ops.repeat(count, add_one)


def log_decisions(function: FuncGraph, variables: Sequence[Node]) -> Rows | None:
    """Make it note the outcome and the level of each decision that depends on these parameters.

    They go to a list, of the type that is returned, in a new last parameter. None if it has none.
    """
    activity = Activity(function, variables)

    def called(graph: FuncGraph) -> list[FuncGraph]:
        return [x.callee for region in regions(graph) for x in region.order if x.callee]

    own = {region for graph in reachable([function], called) for region in regions(graph)}
    found = [
        node
        for node in _decisions(function)
        if node.func_graph in own
        and _is_real(node)
        and not (node.prim is ops.python and is_inexact(node.type))
        and any(activity.is_active(x) for x in node.operands if _is_real(x))
    ]
    if not found:
        return None
    log = function.add_parameter(rows := Rows([FLOAT, FLOAT]))
    for node in found:
        assert node.func_graph is not None
        order = node.func_graph.order
        with inserting_before(order[order.index(node) + 1]), TraceGuard(TraceOpt(node.debug_info)):
            _append(log, *_outcome_and_level(node))
    close_functions(function)
    return rows
