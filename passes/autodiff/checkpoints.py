"""A checkpoint runs with no tape. The backward pass runs it again, on copies of its arguments."""

from collections.abc import Iterable

from anfir import ops
from anfir.analysis.aliases import Aliases, base_of, has_memory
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
from anfir.ir.types import INT, Rows, Tuple, is_inexact
from anfir.ops.attributes import CHECKPOINT, FRAMELESS, SHALLOW
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.backward import Backward, Checkpoint
from anfir.passes.autodiff.cells import pass_cells_by_value
from anfir.passes.autodiff.sealing import with_own_forward_rules
from anfir.passes.autodiff.shadows import Shadows
from anfir.passes.editing import inserting_before
from anfir.passes.journal import keep_journal, needs_journal
from anfir.passes.signals import ignore_signals
from anfir.passes.wrappers import as_value, require_separate, written_parameters, zeros

_BLIND = ops.index, ops.slice_, ops.transpose, ops.expand_dims, ops.dim


def _calls(root: FuncGraph) -> list[CNode]:
    return [node for node in statements(root) if CHECKPOINT.of(node)]


def is_handed_over(node: Node, aliases: Aliases) -> bool:
    """Whether it is a list whose floats or arrays change, which a rerun cannot redo."""
    if not isinstance(node.type, Rows):
        return False
    has_floats = any(is_inexact(x) or isinstance(x, Rows) for x in node.type.fields)
    return (has_floats and aliases[node].written) or aliases[node].holds_written


def _hands_over_lists(function: FuncGraph) -> bool:
    aliases = Aliases(function)
    return any(is_handed_over(x, aliases) for x in (*function.parameters, *function.results))


def is_only_written(array: Node, nodes: Iterable[CNode]) -> bool:
    """Whether these nodes store to it, and would do the same to any other array of its shape."""
    users = [x for x in nodes if any(has_memory(y) and base_of(y) is array for y in x.operands)]
    stores = [x for x in users if x.prim in (ops.store, ops.set_)]
    return bool(stores) and all(x in stores or x.prim in _BLIND for x in users)


def prepare_checkpoints(root: FuncGraph) -> None:
    if with_lists := [node for node in _calls(root) if _hands_over_lists(callee_of(node))]:
        pass_cells_by_value(root, with_lists)
    for node in _calls(root):
        if _hands_over_lists(callee_of(node)):
            CHECKPOINT.set(node, False)
            continue
        ignore_signals(callee_of(node))
        with inserting_before(node), TraceGuard(TraceGradFprop(node.debug_info)):
            written = written_parameters(callee_of(node))
            require_separate(node.operands, written, node.debug_info.call_path)
    if calls := _calls(root):
        with with_own_forward_rules(root):  # custom forward rules are rerun too
            if any(needs_journal(callee_of(node)) for node in calls):
                keep_journal(root)


def detach_checkpoints(
    root: FuncGraph, activity: Activity, shadows: Shadows
) -> dict[CNode, Checkpoint]:
    """Make each checkpoint call a copy of its callee that passes shadows but records no tape."""
    found = {}
    calls = [node for node in _calls(root) if callee_of(node) in activity.graphs]
    plain = {callee_of(node): clone(callee_of(node)) for node in calls}
    for node in (inner for copy in plain.values() for inner in statements(copy)):
        CHECKPOINT.pop(node)
    for node in calls:
        function = callee_of(node)
        count = len(function.parameters) - sum(p in shadows.of for p in function.parameters)
        returned = {k: primal for (call, primal), k in shadows.positions.items() if call is node}
        nodes, given = list(statements(function)), function.parameters[:count]
        outputs = {k for k, x in enumerate(given) if is_only_written(x, nodes)}
        found[node] = Checkpoint(function, count, returned, outputs)
        node.set_input(0, ValueNode(plain[function]))
        CHECKPOINT.pop(node)
    return found


def pull_back(backward: Backward, node: CNode) -> None:
    checkpoint, edits = backward.program.checkpoints[node], backward.program.edits
    builder, graph = ops.current_builder(), node.func_graph
    assert graph is not None and isinstance(node.type, Tuple)
    saved, lists = list(node.operands), _lists_of_shadows(backward, node)
    for k, operand in enumerate(node.operands):
        is_state = has_memory(operand) and not backward.program.activity.aliases[operand].collects
        if k in checkpoint.outputs and is_state:
            extents = (backward.residuals.extent(operand, n) for n in range(operand.numeric.ndim))
            saved[k] = ops.empty(operand.numeric.dtype, *extents)
        elif k in lists or (k < checkpoint.arguments and is_state):
            saved[k] = copy = edits.make(edits.before[node], graph, ops.duplicate, operand)
            if k in lists:
                SHALLOW.mark(copy)
    tapes = [ops.rows_new(tape.type) for tape in backward.tapes]
    arguments = [*backward.residuals.values(saved), *tapes]
    again = builder.call(checkpoint.function, arguments, Tuple((*node.type.items, INT)))
    FRAMELESS.mark(again)
    *results, row = builder.items(again)
    owners = {k: checkpoint.function.results[primal] for k, primal in checkpoint.shadows.items()}
    for k in checkpoint.shadows:  # the rerun returns new arrays
        if not isinstance(results[k].type, Rows):
            old, new = backward.residuals.value(backward.result(node, k)), results[k]
            cotangent = as_value(old)
            zero = backward.program.rules.zero_for(owners[k])
            ops.write(old, zeros(old.numeric, ops.shape(old), zero))
            ops.write(new, ops.add(as_value(new), cotangent))
    backward.call_backward(node, checkpoint.function, [row, *tapes])
    for k, fields in lists.items():
        _add_fields(arguments[k], backward.residuals.value(node.operands[k]), fields)


def _lists_of_shadows(backward: Backward, call: CNode) -> dict[int, list[int]]:
    """For each operand that is a list of shadows, by position, the fields that are cotangents.

    By the time of the rerun, such a list may hold other shadows.
    """
    activity, shadows = backward.program.activity, backward.program.shadows
    found: dict[int, list[int]] = {}
    for rows in call.operands:
        if isinstance(rows.type, Rows) and rows in shadows and activity.holds_shadows(rows):
            fields = [
                k for k in range(len(rows.type.fields)) if activity.field_has_cotangent(rows, k)
            ]
            found |= {k: fields for k, x in enumerate(call.operands) if x is shadows[rows]}
    return found


def _add_fields(source: Node, target: Node, fields: list[int]) -> None:
    def add_row(i: Node) -> list[Node]:
        for k in fields:
            total = ops.add(ops.rows_get(target, i, k), ops.rows_get(source, i, k))
            ops.rows_set(target, i, k, total)
        return []

    if fields:
        ops.repeat(ops.rows_length(source), add_row)
