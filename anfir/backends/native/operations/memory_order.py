"""Stride codes, and buffers in the order that one gives."""

import functools
import operator
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I64
from anfir.backends.native.arrays import Array, retained
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.operations.buffers import filled, new_buffer
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import HEADER, IMMORTAL, Block, nothing
from anfir.ir import CNode, Node
from anfir.ir.memory_order import GAPS, RANK_BITS
from anfir.ir.types import INT, is_tiny
from anfir.ops.attributes import REUSE


def _dense_strides(array: Array, ranks: Sequence[Val]) -> tuple[Val, ...]:
    """Axes of equal rank lie in C order."""
    code, strides = array.data.code, []
    for axis, mine in enumerate(ranks):
        stride = code.const(array.dtype.itemsize)
        for other, (rank, size) in enumerate(zip(ranks, array.sizes, strict=True)):
            if other != axis:
                stride *= code.select(rank <= mine if other > axis else rank < mine, size, 1)
        strides.append(stride)
    return tuple(strides)


def _has_strides(array: Array, wanted: Sequence[Val]) -> Val:
    each = zip(array.sizes, array.strides, wanted, strict=True)
    return functools.reduce(operator.and_, ((n == 1) | (a == b) for n, a, b in each))


@native(ops.stride_code)
def _stride_code(f: Function, node: CNode, ref: Node, ranks_units: Node | None = None) -> Val:
    code, array = f.code, f.array(ref)
    pairs = zip(array.sizes, array.strides, strict=True)
    steps = [code.select(size == 1, 0, code.maximum(step, -step)) for size, step in pairs]
    is_empty = functools.reduce(operator.or_, (size == 0 for size in array.sizes))
    result = code.select(
        is_empty | _has_strides(array, _dense_strides(array, steps)), code.const(0), GAPS
    )
    if ranks_units is not None and ranks_units.value:
        steps = [code.maximum(step, -step) for step in array.strides]
    for axis, step in enumerate(steps):
        shorter = (((other > 0) & (other < step)).to(I64) for other in steps if other is not step)
        result |= code.select(step == 0, 0, sum(shorter, code.const(1))) << RANK_BITS * axis
    # NumPy gives a new empty array strides of 0, and its views inherit them.
    is_allocated = array.block.load(I64, Block.COUNT) < IMMORTAL // 2  # the others have no length
    length = code.select(is_allocated, array.block, nothing(code)).load(I64, Block.LENGTH)
    return code.select(is_allocated & (length == 0), 0, result)


@native(ops.result_order)
def _result_order(f: Function, node: CNode, question: Node, answers: Node, *facts: Node) -> object:
    code, given = f.code, f.scalars(facts)
    found = code.const(0)
    for likely, answer in answers.value:
        tests = map(operator.eq, given, likely)
        found = code.select(
            functools.reduce(operator.and_, tests, code.const(True, BIT)), code.const(answer), found
        )
    return f.either(INT, found == 0, lambda: call_numpy(f, node), lambda: found, rare=True)


@native(ops.new_in_order)
def _new_in_order(f: Function, node: CNode, value: Node, order: Node) -> Array:
    source, packed = f.array(value), f.scalar(order)
    ranks = [packed >> RANK_BITS * k & (1 << RANK_BITS) - 1 for k in range(len(source.sizes))]
    strides = _dense_strides(source, ranks)

    def copy() -> Array:
        return filled(f, new_buffer(f, node, source.sizes)._replace(strides=strides), value)

    return _reused_or(copy, f, node, strides)


@native(ops.new_strided)
def _new_strided(f: Function, node: CNode, value: Node, *steps: Node) -> Array:
    code, source = f.code, f.array(value)
    strides = tuple(step * source.dtype.itemsize for step in f.scalars(steps))

    def copy() -> Array:
        start, length = code.const(0), code.const(source.dtype.itemsize)
        for size, stride in zip(source.sizes, strides, strict=True):
            reach = code.maximum(size - 1, 0) * stride
            start, length = start + code.maximum(-reach, 0), length + code.maximum(reach, -reach)
        block = f.allocate_block(node, length)
        return filled(
            f, Array(source.dtype, block, block + HEADER + start, source.sizes, strides), value
        )

    return _reused_or(copy, f, node, strides)


def _reused_or(
    copy: Callable[[], Array], f: Function, node: CNode, strides: Sequence[Val]
) -> Array:
    value = node.operands[0]
    if is_tiny(value.type) or not REUSE.is_on(node):
        return copy()
    source = f.array(value)
    chosen = f.either(node.type, _has_strides(source, strides), lambda: retained(source), copy)
    assert isinstance(chosen, Array)
    return chosen
