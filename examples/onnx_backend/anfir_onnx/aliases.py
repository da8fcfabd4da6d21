"""Finds which references may share a buffer, and which buffers need addresses."""

from collections.abc import Hashable, Iterator, Sequence

import networkx as nx

from anfir import ir, ops
from anfir.ir.types import Ref, Rows, Type
from anfir_onnx.arrays import VIEWS
from anfir_onnx.errors import refusal

WRITES = {"store", "set", "accumulate", "scatter_add", "store_where"}
LAYOUT_TESTS = {"can_reshape", "is_contiguous"}


def nested(nodes: Sequence[ir.CNode], outer: tuple[ir.FuncGraph, ...] = ()) -> Iterator[ir.CNode]:
    """These nodes, and those of their loops, branches and callees."""
    for node in nodes:
        yield node
        for graph in node.subgraphs:
            if graph in outer:
                raise refusal(node, "ONNX has no recursion")
            yield from nested(list(graph.order), (*outer, graph))


def signature(type_: Type) -> Hashable:
    """A type without its extents. All lists with one signature share their storage."""
    if isinstance(type_, Rows):
        return tuple(map(signature, type_.fields))
    return type(type_).__name__, getattr(type_, "dtype", None), getattr(type_, "ndim", None)


def _flows(node: ir.CNode) -> Iterator[tuple[ir.Node, Hashable]]:
    """The operands and inner results of a node, each with a place that it is passed to."""
    operands, name = node.operands, str(node.prim)
    if loop := ops.Loop.of(node):
        for values in (loop.initial_values, loop.next_values):
            yield from zip(values, loop.carried, strict=True)
        yield from ((x, (node, i)) for i, x in enumerate(loop.carried))
    elif node.subgraphs:
        for graph in node.subgraphs:
            yield from ((x, (node, i)) for i, x in enumerate(graph.results))
        if node.callee:
            yield from zip(operands, node.callee.arguments, strict=True)
    elif name in VIEWS:
        yield operands[0], node
    elif name == "rows_append":
        yield from ((x, (signature(operands[0].type), i)) for i, x in enumerate(operands[1:]))
    elif name == "rows_set":
        yield operands[3], (signature(operands[0].type), operands[2].value)


class Aliases:
    """An alias class is a connected part of the graph along which references flow."""

    def __init__(self, graph: ir.FuncGraph) -> None:
        nodes = list(nested(list(graph.order)))
        self._flow = flow = nx.DiGraph()
        flow.add_nodes_from(x for x in (*graph.arguments, *nodes) if isinstance(x.type, Ref))
        for node in nodes:
            flow.add_edges_from((x, to) for x, to in _flows(node) if isinstance(x.type, Ref))
            if isinstance(node.type, Ref) and node.prim is ir.tuple_getitem:
                flow.add_edge((node.operands[0], node.operands[1].value), node)
            if isinstance(node.type, Ref) and node.prim is ops.rows_get:
                flow.add_edge((signature(node.operands[0].type), node.operands[2].value), node)
        parts = list(nx.weakly_connected_components(flow))
        self._class = {x: number for number, part in enumerate(parts) for x in part}
        # The classes that are written, or whose strides are asked for, with their dtypes.
        self.heaps = {
            self._class[node.operands[0]]: node.operands[0].numeric.dtype
            for node in nodes
            if str(node.prim) in WRITES | LAYOUT_TESTS
        }
        # The classes whose references pass through loops, branches, calls or lists.
        self.escaping = {number for x, number in self._class.items() if not isinstance(x, ir.Node)}
        self.escaping |= {
            self._class[x] for g in ir.graphs(graph) for x in g.arguments if x in self._class
        }

    def heap(self, ref: Hashable) -> int | None:
        """The class of a reference, if its references are addresses."""
        number = self._class.get(ref)
        return number if number in self.heaps else None

    def origins(self, ref: ir.Node) -> set[ir.Node]:
        """The allocations and the arguments that `ref` may be a view of."""
        sources = nx.ancestors(self._flow, ref) | {ref}
        return {x for x in sources if isinstance(x, ir.Node) and not self._flow.in_degree(x)}
