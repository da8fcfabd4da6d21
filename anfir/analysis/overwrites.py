"""Finds the *lasting* reads of a function: those that would give the same when it has ended.

Alias analysis is blind to order, and counts all of these arrays as written:

    taper[:20] *= 0.9               written before it is read
    new = u.copy(); new[0] = 0      each trip's array is finished before it is handed on
    u[i] = k[:i] @ u[:i]            later writes go to other elements
"""

from collections import defaultdict
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, base_of, has_memory, visible_memory
from anfir.analysis.spans import Spans
from anfir.analysis.uses import Uses
from anfir.ir import CNode, FuncGraph, Node, Parameter, statements
from anfir.ir.traits import Trait
from anfir.ir.types import Ref
from anfir.ops.attributes import FROZEN

_MAX_COMPARED = 32  # writes whose indices are compared with a read's


class Overwrites:
    """Of a closed function without monads. Its arguments may overlap."""

    def __init__(self, root: FuncGraph) -> None:
        self._root, self.aliases, self.uses = root, Aliases(root), Uses(root)
        self._spans, self._visible = Spans(self.uses), visible_memory(root, self.aliases)
        # By the array that they go through and by their graph, in order.
        self._writes: defaultdict[Memory, dict[tuple[Node, object], list[CNode]]]
        self._writes = defaultdict(dict)
        self._unfollowed: set[Memory] = set()  # written by Python, a custom rule or `grad_into`
        self._last_writes: dict[Node, int | None] = {}
        for node in statements(root):
            if isinstance(node.prim, ops.Write):
                key = base_of(ops.accessed(node)), node.func_graph
                self._writes[self.aliases[key[0]]].setdefault(key, []).append(node)
            elif node.prim is ops.grad_into:
                self._unfollowed.add(self.aliases[ops.GradInto(node).buffer])
            elif node.prim is ops.custom_vjp:
                shown = filter(has_memory, (*node.operands, *self.uses.of[node]))
                self._unfollowed.update(self.aliases[x] for x in shown)
            else:
                self._unfollowed.update(self.aliases.written_by(node))
        if not self._visible.isdisjoint(self._unfollowed):
            self._unfollowed |= self._visible

    def is_finished(self, base: Node) -> bool:
        """Whether it is a new buffer, whose writes all come before it is handed on."""
        if base.has(Trait.ALLOCATES) and base not in self._last_writes:
            self._last_writes[base] = self.uses.last_write(base)
        return self._last_writes.get(base) is not None

    def is_settled(self, memory: Memory) -> bool:
        """Whether its arrays never change once they have been handed on."""
        bases = (base for base, _ in self._writes[memory])
        is_own = memory not in self._unfollowed and not self._through_others(memory)
        return is_own and all(map(self.is_finished, bases))

    def _through_others(self, memory: Memory) -> list[list[CNode]]:
        """The writes to other arguments, which may reach this one."""
        others = self._visible - {memory} if memory in self._visible else ()
        groups = (pair for other in others for pair in self._writes[other].items())
        return [
            writes
            for (base, _), writes in groups
            if type(base.type) is Ref and not base.has(Trait.ALLOCATES)
        ]

    def is_lasting(self, read: CNode) -> bool:
        if FROZEN.is_on(read):
            return True
        base = base_of(ops.accessed(read))
        memory, is_new = self.aliases[base], base.has(Trait.ALLOCATES)
        if memory in self._unfollowed or type(base.type) is not Ref:
            return False
        is_apart = is_new or (isinstance(base, Parameter) and base.func_graph is self._root)
        groups = [] if is_new else self._through_others(memory)
        for (other, _), writes in self._writes[memory].items():
            if other is base and is_new:
                if any(self._may_overwrite(x, read, base) for x in self._telling(writes, read)):
                    return False
            elif not (other.has(Trait.ALLOCATES) and (is_apart or self.is_finished(other))):
                groups.append(writes)
        is_in_root = self.uses.path(read)[0].func_graph is self._root
        return all(is_in_root and self._comes_first(writes[-1], read) for writes in groups)

    def _telling(self, writes: Sequence[CNode], read: CNode) -> Sequence[CNode]:
        return () if self._comes_first(writes[-1], read) else writes

    def _comes_first(self, write: CNode, read: CNode) -> bool:
        if self.uses.path(write)[0].func_graph is not self.uses.path(read)[0].func_graph:
            return False
        loops, is_later = self._order(write, read)
        return not (loops or is_later)

    def _order(self, write: CNode, read: CNode) -> tuple[list[ops.Loop], bool]:
        """The loops around both, and whether the write follows within one trip of them all."""
        loops = []
        for ours, theirs in zip(self.uses.path(write), self.uses.path(read), strict=False):
            if ours is not theirs:
                break
            loops += [ops.Loop(ours)] if ours.prim is ops.loop else []
        graph, position = ours.func_graph, self.uses.position
        return loops, graph is theirs.func_graph and position(ours, graph) > position(theirs, graph)

    def _may_overwrite(self, write: CNode, read: CNode, buffer: Node) -> bool:
        assert isinstance(buffer, CNode)
        loops, is_later = self._order(write, read)
        around = self.uses.path(buffer)  # each trip of these has a buffer of its own
        loops = [loop for loop in loops if loop.node not in around]
        count = len(self._writes[self.aliases[buffer]][buffer, write.func_graph])
        if buffer.prim is ops.new_strided or count > _MAX_COMPARED:
            return is_later or bool(loops)
        if is_later and not self._spans.are_apart(read, write):
            return True
        return not all(self._spans.stay_apart(read, write, loop) for loop in loops)


def lasting_reads(root: FuncGraph) -> set[Node]:
    """Those in branches, loops and callees, of memory that the program writes."""
    nested = (x for x in statements(root) if x.func_graph is not root and not FROZEN.is_on(x))
    reads = [x for x in nested if x.prim in (ops.load, ops.get, ops.gather)]
    return {*filter(Overwrites(root).is_lasting, reads)} if reads else set()
