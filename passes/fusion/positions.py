"""Lowers `argmax` and `argmin` to two reductions, which fuse with what computes their operand."""

from anfir import ops
from anfir.ir import FuncGraph, Node, TraceGuard, TraceOpt
from anfir.ir.types import is_complex, is_float
from anfir.passes.editing import inserting_before

_EXTREMES: dict[object, ops.Primitive] = {ops.argmax: ops.reduce_max, ops.argmin: ops.reduce_min}


def lower_positions(graph: FuncGraph) -> bool:
    found = [x for x in graph.order if x.prim in _EXTREMES and not is_complex(x.operands[0].type)]
    for node in found:
        x, axes = node.operands[0], (node.operands[1].value,)
        with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
            ops.current_builder().notes = node
            extreme, length = _EXTREMES[node.prim](x, axes), ops.size(x, *axes)
            wins = ops.equal(x, _spread(extreme, axes, x) if extreme.numeric.ndim else extreme)
            wins = ops.bitwise_or(wins, ops.isnan(x)) if is_float(x.type) else wins
            others = tuple(k for k in range(x.numeric.ndim) if k not in axes)
            places = ops.select(wins, _spread(ops.iota(length), others, x), length)
            node.inputs = ops.reduce_min.node, places, ops.constant(axes)
    return bool(found)


def _spread(part: Node, missing: tuple[int, ...], whole: Node) -> Node:
    for axis in missing:
        part = ops.expand_dims(part, axis)
    return ops.broadcast_to(part, *ops.shape(whole)) if missing else part
