"""Typed views of the calls that read or write a buffer or a list."""

from anfir.ir import CNode, Node
from anfir.ops.builder import dim
from anfir.ops.call_views import CallView, Constant, Operand, Operands
from anfir.ops.indexed import scatter_add
from anfir.ops.masks import store_where
from anfir.ops.memory import accumulate, get, load, rows_append, rows_get, rows_set, set_, store
from anfir.ops.transforms import grad_into


def accessed(node: CNode) -> Node:
    """The buffer or list that any `Read` or `Write` works on."""
    return node.operands[0]


class BufferRead(CallView):
    """A `Load`, which has no indices, or a `get`."""

    __slots__ = ()
    operators = load, get
    buffer, indices = Operand(0), Operands(1)


class BufferWrite(CallView):
    """A write to a buffer. A `store` has no indices, and a `store_where` has its mask for them."""

    __slots__ = ()
    operators = store, set_, scatter_add, store_where, accumulate
    buffer, value, indices = Operand(0), Operand(1), Operands(2)


class FieldAccess(CallView):
    """A `rows_get` or a `rows_set`."""

    __slots__ = ()
    operators = rows_get, rows_set
    rows, row, field = Operand(0), Operand(1), Constant[int](2)

    @property
    def value(self) -> Node:
        """What is read or written."""
        return self.node if self.node.prim is rows_get else self.node.operands[3]


class RowAppend(CallView):
    __slots__ = ()
    operators = (rows_append,)
    rows, values = Operand(0), Operands(1)


class GradInto(CallView):
    __slots__ = ()
    operators = (grad_into,)
    value, buffer = Operand(0), Operand(1)


class Dim(CallView):
    __slots__ = ()
    operators = (dim,)
    array, axis = Operand(0), Constant[int](1)
