"""What steers a derivative: `custom_vjp`, `checkpoint`, `mixed_precision` and the two markers."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import (
    FuncGraph,
    Node,
    NodeDebugInfo,
    TraceGradBprop,
    TraceGradFprop,
    TraceGuard,
    TraceMixedPrecision,
)
from anfir.ir.types import Ref
from anfir.library.basics import arrays
from anfir.library.basics.lists import require_fixed_length
from anfir.library.basics.transforms import (
    Checkpoint,
    CustomVjp,
    MixedPrecision,
    Transformed,
    grad_into,
    stop_gradient,
)
from anfir.library.model.examples import example
from anfir.library.model.kinds import from_leaves, kind_of, leaves, number_node
from anfir.library.model.registry import METHODS, rule
from anfir.library.model.staging import Raises, current, require
from anfir.library.model.values import (
    ABSENT,
    NONE,
    Array,
    Dynamic,
    Known,
    Number,
    Record,
    Value,
    describe,
    is_record,
    tuple_of,
)
from anfir.ops.transforms import value_of
from anfir.passes import wrappers
from anfir.passes.specialize.instances import call_instance
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot
from anfir.passes.specialize.transforms.staged import Call, Staged


def _with_floats(tree: Value, change: Callable[[Number | Array], Value]) -> Value:
    """The same containers. A constant float counts too."""

    def leaf(value: Value, _: None) -> Value:
        if isinstance(value, Known) and type(value.value) is float:
            value = Number(number_node(value), python=True)
        return (
            change(value)
            if isinstance(value, Number | Array) and trees.has_floats(value)
            else value
        )

    return trees.with_leaves(tree, None, leaf)


def _now(args: Sequence[Value], snapshot: Snapshot) -> Value:
    for arg in args:
        require_fixed_length(arg)
    return snapshot.take(tuple_of(args))


@rule(stop_gradient)
def _stop_gradient(x: Value) -> Value:
    def stopped(leaf: Value) -> Value:
        if not isinstance(leaf, Number | Array | Known):
            raise Unsupported(f"`stop_gradient` of this {describe(leaf)} is not supported")
        if isinstance(leaf, Number | Array) and trees.has_floats(leaf):
            return attrs.evolve(leaf, leaf=ops.stop_gradient(leaf.node))
        return leaf

    return trees.Trees(stop_gradient).like(Snapshot().take(x), stopped)


@rule(grad_into)
def _grad_into(x: Value, buffer: Value) -> Value:
    def tapped(leaf: Number | Array) -> Value:
        target = next(buffers)
        if target == NONE:
            return leaf
        if not (isinstance(target, Array) and trees.has_floats(target)):
            raise Raises(
                TypeError(f"the buffer must be an array of floats, not {describe(target)}")
            )
        arrays.require_writeable(target, "the buffer")
        ref = target.node
        if not leaf.type.ndim and target.ndim == 1:
            require(ops.equal(ops.size(ref, 0), 1), ValueError, "the buffer must hold one number")
            ref = ops.index(ref, 0, 0)
        trees.conformed(
            Array(ref, arrays.c_order(ref.numeric.ndim)),
            target.dtype,
            ops.shape(leaf.node),
            "the buffer",
        )
        return attrs.evolve(leaf, leaf=ops.grad_into(leaf.node, ref))

    if not current.stage.order:
        return x
    tree = _with_floats(Snapshot().take(x), lambda leaf: leaf)
    buffers = iter(trees.matched(tree, buffer, "the buffer"))
    return _with_floats(tree, tapped)


def checkpoint(target: Call, options: Checkpoint) -> Value:
    if not target.specializer.order:
        return target.run()
    given = target.packed()
    instance = target.instance(kind_of(given), lambda x: target.unpacked(x).run(), TraceGradFprop)
    return call_instance(instance, given, frameless=True, checkpoint=True)


def mixed_precision(target: Call, options: MixedPrecision) -> Value:
    def cast(leaf: Number | Array, dtype: np.dtype[np.generic]) -> Value:
        if leaf.dtype == dtype:
            return leaf
        with TraceGuard(TraceMixedPrecision(NodeDebugInfo())):
            node = arrays.contents(leaf, dtype)
            return (
                arrays.allocate(node, leaf.order)
                if isinstance(leaf, Array)
                else Number(node, False)
            )

    snapshot, count = Snapshot(), len(target.args)
    given = _with_floats(_now([*target.args, *target.kwargs.values()], snapshot), lambda x: x)
    lowered = trees.items(_with_floats(given, lambda leaf: cast(leaf, options.dtype)))
    kwargs = dict(zip(target.kwargs, lowered[count:], strict=True))
    everything = attrs.evolve(target, args=lowered[:count], kwargs=kwargs).packed()
    with target.unchanging(snapshot.sites):
        staged = target.stage(everything, lambda x: target.unpacked(x).run(), TraceMixedPrecision)
    positions, originals = wrappers.written_parameters(staged.graph), trees.floats_of(given)
    pairs = list(zip(originals, trees.floats_of(tuple_of(lowered)), strict=True))
    if sources := {copy.node: x.node for x, copy in pairs if copy is not x}:
        uncast = [sources.get(x, x) for x in staged.operands]
        wrappers.require_separate(uncast, positions, target.specializer.path)
    result = from_leaves(staged.result, iter(wrappers.call(staged.graph, staged.operands)))
    written = [staged.operands[k] for k in positions]
    for original, copy in pairs:
        if isinstance(original, Array) and copy is not original and copy.node in written:
            arrays.require_writeable(original)
            old, new = arrays.contents(original), arrays.contents(copy)
            is_same = ops.equal(ops.cast(old, copy.dtype), new)  # these keep their precision
            arrays.overwrite(original.node, ops.select(is_same, old, ops.cast(new, original.dtype)))
    if not originals:
        return result
    dtype = np.result_type(*map(example, originals))
    return _with_floats(target.trees.of_result(result), lambda leaf: cast(leaf, dtype))


def _defvjp(function: Value, fwd: Value, bwd: Value) -> Value:
    assert isinstance(function, Record)
    if (
        not isinstance(function.detail, CustomVjp)
        or function.home is not ops.current_builder().graph
    ):
        raise Unsupported("in compiled code, `defvjp` must directly follow its `custom_vjp`")
    function.items = function.items[0], fwd, bwd
    return NONE


METHODS[Transformed, "defvjp"] = rule(_defvjp)(_defvjp)


def custom_vjp(target: Call, options: CustomVjp, *rules: Value) -> Value:
    if not target.specializer.order:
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
            raise Raises(TypeError(f"`fwd` must return (out, saved), not {describe(pair)}"))
        out, saved = trees.items(pair)
        return tuple_of([target.trees.of_result(out), saved])

    snapshot = Snapshot()
    args = _with_floats(_now(target.args, snapshot), lambda leaf: leaf)
    everything = attrs.evolve(target, function=rules[0], args=trees.items(args)).packed()
    with target.unchanging(snapshot.sites):
        forward = target.closed(target.stage(everything, run_forward, TraceGradFprop, -1))
    return _CustomCall(target, args, forward, rules[1]).emit()


class _CustomCall:
    """Brings the user's two rules to the form that the primitive `custom_vjp` has."""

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
        return _with_floats(out, lambda leaf: trees.holding(next(outputs), leaf))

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
        count, width = len(self._outputs), len(leaves(self._out))

        def build(*given: Node) -> list[Node]:
            out, rest = list(given[:width]), given[width : len(given) - count]
            for k, cotangent in zip(self._outputs, given[len(given) - count :], strict=True):
                out[k] = _as(out[k], cotangent, writeable=True)
            split = len(rest) - len(self._backward.operands)
            arguments = [*wrappers.duplicates(rest[:split]), *out, *rest[split:]]
            results = wrappers.call(self._backward.graph, arguments)
            if self._backward.result is ABSENT:
                return [ops.filler(value_of(x)) for x in forward.parameters[: len(self._inputs)]]
            return list(map(wrappers.as_value, results))

        results = wrappers.types(forward.results)
        return wrappers.function_of([*results[count:], *results[:count]], build)


def _as(model: Node, value: Node, writeable: bool = False) -> Node:
    return wrappers.as_reference(value, writeable) if type(model.type) is Ref else value


def _float_positions(tree: Value) -> list[int]:
    """Among all its leaves."""
    numbered = from_leaves(tree, iter(range(len(leaves(tree)))))  # type: ignore[arg-type]
    pairs = zip(trees.leaves_of(tree), trees.leaves_of(numbered), strict=True)
    return [
        number.leaf
        for leaf, number in pairs
        if trees.has_floats(leaf) and isinstance(number, Dynamic)
    ]
