"""How a twin gets SciPy's value. Without a derivative, SciPy's call runs in Python instead."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from anfir.calling.transforms import stop_gradient
from anfir.errors import Unsupported
from anfir.library.abstract.registry import ONLY_UNDER_DERIVATIVES, definition
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import NONE, Known, Value
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import differentiated_as
from anfir.library.numpy.intrinsics import intrinsic, refuse


@intrinsic
def only_under_a_derivative() -> Value:
    if not current.stage.serves_derivative:
        raise Unsupported("this function of `scipy.stats` is compiled only for its derivatives")
    return NONE


ONLY_UNDER_DERIVATIVES.add(only_under_a_derivative)


@definition()
def doubles(x: Any) -> Any:
    """SciPy would keep single precision, or take complex numbers."""
    given = np.asarray(x)
    if given.dtype.kind not in "iub" and given.dtype != np.float64:
        refuse("this function of `scipy.stats` is supported for float64 and ints")
    return np.asarray(given, np.float64)


def _flat(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return np.array(function(*args, **kwargs), np.float64).ravel()


def _held_call(function: Any, like: Any, args: Any, kwargs: dict[str, Value]) -> Value:
    def held(value: Value) -> Value:
        return value if isinstance(value, Known) else call(stop_gradient, value)

    named = {name: held(value) for name, value in kwargs.items()}
    return python_call(function, list(map(held, args)), named, like=like, acts=False)


def _named(path: Value) -> Any:
    assert isinstance(path, Known)
    return functools.reduce(getattr, path.as_a(str).split("."), stats)


@intrinsic
def numbers_from(path: Value, /, *args: Value, **kwargs: Value) -> Value:
    """What the function of `scipy.stats` with this name gives, flat, and with no derivative."""
    return _held_call(functools.partial(_flat, _named(path)), np.zeros(1), args, kwargs)


@intrinsic
def object_from(path: Value, /, *args: Value, **kwargs: Value) -> Value:
    return _held_call(_named(path), object(), args, kwargs)


@definition()
def with_twin(numbers: Any, twin: Any) -> Any:
    """In the shape of the twin, and NaN in all derivatives where they are NaN."""
    value = numbers.reshape(np.shape(twin))
    return differentiated_as(value, twin * np.where(np.isnan(value), np.nan, 1.0))
