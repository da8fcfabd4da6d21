"""Rewrites loops as their plans say. See Note [Trips]."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from anfir import ops
from anfir.analysis.compared_calls import compared_calls
from anfir.analysis.structure import functions, regions
from anfir.backends.loops import costs
from anfir.backends.loops.bodies import MAX_ACCESSES, Body, Program, Serial, obstacle, running
from anfir.backends.loops.conditions import Conditions
from anfir.backends.loops.costs import Machine
from anfir.backends.loops.lane_plans import LanePlan, plan_lanes
from anfir.backends.loops.stages import in_lanes, on_threads
from anfir.backends.loops.thread_plans import ThreadPlan, plan_threads
from anfir.backends.marks import AS_LIBRARY, OURS
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, clone, graphs, statements
from anfir.ir.inference import detect_effects
from anfir.ops.attributes import SEGMENT
from anfir.passes.auto_monad import unthread
from anfir.passes.closures import close_functions
from anfir.passes.editing import inserting_before

P = TypeVar("P", LanePlan, ThreadPlan)
Writer = Callable[[Body, P, Conditions], None]
_MAX_STATEMENTS = 1000  # of a loop that is planned


def with_staged_loops(root: FuncGraph, machine: Machine) -> FuncGraph:
    """A copy of a finished graph in which loops use lanes and threads, or else the graph itself."""
    if not any(_is_candidate(x) for graph in graphs(root) for x in graph.order):
        return root
    return _Stager(clone(root), machine).run()


def describe_loops(root: FuncGraph, machine: Machine) -> list[tuple[CNode, str]]:
    """How each loop runs. The nodes are copies, which lead back to the same source."""
    stager = _Stager(clone(root), machine)
    stager.run()
    return [
        (
            node,
            str(plan) if not isinstance(plan, Serial) else f"a native loop, in turn: {plan.reason}",
        )
        for node, plan in stager.plans
    ]


def _is_candidate(node: CNode) -> bool:
    loop = ops.Loop.of(node)
    return bool(loop and loop.runs_to_its_end and ops.constant_or(loop.trip_count, 4) >= 4)


def _loops_in(graph: FuncGraph) -> Iterator[ops.Loop]:
    """The outermost ones."""
    for node in list(graph.order):
        if node.prim is ops.loop:
            yield ops.Loop(node)
        for side in node.subgraphs if node.prim is ops.cond else ():
            yield from _loops_in(side)


class _Stager:
    def __init__(self, root: FuncGraph, machine: Machine) -> None:
        self.root, self.machine = root, machine
        self.plans: list[tuple[CNode, LanePlan | ThreadPlan | Serial]] = []
        for graph in graphs(root):
            unthread(graph)
        self.program = Program(root)

    def run(self) -> FuncGraph:
        threaded = [x for graph in self._functions() for x in self._for_threads(graph)]
        if threaded:
            self._rewrite(threaded, on_threads)
            close_functions(self.root)
            detect_effects(self.root)
            self.program = Program(self.root)
        wide = [x for graph in self._functions() for x in self._for_lanes(graph)]
        costly = {x.prim for body, _ in wide for x in running(body.statements) if x.is_costly}
        exact = {ops.log2, ops.log10}  # programs rely on their results at whole numbers
        inexact = [x for x in costly - exact - {*costs.DIVISIONS} if isinstance(x, ops.Primitive)]
        for node in compared_calls(self.root, inexact) if inexact else ():
            AS_LIBRARY.mark(node)
        for node in (x for body, _ in wide for x in running(body.statements) if x.prim in exact):
            AS_LIBRARY.mark(node)
        self._rewrite(wide, in_lanes)
        detect_effects(self.root)
        return self.root

    def _functions(self) -> list[FuncGraph]:
        return [graph for graph in functions(self.root) if not SEGMENT.of(graph)]

    def _body(self, loop: ops.Loop) -> Body | Serial:
        if found := obstacle(loop):
            return found
        if not _is_candidate(loop.node):
            return Serial("it has few trips")
        if sum(len(graph.order) for graph in regions(loop.body)) <= _MAX_STATEMENTS:
            body = Body(self.program, loop)
            if len(body.dependences.accesses) <= MAX_ACCESSES:
                return body
        return Serial("its body is too long to be analysed")

    def _for_threads(self, graph: FuncGraph) -> Iterator[tuple[Body, ThreadPlan]]:
        for loop in _loops_in(graph):
            if _is_parallel(loop):
                continue
            body = self._body(loop)
            plan = body if isinstance(body, Serial) else plan_threads(body, self.machine)
            if isinstance(body, Body) and isinstance(plan, ThreadPlan):
                self.plans.append((loop.node, plan))
                yield body, plan
            else:
                yield from self._for_threads(loop.body)

    def _for_lanes(self, graph: FuncGraph) -> list[tuple[Body, LanePlan]]:
        """Inner loops first. Of a nest, the loops are chosen that save the most."""
        found = []
        for loop in (x for x in _loops_in(graph) if not _is_parallel(x)):
            known = len(self.plans)
            inner = self._for_lanes(loop.body)
            if OURS.is_on(loop.node):
                found += inner
                continue
            body = self._body(loop)
            plan = body if isinstance(body, Serial) else plan_lanes(body, self.machine)
            if isinstance(body, Body) and isinstance(plan, LanePlan):
                times = {
                    x.loop.node: costs.trips(x.loop.node) * y.time + costs.LANES_START
                    for x, y in inner
                }
                if not inner or plan.time < costs.total(body.statements, costs.in_turn, 0.5, times):
                    self.plans[known:], inner = [], [(body, plan)]
                else:
                    plan = Serial("the loops inside it use the lanes")
            self.plans.append((loop.node, plan))
            found += inner
        return found

    def _rewrite(self, planned: Sequence[tuple[Body, P]], write: Writer[P]) -> None:
        everything: list[Node] = [x for graph in graphs(self.root) for x in graph.parameters]
        everything += statements(self.root)
        order = {node: k for k, node in enumerate(everything)} if planned else {}
        for body, plan in planned:
            old = body.loop.node
            with inserting_before(old), TraceGuard(TraceOpt(old.debug_info)):
                ops.current_builder().notes = old
                write(body, plan, Conditions(body.loop, order, plan.assumptions, plan.tests))


def _is_parallel(loop: ops.Loop) -> bool:
    return any(node.is_parallel for node in loop.body.order)
