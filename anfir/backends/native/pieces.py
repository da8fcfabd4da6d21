"""Cuts a long run of statements into functions of bounded size.

LLVM's time grows with the square of a function's length, above all where many values stay live,
as the forward values of a gradient do. So each *piece* is a function of its own,
`ok = piece(context, depth, frame)`. A value that another piece needs goes through the *frame*, a
block of stack in the function that was cut, which is where it would have been spilled anyway.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from anfir import ops
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import BIT, I64, PTR, WORD
from anfir.backends.native.function import Function, Unit
from anfir.ir import CNode, FuncGraph, update_state

MAX_WHOLE, MAX_PIECE = 1200, 400  # in scalar operations
_KERNEL_CALL, _NEW_LIST = 40, 8


def _weight(node: CNode, unit: Unit) -> int:
    if node.prim is ops.fused:
        return _KERNEL_CALL
    if node.prim is ops.rows_new:
        return _NEW_LIST
    if node.prim in (ops.cond, ops.loop):
        return 4 + sum(min(_weight_of(region, unit), MAX_WHOLE) for region in node.subgraphs)
    return node.prim is not update_state


def _weight_of(graph: FuncGraph, unit: Unit) -> int:
    if graph not in unit.weights:
        unit.weights[graph] = sum(_weight(node, unit) for node in graph.order)
    return unit.weights[graph]


def runs(
    f: Function, graph: FuncGraph, nodes: Sequence[CNode]
) -> Iterator[tuple[Function, Sequence[CNode]]]:
    """Each run of a graph's statements, with the function in which to write it."""
    if _weight_of(graph, f.unit) <= MAX_WHOLE:
        yield f, nodes
        return
    start = weight = 0
    for end, node in enumerate(nodes, 1):
        weight += _weight(node, f.unit)
        if weight >= MAX_PIECE or end == len(nodes):
            yield (piece := Piece(f)), nodes[start:end]
            piece.call()
            start, weight = end, 0


class Frame:
    """The stack that the pieces of one function share."""

    def __init__(self, owner: Code) -> None:
        self._owner, self._words = owner, 0
        self.pointers: dict[Code, Val] = {owner: owner.pointer("%frame")}  # as each function has it
        self.finished: dict[Code, dict[str, int]] = {}  # the slots of what each piece hands on
        self._loaded: dict[tuple[Code, Code, str], Val] = {}

    def reserve(self, words: int) -> int:
        self._words += words
        return self._words - words

    def allocate(self) -> None:
        self._owner.named_stack("%frame", f"[{self._words} x i64]")

    def passed(self, value: Val, user: Code) -> Val:
        """A value of any of these functions, as `user` has it."""
        source = value.code
        if source is user or value.constant is not None or value.text.startswith("@"):
            return value if source is user else Val(user, value.form, value.text, value.constant)
        if source in self.finished:  # the store goes at its end
            slots = self.finished[source]
            if value.text not in slots:
                slots[value.text] = self._stored(value)
            return self.pointers[user].load(value.form, slots[value.text])
        if (key := (source, user, value.text)) not in self._loaded:  # `source` is yet to call it
            slot = self._stored(value)
            with user.at_entry():
                self._loaded[key] = self.pointers[user].load(value.form, slot)
        return self._loaded[key]

    def _stored(self, value: Val) -> int:
        slot = self.reserve(value.form.words)
        self.pointers[value.code].store(value, slot)
        return slot


class Piece(Function):
    def __init__(self, caller: Function) -> None:
        module = caller.unit.module
        name = f"piece{len(module.functions)}"
        super().__init__(caller.unit, module.function(name, BIT, [PTR, I64, PTR], private=True))
        self._caller, self.values = caller, caller.values
        self.frame: Frame = caller.frame or Frame(caller.code)
        caller.frame = self.frame
        self.frame.pointers[self.code] = self.code.parameters[2]
        caller.pieces.append(self)

    def call(self) -> None:
        """A piece that fails has noted where."""
        caller, code = self._caller, self._caller.code
        self.frame.finished[self.code] = {}
        arguments = caller.context, caller.depth, self.frame.pointers[code]
        with code.when(~code.call(BIT, self.code.name, *arguments), rare=True):
            code.return_(False)

    def lasting_stack(self, type_text: str, length: int) -> Val:
        return self.frame.pointers[self.code] + WORD * self.frame.reserve(-(-length // WORD))
