"""Transforms inside `try`: each becomes a call that returns whether its function raised.

`failing(function)` is `lower_try`'s variant of a function, which returns its results, then whether
it raised, then the exception. After a failure the results are fillers that nothing reads.
"""

from collections.abc import Callable, Sequence

from anfir import ops
from anfir.analysis.structure import regions
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.effects import effect
from anfir.ir.types import BOOL, INT, OBJECT
from anfir.passes.mapping import items, parts
from anfir.passes.signals import ignore_signals
from anfir.passes.wrappers import applied, call, function_of, refuse_unless, types, zeros

Failing = Callable[[FuncGraph], FuncGraph]


def _that_may_raise(function: FuncGraph) -> FuncGraph:
    """Effects were detected before this function was built."""
    for node in (node for graph in regions(function) for node in graph.order):
        if node.subgraphs:
            node.effect_info = effect(raises=True)
            if node.callee is not None and not node.callee.effect_info.raises:
                _that_may_raise(node.callee)
    function.effect_info = effect(raises=True)
    return function


def failing_derivative(node: CNode, failing: Failing) -> FuncGraph:
    """For a `J` or a `jvp`. After a failure its derivatives are those of a constant."""
    derivative = ops.Derivative(node)
    function, count = failing(derivative.function), len(derivative.function.results)
    for inner in [x for x in statements(function) if x.prim is ops.custom_vjp]:
        _refuse_errors_of_rule(ops.CustomVjp(inner), failing)

    def build(*given: Node) -> list[Node]:
        assert isinstance(node.prim, ops.Primitive)
        results = applied(node.prim, function, *derivative.options, *given)
        return [*results[:count], *results[count + 2 :], *results[count : count + 2]]

    return function_of(types(derivative.passed), build)


def _refuse_errors_of_rule(custom: ops.CustomVjp, failing: Failing) -> None:
    """The backward pass is built after `lower_try`, so no handler could see its exceptions."""
    ignore_signals(rule := failing(_that_may_raise(custom.backward)))

    def build(*given: Node) -> list[Node]:
        *gradients, failed, _ = call(rule, given)
        cause = "the backward rule of this `custom_vjp` raised, and `try` cannot catch that"
        hint = "take the gradient outside the `try`, to see the exception"
        refuse_unless(ops.invert(failed), cause, custom.node.debug_info.call_path, hint)
        return gradients

    custom.backward = function_of(types(custom.backward.parameters), build)


def make_custom_failing(custom: ops.CustomVjp, failing: Failing) -> FuncGraph:
    """Give the node a forward rule that fails, which is returned, and a backward rule to match.

    After a failure the gradients are zeros, so the inputs' extents are saved too.
    """
    forward, backward, (inputs, outputs) = failing(custom.function), custom.backward, custom.counts
    saved = len(backward.parameters) - outputs
    models = [x.numeric for x in backward.results]

    def forward_rule(*given: Node) -> list[Node]:
        *results, failed, error = call(forward, given)
        return [*results, *(size for x in given[:inputs] for size in ops.shape(x)), failed, error]

    def backward_rule(*given: Node) -> list[Node]:
        *sizes, failed, _ = given[saved : len(given) - outputs]
        each = iter(sizes)
        return ops.branch(
            failed,
            lambda: [zeros(x, [next(each) for _ in x.shape]) for x in models],
            lambda: call(backward, [*given[:saved], *given[len(given) - outputs :]]),
        )

    own, added = types(backward.parameters), [INT for x in models for _ in x.shape]
    custom.backward = function_of([*own[:saved], *added, BOOL, OBJECT, *own[saved:]], backward_rule)
    custom.function = function_of(types(custom.arguments), forward_rule)
    return custom.function


def probe(node: CNode) -> FuncGraph | None:
    """A loop that raises what this `vmap` would, so that the `vmap` itself can stay batched.

    It discards the results, so little but its checks is left of it. None if the function has
    effects, or if its results may turn out not to stack.
    """
    function = ops.Application(node).function
    if items.has_effects(function) or any(None in x.numeric.shape for x in function.results):
        return None

    def build(count: Node, *arguments: Node) -> list[Node]:
        def trip(i: Node) -> Sequence[Node]:
            call(function, [i, *arguments])
            return []

        return ops.repeat(count, trip)

    return _that_may_raise(function_of(types(ops.Application(node).passed), build))


def in_turn(node: CNode) -> FuncGraph:
    """A `vmap` or a `shard` as an ordinary loop."""
    if node.prim is ops.vmap:
        return _that_may_raise(items.loop_over_items(node))
    if parts.is_remote(ops.Shard(node)):
        cause = "a `shard` of a Dask array inside `try` is not supported"
        raise compile_error(cause, node.debug_info.call_path, "move the `try` into the function")
    return _that_may_raise(parts.map_parts(node))
