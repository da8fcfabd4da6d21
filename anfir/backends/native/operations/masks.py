"""The uses of a mask that no kernel has taken: loops over its true elements."""

from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64, form_of
from anfir.backends.llvm.vectors import each_vector, load_lanes, store_lanes
from anfir.backends.native.arrays import Array, dense_strides
from anfir.backends.native.function import Function
from anfir.backends.native.operations.indexed import each_index, part_at
from anfir.backends.native.operations.table import native
from anfir.ir import CNode, Node
from anfir.ir.types import INT

_AT_ONCE = 64  # bools, whose bits fill a word


def _each_true(f: Function, node: CNode, mask: Node, body: Callable[[list[Val], Val], None]) -> Val:
    """`body(indices, how many came before)`, in C order. Gives their number."""
    code, given = f.code, f.array(mask)
    is_strided, found = given.strides[-1] != 1, code.variable(code.const(0))
    bools = f.array_or(is_strided, lambda: f.dense_copy(node, given), given)

    def row(at: list[Val]) -> None:
        def word(j: Val, present: Val | None) -> None:
            vector = load_lanes(start + j, BIT.times(_AT_ONCE), present)
            bits = code.variable(code.op(I64, f"bitcast {vector} to i64"))
            with code.forever() as done:
                code.jump_if((left := bits.get()) == 0, done)
                k = code.call(I64, "llvm.cttz.i64", left, code.const(True, BIT))
                body([*at, j + k], found.get())
                found.set(found.get() + 1)
                bits.set(left & (left - 1))

        start = part_at(bools, at).data
        each_vector(bools.sizes[-1], _AT_ONCE, word)

    each_index(code, bools.sizes[:-1], row)
    with code.when(is_strided, rare=True):
        code.do("anfir_release", bools.block)
    return found.get()


def _move(target: Array, to: Sequence[Val], source: Array, start: Sequence[Val]) -> None:
    target.address(to).store(source.address(start).load(form_of(source.dtype)))


@native(ops.nonzero)
def _nonzero(f: Function, node: CNode, mask: Node) -> Array:
    count = _each_true(f, node, mask, lambda at, k: None)
    table = f.allocate(node, INT.dtype, [f.code.const(mask.numeric.ndim), count])

    def note(at: list[Val], k: Val) -> None:
        for axis, i in enumerate(at):
            table.address([f.code.const(axis), k]).store(i)

    _each_true(f, node, mask, note)
    return table


@native(ops.compress)
def _compress(f: Function, node: CNode, x: Node, mask: Node, count: Node) -> Array:
    given = f.array(x)
    leading = given.sizes[: -mask.numeric.ndim]
    result = f.allocate(node, given.dtype, [*leading, f.scalar(count)])

    def item(outer: list[Val]) -> None:
        _each_true(f, node, mask, lambda at, k: _move(result, [*outer, k], given, [*outer, *at]))

    each_index(f.code, leading, item)
    return result


@native(ops.expand)
def _expand(f: Function, node: CNode, x: Node, mask: Node, zero: Node) -> Array:
    code, given = f.code, f.array(x)
    result = f.allocate(node, given.dtype, [*given.sizes[:-1], *f.array(mask).sizes])
    size, length = given.dtype.itemsize, dense_strides(code, given.dtype, result.sizes)[1]
    fill = code.const(given.dtype.type(zero.value).item(), form_of(given.dtype).times(8))
    each_vector(length / size, 8, lambda j, some: store_lanes(result.data + j * size, fill, some))

    def item(outer: list[Val]) -> None:
        _each_true(f, node, mask, lambda at, k: _move(result, [*outer, *at], given, [*outer, k]))

    each_index(code, given.sizes[:-1], item)
    return result


@native(ops.store_where)
def _store_where(f: Function, node: CNode, ref: Node, value: Node, mask: Node) -> None:
    target, given = f.array(ref), f.array(value)
    _each_true(f, node, mask, lambda at, k: _move(target, at, given, at))
