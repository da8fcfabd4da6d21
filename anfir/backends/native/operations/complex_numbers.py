"""Complex values are only moved. A single one is a vector of two lanes."""

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.vectors import joined, shuffled
from anfir.backends.native.arrays import Array, Held, shape_of
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.ir import CNode, Node
from anfir.ir.types import Scalar, is_tiny, part_dtype


def _part_of(array: Array, position: int) -> Array:
    dtype = part_dtype(array.dtype)
    return array._replace(dtype=dtype, data=array.data + position * dtype.itemsize)


@native(ops.real, ops.imag)
def _part(f: Function, node: CNode, z: Node) -> Held:
    held, position = f.held(z), int(node.prim is ops.imag)
    return held.lane(position) if isinstance(held, Val) else _part_of(held, position)


@native(ops.make_complex)
def _make_complex(f: Function, node: CNode, *parts: Node) -> Held:
    if type(node.type) is Scalar:
        return joined(f.scalars(parts))
    if all(is_tiny(part.type) for part in parts) and len({shape_of(x.type) for x in parts}) == 1:
        both = joined(f.scalars(parts))
        count = both.form.lanes // 2
        lanes = [k + half for k in range(count) for half in (0, count)]
        return f.on_heap(node, shuffled(both, lanes), node.type)
    sizes = next(f.array(part).sizes for part in parts if part.numeric.ndim)
    result = f.allocate(node, node.numeric.dtype, sizes)
    for position, part in enumerate(parts):
        target = _part_of(result, position)
        if part.numeric.ndim:
            f.copy_into(target, f.array(part))
        else:
            cell, still = f.code.packed([f.scalar(part)]), (f.code.const(0),) * len(sizes)
            f.copy_into(target, target._replace(data=cell, strides=still))
    return result
