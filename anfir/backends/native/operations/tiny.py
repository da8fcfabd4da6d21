"""Arrays of a few elements, each held in one vector: no memory, no loop, and no call."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.elements import splat
from anfir.backends.llvm.forms import I64
from anfir.backends.llvm.vector_math.floats import fma
from anfir.backends.llvm.vectors import folded, joined, lane_numbers, shuffled
from anfir.backends.native.arrays import gathered, scatter, shape_of
from anfir.backends.native.function import Function
from anfir.backends.native.operations import solvers
from anfir.backends.native.operations.table import Emit, Key, emitter, native
from anfir.ir import CNode, Node, ValueNode
from anfir.ir.types import STATIC, Scalar, is_tiny
from anfir.ops import stacks
from anfir.ops.elementwise import has_scalar_form
from anfir.ops.matrix_products import matmul_stacks

_BY_OPTIONS = ops.transpose, ops.expand_dims, ops.squeeze, stacks.main_diagonal, stacks.as_every_row
MOVES = *_BY_OPTIONS, ops.reshape, ops.broadcast_to
_EMITTERS: set[Emit] = {*solvers.EMITTERS.values()}


def _is_in_registers(node: Node) -> bool:
    return is_tiny(node.type) or type(node.type) is Scalar


def extents_clash(node: CNode) -> bool:
    """They can in code that a failing check keeps from running."""
    shapes = [shape_of(x.type) for x in (node, *node.operands) if is_tiny(x.type)]
    if len(shapes) < 2:
        return False
    if node.prim in (ops.matmul, matmul_stacks):
        return len(shapes) == 3 and shapes[1][-1] != shapes[2][-2]
    if node.prim is ops.reshape:
        return math.prod(shapes[0]) != math.prod(shapes[1])
    if node.prim is ops.broadcast_to:
        return any(old not in (1, new) for new, old in zip(*shapes, strict=True))
    return isinstance(node.prim, ops.Elementwise) and len(set(shapes)) > 1


def _lowers(*keys: Key, when: Callable[[CNode], bool]) -> Callable[[Emit], Emit]:
    register = native(*keys, when=lambda node: when(node) and not extents_clash(node))

    def register_and_note(emit: Emit) -> Emit:
        _EMITTERS.add(emit)
        return register(emit)

    return register_and_note


def runs_in_registers(node: CNode) -> bool:
    return emitter(node) in _EMITTERS


def _gives_tiny(node: CNode) -> bool:
    return is_tiny(node.type)


def _stays_in_registers(node: CNode) -> bool:
    return _is_in_registers(node) and _is_in_registers(node.operands[0])


def _takes_tiny(node: CNode) -> bool:
    return _is_in_registers(node) and is_tiny(node.operands[0].type)


def is_product(node: CNode) -> bool:
    """Whether it is a matrix product that is made in registers."""
    are_tiny = all(is_tiny(x.type) for x in (node, *node.operands))
    is_plain = node.prim is not ops.matmul_add and node.numeric.dtype.kind != "b"
    return are_tiny and is_plain and not extents_clash(node)


def _numbered(node: Node) -> Any:
    shape = shape_of(node.type)
    return np.arange(math.prod(shape)).reshape(shape)


@_lowers(ops.load, when=_gives_tiny)
def _load(f: Function, node: CNode, ref: Node) -> Val:
    return gathered(f.array(ref), shape_of(node.type))


@_lowers(ops.store, when=lambda node: is_tiny(ops.BufferWrite(node).value.type))
def _store(f: Function, node: CNode, ref: Node, value: Node) -> None:
    scatter(f.array(ref), shape_of(value.type), f.scalar(value))


@_lowers(ops.iota, when=_gives_tiny)
def _iota(f: Function, node: CNode, count: Node) -> Val:
    (lanes,) = shape_of(node.type)
    return lane_numbers(f.code, I64.times(lanes)) if lanes > 1 else f.code.const(0)


@_lowers(ops.undefined, when=_gives_tiny)
def _undefined(f: Function, node: CNode, type_: Node) -> Val:
    return splat(f.scalar(ValueNode(node.numeric.dtype.type(0))), _numbered(node).size)


@_lowers(ops.Elementwise, when=lambda node: _gives_tiny(node) and has_scalar_form(node))
def _each(f: Function, node: CNode, *operands: Node) -> object:
    assert isinstance(node.prim, ops.Elementwise)
    shape = shape_of(node.type)

    def given(x: Node) -> Any:
        if x.type is STATIC:
            return x.value
        return f.vector(x, shape) if x.numeric.ndim else splat(f.scalar(x), math.prod(shape))

    return node.prim.scalar(f.elements, *map(given, operands))


def moved_positions(node: CNode) -> Any:
    """NumPy does to the elements' numbers what the call does to the elements."""
    assert isinstance(node.prim, ops.Primitive)
    x, *options = node.operands
    constants = [x.value for x in options] if node.prim in _BY_OPTIONS else shape_of(node.type)
    return np.ravel(node.prim.evaluate(_numbered(x), *constants))


@_lowers(*MOVES, when=_stays_in_registers)
def _move(f: Function, node: CNode, x: Node, *_: Node) -> Val:
    return shuffled(f.scalar(x), moved_positions(node))


def columns_to_fold(node: CNode) -> tuple[ops.Reduction, Any]:
    """A column has the positions of the elements that give one of the result."""
    prim, numbers = node.prim, _numbered(node.operands[0])
    if isinstance(prim, ops.Reduction):
        axes = node.operands[1].value
    else:
        pairs = enumerate(zip(numbers.shape, shape_of(node.type), strict=True))
        prim, axes = ops.reduce_sum, [axis for axis, (old, new) in pairs if old != new]
    return prim, np.moveaxis(numbers, axes, range(len(axes))).reshape(-1, _numbered(node).size)


@_lowers(ops.Reduction, ops.sum_to, when=_stays_in_registers)
def _reduce(f: Function, node: CNode, x: Node, *_: Node) -> Val:
    prim, columns = columns_to_fold(node)
    total = folded(f.scalar(x), columns, functools.partial(prim.combine.scalar, f.elements))
    # As in NumPy, a sum of negative zeros is positive.
    return total + 0 if node.prim is ops.reduce_sum and total.kind == "f" else total


def factors_of(product: CNode) -> Iterator[tuple[Any, Any]]:
    """For each outer product in its sum, the positions of the factors of each element."""
    (left, right), shape = map(_numbered, product.operands), shape_of(product.type)
    for k in range(left.shape[-1]):
        column, row = left[..., :, k, None], right[..., None, k, :]
        yield np.broadcast_to(column, shape).ravel(), np.broadcast_to(row, shape).ravel()


@_lowers(ops.matmul, matmul_stacks, when=is_product)
def _product(f: Function, node: CNode, a: Node, b: Node) -> Val:
    factors = ((shuffled(f.scalar(a), x), shuffled(f.scalar(b), y)) for x, y in factors_of(node))
    total = Val.__mul__(*next(factors))
    for x, y in factors:
        total = fma(x, y, total) if x.kind == "f" else total + x * y
    return total


@_lowers(ops.dim, when=_takes_tiny)
def _dim(f: Function, node: CNode, x: Node, axis: Node) -> Val:
    return f.code.const(shape_of(x.type)[axis.value])


@_lowers(stacks.weigh_triangles, when=_takes_tiny)
def _weigh_triangles(f: Function, node: CNode, x: Node, weights: Node) -> Val:
    vector, ones = f.scalar(x), np.ones(shape_of(x.type))
    each = stacks.weigh_triangles.evaluate(ones, weights.value).ravel()
    one = vector.form.times(1)
    factors = joined([f.code.const(weight, one) for weight in each])
    return f.code.select(factors != 0, vector * factors, 0)


for _prim, _emit in solvers.EMITTERS.items():
    native(_prim, when=solvers.applies)(_emit)
