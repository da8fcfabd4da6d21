"""The first three passes, which need the Python function and the arguments of a call."""

import contextlib
import sys
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from anfir import frontend, loading, ops
from anfir.calling.ambient import ErrorsAreQuiet, FaultsRaise, raising_faults
from anfir.calling.innermost import innermost
from anfir.calling.interface import Interface, any_overlap
from anfir.calling.replay import log
from anfir.calling.replay.profile import Profile
from anfir.calling.sources import Argument, Arguments, Fixed
from anfir.calling.transforms import Resumable, Transformed
from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import FuncGraph, GraphDebugInfo, TraceGuard, TraceSpecialize
from anfir.ir.memory_order import repeats_elements
from anfir.library.abstract.control import outcome
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.layouts import layout_of
from anfir.library.abstract.registry import LIBRARY_CLASSES
from anfir.library.abstract.staging import Facts, Restart, StartOver, Widened, current
from anfir.library.abstract.values import (
    Cell,
    Growing,
    Heap,
    Opaque,
    Record,
    Union,
    Value,
    tuple_of,
)
from anfir.library.python.classes import defining_class
from anfir.library.python.objects import is_frozen
from anfir.ops import attributes, layouts
from anfir.ops.attributes import DENSE, OVERLAPPING, PAST_BUDGET, REPEATING, TYPED
from anfir.passes.resolve import resolve_names
from anfir.passes.specialize.calls import Interpreter
from anfir.passes.specialize.fallback.exposure import expose, returned
from anfir.passes.specialize.inputs import Inputs, UserFunction
from anfir.passes.specialize.outlining import outline
from anfir.passes.specialize.parsed import Parsed
from anfir.passes.specialize.reading import MAX_TRANSFORMED_INPUTS
from anfir.passes.specialize.sizes import SizeHistory

MAX_RESTARTS = 2000
MAX_WRAPPERS = 20


class Request:
    """One call to compile for. After `specialize`, `interface` tells how to call the result."""

    def __init__(
        self,
        target: Any,
        arguments: Arguments,
        keywords: tuple[str, ...],
        history: SizeHistory,
        profile: Profile,
    ) -> None:
        self._profile = profile
        self._target, self._arguments, self._history = target, arguments, history
        self.interface = Interface(len(arguments), keywords)
        self.shows_library_calls = False
        self.extents: dict[str, int] = {}  # the size that each named one has in this call

    @classmethod
    def for_listing(cls) -> "Request":
        """A dummy request, for a pipeline whose passes are listed but never run."""
        return cls(None, (), (), SizeHistory(), Profile())

    def parse(self, graph: FuncGraph) -> bool:
        """Turn the Python function into an untyped graph."""
        self._function, self._source = innermost(self._target, self._arguments)
        graph.take_over(frontend.parse(self._function))
        return True

    def resolve(self, graph: FuncGraph) -> bool:
        """Find where each global and closure variable is read from."""
        return resolve_names(graph, self._function, self._source)

    def specialize(self, graph: FuncGraph) -> bool:
        """Make a typed copy of each function for each signature."""
        loading.load_rules()
        untyped, parsed, facts = self._starting_point(graph)
        self._history.begin_compilation()
        for _ in range(MAX_RESTARTS):
            facts.begin_attempt()
            try:
                typed = self._attempt(untyped, parsed, facts)
            except StartOver:
                facts = facts.anew(facts.may_roll, facts.expanded)
                continue
            except Restart:
                continue
            except Exception as error:
                if facts.is_stale:  # the error may be an artefact of the stale attempt
                    continue
                if not (facts.rolled and isinstance(error, CompileError)):
                    raise
                # retry unrolled: a loop's items may have to be constants
                facts = facts.anew(False, set())
                continue
            if facts.is_open:
                self.interface.boundary.learned = untyped, parsed, facts  # type: ignore[union-attr]
            graph.take_over(typed)
            return True
        cause = "the types of the items of a list never settle"
        raise compile_error(cause, untyped.debug_info.call_path, "a list cannot hold its own kind")

    def _starting_point(self, graph: FuncGraph) -> tuple[FuncGraph, Parsed, Facts]:
        """After a miss, go on from what was learned for the same call."""
        missed = log.last_boundary(self._profile)
        if missed is not None and missed.learned is not None:
            untyped, parsed, facts = missed.learned
            facts.items.clear()  # these may describe guesses
            return untyped, parsed, facts
        untyped, parsed = FuncGraph(), Parsed()
        untyped.take_over(graph)
        parsed.own = _wrapped_by(self._function)
        parsed.functions[self._source] = UserFunction(self._function, self._source, untyped)
        return untyped, parsed, Facts(self._profile, is_open=missed is not None)

    def _attempt(self, untyped: FuncGraph, parsed: Parsed, facts: Facts) -> FuncGraph:
        if "scipy" in sys.modules:  # an attempt may have imported it
            loading.load_scipy_rules()
        self._history.begin_attempt()
        link = TraceSpecialize(untyped.debug_info, 0)
        entry = FuncGraph(GraphDebugInfo(trace_info=link))
        interface = self.interface = Interface(self.interface.count, self.interface.keywords)
        interface.path = untyped.debug_info.call_path
        with ops.Builder(entry):
            inputs = Inputs(
                entry, interface, self._arguments, facts, self._history, parsed.functions
            )
        specializer = current.stage = Interpreter(parsed, inputs, facts, untyped.debug_info)
        specializer.spans = [] if self.shows_library_calls else None
        try:
            with TraceGuard(link), inputs.builder:
                result = outcome(lambda: self._call(specializer, untyped))
                if facts.is_stale or facts.must_repeat:
                    raise Restart
                if specializer.refusals:
                    raise CompileError
                result = returned(specializer, result)
                changes = inputs.containers.changes
                _keep_identities(
                    tuple_of([result, *(change.contents for change in changes)]), facts
                )
                if facts.is_stale:
                    raise Restart
                inputs.containers.note_append_only(entry)
                interface.result = layout_of(result)
                if facts.is_open:
                    interface.boundary, interface.is_portable = expose(specializer, entry), False
                _publish(entry, inputs, interface)
                entry.set_results(leaves(result))
        except (Unsupported, CompileError) as refusal:
            if specializer.refusals:  # a later one may come from the blank results of these
                raise CompileError("\n\n".join(specializer.refusals)) from None
            if isinstance(refusal, CompileError):
                raise
            raise specializer.located(refusal) from None
        finally:
            del current.stage
        given = interface.fetch(self._arguments)
        arrays = [k for k, value in enumerate(given) if isinstance(value, np.ndarray)]
        entry.flags.clear()
        TYPED.set(entry, True)
        OVERLAPPING.set(entry, any_overlap(given, arrays))
        if any(given[k].flags.writeable and repeats_elements(given[k]) for k in arrays):
            REPEATING.set(entry, True)
        if inputs.dense:
            DENSE.set(entry, inputs.dense)
        if cuts := inputs.cuts:
            attributes.CUTS.set(entry, cuts)
        if specializer.spans:
            outline(entry, specializer.spans)
        self.extents = inputs.extents
        if specializer.has_derivatives and (way := self._past_budget()):
            PAST_BUDGET.set(entry, way)
        return entry

    def _past_budget(self) -> str:
        if self._profile.has_long_tapes:
            return attributes.CHECKPOINTS
        is_resumed = isinstance(getattr(self._target, "options", None), Resumable)
        if is_resumed or self.interface.changes is not None:
            return ""
        return attributes.RESTART if self.interface.boundary is None else attributes.REPLAY

    def _call(self, specializer: Interpreter, untyped: FuncGraph) -> Value:
        keywords, read = self.interface.keywords, specializer.inputs.require
        count = self.interface.count - len(keywords)
        declared = untyped.flags["signature"].parameters.values()
        names = dict(enumerate(p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD))
        if isinstance(self._target, Transformed) and self._target.function is None:
            names = {0: "fn"}
        if isinstance(self._target, Transformed):
            specializer.inputs.most_inputs = MAX_TRANSFORMED_INPUTS
        quiet = ErrorsAreQuiet(Fixed(None, "np.errstate"))
        if not quiet.holds():
            raise Unsupported(
                "NumPy is set to act on floating-point errors, and compiled code cannot",
                "call it outside `np.errstate` and `np.seterr`",
            )
        specializer.inputs.guard_ambient(quiet)
        specializer.faults = raising_faults()
        filters = Fixed(None, "the warnings filters")
        specializer.inputs.guard_ambient(FaultsRaise(filters, specializer.faults))
        function = read(Fixed(self._target, "self"))
        args = [read(Argument(k, names.get(k, f"arg{k}"))) for k in range(count)]
        kwargs = {key: read(Argument(count + k, key)) for k, key in enumerate(keywords)}
        return specializer.call(function, args, kwargs)


def _wrapped_by(function: object) -> list[object]:
    chain = [function]
    while (inner := getattr(chain[-1], "__wrapped__", None)) and len(chain) < MAX_WRAPPERS:
        chain.append(inner)
    return chain


def _publish(entry: FuncGraph, inputs: Inputs, interface: Interface) -> None:
    inputs.guard_identities()
    if not (changes := inputs.containers.changes):
        return
    interface.changes = layouts.Changes([change.layout for change in changes])
    published = [leaf for change in changes for leaf in change.leaves]
    if interface.boundary is not None:
        interface.changes = layouts.Journalled(interface.changes)
        published.insert(0, inputs.shared_handle(Fixed(log.UnlessMissed, "log")).node)
    ops.publish(*published)
    entry.order.insert(inputs.prologue_length, entry.order.pop())


def _keep_identities(result: Value, facts: Facts) -> None:
    """Give rows or a cell to any container that may be returned twice, to keep its identity."""
    seen: set[Hashable] = set()
    for record, repeated in _containers(result, facts, repeated=False):
        has_identity = any(isinstance(item, Cell) for item in record.items)
        if not has_identity and (repeated or not seen.isdisjoint(record.sites)):
            if record.form is list or not record.items:
                if record.form in (list, dict):
                    with contextlib.suppress(Widened):
                        facts.restart_as_growing(record.sites)
            elif not is_frozen(record.form) or defining_class(record.form, "__eq__") is object:
                facts.changing.update((site, record.keys[0]) for site in record.sites)
                facts.outdate(record.sites)
        seen |= record.sites


def _containers(value: Value, facts: Facts, repeated: bool) -> Iterator[tuple[Record, bool]]:
    if isinstance(value, Heap):
        yield from _containers(
            facts.item_kind(value.site), facts, repeated or isinstance(value, Growing)
        )
    elif (
        isinstance(value, Record)
        and isinstance(value.handle, Opaque)
        and value.form not in LIBRARY_CLASSES
    ):
        return
    elif isinstance(value, Record | Union):
        if isinstance(value, Record) and value.sites and value.form not in LIBRARY_CLASSES:
            yield value, repeated
        for part in value.items if isinstance(value, Record) else value.options:
            yield from _containers(part, facts, repeated)
