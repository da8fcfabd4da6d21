"""Chooses which statements of a loop run on threads. See Note [Trips]."""

from collections.abc import Mapping, Sequence

import attrs

from anfir import ops
from anfir.analysis.affine import NOTHING, Assumptions
from anfir.analysis.dependences import Test
from anfir.analysis.reachability import reachable
from anfir.backends.loops import costs
from anfir.backends.loops.bodies import Body, Serial, running, tests_of
from anfir.backends.loops.costs import Machine
from anfir.backends.loops.lane_plans import AHEAD, LAST, LanePlan, plan_lanes
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Numeric, Scalar, Tensor, is_tiny

CHUNK_WORK = 25_000  # slots: a few microseconds
_PER_BUFFERED = 25  # slots of a trip for each number that it hands on


@attrs.frozen
class ThreadPlan:
    stages: Mapping[Node, int]  # as in a `LanePlan`. Threads share the first; the last is in turn
    grain: int  # trips, of which a chunk has a multiple
    speedup: float  # that lanes will bring
    can_fail: bool
    restored: Sequence[Node]  # the arrays to put back if a trip fails
    summed: Sequence[Node]  # the arrays for which each chunk but the first has sums of its own
    assumptions: Assumptions
    tests: Sequence[Test]

    def __str__(self) -> str:
        return "its trips run on threads if they are long enough"


def plan_threads(body: Body, machine: Machine) -> ThreadPlan | Serial:
    loop, found = body.loop, body.dependences
    apart = {x.first.memory for x in found.conflicts if x.is_carried} & found.sums
    conflicts = [x for x in found.conflicts if x.first.memory not in apart]
    after = body.successors(conflicts)
    bound: list[Node] = [*loop.carried]
    for conflict in conflicts:
        first, second = conflict.first.statement, conflict.second.statement
        if conflict.is_carried:
            bound += [first, second]
        elif conflict.test or conflict.assumptions:  # if they fail, one chunk keeps the order
            after[second].append(first)
    unable = (x for x in body.statements if not _can_be_shared(body, x, machine))
    bound += body.with_users_if_free(unable)
    in_turn = reachable(bound, after.__getitem__)
    own = [x for x in body.statements if x in body.uses and x not in body.free]
    shared, last = [x for x in own if x not in in_turn], [x for x in own if x in in_turn]
    if not _is_worth_it(body, shared, last):
        return body.why_serial()
    if any(map(body.can_fail, shared)) and body.written_by(in_turn) & body.program.visible:
        return Serial("a trip that fails must leave the writes of those before it")
    if any(body.can_fail(x, counts_overflow=False) for x in last):
        return body.why_serial()
    relied_on = [x for x in conflicts if x.first.statement not in in_turn]
    assumptions = NOTHING.union(*(x.assumptions for x in relied_on))
    restored: dict[Node, None] = {}
    can_fail = any(map(body.can_fail, shared))
    for memory in body.written_by(set(shared)) if can_fail else ():
        needed = None if memory in body.program.visible else body.dependences.is_repeatable(memory)
        assumptions |= needed or NOTHING
        writes = (x for x in body.dependences.accesses if x.is_write and x.memory is memory)
        restored |= {
            x.array: None for x in writes if x.array and needed is None and x.statement in shared
        }
    stages = dict.fromkeys(shared, AHEAD) | dict.fromkeys([*loop.carried, *last], LAST)
    wide = plan_lanes(Body(body.program, loop), machine)
    grain, speedup = (wide.grain, wide.speedup) if isinstance(wide, LanePlan) else (1, 1.0)
    summed = {
        x.array: None
        for x in found.accesses
        if x.array and x.memory in apart and x.statement in shared
    }
    return ThreadPlan(
        stages,
        grain,
        speedup,
        can_fail,
        list(restored),
        list(summed),
        assumptions,
        tests_of(relied_on),
    )


def _can_be_shared(body: Body, statement: CNode, machine: Machine) -> bool:
    """Threads must not call Python, nor change the count of anything that they all have."""
    for node in running([statement]):
        outer = (x for x in node.operands if x.func_graph and body.forms.is_invariant(x))
        if node.func_graph in body.forms.regions and not all(
            isinstance(x.type, Numeric) for x in outer
        ):
            is_read = node.prim is ops.rows_length or node.prim is ops.rows_get
            if not (is_read and type(node.type) is Scalar):
                return False
        if node.is_parallel or machine.calls_python(node):
            return False
        if node.prim is None and any(map(machine.calls_python, _all_that_runs(node))):
            return False
    return True


def _all_that_runs(call: CNode) -> list[CNode]:
    def callees(graph: FuncGraph) -> list[FuncGraph]:
        return [x.callee for x in running(graph.order) if x.callee]

    return [x for graph in reachable(call.subgraphs, callees) for x in running(graph.order)]


def _is_worth_it(body: Body, shared: Sequence[CNode], last: Sequence[CNode]) -> bool:
    def cost(node: CNode) -> float:
        return costs.CALL if is_array_work(node) else costs.in_turn(node)

    work, rest = (costs.total(x, cost, 0.5) for x in (shared, last))
    handed = {x for node in last for x in body.uses[node] if x in shared}
    handed |= {x for x in body.loop.next_values if x in shared}
    if not shared or work < max(2 * rest, _PER_BUFFERED * sum(map(costs.elements, handed))):
        return False
    count = ops.constant_or(body.loop.trip_count)
    is_fixed = not any(x.prim in (ops.loop, None) or is_array_work(x) for x in running(shared))
    return count is None or (count >= 4 and not (is_fixed and count * work < 2 * CHUNK_WORK))


def is_array_work(node: CNode) -> bool:
    """Whether it goes through the elements of an array that is not tiny."""
    if node.is_view or node.prim in (
        None,
        ops.dim,
        ops.load,
        ops.get,
        ops.set_,
        ops.cond,
        ops.loop,
    ):
        return False
    return any(type(x.type) is Tensor and not is_tiny(x.type) for x in node.operands)
