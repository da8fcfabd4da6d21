"""Reverses a stencil as a stencil, in one pass, and not with a pass for each shifted part.

y = u[2:] - 2 * u[1:-1] + u[:-2]        h = [0, 0, *dy, 0, 0]
                                        du += h[:-2] - 2 * h[1:-1] + h[2:]
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from anfir import ops
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import Tensor, is_float, is_tiny
from anfir.passes.boxes import Box, window

_LEAST_PARTS = 3
_MAX_DEPTH = 6  # of the arithmetic that is repeated for each part
Part = tuple[Box, Node]  # of a shadow, and what is to be added to it


def stencil_loads(graph: FuncGraph) -> dict[Node, Box]:
    """The loads of which enough have one array and one shape."""
    groups: defaultdict[object, dict[Node, Box]] = defaultdict(dict)
    for node in graph.order:
        is_large = node.prim is ops.load and is_float(node.type) and not is_tiny(node.type)
        if is_large and (box := Box.of(ops.accessed(node))):
            groups[box.whole, node.type][node] = box
    return {
        x: y for group in groups.values() if len(group) >= _LEAST_PARTS for x, y in group.items()
    }


def add_parts(parts: Sequence[Part]) -> None:
    groups: defaultdict[tuple[Node, Node], list[Part]] = defaultdict(list)
    for box, cotangent in parts:
        groups[box.whole, _source(cotangent)].append((box, cotangent))
    for (_, source), group in sorted(groups.items(), key=lambda item: len(item[1])):
        is_stencil = len(group) >= _LEAST_PARTS and not source.is_apply(ops.broadcast_to)
        for box, cotangent in [_gathered(source, group)] if is_stencil else group:
            ops.store(view := box.view(), ops.add(ops.load(view), cotangent))


def _arrays(node: CNode) -> Iterator[Node]:
    return (x for x in node.operands if type(x.type) is Tensor)


def _keeps_zeros(node: CNode) -> bool:
    arrays = list(_arrays(node))
    if node.prim is ops.multiply:
        return any(math.isfinite(ops.constant_or(x, math.nan)) for x in node.operands)
    if node.prim in (ops.add, ops.subtract):
        return len(arrays) == 2
    return node.prim in (ops.negative, ops.scale) and len(arrays) == 1


def _source(node: Node, depth: int = 0) -> Node:
    """The array of which this one is a multiple."""
    if not (isinstance(node, CNode) and depth < _MAX_DEPTH and _keeps_zeros(node)):
        return node
    found = {_source(x, depth + 1) for x in _arrays(node)}
    return found.pop() if len(found) == 1 else node


def _with_source(node: Node, old: Node, new: Node) -> Node:
    if node is old or type(node.type) is not Tensor:
        return new if node is old else node
    assert isinstance(node, CNode) and isinstance(node.prim, ops.Primitive)
    return node.prim(*(_with_source(x, old, new) for x in node.operands))


def _gathered(source: Node, parts: Sequence[Part]) -> Part:
    boxes = [box for box, _ in parts]
    starts = list(zip(*(box.before for box in boxes), strict=True))
    reaches = tuple(max(x) - min(x) for x in starts)
    ends = zip(*(box.after for box in boxes), strict=True)
    around = Box(boxes[0].whole, tuple(map(min, starts)), tuple(map(min, ends)))
    sizes = ops.shape(around.view())
    wider = (ops.add(n, k) if k else n for n, k in zip(sizes, reaches, strict=True))
    halo = Box(ops.empty(source.numeric.dtype, *wider), reaches, reaches)
    ops.store(halo.view(), source)
    halo.fill_margins(ops.constant(source.numeric.dtype.type(0)))

    def term(box: Box, cotangent: Node) -> Node:
        shifts = [max(x) - start for x, start in zip(starts, box.before, strict=True)]
        return _with_source(cotangent, source, ops.load(window(halo.whole, shifts, sizes)))

    return around, functools.reduce(ops.add, (term(*part) for part in parts))
