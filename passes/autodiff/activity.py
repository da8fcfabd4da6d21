"""Activity analysis: what depends on the differentiated inputs, and how its cotangent is kept.

A list has a *shadow*, memory of its own shape that collects its gradient. So has a buffer that is
written or reached in pieces. Anything else has a cotangent, an ordinary backward value.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from anfir import ops
from anfir.analysis.aliases import Aliases, Memory, has_memory, row_fields
from anfir.analysis.reachability import reachable
from anfir.analysis.structure import flows, functions
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph, Node, graphs, statements, tuple_getitem
from anfir.ir.types import Ref, Rows, Scalar, Tensor, is_inexact


class Activity:
    def __init__(self, function: FuncGraph, wrt: Sequence[Node]) -> None:
        self.aliases = Aliases(function, cut=ops.stop_gradient)
        self._reaches: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for source, target in flows(function):
            if is_inexact(target.type):
                self._reaches[self.key(source)].append(self.key(target))
        for node in statements(function):
            self._connect(node)
        self._active = self.computed_from(wrt)
        self.graphs = self._graphs_to_reverse(function)

    def _is_shadowed(self, node: Node) -> bool:
        if type(node.type) is Ref:
            memory = self.aliases[node]
            return memory.written or memory.in_pieces
        return type(node.type) is Rows

    def key(self, node: Node) -> Hashable:
        """A node's key in the analysis: its alias class if that needs a shadow, or else itself."""
        return self.aliases[node] if self._is_shadowed(node) else node

    def _connect(self, node: CNode) -> None:
        prim, reaches = node.prim, self._reaches
        if fields := row_fields(node):
            rows: Memory = self.aliases[ops.accessed(node)]
            for field, held in fields:
                if has_memory(held):
                    reaches[self.key(held)].append(rows)
                elif is_inexact(held.type):
                    ends = [(rows, field), held] if held is node else [held, (rows, field)]
                    reaches[ends[0]].append(ends[1])
                    reaches[rows, field].append(rows)
        elif prim is ops.stop_gradient:
            if has_memory(node) and self.aliases[node].written:
                cause = "writing to the result of `stop_gradient` is not supported"
                raise compile_error(cause, node.debug_info.call_path, "write to a copy of it")
        elif prim is ops.python:  # see Note [Lost gradients]
            return
        elif isinstance(prim, ops.Sealed):
            for operand in node.operands:
                reaches[self.key(operand)].append(node)
        elif prim is tuple_getitem:
            whole = ops.Item(node).call
            if isinstance(whole.prim, ops.Sealed) and is_inexact(node.type):
                reaches[whole].append(node)
        elif prim in (ops.new_like, ops.grad_into):
            reaches[self.key(node.operands[0])].append(self.key(node))
        elif write := ops.BufferWrite.of(node):
            reaches[write.value].append(self.key(write.buffer))
        elif (
            isinstance(prim, ops.Primitive) and prim is not ops.zeros_like and is_inexact(node.type)
        ):
            for operand in node.operands:
                if is_inexact(operand.type):
                    reaches[self.key(operand)].append(self.key(node))

    def has_shadow(self, node: Node) -> bool:
        return self._is_shadowed(node) and self.aliases[node] in self._active

    def has_cotangent(self, node: Node) -> bool:
        return node in self._active

    def is_active(self, node: Node) -> bool:
        return self.has_cotangent(node) or self.has_shadow(node)

    def feeding(self, result: Node) -> set[Hashable]:
        """The active keys that `result` depends on. Control dependence does not count."""
        sources: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        for source in self._active:
            for target in self._reaches.get(source, ()):
                sources[target].append(source)
        return reachable([self.key(result)], sources.__getitem__) & self._active

    def computed_from(self, sources: Iterable[Node]) -> set[Hashable]:
        return reachable(map(self.key, sources), lambda key: self._reaches.get(key, ()))

    def holds_shadows(self, rows: Node) -> bool:
        return any(memory.root in self._active for memory in self.aliases[rows].fields.values())

    def field_has_cotangent(self, rows: Node, field: int) -> bool:
        return (self.aliases[rows], field) in self._active

    def _graphs_to_reverse(self, function: FuncGraph) -> set[FuncGraph]:
        """The graphs that use an active value, and the graphs that call or enclose those."""
        namers: defaultdict[FuncGraph, list[FuncGraph]] = defaultdict(list)
        work = [function]
        for graph in graphs(function):
            used = [*graph.parameters, *(x for node in graph.order for x in (node, *node.operands))]
            if any(map(self.is_active, used)):
                work.append(graph)
            for node in graph.order:
                for inner in node.subgraphs:
                    namers[inner].append(graph)
        return reachable(work, namers.__getitem__)


def mark_stopped(function: FuncGraph) -> None:
    """Flag as stopped each call of `stop_gradient`, and each value that only stopped nodes use."""
    reached: set[Node] = set()  # the nodes with a user that is not stopped

    def sweep(graph: FuncGraph) -> None:
        for node in reversed(graph.order):
            is_value = isinstance(node.type, Scalar | Tensor) or isinstance(node.prim, ops.Holds)
            node.stop_gradient = node.prim is ops.stop_gradient or (
                is_value and node not in reached
            )
            if not node.stop_gradient:
                reached.update(node.operands)
                for region in node.subgraphs if node.prim in (ops.cond, ops.loop) else ():
                    sweep(region)

    for graph in functions(function):
        sweep(graph)
