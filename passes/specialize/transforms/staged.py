"""The call of a transformed function, and the typed graph that is made for it."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from typing import Self

import attrs

from anfir.analysis.aliases import Aliases
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, GraphDebugInfo, Node, TraceInfo, graphs
from anfir.library.abstract.kinds import as_leaves, kind_of
from anfir.library.abstract.values import ABSENT, Record, Value, dict_of, tuple_of
from anfir.ops.attributes import FRAMELESS
from anfir.passes import wrappers
from anfir.passes.specialize.instances import Instance, call_instance
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms.trees import Trees


@attrs.frozen
class Staged:
    graph: FuncGraph
    operands: list[Node]
    result: Value  # a kind


@attrs.define
class Call:
    specializer: Specializer
    function: Value
    args: Sequence[Value]
    kwargs: Mapping[str, Value]
    trees: Trees = attrs.Factory(lambda call: Trees(call.specializer.transforms), takes_self=True)

    def run(self) -> Value:
        return self.specializer.call(self.function, self.args, self.kwargs)

    def packed(self) -> Record:
        """The call as one tuple. Positional arguments come first, and so do their leaves."""
        named = dict_of(self.kwargs)
        return tuple_of([*self.args, named, self.function])

    def unpacked(self, everything: Record) -> Self:
        *args, named, function = everything.items
        assert isinstance(named, Record)
        kwargs = named.by_name
        return attrs.evolve(self, function=function, args=args, kwargs=kwargs)

    def instance(
        self, kind: Value, body: Callable[[Record], Value], trace: type[TraceInfo], orders: int = 0
    ) -> Instance:
        """Specialise `body`, which is differentiated `orders` more times than the current code."""
        specializer = self.specializer
        info = GraphDebugInfo(trace_info=trace(specializer.origin))
        serves_derivative = specializer.serves_derivative
        specializer.derivative_order += orders
        specializer.serves_derivative |= orders > 0
        try:
            # A key of its own each time: no recursion may widen what is being transformed.
            return specializer.instances.get(object(), kind, body, info)
        finally:
            specializer.derivative_order -= orders
            specializer.serves_derivative = serves_derivative

    def stage(
        self,
        given: Record,
        body: Callable[[Record], Value],
        trace: type[TraceInfo],
        orders: int = 0,
        kind: Value | None = None,
    ) -> Staged:
        instance = self.instance(kind or kind_of(given), body, trace, orders)
        if instance.result is ABSENT:  # it is certain to raise
            call_instance(instance, given, FRAMELESS.on())
        operands = as_leaves(given, instance.arguments)
        for parameter, operand in zip(instance.graph.parameters, operands, strict=True):
            name = operand.debug_info.root_name
            parameter.debug_info.name = name * (operand.func_graph is not None)
        return Staged(instance.graph, operands, instance.result)

    def closed(self, staged: Staged) -> Staged:
        """Turn the graph's captures into operands, for a transform that must see every input."""
        if any(map(self.specializer.instances.is_open, graphs(staged.graph))):
            raise Unsupported("recursion through this transform is not supported")
        graph, captured = wrappers.closed(staged.graph)
        return Staged(graph, [*staged.operands, *captured], staged.result)

    def require_no_buffer(self, graph: FuncGraph, copied: Sequence[int], transform: str) -> None:
        """Refuse `grad_into` on the `copied` parameters: the gradient would go to the copy."""
        aliases = Aliases(graph) if self.specializer.derivative_order and copied else None
        if aliases and any(aliases[graph.parameters[k]].collects for k in copied):
            raise Unsupported(
                f"`grad_into` cannot reach its buffer from inside `{transform}`", "call it outside"
            )

    @contextlib.contextmanager
    def unchanging(self, sites: Set[Hashable]) -> Iterator[None]:
        """Inside the block, refuse changes to the containers from `sites`, which were copied."""
        facts = self.specializer.facts
        outer, facts.differentiated = facts.differentiated, facts.differentiated | sites
        try:
            yield
        finally:
            facts.differentiated = outer
