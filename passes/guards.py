"""Where a compiled program's inputs come from, and what it assumes about them.

These classes are the definition. The native entry makes the same tests in machine code.
"""

from __future__ import annotations

import abc
import copy
import math
import reprlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from anfir.ir import FuncGraph, statements
from anfir.ir.types import DType, Ref, Scalar, Type
from anfir.library.contexts import QUIET
from anfir.library.examples import fits_order
from anfir.ops import publish
from anfir.passes.aliases import written_inputs

Arguments: TypeAlias = Sequence[Any]  # the positional ones, then the values of the keywords
UNDEFINED = object()
HUNTING_NANS = ContextVar("debug_nans", default=False)  # no program accepts a call meanwhile


class Source(abc.ABC):
    """A path from a call's arguments, or from a fixed object, to an object."""

    @abc.abstractmethod
    def fetch(self, arguments: Arguments) -> Any:
        """The object, or UNDEFINED. The guards on the path so far have passed."""


@attrs.frozen(repr=False)
class Argument(Source):
    position: int
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return arguments[self.position]

    def __repr__(self) -> str:
        return self.name


@attrs.frozen(repr=False)
class Fixed(Source):
    value: Any = attrs.field(eq=id)
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return self.value

    def __repr__(self) -> str:
        return self.name


@attrs.frozen(repr=False)
class Item(Source):
    """Of a tuple or list."""

    whole: Source
    position: int

    def fetch(self, arguments: Arguments) -> Any:
        return self.whole.fetch(arguments)[self.position]

    def __repr__(self) -> str:
        return f"{self.whole}[{self.position}]"


@attrs.frozen(repr=False)
class Entry(Source):
    """Of a dict, such as a module's globals."""

    whole: Source
    key: Any

    def fetch(self, arguments: Arguments) -> Any:
        return self.whole.fetch(arguments).get(self.key, UNDEFINED)

    def __repr__(self) -> str:
        return f"{self.whole}.{self.key}".replace(".__dict__.", ".")


@attrs.frozen(repr=False)
class Attribute(Source):
    """One that its owner stores, so that the owner keeps it alive."""

    whole: Source
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        try:
            return getattr(self.whole.fetch(arguments), self.name)
        except (AttributeError, ValueError):  # an empty cell raises the latter
            return UNDEFINED

    def __repr__(self) -> str:
        return f"{self.whole}.{self.name}"


@attrs.frozen(repr=False)
class Inherited(Source):
    """What a class or one of its bases defines, before any descriptor has acted on it."""

    cls: type
    name: str

    def fetch(self, arguments: Arguments) -> Any:
        return next(
            (vars(b)[self.name] for b in self.cls.__mro__ if self.name in vars(b)), UNDEFINED
        )

    def __repr__(self) -> str:
        return f"{self.cls.__name__}.{self.name}"


@attrs.frozen(repr=False)
class Part(Source):
    """Of a complex number: the real one at 0, the imaginary one at 1."""

    whole: Source
    position: int

    def fetch(self, arguments: Arguments) -> Any:
        return getattr(self.whole.fetch(arguments), ("real", "imag")[self.position])

    def __repr__(self) -> str:
        return f"{self.whole}.{('real', 'imag')[self.position]}"


@attrs.frozen(repr=False)
class Pairs(Source):
    """The memory of a complex array, as a real array with a last axis of length 2."""

    whole: Source

    def fetch(self, arguments: Arguments) -> Any:
        array = self.whole.fetch(arguments)
        return array[..., None].view(array.real.dtype)

    def __repr__(self) -> str:
        return repr(self.whole)


@attrs.frozen
class Guard(abc.ABC):
    source: Source

    @abc.abstractmethod
    def holds(self, found: Any, arguments: Arguments) -> bool: ...


@attrs.frozen
class IsUndefined(Guard):
    def holds(self, found: Any, arguments: Arguments) -> bool:
        return found is UNDEFINED


@attrs.frozen
class Is(Guard):
    other: Source

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return found is self.other.fetch(arguments)


@attrs.frozen
class HasType(Guard):
    """Exactly this type. An int must also fit in 64 bits."""

    type: type

    def holds(self, found: Any, arguments: Arguments) -> bool:
        is_too_large = type(found) is int and not -(2**63) <= found < 2**63
        return type(found) is self.type and not is_too_large


@attrs.frozen
class Equals(Guard):
    value: Any

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return type(found) is type(self.value) and bool(found == self.value)


@attrs.frozen
class HasLength(Guard):
    """A tuple, list or dict of exactly this type."""

    type: type
    length: int

    def holds(self, found: Any, arguments: Arguments) -> bool:
        kind = type(found)
        return kind is self.type and len(found) == self.length


@attrs.frozen
class IsListOf(Guard):
    """Of any length. Each item passes `HasType`."""

    type: type

    def holds(self, found: Any, arguments: Arguments) -> bool:
        typed = HasType(self.source, self.type)
        return type(found) is list and all(typed.holds(item, arguments) for item in found)


@attrs.frozen
class HasKeys(Guard):
    """A dict with these keys in this order."""

    keys: tuple[Any, ...]

    def holds(self, found: Any, arguments: Arguments) -> bool:
        if type(found) is not dict or len(found) != len(self.keys):
            return False
        return all(type(a) is type(b) and a == b for a, b in zip(found, self.keys, strict=True))


@attrs.frozen
class AreDistinct(Guard):
    others: tuple[Source, ...]

    def holds(self, found: Any, arguments: Arguments) -> bool:
        identities = {id(found), *(id(other.fetch(arguments)) for other in self.others)}
        return len(identities) == 1 + len(self.others)


@attrs.frozen
class ErrorsAreQuiet(Guard):
    """NumPy is not set to raise on floating-point errors, which compiled code would not do."""

    def holds(self, found: Any = None, arguments: Arguments = ()) -> bool:
        return not HUNTING_NANS.get() and all(setting in QUIET for setting in np.geterr().values())


@attrs.frozen
class HasElements(Guard):
    """An array of another library."""

    dtype: DType
    ndim: int

    def holds(self, found: Any, arguments: Arguments = ()) -> bool:
        return bool(found.dtype == self.dtype and found.ndim == self.ndim)


@attrs.frozen
class IsArray(Guard):
    type: Ref
    order: tuple[int, ...]
    writeable: bool
    dense: bool

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return (
            type(found) is np.ndarray
            and (found.dtype, found.ndim) == (self.type.dtype, self.type.ndim)
            and (found.flags.aligned, found.flags.writeable) == (True, self.writeable)
            and (is_dense if self.dense else fits_order)(found, self.order)
        )


@attrs.frozen
class HasUnitExtent(Guard):
    """An axis of an array has the extent 1, or else any other."""

    axis: int
    is_unit: bool

    def holds(self, found: Any, arguments: Arguments) -> bool:
        return bool(found.shape[self.axis] == 1) == self.is_unit


def is_dense(array: Any, order: tuple[int, ...]) -> bool:
    """Whether its strides are exactly those of a new array with its axes in this order."""
    sizes = [array.shape[axis] for axis in order]
    steps = (array.itemsize * math.prod(sizes[k + 1 :]) for k in range(len(sizes)))
    return all(array.strides[axis] == step for axis, step in zip(order, steps, strict=True))


class Outline(NamedTuple):
    """What its callers must know of a finished graph."""

    parameters: Sequence[Type] = ()
    results: Sequence[Type] = ()
    published: Sequence[Type] = ()
    written: Sequence[int] = ()  # the positions of arrays
    collecting: Sequence[int] = ()  # those of them that are buffers of `grad_into`
    may_overlap: bool = False  # or else those written share memory with no other input
    has_calls: bool = False
    has_io: bool = False

    @classmethod
    def of(cls, graph: FuncGraph) -> Outline:
        return cls(
            [parameter.type for parameter in graph.arguments],
            [result.type for result in graph.results],
            [x.type for node in graph.order if node.prim is publish for x in node.operands],
            written_inputs(graph),
            graph.flags.get("collecting", ()),
            bool(graph.flags.get("overlapping")),
            any(node.prim is None for node in statements(graph)),
            graph.effect_info.io,
        )

    @property
    def separate(self) -> Sequence[int]:
        return () if self.may_overlap else self.written


@attrs.define
class Interface:
    """How a typed graph meets its caller."""

    count: int  # of the arguments, keywords included
    keywords: tuple[str, ...]
    guards: list[Guard] = attrs.Factory(list)
    inputs: list[Source] = attrs.Factory(list)  # one for each parameter of the graph
    result: tuple[Any, ...] = ()  # the layout of what it returns
    changes: tuple[Any, ...] = ()  # the layout that writes what it publishes back to the caller
    outline: Outline = attrs.Factory(Outline)

    def fetch(self, arguments: Arguments) -> list[Any]:
        return [source.fetch(arguments) for source in self.inputs]

    def values(self, arguments: Arguments) -> list[Any]:
        """The inputs as the graph takes them."""
        pairs = zip(self.outline.parameters, self.fetch(arguments), strict=True)
        return [type_.dtype.type(x) if isinstance(type_, Scalar) else x for type_, x in pairs]

    @classmethod
    def of_values(cls, outline: Outline, result: tuple[Any, ...]) -> Interface:
        """For calls with what `values` gives. Nothing is written back to Python's objects."""
        types, count = outline.parameters, len(outline.published)
        inputs: list[Source] = [Argument(k, f"input{k}") for k in range(len(types))]
        numbers = ((x, t) for x, t in zip(inputs, types, strict=True) if isinstance(t, Scalar))
        guards: list[Guard] = [HasType(source, type_.dtype.type) for source, type_ in numbers]
        dropped = ("call", len, ("tuple", *[("leaf",)] * count)) if count else ()
        return cls(len(types), (), guards, inputs, result, dropped, outline._replace(written=()))

    def copied(self, inputs: Sequence[Any], only_written: bool = False) -> list[Any]:
        """For a later run. The buffers of `grad_into` stay the caller's."""
        wanted = set(self.outline.written if only_written else range(len(inputs)))
        wanted.difference_update(self.outline.collecting)
        return [
            copy.copy(x) if k in wanted and type(x) in (np.ndarray, list) else x
            for k, x in enumerate(inputs)
        ]

    def objection(self, arguments: Arguments, keywords: tuple[str, ...]) -> str:
        """Why this program is not for this call; empty if it is."""
        if (len(arguments), keywords) != (self.count, self.keywords):
            return "the arguments were passed in another way"
        for guard in self.guards:
            found = guard.source.fetch(arguments)
            if not guard.holds(found, arguments):
                return f"{guard.source} became {_described(found)}"
        inputs = self.fetch(arguments)
        named: dict[object, tuple[int, Source]] = {}
        for source, type_, array in zip(self.inputs, self.outline.parameters, inputs, strict=True):
            for axis, wanted in enumerate(type_.shape if isinstance(type_, Ref) else ()):
                size = array.shape[axis]
                if isinstance(wanted, int) and size != wanted:
                    return f"{source}.shape[{axis}] changed from {wanted} to {size}"
                if isinstance(wanted, str) and named.setdefault(wanted, (size, source))[0] != size:
                    return (
                        f"{source}.shape[{axis}] no longer equals an extent of {named[wanted][1]}"
                    )
        return "an array that is written came to overlap another" * any_overlap(
            inputs, self.outline.separate
        )


def _described(found: Any) -> str:
    if isinstance(found, np.ndarray):
        layout = "" if found.flags.c_contiguous else ", not in C order"
        return (
            f"{found.dtype}{list(found.shape)}{layout}{', read-only' * (not found.flags.writeable)}"
        )
    if type(found) in (tuple, list, dict):
        return f"a {type(found).__name__} of {len(found)}"
    if type(found) in (bool, int, float, str) or isinstance(found, np.generic):
        return f"the {type(found).__name__} {reprlib.repr(found)}"
    return (
        "undefined"
        if found is UNDEFINED
        else "None"
        if found is None
        else f"another {type(found).__name__}"
    )


def any_overlap(inputs: Sequence[Any], written: Sequence[int]) -> bool:
    """Whether an array at one of the `written` positions may share memory with another."""
    # A complex array is only the handle of its `Pairs`, which are an input too.
    arrays = {k: x for k, x in enumerate(inputs) if isinstance(x, np.ndarray) and np.isrealobj(x)}
    given = [w for w in written if w in arrays]
    return any(np.may_share_memory(arrays[w], arrays[k]) for w in given for k in arrays if k != w)
