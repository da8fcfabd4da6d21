"""Emits one operation as a call of Python. See Note [Fallback]."""

import operator
from collections.abc import Hashable, Sequence
from types import FunctionType
from typing import Any

import attrs

from anfir import ops
from anfir.calling.origins import is_users_own
from anfir.calling.replay import expectations, sites
from anfir.calling.replay.profile import Other, Seen, widened
from anfir.calling.replay.sites import HANDLING, Effect, Site
from anfir.errors import Unsupported
from anfir.ir import Location
from anfir.ir.types import NOTHING, OBJECT
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.models import Model
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.values import (
    NONE,
    Array,
    Held,
    Known,
    Opaque,
    Record,
    Value,
    a_or_an,
    describe,
    is_foreign,
    lift,
    python_type,
    tuple_of,
)
from anfir.ops import layouts
from anfir.ops.attributes import SEES_INPUTS, SHARES, SHOWN_TO, SHOWS_TEXT
from anfir.passes.specialize.fallback import live
from anfir.passes.specialize.fallback.handing import Handing, within
from anfir.passes.specialize.fallback.results import Unboxing, any_text, is_data
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.state import Keywords, Specializer

ALL_OF_PYTHON, PURE = "python", "pure"  # channels; see Note [Lost gradients]


@attrs.frozen
class Manner:
    """What is known of a call of Python before it runs."""

    label: str = "call"
    cause: str = ""  # why it is not compiled; empty if the program asks for it, as by `callback`
    effect: Effect = Effect.ANY
    presumed: Seen | None = None  # the result, until another is seen
    also: Seen | None = None  # a result that is sure to come, though perhaps late
    is_used: bool = True
    on_receiver: bool = False  # its first argument is the object that does the work
    only_reads: bool = False  # it keeps and changes none of the containers that it is given
    channel: str = ALL_OF_PYTHON
    sees_exception: bool = False  # it may ask which exception is being handled
    wants_text: bool = False  # strings in the result are compiled in
    compiles_functions: bool = False  # it calls those that it is given through `natively`
    is_boxing: bool = False  # its one argument is a new container, which is to be live


_CHANGES = setattr, delattr, operator.setitem, operator.delitem


def _require_no_change_to_model(callee: Value, handed: Sequence[Value]) -> None:
    """A model that compiled code has made, and that has not gone live, reaches Python as a copy."""
    constants = [x.value for x in (callee, *handed) if isinstance(x, Known)]
    names = {x if isinstance(x, str) else getattr(x, "__name__", None) for x in constants}
    is_change = isinstance(callee, Known) and any(callee.value is x for x in _CHANGES)
    for value in handed[:1] if is_change else handed:
        if not isinstance(value, Record) or isinstance(value.handle, Opaque):
            continue
        form = value.form
        if issubclass(form, Model) and (is_change or not names.isdisjoint(form.CHANGING_METHODS)):
            name = LIBRARY_CLASSES[form].__name__
            raise Unsupported(
                f"changing {a_or_an(name)} under a transform is not supported", "make a new one"
            )


def in_python(
    specializer: Specializer,
    function: object,
    args: Sequence[Value],
    kwargs: Keywords,
    manner: Manner,
) -> Value:
    if manner.cause:
        specializer.require_fallback(manner.cause)
    specializer.open_up()
    specializer.is_result_dropped = False
    callee, node = lift(function), specializer.node
    given_away = set(live.temporaries(specializer, node.operands) if node else ())
    if node and manner.compiles_functions:  # the solver's model has made a dict of the options
        given_away.add(node)
    if manner.channel in (ALL_OF_PYTHON, PURE) and not manner.only_reads:
        parts = [x for value in (callee, *args, *kwargs.values()) for x in within(value)]
        live.require_real(specializer, parts[2:] if manner.is_boxing else parts)
    takes_copies = manner.only_reads and manner.compiles_functions
    handing = Handing(specializer, given_away, manner.only_reads, takes_copies)
    operands, copies = [handing.of(callee)], []
    variables = specializer.mentioned if manner.label == "call" else {}
    if HANDLING in variables and not manner.sees_exception:
        variables = {name: x for name, x in variables.items() if name != HANDLING}
    for position, value in enumerate([*args, *kwargs.values(), *variables.values()]):
        handing.has_copied = False
        operands.append(handing.given_away(value) if manner.is_boxing else handing.of(value))
        copies += [position] if handing.has_copied else []
    if specializer.transforms:
        _require_no_change_to_model(callee, operands[1:3])
    receiver = args[0] if manner.on_receiver else callee
    inside = [list(within(value)) for value in operands]
    site = Site(
        specializer.facts.profile,
        specializer.path,
        manner.label,
        tuple(kwargs),
        manner.effect,
        manner.cause,
        specializer.parsed.globals_at(specializer.path[0].file),
        tuple(variables),
        has_receiver=is_foreign(receiver),
        receiver_is_guess=isinstance(receiver, Held) and receiver.is_guess,
        is_call=not manner.on_receiver,
        with_arrays=tuple(k for k, parts in enumerate(inside) if any(map(_may_be_array, parts))),
        copies=tuple(copies),
        is_transformed=specializer.transforms > 0,
        runs_users_code=bool(handing.functions),
        is_temporary=node is not None and specializer.parsed.is_temporary(node),
        consumed=tuple(k for k, x in enumerate(operands) if _is_consumed(specializer, x)),
    )
    if manner.cause and not manner.compiles_functions:
        for found in handing.functions:
            _note_function(specializer, found, manner.cause)
    site.receiver_is_guess &= site.key not in site.profile.reached
    profile, site.kind = site.profile, (site.place, *map(outline, (callee, *args)))
    expected = profile.results.get(site.key) or manner.presumed or profile.guesses.get(site.kind)
    if expected is not None and manner.also is not None:
        expected = widened(expected, manner.also)
    # An object that the call gives may hold what the call was given.
    gives_object = manner.is_used and (expected is None or not is_data(expected))
    is_unseen = manner.channel == PURE and expected is None  # the program ends after it
    channel = ALL_OF_PYTHON if gives_object and not is_unseen else manner.channel
    marks: dict[str, object] = {**SHARES.on(manner.effect > Effect.NONE)}
    if site.is_transformed:
        has_text = any(isinstance(x, Opaque) and x.kind is str for parts in inside for x in parts)
        marks = {**SHOWN_TO.given(channel), **SHOWS_TEXT.on(has_text)}
        marks |= SEES_INPUTS.on(specializer.facts.exposes_arrays)
    specializer.shares_arrays |= not site.is_transformed
    # Python may raise StopIteration. In a generator that is not counted, since the handler that it
    # would add cannot enclose a transform.
    specializer.stops += manner.effect is Effect.ANY and not specializer.is_in_generator
    result = ops.current_builder().emit(
        ops.python,
        layouts.Call(site, list(map(layout_of, operands))),
        OBJECT if manner.is_used else NOTHING,
        *leaves(tuple_of(operands)),
        attrs=marks,
    )
    if not manner.is_used:
        return NONE
    if expected is None:
        site.notes_left = sites.CAREFUL_RUNS
        if site.is_transformed and channel == PURE:
            await_result(specializer)
        return Held(result, is_guess=True)
    if not (site.is_transformed or manner.wants_text):
        expected = any_text(expected)
    return Unboxing(site, channel_from(specializer, channel)).tested(result, expected)


def _itself(found: object) -> object:
    return found


def as_real_object(specializer: Specializer, value: Value) -> Value:
    """A new container, which compiled code uses only through Python from now on."""
    cls = LIBRARY_CLASSES.get(python_type(value), python_type(value))
    cause = "Python shares this object with compiled code"
    manner = Manner("new", cause, Effect.STORES, Other(cls), is_boxing=True)
    return in_python(specializer, _itself, [value], {}, manner)


def channel_from(specializer: Specializer, channel: str) -> str:
    return "*" if specializer.facts.leaks_to_python else channel


def outline(value: Value) -> Hashable:
    """Enough of a value to tell one call from another at the same place."""
    if isinstance(value, Known):
        return value.value.source if isinstance(value.value, UserFunction) else value
    if isinstance(value, Record):
        return value.form, *map(outline, value.items[:8])
    return describe(value), getattr(value, "is_guess", None)


def _is_consumed(specializer: Specializer, value: Value) -> bool:
    """Whether an operand is the nameless result of a call of Python within the call in hand."""
    made = ops.PythonCall.of(value.node) if isinstance(value, Held) else None
    origin = sites.site_in(made.layout) if made else None
    if not (origin and origin.is_temporary and specializer.node):
        return False
    if origin.label == "getattr" and not origin.consumed:  # its owner lives on
        return False
    inner, outer = origin.path[0], specializer.path[0]
    starts = (outer.line, outer.column) <= (inner.line, inner.column)
    ends = (inner.end_line, inner.end_column) <= (outer.end_line, outer.end_column)
    is_call = live.is_call(specializer.node)
    return (
        is_call and starts and ends and inner != outer and origin.path[1:] == specializer.path[1:]
    )


def _may_be_array(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Held) and value.is_guess)


def _note_function(specializer: Specializer, found: Any, cause: str) -> None:
    function, code = found if isinstance(found, tuple) else (found, found.__code__)
    if isinstance(function, FunctionType) and is_users_own(function):
        at: Location = specializer.path[0]
        specializer.inputs.in_python.setdefault(code, (at, cause))


def await_result(specializer: Specializer) -> None:
    """End this path until a run has shown what a guess is. Returns if that has been in vain."""
    specializer.require_fallback("only a run can show what Python gives here")
    if (place := (*specializer.path, "guess")) not in specializer.facts.profile.reached:
        specializer.end_in_miss(
            layouts.Call(expectations.unknown_result, [layouts.Constant(place)])
        )
