"""The pass `find_aliases`: marks what is never written, and copies only what is."""

from __future__ import annotations

from anfir import ops
from anfir.analysis.aliases import Aliases, frozen_memory, written_inputs
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements
from anfir.ir.types import Rows
from anfir.ops.attributes import COLLECTING, FROZEN, SHALLOW, WRITTEN
from anfir.passes.auto_monad import on_statements
from anfir.passes.editing import inserting_before, replace_nodes


def _copy_rows(rows: Node, type_: Rows) -> Node:
    copy = ops.rows_new(type_)

    def add_row(i: Node) -> list[Node]:
        ops.rows_append(copy, *(ops.rows_get(rows, i, k) for k in range(len(type_.fields))))
        return []

    ops.repeat(ops.rows_length(rows), add_row)
    return copy


def copy_of(source: Node) -> Node:
    if isinstance(source.type, Rows):
        return _copy_rows(source, source.type)
    if source.numeric.ndim:
        return ops.new_like(ops.load(source), source)
    ops.set_(copy := ops.empty(source.numeric.dtype), ops.get(source))
    return copy


def _replace_duplicates(root: FuncGraph, aliases: Aliases, nodes: list[CNode]) -> None:
    """Make each `duplicate` a real copy if it or its source is written, and otherwise drop it."""
    replacements: dict[Node, Node] = {}
    for node in reversed(nodes):  # the buffer of `grad_into` must stay the caller's
        aliases[node.operands[0]].collects |= aliases[node].collects
    for node in nodes:
        source = replacements[node] = node.operands[0]
        if aliases[source].holds_written and not SHALLOW.is_on(node):
            raise compile_error(
                "this function runs again for its derivative, so the arrays that a changing list "
                "or variable holds for it must not be written in place",
                node.debug_info.call_path,
                "pass them as arguments",
            )
        if (aliases[source].written or aliases[node].written) and not aliases[node].collects:
            with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
                replacements[node] = copy_of(source)
    replace_nodes(root, replacements)


@on_statements
def find_aliases(root: FuncGraph) -> bool:
    """Mark the reads of memory that is never written as pure."""
    aliases = Aliases(root)
    duplicates = [node for node in statements(root) if node.prim is ops.duplicate]
    if changed := bool(duplicates):
        _replace_duplicates(root, aliases, duplicates)
        aliases = Aliases(root)
    if collecting := [k for k, p in enumerate(root.parameters) if aliases[p].collects]:
        COLLECTING.set(root, tuple(collecting))
    return freeze(root, aliases) or changed


def freeze(root: FuncGraph, aliases: Aliases) -> bool:
    changed = False
    for node in statements(root):
        is_candidate = node.prim is not None and node.prim.can_freeze and not FROZEN.is_on(node)
        if is_candidate and not aliases[frozen_memory(node)].written:
            FROZEN.mark(node)
            changed = True
    WRITTEN.set(root, written_inputs(root, aliases))
    return changed
