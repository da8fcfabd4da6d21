"""`custom_vjp`: the call, with typed graphs of its two rules."""

import itertools

import attrs

from anfir import ops
from anfir.calling.transforms import (
    CustomJvp,
    CustomVjp,
    Transformed,
)
from anfir.errors import Unsupported
from anfir.ir import (
    FuncGraph,
    Node,
    TraceGradBprop,
    TraceGradFprop,
)
from anfir.ir.types import Ref
from anfir.library.abstract.kinds import from_leaves, kind_of, leaf_types, leaves
from anfir.library.abstract.registry import METHODS, rule
from anfir.library.abstract.staging import Raises
from anfir.library.abstract.values import (
    ABSENT,
    NONE,
    Dynamic,
    Record,
    Value,
    describe,
    is_record,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.ops.transforms import value_of
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot, as_of_now
from anfir.passes.specialize.transforms.staged import Call, Staged


def _give_rules(function: Value, kind: type, mode: str, *rules: Value) -> None:
    assert isinstance(function, Record)
    if not isinstance(function.detail, kind) or function.home is not ops.current_builder().graph:
        raise Unsupported(f"in compiled code, `def{mode}` must directly follow its `custom_{mode}`")
    function.items = function.items[0], *rules


def _defvjp(function: Value, fwd: Value, bwd: Value) -> Value:
    _give_rules(function, CustomVjp, "vjp", fwd, bwd)
    return NONE


def _defjvp(function: Value, rule: Value) -> Value:
    _give_rules(function, CustomJvp, "jvp", rule)
    return rule


METHODS[Transformed, "defvjp"] = rule(_defvjp)(_defvjp)
METHODS[Transformed, "defjvp"] = rule(_defjvp)(_defjvp)


def custom_vjp(target: Call, options: CustomVjp, *rules: Value) -> Value:
    if not target.specializer.derivative_order:
        return target.run()
    if not rules:
        raise Unsupported("this `custom_vjp` function has no rules", "call its `defvjp(fwd, bwd)`")
    given, named = target.specializer.by_position(target.function, target.args, target.kwargs)
    if named:
        raise Unsupported("the rules of a `custom_vjp` function take arguments by position only")
    target = attrs.evolve(target, args=given, kwargs={})

    def run_forward(everything: Record) -> Value:
        pair = target.unpacked(everything).run()
        if not is_record(pair, tuple, list) or len(trees.items(pair)) != 2:
            raise trees.misfit(
                pair, TypeError(f"`fwd` must return (out, saved), not {describe(pair)}")
            )
        out, saved = trees.items(pair)
        return tuple_of([target.trees.of_result(out), saved])

    snapshot = Snapshot()
    args = trees.with_floats(as_of_now(target.args, snapshot), lambda leaf: leaf)
    everything = attrs.evolve(target, function=rules[0], args=trees.items(args)).packed()
    with target.unchanging(snapshot.sites):
        forward = target.closed(target.stage(everything, run_forward, TraceGradFprop, -1))
    return _CustomCall(target, args, forward, rules[1]).emit()


class _CustomCall:
    """Adapts the user's two rules to the signatures that the primitive `custom_vjp` expects."""

    def __init__(self, target: Call, args: Value, forward: Staged, bwd: Value) -> None:
        self._target, self._args, self._forward = target, args, forward
        self._out, saved = trees.items(forward.result)
        self._inputs, self._outputs = _float_positions(args), _float_positions(self._out)
        if set(wrappers.written_parameters(forward.graph)) & set(self._inputs):
            raise Unsupported("a `custom_vjp` function must not write to its arguments")
        floats = trees.floats_of(args)
        shapes = tuple_of(tuple_of(map(Dynamic, ops.shape(x.node))) for x in floats)
        self._extras = tuple_of([bwd, shapes])
        kind = tuple_of([saved, self._out, kind_of(self._extras)])
        instance = target.instance(kind, self._run_backward, TraceGradBprop, -1)
        self._backward = target.closed(
            Staged(instance.graph, leaves(self._extras), instance.result)
        )

    def _run_backward(self, everything: Record) -> Value:
        saved, out, extras = everything.items
        (bwd, shapes), role = trees.items(extras), "a gradient from `bwd`"
        cotangent = self._target.trees.of_floats(out, iter(trees.floats_of(out)))
        returned = self._target.specializer.call(bwd, [saved, cotangent], {})
        if not is_record(returned, tuple, list) or len(trees.items(returned)) != len(
            self._target.args
        ):
            raise Raises(TypeError("`bwd` must return a tuple with one gradient for each argument"))
        given = trees.matched(self._args, tuple_of(trees.items(returned)), role)
        each = zip(given, trees.floats_of(self._args), trees.items(shapes), strict=True)
        nodes = (trees.conformed(leaf, x.dtype, leaves(shape), role) for leaf, x, shape in each)
        return tuple_of(map(arrays.result, nodes))

    def emit(self) -> Value:
        operands = self._forward.operands
        values = [wrappers.as_value(operands[k]) for k in self._inputs]
        others = [x for k, x in enumerate(operands) if k not in self._inputs]
        given = [*values, *others, *self._backward.operands]
        forward = wrappers.function_of(wrappers.types(given), self._build_forward)
        counts = len(self._inputs), len(self._outputs)
        results = wrappers.applied(
            ops.custom_vjp, forward, self._backward_for(forward), counts, *given
        )
        outputs = iter(results)
        out = from_leaves(self._out, iter(results[len(self._outputs) :]))
        return trees.with_floats(out, lambda leaf: trees.holding(next(outputs), leaf))

    def _build_forward(self, *given: Node) -> list[Node]:
        """Gives the floats of the result as values, all its leaves, and what `bwd` needs."""
        values, others = iter(given), iter(given[len(self._inputs) :])
        arguments = [
            _as(parameter, next(values)) if k in self._inputs else next(others)
            for k, parameter in enumerate(self._forward.graph.parameters)
        ]
        results = wrappers.call(self._forward.graph, arguments)
        return [*(wrappers.as_value(results[k]) for k in self._outputs), *results, *others]

    def _backward_for(self, forward: FuncGraph) -> FuncGraph:
        count, width = len(self._outputs), len(leaf_types(self._out))

        def build(*given: Node) -> list[Node]:
            out, rest = list(given[:width]), given[width : len(given) - count]
            for k, cotangent in zip(self._outputs, given[len(given) - count :], strict=True):
                out[k] = _as(out[k], trees.other_convention(cotangent), writeable=True)
            split = len(rest) - len(self._backward.operands)
            arguments = [*wrappers.duplicates(rest[:split]), *out, *rest[split:]]
            results = wrappers.call(self._backward.graph, arguments)
            if self._backward.result is ABSENT:
                return [ops.filler(value_of(x)) for x in forward.parameters[: len(self._inputs)]]
            return [trees.other_convention(wrappers.as_value(x)) for x in results]

        results = wrappers.types(forward.results)
        return wrappers.function_of([*results[count:], *results[:count]], build)


def _as(model: Node, value: Node, writeable: bool = False) -> Node:
    return wrappers.as_reference(value, writeable) if type(model.type) is Ref else value


def _float_positions(tree: Value) -> list[int]:
    """The positions of the tree's floats among all of its leaves."""
    numbered = from_leaves(tree, map(ops.constant, itertools.count()))
    pairs = zip(trees.leaves_of(tree), trees.leaves_of(numbered), strict=True)
    return [
        int(number.node.value)
        for leaf, number in pairs
        if trees.has_floats(leaf) and isinstance(number, Dynamic)
    ]
