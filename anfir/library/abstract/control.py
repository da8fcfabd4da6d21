"""Branches and loops over values of any kind."""

from collections.abc import Callable, Sequence
from functools import partial

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, GraphDebugInfo, Node, NodeDebugInfo, TraceCopy, TraceIterator
from anfir.ir.types import INT
from anfir.library.abstract.kinds import (
    MAX_OPTIONS,
    as_leaves,
    from_leaves,
    generalised,
    join,
    kind_of,
    leaf_types,
    leaves,
    option_values,
)
from anfir.library.abstract.staging import Raises, Unreachable, refuse_unless
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Array,
    Record,
    Union,
    Value,
    describe,
    tuple_of,
)
from anfir.ops import layouts

MAX_WIDENINGS = 32
Thunk = Callable[[], Value]


def emit_raise(error: BaseException) -> None:
    ops.raise_(layouts.Call(type(error), [layouts.Constant(arg) for arg in error.args]))


def outcome(build: Thunk) -> Value:
    """What `build` gives, or ABSENT if its code never gets to the end."""
    try:
        return build()
    except Raises as failure:
        emit_raise(failure.error)
    except Unreachable:
        pass
    return ABSENT


def branch(
    test: Node, if_true: Thunk, if_false: Thunk, infos: Sequence[GraphDebugInfo] = ()
) -> Value:
    if (taken := ops.constant_or(test)) is not None:
        return if_true() if taken else if_false()
    graphs = [FuncGraph(info) for info in infos or (GraphDebugInfo(), GraphDebugInfo())]
    return either(graphs, (if_true, if_false), lambda: ops.cond(test, *graphs))


def either(graphs: Sequence[FuncGraph], sides: Sequence[Thunk], run: Callable[[], Node]) -> Value:
    """Build two alternative regions and join their results. `run` emits the node that picks one."""
    builder, values = ops.current_builder(), []
    for graph, build in zip(graphs, sides, strict=True):
        with builder.region(graph):
            values.append(outcome(build))
    kind = join(*map(kind_of, values))
    for graph, value in zip(graphs, values, strict=True):
        with builder.region(graph):
            graph.set_results(as_leaves(value, kind))
    results = builder.items(run())
    if all(value is ABSENT for value in values):
        raise Unreachable
    return from_leaves(kind, iter(results))


def pick(position: Node, choices: Sequence[Thunk], offset: int = 0) -> Value:
    """Branch to the choice at a run-time `position`, which must be within bounds."""
    if len(choices) == 1:
        return choices[0]()
    half = len(choices) // 2
    return branch(
        ops.less(position, offset + half),
        lambda: pick(position, choices[:half], offset),
        lambda: pick(position, choices[half:], offset + half),
    )


def split(union: Union, use: Callable[[Value], Value]) -> Value:
    """Compile `use` once for each option."""
    choices = [
        partial(_of_none, use) if option == NONE else partial(use, option)
        for option in option_values(union)
    ]
    return pick(union.node, choices)


def _of_none(use: Callable[[Value], Value]) -> Value:
    """A test has nearly always ruled None out, so a refusal of it waits until it does occur."""
    try:
        return use(NONE)
    except Unsupported as refusal:
        refuse_unless(ops.constant(False), refusal.cause, refusal.hint)
        raise Unreachable from None


def loop(
    count: Node,
    initial: Sequence[Value],
    body: Callable[[Node, Sequence[Value]], tuple[Node, Sequence[Value]]],
    info: Callable[[], GraphDebugInfo] = GraphDebugInfo,
    memory: list[Value] | None = None,
    variables: Sequence[Node] = (),
) -> Sequence[Value]:
    """`body(i, carried)` gives `(go_on, carried)`. It is compiled again until the kinds settle.

    `memory` keeps them for the next time, or each outer loop would double the attempts.
    `variables` are what the carried values lead back to.
    """
    if ops.constant_or(count) == 0:
        return initial
    builder = ops.current_builder()
    kind: Value = tuple_of(generalised(kind_of(value)) for value in initial)
    kind = join(memory[-1], kind) if memory else kind
    for _ in range(MAX_WIDENINGS):
        graph = FuncGraph(info())
        i = graph.add_parameter(INT, NodeDebugInfo(trace_info=TraceIterator(graph.debug_info)))
        carried = _items(from_leaves(kind, map(graph.add_parameter, leaf_types(kind))))
        for value, variable in zip(carried, variables, strict=False):
            for leaf in leaves(value):
                leaf.debug_info = NodeDebugInfo(trace_info=TraceCopy(variable.debug_info))
        with builder.region(graph):
            go_on, final = _trip(body, i, carried)
            wider = join(kind, kind_of(final))
            if wider == kind:
                graph.set_results([go_on, *as_leaves(final, kind)])
                break
        _require_settling(kind := wider, initial, variables)
    else:
        raise Unsupported("the type of a variable changes on every trip through this loop")
    if memory is not None:
        memory.append(kind)
    results = ops.loop(graph, count, *as_leaves(tuple_of(initial), kind))
    return _items(from_leaves(kind, iter(builder.items(results))))


def _require_settling(kind: Value, initial: Sequence[Value], variables: Sequence[Node]) -> None:
    for now, first, variable in zip(_items(kind), initial, variables, strict=False):
        if isinstance(now, Union) and len(now.options) == MAX_OPTIONS:
            what = "number of dimensions" if isinstance(first, Array) else "type"
            raise Unsupported(
                f"`{variable.debug_info.root_name}` has a different {what} on each pass through "
                f"this loop, starting from {describe(first)}",
                "sizes may change in a loop, but not ndim or a tuple's length; append to a list",
            )


def _trip(
    body: Callable[[Node, Sequence[Value]], tuple[Node, Sequence[Value]]],
    i: Node,
    carried: Sequence[Value],
) -> tuple[Node, Value]:
    tests = [ops.constant(False)]

    def build() -> Value:
        tests[0], values = body(i, carried)
        return tuple_of(values)

    final = outcome(build)
    return tests[0], final


def _items(value: Value) -> Sequence[Value]:
    assert isinstance(value, Record)
    return value.items
