"""Compiles a call of a Python or NumPy function into the graph that a plugin is building."""

from collections.abc import Callable, Iterator
from typing import Any

from anfir import loading, ops
from anfir.calling.interface import Interface
from anfir.calling.replay.profile import Profile
from anfir.calling.sources import Fixed
from anfir.errors import CompileError
from anfir.ir import FuncGraph, Node, NodeDebugInfo, ValueNode, graphs
from anfir.ir.types import Ref, Scalar, Tensor
from anfir.library.abstract.control import outcome
from anfir.library.abstract.kinds import leaves
from anfir.library.abstract.staging import Facts, Restart, current
from anfir.library.abstract.values import Array, Certainty, Known, Number, Record, Value, lift
from anfir.library.emit import arrays
from anfir.ops.attributes import TYPED
from anfir.passes.auto_monad import note_effects
from anfir.passes.closures import lift_closures
from anfir.passes.editing import substitute
from anfir.passes.exceptions import lower_try
from anfir.passes.inline import inline
from anfir.passes.regions import copy_body
from anfir.passes.specialize.calls import Interpreter
from anfir.passes.specialize.entry import MAX_RESTARTS
from anfir.passes.specialize.inputs import Inputs
from anfir.passes.specialize.parsed import Parsed
from anfir.passes.specialize.sizes import SizeHistory
from anfir.passes.split_complex import split_complex


def build_call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Build the nodes of `function(*args, **kwargs)`, whose arguments are nodes or constants.

    It gives a node, or a tuple of them. Arrays come as references if all the arrays given were.
    """
    loading.load_rules()
    parsed, facts = Parsed(), Facts(Profile(is_strict=True))
    for _ in range(MAX_RESTARTS):
        facts.begin_attempt()
        attempt = _Attempt(parsed, facts)
        try:
            result = attempt.run(function, args, kwargs)
        except Restart:
            continue
        except Exception:
            if facts.is_stale:
                continue
            raise
        return _rebuilt(result, iter(copy_body(attempt.finished(), attempt.operands)))
    raise CompileError("the types of the items of a list never settle")


class _Attempt:
    def __init__(self, parsed: Parsed, facts: Facts) -> None:
        self.operands: list[Node] = []
        self._graph, self._interface, self._facts = FuncGraph(), Interface(0, ()), facts
        self._lent = FuncGraph()  # owns the operands' parameters, since the others are inputs
        with ops.Builder(self._graph):
            inputs = Inputs(
                self._graph, self._interface, (), facts, SizeHistory(), parsed.functions
            )
        self._stage = Interpreter(parsed, inputs, facts, self._graph.debug_info)

    def _value(self, given: object) -> Value:
        if isinstance(given, tuple | list):
            return Record(tuple, tuple(map(self._value, given)))
        if isinstance(given, ValueNode) or not isinstance(given, Node):
            return lift(given.value if isinstance(given, ValueNode) else given)
        type_ = given.numeric
        shape = tuple(size if isinstance(size, int) else None for size in type_.shape)
        self.operands.append(given)
        if isinstance(type_, Scalar):
            return Number(self._lent.add_parameter(type_), python=False)
        node = self._lent.add_parameter(type(type_)(type_.dtype, shape))
        if isinstance(type_, Ref):
            return Array(node, tuple(range(type_.ndim)), certainty=Certainty.LIKELY)
        return arrays.allocate(node)

    def run(self, function: object, args: tuple[object, ...], kwargs: dict[str, object]) -> Value:
        stage = current.stage = self._stage
        try:
            with stage.inputs.builder:
                given = list(map(self._value, args))
                named = {key: self._value(item) for key, item in kwargs.items()}
                callee = stage.inputs.require(Fixed(function, "function"))
                result = outcome(lambda: stage.call(callee, given, named))
                if self._facts.is_stale or self._facts.must_repeat:
                    raise Restart
                if stage.refusals:
                    raise CompileError("\n\n".join(stage.refusals))
                result = self._as_wanted(result)
                self._graph.set_results(leaves(result))
        finally:
            del current.stage
        return result

    def _as_wanted(self, value: Value) -> Value:
        if isinstance(value, Record) and issubclass(value.form, tuple | list):
            return Record(tuple, tuple(map(self._as_wanted, value.items)))
        if isinstance(value, Array) and any(type(x.type) is Tensor for x in self.operands):
            return Number(arrays.contents(value), python=False)
        if not isinstance(value, Array | Number | Known):
            raise CompileError("`build_call` needs a result of arrays and numbers of fixed types")
        return value

    def finished(self) -> FuncGraph:
        """One graph, of primitives alone. The numbers that it reads from globals are constants."""
        graph, constants = self._graph, dict[Node, Node]()
        for parameter, source in zip(graph.parameters, self._interface.inputs, strict=True):
            if not isinstance(parameter.type, Scalar):
                raise CompileError(f"`build_call` cannot read `{source}`; pass it as an argument")
            constants[parameter] = ValueNode(parameter.type.dtype.type(source.fetch(())))
        graph.parameters = self._lent.parameters
        for parameter in graph.parameters:
            parameter.func_graph = graph
        for inner in graphs(graph):
            substitute(inner, constants)
        TYPED.set(graph, True)
        for step in (lower_try, note_effects, inline, lift_closures, split_complex):
            step(graph)
        for inner in graphs(graph):  # all of it leads back to the node that is being replaced
            for node in (*inner.parameters, *inner.order):
                node.debug_info = NodeDebugInfo()
        return graph


def _rebuilt(value: Value, nodes: Iterator[Node]) -> Any:
    if isinstance(value, Record):
        return tuple(_rebuilt(item, nodes) for item in value.items)
    return value.value if isinstance(value, Known) else next(nodes)
