"""Scans that stop at the first element which decides the answer."""

import functools

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, F64, I32, PTR
from anfir.backends.native.arrays import Held
from anfir.backends.native.function import Function
from anfir.backends.native.loops.segments import run_segment
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime import truths
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, has_few_elements
from anfir.ops.interpolation import is_ordered


def _is_any_or_all(node: CNode) -> bool:
    """Of bools that lie in memory. Those that a segment computes cost more than looking at them."""
    segment = ops.Fused(node).segment
    if len(segment.arguments) != 1 or [x.type for x in segment.results] != [BOOL]:
        return False
    (mask,), (answer,) = segment.arguments, segment.results
    is_extreme = isinstance(answer, CNode) and answer.prim in (ops.reduce_max, ops.reduce_min)
    return is_extreme and answer.operands[0] is mask and not has_few_elements(mask.type)  # type: ignore[attr-defined]


@native(ops.fused, when=_is_any_or_all)
def _any_or_all(f: Function, node: CNode, segment: Node, mask: Node) -> list[Held]:
    code, array = f.code, f.array(mask)
    count = functools.reduce(Val.__mul__, array.sizes)

    def search() -> Val:
        if segment.value.results[0].prim is ops.reduce_max:
            return code.call(BIT, truths.NAME, array.data, count)
        return code.call(PTR, "memchr", array.data, code.const(0, I32), count) == 0

    if f.is_dense(mask):
        return [search()]
    is_dense = code.call(BIT, "anfir_is_dense", *array.layout(), 1)
    return [f.either(BOOL, is_dense, search, lambda: run_segment(f, node)[0])]


def _serves_a_loop(f: Function, node: CNode) -> bool:
    """Whether a later loop uses the result, as it does if the node was hoisted out of it."""
    assert node.func_graph is not None
    derived = {node}
    for later in node.func_graph.order:
        captured = (x for graph in later.subgraphs for x in f.unit.free[graph])
        if not derived.isdisjoint((*later.operands, *captured)):
            if later.prim is ops.loop:
                return True
            derived.add(later)
    return False


@native(is_ordered)
def _is_ordered(f: Function, node: CNode, table: Node, most: Node) -> Val:
    code, array = f.code, f.array(table)
    (length,) = array.sizes
    answer = code.variable(code.const(False, BIT))
    with code.when(code.const(_serves_a_loop(f, node), BIT) | (length <= f.scalar(most))) as done:
        with code.count(1, length) as i:
            before, after = (array.address([k]).load(F64) for k in (i - 1, i))
            code.jump_if(~(before <= after), done)
        answer.set(True)
    return answer.get()
