"""`jacobian`: a derivative for each input element or each output one, whichever are fewer."""

import functools
import itertools
from collections.abc import Callable, Sequence

from anfir import ops
from anfir.calling.transforms import Jacobian
from anfir.ir import Node, statements
from anfir.ir.types import INT, DType
from anfir.library.abstract.values import NONE, Value, tuple_of
from anfir.library.emit import arrays
from anfir.ops.attributes import CHECKED
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.derivatives import (
    Differentiated,
    chosen_positions,
    differentiating,
    require_floats,
    result_tree,
)
from anfir.passes.specialize.transforms.pullbacks import replayable
from anfir.passes.specialize.transforms.staged import Call

BLOCK = 32  # derivatives taken at once: enough for matrix products, and a bound on memory


class _Side:
    """The floats of the inputs or of the outputs, numbered end to end."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.dtypes: list[DType] = [node.numeric.dtype for node in nodes]
        self.shapes = [ops.shape(node) for node in nodes]
        self.sizes = list(map(arrays.product, self.shapes))
        *self.starts, self.total = itertools.accumulate(
            self.sizes, ops.add, initial=ops.constant(0)
        )

    def unit(self, number: Node) -> list[Node]:
        """A basis vector: zeros, with a one at element `number`."""
        values = []
        for dtype, shape, size, start in zip(
            self.dtypes, self.shapes, self.sizes, self.starts, strict=True
        ):
            positions = ops.reshape(ops.iota(size), *shape) if shape else ops.constant(0)
            values.append(ops.cast(ops.equal(positions, ops.subtract(number, start)), dtype))
        return values


def jacobian(target: Call, options: Jacobian) -> Value:
    positions = chosen_positions(target, options.argnums)

    def build(found: Differentiated) -> Value:
        require_floats(found, positions)
        outputs = trees.floats_of(found.tree)
        if len(outputs) == 1 and not outputs[0].type.ndim and found.outputs == (0,):
            tree, returned, blocks = _of_one_float(found)
        else:
            tree, returned, blocks = _of_arrays(target, found, options.is_square)

        def by_arguments(leaf: Value) -> Value:
            if not trees.has_floats(leaf):
                return NONE
            each = found.gradients(remaining, target.trees)
            return tuple_of(each) if isinstance(options.argnums, tuple) else each[0]

        remaining = iter(blocks)
        whole = target.trees.like(tree, by_arguments)
        return tuple_of([whole, trees.items(returned)[1]]) if options.has_aux else whole

    return differentiating(target, positions, result_tree(target, options.has_aux), build)


def _of_one_float(found: Differentiated) -> tuple[Value, Value, list[Node]]:
    graph, operands = found.staged.graph, found.staged.operands
    results = iter(wrappers.with_gradients(graph, 0, found.wrt, operands))
    return *found.finish(results), list(results)


def _of_arrays(
    target: Call, staged: Differentiated, is_square: bool
) -> tuple[Value, Value, list[Node]]:
    found = replayable(target, staged)
    graph, operands = found.staged.graph, found.staged.operands
    # Unlike a pullback, it runs again at once: only the function can have changed its inputs.
    copied = found.duplicates if wrappers.written_parameters(graph) else list
    saved = copied(operands)
    tree, returned = found.finish(iter(wrappers.call(graph, operands)))
    inputs = _Side([operands[k] for k in found.wrt])
    outputs = _Side([x.node for x in trees.floats_of(tree)])
    is_forward = ops.less_equal(inputs.total, outputs.total)
    if any(node.prim in (ops.custom_vjp, ops.grad_into) for node in statements(graph)):
        is_forward = ops.constant(False)  # these two are written for reverse mode
    if is_square or not outputs.shapes:
        is_forward = ops.constant(True)
    sides = (
        functools.partial(_blocks, found, lambda: copied(saved), inputs, outputs, x)
        for x in (True, False)
    )
    blocks = ops.branch(is_forward, *sides)
    return tree, returned, [ops.new(block) if block.numeric.ndim else block for block in blocks]


def _blocks(
    found: Differentiated,
    restored: Callable[[], list[Node]],
    inputs: _Side,
    outputs: _Side,
    is_forward: bool,
) -> list[Node]:
    """For each output, one block for each input."""
    seeds, others = (inputs, outputs) if is_forward else (outputs, inputs)
    graph = found.staged.graph

    def derivative(i: Node, first: Node) -> list[Node]:
        unit, arguments = seeds.unit(ops.add(first, i)), restored()
        if is_forward:
            results = wrappers.applied(ops.jvp, graph, found.wrt, found.outputs, *unit, *arguments)
            return results[len(graph.results) :]
        cotangents = dict(zip(found.outputs, unit, strict=True))
        return [
            *map(wrappers.as_value, wrappers.pull_back(graph, found.wrt, arguments, cotangents))
        ]

    function, captured = wrappers.closed(wrappers.function_of([INT, INT], derivative))
    is_checked = all(
        node.prim is not ops.custom_vjp for node in statements(graph)
    )  # by the first run
    kinds = zip(others.dtypes, others.shapes, strict=True)
    stacks = [ops.empty(dtype, seeds.total, *shape) for dtype, shape in kinds]

    def fill(number: Node) -> list[Node]:
        first = ops.multiply(number, BLOCK)
        count = ops.minimum(ops.subtract(seeds.total, first), BLOCK)
        builder = ops.current_builder()
        mapped = builder.emit(
            ops.vmap, function, count, first, *captured, attrs=CHECKED.on(is_checked)
        )
        results = builder.items(mapped)
        for stack, rows in zip(stacks, results, strict=True):
            ops.store(ops.slice_(stack, 0, first, count, 1), rows)
        return []

    def block(output: int, input_: int) -> Node:
        seed, other = (input_, output) if is_forward else (output, input_)
        rows = ops.load(ops.slice_(stacks[other], 0, seeds.starts[seed], seeds.sizes[seed], 1))
        if is_forward:
            rows = ops.transpose(rows, (*range(1, rows.numeric.ndim), 0))
        whole = ops.reshape(rows, *outputs.shapes[output], *inputs.shapes[input_])
        return ops.cast(whole, inputs.dtypes[input_])

    ops.repeat(ops.floor_divide(ops.add(seeds.total, BLOCK - 1), BLOCK), fill)
    pairs = itertools.product(range(len(outputs.shapes)), range(len(inputs.shapes)))
    return list(itertools.starmap(block, pairs))
