"""Builds the backward graphs of one function, by walking its statements in reverse."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from anfir import ops
from anfir.analysis.aliases import Memory, base_of, row_fields
from anfir.analysis.structure import callee_of, regions, with_regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    Parameter,
    TraceGradBprop,
    TraceGradFpropApp,
    TraceGuard,
    TraceIterator,
    TraceTrasformK,
    ValueNode,
    tuple_getitem,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.traits import Trait
from anfir.ir.types import INT, Tuple, is_complex, is_tiny
from anfir.ops.base import Extent, Leaf, evaluated
from anfir.passes.autodiff import checkpoints, custom, shards
from anfir.passes.autodiff.backward import Backward, Program, backward_graph, sensitivity
from anfir.passes.autodiff.cotangents import Cotangents
from anfir.passes.autodiff.replays import Trip, put_replay_first
from anfir.passes.autodiff.residuals import BranchScope, LinkedScope, LoopScope, Scope
from anfir.passes.autodiff.stencils import add_parts, stencil_loads
from anfir.passes.autodiff.weights import stack_products
from anfir.passes.boxes import Box
from anfir.passes.wrappers import as_reference, as_value, zeros


class ReverseSweep(Backward):
    def __init__(self, program: Program, scope: Scope, tapes: Sequence[Node]) -> None:
        super().__init__(program, scope, tapes)
        self._templates = FuncGraph()
        self._trip: Trip | None = None  # of the innermost loop that is replayed
        self._written_by_trips: set[Memory] = set()  # the outer memory that this loop writes

    def sweep(self, graph: FuncGraph) -> None:
        builder = ops.current_builder()
        outer, boxes = builder.notes, stencil_loads(graph)
        waiting: dict[CNode, Box | None] = {}  # loads, whose adjoints may come in any order
        for node in reversed(graph.order[:-1]):
            reverse = self._rule_for(node)
            if reverse is ReverseSweep._load and node in boxes and self._is_plain_read(node):
                waiting[node] = boxes[node]
            elif reverse is ReverseSweep._load and _is_reduced(self.cotangents.sums[node]):
                waiting[node] = None  # its store would cut the large work before it in two
            elif reverse:
                if reverse not in (ReverseSweep._primitive, ReverseSweep._item, ReverseSweep._load):
                    self._catch_up(waiting)
                self._reverse(node, reverse)
        self._catch_up(waiting)
        builder.notes = outer

    def _reverse(self, node: CNode, rule: Callable[["ReverseSweep", CNode], None]) -> None:
        ops.current_builder().notes = self._notes(node)
        with TraceGuard(TraceGradBprop(node.debug_info)):
            rule(self, node)

    def _is_plain_read(self, load: CNode) -> bool:
        buffer, program = ops.accessed(load), self.program
        is_special = program.activity.aliases.may_repeat(buffer) or program.rules.is_singular(load)
        return not (is_special or self._is_shared_by_trips(buffer))

    def _catch_up(self, waiting: dict[CNode, Box | None]) -> None:
        boxes = {load: box for load, box in waiting.items() if box}

        def stencils(*_: object) -> None:
            shadows = (box._replace(whole=self.shadow(box.whole)) for box in boxes.values())
            add_parts(list(zip(shadows, map(self.cotangents.sums.__getitem__, boxes), strict=True)))

        if boxes:
            self._reverse(next(reversed(boxes)), stencils)
        for load in (x for x in waiting if x not in boxes):
            self._reverse(load, ReverseSweep._load)
        waiting.clear()

    def _notes(self, node: CNode) -> CNode:
        """A template node, whose attributes link each new backward node to the forward `node`."""
        notes = CNode((), self._templates)
        notes.primal_attrs = node.primal_attrs | {
            "forward_node_name": node.prim.name if node.prim else "call",
            "forward_unique_id": next(self.program.unique_ids),
        }
        notes.primal_debug_infos = (*node.primal_debug_infos, node.debug_info)
        return notes

    def _rule_for(self, node: CNode) -> Callable[["ReverseSweep", CNode], None] | None:
        shadows = self.program.shadows
        if node.stop_gradient:
            return None
        if node in self.program.checkpoints:
            return checkpoints.pull_back
        if isinstance(node.prim, ops.Sealed):
            assert isinstance(node.type, Tuple)
            has_arrived = any(self.arrived(node, k) for k in range(len(node.type.items)))
            return _CONTROL[node.prim] if has_arrived else None
        if node in self.program.replayed:
            return ReverseSweep._replayed_loop
        if node.subgraphs:
            is_active = not self.program.activity.graphs.isdisjoint(node.subgraphs)
            return _CONTROL[node.prim] if is_active else None
        if isinstance(node.prim, ops.Holds) and node in shadows:
            return ReverseSweep._new
        has_cotangent = node in self.cotangents.sums
        if node.prim in _MEMORY and ops.accessed(node) in shadows:
            return _MEMORY[node.prim] if has_cotangent or isinstance(node.prim, ops.Write) else None
        if not has_cotangent:
            return None
        return _OTHERS.get(node.prim, ReverseSweep._primitive)

    def _grad_into(self, node: CNode) -> None:
        marker = ops.GradInto(node)
        cotangent, buffer = self.cotangents.sums[node], self.residuals.value(marker.buffer)
        shown = ops.conjugate(cotangent) if is_complex(cotangent.type) else cotangent
        total = ops.add(as_value(buffer), ops.cast(shown, buffer.numeric.dtype))
        ops.write(buffer, total)
        self.add(marker.value, cotangent)

    def _item(self, node: CNode) -> None:
        key = ops.Item(node).key
        cotangent, so_far = self.cotangents.sums[node], self._of_results.get(key)
        self._of_results[key] = cotangent if so_far is None else ops.add(so_far, cotangent)

    # Primitives: the rule for tangents, transposed.

    def _primitive(self, node: CNode) -> None:
        cotangent = Leaf(self.cotangents.sums[node])
        with TraceGuard(TraceTrasformK(node.debug_info)):
            for k in self.program.varying(node.operands):
                for term in self.program.rules.cotangents(node, k, cotangent):
                    self.add(node.operands[k], evaluated(term, self._restored))

    def _restored(self, leaf: Leaf) -> Node:
        if isinstance(leaf, Extent):
            return self.residuals.extent(leaf.node, leaf.axis)
        return self.residuals.value(leaf.node)

    # Memory: a read adds to the shadow; a write takes what the shadow holds, and clears it.

    def _zero_in(self, write: CNode) -> float:
        return self.program.rules.zero_for(ops.accessed(write))

    def _new(self, node: CNode) -> None:
        if self.program.varying(node.operands[:1]):
            self.add(node.operands[0], ops.load(self.shadow(node)))

    def _load(self, node: CNode) -> None:
        buffer = ops.accessed(node)
        shadow, cotangent = self.shadow(buffer), self.cotangents.sums[node]
        if self.program.activity.aliases.may_repeat(buffer):
            _add_in_turn(
                shadow, as_reference(cotangent), _repeating_axes(buffer, self.program.root)
            )
        elif self._is_shared_by_trips(buffer):
            ops.accumulate(shadow, cotangent)
        else:
            ops.store(shadow, ops.add(ops.load(shadow), cotangent))

    def _store(self, node: CNode) -> None:
        write = ops.BufferWrite(node)
        shadow, value = self.shadow(write.buffer), write.value
        self.add(value, ops.load(shadow))
        ops.store(shadow, zeros(value.numeric, ops.shape(shadow), self._zero_in(node)))

    def _store_where(self, node: CNode) -> None:
        ref, value, mask = node.operands
        shadow, chosen = self.shadow(ref), self.residuals.value(mask)
        self.add(value, ops.select(chosen, ops.load(shadow), self.program.rules.zero_for(value)))
        cleared = zeros(value.numeric, ops.shape(shadow), self._zero_in(node))
        ops.store_where(shadow, cleared, chosen)

    def _get(self, node: CNode) -> None:
        read = ops.BufferRead(node)
        shadow, at = self.shadow(read.buffer), self.residuals.values(read.indices)
        if self._is_shared_by_trips(read.buffer):
            ops.accumulate(shadow, self.cotangents.sums[node], *at)
        else:
            ops.set_(shadow, ops.add(ops.get(shadow, *at), self.cotangents.sums[node]), *at)

    def _is_shared_by_trips(self, buffer: Node) -> bool:
        """Whether the trips of a replayed loop add to its shadow, and do nothing else to it."""
        is_outer = self._trip and base_of(buffer).func_graph not in self._trip.regions
        if not is_outer or is_complex(buffer.type):
            return False
        aliases = self.program.activity.aliases
        return not aliases.may_repeat(buffer) and aliases[buffer] not in self._written_by_trips

    def _accumulate(self, node: CNode) -> None:
        write = ops.BufferWrite(node)
        shadow, at = self.shadow(write.buffer), self.residuals.values(write.indices)
        self.add(write.value, ops.get(shadow, *at) if at else ops.read(shadow))

    def _set(self, node: CNode) -> None:
        ref, value, *indices = node.operands
        shadow, at = self.shadow(ref), self.residuals.values(indices)
        self.add(value, ops.get(shadow, *at))
        ops.set_(shadow, zeros(value.numeric, (), self._zero_in(node)), *at)

    def _gather(self, node: CNode) -> None:
        ref, *indices = node.operands
        at = self.residuals.values(indices)
        ops.scatter_add(self.shadow(ref), self.cotangents.sums[node], *at)

    def _scatter_add(self, node: CNode) -> None:
        ref, value, *indices = node.operands
        self.add(value, ops.gather(self.shadow(ref), *self.residuals.values(indices)))

    def _rows_get(self, node: CNode) -> None:
        read = ops.FieldAccess(node)
        shadow, at = self.shadow(read.rows), (self.residuals.value(read.row), read.field)
        ops.rows_set(shadow, *at, ops.add(ops.rows_get(shadow, *at), self.cotangents.sums[node]))

    def _rows_write(self, node: CNode) -> None:
        rows, edits = ops.accessed(node), self.program.edits
        activity = self.program.activity
        fields = [pair for pair in row_fields(node) if activity.field_has_cotangent(rows, pair[0])]
        if not fields:
            return
        if node.prim is ops.rows_append:
            assert node.func_graph is not None
            row: Node = edits.make(edits.before[node], node.func_graph, ops.rows_length, rows)
        else:
            row = ops.FieldAccess(node).row
        shadow, at = self.shadow(rows), self.residuals.value(row)
        for field, held in fields:
            self.add(held, ops.rows_get(shadow, at, field))
            if node.prim is ops.rows_set:  # the replaced value's cotangent starts from zero
                self._clear_field(ops.FieldAccess(node), shadow, at)
            elif held.numeric.ndim == 0:  # likewise for a value that was popped from this row
                ops.rows_set(shadow, at, field, self.zeros(held, rows))

    def _clear_field(self, write: ops.FieldAccess, shadow: Node, at: Node) -> None:
        edits, node, replaced = self.program.edits, write.node, write.value
        if replaced.numeric.ndim:  # the replaced array may have had another shape
            assert node.func_graph is not None
            place = write.rows, write.row, write.field
            replaced = edits.make(edits.before[node], node.func_graph, ops.rows_get, *place)
        ops.rows_set(shadow, at, write.field, self.zeros(replaced, write.rows))

    # Control: the same structure, run the other way.

    def _cond(self, node: CNode) -> None:
        builder, outer = ops.current_builder(), self.cotangents
        cond, sides = ops.Cond(node), []
        for side in cond.sides:
            scope = BranchScope(side, backward_graph(side), cond=cond)
            self.residuals.scopes[side] = scope
            self.cotangents = Cotangents(side, outer)
            with builder.region(scope.backward):
                for k in self.program.varying(side.results):
                    if (node, k) in self._of_results:
                        self.add(side.results[k], self._of_results[node, k])
                self.sweep(side)
            sides.append((scope.backward, self.cotangents))
        self.cotangents = outer
        reached = list(dict.fromkeys(x for _, sums in sides for x in sums.outer_nodes()))
        for graph, sums in sides:
            graph.set_results([sums.sums.get(x) or self.total(x) for x in reached])
        results = ops.cond(self.residuals.value(cond.test), *(graph for graph, _ in sides))
        outer.sums.update(zip(reached, builder.items(results), strict=True))

    def _loop(self, node: CNode) -> None:
        builder, outer = ops.current_builder(), self.cotangents
        loop = ops.Loop(node)
        body, carried = loop.body, loop.carried
        varying = self.program.varying(carried)
        initial = [self.result_cotangent(node, k, carried[k]) for k in varying]
        trips = self.residuals.trips(loop)
        last = ops.subtract(trips, 1)
        graph = backward_graph(body)
        scope = self.residuals.scopes[body] = self._loop_scope(loop, graph)
        inner = self.cotangents = Cotangents(body, outer, loop=graph)
        steps = graph.add_parameter(INT, NodeDebugInfo(trace_info=TraceIterator(graph.debug_info)))
        incoming = [sensitivity(graph, carried[k]) for k in varying]
        initial += scope.begin(self.residuals)
        around = builder.graph
        with builder.region(graph):
            scope.at_hand[loop.counter] = ops.subtract(last, steps)
            for k, cotangent in zip(varying, incoming, strict=True):
                self.add(loop.next_values[k], cotangent)
            self.sweep(body)
            outgoing = [self.total(carried[k]) for k in varying]
            split = {x: stack_products(self.total(x), around, trips, steps) for x in inner.carried}
            sums = [rest for rest, _ in split.values()]
            graph.set_results([ops.constant(True), *outgoing, *scope.finish(self.residuals), *sums])
        self.cotangents = outer
        results = builder.items(ops.loop(graph, trips, *initial, *map(self.total, inner.carried)))
        outer.sums.update(zip(inner.carried, results[len(initial) :], strict=True))
        for x, (_, products) in split.items():
            for product in products:
                self.add(x, product.total())
        for k, cotangent in zip(varying, results, strict=False):
            self.add(loop.initial_values[k], cotangent)

    def _loop_scope(self, loop: ops.Loop, graph: FuncGraph) -> LoopScope:
        body, tapes = loop.body, self.program.tapes
        if body not in tapes or self._trip:
            return LoopScope(body, graph, loop=loop, function=self.function)
        kind = LinkedScope if any(x.prim is None for x in with_regions(body.order)) else LoopScope
        rows = self.tapes[list(tapes).index(body)]
        return kind(body, graph, loop=loop, function=self.function, tape=tapes[body], rows=rows)

    def _replayed_loop(self, node: CNode) -> None:
        """See Note [Replayed trips]. Every carried cotangent is the same on all trips."""
        builder, loop, trip = ops.current_builder(), ops.Loop(node), self.program.replayed[node]
        body, carried, varying = loop.body, loop.carried, self.program.varying(loop.carried)
        seeds = {k: self.result_cotangent(node, k, carried[k]) for k in varying}
        trips, own = self.residuals.value(loop.trip_count), regions(body)
        loop.body = _with_callees(clone_graphs(own)[body], self.program.untaped)
        graph, last = backward_graph(body), ops.subtract(trips, 1)
        self.residuals.scopes[body] = Scope(body, graph)
        steps = graph.add_parameter(INT, NodeDebugInfo(trace_info=TraceIterator(graph.debug_info)))
        with self._within(trip, body), builder.region(graph):
            counter = ops.subtract(last, steps) if self._written_by_trips else steps
            for k, cotangent in seeds.items():
                self.add(body.results[1 + k], cotangent)
            self.sweep(body)
            terms = {x: self.cotangents.sums[x] for x in self.cotangents.outer_nodes()}
        small = [x for x, term in terms.items() if _is_carried_as_a_sum(term)]
        buffers = {x: ops.new(self.total(x)) for x in terms if x not in small}
        with builder.region(graph):
            for x, buffer in buffers.items():
                ops.accumulate(buffer, terms[x])
            sums = [ops.add(sensitivity(graph, x), terms[x]) for x in small]
            graph.set_results([ops.constant(True), *sums])
        for region in own:
            self.program.edits.apply(region)
        put_replay_first(body, counter, graph, self.residuals.value)
        results = builder.items(ops.loop(graph, trips, *map(self.total, small)))
        self.cotangents.sums.update(zip(small, results, strict=True))
        self.cotangents.sums.update((x, ops.load(buffer)) for x, buffer in buffers.items())
        for k, cotangent in seeds.items():
            self.add(loop.initial_values[k], cotangent)

    @contextlib.contextmanager
    def _within(self, trip: Trip, body: FuncGraph) -> Iterator[None]:
        """A replayed trip has cotangents and tapes of its own."""
        around = self.function, self.cotangents, self.tapes, self._trip, self._written_by_trips
        program, edits = self.program, self.program.edits
        self.function, self.cotangents, self._trip = body, Cotangents(body), trip
        self.tapes = [edits.make(edits.first[body], body, ops.rows_new, x.type) for x in self.tapes]
        written = (x for x in map(ops.accessed, trip.outer_writes) if x in program.shadows)
        self._written_by_trips = {program.activity.aliases[x] for x in written}
        yield
        self.function, self.cotangents, self.tapes, self._trip, self._written_by_trips = around

    def _call(self, node: CNode) -> None:
        node.inputs = (*node.inputs, *self.tapes)
        node.debug_info = NodeDebugInfo(trace_info=TraceGradFpropApp(node.debug_info))
        row = self.program.edits.new_result(node, INT)
        self.call_backward(node, callee_of(node), self.residuals.values([row, *self.tapes]))


def _is_reduced(cotangent: Node) -> bool:
    while isinstance(cotangent, CNode) and cotangent.prim in (ops.add, ops.expand_dims):
        cotangent = cotangent.operands[cotangent.prim is ops.add]
    is_sum = isinstance(cotangent, CNode) and isinstance(cotangent.prim, ops.Reduction)
    return (is_sum or cotangent.is_apply(ops.sum_to)) and not is_tiny(cotangent.type)


def _is_carried_as_a_sum(term: Node) -> bool:
    """Any other is added to a buffer, of which each thread can have its own."""
    return not term.numeric.ndim or is_tiny(term.type) or is_complex(term.type)


def _with_callees(body: FuncGraph, callees: Mapping[FuncGraph, FuncGraph]) -> FuncGraph:
    for node in with_regions(body.order):
        if node.callee and node.callee in callees:
            node.set_input(0, ValueNode(callees[node.callee]))
    return body


def _repeating_axes(ref: Node, function: FuncGraph) -> list[int]:
    """With these axes fixed, no two elements of the shadow of `ref` share an address."""
    axes, every = dict(enumerate(range(ref.numeric.ndim))), list(range(ref.numeric.ndim))
    found = []
    while isinstance(ref, CNode) and ref.prim in (ops.windows, ops.transpose, ops.slice_):
        if ref.prim is ops.windows:
            found.append(axes.pop(ref.numeric.ndim - 1))
        elif ref.prim is ops.transpose:
            axes = {ref.operands[1].value[k]: own for k, own in axes.items()}
        ref = ref.operands[0]
    is_given = isinstance(ref, Parameter) and ref.func_graph is function
    return sorted(found) if is_given or ref.has(Trait.ALLOCATES) else every


def _add_in_turn(target: Node, source: Node, axes: Sequence[int]) -> list[Node]:
    """Add `source` to `target`, one index along these axes at a time."""
    if not axes:
        ops.write(target, ops.add(ops.read(target), ops.read(source)))
        return []

    def layer(i: Node) -> list[Node]:
        part, term = (ops.index(x, axes[0], i) for x in (target, source))
        return _add_in_turn(part, term, [k - 1 for k in axes[1:]])

    return ops.repeat(ops.size(target, axes[0]), layer)


_MEMORY: dict[Any, Callable[[ReverseSweep, CNode], None]] = {
    ops.load: ReverseSweep._load,
    ops.store: ReverseSweep._store,
    ops.store_where: ReverseSweep._store_where,
    ops.get: ReverseSweep._get,
    ops.set_: ReverseSweep._set,
    ops.accumulate: ReverseSweep._accumulate,
    ops.gather: ReverseSweep._gather,
    ops.scatter_add: ReverseSweep._scatter_add,
    ops.rows_get: ReverseSweep._rows_get,
    ops.rows_set: ReverseSweep._rows_write,
    ops.rows_append: ReverseSweep._rows_write,
}
_CONTROL: dict[Any, Callable[[ReverseSweep, CNode], None]] = {
    ops.cond: ReverseSweep._cond,
    ops.loop: ReverseSweep._loop,
    None: ReverseSweep._call,
    ops.custom_vjp: custom.pull_back,
    ops.shard: shards.pull_back,
}
_OTHERS: dict[Any, Callable[[ReverseSweep, CNode], None]] = {
    tuple_getitem: ReverseSweep._item,
    ops.grad_into: ReverseSweep._grad_into,
}
