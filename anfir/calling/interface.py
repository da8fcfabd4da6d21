"""How a typed graph meets its caller."""

from __future__ import annotations

import copy
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from anfir.analysis.aliases import Aliases, written_inputs
from anfir.calling.ambient import Ambient
from anfir.calling.guards import Guard, HasType
from anfir.calling.sources import UNDEFINED, Argument, Arguments, Source
from anfir.ir import FuncGraph, Location, statements
from anfir.ir.types import Ref, Scalar, Type
from anfir.ops import layouts, publish
from anfir.ops.attributes import COLLECTING, OVERLAPPING
from anfir.ops.layouts import Layout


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
            written_inputs(graph, Aliases(graph)),
            COLLECTING.of(graph),
            OVERLAPPING.of(graph),
            any(node.prim is None for node in statements(graph)),
            graph.effect_info.io,
        )

    @property
    def arrays(self) -> list[int]:
        """The positions of all, with those that are written first."""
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
    changes: Layout | None = None  # writes what it publishes back to the caller
    path: Sequence[Location] = ()  # of the function, for what is refused at its entry
    outline: Outline = attrs.Factory(Outline)
    handled: set[type[BaseException]] = attrs.Factory(set)  # what its `try` and `with` act on
    is_portable: bool = True  # whether the guards cover all that another process could change

    def fetch(self, arguments: Arguments) -> list[Any]:
        return [source.fetch(arguments) for source in self.inputs]

    def values(self, arguments: Arguments) -> list[Any]:
        """The inputs as the graph takes them."""
        pairs = zip(self.outline.parameters, self.fetch(arguments), strict=True)
        return [type_.dtype.type(x) if isinstance(type_, Scalar) else x for type_, x in pairs]

    @classmethod
    def of_values(cls, outline: Outline, result: Layout) -> Interface:
        """For calls with what `values` gives. Nothing is written back to Python's objects."""
        types, count = outline.parameters, len(outline.published)
        inputs: list[Source] = [Argument(k, f"input{k}") for k in range(len(types))]
        numbers = ((x, t) for x, t in zip(inputs, types, strict=True) if isinstance(t, Scalar))
        guards: list[Guard] = [HasType(source, type_.dtype.type) for source, type_ in numbers]
        dropped = layouts.Call(len, [layouts.Tuple([layouts.LEAF] * count)]) if count else None
        return cls(
            len(types), (), guards, inputs, result, dropped, outline=outline._replace(written=())
        )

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
    arrays = {k: x for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    given = [w for w in written if w in arrays]
    return any(np.may_share_memory(arrays[w], arrays[k]) for w in given for k in arrays if k != w)
