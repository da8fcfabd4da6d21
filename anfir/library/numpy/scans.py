"""Running sums and products. A product is a loop, whose derivative needs no division."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.ir import Node
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import FALSE, NONE, TRUE, Array, Known, Value, checked_dtype
from anfir.library.emit import arrays, orders
from anfir.library.numpy.creation import dtype_or
from anfir.library.numpy.reductions import count_of, left_out, reduce, start_of
from anfir.library.numpy.shaping import axes_of


def _as_rows(node: Node, axes: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """A new matrix whose rows run along `axes`, and the other axes."""
    others = tuple(axis for axis in range(node.numeric.ndim) if axis not in axes)
    moved = ops.transpose(node, (*others, *axes))
    return arrays.allocate(ops.reshape(moved, count_of(node, others), count_of(node, axes))), others


@definition()
def _accumulate(combine: Any, rows: Any) -> None:
    if rows.shape[1] > 0:
        for row in rows:
            total = row[0]
            for k in range(1, len(row)):
                total = combine(total, row[k])
                row[k] = total


def scan(
    function: Callable[..., Any],
    combine: np.ufunc,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
) -> Value:
    array = arrays.as_array(a)
    model = ask(function, example(array), known(axis, "an axis"))
    node = arrays.contents(array, dtype_or(dtype, checked_dtype(model.dtype)))
    if axis == NONE or not array.ndim:
        node = arrays.flattened(node)
    along = axes_of(axis, node.numeric.ndim)
    order = orders.of_result(function, array, known(axis, "an axis"))
    if combine is np.add:
        return arrays.allocate(ops.scan_sum(node, *along, False), order)
    rows, others = _as_rows(node, along)
    call(_accumulate, combine, rows)
    axes = (*others, *along)
    moved = ops.reshape(arrays.contents(rows), *(ops.size(node, k) for k in axes))
    return arrays.allocate(ops.transpose(moved, ops.inverse_order(axes)), order)


rule(np.cumsum, samples=["f(matrix)", "f(matrix, -1, dtype=np.float64)"])(
    functools.partial(scan, np.cumsum, np.add)
)
rule(np.cumprod, samples=["f(vector)", "f(stack, axis=1)"])(
    functools.partial(scan, np.cumprod, np.multiply)
)


@definition()
def _products(rows: Any, start: Any) -> Any:
    products = np.empty(len(rows), rows.dtype)
    for k, row in enumerate(rows):
        total = start
        for factor in row:
            total *= factor
        products[k] = total
    return products


@rule(np.prod, samples=["f(matrix, 1, keepdims=True)", "f(vector, initial=number, where=mask)"])
def _prod(
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value = Known(1),
    where: Value = TRUE,
) -> Value:
    def multiply(node: Node, axes: tuple[int, ...]) -> Node:
        rows, others = _as_rows(left_out(node, where, 1), axes)
        start = arrays.result(start_of(initial, node.numeric.dtype))
        products = arrays.contents(call(_products, rows, start))
        return ops.reshape(products, *(ops.size(node, k) for k in others))

    return reduce(np.prod, multiply, a, axis, keepdims, dtype, where=where)


for _name in ("cumsum", "cumprod", "prod"):
    METHODS[np.ndarray, _name] = METHODS[np.generic, _name] = getattr(np, _name)
