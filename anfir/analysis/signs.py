"""Which parts of a derivative rule are positive for all inputs, so that they are no pole."""

from collections.abc import Sequence
from typing import Any

from anfir import ops
from anfir.ir import CNode, ValueNode
from anfir.ops.base import Extent, Leaf, Term

_MAX_DEPTH = 12
_SIGN_OF_OPERAND = ops.sqrt, ops.cast, ops.copy, ops.reduce_sum, ops.reduce_max, ops.reduce_min
_NEVER_NEGATIVE = ops.exp, ops.exp2, ops.absolute, ops.absolute_from_right, ops.sqrt, ops.hypot


def parts_of(x: object) -> tuple[Any, Sequence[Any]]:
    """The primitive and the operands of a term or a node."""
    x = x.node if isinstance(x, Leaf) and not isinstance(x, Extent) else x
    return (x.prim, x.operands) if isinstance(x, Term | CNode) else (None, ())


def constant_of(x: object) -> float | None:
    """The value of a number, or of a term or node that only subtracts numbers."""
    prim, operands = parts_of(x)
    if prim is ops.subtract and isinstance(x, Term):
        a, b = map(constant_of, operands)
        return None if a is None or b is None else a - b
    x = x.node if isinstance(x, Leaf) else x
    return float(x.value) if isinstance(x, ValueNode) else x if isinstance(x, int | float) else None


def is_positive(x: object, or_zero: bool = False, depth: int = _MAX_DEPTH) -> bool:
    """Whether a term or node is always positive. Underflow is ignored, except in `exp`."""
    if (value := constant_of(x)) is not None:
        return value > 0 or (or_zero and value == 0)
    prim, operands = parts_of(x)
    if prim is None or not depth:
        return False
    if prim is ops.cosh or (or_zero and prim in _NEVER_NEGATIVE):
        return True
    if or_zero and prim is ops.multiply and operands[0] is operands[1]:
        return True

    def holds(operand: object, or_zero: bool = or_zero) -> bool:
        return is_positive(operand, or_zero, depth - 1)

    if prim in _SIGN_OF_OPERAND or isinstance(prim, ops.View):
        return holds(operands[0])
    if prim in (ops.maximum, ops.hypot):
        return any(map(holds, operands))
    if prim is ops.add:
        return all(holds(operand, or_zero=True) for operand in operands) and (
            or_zero or any(map(holds, operands))
        )
    return prim in (ops.multiply, ops.divide, ops.minimum) and all(map(holds, operands))
