"""Adds shadows to the forward graph. Each is allocated, viewed and passed as its primal is."""

from anfir import ops
from anfir.analysis.aliases import Aliases, base_of, row_fields
from anfir.ir import (
    CNode,
    FuncGraph,
    Node,
    TraceGradFprop,
    TraceGuard,
    statements,
)
from anfir.ir.traits import Trait
from anfir.ir.types import Ref, has_few_elements, is_inexact
from anfir.ops.attributes import CUT
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.augmentation import Augmenter
from anfir.passes.autodiff.poles import UNUSED, Rules
from anfir.passes.editing import inserting_before
from anfir.passes.wrappers import zeros


def copy_broadcasts(root: FuncGraph) -> None:
    """Replace unwritten broadcast views with copies, whose shadows need no element-wise loop."""
    stretched = [node for node in statements(root) if node.prim is ops.broadcast_to]
    if not (views := [node for node in stretched if type(node.type) is Ref]):
        return
    aliases = Aliases(root)
    for node in views:
        if aliases[node].in_pieces and not aliases[node].written and is_inexact(node.type):
            source, *sizes = node.operands
            with inserting_before(node), TraceGuard(TraceGradFprop(node.debug_info)):
                node.inputs = ops.new.node, ops.broadcast_to(ops.load(source), *sizes)
            node.effect_info = ops.new.effect


class Shadows(Augmenter):
    """Adds the shadows. The shadow of a buffer that does not escape is *late*.

    Only the backward pass allocates a late shadow, so it needs no memory before, and no tape.
    """

    def __init__(self, root: FuncGraph, activity: Activity, rules: Rules) -> None:
        self.late: set[Node] = set()
        self._rules = rules
        regrouped = (x.operands[0] for x in statements(root) if x.prim is ops.regroup)
        # Only a reshape of a view needs the shadow to be laid out as its array is.
        cuts = {x for x in statements(root) if CUT.is_on(x)}
        self._in_any_order = cuts - {base_of(x) for x in regrouped if base_of(x) is not x}
        super().__init__(root, activity)

    def is_augmented(self, node: Node) -> bool:
        return self.activity.has_shadow(node)

    def blank(self, ref: Node) -> Node:
        return ops.zeros_like(ref, UNUSED) if self._rules.is_singular(ref) else ops.zeros_like(ref)

    def _simple(self, node: CNode) -> None:
        prim, operands = node.prim, node.operands
        if prim in (ops.rows_append, ops.rows_set) and ops.accessed(node) in self.of:
            self._write_row(node)
        elif prim is ops.rows_pop and ops.accessed(node) in self.of:
            ops.rows_pop(self.of[ops.accessed(node)])
        elif not self.activity.has_shadow(node):
            return
        elif prim is ops.stop_gradient or (node.has(Trait.ALLOCATES) and type(node.type) is Ref):
            self.of[node] = self.blank(node)
            is_c_ordered = prim in (ops.new, ops.empty) or (
                prim is ops.as_ref and has_few_elements(node.type)
            )
            if (is_c_ordered or node in self._in_any_order) and not self.activity.aliases[
                node
            ].escapes:
                self.late.add(self.of[node])
        else:
            assert isinstance(prim, ops.Primitive)
            self.of[node] = prim(self.of.get(operands[0], operands[0]), *operands[1:])
            if self.of.get(operands[0]) in self.late:
                self.late.add(self.of[node])

    def _write_row(self, node: CNode) -> None:
        rows, fields = ops.accessed(node), []
        for field, held in row_fields(node):
            if self.activity.field_has_cotangent(rows, field):
                fields.append(zeros(held.numeric, ops.shape(held), self._rules.zero_for(rows)))
            else:
                fields.append(self.of.get(held) or ops.filler(held.type))
        if node.prim is ops.rows_append:
            ops.rows_append(self.of[rows], *fields)
        else:
            write = ops.FieldAccess(node)
            ops.rows_set(self.of[rows], write.row, write.field, *fields)
