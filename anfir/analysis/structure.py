"""The shape of a typed program: its functions, their regions, and how values cross them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node, graphs, statements, tuple_getitem
from anfir.ir.traits import Trait
from anfir.ir.types import LAZY_ZEROS_FROM, Tensor, has_few_elements, is_tiny, static_shape
from anfir.ops.elementwise import has_scalar_form


def called_function(node: CNode) -> FuncGraph | None:
    """The closed graph that a node runs. Branches and loop bodies are regions instead."""
    return ops.Application(node).function if isinstance(node.prim, ops.Applies) else node.callee


def callee_of(call: CNode) -> FuncGraph:
    """The graph called by a node that is known to be a direct call."""
    assert call.callee is not None
    return call.callee


def call_arguments(node: CNode) -> Sequence[Node]:
    prim = node.prim
    return prim.arguments(node.operands) if isinstance(prim, ops.Applies) else node.operands


def named_functions(node: CNode) -> Sequence[FuncGraph]:
    """The function that a node calls, and any others that its derivative would call."""
    return node.subgraphs if node.prim is None or isinstance(node.prim, ops.Applies) else []


def functions(root: FuncGraph) -> list[FuncGraph]:
    named = (function for node in statements(root) for function in named_functions(node))
    return list(dict.fromkeys([root, *named]))


def regions(function: FuncGraph) -> list[FuncGraph]:
    """A function's own graph, and the branches and loop bodies in it."""
    found = [function]
    for graph in found:
        for node in graph.order:
            if node.prim in (ops.cond, ops.loop, ops.try_):
                found += node.subgraphs
    return found


def with_regions(nodes: Iterable[CNode]) -> Iterator[CNode]:
    for node in nodes:
        yield node
        for region in node.subgraphs if node.prim else ():
            yield from with_regions(region.order)


def raises(region: FuncGraph) -> bool:
    """Whether it ends the call. What it does on the way is then no concern of later trips."""
    return any(node.prim is ops.raise_ for node in region.order)


def is_light(graph: FuncGraph) -> bool:
    """Whether it only computes on numbers and tiny arrays, and reads and writes their buffers."""
    return raises(graph) or all(map(_is_light, graph.order[:-1]))


def _is_light(node: CNode) -> bool:
    prim, effect = node.prim, node.effect_info
    if prim in (ops.cond, ops.loop):
        return all(map(is_light, node.subgraphs))
    if node.subgraphs or effect.io or effect.back_mem or isinstance(prim, ops.Applies):
        return False
    if (effect.memory or effect.load) and not (
        isinstance(prim, ops.Read) or ops.BufferWrite.of(node)
    ):
        return False
    if isinstance(prim, ops.Elementwise) and not has_scalar_form(node):
        return False
    if node.has(Trait.ALLOCATES) and not has_few_elements(node.type):
        return False
    return all(type(x.type) is not Tensor or is_tiny(x.type) for x in (node, *node.operands))


def item_sources(whole: CNode, position: int) -> list[Node]:
    """The nodes whose values one result of a call, branch or loop can have."""
    if whole.prim is ops.loop:
        return [ops.Loop(whole).carried_at(position)]
    # Derivatives come after the function's results, and are new.
    sources = whole.subgraphs[:1] if isinstance(whole.prim, ops.Applies) else whole.subgraphs
    results = [graph.results for graph in sources]
    return [nodes[position] for nodes in results if position < len(nodes)]


def flows(root: FuncGraph) -> Iterator[tuple[Node, Node]]:
    """Each `(source, target)` where a value passes unchanged into or out of a graph."""
    for graph in graphs(root):
        for node in graph.order:
            if node.prim is tuple_getitem:
                yield from ((source, node) for source in item_sources(*ops.Item(node).key))
            elif node.prim is ops.loop:
                loop = ops.Loop(node)
                yield from zip(loop.initial_values, loop.carried, strict=True)
                yield from zip(loop.next_values, loop.carried, strict=True)
            elif node.subgraphs and (function := called_function(node)):
                yield from zip(call_arguments(node), function.arguments, strict=True)


def is_lazy_zeros(node: CNode) -> bool:
    """Whether it is a `new` buffer of zeros that may be large enough for lazy pages."""
    value = node.operands[0] if node.prim is ops.new else None
    if not (isinstance(value, CNode) and value.prim is ops.broadcast_to):
        return False
    number, shape = ops.constant_or(value.operands[0]), static_shape(node.type)
    is_zero = number is not None and not any(np.asarray(number).tobytes())
    itemsize = node.numeric.dtype.itemsize
    return is_zero and (shape is None or math.prod(shape) * itemsize >= LAZY_ZEROS_FROM)
