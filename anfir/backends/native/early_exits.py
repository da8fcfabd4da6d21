"""`any` and `all` that stop at the first element which decides the answer."""

import functools

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I32, PTR
from anfir.backends.native.arrays import Held
from anfir.backends.native.function import Function
from anfir.backends.native.loops.segments import run_segment
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime import truths
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, has_few_elements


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
