"""Gives the result of a call of Python a native form. See Note [Fallback]."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from anfir import ops
from anfir.calling.replay import expectations, profile, sites
from anfir.calling.replay.profile import Seen
from anfir.ir import Node
from anfir.ir.attributes import Attrs
from anfir.ir.types import INT, OBJECT, Ref, Type, type_of_constant, value_type
from anfir.library.abstract.control import pick
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import (
    NONE,
    Array,
    Certainty,
    Held,
    Known,
    Number,
    Opaque,
    Record,
    Value,
)
from anfir.library.emit import arrays
from anfir.library.numpy import randomness
from anfir.library.stdlib import reports
from anfir.ops import layouts
from anfir.ops.attributes import FROM_PYTHON, NEVER_RAISES, PURE

_CHANGED = "an array that Python gave here changed afterwards, which a transform cannot follow"


def has_rules(cls: type | None) -> bool:
    """Whether the library knows the methods of such an object, though Python holds it."""
    return cls is not None and (randomness.is_source(cls) or reports.is_logger(cls))


def any_text(seen: Seen) -> Seen:
    """With no string compiled in."""
    if isinstance(seen, profile.Parts):
        return profile.Parts(seen.cls, tuple(map(any_text, seen.items)))
    if isinstance(seen, profile.OneOf):
        return profile.OneOf(tuple(map(any_text, seen.options)))
    return profile.Scalar(str) if isinstance(seen, profile.Text) else seen


def is_data(seen: Seen) -> bool:
    """Whether all of it gets a native form, or stays with the library."""
    if isinstance(seen, profile.Other) and seen.cls is not None:
        return issubclass(seen.cls, profile.Private)
    if isinstance(seen, profile.Parts | profile.OneOf):
        return all(map(is_data, seen.items if isinstance(seen, profile.Parts) else seen.options))
    return not isinstance(seen, profile.Other | profile.Anything)


def _applied(
    function: Callable[..., object], type_: Type, node: Node, *after: object, attrs: Attrs
) -> Node:
    layout = layouts.Call(function, [layouts.LEAF, *map(layouts.Constant, after)])
    return ops.current_builder().emit(ops.python, layout, type_, node, attrs=attrs)


@attrs.frozen
class Unboxing:
    site: sites.Site
    channel: str  # see Note [Lost gradients]

    def tested(self, node: Node, expected: Seen) -> Value:
        if isinstance(expected, profile.Anything):
            return Held(node)
        expectation = expectations.Expectation(self.site, expected)
        return self._chosen(node, expectation, expectation.options)

    def _chosen(self, node: Node, choose: Callable[..., int], options: Sequence[Seen]) -> Value:
        position = _applied(choose, INT, node, attrs=NEVER_RAISES.on())
        return pick(position, [functools.partial(self._as, node, option) for option in options])

    def _as(self, node: Node, seen: Seen) -> Value:
        match seen:
            case profile.Scalar(cls) if cls is str:
                return Opaque(node, str)
            case profile.Scalar(cls):
                number = self._contents(node, type_of_constant(cls(0)), PURE.on())
                return Number(number, python=not issubclass(cls, np.generic))
            case profile.Text(text):
                return Known(text)
            case profile.Constant(value):
                return NONE if value is None else current.stage.fixed(value)
            case profile.NDArray(is_aligned=False) if not self.site.is_transformed:
                return Held(node, cls=np.ndarray)  # native code cannot share it
            case profile.NDArray():
                return self._array(node, seen)
            case profile.Parts(cls, items):
                part = functools.partial(_applied, profile.part_of, OBJECT, node, attrs=PURE.on())
                return Record(cls, tuple(self._as(part(k), item) for k, item in enumerate(items)))
            case profile.OneOf(options):
                return self._chosen(node, functools.partial(expectations.option_of, seen), options)
            case profile.Other(cls):
                return Opaque(node, cls) if cls and has_rules(cls) else Held(node, cls=cls)
        return Held(node)

    def _contents(self, node: Node, type_: Type, marks: Attrs) -> Node:
        marks = {**marks, **(FROM_PYTHON.given(self.channel) if self.site.is_transformed else {})}
        return ops.current_builder().emit(ops.python, layouts.LEAF, type_, node, attrs=marks)

    def _array(self, node: Node, seen: profile.NDArray) -> Array:
        shape = (None,) * len(seen.order)
        if not (seen.is_fresh or self.site.is_transformed):
            found = _applied(expectations.shared, OBJECT, node, attrs=NEVER_RAISES.on())
            certainty = Certainty.LIKELY if len(shape) > 1 else Certainty.MAY_REPEAT
            certainty = Certainty.KNOWN if seen.is_regular else certainty
            ref = ops.shared_array(found, Ref(seen.dtype, shape))
            return Array(ref, seen.order, seen.writeable, certainty=certainty)
        writeable: bool | None = seen.writeable
        if not seen.is_fresh:
            refusal = str(self.site.refusal(_CHANGED, "use a copy of it"))
            node = _applied(expectations.borrowed, OBJECT, node, refusal, attrs=NEVER_RAISES.on())
            writeable = None if writeable else False  # a write to the copy is refused
        if not seen.is_aligned:
            node = _applied(np.copy, OBJECT, node, attrs=NEVER_RAISES.on())
        value = self._contents(node, value_type(seen.dtype, shape), NEVER_RAISES.on())
        return attrs.evolve(arrays.allocate(value, seen.order), writeable=writeable)
