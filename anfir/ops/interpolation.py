"""What `np.interp` needs where it has no derivative. Its operands are vectors of float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import CNode, Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Tensor, Type
from anfir.ops.attributes import FROZEN
from anfir.ops.base import Primitive
from anfir.ops.builder import SizeOrigin
from anfir.ops.memory import Read


class _IsOrdered(Read):
    """`is_ordered(table, most)` is true only if the buffer's elements never fall.

    For more than `most` elements, a back end may answer False without looking.
    """

    traits = Trait.TRANSIENT

    def can_speculate(self, node: CNode) -> bool:
        return FROZEN.is_on(node)  # so a loop of lookups checks a fixed table once

    def infer(self, table: Node, most: Node) -> Type:
        return BOOL

    def evaluate(self, table: Any, most: int) -> Any:
        return np.bool_(len(table) <= most and np.all(table[:-1] <= table[1:]))


class _Interpolated(Primitive):
    """`interpolated(x, xp, fp, left, right)`, by NumPy. The tables are of one length, not 0."""

    traits = Trait.OWNS_RESULT

    def infer(self, x: Node, *others: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def evaluate(self, x: Any, xp: Any, fp: Any, left: float, right: float) -> Any:
        return np.interp(x, xp, fp, left, right)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


is_ordered, interpolated = _IsOrdered("is_ordered"), _Interpolated("interpolated")
