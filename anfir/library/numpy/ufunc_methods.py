"""The methods `outer`, `reduce`, `accumulate` and `reduceat` of the binary ufuncs."""

import operator
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.staging import Raises, call, known
from anfir.library.abstract.values import FALSE, NONE, Known, Value, lift
from anfir.library.emit import arrays
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import (
    complex_from,
    dtype_of,
    finished,
    merged_last,
    model_of,
    one_axis,
    swapped,
)
from anfir.library.numpy.scans import scan

_SHORT_SEGMENT = 16  # terms that may be added in turn
_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def _binary(value: Value) -> np.ufunc:
    ufunc = known(value, "a ufunc")
    if not isinstance(ufunc, np.ufunc) or ufunc.signature or ufunc.nout != 1:
        raise Unsupported("the methods of this function are not supported")
    if ufunc.nin != 2:
        raise Raises(ValueError("this method is only supported for binary functions"))
    return ufunc


@rule(np.ufunc.outer, samples=["f(np.subtract, vector, line)"])
def _outer(ufunc: Value, a: Value, b: Value, /, **options: Value) -> Value:
    left, right = arrays.as_array(a), arrays.as_array(b)
    return call(
        _binary(ufunc), call(operator.getitem, left, (..., *[None] * right.ndim)), right, **options
    )


@definition()
def _fold(ufunc: Any, a: Any, axis: Any, start: Any, model: Any) -> Any:
    table = merged_last(a, axis).astype(dtype_of(model))
    out, count = np.empty(table.shape[:-1], table.dtype), table.shape[-1]
    if start is None and count == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    flat = out.reshape(out.size)
    for k, row in enumerate(table.reshape(out.size, count)):
        total = row[0] if start is None else start
        for item in row[1:] if start is None else row:
            total = ufunc(total, item)
        flat[k] = total
    return finished(out, model, axis, a.ndim)


@rule(
    np.ufunc.reduce, samples=["f(np.maximum, matrix, 1, keepdims=True)", "f(np.logaddexp, vector)"]
)
def _reduce(
    ufunc: Value,
    array: Value,
    /,
    axis: Value = Known(0),
    *,
    keepdims: Value = FALSE,
    **options: Value,
) -> Value:
    function, a = _binary(ufunc), arrays.as_array(array)
    model = model_of(Known(_reduced), ufunc, a, axis=axis, keepdims=keepdims)
    axis = axis if a.ndim else NONE
    if function in _REDUCTIONS:
        return call(_REDUCTIONS[function], a, axis, keepdims=keepdims, **options)
    if options:
        raise Unsupported(f"`{next(iter(options))}` is not supported in this reduction")
    start = None if function.identity is None else function.reduce(np.empty(0, a.dtype))
    return call(_fold, function, a, axis, lift(start), model)


@rule(np.ufunc.accumulate, samples=["f(np.multiply, matrix, 1)"])
def _accumulate(
    ufunc: Value, array: Value, /, axis: Value = Known(0), dtype: Value = NONE
) -> Value:
    function = _binary(ufunc)
    if dtype != NONE and function not in (np.add, np.multiply):
        raise Unsupported("`dtype` is not supported in this accumulation")
    return scan(function.accumulate, function, array, axis, dtype)


@definition()
def _long_sum(segment: Any) -> Any:
    """Along the first axis. It is moved last, where a sum loses as few digits as NumPy's does."""
    rows = np.ascontiguousarray(np.moveaxis(segment, 0, -1))
    total = np.sum(rows, -1)
    if np.any(total == 0):  # `sum` starts from 0.0, but `reduceat` keeps the sign of -0.0
        return differentiated_as(
            np.where(np.all(np.signbit(rows), -1), -abs(total), total)[()], total
        )
    return total


@definition(np.ufunc.reduceat, samples=["f(np.add, line, indices)"])
def _reduceat(ufunc: Any, array: Any, /, indices: Any, axis: int = 0) -> Any:
    a, starts = np.asarray(array), np.asarray(indices)
    model = model_of(_reduced_at_zero, ufunc, a, axis=axis)
    if starts.ndim != 1:
        raise ValueError("the indices must have one dimension")
    own = one_axis(axis, a.ndim)
    source = swapped(a, own, 0)
    if np.any((starts < 0) | (starts >= len(source))):
        raise IndexError("index out-of-bounds in reduceat")
    out = np.empty((len(starts), *source.shape[1:]), dtype_of(model))
    for k, start in enumerate(starts):
        stop = int(starts[k + 1]) if k + 1 < len(starts) else len(source)
        out[k] = source[start]
        if ufunc is np.add and out.dtype.kind == "f" and stop - start > _SHORT_SEGMENT:
            out[k] = _long_sum(source[start:stop])
        elif ufunc is np.add and out.dtype.kind == "c" and stop - start > _SHORT_SEGMENT:
            segment = source[start:stop]
            out[k] = complex_from(_long_sum(segment.real), _long_sum(segment.imag))
        else:
            for j in range(start + 1, stop):
                out[k] = ufunc(out[k], source[j].astype(out.dtype))
    return finished(swapped(out, own, 0), model)


def _reduced(ufunc: np.ufunc, a: Any, **options: Any) -> Any:
    return ufunc.reduce(a, **options)


def _reduced_at_zero(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    return ufunc.reduceat(a, [0, 0], axis)


for _name in ("outer", "reduce", "accumulate", "reduceat"):
    METHODS[np.ufunc, _name] = getattr(np.ufunc, _name)
