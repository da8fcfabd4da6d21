"""The products of a Jacobian with several vectors at once, from which it is put together."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from anfir import ops
from anfir.ir import Node, statements
from anfir.ir.types import INT, DType, part_dtype
from anfir.library.emit import arrays
from anfir.ops.attributes import CHECKED, SEEDS
from anfir.passes import wrappers
from anfir.passes.specialize.transforms import trees
from anfir.passes.specialize.transforms.derivatives import Differentiated
from anfir.passes.specialize.transforms.pullbacks import replayable
from anfir.passes.specialize.transforms.staged import Call


class Side:
    """The real numbers of the inputs or of the outputs, end to end.

    A complex array has its real parts, then its imaginary ones.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.dtypes: list[DType] = [node.numeric.dtype for node in nodes]
        self.shapes = [ops.shape(node) for node in nodes]
        self.sizes = list(map(arrays.product, self.shapes))
        each = zip(self.sizes, self.dtypes, strict=True)
        counts = (ops.multiply(size, 2) if dtype.kind == "c" else size for size, dtype in each)
        *self.starts, self.total = itertools.accumulate(counts, ops.add, initial=ops.constant(0))

    def vector(self, part: Callable[[Node, Node], Node]) -> list[Node]:
        """A value for each array. `part(start, size)` gives those numbers, as a vector."""
        values = []
        for k, (dtype, shape) in enumerate(zip(self.dtypes, self.shapes, strict=True)):
            starts = [self.starts[k], ops.add(self.starts[k], self.sizes[k])][
                : 1 + (dtype.kind == "c")
            ]
            parts = (ops.reshape(part(start, self.sizes[k]), *shape) for start in starts)
            first, *second = (ops.cast(x, part_dtype(dtype)) for x in parts)
            values.append(ops.make_complex(first, *second) if second else first)
        return values

    def unit(self, number: Node) -> list[Node]:
        """A basis vector: zeros, with a one at element `number`."""
        return self.vector(
            lambda start, size: ops.equal(ops.iota(size), ops.subtract(number, start))
        )


class Products:
    """Makes the function's first run, from which its result comes."""

    def __init__(self, target: Call, staged: Differentiated) -> None:
        found = self._found = replayable(target, staged)
        graph, operands = found.staged.graph, found.staged.operands
        # Unlike a pullback, it runs again at once: only the function can have changed its inputs.
        self._copied = found.duplicates if wrappers.written_parameters(graph) else list
        self._saved = self._copied(operands)
        self.tree, self.returned = found.finish(iter(wrappers.call(graph, operands)))
        self.inputs = Side([operands[k] for k in found.wrt])
        self.outputs = Side([x.node for x in trees.floats_of(self.tree)])
        self._prims = {node.prim for node in statements(graph)}
        self.needs_reverse = not self._prims.isdisjoint([ops.custom_vjp, ops.grad_into])

    def sides(self, is_forward: bool) -> tuple[Side, Side]:
        """That of the seeds, and that of the products."""
        return (self.inputs, self.outputs) if is_forward else (self.outputs, self.inputs)

    def dtype_of(self, output: int, input_: int) -> DType:
        """Of one block of the Jacobian."""
        own = self.inputs.dtypes[input_]
        return np.result_type(own, 1j) if self.outputs.dtypes[output].kind == "c" else own

    def take(self, is_forward: bool, count: Node, seed: Callable[[Node], list[Node]]) -> list[Node]:
        """For each array of the other side, a stack of the products with `seed(0)`, and so on."""
        found, graph = self._found, self._found.staged.graph

        def product(i: Node) -> list[Node]:
            vector, arguments = seed(i), self._copied(self._saved)
            if is_forward:
                operands = graph, found.wrt, found.outputs, *vector, *arguments
                return wrappers.applied(ops.jvp, *operands)[len(graph.results) :]
            cotangents = dict(zip(found.outputs, vector, strict=True))
            gradients = wrappers.pull_back(graph, found.wrt, arguments, cotangents)
            return list(map(wrappers.as_value, gradients))

        function, captured = wrappers.closed(wrappers.function_of([INT], product))
        marks = CHECKED.on(ops.custom_vjp not in self._prims)  # by the first run
        marks |= SEEDS.on(is_forward)
        builder = ops.current_builder()
        return builder.items(builder.emit(ops.vmap, function, count, *captured, attrs=marks))
