"""`custom_jvp`: the value, with the derivatives of a twin that is made of the rule.

Let `d` be zero, with the derivatives of `x`. Then `f(x)` is `f(x0)` plus the integral of the rule's
tangent at `(x0 + s * d, d)` for `s` from 0 to 1. Gauss points give that integral exactly up to the
order that is asked for, and the transforms differentiate it as they do any code.
"""

import functools
from collections.abc import Hashable

import attrs
import numpy as np

from anfir import ops
from anfir.calling.transforms import CustomJvp
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.library.abstract.values import Array, Number, Record, Value, describe, is_record
from anfir.library.emit import arrays
from anfir.ops.slopes import differentiated_as
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.snapshots import Snapshot, as_of_now
from anfir.passes.specialize.transforms.staged import Call


def custom_jvp(target: Call, options: CustomJvp, *rules: Value) -> Value:
    specializer, function = target.specializer, target.function
    # A rule that calls its own function needs one order less of it.
    key: Hashable = function.detail if isinstance(function, Record) else function
    order = specializer.derivative_order - specializer.open_rules.count(key)
    if order <= 0:
        return target.run()
    if not rules:
        raise Unsupported("this `custom_jvp` function has no rule", "call its `defjvp(rule)`")
    given, named = specializer.by_position(function, target.args, target.kwargs)
    if named:
        raise Unsupported("the rule of a `custom_jvp` function takes arguments by position only")
    args = trees.with_floats(as_of_now(given, Snapshot()), lambda leaf: leaf)
    specializer.open_rules += (key,)
    try:
        return _with_twin(target, rules[0], args, order)
    finally:
        specializer.open_rules = specializer.open_rules[:-1]


def _moved(args: Value, share: float) -> Value:
    """The same values, which move by this share of what the arguments do."""

    def leaf(x: Number | Array) -> Value:
        node = arrays.contents(x)
        still = ops.stop_gradient(node)
        moving = differentiated_as(still, ops.multiply(node, share)) if share else still
        return trees.holding(moving, x)

    return trees.with_floats(args, leaf)


def _variation(x: Number | Array) -> Value:
    node = arrays.contents(x)
    return trees.holding(differentiated_as(wrappers.zeros_as(node), node), x)


def _with_twin(target: Call, rule: Value, args: Value, order: int) -> Value:
    def at(share: float) -> tuple[Value, ...]:
        tangents = target.trees.of_floats(args, map(_variation, trees.floats_of(args)))
        pair = target.specializer.call(rule, [_moved(args, share), tangents], {})
        if not is_record(pair, tuple, list) or len(trees.items(pair)) != 2:
            cause = f"the rule must return (out, tangent), not {describe(pair)}"
            raise trees.misfit(pair, TypeError(cause))
        return trees.items(pair)

    if order == 1:
        out, tangent = at(0.0)
        weighted = [(1.0, tangent)]
    else:
        out = attrs.evolve(target, args=trees.items(_moved(args, 0.0)), kwargs={}).run()
        points, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
        weighted = [
            (float(w) / 2, at(float(1 + x) / 2)[1]) for x, w in zip(points, weights, strict=True)
        ]
    out, role = target.trees.of_result(out), "the tangent from the rule"
    columns = iter(zip(*(trees.matched(out, x, role) for _, x in weighted), strict=True))

    def with_slope(leaf: Number | Array) -> Value:
        node = arrays.contents(leaf)
        terms: list[Node] = [node]  # it has the derivatives by what the function captures
        for (weight, _), part in zip(weighted, next(columns), strict=True):
            terms.append(
                ops.multiply(trees.conformed(part, leaf.dtype, ops.shape(node), role), weight)
            )
        twin = functools.reduce(ops.add, terms)
        return trees.holding(differentiated_as(ops.stop_gradient(node), twin), leaf)

    return trees.with_floats(out, with_slope)
