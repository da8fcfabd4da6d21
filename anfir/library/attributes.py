"""`getattr`, `setattr`, `hasattr`, `type` and `isinstance`, for every kind of value."""

import enum
import operator
import sys
from collections.abc import Hashable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.basics.python_calls import python_call
from anfir.library.basics.transforms import Transformed
from anfir.library.model.examples import ask
from anfir.library.model.layouts import Internal
from anfir.library.model.registry import (
    DEFINITIONS,
    LIBRARY_CLASSES,
    METHODS,
    PROPERTIES,
    RULES,
    definition,
    method_stand_in,
    rule,
    without_unions,
)
from anfir.library.model.staging import Raises, call, current, known
from anfir.library.model.values import (
    Known,
    Method,
    Opaque,
    Record,
    Value,
    a_or_an,
    describe,
    lift,
    python_type,
)
from anfir.library.numpy import randomness
from anfir.library.python import objects
from anfir.library.scipy import distributions
from anfir.library.stdlib import reports

_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, type(sys.float_info), range, slice)


class Draw:
    """The form of a method of a random generator: the generator, then the method's name."""


def real_type(value: Value) -> type:
    """The class that the object would have in Python."""
    kind = python_type(value)
    is_internal = isinstance(value, Known) and isinstance(value.value, Internal)
    if current.stage.is_function(value):
        return FunctionType
    if (
        is_internal
        or kind is object
        or (kind.__module__.startswith("anfir.") and kind not in LIBRARY_CLASSES)
    ):
        raise Unsupported("the class of this value is not known at compile time")
    real: type = LIBRARY_CLASSES.get(kind, kind)
    return real


def _of_constant(owner: Any, name: str) -> Value | None:
    if owner is np and name == "s_":
        return Known(np.s_)
    if isinstance(owner, ModuleType):
        return current.stage.module_attribute(owner, name)
    if isinstance(owner, type) and (
        objects.is_plain_class(owner)
        or objects.is_named_tuple(owner)
        or issubclass(owner, enum.Enum)
    ):
        return objects.class_attribute(owner, name)
    if isinstance(owner, _IMMUTABLE) or name == "__name__":
        return lift(getattr(owner, name)) if hasattr(owner, name) else None
    if (method := method_stand_in(owner, name)) is not None:
        return Known(method)
    found = getattr(owner, name, None) if isinstance(owner, type | np.ufunc) else None
    is_compiled = isinstance(found, Hashable) and (found in RULES or found in DEFINITIONS)
    return Known(found) if is_compiled else None


@rule(getattr)
def _get_attribute(owner: Value, attribute: Value, default: Value | None = None, /) -> Value:
    name, kind = str(known(attribute, "the name of an attribute")), python_type(owner)
    cls = objects.class_of(owner)
    if default is not None:
        must_read = cls is not None and objects.may_be_missing(cls, name)
        return call(_read_or_default if must_read else _get_or_default, owner, name, default)
    if _is_caught(owner) and name == "__traceback__":
        return python_call(getattr, [owner, name], like=object(), is_pure=True)
    if (method := distributions.method(owner, name) or reports.method(owner, name)) is not None:
        return method
    if cls is not None:
        return objects.get_attribute(owner, cls, name)
    if isinstance(owner, Record) and kind is super:
        return objects.super_attribute(owner, name)
    if isinstance(owner, Record) and kind in (range, slice) and name in ("start", "stop", "step"):
        return owner.items[("start", "stop", "step").index(name)]
    if isinstance(owner, Known) and (found := _of_constant(owner.value, name)) is not None:
        return found
    if (
        isinstance(owner, Opaque)
        and randomness.is_source(kind)
        and callable(getattr(kind, name, 0))
    ):
        return Record(Draw, (owner, Known(name)))
    for base in kind.__mro__:
        if (base, name) in PROPERTIES:
            return call(PROPERTIES[base, name], owner)
        if (base, name) in METHODS and hasattr(kind, name):
            return Record(Method, (Known(METHODS[base, name]), owner))
    if _has_fixed_attributes(owner) and not hasattr(kind, name):
        raise Raises(AttributeError(f"'{kind.__name__}' object has no attribute '{name}'"))
    shown = getattr(owner.value, "__name__", None) if isinstance(owner, Known) else None
    raise Unsupported(f"`{shown or kind.__name__}.{name}` is not supported")


@definition()
def _get_or_default(owner: Any, name: str, default: Any) -> Any:
    return getattr(owner, name) if hasattr(owner, name) else default


@definition()
def _read_or_default(owner: Any, name: str, default: Any) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


@definition()
def _can_read(owner: Any, name: str) -> bool:
    try:
        getattr(owner, name)
    except AttributeError:
        return False
    return True


def _has_fixed_attributes(value: Value) -> bool:
    kind = python_type(value)
    is_builtin = kind.__module__ in ("builtins", "numpy") and kind not in (object, super)
    return is_builtin and not kind.__dictoffset__


@rule(hasattr)
def _has_attribute(owner: Value, attribute: Value, /) -> Value:
    name = str(known(attribute, "the name of an attribute"))
    if (cls := objects.class_of(owner)) is not None and cls not in LIBRARY_CLASSES:
        if objects.may_be_missing(cls, name):
            return call(_can_read, owner, name)
        return objects.has_attribute(owner, cls, name)
    if cls is None and not _has_fixed_attributes(owner):
        raise Unsupported(f"`hasattr` of {a_or_an(describe(owner))} is not supported")
    return Known(hasattr(real_type(owner), name))


@rule(setattr, takes_unions=True)
def _set_attribute(owner: Value, attribute: Value, value: Value, /) -> Value:
    name = str(known(attribute, "the name of an attribute"))

    def assign(one: Sequence[Value]) -> Value:
        if (cls := objects.class_of(one[0])) is None:
            raise Unsupported(
                f"assigning to `.{name}` of {a_or_an(describe(one[0]))} is not supported"
            )
        return objects.set_attribute(one[0], cls, name, value)

    return without_unions([owner], assign)


def _is_caught(value: Value) -> bool:
    """A caught exception, whose class is only known at run time."""
    return isinstance(value, Opaque) and value.kind is BaseException


@rule(type)
def _type(value: Value, /) -> Value:
    return (
        python_call(type, [value], like=object(), is_pure=True)
        if _is_caught(value)
        else Known(real_type(value))
    )


@rule(isinstance)
def _isinstance(value: Value, classes: Value, /) -> Value:
    if _is_caught(value):
        return python_call(isinstance, [value, classes], like=True)
    wanted: Any = known(classes, "the class")
    return Known(ask(issubclass, real_type(value), wanted))


@rule(issubclass)
def _issubclass(kind: Value, classes: Value, /) -> Value:
    return Known(ask(issubclass, known(kind, "the class"), known(classes, "the class")))


@rule(callable)
def _callable(value: Value, /) -> Value:
    is_wrapper = isinstance(value, Record) and value.form in (Method, Draw, Transformed)
    return Known(is_wrapper or any("__call__" in vars(base) for base in real_type(value).__mro__))


def match_argument(subject: Value, cls: Any, position: int) -> Value:
    """What a positional pattern inside `cls(...)` is matched against."""
    if not hasattr(cls, "__match_args__") and cls.__module__ == "builtins" and position == 0:
        return subject
    return call(
        getattr, subject, ask(operator.getitem, getattr(cls, "__match_args__", ()), position)
    )
