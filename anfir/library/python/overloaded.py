"""Binary operators on instances, by Python's protocol of special and reflected methods."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.model.constants import is_constant
from anfir.library.model.control import Thunk
from anfir.library.model.registry import LIBRARY_CLASSES, without_unions
from anfir.library.model.staging import Raises, call
from anfir.library.model.values import (
    TRUE,
    Array,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    describe,
    is_record,
    python_type,
)
from anfir.library.python import dicts
from anfir.library.python.classes import defining_class, is_stand_in
from anfir.library.python.comparisons import EQUALITY, declines
from anfir.library.python.objects import class_of, compared_fields, special_method, usable

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_ARRAY_LIKE = ("__array__", "__array_ufunc__", "__len__")


def unless_declined(result: Value, otherwise: Thunk) -> Value:
    return without_unions(
        [result], lambda one: otherwise() if one[0] == Known(NotImplemented) else one[0]
    )


def _attempt(name: str, receiver: Value, other: Value) -> Value:
    method = f"__{name}__"
    if (mine := compared_fields(receiver, method)) is not None:
        theirs = compared_fields(other, method) if class_of(other) is class_of(receiver) else None
        return (
            Known(NotImplemented) if theirs is None else call(getattr(operator, name), mine, theirs)
        )
    if (found := special_method(receiver, method)) is not None:
        return call(found, other)
    cls = class_of(receiver)
    owner = defining_class(cls, method) if cls else None
    if owner is SimpleNamespace and name in ("eq", "ne") and is_record(other, SimpleNamespace):
        same = _same_attributes(receiver, other)
        return same if name == "eq" else call(operator.not_, same)
    negates = name == "ne" and owner is object  # `tuple` and the like have their own
    if negates and (same := _attempt("eq", receiver, other)) != Known(NotImplemented):
        return without_unions(
            [same],
            lambda one: one[0] if one[0] == Known(NotImplemented) else call(operator.not_, one[0]),
        )
    return Known(NotImplemented)


def _same_attributes(a: Value, b: Value) -> Value:
    assert isinstance(a, Record) and isinstance(b, Record)
    if a is b:
        return TRUE
    return call(dicts.equal, *(Record(dict, tuple(map(usable, x.items)), x.detail) for x in (a, b)))


def _as_numpy_passes_it(scalar: Number, other: type) -> Value:
    """NumPy goes first. Unless told to stand back, it hands an object a Python number."""
    if getattr(other, "__array_ufunc__", 0) is None or hasattr(other, "__array_priority__"):
        return scalar
    if other not in LIBRARY_CLASSES and any(hasattr(other, name) for name in _ARRAY_LIKE):
        raise Unsupported(
            f"NumPy would turn this {other.__name__} into an array, which is not supported",
            "swap the operands, or convert the number with `float`",
        )
    return call(call(getattr, scalar, "item"))


def _is_instance(value: Value) -> bool:
    is_made = isinstance(value, Record) and bool(value.sites)
    return is_made and python_type(value) not in (list, dict, *LIBRARY_CLASSES)


def _has_declined(operation: Callable[..., Any], operand: Value, other: Value) -> bool:
    """After all methods written in Python have: whether nothing built in takes the other."""
    if operation is operator.mul and special_method(other, "__index__") is not None:
        return not issubclass(python_type(operand), list | tuple | str | bytes)
    if class_of(operand) is not None:
        return True
    if operation in EQUALITY:
        return declines(operation, operand, other)
    is_foreign = isinstance(operand, Opaque | Known) and python_type(operand) is not str
    return is_constant(operand) or not (
        is_foreign or is_stand_in(operand) or python_type(operand) is np.ndarray
    )


def binary(operation: Callable[..., Any], a: Value, b: Value, built_in: Thunk) -> Value:
    """`built_in` is what remains for named tuples, enums and the library's own classes."""
    name, left, right = operation.__name__.rstrip("_"), class_of(a), class_of(b)
    if operation is operator.mod and python_type(a) in (str, bytes):
        return built_in()  # formatting takes any object
    if isinstance(a, Array) and not is_record(b, tuple) and not isinstance(b, Known):
        raise Unsupported(
            f"`{name}` of an array and an object is not supported", "swap the operands"
        )
    if (
        isinstance(a, Number)
        and not a.python
        and isinstance(b, Record)
        and right
        and not is_record(b, tuple)
    ):
        a = _as_numpy_passes_it(a, right)
    attempts = [(name, a, b)]
    if name in _MIRRORED or left is not right:
        reflected = _MIRRORED.get(name, f"r{name}")
        overrides = name in _MIRRORED or getattr(right, f"__{reflected}__", 0) is not getattr(
            left, f"__{reflected}__", 0
        )
        goes_first = bool(
            left and right and left is not right and issubclass(right, left) and overrides
        )
        attempts.insert(0 if goes_first else 1, (reflected, b, a))

    def starting_at(position: int) -> Value:
        if position < len(attempts):
            return unless_declined(_attempt(*attempts[position]), lambda: starting_at(position + 1))
        if not any(map(_is_instance, (a, b))):
            return built_in()
        if not all(_has_declined(operation, x, y) for x, y in ((a, b), (b, a))):
            raise Unsupported(f"`{name}` of {describe(a)} and {describe(b)} is not supported")
        if name in ("eq", "ne"):
            return call(operator.is_ if name == "eq" else operator.is_not, a, b)
        raise Raises(
            TypeError(f"unsupported operand types for {name}: {describe(a)} and {describe(b)}")
        )

    return starting_at(0)
