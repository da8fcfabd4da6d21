"""The derivative of a `shard` is a shard of the derivative, so each part's is computed locally."""

from collections.abc import Sequence

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, ValueNode
from anfir.ir.types import Tuple, is_complex, is_inexact
from anfir.ops.attributes import SINGULAR
from anfir.ops.structured import Hidden
from anfir.passes.autodiff.augmentation import Augmenter
from anfir.passes.autodiff.backward import Backward
from anfir.passes.autodiff.poles import is_used
from anfir.passes.wrappers import applied, call, function_of, types, weighted, with_gradients


def _widen(node: CNode, function: FuncGraph, sums: Sequence[bool]) -> range:
    """Make the shard run `function`, which has more results, and return their positions."""
    _, splits, old, *rest = node.operands
    sums = *old.value, *sums
    node.type = ops.shard.infer(ValueNode(function), splits, ValueNode(sums), *rest)
    node.inputs = ops.shard.node, ValueNode(Hidden(function)), splits, ValueNode(sums), *rest
    return range(len(old.value), len(sums))


def push_forward(tangents: Augmenter, node: CNode) -> None:
    shard = ops.Shard(node)
    function, arguments, splits, sums = shard.function, shard.arguments, shard.splits, shard.sums
    wrt = tuple(k for k, argument in enumerate(arguments) if argument in tangents.of)
    outputs = tuple(k for k, result in enumerate(function.results) if is_inexact(result.type))
    SINGULAR.set(function, True)

    def with_tangents(*given: Node) -> list[Node]:
        return applied(
            ops.jvp, function, wrt, outputs, *given[len(splits) :], *given[: len(splits)]
        )

    parameters = [*function.parameters, *(function.parameters[k] for k in wrt)]
    node.inputs = *node.inputs, *(tangents.of[arguments[k]] for k in wrt)
    shard.splits = *splits, *(splits[k] for k in wrt)
    added = _widen(node, function_of(types(parameters), with_tangents), [sums[k] for k in outputs])
    tangents.positions.update(((node, k), new) for k, new in zip(outputs, added, strict=True))


def pull_back(backward: Backward, node: CNode) -> None:
    assert isinstance(node.type, Tuple)
    wrt = backward.program.varying(ops.Shard(node).arguments)
    cotangents = {k: g for k in range(len(node.type.items)) if (g := backward.arrived(node, k))}
    moving = [*cotangents.values(), *(ops.Shard(node).arguments[k] for k in wrt)]
    is_one_number = len(cotangents) == 1 and not any(g.numeric.ndim for g in cotangents.values())
    if is_one_number and not any(is_complex(x.type) for x in moving):
        gradients = _in_one_pass(backward, node, wrt, *cotangents.popitem())
    else:
        gradients = _in_a_second_pass(backward, node, wrt, cotangents)
    for k, gradient in zip(wrt, gradients, strict=True):
        backward.add_foreign(ops.Shard(node).arguments[k], gradient)


def _in_one_pass(
    backward: Backward, node: CNode, wrt: list[int], output: int, cotangent: Node
) -> list[Node]:
    """Compute the gradient of one summed result in the forward shard, and scale it afterwards."""
    shard = ops.Shard(node)
    function, splits = shard.function, shard.splits

    wider = function_of(
        types(function.parameters), lambda *given: with_gradients(function, output, wrt, given)
    )
    added = _widen(node, wider, [splits[k] is None for k in wrt])
    gradients = backward.residuals.values([backward.result(node, k) for k in added])
    return [ops.scale_at_pole(ops.cast(cotangent, x.numeric.dtype), x, 0) for x in gradients]


def _in_a_second_pass(
    backward: Backward, node: CNode, wrt: list[int], cotangents: dict[int, Node]
) -> list[Node]:
    shard = ops.Shard(node)
    function, count, splits, sums = shard.function, len(shard.arguments), shard.splits, shard.sums
    joined = [k for k in cotangents if not sums[k]]

    def with_lengths(*given: Node) -> list[Node]:
        results = call(function, given)
        return [*results, *(ops.expand_dims(ops.size(results[k], 0), 0) for k in joined)]

    def gradients(*given: Node) -> list[Node]:
        arguments = given[: count + len(cotangents)]
        # With the weights among its singular inputs, a zero in them counts as a computed one.
        inputs = *wrt, *range(count, len(arguments))
        objective = weighted(function, list(cotangents), is_used)
        SINGULAR.set(objective, True)
        return applied(ops.j, objective, inputs, *arguments)[1 : 1 + len(wrt)]

    wider = function_of(types(function.parameters), with_lengths)
    lengths = [backward.result(node, k) for k in _widen(node, wider, [False] * len(joined))]
    first_length = count + len(cotangents)
    splits += tuple(None if sums[k] else first_length + joined.index(k) for k in cotangents)
    taken = [*function.parameters, *(function.results[k] for k in cotangents), *lengths]
    saved = backward.residuals.values(shard.passed)
    return applied(
        ops.shard,
        function_of(types(taken), gradients),
        splits + (None,) * len(joined),
        tuple(splits[k] is None for k in wrt),
        *saved,
        *cotangents.values(),
        *backward.residuals.values(lengths),
    )
