"""Typed views of the calls that have structure, so that no pass counts operand positions.

A view holds only its node and reads it afresh each time, so it stays right while a pass edits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from anfir.ir import CNode, FuncGraph, Node, Parameter, tuple_getitem
from anfir.ir.nodes import Operator
from anfir.ops.base import constant_or
from anfir.ops.control import cond, loop


class CallView:
    """A call of one primitive, with its operands named."""

    __slots__ = ("node",)
    operator: ClassVar[Operator]

    def __init__(self, node: Node) -> None:
        if not (isinstance(node, CNode) and node.prim is self.operator):
            raise TypeError(f"{node!r} is not a call of `{self.operator}`")
        self.node = node

    @classmethod
    def of(cls, node: Node) -> Self | None:
        """The view, or None for any other node."""
        return cls(node) if node.is_apply(cls.operator) else None

    def _graph(self, position: int) -> FuncGraph:
        graph: FuncGraph = self.node.operands[position].value
        return graph


class Cond(CallView):
    """Runs one of two regions, and has its results."""

    __slots__ = ()
    operator = cond

    @property
    def test(self) -> Node:
        return self.node.operands[0]

    @property
    def if_true(self) -> FuncGraph:
        return self._graph(1)

    @property
    def if_false(self) -> FuncGraph:
        return self._graph(2)

    @property
    def sides(self) -> tuple[FuncGraph, FuncGraph]:
        return self.if_true, self.if_false


class Loop(CallView):
    """Runs its body up to `trip_count` times. Its results are the last carried values.

    `initial_values`, `carried` and `next_values` have one entry for each result.
    """

    __slots__ = ()
    operator = loop

    @property
    def body(self) -> FuncGraph:
        return self._graph(0)

    @property
    def trip_count(self) -> Node:
        return self.node.operands[1]

    @property
    def initial_values(self) -> Sequence[Node]:
        return self.node.operands[2:]

    @property
    def counter(self) -> Parameter:
        """Counts the trips from 0."""
        return self.body.parameters[0]

    @property
    def carried(self) -> Sequence[Parameter]:
        """The values that a trip starts with."""
        return self.body.arguments[1:]

    @property
    def continues(self) -> Node:
        """The bool with which a trip allows the next one."""
        return self.body.results[0]

    @property
    def next_values(self) -> Sequence[Node]:
        return self.body.results[1:]

    @property
    def runs_to_its_end(self) -> bool:
        return constant_or(self.continues) is True

    def set_initial_values(self, values: Sequence[Node]) -> None:
        self.node.inputs = (*self.node.inputs[:3], *values, *self.node.monads)


class Item(CallView):
    """One result of a call, a branch or a loop."""

    __slots__ = ()
    operator = tuple_getitem

    @property
    def call(self) -> CNode:
        whole = self.node.operands[0]
        assert isinstance(whole, CNode)
        return whole

    @property
    def position(self) -> int:
        return int(self.node.operands[1].value)
