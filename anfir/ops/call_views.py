"""Base classes for typed views of calls. `structured.py` and `accesses.py` define the views.

A view holds only its node and reads it afresh each time, so it stays right while a pass edits.
"""

from collections.abc import Sequence
from typing import ClassVar, Generic, Self, TypeVar

from anfir.ir import CNode, Node, ValueNode
from anfir.ir.nodes import Operator

T = TypeVar("T")


class CallView:
    """A call of one of `operators`, with its operands named. Assigning to a name edits the call."""

    __slots__ = ("node",)
    operators: ClassVar[tuple[Operator, ...]]

    def __init__(self, node: Node) -> None:
        if not (isinstance(node, CNode) and node.prim in self.operators):
            raise TypeError(f"{node!r} cannot be viewed as a {type(self).__name__}")
        self.node = node

    @classmethod
    def of(cls, node: Node) -> Self | None:
        """A view of `node`, or None if it is not a call of one of `operators`."""
        return cls(node) if isinstance(node, CNode) and node.prim in cls.operators else None


class Operand:
    """The operand at one position."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __get__(self, view: CallView, owner: type) -> Node:
        return view.node.operands[self._position]

    def __set__(self, view: CallView, node: Node) -> None:
        view.node.set_input(1 + self._position, node)


class Operands:
    """The operands from one position on."""

    def __init__(self, start: int) -> None:
        self._start = start

    def __get__(self, view: CallView, owner: type) -> Sequence[Node]:
        return view.node.operands[self._start :]

    def __set__(self, view: CallView, nodes: Sequence[Node]) -> None:
        call = view.node
        call.inputs = (*call.inputs[: 1 + self._start], *nodes, *call.monads)


class Constant(Generic[T]):
    """The value of an operand that is always a constant."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __get__(self, view: CallView, owner: type) -> T:
        value: T = view.node.operands[self._position].value
        return value

    def __set__(self, view: CallView, value: T) -> None:
        view.node.set_input(1 + self._position, ValueNode(value))
