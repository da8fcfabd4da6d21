"""One Python function for each function of the IR, and one statement for each node."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.analysis.structure import call_arguments, called_function, functions
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    ValueNode,
    depend,
    free_variables,
    make_tuple,
    tuple_getitem,
    update_state,
)
from anfir.ops.attributes import BORROW, REUSE
from anfir.ops.elementwise import numpy_value

# Python refuses more than 20 nested loops and 100 levels of indentation.
_MAX_DEPTH = 16
Watch = Callable[..., Any]  # `(node, *operands) -> result`, called in place of each primitive


class Generated:
    """Constants never appear in the text; they are handed over in the namespace."""

    def __init__(
        self, root: FuncGraph, record: Callable[[CNode, Any], None] | None, watch: Watch | None
    ) -> None:
        self.lines: list[str] = []
        self.nodes: list[CNode | None] = []  # the one behind each line
        self.namespace: dict[str, Any] = {"int64": np.int64, "dense": np.ascontiguousarray}
        self._record, self._watch = record, watch
        self._names: dict[object, str] = {}
        self._deferred: list[tuple[FuncGraph, Sequence[Node]]] = []
        self._free = free_variables(root)
        for function in functions(root):
            self._function(function, function.arguments)
        for region, parameters in self._deferred:
            self._function(region, parameters)
        self.entry = self._name(root)

    def _name(self, thing: object) -> str:
        name = self._names.setdefault(thing, f"v{len(self._names)}")
        if isinstance(thing, ValueNode):
            self.namespace[name] = numpy_value(thing)
        elif isinstance(thing, ops.Primitive):
            self.namespace[name] = thing.evaluate
        return name

    def _listed(self, things: Iterable[object]) -> str:
        return "(" + "".join(f"{self._name(thing)}, " for thing in things) + ")"

    def _line(self, depth: int, text: str, node: CNode | None = None) -> None:
        self.lines.append(" " * depth + text)
        self.nodes.append(node)

    def _function(self, graph: FuncGraph, parameters: Sequence[Node]) -> None:
        self._line(0, f"def {self._name(graph)}{self._listed(parameters)}:")
        self._line(1, f"return {self._body(graph, 1)}")

    def _region(self, graph: FuncGraph, depth: int) -> str:
        if depth < _MAX_DEPTH:
            return self._body(graph, depth)
        self._deferred.append((graph, parameters := [*graph.arguments, *self._free[graph]]))
        return self._name(graph) + self._listed(parameters)

    def _body(self, graph: FuncGraph, depth: int) -> str:
        """Writes the statements, and gives the expression of the results."""
        for node in graph.order:
            if node.prim is ops.cond:
                self._cond(ops.Cond(node), depth)
            elif node.prim is ops.loop:
                self._loop(ops.Loop(node), depth)
            elif node.prim not in (update_state, depend, make_tuple):
                shown = None if node.prim is ops.fused else node
                self._line(depth, f"{self._name(node)} = {self._expression(node)}", shown)
            else:
                continue
            if self._record is not None:
                self.namespace[f"record_{self._name(node)}"] = functools.partial(self._record, node)
                self._line(depth, f"record_{self._name(node)}({self._name(node)})")
        return self._listed(graph.results)

    def _expression(self, node: CNode) -> str:
        if function := called_function(node):
            return self._name(function) + self._listed(call_arguments(node))
        first = self._name(node.operands[0]) if node.operands else ""
        if node.prim is tuple_getitem:
            return f"{first}[{ops.Item(node).position:d}]"
        if node.prim is ops.dim:
            return f"int64({first}.shape[{ops.Dim(node).axis:d}])"
        if BORROW.is_on(node) or (node.prim is ops.new and REUSE.is_on(node)):
            return first if BORROW.is_on(node) else f"dense({first})"
        if self._watch is not None:
            self.namespace[f"watch_{self._name(node)}"] = functools.partial(self._watch, node)
            return f"watch_{self._name(node)}{self._listed(node.operands)}"
        return self._name(node.prim) + self._listed(node.operands)

    def _cond(self, cond: ops.Cond, depth: int) -> None:
        node, heads = cond.node, (f"if {self._name(cond.test)}:", "else:")
        for head, side in zip(heads, cond.sides, strict=True):
            self._line(depth, head)
            self._line(depth + 1, f"{self._name(node)} = {self._region(side, depth + 1)}")

    def _loop(self, loop: ops.Loop, depth: int) -> None:
        node, body, carried = loop.node, loop.body, loop.carried
        self._line(depth, f"{self._listed(carried)} = {self._listed(loop.initial_values)}")
        count = self._name(loop.trip_count)
        self._line(depth, f"for {self._name(loop.counter)} in map(int64, range({count})):")
        self._line(depth + 1, f"{self._listed([node, *carried])} = {self._region(body, depth + 1)}")
        self._line(depth + 1, f"if not {self._name(node)}: break")
        self._line(depth, f"{self._name(node)} = {self._listed(carried)}")
