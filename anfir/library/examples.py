"""Small real objects that stand in for values, so that Python and NumPy can be asked."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from anfir.errors import Unsupported
from anfir.library.staging import Raises
from anfir.library.values import (
    COMPLEX_SCALARS,
    Array,
    Growing,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    a_or_an,
    describe,
    python_type,
)
from anfir.ops import inverse_order

T = TypeVar("T")


def example(value: Value) -> Any:
    if isinstance(value, Known):
        return value.value
    if isinstance(value, Number):
        return python_type(value)(1)
    if isinstance(value, Array):
        sizes = [1 if value.type.shape[axis] == 1 else 2 for axis in value.order]
        return np.ones(sizes, value.dtype).transpose(inverse_order(value.order))
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(map(example, value.items))
    if isinstance(value, Record) and value.form is slice:
        return slice(*map(example, value.items))
    if isinstance(value, Record) and value.form in COMPLEX_SCALARS:
        return value.form(1)
    if isinstance(value, Record) and value.form is np.ndarray:
        return example(value.items[0])[..., 0].astype(value.detail.dtype)
    if isinstance(value, Opaque) and value.kind is str:
        return ""
    if isinstance(value, Growing):
        return []
    raise Unsupported(f"this use of {a_or_an(describe(value))} is not supported")


def ask(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call Python or NumPy now. If that fails, so will the compiled code."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise Raises(error) from None


def mismatch(function: Callable[..., Any], *args: Value) -> NoReturn:
    """No rule fits these arguments: a TypeError if Python says so, otherwise a refusal."""
    examples = [example(arg) for arg in args]
    try:
        ask(function, *examples)
    except Raises as failure:
        if isinstance(failure.error, TypeError):
            raise
    types = " and ".join(map(describe, args))
    raise Unsupported(f"`{function.__name__}` of {types} is not supported")


def fits_order(array: Any, order: tuple[int, ...]) -> bool:
    strides = [abs(array.strides[k]) for k in order if array.shape[k] > 1 and array.strides[k]]
    return all(a >= b for a, b in itertools.pairwise(strides))


def order_of(array: Any) -> tuple[int, ...]:
    """The axes from the longest stride to the shortest; C order wherever that is not wrong."""
    axes = tuple(range(array.ndim))
    if fits_order(array, axes):
        return axes
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))
