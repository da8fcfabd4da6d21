"""Checks that a derivative rule is linear in its tangent, which both modes rely on."""

from anfir.errors import PassError
from anfir.ops.arithmetic import add, divide, multiply, subtract
from anfir.ops.base import Primitive, Tangent, Term
from anfir.ops.elementwise import Elementwise, select


def require_linear(prim: Primitive, rule: object) -> Term:
    """Raise PassError unless `rule`, the result of `prim.jvp`, is linear in the tangent."""
    if not (isinstance(rule, Term) and rule.is_linear):
        raise PassError(
            f"the jvp of the primitive `{prim}` does not use its tangent; "
            "return the tangent times the slope, or None for a slope of zero"
        )
    work = [rule]
    for term in work:
        positions = [k for k, x in enumerate(term.operands) if isinstance(x, Term) and x.is_linear]
        if not (isinstance(term, Tangent) or _is_linear_in(term, positions)):
            raise PassError(
                f"the jvp of the primitive `{prim}` is not linear in its tangent, "
                f"because of a call of `{term.prim}`"
            )
        work += [term.operands[k] for k in positions]
    return rule


def _is_linear_in(term: Term, positions: list[int]) -> bool:
    prim = term.prim
    if prim in (add, subtract, select):
        first = int(prim is select)
        others = (x for k, x in enumerate(term.operands) if k >= first and k not in positions)
        return positions[0] >= first and all(isinstance(x, int | float) and x == 0 for x in others)
    if len(positions) > 1 or prim is None:
        return False
    if isinstance(prim, Elementwise):
        is_product = prim is multiply or (prim is divide and positions == [0])
        return is_product or prim.is_linear_in(positions[0])
    return prim.linear or type(prim).transpose is not Primitive.transpose
