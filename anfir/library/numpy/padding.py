"""`np.pad`. The axes are padded in turn, so the corners come from the later one."""

import operator
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition, rule, without_unions
from anfir.library.abstract.staging import Raises, call, known, require
from anfir.library.abstract.values import Array, Known, Value, is_numeric, python_number, tuple_of
from anfir.library.emit import arrays
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.axes import EVERYTHING, along
from anfir.library.numpy.tiling import new_like

_STATISTICS = ("maximum", "minimum", "mean", "median")
_MODES = ("constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp", *_STATISTICS)


def _pairs(given: Value, ndim: int) -> list[list[Value]]:
    """For each axis, the value before it and the value after it."""
    if is_numeric(given) and not isinstance(given, Array):
        return [[given, given]] * ndim
    if arrays.as_array(given).ndim > 2:
        raise Raises(ValueError("input operand has more dimensions than allowed"))
    table = call(np.full, (ndim, 2), given)
    return [[call(operator.getitem, table, (k, side)) for side in range(2)] for k in range(ndim)]


@definition()
def sources(positions: Any, n: int, mode: str) -> Any:
    """The element that each position outside an axis of length `n` repeats."""
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), n - 1)
    if mode == "wrap":
        return positions % max(n, 1)
    shared = 1 if mode == "symmetric" else 0
    period = max(2 * (n - 1 + shared), 1)
    phase = positions % period
    return np.where(phase < n, phase, period - shared - phase)


@definition()
def _statistic(inside: Any, axis: int, mode: str) -> Any:
    if mode in ("maximum", "minimum"):
        return (np.max if mode == "maximum" else np.min)(inside, axis, keepdims=True)
    centre = (np.mean if mode == "mean" else np.median)(inside, axis, keepdims=True)
    return np.rint(centre) if inside.dtype.kind in "iu" else centre


@definition()
def _ramp(outermost: Any, edge: Any, width: int, axis: int) -> Any:
    return np.linspace(np.asarray(outermost), edge, width, False, dtype=edge.dtype, axis=axis)


@definition()
def _extend(band: Any, axis: int, before: int, n: int, mode: str, values: Any) -> None:
    start, end = along(axis, slice(None, before)), along(axis, slice(before + n, None))
    if mode == "constant":
        band[start], band[end] = values
        return
    after = band.shape[axis] - before - n
    if n == 0 and before + after > 0:
        raise ValueError("can't extend an empty axis using modes other than 'constant' or 'empty'")
    if band.size == 0:
        return
    inside = band[along(axis, slice(before, before + n))]
    if mode in _STATISTICS:
        band[start] = band[end] = _statistic(inside, axis, mode)
        return
    if mode == "linear_ramp":
        band[start] = _ramp(values[0], inside[along(axis, 0)], before, axis)
        band[end] = np.flip(_ramp(values[1], inside[along(axis, -1)], after, axis), axis)
        return
    band[start] = band[along(axis, before + sources(np.arange(-before, 0), n, mode))]
    band[end] = band[along(axis, before + sources(np.arange(n, n + after), n, mode))]


@rule(
    np.pad,
    samples=[
        "f(matrix, (1, 2), constant_values=number)",
        "f(vector, 4, 'reflect')",
        "f(matrix, 1, 'mean')",
        "f(vector, 2, 'linear_ramp', end_values=1)",
    ],
)
def _pad(
    array: Value,
    pad_width: Value,
    mode: Value = Known("constant"),
    *,
    constant_values: Value | None = None,
    end_values: Value | None = None,
) -> Value:
    source, name = arrays.as_array(array), known(mode, "`mode`")
    if name not in _MODES:
        raise Unsupported(f"`np.pad` supports the modes {', '.join(_MODES)}")
    if (constant_values and name != "constant") or (end_values and name != "linear_ramp"):
        raise Raises(ValueError(f"unsupported keyword arguments for mode '{name}'"))
    if arrays.as_array(pad_width).dtype.kind != "i":
        raise Raises(TypeError("`pad_width` must be of integral type."))
    widths = [list(map(index_node, pair)) for pair in _pairs(pad_width, source.ndim)]
    valid = arrays.all_of([ops.greater_equal(width, 0) for pair in widths for width in pair])
    require(valid, ValueError, "index can't contain negative values")
    fill = call(operator.getitem, arrays.as_array(constant_values or end_values or Known(0)), ())
    values, sizes = _pairs(fill, source.ndim), ops.shape(source.node)
    ends = [ops.add(before, size) for (before, _), size in zip(widths, sizes, strict=True)]
    inside = [
        call(slice, python_number(before), python_number(end))
        for (before, _), end in zip(widths, ends, strict=True)
    ]

    def filled(out: Value) -> Value:
        call(operator.setitem, out, tuple(inside), source)
        for k, size in enumerate(sizes):
            band = call(operator.getitem, out, (*[EVERYTHING] * (k + 1), *inside[k + 1 :]))
            extents = python_number(widths[k][0]), python_number(size)
            call(_extend, band, k, *extents, name, tuple(values[k]))
        return out

    totals = (ops.add(end, after) for (_, after), end in zip(widths, ends, strict=True))
    out = new_like(source, tuple_of(map(python_number, totals)))
    return without_unions([out], lambda one: filled(one[0]))
