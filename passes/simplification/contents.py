"""What the simplifier knows of memory at one point of a sweep."""

from __future__ import annotations

from collections.abc import Hashable

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, base_of
from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.ir.types import has_few_elements
from anfir.ops.attributes import FROZEN


class Contents:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        # the reads whose values are known
        self._reads: dict[Memory | None, dict[Hashable, Node]] = {}
        self._unread: dict[Node, CNode] = {}  # the last store to each reference, if unobserved

    def for_region(self) -> Contents:
        inner = Contents(self._aliases)
        inner._reads = {memory: dict(reads) for memory, reads in self._reads.items()}
        return inner

    def value(self, read: CNode) -> Node | None:
        reads = self._reads.get(self._aliases.known(ops.accessed(read)), {})
        return reads.get((read.prim, read.operands))

    def forget(self, target: Node | None = None) -> None:
        """Forget the reads that a write to `target` may change. None stands for any write."""
        memory = None if target is None else self._aliases.known(target)
        if memory is None:
            self._reads.clear()
        for key in (memory, None):
            self._reads.pop(key, None)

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
