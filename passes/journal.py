"""Lets a function run again for its derivative, while its prints and Python calls happen once."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir import ops
from anfir.analysis.structure import called_function, regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceTransform, ValueNode, statements
from anfir.ir.types import NOTHING, OBJECT
from anfir.ops import layouts
from anfir.ops.attributes import CHECKPOINT, JOURNALLED, PURE
from anfir.ops.draws import draw
from anfir.ops.effects import as_python_call
from anfir.ops.limits import DataRefusal
from anfir.passes.editing import inserting_before

_LEAST_DRAWN_AGAIN = 2048  # numbers, beside which a copy of the generator is small


class Journal(list[Any]):
    """The outcomes of the calls of Python that one function has made, in order."""


class Cursor:
    """One run's position in a journal. The first run to reach a call makes it; others replay it."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._position = journal, 0

    def outcome_of(self, call: Callable[[], Any]) -> Any:
        if self._position == len(self._journal):
            result = call()
            # Python may go on to change an array that it has given.
            self._journal.append(copy.copy(result) if type(result) is np.ndarray else result)
        self._position += 1
        return self._journal[self._position - 1]

    def drawn(self, family: str, name: str, holder: Any, *options: Any) -> Any:
        """A plain draw. Of a large one the journal keeps the generator's state, and draws again."""
        if math.prod(options[0]) < _LEAST_DRAWN_AGAIN:
            return self.outcome_of(lambda: draw(family, name, holder, *options))
        self._position += 1
        if self._position > len(self._journal):
            before = copy.deepcopy(getattr(holder, "__self__", holder))
            result = draw(family, name, holder, *options)
            self._journal.append((before, result.flat[[0, -1]].tobytes()))
            return result
        before, ends = self._journal[self._position - 1]
        result = draw(family, name, copy.deepcopy(before), *options)
        if result.flat[[0, -1]].tobytes() != ends:
            raise DataRefusal("the gradient cannot repeat this draw: another thread drew meanwhile")
        return result


def _is_unrecorded(node: CNode) -> bool:
    return node.prim in (ops.python, ops.print_) and not (
        PURE.is_on(node) or JOURNALLED.is_on(node)
    )


def needs_journal(function: FuncGraph) -> bool:
    return any(map(_is_unrecorded, statements(function)))


def starts_replay(node: CNode) -> bool:
    """Whether the node creates a cursor, and so starts a run from the beginning of a journal."""
    layout = ops.PythonCall(node).layout if node.prim is ops.python else None
    return isinstance(layout, layouts.Call) and layout.function is Cursor


def new_journal() -> Node:
    return ops.python(layouts.Call(Journal), OBJECT)


def add_journal(function: FuncGraph) -> None:
    """Give `function` a journal as its last parameter. It and its callees must not be shared."""
    _Journalling().thread(function, takes_journal=True)


def keep_journal(function: FuncGraph) -> None:
    """Make `function` create its own journal, for the checkpoints inside it."""
    add_journal(function)
    parameter = function.parameters.pop()
    (start,) = (node for node in function.order if parameter in node.operands)
    with inserting_before(start), TraceGuard(TraceTransform(function.debug_info, "journal")):
        ops.PythonCall(start).leaves = [new_journal()]


class _Journalling:
    """A function that may run again takes a journal; any other takes its caller's cursor."""

    def __init__(self) -> None:
        self._done: set[FuncGraph] = set()

    def thread(self, function: FuncGraph, takes_journal: bool) -> None:
        self._done.add(function)
        nodes = [node for graph in regions(function) for node in graph.order]
        with TraceGuard(TraceTransform(function.debug_info, "journal")):
            cursor: Node = function.add_parameter(OBJECT)
            if takes_journal:
                with inserting_before(function.order[0]):
                    layout, builder = layouts.Call(Cursor, [layouts.LEAF]), ops.current_builder()
                    cursor = builder.emit(ops.python, layout, OBJECT, cursor, attrs=JOURNALLED.on())
            for node in nodes:
                if _is_unrecorded(node):
                    _record(node, cursor)
                elif node.prim is ops.shard:
                    continue  # its parts call Python only on other machines
                elif (callee := called_function(node)) and self._has_calls(callee):
                    self._pass_on(node, callee, cursor)

    def _has_calls(self, function: FuncGraph) -> bool:
        return function in self._done or needs_journal(function)

    def _pass_on(self, node: CNode, callee: FuncGraph, cursor: Node) -> None:
        if runs_again := CHECKPOINT.is_present(node):
            with inserting_before(node):
                _record(journal := new_journal(), cursor)
            cursor = journal
        node.add_input(cursor)
        if callee not in self._done:
            self.thread(callee, runs_again)


def _record(node: Any, cursor: Node) -> None:
    described, leaves = as_python_call(node)
    type_ = ValueNode(NOTHING if node.prim is ops.print_ else ops.PythonCall(node).result_type)
    layout: layouts.Layout = layouts.Journalled(described)
    if isinstance(described, layouts.Call) and described.function is draw:
        layout = layouts.Call(Cursor.drawn, [layouts.LEAF, *described.items])
    node.inputs = ops.python.node, ValueNode(layout), type_, cursor, *leaves
    JOURNALLED.mark(node)
