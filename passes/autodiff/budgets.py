"""Gives a loop checkpoints for the trips that its tape has no room for.

Note [Budget]
-------------
    for t in range(n):          for t in range(n):                      the *head*, with a tape
        u = step(u)        ->       u = step(u)
                                    if the tape has half the budget: break
                                while trips are left:                   the *tail*
                                    u = checkpoint(block of trips)(u)

A block is as long as the head was, so nothing needs to know the loop's length, or what a trip
stores. Each block keeps a copy of the state. Blocks grow as those copies pile up, so that memory
grows with the square root of the length.

A tail more than doubles the code to compile, and few calls need one. So the entry's `PAST_BUDGET`
says when there is one:

    "restart"       None. Native code counts the bytes on each tape, and raises `TapeIsFull`.
                    The call starts again, compiled for "checkpoints". It must have had no effect.
    "replay"        The same, for an open program. Its log undoes the effects (Note [Replay]).
    "checkpoints"   For every loop that may need one, as under `grad(memory=...)`.
    ""              The call cannot start again. Outermost loops on large arrays get one at once.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from anfir import ops
from anfir.analysis.aliases import base_of, has_memory
from anfir.analysis.overwrites import Overwrites, lasting_reads
from anfir.analysis.structure import is_light, regions, with_regions
from anfir.calling.budget import default_budget
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    TraceGradFprop,
    TraceGuard,
    ValueNode,
    free_variables,
    statements,
    tuple_getitem,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.types import BOOL, FLOAT, INT, Numeric, Ref, Tensor, is_inexact, static_shape
from anfir.ops import attributes
from anfir.ops.attributes import BUDGET, CHECKPOINT, FRAMELESS, PAST_BUDGET, WRITTEN
from anfir.ops.control import types_of
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.checkpoints import is_handed_over, is_only_written
from anfir.passes.autodiff.replays import replayed_loops
from anfir.passes.autodiff.tangles import may_tangle
from anfir.passes.closures import close_functions
from anfir.passes.editing import inserting_before, substitute
from anfir.passes.journal import needs_journal

_STATES_IN_HEAD = 4.0  # a shorter tape is smaller than the copies that would replace it
_MAX_DEPTH = 2  # each level multiplies the code
Meters = dict[FuncGraph, Node]  # for a function, the 0-d buffer that counts the bytes on its tapes


def plan_budgets(root: FuncGraph) -> None:
    """Settles the entry's `PAST_BUDGET`, and marks the gradients that get every tail."""
    way = PAST_BUDGET.of(root)
    if way == attributes.RESTART and (root.effect_info.io or WRITTEN.of(root)):
        PAST_BUDGET.pop(root)
    for node in statements(root) if way == attributes.CHECKPOINTS else ():
        if node.prim is ops.j and not BUDGET.of(function := ops.Derivative(node).function):
            BUDGET.set(function, default_budget())


def add_tails(root: FuncGraph, wrt: Sequence[Node], can_restart: bool) -> Meters:
    budget = BUDGET.pop(root)
    loops = [ops.Loop(x) for graph in regions(root) for x in graph.order if x.prim is ops.loop]
    if not budget and (can_restart or not any(map(_has_large_arrays, loops))):
        return {}
    chooser = _Chooser(root, wrt, budget or default_budget(), is_thorough=bool(budget))
    writer = _Writer(chooser)
    for loop in list(chooser.chosen(root, _MAX_DEPTH if budget else 1)):
        with TraceGuard(TraceGradFprop(loop.node.debug_info)):
            writer.split(loop, root)
    close_functions(root)
    return writer.meters


def _has_large_arrays(loop: ops.Loop) -> bool:
    return not is_light(loop.body) and any(
        type(x.type) is Tensor and is_inexact(x.type) and (_bytes(x) or math.inf) > 1024
        for x in with_regions(loop.body.order)
    )


def _bytes(node: Node) -> int | None:
    shape = static_shape(node.type)
    return None if shape is None else math.prod(shape) * node.numeric.dtype.itemsize


def _most_bytes(graph: FuncGraph) -> float:
    """That one run of it can put on tapes."""
    total = 0.0
    for node in graph.order:
        if node.prim is ops.loop:
            loop = ops.Loop(node)
            total += ops.constant_or(loop.trip_count, math.inf) * (8 + _most_bytes(loop.body))
        elif node.subgraphs:
            total += sum(map(_most_bytes, node.subgraphs)) if node.prim is ops.cond else math.inf
        elif isinstance(node.type, Numeric) and is_inexact(node.type) and not node.is_view:
            total += math.inf if (size := _bytes(node)) is None else size
    return total


class _Chooser:
    def __init__(
        self, root: FuncGraph, wrt: Sequence[Node], budget: int, is_thorough: bool
    ) -> None:
        self.budget, self._is_thorough = budget, is_thorough
        self._activity, overwrites = Activity(root, wrt), Overwrites(root)
        self.aliases = overwrites.aliases
        arrays = (self.aliases[x] for x in overwrites.uses.of if type(x.type) is Ref)
        self.written_in_place = {x for x in set(arrays) if not overwrites.is_settled(x)}
        self._replayed = replayed_loops(root, self._activity, lasting_reads(root))
        self._free = free_variables(root)
        self.inner: dict[CNode, list[ops.Loop]] = {}

    def chosen(self, graph: FuncGraph, depth: int) -> Iterator[ops.Loop]:
        for node in graph.order if depth else ():
            for side in node.subgraphs if node.prim is ops.cond else ():
                yield from self.chosen(side, depth)
            if (loop := ops.Loop.of(node)) and self._may_fill_tapes(loop):
                inner = self.inner[node] = list(self.chosen(loop.body, depth - 1))
                given = *loop.carried, *self._free[loop.body]
                has_lists = any(is_handed_over(x, self.aliases) for x in given)
                if has_lists or may_tangle(loop, self._is_written_in_place):
                    yield from inner
                elif inner or node not in self._replayed:
                    yield loop

    def _is_written_in_place(self, node: Node) -> bool:
        return type(node.type) is Ref and self.aliases[node] in self.written_in_place

    def _may_fill_tapes(self, loop: ops.Loop) -> bool:
        if loop.body not in self._activity.graphs:
            return False
        if any(x.effect_info.back_mem for x in loop.body.order):
            return False
        most = ops.constant_or(loop.trip_count, math.inf) * _most_bytes(loop.body)
        return most > self.budget and (self._is_thorough or _has_large_arrays(loop))


class _Writer:
    def __init__(self, chooser: _Chooser) -> None:
        self._chooser = chooser
        self.meters: Meters = {}
        self._originals: dict[Node, Node] = {}  # of the copies, which no analysis has seen

    def _meter(self, function: FuncGraph) -> Node:
        if function not in self.meters:
            with inserting_before(function.order[0]):
                self.meters[function] = ops.empty(INT.dtype)
                ops.set_(self.meters[function], ops.constant(0))
        return self.meters[function]

    def _original(self, node: Node) -> Node:
        return self._original(self._originals[node]) if node in self._originals else node

    def _changing(self, loop: ops.Loop) -> list[Node]:
        """The arrays of which each block keeps a copy."""
        aliases, inside = self._chooser.aliases, list(with_regions(loop.body.order))
        own = set(regions(loop.body))
        bases = (base_of(x) for node in inside for x in node.operands if type(x.type) is Ref)
        outer = (x for x in dict.fromkeys(bases) if x.func_graph not in own)
        written = [x for x in outer if aliases[self._original(x)].written]
        return [x for x in written if not is_only_written(x, inside)]

    def _allowance(self, loop: ops.Loop) -> tuple[Node, Node]:
        """The bytes that the head may store, and the bytes of the state."""
        arrays = [x for x in loop.initial_values if isinstance(x.type, Numeric) and x.type.ndim]
        state = ops.constant(0.0)
        for array in *arrays, *self._changing(loop):
            extents = (ops.cast(n, FLOAT.dtype) for n in ops.shape(array))
            itemsize = ops.constant(float(array.numeric.dtype.itemsize))
            state = ops.add(state, functools.reduce(ops.multiply, extents, itemsize))
        allowance = ops.maximum(ops.multiply(state, _STATES_IN_HEAD), self._chooser.budget / 2)
        return ops.select(self._is_tangled(loop), math.inf, allowance), state

    def _is_tangled(self, loop: ops.Loop) -> Node:
        """Whether arrays that are written overlap, which their copies would not."""
        captured = map(base_of, free_variables(loop.body)[loop.body])
        given = [x for x in (*loop.initial_values, *dict.fromkeys(captured)) if type(x.type) is Ref]
        chooser, found = self._chooser, ops.constant(False)
        for a, b in itertools.combinations(given, 2):
            memories = (chooser.aliases[self._original(x)] for x in (a, b))
            if not chooser.written_in_place.isdisjoint(memories):
                found = ops.bitwise_or(found, ops.overlaps(a, b))
        return found

    def split(self, loop: ops.Loop, function: FuncGraph) -> None:
        node, count, graph = loop.node, loop.trip_count, loop.node.func_graph
        assert graph is not None
        inner = self._chooser.inner.get(node, [])
        each = _most_bytes(loop.body) if is_light(loop.body) else math.inf
        meter = None if math.isfinite(each) else self._meter(function)
        with inserting_before(node):
            allowance, state = self._allowance(loop)
            if meter is None:  # a counted loop can still use lanes
                most = ops.add(ops.divide(allowance, each), 1.0)
                loop.trip_count = ops.minimum(count, _as_count(most))
            else:
                limit = ops.add(allowance, ops.cast(ops.get(meter), FLOAT.dtype))
        block, copies = self._block(loop)
        for other in inner:
            self.split(other, function)
            # Without a tape its head runs longer, and a journal needs the same calls in both runs.
            if not needs_journal(block):
                self.split(ops.Loop(copies[other.node]), block)
        _count_trips(loop, None if meter is None else (meter, limit))
        items = [x for x in graph.order if x.prim is tuple_getitem and x.operands[0] is node]
        graph.order = [x for x in graph.order if x not in items]
        with inserting_before(graph.order[graph.order.index(node) + 1]):
            *carried, more, done = ops.current_builder().items(node)
            growth = ops.divide(state, allowance)
            finals = _tail(block, count, done, growth, [more, done, *carried])[1:]
        substitute(function, {x: finals[ops.Item(x).position] for x in items})

    def _block(self, loop: ops.Loop) -> tuple[FuncGraph, dict[Node, Node]]:
        """`block(first, count, *carried) -> (whether the loop goes on, *carried)`."""
        graphs = clone_graphs(regions(loop.body))
        copies: dict[Node, Node] = {}
        for old, new in graphs.items():
            copies.update(
                zip((*old.parameters, *old.order), (*new.parameters, *new.order), strict=True)
            )
        self._originals.update((new, old) for old, new in copies.items())
        body, block = graphs[loop.body], FuncGraph(GraphDebugInfo())
        first, count, *carried = map(block.add_parameter, (INT, INT, *types_of(loop.carried).items))
        self._originals.update(zip(carried, loop.carried, strict=True))
        old_counter, body.parameters[0] = (
            body.parameters[0],
            body.add_parameter(INT, NodeDebugInfo()),
        )
        body.parameters.pop()
        with inserting_before(body.order[0]):
            replaced: dict[Node, Node] = {old_counter: ops.add(first, body.parameters[0])}
        with ops.Builder(block) as builder:
            replaced |= {x: _taken_again(x) for x in free_variables(body)[body] if has_memory(x)}
            substitute(body, {old: new for old, new in replaced.items() if old is not new})
            again = ops.Loop(ops.loop(body, count, *carried))
            _count_trips(again, None)
            *finals, more, _ = builder.items(again.node)
            block.set_results([more, *finals])
        return block, copies


def _as_count(trips: Node) -> Node:
    return ops.cast(ops.minimum(trips, 2.0**62), INT.dtype)


def _taken_again(ref: Node) -> Node:
    """A block gets whole arrays, since copies of two views of one would come apart."""
    if base_of(ref) is ref:
        return ref
    assert isinstance(ref, CNode) and isinstance(ref.prim, ops.Primitive)
    return ref.prim(_taken_again(ref.operands[0]), *ref.operands[1:])


def _count_trips(loop: ops.Loop, limit: tuple[Node, Node] | None) -> None:
    """Adds two results: whether the last trip would go on, and how many there were."""
    body = loop.body
    more, *following = body.results
    body.order.pop()
    for type_ in BOOL, INT:
        body.add_parameter(type_, NodeDebugInfo())
    with ops.Builder(body):
        has_room = limit and ops.less(ops.cast(ops.get(limit[0]), FLOAT.dtype), limit[1])
        go_on = ops.bitwise_and(more, has_room) if has_room else more
        body.set_results([go_on, *following, more, ops.add(loop.counter, 1)])
    loop.initial_values = [*loop.initial_values, ValueNode(True), ValueNode(0)]
    loop.node.type = ops.loop.infer(*loop.node.operands)


def _tail(
    block: FuncGraph, count: Node, head: Node, growth: Node, initial: Sequence[Node]
) -> list[Node]:
    """`head` is the trips of the first block. Each has `growth` times that more than the last."""
    builder, body = ops.current_builder(), FuncGraph(GraphDebugInfo())
    more, done, *carried = initial
    number, first, *state = map(body.add_parameter, (INT, INT, *types_of(carried).items))
    with builder.region(body):
        scale = ops.add(ops.multiply(ops.cast(number, FLOAT.dtype), growth), 1.0)
        wanted = _as_count(ops.multiply(ops.cast(head, FLOAT.dtype), scale))
        trips = ops.minimum(ops.subtract(count, first), wanted)
        call = builder.call(block, [first, trips, *state], types_of(block.results))
        call.attrs.update(FRAMELESS.on() | CHECKPOINT.given(True))
        goes_on, *state_after = builder.items(call)
        following = ops.add(first, trips)
        is_left = ops.bitwise_and(goes_on, ops.less(following, count))
        body.set_results([is_left, following, *state_after])
    has_tail = ops.bitwise_and(more, ops.less(done, count))
    return builder.items(ops.loop(body, ops.select(has_tail, ops.FOREVER, 0), done, *carried))
