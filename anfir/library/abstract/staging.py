"""What the library's rules need from the specialiser that runs them."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from types import FunctionType, ModuleType
from typing import Any, NoReturn, Protocol

import attrs

from anfir import ops
from anfir.calling.replay.profile import Profile
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import Location, Node
from anfir.ir.types import Rows
from anfir.library.abstract.values import (
    ABSENT,
    Growing,
    Heap,
    Known,
    Number,
    Record,
    Union,
    Value,
    describe,
    lift,
)

Trip = Callable[[Value, Value], Value]  # (item, state) -> (go_on, state)


class Unreachable(Exception):
    """What follows in this branch never runs."""


class Raises(Exception):
    """The operation is certain to fail with `error`, so it compiles to a raise."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


class Restart(Exception):
    """An assumption was too narrow. `Facts` has been widened, and specialisation starts again."""


class StartOver(Restart):
    """A loop is now unrolled, so what was learned of the containers in it is too wide."""


class Widened(Restart):
    """A container needs rows or a cell. Retrying the current step may be enough."""


@attrs.define
class Facts:
    """What earlier attempts at one compilation have learned."""

    profile: Profile
    is_open: bool = False  # whether the program may miss. See Note [Replay]
    leaks_to_python: bool = False  # Python can read a differentiated object without being handed it
    exposes_arrays: bool = False  # Python can reach an array among the inputs
    growing: set[Hashable] = attrs.Factory(set)  # the sites of lists and dicts whose shape changes
    changing: set[Hashable] = attrs.Factory(set)  # each site and key that needs a cell
    changed_fields: Counter[Hashable] = attrs.Factory(Counter)  # how often, by class and key
    added: dict[Hashable, dict[Hashable, None]] = attrs.Factory(dict)  # keys that come late
    items: dict[Hashable, Value] = attrs.Factory(dict)  # the kind that each list or cell holds
    first_lengths: dict[Hashable, int] = attrs.Factory(dict)  # of the rows made at each site
    edited: set[Hashable] = attrs.Factory(set)  # the sites of rows that the program changes
    append_only: set[Hashable] = attrs.Factory(set)  # input lists whose items are never read
    looked_at: set[Hashable] = attrs.Factory(set)  # those that have proved not to be
    unsized: set[Hashable] = attrs.Factory(set)  # input lists of numbers that are taken as rows
    # the sites in `unsized` whose length must be known
    spelled_out: set[Hashable] = attrs.Factory(set)
    pinned: set[Hashable] = attrs.Factory(set)  # inputs that must be constants
    steady: set[Hashable] = attrs.Factory(set)  # inputs that are constants until they vary
    kept_iterators: set[Hashable] = attrs.Factory(set)  # the sites of those that need a position
    tuples_with_attributes: dict[type, set[Any]] = attrs.Factory(dict)  # their sources, by class
    wrappers: set[Hashable] = attrs.Factory(set)  # the graphs of closures that `wraps` has changed
    with_attributes: set[Hashable] = attrs.Factory(set)  # those of closures that are given some
    copied_back: set[Hashable] = attrs.Factory(set)  # cells that a differentiated function assigns
    differentiated: Set[Hashable] = frozenset()  # sites that the current gradient has copied
    rolled: set[Hashable] = attrs.Factory(set)  # loops over constants that are too long to unroll
    may_roll: bool = True
    has_handlers: bool = False  # whether any `try` acts on an exception
    hears_signals: bool = False  # whether any `try` does. See Note [Signals]
    unrolled: set[Hashable] = attrs.Factory(set)  # such loops whose items are needed as constants
    expanded: set[Hashable] = attrs.Factory(set)  # short counted loops that must be unrolled
    # These describe only the current attempt.
    expandable: tuple[Hashable, ...] = ()  # the short counted loops around the current step
    fixed_loops: tuple[Hashable, ...] = ()  # the same, with those of library code
    fillers: dict[Hashable, set[Hashable]] = attrs.Factory(dict)  # those that change each list
    is_stale: bool = False  # the attempt has built code on facts that have since been widened
    must_repeat: bool = False  # its kinds are right, but some of its code is not
    outdated: set[Hashable] = attrs.Factory(set)  # the sites whose containers have changed form
    shared: set[Hashable] = attrs.Factory(set)  # sites that stand for the results of several calls
    rolling: tuple[Hashable, ...] = ()  # the loops in `rolled` around the current step
    row_types: dict[Hashable, Rows] = attrs.Factory(dict)  # each widens in place

    def begin_attempt(self) -> None:
        """Drop the kinds that describe containers as they no longer are."""

        def mentions(kind: Value) -> bool:
            if isinstance(kind, Record):
                return not kind.sites.isdisjoint(self.outdated) or any(map(mentions, kind.items))
            return isinstance(kind, Union) and any(map(mentions, kind.options))

        self.items = {site: kind for site, kind in self.items.items() if not mentions(kind)}
        self.is_stale, self.outdated, self.shared, self.row_types = False, set(), set(), {}
        self.fillers, self.must_repeat = {}, False

    def anew(self, may_roll: bool, expanded: set[Hashable]) -> "Facts":
        """With nothing known of containers."""
        kept = self.profile, self.is_open, self.leaks_to_python
        return Facts(*kept, may_roll=may_roll, expanded=expanded)

    def item_kind(self, site: Hashable) -> Value:
        return self.items.get(site, ABSENT)

    def outdate(self, sites: Set[Hashable]) -> None:
        self.outdated |= sites
        self.is_stale = True

    def restart_as_growing(self, sites: Set[Hashable]) -> NoReturn:
        if not sites:
            raise Unsupported("changing this container is not supported", "change a copy")
        self.growing |= sites
        self.outdate(sites)
        raise Widened

    def restart_with_expanded_loop(self) -> None:
        """A number that must be a constant may come from a loop's counter. Inner loops go first."""
        if self.expandable:
            self.expanded.add(self.expandable[-1])
            raise StartOver

    def restart_with_fixed_length(self, site: Hashable) -> None:
        """A list has a known length if the loops that have filled it are unrolled."""
        if loops := self.fillers.get(site, set()).difference(self.fixed_loops):
            self.expanded |= loops
            raise StartOver

    def restart_with_constant(self, source: Hashable) -> NoReturn:
        self.pinned.add(source)
        self.items.clear()
        raise Restart


class Stage(Protocol):
    facts: Facts
    derivative_order: int  # how many derivatives are taken of the current code
    serves_derivative: bool  # it is differentiated, or a `held` call of code that is
    faults: frozenset[str] | None  # those that NumPy warns of here, if a filter makes that an error
    is_in_scipys_source: bool  # see `call_scipys_source`
    long_forms: dict[Node, Value]  # see `leading_zeros`

    @property
    def site(self) -> Hashable:
        """A key for the current operation, together with the calls that led to it."""

    @property
    def path(self) -> list[Location]: ...

    def call(
        self,
        function: Value,
        args: Sequence[Value],
        kwargs: Mapping[str, Value],
        inline: bool = False,
    ) -> Value: ...

    def run_generator(self, generator: Record, trip: Trip, state: Value) -> Value:
        """Gives `(whether it ran to its end, state)`."""

    def from_heap(self, value: Value, heap: Heap) -> Value:
        """An item read from rows or a cell, as the enclosing derivatives redirect it."""

    def unfinished(self, site: Hashable) -> Growing:
        """Rows of `(object, {key: cell})`: writes to apply if the call ends while they remain."""

    def is_function(self, value: Value) -> bool: ...

    def is_library_closure(self, value: Value) -> bool: ...

    def note_identity(self, value: Known) -> None:
        """Record that the program depends on this object's identity, not only its behaviour."""

    def cut_extent(self, name: str) -> int:
        """`min(extent, 2)` for a named extent of the inputs. The answer is guarded."""

    def extent_is_at_least(self, name: str, least: int) -> bool:
        """Whether a named extent has been at least `least` in every call. A yes is guarded."""

    def module_attribute(self, module: ModuleType, name: str) -> Value: ...

    def class_attribute(self, cls: type, name: str, inherited: bool = False) -> Value | None:
        """A class's attribute. With `inherited`, it is only guarded, and gives `NONE`."""

    def class_name(self, cls: type, attribute: str) -> Value:
        """A class's `__name__` or `__qualname__`, which are not in its `__dict__`."""

    def is_subclass(self, cls: Any, classes: Any) -> bool:
        """`issubclass`, guarded against a later `register` of an abstract base class."""

    def generated_default(self, function: FunctionType, name: str) -> Value | None:
        """A default of a `dataclass` or `namedtuple` method. A factory gives `ABSENT`."""

    def items_of_held(self, iterable: Value) -> Value:
        """A generator of the items that Python's iterator over it gives."""

    def ask_python(
        self, function: Callable[..., object], args: Sequence[Value], label: str = ""
    ) -> Value:
        """See `usually_gives`. `label` tells apart the calls that one operation makes."""

    def run_solver(self, function: Callable[..., object], args: Sequence[Value]) -> Value:
        """See `solver`."""

    def call_scipys_source(self, function: object, args: Sequence[Value]) -> Value | None:
        """Compile a call whole, with SciPy's functions that have no rule; or else give None."""

    def has_met_rare_case(self) -> bool:
        """Whether a run has come to this place's `await_rare_case`."""

    def await_rare_case(self) -> Value:
        """End this path in a miss, unless a run has come this far."""

    def make_live(self, value: Value) -> None:
        """Restart with this container or iterator as a real object of Python's, if it can be."""

    def as_constant(self, number: Number, role: str) -> object:
        """The value that an int or a bool has had at run time, under a test; or else None."""

    def fixed(self, value: object) -> Value:
        """The value of a specific object, which the program keeps a reference to."""


class _Current(threading.local):
    stage: Stage


current = _Current()


def call(function: object, /, *args: object, **kwargs: object) -> Value:
    """Compile a call, just as if the user had written it."""
    keywords = {name: lift(value) for name, value in kwargs.items()}
    return current.stage.call(lift(function), [lift(arg) for arg in args], keywords)


def require(ok: Node, error: type[Exception], message: str, *details: Node | int) -> None:
    """Raise at run time unless `ok`. The details fill the message's `{}`."""
    ops.check(ok, error, message, *details)
    if ops.constant_or(ok) is False:
        raise Unreachable


def refuse_unless(ok: Node, cause: str, hint: str = "") -> None:
    """Raise a `CompileError` at run time unless `ok`, for limits that depend on the data."""
    text = str(compile_error(cause, current.stage.path, hint))
    require(ok, CompileError, text.replace("{", "{{").replace("}", "}}"))


def known(value: Value, role: str) -> object:
    """A value that must be fixed at compile time. An input becomes a guarded constant."""
    if isinstance(value, Known):
        return value.value
    if isinstance(value, Record) and value.form in (tuple, list):
        return value.form(known(item, role) for item in value.items)
    if isinstance(value, Number):
        if (fixed := ops.constant_or(value.node)) is not None:
            return fixed
        if value.source is not None:
            current.stage.facts.restart_with_constant(value.source)
    if isinstance(value, Number | Union):
        current.stage.facts.restart_with_expanded_loop()
    if isinstance(value, Number) and (seen := current.stage.as_constant(value, role)) is not None:
        return seen
    raise Unsupported(
        f"{role} must be known at compile time, but this {describe(value)} is computed"
    )


def prefer_known(value: Value) -> None:
    """Restart with an input int as a constant, so that shapes made from it are constant too."""
    facts = current.stage.facts
    for item in value.items if isinstance(value, Record) else ():
        prefer_known(item)
    if isinstance(value, Number) and value.source is not None and value.source not in facts.steady:
        facts.steady.add(value.source)
        facts.items.clear()
        raise Restart


def prefer_unrolled() -> None:
    """For an operation that can fail on run-time numbers where it would not on constants.

    Its operands may be the items of a loop that was rolled only to save time, so that is undone.
    """
    facts = current.stage.facts
    if facts.rolling:
        facts.unrolled.update(facts.rolling)
        facts.rolled.difference_update(facts.rolling)
        facts.items.clear()
        raise Restart
