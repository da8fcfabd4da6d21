"""Chooses which statements of a loop run in vector lanes. See Note [Trips]."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import attrs

from anfir import ops
from anfir.analysis.affine import NOTHING, Assumptions
from anfir.analysis.dependences import Access, Test
from anfir.analysis.reachability import reachable
from anfir.backends.loops import costs
from anfir.backends.loops.bodies import Body, Serial, fits_a_buffer, running, tests_of
from anfir.backends.loops.costs import Machine
from anfir.backends.loops.varying import varying_nodes
from anfir.ir import CNode, Node
from anfir.ir.traits import Trait

MAX_CODE = 2500  # vector instructions, for the sake of compile time
_WORTH = 1.3  # times as fast as in turn
_CHECKED_VECTOR = 6  # slots for each vector, besides its statements
AHEAD, RECURRENCE, AFTER, LAST = range(4)  # the stages. The even ones run in lanes


@attrs.frozen
class LanePlan:
    stages: Mapping[Node, int]  # of each carried value, and each statement that is not free
    late: Set[Node]  # the writes of the first stage, which wait for its checks, and what follows
    lanes: int
    least_trips: int
    skews: Mapping[CNode, int]  # of the inner loops that run as waves
    assumptions: Assumptions
    tests: Sequence[Test]
    time: float  # of one trip
    speedup: float

    @property
    def grain(self) -> int:
        """The fewest whole vectors of trips for which it applies."""
        return -(-self.least_trips // self.lanes) * self.lanes

    def __str__(self) -> str:
        how = f"{self.lanes} trips at a time, in vector lanes"
        how += ", each lagging behind the last" * any(self.skews.values())
        if RECURRENCE in self.stages.values():
            return f"its recurrence runs in turn, and the rest {how}"
        return f"runs {how}" + ", with sums and shared writes in turn" * (
            LAST in self.stages.values()
        )


def plan_lanes(body: Body, machine: Machine) -> LanePlan | Serial:
    body.assume_usual_indices()
    planner = _Planner(body, machine)
    plans = filter(
        None, itertools.starmap(planner.plan, [(True, False), (False, False), (False, True)])
    )
    best = min(plans, key=lambda plan: plan.time, default=None)
    if best is None or best.speedup <= _WORTH:
        unable = (x for x in running(body.statements) if not machine.runs_in_lanes(x))
        return body.why_serial(next(unable, None))
    has_enough = ops.constant_or(body.loop.trip_count, best.least_trips) >= best.least_trips
    return best if has_enough else Serial("it has few trips")


class _Planner:
    def __init__(self, body: Body, machine: Machine) -> None:
        self.body, self.machine, self.loop = body, machine, body.loop
        sums = body.dependences.sums
        self.conflicts = [x for x in body.dependences.conflicts if x.first.memory not in sums]
        self.after = body.successors(self.conflicts)
        self.accesses = {x.node: x for x in body.dependences.accesses}
        self.writers = {x.statement for x in body.dependences.accesses if x.is_write}
        self.skews: dict[CNode, int] = {}
        self.for_waves: Assumptions = NOTHING
        self.bound = self._bound_to_the_last()
        self.recurring = self._recurring()

    def _inside(self, statements: Iterable[CNode]) -> Iterator[CNode]:
        """A segment's own statements are not among the live ones, and all count."""
        for node in running(statements):
            if node in self.body.live or node.func_graph not in self.body.forms.regions:
                yield node

    def _runs_in_lanes(self, statement: CNode) -> bool:
        return all(map(self.machine.runs_in_lanes, self._inside([statement])))

    def _bound_to_the_last(self) -> set[Node]:
        body = self.body
        unable = {x for x in body.statements if x in body.live and not self._runs_in_lanes(x)}
        found = body.with_users_if_free(unable)
        for conflict in (x for x in self.conflicts if x.is_carried):
            has_tape = any(x.prim is ops.rows_append for x in running([conflict.first.statement]))
            if has_tape or (lag := body.dependences.skew(conflict)) is None:
                found |= {conflict.first.statement, conflict.second.statement}
            else:
                inner = conflict.first.statement
                self.skews[inner] = max(self.skews.get(inner, 0), lag[0])
                self.for_waves |= lag[1]
        return found

    def _recurring(self) -> set[Node]:
        """The carried values, and the statements on a cycle through one."""
        before: dict[Node, list[Node]] = {}
        for node, following in self.after.items():
            for other in following:
                before.setdefault(other, []).append(node)
        found: set[Node] = set()
        for carried in list[Node](self.loop.carried):
            onward = reachable([carried], self.after.__getitem__)
            found |= onward & reachable([carried], lambda node: before.get(node, ()))
        return found

    def _can_be_undone(self, node: Node) -> bool:
        """Whether it may run for trips that a plain loop would not reach."""
        if not isinstance(node, CNode):
            return fits_a_buffer(node)
        inside = (x for x in self._inside([node]) if x.prim not in (ops.cond, ops.fused))
        are_total = all(x.has(Trait.TOTAL) or costs.in_turn(x) == 0 for x in inside)
        return are_total and not node.effect_info.observable and node not in self.bound

    def _stage_numbers(self, may_write: bool, may_recur: bool) -> dict[Node, int]:
        nodes = [*self.loop.carried, *(x for x in self.body.uses if x not in self.body.free)]
        stages = dict.fromkeys(nodes, AHEAD)
        for node in nodes:
            if node in self.bound or (node in self.writers and not may_write):
                stages[node] = LAST
            elif node in self.recurring:
                stages[node] = RECURRENCE if may_recur and self._can_be_undone(node) else LAST
        work = list(nodes)
        for node in work:
            for other in (x for x in self.after[node] if x in stages):
                least = stages[node]
                least += (least % 2 == 1) != (other in self.recurring)
                if min(least, LAST) > stages[other]:
                    stages[other] = min(least, LAST)
                    work.append(other)
        for node in (x for x in nodes if stages[x] == RECURRENCE):  # only lanes need it early
            if all(stages.get(x) != AFTER for x in reachable([node], self.after.__getitem__)):
                stages[node] = LAST
        return stages

    def plan(self, may_write: bool, may_recur: bool) -> LanePlan | None:
        body, numbers = self.body, self._stage_numbers(may_write, may_recur)
        stages = [[x for x in body.statements if numbers.get(x) == k] for k in range(LAST + 1)]
        wide = [x for k in (AHEAD, AFTER) for x in body.needed_by(set(stages[k]))]
        if not wide or (may_recur and not stages[AFTER]):
            return None
        if (
            sum(costs.in_lanes(self.machine, x) for x in self._inside(wide)) * self.machine.lanes
            > MAX_CODE
        ):
            return None
        writers: set[Node] = {x for x in stages[AHEAD] if x in self.writers}
        late = reachable(writers, self.after.__getitem__).intersection(stages[AHEAD])
        if (for_writes := self._may_give_up(late, stages[LAST])) is None:
            return None
        skews = {x: lag for x, lag in self.skews.items() if numbers.get(x) == AHEAD}
        relied_on = [x for x in self.conflicts if numbers.get(x.first.statement, AHEAD) != LAST]
        relied_on += [x for x in self.conflicts if numbers.get(x.second.statement, AHEAD) != LAST]
        assumptions = body.assumptions.union(
            for_writes, self.for_waves if skews else (), *(x.assumptions for x in relied_on)
        )
        has_loops = any(x.prim is ops.loop for x in self._inside(wide))
        # With no other trips to overlap them, an inner loop's chains need more lanes.
        is_short = sum(map(costs.in_turn, self._inside(wide))) < 600
        lanes = self.machine.lanes * (2 if has_loops and is_short else 1)
        time = self._time(stages, numbers, wide, skews)
        return LanePlan(
            numbers,
            late,
            lanes,
            4 if has_loops else 12,
            skews,
            assumptions,
            tests_of(relied_on),
            time,
            self.time_in_turn(body.statements, is_assumed=False) / time,
        )

    def _may_give_up(self, late: Set[Node], last: Sequence[CNode]) -> Assumptions | None:
        """What makes it safe for the first stage to write, though a trip may fail."""
        body, written = self.body, self.body.written_by(late)
        is_visible = bool(written) and not written.isdisjoint(body.program.visible)
        if is_visible and any(map(body.can_fail, last)):
            return None
        if not any(body.can_fail(x) for x in body.statements if x in late):
            return NOTHING
        found = [body.dependences.is_repeatable(memory) for memory in written]
        return None if is_visible or None in found else NOTHING.union(*filter(None, found))

    def time_in_turn(self, statements: Sequence[CNode], is_assumed: bool = True) -> float:
        def cost(node: CNode) -> float:
            return 0 if is_assumed and node in self.body.dropped else costs.in_turn(node)

        loops = (x for x in statements if x.prim is ops.loop)
        chains = costs.recurrence(self.loop, statements), sum(map(self._chain_inside, loops))
        return max(2 + costs.total(statements, cost, 0.5), *chains)

    def _chain_inside(self, inner: CNode) -> float:
        """A wave's cell waits for its neighbour, through memory."""
        if self.skews.get(inner):
            return costs.trips(inner) * costs.longest_chain(ops.Loop(inner).body)
        return costs.delay(inner)

    def _time(
        self,
        stages: Sequence[Sequence[CNode]],
        numbers: Mapping[Node, int],
        wide: Sequence[CNode],
        skews: Mapping[CNode, int],
    ) -> float:
        body, inside = self.body, set(self._inside(wide))
        moving = [self.loop.counter, *(ops.Loop(x).counter for x, lag in skews.items() if lag)]
        varying = varying_nodes(self.loop.body, [*moving, *self.loop.carried])

        def cost(node: CNode) -> float:
            access = self.accesses.get(node)
            apart = self._apart(access, moving, varying) if access else 0
            return (costs.in_lanes(self.machine, node) + apart) * (node in inside)

        in_turn = (body.needed_by(set(stages[k])) for k in (RECURRENCE, LAST) if stages[k])
        crossing = {
            (x, numbers[node])
            for node, used in body.uses.items()
            for x in used
            if x in numbers and node in numbers and numbers[x] != numbers[node]
        }
        buffers = sum(costs.elements(x) * (1.5 if stage % 2 else 1.2) for x, stage in crossing)
        overhead = _CHECKED_VECTOR / self.machine.lanes
        return (
            costs.total(wide, cost, 1) + sum(map(self.time_in_turn, in_turn)) + buffers + overhead
        )

    def _apart(self, access: Access, moving: Sequence[Node], varying: Set[Node]) -> float:
        """What it costs if the lanes' elements do not lie side by side."""
        node = access.node
        count = costs.elements(ops.BufferWrite(node).value if access.is_write else node)
        place = [x for k, x in enumerate(node.operands) if k != 1 or not access.is_write]
        if varying.isdisjoint(place):  # a sum is then taken across the lanes
            return count * (node.prim is ops.accumulate) * costs.ACROSS_LANES
        steps = [x and [x.form.factor(counter) for counter in moving] for x in access.indices]
        if steps and steps[-1] in ([1], [-1]) and all(x == [0] for x in steps[:-1]):
            return 0
        is_sum = node.prim is ops.accumulate
        return count * (costs.SCATTER if access.is_write and not is_sum else costs.GATHER)
