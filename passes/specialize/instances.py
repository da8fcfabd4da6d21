"""One typed copy of a function for each signature, with recursion taken to a fixed point."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator

import attrs

from anfir import ops
from anfir.errors import CompileError, Unsupported
from anfir.ir import DebugInfo, FuncGraph, GraphDebugInfo, NodeDebugInfo, TraceSpecialize
from anfir.ir.attributes import Attrs
from anfir.ir.types import Tuple
from anfir.library.abstract.control import MAX_WIDENINGS, outcome
from anfir.library.abstract.kinds import (
    as_leaves,
    from_leaves,
    generalised,
    join,
    kind_of,
    leaf_types,
    same_structure,
)
from anfir.library.abstract.staging import Restart, Unreachable, current
from anfir.library.abstract.values import ABSENT, Heap, Record, Value, tuple_of

MAX_NESTED_SIGNATURES = 64
MAX_CONSTANT_COPIES = 12  # copies of one function, after which constant numbers become parameters
Body = Callable[[Record], Value]


@attrs.define(eq=False)
class Instance:
    key: Hashable
    arguments: Value  # a tuple of kinds, not of values
    graph: FuncGraph
    number: int
    result: Value = ABSENT
    was_reused: bool = False  # another call used it; if recursive, that call assumed `result`
    may_stop: bool = False  # whether the function may raise StopIteration


class Instances:
    def __init__(self) -> None:
        self._known: dict[tuple[Hashable, Value], Instance] = {}
        self._active: list[Instance] = []
        self._counts = Counter[Hashable]()
        self._numbers = itertools.count(1)

    @property
    def number(self) -> int:
        """The number of the instance that is being built."""
        return self._active[-1].number

    def is_open(self, graph: FuncGraph) -> bool:
        return any(instance.graph is graph for instance in self._active)

    def get(self, key: Hashable, arguments: Value, body: Body, origin: DebugInfo) -> Instance:
        """The instance of the function `key` for these kinds of arguments, or for wider ones."""
        enclosing = [instance for instance in self._active if instance.key == key]
        # From the third level of recursion on, widen more readily so that the kinds converge. The
        # sites of lists converge by themselves a level later, and a union of two would be slow.
        loosely = len(enclosing) > (2 if holds_rows(arguments) else 1)
        for instance in reversed(enclosing):
            if same_structure(instance.arguments, arguments, loosely):
                arguments = join(instance.arguments, arguments)
                break
        if (key, arguments) not in self._known and self._counts[key] >= MAX_CONSTANT_COPIES:
            assert isinstance(arguments, Record)
            arguments = tuple_of(map(generalised, arguments.items))
        if known := self._known.get((key, arguments)):
            known.was_reused = True
            current.stage.facts.shared.update(_sites_in(known.result))
            return known
        if len(enclosing) == MAX_NESTED_SIGNATURES:
            raise Unsupported(
                "the types of the arguments change at every level of this recursion, "
                f"for more than {MAX_NESTED_SIGNATURES} levels"
            )
        number, earlier = next(self._numbers), len(self._known)
        self._counts[key] += 1
        graph = FuncGraph(GraphDebugInfo(trace_info=TraceSpecialize(origin, number)))
        instance = self._known[key, arguments] = Instance(key, arguments, graph, number)
        self._active.append(instance)
        try:
            self._settle(instance, body)
        except (Restart, Unsupported, CompileError):  # the call may be tried again
            while len(self._known) > earlier and instance.was_reused:  # they may call this one
                self._known.popitem()
            self._known.pop((key, arguments), None)
            raise
        finally:
            self._active.pop()
        if not instance.was_reused and holds_rows(instance.result):
            del self._known[key, arguments]  # so that each caller's lists get a site of their own
        return instance

    def _settle(self, instance: Instance, body: Body) -> None:
        graph, sound = instance.graph, len(self._known)
        for _ in range(MAX_WIDENINGS):
            graph.parameters, graph.order = [], []
            for type_ in leaf_types(instance.arguments):
                graph.add_parameter(type_, NodeDebugInfo("", graph.debug_info.source_location))
            arguments = from_leaves(instance.arguments, iter(graph.parameters))
            assert isinstance(arguments, Record)
            with ops.Builder(graph):
                value = outcome(lambda: body(arguments))  # noqa: B023
                assumed, instance.result = instance.result, join(instance.result, kind_of(value))
                if not instance.was_reused or assumed == instance.result:
                    graph.set_results(as_leaves(value, instance.result))
                    return
            while len(self._known) > sound:  # drop the instances that assumed the old result
                self._known.popitem()
        raise Unsupported("the type of the result changes at every level of this recursion")


def call_instance(instance: Instance, arguments: Value, marks: Attrs) -> Value:
    builder = ops.current_builder()
    type_ = Tuple(tuple(leaf_types(instance.result)))
    node = builder.call(instance.graph, as_leaves(arguments, instance.arguments), type_)
    node.attrs.update(marks)
    if instance.result is ABSENT:
        raise Unreachable
    return from_leaves(instance.result, iter(builder.items(node)))


def holds_rows(kind: Value) -> bool:
    parts = kind.items if isinstance(kind, Record) else getattr(kind, "options", ())
    return isinstance(kind, Heap) or any(map(holds_rows, parts))


def _sites_in(kind: Value) -> Iterator[Hashable]:
    yield from kind.sites if isinstance(kind, Record) else ()
    for part in kind.items if isinstance(kind, Record) else getattr(kind, "options", ()):
        yield from _sites_in(part)
