"""Differentiates a loop that picks one of its terms, as `min` does, by that term alone.

    for j in range(n):                      for j in range(n): ... note the j that last won
        d = distance(x, centres[j])    ->
        if d < best: best = d               best = differentiated_as(best, distance(x, centres[j]))

So the loop needs no tape, and the backward pass makes one trip in place of all.
"""

from anfir import ops
from anfir.analysis.aliases import base_of
from anfir.analysis.structure import is_light, regions, with_regions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceGradFprop,
    TraceGuard,
    ValueNode,
    statements,
    tuple_getitem,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.traits import Trait
from anfir.ir.types import INT, Scalar, Tuple, is_inexact
from anfir.ops.slopes import differentiated_as
from anfir.passes.autodiff.replays import leave_out_checks
from anfir.passes.editing import inserting_before, substitute

_LEAST_TRIPS = 4
_INITIAL, _CONSTANT = -1, -2  # in place of a trip's number


def isolate_winners(root: FuncGraph) -> None:
    for loop in reversed([ops.Loop(x) for x in statements(root) if x.prim is ops.loop]):
        is_long = ops.constant_or(loop.trip_count, _LEAST_TRIPS) >= _LEAST_TRIPS
        if is_long and (terms := _picked_terms(loop)):
            with TraceGuard(TraceGradFprop(loop.node.debug_info)):
                _isolate(loop, terms)


def _choices(node: Node, stale: set[Node]) -> set[Node]:
    if node in stale and isinstance(node, CNode) and node.prim is ops.select:
        return _choices(node.operands[1], stale) | _choices(node.operands[2], stale)
    return {node}


def _stale(loop: ops.Loop) -> set[Node]:
    """The carried values, and the statements that depend on them."""
    found = set[Node](loop.carried)
    for node in loop.body.order[:-1]:
        if any(not found.isdisjoint(inner.operands) for inner in with_regions([node])):
            found.add(node)
    return found


def _picked_terms(loop: ops.Loop) -> dict[int, Node]:
    """For each carried float, the one term that may replace it. Empty unless all are like that."""
    body, terms = loop.body, {}
    floats = {k: x for k, x in enumerate(loop.carried) if is_inexact(x.type)}
    if not all(type(x.type) is Scalar for x in loop.carried) or not all(
        loop.next_values[k].is_apply(ops.select) for k in floats
    ):
        return {}
    stale = _stale(loop)
    for k, carried in floats.items():
        others = {x for x in _choices(loop.next_values[k], stale) if x.func_graph} - {carried}
        if len(others) != 1 or (term := others.pop()) in stale:
            return {}
        terms[k] = term
    for node in body.order[:-1]:
        for write in (x for x in with_regions([node]) if isinstance(x.prim, ops.Write)):
            base = base_of(ops.accessed(write))
            is_own = base.has(Trait.ALLOCATES) and base.func_graph in regions(body)
            if node in stale or not is_own:
                return {}
    return terms if is_light(body) else {}


def _isolate(loop: ops.Loop, terms: dict[int, Node]) -> None:
    node, body, stale = loop.node, loop.body, _stale(loop)
    graph, winners = node.func_graph, dict[int, int]()
    assert graph is not None and isinstance(node.type, Tuple)
    again = {k: _one_trip(loop, term, stale) for k, term in terms.items()}
    results = list(body.results)
    body.order.pop()
    with ops.Builder(body):
        for k in terms:
            winners[k] = len(loop.carried)
            last = body.add_parameter(INT, NodeDebugInfo())
            results.append(_winner(results[1 + k], terms[k], loop.counter, last))
            loop.initial_values = [*loop.initial_values, ValueNode(_INITIAL)]
        body.set_results(results)
    node.type = ops.loop.infer(*node.operands)
    items = [x for x in graph.order if x.prim is tuple_getitem and x.operands[0] is node]
    replaced: dict[Node, Node] = {}
    with inserting_before(graph.order[graph.order.index(node) + 1]):
        builder = ops.current_builder()
        for k, (trip, counter) in again.items():
            winner, unchanged = builder.item(node, winners[k]), FuncGraph(body.debug_info)
            substitute(trip, {counter: winner})
            start = ops.select(ops.equal(winner, _INITIAL), loop.initial_values[k], 0)
            unchanged.set_results([start])
            (twin,) = builder.items(ops.cond(ops.greater_equal(winner, 0), trip, unchanged))
            value = differentiated_as(ops.stop_gradient(builder.item(node, k)), twin)
            replaced |= {x: value for x in items if ops.Item(x).position == k}
    substitute(graph, replaced)


def _winner(node: Node, term: Node, counter: Node, last: Node) -> Node:
    """The same choice among trip numbers."""
    if node is term or not isinstance(node, CNode):
        return counter if node is term else last if node.func_graph else ops.constant(_CONSTANT)
    test, *sides = node.operands
    return ops.select(test, *(_winner(x, term, counter, last) for x in sides))


def _one_trip(loop: ops.Loop, term: Node, stale: set[Node]) -> tuple[FuncGraph, Node]:
    """A branch that gives the term, and the node in it that stands for the counter."""
    body = loop.body
    trip = clone_graphs(regions(body))[body]
    copies = dict[Node, Node](zip(body.order, trip.order, strict=True))
    counter, trip.parameters = trip.parameters[0], []
    leave_out_checks(trip, {trip.output, *(copies[x] for x in body.order if x in stale)})
    trip.set_results([copies.get(term, term)])
    return trip, counter
