"""Python's protocols on held objects: attributes, operators, iteration, `with` and `**`."""

import contextlib
import functools
import operator
import weakref
from collections.abc import Iterator, Sequence
from types import CellType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, cast

from anfir.calling.origins import is_users_own, package_of
from anfir.calling.replay.profile import Anything, Constant, Other, Scalar, Seen, describe
from anfir.calling.replay.reach import Slot
from anfir.calling.replay.sites import CONTAINERS, Effect
from anfir.calling.replay.watching import State, Variable, states_of
from anfir.calling.sources import UNDEFINED, Inherited
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.library.abstract.control import split
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import Restart, call, current, known
from anfir.library.abstract.values import (
    ABSENT,
    FALSE,
    TRUE,
    Held,
    Known,
    Method,
    Opaque,
    Record,
    Union,
    Value,
    is_record,
    tuple_of,
)
from anfir.library.emit import fields, lists
from anfir.library.python import objects
from anfir.library.python.classes import defining_class, guarded_defining_class
from anfir.passes.specialize.fallback.operations import (
    ALL_OF_PYTHON,
    Manner,
    await_result,
    in_python,
)
from anfir.passes.specialize.state import Keywords, Specializer

_PREDICATES: tuple[object, ...] = (
    *(bool, operator.truth, operator.not_, operator.contains),
    *(isinstance, issubclass, hasattr, callable),
)
_STATEMENTS: tuple[object, ...] = (operator.setitem, operator.delitem, setattr, delattr, print)
RESULTS: dict[object, Seen] = {
    **dict.fromkeys(_PREDICATES, Scalar(bool)),
    **dict.fromkeys(_STATEMENTS, Constant(None)),
    **dict.fromkeys([str, repr, ascii, format], Scalar(str)),
    **dict.fromkeys([len, int, operator.index], Scalar(int)),
    float: Scalar(float),
}
# Packages that show what they are given, and hand nothing of it to other packages.
DISPLAYS = frozenset(["tqdm", "rich", "matplotlib", "logging", "seaborn", "plotly"])
_LOOKING: tuple[object, ...] = (
    *(getattr, hasattr, isinstance, type, len, callable, operator.getitem, operator.contains),
    *(bool, operator.truth, operator.not_),
)
_COMPILED = (FunctionType, property, staticmethod, classmethod)
_PROXIES: tuple[Any, ...] = (MethodType, super, *weakref.ProxyTypes)
_RUNNING_CODE = ("sort", "extend", "update", "extendleft")  # methods of the built-in containers
IS_HELD = "it works on an object that only Python can look into"


def channel_of(found: object) -> str:
    return package if (package := package_of(found)) in DISPLAYS else ALL_OF_PYTHON


def _is_inert(cls: type | None) -> bool:
    """Whether looking into an instance runs none of the user's code."""
    return cls is not None and not is_users_own(cls)


def _effect(target: Any, owner: Value) -> Effect:
    if not isinstance(owner, Held):
        return Effect.ANY
    is_plain = owner.cls is not None and objects.is_plain_class(owner.cls)
    if target in _LOOKING and (owner.is_guess or _is_inert(owner.cls)):
        return Effect.NONE
    if target in (operator.setitem, operator.delitem) or isinstance(target, MethodDescriptorType):
        is_simple = owner.cls in CONTAINERS and target.__name__ not in _RUNNING_CODE
        return Effect.STORES if is_simple else Effect.ANY
    return Effect.NONE if is_plain and target in (isinstance, type) else Effect.ANY


def operation(
    specializer: Specializer, target: Any, args: Sequence[Value], kwargs: Keywords, **options: Any
) -> Value:
    """A built-in operation whose first operand decides what happens."""
    owner = args[0]
    cls = owner.cls if isinstance(owner, Held) else None
    defaults: dict[str, Any] = {
        "label": "call" if isinstance(target, MethodDescriptorType) else target.__name__,
        "cause": IS_HELD,
        "effect": _effect(target, owner),
        "presumed": RESULTS.get(target) or _field(specializer, target, args),
        "on_receiver": True,
        "channel": channel_of(cls) if cls else ALL_OF_PYTHON,
    }
    return in_python(specializer, target, args, kwargs, Manner(**defaults | options))


def _field(specializer: Specializer, target: object, args: Sequence[Value]) -> Seen | None:
    owner, name = args[0], args[-1]
    if not (isinstance(owner, Held) and isinstance(name, Known) and type(name.value) is str):
        return None
    is_entry = target is operator.getitem and owner.cls is dict
    is_read = is_entry or target is getattr
    return specializer.facts.profile.guesses.get((owner.cls, name.value)) if is_read else None


def attribute(specializer: Specializer, owner: Held, name: str) -> Value:
    """A method is found now. If it is the user's own, it is compiled, and so is a property."""
    cls = owner.cls
    if cls is None or issubclass(cls, type | ModuleType) or not _has_usual_lookup(cls):
        return operation(specializer, getattr, [owner, Known(name)], {})
    found = vars(defining_class(cls, name) or cls).get(name)
    home = defining_class(cls, name) or cls
    if isinstance(found, _COMPILED) and is_users_own(home):
        return objects.class_attribute(cls, name, owner)
    guarded_defining_class(cls, name)
    if isinstance(found, FunctionType | MethodDescriptorType):
        return Record(Method, (Known(found), owner))
    is_stored = objects.is_plain_class(cls) and not objects.may_be_missing(cls, name)
    effect = Effect.NONE if is_stored or _is_inert(cls) else Effect.ANY
    return operation(specializer, getattr, [owner, Known(name)], {}, effect=effect)


def _has_usual_lookup(cls: type) -> bool:
    method = vars(defining_class(cls, "__getattribute__") or object)["__getattribute__"]
    return not isinstance(method, FunctionType) and not issubclass(cls, _PROXIES)


def set_attribute(specializer: Specializer, owner: Held, name: Value, value: Value) -> Value:
    cls, text = owner.cls, name.value if isinstance(name, Known) else None
    if cls is not None and cls.__name__ == "flagsobj":
        raise Unsupported("changing the flags of an array is not supported")
    is_plain = cls is not None and objects.is_plain_class(cls) and isinstance(text, str)
    is_stored = is_plain and specializer.class_attribute(cls, text, inherited=True) is None  # type: ignore[arg-type]
    effect = Effect.STORES if is_stored else Effect.ANY
    return operation(specializer, setattr, [owner, name, value], {}, effect=effect, is_used=False)


def special_method(specializer: Specializer, owner: Value, name: str) -> Value:
    """`__enter__` or `__exit__`, which Python looks up on the class."""
    return operation(
        specializer, _bound_special, [owner, Known(name)], {}, label=name, presumed=Other(None)
    )


def _bound_special(owner: object, name: str) -> object:
    if (base := defining_class(type(owner), name)) is None:
        raise TypeError(
            f"'{type(owner).__name__}' object does not support the context manager protocol"
        )
    return vars(base)[name].__get__(owner, type(owner))


# Iteration


class _End:
    """What an iterator gives when it has no more."""


def items(specializer: Specializer, iterable: Value) -> Value:
    """A generator of its items."""
    cls = iterable.cls if isinstance(iterable, Held) else None
    effect = Effect.NONE if cls in CONTAINERS else Effect.ANY
    iterator = operation(specializer, iter, [iterable], {}, presumed=Other(None), effect=effect)
    return call(_pulled, iterator, Known(effect))


@definition()
def _pulled(iterator: Any, effect: Any) -> Iterator[Any]:
    while True:
        has_item, item = _advance(iterator, effect)
        if not has_item:
            return
        yield item


def _advance(iterator: Any, effect: Any) -> tuple[bool, Any]:
    item = next(iterator, _End)
    return item is not _End, item


@rule(_advance)
def _advance_held(iterator: Value, effect: Known) -> Value:
    specializer = cast("Specializer", current.stage)
    options = {"effect": effect.value, "also": Constant(_End)}
    item = operation(specializer, next, [iterator, Known(_End)], {}, **options)
    if isinstance(item, Held) and item.is_guess:
        return tuple_of([call(operator.is_not, item, _End), item])

    def paired(one: Value) -> Value:
        if (
            isinstance(one, Held) and one.cls is None
        ):  # an option that covers any object also covers the end
            return tuple_of([call(operator.is_not, one, _End), one])
        return tuple_of([FALSE, ABSENT] if one == Known(_End) else [TRUE, one])

    return split(item, paired) if isinstance(item, Union) else paired(item)


# Variables


def _read_slot(holder: Any, name: str, error: Exception) -> object:
    if (found := Slot(holder, name).get()) is UNDEFINED:
        raise type(error)(*error.args)
    return found


def _write_slot(holder: Any, name: str, value: object) -> None:
    Slot(holder, name).set(value)


_IS_SHARED = "Python shares this variable with compiled code"


def read_slot(
    specializer: Specializer,
    holder: Value,
    name: str,
    error: Exception,
    presumed: Seen | None = None,
) -> Value:
    manner = Manner(f"read {name}", _IS_SHARED, Effect.NONE, presumed, on_receiver=True)
    return in_python(specializer, _read_slot, [holder, Known(name), Known(error)], {}, manner)


def write_slot(specializer: Specializer, holder: Value, name: str, value: Value) -> Value:
    manner = Manner(f"write {name}", _IS_SHARED, Effect.STORES, is_used=False, on_receiver=True)
    return in_python(specializer, _write_slot, [holder, Known(name), value], {}, manner)


def _holder(specializer: Specializer, variable: Variable) -> Value:
    source = variable.source
    if isinstance(source, Inherited):
        return Known(source.cls)
    return specializer.inputs.shared_handle(source.whole)


def read_variable(specializer: Specializer, variable: Variable, error: Exception) -> Value:
    slot = specializer.inputs.fetch(variable)
    specializer.inputs.roots[variable, None] = None
    presumed = None if (found := slot.get()) is UNDEFINED else describe(found)
    specializer.facts.profile.note_fields(found)
    return read_slot(specializer, _holder(specializer, variable), slot.name, error, presumed)


def write_variable(specializer: Specializer, variable: Variable, value: Value) -> Value:
    name = specializer.inputs.fetch(variable).name
    return write_slot(specializer, _holder(specializer, variable), name, value)


def new_cell(specializer: Specializer) -> Value:
    manner = Manner("cell", _IS_SHARED, Effect.NONE, Other(CellType))
    return in_python(specializer, CellType, [], {}, manner)


# Structure


def _parts(found: Any) -> tuple[Any, ...]:
    if type(found) is list:
        return list, None, tuple(found)
    named = found if type(found) is dict else objects.attributes_of(found)
    return type(found), tuple(named), tuple(named.values())


def _require_current(states: Sequence[State], refusal: str) -> None:
    if not all(state.is_current() for state in states):
        raise CompileError(refusal)


@contextlib.contextmanager
def unchanged(specializer: Specializer, values: Sequence[Value]) -> Iterator[None]:
    """Refuse if a live container changes in the block, which works on a snapshot of it."""
    manner = Manner("snapshot", effect=Effect.NONE, presumed=Anything())
    live = [x for x in values if isinstance(x, Held) and _has_parts(x.cls)]
    before = [in_python(specializer, states_within, [x], {}, manner) for x in live]
    yield
    cause = "changing a differentiated object that Python shares is not supported"
    refusal = Known(str(compile_error(cause, specializer.path, "change a copy")))
    manner = Manner("unchanged", effect=Effect.NONE, is_used=False)
    for states in before:
        in_python(specializer, _require_current, [states, refusal], {}, manner)


def states_within(found: object) -> list[State]:
    if type(found) is tuple:
        return [state for item in found for state in states_within(item)]
    states = states_of(found) if _has_parts(type(found)) else []
    return [*states, *(x for state in states for part in state.parts for x in states_within(part))]


def _has_parts(cls: type | None) -> bool:
    return cls in (list, dict) or (cls is not None and objects.is_plain_class(cls))


def spelled_out(specializer: Specializer, value: Value, is_deep: bool, label: str = "") -> Value:
    """A snapshot of a live dict, list or object, for what needs its structure at compile time."""
    again = functools.partial(spelled_out, specializer, is_deep=is_deep)
    if is_record(value, tuple) and isinstance(value, Record) and is_deep:
        parts = (again(x, label=f"{label}.{k}") for k, x in enumerate(value.items))
        return Record(value.form, tuple(parts))
    if not isinstance(value, Held):
        return value
    if value.is_guess:
        await_result(specializer)
    if value.cls is None or not _has_parts(value.cls):
        return value
    options = {"label": f"parts{label}", "effect": Effect.NONE, "wants_text": True}
    found = operation(specializer, _parts, [value], {}, **options)
    if isinstance(found, Held) and found.is_guess:
        await_result(specializer)
    if not (isinstance(found, Record) and isinstance(inner := found.items[2], Record)):
        raise Unsupported("this container is shared with Python, and is too long or changes shape")
    site = specializer.site, "snapshot", label
    parts = (again(x, label=f"{label}.{k}") if is_deep else x for k, x in enumerate(inner.items))
    if value.cls is list:
        return lists.list_at(site, list(parts))
    facts = specializer.facts
    if is_deep and value.cls is not dict and not facts.leaks_to_python:
        facts.leaks_to_python = True  # other routes lead to the live object
        raise Restart
    keys: Any = known(found.items[1], "the keys of a dict that Python shares")
    if any((site, key) in facts.changing for key in keys) or site in facts.added:
        raise Unsupported("changing a differentiated object that Python shares is not supported")
    return fields.make_record(value.cls, dict(zip(keys, parts, strict=True)), site)


def as_instance(value: Held) -> Value:
    """For the rules that need only an object's class."""
    assert value.cls is not None
    return Opaque(value.leaf, value.cls)
