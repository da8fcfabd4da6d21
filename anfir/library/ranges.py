"""Evenly spaced numbers, rounded just as NumPy rounds them."""

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT
from anfir.library import arrays
from anfir.library.control import branch
from anfir.library.creation import dtype_or, require_addressable
from anfir.library.examples import ask, example
from anfir.library.iteration import counted, items_of
from anfir.library.numbers import index_node
from anfir.library.registry import rule
from anfir.library.staging import call, known, require
from anfir.library.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Number,
    Value,
    checked_dtype,
    python_type,
    tuple_of,
)


def _float_count(start: Node, stop: Node, step: Node) -> Node:
    distance = ops.subtract(stop, start)
    steps = ops.divide(distance, step)
    require(ops.equal(steps, steps), ValueError, "arange: cannot compute length")
    require(ops.less(ops.absolute(steps), 2.0**63), ValueError, "Maximum allowed size exceeded")
    # The quotient may underflow, yet the start is there if the step leads towards the stop.
    has_start = ops.select(ops.greater(step, 0), ops.greater(distance, 0), ops.less(distance, 0))
    return ops.maximum(ops.cast(ops.ceil(steps), INT.dtype), ops.cast(has_start, INT.dtype))


def _floats(start: Node, step: Node, count: Node) -> Node:
    """The first two are as given, and their difference is the step of the others."""
    i, second = ops.cast(ops.iota(count), FLOAT.dtype), ops.add(start, step)
    later = ops.add(start, ops.multiply(i, ops.subtract(second, start)))
    return ops.select(ops.equal(i, 0), start, ops.select(ops.equal(i, 1), second, later))


@rule(np.arange)
def _arange(
    first: Value, stop: Value = NONE, step: Value = Known(1), /, dtype: Value = NONE
) -> Value:
    bounds = (Known(0), first, step) if stop == NONE else (first, stop, step)
    types = list(map(python_type, bounds))
    if not all(issubclass(kind, int | float | np.int64) for kind in types):
        raise Unsupported("`np.arange` is supported for 64-bit ints and floats")
    natural = FLOAT.dtype if any(issubclass(kind, float) for kind in types) else INT.dtype
    wanted = dtype_or(dtype, natural)
    if wanted != natural and not (natural == INT.dtype and wanted == FLOAT.dtype):
        raise Unsupported(f"`np.arange` with dtype {wanted} is not supported")
    start, end, stride = (arrays.contents(bound, natural) for bound in bounds)
    require(ops.not_equal(stride, 0), ZeroDivisionError, "division by zero")
    if natural == FLOAT.dtype:
        count = _float_count(start, end, stride)
        require_addressable([count], wanted)
        return arrays.allocate(_floats(start, stride, count))
    count = counted(items_of(call(range, *bounds))).length()
    require_addressable([count], wanted)
    return arrays.allocate(ops.cast(ops.add(start, ops.multiply(ops.iota(count), stride)), wanted))


@rule(np.linspace)
def _linspace(
    start: Value,
    stop: Value,
    num: Value = Known(50),
    endpoint: Value = TRUE,
    retstep: Value = FALSE,
    dtype: Value = NONE,
) -> Value:
    ends = [arrays.numeric(start), arrays.numeric(stop)]
    if any(isinstance(end, Array) and end.ndim for end in ends):
        raise Unsupported("`np.linspace` between arrays is not supported")
    natural = checked_dtype(ask(np.linspace, example(ends[0]), example(ends[1])).dtype)
    wanted, count = dtype_or(dtype, natural), index_node(num)
    message = "Number of samples, {}, must be non-negative."
    require(ops.greater_equal(count, 0), ValueError, message, count)
    require_addressable([count], natural)
    first, last = (arrays.contents(end, natural) for end in ends)
    is_closed = bool(known(endpoint, "`endpoint`"))
    gaps, distance = ops.subtract(count, int(is_closed)), ops.subtract(last, first)
    divisor, i = ops.cast(ops.maximum(gaps, 1), natural), ops.cast(ops.iota(count), natural)
    step = ops.divide(distance, divisor)
    underflowed = ops.multiply(ops.divide(i, divisor), distance)
    values = ops.add(ops.select(ops.equal(step, 0), underflowed, ops.multiply(i, step)), first)
    if is_closed:
        values = ops.select(ops.equal(ops.iota(count), ops.maximum(gaps, 1)), last, values)
    array = arrays.allocate(ops.cast(ops.floor(values) if wanted.kind in "iu" else values, wanted))
    if not known(retstep, "`retstep`"):
        return array
    spacing = branch(ops.greater(gaps, 0), lambda: Number(step, False), lambda: Known(np.nan))
    return tuple_of([array, spacing])
