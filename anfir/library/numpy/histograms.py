"""Counting values into bins. Weights and edges have derivatives; the choice of bin has none."""

from typing import Any

import numpy as np

from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.abstract.values import Value
from anfir.library.numpy.intrinsics import from_numpy, integers_from, intrinsic, refuse

_BLOCK = 1 << 16  # weights that are added in turn, before their sums are


@definition(np.bincount, samples=["f(indices, vector, minlength=5)", "f(indices)"])
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    labels = np.asarray(x)
    if labels.ndim != 1:
        raise ValueError("the labels must have one dimension")
    if labels.dtype.kind in "fc":
        if not isinstance(x, np.ndarray):
            refuse("`bincount` of a list that is empty or holds floats is not supported")
        raise TypeError("Cannot cast array data from floats to ints according to the rule 'safe'")
    labels = np.asarray(labels, np.intp)
    if minlength < 0 or np.any(labels < 0):
        raise ValueError("neither the labels nor 'minlength' may be negative")
    length = max(int(labels.max()) + 1 if len(labels) else 0, int(minlength))
    if weights is None:
        counts = np.zeros(length, np.intp)
        for label in labels:
            counts[label] += 1
        return counts
    weights = np.asarray(weights, np.float64)
    if weights.shape != labels.shape:
        raise ValueError("The weights and list don't have the same length.")
    refuse_if(len(labels) == 0, "`bincount` of no weights gives ints, which is not supported")
    totals = np.zeros(length)
    for k, label in enumerate(labels):
        totals[label] += weights[k]
    return totals


def _counts(a: Any, bins: Any, limits: Any) -> Any:
    return np.histogram(a, bins, limits)[0]


@intrinsic
def _edges_from_numpy(a: Value, bins: Value, limits: Value) -> Value:
    ends = example(limits)
    ends = ends and (ends[0] * 0, ends[1] * 0 + 1)  # of the same types, and surely in order
    like = ask(np.histogram_bin_edges, example(a), 1, ends)
    return from_numpy(np.histogram_bin_edges, like, a, bins, limits)


@definition()
def _edges(a: Any, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        return _edges_from_numpy(a, bins, limits)
    if np.ndim(bins):
        return np.asarray(bins)
    if limits is not None:  # the data then only decides the dtype
        return _edges_from_numpy(np.zeros(0, a.dtype), bins, (limits[0], limits[1]))
    if a.dtype.kind != "f":
        return _edges_from_numpy(a, bins, None)
    if a.size == 0:
        return np.linspace(0, 1, bins + 1, dtype=a.dtype)
    low, high = a.min(), a.max()
    if low == high:
        low, high = low - 0.5, high + 0.5
    return np.linspace(low, high, bins + 1, dtype=a.dtype)


def _bin_numbers(a: Any, edges: Any) -> Any:
    """From 1 up, and 0 for what is in no bin. The last bin includes its right edge."""
    numbers = np.minimum(edges.searchsorted(a, "right"), len(edges) - 1)
    return np.where(a <= edges[-1], numbers, 0)


@definition()
def _even_bin_numbers(a: Any, edges: Any) -> Any:
    """As `_bin_numbers`. The estimate is off by at most one bin, which the edges then show."""
    numbers, count, low, high = np.empty(len(a), np.intp), len(edges) - 1, edges[0], edges[-1]
    for i in range(len(a)):
        is_inside = (a[i] >= low) & (a[i] <= high)
        x = a[i] if is_inside else low
        k = min(int((x - low) / (high - low) * count), count - 1)
        k += int((x >= edges[k + 1]) & (k < count - 1)) - int(x < edges[k])
        numbers[i] = k + 1 if is_inside else 0
    return numbers


@definition()
def _extremes(a: Any, limits: Any) -> Any:
    """Data that gives the same edges, and the same errors."""
    return np.array([a.min(), a.max()]) if limits is None and a.size else np.zeros(0)


@definition(
    np.histogram,
    samples=["f(matrix, 3, (-2, 2), density=True)", "f(vector, [0, 0.5, 1], weights=other)"],
)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = np.asarray(a)
    refuse_if(a.dtype.kind == "c", "a histogram of complex values is not supported")
    is_even = a.dtype == np.float64 and not isinstance(bins, str) and np.ndim(bins) == 0
    # This also checks the arguments.
    totals = integers_from(_counts, 1, _extremes(a, range) if is_even else a, bins, range)
    edges = _edges(a, bins, range)
    if is_even and weights is None:
        totals = np.zeros(len(edges), np.intp)
        np.add.at(totals, _even_bin_numbers(a.ravel(), edges), 1)
        totals = totals[1:].copy()
    if weights is not None:
        weights = np.asarray(weights)
        if weights.shape != a.shape:
            raise ValueError("weights should have the same shape as a.")
        if weights.dtype.kind == "b":
            refuse("`weights` of bools are not supported")
        if not isinstance(bins, str) and np.ndim(bins):  # NumPy lets one spoil the later bins
            refuse_if(not np.isfinite(weights).all(), "`weights` must be finite with given edges")
        if is_even:
            numbers = _even_bin_numbers(a.ravel(), edges)
        else:
            numbers = integers_from(_bin_numbers, 1, a.flatten(), edges)
        is_inexact = weights.dtype.kind in "fc"
        totals = np.zeros(
            len(edges), np.result_type(weights, np.float64) if is_inexact else weights.dtype
        )
        flat = weights.flatten()
        for start in np.arange(0, len(flat), _BLOCK):
            block = np.zeros_like(totals)
            np.add.at(block, numbers[start : start + _BLOCK], flat[start : start + _BLOCK])
            totals += block
        totals = totals[1:].astype(weights.dtype)
    if fixed(density, "`density`"):
        return totals / np.diff(edges).astype(np.float64) / totals.sum(), edges
    return totals, edges
