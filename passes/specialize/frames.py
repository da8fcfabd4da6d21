"""Interprets a parsed graph on abstract values, and emits the equivalent typed nodes."""

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.blame import NOT_FAULTS, fault
from anfir.calling.replay.sites import HANDLING
from anfir.calling.sources import Attribute, Entry
from anfir.errors import CompileError, Unsupported
from anfir.frontend import syntax
from anfir.frontend.syntax import Missing
from anfir.ir import (
    CNode,
    DebugInfo,
    FuncGraph,
    GraphDebugInfo,
    Node,
    NodeDebugInfo,
    Parameter,
    TraceCopy,
    TraceForceWhileCond,
    TraceGuard,
    TraceSpecialize,
    ValueNode,
    make_tuple,
    tuple_getitem,
)
from anfir.library.abstract import control
from anfir.library.abstract.kinds import ITERATORS, keep, kind_of, number_node
from anfir.library.abstract.layouts import Internal
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import (
    Raises,
    Restart,
    Trip,
    Unreachable,
    Widened,
    call,
    known,
    require,
)
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Body,
    Cell,
    Closure,
    Held,
    Known,
    Opaque,
    Record,
    Union,
    Value,
    dict_of,
    is_foreign,
    is_record,
    lift,
    tuple_of,
)
from anfir.library.attributes import match_argument
from anfir.library.emit import fields, flat, lists
from anfir.library.numpy.reshaping import with_shape
from anfir.library.python import dicts, sequences, text
from anfir.passes.exceptions import only_raises_again
from anfir.passes.resolve import captured
from anfir.passes.signals import may_come_from_signal
from anfir.passes.specialize import imports, raising, temporaries
from anfir.passes.specialize.fallback import policy, protocols
from anfir.passes.specialize.fallback.operations import await_result
from anfir.passes.specialize.function_attributes import namespace_for
from anfir.passes.specialize.loops import Loops, parts_of
from anfir.passes.specialize.stale import refreshed
from anfir.passes.specialize.state import Specializer

_CONVERSIONS = {"r": repr, "s": str, "a": ascii}
_UNBOUND = Known(Missing.UNBOUND)
_COMPOUND = (syntax.if_, syntax.while_, syntax.for_, syntax.try_)
_RAISING = (syntax.raise_, syntax.with_cause, syntax.with_context)


@attrs.frozen(eq=False)
class Consumer(Internal):
    """The body of the loop that a generator feeds."""

    trip: Trip


def _variable(source: Known) -> Entry | Attribute:
    assert isinstance(source.value, Entry | Attribute)
    return source.value


def _is_bound(value: Value) -> bool:
    options = value.options if isinstance(value, Union) else [value]
    return not any(x in (_UNBOUND, ABSENT) or isinstance(x, Cell) for x in options)


def _is_iterator(value: Value) -> bool:
    return is_record(value, *ITERATORS)


class Frame(Loops):
    """One activation of a function. Its branches and loops share its values."""

    def __init__(
        self,
        specializer: Specializer,
        values: dict[Node, Value],
        is_user: bool,
        caller: DebugInfo | None = None,
        is_generator: bool = False,
    ) -> None:
        """`caller` is the call in whose place a user's function runs, if it is inlined here."""
        self._caller = caller
        super().__init__(specializer, is_user)
        self.values = values
        self._temporaries: set[Node] = set()
        self._is_unshared: dict[Node, bool] = {}  # of the objects whose `.shape` is assigned
        self._leaves_generator = is_generator  # in a generator, and outside any `try`
        self._earlier_stops = specializer.stops
        self._handling: Value | None = None  # the exception, in an `except` block
        self._is_in_branch = False  # in code that a run may not reach
        self._refusal: CompileError | None = None  # the last one that could not wait
        self._caught: list[type[BaseException]] = []  # what the current `except` clauses name

    def run(self, graph: FuncGraph, arguments: Sequence[Value] = ()) -> Value:
        self.values.update(zip(graph.parameters, arguments, strict=True))
        for parameter, argument in zip(graph.parameters, arguments, strict=True):
            if self.is_user:
                self._check_uses(parameter, argument)
        self.specializer.steps += len(graph.order)
        for node in graph.order:
            self.values[node] = self._traced(node) if self.is_user else self._step(node)
        return self.value(graph.output)

    def _check_uses(self, node: Node, value: Value) -> None:
        is_used_once = self.specializer.parsed.is_used_once
        if _is_iterator(value) and not is_used_once(node):
            keep(value)
        if isinstance(value, Record) and value.form is np.flatiter:
            flat.note_use(value, is_used_once(node), is_argument=not isinstance(node, CNode))

    def value(self, node: Node) -> Value:
        if node.func_graph is not None:
            facts = self.specializer.facts
            return refreshed(self.values[node], facts) if facts.outdated else self.values[node]
        if isinstance(node.value, np.ndarray):  # only a recorded trace has array constants
            return self.specializer.fixed(node.value)
        return ABSENT if node.value is Missing.ABSENT else lift(node.value)

    def _traced(self, node: CNode) -> Value:
        """Evaluate a node of the user's code, and attribute new nodes and errors to its location.

        Library code skips this, so that its nodes and errors lead to the user's call.
        """
        specializer = self.specializer
        outer, specializer.node = specializer.node, node
        origin = node.debug_info
        if self._caller is not None:
            origin = NodeDebugInfo(trace_info=TraceCopy(origin, self._caller))
        outer_origin, specializer.origin = specializer.origin, origin
        was_in_routine, specializer.is_in_routine = specializer.is_in_routine, False
        graph, kept = ops.current_builder().graph, specializer.kept_sites
        start = len(graph.order)
        try:
            with TraceGuard(TraceSpecialize(origin, specializer.instance_number)):
                try:
                    value = specializer.born(node, self._deferring_step(node))
                    if raising.runs_python_when_made(value) and _is_kept(node):
                        value = raising.made_now(value)
                except Raises as failure:
                    control.emit_raise(failure.error)
                    raise Unreachable from None
            self._check_uses(node, value)
            if temporaries.is_made_by(node, value, graph.order[start:]):
                self._temporaries.add(node)
            if specializer.parsed.reshaped:
                self._note_sharing(node, value, graph.order[start:])
            # An exception kept in one trip of a loop is still alive during the next.
            if node.prim in (syntax.while_, syntax.for_):
                kept = specializer.kept_sites
            if kept:
                raising.require_unchanged(graph.order[start:], self._rows_made_at(kept))
            return value
        except Unsupported as refusal:
            raise specializer.located(refusal) from None
        except (*NOT_FAULTS, Raises, Restart, Unreachable):
            raise
        except Exception as error:
            raise fault("compiling this line", error, specializer.path) from error
        finally:
            specializer.node, specializer.origin = outer, outer_origin
            specializer.is_in_routine = was_in_routine

    def _deferring_step(self, node: CNode) -> Value:
        try:
            return self._widening_step(node)
        except (Unsupported, CompileError) as refusal:
            if not (self._is_in_branch or self.specializer.is_cut) or refusal is self._refusal:
                raise
            is_located = isinstance(refusal, CompileError)
            self._refusal = refusal if is_located else self.specializer.located(refusal)  # type: ignore[assignment, arg-type]
        assert self._refusal is not None
        self.specializer.deferred(self._refusal)

    @contextlib.contextmanager
    def _branching(self, is_open: bool) -> Iterator[None]:
        outer = self._is_in_branch
        self._is_in_branch |= is_open
        self.specializer.open_branches += is_open and self.is_user
        try:
            yield
        finally:
            self.specializer.open_branches -= is_open and self.is_user
            self._is_in_branch = outer

    def _widening_step(self, node: CNode) -> Value:
        """Evaluate a node, and retry for as long as that widens a container to rows or a cell."""
        facts, known = self.specializer.facts, None
        while True:
            try:
                return self._step(node)
            except Widened:
                if known == (known := len(facts.growing) + len(facts.changing)):
                    raise Restart from None

    def _step(self, node: CNode) -> Value:
        """In a generator, a step that may raise StopIteration gets a handler that replaces it."""
        if not self._leaves_generator or node.prim in _COMPOUND or self._is_yield(node):
            return self._evaluate(node)
        specializer = self.specializer
        if node in specializer.parsed.stopping:
            graphs = FuncGraph(GraphDebugInfo()), FuncGraph(GraphDebugInfo())
            return raising.guarded(
                graphs,
                lambda: self._evaluate(node),
                lambda error: raising.leave_generator(error, self.is_user),
            )
        stops = specializer.stops
        try:
            with specializer.in_generator(True):
                value = self._evaluate(node)
            if specializer.stops == stops:
                return value
        except Unreachable:
            if specializer.stops == stops:
                raise
        specializer.parsed.stopping.add(node)
        raise Restart

    def _is_yield(self, node: CNode) -> bool:
        return self._is_yield_to(self.values.get(node.inputs[0]))

    @staticmethod
    def _is_yield_to(callee: Value | None) -> bool:
        return isinstance(callee, Known) and isinstance(callee.value, Consumer)

    def _evaluate(self, node: CNode) -> Value:
        if node.prim is None:
            function, *args = map(self.value, node.inputs)
            if isinstance(node.debug_info.trace_info, TraceForceWhileCond) and self.is_user:
                self.specializer.poll(args[0])
            if not self._temporaries.isdisjoint(node.operands):
                args = temporaries.marked(function, args, node.operands, self._temporaries)
            return self._call(node.inputs[0], function, args, {})
        return _OPERATORS[node.prim](self, node, *map(self.value, node.operands))

    def _call(
        self, callee: Node, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        if self.is_user and not self._is_yield_to(function):
            self.specializer.mentioned = self._mentioned(self.specializer.node)
            return self.specializer.user_call(function, args, kwargs, self.value)
        if isinstance(callee, Parameter) and not self._is_yield_to(function):
            return self.specializer.user_call(function, args, kwargs, None)
        return self.specializer.call(function, args, kwargs)

    def _mentioned(self, call: CNode | None) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for operand in call.operands if call else ():
            if isinstance(operand, CNode) and operand.prim is syntax.mentions:
                _, names, *nodes = operand.operands
                found |= zip(names.value, map(self.value, nodes), strict=True)
        found |= {HANDLING: self._handling} if self._handling else {}
        return {name: value for name, value in found.items() if _is_bound(value)}

    def _make_tuple(self, node: CNode, *items: Value) -> Value:
        for iterator in filter(_is_iterator, items if self.is_user else ()):
            keep(iterator)
        return tuple_of(items)

    def _make_list(self, node: CNode, *items: Value) -> Value:
        return lists.make_list(parts_of(self._make_tuple(node, *items)), node)

    def _item(self, node: CNode, whole: Value, position: Known) -> Value:
        return parts_of(whole)[position.as_a(int)]

    def _unpack(self, node: CNode, iterable: Value, count: Known, star: Known) -> Value:
        if iterable is ABSENT:
            raise Unreachable
        starred = None if star == NONE else star.as_a(int)

        def unpack(one: Sequence[Value]) -> Value:
            if isinstance(one[0], Held) and one[0].is_guess:  # nearly always a tuple
                await_result(self.specializer)
            return sequences.unpack(one[0], count.as_a(int), starred)

        return without_unions([iterable], unpack)

    def _captured(self, node: CNode, name: Known, *sources: Known) -> Value:
        def undefined() -> Value:
            raise Raises(NameError(f"name '{name.value}' is not defined"))

        for source in sources:
            if variable := self.specializer.live_variable(_variable(source)):
                error = NameError(f"name '{name.value}' is not defined")
                return self.specializer.read_live(variable, error)
            if (
                value := self.specializer.read(_variable(source), name.as_a(str), self.is_user)
            ) is not None:
                return fields.read_cell(value, undefined) if isinstance(value, Cell) else value
        return undefined()

    def _rebind(self, node: CNode, source: Known, value: Value) -> Value:
        return self.specializer.rebind(_variable(source), node.debug_info.name, value)

    def _bound(self, node: CNode, value: Value, name: Known, error: Known) -> Value:
        if value == _UNBOUND:
            raise Raises(error.as_a(type)(_unbound_message(name.as_a(str))))
        if isinstance(value, Union) and _UNBOUND in value.options:
            return control.split(value, lambda one: self._bound(node, one, name, error))
        return value

    def _call_with(self, node: CNode, function: Value, passing: Value, *given: Value) -> Value:
        passed = [
            (how, self._spreadable(value, f"**{k}") if how in ("*", "**") else value)
            for k, (how, value) in enumerate(zip(node.operands[1].value, given, strict=True))
        ]
        if self.is_user and not all(_can_spread(*pair) for pair in passed):
            groups = (x if how else tuple_of([x]) for how, x in passed if how in (None, "*"))
            named = (
                x if how == "**" else dict_of({how: x})
                for how, x in passed
                if how not in (None, "*")
            )
            if not self.specializer.facts.profile.is_strict:
                return policy.spread_call(
                    self.specializer, function, *map(tuple_of, (groups, named))
                )
        args: list[Value] = []
        kwargs: dict[str, Value] = {}
        for how, value in passed:
            if how == "*" and isinstance(value, Union):
                raise Unsupported("`*` on a sequence whose length depends on the data")
            if how in (None, "*"):
                args += parts_of(value) if how else [value]
                continue
            for key, item in _keywords(value).items() if how == "**" else [(how, value)]:
                if key in kwargs:
                    raise Raises(TypeError(f"got multiple values for keyword argument '{key}'"))
                kwargs[key] = item
        return self._call(node.operands[0], function, args, kwargs)

    def _spreadable(self, value: Value, label: str) -> Value:
        """A live dict is read once, so that the callee can still be compiled."""
        try:
            return protocols.spelled_out(self.specializer, value, False, label)
        except Unsupported:
            return value

    def _note_sharing(self, node: CNode, value: Value, made: Sequence[CNode]) -> None:
        """For the objects whose `.shape` is assigned."""
        if node in self.specializer.parsed.reshaped:
            whole = node.operands[0] if node.prim is tuple_getitem else node
            is_row = (
                isinstance(whole, CNode)
                and whole.prim is syntax.unpack
                and isinstance(self.values.get(whole.operands[0]), Array)
            )
            self._is_unshared[node] = (
                is_row and isinstance(value, Array)
            ) or temporaries.is_unshared(value, made)
        callee = node.inputs[0]
        if isinstance(callee, ValueNode) and callee.value is operator.getitem:
            container, key = node.operands
            if key in self._is_unshared and not isinstance(self.values.get(container), Array):
                self._is_unshared[key] = False

    def _set_shape(self, node: CNode, owner: Value, shape: Value) -> Value:
        if self._is_unshared.get(node.operands[0]):
            return call(with_shape, owner, shape)
        call(setattr, owner, "shape", shape)
        return owner

    def _make_dict(self, node: CNode) -> Value:
        return dicts.make_dict({}, node)

    def _make_text(self, node: CNode, *parts: Value) -> Value:
        return text.concatenate(parts)

    def _format(self, node: CNode, value: Value, conversion: Known, specification: Value) -> Value:
        shown = call(_CONVERSIONS[conversion.as_a(str)], value) if conversion.value else value
        return call(format, shown, specification)

    def _closure(self, node: CNode, graph: Known, *defaults: Value) -> Value:
        free = self.specializer.parsed.free[graph.as_a(FuncGraph)]
        items = (*(self.values[variable] for variable in free), *defaults)
        items += (*namespace_for(self.specializer, node, graph.as_a(FuncGraph)),)
        return Record(Closure, items, Body(graph.as_a(FuncGraph), self.is_user))

    def _make_cell(self, node: CNode) -> Value:
        return fields.new_cell((self.specializer.site, node))

    def _cell_set(self, node: CNode, cell: Cell | Held, value: Value) -> Value:
        if isinstance(cell, Held):
            return protocols.write_slot(self.specializer, cell, "cell_contents", value)
        return fields.write_cell(cell, value)

    def _cell_get(self, node: CNode, cell: Cell | Held, name: Known, error: Known) -> Value:
        if isinstance(cell, Held):
            unbound = error.as_a(type)(_unbound_message(name.as_a(str)))
            return protocols.read_slot(self.specializer, cell, "cell_contents", unbound)
        require(fields.is_set(cell), error.as_a(type), _unbound_message(name.as_a(str)))
        return lists.read(cell, ops.constant(0))

    def _try(self, node: CNode, body: Known, handler: Known) -> Value:
        graphs = [FuncGraph(self._info(graph.as_a(FuncGraph))) for graph in (body, handler)]

        def attempt() -> Value:
            outer, self._leaves_generator = self._leaves_generator, False
            try:
                with self.specializer.in_generator(False):
                    return self.run(body.as_a(FuncGraph))
            finally:
                self._leaves_generator = outer

        caught: list[type[BaseException]] = []

        def handle(error: Opaque) -> Value:
            outer, self._caught = self._caught, caught
            earlier, self._handling = self._handling, error
            try:
                value = control.outcome(lambda: self.run(handler.as_a(FuncGraph), [error]))
            finally:
                self._handling = earlier
            self._caught = outer
            is_cleanup = all(
                x.prim is not syntax.is_caught_by for x in handler.as_a(FuncGraph).order
            )
            if is_cleanup and not only_raises_again(graphs[1]):
                caught.append(BaseException)
            self.specializer.inputs.handled.update(caught)
            if sites := self.specializer.raised_sites:
                raising.require_current_copies(graphs[1], self._rows_made_at(sites))
                if raising.escapes(graphs[1], error.node, value):
                    self.specializer.kept_sites |= sites
            return value

        return raising.guarded(graphs, attempt, handle, lambda: self._note_handler(caught))

    def _note_handler(self, caught: Sequence[type[BaseException]]) -> bool:
        """Gives whether its `try` hears signals."""
        facts, hears = self.specializer.facts, self.is_user and may_come_from_signal(caught)
        if caught and not facts.has_handlers:  # see `Snapshot.run`
            facts.has_handlers, facts.is_stale = True, facts.is_stale or bool(facts.copied_back)
        if hears and not facts.hears_signals:  # the loops so far lack their signal points
            facts.hears_signals = facts.is_stale = True
        return hears

    def _context_method(self, node: CNode, manager: Value, name: Known) -> Value:
        def method(one: Sequence[Value]) -> Value:
            if is_foreign(one[0]):
                return protocols.special_method(self.specializer, one[0], name.as_a(str))
            return raising.context_method(one[0], name.as_a(str))

        return without_unions([manager], method)

    def _rows_made_at(self, sites: Set[Hashable]) -> set[Node]:
        heaps = (heap for x in self.values.values() for heap in raising.heaps_in(x))
        return {heap.node for heap in heaps if heap.site in sites}

    def _is_caught_by(self, node: CNode, error: Value, classes: Value) -> Value:
        kinds = raising.caught_classes(classes)
        self._caught += kinds
        return raising.is_caught_by(error, kinds)

    def _raising(self, node: CNode, error: Value, *earlier: Value) -> Value:
        specializer = self.specializer
        may_be_caught_stop = isinstance(error, Opaque) and specializer.stops != self._earlier_stops
        if may_be_caught_stop or raising.names_stop_iteration(error):
            specializer.stops += 1
        kind_of(error)  # freezes the drafts in the error, so that a later change is seen
        specializer.raised_sites.update(heap.site for heap in raising.heaps_in(error))
        if node.prim is syntax.raise_:
            return raising.raise_value(error)
        chain = raising.with_cause if node.prim is syntax.with_cause else raising.with_context
        return chain(error, *earlier)

    def _if(self, node: CNode, test: Value, if_true: Known, if_false: Known) -> Value:
        a, b = if_true.as_a(FuncGraph), if_false.as_a(FuncGraph)
        infos = self._info(a), self._info(b)
        with self._branching(not isinstance(test, Known)):
            return control.branch(
                number_node(test), lambda: self.run(a), lambda: self.run(b), infos
            )


def _is_kept(node: CNode) -> bool:
    """Whether the node is a call whose result is kept, and not just passed to `raise`."""
    assert node.func_graph is not None
    raised = (x.operands[0] for x in node.func_graph.order if x.prim in _RAISING)
    is_call = node.prim in (None, syntax.call_with)
    return is_call and (bool(node.debug_info.name) or node not in raised)


def _unbound_message(name: str) -> str:
    return f"cannot access variable '{name}' where it is not associated with a value"


def _can_spread(how: str | None, value: Value) -> bool:
    """Whether the arguments that an operand of a call stands for are known now."""
    if how == "**" and isinstance(value, Record) and value.form is dict:
        return not dicts.may_change_size(value)
    return how not in ("*", "**") or value is ABSENT or (how == "*" and isinstance(value, Record))


def _keywords(value: Value) -> Mapping[str, Value]:
    keys = dicts.keys_of(value) if isinstance(value, Record) and value.form is dict else NONE
    if not is_record(keys, tuple):
        raise Unsupported("`**` needs a dict whose keys are known at compile time")
    if not all(isinstance(key, Known) and type(key.value) is str for key in parts_of(keys)):
        raise Raises(TypeError("keywords must be strings"))
    return {str(known(key, "a key")): call(operator.getitem, value, key) for key in parts_of(keys)}


_OPERATORS: dict[Any, Callable[..., Value]] = {
    make_tuple: Frame._make_tuple,
    tuple_getitem: Frame._item,
    captured: Frame._captured,
    syntax.bound: Frame._bound,
    syntax.call_with: Frame._call_with,
    syntax.make_list: Frame._make_list,
    syntax.unpack: Frame._unpack,
    syntax.mentions: lambda frame, node, text, *variables: text,
    syntax.make_text: Frame._make_text,
    syntax.format_value: Frame._format,
    syntax.closure: Frame._closure,
    syntax.make_cell: Frame._make_cell,
    syntax.cell_get: Frame._cell_get,
    syntax.cell_set: Frame._cell_set,
    syntax.rebind: Frame._rebind,
    syntax.set_shape: Frame._set_shape,
    syntax.make_dict: Frame._make_dict,
    syntax.merge_dict: lambda frame, node, target, other: call(dicts.merge_mapping, target, other),
    syntax.match_argument: lambda frame, node, subject, cls, k: match_argument(
        subject, cls.value, k.value
    ),
    syntax.is_caught_by: Frame._is_caught_by,
    syntax.context_method: Frame._context_method,
    syntax.import_from: lambda frame, node, module, name: imports.import_from(
        frame.specializer, module, name.as_a(str)
    ),
    syntax.try_: Frame._try,
    **dict.fromkeys(_RAISING, Frame._raising),
    syntax.if_: Frame._if,
    syntax.while_: Frame._while,
    syntax.for_: Frame._for,
}
