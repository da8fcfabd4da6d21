"""Builds the stages of one loop, in front of it. See Note [Trips].

The loop itself stays, to make the trips that are left. So whatever uses its results still can.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from anfir import ops
from anfir.backends.loops.bodies import Body
from anfir.backends.loops.conditions import Conditions
from anfir.backends.loops.copying import Buffers, Copier, PartialSums, loop_over
from anfir.backends.loops.lane_plans import AFTER, AHEAD, LAST, RECURRENCE, LanePlan
from anfir.backends.loops.thread_plans import CHUNK_WORK, ThreadPlan
from anfir.backends.loops.work import Work, as_float
from anfir.backends.marks import LANES, OURS, RESTORES, RUNS_ONCE, SKEW
from anfir.ir import CNode, Node, Parameter
from anfir.ir.attributes import Attrs
from anfir.ir.types import INT
from anfir.passes import wrappers
from anfir.passes.editing import substitute

BLOCK = 64  # trips whose values lie on the stack between two stages
SHARED_BLOCK = 1 << 14  # trips that threads share at a time, if they hand values on
MAX_CHUNKS = 64
_THREADED_KERNEL = 200_000.0  # slots, from which a kernel uses the threads itself
_PER_RESTORED = 30.0  # slots of work that make it worth copying one element


class _Stages:
    """`numbers` has the stage of each carried value, and of each statement that is not free."""

    def __init__(self, body: Body, numbers: Mapping[Node, int]) -> None:
        self.body, self.loop, self._numbers = body, body.loop, numbers
        self._next = dict[Node, Node](zip(self.loop.carried, self.loop.next_values, strict=True))
        self.handed = {
            (source, number): None
            for node, number in numbers.items()
            for source in ([self._next[node]] if node in self._next else body.uses[node])
            if numbers.get(source, number) != number
        }
        self.late: set[Node] = set()  # these statements come after the others of their stage
        self.skews: Mapping[CNode, int] = {}
        self.stand_ins: Mapping[Node, Node] = {}  # for arrays from outside the loop

    def allocate(self, trips: Node, is_scratch: bool) -> None:
        self._buffers = Buffers(
            dict.fromkeys(source for source, _ in self.handed), trips, is_scratch
        )

    def carried_in(self, stage: int) -> list[Node]:
        return [x for x in self.loop.carried if self._numbers[x] == stage]

    def statements(self, stage: int) -> list[CNode]:
        own = {node for node, number in self._numbers.items() if number == stage}
        needed = self.body.needed_by(own, map(self._next.__getitem__, self.carried_in(stage)))
        return sorted(needed, key=self.late.__contains__)

    def trip(self, stage: int, start: Node, k: Node, carried: Sequence[Node] = ()) -> list[Node]:
        """Trip `k` of the block that begins at `start`. Gives the next carried values."""
        body, own = self.body, self.carried_in(stage)
        given = {self.loop.counter: ops.add(start, k), **dict(zip(own, carried, strict=True))}
        given |= self.stand_ins
        given |= {x: self._buffers.read(x, k) for x, user in self.handed if user == stage}

        def marks(node: CNode) -> Attrs:
            return SKEW.given(self.skews[node]) if self.skews.get(node) else {}

        copier = Copier(given, body.live, body.equals, marks)
        copier.add(self.statements(stage))
        for source in dict.fromkeys(x for x, _ in self.handed if self._numbers[x] == stage):
            self._buffers.write(source, copier[source], k)
        return [copier[self._next[x]] for x in own]

    def in_turn(self, stage: int, start: Node, count: Node, state: dict[Node, Node]) -> list[Node]:
        own = self.carried_in(stage)

        def trip(k: Node, *carried: Node) -> list[Node]:
            return [ops.constant(True), *self.trip(stage, start, k, carried)]

        return loop_over(count, trip, [state[x] for x in own], wrappers.types(own), OURS.on())

    def has(self, stage: int) -> bool:
        return stage in self._numbers.values()


def _blocks(count: Node, size: int) -> Node:
    return ops.add(ops.floor_divide(ops.subtract(count, 1), size), 1)


def in_lanes(body: Body, plan: LanePlan, conditions: Conditions) -> None:
    loop, stages = body.loop, _Stages(body, plan.stages)
    stages.late, stages.skews = set(plan.late), plan.skews
    start, initial = ops.constant(0), list(loop.initial_values)
    if conditions.first:
        start = ops.minimum(ops.constant(conditions.first), ops.maximum(loop.trip_count, 0))
        (copier := Copier({})).add([loop.node])
        ops.Loop(prefix := copier[loop.node]).trip_count = start
        initial = ops.current_builder().items(prefix)
    count = ops.subtract(conditions.stop, start)
    count = ops.select(ops.greater_equal(count, plan.least_trips), count, 0)

    def wide(stage: int, first: Node, trips: Node) -> Node:
        def trip(k: Node, _: Node) -> list[Node]:
            return [ops.constant(True), *stages.trip(stage, first, k), ops.add(k, 1)]

        return loop_over(trips, trip, [ops.constant(0)], [INT], LANES.given(plan.lanes))[0]

    def block(_: Node, first: Node, *carried: Node) -> list[Node]:
        state = dict[Node, Node](zip(loop.carried, carried, strict=True))
        trips = ops.minimum(ops.subtract(ops.add(start, count), first), BLOCK)
        good = wide(AHEAD, first, trips) if stages.has(AHEAD) else trips
        if stages.has(RECURRENCE):
            following = stages.in_turn(RECURRENCE, first, good, state)
            is_whole = ops.equal(wide(AFTER, first, good), trips)
            good = ops.select(is_whole, trips, 0)
            for x, new in zip(stages.carried_in(RECURRENCE), following, strict=True):
                state[x] = ops.select(is_whole, new, state[x])
        state.update(
            zip(stages.carried_in(LAST), stages.in_turn(LAST, first, good, state), strict=True)
        )
        return [ops.equal(good, trips), ops.add(first, good), *state.values()]

    stages.allocate(ops.constant(BLOCK), is_scratch=True)
    if stages.has(LAST) or stages.has(RECURRENCE):
        types = [INT, *wrappers.types(loop.carried)]
        done, *initial = loop_over(_blocks(count, BLOCK), block, [start, *initial], types)
    else:
        done = ops.add(start, wide(AHEAD, start, count))
    loop.trip_count, loop.initial_values = ops.subtract(loop.trip_count, done), initial
    _count_from(loop, done)


def _count_from(loop: ops.Loop, start: Node) -> None:
    body, old = loop.body, loop.counter
    rest, body.order = body.order, []
    body.parameters[0] = Parameter(body, INT)
    with ops.Builder(body):
        counter = ops.add(start, loop.counter)
    body.order += rest
    substitute(body, {old: counter})


def on_threads(body: Body, plan: ThreadPlan, conditions: Conditions) -> None:
    loop, stages = body.loop, _Stages(body, plan.stages)
    count = ops.maximum(loop.trip_count, 0)
    most = ops.minimum(count, SHARED_BLOCK) if stages.handed else count
    stages.allocate(most, is_scratch=False)
    size = _chunk_size(body, plan, conditions, stages.statements(AHEAD), most)

    def shared(start: Node, trips: Node) -> None:
        def chunk(number: Node, *_: Node) -> list[Node]:
            first, stages.stand_ins = ops.multiply(number, size), sums.of_chunk(number)

            def trip(k: Node) -> list[Node]:
                return [ops.constant(True), *stages.trip(AHEAD, start, ops.add(first, k))]

            loop_over(ops.minimum(size, ops.subtract(trips, first)), trip, [], [])
            stages.stand_ins = {}
            return []

        def call(number: Node) -> list[Node]:
            restored = [*plan.restored, *sums.stacks.values()] if plan.can_fail else []
            function = wrappers.function_of(wrappers.types([number, *restored]), chunk)
            wrappers.call(function, [number, *restored], is_parallel=True)
            RESTORES.set(made := ops.current_builder().graph.order[-1], len(restored))
            if not plan.can_fail:
                RUNS_ONCE.mark(made)
            return [ops.constant(True)]

        chunks = ops.floor_divide(ops.add(trips, ops.subtract(size, 1)), size)
        sums = PartialSums(plan.summed, chunks)
        loop_over(chunks, call, [], [], OURS.on())
        sums.add_up()

    def block(number: Node, *carried: Node) -> list[Node]:
        start = ops.multiply(number, most)
        shared(start, trips := ops.minimum(most, ops.subtract(count, start)))
        state = dict[Node, Node](zip(loop.carried, carried, strict=True))
        return [ops.constant(True), *stages.in_turn(LAST, start, trips, state)]

    blocks = _blocks(count, SHARED_BLOCK) if stages.handed else ops.constant(1)
    types = wrappers.types(loop.carried)
    loop.initial_values = loop_over(blocks, block, loop.initial_values, types, OURS.on())
    loop.trip_count, loop.body.order = ops.constant(0), []
    loop.body.set_results([ops.constant(True), *loop.carried])
    OURS.mark(loop.node)


def _chunk_size(
    body: Body, plan: ThreadPlan, conditions: Conditions, shared: Sequence[CNode], count: Node
) -> Node:
    """In trips. It is all of them if threads are not safe, or not worth it."""
    estimate, trips = Work(body.loop, body.forms, body.loop.trip_count), as_float(count)
    work = ops.multiply(estimate.of(shared), ops.multiply(trips, 1 / plan.speedup))
    saved = functools.reduce(ops.add, map(estimate.elements, plan.restored), ops.constant(0.0))
    tests = [
        ops.greater_equal(conditions.stop, body.loop.trip_count if not conditions.first else 2**62),
        ops.less(estimate.longest_kernel, _THREADED_KERNEL),
        ops.greater(work, ops.multiply(saved, _PER_RESTORED)),
    ]
    each = ops.constant(float(CHUNK_WORK))
    for array in plan.summed:
        each = ops.add(each, ops.multiply(estimate.elements(array), _PER_RESTORED))
    chunks = ops.cast(ops.minimum(ops.divide(work, each), float(MAX_CHUNKS)), np.dtype(np.int64))
    chunks = ops.select(functools.reduce(ops.bitwise_and, tests), ops.maximum(chunks, 1), 1)
    grains = ops.floor_divide(ops.subtract(count, 1), ops.multiply(chunks, plan.grain))
    return ops.multiply(ops.maximum(ops.add(grains, 1), 1), plan.grain)
