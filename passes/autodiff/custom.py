"""Both modes through a `custom_vjp`."""

import math

from anfir import ops
from anfir.analysis.structure import call_arguments
from anfir.errors import compile_error
from anfir.ir import CNode, ValueNode
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.augmentation import Twins
from anfir.passes.autodiff.backward import Backward
from anfir.passes.autodiff.poles import Rules
from anfir.passes.autodiff.sealing import graph_at
from anfir.passes.wrappers import applied, call, holds_nan, weighted, zeros_as


def _use_up(node: CNode, activity: Activity) -> None:
    """An outer derivative goes through the rules' own code, as what they save depends on it."""
    arguments = call_arguments(node)
    for captured in arguments[node.operands[2].value[0] :]:
        if activity.has_cotangent(captured) or activity.has_shadow(captured):
            raise compile_error(
                "this `custom_vjp` function captures a value that is being differentiated",
                node.debug_info.call_path,
                "pass the value as an argument",
            )
    node.inputs = node.operands[0], *arguments
    node.attrs["frameless"] = True


def pull_back(backward: Backward, node: CNode) -> None:
    rule, (inputs, outputs) = graph_at(node, 1), node.operands[2].value
    results, arguments = graph_at(node, 0).results, call_arguments(node)
    cotangents = [backward.result_cotangent(node, k, results[k]) for k in range(outputs)]
    saved = [backward.result(node, k) for k in range(outputs, len(results))]
    _use_up(node, backward.program.activity)
    gradients = call(rule, [*backward.residuals.values(saved), *cotangents])
    for argument, gradient in zip(arguments[:inputs], gradients, strict=True):
        backward.add_foreign(argument, gradient)


def push_forward(tangents: Twins, node: CNode, rules: Rules) -> None:
    """The rule is linear in the cotangents, so its own gradient by them is its transpose."""
    rule, (inputs, outputs) = graph_at(node, 1), node.operands[2].value
    arguments = call_arguments(node)[:inputs]
    given = {k: tangents.of[x] for k, x in enumerate(arguments) if x in tangents.of}
    _use_up(node, tangents.activity)
    results = ops.current_builder().items(node)
    wrt = tuple(range(len(results) - outputs, len(results)))
    operands = *results[outputs:], *map(zeros_as, results[:outputs]), *given.values()
    found = applied(ops.j, ValueNode(weighted(rule, list(given))), wrt, *operands)[1:]
    # That gradient lets a zero remove a NaN, which a tangent from a pole must survive.
    singular = [given[k] for k in given if rules.is_singular(arguments[k])]
    for has_nan in map(holds_nan, singular):
        found = [ops.select(ops.equal(x, 0), ops.select(has_nan, math.nan, x), x) for x in found]
    tangents.of_results.update(((node, k), tangent) for k, tangent in enumerate(found))
