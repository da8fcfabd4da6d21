"""The derivative by elements that a function drops from its result because they are zero."""

import math
from collections.abc import Sequence
from typing import Any

from anfir.ir import Node
from anfir.ir.types import Type, scalar_type
from anfir.ops.arithmetic import multiply
from anfir.ops.base import Primitive, Term
from anfir.ops.limits import DataRefusal
from anfir.ops.shapes import broadcast_to


class _Dropped(Primitive):
    """`dropped(zeros)` is 0. If they moved, the result would be longer, so it has no derivative.

    A tangent that moves them is refused. Their adjoints are NaN, which is harmless to constants.
    """

    linear = True
    samples = ("np.polymul([0, 0, number], vector)",)

    def infer(self, zeros: Node) -> Type:
        return scalar_type(zeros.numeric.dtype)

    def evaluate(self, zeros: Any) -> Any:
        if zeros.any():
            raise DataRefusal("no derivative by a leading zero that `polymul` drops")
        return zeros.dtype.type(0)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return broadcast_to(multiply(cotangent, math.nan), *operands[0].shape)


dropped = _Dropped("dropped")
