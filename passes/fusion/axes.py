"""Which elements of which array an operation reads, seen through views that only move axes."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from anfir import ops
from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, is_complex, is_tiny
from anfir.ops.attributes import FROZEN
from anfir.ops.elementwise import has_scalar_form


def is_large(node: Node) -> bool:
    """Whether it is an array value that kernels work on."""
    return type(node.type) is Tensor and not (is_tiny(node.type) or is_complex(node.type))


def is_step(node: Node) -> bool:
    """Whether it computes each element of a large array apart."""
    if not (isinstance(node, CNode) and is_large(node)):
        return False
    if node.prim is ops.gather:  # of single elements, from memory that nothing writes
        return FROZEN.is_on(node) and len(node.operands) - 1 == node.operands[0].numeric.ndim
    return node.prim is ops.iota or has_scalar_form(node)


def is_tiny_step(node: CNode) -> bool:
    """Whether it computes each element of a tiny array apart, from others and from numbers."""
    return is_tiny(node.type) and has_scalar_form(node) and not any(map(is_large, node.operands))


def is_loopless(call: CNode) -> bool:
    """Whether it is the call of a segment that works on tiny arrays."""
    return call.prim is ops.fused and is_tiny_step(ops.Fused(call).segment.order[0])


def domain_of(node: CNode) -> Node:
    """An array over whose elements a fusable call loops."""
    if isinstance(node.prim, ops.Reduction):
        return node.operands[0]
    return ops.BufferWrite(node).value if node.prim is ops.store else node


def is_fusable(node: CNode) -> bool:
    ends_a_loop = isinstance(node.prim, ops.Reduction) or node.prim is ops.store
    return is_large(domain_of(node)) if ends_a_loop else is_step(node)


def real_axes(node: Node) -> list[int]:
    """Those that need a loop."""
    return [axis for axis, size in enumerate(node.numeric.shape) if size != 1]


def loop_axes(node: CNode) -> list[int]:
    """Of a fusable call. Calls in one loop nest may differ in where they have axes of length 1."""
    return real_axes(domain_of(node))


class Access(NamedTuple):
    base: Node
    axes: tuple[int | None, ...]  # for each loop of the reader, the base's axis that it runs along

    @property
    def is_leading(self) -> bool:
        """Whether the outer loops run over all of the base, in order, and the others repeat it."""
        own = real_axes(self.base)
        return list(self.axes) == own + [None] * (len(self.axes) - len(own))

    @property
    def is_whole(self) -> bool:
        return list(self.axes) == real_axes(self.base)


def reads(node: CNode, enters: Callable[[CNode], bool]) -> dict[Node, Access]:
    """For each array operand of a fusable call.

    A view that `enters` is one whose broadcast axes are known to be just those of length 1.
    """
    found, loops = {}, loop_axes(node)
    for operand in node.operands:
        if type(operand.type) is Tensor:
            base, axes = operand, list[int | None](loops)
            while isinstance(base, CNode) and base.has(Trait.MOVES_AXES) and enters(base):
                axes = [None if axis is None else _source_axis(base, axis) for axis in axes]
                base = base.operands[0]
            found[operand] = Access(base, tuple(axes))
    return found


def _source_axis(view: CNode, axis: int) -> int | None:
    assert isinstance(view.prim, ops.View)
    return view.prim.source_axis(view.operands, axis)


class Link(enum.IntEnum):
    """How close a reader can follow the call that computes what it reads."""

    ELEMENT = 0  # in the same loop
    ROWS = 1  # once a block of rows is done
    ARRAY = 2  # once all is done


def link(read: Access) -> Link:
    base = read.base
    if not (isinstance(base, CNode) and is_fusable(base) and read.is_leading and real_axes(base)):
        return Link.ARRAY
    if isinstance(base.prim, ops.Reduction):
        loops, folded = real_axes(base.operands[0]), base.operands[1].value
        is_trailing = all(axis not in folded for axis in loops[: len(real_axes(base))])
        return Link.ROWS if is_trailing else Link.ARRAY
    return Link.ELEMENT if read.is_whole else Link.ROWS
