"""The test of a table's order, which is skipped where it would cost more than the lookups."""

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, F64
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.ir import CNode, Node
from anfir.ops.interpolation import is_ordered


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
