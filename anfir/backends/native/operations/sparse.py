"""Sparse products and solves, which SciPy computes, and the question that their patterns ask."""

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT
from anfir.backends.native.arrays import Held
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native, through_numpy
from anfir.ir import CNode, Node
from anfir.ops import sparse
from anfir.ops.activity import Activity

through_numpy(sparse.entries_times, sparse.outer_at_entries)


@native(sparse.sparse_product, sparse.sparse_solve)
def _applied(f: Function, node: CNode, *operands: Node) -> Held | None:
    """Time loops call these at each step, and NumPy's error state would cost as much as they do."""
    return call_numpy(f, node, is_direct=True)


@native(Activity)
def _activity(f: Function, node: CNode, x: Node) -> Val:
    assert isinstance(node.prim, Activity)
    return f.code.const(node.prim.answer, BIT)
