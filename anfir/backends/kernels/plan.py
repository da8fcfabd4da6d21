"""Loops over memory as a kernel runs them: the plan that `planning` makes and `writer` emits."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence

import attrs

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.ir import CNode, Node
from anfir.ir.types import DType


class Place(enum.Enum):
    SHARED = "one array for all"
    SCRATCH = "for the block of rows in hand; `data` is an offset"
    PARTIAL = "one for each chunk, to be combined at the end; `data` is the first"


@attrs.define(eq=False)
class Stream:
    """An array as one traversal sees it. Its values belong to the caller of the kernel."""

    place: Place
    dtype: DType
    data: Val
    strides: list[Val]  # for each loop of the traversal
    fastest: int | None = None  # the loop along which it is, or will be made, contiguous
    others: tuple[Val, Val] | None = None  # of a partial: where the second is, and their spacing


@attrs.define(eq=False)
class Fold:
    """A reduction. One with no stream gives a single number."""

    node: CNode
    loops: list[int]  # those that it combines along
    stream: Stream | None = None
    is_only_write: bool = False  # each element gets one value, so it needs no start

    @property
    def prim(self) -> ops.Reduction:
        assert isinstance(self.node.prim, ops.Reduction)
        return self.node.prim


@attrs.define(eq=False)
class Traversal:
    """One loop nest. The vector loop runs innermost, and the others in their order."""

    extents: list[Val]
    vector: int
    steps: Sequence[CNode] = ()
    reads: dict[object, Stream] = attrs.Factory(dict)  # by `Access`, or by any other key
    writes: list[tuple[object, Stream]] = attrs.Factory(list)  # a node, a key or a constant
    folds: list[Fold] = attrs.Factory(list)

    @property
    def streams(self) -> list[Stream]:
        folded = (fold.stream for fold in self.folds if fold.stream)
        return [*self.reads.values(), *(stream for _, stream in self.writes), *folded]


@attrs.define
class Plan:
    """The traversals share their first loops. The last of those is cut into blocks."""

    traversals: list[Traversal]
    shared: int  # how many loops
    block: Val  # rows
    lanes: int
    scalars: dict[Node, Val]
    tables: Mapping[Node, tuple[Val, Sequence[Val]]]  # what gathers read: its start and its strides
    scratch: Val  # bytes
    partials: list[tuple[Fold, Val]]  # each with its number of elements
    totals: list[Fold]
    is_bounded: bool  # whether a block is known to be small

    @property
    def outer(self) -> list[Val]:
        return self.traversals[0].extents[: self.shared]
