"""A segment as loop nests that take turns on blocks of rows, apart from any instruction set."""

import attrs

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Numeric
from anfir.passes.fusion.axes import (
    Access,
    domain_of,
    is_fusable,
    is_step,
    loop_axes,
    reads,
    real_axes,
)
from anfir.passes.fusion.schedule import Schedule, connected

_COSTLY = 12  # a division or a transcendental function, in additions


def cost_of(node: CNode) -> int:
    return _COSTLY if node.is_costly else 1


def reads_of(node: CNode) -> dict[Node, Access]:
    return reads(node, lambda view: True)


def folded_loops(fold: CNode) -> list[int]:
    return [k for k, axis in enumerate(loop_axes(fold)) if axis in fold.operands[1].value]


@attrs.frozen(eq=False)
class LoopNest:
    """Visits every index of one shape."""

    members: list[CNode]  # steps, reductions and stores, operands first

    @property
    def domain(self) -> Node:
        return domain_of(self.members[0])

    @property
    def rank(self) -> int:
        return len(real_axes(self.domain))

    @property
    def steps(self) -> list[CNode]:
        return [node for node in self.members if is_step(node)]

    @property
    def folds(self) -> list[CNode]:
        return [node for node in self.members if isinstance(node.prim, ops.Reduction)]

    @property
    def stores(self) -> list[CNode]:
        return [node for node in self.members if node.prim is ops.store]

    @property
    def inputs(self) -> list[Access]:
        """What it reads of the segment's parameters and of earlier nests."""
        found = (read for node in self.members for read in reads_of(node).values())
        return list(dict.fromkeys(read for read in found if read.base not in self.members))

    @property
    def arithmetic(self) -> int:
        """For one element, in additions."""
        return sum(map(cost_of, self.members))


def nests_of(segment: FuncGraph) -> list[LoopNest]:
    members = [node for node in segment.order if is_fusable(node)]
    schedule = Schedule(members, reads_of)
    last = max(schedule.slots.values())
    for node in members:  # a store comes last, since it may overwrite what the others read
        schedule.slots[node] = last if node.prim is ops.store else schedule.slots[node]
    schedule.delay(kept=())
    nests: list[LoopNest] = []
    for slot in sorted(set(schedule.slots.values())):
        own = [node for node in members if schedule.slots[node] == slot]
        groups = connected(own, lambda x: [r.base for r in reads_of(x).values() if r.is_whole])
        nests += map(LoopNest, groups)
    return nests


def widest_item(segment: FuncGraph) -> int:
    arrays = (x.type for node in segment.order if is_fusable(node) for x in (node, *node.operands))
    return max(
        type_.dtype.itemsize for type_ in arrays if isinstance(type_, Numeric) and type_.ndim
    )
