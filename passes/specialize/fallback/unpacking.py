"""Sends an operation on a held spline, rotation or the like to its model. See Note [Models]."""

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.calling.origins import package_of
from anfir.errors import Unsupported
from anfir.library.abstract import models
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.registry import without_inner_unions, without_unions
from anfir.library.abstract.staging import call, current
from anfir.library.abstract.values import NONE, Held, Known, Record, Value, is_record, tuple_of
from anfir.library.python.classes import nominal_type
from anfir.passes.specialize.fallback.emulated import series
from anfir.passes.specialize.fallback.emulated.operands import models_of
from anfir.passes.specialize.fallback.handing import holds_floats
from anfir.passes.specialize.fallback.operations import await_result
from anfir.passes.specialize.state import Keywords, Specializer

# A result of Python's that is an enum is compiled in, where an int would be a run-time number.
_Setting: Any = enum.Enum("_Setting", {f"is_{k}": k for k in range(32)})  # type: ignore[misc]


def _packed(field: Any) -> Any:
    if type(field) is tuple:
        return tuple(map(_packed, field))
    return _Setting(field) if type(field) in (bool, int) and 0 <= field < len(_Setting) else field


def _unpacked(field: Value) -> Value:
    if isinstance(field, Record) and field.form is tuple:
        return tuple_of(map(_unpacked, field.items))
    is_setting = isinstance(field, Known) and isinstance(field.value, _Setting)
    return Known(field.value.value) if is_setting else field  # type: ignore[attr-defined]


@usually_gives(None)
def _fields(found: Any) -> Any:
    if (paths := models.paths_in(found)) is None:
        return None
    return tuple(_packed(models.follow(found, path)) if path else None for path in paths.values())


def has_model(value: Value) -> bool:
    return isinstance(value, Held) and models.model_of_class(value.cls) is not None


def is_wanted(specializer: Specializer, values: Sequence[Value]) -> bool:
    """Whether a gradient may have to pass through an operation on one that is held."""
    is_differentiated = specializer.derivative_order > 0 and any(map(holds_floats, values))
    return is_differentiated and any(map(has_model, values))


def as_model(value: Value, label: str = "") -> Value:
    if not (isinstance(value, Held) and (cls := models.model_of_class(value.cls))):
        return value

    def made(fields: Value) -> Value:
        if fields == NONE or not isinstance(fields, Record):
            raise Unsupported(f"this {value.cls.__name__} is not supported")  # type: ignore[union-attr]
        return call(cls, *map(_unpacked, fields.items))

    return without_inner_unions(current.stage.ask_python(_fields, [value], label), made)


def _is_method(target: Any, owner: Value) -> bool:
    cls = owner.cls if isinstance(owner, Held) else nominal_type(owner)
    return getattr(cls, getattr(target, "__name__", ""), None) is target


def on_modelled(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """The call, if it needs a held object as a model, or a Series as an array."""
    values = [*args, *kwargs.values()]
    if args and is_record(args[0], models.Model) and _is_method(target, args[0]):
        return call(call(getattr, args[0], target.__name__), *args[1:], **kwargs)
    if not specializer.derivative_order:
        return None
    is_converter = target in models.CONVERTERS
    if is_converter and any(isinstance(x, Held) and x.is_guess for x in values):
        await_result(specializer)
    if is_converter and any(models_of(x) is series for x in values):
        values = [call(np.asarray, x) if models_of(x) is series else x for x in values]
    elif is_wanted(specializer, values) and (
        is_converter or package_of(target) == "_operator" or (args and _is_method(target, args[0]))
    ):
        values = [as_model(x, f" {k}") for k, x in enumerate(values)]
    else:
        return None

    def again(given: Sequence[Value]) -> Value:
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        return call(target, *given[: len(args)], **named)

    return without_unions(values, again)
