"""Models of pandas' operations on a Series. See Note [Emulated objects]."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anfir.library.abstract.asking import rarely
from anfir.library.abstract.registry import definition
from anfir.passes.specialize.fallback.emulated.intrinsics import is_emulated, read_only
from anfir.passes.specialize.fallback.emulated.labels import (
    Labels,
    align,
    are_equal,
    position_of,
    select,
)
from anfir.passes.specialize.fallback.live import Emulated


class Column(Emulated):
    """A Series. Its array is never written, so several may share one."""

    def __init__(self, values: Any, labels: Labels) -> None:
        self.values_ = values
        self.labels_ = labels

    def __iter__(self) -> Iterator[Any]:
        for value in self.values_:
            yield value.item()

    @staticmethod
    def rebuild(values: Any, labels: Labels) -> Any:
        return labels.on(values)


class ByPosition(Emulated):
    """`Series.iloc`."""

    def __init__(self, column: Column) -> None:
        self.column_ = column

    @staticmethod
    def rebuild(series: Any) -> Any:
        return series.iloc


class ByLabel(Emulated):
    """`Series.loc`."""

    def __init__(self, column: Column) -> None:
        self.column_ = column

    @staticmethod
    def rebuild(series: Any) -> Any:
        return series.loc


@definition()
def as_array(x: Any) -> Any:
    return read_only(x.values_) if is_emulated(x) else x


@definition()
def _is_scalar(x: Any) -> bool:
    return isinstance(x, (int, float, np.integer, np.floating, np.bool_))


@definition()
def _is_vector(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype.kind != "c"


@definition()
def _kind(x: Any) -> Any:
    return np.asarray(as_array(x)).dtype.kind


# Operators and ufuncs


@definition()
def unary(function: Any, x: Column) -> Any:
    return Column(function(x.values_), x.labels_)


@definition()
def _taken(values: Any, positions: Any) -> Any:
    if positions is None:
        return values
    return np.concatenate((values, np.full(1, np.nan, np.result_type(values, 1.0))))[positions]


@definition()
def _is_exact_as_float(x: Column) -> bool:
    """Whether the dtype of a result is the same with and without missing labels."""
    return bool(x.values_.dtype.kind == "f" or x.values_.dtype == np.int64)


@definition()
def _combined(function: Any, a: Any, b: Any, may_align: bool = False) -> Any:
    if is_emulated(a) and is_emulated(b):
        found = align(
            a.labels_, b.labels_, may_align and _is_exact_as_float(a) and _is_exact_as_float(b)
        )
        if found is None:
            return NotImplemented
        labels, left, right = found
        return Column(function(_taken(a.values_, left), _taken(b.values_, right)), labels)
    column, other = (a, b) if is_emulated(a) else (b, a)
    if not _is_scalar(other) and (
        not _is_vector(other) or rarely(len(other) != len(column.values_))
    ):
        return NotImplemented
    return Column(function(as_array(a), as_array(b)), column.labels_)


@definition()
def _weak(x: Any) -> Any:
    """Arithmetic takes a NumPy scalar as a Python number, which leaves float32 as it is."""
    return x.item() if isinstance(x, (np.integer, np.floating)) else x


@definition()
def _arithmetic(function: Any, a: Any, b: Any) -> Any:
    if _kind(a) != "f" and _kind(b) != "f":
        return NotImplemented
    return _combined(function, _weak(a), _weak(b), True)


@definition()
def _logical(function: Any, a: Any, b: Any) -> Any:
    return _combined(function, a, b) if _kind(a) == "b" and _kind(b) == "b" else NotImplemented


@definition()
def _on_floats(function: Any, x: Column) -> Any:
    return unary(function, x) if _kind(x) == "f" else NotImplemented


@definition()
def _matmul(function: Any, a: Any, b: Any) -> Any:
    if is_emulated(a) and a.values_.ndim == 2:  # a DataFrame
        return Column(a.values_ @ b, a.labels_) if _is_vector(b) else NotImplemented
    if is_emulated(a) and is_emulated(b):
        if rarely(not are_equal(a.labels_, b.labels_)):
            return NotImplemented
    elif np.ndim(a) not in (1, 2) or np.ndim(b) not in (1, 2):
        return NotImplemented
    return NotImplemented if rarely(a.shape[-1] != b.shape[0]) else as_array(a) @ as_array(b)


@definition()
def in_place(function: Any, column: Column, other: Any) -> Any:
    if is_emulated(other) and rarely(not are_equal(column.labels_, other.labels_)):
        return NotImplemented
    result = _arithmetic(function, column, other)
    if result is NotImplemented:
        return NotImplemented
    column.values_ = result.values_
    return column


# pandas sends each of these ufuncs to its operator.
_ARITHMETIC: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.remainder: operator.mod,
    np.power: operator.pow,
}
_LOGICAL: dict[Any, Any] = {
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
}
_SIGNS: dict[Any, Any] = {np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs}
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def elementwise(function: Any) -> tuple[Callable[..., Any], Any] | None:
    """The model of an operator or a ufunc, and the function that it applies to the numbers."""
    for table, model in ((_ARITHMETIC, _arithmetic), (_LOGICAL, _logical), (_SIGNS, _on_floats)):
        if function in table or function in table.values():
            return model, table.get(function, function)
    if function is operator.matmul:
        return _matmul, function
    is_ufunc = isinstance(function, np.ufunc) and function is not np.floor_divide
    if function is operator.invert or (is_ufunc and function.nin == 1):
        return unary, function
    return (_combined, function) if is_ufunc or function in _COMPARISONS else None


# Selection


@definition()
def _beside(column: Column, other: Any) -> Any:
    """A scalar, or an array with an element for each of the column's; otherwise None."""
    if is_emulated(other):
        return None if rarely(not are_equal(column.labels_, other.labels_)) else other.values_
    if _is_vector(other):
        return None if rarely(len(other) != len(column.values_)) else other
    return other if _is_scalar(other) else None


@definition()
def _at(column: Column, positions: Any) -> Any:
    return Column(column.values_[positions], select(column.labels_, positions))


@definition()
def _is_position(key: Any) -> bool:
    return isinstance(key, (int, np.integer)) and not isinstance(key, bool)


@definition()
def _is_span(key: Any) -> bool:
    if not isinstance(key, slice):
        return False
    return (key.start is None or _is_position(key.start)) and (
        key.stop is None or _is_position(key.stop)
    )


@definition()
def _by_label(column: Column, key: Any) -> Any:
    if _is_position(key) or isinstance(key, str):
        position = position_of(column.labels_, key)
        return NotImplemented if rarely(position < 0) else column.values_[position]
    mask = _beside(column, key)
    return _at(column, mask) if _is_vector(mask) and mask.dtype.kind == "b" else NotImplemented


@definition()
def get_item(column: Column, key: Any) -> Any:
    return _at(column, key) if _is_span(key) else _by_label(column, key)


@definition()
def get_by_label(indexer: ByLabel, key: Any) -> Any:
    return _by_label(indexer.column_, key)


@definition()
def get_by_position(indexer: ByPosition, key: Any) -> Any:
    if _is_position(key):
        return indexer.column_.values_[key]
    is_several = _is_span(key) or (_is_vector(key) and key.dtype.kind in "bi")
    return _at(indexer.column_, key) if is_several else NotImplemented


# Methods


@definition()
def _is_along_floats(column: Column, axis: Any) -> bool:
    return bool(_kind(column) == "f" and (axis is None or not rarely(axis != 0)))


@definition()
def _is_counted(values: Any, skipna: bool) -> Any:
    return ~np.isnan(values) | (not skipna)


@definition()
def _sum(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    return np.where(_is_counted(column.values_, skipna), column.values_, 0).sum()


@definition()
def _prod(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    return np.where(_is_counted(column.values_, skipna), column.values_, 1).prod()


@definition()
def _mean(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    count = int(_is_counted(column.values_, skipna).sum())
    return _sum(column, skipna=skipna) / count if count else np.nan


@definition()
def _var(column: Column, axis: Any = None, *, skipna: bool = True, ddof: int = 1) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    if len(column.values_) == 0:
        return np.nan
    values, is_counted = column.values_.astype(np.float64), _is_counted(column.values_, skipna)
    count = is_counted.sum()
    deviations = np.where(is_counted, values - np.where(is_counted, values, 0).sum() / count, 0)
    freedom = float(count - ddof) if count > ddof else np.nan
    return ((deviations**2).sum() / freedom).astype(column.values_.dtype)


@definition()
def _std(column: Column, axis: Any = None, *, skipna: bool = True, ddof: int = 1) -> Any:
    variance = _var(column, axis, skipna=skipna, ddof=ddof)
    return np.sqrt(variance) if isinstance(variance, np.floating) else variance


@definition()
def _of_counted(reduce: Any, column: Column, axis: Any, skipna: bool) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    if len(column.values_) == 0:
        return np.nan
    counted = column.values_[_is_counted(column.values_, skipna)]
    return reduce(counted) if len(counted) else counted.dtype.type(np.nan)


@definition()
def _min(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    return _of_counted(np.min, column, axis, skipna)


@definition()
def _max(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    return _of_counted(np.max, column, axis, skipna)


@definition()
def _cumsum(column: Column, axis: Any = None, *, skipna: bool = True) -> Any:
    if not _is_along_floats(column, axis):
        return NotImplemented
    values, is_counted = column.values_, _is_counted(column.values_, skipna)
    sums = np.where(is_counted, values, 0).cumsum()
    return Column(np.where(is_counted, sums, np.nan), column.labels_)


@definition()
def _shift(column: Column, periods: int = 1) -> Any:
    if _kind(column) != "f" or not _is_position(periods):
        return NotImplemented
    source = np.arange(len(column.values_)) - periods
    positions = np.where((source >= 0) & (source < len(column.values_)), source, -1)
    return Column(_taken(column.values_, positions), column.labels_)


@definition()
def _diff(column: Column, periods: int = 1) -> Any:
    earlier = _shift(column, periods)
    if earlier is NotImplemented:
        return NotImplemented
    return Column(column.values_ - earlier.values_, column.labels_)


@definition()
def _dropna(column: Column) -> Any:
    is_present = ~np.isnan(column.values_)
    return _copy(column) if is_present.all() else _at(column, is_present)


@definition()
def _where(column: Column, cond: Any, other: Any = np.nan) -> Any:
    is_kept, others = _beside(column, cond), _beside(column, other)
    # A narrower dtype widens or not by the values that it is given.
    if column.values_.dtype != np.float64 or others is None or not _is_vector(is_kept):
        return NotImplemented
    if _kind(is_kept) != "b" or _kind(others) == "b":
        return NotImplemented
    if _kind(others) != "f" and rarely(np.any(np.abs(others) > 2**53)):
        return NotImplemented
    return Column(np.where(is_kept, column.values_, others), column.labels_)


@definition()
def _fillna(column: Column, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return NotImplemented
    return _where(column, ~np.isnan(column.values_), value)


@definition()
def _clip(column: Column, lower: Any = None, upper: Any = None) -> Any:
    low, high = -np.inf if lower is None else lower, np.inf if upper is None else upper
    values = column.values_
    if not (values.dtype == np.float64 and _is_scalar(low) and _is_scalar(high)):
        return NotImplemented
    if rarely(not low <= high):
        return NotImplemented
    return Column(
        np.where(values < low, low, np.where(values > high, high, values)), column.labels_
    )


@definition()
def _to_numpy(column: Column, dtype: Any = None, copy: bool = False) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        return NotImplemented
    return np.array(column.values_, dtype) if copy else np.asarray(as_array(column), dtype)


@definition()
def _copy(column: Column) -> Any:
    return Column(column.values_, column.labels_)


@definition()
def _isna(column: Column) -> Any:
    return unary(np.isnan, column)


@definition()
def _notna(column: Column) -> Any:
    return Column(~np.isnan(column.values_), column.labels_)


@definition()
def _is_empty(column: Column) -> bool:
    return len(column.values_) == 0


METHODS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "prod": _prod,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "min": _min,
    "max": _max,
    "cumsum": _cumsum,
    "shift": _shift,
    "diff": _diff,
    "dropna": _dropna,
    "where": _where,
    "fillna": _fillna,
    "clip": _clip,
    "to_numpy": _to_numpy,
    "copy": _copy,
    "isna": _isna,
    "notna": _notna,
}
ARITHMETIC = {function.__name__: function for function in _ARITHMETIC.values()}
OPERATOR_METHODS: dict[str, Any] = {**ARITHMETIC, "abs": abs, "dot": operator.matmul}
ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "values": as_array,
    "empty": _is_empty,
    "iloc": ByPosition,
    "loc": ByLabel,
}
