"""Models of the functions that make or take a masked array. See Note [Emulated objects]."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.library.abstract.asking import rarely
from anfir.library.abstract.registry import definition
from anfir.passes.specialize.fallback.emulated.intrinsics import is_emulated
from anfir.passes.specialize.fallback.emulated.masked import METHODS, Masked, data_of, mask_of


@definition()
def _as_float(array: Masked) -> Any:
    return NotImplemented if array.values_.ndim or rarely(array.mask_) else float(array.values_)


@definition()
def _array(data: Any, *, mask: Any = ...) -> Any:
    return _masked_array(data, mask)


@definition()
def _masked_array(data: Any, mask: Any = ...) -> Any:
    if not isinstance(data, np.ndarray) or is_emulated(data) or is_emulated(mask):
        return NotImplemented
    if mask is ...:
        return Masked(data[...], np.zeros(data.shape, bool), False, None)
    if not isinstance(mask, np.ndarray) or mask.dtype != bool or rarely(mask.shape != data.shape):
        return NotImplemented
    return Masked(data[...], mask, True, None)


@definition()
def _masked_where(condition: Any, a: Any) -> Any:
    if (
        np.ndim(a) == 0
        or data_of(condition).dtype != bool
        or rarely(np.shape(condition) != np.shape(a))
    ):
        return NotImplemented
    mask = data_of(condition) | mask_of(condition) | mask_of(a)
    return Masked(data_of(a).copy("K"), mask, bool(mask.any()), a.fill_ if is_emulated(a) else None)


@definition()
def _masked_invalid(a: Any) -> Any:
    found = _masked_where(~np.isfinite(data_of(a)), a)
    return Masked(found.values_, found.mask_, True, found.fill_) if is_emulated(found) else found


@definition()
def _where(condition: Any, x: Any, y: Any) -> Any:
    if data_of(condition).dtype != bool:
        return NotImplemented
    is_first = data_of(condition) & ~mask_of(condition)
    values = np.where(is_first, data_of(x), data_of(y))
    mask = (
        np.where(is_first, mask_of(x), mask_of(y))
        | mask_of(condition)
        | np.zeros(values.shape, bool)
    )
    return Masked(values, mask, bool(mask.any()), None)


@definition()
def _inner_product(a: Any, b: Any) -> Any:
    """`np.dot`, which ignores masks. Its other results are masked arrays again."""
    return np.dot(data_of(a), data_of(b)) if np.ndim(a) == 1 and np.ndim(b) == 1 else NotImplemented


_MAKERS: dict[str, Callable[..., Any]] = {
    "array": _array,
    "masked_array": _masked_array,
    "masked_where": _masked_where,
    "masked_invalid": _masked_invalid,
    "where": _where,
}


def _named_in_ma(target: Any, table: dict[str, Callable[..., Any]]) -> Callable[..., Any] | None:
    namespace = getattr(sys.modules.get("numpy.ma"), "__dict__", {})
    return next((model for name, model in table.items() if namespace.get(name) is target), None)


def is_maker(target: Any) -> bool:
    """Whether it makes a masked array of plain ones."""
    return is_unary_operation(target) or _named_in_ma(target, _MAKERS) is not None


def function_model(target: Any) -> Callable[..., Any] | None:
    if target is float or target is np.dot:
        return _as_float if target is float else _inner_product
    return _named_in_ma(target, _MAKERS)


def calls_method(target: Any) -> bool:
    """Whether it calls the method of its own name, as `np.ma.sum` does."""
    return _named_in_ma(target, METHODS) is not None


def is_unary_operation(target: object) -> bool:
    return type(target) is type(getattr(sys.modules.get("numpy.ma"), "log", NotImplemented))
