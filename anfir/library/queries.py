"""Questions about dtypes and the classes of values. All are answered at compile time."""

import functools
import numbers
from typing import Any

import numpy as np

from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition, rule
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import TRUE, Known, Value, is_numeric, lift
from anfir.library.emit.python_calls import python_call
from anfir.library.python.classes import real_type
from anfir.library.python.sequences import is_sequence


def _of_dtypes(function: Any, /, *args: Value, **kwargs: Value) -> Value:
    def given(value: Value) -> object:
        return example(value) if is_numeric(value) else known(value, "a dtype")

    return lift(ask(function, *map(given, args), **{k: given(v) for k, v in kwargs.items()}))


for _function in (np.issubdtype, np.isdtype, np.can_cast, np.promote_types, np.finfo, np.iinfo):
    rule(_function)(functools.partial(_of_dtypes, _function))


@rule(np.dtype)
def _dtype(dtype: Value, /) -> Value:
    return _of_dtypes(np.dtype, dtype)


@rule(np.isscalar)
def _isscalar(element: Value) -> Value:
    kind = real_type(element)
    is_built_in = issubclass(kind, np.generic) or kind in np.ScalarType
    return Known(is_built_in or current.stage.is_subclass(kind, numbers.Number))


@rule(np.iterable)
def _iterable(y: Value) -> Value:
    if is_sequence(y) or real_type(y) in (dict, set, range):
        return TRUE
    if isinstance(y, Known) and not (is_constant(y) or current.stage.is_function(y)):
        return python_call(np.iterable, [y], like=True)
    return Known(np.iterable(example(y)))


@rule(np.iscomplexobj)
def _iscomplexobj(x: Value) -> Value:
    return Known(np.iscomplexobj(example(call(np.asarray, x))))


@rule(np.isrealobj)
def _isrealobj(x: Value) -> Value:
    return Known(_iscomplexobj(x) == Known(False))


@definition()
def _has_no_imaginary_part(x: Any) -> Any:
    return np.imag(x) == 0


@rule(np.isreal)
def _isreal(x: Value) -> Value:
    return call(_has_no_imaginary_part, x)


@definition()
def _itemsize(a: Any) -> Any:
    return a.dtype.itemsize


@definition()
def _nbytes(a: Any) -> Any:
    return a.dtype.itemsize * a.size


@definition()
def _tolist(a: Any, /) -> Any:
    """Each level is spelled out, since lists that are made at one site hold one kind of item."""
    refuse_if(a.ndim > 3, "`tolist` is supported up to three dimensions")
    if a.ndim == 3:
        return [[[x.item() for x in row] for row in plane] for plane in a]
    if a.ndim == 2:
        return [[x.item() for x in row] for row in a]
    return [x.item() for x in a] if a.ndim else a.item()


for _owner in (np.ndarray, np.generic):
    PROPERTIES[_owner, "itemsize"], PROPERTIES[_owner, "nbytes"] = _itemsize, _nbytes
    METHODS[_owner, "tolist"] = _tolist
