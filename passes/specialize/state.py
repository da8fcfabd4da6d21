"""Where the specialiser is in the program, and how it reads what lies outside."""

import abc
import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn, Protocol, get_args

from anfir import ops
from anfir.calling.ambient import IsNotRegistered, can_change
from anfir.calling.guards import Is
from anfir.calling.replay import expectations
from anfir.calling.replay.watching import Variable
from anfir.calling.sources import UNDEFINED, Attribute, Entry, Fixed, Inherited, Source
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import (
    CNode,
    DebugInfo,
    FuncGraph,
    Location,
    Node,
)
from anfir.library.abstract.examples import ask
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import Facts, Raises, Restart, Trip, Unreachable
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Cell,
    Growing,
    Heap,
    Known,
    Record,
    Value,
    lift,
    tuple_of,
)
from anfir.library.emit import fields
from anfir.ops import layouts
from anfir.ops.layouts import Layout
from anfir.passes.specialize.inputs import Inputs, UserFunction
from anfir.passes.specialize.instances import Instances
from anfir.passes.specialize.parsed import Parsed

Keywords = Mapping[str, Value]
_CONSTANT_MODULES = ("cmath", "math", "numpy")  # their floats, such as pi, are built in
MAX_NODES = 100_000  # of one function, with its unrolled loops
Context = tuple[CNode | None, list[CNode], object]


def require_room(operations: int) -> None:
    if operations > MAX_NODES:
        raise Unsupported(
            f"this function grows to more than {MAX_NODES:,} operations",
            "loops over items of different types are unrolled; move the body into a function",
        )


def _holds_abstract_class(classes: Any) -> bool:
    parts = classes if isinstance(classes, tuple) else get_args(classes)
    return isinstance(classes, abc.ABCMeta) or any(map(_holds_abstract_class, parts))


class CellRead(NamedTuple):
    value: Record
    site: Hashable
    graph: FuncGraph
    position: int  # in the graph's order

    def is_current(self, graph: FuncGraph) -> bool:
        """Whether no cell can have been written between this read and the end of `graph`."""
        later = self.graph.order[self.position :]
        return graph is self.graph and not any(x.subgraphs or x.prim is ops.rows_set for x in later)


class Redirection(Hashable, Protocol):
    """Maps every alias of a differentiated object to the same nodes. See Note [Routes]."""

    @property
    def has_parts(self) -> bool: ...

    def from_source(self, value: Value, source: Source) -> Value: ...

    def from_heap(self, value: Value, heap: Heap) -> Value: ...


class Specializer(abc.ABC):
    """The state of one attempt at specialising a program. The library sees it as its `Stage`."""

    def __init__(self, parsed: Parsed, inputs: Inputs, facts: Facts, origin: DebugInfo) -> None:
        self.parsed, self.inputs, self.facts, self.origin = parsed, inputs, facts, origin
        self.instances = Instances()
        self.node: CNode | None = None  # the node of the user's code that is being evaluated
        self.callers: list[CNode] = []
        self.instance_number: object = 0
        self._inlined: list[FuncGraph] = []
        self.derivative_order = 0  # how many derivatives are taken of the current code
        self.serves_derivative = False  # it is differentiated, or a `held` call of code that is
        self.open_rules: tuple[Hashable, ...] = ()  # the `custom_jvp`s whose rules enclose it
        self.redirections: tuple[Redirection, ...] = ()  # of those derivatives, outermost first
        self.cells_read: dict[int, CellRead] = {}  # by the id of the value that was read
        self.transforms = 0  # how many transforms enclose the current code
        self.faults: frozenset[str] | None = None  # see `faults.py`
        self.is_in_routine = False
        self.copies = 1  # how many times the enclosing unrolled loops copy the current code
        self.steps = 0  # how many parsed nodes have been evaluated
        self.stops = 0  # how often code has been built that may raise StopIteration
        self.is_in_generator = False  # in a generator, and outside any `try`
        self.raised_sites: set[Hashable] = set()  # sites of the rows that exceptions hold copies of
        # those of `raised_sites` whose exception escapes its handler
        self.kept_sites: frozenset[Hashable] = frozenset()
        self.long_forms: dict[Node, Value] = {}
        # See Note [Fallback].
        self.is_in_scipys_source = False
        self.is_tentative = False  # in an installed package's code, which is compiled whole or not
        self.callee: Value | None = None  # what the user's code calls in the node at hand
        self.mentioned: dict[str, Value] = {}  # the locals that its string arguments name
        self.is_result_dropped = False  # nothing uses the result of the call in hand
        self.open_branches = 0  # how many of the user's, with a run-time test, enclose this code
        self.is_cut = False  # some path ends in a miss, so kinds may be narrower than they will be
        self.shares_arrays = False  # Python is called outside any transform
        self.has_derivatives = False
        self.differentiated_sites: set[Hashable] = set()
        self.refusals: dict[str, None] = {}  # with `strict`, the errors so far

    @property
    def context(self) -> Context:
        return self.node, self.callers, self.instance_number

    @contextlib.contextmanager
    def within(self, context: Context) -> Iterator[None]:
        outer = self.context
        self.node, self.callers, self.instance_number = context
        try:
            yield
        finally:
            self.node, self.callers, self.instance_number = outer

    @contextlib.contextmanager
    def in_routine(self, is_inside: bool) -> Iterator[None]:
        outer, self.is_in_routine = self.is_in_routine, is_inside
        try:
            yield
        finally:
            self.is_in_routine = outer

    @contextlib.contextmanager
    def in_generator(self, is_inside: bool) -> Iterator[None]:
        outer, self.is_in_generator = self.is_in_generator, is_inside
        try:
            yield
        finally:
            self.is_in_generator = outer

    def callee_context(self, number: object) -> Context:
        return self.node, [*self.callers, self.node] if self.node else self.callers, number

    @property
    def site(self) -> Hashable:
        return self.node, *dict.fromkeys(self.callers), *dict.fromkeys(self._inlined)

    @property
    def path(self) -> list[Location]:
        nodes = [self.node, *reversed(self.callers)] if self.node else []
        infos: list[DebugInfo] = [node.debug_info for node in nodes]
        return list(filter(None, (info.source_location for info in infos or [self.origin])))

    def located(self, refusal: Unsupported) -> CompileError:
        return compile_error(refusal.cause, self.path, refusal.hint)

    @contextlib.contextmanager
    def redirecting(self, redirection: Redirection) -> Iterator[None]:
        outer = self.redirections
        self.redirections += (redirection,) if redirection.has_parts else ()
        try:
            yield
        finally:
            self.redirections = outer

    def from_source(self, value: Value | None, source: Source) -> Value | None:
        """A value read from `source`, as the enclosing derivatives redirect it."""
        for redirection in self.redirections:
            value = value and redirection.from_source(value, source)
        return value

    def from_heap(self, value: Value, heap: Heap) -> Value:
        for redirection in self.redirections:
            value = redirection.from_heap(value, heap)
        if isinstance(heap, Cell) and isinstance(value, Record):
            graph = ops.current_builder().graph
            self.cells_read[id(value)] = CellRead(value, heap.site, graph, len(graph.order))
        return value

    def unfinished(self, site: Hashable) -> Growing:
        return self.inputs.containers.unfinished(site)

    def open_up(self) -> None:
        """Make this a program that may miss. See Note [Replay]."""
        if not self.facts.is_open:
            self.facts.is_open = True
            self.facts.items.clear()
            raise Restart

    def end_in_miss(self, miss: Layout, *given: Value) -> NoReturn:
        """What follows is compiled once a run has come this far."""
        self.open_up()
        self.is_cut = True
        ops.raise_(miss, *leaves(tuple_of(given)))
        raise Unreachable

    def wait_until_reached(self) -> None:
        """End this path here, unless a run has come here before."""
        profile, place = self.facts.profile, tuple(self.path)
        if place not in profile.reached:
            parts = [layouts.Constant(profile), layouts.Constant(place)]
            self.end_in_miss(layouts.Call(expectations.reached, parts))

    def has_met_rare_case(self) -> bool:
        return (*self.path, "rare") in self.facts.profile.reached

    def await_rare_case(self) -> Value:
        """End this path, unless a run has come this far."""
        if not self.has_met_rare_case():
            parts = [layouts.Constant(self.facts.profile), layouts.Constant((*self.path, "rare"))]
            self.end_in_miss(layouts.Call(expectations.reached, parts))
        return NONE

    def require_fallback(self, cause: str) -> None:
        if self.is_tentative or self.facts.profile.is_strict:
            raise Unsupported(cause)

    def live_variable(self, source: Entry | Attribute | Inherited) -> Variable | None:
        """The variable, if compiled code must read and write it through Python."""
        live = self.facts.profile.live
        return variable if live and (variable := Variable(source)) in live else None

    def read(self, source: Source, name: str, guarded: bool) -> Value | None:
        if guarded:
            return self.from_source(self.inputs.variable(source, name), source)
        found = source.fetch(())
        return None if found is UNDEFINED else lift(found)

    def module_attribute(
        self, module: ModuleType, name: str, error: Exception | None = None
    ) -> Value:
        """Read a module's attribute. If it is missing, raise `error` or else AttributeError."""
        exists = hasattr(module, name)  # this also loads a lazy submodule
        if exists and name not in vars(module):
            raise Unsupported(f"`{module.__name__}.{name}` is computed on each access")
        source = Entry(Fixed(vars(module), module.__name__), name)
        if variable := self.live_variable(source):
            return self.read_live(variable, error or AttributeError(name))
        is_constant = module.__name__ in _CONSTANT_MODULES
        value = self.from_source(self.inputs.variable(source, name, is_constant), source)

        def missing() -> Value:
            self.inputs.read(Entry(source.whole, "__getattr__"))  # guards that none is added
            message = f"module '{module.__name__}' has no attribute '{name}'"
            raise Raises(error or AttributeError(message))

        return fields.read_cell(value, missing) if isinstance(value, Cell) else value or missing()

    def class_attribute(self, cls: type, name: str, inherited: bool = False) -> Value | None:
        source = Inherited(cls, name)
        if cls in LIBRARY_CLASSES:
            return self.read(source, name, guarded=False)
        if inherited and (found := source.fetch(())) is not UNDEFINED:
            self.inputs.guard(Is(source, Fixed(found, name)))
            return NONE
        if variable := self.live_variable(source):
            return self.read_live(variable, AttributeError(name))
        self.inputs.note_variable(source, is_changed=False)
        return self.from_source(self.inputs.read(source, name), source)

    def class_name(self, cls: type, attribute: str) -> Value:
        if not can_change(cls):
            return Known(getattr(cls, attribute))
        return self.inputs.require(Attribute(Fixed(cls, cls.__name__), attribute))

    def is_subclass(self, cls: Any, classes: Any) -> bool:
        answer = ask(issubclass, cls, classes)
        # an ABC's registrations may differ in another process
        if answer and _holds_abstract_class(classes) and can_change(cls):
            self.inputs.keep_to_this_process()
        if not answer and _holds_abstract_class(classes):
            source = Fixed(cls, f"the abstract bases of {cls.__name__}")
            self.inputs.guard_ambient(IsNotRegistered(source, classes))
        return answer

    def generated_default(self, function: FunctionType, name: str) -> Value | None:
        user = UserFunction(function, Fixed(function, function.__qualname__))
        if (source := self.inputs.defaults(user).get(name)) is None:
            return None
        # the placeholder for a `default_factory`
        if type(found := source.fetch(())).__module__ == "dataclasses":
            self.inputs.guard(Is(source, Fixed(found, name)))
            return ABSENT
        return self.from_source(self.inputs.require(source, name), source)

    def fixed(self, value: object) -> Value:
        return self.inputs.require(Fixed(value, type(value).__name__))

    def note_identity(self, value: Known) -> None:
        if isinstance(value.value, UserFunction):
            self.inputs.keep_distinct(value.value)

    def extent_is_at_least(self, name: str, least: int) -> bool:
        return self.inputs.extent_is_at_least(name, least)

    def cut_extent(self, name: str) -> int:
        return self.inputs.cut_extent(name)

    @abc.abstractmethod
    def user_call(
        self,
        function: Value,
        args: Sequence[Value],
        kwargs: Keywords,
        value_of: Callable[[Node], Value] | None,
    ) -> Value:
        """A call that runs in Python if it cannot be compiled."""

    @abc.abstractmethod
    def born(self, node: CNode, value: Value) -> Value: ...

    @abc.abstractmethod
    def poll(self, flag: Value) -> None: ...

    @abc.abstractmethod
    def deferred(self, refusal: CompileError) -> NoReturn: ...

    @abc.abstractmethod
    def read_live(self, variable: Variable, error: Exception) -> Value: ...

    @abc.abstractmethod
    def rebind(self, source: Entry | Attribute, name: str, value: Value) -> Value:
        """Assign to a global, or to a variable of a function outside the compiled code."""

    @abc.abstractmethod
    def is_function(self, value: Value) -> bool: ...

    @abc.abstractmethod
    def is_library_closure(self, value: Value) -> bool: ...

    @abc.abstractmethod
    def call(
        self, function: Value, args: Sequence[Value], kwargs: Keywords, inline: bool = False
    ) -> Value: ...

    @abc.abstractmethod
    def by_position(
        self, function: Value, args: Sequence[Value], kwargs: Keywords
    ) -> tuple[Sequence[Value], Keywords]:
        """The same call, with keywords and defaults given by position if all of them can be."""

    @abc.abstractmethod
    def run_generator(self, generator: Record, trip: Trip, state: Value) -> Value: ...
