"""Periodic shifts by a few places, as in a stencil. See `passes/fusion/halos.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin


class _Roll(Primitive):
    """`roll(x, axis, shift)`, where the shift is a constant."""

    traits = Trait.TOTAL
    linear = True
    samples = ("np.roll(np.resize(matrix, (9, 9)), -2, 1)",)

    def infer(self, x: Node, axis: Node, shift: Node) -> Type:
        return x.type

    def evaluate(self, x: Any, axis: int, shift: int) -> Any:
        return np.roll(x, shift, axis)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, operands[1], -operands[2].value)

    def batch_first(self, count: Node, x: Node, axis: Node, shift: Node) -> Node:
        return self(x, axis.value + 1, shift)


roll = _Roll("roll")
