"""Builds the nodes that estimate, before a loop starts, how long one of its trips will take."""

import functools
from collections.abc import Iterable

import numpy as np

from anfir import ops
from anfir.analysis.affine import LoopForms
from anfir.analysis.structure import raises
from anfir.backends.loops import costs
from anfir.backends.loops.thread_plans import is_array_work
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, INT, Numeric, is_tiny

_TOTAL_ON_INTS = (
    *(ops.add, ops.subtract, ops.multiply, ops.minimum, ops.maximum, ops.select, ops.floor_divide),
    *(ops.less, ops.greater, ops.less_equal, ops.greater_equal, ops.equal, ops.broadcast_size),
)
_PER_ELEMENT = 0.25  # of an operation in a kernel


def as_float(count: Node) -> Node:
    return ops.cast(count, np.dtype(float))


class Work:
    """In slots, as floats. Each counter is taken at the middle of its range."""

    def __init__(self, loop: ops.Loop, forms: LoopForms, count: Node) -> None:
        self._forms, self._sizes = forms, ops.Builder(loop.body)
        self._typical: dict[Node, Node | None] = {loop.counter: ops.floor_divide(count, 2)}
        self.longest_kernel: Node = ops.constant(0.0)

    def of(self, nodes: Iterable[CNode]) -> Node:
        fixed, found = 0.0, ops.constant(0.0)
        for node in nodes:
            if node.prim in (ops.cond, ops.loop):
                for side in (x for x in node.subgraphs if not raises(x)):
                    found = ops.add(found, ops.multiply(self._times(node), self.of(side.order)))
            elif is_array_work(node):
                found = ops.add(found, work := self._of_kernel(node))
                self.longest_kernel = ops.maximum(self.longest_kernel, work)
            fixed += 0 if node.prim in (ops.cond, ops.loop) else costs.in_turn(node)
        return ops.add(found, fixed)

    def _times(self, node: CNode) -> Node:
        if node.prim is ops.cond:
            return ops.constant(0.7)
        loop = ops.Loop(node)
        count = self._value(loop.trip_count) if loop.runs_to_its_end else None
        return ops.constant(float(costs.trips(node))) if count is None else as_float(count)

    def _of_kernel(self, node: CNode) -> Node:
        steps = ops.Fused(node).segment.order if node.prim is ops.fused else [node]
        arrays = (x for x in node.operands if isinstance(x.type, Numeric) and not is_tiny(x.type))
        largest = functools.reduce(ops.maximum, map(self.elements, arrays))
        each: Node | float = _PER_ELEMENT * sum(2 + costs.in_turn(x) for x in steps)
        if node.prim in (ops.matmul, ops.matmul_add):
            each = ops.multiply(self._extent(node, node.numeric.ndim - 1), _PER_ELEMENT)
        return ops.add(ops.multiply(largest, each), float(costs.KERNEL_START))

    def elements(self, array: Node) -> Node:
        extents = (self._extent(array, axis) for axis in range(array.numeric.ndim))
        return functools.reduce(ops.multiply, extents, ops.constant(1.0))

    def _extent(self, array: Node, axis: int) -> Node:
        found = self._size(array, axis)
        return ops.constant(float(costs.TYPICAL_TRIPS)) if found is None else as_float(found)

    def _size(self, array: Node, axis: int) -> Node | None:
        origin = self._sizes.size_origin(array, axis)
        if isinstance(origin, Node):
            return self._value(origin)
        return ops.size(*origin) if self._forms.is_invariant(origin[0]) else None

    def _value(self, node: Node) -> Node | None:
        if self._forms.is_invariant(node):
            return node
        if node not in self._typical:
            self._typical[node] = self._computed(node)
        return self._typical[node]

    def _computed(self, node: Node) -> Node | None:
        if node in self._forms.inner_counts:
            count = self._value(self._forms.inner_counts[node])
            return count and ops.floor_divide(ops.minimum(count, 2**20), 2)
        if not isinstance(node, CNode) or node.type not in (INT, BOOL):
            return None
        if node.prim is ops.dim:
            return self._size(ops.Dim(node).array, ops.Dim(node).axis)
        if node.prim not in _TOTAL_ON_INTS:
            return None
        operands = list(map(self._value, node.operands))
        assert isinstance(node.prim, ops.Primitive)
        return None if any(x is None for x in operands) else node.prim(*operands)
