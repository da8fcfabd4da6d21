"""Rough times of statements, in *slots*: a core retires about three simple operations a cycle."""

import math
from collections.abc import Callable, Iterable, Mapping

import attrs

from anfir import ops
from anfir.analysis.structure import raises
from anfir.ir import CNode, FuncGraph, Node, make_tuple, tuple_getitem
from anfir.ir.types import Numeric, Scalar, is_float, is_tiny, static_shape

TYPICAL_TRIPS = 32  # of an inner loop whose count only a run knows
CALL = 2000
KERNEL_START, LANES_START = 60, 100
GATHER, SCATTER, SHUFFLE, ACROSS_LANES = 5, 12, 1, 1.5  # for each lane
DIVISIONS = ops.divide, ops.divide_ints, ops.sqrt
_FREE = make_tuple, tuple_getitem, ops.dim, ops.undefined, ops.empty, ops.as_ref
_DELAYS: dict[object, int] = {ops.add: 7, ops.subtract: 7, ops.multiply: 9, ops.select: 6}


@attrs.frozen
class Machine:
    """What a back end says of itself."""

    lanes: int  # of float64
    runs_in_lanes: Callable[[CNode], bool]
    has_vector_form: Callable[[CNode], bool]  # of a costly function, or else a lane is a call
    calls_python: Callable[[CNode], bool]


def elements(node: Node) -> int:
    return math.prod(static_shape(node.type) or ()) if isinstance(node.type, Numeric) else 1


def _most_elements(node: CNode) -> int:
    is_own = isinstance(node.prim, ops.Elementwise) or node.prim in (ops.get, ops.set_)
    counts = [
        elements(x) for x in ([node] if is_own else [node, *node.operands]) if is_tiny(x.type)
    ]
    inner = static_shape(node.operands[0].type) if node.prim is ops.matmul else None
    return elements(node) * inner[-1] if inner else max(counts, default=1)


def _is_function(node: CNode) -> bool:
    """Of C's math library, or as slow as one."""
    is_elementwise = isinstance(node.prim, ops.Elementwise)
    return is_elementwise and node.is_costly and node.prim not in DIVISIONS and is_float(node.type)


def _each(node: CNode) -> int:
    """Of one operation on a number, or on a vector."""
    if node.prim in _FREE or node.is_view:
        return 0
    if _is_function(node):
        return 130 if node.prim in (ops.power, ops.arctan2) else 55
    return 14 if node.is_costly else 3 if node.prim in (ops.accumulate, ops.rows_append) else 1


def trips(loop: CNode) -> int:
    count = ops.constant_or(ops.Loop(loop).trip_count, TYPICAL_TRIPS)
    return int(count) if ops.Loop(loop).runs_to_its_end else min(int(count), TYPICAL_TRIPS)


def total(
    nodes: Iterable[CNode],
    cost: Callable[[CNode], float],
    share: float,
    known: Mapping[CNode, float] | None = None,
) -> float:
    """Through branches and loops. Each side of a branch counts for `share` of its cost."""
    found = 0.0
    for node in nodes:
        if known and node in known:
            found += known[node]
        elif node.prim in (ops.cond, ops.loop, ops.fused):
            sides = [x for x in node.subgraphs if not raises(x)]
            times = trips(node) if node.prim is ops.loop else share if len(sides) > 1 else 1
            found += 1 + times * sum(1 + total(side.order, cost, share, known) for side in sides)
        else:
            found += cost(node)
    return found


def in_turn(node: CNode) -> float:
    if node.prim is None:
        return CALL
    count = _most_elements(node)
    across = 2 * math.log2(count) * isinstance(node.prim, ops.Reduction)
    return _each(node) * math.ceil(count / 8) + across


def in_lanes(machine: Machine, node: CNode) -> float:
    """For one trip. The caller adds what a gather or a scatter costs beyond this."""
    is_apart = node.is_costly and node.prim not in DIVISIONS and not machine.has_vector_form(node)
    each = _each(node) * _most_elements(node)
    return each * 1.2 if is_apart else each * 1.6 / machine.lanes


def delay(node: CNode) -> float:
    """Until its result can be used."""
    if node.prim is ops.loop:
        loop = ops.Loop(node)
        return trips(node) * recurrence(loop, loop.body.order)
    if node.prim in (ops.cond, ops.fused):
        return max(map(longest_chain, node.subgraphs))
    if not (is_float(node.type) and (type(node.type) is Scalar or is_tiny(node.type))):
        return _each(node)
    return 2.8 * _each(node) if node.is_costly else _DELAYS.get(node.prim, 7 * _each(node))


def _ready(nodes: Iterable[CNode], given: Mapping[Node, float]) -> dict[Node, float]:
    """When each result is ready, counted from `given`, or else from the start."""
    found = dict(given)
    for node in nodes:
        inner = (x for graph in node.subgraphs for step in graph.order for x in step.operands)
        starts = [found[x] for x in (*node.operands, *inner) if x in found]
        if starts or not given:
            found[node] = max(starts, default=0) + delay(node)
    return found


def longest_chain(graph: FuncGraph) -> float:
    return max(_ready(graph.order, {}).values())


def recurrence(loop: ops.Loop, statements: Iterable[CNode]) -> float:
    """The least time of a trip, from the chains between carried values among these statements."""
    ready = _ready(statements, dict.fromkeys(loop.carried, 0)) if loop.carried else {}
    return max((ready.get(x, 0) for x in loop.next_values), default=0)
