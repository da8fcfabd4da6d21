"""Writes the code that brings arrays to the host before it touches them. See `mirrors.py`."""

import functools
import operator
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.cuda import session
from anfir.backends.cuda.mirrors import Use
from anfir.backends.llvm.code import Module, Operand, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, WORD
from anfir.backends.native.arrays import Array
from anfir.backends.native.function import Function
from anfir.backends.native.operations.views import reach
from anfir.backends.native.runtime.memory import Block
from anfir.ir import CNode, Node
from anfir.ir.types import OBJECT, Numeric, Ref, Rows, Scalar, Tensor, Type, is_tiny
from anfir.ops.attributes import PURE
from anfir.ops.effects import CATCHABLE

_IN_STEP, _AHEAD = "mirror_in_step", "mirror_ahead"  # the states of a block


def begin(f: Function, at: CNode, inputs: Sequence[Array]) -> None:
    for name in (_IN_STEP, _AHEAD):
        _define_destructor(f.unit.module, name)
    states = (f.code.pointer(f"@{name}") for name in (_IN_STEP, _AHEAD))
    call_python(f, at, session.begin, [*states, *(x.block for x in inputs)])


def _define_destructor(module: Module, name: str) -> None:
    """`session.current.released.append(block)`, with no Python code that Ctrl-C could stop."""
    code = module.function(name, None, [PTR], private=True)
    state = code.call(I32, "PyGILState_Ensure")
    path = map(code.python_object, (session.current, "released"))
    released = code.call(PTR, "PyObject_GetAttr", *path)
    block = code.call(PTR, "PyLong_FromVoidPtr", *code.parameters)
    code.call(I32, "PyList_Append", released, block)
    for reference in (block, released):
        code.do("Py_DecRef", reference)
    code.do("PyGILState_Release", state)


def call_python(
    f: Function, at: CNode, function: Callable[[bytes], object], words: Sequence[Operand]
) -> Val:
    """Whether it gave True."""
    code = f.code
    f.fail_if(~code.call(BIT, "anfir_enter_python", f.context), at)
    packed = code.call(PTR, "PyBytes_FromStringAndSize", code.packed(words), WORD * len(words))
    f.fail_if(packed == 0, at)
    answer = code.call(PTR, "PyObject_CallOneArg", code.python_object(function), packed)
    for reference in (packed, answer):
        code.do("Py_DecRef", reference)
    f.fail_if(answer == 0, at)
    return answer == code.python_object(True)


def state_of(array: Array) -> Val:
    return array.block.load(PTR, Block.DESTRUCTOR)


def is_ahead(array: Array) -> Val:
    return state_of(array) == array.block.code.pointer(f"@{_AHEAD}")


def _has_mirror(array: Array) -> Val:
    """The block of a `shared_array` has none, and a destructor of another kind."""
    return is_ahead(array) | (state_of(array) == array.block.code.pointer(f"@{_IN_STEP}"))


def bring(f: Function, at: CNode, array: Array, use: Use, indices: Sequence[Val] = ()) -> None:
    """With `indices`, only that element is needed."""
    with f.code.when(_has_mirror(array) if use else is_ahead(array), rare=True):
        how, size = f.code.const(use.value), array.dtype.itemsize
        if indices:
            ends = [start := array.address(indices), start + size]
        else:
            span = reach(array, f.code.words(2))
            ends = [span.load(I64, k) for k in range(2)]
            if use is Use.OVERWRITE:  # what lies in its gaps must be kept
                is_dense = f.code.call(BIT, "anfir_is_dense", *array.layout(), size)
                how = f.code.select(is_dense, how, Use.UPDATE.value)
        call_python(f, at, session.to_host, [array.block, *ends, how])


def written_by(node: CNode) -> list[Node]:
    if node.prim is ops.fused:
        fused = ops.Fused(node)
        given = dict(zip(fused.segment.arguments, fused.arguments, strict=True))
        return [given[ops.accessed(x)] for x in fused.segment.order if x.prim is ops.store]  # type: ignore[index]
    return [ops.accessed(node)] if isinstance(node.prim, ops.Write) else []


def _holds_arrays(type_: Type) -> bool:
    if isinstance(type_, Rows):
        return any(map(_holds_arrays, type_.fields))
    return isinstance(type_, Numeric) and type(type_) is not Scalar


def bring_operands(f: Function, node: CNode) -> None:
    if node.prim in (ops.get, ops.set_):
        ref, is_set = ops.accessed(node), node.prim is ops.set_
        indices = f.scalars(node.operands[1 + is_set :])
        bring(f, node, f.array(ref), Use.OVERWRITE if is_set else Use.READ, indices)
        return
    types = [x.type for x in node.operands]
    has_lists = any(isinstance(x, Rows) and _holds_arrays(x) for x in types)
    is_python = node.prim is ops.python and not PURE.is_on(node)
    if has_lists or is_python or (node.prim in CATCHABLE and OBJECT in types):
        call_python(f, node, session.hand_over, [int(has_lists)])
    arrays = [x for x in node.operands if type(x.type) in (Ref, Tensor) and not is_tiny(x.type)]
    reading = Use.KEEP if node.prim in (ops.python, ops.raise_) else Use.READ
    writing, written = Use.OVERWRITE if node.prim is ops.store else Use.UPDATE, written_by(node)
    for x in sorted(dict.fromkeys(arrays), key=written.__contains__):
        with f.code.when(_needs_elements(f, node)):
            bring(f, node, f.array(x), writing if x in written else reading)


def _needs_elements(f: Function, node: CNode) -> Val:
    """`sum_to` is a view, unless an axis turns out to have been broadcast."""
    if node.prim is not ops.sum_to or is_tiny(node.type):
        return f.code.const(True, BIT)
    pairs = zip(f.array(node.operands[0]).sizes, f.scalars(node.operands[1:]), strict=True)
    return functools.reduce(operator.or_, (a != b for a, b in pairs))
