"""Turns `try` into branches: inside one, raising is one more way for a graph to return.

Every later pass, differentiation included, then sees only ordinary control flow.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from anfir import ops
from anfir.analysis.structure import called_function, functions, regions
from anfir.ir import (
    CNode,
    FuncGraph,
    GraphDebugInfo,
    Node,
    TraceGuard,
    TraceTransform,
    ValueNode,
    statements,
    tuple_getitem,
)
from anfir.ir.clone import clone_graphs
from anfir.ir.effects import effect
from anfir.ir.inference import detect_effects
from anfir.ir.types import BOOL, OBJECT, Tuple, Type, without_sizes
from anfir.ops import layouts
from anfir.ops.attributes import CHECKED, FRAMELESS, HEARS_SIGNALS, NEVER_RAISES, PURE
from anfir.ops.effects import as_python_call
from anfir.ops.layouts import Layout
from anfir.ops.limits import is_our_limit
from anfir.passes import failing_transforms, wrappers
from anfir.passes.editing import inserting_before, substitute
from anfir.passes.signals import drop_signal_points, end_deferral
from anfir.passes.unseen_exceptions import simple_class, unseen_classes


class Attempt(NamedTuple):
    failed: Node
    build_exception: Callable[[], Node]
    if_fine: Sequence[CNode] = ()  # nodes that run only if the attempt did not fail


def lower_try(root: FuncGraph) -> bool:
    """Turn `try` into branches on whether its body raised."""
    if has_try := any(node.prim is ops.try_ for node in statements(root)):
        drop_signal_points(root)
        detect_effects(root)
        lowering = _Lowering(functions(root))
        for function in functions(root):
            lowering.remove_tries(function)
    marks = [CHECKED.pop(node) for node in statements(root) if node.prim is ops.vmap]
    return drop_signal_points(root) or has_try or any(marks)


def _exception(node: CNode, layout: Layout, *leaves: Node) -> Node:
    at = node.debug_info.source_location
    assert at is not None
    return _python(layouts.Raised(attrs.astuple(at), layout), OBJECT, *leaves)


def _python(layout: Layout, type_: Type, *leaves: Node) -> Node:
    return ops.current_builder().emit(ops.python, layout, type_, *leaves, attrs=NEVER_RAISES.on())


def _cond(test: Node, if_true: FuncGraph, if_false: FuncGraph) -> Node:
    node = ops.cond(test, if_true, if_false)
    assert isinstance(node, CNode)
    node.effect_info = effect(raises=True)  # so that an enclosing `try` looks inside
    return node


def _copy(function: FuncGraph, original: FuncGraph) -> FuncGraph:
    """A copy whose recursive calls still go to the original."""
    copies = clone_graphs(regions(function))
    for graph in copies.values():
        for node in graph.order:
            if called_function(node) is copies[function]:
                node.set_input(0, ValueNode(original))
    return copies[function]


def _is_recursive(function: FuncGraph) -> bool:
    return any(node.callee is function for node in statements(function))


def _acts(node: CNode) -> bool:
    """Whether the node has an observable effect. Unlike `effect_info`, valid while building."""
    if node.prim is None or node.prim.effect_of(node).observable:
        return True
    return any(_acts(inner) for graph in node.subgraphs for inner in graph.order)


def only_raises_again(handler: FuncGraph) -> bool:
    acting = list(filter(_acts, handler.order))
    if len(acting) != 1 or (raised := ops.Raise.of(acting[0])) is None:
        return False
    return isinstance(raised.layout, layouts.Leaf) and list(raised.leaves) == handler.parameters


class _Lowering:
    """A *failing* graph returns its results, then whether it raised, then the exception."""

    def __init__(self, everything: Sequence[FuncGraph]) -> None:
        # A recursive call may ask for the variant of a function that is half lowered.
        self._untouched = {
            function: _copy(function, function)
            for function in everything
            if any(node.prim is ops.try_ for graph in regions(function) for node in graph.order)
        }
        nodes = (node for function in everything for x in regions(function) for node in x.order)
        self._hears_signals = any(map(HEARS_SIGNALS.is_on, nodes))
        self._unseen: frozenset[type[BaseException]] = frozenset()  # by the handler at hand
        self._variants: dict[tuple[FuncGraph, object], FuncGraph] = {}
        self._failing: set[FuncGraph | None] = set()  # the variants, and the wrappers of transforms

    def remove_tries(self, function: FuncGraph) -> None:
        for graph in reversed(regions(function)):  # inner ones first
            if any(node.prim is ops.try_ for node in graph.order):
                order, graph.order = graph.order, []
                for node in order:
                    if node.prim is ops.try_:
                        with ops.Builder(graph), TraceGuard(TraceTransform(node.debug_info, "try")):
                            self._replace_try(node)
                    graph.order.append(node)

    def _replace_try(self, node: CNode) -> None:
        body, handler = ops.Try(node).body, ops.Try(node).handler
        types = [without_sizes(result.type) for result in body.results]
        hears_signals = HEARS_SIGNALS.pop(node)
        if only_raises_again(handler):  # as most context managers do
            node.inputs = (
                ops.cond.node,
                ValueNode(True),
                ValueNode(body),
                ValueNode(_unreached(types)),
            )
            return
        outer = self._unseen
        self._unseen = frozenset() if self._hears_signals else unseen_classes(body, handler)
        self._make_failing(body)
        self._unseen = outer
        if hears_signals:
            ops.defer_signals(ops.constant(1))
        whole = _cond(ValueNode(True), body, _unreached([*types, BOOL, OBJECT]))
        *results, failed, error = ops.current_builder().items(whole)
        if hears_signals:
            failed, error = end_deferral(failed, error)
        substitute(handler, {handler.parameters.pop(): error})
        (fine := FuncGraph(GraphDebugInfo())).set_results(results)
        node.inputs = ops.cond.node, failed, ValueNode(handler), ValueNode(fine)

    def _variant(self, function: FuncGraph) -> FuncGraph:
        if (key := (function, self._unseen)) not in self._variants:
            copy = self._variants[key] = _copy(self._untouched.get(function, function), function)
            self._failing.add(copy)
            if self._hears_signals and _is_recursive(function):
                with (
                    inserting_before(copy.order[0]),
                    TraceGuard(TraceTransform(copy.debug_info, "try")),
                ):
                    ops.signal_point()
            self.remove_tries(copy)
            self._make_failing(copy)
        return self._variants[key]

    def _make_failing(self, graph: FuncGraph) -> None:
        results, pending = list(graph.results), graph.order[:-1]
        types = [without_sizes(result.type) for result in results]
        graph.order = []
        # After each node that may raise, the rest moves into a branch of its own.
        splits: list[tuple[FuncGraph, Node, FuncGraph, FuncGraph]] = []
        for node in pending:
            if node.prim is tuple_getitem:  # it stays beside its call
                node.func_graph = ops.Item(node).call.func_graph
                assert node.func_graph is not None
                node.func_graph.order.append(node)
                continue
            node.func_graph = graph
            with ops.Builder(graph), TraceGuard(TraceTransform(node.debug_info, "try")):
                if (outcome := self._attempt(node)) is not None:
                    failure, rest = FuncGraph(GraphDebugInfo()), FuncGraph(GraphDebugInfo())
                    with ops.Builder(failure):
                        failure.set_results(
                            [*map(ops.filler, types), ValueNode(True), outcome.build_exception()]
                        )
                    splits.append((graph, outcome.failed, failure, graph := rest))
                    for later in outcome.if_fine:
                        later.func_graph = rest
                        rest.order.append(later)
        with ops.Builder(graph), TraceGuard(TraceTransform(graph.debug_info, "try")):
            graph.set_results([*results, ValueNode(False), ops.filler(OBJECT)])
        for outer, failed, failure, rest in reversed(splits):
            with ops.Builder(outer) as builder, TraceGuard(TraceTransform(rest.debug_info, "try")):
                outer.set_results(builder.items(_cond(failed, failure, rest)))

    def _attempt(self, node: CNode) -> Attempt | None:
        """Emit the node. If it may raise, return the `Attempt` that tests for its failure."""
        graph, prim = ops.current_builder().graph, node.prim
        if (check := ops.Check.of(node)) and not is_our_limit(check.error, check.message):
            details = check.details
            parts = [layouts.Constant(check.message), *[layouts.PYTHON_NUMBER] * len(details)]
            error_layout = layouts.Call(check.error, [layouts.Call(str.format, parts)])
            return Attempt(ops.invert(check.ok), lambda: self._error(node, error_layout, *details))
        if prim is ops.signal_point:
            return Attempt(ops.has_signal(), ops.take_signal)
        if raised := ops.Raise.of(node):
            return Attempt(
                ValueNode(True), lambda: self._error(node, raised.layout, *raised.leaves)
            )
        if prim in (ops.python, ops.print_) and not (PURE.is_on(node) or NEVER_RAISES.is_on(node)):
            return self._attempt_python(node)
        is_attempted = called_function(node) in self._failing or CHECKED.is_on(node)
        if is_attempted or not (node.subgraphs and node.effect_info.raises):
            graph.order.append(node)
            return None
        if prim is ops.vmap and (probe := failing_transforms.probe(node)):
            CHECKED.mark(node)
            *_, failed, error = wrappers.call(self._variant(probe), ops.Application(node).passed)
            return Attempt(failed, lambda: error, [node])
        *_, failed, error = self._attempt_compound(node)
        return Attempt(failed, lambda: error)

    def _error(self, node: CNode, layout: Layout, *leaves: Node) -> Node:
        if (cls := simple_class(node)) not in self._unseen:
            return _exception(node, layout, *leaves)
        builder = ops.current_builder()
        return builder.emit(ops.python, layouts.Constant(cls), OBJECT, attrs=PURE.on())

    def _attempt_python(self, node: CNode) -> Attempt:
        described, leaves = as_python_call(node)
        builder = ops.current_builder()
        outcome = builder.emit(
            ops.python, layouts.Attempt(described), OBJECT, *leaves, attrs=node.attrs
        )
        flag, value = (layouts.item_of_leaf(k) for k in range(2))
        node.attrs = NEVER_RAISES.on()
        node.inputs = ops.python.node, ValueNode(value), ValueNode(node.type), outcome
        return Attempt(
            _python(flag, BOOL, outcome), lambda: _exception(node, value, outcome), [node]
        )

    def _attempt_compound(self, node: CNode) -> list[Node]:
        builder = ops.current_builder()
        assert isinstance(node.type, Tuple)
        added: Sequence[Type] = BOOL, OBJECT
        if custom := ops.CustomVjp.of(node):
            self._failing.add(
                forward := failing_transforms.make_custom_failing(custom, self._variant)
            )
            added = wrappers.types(forward.results[len(node.type.items) :])
        elif isinstance(node.prim, ops.Applies):
            node.inputs = ValueNode(self._failing_transform(node)), *ops.Application(node).passed
            FRAMELESS.mark(node)
        elif node.callee is not None:
            node.is_parallel = False
            node.set_input(0, ValueNode(self._variant(node.callee)))
        else:
            for region in node.subgraphs:
                self._make_failing(region)
        # a failed trip returns fillers, so `go_on` is false and the loop ends
        if node.prim is ops.loop:
            for type_ in (BOOL, OBJECT):
                ops.Loop(node).body.add_parameter(type_)
                node.add_input(ops.filler(type_))
        node.type = Tuple((*node.type.items, *added))
        builder.graph.order.append(node)
        return builder.items(node)

    def _failing_transform(self, node: CNode) -> FuncGraph:
        if not ops.Derivative.of(node):
            return self._variant(failing_transforms.in_turn(node))
        self._failing.add(function := failing_transforms.failing_derivative(node, self._variant))
        return function


def _unreached(types: Sequence[Type]) -> FuncGraph:
    with ops.Builder(graph := FuncGraph(GraphDebugInfo())):
        graph.set_results([ops.filler(type_) for type_ in types])
    return graph
