"""Reading and adding to the elements that arrays of indices pick. Each is the other's transpose.

The indices are int64 arrays of one shape, one for each of the buffer's leading axes, and are
within bounds. What they pick has their shape, followed by the buffer's other axes. So the cost of
either, and of its derivative, goes by the number of indices and not by the size of the buffer.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import INT, NOTHING, Ref, Tensor, Type, without_sizes
from anfir.ops.builder import SizeOrigin, shape
from anfir.ops.memory import Read, Write
from anfir.ops.shapes import broadcast_to, for_each, iota


def _picked(ref: Node, indices: Sequence[Node]) -> Tensor:
    if not (isinstance(ref.type, Ref) and 0 < len(indices) <= ref.type.ndim):
        raise TypeError(f"cannot pick from {ref.type} by {len(indices)} arrays")
    first = indices[0].numeric
    if any(without_sizes(x.type) != Tensor(INT.dtype, (None,) * first.ndim) for x in indices):
        raise TypeError("indices must be int64 arrays of one shape")
    return Tensor(ref.type.dtype, (*first.shape, *ref.type.shape[len(indices) :]))


def _stacked(count: Node, indices: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    return [for_each(count, *pair) for pair in zip(indices, mapped, strict=True)]


def _items(count: Node, like: Node) -> Node:
    """The index of each item, in the shape of the stacked indices."""
    return broadcast_to.batch_first(count, iota(count), *shape(like)[1:])


class _Gather(Read):
    """`gather(ref, *indices)`."""

    traits = Trait.OWNS_RESULT | Trait.TRANSIENT | Trait.LAYOUT_BLIND
    costly = True
    samples = ("vector[indices]", "matrix[indices]")

    def infer(self, ref: Node, *indices: Node) -> Type:
        return _picked(ref, indices)

    def evaluate(self, ref: Any, *indices: Any) -> Any:
        return np.ascontiguousarray(ref[indices])

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        ref, *indices = operands
        rank = indices[0].numeric.ndim
        return (indices[0], axis) if axis < rank else (ref, axis - rank + len(indices))

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
        indices = _stacked(count, operands[1:], mapped[1:])
        return self(operands[0], *([_items(count, indices[0])] if mapped[0] else []), *indices)


class _ScatterAdd(Write):
    """`scatter_add(ref, value, *indices)` adds in order, as `np.add.at` does."""

    traits = Trait.TRANSIENT
    samples = ("np.add.at(vector, indices, number)",)

    def infer(self, *operands: Node) -> Type:
        ref, value, *indices = operands
        if without_sizes(_picked(ref, indices)) != without_sizes(value.type):
            raise TypeError(f"cannot add {value.type} to {ref.type}")
        return NOTHING

    def evaluate(self, ref: Any, value: Any, *indices: Any) -> None:
        np.add.at(ref, indices, value)

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        if not mapped[0]:  # the items would see each other's sums
            return None
        value, *indices = _stacked(count, operands[1:], mapped[1:])
        return self(operands[0], value, _items(count, indices[0]), *indices)


gather, scatter_add = _Gather("gather"), _ScatterAdd("scatter_add")
