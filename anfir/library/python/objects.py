"""Instances of classes: making them, their attributes, and their special methods."""

import dataclasses
import enum
import functools
import inspect
import operator
import sys
import types
from abc import ABC, ABCMeta
from collections.abc import Mapping, Sequence
from typing import Any, Generic

from anfir.errors import Unsupported
from anfir.library.abstract.constants import is_constant_object, is_users_enum_method
from anfir.library.abstract.examples import ask
from anfir.library.abstract.layouts import Unusable
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import LIBRARY_CLASSES, METHODS, rule, without_unions
from anfir.library.abstract.staging import Raises, call, current, known
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Generator,
    Known,
    Method,
    Record,
    Union,
    Value,
    a_or_an,
    is_named_tuple,
    lift,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import fields
from anfir.library.python import dicts
from anfir.library.python.classes import defining_class

_PLAIN_BASES = (object, ABC, Generic, types.SimpleNamespace)
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__new__", "__del__")


def is_frozen(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[attr-defined]


def is_plain_class(cls: type) -> bool:
    """Whether its instances are no more than their attributes."""
    heap_type = 1 << 9
    own = [base for base in cls.__mro__ if base not in _PLAIN_BASES]
    hooks = {name for base in own for name in _HOOKS if name in vars(base)}
    return (
        cls is not object
        and type(cls) in (type, ABCMeta)
        and not issubclass(cls, BaseException)
        and all(
            base.__flags__ & heap_type and not base.__module__.startswith(("numpy", "scipy"))
            for base in own
        )
        and all(base.__weakrefoffset__ or hasattr(base, "__slots__") for base in own)
        and not hooks - ({"__setattr__"} if is_frozen(cls) else set())
    )


def class_of(value: Value) -> type | None:
    """Of an instance whose class is written in Python."""
    if isinstance(value, Known):
        return type(value.value) if isinstance(value.value, enum.Enum) else None
    if isinstance(value, Record) and (is_named_tuple(value.form) or value.detail is not None):
        is_instance = is_named_tuple(value.form) or (
            value.sites and value.form not in (dict, Generator)
        )
        return value.form if is_instance else None
    return None


def _bound(found: Value, instance: Value | None, cls: type) -> Value:
    """What the descriptor protocol makes of a class's attribute."""
    if isinstance(found, Record) and found.form is property:
        if instance is None:
            raise Unsupported("reading a property from its class is not supported")
        return call(found.items[0], instance)
    if isinstance(found, Record) and found.form is functools.cached_property:
        if not (isinstance(instance, Record) and cls.__dictoffset__) or is_named_tuple(cls):
            raise Unsupported("this use of a `cached_property` is not supported")
        function, name = found.items
        value = call(function, instance)
        _set_field(instance, name, value)
        return value
    if isinstance(found, Record) and found.form in (staticmethod, classmethod):
        function = found.items[0]
        return function if found.form is staticmethod else Record(Method, (function, Known(cls)))
    if current.stage.is_function(found):
        return found if instance is None else Record(Method, (found, instance))
    if hasattr(python_type(found) if not isinstance(found, Union) else object, "__get__"):
        raise Unsupported("this kind of descriptor is not supported")
    return found


def special_method(value: Value, name: str) -> Value | None:
    """A method such as `__add__`, bound; None if no class written in Python gives one."""
    cls = class_of(value)
    if cls is None:
        return None
    if issubclass(cls, Model) and _only_real_class_has(cls, name):
        raise Unsupported(f"`{LIBRARY_CLASSES[cls].__name__}.{name}` is not supported")
    if _is_built_in(cls, name):
        current.stage.class_attribute(cls, name, inherited=True)
        return None
    found = current.stage.class_attribute(cls, name)
    return None if found is None else _bound(found, value, cls)


def _only_real_class_has(model: type, name: str) -> bool:
    own, real = (defining_class(cls, name) for cls in (model, LIBRARY_CLASSES[model]))
    return own in (None, object, Model) and real not in (None, object)


def _is_built_in(cls: type, name: str) -> bool:
    """Whether the class inherits this method from Python itself."""
    owner = defining_class(cls, name)
    if owner is not None and issubclass(cls, enum.Enum):
        method = vars(owner)[name]
        return method is not None and not is_users_enum_method(method)
    return owner in (object, tuple, types.SimpleNamespace)


def _missing(cls: type, name: str) -> Value:
    raise Raises(AttributeError(f"'{cls.__name__}' object has no attribute '{name}'"))


def class_attribute(cls: type, name: str, instance: Value | None = None) -> Value:
    if name in ("__name__", "__qualname__") and instance is None:
        return current.stage.class_name(cls, name)
    if name == "__class__" and instance is not None:
        return Known(LIBRARY_CLASSES.get(cls, cls))
    if name in ("__doc__", "__module__") and cls in LIBRARY_CLASSES:
        raise Unsupported(f"`{LIBRARY_CLASSES[cls].__name__}.{name}` is not supported")
    if issubclass(cls, enum.Enum) and name in cls.__members__:
        return Known(cls[name])
    if instance is None and _comes_from_metaclass(cls, name):
        raise Unsupported(f"`{cls.__name__}.{name}` is not supported")
    if instance is not None and (LIBRARY_CLASSES.get(cls), name) in METHODS:
        return Record(Method, (Known(METHODS[LIBRARY_CLASSES[cls], name]), instance))
    if instance is not None and isinstance(
        vars(defining_class(cls, name) or cls).get(name), types.MemberDescriptorType
    ):
        return _missing(cls, name)  # an empty slot
    if instance is not None and issubclass(cls, Model):
        return _model_attribute(instance, cls, name)
    found = current.stage.class_attribute(cls, name)
    if found is None and hasattr(LIBRARY_CLASSES.get(cls), name):
        raise Unsupported(f"`{LIBRARY_CLASSES[cls].__name__}.{name}` is not supported")
    if found is None and cls in LIBRARY_CLASSES and instance and hasattr(cls, "other_attribute"):
        return call(cls.other_attribute, instance, name)
    return _missing(cls, name) if found is None else _bound(found, instance, cls)


def _model_attribute(instance: Value, cls: type, name: str) -> Value:
    if defining_class(cls, name) in (None, object, Model):
        raise Unsupported(f"`{LIBRARY_CLASSES[cls].__name__}.{name}` is not supported")
    if isinstance(found := getattr(cls, name), property):
        return call(found.fget, instance)
    return _bound(lift(found), instance, cls)


def _comes_from_metaclass(cls: type, name: str) -> bool:
    if name in ("__module__", "__doc__") or (owner := defining_class(type(cls), name)) is None:
        return False
    return defining_class(cls, name) is None or inspect.isdatadescriptor(vars(owner)[name])


def _is_property(cls: type, name: str) -> bool:
    if (owner := defining_class(cls, name)) is None:
        current.stage.class_attribute(cls, name)  # guards that none is added
    return isinstance(vars(owner or cls).get(name), property)


def may_be_missing(cls: type, name: str) -> bool:
    """Whether only reading it tells if an instance has it, as for a property or a slot."""
    found = vars(defining_class(cls, name) or cls).get(name)
    is_computed = isinstance(found, property | functools.cached_property) or _is_own_descriptor(
        found
    )
    return is_computed or isinstance(found, types.MemberDescriptorType)


def _is_own_descriptor(found: object) -> bool:
    """An instance of a class of the user's that has `__get__`."""
    owner = defining_class(type(found), "__get__")
    return (
        owner is not None
        and owner.__module__ not in sys.stdlib_module_names
        and not callable(found)
    )


def get_attribute(instance: Value, cls: Any, name: str) -> Value:
    if isinstance(instance, Known):
        if name in ("name", "value") and defining_class(cls, name) is enum.Enum:
            found = getattr(instance.value, name)
            return lift(found) if is_constant_object(found) else current.stage.fixed(found)
        if name in vars(instance.value):
            return call(operator.getitem, current.stage.fixed(vars(instance.value)), name)
        return class_attribute(cls, name, instance)
    assert isinstance(instance, Record)
    if is_named_tuple(cls):
        if name in cls._fields:
            return instance.items[cls._fields.index(name)]  # type: ignore[no-any-return]
        is_standard = defining_class(cls, name) is tuple or (
            getattr(getattr(cls, name, None), "__module__", None) == "collections"
        )
        if (tuple, name) in METHODS and is_standard:
            receiver = tuple_of(instance.items) if hasattr(tuple, name) else instance
            return Record(Method, (Known(METHODS[tuple, name]), receiver))
        _require_no_instance_dict(cls, name)
        return class_attribute(cls, name, instance)
    if name == "__dict__":
        raise Unsupported("`__dict__` is not supported")
    declared = vars(defining_class(cls, name) or cls).get(name)
    if _is_property(cls, name) or (
        _is_own_descriptor(declared) and inspect.isdatadescriptor(declared)
    ):
        return class_attribute(cls, name, instance)
    return usable(fields.get_field(instance, name, lambda: class_attribute(cls, name, instance)))


def usable(value: Value) -> Value:
    for option in value.options if isinstance(value, Union) else [value]:
        if isinstance(option, Known) and isinstance(option.value, Unusable):
            raise option.value.refusal
    return value


def _require_no_instance_dict(cls: type, name: str) -> None:
    """Only the items of a named tuple are read."""
    if cls in current.stage.facts.tuples_with_attributes:
        cause = f"looking up `{name}` on {a_or_an(cls.__name__)} with attributes of its own"
        raise Unsupported(f"{cause} is not supported")


def has_attribute(instance: Value, cls: type, name: str) -> Value:
    if current.stage.class_attribute(cls, name, inherited=True) is not None:
        return Known(True)
    if isinstance(instance, Record) and not is_named_tuple(cls):
        return python_number(fields.has_field(instance, name))
    if isinstance(instance, Known):
        return call(operator.contains, current.stage.fixed(vars(instance.value)), name)
    _require_no_instance_dict(cls, name)
    return Known(False)


def set_attribute(instance: Value, cls: type, name: str, value: Value) -> Value:
    if is_frozen(cls):
        raise Raises(dataclasses.FrozenInstanceError(f"cannot assign to field '{name}'"))
    return _set_field(instance, Known(name), value)


@rule(object.__setattr__, takes_unions=True)
def _set_field(instance: Value, attribute: Value, value: Value, /) -> Value:
    cls, name = class_of(instance), str(known(attribute, "the name of an attribute"))
    if cls is None or not isinstance(instance, Record) or issubclass(cls, tuple | Model):
        raise Unsupported(f"assigning to `.{name}` of this value is not supported")
    if _is_property(cls, name):
        found = current.stage.class_attribute(cls, name)
        assert isinstance(found, Record)
        if found.items[1] == NONE:
            raise Raises(
                AttributeError(f"property '{name}' of '{cls.__name__}' object has no setter")
            )
        return call(found.items[1], instance, value)
    descriptor = vars(defining_class(cls, name) or cls).get(name)
    is_slot = isinstance(descriptor, types.MemberDescriptorType)
    if hasattr(type(descriptor), "__set__") and not is_slot:
        raise Unsupported("this kind of descriptor is not supported")
    return (
        fields.set_field(instance, name, value)
        if is_slot or cls.__dictoffset__
        else _missing(cls, name)
    )


def is_generated(function: Any) -> bool:
    """By `dataclass` or `namedtuple`, and so without source."""
    code = getattr(function, "__code__", None)
    if code is None or not code.co_filename.startswith("<string>"):  # `python -c` has that name too
        return False
    is_of_tuple = str(function.__globals__.get("__name__")).startswith("namedtuple_")
    return is_of_tuple or code.co_qualname.startswith("__create_fn__.")


def _named_arguments(
    function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    """One for each parameter of a generated method, but for those that a factory fills."""
    signature = inspect.signature(function)
    given = ask(signature.bind_partial, None, *args, **kwargs).arguments
    found = {}
    for name in list(signature.parameters)[1:]:
        value = given[name] if name in given else current.stage.generated_default(function, name)
        if value is None:
            raise Raises(TypeError(f"{function.__qualname__}() missing the argument '{name}'"))
        if value is not ABSENT:
            found[name] = value
    return found


def construct(cls: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if issubclass(cls, enum.Enum):
        return Known(ask(cls, *(known(arg, "the value of an enum") for arg in args)))
    is_usual = is_named_tuple(cls) and is_generated(cls.__new__)
    if is_usual and tuple(inspect.signature(cls.__new__).parameters)[1:] == cls._fields:
        given = _named_arguments(cls.__new__, args, kwargs)
        return Record(cls, tuple(given.values()))
    if issubclass(cls, Model):
        parts = dict(zip(cls.FIELDS, args, strict=True))
        return fields.make_record(cls, parts, (current.stage.site, cls))
    if not is_plain_class(cls):
        raise Unsupported(f"making {a_or_an(cls.__name__)} is not supported")
    if not issubclass(cls, types.SimpleNamespace):
        ask(object.__new__, cls)  # it may be abstract
    instance = fields.make_record(cls, {}, (current.stage.site, cls))
    current.stage.class_attribute(cls, "__init__", inherited=True)
    initialise(instance, defining_class(cls, "__init__"), args, kwargs)
    return instance


def initialise(
    instance: Record, owner: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """Run `owner.__init__`. It is inlined, so that it fills in a draft."""
    if owner is types.SimpleNamespace and not args:
        for name, value in kwargs.items():
            fields.set_field(instance, name, value)
    elif owner is object:
        if args or kwargs:
            raise Raises(TypeError(f"{instance.form.__name__}() takes no arguments"))
    elif is_generated(generated := vars(owner)["__init__"]) and dataclasses.is_dataclass(owner):
        _initialise_dataclass(instance, owner, _named_arguments(generated, args, kwargs))
    else:
        function = current.stage.class_attribute(owner, "__init__")
        assert function is not None
        returned = current.stage.call(function, [instance, *args], kwargs, inline=True)
        if not isinstance(returned, Union) and returned != NONE:
            raise Raises(TypeError("__init__() should return None"))
    return NONE


def _initialise_dataclass(instance: Record, owner: Any, given: dict[str, Value]) -> None:
    current.stage.class_attribute(owner, "__init__", inherited=True)
    declared = dataclasses.fields(owner)
    if set(given) - {field.name for field in declared}:
        raise Unsupported("`InitVar` is not supported")
    # The method holds its defaults and factories. A later change to a `Field` does not reach it.
    method = vars(owner)["__init__"]
    held = inspect.getclosurevars(method).nonlocals
    for field in declared:
        names = held.keys() & {f"_dflt_{field.name}", f"__dataclass_dflt_{field.name}__"}
        if field.name in given:
            value = given[field.name]
        elif names:
            value = current.stage.fixed(held[names.pop()])
            value = value if field.default_factory is dataclasses.MISSING else call(value)
        else:
            continue
        _set_field(instance, Known(field.name), value)
    if "__post_init__" in method.__code__.co_names:
        finish = class_attribute(instance.form, "__post_init__", instance)
        current.stage.call(finish, [], {}, inline=True)


def compared_fields(value: Value, method: str) -> Value | None:
    """What a dataclass's generated comparison compares, if that is the one in force."""
    cls = class_of(value)
    if cls is None or not is_generated(getattr(cls, method, None)):
        return None
    if not dataclasses.is_dataclass(owner := defining_class(cls, method)):
        return None
    names = [field.name for field in dataclasses.fields(owner) if field.compare]
    return tuple_of(get_attribute(value, cls, name) for name in names)


@rule(dataclasses.replace, takes_unions=True)
def _replace(instance: Value, /, **changes: Value) -> Value:
    def replaced(one: Sequence[Value]) -> Value:
        cls = class_of(one[0])
        if cls is None or not (is_named_tuple(cls) or dataclasses.is_dataclass(cls)):
            raise Unsupported("replacing fields needs a dataclass or a named tuple")
        names = getattr(cls, "_fields", None) or [f.name for f in dataclasses.fields(cls) if f.init]
        return construct(
            cls, [], {name: get_attribute(one[0], cls, name) for name in names} | changes
        )

    return without_unions([instance], replaced)


@rule(dataclasses.asdict)
def _as_dict(instance: Record, /) -> Value:
    if not is_named_tuple(instance.form):
        raise Unsupported("`asdict` is not supported")
    return dicts.make_dict(dict(zip(instance.form._fields, instance.items, strict=True)))  # type: ignore[attr-defined]


METHODS[tuple, "_replace"], METHODS[tuple, "_asdict"] = dataclasses.replace, dataclasses.asdict


@rule(super)
def _super(cls: Value, instance: Value, /) -> Value:
    return Record(super, (cls, instance))


def super_attribute(proxy: Record, name: str) -> Value:
    start, instance = proxy.items
    cls, after = class_of(instance), known(start, "the class")
    if cls is None or not isinstance(after, type):
        raise Unsupported("`super()` is only supported in methods of instances")
    if (owner := defining_class(cls, name, after)) is None:
        return _missing(super, name)
    if name == "__init__":
        return Record(Method, (Record(Method, (Known(initialise), Known(owner))), instance))
    found = current.stage.class_attribute(owner, name)
    assert found is not None
    return _bound(found, instance, cls)


@rule(initialise, takes_unions=True)
def _initialise_as(owner: Known, instance: Record, /, *args: Value, **kwargs: Value) -> Value:
    return initialise(instance, owner.value, args, kwargs)


def attributes_of(instance: object) -> dict[str, Any]:
    """Of a real object: those in its dict, and in the slots of all its classes."""
    state: Any = object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
    return {**(in_dict or {}), **in_slots}
