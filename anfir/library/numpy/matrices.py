"""Diagonals, outer products, norms and determinants."""

import functools
import math
import operator
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.ir.types import Tensor, is_tiny
from anfir.library.abstract import releases
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import Raises, call, known, require
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Known,
    Value,
    checked_dtype,
    python_number,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.linear_algebra import Call, factors, inexact
from anfir.library.numpy.reductions import count_of, reduce, require_elements
from anfir.library.numpy.shaping import axes_of
from anfir.ops.determinants import determinant
from anfir.ops.factorisations import decompose, factor


def diagonal_view(array: Array, offset: Node) -> Array:
    """Of the last two axes."""
    down_axis, across_axis = array.ndim - 2, array.ndim - 1
    rows, columns = ops.shape(array.node)[-2:]
    k = ops.minimum(ops.maximum(offset, ops.negative(rows)), columns)
    down, right = ops.maximum(ops.negative(k), 0), ops.maximum(k, 0)
    count = ops.minimum(ops.subtract(rows, down), ops.subtract(columns, right))
    square = ops.slice_(
        ops.slice_(array.node, down_axis, down, count, 1), across_axis, right, count, 1
    )
    order = dict.fromkeys(min(axis, down_axis) for axis in array.order)
    return attrs.evolve(array.viewed(ops.diagonal(square), tuple(order)), writeable=False)


@rule(np.eye)
def _eye(
    N: Value, M: Value = NONE, k: Value = Known(0), dtype: Value = NONE, order: Value = Known("C")
) -> Value:
    matrix = arrays.as_array(call(np.zeros, (N, N if M == NONE else M), dtype, order))
    arrays.overwrite(diagonal_view(matrix, index_node(k)).node, ops.constant(matrix.dtype.type(1)))
    return matrix


@rule(np.identity)
def _identity(n: Value, dtype: Value = NONE) -> Value:
    return _eye(n, dtype=dtype)


@rule(np.diag, samples=["f(vector, 1)", "f(matrix, -1)"])
def _diag(v: Value, k: Value = Known(0)) -> Value:
    array = arrays.as_array(v)
    if array.ndim == 2:
        return diagonal_view(array, index_node(k))
    if array.ndim != 1:
        raise Raises(ValueError("Input must be 1- or 2-d."))
    n = call(operator.add, call(len, array), call(abs, python_number(index_node(k))))
    matrix = arrays.as_array(call(np.zeros, (n, n), array.dtype))
    ops.store(diagonal_view(matrix, index_node(k)).node, arrays.contents(array))
    return matrix


@definition(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.asarray(a).flatten()[:, None] * np.asarray(b).flatten()


def _root_of_sum(squares: Node, axes: tuple[int, ...]) -> Node:
    return ops.sqrt(ops.reduce_sum(squares, axes))


def _vector_norm(order: object, node: Node, axes: tuple[int, ...]) -> Node:
    if order in (None, 2, "fro", "f"):
        return _root_of_sum(ops.multiply(node, node), axes)
    sizes, dtype = ops.absolute(node), node.numeric.dtype
    if order == 1:
        return ops.reduce_sum(sizes, axes)
    if order == 0:
        return ops.reduce_sum(ops.cast(ops.not_equal(node, 0), dtype), axes)
    if order == -math.inf:
        require_elements(node, axes, "minimum")
        return ops.reduce_min(sizes, axes)
    if order == math.inf:
        if not releases.EMPTY_HAS_MAXIMUM_NORM:
            require_elements(node, axes, "maximum")
        return ops.select(ops.greater(count_of(node, axes), 0), ops.reduce_max(sizes, axes), 0)
    return ops.power(
        ops.reduce_sum(ops.power(sizes, order), axes), ops.divide(1, ops.cast(order, dtype))
    )


def _matrix_norm(order: Any, node: Node, rows: int, columns: int) -> Node:
    others = [axis for axis in range(node.numeric.ndim) if axis not in (rows, columns)]
    node, last = ops.transpose(node, (*others, rows, columns)), len(others)
    if order in (2, -2, "nuc"):
        (sizes,) = factors(node, "svdvals")
    else:
        sizes = ops.reduce_sum(ops.absolute(node), (last if abs(order) == 1 else last + 1,))
    return _vector_norm(1 if order == "nuc" else math.copysign(math.inf, order), sizes, (last,))


@rule(
    np.linalg.norm,
    samples=["f(matrix)", "f(matrix, 1, axis=0, keepdims=True)", "f(matrix, 2)", "f(waves)"],
)
def _norm(x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = FALSE) -> Value:
    array, order = arrays.as_array(x), known(ord, "`ord`")
    function = functools.partial(np.linalg.norm, ord=order)
    ask(function, example(array), axis=known(axis, "an axis"))
    axes = axes_of(axis, array.ndim)
    is_spectral = len(axes) > 1 and order in (2, -2, "nuc")
    if array.dtype.kind == "c" and not is_spectral:
        if order in (None, 2, "fro", "f"):  # `abs` would put a kink at each zero
            return reduce(function, _root_of_sum, call(_squared_sizes, array), axis, keepdims)
        array = arrays.as_array(call(np.absolute, array))
    if len(axes) > 1 and order not in (None, "fro", "f"):
        node = _matrix_norm(order, inexact(array), *axes)
        for position in sorted(axes) if known(keepdims, "`keepdims`") else ():
            node = ops.expand_dims(node, position)
        keeps = node.numeric.ndim == array.ndim
        return arrays.result(node, orders.of_result(np.linalg.norm, array, order, axes, keeps))
    return reduce(
        function, functools.partial(_vector_norm, order), array, axis, keepdims, via_temporary=True
    )


@definition()
def _squared_sizes(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag


@rule(np.linalg.cond, samples=["f(matrix)", "f(stack, -2)", "f(square, 1)"])
def _cond(x: Value, p: Value = NONE) -> Value:
    order = known(p, "`p`")
    made = Call(np.linalg.cond, x, p=order)
    (array,) = made.operands
    is_filled = ops.greater(arrays.product(ops.shape(array.node)[-2:]), 0)
    require(is_filled, np.linalg.LinAlgError, "cond is not defined on empty arrays")
    if order in (None, 2, -2):
        ratio = call(_ratio_of_singular_values, array, order == -2)
    else:
        node = ops.cast(made.square(), np.promote_types(array.dtype, np.float64))
        inverse = factor(node, decompose(node, "inv_or_nan"), "inv_or_nan", 0)
        ratio = call(_product_of_norms, array, arrays.result(inverse), order)
    node = arrays.contents(ratio, checked_dtype(made.model.dtype))
    has_nan = ops.reduce_max(ops.isnan(made.matrix()), (array.ndim - 2, array.ndim - 1))
    is_singular = ops.bitwise_and(ops.isnan(node), ops.invert(has_nan))
    return made.result(ops.select(is_singular, math.inf, node))


@definition()
def _ratio_of_singular_values(x: Any, is_inverted: bool) -> Any:
    values = np.linalg.svdvals(x)
    return values[..., -1] / values[..., 0] if is_inverted else values[..., 0] / values[..., -1]


@definition()
def _product_of_norms(x: Any, inverse: Any, order: Any) -> Any:
    return np.linalg.norm(x, order, (-2, -1)) * np.linalg.norm(inverse, order, (-2, -1))


@rule(np.linalg.det, samples=["f(square)", "f(stack[..., :3])"])
def _det(a: Value) -> Value:
    made = Call(np.linalg.det, a)
    (array,), matrix = made.operands, made.square()
    dtype = matrix.numeric.dtype
    if array.ndim > 2 and is_tiny(Tensor(dtype, array.type.shape[-2:])):  # each is in registers
        order = orders.of_result(np.linalg.det, array)
        results = arrays.uninitialised(dtype, ops.shape(array.node)[:-2], order)
        call(_fill_determinants, results, array)
        return results
    return made.result(determinant(matrix))


@definition()
def _fill_determinants(results: Any, stack: Any) -> None:
    for k in range(len(stack)):
        results[k] = np.linalg.det(stack[k])
