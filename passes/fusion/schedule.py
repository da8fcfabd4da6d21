"""Gives each pending call a slot: a level, which is a pass over memory, and a phase within it.

The phases of a level take turns on blocks of rows, so what they hand on stays in the cache.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from anfir import ops
from anfir.analysis.union_find import connected_components
from anfir.ir import CNode, Node
from anfir.passes.fusion.axes import (
    Access,
    Link,
    is_fusable,
    is_step,
    link,
    loop_axes,
)

MAX_SEGMENT = 400  # nodes; LLVM's time grows faster than the size of a loop body
MAX_RECOMPUTED = 12  # steps that cost less to repeat than their result does to store and load
# Levels by which work on fewer axes starts earlier, so that larger arrays need not wait for it.
_HEAD_START = 4
Slot = tuple[int, int]
Reads = Callable[[CNode], dict[Node, Access]]


def cost_to_repeat(step: CNode) -> int:
    return 4 if step.is_costly else 1


class Schedule:
    def __init__(self, nodes: Sequence[CNode], read: Reads) -> None:
        """`nodes` are in topological order. A view that `read` sees through needs no slot."""
        self.slots: dict[CNode, Slot] = {}
        self.readers: defaultdict[Node, list[tuple[CNode, Link]]] = defaultdict(list)
        self._sizes: defaultdict[int, int] = defaultdict(int)
        for node in nodes:
            self._place_early(node, read)

    def _place_early(self, node: CNode, read: Reads) -> None:
        is_member = is_fusable(node)
        slot = (_HEAD_START * len(loop_axes(node)) if is_member else 0), 0
        arrays = read(node) if is_member else {}
        for operand in node.operands:
            seen = arrays.get(operand, Access(operand, ()))
            if isinstance(base := seen.base, CNode) and base in self.slots:
                how = link(seen) if operand in arrays else Link.ARRAY
                self.readers[base].append((node, how))
                slot = max(slot, _after(self.slots[base], how, is_fusable(base)))
            if is_member and operand is not seen.base:  # the extents of the views in between
                slot = max([slot, *self._of_sizes(operand, seen.base)])
        while is_member and self._sizes[slot[0]] >= MAX_SEGMENT:
            slot = slot[0] + 1, 0
        self.slots[node] = slot
        self._sizes[slot[0]] += is_member

    def _of_sizes(self, view: Node, base: Node) -> Iterable[Slot]:
        while view is not base and isinstance(view, CNode):
            for size in view.operands[1:]:
                if isinstance(size, CNode) and size in self.slots:
                    yield _after(self.slots[size], Link.ARRAY, is_fusable(size))
            view = view.operands[0]

    def latest(self, node: CNode, readers: Iterable[tuple[CNode, Link]]) -> Slot:
        """The latest slot for a step that only `readers` read."""
        slots = [_before(self.slots[reader], how, self.slots[node]) for reader, how in readers]
        return max(min(slots), self.slots[node])

    def move(self, node: CNode, slot: Slot) -> None:
        if slot[0] == self.slots.get(node, (None,))[0] or self._sizes[slot[0]] < MAX_SEGMENT:
            self._sizes[slot[0]] += slot[0] != self.slots.get(node, (None,))[0]
            self.slots[node] = slot

    def delay(self, kept: Collection[Node]) -> None:
        """Sink each step into the loop of its first reader, except for those in `kept`."""
        for node in reversed(list(self.slots)):
            if is_step(node) and node not in kept and self.readers[node]:
                self.move(node, self.latest(node, self.readers[node]))


def _after(slot: Slot, how: Link, is_fused: bool) -> Slot:
    """The earliest slot for a reader of `slot`. Unfused calls run at the start of their level."""
    level, phase = slot
    if how is Link.ARRAY:
        return (level + 1, 0) if is_fused else (level, 0)
    return level, phase + (how is Link.ROWS)


def _before(slot: Slot, how: Link, otherwise: Slot) -> Slot:
    level, phase = slot
    if how is Link.ELEMENT:
        return slot
    return (level, phase - 1) if how is Link.ROWS and (phase or level > otherwise[0]) else otherwise


def connected(
    nodes: Sequence[CNode], keys: Callable[[CNode], Iterable[object]]
) -> list[list[CNode]]:
    """Groups of nodes that share a key. A node is a key of its own."""
    groups = connected_components(nodes, keys)
    # The group with the store comes last, while the others can still read what it overwrites.
    return sorted(groups, key=lambda group: any(x.prim is ops.store for x in group))
