"""Running results along one axis, combined in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.arithmetic import add
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.elementwise import Elementwise


class Scan(Primitive):
    """`scan(x, axis, backwards)`. The dtype stays."""

    traits = Trait.OWNS_RESULT | Trait.TRANSIENT | Trait.TOTAL

    def __init__(self, name: str, combine: Elementwise) -> None:
        super().__init__(name)
        self.combine = combine

    def infer(self, x: Node, axis: Node, backwards: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def evaluate(self, x: Any, axis: int, backwards: bool) -> Any:
        ufunc: Any = self.combine.implementation
        flipped = (int(axis),) if backwards else ()
        totals = ufunc.accumulate(np.flip(x, flipped), int(axis), x.dtype)
        return np.ascontiguousarray(np.flip(totals, flipped))

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def batch_first(self, count: Node, x: Node, axis: Node, backwards: Node) -> Node:
        return self(x, axis.value + 1, backwards)


class _ScanSum(Scan):
    linear = True
    samples = ("np.cumsum(matrix, 1)",)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        _, axis, backwards = operands
        return self(cotangent, axis, not backwards.value)


scan_sum = _ScanSum("scan_sum", add)
