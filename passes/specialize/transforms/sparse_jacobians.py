"""`jacobian(sparse=True)`: a loop that takes the products which Python asks for.

See Note [Sparse Jacobians].
"""

import functools
import importlib
import itertools

import numpy as np

from anfir import ops
from anfir.calling.sparsity import Run, SparseJacobian
from anfir.errors import Unsupported
from anfir.ir import FuncGraph, GraphDebugInfo, Node
from anfir.ir.types import INT
from anfir.library.abstract.kinds import number_node
from anfir.library.abstract.values import Held, Known, Value, python_number
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.passes import wrappers
from anfir.passes.specialize.state import Specializer
from anfir.passes.specialize.transforms.products import Products

_ask = functools.partial(python_call, acts=False)  # a replay starts a new run


def sparse_blocks(specializer: Specializer, products: Products, is_hessian: bool) -> list[Value]:
    """For each output, a matrix for each input."""
    inputs, outputs = products.inputs, products.outputs
    if any(dtype.kind == "c" for dtype in (*inputs.dtypes, *outputs.dtypes)):
        raise Unsupported(
            "a sparse Jacobian of complex values is not supported", "pass their parts"
        )
    specializer.inputs.keep_to_this_process()
    specializer.inputs.has_held = True
    # The rows of a Hessian are its columns, if it is that of one number.
    can_reverse = ops.equal(inputs.total, outputs.total) if is_hessian else ops.constant(True)
    counts = map(python_number, (outputs.total, inputs.total, can_reverse))
    run = _ask(Known(SparseJacobian()), list(counts), like=object())
    # It shows an outer derivative that the matrices depend on the products.
    trace = wrappers.as_reference(ops.constant(0.0)) if specializer.derivative_order else None
    builder, body = ops.current_builder(), FuncGraph(GraphDebugInfo())
    body.add_parameter(INT)
    with builder.region(body):
        mode = number_node(_ask(Run.mode, [run], like=0))
        forward, reverse = (
            functools.partial(_answer, products, run, trace, x) for x in (True, False)
        )
        either = functools.partial(ops.branch, ops.greater(mode, 0), forward, reverse)
        ops.branch(goes_on := ops.not_equal(mode, 0), forward if is_hessian else either, list)
        body.set_results([goes_on])
    ops.loop(body, ops.constant(np.iinfo(np.int64).max))

    def block(output: int, input_: int) -> Value:
        place = (
            outputs.starts[output],
            outputs.sizes[output],
            inputs.starts[input_],
            inputs.sizes[input_],
        )
        given = [run, *map(python_number, place), Known(inputs.dtypes[input_])]
        given += [python_number(ops.read(trace))] if trace else []
        found = number_node(_ask(Run.block, given, like=object(), only_looks=False))
        return Held(found, cls=importlib.import_module("scipy.sparse").csr_array)

    pairs = itertools.product(range(len(outputs.shapes)), range(len(inputs.shapes)))
    return list(itertools.starmap(block, pairs))


def _answer(products: Products, run: Value, trace: Node | None, is_forward: bool) -> list[Node]:
    seeds = number_node(_ask(Run.seeds, [run], like=np.empty((1, 1))))
    (side, others), count = products.sides(is_forward), ops.size(seeds, 0)

    def seed(i: Node) -> list[Node]:
        row = ops.index(seeds, 0, i)
        return side.vector(lambda start, size: ops.load(ops.slice_(row, 0, start, size, 1)))

    dtype = np.result_type(*products.inputs.dtypes)
    whole = arrays.uninitialised(dtype, [count, others.total], ())
    for stack, start, size in zip(
        products.take(is_forward, count, seed), others.starts, others.sizes, strict=True
    ):
        ops.store(
            ops.slice_(whole.node, 1, start, size, 1),
            ops.cast(ops.reshape(stack, count, size), dtype),
        )
    if trace:
        ops.set_(trace, ops.cast(ops.reduce_sum(ops.load(whole.node), (0, 1)), np.dtype(float)))
    _ask(Run.send, [run, whole], like=None, only_looks=False)
    return []
