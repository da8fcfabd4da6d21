"""Boxes: the parts of an array that slices with constant starts and a step of 1 cut out."""

from collections.abc import Sequence
from typing import NamedTuple

from anfir import ops
from anfir.ir import CNode, Node
from anfir.ir.extents import terms_of


class Box(NamedTuple):
    whole: Node
    before: tuple[int, ...]  # how many elements it leaves out at the start of each axis
    after: tuple[int, ...]

    @classmethod
    def of(cls, view: Node) -> "Box | None":
        """None unless the types show both margins."""
        whole, before = view, [0] * view.numeric.ndim
        while isinstance(whole, CNode) and whole.prim is ops.slice_:
            whole, axis, start, _, step = whole.operands
            if ops.constant_or(step) != 1 or ops.constant_or(start) is None:
                return None
            before[axis.value] += start.value
        after = []
        for skipped, own, all_ in zip(before, view.numeric.shape, whole.numeric.shape, strict=True):
            if own is None or all_ is None:
                return None
            (rest := terms_of(all_)).subtract(terms_of(own))
            after.append(rest.pop("", 0) - skipped)
            if any(rest.values()) or after[-1] < 0:
                return None
        return cls(whole, tuple(before), tuple(after))

    def view(self) -> Node:
        found = self.whole
        for axis, (start, end) in enumerate(zip(self.before, self.after, strict=True)):
            if start or end:
                count = ops.subtract(ops.size(found, axis), start + end)
                found = ops.slice_(found, axis, start, count, 1)
        return found

    def fill_margins(self, number: Node) -> None:
        inner = self.whole
        for axis, (start, end) in enumerate(zip(self.before, self.after, strict=True)):
            last = ops.subtract(ops.size(inner, axis), end)
            for first, count in (x for x in [(ops.constant(0), start), (last, end)] if x[1]):
                margin = ops.slice_(inner, axis, first, count, 1)
                ops.store(margin, ops.broadcast_to(number, *ops.shape(margin)))
            if start or end:
                inner = ops.slice_(inner, axis, start, ops.subtract(last, start), 1)


def window(whole: Node, starts: Sequence[int], sizes: Sequence[Node]) -> Node:
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        if ops.size(whole, axis) is not size:
            whole = ops.slice_(whole, axis, start, size, 1)
    return whole
