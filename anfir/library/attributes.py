"""`getattr`, `setattr`, `hasattr`, `type` and `isinstance`, for every kind of value."""

import contextlib
import enum
import operator
import sys
from abc import ABCMeta
from collections import deque
from collections.abc import Hashable, Sequence
from types import ModuleType, UnionType
from typing import Any, Protocol

import numpy as np

from anfir.calling.transforms import Transformed
from anfir.errors import Unsupported
from anfir.library.abstract.constants import is_written_in_python
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import (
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
from anfir.library.abstract.staging import Raises, call, current, known
from anfir.library.abstract.values import (
    Array,
    Known,
    Method,
    Opaque,
    Record,
    Value,
    a_or_an,
    describe,
    is_complex_value,
    is_named_tuple,
    is_numeric,
    is_record,
    lift,
    python_type,
)
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy import randomness
from anfir.library.python import objects
from anfir.library.python.classes import (
    defining_class,
    guarded_defining_class,
    is_caught,
    real_type,
)
from anfir.library.scipy import distributions
from anfir.library.stdlib import reports

_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, type(sys.float_info), range, slice)
_MATCHES_ITSELF = 1 << 22  # the flag of `int`, `str` and the like, and of their subclasses


class Draw:
    """The form of a method of a random generator: the generator, then the method's name."""


def _of_constant(owner: Any, name: str) -> Value | None:
    if owner is np and name == "s_":
        return Known(np.s_)
    if isinstance(owner, ModuleType):
        return current.stage.module_attribute(owner, name)
    if isinstance(owner, type) and (
        objects.is_plain_class(owner) or is_named_tuple(owner) or issubclass(owner, enum.Enum)
    ):
        return objects.class_attribute(owner, name)
    is_union = isinstance(owner, UnionType) and name == "__args__"
    if isinstance(owner, _IMMUTABLE) or name == "__name__" or is_union:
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
    if is_caught(owner) and name == "__traceback__":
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
    for base in () if _is_callers_container(owner) else kind.__mro__:
        if (base, name) in PROPERTIES and _is_in_force(PROPERTIES[base, name], kind, base, name):
            return call(PROPERTIES[base, name], owner)
        is_method = (base, name) in METHODS and hasattr(kind, name)  # some depend on the version
        if is_method and _is_in_force(METHODS[base, name], kind, base, name):
            return Record(Method, (Known(METHODS[base, name]), owner))
    if _has_fixed_attributes(owner) and defining_class(kind, name) is None:
        raise Raises(AttributeError(f"'{kind.__name__}' object has no attribute '{name}'"))
    shown = getattr(owner.value, "__name__", None) if isinstance(owner, Known) else None
    raise Unsupported(f"`{shown or kind.__name__}.{name}` is not supported")


def _is_callers_container(value: Value) -> bool:
    """A set, a deque or the like that Python holds. Our methods are for those that we make."""
    return isinstance(value, Opaque) and issubclass(value.kind, (dict, list, set, deque))


def _is_in_force(entry: object, kind: type, base: type, name: str) -> bool:
    """Whether what the tables have for `base` holds for its subclass, which may have its own."""
    if isinstance(entry, operator.methodcaller | operator.attrgetter):
        return True
    owner = guarded_defining_class(kind, name)
    return kind is base or (owner is not None and not is_written_in_python(owner))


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
    if isinstance(owner, Known) and isinstance(owner.value, np.dtype):
        return Known(hasattr(owner.value, name))
    if isinstance(owner, Known) and type(owner.value) in (type, ABCMeta):
        found = guarded_defining_class(owner.as_a(type), name)
        return Known(found is not None or hasattr(type(owner.value), name))
    if is_record(owner, Model) or (cls is None and not _has_fixed_attributes(owner)):
        raise Unsupported(f"`hasattr` of {a_or_an(describe(owner))} is not supported")
    if is_numeric(owner):  # NumPy keeps some attributes only to say that they are gone
        return Known(ask(hasattr, example(owner), name))
    return Known(defining_class(real_type(owner), name) is not None)


@rule(setattr, takes_unions=True)
def _set_attribute(owner: Value, attribute: Value, value: Value, /) -> Value:
    name = str(known(attribute, "the name of an attribute"))

    def assign(one: Sequence[Value]) -> Value:
        if isinstance(one[0], Array) and is_complex_value(one[0]) and name in ("real", "imag"):
            return call(operator.setitem, call(getattr, one[0], name), ..., value)
        if (cls := objects.class_of(one[0])) is None:
            raise Unsupported(
                f"assigning to `.{name}` of {a_or_an(describe(one[0]))} is not supported"
            )
        return objects.set_attribute(one[0], cls, name, value)

    return without_unions([owner], assign)


@rule(type)
def _type(value: Value, /) -> Value:
    if is_caught(value):
        return python_call(type, [value], like=object(), is_pure=True)
    _require_exact_class(value)
    return Known(real_type(value))


def _require_exact_class(value: Value) -> None:
    """`reversed` gives iterators of several classes, and `itemgetter` compiles to a lambda."""
    if is_record(value, reversed) or current.stage.is_library_closure(value):
        raise Unsupported("the class of this value is not known at compile time")


@rule(isinstance)
def _isinstance(value: Value, classes: Value, /) -> Value:
    if is_caught(value):
        return python_call(isinstance, [value, classes], like=True)
    wanted: Any = known(classes, "the class")
    kind = real_type(value)
    if guarded_defining_class(kind, "__class__") is not object:  # as a mock or a proxy has
        return python_call(isinstance, [value, classes], like=True)
    listed = _each_class(wanted)
    if any(cls is kind for cls in listed):
        _require_exact_class(value)
    if all(map(_goes_by_class, listed)):
        return Known(current.stage.is_subclass(kind, wanted))
    if all(_goes_by_class(cls) or _is_protocol(cls) for cls in listed):
        with contextlib.suppress(Raises):  # a protocol with data members takes no class
            is_subclass = current.stage.is_subclass(kind, wanted)
            if is_subclass or _has_fixed_attributes(value):
                return Known(is_subclass)
    return python_call(isinstance, [value, classes], like=True)


def _each_class(classes: object) -> list[object]:
    parts = classes.__args__ if isinstance(classes, UnionType) else classes
    return (
        [cls for part in parts for cls in _each_class(part)]
        if isinstance(parts, tuple)
        else [parts]
    )


def _goes_by_class(cls: object) -> bool:
    """Whether its instances are just those of its subclasses. A protocol looks at the object."""
    checks = (defining_class(type(cls), x) for x in ("__instancecheck__", "__subclasscheck__"))
    return all(owner in (type, ABCMeta, None) for owner in checks)


def _is_protocol(cls: object) -> bool:
    return type(cls) is type(Protocol)


@rule(issubclass)
def _issubclass(kind: Value, classes: Value, /) -> Value:
    given, wanted = known(kind, "the class"), known(classes, "the class")
    if all(map(_goes_by_class, _each_class(wanted))):
        return Known(current.stage.is_subclass(given, wanted))
    return python_call(issubclass, [kind, classes], like=True)


@rule(callable)
def _callable(value: Value, /) -> Value:
    is_wrapper = isinstance(value, Record) and value.form in (Method, Draw, Transformed)
    return Known(is_wrapper or guarded_defining_class(real_type(value), "__call__") is not None)


def match_argument(subject: Value, cls: Any, position: int) -> Value:
    """What a positional pattern inside `cls(...)` is matched against."""
    names = getattr(cls, "__match_args__", None)
    if names is None and cls.__flags__ & _MATCHES_ITSELF and position == 0:
        return subject
    if position >= len(names or ()):
        raise Raises(TypeError(f"{cls.__name__}() accepts fewer positional sub-patterns"))
    return call(getattr, subject, cls.__match_args__[position])
