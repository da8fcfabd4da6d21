"""What calling each kind of value means."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

from anfir import ops
from anfir.calling.transforms import PythonPullback, Transformed, callback
from anfir.errors import CompileError, Unsupported
from anfir.ir import (
    FuncGraph,
    GraphDebugInfo,
    NodeDebugInfo,
    Parameter,
    TraceEvaluatorGenGraph,
    TraceGenerateKwArg,
    TraceGenerateVarArg,
    TraceGenMetaFuncGraph,
    TraceGuard,
    TraceInfo,
    TracePartialTransform,
    TraceTransform,
)
from anfir.library.abstract.control import split
from anfir.library.abstract.kinds import ITERATORS, kind_of, leaves
from anfir.library.abstract.registry import DEFINITIONS, check_arguments, stand_in
from anfir.library.abstract.staging import Raises, Trip, Unreachable, known
from anfir.library.abstract.values import (
    ABSENT,
    Body,
    Closure,
    Generator,
    Known,
    Method,
    Opaque,
    Record,
    Union,
    Value,
    a_or_an,
    describe,
    is_foreign,
    is_record,
    lift,
    python_type,
    tuple_of,
)
from anfir.library.attributes import Draw
from anfir.library.emit.primitives import rule_for
from anfir.library.numpy import keywords, randomness
from anfir.library.python import objects
from anfir.library.python.classes import defining_class, real_type
from anfir.library.python.iteration import in_use
from anfir.library.scipy import distributions
from anfir.library.stdlib import partials, reports
from anfir.library.unregistered import call_unregistered
from anfir.ops.attributes import FRAMELESS
from anfir.passes.specialize.binding import bind, defaults_of
from anfir.passes.specialize.fallback import policy
from anfir.passes.specialize.fallback.calls import Fallback
from anfir.passes.specialize.faults import watched_call
from anfir.passes.specialize.frames import Consumer, Frame
from anfir.passes.specialize.function_attributes import access
from anfir.passes.specialize.inputs import UserFunction
from anfir.passes.specialize.instances import call_instance
from anfir.passes.specialize.outlining import Span, span_of
from anfir.passes.specialize.state import Keywords, require_room
from anfir.passes.specialize.transforms import Pullback, call_pullback, call_transformed

MAX_INLINED_DEPTH = 16


_GATHERING: dict[object, type[TraceInfo]] = {
    inspect.Parameter.VAR_POSITIONAL: TraceGenerateVarArg,
    inspect.Parameter.VAR_KEYWORD: TraceGenerateKwArg,
}


def _derived(reason: type[TraceInfo]) -> TraceGuard:
    """Adds a link to the provenance that new nodes get now."""
    return TraceGuard(reason(NodeDebugInfo()))


@functools.cache
def _parameters(function: FunctionType) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _default_of(function: FunctionType, name: str) -> Value:
    return lift(_parameters(function)[name].default)


class Interpreter(Fallback):
    spans: list[Span] | None = None  # of the user's library calls, if they are to be outlined

    def is_function(self, value: Value) -> bool:
        if isinstance(value, Known):
            return isinstance(value.value, UserFunction | FunctionType)
        return isinstance(value, Record) and value.form in (Closure, Transformed)

    def is_library_closure(self, value: Value) -> bool:
        return (
            isinstance(value, Record)
            and value.form is Closure
            and not value.detail_as(Body).is_user
        )

    def call(
        self, function: Value, args: Sequence[Value], kwargs: Keywords, inline: bool = False
    ) -> Value:
        if any(value is ABSENT for value in (function, *args, *kwargs.values())):
            raise Unreachable
        require_room(ops.current_builder().nodes_made)
        if isinstance(function, Known) and isinstance(function.value, UserFunction):
            return self._call_user(function.value, args, kwargs, inline)
        if isinstance(function, Record) and function.form is Method:
            return self.call(function.items[0], [function.items[1], *args], kwargs, inline)
        if is_foreign(function):
            return self.call_held(function, args, kwargs)
        if isinstance(function, Known) and (result := access(self, function.value, args)):
            return result
        if isinstance(function, Known) and (result := policy.on_held(self, function, args, kwargs)):
            return result
        self.is_result_dropped = False
        if (method := objects.special_method(function, "__call__")) is not None:
            return self.call(method, args, kwargs)
        if isinstance(function, Known):
            build = functools.partial(self._call_object, function.value)
            is_noted = self.spans is not None and self._is_users_call(function)
            start = len(ops.current_builder().graph.order)
            if self.faults is None or self.is_in_routine:
                result = build(args, kwargs)
            else:
                result = watched_call(self, function.value, args, kwargs, build)
            if is_noted and (span := span_of(function.value, args, kwargs, result, start)):
                assert self.spans is not None
                self.spans.append(span)
            return result
        if isinstance(function, Union):
            return split(function, lambda one: self.call(one, args, kwargs))
        if isinstance(function, Record) and function.form in _CALLABLE_FORMS:
            return _CALLABLE_FORMS[function.form](self, function, args, kwargs)
        if isinstance(function, Record) and function.form is staticmethod:
            return self.call(function.items[0], args, kwargs, inline)
        if isinstance(function, Opaque) or defining_class(real_type(function), "__call__"):
            raise Unsupported(f"calling {a_or_an(describe(function))} is not supported")
        raise Raises(TypeError(f"'{describe(function)}' object is not callable"))

    def _is_users_call(self, function: Known) -> bool:
        callee = self.callee
        is_method = isinstance(callee, Record) and callee.form is Method
        return function == (callee.items[0] if isinstance(callee, Record) and is_method else callee)

    def _call_object(self, target: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
        if isinstance(target, Consumer):
            return target.trip(*args)
        if isinstance(target, PythonPullback):
            like = self.fixed(target.example)
            return self.call(Known(callback), [Known(target), *args], {**kwargs, "like": like})
        if not callable(target):
            raise Raises(TypeError(f"'{type(target).__name__}' object is not callable"))
        if not isinstance(target, Hashable):  # it can change, and no table can list it
            raise Unsupported(f"calling {a_or_an(type(target).__name__)} is not supported")
        if distributions.is_family(target):
            return distributions.freeze(target, args, kwargs)
        if (given := distributions.as_call_of_method(target, args)) is not None:
            return self._call_object(distributions.call_method, given, kwargs)
        if reports.is_report(target):
            return reports.report(target, args, kwargs)
        name, target = getattr(target, "__name__", type(target).__name__), stand_in(target)
        if (result := keywords.call_with_keywords(target, args, kwargs)) is not None:
            return result
        if found := rule_for(target):
            return found(name, args, kwargs)
        if target in DEFINITIONS:
            function = DEFINITIONS[target]
            check_arguments(function, name, args, kwargs)
            graph = self.parsed.library_graph(function)
            bound = bind(graph, args, kwargs, functools.partial(_default_of, function))
            with _derived(TraceGenMetaFuncGraph):
                return self._enter(graph, [], bound, is_user=False)
        if policy.is_parsed_anyway(self, target, args):
            return self.call(self.inputs.function_at(target), args, kwargs)
        return call_unregistered(target, name, args, kwargs, self.callee != Known(target))

    def _call_user(
        self, user: UserFunction, args: Sequence[Value], kwargs: Keywords, inline: bool
    ) -> Value:
        self.is_result_dropped = False
        graph, bound = self._bind_user(user, args, kwargs)
        return self._enter(graph, [], bound, True, inline, len(args) == len(bound))

    def _bind_user(
        self, user: UserFunction, args: Sequence[Value], kwargs: Keywords
    ) -> tuple[FuncGraph, list[Value]]:
        try:
            graph = self.parsed.user_graph(user)
        except CompileError as error:
            callers = (f"\n  called from {at.function}, {at}" for at in self.path if self.node)
            head, hint, advice = str(error).partition("\nhint: ")
            raise CompileError("".join([head, *callers, hint, advice])) from None
        defaults = functools.cache(lambda: self.inputs.defaults(user))

        def default(name: str) -> Value | None:
            source = defaults().get(name)
            return self.from_source(self.inputs.require(source, name), source) if source else None

        return graph, bind(graph, args, kwargs, default)

    def _call_closure(self, closure: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        graph, bound = self._bind_closure(closure, args, kwargs)
        captured, is_user = (
            closure.items[: len(self.parsed.free[graph])],
            closure.detail_as(Body).is_user,
        )
        return self._enter(graph, captured, bound, is_user, is_direct=len(args) == len(bound))

    def _bind_closure(
        self, closure: Record, args: Sequence[Value], kwargs: Keywords
    ) -> tuple[FuncGraph, list[Value]]:
        graph = closure.detail_as(Body).graph
        defaults = defaults_of(closure, len(self.parsed.free[graph]))
        return graph, bind(graph, args, kwargs, defaults.get)

    def by_position(
        self, function: Value, args: Sequence[Value], kwargs: Keywords
    ) -> tuple[Sequence[Value], Keywords]:
        user = function.value if isinstance(function, Known) else None
        if isinstance(function, Record) and function.form is Closure:
            graph, bound = self._bind_closure(function, args, kwargs)
        elif isinstance(user, UserFunction) and (kwargs or user.function.__defaults__):
            graph, bound = self._bind_user(user, args, kwargs)
        else:
            return args, kwargs
        parameters = graph.flags["signature"].parameters.values()
        is_plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
        return (bound, {}) if is_plain else (args, kwargs)

    def _enter(
        self,
        graph: FuncGraph,
        captured: Sequence[Value],
        bound: list[Value],
        is_user: bool,
        inline: bool = False,
        is_direct: bool = True,
    ) -> Value:
        if "generator" in graph.flags:
            result: Value = Record(Generator, (*captured, *in_use(*bound)), Body(graph, is_user))
        # An iterator has no run-time form to pass, so a callee that takes one is inlined.
        elif inline or not is_user or any(is_record(value, *ITERATORS) for value in bound):
            result = self._run_here(graph, [*captured, *bound], is_user)
        else:
            result = self._call_graph(graph, captured, bound, is_direct)
        if is_user:
            _require_done_with(bound, result)
        return result

    def _run_here(self, graph: FuncGraph, given: Sequence[Value], is_user: bool) -> Value:
        if self._inlined.count(graph) == MAX_INLINED_DEPTH:
            raise Unsupported(
                "recursion through a generator, an iterator or `__init__` is not supported"
            )
        free = self.parsed.free[graph]
        values, caller = dict(zip(free, given, strict=False)), self.origin if self.node else None
        frame = Frame(self, values, is_user, caller, "generator" in graph.flags)
        self._inlined.append(graph)
        try:
            with self.within(
                self.callee_context(self.instance_number) if is_user else self.context
            ):
                return frame.run(graph, given[len(free) :])
        finally:
            self._inlined.pop()

    def run_generator(self, generator: Record, trip: Trip, state: Value) -> Value:
        body, is_in_routine = generator.detail_as(Body), self.is_in_routine

        def consume(item: Value, state: Value) -> Value:
            with self.in_routine(is_in_routine):
                return trip(item, state)

        arguments = [*generator.items, Known(Consumer(consume)), state]
        return self._run_here(body.graph, arguments, body.is_user)

    def _call_graph(
        self, graph: FuncGraph, captured: Sequence[Value], bound: list[Value], is_direct: bool
    ) -> Value:
        """Call the graph's typed instance. `is_direct`: every parameter was given by position."""
        kinds = (parameter.kind for parameter in graph.flags["signature"].parameters.values())
        gathering = dict(zip(graph.parameters, map(_GATHERING.get, kinds), strict=True))

        def body(arguments: Record) -> Value:
            variables = [*self.parsed.free[graph], *graph.parameters]
            values = dict(zip(variables, arguments.items, strict=True))
            for variable, value in values.items():
                for leaf in leaves(value):
                    assert isinstance(leaf, Parameter)
                    if trace := isinstance(variable, Parameter) and gathering.get(variable):
                        leaf.debug_info = NodeDebugInfo(trace_info=trace(variable.debug_info))
                    elif variable not in gathering:
                        link = TraceTransform(variable.debug_info, "lift")
                        leaf.debug_info = NodeDebugInfo(trace_info=link)
                    leaf.debug_info.name = variable.debug_info.label
            with self.within(self.callee_context(self.instances.number)):
                return Frame(self, values, True).run(graph, arguments.items[len(captured) :])

        arguments, origin = tuple_of([*captured, *bound]), graph.debug_info
        if not is_direct:
            origin = GraphDebugInfo(trace_info=TraceEvaluatorGenGraph(origin))
        if any(map(self.is_function, bound)):  # a function argument is specialised away
            origin = GraphDebugInfo(trace_info=TraceTransform(origin, "sp"))
        # A function may compile differently under a derivative, so that context is part of the key.
        key, stops = (graph, self._circumstances), self.stops
        instance = self.instances.get(key, kind_of(arguments), body, origin)
        instance.may_stop |= self.stops != stops
        self.stops += instance.may_stop
        return call_instance(instance, arguments, FRAMELESS.on(self.node is None))

    @property
    def _circumstances(self) -> Hashable:
        transformed = self.derivative_order, self.transforms > 0, self.redirections, self.open_rules
        modes = self.serves_derivative, self.is_tentative, self.is_in_scipys_source
        return *transformed, self.faults, *modes

    def _call_draw(self, method: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        source, name = method.items
        return randomness.draw(
            python_type(source), str(known(name, "a name")), source, args, kwargs
        )

    def _call_partial(self, partial: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        function, leading, named = partial.items
        assert isinstance(leading, Record) and isinstance(named, Record)
        with _derived(TracePartialTransform):
            return self.call(
                function, partials.positional(leading.items, args), {**named.by_name, **kwargs}
            )


def _require_done_with(arguments: Sequence[Value], result: Value) -> None:
    """Refuse if a user's function may keep a closure or generator that captured by value.

    The parser allows such a capture when the callee has the name of a built-in that keeps nothing.
    """
    gathered = (x for whole in arguments if isinstance(whole, Record) for x in whole.items)
    for given in (*arguments, *gathered):
        if not (isinstance(given, Record) and given.form in (Closure, Generator)):
            continue
        may_be_kept = given.form is Closure or is_record(result, *ITERATORS)
        if may_be_kept and "lent" in given.detail_as(Body).graph.flags:
            raise Unsupported(
                "this call may keep a lambda or a generator whose variables change afterwards",
                "assign it to a name first",
            )


_CALLABLE_FORMS: dict[type, Callable[..., Value]] = {
    Closure: Interpreter._call_closure,
    Draw: Interpreter._call_draw,
    functools.partial: Interpreter._call_partial,
    Transformed: call_transformed,
    Pullback: call_pullback,
}
