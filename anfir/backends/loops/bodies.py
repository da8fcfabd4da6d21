"""What both kinds of plan need to know of a program, and of one loop's body."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

import attrs

from anfir import ops
from anfir.analysis.affine import NOTHING, Assumptions
from anfir.analysis.aliases import Aliases, Memory, has_memory, visible_memory
from anfir.analysis.dependences import Conflict, Dependences, Test
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import raises, regions
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Scalar, is_inexact, is_tiny
from anfir.ops.attributes import FROZEN, TAPE

MAX_ACCESSES = 300  # their pairs are compared


@attrs.frozen
class Serial:
    """The plan of a loop that stays as it is."""

    reason: str


class Program:
    def __init__(self, root: FuncGraph) -> None:
        self.root, self.aliases = root, Aliases(root)

    @functools.cached_property
    def visible(self) -> set[Memory]:
        return visible_memory(self.root, self.aliases)


def running(nodes: Iterable[CNode]) -> Iterator[CNode]:
    """With all that is in their branches and loops, but for the branches that raise."""
    for node in nodes:
        yield node
        for region in node.subgraphs if node.prim in (ops.cond, ops.loop, ops.fused) else ():
            yield from () if raises(region) else running(region.order)


def fits_a_buffer(node: Node) -> bool:
    return type(node.type) is Scalar or is_tiny(node.type)


def obstacle(loop: ops.Loop) -> Serial | None:
    """Why no plan can be made, whatever the dependences."""
    if not loop.runs_to_its_end:
        return Serial("any trip may be the last")
    if raises(loop.body) or any(map(_acts, running(loop.body.order))):
        return Serial("it calls Python, prints or draws")
    return None


def _acts(node: CNode) -> bool:
    return node.effect_info.io and node.prim not in (ops.cond, ops.loop)


class Body:
    """The statements of a loop, and what each needs of the others."""

    def __init__(self, program: Program, loop: ops.Loop) -> None:
        self.program, self.loop = program, loop
        self.dependences = Dependences(program.root, loop, program.aliases)
        self.forms = self.dependences.forms
        self.statements = loop.body.order[:-1]
        self.dropped: set[Node] = set()  # the checks that pass if the assumptions hold
        self.assumptions: Assumptions = NOTHING
        self.equals: Mapping[Node, Node] = {}

    def assume_usual_indices(self) -> None:
        for node in running(self.statements):
            if check := ops.Check.of(node):
                if (needed := self.forms.making_true(check.ok)) is not None:
                    self.dropped.add(node)
                    self.assumptions |= needed
            elif node.prim in (ops.select, ops.remainder) and not is_inexact(node.type):
                self.assumptions |= self.forms.form(node).assumptions
        self.equals = {
            node: plain
            for node, plain in self.forms.equals.items()
            if self.forms.form(node).assumptions <= self.assumptions
        }

    def operands(self, node: CNode) -> Iterator[Node]:
        """Those that remain under the assumptions."""
        if node not in self.dropped:
            yield from [self.equals[node]] if node in self.equals else node.operands

    @functools.cached_property
    def live(self) -> set[Node]:
        """The nodes, at any depth, that remain under the assumptions."""

        def needs(node: Node) -> list[Node]:
            if not isinstance(node, CNode) or self.forms.is_invariant(node):
                return []
            inner = node.subgraphs if node.prim in (ops.cond, ops.loop) else ()
            return [*self.operands(node), *(x for graph in inner for x in _kept(graph))]

        return reachable(_kept(self.loop.body), needs) - self.dropped

    @functools.cached_property
    def uses(self) -> dict[Node, list[Node]]:
        """For each live statement, the statements and carried values that it reads."""
        body, found = self.loop.body, {}
        for statement in (x for x in self.statements if x in self.live):
            inside = (x for x in _within(statement) if x in self.live)
            used = (x for node in inside for x in self.operands(node) if x.func_graph is body)
            found[statement] = [x for x in dict.fromkeys(used) if x is not self.loop.counter]
        return dict(found.items())

    @functools.cached_property
    def free(self) -> set[Node]:
        """The statements that any stage may repeat: indices, views and reads of fixed memory."""
        found: set[Node] = set()
        for node, used in self.uses.items():
            assert isinstance(node, CNode)
            is_index = isinstance(node.prim, ops.Elementwise) and not node.is_costly
            is_index &= all(
                type(x.type) is Scalar and not is_inexact(x.type) for x in node.operands
            )
            is_view = (node.is_view and has_memory(node)) or node.prim is ops.dim
            is_read = node.prim in (ops.get, ops.load) and FROZEN.is_on(node)
            if (is_index or is_view or is_read) and found.issuperset(used):
                found.add(node)
        return found

    def can_fail(self, statement: CNode, counts_overflow: bool = True) -> bool:
        """Python's ints never overflow, so that error has no place in the order of the others."""
        for node in (x for x in running([statement]) if x not in self.dropped):
            if check := ops.Check.of(node):
                if counts_overflow or not _is_of_an_int(check):
                    return True
            elif node.prim in (ops.cond, ops.loop):
                if any(map(raises, node.subgraphs)):
                    return True
            elif node.prim is None or (node.effect_info.raises and node.prim is not ops.fused):
                return True
        return False

    def successors(self, conflicts: Iterable[Conflict]) -> defaultdict[Node, list[Node]]:
        """For each statement and carried value, those that can be in no earlier stage."""
        after: defaultdict[Node, list[Node]] = defaultdict(list)
        guards: list[Node] = []
        for node, used in self.uses.items():
            assert isinstance(node, CNode)
            for source in (x for x in used if x not in self.free):
                after[source].append(node)
                after[node] += [] if fits_a_buffer(source) else [source]
            if node not in self.free and any(map(_reads_memory, running([node]))):
                for guard in guards:
                    after[guard].append(node)
            guards += [node] if (check := ops.Check.of(node)) and check.error is IndexError else []
        for carried, following in zip(self.loop.carried, self.loop.next_values, strict=True):
            if following.func_graph is self.loop.body and following not in self.free:
                after[following].append(carried)
                after[carried] += [] if fits_a_buffer(following) else [following]
        for conflict in conflicts:
            after[conflict.first.statement].append(conflict.second.statement)
        return after

    def needed_by(self, stage: Set[Node], also: Iterable[Node] = ()) -> list[CNode]:
        """The statements of a stage, in order, with the free ones that they or `also` need."""

        def free_uses(node: Node) -> list[Node]:
            return [x for x in self.uses.get(node, ()) if x in self.free]

        found = reachable([*stage, *(x for x in also if x in self.free)], free_uses)
        return [node for node in self.statements if node in found]

    def with_users_if_free(self, statements: Iterable[Node]) -> set[Node]:
        """A free statement is in the stage of each that uses it, so these share its limits."""
        found = set(statements)
        for node, used in self.uses.items():
            if any(x in found and x in self.free for x in used):
                found.add(node)
        return found

    def written_by(self, stage: Set[Node]) -> set[Memory]:
        return {x.memory for x in self.dependences.accesses if x.is_write and x.statement in stage}

    def why_serial(self, without_lanes: CNode | None = None) -> Serial:
        """Names a dependence between trips, or else the call that cannot run in lanes."""
        for conflict in (x for x in self.dependences.conflicts if x.is_carried):
            write = conflict.first if conflict.first.is_write else conflict.second
            target = write.array or write.node.operands[0]
            if isinstance(target, CNode) and TAPE.is_on(target):
                return Serial("each trip stores values for the gradient")
            name = target.debug_info.root_name
            where = _in_line(write.node)
            return Serial(f"trips may share what is written{f' to `{name}`' * bool(name)}{where}")
        for carried in self.loop.carried:
            if (name := carried.debug_info.root_name) and is_inexact(carried.type):
                return Serial(f"most of a trip needs the last trip's `{name}`")
        if without_lanes:
            return Serial(f"lanes cannot hold what is computed{_in_line(without_lanes)}")
        return Serial("lanes and threads would gain too little")


def _in_line(node: CNode) -> str:
    at = node.debug_info.source_location
    return f" in line {at.line}" if at else ""


def tests_of(conflicts: Iterable[Conflict]) -> list[Test]:
    return list(dict.fromkeys(x.test for x in conflicts if x.test))


def _is_of_an_int(check: ops.Check) -> bool:
    overflows = ops.add_overflows, ops.subtract_overflows, ops.multiply_overflows
    ok = check.ok
    return (
        isinstance(ok, CNode)
        and ok.prim is ops.invert
        and any(map(ok.operands[0].is_apply, overflows))
    )


def _kept(graph: FuncGraph) -> list[Node]:
    return [x for x in graph.order if x.effect_info.observable or x is graph.output]


def _within(statement: CNode) -> Iterator[CNode]:
    if statement.prim not in (ops.cond, ops.loop):
        return iter([statement])
    inner = (x for graph in statement.subgraphs for region in regions(graph) for x in region.order)
    return iter([statement, *inner])


def _reads_memory(node: CNode) -> bool:
    return isinstance(node.prim, ops.Read | ops.Write)
