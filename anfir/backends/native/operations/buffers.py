"""Making buffers, reading and writing their elements, and checks."""

import functools
import math
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.structure import is_lazy_zeros
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import form_of
from anfir.backends.llvm.jit import vector_bits
from anfir.backends.llvm.vectors import each_vector, store_lanes
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held, scatter
from anfir.backends.native.function import Function
from anfir.backends.native.lifetimes import borrows
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import HEADER, Context, nothing
from anfir.ir import CNode, Node
from anfir.ir.types import Numeric, has_few_elements, is_tiny, part_dtype


def new_buffer(f: Function, node: CNode, sizes: Sequence[Val]) -> Array:
    if node in f.unit.storage.on_stack:
        return f.on_stack(node.type, lasts=True)
    return f.allocate(node, node.numeric.dtype, sizes)


def filled(f: Function, buffer: Array, x: Node) -> Array:
    if not is_tiny(x.type):
        return f.copy_into(buffer, f.array(x))
    scatter(buffer, arrays.shape_of(x.type), f.scalar(x))
    return buffer


@native(ops.new, ops.load, ops.as_ref)
def _copy_unless_planned(f: Function, node: CNode, x: Node) -> Array:
    if borrows(node) and node not in f.unit.storage.on_stack:
        return f.array(x)
    sizes = [*map(f.code.const, arrays.shape_of(x.type))] if is_tiny(x.type) else f.array(x).sizes
    return filled(f, new_buffer(f, node, sizes), x)


@native(ops.new, when=is_lazy_zeros)
def _zeros(f: Function, node: CNode, x: Node) -> Array:
    buffer = new_buffer(f, node, f.array(x).sizes)
    f.unit.placement.fill(f, buffer, 0, functools.partial(_fill, f, node, buffer, None))
    return buffer


@native(ops.empty)
def _empty(f: Function, node: CNode, dtype: Node, *sizes: Node) -> Array:
    return new_buffer(f, node, f.scalars(sizes))


@native(ops.zeros_like)
def _zeros_like(f: Function, node: CNode, x: Node, zero: Node | None = None) -> Array:
    buffer = new_buffer(f, node, f.array(x).sizes)
    on_host = functools.partial(_fill, f, node, buffer, zero)
    f.unit.placement.fill(f, buffer, zero.value if zero else 0, on_host)
    return _laid_out_like(f, buffer, x)


def _fill(f: Function, node: CNode, buffer: Array, zero: Node | None) -> None:
    length = arrays.dense_strides(f.code, buffer.dtype, buffer.sizes)[1]
    part = form_of(part_dtype(buffer.dtype))
    size = part.bits // 8
    if zero is None and has_few_elements(node.type):
        f.code.clear(buffer.data, length)
    elif zero is None:
        f.code.do("anfir_clear", buffer.data, length)
    elif has_few_elements(node.type):  # a load would have to wait for a store under a mask
        count = math.prod(arrays.shape_of(node.type)) * buffer.dtype.itemsize // size
        buffer.data.store(f.code.const(zero.value, part.times(count)))
    else:
        lanes = vector_bits() // part.bits
        fill = f.code.const(zero.value, part.times(lanes))
        each_vector(
            length / size, lanes, lambda j, mask: store_lanes(buffer.data + j * size, fill, mask)
        )


@native(ops.new_like)
def _new_like(f: Function, node: CNode, x: Node, model: Node) -> Array:
    return filled(f, _laid_out_like(f, new_buffer(f, node, f.array(model).sizes), model), x)


def _laid_out_like(f: Function, array: Array, like: Node) -> Array:
    code, model = f.code, f.array(like)
    if f.unit.storage.is_dense(like):
        return array
    steps = [code.select(stride < 0, -stride, stride) for stride in model.strides]
    # An axis that repeats one element has no place in the order; outermost suits the loops.
    steps = [code.select(step == 0, 2**62, step) for step in steps]
    strides = []
    for k, mine in enumerate(steps):
        stride = code.const(model.dtype.itemsize)
        for other, (step, size) in enumerate(zip(steps, model.sizes, strict=True)):
            if other != k:
                stride *= code.select(step <= mine if other > k else step < mine, size, 1)
        is_backwards = model.strides[k] < 0
        strides.append(code.select(is_backwards, -stride, stride))
        array = array._replace(
            data=array.data + code.select(is_backwards, (model.sizes[k] - 1) * stride, 0)
        )
    return array._replace(strides=tuple(strides))


@native(ops.get)
def _get(f: Function, node: CNode, ref: Node, *indices: Node) -> Val:
    return f.array(ref).address(f.scalars(indices)).load(form_of(node.numeric.dtype))


@native(ops.set_)
def _set(f: Function, node: CNode, ref: Node, value: Node, *indices: Node) -> None:
    f.array(ref).address(f.scalars(indices)).store(f.scalar(value))


@native(ops.undefined)
def _undefined(f: Function, node: CNode, type_: Node) -> Held:
    block = nothing(f.code)
    if not isinstance(node.type, Numeric):
        return block
    zeros = (f.code.const(0),) * node.type.ndim
    return Array(node.type.dtype, block, block + HEADER, zeros, zeros)


@native(ops.check)
def _check(f: Function, node: CNode, ok: Node, error: Node, message: Node, *details: Node) -> None:
    with f.code.when(~f.scalar(ok), rare=True):
        for k, detail in enumerate(f.scalars(details[: Context.DETAILS_SIZE])):
            f.context.store(detail, Context.DETAILS + k)
        f.fail(node)
