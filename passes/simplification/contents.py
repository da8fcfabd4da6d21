"""What the simplifier knows of memory at one point of a sweep."""

from __future__ import annotations

from collections.abc import Callable

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, base_of
from anfir.analysis.structure import with_regions
from anfir.ir import CNode, FuncGraph, Node, Parameter, statements
from anfir.ir.traits import Trait
from anfir.ir.types import has_few_elements
from anfir.ops.attributes import FROZEN

Written = Callable[[FuncGraph], list[Node | None]]


def may_write(node: CNode) -> bool:
    """An unexpanded gradient writes in its backward pass."""
    return node.effect_info.memory or node.effect_info.back_mem


def _written_by(node: CNode) -> list[Node | None]:
    """Apart from what the graphs that it runs write. None stands for any memory."""
    if isinstance(node.prim, ops.Write):
        return [ops.accessed(node)]
    return [None] if may_write(node) and node.prim not in (None, ops.cond, ops.loop) else []


def written_by_callee(function: FuncGraph) -> list[Node | None]:
    """What it has allocated itself is no concern of its caller."""
    targets = (target for node in statements(function) for target in _written_by(node))
    return [x for x in dict.fromkeys(targets) if not (x and base_of(x).has(Trait.ALLOCATES))]


class Contents:
    def __init__(self, function: FuncGraph, aliases: Aliases, written: Written) -> None:
        self._function, self._aliases, self._written = function, aliases, written
        # the reads whose values are known
        self._reads: dict[Memory | None, dict[tuple[object, tuple[Node, ...]], Node]] = {}
        self._unread: dict[Node, CNode] = {}  # the last store to each reference, if unobserved

    def for_region(self) -> Contents:
        inner = Contents(self._function, self._aliases, self._written)
        inner._reads = {memory: dict(reads) for memory, reads in self._reads.items()}
        return inner

    def value(self, read: CNode) -> Node | None:
        reads = self._reads.get(self._aliases.known(ops.accessed(read)), {})
        return reads.get((read.prim, read.operands))

    def holds(self, ref: Node, value: Node) -> bool:
        """Whether `value` was loaded from `ref`, and is still there."""
        known = self._reads.get(self._aliases.known(ref), {}).get((ops.load, (ref,)))
        return known is value and value.is_apply(ops.load)

    def forget(self, target: Node | None = None) -> None:
        """Forget the reads that a write to `target` may change. None stands for any write."""
        memory = None if target is None else self._aliases.known(target)
        if target is None or memory is None:
            self._reads.clear()
            return
        self._reads.pop(None, None)
        reads, base = self._reads.pop(memory, {}), base_of(target)
        if base.has(Trait.ALLOCATES):
            self._reads[memory] = {x: y for x, y in reads.items() if self._is_other(x[1][0], base)}

    def _is_other(self, ref: Node, made: Node) -> bool:
        """Whether `ref` cannot lie in what this call of the function has allocated as `made`."""
        base = base_of(ref)
        is_given = isinstance(base, Parameter) and base.func_graph is self._function
        return base is not made and (base.has(Trait.ALLOCATES) or is_given)

    def forget_writes_of(self, node: CNode) -> None:
        """For a branch, a loop or a call. Whole arrays are read again, since keeping one costs."""
        for memory, reads in self._reads.items():
            self._reads[memory] = {x: y for x, y in reads.items() if x[0] is not ops.load}
        for inner in with_regions([node]) if any(self._reads.values()) else ():
            targets = self._written(inner.callee) if inner.callee else _written_by(inner)
            for target in targets:
                self.forget(target)

    def _remember(self, prim: ops.Primitive, operands: tuple[Node, ...], value: Node) -> None:
        self._reads.setdefault(self._aliases.known(operands[0]), {})[prim, operands] = value

    def observe(self) -> None:
        """Record that any memory may have been read, so that no earlier store is dead."""
        self._unread.clear()

    def note(self, node: CNode) -> CNode | None:
        """Record a call without subgraphs. Gives any earlier store that the call makes dead."""
        prim, operands = node.prim, node.operands
        assert prim is not None
        effect, overwritten = prim.effect_of(node), None
        if effect.memory:
            self.forget(ops.accessed(node) if isinstance(prim, ops.Write) else None)
        if prim is ops.set_:
            write = ops.BufferWrite(node)
            self._remember(ops.get, (write.buffer, *write.indices), write.value)
        elif prim is ops.store:
            write = ops.BufferWrite(node)
            overwritten, self._unread[write.buffer] = self._unread.get(write.buffer), node
            if _is_worth_keeping(write.buffer, write.value):
                self._remember(ops.load, (write.buffer,), write.value)
        elif prim is ops.new and not FROZEN.is_on(node):
            self._remember(ops.load, (node,), operands[0])
        elif isinstance(prim, ops.Read) or prim is ops.rows_length:
            memory = self._aliases.known(ops.accessed(node))
            self._unread = {
                ref: store
                for ref, store in self._unread.items()
                if memory is not None and self._aliases.known(ref) not in (memory, None)
            }
            if effect.load:
                self._remember(prim, operands, node)
        elif effect.ordered:
            self.observe()
        return overwritten


def _is_worth_keeping(ref: Node, value: Node) -> bool:
    """Whether to forward a stored value. A large one costs memory, unless its buffer can go."""
    is_free = has_few_elements(value.type) or value.is_apply(ops.broadcast_to)
    return is_free or (base_of(ref) is ref and ref.has(Trait.ALLOCATES))
