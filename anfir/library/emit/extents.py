"""Extents as sums of the inputs' named extents, so that a slice can have a known length."""

from collections import Counter

from anfir import ops
from anfir.ir import CNode, Node
from anfir.library.abstract.staging import current
from anfir.ops.builder import static_size

_MAX_DEPTH = 16  # of the arithmetic that is followed


def _terms(size: Node, depth: int = 0) -> Counter[str] | None:
    """The coefficient of each name, and under "" the constant. None if it is no such sum."""
    fixed = static_size(size)
    if fixed is not None:
        return Counter({"": fixed} if isinstance(fixed, int) else {fixed: 1})
    if not (isinstance(size, CNode) and size.prim in (ops.add, ops.subtract)) or depth > _MAX_DEPTH:
        return None
    left, right = (_terms(operand, depth + 1) for operand in size.operands)
    if left is None or right is None:
        return None
    (left.update if size.prim is ops.add else left.subtract)(right)
    return left


def is_at_least(size: Node, least: int) -> bool:
    """Whether an extent is known to be. If the inputs' extents make it so, that is guarded."""
    if least <= 0:
        return True
    if (terms := _terms(size)) is None:
        return False
    missing = least - terms.pop("", 0)
    if min(terms.values(), default=0) < 0:
        return False
    names = (name for name, coefficient in terms.items() if coefficient)
    return missing <= 0 or any(current.stage.extent_is_at_least(name, missing) for name in names)
