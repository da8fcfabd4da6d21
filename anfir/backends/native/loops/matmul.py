"""The call of a matrix product, or of a stack of them."""

import numpy as np

from anfir import ops
from anfir.backends.kernels.planning import product
from anfir.backends.llvm.code import Operand, Val
from anfir.backends.llvm.forms import BIT, I64, form_of
from anfir.backends.marks import ROW_AXES
from anfir.backends.native.arrays import Array
from anfir.backends.native.function import Function
from anfir.backends.native.loops.segments import launch
from anfir.backends.native.operations.indexed import each_index
from anfir.backends.native.runtime import gemm
from anfir.backends.native.runtime.gemm import Frame
from anfir.backends.native.runtime.memory import nothing
from anfir.backends.native.runtime.threads import MAX_CHUNKS, thread_count
from anfir.ir import CNode, Node

_CHUNK_WORK = 1 << 18  # multiplications of float32: a few microseconds
_LEAST_INNER = 32  # for which mirroring an element costs less than computing it
_STRIP = 16


def multiply(f: Function, node: CNode, x: Node, y: Node, *addend: Node) -> Array:
    code, a, copies = f.code, f.array(x), list[Array]()
    size, (*stack, rows, inner), a_strides = a.dtype.itemsize, a.sizes, a.strides[-2:]
    if split := ROW_AXES.of(node):
        copies += [_offsets(f, node, a, part) for part in (slice(split), slice(split, None))]
        stack, (rows, inner), a_strides = (
            [],
            (x.sizes[0] for x in copies),
            tuple(x.data for x in copies),
        )

    def with_rows(array: Array, is_needed: Val) -> Array:
        uncounted = array._replace(block=nothing(code))
        copies.append(f.array_or(is_needed, lambda: f.dense_copy(node, array), uncounted))
        return copies[-1]

    b = f.array(y)
    b = with_rows(b, (b.strides[-1] != size) & (b.strides[-2] != size))
    columns, is_as_it_lies = b.sizes[-1], b.strides[-1] == size
    out = f.allocate(node, a.dtype, (*stack, rows, columns))
    height, width = gemm.tile(size)
    panels = product([*stack, code.units(columns, width)], code.const(1))
    group = code.select(panels < 8, 8 * height, 32 * height)
    items = panels * code.units(rows, group)
    work = product(out.sizes, inner * size) / 4
    chunks = code.minimum(
        code.minimum(items, work / _CHUNK_WORK), min(8 * thread_count(), MAX_CHUNKS)
    )
    chunks = code.maximum(code.select(chunks > 2, chunks / 2 * 2, chunks), 1)
    packers = (gemm.routine(code, kind, size) for kind in ("pack_rows", "pack_columns"))
    if is_as_it_lies.constant is None:
        packer = code.select(is_as_it_lies, *packers)
    else:
        packer = gemm.routine(code, "pack_rows" if is_as_it_lies.constant else "pack_columns", size)
    is_symmetric = code.const(False, BIT)
    if not (split or stack or addend) and _source(x) is _source(y):
        is_flipped = (a.strides[0] == b.strides[1]) & (a.strides[1] == b.strides[0])
        is_symmetric = is_flipped & (a.data == b.data) & (rows == columns) & (inner >= _LEAST_INNER)
    words: dict[int, Operand] = {
        **dict(
            enumerate([rows, columns, inner, group, items, chunks, packer, out.data], Frame.ROWS)
        ),
        **dict(enumerate([a.data, *a_strides, b.data, *b.strides[-2:]], Frame.A)),
        Frame.ADDEND: 0,
        Frame.ADDEND_STRIDE: 0,
        Frame.IS_SYMMETRIC: is_symmetric.to(I64),
        Frame.STACK_AXES: len(stack),
    }
    for extra in map(f.array, addend):
        extra = with_rows(extra, extra.strides[-1] != size)
        words |= {Frame.ADDEND: extra.data, Frame.ADDEND_STRIDE: extra.strides[0]}
    for k, parts in enumerate(reversed(list(zip(stack, a.strides, b.strides, strict=False)))):
        words.update(enumerate(parts, Frame.STACK + 3 * k))
    frame = code.packed([words[k] for k in range(len(words))])
    routine = gemm.routine(code, "gemm_tables" if split else "gemm", size)
    launch(f, node, routine, frame, chunks, work / 2)
    if is_symmetric.constant is None:
        with code.when(is_symmetric):
            _mirror(out)
    for array in copies:
        if array.block.text != nothing(code).text:
            code.do("anfir_release", array.block)
    return out


def _source(array: Node) -> Node:
    while isinstance(array, CNode) and (array.is_view or array.prim in (ops.load, ops.new)):
        array = array.operands[0]
    return array


def _mirror(square: Array) -> None:
    """Copies the upper triangle to the lower, in strips whose lines stay in the cache."""
    code, count = square.data.code, square.sizes[0]
    with code.count(0, count, _STRIP) as left, code.count(left, count) as i:
        with code.count(left, code.minimum(left + _STRIP, i)) as j:
            square.address([i, j]).store(square.address([j, i]).load(form_of(square.dtype)))


def _offsets(f: Function, node: CNode, array: Array, axes: slice) -> Array:
    """Of the elements along these axes, in C order."""
    code, sizes, strides = f.code, array.sizes[axes], array.strides[axes]
    table = f.allocate(node, np.dtype(np.int64), [product(sizes, code.const(1))])
    count = code.variable(code.const(0))

    def add(at: list[Val]) -> None:
        table.data.store(sum(map(Val.__mul__, at, strides), code.const(0)), count.get())
        count.set(count.get() + 1)

    each_index(code, sizes, add)
    return table
