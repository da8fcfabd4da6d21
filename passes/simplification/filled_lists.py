"""Turns a list that gets one item in each trip of one loop, and is then only read, into arrays.

    for i in range(n):                      for i in range(n):
        found.append(f(x[i]))       ->          found[i] = f(x[i])

An append must wait for the one before it, and these writes need not. See Note [Trips].
"""

from collections.abc import Sequence
from math import inf

from anfir import ops
from anfir.analysis.aliases import Aliases
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import regions, with_regions
from anfir.analysis.uses import Uses
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements
from anfir.ir.traits import Trait
from anfir.ir.types import INT, Ref, Scalar, has_few_elements, is_complex
from anfir.ops.attributes import FROZEN, TAPE
from anfir.ops.builder import SizeOrigin
from anfir.passes.editing import inserting_before, replace_nodes

_KEEP_LENGTHS = ops.add, ops.subtract, ops.minimum, ops.maximum, ops.floor_divide, ops.select


def make_lists_arrays(root: FuncGraph, aliases: Aliases) -> bool:
    uses, replaced = Uses(root), dict[Node, Node]()
    made = [x for x in statements(root) if x.prim is ops.rows_new and not TAPE.is_on(x)]
    fillers = {aliases[x] for x in statements(root) if x.prim is ops.undefined} if made else set()
    chosen = []
    for rows in made:
        if (append := _only_append(rows, uses)) is None:
            continue
        loop, values = ops.Loop(uses.owners[append.func_graph]), ops.RowAppend(append).values
        refs = [x for x in values if type(x.type) is not Scalar]
        are_fixed = not any(aliases[x].written or aliases[x] in fillers for x in refs)
        if are_fixed and (refs or _works(loop)) and all(_can_copy(x, loop, uses) for x in refs):
            chosen.append((rows, append, loop))
    for rows, append, loop in chosen:
        _rewrite(rows, append, loop, uses, replaced)
    replace_nodes(root, replaced)
    return bool(chosen)


def _only_append(rows: CNode, uses: Uses) -> CNode | None:
    graph, appends = rows.func_graph, [x for x in uses.of[rows] if x.prim is ops.rows_append]
    if len(appends) != 1 or ops.accessed(append := appends[0]) is not rows:
        return None
    owner = uses.owners.get(append.func_graph)
    if not (owner and owner.func_graph is graph and (loop := ops.Loop.of(owner))):
        return None
    if not loop.runs_to_its_end or owner.effect_info.io or not _is_a_length(loop.trip_count):
        return None
    end = uses.position(owner, graph)
    readers = (x for x in uses.of[rows] if x is not append)
    return (
        append
        if all(_only_reads(x, uses) and uses.position(x, graph) > end for x in readers)
        else None
    )


def _works(loop: ops.Loop) -> bool:
    """A loop that only moves numbers gains nothing, and a short list is on the stack."""
    return any(x.is_costly or x.prim in (ops.loop, None) for x in with_regions(loop.body.order))


def _is_a_length(count: Node) -> bool:
    """Any other count may be too large to allocate, in a loop that an exception ends."""

    def terms(node: Node) -> Sequence[Node]:
        return node.operands if isinstance(node, CNode) and node.prim in _KEEP_LENGTHS else ()

    return all(
        x.is_apply(ops.dim) or x.is_apply(ops.rows_length) or abs(ops.constant_or(x, inf)) < 2**24
        for x in reachable([count], terms)
        if not terms(x) and x.type == INT
    )


def _only_reads(node: CNode, uses: Uses) -> bool:
    """Whether nothing could tell an item from a row of an array."""
    if node.prim is not ops.rows_get:
        return node.prim is ops.rows_length
    family, users = uses.through_views(node) if type(node.type) is Ref else ([node], [])
    return all(x.has(Trait.LAYOUT_BLIND) for x in (*family[1:], *users))


def _can_copy(item: Node, loop: ops.Loop, uses: Uses) -> bool:
    """A large array is computed straight into its row, so it must have no other use."""
    if type(item.type) is not Ref or not item.type.ndim:
        return False
    if has_few_elements(item.type):
        return True
    is_own = item.is_apply(ops.new) and item.func_graph is loop.body and len(uses.of[item]) == 1
    sources = (x[0] if isinstance(x, tuple) else x for x in _extents(item, loop))
    return is_own and {x.func_graph for x in sources}.isdisjoint(regions(loop.body))


def _extents(item: Node, loop: ops.Loop) -> Sequence[SizeOrigin]:
    sizes = ops.Builder(loop.body)
    return [sizes.size_origin(item, axis) for axis in range(item.numeric.ndim)]


def _rewrite(
    rows: CNode, append: CNode, loop: ops.Loop, uses: Uses, replaced: dict[Node, Node]
) -> None:
    values = ops.RowAppend(append).values
    with inserting_before(loop.node), TraceGuard(TraceOpt(rows.debug_info)):
        ops.current_builder().notes = rows
        count, arrays = ops.maximum(loop.trip_count, 0), []
        for value in values:
            sizes = (ops.size(*x) if isinstance(x, tuple) else x for x in _extents(value, loop))
            arrays.append(ops.empty(value.numeric.dtype, count, *sizes))
    for user in uses.of[rows]:
        with inserting_before(user), TraceGuard(TraceOpt(user.debug_info)):
            ops.current_builder().notes = user
            if user is append:
                for array, value in zip(arrays, values, strict=True):
                    _put(array, loop.counter, value)
            elif user.prim is ops.rows_get:
                access = ops.FieldAccess(user)
                replaced[user] = _item(arrays[access.field], access.row)
                for read in uses.through_views(user)[1] if type(user.type) is Ref else ():
                    FROZEN.pop(read)
        replaced.setdefault(user, count)  # the length. An append has no users


def _put(array: Node, row: Node, value: Node) -> None:
    if value.numeric.ndim and is_complex(value.type):
        for part in (ops.real, ops.imag):
            ops.store(part(ops.index(array, 0, row)), ops.load(part(value)))
    elif value.numeric.ndim:
        ops.store(ops.index(array, 0, row), ops.load(value))
    else:
        ops.set_(array, value, row)


def _item(array: Node, row: Node) -> Node:
    return ops.index(array, 0, row) if array.numeric.ndim > 1 else ops.get(array, row)
