"""Hands on a copy of a tiny array that has been set up by writes, as `np.array([x, y])` is.

    pose = np.eye(4)
    pose[:3, 3] = origin        ->      ...
    for ...:                            copy = new(Load(pose))
        pose = pose @ step              for ...: copy = copy @ step

Alias analysis is blind to order. Those first writes would count against every array that the buffer
later meets in a loop, a branch or a list, and keep them all out of registers.
"""

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.analysis.uses import Uses, keeps
from anfir.ir import CNode, FuncGraph, TraceGuard, TraceOpt, statements
from anfir.ir.types import has_few_elements
from anfir.passes.editing import inserting_before


def settle_buffers(root: FuncGraph, aliases: Aliases) -> bool:
    uses, cuts = Uses(root), []
    for node in statements(root):
        is_tiny = node.prim in (ops.empty, ops.new) and has_few_elements(node.type)
        if is_tiny and node.numeric.ndim and aliases[node].escapes and aliases[node].written:
            cuts += [(node, *cut)] if (cut := _cut(node, uses)) else []
    for buffer, following, users in cuts:
        with inserting_before(following), TraceGuard(TraceOpt(buffer.debug_info)):
            ops.current_builder().notes = buffer
            copy = ops.new(ops.load(buffer))
        for user in users:
            user.inputs = [copy if used is buffer else used for used in user.inputs]
    return bool(cuts)


def _cut(buffer: CNode, uses: Uses) -> tuple[CNode, list[CNode]] | None:
    """The statement after the last write, and the later users, if only those can keep it."""
    graph, (family, users) = buffer.func_graph, uses.through_views(buffer)
    assert graph is not None
    last = uses.last_write(buffer)
    if last is None or last < 0 or not any(map(keeps, users)):
        return None

    def is_later(node: CNode) -> bool:
        return uses.position(node, graph) > last

    early_views = (x for x in family[1:] if isinstance(x, CNode) and not is_later(x))
    if any(is_later(x) for y in early_views for x in uses.of[y]):
        return None
    return graph.order[last + 1], list(filter(is_later, uses.of[buffer]))
