"""`is`. Numbers, strings, tuples and arrays have no identity in compiled code, so it is refused."""

import operator

import numpy as np

from anfir.errors import CompileError, Unsupported
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import rule
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import FALSE, NONE, Known, Opaque, Record, Value, describe
from anfir.library.emit.python_calls import python_call
from anfir.library.python.classes import has_unknown_class, is_caught, nominal_type

# Equal objects of these classes are interchangeable to the compiler and to its guards.
_BY_VALUE = (int, float, complex, str, bytes)


def _have_different_classes(a: Value, b: Value) -> bool:
    if is_caught(a) or is_caught(b):
        other = nominal_type(b if is_caught(a) else a)
        return other is not object and not issubclass(other, BaseException)
    is_known = not (has_unknown_class(a) or has_unknown_class(b))
    return is_known and nominal_type(a) is not nominal_type(b)


def _real_object(value: Value) -> Value | None:
    """What hands Python the object itself, and not an equal one."""
    if isinstance(value, Record):
        return value.handle if isinstance(value.handle, Opaque) else None
    if isinstance(value, Known):
        is_real = not isinstance(value.value, Internal | np.dtype)
        return value if is_real and type(value.value) not in _BY_VALUE else None
    return value if isinstance(value, Opaque) and value.kind is not str else None


def _same_constant(a: Known, b: Known) -> Value | None:
    if type(a.value) in _BY_VALUE or isinstance(a.value, np.dtype):
        is_unequal = a.value != b.value and a.value == a.value  # a NaN may be itself
        return FALSE if is_unequal else None
    current.stage.note_identity(a)
    current.stage.note_identity(b)
    return Known(a.value is b.value)


def same_object(a: Value, b: Value) -> Value | None:
    """`a is b`, or None where compiled code cannot tell."""
    if _have_different_classes(a, b):
        return FALSE
    if nominal_type(a) is nominal_type(b) is bool:
        return call(operator.eq, a, b)
    if isinstance(a, Known) and isinstance(b, Known):
        return _same_constant(a, b)
    if isinstance(a, Record) and isinstance(b, Record) and a.sites and b.sites:
        are_apart = a.sites.isdisjoint(b.sites) and NONE in (a.handle, b.handle)
        if a is b or are_apart:
            return Known(a is b)
    first, second = _real_object(a), _real_object(b)
    if first is None or second is None:
        return None
    return python_call(operator.is_, [first, second], like=True, is_pure=True)


@rule(operator.is_)
def _is(a: Value, b: Value, /) -> Value:
    if (answer := same_object(a, b)) is not None:
        return answer
    for unknown, other in ((a, b), (b, a)):
        if has_unknown_class(unknown) and isinstance(other, Known):
            return python_call(_is_constant, [unknown, other], like=True)
    raise _refusal(describe(a), describe(b))


def _refusal(first: str, second: str) -> Unsupported:
    return Unsupported(f"`is` between {first} and {second} is not supported", "compare with `==`")


def _is_constant(found: object, constant: object) -> bool:
    if type(found) is type(constant):
        raise CompileError(_refusal(*[type(found).__name__] * 2).cause)
    return False


@rule(operator.is_not)
def _is_not(a: Value, b: Value, /) -> Value:
    return call(operator.not_, _is(a, b))
