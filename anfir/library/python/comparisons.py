"""Comparisons that no rule for numbers, arrays, strings or containers covers.

Constants are compared now. Where the classes of both operands are sure to decline `==`, Python
falls back on identity, and so do we. Everything else is left to Python at run time.
"""

import collections
import dataclasses
import functools
import operator
from collections.abc import Callable, Collection
from types import BuiltinFunctionType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from anfir import ops
from anfir.errors import CompileError, Unsupported
from anfir.ir import Node
from anfir.ir.types import Scalar
from anfir.library.abstract.constants import is_constant
from anfir.library.abstract.control import split
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.kinds import leaves, number_node
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import (
    Foreign,
    Heap,
    Known,
    Method,
    Number,
    Opaque,
    Record,
    Union,
    Value,
    describe,
    is_record,
    lift,
    python_number,
    python_type,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.python.classes import (
    defining_class,
    guarded_defining_class,
    has_unknown_class,
    is_stand_in,
    nominal_type,
)

EQUALITY = operator.eq, operator.ne
ORDERING = operator.lt, operator.le, operator.gt, operator.ge
BUILT_IN_CONTAINERS = (tuple, list, dict, set, frozenset, collections.deque)
_SELF_CONTAINED = (*BUILT_IN_CONTAINERS, str, bytes, bytearray)  # no view of what we may change

# The `==` of each of these built-in classes declines all but instances of its own group.
_GROUPS: tuple[tuple[type, ...], ...] = (
    (int, float, complex),
    (set, frozenset, type({}.keys()), type({}.items())),
    (bytes, bytearray),
    (dict, collections.OrderedDict, collections.Counter),
    (Method, MethodType, BuiltinFunctionType),
    *((cls,) for cls in (str, tuple, list, range, slice, collections.deque, SimpleNamespace)),
)
_GROUP_OF = {cls: group for group in _GROUPS for cls in group}


def declines(operation: Callable[..., Any], receiver: Value, other: Value) -> bool:
    """Whether the receiver's `==` or `!=` is sure to leave the answer to the other or to `is`."""
    if has_unknown_class(receiver) or is_record(receiver, Foreign):
        return False
    kind = nominal_type(receiver)
    if kind is Method:  # the method of a library's object may stand here as a function
        return not issubclass(nominal_type(other), (*_GROUP_OF[Method], FunctionType))
    owners = {guarded_defining_class(kind, name) for name in {"__eq__", _method_name(operation)}}
    return all(
        owner in (object, type(None))
        or (owner in _GROUP_OF and not issubclass(nominal_type(other), _GROUP_OF[owner]))
        for owner in owners
    )


def _method_name(operation: Callable[..., Any]) -> str:
    return f"__{operation.__name__}__"


def holds_nan(found: object) -> bool:
    """Of a real object."""
    if isinstance(found, dict):
        return any(map(holds_nan, found.items()))
    if isinstance(found, BUILT_IN_CONTAINERS):
        return any(map(holds_nan, found))
    if dataclasses.is_dataclass(found) and not isinstance(found, type):
        return any(holds_nan(getattr(found, x.name, 0)) for x in dataclasses.fields(found))
    return isinstance(found, float | complex | np.inexact) and bool(found != found)


def may_hold_nan(value: Value) -> Node:
    """Whether a number, or one in a tuple or an object, is NaN."""
    if isinstance(value, Union) and _has_constant_nan(value):
        return number_node(split(value, lambda one: python_number(may_hold_nan(one))))
    if _has_constant_nan(value):
        return ops.constant(True)
    tests = [ops.isnan(leaf) for leaf in leaves(value) if _is_float(leaf)]
    return functools.reduce(ops.bitwise_or, tests) if tests else ops.constant(False)


def _has_constant_nan(kind: Value) -> bool:
    if isinstance(kind, Record | Union):
        return any(map(_has_constant_nan, kind.items if isinstance(kind, Record) else kind.options))
    return isinstance(kind, Known) and holds_nan(kind.value)


def _is_float(leaf: Node) -> bool:
    return isinstance(leaf.type, Scalar) and leaf.numeric.dtype.kind in "fc"


def nan_refusal() -> CompileError:
    """Containers find a NaN by its identity, which compiled code does not keep."""
    return CompileError("looking for NaN in a container that holds one is not supported")


def compares_like_its_copy(value: Value) -> bool:
    """Python gets a copy of what compiled code holds. That of an object is another object."""
    if isinstance(value, Heap):
        return compares_like_its_copy(current.stage.facts.item_kind(value.site))
    if isinstance(value, Union):
        return all(map(compares_like_its_copy, value.options))
    if is_record(value, Model):
        return False
    if isinstance(value, Record):
        is_data = is_record(value, tuple, list, dict, range, slice)
        return (is_data or value.form in LIBRARY_CLASSES) and all(
            map(compares_like_its_copy, value.items)
        )
    return python_type(value) is not np.ndarray


def checked(operation: Callable[..., Any], a: Any, b: Any) -> Any:
    """The operation on real objects, unless the identity of a NaN could decide it."""
    is_search = operation is operator.contains or isinstance(b, Collection)
    if isinstance(a, BUILT_IN_CONTAINERS) and is_search and holds_nan(b) and holds_nan(a):
        raise nan_refusal()
    return operation(a, b)


def only_python_sees_into(container: Value) -> bool:
    if isinstance(container, Known):
        return not is_stand_in(container)
    return isinstance(container, Opaque) and issubclass(container.kind, _SELF_CONTAINED)


def by_python(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    """A comparison or a test of membership, at run time."""
    if not (compares_like_its_copy(a) and compares_like_its_copy(b)):
        raise Unsupported(
            f"`{operation.__name__}` of {describe(a)} and {describe(b)} is not supported"
        )
    has_numpy = _is_numpy_number(a) or _is_numpy_number(b)
    like = np.True_ if has_numpy and operation is not operator.contains else True
    return python_call(checked, [operation, a, b], like=like)


def _is_numpy_number(value: Value) -> bool:
    return issubclass(python_type(value), np.number | np.bool_)


def _has_fixed_order(value: Value) -> bool:
    """Whether its class alone says if `<` can take it."""
    if isinstance(value, Known):
        return is_stand_in(value) or (is_constant(value) and type(value.value) is not frozenset)
    return isinstance(value, Number) or is_record(value, tuple, list)


def _is_never_a_number(value: Value) -> bool:
    """NumPy compares its scalars with these without looking at the numbers."""
    if isinstance(value, Known) and not isinstance(value.value, str | bytes):
        is_converted = any(
            defining_class(type(value.value), x) for x in ("__getitem__", "__array__")
        )
        return declines(operator.eq, value, Known(0)) and not is_converted
    return python_type(value) in (str, bytes) or (is_constant(value) and isinstance(value, Known))


def compare(operation: Callable[..., Any], a: Value, b: Value) -> Value:
    if is_constant(a) and is_constant(b):
        return lift(ask(operation, example(a), example(b)))
    if operation not in EQUALITY:
        if all(map(_has_fixed_order, (a, b))):
            mismatch(operation, a, b)
        return by_python(operation, a, b)
    if declines(operation, a, b) and declines(operation, b, a):
        return call(operator.is_ if operation is operator.eq else operator.is_not, a, b)
    for number, other in ((a, b), (b, a)):
        if _is_numpy_number(number) and _is_never_a_number(other):
            is_special = issubclass(python_type(other), str | bytes | None)
            stand_in = example(other) if is_special else object()
            return lift(ask(operation, example(number), stand_in))
    return by_python(operation, a, b)
