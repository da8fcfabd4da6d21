"""Computes under a mask on whole arrays, which fuse, in place of the elements that it picks.

    y[m] = np.exp(x[m])         ->      y[...] = where(m, exp(where(m, x, 1)), y)
    np.sum(np.log(x[m]))        ->      sum(where(m, log(where(m, x, 1)), 0))

This comes after differentiation, so no derivative sees the elements that are not picked.
"""

import functools

from anfir import ops
from anfir.analysis.aliases import Aliases, visible_memory
from anfir.analysis.structure import functions, regions
from anfir.ir import CNode, FuncGraph, Node, TraceGuard, TraceOpt, statements
from anfir.ir.types import Tensor
from anfir.ops.elementwise import has_scalar_form
from anfir.passes.editing import substitute

# The costly functions that run in vectors. Any other would be slow under a sparse mask.
_VECTORISED = (
    ops.divide,
    ops.sqrt,
    ops.exp,
    ops.log,
    ops.sin,
    ops.cos,
    ops.tanh,
    ops.power,
    ops.hypot,
)


def lower_masks(root: FuncGraph) -> bool:
    if not any(x.prim in (ops.compress, ops.expand, ops.store_where) for x in statements(root)):
        return False
    lowering = _Lowering(root)
    for function in functions(root):
        for graph in regions(function):
            lowering.rebuild(graph)
        substitute(function, lowering.replaced)
    return True


class _Lowering:
    def __init__(self, root: FuncGraph) -> None:
        self._aliases = Aliases(root)
        self._visible = visible_memory(root, self._aliases)
        self._wholes: dict[Node, tuple[Node, Node]] = {}  # for picked elements: an array, the mask
        self.replaced: dict[Node, Node] = {}

    def rebuild(self, graph: FuncGraph) -> None:
        order, graph.order = graph.order, []
        with ops.Builder(graph) as builder:
            for node in order:
                builder.notes = node
                with TraceGuard(TraceOpt(node.debug_info)):
                    if node.prim is ops.store_where and self._is_private(ops.accessed(node)):
                        ref, value, mask = node.operands
                        ops.store(ref, ops.select(mask, value, ops.load(ref)))
                    else:
                        graph.order.append(node)
                        self._visit(node)

    def _is_private(self, ref: Node) -> bool:
        """Whether nobody could notice that the other elements are written too."""
        return self._aliases[ref] not in self._visible and not self._aliases.may_repeat(ref)

    def _visit(self, node: CNode) -> None:
        prim, first = node.prim, node.operands[0] if node.operands else node
        if prim is ops.compress and node.numeric.ndim == 1:
            mask = node.operands[1]
            self._wholes[node] = ops.select(mask, first, first.numeric.dtype.type(1)), mask
        elif prim is ops.expand and (whole := self._under(node.operands[1], first)):
            _, mask, zero = node.operands
            self.replaced[node] = ops.select(mask, whole, node.numeric.dtype.type(zero.value))
        elif isinstance(prim, ops.Reduction) and first in self._wholes:
            whole, mask = self._wholes[first]
            terms = ops.select(mask, whole, prim.identity(node.numeric.dtype))
            self.replaced[node] = prim(terms, tuple(range(mask.numeric.ndim)))
        elif isinstance(prim, ops.Elementwise) and _suits_whole_arrays(node):
            masks = {self._wholes[x][1] for x in node.operands if x in self._wholes}
            if len(masks) == 1:
                wholes = list(map(functools.partial(self._under, *masks), node.operands))
                if None not in wholes:
                    self._wholes[node] = prim(*wholes), masks.pop()

    def _under(self, mask: Node, picked: Node) -> Node | None:
        """A number or a whole array from which the mask picks this operand."""
        if isinstance(picked, CNode) and picked.prim is ops.broadcast_to:
            return None if picked.operands[0].numeric.ndim else picked.operands[0]
        whole, own = self._wholes.get(picked, (picked, None))
        return whole if own is mask or type(picked.type) is not Tensor else None


def _suits_whole_arrays(node: CNode) -> bool:
    return has_scalar_form(node) and (not node.is_costly or node.prim in _VECTORISED)
