"""Writes the element-wise steps of a loop nest, for one element or one vector of them."""

import abc
from collections.abc import Sequence

from anfir import ops
from anfir.backends.kernels.loop_nest import reads_of
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.elements import Elements
from anfir.backends.llvm.forms import form_of
from anfir.ir import CNode, Node
from anfir.ir.types import STATIC, Scalar
from anfir.passes.fusion.axes import Access


class StepWriter(abc.ABC):
    """A subclass says where operands come from."""

    def __init__(self, elements: Elements, lanes: int) -> None:
        self._elements, self._lanes = elements, lanes
        self._known: dict[Node, Val] = {}

    @abc.abstractmethod
    def read(self, access: Access) -> Val: ...

    @abc.abstractmethod
    def scalar(self, parameter: Node) -> Val: ...

    @abc.abstractmethod
    def position(self) -> Val:
        """In a nest of one loop."""

    @abc.abstractmethod
    def gather(self, table: Node, indices: Sequence[Val]) -> Val: ...

    def write(self, steps: Sequence[CNode]) -> None:
        for node in steps:
            if isinstance(node.prim, ops.Elementwise):
                given = [
                    x.value if x.type is STATIC else self._operand(node, x) for x in node.operands
                ]
                self._known[node] = node.prim.scalar(self._elements, *given)
            elif node.prim is ops.gather:
                table, *indices = node.operands
                self._known[node] = self.gather(table, [self._operand(node, x) for x in indices])
            else:
                self._known[node] = self.position()

    def written(self, node: CNode) -> Val:
        """The value of a step, or that which a store writes."""
        is_store = node.prim is ops.store
        return self._operand(node, ops.BufferWrite(node).value) if is_store else self._known[node]

    def term(self, fold: CNode) -> Val:
        return self._operand(fold, fold.operands[0])

    def _operand(self, node: CNode, operand: Node) -> Val:
        access = reads_of(node).get(operand)
        base = operand if access is None else access.base
        if base.func_graph is None:
            form = form_of(base.numeric.dtype).times(self._lanes)
            return self._elements.code.const(base.value, form)
        if access is None or type(base.type) is Scalar:
            return self.scalar(base)
        return self._known[base] if base in self._known else self.read(access)
