"""Takes the gradient of a time loop's weight matrix as one product, after the backward loop.

    for t in reversed(range(n)):            for t in reversed(range(n)):
        dw += x[t].T @ g           ->           xs[t], gs[t] = x[t], g
                                            dw += xs.reshape(-1, m).T @ gs.reshape(-1, k)

Each thin product on the left would be a pass over all of `dw`.
"""

import math
from typing import NamedTuple

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import is_float, static_shape
from anfir.ops.matrix_products import flipped

_LEAST_SAVING = 2  # how many times as large as its factors the product must be
_MAX_TERMS = 16


class StackedProduct(NamedTuple):
    stacks: tuple[Node, Node]

    def total(self) -> Node:
        def rows(stack: Node) -> Node:
            trips, inner, width = ops.shape(stack)
            return ops.reshape(ops.load(stack), ops.multiply(trips, inner), width)

        left, right = map(rows, self.stacks)
        return ops.matmul(flipped(left), right)


def stack_products(
    total: Node, around: FuncGraph, trips: Node, step: Node, depth: int = 0
) -> tuple[Node, list[StackedProduct]]:
    """Takes the thin products out of a sum that a trip adds to. `around` holds the loop."""
    if not (isinstance(total, CNode) and total.prim is ops.add and is_float(total.type)):
        return total, []
    builder, (so_far, term) = ops.current_builder(), total.operands
    if total.func_graph is not builder.graph or total.numeric.ndim != 2 or depth == _MAX_TERMS:
        return total, []
    rest, found = stack_products(so_far, around, trips, step, depth + 1)
    if (factors := _thin_factors(term)) is None:
        return (ops.add(rest, term) if found else total), found
    with builder.at(around):
        count = ops.maximum(trips, 0)
        left, right = (ops.empty(x.numeric.dtype, count, *x.numeric.shape) for x in factors)
    for stack, factor in zip((left, right), factors, strict=True):
        ops.store(ops.index(stack, 0, step), factor)
    return rest, [*found, StackedProduct((left, right))]


def _thin_factors(term: Node) -> tuple[Node, Node] | None:
    """`a` and `b`, if the term is `a.T @ b`."""
    is_flipped = term.is_apply(ops.transpose)
    product = term.operands[0] if is_flipped and isinstance(term, CNode) else term
    if not (isinstance(product, CNode) and product.prim is ops.matmul):
        return None
    sizes = [static_shape(x.type) for x in (product, *product.operands)]
    if None in sizes:
        return None
    own, *others = (math.prod(shape or ()) for shape in sizes)
    if own < max(_LEAST_SAVING * sum(others), 1024):
        return None
    a, b = product.operands
    return (b, flipped(a)) if is_flipped else (flipped(a), b)
