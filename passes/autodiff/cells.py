"""Lets a checkpoint take and give the contents of a cell, such as a `nonlocal` variable's.

A rerun cannot redo changes to a list that outlives it, but it can to a cell of its own.
"""

import itertools
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, has_memory, visible_memory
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
from anfir.ops.attributes import CELL
from anfir.ops.control import types_of
from anfir.passes.editing import inserting_before
from anfir.passes.inline import inline_calls
from anfir.passes.wrappers import call, function_of, types

_ACCESSES = ops.rows_length, ops.rows_get, ops.rows_set, ops.rows_append


def pass_cells_by_value(root: FuncGraph, calls: Sequence[CNode]) -> None:
    aliases = Aliases(root)
    cells = {aliases[x] for x in statements(root) if CELL.is_on(x)} - visible_memory(root, aliases)
    plans = []
    for node in calls:
        memories = [aliases[x] if has_memory(x) else None for x in node.operands]
        own = (k for k, x in enumerate(memories) if x in cells and memories.count(x) == 1)
        plans.append((node, [k for k in own if _is_only_accessed(callee_of(node), k)]))
    for node, positions in (plan for plan in plans if plan[1]):
        with TraceGuard(TraceGradFprop(node.debug_info)):
            _rewrite(node, positions)


def _is_only_accessed(function: FuncGraph, position: int) -> bool:
    cell = function.parameters[position]
    users = (x for x in statements(function) if cell in x.operands)
    return all(x.prim in _ACCESSES and cell not in x.operands[1:] for x in users)


def _contents(cell: Node) -> list[Node]:
    """Whether it has a row, and then the fields of that."""
    assert isinstance(cell.type, Rows)
    fields, has_row = cell.type.fields, ops.greater(ops.rows_length(cell), 0)
    found = ops.branch(
        has_row,
        lambda: [ops.rows_get(cell, 0, k) for k in range(len(fields))],
        lambda: list(map(ops.filler, fields)),
    )
    return [has_row, *found]


def _put(cell: Node, has_row: Node, *fields: Node) -> None:
    def overwrite() -> list[Node]:
        for k, value in enumerate(fields):
            ops.rows_set(cell, 0, k, value)
        return []

    def append() -> list[Node]:
        ops.rows_append(cell, *fields)
        return []

    ops.branch(
        has_row, lambda: ops.branch(ops.greater(ops.rows_length(cell), 0), overwrite, append), list
    )


def _rewrite(node: CNode, positions: Sequence[int]) -> None:
    old, graph, operands = clone(callee_of(node)), node.func_graph, node.operands
    assert graph is not None and isinstance(node.type, Tuple)
    others, count = [x for k, x in enumerate(operands) if k not in positions], len(old.results)
    with inserting_before(node):
        contents = [_contents(operands[k]) for k in positions]

    def with_own_cells(*given: Node) -> list[Node]:
        arguments, rest = list(given[: len(others)]), iter(given[len(others) :])
        for k, fields in zip(positions, contents, strict=True):
            arguments.insert(k, ops.rows_new(operands[k].type))
            _put(arguments[k], *itertools.islice(rest, len(fields)))
        return [*call(old, arguments), *(x for k in positions for x in _contents(arguments[k]))]

    passed = [*others, *itertools.chain(*contents)]
    inline_calls(function := function_of(types(passed), with_own_cells))
    node.inputs, node.type = [ValueNode(function), *passed], types_of(function.results)
    with inserting_before(graph.order[graph.order.index(node) + 1]):
        results = iter(ops.current_builder().items(node)[count:])
        for k, fields in zip(positions, contents, strict=True):
            _put(operands[k], *itertools.islice(results, len(fields)))
