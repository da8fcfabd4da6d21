"""The elements that a boolean mask picks. See `passes/fusion/masks.py` for how they fuse."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin, static_size
from anfir.ops.memory import Write, store
from anfir.ops.shapes import for_each


class _Compress(Primitive):
    """`compress(x, mask, count)` is `x[..., mask]`. The mask has `count` true elements."""

    traits = Trait.OWNS_RESULT | Trait.TRANSIENT
    linear = True
    samples = ("matrix[matrix > 0]",)

    def infer(self, x: Node, mask: Node, count: Node) -> Type:
        return Tensor(x.numeric.dtype, (*x.numeric.shape[: -mask.numeric.ndim], static_size(count)))

    def evaluate(self, x: Any, mask: Any, count: int) -> Any:
        return np.ascontiguousarray(x[..., mask])

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        x, mask, count = operands
        return count if axis == x.numeric.ndim - mask.numeric.ndim else (x, axis)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return expand(cotangent, operands[1], 0.0)

    def batch_first(self, count: Node, x: Node, *rest: Node) -> Node:
        return self(x, *rest)


class _Expand(Primitive):
    """`expand(x, mask, zero)` puts the last axis of `x` where the mask is true, among zeros."""

    traits = Trait.OWNS_RESULT | Trait.TRANSIENT
    linear = True
    samples = ("operator.setitem(matrix, matrix > 0, 2 * matrix[matrix > 0])",)

    def infer(self, x: Node, mask: Node, zero: Node) -> Type:
        return Tensor(x.numeric.dtype, (*x.numeric.shape[:-1], *mask.numeric.shape))

    def evaluate(self, x: Any, mask: Any, zero: float) -> Any:
        result = np.full((*x.shape[:-1], *mask.shape), zero, x.dtype)
        result[..., mask] = x
        return result

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        x, mask, _ = operands
        leading = x.numeric.ndim - 1
        return (x, axis) if axis < leading else (mask, axis - leading)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return compress(cotangent, operands[1], operands[0].shape[-1])

    def batch_first(self, count: Node, x: Node, *rest: Node) -> Node:
        return self(x, *rest)


class _StoreWhere(Write):
    """`store_where(ref, value, mask)`, all of one shape. The other elements are not touched."""

    traits = Trait.TRANSIENT
    samples = ("operator.setitem(matrix, matrix > 0, number)",)

    def infer(self, *operands: Node) -> Type:
        return store.infer(*operands[:2])

    def evaluate(self, ref: Any, value: Any, mask: Any) -> None:
        ref[mask] = value[mask]

    def batch(self, count: Node, operands: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        given = (for_each(count, *pair) for pair in zip(operands, mapped, strict=True))
        return self(*given) if mapped[0] else None


compress, expand, store_where = _Compress("compress"), _Expand("expand"), _StoreWhere("store_where")
