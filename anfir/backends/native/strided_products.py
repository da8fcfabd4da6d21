"""Lets a matrix product read a reshaped view where it lies, as a convolution's windows."""

from anfir import ops
from anfir.backends.marks import ROW_AXES
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, clone, graphs, statements
from anfir.ir.types import is_float, is_tiny
from anfir.passes.auto_monad import unthread
from anfir.passes.dead_code import remove_dead_code
from anfir.passes.editing import inserting_before


def with_strided_products(root: FuncGraph) -> FuncGraph:
    """A copy of a finished graph in which they do, or else the graph itself."""
    if not any(map(_operand_as_it_lies, statements(root))):
        return root
    for graph in graphs(root := clone(root)):
        unthread(graph)
    for node in list(statements(root)):
        if found := _operand_as_it_lies(node):
            array, order, split = found
            with inserting_before(node), TraceGuard(TraceOpt(node.debug_info)):
                node.set_input(1, ops.transpose(array, order))
            ROW_AXES.set(node, split)
    remove_dead_code(root)
    return root


def _operand_as_it_lies(node: CNode) -> tuple[Node, tuple[int, ...], int] | None:
    """The array, an order of its axes, and how many of those number the rows."""
    if node.prim not in (ops.matmul, ops.matmul_add) or not is_float(node.type):
        return None
    matrix = node.operands[0]
    is_flipped = matrix.is_apply(ops.transpose)
    matrix = matrix.operands[0] if is_flipped and isinstance(matrix, CNode) else matrix
    if not (isinstance(matrix, CNode) and matrix.prim is ops.reshape) or is_tiny(matrix.type):
        return None
    array, columns = matrix.operands[0], matrix.numeric.shape[1]
    split, count, shape = array.numeric.ndim, 1, array.numeric.shape
    while count != columns and split and isinstance(extent := shape[split - 1], int):
        split, count = split - 1, count * extent
    if count != columns or split in (0, len(shape)) or not _has_gaps(array):
        return None
    axes = tuple(range(len(shape)))
    if is_flipped:
        return array, (*axes[split:], *axes[:split]), len(shape) - split
    return array, axes, split


def _has_gaps(array: Node) -> bool:
    """Whether it is read through a view with gaps or overlaps, which a reshape would copy."""
    has_gaps = False
    while isinstance(array, CNode) and (array.is_view or array.prim is ops.load):
        has_gaps |= array.prim in (ops.windows, ops.slice_)
        array = array.operands[0]
    return has_gaps
