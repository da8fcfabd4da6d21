"""Lowers the rolls of an array to slices of one copy of it, which has a periodic border: a halo.

So a stencil that is written with `np.roll` takes one pass. The copy fuses with what computes it.
"""

import functools
from collections import defaultdict

from anfir import ops
from anfir.analysis.structure import functions, regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt
from anfir.passes.boxes import window
from anfir.passes.editing import inserting_before, replace_nodes


def lower_rolls(root: FuncGraph) -> bool:
    replaced: dict[Node, Node] = {}
    for graph in (graph for function in functions(root) for graph in regions(function)):
        groups: defaultdict[Node, dict[CNode, list[int]]] = defaultdict(dict)
        for node in (x for x in graph.order if x.prim is ops.roll):
            base, shifts = _source(node)
            groups[base][node] = shifts
        for base, rolls in groups.items():
            replaced |= _as_slices(base, rolls)
    replace_nodes(root, replaced)
    return bool(replaced)


def _source(node: Node) -> tuple[Node, list[int]]:
    """What a chain of rolls starts from, and its shift along each axis."""
    shifts = [0] * node.numeric.ndim
    while isinstance(node, CNode) and node.prim is ops.roll:
        node, axis, shift = node.operands
        shifts[axis.value] += shift.value
    return node, shifts


def _as_slices(base: Node, rolls: dict[CNode, list[int]]) -> dict[Node, Node]:
    by_axis = list(zip(*rolls.values(), strict=True))
    before, after = [max(0, *x) for x in by_axis], [-min(0, *x) for x in by_axis]
    first, slices = next(iter(rolls)), dict[Node, Node]()
    with inserting_before(first), TraceGuard(TraceOpt(first.debug_info)):
        ops.current_builder().notes = first
        sizes = ops.shape(base)
        padded = (
            ops.add(n, a + b) if a + b else n for n, a, b in zip(sizes, before, after, strict=True)
        )
        halo = ops.empty(base.numeric.dtype, *padded)
        ops.store(window(halo, before, sizes), base)
        for axis, border in enumerate(zip(sizes, before, after, strict=True)):
            if any(border[1:]):
                ops.branch(
                    ops.greater(sizes[axis], 0), functools.partial(_wrap, halo, axis, *border), list
                )
        for node, shifts in rolls.items():
            starts = [a - shift for a, shift in zip(before, shifts, strict=True)]
            slices[node] = ops.load(window(halo, starts, sizes))
    return slices


def _wrap(halo: Node, axis: int, size: Node, before: int, after: int) -> list[Node]:
    """Fills the border along one axis. The corners are right once the last axis has been done."""

    def layer(k: Node) -> list[Node]:
        position = ops.select(ops.less(k, before), k, ops.add(k, size))
        source = ops.add(ops.remainder(ops.subtract(position, before), size), before)
        ops.write(ops.index(halo, axis, position), ops.read(ops.index(halo, axis, source)))
        return []

    return ops.repeat(ops.constant(before + after), layer)
