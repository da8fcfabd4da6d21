"""Lets a loop hand on the cotangent of an array as a value, so that no shadow goes on the tape.

    for step in range(n):
        new = u.copy()                      u's slices are taken from     as_ref(Load(u))
        new[1:-1] += u[2:] - u[:-2]
        u = new                             the next trip gets            as_ref(Load(new))

Each trip's array is written, and read in pieces, so it needs a shadow. If it is handed on as it is,
the forward pass must make that shadow and keep it. With the two *cuts* on the right, the loop only
ever reads whole arrays, and each shadow lasts for one backward trip. The cuts change no value,
since nothing writes an array that has been handed on. They are taken out after differentiation.
"""

from collections import defaultdict
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.aliases import Memory, base_of
from anfir.analysis.overwrites import Overwrites
from anfir.ir import CNode, FuncGraph, Node, TraceGradFprop, TraceGuard, statements, tuple_getitem
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, has_few_elements, is_inexact
from anfir.ops.attributes import CHECKPOINT, CUT
from anfir.passes.editing import inserting_before, replace_nodes

_LISTING = ops.rows_append, ops.rows_set, ops.rows_get


def cut_handovers(root: FuncGraph) -> None:
    loops = filter(None, map(ops.Loop.of, statements(root)))
    if not (carried := [x for loop in loops for x in loop.carried if _is_large(x)]):
        return
    finder = _Finder(root)
    classes = dict.fromkeys(finder.aliases[x] for x in carried)
    for ref, before, users in [x for memory in classes for x in finder.cuts(memory)]:
        with inserting_before(before), TraceGuard(TraceGradFprop(before.debug_info)):
            own = ops.current_builder().emit(ops.as_ref, ops.load(ref), attrs=CUT.on())
        for user in users:
            user.inputs = [own if used is ref else used for used in user.inputs]


def undo_cuts(root: FuncGraph) -> None:
    """Also in the copies that have been made of the forward graphs."""
    loads = {x: x.operands[0] for x in statements(root) if CUT.pop(x)}
    sources = {x: y for x, y in loads.items() if isinstance(y, CNode) and y.prim is ops.load}
    replace_nodes(root, {x: ops.accessed(load) for x, load in sources.items()})


def _is_large(node: Node) -> bool:
    is_array = type(node.type) is Ref and node.type.ndim > 0
    return is_array and is_inexact(node.type) and not has_few_elements(node.type)


def _is_returned(node: Node) -> bool:
    item = ops.Item.of(node)
    return item is not None and CHECKPOINT.is_present(item.call)


class _Finder:
    def __init__(self, root: FuncGraph) -> None:
        self._overwrites = Overwrites(root)
        self.aliases, self._uses = self._overwrites.aliases, self._overwrites.uses
        self._members: defaultdict[Memory, list[Node]] = defaultdict(list)
        for node in list(self._uses.of):
            if type(node.type) is Ref:
                self._members[self.aliases[node]].append(node)

    def cuts(self, memory: Memory) -> list[tuple[Node, CNode, Sequence[CNode]]]:
        """Each has a reference, the statement before which it is cut, and the users of the cut."""
        members, users = self._members[memory], self._uses.of
        is_listed = any(x.prim in _LISTING for ref in members for x in users[ref])
        has_shadow = memory.written or memory.in_pieces
        if is_listed or not (has_shadow and self._overwrites.is_settled(memory)):
            return []
        making = {x.func_graph for x in members if x.has(Trait.ALLOCATES) or _is_returned(x)}
        found: list[tuple[Node, CNode, Sequence[CNode]]] = []
        for ref in members:
            passing = list(filter(self._hands_on, users[ref]))
            found += [(ref, user, [user]) for user in passing]
            sites = [] if self._is_received(ref) or ref.is_apply(ops.undefined) else passing
            others = [x for x in users[ref] if x not in passing]
            pieces = [x for x in others if x.prim not in (ops.load, ops.dim)]
            if pieces and self._is_received(ref):
                found.append((ref, first := self._before_all(ref, others), others))
                sites = [first]
            if not all(self._is_affordable(x, making) for x in sites):
                return []
        return found

    def _hands_on(self, user: CNode) -> bool:
        graph = user.func_graph
        is_result = graph is not None and user is graph.output and graph in self._uses.owners
        return is_result or user.prim is ops.loop

    def _is_received(self, ref: Node) -> bool:
        if isinstance(ref, CNode):
            return ref.prim is tuple_getitem and ops.Item(ref).call.prim in (ops.cond, ops.loop)
        return base_of(ref).func_graph in self._uses.owners

    def _before_all(self, ref: Node, users: Sequence[CNode]) -> CNode:
        """The first use, in the innermost branch that holds them all."""
        paths = [self._uses.path(x) for x in users]
        depth = [x.func_graph for x in paths[0]].index(ref.func_graph)
        while all(
            path[depth].prim is ops.cond
            and len(path) > depth + 1
            and path[depth + 1].func_graph is paths[0][depth + 1].func_graph
            for path in paths
        ):
            depth += 1
        found = (path[depth] for path in paths)
        return min(found, key=lambda x: self._uses.position(x, x.func_graph))

    def _is_affordable(self, site: CNode, making: set[FuncGraph | None]) -> bool:
        """A cut costs a pass over the array, so its trip must make such an array anyway."""
        for node in reversed(self._uses.path(site)):
            if node.prim is ops.loop and node is not site:
                return False
            if node.func_graph in making:
                return True
        return True
