"""How the backward pass gets at forward values: by computing them again, or from a tape.

Values are asked for while the backward graphs are built, so only what is used is saved.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import attrs

from anfir import ops
from anfir.analysis.aliases import base_of
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    Operator,
    Parameter,
    TraceGradFprop,
    TraceGuard,
    ValueNode,
    tuple_getitem,
)
from anfir.ir.types import INT, Numeric, Rows, Scalar, Tuple, Type, is_tiny
from anfir.ops.attributes import FROZEN, TAPE
from anfir.passes.wrappers import as_reference, zeros


class ForwardEdits:
    """Additions to the forward graphs, which are applied once all of them are known."""

    def __init__(self, meters: Mapping[FuncGraph, Node]) -> None:
        self.meters = meters  # see Note [Budget]
        self.first: defaultdict[FuncGraph, list[CNode]] = defaultdict(list)
        self.last: defaultdict[FuncGraph, list[CNode]] = defaultdict(list)
        self.before: defaultdict[Node, list[CNode]] = defaultdict(list)
        self.after: defaultdict[Node, list[CNode]] = defaultdict(list)
        self.results: defaultdict[FuncGraph, list[Node]] = defaultdict(list)
        self._scratch = FuncGraph()

    def make(self, place: list[CNode], graph: FuncGraph, op: Operator, *operands: object) -> CNode:
        """Create a forward node of `graph` and append it to `place`, one of the edit lists."""
        nodes = [x if isinstance(x, Node) else ValueNode(x) for x in operands]
        info = NodeDebugInfo(trace_info=TraceGradFprop(graph.debug_info))
        node = CNode([op.node, *nodes], self._scratch, info)
        node.func_graph, node.type, node.in_forward_flag = graph, op.infer(*nodes), True
        place.append(node)
        return node

    def new_result(self, call: CNode, type_: Type) -> CNode:
        """The node that receives one more result of a forward call, branch or loop."""
        assert isinstance(call.type, Tuple) and call.func_graph is not None
        position = len(call.type.items)
        call.type = Tuple((*call.type.items, type_))
        return self.make(self.after[call], call.func_graph, tuple_getitem, call, position)

    def apply(self, graph: FuncGraph) -> None:
        results, order = graph.results, graph.order[:-1]
        middle = [x for n in order for x in (*self.before.pop(n, ()), n, *self.after.pop(n, ()))]
        graph.order = [*self.first.pop(graph, ()), *middle, *self.last.pop(graph, ())]
        graph.set_results([*results, *self.results.pop(graph, ())])


@attrs.define
class Tape:
    """One row for each run of a loop body or a function."""

    type: Rows = attrs.Factory(lambda: Rows([]))
    saved: list[Node] = attrs.Factory(list)

    def field(self, node: Node) -> int:
        self.saved.append(node)
        self.type.fields.append(node.type)
        return len(self.saved) - 1

    def push(self, edits: ForwardEdits, graph: FuncGraph, rows: Node) -> None:
        """Append the saved values to `rows` at the end of the forward graph."""
        TAPE.mark(edits.make(edits.last[graph], graph, ops.rows_append, rows, *self.saved))

    def weigh(self, edits: ForwardEdits, graph: FuncGraph, meter: Node) -> None:
        """Add the bytes of a row to `meter`."""
        make = functools.partial(edits.make, edits.last[graph], graph)
        total = make(ops.add, make(ops.get, meter), 8 * len(self.saved))
        for array in (x for x in self.saved if isinstance(x.type, Numeric) and x.type.ndim):
            size: Node = ValueNode(array.numeric.dtype.itemsize)
            for axis in range(array.numeric.ndim):
                size = make(ops.multiply, size, make(ops.dim, array, axis))
            total = make(ops.add, total, size)
        make(ops.set_, meter, total)


@attrs.define(eq=False)
class Scope:
    """A forward graph whose backward graph is being built."""

    forward: FuncGraph
    backward: FuncGraph
    at_hand: dict[Node, Node] = attrs.Factory(dict)

    def restore(self, node: Node, residuals: Residuals) -> Node:
        """Use the node directly: the outermost backward graph is a closure over the forward one."""
        return node


@attrs.define(eq=False, kw_only=True)
class BranchScope(Scope):
    cond: ops.Cond

    def restore(self, node: Node, residuals: Residuals) -> Node:
        """Save the value as one more result of the branch, so that the enclosing graph has it."""
        edits, type_ = residuals.edits, node.type
        for side in self.cond.sides:
            result = node
            if side is not self.forward and isinstance(type_, Scalar):
                result = ValueNode(type_.dtype.type(0))
            elif side is not self.forward:
                result = edits.make(edits.last[side], side, ops.undefined, type_)
            edits.results[side].append(result)
        return residuals.value(edits.new_result(self.cond.node, type_))


@attrs.define(eq=False, kw_only=True)
class FunctionScope(Scope):
    tape: Tape
    rows: Node  # `rows` and `row` are nodes of the backward graph
    row: Node

    def restore(self, node: Node, residuals: Residuals) -> Node:
        return ops.rows_get(self.rows, self.row, self.tape.field(node))


@attrs.define(eq=False, kw_only=True)
class LoopScope(Scope):
    """A loop body. Its tape belongs to the enclosing function, so inner loops allocate nothing."""

    loop: ops.Loop
    function: FuncGraph
    tape: Tape = attrs.Factory(Tape)
    rows: Node | None = None  # `rows` and `first_row` are nodes of the forward graph
    first_row: Node | None = None

    def restore(self, node: Node, residuals: Residuals) -> Node:
        edits, outer = residuals.edits, self.loop.node.func_graph
        function = self.function
        if self.rows is None:
            self.rows = edits.make(edits.first[function], function, ops.rows_new, self.tape.type)
            TAPE.mark(self.rows)
            self.first_row = ValueNode(0) if outer is function else None
        if self.first_row is None:
            assert outer is not None
            before = edits.before[self.loop.node]
            self.first_row = edits.make(before, outer, ops.rows_length, self.rows)
        row = ops.add(residuals.value(self.first_row), self.at_hand[self.loop.counter])
        return ops.rows_get(residuals.value(self.rows), row, self.tape.field(node))

    def begin(self, residuals: Residuals) -> list[Node]:
        """Gives the first values of what the backward loop must carry to find its rows."""
        return []

    def finish(self, residuals: Residuals) -> list[Node]:
        """Gives their next values."""
        if self.rows is not None and self.tape.saved:
            self.tape.push(residuals.edits, self.forward, self.rows)
            if meter := residuals.edits.meters.get(self.function):
                self.tape.weigh(residuals.edits, self.forward, meter)
        return []


@attrs.define(eq=False, kw_only=True)
class LinkedScope(LoopScope):
    """Recursive calls add rows between those of two trips, so each row names the one before it."""

    rows: Node

    def begin(self, residuals: Residuals) -> list[Node]:
        edits, body, loop = residuals.edits, self.forward, self.loop
        info = NodeDebugInfo(trace_info=TraceGradFprop(body.debug_info))
        self.tape.field(body.add_parameter(INT, info))
        edits.results[body].append(edits.make(edits.last[body], body, ops.rows_length, self.rows))
        loop.initial_values = [*loop.initial_values, ValueNode(0)]
        self.first_row = self.backward.add_parameter(INT)
        return [residuals.value(edits.new_result(loop.node, INT))]

    def restore(self, node: Node, residuals: Residuals) -> Node:
        return ops.rows_get(residuals.value(self.rows), self.first_row, self.tape.field(node))

    def finish(self, residuals: Residuals) -> list[Node]:
        super().finish(residuals)
        return [ops.rows_get(residuals.value(self.rows), self.first_row, 0)]


class Residuals:
    """Gives the backward graphs of one function the forward values that they need."""

    def __init__(
        self, function: FuncGraph, edits: ForwardEdits, late: Set[Node], lasting: Set[Node]
    ) -> None:
        self.edits, self._late, self._lasting = edits, late, lasting
        self.scopes: dict[FuncGraph, Scope] = {}
        self._forward = ops.Builder(function)  # emits nothing; used only for `size_origin`
        self._recomputable: dict[Node, bool] = {}
        self._extents: dict[tuple[Node, int], Node] = {}

    def value(self, node: Node) -> Node:
        """A backward node that equals this one. A forward node is restored or computed again."""
        builder = ops.current_builder()
        is_forward = (
            node.in_forward_flag if isinstance(node, CNode) else node.func_graph in self.scopes
        )
        if node.func_graph is None or not is_forward:
            return builder.node(node)
        scope = self.scopes[node.func_graph]
        if node not in scope.at_hand:
            with builder.at(scope.backward), TraceGuard(TraceGradFprop(node.debug_info)):
                if isinstance(node, CNode) and node in self._late:
                    scope.at_hand[node] = self._late_shadow(node)
                elif isinstance(node, CNode) and type(scope) is not Scope and self._recompute(node):
                    scope.at_hand[node] = self._again(node)
                else:
                    scope.at_hand[node] = scope.restore(node, self)
        return scope.at_hand[node]

    def values(self, nodes: Sequence[Node]) -> list[Node]:
        return list(map(self.value, nodes))

    def _late_shadow(self, node: CNode) -> Node:
        if node.prim is not ops.zeros_like:
            return self._again(node)
        extents = [self.extent(node, axis) for axis in range(node.numeric.ndim)]
        fill = zeros(node.numeric, extents, *(zero.value for zero in node.operands[1:]))
        return as_reference(fill, writeable=True)

    def _again(self, node: CNode) -> Node:
        if not isinstance(node.prim, ops.Primitive):
            dim = ops.Dim(node)
            return ops.size(self.value(dim.array), dim.axis)
        operands = self.values(node.operands)
        return ops.current_builder().emit(node.prim, *operands, attrs=node.attrs)

    def _recompute(self, node: CNode) -> bool:
        """Whether the node is cheap, and needs nothing saved that would not be saved anyway."""
        if node not in self._recomputable:
            prim = node.prim
            is_cheap = prim in (ops.dim, ops.broadcast_size) or FROZEN.is_on(node)
            is_cheap &= not isinstance(prim, ops.Holds)
            is_cheap |= node in self._lasting
            is_cheap |= isinstance(prim, ops.Elementwise) and not prim.costly
            is_view = node.is_view and prim is not ops.grad_into
            is_view |= prim is ops.new and FROZEN.is_on(node) and is_tiny(node.operands[0].type)
            is_view |= node in self._lasting and _is_most_of_its_buffer(node)
            self._recomputable[node] = is_view or (
                is_cheap and all(self._is_free(x, node) for x in node.operands)
            )
        return self._recomputable[node]

    def _is_free(self, node: Node, user: CNode) -> bool:
        graph = node.func_graph
        if graph is None or graph is not user.func_graph or node in self.scopes[graph].at_hand:
            return True
        if isinstance(node, Parameter):
            return isinstance(node.type, Scalar)
        assert isinstance(node, CNode)
        if node.is_view:
            return all(self._is_free(operand, node) for operand in node.operands)
        return self._recompute(node)

    def extent(self, array: Node, axis: int) -> Node:
        """The extent of a forward array, obtained without saving the array."""
        origin = self._forward.size_origin(array, axis)
        if isinstance(origin, Node):
            return self.value(origin)
        if origin not in self._extents:
            graph, edits = origin[0].func_graph, self.edits
            assert graph is not None
            self._extents[origin] = edits.make(edits.last[graph], graph, ops.dim, *origin)
        return self.value(self._extents[origin])

    def trips(self, loop: ops.Loop) -> Node:
        """How many trips a forward loop made."""
        if loop.runs_to_its_end:
            return self.value(loop.trip_count)
        edits, body = self.edits, loop.body
        body.add_parameter(INT, NodeDebugInfo(trace_info=TraceGradFprop(body.debug_info)))
        edits.results[body].append(edits.make(edits.last[body], body, ops.add, loop.counter, 1))
        loop.initial_values = [*loop.initial_values, ValueNode(0)]
        return self.value(edits.new_result(loop.node, INT))


def _is_most_of_its_buffer(read: CNode) -> bool:
    """If so, keeping the buffer costs no more than keeping a copy of what was read."""
    is_large = read.prim is ops.load and not is_tiny(read.type)
    return is_large and read.numeric.ndim >= base_of(ops.accessed(read)).numeric.ndim
