"""Weighted means, covariances and other summaries that are built from sums."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import all_axes, is_known_to_be, one_axis, refuse
from anfir.library.numpy.statistics import as_copied, nan_as


@definition(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@definition()
def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    if weights.ndim == a.ndim:
        if weights.shape != a.shape:
            if axis is None:
                raise TypeError("Axis must be specified when shapes of a and weights differ.")
            refuse_if(len(all_axes(axis, a.ndim)) > 1, "permuted `weights` are not supported")
            raise ValueError("Shape of weights must be consistent with shape of a")
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = all_axes(axis, a.ndim)
    if len(axes) != 1:
        refuse("`weights` for several axes must have the shape of the array")
    if weights.shape != (a.shape[axes[0]],):
        raise ValueError("Shape of weights must be consistent with shape of a")
    return weights[(None,) * axes[0] + (slice(None),) + (None,) * (a.ndim - 1 - axes[0])]


@definition(
    np.average, samples=["f(matrix, 0, vector, returned=True)", "f(stack, (0, 1), keepdims=True)"]
)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = np.asarray(a)
    all_axes(axis, a.ndim)  # unlike a sum, it allows a number no axis
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        count = a.size / mean.size  # NumPy divides, and may raise, even if it returns no count
        return (mean, np.full_like(mean, count)[()]) if fixed(returned, "`returned`") else mean
    weights = _aligned(np.asarray(weights), a, axis)
    dtype = np.result_type(a.dtype, weights.dtype)
    if a.dtype.kind not in "fc":
        dtype = np.result_type(dtype, np.float64)
    weights = np.asarray(weights, dtype)
    total = np.sum(weights, axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, np.full_like(mean, total)[()]) if fixed(returned, "`returned`") else mean


@definition()
def _variables(given: Any, rowvar: bool) -> Any:
    """One row for each variable."""
    table = np.asarray(given, np.complex128 if np.iscomplexobj(given) else np.float64)
    if table.ndim > 2:
        raise ValueError("the data has more than 2 dimensions")
    if table.ndim < 2:
        return table.reshape(1, table.size)
    if rowvar:
        return table
    # NumPy's versions disagree on whether such a row is one variable.
    refuse_if(len(table) == 1, "a single row with `rowvar=False` is not supported")
    return table.T


@definition()
def _observation_weights(given: Any, count: int) -> Any:
    weights = np.asarray(given, np.float64)
    if weights.shape != (count,):
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


@definition(np.cov, samples=["f(matrix)", "f(vector, other, ddof=0, aweights=rising)"])
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    rowvar = fixed(rowvar, "`rowvar`")
    x = _variables(m, rowvar)
    refuse_if(len(x) == 0, "`cov` of no variables is not supported")
    if y is not None:
        x = np.concatenate((x, _variables(y, rowvar)))
    lost, count = (0 if bias else 1) if ddof is None else ddof, x.shape[1]
    if fweights is None and aweights is None:
        centred = weighted = x - x.mean(1, keepdims=True)
        freedom = np.float64(count - lost)
    else:
        if fweights is not None and np.any(np.round(fweights) != np.asarray(fweights)):
            raise TypeError("fweights must be integer")
        trust = 1.0 if aweights is None else _observation_weights(aweights, count)
        weights = trust * (1.0 if fweights is None else _observation_weights(fweights, count))
        centred = x - np.average(x, 1, weights, keepdims=True)
        weighted = centred * weights
        freedom = np.sum(weights) - lost * np.sum(weights * trust) / np.sum(weights)
    table = (centred @ weighted.T.conj()) * (1 / np.maximum(freedom, 0.0))
    if is_known_to_be(len(x), 1):
        return np.array(table[0, 0])
    refuse_if(len(x) < 2, "`cov` of under two variables needs a fixed number of them")
    return table


@definition(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    table = np.cov(x, y, rowvar)
    if table.ndim == 0:
        return table / table
    spreads = np.sqrt(np.diag(table).real)
    ratios = table / spreads[:, None] / spreads
    for part in (ratios.real, ratios.imag) if ratios.dtype.kind == "c" else (ratios,):
        part[...] = differentiated_as(np.clip(part, -1, 1), part)  # the clip only undoes rounding
    return ratios


@definition(np.nanvar, samples=["f(matrix, 1, ddof=1, keepdims=True)"])
def _nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = as_copied(np.asarray(a))
    if a.dtype.kind not in "fc":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    missing = np.isnan(a)
    deviations = np.where(missing, 0, a - np.nanmean(a, axis, keepdims=True))
    freedom = np.sum(~missing, axis, keepdims=keepdims) - ddof
    total = np.sum((deviations * deviations.conj()).real, axis, keepdims=keepdims)
    return (total / np.where(freedom > 0, freedom, np.nan)).astype(a.real.dtype)


@definition(np.nanstd)
def _nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@definition(np.nanprod)
def _nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = 1,
    where: Any = True,
) -> Any:
    return np.prod(nan_as(a, 1), axis, dtype, keepdims=keepdims, initial=initial, where=where)


@definition(np.nancumsum)
def _nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(nan_as(a, 0), axis, dtype)


@definition(np.nancumprod)
def _nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(nan_as(a, 1), axis, dtype)


@definition()
def _require_numbers(a: Any, axis: Any) -> None:
    if np.any(np.all(np.isnan(a), None if axis is None else one_axis(axis, np.ndim(a)))):
        raise ValueError("All-NaN slice encountered")


@definition(np.nanargmax)
def _nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmax(nan_as(a, -np.inf), axis, keepdims=keepdims)


@definition(np.nanargmin)
def _nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _require_numbers(a, axis)
    return np.argmin(nan_as(a, np.inf), axis, keepdims=keepdims)
