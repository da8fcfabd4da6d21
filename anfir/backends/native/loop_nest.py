"""A segment as a loop nest: what streams through it, apart from any instruction set."""

import attrs

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Numeric, Scalar, Tensor

_COSTLY = 12  # a division or a transcendental function, in additions
_STREAM = 2


@attrs.frozen
class Fold:
    """A reduction. One over every axis is summed by chunks, whose results are combined in order."""

    node: CNode
    ndim: int

    @property
    def prim(self) -> ops.Reduction:
        assert isinstance(self.node.prim, ops.Reduction)
        return self.node.prim

    @property
    def axes(self) -> tuple[int, ...]:
        return self.node.operands[1].value  # type: ignore[no-any-return]

    @property
    def is_total(self) -> bool:
        return len(self.axes) == self.ndim

    @property
    def is_along_rows(self) -> bool:
        return self.ndim - 1 in self.axes


@attrs.frozen
class LoopNest:
    """Visits every index of one shape in C order. The last axis is the row."""

    ndim: int
    reads: list[Node]  # parameters
    scalars: list[Node]
    steps: list[CNode]  # element-wise
    stores: list[CNode]
    outputs: list[Node]  # steps whose values are kept in new arrays
    folds: list[Fold]

    @classmethod
    def of(cls, segment: FuncGraph) -> "LoopNest":
        reads: list[Node] = [p for p in segment.arguments if type(p.type) is Tensor]
        ndim = reads[0].numeric.ndim
        steps = [node for node in segment.order if isinstance(node.prim, ops.Elementwise)]
        return cls(
            ndim,
            reads,
            [parameter for parameter in segment.arguments if type(parameter.type) is Scalar],
            steps,
            [node for node in segment.order if node.prim is ops.store],
            [node for node in segment.results if node in steps],
            [Fold(node, ndim) for node in segment.order if isinstance(node.prim, ops.Reduction)],
        )

    @property
    def totals(self) -> list[Fold]:
        return [fold for fold in self.folds if fold.is_total]

    @property
    def partial_folds(self) -> list[Fold]:
        return [fold for fold in self.folds if not fold.is_total]

    @property
    def streams(self) -> list[Node]:
        """What has an address in each row, in the order of the frame."""
        return [
            *self.reads,
            *self.stores,
            *self.outputs,
            *(fold.node for fold in self.partial_folds),
        ]

    @property
    def widest_item(self) -> int:
        types = (node.type for node in [*self.reads, *self.steps])
        return max(type_.dtype.itemsize for type_ in types if isinstance(type_, Numeric))

    @property
    def cost(self) -> int:
        """Of one element, in additions of float32."""
        steps = sum(_COSTLY if getattr(node.prim, "costly", False) else 1 for node in self.steps)
        return max(
            (steps + len(self.folds) + _STREAM * len(self.streams)) * self.widest_item // 4, 1
        )

    @property
    def can_split_rows(self) -> bool:
        """Whether chunks of the first axis write to separate places."""
        return all(0 not in fold.axes for fold in self.partial_folds)
