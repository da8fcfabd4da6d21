"""Reverses a loop of independent trips with no tape: each backward trip first replays its own.

Note [Replayed trips]
---------------------
    forward                             backward
    for i in range(n):                  for i in range(n):
        total += f(p, x[i])                 f(p, x[i]) again, with tapes that last for one trip
                                            the reverse of f, from the cotangent of `total`
                                            dp += ...; accumulate(dx, ..., i)

Neither loop then has a tape that ties its trips together, so both can use lanes and threads
(Note [Trips]), and the gradient needs no memory for each trip.

A replay lacks what the earlier trips carried, and what has been overwritten since. Such values are
*stale*. A loop is replayed only if it merely adds to them, since the rule for a sum needs neither
term. The replay leaves out the checks, which have passed, and the writes to outer memory.
"""

from collections.abc import Callable, Collection, Iterator, Sequence, Set

from anfir import ops
from anfir.analysis.aliases import Memory, base_of, has_memory
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import is_light, item_sources, raises, regions, with_regions
from anfir.ir import CNode, FuncGraph, Node, ValueNode, make_tuple, tuple_getitem
from anfir.ir.traits import Trait
from anfir.ir.types import Scalar, is_tiny
from anfir.ops.attributes import FROZEN
from anfir.passes.autodiff.activity import Activity
from anfir.passes.editing import inserting_before, substitute
from anfir.passes.wrappers import zeros_as

_LEAST_TRIPS = 8


def is_made_in(ref: Node, trip: Collection[FuncGraph]) -> bool:
    """Whether it is the trip's own memory. An array that the trip takes from a list is not."""
    base = base_of(ref)
    return base.has(Trait.ALLOCATES) and base.func_graph in trip


def replayed_loops(
    root: FuncGraph, functions: Sequence[FuncGraph], activity: Activity
) -> set[CNode]:
    found: set[CNode] = set()

    def written_by(statement: CNode) -> Iterator[Memory | None]:
        for node in with_regions([statement]):
            yield from activity.aliases.written_by(node)
            yield from [None] if node.prim is None and node.effect_info.memory else []

    def visit(graph: FuncGraph, later: Set[Memory | None]) -> None:
        """`later` is what may be written between the graph's end and its reverse. None is all."""
        later = set(later)
        for node in reversed(graph.order):
            later.update(written_by(node) if node.effect_info.memory else ())
            if node.prim is ops.loop and ops.Loop(node).body in activity.graphs:
                trip = _Trip(ops.Loop(node), activity, later)
                if trip.can_be_replayed():
                    found.add(node)
                    visit(trip.loop.body, later - trip.own_memory)
                    continue
            for region in node.subgraphs if node.prim in (ops.cond, ops.loop) else ():
                visit(region, later)

    for function in functions:
        visit(function, set() if function is root else {None})
    return found


class _Trip:
    def __init__(self, loop: ops.Loop, activity: Activity, later: Set[Memory | None]) -> None:
        self.loop, self._activity, self._later = loop, activity, later
        self._regions = set(regions(loop.body))
        self._sources: dict[Node, Node] = {x: x for x in loop.carried}  # of the stale values
        self._stale_reads: set[Node] = set()

    @property
    def own_memory(self) -> set[Memory]:
        refs = [
            x for node in with_regions(self.loop.body.order) for x in node.operands if has_memory(x)
        ]
        aliases = self._activity.aliases
        return {aliases[x] for x in refs} - {aliases[x] for x in refs if self._is_outer(x)}

    def _is_outer(self, ref: Node) -> bool:
        return not is_made_in(ref, self._regions)

    def can_be_replayed(self) -> bool:
        loop = self.loop
        if (
            not loop.runs_to_its_end
            or ops.constant_or(loop.trip_count, _LEAST_TRIPS) < _LEAST_TRIPS
        ):
            return False
        return is_light(loop.body) and self._visit(loop.body) and self._passes_on(loop)

    def _passes_on(self, loop: ops.Loop) -> bool:
        """Whether each carried sum stays that sum, and nothing stale gets into another value."""
        for carried, following in zip(loop.carried, loop.next_values, strict=True):
            if not (type(carried.type) is Scalar or is_tiny(carried.type)):
                return False
            matters = self._activity.has_cotangent(carried) or carried not in self._sources
            if matters and self._sources.get(following) is not self._sources.get(carried):
                return False
        return loop.continues not in self._sources

    def _visit(self, graph: FuncGraph) -> bool:
        return raises(graph) or all(map(self._accepts, graph.order[:-1]))

    def _accepts(self, node: CNode) -> bool:
        sources = self._sources
        stale = [sources.get(x) for x in node.operands]
        if node.prim is ops.cond:
            has_refs = any(map(has_memory, ops.Cond(node).if_true.results))
            return not (any(stale) or has_refs) and all(map(self._visit, node.subgraphs))
        if node.prim is ops.loop:
            inner = ops.Loop(node)
            pairs = zip(inner.carried, inner.initial_values, strict=True)
            sources.update((x, sources[start]) for x, start in pairs if start in sources)
            return (
                inner.trip_count not in sources
                and self._visit(inner.body)
                and self._passes_on(inner)
            )
        if node.prim is tuple_getitem:
            call, position = ops.Item(node).key
            given = zip(call.subgraphs, item_sources(call, position), strict=True)
            return self._joins(node, [sources.get(x) for side, x in given if not raises(side)])
        if write := ops.BufferWrite.of(node):
            is_dropped = self._is_outer(write.buffer) and stale[1] in (None, *self._stale_reads)
            return not any(stale[2:]) and (is_dropped or not stale[1])
        if isinstance(node.prim, ops.Read) and self._is_overwritten(node):
            self._stale_reads.add(sources.setdefault(node, node))
            return not any(stale)
        if not any(stale) or node.prim is ops.check:
            return True
        if not self._activity.has_cotangent(node):
            return isinstance(node.prim, ops.Elementwise) and self._joins(node, stale)
        if node.prim is ops.select:
            return not stale[0] and self._joins(node, stale[1:])
        is_sum = (node.prim is ops.add and not all(stale)) or (
            node.prim is ops.subtract and not stale[1]
        )
        term = node.operands[not stale[0]]
        return is_sum and term.type == node.type and self._joins(node, [sources[term]])

    def _joins(self, node: Node, sources: Sequence[Node | None]) -> bool:
        """A value that has a cotangent must be one and the same sum, whichever way it comes."""
        if first := next(filter(None, sources), None):
            self._sources[node] = first
        return len(set(sources)) <= 1 or not self._activity.has_cotangent(node)

    def _is_overwritten(self, read: CNode) -> bool:
        if FROZEN.is_on(read) or not self._is_outer(ref := ops.accessed(read)):
            return False
        memory = self._activity.aliases[ref]
        return memory.collects or memory in self._later or (memory.written and None in self._later)


def put_replay_first(
    body: FuncGraph, counter: Node, backward: FuncGraph, restored: Callable[[Node], Node]
) -> None:
    """Moves what the backward trip needs of the forward `body` to its start, after `counter`."""
    own = regions(body)
    for graph in own:
        graph.order = [x for x in graph.order if not _is_left_out(x, own)]
        for cond in filter(None, map(ops.Cond.of, graph.order)):
            if any(map(raises, cond.sides)):
                cond.test = ValueNode(raises(cond.if_false))
    head = backward.order.index(counter) + 1 if counter in backward.order else 0
    for node in body.order[:-1]:
        node.func_graph = backward
    backward.order[head:head] = body.order[:-1]
    with inserting_before(backward.order[0]):
        blanks: dict[Node, Node] = {x: zeros_as(x) for x in body.parameters[1:]}
    substitute(backward, {body.parameters[0]: counter, **blanks})
    body.order = []
    body.set_results([])
    outer = _drop_unused(backward)
    substitute(backward, {x: new for x in outer if (new := restored(x)) is not x})


def _is_left_out(node: CNode, own: Sequence[FuncGraph]) -> bool:
    write = ops.BufferWrite.of(node)
    return node.prim is ops.check or bool(write and not is_made_in(write.buffer, own))


def _drop_unused(graph: FuncGraph) -> list[Node]:
    """Gives the outer nodes that are still used. An enclosing loop may have to save each."""
    inside, nodes = set(regions(graph)), list(with_regions(graph.order))
    acting: Iterator[Node] = (
        x
        for x in nodes
        if isinstance(x.prim, ops.Write | ops.Control)
        or x.prim in (ops.check, ops.raise_, make_tuple)
    )
    live = reachable(
        acting, lambda x: x.operands if isinstance(x, CNode) and x.func_graph in inside else ()
    )
    for region in inside:
        region.order = [x for x in region.order if x in live]
    used = dict.fromkeys(x for node in nodes if node in live for x in node.operands)
    return [x for x in used if x.func_graph is not None and x.func_graph not in inside]
