"""Variances, and the reductions that pass over NaN."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT, is_complex, is_inexact
from anfir.library.abstract.examples import example
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.staging import call, refuse_unless
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Value,
    is_complex_value,
)
from anfir.library.emit import arrays, orders
from anfir.library.emit.numbers import float_argument
from anfir.library.numpy.creation import dtype_or
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.reductions import (
    chosen,
    count_of,
    left_out,
    reduce,
    require_elements,
    start_of,
)


@intrinsic
def as_copied(a: Value) -> Value:
    """NumPy replaces the NaNs in a copy. A broadcast or empty array has another order."""
    is_copied = isinstance(a, Array) and is_inexact(a.type) and not orders.is_in_c_order(a)
    return call(np.array, a) if is_copied else a


@definition()
def nan_as(a: Any, stand_in: float) -> Any:
    a = as_copied(np.asarray(a))
    return np.where(np.isnan(a), stand_in, a) if a.dtype.kind in "fc" else a


def _without_nan(node: Node, stand_in: complex) -> Node:
    return ops.select(ops.isnan(node), stand_in, node)


@rule(np.nansum)
def _nansum(
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value | None = None,
    where: Value = TRUE,
) -> Value:
    options = {} if initial is None else {"initial": initial}
    return call(np.sum, call(nan_as, a, 0), axis, dtype, keepdims=keepdims, where=where, **options)


@rule(np.nanmean)
def _nanmean(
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
        counts = left_out(ops.cast(ops.equal(node, node), INT.dtype), where, 0)
        total = ops.reduce_sum(left_out(_without_nan(node, 0), where, 0), axes)
        return ops.divide(total, ops.cast(ops.reduce_sum(counts, axes), node.numeric.dtype))

    return reduce(np.nanmean, average, as_copied(a), axis, keepdims, dtype, where=where)


def _nan_extreme(
    function: Callable[..., Any],
    prim: ops.Reduction,
    a: Value,
    axis: Value = NONE,
    *,
    keepdims: Value = FALSE,
    initial: Value | None = None,
    where: Value = TRUE,
) -> Value:
    if initial is None and where != TRUE:
        raise Unsupported("`where` needs `initial` in a reduction that has no identity")
    if initial is not None and not isinstance(a, Array):  # NumPy takes another way for these
        raise Unsupported("`initial` is supported here only for an array")

    def from_initial(node: Node, axes: tuple[int, ...]) -> Node:
        assert initial is not None
        dtype = node.numeric.dtype
        start, neutral = start_of(initial, dtype), prim.identity(dtype)
        if is_inexact(node.type):
            refuse_unless(ops.equal(start, start), "an `initial` of NaN is not supported")
            node = _without_nan(node, neutral)
        return prim.combine(prim(left_out(node, where, neutral), axes), start)

    def combine(node: Node, axes: tuple[int, ...]) -> Node:
        require_elements(node, axes, "f" + prim.combine.name[:3])
        dtype = node.numeric.dtype
        if dtype.kind not in "fc":
            return prim(node, axes)
        extreme = prim(_without_nan(node, prim.identity(dtype)), axes)
        nan = prim(node, axes) if dtype.kind == "c" else np.nan  # one part may be a number
        return ops.select(ops.reduce_min(ops.isnan(node), axes), nan, extreme)

    return reduce(
        function, combine if initial is None else from_initial, a, axis, keepdims, where=where
    )


rule(np.nanmax)(functools.partial(_nan_extreme, np.nanmax, ops.reduce_max))
rule(np.nanmin)(functools.partial(_nan_extreme, np.nanmin, ops.reduce_min))


def _squared_size(x: Node) -> Node:
    if is_complex(x.type):
        return ops.add(_squared_size(ops.real(x)), _squared_size(ops.imag(x)))
    return ops.multiply(x, x)


def _spread(
    function: Callable[..., Any],
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    ddof: Value = Known(0),
    keepdims: Value = FALSE,
    where: Value = TRUE,
) -> Value:
    if dtype_or(dtype, FLOAT.dtype) != FLOAT.dtype:  # NumPy would mix two precisions
        raise Unsupported("the only `dtype` supported for a variance is float64")

    a = arrays.numeric(a)
    if is_complex_value(a) and dtype == NONE:
        dtype = Known(np.result_type(example(a)))

    def combine(node: Node, axes: tuple[int, ...]) -> Node:
        count = ops.cast(count_of(node, axes), FLOAT.dtype)
        if where != TRUE:
            count = ops.reduce_sum(ops.cast(chosen(node, where), FLOAT.dtype), axes)
        node = left_out(node, where, 0)
        mean = ops.divide(ops.reduce_sum(node, axes), ops.cast(count, node.numeric.dtype))
        if mean.numeric.ndim:
            mean = arrays.stretched(functools.reduce(ops.expand_dims, axes, mean), ops.shape(node))
        total = ops.reduce_sum(_squared_size(left_out(ops.subtract(node, mean), where, 0)), axes)
        freedom = ops.maximum(ops.subtract(count, float_argument(ddof)), 0)
        variance = ops.divide(total, ops.cast(freedom, total.numeric.dtype))
        return variance if function is np.var else ops.sqrt(variance)

    return reduce(function, combine, a, axis, keepdims, dtype, via_temporary=True, where=where)


for _function in (np.var, np.std):
    rule(
        _function,
        samples=["f(matrix, 1, ddof=1, keepdims=True)", "f(vector, dtype=float)", "f(waves)"],
    )(functools.partial(_spread, _function))
    METHODS[np.ndarray, _function.__name__] = METHODS[np.generic, _function.__name__] = _function
