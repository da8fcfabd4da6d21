"""The class that a value has in Python, and where that class gets its attributes from."""

from types import FunctionType

from anfir.errors import Unsupported
from anfir.library.abstract.constants import is_written_in_python
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import Known, Opaque, Value, python_type


def is_caught(value: Value) -> bool:
    """A caught exception, whose class is only known at run time."""
    return isinstance(value, Opaque) and value.kind is BaseException


def has_unknown_class(value: Value) -> bool:
    return isinstance(value, Opaque) and value.kind in (object, BaseException)


def nominal_type(value: Value) -> type:
    """The real class, or for a function, a method or the like, the form that stands for it."""
    kind = python_type(value)
    real: type = LIBRARY_CLASSES.get(kind, kind)
    return real


def is_stand_in(value: Value) -> bool:
    """Whether its form is a class of the compiler's, which says nothing of the real object."""
    is_internal = isinstance(value, Known) and isinstance(value.value, Internal)
    return is_internal or nominal_type(value).__module__.startswith("anfir.")


def real_type(value: Value) -> type:
    """The class that the object would have in Python."""
    if current.stage.is_function(value):
        return FunctionType
    if is_stand_in(value) or python_type(value) is object:
        raise Unsupported("the class of this value is not known at compile time")
    return nominal_type(value)


def defining_class(cls: type, name: str, after: type | None = None) -> type | None:
    """The first base that has the attribute. Unlike `hasattr`, it leaves out the metaclass."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    return next((base for base in bases if name in vars(base)), None)


def guarded_defining_class(cls: type, name: str) -> type | None:
    """`defining_class`, with a guard against a later assignment to the class."""
    if is_written_in_python(cls) and not cls.__module__.startswith("anfir."):
        current.stage.class_attribute(cls, name, inherited=True)
    return defining_class(cls, name)
