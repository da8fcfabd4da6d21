"""Hoists a loop's costly functions of unwritten array elements, to compute all trips at once.

The loop stays, and reads the results. So its checks, its writes and the order of its sums are as
they were, while its transcendental functions run in vectors and on threads.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from anfir import ops
from anfir.analysis.compared_calls import compared_calls
from anfir.analysis.structure import regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, ValueNode, statements
from anfir.ir.types import Scalar, is_float
from anfir.ops.attributes import FROZEN
from anfir.passes.editing import inserting_before

MIN_TRIPS = 16  # of a loop whose count is known
# Not powers, `log2` or `log10`: programs rely on their exact results at whole numbers.
_WORTH_IT = {ops.exp, ops.expm1, ops.log, ops.log1p, ops.sin, ops.cos, ops.tan, ops.tanh}
_ON_THE_WAY = {
    *(
        ops.add,
        ops.subtract,
        ops.multiply,
        ops.divide,
        ops.negative,
        ops.absolute,
        ops.absolute_from_right,
        ops.sqrt,
    ),
    *(ops.maximum, ops.minimum, ops.cast, ops.absolute_from_right),
}


class _Element(NamedTuple):
    """`ref[indices]`, where the counter is added to the index on `axis`, if there is one."""

    ref: Node
    indices: tuple[Node, ...]
    axis: int | None


def vectorize_loops(root: FuncGraph) -> bool:
    changed = False
    # Vectors and the C library differ in the last bit, so these all stay with the C library.
    compared = functools.cache(lambda: compared_calls(root, _WORTH_IT))
    for loop in [ops.Loop(node) for node in statements(root) if node.prim is ops.loop]:
        if loop.runs_to_its_end and ops.constant_or(loop.trip_count, MIN_TRIPS) >= MIN_TRIPS:
            changed |= _Vectorizer(loop, compared).vectorize()
    return changed


class _Vectorizer:
    def __init__(self, loop: ops.Loop, compared: Callable[[], set[CNode]]) -> None:
        self.loop, self.body, self.counter = loop, loop.body, loop.counter
        self.compared = compared
        self.elements: dict[Node, _Element] = {}
        # The calls that can be made ahead, each with the elements that it is made from.
        self.reads: dict[Node, frozenset[Node]] = {self.counter: frozenset()}

    def vectorize(self) -> bool:
        groups: defaultdict[frozenset[Node], list[CNode]] = defaultdict(list)
        for node in self._results():
            groups[self.reads[node]].append(node)
        buffers: dict[CNode, Node] = {}
        for reads, nodes in groups.items():
            with inserting_before(self.loop.node), TraceGuard(TraceOpt(nodes[0].debug_info)):
                elements = [element for get, element in self.elements.items() if get in reads]
                buffers.update(zip(nodes, self._ahead(nodes, elements), strict=True))
        for node, buffer in buffers.items():
            node.inputs = ops.get.node, buffer, self.counter
            node.effect_info = ops.get.effect
        return bool(buffers)

    def _results(self) -> list[CNode]:
        """The calls to hoist. Each runs over an existing array, which bounds its memory."""
        costly: dict[CNode, None] = {}
        for node in self.body.order:
            if element := self._element(node):
                self.elements[node], self.reads[node] = element, frozenset([node])
            elif self._can_go_ahead(node):
                self.reads[node] = frozenset().union(
                    *(self.reads.get(x, ()) for x in node.operands)
                )
                varies = any(self.elements[get].axis is not None for get in self.reads[node])
                if (varies and node.prim in _WORTH_IT) or not costly.keys().isdisjoint(
                    node.operands
                ):
                    costly[node] = None
        staying = (x for graph in regions(self.body) for x in graph.order if x not in costly)
        needed = {operand for node in staying for operand in node.operands} if costly else ()
        return [node for node in costly if node in needed]

    def _is_fixed(self, node: Node) -> bool:
        return node.func_graph is not self.body

    def _can_go_ahead(self, node: CNode) -> bool:
        if type(node.type) is not Scalar or not (
            node.prim in _WORTH_IT or node.prim in _ON_THE_WAY
        ):
            return False
        is_total = node.prim is not ops.cast or is_float(node.type)
        if not (is_total and all(x in self.reads or self._is_fixed(x) for x in node.operands)):
            return False
        return node.prim not in _WORTH_IT or node not in self.compared()

    def _element(self, node: CNode) -> _Element | None:
        if node.prim is not ops.get or not FROZEN.is_on(node):
            return None
        ref, *indices = node.operands
        while isinstance(ref, CNode) and ref.prim is ops.index and not self._is_fixed(ref):
            indices.insert(ref.operands[1].value, ref.operands[2])
            ref = ref.operands[0]
        varying = [axis for axis, index in enumerate(indices) if not self._is_fixed(index)]
        if not self._is_fixed(ref) or len(varying) > 1:
            return None
        for axis in varying:
            if (start := self._start(indices[axis])) is None:
                return None
            indices[axis] = start
        return _Element(ref, tuple(indices), varying[0] if varying else None)

    def _start(self, index: Node) -> Node | None:
        """The first value of an index that goes up by one on each trip, or None for any other."""
        if index is self.counter:
            return ValueNode(0)
        if isinstance(index, CNode) and index.prim is ops.add:
            for a, b in (index.operands, index.operands[::-1]):
                if a is self.counter and self._is_fixed(b):
                    return b
        return None

    def _ahead(self, nodes: Sequence[CNode], elements: Sequence[_Element]) -> list[Node]:
        """Compute `nodes` for every trip that stays in bounds. A check stops any later trip."""
        count, tests = self.loop.trip_count, []
        for ref, indices, varying in elements:
            for axis, index in enumerate(indices):
                tests += [ops.greater_equal(index, 0), ops.less(index, ops.size(ref, axis))]
                if axis == varying:
                    count = ops.minimum(count, ops.subtract(ops.size(ref, axis), index))

        def buffers() -> list[Node]:
            values: dict[Node, Node] = {}
            return [ops.new(self._for_all(node, count, values)) for node in nodes]

        def nothing() -> list[Node]:
            return [ops.empty(node.numeric.dtype, 0) for node in nodes]

        is_possible = functools.reduce(ops.bitwise_and, tests, ops.greater(count, 0))
        return ops.branch(is_possible, buffers, nothing)

    def _for_all(self, node: Node, count: Node, values: dict[Node, Node]) -> Node:
        if self._is_fixed(node) or node in values:
            return values.get(node, node)
        if node is self.counter:
            values[node] = ops.iota(count)
            return values[node]
        assert isinstance(node, CNode) and isinstance(node.prim, ops.Primitive)
        operands = () if node in self.elements else node.operands
        arrays = [self._for_all(operand, count, values) for operand in operands]
        with TraceGuard(TraceOpt(node.debug_info)):
            values[node] = node.prim(*arrays) if arrays else _read(self.elements[node], count)
        return values[node]


def _read(element: _Element, count: Node) -> Node:
    ref, indices, varying = element
    if varying is None:
        return ops.get(ref, *indices)
    for axis, index in reversed(list(enumerate(indices))):
        if axis != varying:
            ref = ops.index(ref, axis, index)
    return ops.load(ops.slice_(ref, 0, indices[varying], count, 1))
