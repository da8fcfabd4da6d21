"""`copy.copy` and `copy.deepcopy`, for the values where no object's own hook has a say."""

import copy

import numpy as np

from anfir.errors import Unsupported
from anfir.library.dicts import Table
from anfir.library.registry import rule
from anfir.library.staging import call
from anfir.library.values import Value, a_or_an, describe, python_type

_IMMUTABLE = (bool, int, float, complex, str, type(None), np.generic)


@rule(copy.deepcopy)
def _deep_copy(value: Value, /) -> Value:
    if python_type(value) is np.ndarray:
        return call(np.copy, value)
    if not issubclass(python_type(value), _IMMUTABLE):
        raise Unsupported(
            f"this copy of {a_or_an(describe(value))} is not supported", "build it part by part"
        )
    return value


@rule(copy.copy)
def _copy(value: Value, /) -> Value:
    if (kind := python_type(value)) in (list, dict, Table):
        return call(list if kind is list else dict, value)
    return value if kind is tuple else _deep_copy(value)
