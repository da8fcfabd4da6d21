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
    """Whether the node is an array value that kernels work on: neither tiny nor complex."""
    return type(node.type) is Tensor and not (is_tiny(node.type) or is_complex(node.type))


def is_step(node: Node) -> bool:
    """Whether the node computes each element of a large array independently."""
    if not (isinstance(node, CNode) and is_large(node)):
        return False
    if node.prim is ops.gather:  # of single elements, from memory that nothing writes
        return FROZEN.is_on(node) and len(node.operands) - 1 == node.operands[0].numeric.ndim
    return node.prim is ops.iota or has_scalar_form(node)


def is_tiny_step(node: CNode) -> bool:
    """Whether the node is element-wise, with only tiny arrays and scalars."""
    return is_tiny(node.type) and has_scalar_form(node) and not any(map(is_large, node.operands))


def is_loopless(call: CNode) -> bool:
    """Whether the call runs a segment on tiny arrays, which needs no loops."""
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
    """The axes that need a loop: those not known to have length 1."""
    return [axis for axis, size in enumerate(node.numeric.shape) if size != 1]


def loop_axes(node: CNode) -> list[int]:
    """The axes that a fusable call loops over. Fused calls may differ in their axes of length 1."""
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
    """The access that a fusable call makes to each array operand.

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
    """How closely a reader can follow the call that produces its operand."""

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
