"""What calling each kind of value means."""

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

from anfir.errors import CompileError, Unsupported, compile_error
from anfir.ir import CNode, DebugInfo, FuncGraph, Location, Parameter
from anfir.library.control import split
from anfir.library.kinds import kind_of, leaves
from anfir.library.primitives import rule_for
from anfir.library.registry import DEFINITIONS, check_arguments, rule
from anfir.library.staging import Facts, Raises, Unreachable
from anfir.library.transforms import Gradient
from anfir.library.values import (
    ABSENT,
    Known,
    Method,
    Record,
    Union,
    Value,
    describe,
    lift,
    tuple_of,
)
from anfir.passes.guards import UNDEFINED, Entry, Fixed, Source
from anfir.passes.specialize.frames import Closure, Frame
from anfir.passes.specialize.gradients import call_gradient
from anfir.passes.specialize.inputs import Inputs, UserFunction
from anfir.passes.specialize.instances import Instances, call_instance
from anfir.passes.specialize.parsed import Parsed

Keywords = Mapping[str, Value]
_CONSTANT_MODULES = ("math", "numpy")  # their floats, such as pi, are built in


class Specializer:
    """The state of one attempt at specialising a program. The library sees it as its `Stage`."""

    def __init__(self, parsed: Parsed, inputs: Inputs, facts: Facts, origin: DebugInfo) -> None:
        self.parsed, self.inputs, self.facts, self.origin = parsed, inputs, facts, origin
        self.instances = Instances()
        self.node: CNode | None = None  # of the user's code, being evaluated
        self.callers: list[CNode] = []
        self.instance_number: object = 0

    @property
    def site(self) -> Hashable:
        return self.node, *dict.fromkeys(self.callers)

    @property
    def path(self) -> list[Location]:
        nodes = [self.node, *reversed(self.callers)] if self.node else []
        infos: list[DebugInfo] = [node.debug_info for node in nodes]
        return list(filter(None, (info.source_location for info in infos or [self.origin])))

    def located(self, refusal: Unsupported) -> CompileError:
        return compile_error(refusal.cause, self.path, refusal.hint)

    def read(self, source: Source, name: str, guarded: bool) -> Value | None:
        if guarded:
            return self.inputs.read(source, name)
        found = source.fetch(())
        return None if found is UNDEFINED else lift(found)

    def module_attribute(self, module: ModuleType, name: str) -> Value:
        exists = hasattr(module, name)  # this also loads a lazy submodule
        if exists and name not in vars(module):
            raise Unsupported(f"`{module.__name__}.{name}` is computed on each access")
        source = Entry(Fixed(vars(module), module.__name__), name)
        value = self.inputs.read(source, name, module.__name__ in _CONSTANT_MODULES)
        if value is None:
            raise Raises(AttributeError(f"module '{module.__name__}' has no attribute '{name}'"))
        return value

    def call(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        if any(value is ABSENT for value in (function, *args, *kwargs.values())):
            raise Unreachable
        if isinstance(function, Known):
            return self._call_object(function.value, args, kwargs)
        if isinstance(function, Union):
            return split(function, lambda one: self.call(one, args, kwargs))
        if isinstance(function, Record) and function.form in _CALLABLE_FORMS:
            return _CALLABLE_FORMS[function.form](self, function, args, kwargs)
        raise Raises(TypeError(f"'{describe(function)}' object is not callable"))

    def _call_object(self, target: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
        if isinstance(target, UserFunction):
            return self._call_user(target, args, kwargs)
        if not callable(target):
            raise Raises(TypeError(f"'{type(target).__name__}' object is not callable"))
        name = getattr(target, "__name__", repr(target))
        if found := rule_for(target):
            return found(name, args, kwargs)
        if target in DEFINITIONS:
            function = DEFINITIONS[target]
            check_arguments(function, name, args, kwargs)
            graph, given = self.parsed.library_graph(function), inspect.signature(function)
            bound = _bind(graph, args, kwargs, lambda key: lift(given.parameters[key].default))
            return Frame(self, {}, is_user=False).run(graph, bound)
        if isinstance(target, type) and issubclass(target, BaseException) and not kwargs:
            return Record(target, tuple(args))
        module = getattr(target, "__module__", None)
        prefix = "" if module in (None, "builtins") else f"{module}."
        raise Unsupported(f"calling `{prefix}{name}` is not supported")

    def _call_user(self, user: UserFunction, args: Sequence[Value], kwargs: Keywords) -> Value:
        try:
            graph = self.parsed.user_graph(user)
        except CompileError as error:
            callers = (f"\n  called from {at.function}, {at}" for at in self.path if self.node)
            head, hint, advice = str(error).partition("\nhint: ")
            raise CompileError("".join([head, *callers, hint, advice])) from None
        defaults = functools.cache(lambda: self.inputs.defaults(user, graph.flags["signature"]))

        def default(name: str) -> Value | None:
            return self.inputs.require(defaults()[name], name) if name in defaults() else None

        return self._call_graph(graph, [], _bind(graph, args, kwargs, default))

    def _call_closure(self, closure: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        graph, is_user = closure.detail
        free = self.parsed.free[graph]
        captured = closure.items[: len(free)]
        optional = [
            p.name for p in graph.flags["signature"].parameters.values() if p.default is ...
        ]
        defaults = dict(zip(optional, closure.items[len(free) :], strict=True))
        bound = _bind(graph, args, kwargs, defaults.get)
        if is_user:
            return self._call_graph(graph, captured, bound)
        return Frame(self, dict(zip(free, captured, strict=True)), is_user=False).run(graph, bound)

    def _call_graph(self, graph: FuncGraph, captured: Sequence[Value], bound: list[Value]) -> Value:
        def body(arguments: Record) -> Value:
            variables = [*self.parsed.free[graph], *graph.parameters]
            values = dict(zip(variables, arguments.items, strict=True))
            for variable, value in values.items():
                for leaf in leaves(value):
                    assert isinstance(leaf, Parameter)
                    leaf.debug_info.name = variable.debug_info.label
            state = self.node, self.callers, self.instance_number
            self.callers = [*self.callers, self.node] if self.node else self.callers
            self.instance_number = self.instances.number
            try:
                return Frame(self, values, True).run(graph, arguments.items[len(captured) :])
            finally:
                self.node, self.callers, self.instance_number = state

        arguments = tuple_of([*captured, *bound])
        instance = self.instances.get(graph, kind_of(arguments), body, graph.debug_info)
        return call_instance(instance, arguments, frameless=self.node is None)

    def _call_method(self, method: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        function, receiver = method.items
        return self.call(function, [receiver, *args], kwargs)

    def _call_partial(self, partial: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        function, leading, named = partial.items
        assert isinstance(leading, Record) and isinstance(named, Record)
        keywords = dict(zip(named.detail, named.items, strict=True))
        return self.call(function, [*leading.items, *args], {**keywords, **kwargs})

    def _call_gradient(self, gradient: Record, args: Sequence[Value], kwargs: Keywords) -> Value:
        origin = self.node.debug_info if self.node else self.origin
        return call_gradient(self.instances, origin, gradient, args, kwargs)


_CALLABLE_FORMS: dict[type, Callable[..., Value]] = {
    Closure: Specializer._call_closure,
    Method: Specializer._call_method,
    functools.partial: Specializer._call_partial,
    Gradient: Specializer._call_gradient,
}


@rule(functools.partial, takes_unions=True)
def _partial(function: Value, /, *args: Value, **kwargs: Value) -> Value:
    named = Record(dict, tuple(kwargs.values()), tuple(kwargs))
    return Record(functools.partial, (function, tuple_of(args), named))


def _bind(
    graph: FuncGraph,
    args: Sequence[Value],
    kwargs: Keywords,
    default: Callable[[str], Value | None],
) -> list[Value]:
    """One value for each parameter, or the TypeError that Python would raise."""
    signature: inspect.Signature = graph.flags["signature"]
    function = graph.debug_info.name
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise Raises(TypeError(f"{function}() {error}")) from None
    values = []
    for name, parameter in signature.parameters.items():
        value = given.get(name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            value = tuple_of(value or ())
        elif parameter.kind is parameter.VAR_KEYWORD:
            value = Record(dict, tuple((value or {}).values()), tuple(value or ()))
        elif (value := value or default(name)) is None:
            raise Raises(TypeError(f"{function}() missing a required argument: '{name}'"))
        values.append(value)
    return values
