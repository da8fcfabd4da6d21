"""Reads each input once, and gives the entry its parameters and its prologue."""

import abc
import contextlib
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

import numpy as np

from anfir import ops
from anfir.calling import ambient, devices, guards
from anfir.calling.interface import Interface
from anfir.calling.replay.profile import Other, describe
from anfir.calling.sources import (
    UNDEFINED,
    Arguments,
    Fixed,
    Source,
)
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, Node, NodeDebugInfo, Parameter
from anfir.ir.types import OBJECT, Type
from anfir.library.abstract.staging import Facts, Restart
from anfir.library.abstract.values import Held, Known, Opaque, Value
from anfir.passes.specialize.sizes import SizeHistory

MAX_INPUTS = 2000  # a container that holds more is left to Python
MAX_TRANSFORMED_INPUTS = 20_000  # where that would cost a derivative
MAX_NESTING = 200  # of containers and objects; a guard's path grows with each level


class _TooLarge(Unsupported):
    """The outermost container that is being read must be left to Python."""


def leave_to_python(facts: Facts, sources: Iterable[Source]) -> None:
    """Restart with these inputs as real objects. Returns if that is not allowed, or was in vain."""
    profile, version = facts.profile, facts.profile.version
    for source in () if profile.is_strict else sources:
        profile.add(profile.live, source)
    if version != profile.version:
        facts.items.clear()
        raise Restart


class Reader(abc.ABC):
    def __init__(
        self,
        entry: FuncGraph,
        interface: Interface,
        arguments: Arguments,
        facts: Facts,
        history: SizeHistory,
    ) -> None:
        self._entry, self._interface, self.arguments = entry, interface, arguments
        self.facts, self.history = facts, history
        self._values: dict[Source, Value | None] = {}
        self._depth = 0
        self._classes: set[int] = set()
        self.guard = interface.guards.append
        self.handled = interface.handled
        self.builder = ops.current_builder()
        self.most_inputs = MAX_INPUTS
        self.has_held = False
        # What Python may start from, with the code if a nested function is meant.
        self.roots: dict[tuple[Source, CodeType | None], None] = {}
        self.handed: dict[Source, None] = {}  # the containers that Python is given
        self.in_python = interface.in_python
        self._shared_handles: dict[Source, Held] = {}
        self.prologue_length = 0  # the nodes at the start of the entry that set up its containers

    @contextlib.contextmanager
    def prologue(self) -> Iterator[None]:
        """Build at the start of the program, whichever function is being specialised."""
        with self.builder, self.builder.at(self._entry):
            yield
        self.prologue_length = len(self._entry.order)

    def handle(self, source: Source, kind: type, name: str) -> Opaque:
        return Opaque(self._parameter(source, OBJECT, name), kind)

    def shared_handle(self, source: Source) -> Held:
        if source not in self._shared_handles:
            self._shared_handles[source] = Held(self._parameter(source, OBJECT, "shared"))
        return self._shared_handles[source]

    def held(self, source: Source, found: object, name: str) -> Held:
        """The object itself, of which compiled code assumes only the class."""
        cls, self.has_held = type(found), True
        self.guard(
            guards.HasType(source, cls) if cls is not int else guards.Is(source, Fixed(found, name))
        )
        self.roots[source, None] = None
        self.facts.profile.note_fields(found)
        seen = describe(found)
        is_usual = not isinstance(seen, Other) or seen.cls is cls
        return Held(self._parameter(source, OBJECT, name), cls=cls if is_usual else None)

    def fetch(self, source: Source) -> Any:
        return source.fetch(self.arguments)

    def read(self, source: Source, name: str = "", is_constant: bool = False) -> Value | None:
        """The value at `source`, or None if there is none."""
        if source not in self._values:
            found = source.fetch(self.arguments)
            if devices.is_imported(found):
                self.guard(guards.HasType(source, type(found)))
                self._values[source] = self.read(devices.StandIn(source), name)
                return self._values[source]
            self._guard_class(found if isinstance(found, type) else type(found))
            if found is UNDEFINED:
                self.guard(guards.IsUndefined(source))
                self._values[source] = None
            elif is_constant and isinstance(found, float):
                self._values[source] = self._identical(source, found)
            else:
                self._values[source] = self._observed_or_held(source, found, name or str(source))
        return self._values[source]

    def _observed_or_held(self, source: Source, found: Any, name: str) -> Value:
        profile = self.facts.profile
        if source in profile.live and not isinstance(found, int | float | str | np.ndarray):
            return self.held(source, found, name)
        if self._depth == MAX_NESTING:
            raise _TooLarge(f"an argument is nested too deeply: past {MAX_NESTING} levels")
        self._depth += 1
        try:
            return self._observe(source, found, name)
        except Unsupported as refusal:
            if profile.is_strict or (isinstance(refusal, _TooLarge) and self._depth > 1):
                raise
            if not isinstance(refusal, _TooLarge):
                return self.held(source, found, name)
            if source in profile.live or isinstance(found, int | float | np.ndarray):
                raise
            profile.add(profile.live, source)
            raise Restart from None
        finally:
            self._depth -= 1

    def keep_to_this_process(self) -> None:
        """Mark the program as relying on a fact that may not hold in another process."""
        self._interface.is_portable = False

    def guard_ambient(self, guard: ambient.Ambient) -> None:
        if guard not in self._interface.guards:
            self._interface.guards.insert(0, guard)

    def _guard_class(self, cls: type) -> None:
        """Guard that a class is unchanged. Even a missing `__setattr__` shapes the program."""
        is_ours = str(cls.__module__).startswith("anfir.")
        if id(cls) not in self._classes and ambient.can_change(cls) and not is_ours:
            self._classes.add(id(cls))
            source = Fixed(cls, f"the class {cls.__name__}")
            self.guard_ambient(ambient.ClassIsUnchanged(source, ambient.outline_of(cls)))

    def require(self, source: Source, name: str = "") -> Value:
        value = self.read(source, name)
        assert value is not None
        return value

    @abc.abstractmethod
    def _observe(self, source: Source, found: Any, name: str) -> Value:
        """Guard the object, and give its value."""

    def _identical(self, source: Source, found: object) -> Value:
        self.guard(guards.Is(source, Fixed(found, getattr(found, "__name__", "constant"))))
        return Known(found)

    def source_of(self, node: Node) -> Source | None:
        """Where a node is read from, if it is an input of the program."""
        if not (isinstance(node, Parameter) and node.func_graph is self._entry):
            return None
        return self._interface.inputs[self._entry.parameters.index(node)]

    def is_same_array(self, a: Node, b: Node) -> bool:
        """Whether two inputs are the same array. The answer is guarded."""
        first, second = self.source_of(a), self.source_of(b)
        if not (first and second):
            return False
        is_same = self.fetch(first) is self.fetch(second)
        self.guard(guards.Is(first, second) if is_same else guards.AreDistinct(first, (second,)))
        return bool(is_same)

    def _parameter(self, source: Source, type_: Type, name: str) -> Node:
        if len(self._interface.inputs) == self.most_inputs:
            raise _TooLarge(
                f"the arguments hold more than {self.most_inputs:,} separate numbers and arrays",
                "pass a long list of numbers as an array",
            )
        self._interface.inputs.append(source)
        info = NodeDebugInfo(name, self._entry.debug_info.source_location)
        return self._entry.add_parameter(type_, info)
