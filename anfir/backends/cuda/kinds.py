"""Which calls a device can run, and which need no elements at all."""

import enum
from collections.abc import Iterator

from anfir import ops
from anfir.backends.native.control import is_for_gemm
from anfir.ir import CNode
from anfir.ir.types import (
    Ref,
    Scalar,
    Tensor,
    Tuple,
    has_few_elements,
    is_complex,
    is_float,
    is_tiny,
)
from anfir.ops.matrix_products import matmul_stacks
from anfir.passes.fusion.axes import is_loopless


class Kind(enum.Enum):
    HOST = "runs on the host"  # the default, which is right for any primitive
    DESCRIBES = "touches elements only to copy or fill a new buffer"
    SEGMENT = "a fused kernel"
    PRODUCT = "a product by cuBLAS"
    GATHER = "a gather"
    SCATTER_ADD = "a scatter-add"
    SCAN = "a scan"
    NAN_SEARCH = "a search for NaN"


_NEED_NO_ELEMENTS = {
    *(ops.cond, ops.loop, ops.publish, ops.undefined, ops.empty),
    *(ops.can_reshape, ops.is_contiguous, ops.stride_code, ops.overlaps, ops.rereads),
    *(ops.rows_new, ops.rows_length, ops.rows_get, ops.rows_set, ops.rows_append, ops.rows_pop),
    *(ops.rows_move, ops.zeros_like),
}


def kind_of(node: CNode) -> Kind:
    prim = node.prim
    if prim in _NEED_NO_ELEMENTS or not isinstance(prim, ops.Primitive) or is_loopless(node):
        return Kind.DESCRIBES
    if prim is ops.fused:
        return Kind.SEGMENT
    if prim is ops.may_hold_nan:
        (x,) = node.operands
        return Kind.NAN_SEARCH if is_float(x.type) and not is_tiny(x.type) else Kind.HOST
    if prim in (ops.matmul, ops.matmul_add, matmul_stacks):
        return Kind.PRODUCT if is_for_gemm(node) else Kind.HOST
    if prim is ops.scatter_add:
        return Kind.HOST if is_complex(node.operands[1].type) else Kind.SCATTER_ADD
    if is_tiny(node.type) or type(node.type) is Scalar:
        return Kind.HOST
    if prim is ops.gather or isinstance(prim, ops.Scan):
        return Kind.GATHER if prim is ops.gather else Kind.SCAN
    is_copy_or_view = isinstance(prim, ops.View | ops.Holds) or prim is ops.load
    return Kind.DESCRIBES if is_copy_or_view and prim is not ops.sum_to else Kind.HOST


def placement_notes(node: CNode) -> Iterator[str]:
    """For `explain`: where a call runs, and what it may move."""
    kind = kind_of(node)
    if kind is Kind.HOST:
        arrays = (x.type for x in node.operands if type(x.type) in (Ref, Tensor))
        if moved := ", ".join(str(x) for x in arrays if not has_few_elements(x)):
            yield f"`{node.prim}` runs on the host, and fetches what it needs of {moved}"
    elif kind is not Kind.DESCRIBES:
        yield f"{kind.value} on the GPU, if it is large or its operands are there"
        types = node.type.items if isinstance(node.type, Tuple) else [node.type]
        if small := ", ".join(str(x) for x in types if type(x) is Scalar or is_tiny(x)):
            yield f"the host waits for the GPU, to fetch {small}"
