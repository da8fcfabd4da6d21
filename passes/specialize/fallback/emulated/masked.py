"""Models of NumPy's operations on a masked array. See Note [Emulated objects].

An operator and its ufunc differ in what they mask, and in what they leave under the mask.
`np.asarray`, `np.where` and `np.dot` ignore the mask, so those numbers matter too.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anfir.calling.replay.profile import Constant, NDArray, Parts, is_native_dtype
from anfir.library.abstract.asking import rarely, usually_gives
from anfir.library.abstract.registry import definition
from anfir.passes.specialize.fallback.emulated.intrinsics import is_emulated, read_only
from anfir.passes.specialize.fallback.live import Emulated

_DEFAULT_FILL = 1e20
_TINY = float(np.finfo(float).tiny)


class Masked(Emulated):
    """Without `has_mask`, the real mask is `nomask`. `fill` is None for the default."""

    has_views = True

    def __init__(self, values: Any, mask: Any, has_mask: Any, fill: Any) -> None:
        self.values_ = values
        self.mask_ = mask
        self.has_mask_ = has_mask
        self.fill_ = fill

    def __iter__(self) -> Iterator[Any]:
        for position in range(len(self.values_)):
            yield self[position]  # type: ignore[index]

    @staticmethod
    def rebuild(values: Any, mask: Any, has_mask: bool, fill: Any) -> Any:
        fill = None if fill is None else fill.astype(values.dtype)
        return np.ma.MaskedArray(
            values, mask if has_mask else np.ma.nomask, None, True, fill_value=fill
        )


def _vector(dtype: type) -> NDArray:
    return NDArray(np.dtype(dtype), (0,), True, True, True)


@usually_gives(Parts(tuple, (_vector(float), _vector(bool), Constant(None))))
def unpack(array: Any) -> tuple[Any, Any, Any] | None:
    is_real = is_native_dtype(array.dtype) and array.dtype.kind != "c"
    if not (is_real and array.ndim and array.baseclass is np.ndarray) or array.hardmask:
        return None
    # Reading `fill_value` would fix the default of this dtype, which results then inherit.
    fill = None if array._fill_value is None else np.asarray(array._fill_value)[()]
    mask = None if array.mask is np.ma.nomask else np.array(array.mask)
    return np.array(array.data), mask, fill


@definition()
def from_parts(values: Any, mask: Any, fill: Any) -> Masked:
    own = np.zeros(values.shape, bool) if mask is None else mask
    return Masked(read_only(values, True), own, mask is not None, fill)


@definition()
def as_array(x: Any) -> Any:
    return x.values_[...] if is_emulated(x) else x


@definition()
def data_of(x: Any) -> Any:
    """Unlike a ufunc, an operator makes an array of a Python number, which then widens float32."""
    return np.asarray(as_array(x))


@definition()
def mask_of(x: Any) -> Any:
    return x.mask_ if is_emulated(x) else np.False_


@definition()
def _has_mask(x: Any) -> Any:
    return is_emulated(x) and x.has_mask_


@definition()
def _fill_value(fill: Any, dtype: Any) -> Any:
    return dtype.type(_DEFAULT_FILL if fill is None else fill)


@definition()
def _result(values: Any, mask: Any, has_mask: Any, source: Any) -> Any:
    if values.ndim == 0:
        return NotImplemented if rarely(mask) else values[()]
    return Masked(values, mask | np.zeros(values.shape, bool), has_mask, source.fill_)


# Operators


@definition()
def _plain(function: Any, a: Any, b: Any) -> Any:
    values, mask = function(data_of(a), data_of(b)), mask_of(a) | mask_of(b)
    values = np.where(mask, data_of(a).astype(values.dtype), values)
    return _result(values, mask, _has_mask(a) or _has_mask(b), a if is_emulated(a) else b)


@definition()
def _is_unsafe_divisor(a: Any, b: Any) -> Any:
    return np.abs(np.asarray(a)) * _TINY >= np.abs(np.asarray(b))


@definition()
def _divide(function: Any, a: Any, b: Any) -> Any:
    x, y = data_of(a), data_of(b)
    values = function(x, y)
    mask = ~np.isfinite(values) | mask_of(a) | mask_of(b) | _is_unsafe_divisor(x, y)
    return _result(np.where(mask, x, values) + 0.0, mask, True, a if is_emulated(a) else b)


@definition()
def _power(function: Any, a: Any, b: Any) -> Any:
    mask, fill = mask_of(a) | mask_of(b), a.fill_ if is_emulated(a) else None
    values = np.where(mask, data_of(a), function(data_of(a), data_of(b)))
    if values.ndim == 0 or values.dtype.kind != "f":
        return NotImplemented
    is_invalid = ~np.isfinite(values)
    values = np.where(is_invalid, _fill_value(fill, values.dtype), values)
    mask = mask | is_invalid
    return Masked(values, mask, bool(mask.any()), fill)


@definition()
def _compare(function: Any, a: Any, b: Any) -> Any:
    values, mask = function(data_of(a), data_of(b)), mask_of(a) | mask_of(b)
    if function is operator.eq or function is operator.ne:
        values = np.where(mask, function(mask_of(a), mask_of(b)), values)
    return _result(values, mask, bool(mask.any()), a if is_emulated(a) else b)


@definition()
def in_place(function: Any, array: Masked, other: Any) -> Any:
    is_scaling = function is operator.mul
    if not (is_scaling or function is operator.add or function is operator.sub):
        return NotImplemented
    if array.values_.dtype.kind != "f" or rarely(np.shape(other) not in ((), array.values_.shape)):
        return NotImplemented
    if array.has_mask_:
        array.mask_[...] |= mask_of(other)
    elif mask_of(other).any():
        array.mask_, array.has_mask_ = array.mask_ | mask_of(other), True
    neutral = data_of(other).dtype.type(is_scaling)
    array.values_[...] = function(array.values_, np.where(array.mask_, neutral, data_of(other)))
    return array


# Ufuncs


@definition()
def _unary(ufunc: Any, x: Masked) -> Any:
    values = ufunc(x.values_)
    if values.ndim == 0:
        return NotImplemented
    return Masked(values, x.mask_ if x.has_mask_ else x.mask_.copy(), True, x.fill_)


@definition()
def _is_outside(domain: Any, values: Any) -> Any:
    low, high, is_open, _ = domain
    return (values <= low if is_open else values < low) | (values > high)


@definition()
def _unary_on_domain(bounded: Any, x: Masked) -> Any:
    ufunc, domain = bounded
    if x.values_.ndim == 0:
        return NotImplemented
    mask = x.mask_ | _is_outside(domain, x.values_)
    return Masked(np.where(mask, domain[3], ufunc(x.values_)), mask, True, x.fill_)


@definition()
def _binary(ufunc: Any, a: Any, b: Any) -> Any:
    values, mask = ufunc(as_array(a), as_array(b)), mask_of(a) | mask_of(b)
    if ufunc is np.divide or ufunc is np.floor_divide or ufunc is np.remainder or ufunc is np.fmod:
        is_outside = _is_unsafe_divisor(as_array(a), as_array(b))
        values, mask = np.where(is_outside, 1, values), mask | is_outside
    if values.ndim == 0:
        return NotImplemented
    return _result(values, mask, bool(mask.any()), a if is_emulated(a) else b)


@definition()
def unary_operation(ufunc: Any, domain: Any, x: Any) -> Any:
    """Unlike the ufunc, `np.ma.log` masks what is not finite, and keeps the operand there."""
    data, fill = data_of(x), x.fill_ if is_emulated(x) else None
    values = ufunc(data)
    if values.dtype.kind != "f":
        return NotImplemented
    mask = x.mask_ if is_emulated(x) else np.zeros(data.shape, bool)
    if domain is not None:
        mask = mask | ~np.isfinite(values) | _is_outside(domain, data)
    if data.ndim == 0:
        return NotImplemented if rarely(mask) else values
    return Masked(np.where(mask, data, values), mask, domain is not None or _has_mask(x), fill)


# The bounds, whether the lower one is excluded, and what the result holds outside them.
_OF_ROOTS = (0.0, np.inf, False, 0.0)
DOMAINS: dict[Any, tuple[float, float, bool, float]] = {
    np.sqrt: _OF_ROOTS,
    **dict.fromkeys([np.log, np.log2, np.log10], (0.0, np.inf, True, 1.0)),
    **dict.fromkeys([np.arcsin, np.arccos], (-1.0, 1.0, False, 0.0)),
    np.tan: (-np.inf, np.inf, False, 0.0),
    np.arccosh: (1.0, np.inf, False, 1.0),
    np.arctanh: (-1.0 + 1e-15, 1.0 - 1e-15, False, 0.0),
}
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_OPERATORS: dict[Any, tuple[Callable[..., Any], Any]] = {
    operator.add: (_plain, np.add),
    operator.sub: (_plain, np.subtract),
    operator.mul: (_plain, np.multiply),
    operator.truediv: (_divide, np.divide),
    operator.pow: (_power, np.power),
    operator.mod: (_binary, np.remainder),
    operator.and_: (_binary, np.bitwise_and),
    operator.or_: (_binary, np.bitwise_or),
    operator.neg: (_unary, np.negative),
    operator.pos: (_unary, np.positive),
    operator.invert: (_unary, np.invert),
    abs: (_unary, np.absolute),
    **{function: (_compare, function) for function in _COMPARISONS},
}


def elementwise(function: Any) -> tuple[Callable[..., Any], Any] | None:
    """The model of an operator or a ufunc, and the function that it applies to the numbers."""
    if function in DOMAINS:
        return _unary_on_domain, (function, DOMAINS[function])
    if isinstance(function, np.ufunc):
        return (_unary if function.nin == 1 else _binary), function
    return _OPERATORS.get(function)


# Methods


@definition()
def get_item(array: Masked, key: Any) -> Any:
    values, mask = array.values_[key], array.mask_[key]
    if isinstance(values, np.ndarray):
        return Masked(values, mask, array.has_mask_, array.fill_)
    return NotImplemented if rarely(mask) else values


@definition()
def _reduced(array: Masked, values: Any, axis: Any, keepdims: bool) -> Any:
    """What has no element that counts is masked. NumPy leaves `fill_value` at its default."""
    mask = array.mask_.all(axis, keepdims=keepdims) & array.has_mask_
    if values.ndim == 0:
        return NotImplemented if rarely(mask) else values
    return Masked(values, mask, array.has_mask_, None)


@definition()
def _sum(array: Masked, axis: Any = None, *, keepdims: bool = False) -> Any:
    values = np.where(array.mask_, array.values_.dtype.type(0), array.values_)
    return _reduced(array, values.sum(axis, keepdims=keepdims), axis, keepdims)


@definition()
def _count(array: Masked, axis: Any, keepdims: bool) -> Any:
    return (~array.mask_).sum(axis, keepdims=keepdims)


@definition()
def _unmasked(array: Masked, values: Any) -> Any:
    """The reduction of an array that has no mask."""
    if rarely(not np.isfinite(values).all()):
        return NotImplemented
    return _result(values, np.False_, False, array)


@definition()
def _mean(array: Masked, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not array.has_mask_:
        return _unmasked(array, array.values_.mean(axis, keepdims=keepdims))
    total = _sum(array, axis, keepdims=keepdims)
    if total is NotImplemented or array.values_.dtype.kind != "f":
        return NotImplemented
    return total * 1.0 / _count(array, axis, keepdims)


@definition()
def _var(array: Masked, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    if array.values_.dtype.kind != "f" or array.values_.ndim == 0:
        return NotImplemented
    if not array.has_mask_:
        return _unmasked(array, array.values_.var(axis, ddof=ddof, keepdims=keepdims))
    deviations = array - _mean(array, axis, keepdims=True)
    total = _sum(deviations * deviations, axis, keepdims=keepdims)
    if total is NotImplemented:
        return NotImplemented
    freedom = _count(array, axis, keepdims) - ddof
    values, mask = as_array(total) / freedom, mask_of(total) | (freedom <= 0)
    if rarely((~np.isfinite(values) & ~mask).any()):
        return NotImplemented
    values = np.where(mask_of(total) | (freedom == 0), as_array(total), values)
    return _result(values, mask, bool(mask.any()), array)


@definition()
def _std(array: Masked, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    variance = _var(array, axis, ddof=ddof, keepdims=keepdims)
    if is_emulated(variance):
        return unary_operation(np.sqrt, _OF_ROOTS, variance)
    return np.sqrt(variance) if isinstance(variance, np.floating) else NotImplemented


@definition()
def _extreme(reduce: Any, neutral: float, array: Masked, axis: Any, keepdims: bool) -> Any:
    if array.values_.dtype.kind != "f":
        return NotImplemented
    values = reduce(np.where(array.mask_, neutral, array.values_), axis, keepdims=keepdims)
    is_empty = array.mask_.all(axis, keepdims=keepdims)
    return _reduced(array, np.where(is_empty, _DEFAULT_FILL, values)[()], axis, keepdims)


@definition()
def _min(array: Masked, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.min, np.inf, array, axis, keepdims)


@definition()
def _max(array: Masked, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.max, -np.inf, array, axis, keepdims)


@definition()
def _cumsum(array: Masked, axis: Any = None) -> Any:
    sums = np.where(array.mask_, array.values_.dtype.type(0), array.values_).cumsum(axis)
    return Masked(sums, array.mask_.copy().reshape(sums.shape), array.has_mask_, None)


@definition()
def _filled(array: Masked, fill_value: Any = None) -> Any:
    values = array.values_
    if values.dtype.kind != "f" or not (fill_value is None or np.isscalar(fill_value)):
        return NotImplemented
    if not array.mask_.any():
        return as_array(array)
    fill = _fill_value(array.fill_ if fill_value is None else fill_value, values.dtype)
    return np.where(array.mask_, fill, values)


@definition()
def _compressed(array: Masked) -> Any:
    return array.values_[~array.mask_] if array.has_mask_ else array.values_.ravel()


@definition()
def _dot(array: Masked, b: Any) -> Any:
    if array.values_.ndim == 0 or np.ndim(b) == 0:
        return NotImplemented
    values = np.dot(
        np.where(array.mask_, False, array.values_), np.where(mask_of(b), False, data_of(b))
    )
    mask = ~np.dot(~array.mask_, ~mask_of(b) & np.ones(np.shape(b), bool))
    return Masked(np.asarray(values), np.asarray(mask), True, None)


@definition()
def _copy(array: Masked) -> Any:
    return Masked(array.values_.copy(), array.mask_.copy(), array.has_mask_, array.fill_)


@definition()
def _ravel(array: Masked) -> Any:
    return Masked(array.values_.ravel(), array.mask_.ravel(), array.has_mask_, array.fill_)


@definition()
def _transposed(array: Masked) -> Any:
    return Masked(array.values_.T, array.mask_.T, array.has_mask_, array.fill_)


@definition()
def _own_mask(array: Masked) -> Any:
    return array.mask_[...] if array.has_mask_ else np.False_


METHODS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "min": _min,
    "max": _max,
    "cumsum": _cumsum,
    "filled": _filled,
    "compressed": _compressed,
    "dot": _dot,
    "copy": _copy,
    "ravel": _ravel,
}
ATTRIBUTES: dict[str, Callable[..., Any]] = {"data": as_array, "mask": _own_mask, "T": _transposed}
