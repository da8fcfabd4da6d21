"""Whether a value's memory is free to become a buffer without a copy."""

from anfir import ops
from anfir.ir import (
    CNode,
    GraphManager,
    Node,
    tuple_getitem,
)
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, is_tiny
from anfir.ops.attributes import FROZEN
from anfir.passes.fusion.axes import (
    is_fusable,
)


def owns_its_memory(value: Node, buffer: CNode, manager: GraphManager) -> bool:
    """Whether `value` is a dense, C-ordered array that can become the memory of `new`."""
    user = buffer
    while isinstance(value, CNode) and value.func_graph is buffer.func_graph:
        others = [x for x in manager.users(value) if x is not user]
        # Other users may share an unwritten buffer, unless two arrays would then alias.
        if others and (not FROZEN.is_on(buffer) or _leads_to_new(others, manager)):
            return False
        keeps_order = value.prim in (ops.squeeze, ops.expand_dims, ops.reshape)
        is_tested = value.prim is ops.transpose and buffer.prim is ops.new_in_order
        if (keeps_order or is_tested) and _is_in_memory(value.operands[0]):
            user, value = value, value.operands[0]
        elif value.prim is tuple_getitem:
            return ops.Item(value).call.prim is ops.fused
        else:
            return is_fusable(value) or value.has(Trait.OWNS_RESULT)
    return False


def _is_in_memory(value: Node) -> bool:
    return type(value.type) is Tensor and not is_tiny(value.type)


def _leads_to_new(users: list[CNode], manager: GraphManager) -> bool:
    for user in users:
        if user.prim in (ops.new, ops.new_in_order, ops.new_strided):
            return True
        users += manager.users(user) if user.is_view else ()
    return False
