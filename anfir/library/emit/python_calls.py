"""Calling Python from compiled code, for objects that have no native form."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.calling.replay.sites import Site
from anfir.ir.memory_order import order_of, steps_like
from anfir.ir.types import NOTHING, OBJECT, Type, type_of_constant, value_type
from anfir.library.abstract.kinds import leaves, number_node
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    NONE,
    Array,
    Certainty,
    Heap,
    Known,
    Number,
    Opaque,
    Record,
    Value,
    checked_dtype,
    dict_of,
    is_foreign,
    lift,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.ops import layouts
from anfir.ops.attributes import JOURNALLED, NEVER_RAISES, OPAQUE, PURE

_PYTHON_NUMBERS = (bool, int, float, complex)


def _type_like(model: Any) -> Type:
    if model is None:
        return NOTHING
    if isinstance(model, np.ndarray | np.generic):
        return value_type(checked_dtype(model.dtype), (None,) * model.ndim)
    return type_of_constant(model) if type(model) in _PYTHON_NUMBERS else OBJECT


def _unpacked(found: Any, order: tuple[int, ...]) -> list[Any]:
    """The steps of an array, and then its elements, with the axes in this order."""
    if type(found) is not np.ndarray or found.ndim != len(order):  # not what was promised
        return [*(0 for _ in order), found]
    steps = steps_like(found)
    return [*(steps[axis] for axis in order), found.transpose(order)]


def _has_foreign(value: Value) -> bool:
    if isinstance(value, Heap):
        return _has_foreign(current.stage.facts.item_kind(value.site))
    parts = value.items if isinstance(value, Record) else getattr(value, "options", ())
    return is_foreign(value) or any(map(_has_foreign, parts))


def python_call(
    function: Callable[..., Any] | Value,
    args: Sequence[object],
    kwargs: Mapping[str, Value] | None = None,
    *,
    like: Any,
    only_looks: bool = True,
    is_pure: bool = False,
    is_catchable: bool = True,
    keeps_order: bool = False,
    acts: bool | None = None,
    is_journalled: bool = True,
) -> Value:
    """`like` is an example of the result, which is checked at run time. `object()` allows any.

    only_looks: no float that depends on the arguments comes out of the call, now or later, so a
        gradient may ignore it.
    is_pure: it has no effect and never raises.
    is_catchable: the plain function could fail here too, so its handlers may see the exception.
    keeps_order: an array has the order, gaps and directions that Python gives it, not C order.
    acts: it changes or reads the world outside, so a replay must not repeat it. By default that is
        so if it is given an object of Python's own.
    is_journalled: where a transform runs its function again, the first run's result is reused.
    """
    if keeps_order and isinstance(like, np.ndarray) and like.ndim:
        call = functools.partial(python_call, only_looks=only_looks, is_catchable=is_catchable)
        found = call(function, args, kwargs, like=object(), acts=acts)
        order = order_of(like)  # in the likely order, no element need move
        parts = call(_unpacked, [found, order], like=object(), acts=False)
        steps = [
            python_call(operator.getitem, [parts, k], like=0, is_pure=True)
            for k in range(like.ndim)
        ]
        # Once the list has let go of the array, native code can take its memory.
        elements = arrays.contents(call(list.pop, [parts], like=like, acts=False))
        ref = ops.new_strided(elements, *map(number_node, steps))
        ref = ops.transpose(ref, ops.inverse_order(order))
        certainty = Certainty.LIKELY if like.ndim > 1 else Certainty.MAY_REPEAT
        return Array(ref, order, certainty=certainty)
    callee, given, kwargs = lift(function), list(map(lift, args)), kwargs or {}
    is_outward = (
        any(map(_has_foreign, [callee, *given, *kwargs.values()])) if acts is None else acts
    )
    if current.stage.facts.is_open and is_outward and not is_pure:
        label = getattr(function, "__name__", "draw")
        site = Site(current.stage.facts.profile, current.stage.path, label, tuple(kwargs))
        callee, given, kwargs = Known(site), [callee, *given, *kwargs.values()], {}
    everything = tuple_of([callee, tuple_of(given), dict_of(kwargs)])
    type_, kind = _type_like(like), type(like)
    layout = layouts.Invoke(kind, layout_of(everything, as_copy=True))
    marks = OPAQUE.on(not only_looks) | PURE.on(is_pure) | NEVER_RAISES.on(not is_catchable)
    marks |= JOURNALLED.on(not is_journalled)  # the journal skips a call that has this mark
    node = ops.current_builder().emit(ops.python, layout, type_, *leaves(everything), attrs=marks)
    if like is None:
        return NONE
    if type_ is OBJECT:
        return Opaque(node, kind)
    return arrays.allocate(node) if kind is np.ndarray else Number(node, kind in _PYTHON_NUMBERS)
