"""The test that makes a transform run again, and the results of that run."""

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, PTR
from anfir.backends.native.arrays import Held
from anfir.backends.native.boxing import unboxed
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime import nans
from anfir.backends.native.runtime.memory import OBJECT_WORD
from anfir.ir import CNode, Node


@native(ops.may_hold_nan)
def _may_hold_nan(f: Function, node: CNode, x: Node) -> Val:
    """Looks at all memory from the first element to the last."""
    code, array = f.code, f.array(x)
    start, length, is_empty = array.data, code.const(array.dtype.itemsize), code.const(False, BIT)
    for size, stride in zip(array.sizes, array.strides, strict=True):
        span = (size - 1) * stride
        start, length = start + code.minimum(span, 0), length + code.maximum(span, -span)
        is_empty |= size == 0
    count = code.select(is_empty, 0, length / array.dtype.itemsize)
    return code.call(BIT, nans.NAMES[array.dtype.itemsize], start, count)


@native(ops.retried)
def _retried(f: Function, node: CNode, results: Node, position: Node, type_: Node) -> Held | None:
    f.fail_if(~f.code.call(BIT, "anfir_enter_python", f.context), node)
    items = f.scalar(results).load(PTR, OBJECT_WORD)
    return unboxed(f, node, f.code.call(PTR, "PyList_GetItem", items, f.scalar(position)))
