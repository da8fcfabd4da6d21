"""Pure functions of NumPy and SciPy that have no rule here. Python calls them, with no gradient."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfir.errors import CompileError, Unsupported
from anfir.library.basics.python_calls import python_call
from anfir.library.model.examples import trial_arguments
from anfir.library.model.registry import without_unions
from anfir.library.model.staging import call
from anfir.library.model.values import Known, Record, Value, is_numeric, is_record
from anfir.library.python.objects import is_named_tuple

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


def is_pure(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return function.types != [f"{'O' * function.nin}->{'O' * function.nout}"]  # `frompyfunc`
    inner = getattr(function, "__wrapped__", function)
    home = getattr(inner, "__globals__", {}).get("__name__", "")
    return bool(home.startswith(_PURE))


def _is_data(value: Value) -> bool:
    if isinstance(value, Record):
        return is_record(value, tuple, list) and all(map(_is_data, value.items))
    is_option = isinstance(value, Known) and isinstance(value.value, str | type | np.dtype | None)
    return is_option or is_numeric(value)


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def _call_alone(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The result is copied into native memory, so it must not be a view of an argument."""
    result, given = function(*args, **kwargs), _arrays_in([args, [*kwargs.values()]])
    if any(np.may_share_memory(a, b) for a in _arrays_in(result) for b in given):
        raise CompileError(f"`{function.__name__}` gave a view here, which is not supported")
    return result


def _is_plain(model: Any) -> bool:
    if type(model) is tuple or is_named_tuple(type(model)):
        return all(map(_is_plain, model))
    return type(model) in (np.ndarray, bool, int, float) or isinstance(model, np.number | np.bool_)


def _model(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Any:
    for some_args, some_kwargs in trial_arguments(args, kwargs):
        for array in _arrays_in([some_args, [*some_kwargs.values()]]):
            array.flags.writeable = False  # so that a function that writes to it fails
        try:
            with warnings.catch_warnings(action="ignore"):
                return _call_alone(function, *some_args, **some_kwargs)
        except Exception:  # any library's complaint about arguments that were made up
            continue
    return None


def _taken(model: Any, function: Any, args: Sequence[object], kwargs: Mapping[str, Value]) -> Value:
    like = object() if isinstance(model, tuple) else model
    result = python_call(function, args, kwargs, like=like, only_looks=False)
    if isinstance(model, tuple):
        items = (_taken(x, operator.getitem, [result, k], {}) for k, x in enumerate(model))
        return Record(type(model), tuple(items))
    return call(np.asfortranarray, result) if np.isfortran(np.asarray(model)) else result


def call_pure(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """A trial call shows the type of the result, which is checked again at run time."""

    def on(values: Sequence[Value]) -> Value:
        given, named = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
        may_write = any(key in ("out", "output") or "overwrite" in key for key in named)
        model = _model(function, given, named) if all(map(_is_data, values)) else None
        if may_write or not _is_plain(model):
            raise Unsupported(f"this call of `{function.__name__}` is not supported")
        return _taken(model, _call_alone, [function, *given], named)

    return without_unions([*args, *kwargs.values()], on)
