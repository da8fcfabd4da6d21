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
    Operator,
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
_NO_STATEMENT = update_state, depend, make_tuple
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
            if node.prim in _NO_STATEMENT:
                continue
            lowering_of(node.prim)(self, node, depth)
            if self._record is not None:
                self.namespace[f"record_{self._name(node)}"] = functools.partial(self._record, node)
                self._line(depth, f"record_{self._name(node)}({self._name(node)})")
        return self._listed(graph.results)

    def _assign(self, node: CNode, depth: int, expression: str) -> None:
        shown = None if node.prim is ops.fused else node  # tracebacks show its members
        self._line(depth, f"{self._name(node)} = {expression}", shown)

    def _evaluate(self, node: CNode, depth: int) -> None:
        if self._watch is None:
            function = self._name(node.prim)
        else:
            function = f"watch_{self._name(node)}"
            self.namespace[function] = functools.partial(self._watch, node)
        self._assign(node, depth, function + self._listed(node.operands))

    def _call(self, node: CNode, depth: int) -> None:
        function, arguments = called_function(node), call_arguments(node)
        self._assign(node, depth, self._name(function) + self._listed(arguments))

    def _item(self, node: CNode, depth: int) -> None:
        whole, position = ops.Item(node).key
        self._assign(node, depth, f"{self._name(whole)}[{position:d}]")

    def _dim(self, node: CNode, depth: int) -> None:
        dim = ops.Dim(node)
        self._assign(node, depth, f"int64({self._name(dim.array)}.shape[{dim.axis:d}])")

    def _load(self, node: CNode, depth: int) -> None:
        if BORROW.is_on(node):
            self._assign(node, depth, self._name(ops.accessed(node)))
        else:
            self._evaluate(node, depth)

    def _new(self, node: CNode, depth: int) -> None:
        if REUSE.is_on(node):
            self._assign(node, depth, "dense" + self._listed(node.operands))
        else:
            self._evaluate(node, depth)

    def _cond(self, node: CNode, depth: int) -> None:
        cond = ops.Cond(node)
        heads = f"if {self._name(cond.test)}:", "else:"
        for head, side in zip(heads, cond.sides, strict=True):
            self._line(depth, head)
            self._line(depth + 1, f"{self._name(node)} = {self._region(side, depth + 1)}")

    def _loop(self, node: CNode, depth: int) -> None:
        loop = ops.Loop(node)
        body, carried = loop.body, loop.carried
        self._line(depth, f"{self._listed(carried)} = {self._listed(loop.initial_values)}")
        count = self._name(loop.trip_count)
        self._line(depth, f"for {self._name(loop.counter)} in map(int64, range({count})):")
        self._line(depth + 1, f"{self._listed([node, *carried])} = {self._region(body, depth + 1)}")
        self._line(depth + 1, f"if not {self._name(node)}: break")
        self._line(depth, f"{self._name(node)} = {self._listed(carried)}")


Lowering = Callable[[Generated, CNode, int], None]  # writes a node's statements at a depth
BY_EVALUATE: Lowering = Generated._evaluate  # calls the primitive's `evaluate`
# An entry is for one primitive, or for a family. None is for the call of a graph.
LOWERINGS: dict[object, Lowering] = {
    None: Generated._call,
    ops.Applies: Generated._call,
    ops.cond: Generated._cond,
    ops.loop: Generated._loop,
    tuple_getitem: Generated._item,
    ops.dim: Generated._dim,
    ops.load: Generated._load,
    ops.new: Generated._new,
    ops.Primitive: BY_EVALUATE,
}


def lowering_of(prim: Operator | None) -> Lowering:
    """The primitive's own entry, or else that of its nearest family."""
    for key in (prim, *type(prim).__mro__):
        if key in LOWERINGS:
            return LOWERINGS[key]
    raise TypeError(f"`{prim}` has no NumPy lowering")
