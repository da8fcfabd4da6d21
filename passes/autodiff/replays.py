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

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, base_of, has_memory
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import (
    functions,
    is_light,
    item_sources,
    raises,
    regions,
    with_regions,
)
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    ValueNode,
    graphs,
    make_tuple,
    statements,
    tuple_getitem,
)
from anfir.ir.traits import Trait
from anfir.ir.types import Scalar, Tensor, is_tiny
from anfir.ops.attributes import CHECKPOINT
from anfir.ops.elementwise import has_scalar_form
from anfir.ops.matrix_products import matmul_stacks
from anfir.passes.autodiff.activity import Activity
from anfir.passes.editing import inserting_before, substitute
from anfir.passes.wrappers import zeros_as

_LEAST_TRIPS, _LEAST_HEAVY_TRIPS = 8, 4
_THIN = 8  # an extent that makes a matrix product no slower than a pass over memory
_PLAIN = ops.dim, ops.iota, ops.roll, ops.scan_sum, ops.rows_length, tuple_getitem
Homes = Mapping[Memory, Set[FuncGraph | None]]  # the graphs that name each alias class


def replayed_loops(root: FuncGraph, activity: Activity, lasting: Set[Node]) -> dict[CNode, Trip]:
    homes = functools.cache(lambda: _homes(root, activity.aliases))
    loops = (ops.Loop(x) for x in statements(root) if x.prim is ops.loop)
    trips = (Trip(x, activity, lasting, homes) for x in loops if x.body in activity.graphs)
    return {trip.loop.node: trip for trip in trips if trip.can_be_replayed()}


def _homes(root: FuncGraph, aliases: Aliases) -> Homes:
    found: defaultdict[Memory, set[FuncGraph | None]] = defaultdict(set)
    for node in (x for graph in graphs(root) for x in (*graph.parameters, *graph.order)):
        if has_memory(node):
            found[aliases[node]].add(node.func_graph)
    return found


def _is_cheap_to_repeat(node: CNode) -> bool:
    """Whether running it again costs about what storing its result would."""
    prim, effect = node.prim, node.effect_info
    if effect.io or effect.back_mem or isinstance(prim, ops.Applies) or CHECKPOINT.is_present(node):
        return False
    if node.subgraphs or node.is_view or node.has(Trait.ALLOCATES) or prim in _PLAIN:
        return True
    if isinstance(prim, ops.Elementwise):
        return has_scalar_form(node)
    if isinstance(prim, ops.Read | ops.Write | ops.Reduction):
        return True
    if prim in (ops.matmul, matmul_stacks):
        extents = *node.numeric.shape[-2:], node.operands[0].numeric.shape[-1]
        return is_tiny(node.type) or any(isinstance(n, int) and n <= _THIN for n in extents)
    is_small = all(type(x.type) is not Tensor or is_tiny(x.type) for x in (node, *node.operands))
    return is_small and not (effect.memory or effect.load)


def _running(graph: FuncGraph) -> Iterator[CNode]:
    for node in () if raises(graph) else graph.order[:-1]:
        yield node
        for region in node.subgraphs if node.prim in (ops.cond, ops.loop) else ():
            yield from _running(region)


class Trip:
    def __init__(
        self, loop: ops.Loop, activity: Activity, lasting: Set[Node], homes: Callable[[], Homes]
    ) -> None:
        self.loop, self._activity, self._lasting, self._homes = loop, activity, lasting, homes
        self.regions, self._graphs = set(regions(loop.body)), set(graphs(loop.body))
        self._sources: dict[Node, Node] = {x: x for x in loop.carried}  # of the stale values
        self._stale_reads: set[Node] = set()
        self.outer_writes: list[CNode] = []

    def _is_own(self, ref: Node) -> bool:
        base = base_of(ref)
        if base.func_graph not in self._graphs:
            return False
        memory = self._activity.aliases[ref]
        return base.has(Trait.ALLOCATES) or self._homes()[memory] <= self._graphs

    def can_be_replayed(self) -> bool:
        loop, nodes = self.loop, list(_running(self.loop.body))
        least = _LEAST_TRIPS if is_light(loop.body) else _LEAST_HEAVY_TRIPS
        if not loop.runs_to_its_end or ops.constant_or(loop.trip_count, least) < least:
            return False
        if loop.node.func_graph in self._graphs:  # each level of a recursion would run twice
            return False
        called = [x for function in functions(loop.body)[1:] for x in _running(function)]
        return (
            all(type(x.type) is Scalar or is_tiny(x.type) for x in loop.carried)
            and all(map(_is_cheap_to_repeat, (*nodes, *called)))
            and all(map(self._leaves_no_trace, called))
            and self._visit(loop.body)
            and self._passes_on(loop)
        )

    def _leaves_no_trace(self, node: CNode) -> bool:
        if isinstance(node.prim, ops.Write):
            return self._is_own(ops.accessed(node))
        return not self._is_overwritten(node)

    def _passes_on(self, loop: ops.Loop) -> bool:
        """Whether each carried sum stays that sum, and nothing stale gets into another value."""
        for carried, following in zip(loop.carried, loop.next_values, strict=True):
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
            return not any(stale) and all(map(self._visit, node.subgraphs))
        if node.prim is ops.loop:
            inner = ops.Loop(node)
            pairs = zip(inner.carried, inner.initial_values, strict=True)
            sources.update((x, sources[start]) for x, start in pairs if start in sources)
            return (
                inner.trip_count not in sources
                and self._visit(inner.body)
                and self._passes_on(inner)
            )
        if node.prim is tuple_getitem and ops.Item(node).call.prim is not None:
            call, position = ops.Item(node).key
            given = zip(call.subgraphs, item_sources(call, position), strict=True)
            return self._joins(node, [sources.get(x) for side, x in given if not raises(side)])
        if isinstance(node.prim, ops.Write):
            return not any(stale) if self._is_own(ops.accessed(node)) else self._drops(node, stale)
        if self._is_overwritten(node):
            if not isinstance(node.type, Scalar | Tensor) or node.prim is ops.rows_get:
                return False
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

    def _drops(self, write: CNode, stale: Sequence[Node | None]) -> bool:
        """Whether a replay can leave out this write, which is to memory from outside the loop."""
        self.outer_writes.append(write)
        is_outer = base_of(ops.accessed(write)).func_graph not in self.regions
        if not (is_outer and ops.BufferWrite.of(write)):
            return False
        return not any(stale[2:]) and stale[1] in (None, *self._stale_reads)

    def _joins(self, node: Node, sources: Sequence[Node | None]) -> bool:
        """A value that has a cotangent must be one and the same sum, whichever way it comes."""
        if first := next(filter(None, sources), None):
            self._sources[node] = first
        return len(set(sources)) <= 1 or not self._activity.has_cotangent(node)

    def _is_overwritten(self, node: CNode) -> bool:
        if node.subgraphs or not node.effect_info.load or node in self._lasting:
            return False
        written = (x for x in node.operands if has_memory(x) and self._may_change(x, node))
        return not all(map(self._is_own, written))

    def _may_change(self, ref: Node, read: CNode) -> bool:
        """Any other read would be frozen if its memory were never written."""
        return read.prim is not ops.rows_length or self._activity.aliases[ref].written


def put_replay_first(
    body: FuncGraph,
    counter: Node,
    backward: FuncGraph,
    restored: Callable[[Node], Node],
) -> None:
    """Moves what the backward trip needs of the forward `body` to its start, after `counter`."""
    own, writes = regions(body), filter(None, map(ops.BufferWrite.of, with_regions(body.order)))
    leave_out_checks(body, {x.node for x in writes if base_of(x.buffer).func_graph not in own})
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


def leave_out_checks(body: FuncGraph, others: Set[Node] = frozenset()) -> None:
    """For a trip that has run before, and has not failed."""
    for graph in regions(body):
        graph.order = [x for x in graph.order if x.prim is not ops.check and x not in others]
        for cond in filter(None, map(ops.Cond.of, graph.order)):
            if any(map(raises, cond.sides)):
                cond.test = ValueNode(raises(cond.if_false))


def _drop_unused(graph: FuncGraph) -> list[Node]:
    """Gives the outer nodes that are still used. An enclosing loop may have to save each."""
    inside, nodes = set(regions(graph)), list(with_regions(graph.order))
    acting: Iterator[Node] = (
        x
        for x in nodes
        if isinstance(x.prim, ops.Write | ops.Control)
        or x.prim in (None, ops.check, ops.raise_, make_tuple)
    )
    live = reachable(
        acting, lambda x: x.operands if isinstance(x, CNode) and x.func_graph in inside else ()
    )
    for region in inside:
        region.order = [x for x in region.order if x in live]
    used = dict.fromkeys(x for node in nodes if node in live for x in node.operands)
    return [x for x in used if x.func_graph is not None and x.func_graph not in inside]
