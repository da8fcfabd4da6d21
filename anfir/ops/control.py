"""Branches, loops and the other primitives whose operands are graphs."""

from collections.abc import Callable, Sequence

from anfir.ir import FuncGraph, GraphDebugInfo, Node, NodeDebugInfo, TraceIterator
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, INT, Tuple, Type, join_types, without_sizes
from anfir.ops.base import Primitive, constant_or
from anfir.ops.builder import constant, current_builder

FOREVER = 2**63 - 1  # the count of a loop that only its body ends


def types_of(nodes: Sequence[Node]) -> Tuple:
    return Tuple(tuple(node.type for node in nodes))


def require_agreement(a: Sequence[Node], b: Sequence[Node]) -> None:
    if without_sizes(types_of(a)) != without_sizes(types_of(b)):
        raise TypeError(f"{types_of(a)} does not agree with {types_of(b)}")


class Control(Primitive):
    fresh = True


def _result_of_either(first: FuncGraph, second: FuncGraph) -> Type:
    a, b = first.results, second.results
    require_agreement(a, b)
    return Tuple(tuple(map(join_types, types_of(a).items, types_of(b).items)))


class _Cond(Control):
    """`cond(test, if_true, if_false)` runs one of two graphs without parameters."""

    def infer(self, test: Node, if_true: Node, if_false: Node) -> Type:
        if test.type != BOOL:
            raise TypeError("the test must be a bool")
        return _result_of_either(if_true.value, if_false.value)


class _Loop(Control):
    """`loop(body, count, *carried)` runs `body(i, *carried) -> (go_on, *carried)`.

    It ends after `count` trips, or after the first trip that returns a false `go_on`.
    """

    def infer(self, body: Node, count: Node, *initial: Node) -> Type:
        carried = body.value.arguments[1:]
        require_agreement(initial, carried)
        require_agreement(body.value.results[1:], carried)
        return types_of(carried)


class _Try(Control):
    """`try(body, handler)` runs `handler(exception)` if `body()` raises. See `lower_try`."""

    def infer(self, body: Node, handler: Node) -> Type:
        return _result_of_either(body.value, handler.value)


class Applies(Control):
    """Base of primitives that take a closed function first, and that function's arguments last."""

    def arguments(self, operands: Sequence[Node]) -> Sequence[Node]:
        return operands[1:]


class _Fused(Applies):
    """`fused(segment, *arguments)` calls a graph of array operations that share one loop nest."""

    traits = Trait.TRANSIENT

    def infer(self, segment: Node, *arguments: Node) -> Type:
        require_agreement(arguments, segment.value.arguments)
        return types_of(segment.value.results)


cond, loop, fused, try_ = _Cond("cond"), _Loop("loop"), _Fused("fused"), _Try("try")


def branch(
    test: Node, if_true: Callable[[], Sequence[Node]], if_false: Callable[[], Sequence[Node]]
) -> list[Node]:
    """Build a `cond` from two functions that each build one side."""
    if (known := constant_or(test)) is not None:
        return list(if_true() if known else if_false())
    builder = current_builder()
    sides = FuncGraph(GraphDebugInfo()), FuncGraph(GraphDebugInfo())
    for graph, build in zip(sides, (if_true, if_false), strict=True):
        with builder.region(graph):
            graph.set_results(build())
    return builder.items(cond(test, *sides))


def repeat(
    count: Node, body: Callable[..., Sequence[Node]], initial: Sequence[Node] = ()
) -> list[Node]:
    """Build a `loop` of exactly `count` trips; `body(i, *carried)` builds the next carried."""
    builder, graph = current_builder(), FuncGraph(GraphDebugInfo())
    i = graph.add_parameter(INT, NodeDebugInfo(trace_info=TraceIterator(graph.debug_info)))
    carried = [graph.add_parameter(without_sizes(node.type)) for node in initial]
    with builder.region(graph):
        graph.set_results([constant(True), *body(i, *carried)])
    return builder.items(loop(graph, count, *initial))
