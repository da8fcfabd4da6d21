"""Bounds on ints, which decide most overflow and index checks before they run."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from anfir import ops
from anfir.ir import CNode, Node, ValueNode
from anfir.ir.types import INT

Interval = tuple[int, int]
Offset = tuple[Node | None, int]  # a node plus a constant, with no wrapping
_ANY: Interval = (-(2**63), 2**63 - 1)
_EXTENT: Interval = (0, 2**62)  # NumPy allows more only for arrays that have no memory
_ARITHMETIC: dict[Any, Callable[[int, int], int]] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.maximum: max,
    ops.minimum: min,
}
_OVERFLOWS: dict[Any, Callable[[int, int], int]] = {
    ops.add_overflows: operator.add,
    ops.subtract_overflows: operator.sub,
    ops.multiply_overflows: operator.mul,
}


class Intervals:
    def __init__(self) -> None:
        self._intervals: dict[Node, Interval] = {}
        self._offsets: dict[Node, Offset] = {}
        # an exclusive upper bound for each loop counter
        self._limits: dict[Node | None, Offset] = {}

    def of(self, node: Node) -> Interval:
        if type(node) is ValueNode:
            return node.value, node.value
        return self._intervals.get(node, _ANY)

    def _offset(self, node: Node) -> Offset:
        return (None, node.value) if type(node) is ValueNode else self._offsets.get(node, (node, 0))

    def _exact(self, compute: Callable[[int, int], int], a: Node, b: Node) -> Interval | None:
        """The bounds of `compute(a, b)`, or None if it may overflow."""
        corners = list(itertools.starmap(compute, itertools.product(self.of(a), self.of(b))))
        return (
            (min(corners), max(corners))
            if _ANY[0] <= min(corners) <= max(corners) <= _ANY[1]
            else None
        )

    def note_counter(self, counter: Node, count: Node) -> None:
        self._intervals[counter] = 0, max(self.of(count)[1] - 1, 0)
        # Inside the loop the count is positive, so `max(n, 0)` is `n`.
        if (
            isinstance(count, CNode)
            and count.prim is ops.maximum
            and self.of(count.operands[1]) == (0, 0)
        ):
            count = count.operands[0]
        self._limits[counter] = self._offset(count)

    def note(self, node: CNode) -> None:
        if node.type != INT:
            return
        prim, operands = node.prim, node.operands
        if prim in (ops.dim, ops.rows_length):
            self._intervals[node] = _EXTENT
        elif prim in (ops.select, ops.broadcast_size):
            lows, highs = zip(*map(self.of, operands[-2:]), strict=True)
            self._intervals[node] = min(lows), max(highs)
        elif prim in _ARITHMETIC and (exact := self._exact(_ARITHMETIC[prim], *operands)):
            self._intervals[node] = exact
            (a, m), (b, n) = map(self._offset, operands)
            if prim is ops.add and (a is None or b is None):
                self._offsets[node] = a or b, m + n
            elif prim is ops.subtract and b is None:
                self._offsets[node] = a, m - n

    def _is_less(self, a: Node, b: Node, margin: int = 0) -> bool:
        """Whether `a < b + margin` always."""
        if self.of(a)[1] < self.of(b)[0] + margin:
            return True
        (x, m), (y, n) = self._offset(a), self._offset(b)
        if x is not y and x in self._limits:
            x, limit = self._limits[x]
            m += limit - 1
        return x is y and m < n + margin

    def decide(self, node: CNode) -> object | None:
        """A constant or an older node that `node` always equals."""
        prim, operands = node.prim, node.operands
        if len(operands) != 2 or operands[0].type != INT or operands[1].type != INT:
            return None
        a, b = operands
        if prim in _OVERFLOWS:
            return False if self._exact(_OVERFLOWS[prim], a, b) else None
        if prim in (ops.maximum, ops.minimum):
            ordered = (
                (a, b) if self._is_less(a, b, 1) else (b, a) if self._is_less(b, a, 1) else None
            )
            return ordered and ordered[prim is ops.maximum]
        if prim in (ops.equal, ops.not_equal):
            if a is b or self._is_less(a, b) or self._is_less(b, a):
                return (a is b) == (prim is ops.equal)
        elif prim in (ops.less, ops.less_equal, ops.greater, ops.greater_equal):
            a, b = (a, b) if prim in (ops.less, ops.less_equal) else (b, a)
            margin = int(prim in (ops.less_equal, ops.greater_equal))
            if self._is_less(a, b, margin) or self._is_less(b, a, 1 - margin):
                return self._is_less(a, b, margin)
        elif prim in (ops.add, ops.subtract) and self._exact(_ARITHMETIC[prim], a, b):
            (base, m), (other, n) = self._offset(a), self._offset(b)
            if other is None and _ARITHMETIC[prim](m, n) == 0:
                return base
            if prim is ops.add and base is None and m + n == 0:
                return other
            if prim is ops.subtract and base is other:  # such as the length of `x[i : i + 3]`
                return m - n
        return None
