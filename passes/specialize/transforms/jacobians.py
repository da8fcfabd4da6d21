"""`jacobian`: a derivative for each input element or each output one, whichever are fewer."""

import functools
import itertools

import numpy as np

from anfir import ops
from anfir.calling.sparsity import BLOCK
from anfir.calling.transforms import Jacobian
from anfir.ir import Node
from anfir.ir.types import INT, is_complex
from anfir.library.abstract.staging import refuse_unless
from anfir.library.abstract.values import NONE, Value, is_complex_value, tuple_of
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.derivatives import (
    Differentiated,
    as_gradient,
    chosen_positions,
    differentiating,
    require_floats,
    result_tree,
)
from anfir.passes.specialize.transforms.products import Products
from anfir.passes.specialize.transforms.sparse_jacobians import sparse_blocks
from anfir.passes.specialize.transforms.staged import Call


def jacobian(target: Call, options: Jacobian) -> Value:
    positions = chosen_positions(target, options.argnums)

    def build(found: Differentiated) -> Value:
        require_floats(found, positions)
        outputs = trees.floats_of(found.tree)
        is_one_float = len(outputs) == 1 and not outputs[0].type.ndim and found.outputs == (0,)
        if is_one_float and not (options.is_sparse or is_complex_value(outputs[0])):
            tree, returned, blocks = _of_one_float(found)
        else:
            products = Products(target, found)
            tree, returned = products.tree, products.returned
            if options.is_sparse:
                blocks = sparse_blocks(target.specializer, products, options.is_square)
            else:
                kinds = itertools.cycle(one.kind for floats in found.floats for one in floats)
                blocks = list(map(as_gradient, _dense_blocks(products, options.is_square), kinds))

        def by_arguments(leaf: Value) -> Value:
            if not trees.has_floats(leaf):
                return NONE
            each = [target.trees.of_floats(kind, remaining) for kind in found.kinds]
            return tuple_of(each) if isinstance(options.argnums, tuple) else each[0]

        remaining = iter(blocks)
        whole = target.trees.like(tree, by_arguments)
        return tuple_of([whole, trees.items(returned)[1]]) if options.has_aux else whole

    return differentiating(target, positions, result_tree(target, options.has_aux), build)


def _of_one_float(found: Differentiated) -> tuple[Value, Value, list[Value]]:
    graph, operands = found.staged.graph, found.staged.operands
    results = iter(wrappers.with_gradients(graph, 0, found.wrt, operands))
    return *found.finish(results), list(found.gradient_leaves(results))


def _dense_blocks(products: Products, is_square: bool) -> list[Node]:
    is_forward = ops.less_equal(products.inputs.total, products.outputs.total)
    if products.needs_reverse:
        is_forward = ops.constant(False)
    if is_square or not products.outputs.shapes:
        is_forward = ops.constant(True)
    blocks = ops.branch(
        is_forward, *(functools.partial(_blocks, products, x) for x in (True, False))
    )
    return [ops.new(block) if block.numeric.ndim else block for block in blocks]


def _blocks(products: Products, is_forward: bool) -> list[Node]:
    """For each output, one block for each input."""
    (seeds, others), inputs, outputs = products.sides(is_forward), products.inputs, products.outputs
    kinds = zip(others.dtypes, others.shapes, strict=True)
    stacks = [ops.empty(dtype, seeds.total, *shape) for dtype, shape in kinds]

    def fill(number: Node) -> list[Node]:
        first = ops.multiply(number, BLOCK)
        count = ops.minimum(ops.subtract(seeds.total, first), BLOCK)
        results = products.take(is_forward, count, lambda i: seeds.unit(ops.add(first, i)))
        for stack, rows in zip(stacks, results, strict=True):
            ops.store(ops.slice_(stack, 0, first, count, 1), rows)
        return []

    def block(output: int, input_: int) -> Node:
        seed, other = (input_, output) if is_forward else (output, input_)
        start, size = seeds.starts[seed], seeds.sizes[seed]
        rows = ops.load(ops.slice_(stacks[other], 0, start, size, 1))
        if seeds.dtypes[seed].kind == "c":
            second = ops.load(ops.slice_(stacks[other], 0, ops.add(start, size), size, 1))
            rows = _of_both_parts(rows, second, is_forward)
        if is_forward:
            rows = ops.transpose(rows, (*range(1, rows.numeric.ndim), 0))
        elif others.dtypes[other].kind == "c":
            rows = ops.conjugate(rows)
        whole = ops.reshape(rows, *outputs.shapes[output], *inputs.shapes[input_])
        return ops.cast(whole, products.dtype_of(output, input_))

    count = ops.floor_divide(ops.add(seeds.total, BLOCK - 1), BLOCK)
    if ops.constant_or(count) == 1:  # so that the number of seeds stays a constant
        fill(ops.constant(0))
    else:
        ops.repeat(count, fill)
    pairs = itertools.product(range(len(outputs.shapes)), range(len(inputs.shapes)))
    return list(itertools.starmap(block, pairs))


def _of_both_parts(first: Node, second: Node, is_forward: bool) -> Node:
    """From the products with the seeds 1 and i. Complex by complex needs a holomorphic function."""
    if not is_complex(first.type):
        return ops.make_complex(first, ops.negative(second) if is_forward else second)
    axes, limit = tuple(range(first.numeric.ndim)), np.finfo(first.numeric.dtype).eps ** 0.5
    gap, size = ops.subtract(second, ops.multiply(first, 1j)), ops.absolute(first)
    excess = ops.subtract(ops.absolute(gap), ops.multiply(size, float(limit)))
    noise = ops.multiply(ops.reduce_sum(size, axes), float(limit) ** 2)
    count = ops.reduce_sum(ops.cast(ops.greater(excess, noise), INT.dtype), axes)
    refuse_unless(
        ops.equal(count, 0),
        "this complex result is not holomorphic in its complex argument, so it has no Jacobian",
        "differentiate by the real and imaginary parts, or use `anfir.jvp`",
    )
    return first
