"""Which objects Python may be asked about while compiling.

An answer about a constant cannot change later, and finding it runs none of the user's code.
"""

import enum
import sys
from abc import ABCMeta
from types import BuiltinFunctionType, EllipsisType, NoneType, NotImplementedType, UnionType

import numpy as np

from anfir.library.abstract.values import Known, Record, Value

_ATOMS = frozenset(
    [
        *(bool, int, float, complex, str, bytes, NoneType, EllipsisType, NotImplementedType),
        *(type, ABCMeta, enum.EnumType, type(np.dtype), UnionType, type(sys.float_info)),
        *(BuiltinFunctionType, np.ufunc, type(np.sum)),
    ]
)
_ENUM_CONSTRUCTORS = ("__init__", "__new__", "__new_member__")


def is_written_in_python(cls: type) -> bool:
    immutable_type = 1 << 8
    return not cls.__flags__ & immutable_type


def is_users_enum_method(method: object) -> bool:
    """Whether the user wrote this enum method. Enums also hold copies of inherited ones."""
    return getattr(method, "__globals__", vars(enum)) is not vars(enum)


def _is_plain_enum(cls: type) -> bool:
    return not any(
        is_users_enum_method(method)
        for base in cls.__mro__
        for name, method in vars(base).items()
        if name.startswith("__") and name not in _ENUM_CONSTRUCTORS
    ) and all(base in _ATOMS or is_written_in_python(base) for base in cls.__mro__[:-1])


def is_constant_object(found: object) -> bool:
    if type(found) in (tuple, frozenset) and isinstance(found, tuple | frozenset):
        return all(map(is_constant_object, found))
    if isinstance(found, enum.Enum):
        return _is_plain_enum(type(found))
    return type(found) in _ATOMS or isinstance(found, np.dtype)


def is_constant(value: Value) -> bool:
    if isinstance(value, Record):
        return value.form in (tuple, slice) and all(map(is_constant, value.items))
    return isinstance(value, Known) and is_constant_object(value.value)
