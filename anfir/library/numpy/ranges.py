"""Evenly spaced numbers, rounded just as NumPy rounds them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import FLOAT, INT, DType, part_dtype
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, known, refuse_unless, require
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Number,
    Value,
    checked_dtype,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.creation import dtype_or
from anfir.library.numpy.intrinsics import laid_out_as, model_of, operand
from anfir.library.python.iteration import counted, items_of

_SHORT_STEP = 2**10  # with such steps, no array is long enough for its length to be rounded


def _rounded_up(steps: Node) -> Node:
    require(ops.equal(steps, steps), ValueError, "arange: cannot compute length")
    require(ops.less(ops.absolute(steps), 2.0**63), ValueError, "Maximum allowed size exceeded")
    return ops.cast(ops.ceil(steps), INT.dtype)


def _int_count(bounds: Sequence[Node], are_python: bool) -> Node:
    """NumPy divides in floats, so it may drop the last element of a `range` beyond 2**53."""
    if 0 < abs(ops.constant_or(bounds[2], 0)) <= _SHORT_STEP:
        return counted(items_of(call(range, *map(python_number, bounds)))).length()
    start, stop, step = (python_number(x) if are_python else Number(x, False) for x in bounds)
    steps = call(operator.truediv, call(operator.sub, stop, start), step)
    return ops.maximum(_rounded_up(arrays.contents(steps)), 0)


def _float_count(start: Node, stop: Node, step: Node) -> Node:
    distance = ops.subtract(stop, start)
    count = _rounded_up(ops.divide(distance, step))
    # The quotient may underflow, yet the start is there if the step leads towards the stop.
    has_start = ops.select(ops.greater(step, 0), ops.greater(distance, 0), ops.less(distance, 0))
    return ops.maximum(count, ops.cast(has_start, INT.dtype))


def _floats(start: Node, step: Node, count: Node, dtype: DType) -> Node:
    """The first two are as given, and their difference is the step of the others."""
    i, second = ops.cast(ops.iota(count), dtype), ops.cast(ops.add(start, step), dtype)
    start = ops.cast(start, dtype)
    later = ops.add(start, ops.multiply(i, ops.subtract(second, start)))
    return ops.select(ops.equal(i, 0), start, ops.select(ops.equal(i, 1), second, later))


def _refuse_unless_exact(dtype: DType, start: Node, step: Node, count: Node) -> None:
    """NumPy steps in the narrow dtype, which is the same only while nothing rounds or wraps."""
    low, high = (
        (-(2**23), 2**23) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    last = ops.add(start, ops.multiply(ops.subtract(count, 1), step))
    above = ops.greater_equal(ops.minimum(start, last), low)
    below = ops.less_equal(ops.maximum(start, last), min(high, 2**63 - 1))
    fits = ops.bitwise_or(ops.bitwise_and(above, below), ops.equal(count, 0))
    refuse_unless(fits, f"`np.arange` beyond the exact range of {dtype} is not supported")


@rule(
    np.arange,
    samples=[
        "f(5)",
        "f(number, stop=3, step=0.5)",
        "f(0.1, 2, 0.3, np.float32)",
        "f(9, 0, -2, dtype=np.float32)",
    ],
)
def _arange(
    leading: Value | None = None,
    /,
    stop: Value = NONE,
    step: Value = Known(1),
    dtype: Value = NONE,
    *,
    start: Value | None = None,
) -> Value:
    if (leading and start) or (stop == NONE and not leading):
        raise Unsupported("`np.arange` needs a stop, and at most one start")
    if leading and stop == NONE:
        is_short = python_type(leading) in (np.int8, np.int16, np.int32) and step == Known(1)
        stop = call(int, leading) if is_short else leading
        leading = None
    bounds = leading or start or Known(0), stop, step
    types = list(map(python_type, bounds))
    if not all(issubclass(kind, int | float | np.int64) for kind in types):
        raise Unsupported("`np.arange` is supported for 64-bit ints and floats")
    natural = FLOAT.dtype if any(issubclass(kind, float) for kind in types) else INT.dtype
    wanted = dtype_or(dtype, natural)
    if wanted.kind == "c":
        return call(np.array, _arange(*bounds, Known(part_dtype(wanted))), wanted)
    if wanted != natural and wanted.kind not in ("iuf" if natural == INT.dtype else "f"):
        raise Unsupported(f"`np.arange` of these bounds with dtype {wanted} is not supported")
    first, end, stride = (arrays.contents(bound, natural) for bound in bounds)
    are_python = not any(map(arrays.is_numpy_scalar, bounds))
    if are_python:
        require(ops.not_equal(stride, 0), ZeroDivisionError, "division by zero")
    if natural == FLOAT.dtype:
        count = _float_count(first, end, stride)
        arrays.require_addressable([count], wanted)
        return arrays.allocate(_floats(first, stride, count, wanted))
    count = _int_count([first, end, stride], are_python)
    arrays.require_addressable([count], wanted)
    if wanted not in (INT.dtype, FLOAT.dtype):
        _refuse_unless_exact(wanted, first, stride, count)
    return arrays.allocate(ops.cast(ops.add(first, ops.multiply(ops.iota(count), stride)), wanted))


@definition()
def _between_arrays(start: Any, stop: Any, num: int, endpoint: bool, dtype: Any, axis: int) -> Any:
    distance, gaps = stop - start, max(num - 1 if endpoint else num, 1)
    i = np.arange(num).astype(distance.dtype).reshape((num,) + (1,) * distance.ndim)
    step = distance / gaps
    values = i / gaps * distance if np.any(step == 0) else i * step
    values += start
    if endpoint and num > 1:
        values[-1] = stop
    moved = np.moveaxis(values, 0, axis)
    moved = laid_out_as(model_of(np.linspace, start, stop, 2, axis=axis), moved)
    return np.asarray(np.floor(moved) if dtype.kind in "iu" else moved, dtype)


@rule(np.linspace, samples=["f(number, 3, 4, retstep=True)", "f(vector, other, 3, False, axis=1)"])
def _linspace(
    start: Value,
    stop: Value,
    num: Value = Known(50),
    endpoint: Value = TRUE,
    retstep: Value = FALSE,
    dtype: Value = NONE,
    axis: Value = Known(0),
) -> Value:
    ends = [arrays.numeric(start), arrays.numeric(stop)]
    ask(np.linspace, example(ends[0]), example(ends[1]), axis=known(axis, "an axis"))
    natural = checked_dtype(ask(np.linspace, example(ends[0]), example(ends[1])).dtype)
    wanted, count = dtype_or(dtype, natural), index_node(num)
    message = "Number of samples, {}, must be non-negative."
    require(ops.greater_equal(count, 0), ValueError, message, count)
    arrays.require_addressable([count], natural)
    if any(isinstance(end, Array) and end.ndim for end in ends):
        if known(retstep, "`retstep`"):
            raise Unsupported("`retstep` is not supported between arrays")
        bounds = (call(np.asarray, end, natural) for end in ends)
        return call(_between_arrays, *bounds, python_number(count), endpoint, wanted, axis)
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


@definition(np.geomspace, samples=["f(number, 30, 4)", "f(-2, -number, 3, endpoint=False)"])
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    dtype = np.result_type(operand(start), operand(stop), np.float64)
    first, last = np.asarray(start, dtype)[()], np.asarray(stop, dtype)[()]
    refuse_if(np.ndim(first) + np.ndim(last) > 0, "`np.geomspace` between arrays is not supported")
    if first == 0 or last == 0:
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(first)
    values = np.logspace(np.log10(first / sign), np.log10(last / sign), num, endpoint) * sign
    values[:1] = first
    if endpoint and num > 1:
        values[-1] = last
    return values
