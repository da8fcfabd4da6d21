"""What is known of the factors in a derivative without running it: signs, and powers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from anfir import ops
from anfir.ir import CNode, Node, ValueNode
from anfir.ops.base import Extent, Leaf, Term

_MAX_DEPTH, _MAX_FACTORS = 12, 64
_FACTORS: dict[Any, tuple[int, ...]] = {  # the operands that are
    ops.multiply: (0, 1),
    **dict.fromkeys((ops.divide, ops.negative, ops.cast, ops.power), (0,)),
}
_KEEP_SIGNS = ops.sqrt, ops.cast, ops.copy, ops.reduce_sum, ops.reduce_max, ops.reduce_min
_NEVER_NEGATIVE = ops.exp, ops.exp2, ops.absolute, ops.absolute_from_right, ops.sqrt, ops.hypot


def _parts(x: object) -> tuple[Any, Sequence[Any]]:
    """The primitive and the operands of a term or a node."""
    x = x.node if isinstance(x, Leaf) and not isinstance(x, Extent) else x
    return (x.prim, x.operands) if isinstance(x, Term | CNode) else (None, ())


def constant_of(x: object) -> float | None:
    """The value of a number, or of a term or node that only subtracts numbers."""
    prim, operands = _parts(x)
    if prim is ops.subtract and isinstance(x, Term):
        a, b = map(constant_of, operands)
        return None if a is None or b is None else a - b
    x = x.node if isinstance(x, Leaf) else x
    return float(x.value) if isinstance(x, ValueNode) else x if isinstance(x, int | float) else None


def is_positive(x: object, or_zero: bool = False, depth: int = _MAX_DEPTH) -> bool:
    """Of a term or a node. Underflow is ignored, except in `exp`."""
    if (value := constant_of(x)) is not None:
        return value > 0 or (or_zero and value == 0)
    prim, operands = _parts(x)
    if prim is None or not depth:
        return False
    if prim is ops.cosh or (or_zero and prim in _NEVER_NEGATIVE):
        return True
    if or_zero and prim is ops.multiply and operands[0] is operands[1]:
        return True

    def holds(operand: object, or_zero: bool = or_zero) -> bool:
        return is_positive(operand, or_zero, depth - 1)

    if prim in _KEEP_SIGNS or isinstance(prim, ops.View):
        return holds(operands[0])
    if prim in (ops.maximum, ops.hypot):
        return any(map(holds, operands))
    if prim is ops.add:
        return all(holds(operand, or_zero=True) for operand in operands) and (
            or_zero or any(map(holds, operands))
        )
    return prim in (ops.multiply, ops.divide, ops.minimum) and all(map(holds, operands))


def undone_powers(root: CNode) -> list[tuple[CNode, int]]:
    """Where a power is flat at 0, but this root of it is not, as in `cbrt(c * x ** 3)`.

    Each is a call, and the position of the base in it. An even power has a kink instead.
    """
    degrees: dict[Any, float] = {ops.sqrt: 1 / 2, ops.cbrt: 1 / 3}
    degree = constant_of(root.operands[1]) if root.prim is ops.power else degrees.get(root.prim, 1)
    if degree is not None and not 0 < degree < 1:
        return []
    exponents: defaultdict[Node, float] = defaultdict(float)
    first_uses: dict[Node, tuple[CNode, int]] = {}
    work = [(root, 0, 1.0)]
    for user, position, exponent in work:
        factor = user.operands[position]
        prim, operands = _parts(factor)
        if isinstance(factor, CNode) and prim in _FACTORS and len(work) < _MAX_FACTORS:
            own = constant_of(operands[1]) if prim is ops.power else 1
            work += [
                (factor, k, exponent * (math.nan if own is None else own)) for k in _FACTORS[prim]
            ]
        else:
            exponents[factor] += exponent
            first_uses.setdefault(factor, (user, position))
    return [
        first_uses[base]
        for base, n in exponents.items()
        if math.isnan(n) or (n > 1 and n % 2 and n * (degree or 0) < 1 + 1e-9)
    ]
