"""Products of arrays of any rank, and traces."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import Raises, call, known, refuse_unless, require
from anfir.library.abstract.values import (
    NONE,
    Array,
    Known,
    Record,
    Value,
    checked_dtype,
    is_record,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.contraction import Labelled, contract, stand_in
from anfir.ops.matrix_products import times
from anfir.ops.stacks import main_diagonal


def _promoted(a: Array, b: Array) -> tuple[Node, Node]:
    dtype = checked_dtype(np.result_type(a.dtype, b.dtype))
    return arrays.contents(a, dtype), arrays.contents(b, dtype)


def _summed(a: Array, b: Array, left: Sequence[int], right: Sequence[int], message: str) -> Node:
    """The product over pairs of axes. The other axes of `a` come first, then those of `b`."""
    x, y = _promoted(a, b)
    for i, j in zip(left, right, strict=True):
        sizes = ops.size(x, i), ops.size(y, j)
        require(arrays.same_size(*sizes), ValueError, message, *sizes)
    labels = [left[right.index(k)] if k in right else a.ndim + k for k in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in left]
    return contract(Labelled(x, range(a.ndim)), Labelled(y, labels), kept).arranged(kept)


def with_common_stack(x: Node, y: Node) -> list[Node]:
    """Two stacks of matrices, with their leading axes broadcast together."""
    stacks = [ops.shape(node)[:-2] for node in (x, y)]
    target = [
        functools.reduce(ops.broadcast_size, (stack[-k] for stack in stacks if len(stack) >= k))
        for k in range(max(map(len, stacks)), 0, -1)
    ]
    fits = arrays.all_of([arrays.fits(stack, target) for stack in stacks])
    require(fits, ValueError, "operands could not be broadcast together")
    return [arrays.stretched(node, [*target, *ops.shape(node)[-2:]]) for node in (x, y)]


def _single_product(a: Array, b: Array) -> Value:
    if min(a.ndim, b.ndim) == 0:
        raise Raises(ValueError("matmul: Input operand does not have enough dimensions"))
    dtype = checked_dtype(np.result_type(a.dtype, b.dtype))
    x, y = arrays.contents(a, dtype), arrays.contents(b, dtype)
    inner = ops.size(x, a.ndim - 1), ops.size(y, 0)
    message = "matmul: mismatch in the core dimension (size {1} is different from {0})"
    require(arrays.same_size(*inner), ValueError, message, *inner)
    if a.ndim == b.ndim == 1:
        return arrays.result(ops.reduce_sum(ops.multiply(x, y), (0,)))
    left = x if a.ndim == 2 else ops.expand_dims(x, 0)
    node = ops.matmul(left, y if b.ndim == 2 else ops.expand_dims(y, 1))
    return arrays.result(node if a.ndim == b.ndim else ops.squeeze(node, a.ndim - 1))


@rule(np.matmul, np.linalg.matmul)
def _matmul(x1: Value, x2: Value, /) -> Value:
    a, b = arrays.as_array(x1), arrays.as_array(x2)
    if max(a.ndim, b.ndim) <= 2 or min(a.ndim, b.ndim) == 0:
        return _single_product(a, b)
    order = orders.of_result(np.matmul, a, b)
    message = "matmul: mismatch in the core dimension (size {1} is different from {0})"
    if b.ndim <= 2 or a.ndim == 1:  # the whole stack is one matrix
        return arrays.result(_summed(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)], message), order)
    x, y = _promoted(a, b)
    inner = ops.size(x, a.ndim - 1), ops.size(y, b.ndim - 2)
    require(arrays.same_size(*inner), ValueError, message, *inner)
    x, y = with_common_stack(x, y)
    return arrays.result(times(x, y), order)


_NOT_ALIGNED = "shapes not aligned: {} != {}"


def _scaled(function: Callable[..., Any], x: Array, y: Array) -> Value:
    """By a number. Where BLAS does it, the result is in C order."""
    order = orders.of_result(function, x, y)
    return arrays.result(arrays.contents(call(np.multiply, x, y)), order)


@rule(np.dot, samples=["f(stack, line)", "f(vector, other)", "f(square, waves)"])
def _dot(a: Value, b: Value) -> Value:
    x, y = arrays.as_array(a), arrays.as_array(b)
    if min(x.ndim, y.ndim) == 0:
        return _scaled(np.dot, x, y)
    if max(x.ndim, y.ndim) <= 2:
        return call(np.matmul, x, y)
    return arrays.result(_summed(x, y, [x.ndim - 1], [max(y.ndim - 2, 0)], _NOT_ALIGNED))


@rule(np.inner)
def _inner(a: Value, b: Value, /) -> Value:
    x, y = arrays.as_array(a), arrays.as_array(b)
    if min(x.ndim, y.ndim) == 0:
        return _scaled(np.inner, x, y)
    return arrays.result(_summed(x, y, [x.ndim - 1], [y.ndim - 1], _NOT_ALIGNED))


@rule(np.vdot)
def _vdot(a: Value, b: Value, /) -> Value:
    x, y = map(arrays.flattened, _promoted(arrays.as_array(a), arrays.as_array(b)))
    sizes = ops.size(x, 0), ops.size(y, 0)
    message = "cannot reshape array of size {1} into shape ({0},)"
    require(arrays.same_size(*sizes), ValueError, message, *sizes)
    return arrays.result(ops.reduce_sum(ops.multiply(ops.conjugate(x), y), (0,)))


@rule(np.tensordot, samples=["f(stack, matrix)", "f(square, stack, (0, 1))"])
def _tensordot(a: Value, b: Value, axes: Value = Known(2)) -> Value:
    x, y = arrays.as_array(a), arrays.as_array(b)
    given: Any = known(axes, "`axes`")
    ask(np.tensordot, stand_in(x), stand_in(y), given)
    pairs = given if np.iterable(given) else (range(-given, 0), range(given))
    left, right = (
        [int(axis) % array.ndim for axis in np.atleast_1d(side)]
        for side, array in zip(pairs, (x, y), strict=True)
    )
    return arrays.allocate(_summed(x, y, left, right, "shape-mismatch for sum"))


@rule(np.kron)
def _kron(a: Value, b: Value) -> Value:
    first, second = arrays.as_array(a), arrays.as_array(b)
    if min(first.ndim, second.ndim) == 0:
        return call(np.multiply, first, second)
    ndim = max(first.ndim, second.ndim)
    x, y = (
        Labelled(node, range(2 * (ndim - node.numeric.ndim) + side, 2 * ndim, 2))
        for side, node in enumerate(_promoted(first, second))
    )
    labels = [label for label in range(2 * ndim) if label in x.labels or label in y.labels]
    blocks = contract(x, y, labels)
    sizes = [
        arrays.product([blocks.size(label) for label in labels if label // 2 == axis])
        for axis in range(ndim)
    ]
    order = orders.of_result(np.kron, first, second)
    return arrays.result(ops.reshape(blocks.arranged(labels), *sizes), order)


def _axis(axis: Value, ndim: int) -> int:
    given: Any = known(axis, "an axis")
    return ask(normalize_axis_index, given, ndim)


@rule(np.cross, samples=["f(square, vector)", "f(matrix, matrix**2, axis=0)"])
def _cross(
    a: Value,
    b: Value,
    axisa: Value = Known(-1),
    axisb: Value = Known(-1),
    axisc: Value = Known(-1),
    axis: Value = NONE,
) -> Value:
    if axis != NONE:
        axisa = axisb = axisc = axis
    operands = arrays.as_array(a), arrays.as_array(b)
    if min(x.ndim for x in operands) == 0:
        raise Raises(ValueError("At least one array has zero dimension"))
    dtype = checked_dtype(np.result_type(*(x.dtype for x in operands)))
    if dtype.kind == "b":
        raise Unsupported("the cross product of bools is not supported")
    axes = [_axis(along, x.ndim) for along, x in zip((axisa, axisb), operands, strict=True)]
    lengths = [ops.size(x.node, along) for along, x in zip(axes, operands, strict=True)]
    valid = [ops.bitwise_or(ops.equal(n, 2), ops.equal(n, 3)) for n in lengths]
    message = "incompatible dimensions for cross product\n(dimension must be 2 or 3)"
    require(arrays.all_of(valid), ValueError, message)
    in_space = arrays.all_of([ops.equal(n, 3) for n in lengths])
    refuse_unless(in_space, "the cross product of 2-d vectors is not supported", "append a zero")

    def component(side: int, k: int) -> Node:
        ref = ops.index(operands[side].node, axes[side], k % 3)
        return arrays.contents(Array(ref, arrays.c_order(ref.numeric.ndim)), dtype)

    def term(i: int, j: int) -> Node:
        return ops.multiply(*arrays.broadcast([component(0, i), component(1, j)]))

    parts = [ops.subtract(term(k + 1, k + 2), term(k + 2, k + 1)) for k in range(3)]
    last = parts[0].numeric.ndim
    sizes = [*ops.shape(parts[0]), ops.constant(3)]
    out = arrays.uninitialised(dtype, sizes, arrays.c_order(last + 1))
    for k, part in enumerate(parts):
        arrays.overwrite(ops.index(out.node, last, k), part)
    order = list(range(last))
    order.insert(_axis(axisc, last + 1), last)
    return arrays.permuted(out, order)


@rule(np.trace, samples=["f(stack, 1, 1, 2)", "f(square)"])
def _trace(
    a: Value,
    offset: Value = Known(0),
    axis1: Value = Known(0),
    axis2: Value = Known(1),
    dtype: Value = NONE,
) -> Value:
    array = arrays.as_array(a)
    given: Any = known(axis1, "an axis"), known(axis2, "an axis")
    model = np.asarray(ask(np.trace, stand_in(array), 0, *given, known(dtype, "a dtype")))
    down, across = (axis % array.ndim for axis in given)
    rows, columns = ops.size(array.node, down), ops.size(array.node, across)
    k = ops.minimum(ops.maximum(index_node(offset), ops.negative(rows)), columns)
    top, left = ops.maximum(ops.negative(k), 0), ops.maximum(k, 0)
    count = ops.minimum(ops.subtract(rows, top), ops.subtract(columns, left))
    square = ops.slice_(ops.slice_(array.node, down, top, count, 1), across, left, count, 1)
    others = [axis for axis in range(array.ndim) if axis not in (down, across)]
    diagonal = main_diagonal(ops.transpose(ops.load(square), (*others, down, across)))
    total = ops.reduce_sum(ops.cast(diagonal, checked_dtype(model.dtype)), (len(others),))
    return arrays.result(total, orders.of_result(np.trace, array, 0, *given))


@rule(np.linalg.multi_dot, samples=["f([vector, square, matrix])"])
def _multi_dot(operands: Value, /) -> Value:
    if not isinstance(operands, Record) or not is_record(operands, tuple, list):
        raise Unsupported("`multi_dot` needs a list or tuple whose length is fixed")
    chain = list(map(arrays.as_array, operands.items))
    ask(np.linalg.multi_dot, list(map(stand_in, chain)))
    if len(chain) == 2:
        return _dot(*chain)
    one = ops.constant(1)
    # Matrix k has the extents k and k + 1. A vector at an end is a row or a column.
    extents = [ops.size(chain[0].node, 0) if chain[0].ndim > 1 else one]
    extents += [ops.size(x.node, 0) for x in chain[1:-1]]
    extents += [
        ops.size(chain[-2].node, 1),
        ops.size(chain[-1].node, 1) if chain[-1].ndim > 1 else one,
    ]
    links: list[Value] = [*chain]

    def from_left() -> Value:
        return functools.reduce(_dot, links)

    def from_right() -> Value:
        return functools.reduce(lambda rest, x: _dot(x, rest), links[::-1])

    sizes = list(map(ops.constant_or, extents))
    if None not in sizes:
        return _cheapest_product(links, sizes)
    # For three matrices this is NumPy's choice. A longer chain is also taken from one end.
    first, second, *_, third, last = extents
    left = arrays.product([first, third, ops.add(second, last)])
    right = arrays.product([second, last, ops.add(first, third)])
    return branch(ops.less(left, right), from_left, from_right)


def _cheapest_product(chain: Sequence[Value], sizes: Sequence[int]) -> Value:
    """NumPy's grouping, which shows where a partial product cancels or overflows."""

    @functools.cache
    def plan(start: int, stop: int) -> tuple[int, int]:
        """The least count of multiplications, and the first split that has it."""
        costs = (
            (plan(start, k)[0] + plan(k, stop)[0] + sizes[start] * sizes[k] * sizes[stop], k)
            for k in range(start + 1, stop)
        )
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Value:
        _, split = plan(start, stop)
        return chain[start] if split == start else _dot(product(start, split), product(split, stop))

    return product(0, len(chain))


METHODS[np.ndarray, "trace"] = np.trace
METHODS[np.ndarray, "dot"] = np.dot
