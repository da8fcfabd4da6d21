"""Typed views of the calls that have structure, so that no pass counts operand positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import attrs

from anfir.ir import CNode, FuncGraph, Node, Operator, Parameter, ValueNode, tuple_getitem
from anfir.ir.types import Type
from anfir.ops.base import constant_or
from anfir.ops.call_views import CallView, Constant, Operand, Operands
from anfir.ops.control import Applies, cond, fused, loop, try_
from anfir.ops.effects import check, python, raise_
from anfir.ops.layouts import Layout
from anfir.ops.transforms import custom_vjp, j, jvp, shard, vmap


class Cond(CallView):
    """Runs one of two regions, and has its results."""

    __slots__ = ()
    operators = (cond,)
    test, if_true, if_false = Operand(0), Constant[FuncGraph](1), Constant[FuncGraph](2)

    @property
    def sides(self) -> tuple[FuncGraph, FuncGraph]:
        return self.if_true, self.if_false


class Try(CallView):
    __slots__ = ()
    operators = (try_,)
    body, handler = Constant[FuncGraph](0), Constant[FuncGraph](1)


class Loop(CallView):
    """Runs its body up to `trip_count` times. Its results are the last carried values.

    `initial_values`, `carried` and `next_values` have one entry for each result.
    """

    __slots__ = ()
    operators = (loop,)
    body, trip_count, initial_values = Constant[FuncGraph](0), Operand(1), Operands(2)

    @property
    def counter(self) -> Parameter:
        """Counts the trips from 0."""
        return self.body.parameters[0]

    @property
    def carried(self) -> Sequence[Parameter]:
        """The values that a trip starts with."""
        return self.body.arguments[1:]

    def carried_at(self, position: int) -> Parameter:
        """`carried[position]`, in constant time."""
        return self.body.parameters[1 + position]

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

    def set_initial_value(self, position: int, value: Node) -> None:
        self.node.set_input(3 + position, value)

    def set_next_value(self, position: int, value: Node) -> None:
        self.body.set_result(1 + position, value)


class Item(CallView):
    """One result of a call, a branch or a loop."""

    __slots__ = ()
    operators = (tuple_getitem,)
    position = Constant[int](1)

    @property
    def call(self) -> CNode:
        whole = self.node.operands[0]
        assert isinstance(whole, CNode)
        return whole

    @property
    def key(self) -> tuple[CNode, int]:
        """A key that is equal for all `TupleGetItem`s of this result."""
        return self.call, self.position


@attrs.frozen
class Hidden:
    """Stands for a graph of a `Sealed` call while no walk or clone may enter it."""

    graph: FuncGraph


class _Function(Constant[FuncGraph]):
    def __get__(self, view: CallView, owner: type) -> FuncGraph:
        value: FuncGraph | Hidden = view.node.operands[self._position].value
        return value.graph if isinstance(value, Hidden) else value


class Application(CallView):
    """A call of a primitive that applies a closed function. Each has a view of its own too."""

    __slots__ = ()
    operators: ClassVar[tuple[Operator, ...]] = j, jvp, vmap, shard, custom_vjp, fused
    function = _Function(0)

    @property
    def arguments(self) -> Sequence[Node]:
        """One for each parameter of the function."""
        prim = self.node.prim
        assert isinstance(prim, Applies)
        return prim.arguments(self.node.operands)

    @property
    def options(self) -> Sequence[Node]:
        """The constants that follow the function."""
        return self.node.operands[1 : 1 + _OPTION_COUNTS[self.node.prim]]

    @property
    def passed(self) -> Sequence[Node]:
        """The arguments of the call's expansion: any tangents or count, then the function's own."""
        return self.node.operands[1 + _OPTION_COUNTS[self.node.prim] :]


_OPTION_COUNTS: dict[object, int] = {j: 1, jvp: 2, vmap: 0, shard: 2, custom_vjp: 2, fused: 0}


class Derivative(Application):
    """A `J` or a `jvp`."""

    __slots__ = ()
    operators: ClassVar[tuple[Operator, ...]] = j, jvp
    wrt = Constant[tuple[int, ...]](1)


class Jvp(Derivative):
    __slots__ = ()
    operators = (jvp,)
    outputs = Constant[tuple[int, ...]](2)


class Shard(Application):
    __slots__ = ()
    operators = (shard,)
    splits, sums = Constant[tuple[int | None, ...]](1), Constant[tuple[bool, ...]](2)


class CustomVjp(Application):
    """A call of `custom_vjp`. Its `function` is the forward rule."""

    __slots__ = ()
    operators = (custom_vjp,)
    backward = _Function(1)
    counts = Constant[tuple[int, int]](2)  # of the differentiable inputs, and of the outputs

    def hide_function(self) -> None:
        self.node.set_input(1, ValueNode(Hidden(self.function)))


class Fused(Application):
    __slots__ = ()
    operators = (fused,)
    segment = Constant[FuncGraph](0)


class Check(CallView):
    """Raises `error(message.format(*details))` unless `ok`."""

    __slots__ = ()
    operators = (check,)
    ok, error, message = Operand(0), Constant[type[Exception]](1), Constant[str](2)
    details = Operands(3)


class Raise(CallView):
    __slots__ = ()
    operators = (raise_,)
    layout, leaves = Constant[Layout](0), Operands(1)


class PythonCall(CallView):
    __slots__ = ()
    operators = (python,)
    layout, result_type, leaves = Constant[Layout](0), Constant[Type](1), Operands(2)
