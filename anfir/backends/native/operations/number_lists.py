"""Reads a caller's list of numbers in place, many times faster than `np.fromiter` does."""

import numpy as np

from anfir import ops
from anfir.backends.llvm.forms import BIT, F64, I32, I64, PTR
from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.host import LENGTH, LIST_ITEMS, SCALAR_VALUE
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import OBJECT_WORD
from anfir.backends.native.runtime.ndarrays import NDArray
from anfir.ir import CNode, Node
from anfir.ir.constants import as_in_text
from anfir.ir.types import FLOAT, INT, OBJECT, Tensor
from anfir.ops import layouts


def _is_fromiter(node: CNode) -> bool:
    layout, _, *leaves = node.operands
    if not (isinstance(layout.value, layouts.Invoke) and isinstance(node.type, Tensor)):
        return False
    parts = layout.value.parts
    function, *rest = parts.items if isinstance(parts, layouts.Tuple) else [parts]
    if not (isinstance(function, layouts.Constant) and function.value is np.fromiter):
        return False
    dtype = node.type.dtype
    wanted = layouts.Tuple([layouts.LEAF, layouts.Constant(dtype)]).as_tuple(), ("dict", ())
    is_plain = [x.type for x in leaves] == [OBJECT] and tuple(map(as_in_text, rest)) == wanted
    return is_plain and dtype in (FLOAT.dtype, INT.dtype)


@native(ops.python, when=_is_fromiter)
def _numbers(f: Function, node: CNode, layout: Node, type_: Node, given: Node) -> Held:
    """The guards saw only numbers, but another thread may have changed the list since."""
    code, dtype = f.code, node.numeric.dtype
    f.fail_if(~code.call(BIT, "anfir_enter_python", f.context), node)
    found = f.scalar(given).load(PTR, OBJECT_WORD)
    is_list = found.load(PTR, NDArray.TYPE) == code.python_object(list)
    length = code.variable(code.const(0))
    with code.when(is_list):
        length.set(found.load(I64, LENGTH))
    result, is_read = f.allocate(node, dtype, [length.get()]), code.variable(is_list)
    done, overflow = code.label(), code.words(1)
    with code.count(0, length.get()) as k:
        item = found.load(PTR, LIST_ITEMS).load(PTR, k)
        kind = item.load(PTR, NDArray.TYPE)
        classes = (float, np.float64) if dtype == FLOAT.dtype else (int, int)
        first, second = (kind == code.python_object(cls) for cls in classes)
        is_read.set(first | second)
        code.jump_if(~is_read.get(), done, rare=True)
        if dtype == FLOAT.dtype:
            result.address([k]).store(item.load(F64, SCALAR_VALUE))
        else:
            result.address([k]).store(
                code.call(I64, "PyLong_AsLongLongAndOverflow", item, overflow)
            )
            is_read.set(overflow.load(I32) == 0)
            code.jump_if(~is_read.get(), done, rare=True)
    code.begin(done)

    def by_numpy() -> Array:
        code.do("anfir_release", result.block)
        array = call_numpy(f, node)
        assert isinstance(array, Array)
        return array

    return f.array_or(~is_read.get(), by_numpy, result)
