"""Pure functions of NumPy and SciPy that have no rule here. Python calls them, with no gradient."""

import functools
import sys
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from anfir.errors import CompileError, Unsupported
from anfir.library.abstract.constants import is_written_in_python
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.trials import arrays_in, first_result
from anfir.library.abstract.values import (
    Known,
    Record,
    Value,
    is_named_tuple,
    is_numeric,
    is_record,
)
from anfir.library.emit.python_calls import python_call

# A function is tried while compiling, so it must come from where none has an effect.
_PURE_PACKAGES: tuple[str, ...] = (
    "numpy.linalg",
    "numpy.fft",
    "numpy.polynomial",
    "scipy.special",
    "scipy.linalg",
)
_PURE_PACKAGES += ("scipy.fft", "scipy.signal", "scipy.ndimage", "scipy.spatial.distance")
_PURE_PACKAGES += ("scipy.integrate._quadrature",)
_PURE_PARTS_OF_NUMPY = """_arraysetops _function_base _histograms _nanfunctions _polynomial
    _twodim_base _type_check _ufunclike"""
_PURE = (*_PURE_PACKAGES, *(f"numpy.lib.{name}" for name in _PURE_PARTS_OF_NUMPY.split()))
_WRAPPING_PACKAGES = ("numpy", "scipy", "uarray")  # the last dispatches `scipy.fft`
_CHANGE_SETTINGS = ("set_", "seterr", "register_", "seed")


def _home(function: Any) -> str:
    """The module in which the code of a function was written, whatever name it was given since."""
    return str(getattr(function, "__globals__", {}).get("__name__", ""))


def is_pure(function: Any) -> bool:
    """Whether it is one of the library's own functions, and not something that imitates one."""
    if isinstance(function, np.ufunc):
        return function.types != [f"{'O' * function.nin}->{'O' * function.nout}"]  # `frompyfunc`
    wrapper_homes, inner = [], function
    while hasattr(inner, "__wrapped__"):
        wrapper_homes.append(_home(inner) or type(inner).__module__)
        inner = inner.__wrapped__
    name = getattr(function, "__name__", "")
    holders = (sys.modules.get(x) for x in (_home(inner), getattr(function, "__module__", "")))
    return (
        _home(inner).startswith(_PURE)
        and all(home.partition(".")[0] in _WRAPPING_PACKAGES for home in wrapper_homes)
        and any(getattr(module, name, None) is function for module in holders)
        and not name.startswith(_CHANGE_SETTINGS)
    )


def is_data(value: Value) -> bool:
    if isinstance(value, Record):
        return is_record(value, tuple, list) and all(map(is_data, value.items))
    found = value.value if isinstance(value, Known) else value
    if isinstance(found, type):  # one of the user's would be called
        return not is_written_in_python(found)
    return type(found) in (str, NoneType) or isinstance(found, np.dtype) or is_numeric(value)


def _call_alone(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The result is copied into native memory, so it must not be a view of an argument."""
    result = function(*args, **kwargs)
    given = arrays_in((*args, *kwargs.values()))
    if any(np.may_share_memory(a, b) for a in arrays_in(result) for b in given):
        raise CompileError(f"`{function.__name__}` gave a view here, which is not supported")
    return result


def _part(whole: Any, kind: type[tuple[Any, ...]], length: int, position: int) -> Any:
    if not isinstance(whole, kind) or len(whole) != length:
        raise CompileError(f"this call was compiled to give {length} results, but it did not")
    return whole[position]


def _is_plain(model: Any) -> bool:
    if type(model) is tuple or is_named_tuple(type(model)):
        return all(map(_is_plain, model))
    return type(model) in (np.ndarray, bool, int, float, complex) or isinstance(
        model, np.number | np.bool_
    )


def _taken(model: Any, function: Any, args: Sequence[object], kwargs: Mapping[str, Value]) -> Value:
    like = object() if isinstance(model, tuple) else model
    result = python_call(function, args, kwargs, like=like, only_looks=False, keeps_order=True)
    if isinstance(model, tuple):
        items = (
            _taken(x, _part, [result, type(model), len(model), k], {}) for k, x in enumerate(model)
        )
        return Record(type(model), tuple(items))
    return result


def call_pure(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """A trial call shows the type of the result, which is checked again at run time."""

    def on(values: Sequence[Value]) -> Value:
        given, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        may_write = any(key in ("out", "output") or "overwrite" in key for key in named)
        may_try = not may_write and all(map(is_data, values))
        models = (
            first_result(functools.partial(_call_alone, function), given, named) if may_try else []
        )
        if not (models and _is_plain(models[0])):
            raise Unsupported(f"this call of `{function.__name__}` is not supported")
        return _taken(models[0], _call_alone, [function, *given], named)

    return without_unions([*args, *kwargs.values()], on)
