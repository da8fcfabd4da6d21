"""Small real objects that stand in for values, so that Python and NumPy can be asked."""

import warnings
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NoReturn, TypeVar

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.constants import is_constant, is_written_in_python
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.staging import Raises
from anfir.library.abstract.values import (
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


def laid_out(shape: Sequence[int], order: tuple[int, ...], dtype: Any) -> Any:
    return np.ones([shape[axis] for axis in order], dtype).transpose(inverse_order(order))


def example(value: Value, extent: int = 2) -> Any:
    """A sample object for a value. Each extent that is not known to be 1 becomes `extent`."""
    if isinstance(value, Known):
        return value.value
    if isinstance(value, Number):
        return python_type(value)(1)
    if isinstance(value, Array):
        return laid_out(
            [1 if n == 1 else extent for n in value.type.shape], value.order, value.dtype
        )
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(example(item, extent) for item in value.items)
    if isinstance(value, Record) and value.form is slice:
        return slice(*map(example, value.items))
    if isinstance(value, Opaque) and value.kind in (str, np.str_):
        return value.kind()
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


def _ask_about(function: Callable[..., T], *args: Value) -> T:
    """`ask` with sample arguments. A failure is retried with extents of 1, which always match."""
    try:
        return ask(function, *map(example, args))
    except Raises:
        return ask(function, *(example(arg, extent=1) for arg in args))


def _may_run_users_code(value: Value) -> bool:
    if isinstance(value, Record):
        return any(map(_may_run_users_code, value.items))
    if not isinstance(value, Known) or isinstance(
        value.value, Internal | FunctionType | ModuleType
    ):
        return False
    is_users_class = isinstance(value.value, type) and is_written_in_python(value.value)
    return (is_users_class and hasattr(value.value, "__class_getitem__")) or not is_constant(value)


def mismatch(function: Callable[..., Any], *args: Value) -> NoReturn:
    """No rule fits these arguments: a TypeError if Python says so, otherwise a refusal."""
    if not any(map(_may_run_users_code, args)):
        try:
            _ask_about(function, *args)
        except Raises as failure:
            if isinstance(failure.error, TypeError):
                raise
    types = " and ".join(map(describe, args))
    raise Unsupported(f"`{function.__name__}` of {types} is not supported")
