"""Lowers matrix products that are better fused, or that can absorb an addition."""

from anfir import ops
from anfir.ir import CNode, FuncGraph, GraphManager, Node, TraceGuard, TraceOpt
from anfir.ir.types import is_float, is_tiny
from anfir.ops.matrix_products import flipped, matmul_stacks
from anfir.passes.editing import inserting_before
from anfir.passes.fusion.axes import is_fusable, is_large

MAX_LOOPED = 4  # rows or columns of matrices that are too thin for register tiles


def lower_products(graph: FuncGraph, manager: GraphManager) -> bool:
    changed = False
    for node in [x for x in graph.order if x.prim in (ops.matmul, matmul_stacks)]:
        if all(is_tiny(x.type) for x in (node, *node.operands)) or node.numeric.dtype.kind == "b":
            continue
        if _is_thin(node) or not is_float(node.type):
            _as_a_sum(node)
            changed = True
        elif node.prim is ops.matmul:
            changed |= _with_addition(node, manager)
    return changed


def _is_thin(node: CNode) -> bool:
    extents = *node.numeric.shape[-2:], node.operands[0].numeric.shape[-1]
    short = [size for size in extents if isinstance(size, int) and size <= MAX_LOOPED]
    return 1 in short or len(short) > 1


def _as_a_sum(node: CNode) -> None:
    a, b = node.operands
    last = a.numeric.ndim - 1
    with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
        ops.current_builder().notes = node
        *stack, rows, inner = ops.shape(a)
        columns = ops.size(b, last)
        if ops.constant_or(columns) == 1:  # so the sum runs along the rows of `a`
            factors = ops.expand_dims(a, last), ops.expand_dims(flipped(b), last - 1)
            sizes, axis = (*stack, rows, columns, inner), last + 1
        else:
            factors = ops.expand_dims(a, last + 1), ops.expand_dims(b, last - 1)
            sizes, axis = (*stack, rows, inner, columns), last
        product = ops.multiply(*(ops.broadcast_to(factor, *sizes) for factor in factors))
        if ops.constant_or(inner) == 1:
            node.inputs = ops.squeeze.node, product, ops.constant(axis)
        else:
            node.inputs = ops.reduce_sum.node, product, ops.constant((axis,))


def _with_addition(node: CNode, manager: GraphManager) -> bool:
    """Fold an addition into the product if it would otherwise take its own pass over memory."""
    users = manager.users(node)
    if len(manager.uses(node)) != 1 or users[0].prim is not ops.add:
        return False
    (total,) = users
    other: Node = total.operands[total.operands[0] is node]
    is_fused_anyway = any(map(is_fusable, manager.users(total))) or (
        isinstance(other, CNode) and is_fusable(other)
    )
    if is_fused_anyway or not is_large(other) or total.func_graph is not node.func_graph:
        return False
    assert node.func_graph is not None
    total.inputs = ops.matmul_add.node, *node.operands, other
    total.add_fused_debug_infos([node, total])
    node.inputs = ()
    node.func_graph.order.remove(node)
    return True
