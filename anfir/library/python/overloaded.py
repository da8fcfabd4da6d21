"""Binary operators on instances, by Python's protocol of special and reflected methods."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from anfir.errors import CompileError, Unsupported
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.control import Thunk
from anfir.library.abstract.registry import LIBRARY_CLASSES, without_unions
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import (
    TRUE,
    Array,
    Foreign,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    describe,
    is_record,
    python_type,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.python import dicts
from anfir.library.python.classes import defining_class, is_stand_in
from anfir.library.python.comparisons import declines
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
    if _is_opaque(receiver):
        if not (name in ("eq", "ne") and declines(getattr(operator, name), receiver, other)):
            python_call(_expect_declined, [method, receiver, other], like=None)
        return Known(NotImplemented)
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


def _is_opaque(value: Value) -> bool:
    """An object whose methods only Python can run."""
    if isinstance(value, Known):
        return not (is_constant(value) or class_of(value) or is_stand_in(value))
    return isinstance(value, Opaque) and value.kind is not str


def _expect_declined(method: str, receiver: Any, other: Any) -> None:
    found = getattr(type(receiver), method) if defining_class(type(receiver), method) else None
    if found is not None and found(receiver, other) is not NotImplemented:
        kinds = f"{type(receiver).__name__} and {type(other).__name__}"
        raise CompileError(f"`{method.strip('_')}` of {kinds} is not supported")


def _has_built_in_say(operation: Callable[..., Any], operand: Value, other: Value) -> bool:
    """Whether an operator that is not written in Python may take an instance."""
    if operation is operator.mul and issubclass(python_type(operand), list | tuple | str | bytes):
        return special_method(other, "__index__") is not None
    is_numpy = issubclass(python_type(operand), np.ndarray | np.generic | np.dtype)
    return is_numpy or is_record(operand, Foreign)


def _goes_to_numpy(a: Value, b: Value) -> bool:
    """NumPy converts a named tuple or a plain enum before their methods are asked."""
    is_numpy = isinstance(a, Array) or (isinstance(a, Number) and not a.python)
    stands_back = any(hasattr(python_type(b), x) for x in ("__array_ufunc__", "__array_priority__"))
    return is_numpy and (is_constant(b) or is_record(b, tuple)) and not stands_back


def binary(operation: Callable[..., Any], a: Value, b: Value, built_in: Thunk) -> Value:
    """`built_in` is what remains for named tuples, enums and the library's own classes."""
    name, left, right = operation.__name__.rstrip("_"), class_of(a), class_of(b)
    if operation is operator.mod and python_type(a) in (str, bytes):
        return built_in()  # formatting takes any object
    if _goes_to_numpy(a, b):
        return built_in()
    if isinstance(a, Array):
        raise Unsupported(
            f"`{name}` of an array and an object is not supported", "swap the operands"
        )
    if isinstance(a, Number) and not a.python and right:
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

    methods = {f"__{each}__" for each, _, _ in attempts} | ({"__eq__"} if name == "ne" else set())
    has_own = (
        _is_instance(x) or any(special_method(x, method) for method in methods)
        for x in (a, b)
        if python_type(x) not in LIBRARY_CLASSES
    )
    if any(map(_is_opaque, (a, b))) and not any(has_own):
        return built_in()  # which leaves all of it to Python

    def starting_at(position: int) -> Value:
        if position < len(attempts):
            return unless_declined(_attempt(*attempts[position]), lambda: starting_at(position + 1))
        if not any(map(_is_instance, (a, b))):
            return built_in()
        if _has_built_in_say(operation, a, b) or _has_built_in_say(operation, b, a):
            raise Unsupported(f"`{name}` of {describe(a)} and {describe(b)} is not supported")
        if name in ("eq", "ne"):
            return call(operator.is_ if name == "eq" else operator.is_not, a, b)
        raise Raises(
            TypeError(f"unsupported operand types for {name}: {describe(a)} and {describe(b)}")
        )

    return starting_at(0)
