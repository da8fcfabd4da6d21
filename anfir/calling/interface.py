"""The interface of a compiled program: its guards, its inputs and the layout of its result."""

from __future__ import annotations

import copy
import reprlib
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

import attrs
import numpy as np

from anfir.analysis.aliases import Aliases, written_inputs
from anfir.calling.ambient import Ambient
from anfir.calling.guards import Guard, HasType
from anfir.calling.replay.watching import Boundary
from anfir.calling.sources import UNDEFINED, Argument, Arguments, Source
from anfir.ir import FuncGraph, Location, statements
from anfir.ir.types import Ref, Scalar, Type
from anfir.ops import layouts, publish
from anfir.ops.attributes import COLLECTING, OVERLAPPING
from anfir.ops.layouts import Layout


class Outline(NamedTuple):
    """What callers need to know about a compiled graph."""

    parameters: Sequence[Type] = ()
    results: Sequence[Type] = ()
    published: Sequence[Type] = ()
    written: Sequence[int] = ()  # the positions of the arrays that the graph writes
    collecting: Sequence[int] = ()  # the positions in `written` that are buffers of `grad_into`
    may_overlap: bool = False  # if False, written arrays must overlap no other input
    has_calls: bool = False
    has_io: bool = False

    @classmethod
    def of(cls, graph: FuncGraph) -> Outline:
        return cls(
            [parameter.type for parameter in graph.arguments],
            [result.type for result in graph.results],
            [x.type for node in graph.order if node.prim is publish for x in node.operands],
            written_inputs(graph, Aliases(graph)),
            COLLECTING.of(graph),
            OVERLAPPING.of(graph),
            any(node.prim is None for node in statements(graph)),
            graph.effect_info.io,
        )

    @property
    def arrays(self) -> list[int]:
        """The positions of the array parameters, written ones first."""
        others = (k for k, x in enumerate(self.parameters) if type(x) is Ref)
        return list(dict.fromkeys([*self.written, *others]))

    @property
    def separate(self) -> Sequence[int]:
        return () if self.may_overlap else self.written


@attrs.define
class Interface:
    count: int  # of the arguments, keywords included
    keywords: tuple[str, ...]
    guards: list[Guard] = attrs.Factory(list)
    inputs: list[Source] = attrs.Factory(list)  # one for each parameter of the graph
    result: Layout = attrs.Factory(lambda: layouts.Constant(None))
    changes: Layout | None = None  # writes the published values back to the caller's objects
    path: Sequence[Location] = ()  # the function's location, for refusals at its entry
    outline: Outline = attrs.Factory(Outline)
    # the exception classes that `try` and `with` act on
    handled: set[type[BaseException]] = attrs.Factory(set)
    is_portable: bool = True  # whether the guards cover all that another process could change
    boundary: Boundary | None = None  # of an open program. See Note [Replay]
    # the user's functions that it runs in Python, each with the place and the cause
    in_python: dict[CodeType, tuple[Location, str]] = attrs.Factory(dict)

    def fetch(self, arguments: Arguments) -> list[Any]:
        return [source.fetch(arguments) for source in self.inputs]

    def values(self, arguments: Arguments) -> list[Any]:
        """The inputs as the graph takes them."""
        pairs = zip(self.outline.parameters, self.fetch(arguments), strict=True)
        return [type_.dtype.type(x) if isinstance(type_, Scalar) else x for type_, x in pairs]

    @classmethod
    def of_values(cls, outline: Outline, result: Layout) -> Interface:
        """An interface for calls that pass what `values` gives. It writes back to no object."""
        types, count = outline.parameters, len(outline.published)
        inputs: list[Source] = [Argument(k, f"input{k}") for k in range(len(types))]
        numbers = ((x, t) for x, t in zip(inputs, types, strict=True) if isinstance(t, Scalar))
        guards: list[Guard] = [HasType(source, type_.dtype.type) for source, type_ in numbers]
        dropped = layouts.Call(len, [layouts.Tuple([layouts.LEAF] * count)]) if count else None
        return cls(
            len(types), (), guards, inputs, result, dropped, outline=outline._replace(written=())
        )

    def copied(self, inputs: Sequence[Any], only_written: bool = False) -> list[Any]:
        """Copies of the inputs for a later run. The buffers of `grad_into` are not copied."""
        wanted = set(self.outline.written if only_written else range(len(inputs)))
        wanted.difference_update(self.outline.collecting)
        return [
            copy.copy(x) if k in wanted and type(x) in (np.ndarray, list) else x
            for k, x in enumerate(inputs)
        ]

    def objection(self, arguments: Arguments, keywords: tuple[str, ...]) -> str:
        """Why this program cannot serve the call, or "" if it can."""
        if (len(arguments), keywords) != (self.count, self.keywords):
            return "the arguments were passed in another way"
        for guard in self.guards:
            found = guard.source.fetch(arguments)
            if not guard.holds(found, arguments):
                change = "changed" if isinstance(guard, Ambient) else f"became {_described(found)}"
                return f"{guard.source} {change}"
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
        if any_overlap(inputs, self.outline.separate):
            return "an array that is written came to overlap another"
        return ""


def _described(found: Any) -> str:
    if isinstance(found, np.ndarray):
        layout = "" if found.flags.c_contiguous else ", not in C order"
        access = "" if found.flags.writeable else ", read-only"
        return f"{found.dtype}{list(found.shape)}{layout}{access}"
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
    arrays = {k: x for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    given = [w for w in written if w in arrays]
    return any(np.may_share_memory(arrays[w], arrays[k]) for w in given for k in arrays if k != w)
