"""Forward and reverse mode through a `custom_vjp`."""

import math

from anfir import ops
from anfir.errors import compile_error
from anfir.ir import CNode, ValueNode
from anfir.ops.attributes import FRAMELESS
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.augmentation import Augmenter
from anfir.passes.autodiff.backward import Backward
from anfir.passes.autodiff.poles import Rules
from anfir.passes.wrappers import applied, call, holds_nan, weighted, zeros_as


def _use_up(custom: ops.CustomVjp, activity: Activity) -> None:
    """Replace a `custom_vjp` with a plain call of its forward rule.

    An outer derivative must differentiate the rules' own code, since their residuals depend on its
    inputs.
    """
    node, arguments, (inputs, _) = custom.node, custom.arguments, custom.counts
    for captured in arguments[inputs:]:
        if activity.has_cotangent(captured) or activity.has_shadow(captured):
            raise compile_error(
                "this `custom_vjp` function captures a value that is being differentiated",
                node.debug_info.call_path,
                "pass the value as an argument",
            )
    node.inputs = node.operands[0], *arguments
    FRAMELESS.mark(node)


def pull_back(backward: Backward, node: CNode) -> None:
    custom = ops.CustomVjp(node)
    rule, (inputs, outputs) = custom.backward, custom.counts
    results, arguments = custom.function.results, custom.arguments
    cotangents = [backward.result_cotangent(node, k, results[k]) for k in range(outputs)]
    saved = [backward.result(node, k) for k in range(outputs, len(results))]
    _use_up(custom, backward.program.activity)
    gradients = call(rule, [*backward.residuals.values(saved), *cotangents])
    for argument, gradient in zip(arguments[:inputs], gradients, strict=True):
        backward.add_foreign(argument, gradient)


def push_forward(tangents: Augmenter, node: CNode, rules: Rules) -> None:
    """Forward mode, by transposing the backward rule.

    That rule is linear in the cotangents, so its gradient by them is its transpose.
    """
    custom = ops.CustomVjp(node)
    rule, (inputs, outputs) = custom.backward, custom.counts
    arguments = custom.arguments[:inputs]
    given = {k: tangents.of[x] for k, x in enumerate(arguments) if x in tangents.of}
    _use_up(custom, tangents.activity)
    results = ops.current_builder().items(node)
    wrt = tuple(range(len(results) - outputs, len(results)))
    operands = *results[outputs:], *map(zeros_as, results[:outputs]), *given.values()
    found = applied(ops.j, ValueNode(weighted(rule, list(given))), wrt, *operands)[1:]
    # That gradient lets a zero remove a NaN, which a tangent from a pole must survive.
    singular = [given[k] for k in given if rules.is_singular(arguments[k])]
    for has_nan in map(holds_nan, singular):
        found = [ops.select(ops.equal(x, 0), ops.select(has_nan, math.nan, x), x) for x in found]
    tangents.of_results.update(((node, k), tangent) for k, tangent in enumerate(found))
