"""Forward mode: emits each call's tangent after the call. Shadows hold the tangents of memory."""

import functools
from collections.abc import Sequence

from anfir import ops
from anfir.analysis.aliases import row_fields
from anfir.ir import CNode, FuncGraph, Node, NodeDebugInfo, TraceGuard, TraceTrasformK
from anfir.ir.types import Type
from anfir.ops.base import Extent, Leaf, Tangent, evaluated
from anfir.ops.transforms import value_of
from anfir.passes.autodiff import custom, shards
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.augmentation import Augmenter, working_copy
from anfir.passes.autodiff.lost_gradients import require_none_lost
from anfir.passes.autodiff.poles import Rules
from anfir.passes.wrappers import as_reference, as_value, zeros_as


def push_forward(function: FuncGraph, wrt: Sequence[int], outputs: Sequence[int]) -> FuncGraph:
    """`(*tangents, *arguments) -> (*results, *tangents of the outputs)`."""
    root = working_copy(function)
    Tangents(root, [root.parameters[k] for k in wrt], outputs)
    return root


class Tangents(Augmenter):
    """A value that is not in `of` has the tangent zero."""

    def __init__(self, root: FuncGraph, wrt: Sequence[Node], outputs: Sequence[int]) -> None:
        self._wrt, self._outputs = wrt, outputs
        activity = Activity(root, wrt)
        require_none_lost(root, activity, [root.results[k] for k in outputs])
        self._rules = Rules(root, activity)
        super().__init__(root, activity)

    def is_augmented(self, node: Node) -> bool:
        return self.activity.has_shadow(node) or self.activity.has_cotangent(node)

    def augmentation_type(self, node: Node) -> Type:
        return node.type if self.activity.has_shadow(node) else value_of(node)

    def augmentation(self, node: Node) -> Node:
        return self.of.get(node) or zeros_as(node)

    def _start(self, root: FuncGraph) -> None:
        own, given = list(root.parameters), []
        for parameter in self._wrt:
            info = NodeDebugInfo(trace_info=TraceTrasformK(parameter.debug_info))
            given.append(tangent := root.add_parameter(value_of(parameter), info))
            is_shadowed = self.activity.has_shadow(parameter)
            self.of[parameter] = _shadow_with(tangent, parameter) if is_shadowed else tangent
        root.parameters = own
        super()._start(root)
        root.parameters = [*given, *own]

    def _finish(self, results: Sequence[Node]) -> list[Node]:
        return [as_value(self.augmentation(results[k])) for k in self._outputs]

    def _simple(self, node: CNode) -> None:
        prim, operands = node.prim, node.operands
        if isinstance(prim, ops.Sealed):
            if any(map(self.is_augmented, operands)) and prim is ops.shard:
                shards.push_forward(self, node)
            elif any(map(self.is_augmented, operands)):
                custom.push_forward(self, node, self._rules)
            return
        if not isinstance(prim, ops.Primitive):
            return
        is_shadowed = bool(operands) and self.activity.has_shadow(operands[0])
        if isinstance(prim, ops.Write):
            if is_shadowed:
                prim(self.of[ops.accessed(node)], *self._written(node))
        elif self.activity.has_shadow(node):
            self.of[node] = self._shadow(node, prim)
        elif not self.activity.has_cotangent(node):
            return
        elif is_shadowed and isinstance(prim, ops.Read):
            self.of[node] = prim(self.of[operands[0]], *operands[1:])
        elif tangent := self._by_rule(node):
            self.of[node] = tangent

    def _written(self, node: CNode) -> list[Node]:
        if write := ops.BufferWrite.of(node):
            return [self.augmentation(write.value), *write.indices]
        rows, *rest = node.operands
        fields = [
            self.augmentation(held)
            if self.activity.field_has_cotangent(rows, field) or self.activity.has_shadow(held)
            else ops.filler(held.type)
            for field, held in row_fields(node)
        ]
        return [*rest[: len(rest) - len(fields)], *fields]

    def _shadow(self, node: CNode, prim: ops.Primitive) -> Node:
        first, *rest = node.operands
        if prim in (ops.new_like, ops.new_in_order, ops.new_strided):
            return _shadow_with(self.augmentation(first), node)
        if prim is ops.as_ref and first in self.of:
            return _shadow_with(self.of[first], node)
        if prim is ops.new:
            return ops.new(self.augmentation(first))
        if prim in (ops.as_ref, ops.empty, ops.zeros_like, ops.stop_gradient):
            return ops.zeros_like(node)
        return self.of[first] if prim is ops.grad_into else prim(self.of.get(first, first), *rest)

    def _by_rule(self, node: CNode) -> Node | None:
        def leaf(term: Leaf) -> Node:
            if isinstance(term, Extent):
                return ops.size(term.node, term.axis)
            return self.of[term.node] if isinstance(term, Tangent) else term.node

        parts = []
        with TraceGuard(TraceTrasformK(node.debug_info)):
            for k, operand in enumerate(node.operands):
                if operand in self.of and not self.activity.has_shadow(operand):
                    term = self._rules.tangent(node, k)
                    parts += [evaluated(term, leaf)] if term else []
            if not parts:
                return None
            total = functools.reduce(ops.add, parts)
            is_single = total.numeric.ndim < node.numeric.ndim
            return ops.broadcast_to(total, *ops.shape(node)) if is_single else total


def _shadow_with(tangent: Node, primal: Node) -> Node:
    return ops.new_like(tangent, primal) if tangent.numeric.ndim else as_reference(tangent)
