"""Keeps complex numbers and tiny complex arrays as two real ones. See Note [Complex numbers].

Only real ones live in registers and in vector lanes.
"""

from anfir import ops
from anfir.analysis.structure import functions, regions
from anfir.analysis.uses import Uses
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements, tuple_getitem
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, Tuple, has_few_elements, is_complex, part_dtype
from anfir.passes.editing import inserting_before, replace_nodes, substitute

_PARTS = ops.real, ops.imag
_ACCESSES = ops.get, ops.load, ops.set_, ops.dim


def keep_parts_apart(root: FuncGraph) -> bool:
    if not any(is_complex(node.type) for node in statements(root)):
        return False
    changed = _split_buffers(root) | _split_loads(root)
    for function in functions(root):
        changed |= _split_passed(function)
    return changed


# Buffers that are only read and written


def _split_buffers(root: FuncGraph) -> bool:
    uses, chosen = Uses(root), set[CNode]()
    for node in statements(root):
        is_made = node.prim in (ops.empty, ops.new, ops.as_ref)
        if is_made and is_complex(node.type) and has_few_elements(node.type):
            chosen.update(_calls_to_split(node, uses))
    for function in functions(root) if chosen else ():
        halves: dict[Node, list[Node]] = {}
        replaced: dict[Node, Node] = {}
        for graph in regions(function):
            order, graph.order = graph.order, []
            with ops.Builder(graph) as builder:
                for node in order:
                    if node not in chosen:
                        graph.order.append(node)
                        continue
                    builder.notes = node
                    with TraceGuard(TraceOpt(node.debug_info)):
                        _split(node, halves, replaced)
        substitute(function, replaced)
    return bool(chosen)


def _calls_to_split(buffer: CNode, uses: Uses) -> list[CNode]:
    """All that take the buffer or a complex view of it. None if any needs it in one piece."""
    calls = [buffer]
    for ref in (x for x in calls if type(x.type) is Ref and is_complex(x.type)):
        for user in uses.of[ref]:
            is_plain_view = user.is_view and user.has(Trait.LAYOUT_BLIND)
            if not (is_plain_view or user.prim in _ACCESSES):
                return []
            calls.append(user)
    parts = (x for x in calls if x.prim in _PARTS)
    others = (x for part in parts for family in uses.through_views(part) for x in family)
    is_hidden = all(x.has(Trait.LAYOUT_BLIND) or ops.BufferWrite.of(x) for x in others)
    return calls if is_hidden else []


def _split(node: CNode, halves: dict[Node, list[Node]], replaced: dict[Node, Node]) -> None:
    prim, operands = node.prim, node.operands

    def half(x: Node, k: int) -> object:
        if x in halves:
            return halves[x][k]
        if prim is ops.empty and x is operands[0]:
            return part_dtype(x.value)
        return _PARTS[k](x) if is_complex(x.type) else x

    if prim in _PARTS:
        replaced[node] = halves[operands[0]][_PARTS.index(prim)]
        return
    if prim is ops.dim:
        replaced[node] = ops.size(halves[operands[0]][0], operands[1].value)
        return
    assert isinstance(prim, ops.Primitive)
    emit = ops.current_builder().emit
    both = [emit(prim, *(half(x, k) for x in operands), attrs=node.attrs) for k in range(2)]
    if type(node.type) is Ref:
        halves[node] = both
    else:
        replaced[node] = ops.make_complex(*both) if is_complex(node.type) else both[0]


# Short rows of other buffers


def _split_loads(root: FuncGraph) -> bool:
    uses, replaced = Uses(root), dict[Node, Node]()
    loads = [x for x in statements(root) if x.prim is ops.load and is_complex(x.type)]
    for load in loads:
        users = uses.of[load]
        if has_few_elements(load.type) and users and all(x.prim in _PARTS for x in users):
            with inserting_before(load), TraceGuard(TraceOpt(load.debug_info)):
                ops.current_builder().notes = load
                halves = [ops.load(part(ops.accessed(load))) for part in _PARTS]
            replaced.update((x, halves[x.prim is ops.imag]) for x in users)
    replace_nodes(root, replaced)
    return bool(replaced)


# Values that a loop carries or a branch gives


def _split_passed(function: FuncGraph) -> bool:
    replaced: dict[Node, Node] = {}
    for graph in regions(function):
        for node in [x for x in graph.order if x.prim in (ops.loop, ops.cond)]:
            assert isinstance(node.type, Tuple)
            for k, type_ in enumerate(node.type.items):
                is_value = is_complex(type_) and type(type_) is not Ref
                if is_value and has_few_elements(type_) and _has_one_type(node, k):
                    with TraceGuard(TraceOpt(node.debug_info)):
                        _pass_two(node, k, replaced)
    substitute(function, replaced)
    return bool(replaced)


def _has_one_type(node: CNode, k: int) -> bool:
    if loop := ops.Loop.of(node):
        return loop.initial_values[k].type == loop.carried_at(k).type == loop.next_values[k].type
    return len({side.results[k].type for side in ops.Cond(node).sides}) == 1


def _parts_before(user: Node, z: Node) -> list[Node]:
    assert isinstance(user, CNode)
    with inserting_before(user):
        return [part(z) for part in _PARTS]


def _pass_two(node: CNode, k: int, replaced: dict[Node, Node]) -> None:
    """The parts are passed last. The complex value stays, for `remove_dead_code`."""
    graph, loop = node.func_graph, ops.Loop.of(node)
    assert graph is not None and isinstance(node.type, Tuple)
    for region in node.subgraphs:
        given = region.results[k + bool(loop)]
        region.set_results([*region.results, *_parts_before(region.output, given)])
    if loop:
        starts = _parts_before(node, loop.initial_values[k])
        loop.initial_values = [*loop.initial_values, *starts]
        carried = [loop.body.add_parameter(x.type) for x in starts]
        with inserting_before(loop.body.order[0]):
            replaced[loop.carried_at(k)] = ops.make_complex(*carried)
    assert node.prim is not None
    count, node.type = len(node.type.items), node.prim.infer(*node.operands)
    for item in [
        x for x in graph.order if x.prim is tuple_getitem and ops.Item(x).key == (node, k)
    ]:
        with inserting_before(item):
            parts = (ops.current_builder().item(node, count + half) for half in range(2))
            replaced[item] = ops.make_complex(*parts)
