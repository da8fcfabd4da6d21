"""Where NumPy's assignment to a 1-d array differs from copying the source first.

It copies an overlapping source only if the two strides differ in sign. Otherwise it picks a
direction that suits equal strides, so with unequal ones it may read what it has just written.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, Type
from anfir.ops.base import Primitive, constant_or
from anfir.ops.memory import empty, new
from anfir.ops.shapes import index, slice_, transpose


def _stride(ref: Node, axis: int) -> Hashable:
    """A key that is equal for two axes whose strides are certain to be equal."""
    if not (isinstance(ref, CNode) and ref.prim in (index, slice_, transpose)):
        return ref, axis
    whole, along = ref.operands[0], ref.operands[1].value
    if ref.prim is transpose:
        return _stride(whole, along[axis])
    if ref.prim is index:
        return _stride(whole, axis + (axis >= along))
    step = constant_or(ref.operands[-1], ref.operands[-1]) if axis == along else 1
    return _stride(whole, axis) if step == 1 else (_stride(whole, axis), step)


class _Rereads(Primitive):
    """Whether NumPy's `target[:] = source` reads an element that it has already written.

    Only the last axis of the source counts.
    """

    samples = ("np.copyto(square[:, 0], square[2])",)

    def infer(self, target: Node, source: Node) -> Type:
        return BOOL

    def fold(self, target: Node, source: Node) -> bool | None:
        """Within a whole buffer, as many elements can only lie side by side too."""
        is_whole = any(x.is_apply(new) or x.is_apply(empty) for x in (target, source))
        is_parallel = _stride(target, 0) == _stride(source, source.numeric.ndim - 1)
        return False if is_whole or is_parallel else None

    def evaluate(self, target: Any, source: Any) -> Any:
        count, (to_step,), from_step = len(target), target.strides, source.strides[-1]
        is_near = count == source.shape[-1] and np.may_share_memory(target, source)
        if not is_near or to_step == from_step or to_step * from_step <= 0:
            return np.False_
        written, read = (
            np.sort(x.ctypes.data + step * np.arange(count))
            for x, step in ((target, to_step), (source, from_step))
        )
        _, writes, reads = np.intersect1d(written, read, assume_unique=True, return_indices=True)
        return np.any(writes > reads if read[0] < written[0] else writes < reads)


rereads = _Rereads("rereads")
