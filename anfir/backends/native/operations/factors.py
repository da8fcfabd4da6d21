"""Takes one result out of the vector in which `decompose` packed them all."""

import math
import operator
from functools import reduce

from anfir.backends.llvm.forms import form_of
from anfir.backends.llvm.vectors import shuffled
from anfir.backends.native.arrays import Array, Held, gathered, shape_of
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.ir import CNode, Node
from anfir.ir.types import is_tiny
from anfir.ops.factorisations import ROUTINES, factor, factor_in_any_phase


@native(factor, factor_in_any_phase)
def _factor(
    f: Function, node: CNode, a: Node, packed: Node, name: Node, which: Node, *more: Node
) -> Held:
    routine, dtype = ROUTINES[name.value], node.numeric.dtype
    if is_tiny(packed.type) and (is_tiny(node.type) or not node.numeric.ndim):
        shapes = routine.shapes_for(a.numeric, *(x.type for x in more))
        *earlier, count = map(math.prod, shapes[: which.value + 1])
        return shuffled(f.scalar(packed), range(sum(earlier), sum(earlier) + count))
    *stack, m, n = f.array(a).sizes
    extents = {"m": m, "n": n, "k": f.code.minimum(m, n)}
    if "r" in routine.shapes:
        extents["r"] = f.array(more[0]).sizes[-1]
    if "s" in routine.shapes:
        extents["s"] = f.array(packed).sizes[0] / routine.length_of_one(n)
    *before, sizes = (
        (*stack, *(extents[x] for x in shape)) for shape in routine.shapes[: which.value + 1]
    )
    whole = f.array(packed)
    start, (step,) = whole.data, whole.strides
    for shape in before:
        start += reduce(operator.mul, shape, step)
    strides = (reduce(operator.mul, sizes[axis + 1 :], step) for axis in range(len(sizes)))
    # With its own dtype, a real result among complex ones is their real parts.
    result = Array(dtype, whole.block, start, sizes, tuple(strides))
    if is_tiny(node.type):
        return gathered(result, shape_of(node.type))
    return f.dense_copy(node, result) if sizes else start.load(form_of(dtype))
