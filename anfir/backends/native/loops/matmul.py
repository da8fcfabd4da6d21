"""The call of a matrix product, or of a stack of them."""

from anfir.backends.kernels.planning import product
from anfir.backends.llvm.code import Operand, Val
from anfir.backends.native.arrays import Array
from anfir.backends.native.function import Function
from anfir.backends.native.loops.segments import launch
from anfir.backends.native.runtime import gemm
from anfir.backends.native.runtime.gemm import Frame
from anfir.backends.native.runtime.memory import nothing
from anfir.backends.native.runtime.threads import MAX_CHUNKS, thread_count
from anfir.ir import CNode, Node

_CHUNK_WORK = 1 << 18  # multiplications of float32: a few microseconds


def multiply(f: Function, node: CNode, x: Node, y: Node, *addend: Node) -> Array:
    code, a, copies = f.code, f.array(x), list[Array]()
    size, (*stack, rows, inner) = a.dtype.itemsize, a.sizes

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
    words: dict[int, Operand] = {
        **dict(
            enumerate([rows, columns, inner, group, items, chunks, packer, out.data], Frame.ROWS)
        ),
        **dict(enumerate([a.data, *a.strides[-2:], b.data, *b.strides[-2:]], Frame.A)),
        Frame.ADDEND: 0,
        Frame.ADDEND_STRIDE: 0,
        Frame.STACK_AXES: len(stack),
    }
    for extra in map(f.array, addend):
        extra = with_rows(extra, extra.strides[-1] != size)
        words |= {Frame.ADDEND: extra.data, Frame.ADDEND_STRIDE: extra.strides[0]}
    for k, parts in enumerate(reversed(list(zip(stack, a.strides, b.strides, strict=False)))):
        words.update(enumerate(parts, Frame.STACK + 3 * k))
    frame = code.packed([words[k] for k in range(len(words))])
    launch(f, node, gemm.routine(code, "gemm", size), frame, chunks, work / 2)
    for array in copies:
        if array.block.text != nothing(code).text:
            code.do("anfir_release", array.block)
    return out
