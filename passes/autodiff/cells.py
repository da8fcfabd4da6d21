"""Lets a checkpoint take and give the contents of a cell, such as a `nonlocal` variable's.

A rerun cannot redo changes to a list that outlives it, but it can to a cell of its own.
"""

import itertools
from collections.abc import Iterator, Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, visible_memory
from anfir.analysis.structure import callee_of
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGradFprop,
    TraceGuard,
    ValueNode,
    clone,
    statements,
)
from anfir.ir.types import Rows, Tuple
from anfir.ops.control import types_of
from anfir.passes.editing import inserting_before
from anfir.passes.inline import inline_calls
from anfir.passes.wrappers import call, function_of, types


def pass_cells_by_value(root: FuncGraph, calls: Sequence[CNode]) -> None:
    aliases = Aliases(root)
    visible = visible_memory(root, aliases)
    plans = []
    for node in calls:
        lists = {k: aliases[x] for k, x in enumerate(node.operands) if isinstance(x.type, Rows)}
        memories = list(lists.values())
        own = (k for k, x in lists.items() if memories.count(x) == 1 and x not in visible)
        cells = [
            k for k in own if _is_cell(callee_of(node), k) and _has_a_row(node.operands[k], root)
        ]
        plans.append((node, cells))
    for node, positions in (plan for plan in plans if plan[1]):
        with TraceGuard(TraceGradFprop(node.debug_info)):
            _rewrite(node, positions)


def _is_cell(function: FuncGraph, position: int) -> bool:
    rows = function.parameters[position]
    assert isinstance(rows.type, Rows)
    accesses = [ops.FieldAccess.of(x) for x in statements(function) if rows in x.operands]
    is_plain = not any(isinstance(field, Rows) for field in rows.type.fields)
    return is_plain and all(x and ops.constant_or(x.row) == 0 for x in accesses)


def _has_a_row(rows: Node, root: FuncGraph) -> bool:
    """Whether it gets one as soon as it is made, and keeps it."""
    uses = [x for x in statements(root) if rows in x.operands]
    own = [x for x in uses if x.func_graph is rows.func_graph]
    is_filled = rows.is_apply(ops.rows_new) and bool(own) and own[0].prim is ops.rows_append
    return is_filled and not any(x.prim is ops.rows_pop for x in statements(root))


def _contents(rows: Node) -> Iterator[Node]:
    assert isinstance(rows.type, Rows)
    return (ops.rows_get(rows, 0, k) for k in range(len(rows.type.fields)))


def _rewrite(node: CNode, positions: Sequence[int]) -> None:
    old, graph, operands = clone(callee_of(node)), node.func_graph, node.operands
    assert graph is not None and isinstance(node.type, Tuple)
    others, count = [x for k, x in enumerate(operands) if k not in positions], len(old.results)
    with inserting_before(node):
        contents = [list(_contents(operands[k])) for k in positions]

    def with_own_cells(*given: Node) -> list[Node]:
        arguments, rest = list(given[: len(others)]), iter(given[len(others) :])
        for k, fields in zip(positions, contents, strict=True):
            arguments.insert(k, ops.rows_new(operands[k].type))
            ops.rows_append(arguments[k], *itertools.islice(rest, len(fields)))
        return [*call(old, arguments), *(x for k in positions for x in _contents(arguments[k]))]

    passed = [*others, *itertools.chain(*contents)]
    inline_calls(function := function_of(types(passed), with_own_cells))
    node.inputs, node.type = [ValueNode(function), *passed], types_of(function.results)
    with inserting_before(graph.order[graph.order.index(node) + 1]):
        results = iter(ops.current_builder().items(node)[count:])
        for k, fields in zip(positions, contents, strict=True):
            for field in range(len(fields)):
                ops.rows_set(operands[k], 0, field, next(results))
