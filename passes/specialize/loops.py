"""The loops of a frame: which are unrolled, and how each kind of iterable is walked."""

import abc
import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from anfir import ops
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    TraceForRolledBody,
    TraceSpecialize,
)
from anfir.library.abstract import control
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import (
    Unreachable,
    known,
    refuse_unless,
)
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Known,
    Record,
    Value,
    is_python_number,
    is_record,
    python_number,
    tuple_of,
)
from anfir.library.python.iteration import (
    Counted,
    Items,
    Streamed,
    are_alike,
    are_like_constants,
    as_rows,
    for_a_loop,
    in_use,
    stream_or_items,
)
from anfir.ops.control import FOREVER
from anfir.passes.specialize.state import Specializer, require_room

MAX_EXPANDED = 64  # copies of a counted loop whose counter must be a constant
MAX_NESTED_COPIES = 256  # the same, times those of the unrolled loops around it
MAX_UNROLLED_STEPS = 2000  # parsed nodes in all copies of an unrolled loop; more are rolled


def parts_of(value: Value) -> tuple[Value, ...]:
    if value is ABSENT:
        raise Unreachable
    assert isinstance(value, Record)
    return value.items


class Loops(abc.ABC):
    def __init__(self, specializer: Specializer, is_user: bool) -> None:
        self.specializer, self.is_user = specializer, is_user
        self._loop_kinds: dict[CNode, list[Value]] = {}
        self._copies = 1  # how many times this function's unrolled loops copy the current code

    @abc.abstractmethod
    def run(self, graph: FuncGraph, arguments: Sequence[Value] = ()) -> Value: ...

    def _info(self, graph: FuncGraph) -> GraphDebugInfo:
        if not self.is_user:
            return GraphDebugInfo()
        link = TraceSpecialize(graph.debug_info, self.specializer.instance_number)
        return GraphDebugInfo(trace_info=link)

    def _allow_signal(self) -> None:
        if self.is_user and self.specializer.facts.hears_signals:
            ops.signal_point()

    def _trip(self, body: FuncGraph, arguments: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
        go_on, *carried = parts_of(self.run(body, arguments))
        return number_node(go_on), carried

    def _while(self, node: CNode, test: Value, body: Known, *initial: Value) -> Value:
        count = ops.select(number_node(test), FOREVER, 0)
        kinds = self._loop_kinds.setdefault(node, [])
        graph = body.as_a(FuncGraph)
        is_endless = False

        def trip(_: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
            nonlocal is_endless
            self._allow_signal()
            go_on, carried = self._trip(graph, carried)
            is_endless = ops.constant_or(go_on) is True or go_on is number_node(test)
            return go_on, carried

        variables = graph.parameters if self.is_user else ()
        final = control.loop(count, initial, trip, lambda: self._info(graph), kinds, variables)
        if is_endless:  # an endless loop without effects would be removed as dead code
            refuse_unless(ops.invert(number_node(test)), "this loop never ends")
        return tuple_of(final)

    def _for(self, node: CNode, iterable: Value, body: Known, *initial: Value) -> Value:
        if iterable is ABSENT:
            raise Unreachable
        graph = body.as_a(FuncGraph)
        return without_unions([iterable], lambda one: self._walk(node, one[0], graph, initial))

    def _walk(
        self, node: CNode, iterable: Value, body: FuncGraph, initial: Sequence[Value]
    ) -> Value:
        found = stream_or_items(*in_use(iterable))
        if isinstance(found, Streamed):
            return self._streamed(found, body, initial)
        site, items = (self.specializer.site, node), found
        if site not in self.specializer.facts.expanded or not self._has_room(found):
            items = for_a_loop(found, self.specializer.copies)
        if site in self.specializer.facts.rolled and not isinstance(items, Counted):
            items = as_rows(items, loosely=are_alike(items))
        if not isinstance(items, Counted):
            with self._copying(max(len(items), 1)):
                return self._unrolled(body, items, initial, site)
        if site in self.specializer.facts.expanded and (trips := self._few_trips(iterable, items)):
            with self._copying(trips):
                return self._unrolled(body, _OnDemand(items, range(trips)), initial, site)

        def trip(i: Node, carried: Sequence[Value]) -> tuple[Node, Sequence[Value]]:
            if ops.constant_or(count, FOREVER) > MAX_EXPANDED:
                self._allow_signal()
            go_on, carried = self._trip(body, [items.item(i), *carried])
            if items.may_change:
                go_on = ops.bitwise_and(go_on, ops.less(ops.add(i, 1), items.length()))
            return go_on, carried

        def info() -> GraphDebugInfo:
            return GraphDebugInfo(trace_info=TraceForRolledBody(self._info(body)))

        count = items.length()
        if items.may_change:
            count = ops.select(ops.greater(count, 0), FOREVER, 0)
        kinds = self._loop_kinds.setdefault(node, [])
        variables = body.parameters[1:] if self.is_user else ()
        with self._rolling(site), self._expandable(site, _may_be_fixed(iterable, count)):
            return tuple_of(control.loop(count, initial, trip, info, kinds, variables))

    def _few_trips(self, iterable: Value, items: Counted) -> int:
        """Of a counted loop that is to be unrolled, or 0 if it has too many."""
        for bound in parts_of(iterable) if is_record(iterable, range) else ():
            known(bound, "the bound of this loop")
        return int(ops.constant_or(items.length(), 0)) if self._has_room(items) else 0

    def _has_room(self, items: Items) -> bool:
        trips = ops.constant_or(items.length(), 0) if isinstance(items, Counted) else len(items)
        return bool(trips <= MAX_EXPANDED and trips * self.specializer.copies <= MAX_NESTED_COPIES)

    @contextlib.contextmanager
    def _expandable(self, site: Hashable, is_fixed: bool) -> Iterator[None]:
        facts = self.specializer.facts
        outer = facts.expandable, facts.fixed_loops
        if is_fixed and site not in facts.expanded:
            facts.expandable += (site,) if self.is_user else ()
            facts.fixed_loops += (site,)
        try:
            yield
        finally:
            facts.expandable, facts.fixed_loops = outer

    @contextlib.contextmanager
    def _rolling(self, site: Hashable) -> Iterator[None]:
        facts = self.specializer.facts
        outer = facts.rolling
        facts.rolling += (site,) if site in facts.rolled else ()
        try:
            yield
        finally:
            facts.rolling = outer

    @contextlib.contextmanager
    def _copying(self, times: int) -> Iterator[None]:
        outer = self._copies, self.specializer.copies
        require_room(self._copies * times)  # refuse before building the copies
        self._copies, self.specializer.copies = (count * times for count in outer)
        try:
            yield
        finally:
            self._copies, self.specializer.copies = outer

    def _streamed(self, stream: Streamed, body: FuncGraph, initial: Sequence[Value]) -> Value:
        specializer, context = self.specializer, self.specializer.context

        def trip(item: Value, state: Value) -> Value:
            self._loop_kinds = {}
            with specializer.within(context):
                self._allow_signal()
                go_on, carried = self._trip(body, [item, *parts_of(state)])
            return tuple_of([python_number(go_on), tuple_of(carried)])

        return parts_of(specializer.run_generator(stream.generator, trip, tuple_of(initial)))[1]

    def _is_too_long(self, site: Hashable, items: Sequence[Value], steps: int) -> bool:
        """Whether to roll a loop over `items`, given that one copy of its body takes `steps`."""
        is_long = len(items) > 1 and steps * self.specializer.copies > MAX_UNROLLED_STEPS
        facts = self.specializer.facts
        must_unroll = not facts.may_roll or site in facts.unrolled or site in facts.expanded
        if not is_long or must_unroll:
            return False
        # An open program is compiled many times over, so there a long loop is worth some unions.
        return are_like_constants(items) or (facts.is_open and len(items) > 3 and are_alike(items))

    def _unrolled(
        self, body: FuncGraph, items: Sequence[Value], carried: Sequence[Value], site: Hashable
    ) -> Value:
        for position, item in enumerate(items):
            self._loop_kinds = {}  # the loops inside may run on other types each time
            steps = self.specializer.steps
            go_on, carried = self._trip(body, [item, *carried])
            if position == 0 and self._is_too_long(site, items, self.specializer.steps - steps):
                self.specializer.facts.rolled.add(site)
                self.specializer.facts.is_stale = True
                break
            if ops.constant_or(go_on) is not True:
                return control.branch(
                    go_on,
                    lambda: self._unrolled(body, items[position + 1 :], carried, site),  # noqa: B023
                    lambda: tuple_of(carried),  # noqa: B023
                )
        return tuple_of(carried)


class _OnDemand(Sequence[Value]):
    """Items that are read when their trip comes, since an earlier trip may write them."""

    def __init__(self, items: Counted, positions: range) -> None:
        self._items, self._positions = items, positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _OnDemand(self._items, self._positions[key])
        return self._items.item(ops.constant(self._positions[key]))


def _may_be_fixed(iterable: Value, count: Node) -> bool:
    """Whether a loop's number of trips is a constant, or follows from ints among the inputs."""
    if ops.constant_or(count) is not None:
        return True
    bounds = parts_of(iterable) if is_record(iterable, range) else [NONE]
    return all(
        is_python_number(x) and (isinstance(x, Known) or getattr(x, "source", None)) for x in bounds
    )
