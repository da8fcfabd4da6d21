"""Sums, extremes and products of matrices."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import DType
from anfir.library import arrays
from anfir.library.creation import dtype_or
from anfir.library.examples import ask, example, order_of
from anfir.library.registry import METHODS, rule
from anfir.library.shaping import axes_of
from anfir.library.staging import Raises, call, known, require
from anfir.library.values import FALSE, NONE, Value, checked_dtype

Combine = Callable[[Node, tuple[int, ...]], Node]


def reduce(
    function: Callable[..., Any],
    combine: Combine,
    a: Value,
    axis: Value,
    keepdims: Value,
    dtype: Value = NONE,
) -> Value:
    a = arrays.numeric(a)
    keep = bool(known(keepdims, "`keepdims`"))
    model = np.asarray(ask(function, example(a), axis=known(axis, "an axis"), keepdims=keep))
    node = arrays.contents(a, dtype_or(dtype, checked_dtype(model.dtype)))
    axes = tuple(sorted(axes_of(axis, node.numeric.ndim))) if node.numeric.ndim else ()
    node = combine(node, axes)
    for position in axes if keep else ():
        node = ops.expand_dims(node, position)
    return arrays.result(node, order_of(model))


@rule(np.sum)
def _sum(a: Value, axis: Value = NONE, dtype: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    return reduce(np.sum, ops.reduce_sum, a, axis, keepdims, dtype)


def count_of(node: Node, axes: tuple[int, ...]) -> Node:
    return arrays.product([ops.size(node, axis) for axis in axes])


@rule(np.mean)
def _mean(a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    def average(node: Node, axes: tuple[int, ...]) -> Node:
        count = ops.cast(count_of(node, axes), node.numeric.dtype)
        return ops.divide(ops.reduce_sum(node, axes), count)

    return reduce(np.mean, average, a, axis, keepdims)


def require_elements(node: Node, axes: tuple[int, ...], operation: str) -> None:
    message = f"zero-size array to reduction operation {operation} which has no identity"
    require(ops.greater(count_of(node, axes), 0), ValueError, message)


def _extreme(
    function: Callable[..., Any],
    prim: ops.Reduction,
    a: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = FALSE,
) -> Value:
    def combine(node: Node, axes: tuple[int, ...]) -> Node:
        if function not in (np.any, np.all):
            require_elements(node, axes, prim.combine.name)
        return prim(node, axes)

    return reduce(function, combine, a, axis, keepdims)


def _position(prim: ops.Primitive, a: Value, axis: Value = NONE) -> Value:
    array = arrays.as_array(a)
    ask(np.argmax, example(array), known(axis, "an axis"))
    node = arrays.contents(array)
    if axis == NONE or not array.ndim:
        node = arrays.flattened(node)
    along = axes_of(axis, node.numeric.ndim)[0]
    message = f"attempt to get {prim.name} of an empty sequence"
    require(ops.greater(ops.size(node, along), 0), ValueError, message)
    return arrays.result(prim(node, along))


rule(np.max, np.amax)(functools.partial(_extreme, np.max, ops.reduce_max))
rule(np.min, np.amin)(functools.partial(_extreme, np.min, ops.reduce_min))
rule(np.any)(functools.partial(_extreme, np.any, ops.reduce_max))
rule(np.all)(functools.partial(_extreme, np.all, ops.reduce_min))
rule(np.argmax)(functools.partial(_position, ops.argmax))
rule(np.argmin)(functools.partial(_position, ops.argmin))


@rule(np.matmul)
def _matmul(x1: Value, x2: Value, /) -> Value:
    a, b = arrays.as_array(x1), arrays.as_array(x2)
    if min(a.ndim, b.ndim) == 0:
        raise Raises(ValueError("matmul: Input operand does not have enough dimensions"))
    if max(a.ndim, b.ndim) > 2:
        raise Unsupported("products of stacks of matrices are not supported")
    dtype: DType = checked_dtype(np.result_type(a.dtype, b.dtype))
    x, y = arrays.contents(a, dtype), arrays.contents(b, dtype)
    inner = ops.size(x, a.ndim - 1), ops.size(y, 0)
    message = "matmul: mismatch in the core dimension (size {1} is different from {0})"
    require(arrays.same_size(*inner), ValueError, message, *inner)
    if a.ndim == b.ndim == 1:
        return arrays.result(ops.reduce_sum(ops.multiply(x, y), (0,)))
    left = x if a.ndim == 2 else ops.expand_dims(x, 0)
    node = ops.matmul(left, y if b.ndim == 2 else ops.expand_dims(y, 1))
    return arrays.result(node if a.ndim == b.ndim else ops.squeeze(node, a.ndim - 1))


@rule(np.dot)
def _dot(a: Value, b: Value) -> Value:
    operands = [arrays.as_array(a), arrays.as_array(b)]
    return call(np.matmul if all(operand.ndim for operand in operands) else np.multiply, *operands)


for _name in ("sum", "mean", "max", "min", "any", "all", "argmax", "argmin"):
    METHODS[np.ndarray, _name] = METHODS[np.generic, _name] = getattr(np, _name)
METHODS[np.ndarray, "dot"] = np.dot
