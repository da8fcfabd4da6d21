"""Medians and quantiles. They are read from a sorted copy, whose derivative is known."""

import functools
from typing import Any

import numpy as np

from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import FALSE, NONE, Known, Value
from anfir.library.emit import arrays
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import (
    dtype_of,
    finished,
    merged_last,
    model_of,
    operand,
    refuse,
)

_ROW_BY_ROW = 600  # NumPy takes rows of this length one at a time, and so gives C order


@definition()
def _middle(ordered: Any) -> Any:
    count = ordered.shape[-1]
    return np.mean(ordered[..., (count - 1) // 2 : count // 2 + 1], -1)


@definition()
def _spoilt_by_nan(found: Any, ordered: Any) -> Any:
    if ordered.dtype.kind not in "fc":
        return found
    last = ordered[..., -1:]
    return np.where(np.isnan(last).any(-1), last.sum(-1), found)


@definition(np.median, samples=["f(matrix, 1, keepdims=True)", "f(vector)"])
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    model = model_of(np.median, a, axis=axis, keepdims=keepdims)
    ordered = np.sort(merged_last(a, axis))
    return finished(_spoilt_by_nan(_middle(ordered), ordered), model, axis, a.ndim)


@definition(np.nanmedian)
def _nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    model = model_of(np.nanmedian, a, axis=axis, keepdims=keepdims)
    ordered = np.sort(merged_last(a, axis))
    found = np.empty(ordered.shape[:-1], dtype_of(model))
    for k, row in enumerate(ordered.reshape(found.size, ordered.shape[-1])):
        found.reshape(found.size)[k] = _middle(row[: np.sum(row == row)])
    result = finished(found, model, axis, a.ndim)
    return result.copy() if result.ndim > 1 and ordered.shape[-1] >= _ROW_BY_ROW else result


@definition()
def _at_position(ordered: Any, position: Any, method: str, dtype: Any) -> Any:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        refuse("this `method` of finding a quantile is not supported")
    below = int(np.floor(position))
    if method == "nearest":
        return ordered[..., int(np.rint(position))]
    if method == "higher":
        return ordered[..., int(np.ceil(position))]
    if method == "lower" or dtype.kind != "f":
        return ordered[..., below]
    share = position - below
    if method == "midpoint":
        share = np.ceil(share) / 2
    low, high = ordered[..., below], ordered[..., min(below + 1, ordered.shape[-1] - 1)]
    if method == "linear" and below == ordered.shape[-1] - 1 and below > 0:
        # The top quantile has the slope from its left.
        rise = np.nan_to_num(high - ordered[..., below - 1], posinf=0.0) * share.astype(dtype)
        return differentiated_as(high - (high - low), high + rise)
    # Starting from the nearer end keeps the result exact at both.
    if share < 0.5:
        return low + (high - low) * share.astype(dtype)
    return high - (high - low) * (1 - share).astype(dtype)


@definition()
def _quantiles(a: Any, q: Any, axis: Any, method: str, model: Any, skips_nan: bool) -> Any:
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    refuse_if(a.size == 0, "a quantile of an empty array is not supported")
    ordered, dtype = np.sort(merged_last(a, axis)), dtype_of(model)
    count = ordered.shape[-1]
    rows = ordered.reshape(ordered.size // count, count)
    found = np.empty((q.size, len(rows)), dtype)
    for i, row in enumerate(rows):
        valid = int(np.sum(row == row)) if row[-1] != row[-1] else count
        for k, fraction in enumerate(q.flatten()):
            if valid == count or (skips_nan and valid > 0):
                found[k, i] = _at_position(row[:valid], (valid - 1) * fraction, method, dtype)
            else:
                found[k, i] = row[-1]
    return finished(found.reshape(q.shape + ordered.shape[:-1]), model, axis, a.ndim)


def _quantile_of(
    function: Value,
    a: Value,
    q: Value,
    axis: Value = NONE,
    *,
    method: Value = Known("linear"),
    keepdims: Value = FALSE,
) -> Value:
    array = arrays.as_array(a)
    model = model_of(function, array, operand(q), axis=axis, method=method, keepdims=keepdims)
    if function in (Known(np.percentile), Known(np.nanpercentile)):
        q = call(np.divide, q, 100)
    skips_nan = function in (Known(np.nanquantile), Known(np.nanpercentile))
    return call(_quantiles, array, call(np.asarray, q), axis, method, model, skips_nan)


for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    rule(
        _function, samples=["f(matrix, vector, 1, keepdims=True)", "f(line, 0.4, method='lower')"]
    )(functools.partial(_quantile_of, Known(_function)))
