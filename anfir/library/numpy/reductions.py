"""Sums, extremes and products of matrices."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import INT, DType, is_complex, is_inexact
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import Raises, known, require
from anfir.library.abstract.values import FALSE, NONE, TRUE, Array, Value, checked_dtype, is_numeric
from anfir.library.emit import arrays, orders
from anfir.library.numpy.creation import dtype_or
from anfir.library.numpy.shaping import axes_of

Combine = Callable[[Node, tuple[int, ...]], Node]


def reduce(
    function: Callable[..., Any],
    combine: Combine,
    a: Value,
    axis: Value,
    keepdims: Value,
    dtype: Value = NONE,
    via_temporary: bool = False,
    where: Value = TRUE,
) -> Value:
    """via_temporary: NumPy reduces an array that it has computed from `a`, and not `a` itself."""
    a = arrays.numeric(a)
    keep = bool(known(keepdims, "`keepdims`"))
    model = np.asarray(ask(function, example(a), axis=known(axis, "an axis"), keepdims=keep))
    node = arrays.contents(a, dtype_or(dtype, checked_dtype(model.dtype)))
    axes = tuple(sorted(axes_of(axis, node.numeric.ndim))) if node.numeric.ndim else ()
    node = combine(node, axes)
    for position in axes if keep else ():
        node = ops.expand_dims(node, position)
    if node.numeric.ndim < 2:
        return arrays.result(node)
    masks = [where] if isinstance(where, Array) and where.ndim > 1 else []
    return arrays.result(node, orders.of_result(_reduced, a, axes, keep, via_temporary, *masks))


def _reduced(
    a: Any, axes: tuple[int, ...], keepdims: bool, via_temporary: bool, where: Any = True
) -> Any:
    """All of NumPy's reductions lay their results out alike."""
    if via_temporary and not a.size:
        a = a.copy()  # which has strides of 0
    return np.add.reduce(a, axes, keepdims=keepdims, where=where)  # type: ignore[call-overload]


def chosen(node: Node, where: Value) -> Node:
    """A reduction's mask, in the shape of its operand."""
    mask = arrays.as_array(where)
    if mask.dtype.kind != "b":
        raise Unsupported("`where` must hold bools")
    if mask.ndim > node.numeric.ndim:
        raise Raises(ValueError("`where` has more dimensions than the operand"))
    return arrays.fitted(arrays.contents(mask), ops.shape(node))


def left_out(node: Node, where: Value, neutral: Any) -> Node:
    """`neutral` replaces the elements that a reduction's `where` leaves out."""
    if where == TRUE:
        return node
    return ops.select(chosen(node, where), node, ops.constant(node.numeric.dtype.type(neutral)))


def start_of(initial: Value, dtype: DType) -> Node:
    if not is_numeric(initial) or isinstance(initial, Array):
        raise Unsupported("`initial` must be a number")
    return arrays.assignable(initial, dtype)


def _total(node: Node, axes: tuple[int, ...]) -> Node:
    """A sum starts from 0.0 even over no axes, and so is never -0.0."""
    return ops.reduce_sum(node, axes) if axes else ops.add(node, 0)


@rule(
    np.sum,
    samples=[
        "f(matrix, (0, 1), keepdims=True)",
        "f(stack, -1, initial=number, where=matrix > 0)",
        "f(waves, 0)",
    ],
)
def _sum(
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value | None = None,
    where: Value = TRUE,
) -> Value:
    def combine(node: Node, axes: tuple[int, ...]) -> Node:
        if initial is None:
            return _total(left_out(node, where, 0), axes)
        # This sum starts from -0.0, which leaves even an `initial` of -0.0 as it is.
        zero = -0j if is_complex(node.type) else -0.0
        total = ops.sum_cotangents(left_out(node, where, zero), axes)
        return ops.add(total, start_of(initial, node.numeric.dtype))

    return reduce(np.sum, combine, a, axis, keepdims, dtype, where=where)


def count_of(node: Node, axes: tuple[int, ...]) -> Node:
    return arrays.product([ops.size(node, axis) for axis in axes])


@rule(
    np.mean,
    samples=["f(matrix, 0, keepdims=True)", "f(matrix, dtype=np.float64, where=line > 0.3)"],
)
def _mean(
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
    where: Value = TRUE,
) -> Value:
    def average(node: Node, axes: tuple[int, ...]) -> Node:
        if not is_inexact(node.type):
            raise Unsupported("the dtype of a mean must be one of floats")
        count = count_of(node, axes)
        if where != TRUE:
            mask = chosen(node, where)
            node, count = ops.select(mask, node, 0), ops.reduce_sum(ops.cast(mask, INT.dtype), axes)
        return ops.divide(_total(node, axes), ops.cast(count, node.numeric.dtype))

    return reduce(np.mean, average, a, axis, keepdims, dtype, where=where)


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
    initial: Value | None = None,
    where: Value = TRUE,
) -> Value:
    is_truth = function in (np.any, np.all)
    if is_truth and initial is not None:
        raise Unsupported(f"`initial` is not supported in `{function.__name__}`")
    if not is_truth and initial is None and where != TRUE:
        raise Unsupported("`where` needs `initial` in a reduction that has no identity")

    def combine(node: Node, axes: tuple[int, ...]) -> Node:
        dtype = node.numeric.dtype
        if not is_truth and initial is None:
            require_elements(node, axes, prim.combine.name)
        found = prim(left_out(node, where, prim.identity(dtype)), axes)
        return found if initial is None else prim.combine(found, start_of(initial, dtype))

    return reduce(function, combine, a, axis, keepdims, where=where)


def _position(
    prim: ops.Primitive, a: Value, axis: Value = NONE, *, keepdims: Value = FALSE
) -> Value:
    array = arrays.as_array(a)
    ask(np.argmax, example(array), known(axis, "an axis"))
    node = arrays.contents(array)
    if axis == NONE or not array.ndim:
        node = arrays.flattened(node)
    along = axes_of(axis, node.numeric.ndim)[0]
    message = f"attempt to get {prim.name} of an empty sequence"
    require(ops.greater(ops.size(node, along), 0), ValueError, message)
    node = prim(node, along)
    if known(keepdims, "`keepdims`") and array.ndim:
        node = functools.reduce(ops.expand_dims, axes_of(axis, array.ndim), node)
    return arrays.result(node)


rule(
    np.max,
    np.amax,
    samples=["f(matrix, -1, keepdims=True)", "f(matrix, initial=number, where=line > 0.3)"],
)(functools.partial(_extreme, np.max, ops.reduce_max))
rule(np.min, np.amin, samples=["f(stack, (0, 2))", "f(matrix, 0, initial=0.0)"])(
    functools.partial(_extreme, np.min, ops.reduce_min)
)
rule(np.any)(functools.partial(_extreme, np.any, ops.reduce_max))
rule(np.all)(functools.partial(_extreme, np.all, ops.reduce_min))
rule(np.argmax, samples=["f(matrix)", "f(matrix, 0, keepdims=True)"])(
    functools.partial(_position, ops.argmax)
)
rule(np.argmin)(functools.partial(_position, ops.argmin))


for _name in ("sum", "mean", "max", "min", "any", "all", "argmax", "argmin"):
    METHODS[np.ndarray, _name] = METHODS[np.generic, _name] = getattr(np, _name)
