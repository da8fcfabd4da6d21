"""Views, reductions and the other pure primitives, by name."""

import math
from collections.abc import Sequence

import numpy as np

from anfir_onnx.builder import BOOL, INT, Value
from anfir_onnx.elementwise import Rule, computable, is_negative, isnan


def pick(x: Value, *indices: Value) -> Value:
    """`x[indices]`, for indices of one shape."""
    if not indices:
        return x
    position = indices[0]
    for axis, index in enumerate(indices[1:], 1):
        position = position * x.size(axis) + index
    return _merge_axes(x, 0, len(indices)).op("Gather", position)


def _merge_axes(x: Value, start: int, stop: int) -> Value:
    length = x.op("Shape", dtype=INT, start=start, end=stop).op("ReduceProd")
    before, after = x.op("Shape", dtype=INT, end=start), x.op("Shape", dtype=INT, start=stop)
    return x.reshape(before.op("Concat", length, after, axis=0))


def _slice(x: Value, axis: Value, start: Value, count: Value, step: Value) -> Value:
    # Slice clamps its bounds, as it must here: anfir may hoist a slice above its checks.
    stop = start + count * step
    stop = count.equals(0).where(start, (stop < 0).where(-(2**63), stop))
    return x.op("Slice", start.flat(), stop.flat(), axis.flat(), step.flat())


def _windows(x: Value, axis: Value, count: Value, width: Value) -> Value:
    along = int(axis.constant)
    runs = x.op("Gather", count.iota().op("Unsqueeze", [1]) + width.iota(), axis=along)
    return runs.op("Transpose", perm=[*range(along + 1), *range(along + 2, x.ndim + 1), along + 1])


def _diagonal(x: Value) -> Value:
    n = x.size(-1)
    return _merge_axes(x, x.ndim - 2, x.ndim).op("Gather", n.iota() * (n + 1), axis=-1)


def _reshape(x: Value, *sizes: Value) -> Value:
    return x.reshape(x.builder.vector(sizes))


def _reduce(op: str, x: Value, axes: Sequence[int]) -> Value:
    return x.op(op, list(axes), keepdims=0, noop_with_empty_axes=1)


def _any(test: Value, axes: Sequence[int]) -> Value:
    return _reduce("ReduceSum", test.cast(INT), axes) > 0


def _sum(x: Value, axes: Sequence[int]) -> Value:
    if x.dtype.kind == "f":
        return _reduce("ReduceSum", x, axes) + 0
    # onnxruntime sums ints as floats. Each of these parts has a sum that a float holds exactly.
    rest = computable(x).cast(INT)
    total = rest.like(0)
    for shift in (0, 22, 44):
        part = rest.op("BitwiseAnd", 2**22 - 1)
        total, rest = total + _reduce("ReduceSum", part, axes) * 2**shift, (rest - part) / 2**22
    return total


def _sum_cotangents(x: Value, axes: Sequence[int]) -> Value:
    """A sum of negative zeros stays negative."""
    return _any(~(x.equals(0) & is_negative(x)), axes).where(_sum(x, axes), -0.0)


def _sum_to(x: Value, *sizes: Value) -> Value:
    differs = ~x.shape().equals(x.builder.vector(sizes))
    return x.op("ReduceSum", differs.op("NonZero", dtype=INT).flat(), noop_with_empty_axes=1)


def _extremum(op: str) -> Rule:
    def rule(x: Value, axes: Sequence[int]) -> Value:
        if x.dtype == BOOL:
            return _any(x, axes) if op == "ReduceMax" else ~_any(~x, axes)
        best = _reduce(op, computable(x), axes)
        return _any(isnan(x), axes).where(math.nan, best) if x.dtype.kind == "f" else best

    return rule


def _position(op: str) -> Rule:
    def rule(x: Value, axis: Value) -> Value:
        along, nans = int(axis.constant), isnan(computable(x))
        first_nan = nans.cast(INT).op("ArgMax", axis=along, keepdims=0)
        best = computable(x).op(op, dtype=INT, axis=along, keepdims=0)
        return _any(nans, [along]).where(first_nan, best)

    return rule


def _roll(x: Value, axis: Value, shift: Value) -> Value:
    n = x.size(int(axis.constant))
    return x.op("Gather", (n.iota() - shift).op("Mod", n.op("Max", 1)), axis=int(axis.constant))


def _nonzero(x: Value) -> Value:
    return x.cast(BOOL).flat().op("NonZero", dtype=INT).flat()


def _compress(x: Value, mask: Value, count: Value) -> Value:
    return _merge_axes(x, x.ndim - mask.ndim, x.ndim).op("Gather", _nonzero(mask), axis=-1)


def _expand(x: Value, mask: Value, zero: Value) -> Value:
    padded = x.op("Pad", [1, 0], zero.cast(x.dtype), [x.ndim - 1])
    ones = mask.cast(INT)
    return padded.op("Gather", ones.flat().op("CumSum", 0).reshape(mask.shape()) * ones, axis=-1)


def is_strided(addresses: Value, ndim: int) -> Value:
    """Whether each axis has one stride, so that NumPy could view these elements."""
    result = addresses.builder.constant(True, BOOL)
    for axis in range(ndim):
        steps = _steps(addresses, axis)
        result &= ~_any(~steps.equals(steps.op("Slice", [0], [1])), [0])
    return result


def is_contiguous(addresses: Value) -> Value:
    return ~_any(~_steps(addresses.flat(), 0).equals(1), [0])


def _steps(x: Value, axis: int) -> Value:
    return (x.op("Slice", [1], [2**62], [axis]) - x.op("Slice", [0], [-1], [axis])).flat()


def _matmul(a: Value, b: Value) -> Value:
    return computable(a).op("MatMul", computable(b))


# These move elements without looking at them, so they apply to values and to addresses alike.
VIEWS: dict[str, Rule] = {
    "index": lambda x, axis, i: x.op("Gather", i, axis=int(axis.constant)),
    "slice": _slice,
    "windows": _windows,
    "diagonal": _diagonal,
    "transpose": lambda x, order: x.op("Transpose", perm=list(order)) if order else x,
    "expand_dims": lambda x, axis: x.op("Unsqueeze", [axis.constant]),
    "squeeze": lambda x, axis: x.op("Squeeze", [axis.constant]),
    "reshape": _reshape,
    "regroup": _reshape,
    "broadcast_to": lambda x, *sizes: x.op("Expand", x.builder.vector(sizes)),
    "stop_gradient": lambda x: x,
}

ARRAYS: dict[str, Rule] = {
    **VIEWS,
    "select": lambda test, x, y: test.where(x, y),
    "cast": lambda x, dtype: x.cast(np.dtype(dtype)),
    "copy": lambda x: x,
    "invert": lambda x: ~x if x.dtype == BOOL else x.op("BitwiseNot"),
    "dim": lambda x, axis: x.size(int(axis.constant)),
    "iota": lambda n: n.iota(),
    "broadcast_size": lambda m, n: m.equals(1).where(n, m),
    "reduce_sum": _sum,
    "sum_cotangents": _sum_cotangents,
    "sum_to": _sum_to,
    "reduce_max": _extremum("ReduceMax"),
    "reduce_min": _extremum("ReduceMin"),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "scan_sum": lambda x, axis, back: computable(x).op("CumSum", axis, reverse=int(back.constant)),
    "matmul": _matmul,
    "matmul_stacks": _matmul,
    "roll": _roll,
    "nonzero": _nonzero,
    "compress": _compress,
    "expand": _expand,
}
