"""The first three passes, which need the function and the arguments of the call in hand."""

import functools
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from anfir import frontend, ops
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import FuncGraph, GraphDebugInfo, TraceGuard, TraceSpecialize
from anfir.library import lists
from anfir.library.control import outcome
from anfir.library.kinds import leaves
from anfir.library.layouts import layout_of
from anfir.library.staging import Facts, Restart, current
from anfir.library.transforms import Compiled, Gradient
from anfir.library.values import Growing, Record, Union, Value, a_or_an
from anfir.passes.guards import (
    Argument,
    Arguments,
    Attribute,
    Fixed,
    Interface,
    Source,
    any_overlap,
)
from anfir.passes.resolve import resolve_names
from anfir.passes.specialize.calls import Specializer
from anfir.passes.specialize.inputs import Inputs, SizeHistory, UserFunction
from anfir.passes.specialize.parsed import Parsed

MAX_RESTARTS = 500


def innermost(target: Any) -> tuple[FunctionType, Source]:
    """The Python function inside any transforms, and the path to it."""
    source: Source = Fixed(target, "self")
    while isinstance(target, Compiled | Gradient | functools.partial):
        source = Attribute(source, "func" if isinstance(target, functools.partial) else "function")
        target = source.fetch(())
    if type(target) is not FunctionType:
        raise CompileError(
            f"compiling {a_or_an(type(target).__name__)} is not supported\n"
            "hint: compile a function, a lambda or a functools.partial that calls it"
        )
    return target, source


class Request:
    """One call to compile for. After `specialize`, `interface` tells how to call the result."""

    def __init__(
        self, target: Any, arguments: Arguments, keywords: tuple[str, ...], history: SizeHistory
    ) -> None:
        self._target, self._arguments, self._history = target, arguments, history
        self.interface = Interface(len(arguments), keywords)

    @classmethod
    def for_listing(cls) -> "Request":
        """One whose passes are only named, never run."""
        return cls(None, (), (), SizeHistory())

    def parse(self, graph: FuncGraph) -> bool:
        """Turn the Python function into an untyped graph."""
        self._function, self._source = innermost(self._target)
        graph.take_over(frontend.parse(self._function))
        return True

    def resolve(self, graph: FuncGraph) -> bool:
        """Find where each global and closure variable is read from."""
        return resolve_names(graph, self._function, self._source)

    def specialize(self, graph: FuncGraph) -> bool:
        """Make a typed copy of each function for each signature."""
        untyped, parsed, facts = FuncGraph(), Parsed(), Facts()
        untyped.take_over(graph)
        parsed.functions[self._source] = UserFunction(self._function, self._source, untyped)
        self._history.begin_compilation()
        for _ in range(MAX_RESTARTS):
            try:
                graph.take_over(self._attempt(untyped, parsed, facts))
            except Restart:
                continue
            return True
        cause = "the types of the items of a list never settle"
        raise compile_error(cause, untyped.debug_info.call_path, "a list cannot hold its own kind")

    def _attempt(self, untyped: FuncGraph, parsed: Parsed, facts: Facts) -> FuncGraph:
        link = TraceSpecialize(untyped.debug_info, 0)
        entry = FuncGraph(GraphDebugInfo(trace_info=link))
        interface = self.interface = Interface(self.interface.count, self.interface.keywords)
        inputs = Inputs(entry, interface, self._arguments, facts, self._history, parsed.functions)
        specializer = current.stage = Specializer(parsed, inputs, facts, untyped.debug_info)
        try:
            with TraceGuard(link), ops.Builder(entry):
                result = outcome(lambda: self._call(specializer, untyped))
                _keep_identities(result, facts)
                interface.result = layout_of(result)
                entry.set_results(leaves(result))
        except Unsupported as refusal:
            raise specializer.located(refusal) from None
        finally:
            del current.stage
        given = interface.fetch(self._arguments)
        arrays = [k for k, value in enumerate(given) if isinstance(value, np.ndarray)]
        entry.flags = {"typed": True, "overlapping": any_overlap(given, arrays)}
        return entry

    def _call(self, specializer: Specializer, untyped: FuncGraph) -> Value:
        keywords, read = self.interface.keywords, specializer.inputs.require
        count = self.interface.count - len(keywords)
        names = dict(
            enumerate(self._function.__code__.co_varnames[: self._function.__code__.co_argcount])
        )
        function = read(Fixed(self._target, "self"))
        args = [read(Argument(k, names.get(k, f"arg{k}"))) for k in range(count)]
        kwargs = {key: read(Argument(count + k, key)) for k, key in enumerate(keywords)}
        return specializer.call(function, args, kwargs)


def _keep_identities(result: Value, facts: Facts) -> None:
    """A list that may be returned twice over must be one object, which only rows can be."""
    seen: set[Hashable] = set()
    for record, repeated in _fixed_lists(result, facts, repeated=False):
        if repeated or record.detail in seen or isinstance(record.detail, lists.Outside):
            lists.growing(record)
        seen.add(record.detail)


def _fixed_lists(value: Value, facts: Facts, repeated: bool) -> Iterator[tuple[Record, bool]]:
    if isinstance(value, Growing):
        yield from _fixed_lists(facts.item_kind(value.site), facts, repeated=True)
    if isinstance(value, Record) and value.form is list:
        yield value, repeated
    if isinstance(value, Record | Union):
        for part in value.items if isinstance(value, Record) else value.options:
            yield from _fixed_lists(part, facts, repeated)
