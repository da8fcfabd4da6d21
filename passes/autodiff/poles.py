"""Applies the primitives' derivative rules, and decides what zero times inf is.

Note [Zeros and poles]
----------------------
A *pole* is a point where a partial derivative is infinite, as that of `sqrt` is at 0. The chain
rule multiplies it with other factors, and one of those may be zero. There are three cases:

    where(x > 0, sqrt(x), 0)    The program discards the root. The slope is 0.
    sqrt(sum(d * d)) at d = 0   The root's operand does not move. This is the kink of a norm, or
                                the diagonal of a distance matrix. The slope is 0.
    cos(2 * sqrt(k)) at k = 0   The zero, `sin(0)`, is computed from the root. The slope is a
                                limit, here -2, which the product alone cannot tell.

The third must give NaN, for `retries` to resolve. Only *singular* values are concerned: those
computed from an operation that may have a pole. All others use `scale`, for which zero always wins.
A zero that is not singular itself counts as the first case: `x * sqrt(x)` has the slope 0 at 0.
`roots.py` refines these rules around roots.

Forward mode meets the factors in program order. A tangent of zero stays zero. A pole turns any
other into NaN, which only a `select` or a zero of the first case removes. An overflow gives inf
instead, which any zero removes, so that a saturated sigmoid has the slope 0.

Reverse mode meets the zero first, so it must remember where that came from. The cotangent of a
singular value is -0.0 if nothing uses the value, and +0.0 if the zero was computed. Addition keeps
this for free: a sum is -0.0 only if all of its terms are. At a pole, +0.0 gives NaN. A factor of
zero further back turns that into +0.0 again, which is the second case.

Invariant: the cotangent of a singular value is never -0.0 unless the value is unused. The reverse
may fail, as it does after a matrix product, which gives a NaN for `retries`.
"""

import functools
from collections.abc import Callable
from typing import Any

from anfir import ops
from anfir.analysis.reachability import reachable
from anfir.analysis.signs import constant_of, is_positive
from anfir.errors import compile_error
from anfir.ir import CNode, FuncGraph, Node, statements
from anfir.ir.traits import Trait
from anfir.ir.types import is_complex
from anfir.ops.activity import is_differentiated, was_differentiated
from anfir.ops.attributes import DERIVATIVE_ORDER, SINGULAR
from anfir.ops.base import Extent, Leaf, NoDerivative, Tangent, Term
from anfir.ops.linearity import require_linear
from anfir.ops.slopes import power_of_zero
from anfir.passes.autodiff.activity import Activity
from anfir.passes.autodiff.roots import Roots
from anfir.passes.wrappers import zeros

UNUSED, COMPUTED = -0.0, 0.0
AT_POLES = ops.scale_at_pole, ops.nan_at_pole  # in derivative code that may need a limit
# The transposes of these primitives only move or add cotangents, so a zero keeps its sign.
_KEEP_SIGNS = (
    ops.add,
    ops.scan_sum,
    ops.roll,
    ops.expand,
    ops.cast,
    ops.ldexp,
    ops.permute,
    ops.reduce_sum,
    ops.tangent_at_kink,
)


def is_used(cotangent: Node) -> Node:
    """Whether the cotangent of a singular value is anything but `UNUSED`."""
    return ops.bitwise_or(ops.not_equal(cotangent, 0), ops.greater(ops.copysign(1, cotangent), 0))


class _Own(Leaf):
    """The operand that a rule is for, or the result. A pole of the rule must involve one."""


class _Mask(Leaf):
    """A factor whose zero discards the tangent, although it is singular."""


class Rules:
    """The derivative rules for one function.

    Creating them rewrites the function's calls of `absolute` and of `is_differentiated`.
    """

    def __init__(self, root: FuncGraph, activity: Activity) -> None:
        self._activity, self._is_part = activity, SINGULAR.of(root)
        self._divisor = functools.cache(self._least_divisor)
        self._singular: set[object] = set()
        active = [node for node in statements(root) if activity.has_cotangent(node)]
        # A further derivative must see the slope 1 at the kink, or `abs(x) ** 2` would be flat.
        absolutes = [node for node in active if node.prim is ops.absolute]
        self._kinks = {x for x in absolutes if not is_positive(x.operands[0], or_zero=True)}
        for node in absolutes:
            node.set_input(0, ops.absolute_from_right.node)
        for node in statements(root):
            if node.prim is is_differentiated and activity.is_active(node.operands[0]):
                node.set_input(0, was_differentiated.node)
        self._roots = Roots(active, activity, DERIVATIVE_ORDER.of(root))
        sources: list[Node] = [x for x in active if x.prim is ops.shard or self._has_pole(x)]
        sources += root.parameters if self._is_part else []
        self._singular.update(activity.computed_from(sources))

    def is_singular(self, node: Node) -> bool:
        return self._activity.key(node) in self._singular

    def zero_for(self, node: Node) -> float:
        """The cotangent of `node` before anything has used it."""
        return UNUSED if self.is_singular(node) else 0.0

    def tangent(self, node: CNode, position: int) -> Term | None:
        """The term that one operand's tangent contributes to the result's tangent."""
        if _is_complex_call(node):
            return _complex_rule(node, position)
        term = self._rule(node, position)
        return term and self._strict(self._roots.forward(node, position, term))

    def cotangents(self, node: CNode, position: int, cotangent: Term) -> list[Term]:
        """The terms that the result's cotangent contributes to one operand's cotangent."""
        if _is_complex_call(node):
            return self._complex_cotangents(node, position, cotangent)
        if not (term := self._rule(node, position)):
            return []
        try:
            found = self._transposed(
                term, self._roots.incoming(node, position, cotangent), self._step_back
            )
        except NoDerivative:
            raise _no_derivative(node) from None
        return found + self._roots.backward(node, position, cotangent)

    def _complex_cotangents(self, node: CNode, position: int, cotangent: Term) -> list[Term]:
        """See Note [Complex numbers]. Only a call that moves values keeps the sign of a zero."""
        operand = node.operands[position]
        if node.prim is ops.make_complex:
            return [(ops.real, ops.imag)[position](cotangent)]
        if node.prim in (ops.real, ops.imag):
            zero = self.zero_for(operand)
            parts = (cotangent, zero) if node.prim is ops.real else (zero, cotangent)
            return [Term(ops.make_complex, parts)]
        if not (term := _complex_rule(node, position)):
            return []
        try:
            if node.is_view or isinstance(term, Tangent):
                return self._transposed(term, cotangent, _transpose)
            found = self._transposed(term, ops.conjugate(cotangent), _transpose)
        except NoDerivative:
            raise _no_derivative(node) from None
        unused = Leaf(zeros(operand.numeric, (), UNUSED))
        return [ops.conjugate(x) - unused for x in found]

    def _rule(self, node: CNode, position: int) -> Term | None:
        prim = ops.absolute if node in self._kinks else node.prim
        assert isinstance(prim, ops.Primitive)
        # A part cannot watch the other factor as far back as its pole.
        other = _Mask if not self._is_part and self._roots.is_outweighed(node, position) else Leaf
        operands = [_Own(x) if k == position else other(x) for k, x in enumerate(node.operands)]
        tangent: Term = Tangent(node.operands[position])
        if isinstance(prim, ops.Scaling) and self.is_singular(node.operands[position]):
            # Where a zero has removed the other factor, it removes its derivative too.
            is_removed = ops.equal(operands[1 - position], 0)
            if position == 0:
                is_removed = ops.bitwise_and(is_removed, ops.invert(ops.isfinite(operands[0])))
            tangent = ops.select(is_removed, 0, tangent)

        def own_rule(tangent: Term) -> Term | None:
            try:
                term = prim.jvp(position, tangent, _Own(node), operands)
            except NoDerivative:
                raise _no_derivative(node) from None
            return term and require_linear(prim, term)

        return self._roots.amended(node, tangent, own_rule)

    def _has_pole(self, node: CNode) -> bool:
        if _is_complex_call(node):
            return False
        has_rule = isinstance(node.prim, ops.Elementwise) and node.prim.is_differentiable
        if not (has_rule or node.prim is ops.factor):
            return False
        varying = (k for k, x in enumerate(node.operands) if self._activity.has_cotangent(x))
        return any(map(self._meets_pole, filter(None, (self._rule(node, k) for k in varying))))

    def _least_divisor(self, factor: object) -> Term | None:
        """A term that is zero at the poles of `factor`, or None if it can have no pole."""
        if not isinstance(factor, Term):
            return None
        prim: object = factor.prim
        operands, divisor = factor.operands, None
        if isinstance(factor, _Own) and isinstance(factor.node, CNode):
            prim = factor.node.prim if _is_opaque(factor.node.prim) else None
        if prim is ops.divide:
            divisor = operands[1]
        elif prim is ops.power and (constant_of(operands[1]) or 0) <= 0:
            divisor = operands[0]
        elif _is_opaque(prim):
            divisor = 1 / factor
        is_own = any(isinstance(leaf, _Own) for leaf in _smooth_leaves(divisor))
        found = [divisor] if is_own and not is_positive(divisor) else []
        found += filter(None, map(self._divisor, operands))
        return functools.reduce(_nearer_to_zero, dict.fromkeys(found)) if found else None

    def _meets_pole(self, term: Term) -> bool:
        """Whether the value of a linear term is singular."""
        if isinstance(term, Tangent):
            return self.is_singular(term.node)
        if term.prim is ops.scale and self._divisor(term.operands[1]):
            return True
        return any(self._meets_pole(part) for part in _terms_in(term) if part.is_linear)

    def _is_singular_factor(self, factor: object) -> bool:
        leaves = _smooth_leaves(factor)
        return any(self.is_singular(x.node) and not isinstance(x, _Mask) for x in leaves)

    def _strict(self, term: Any) -> Any:
        """Rewrite a linear term with the products that carry a pole's NaN in forward mode."""
        if not (isinstance(term, Term) and term.is_linear and term.prim):
            return term
        operands = list(map(self._strict, term.operands))
        if term.prim is ops.scale:
            tangent, factor = operands
            if divisor := self._divisor(factor):
                return Term(ops.scale_tangent, (tangent, ops.nan_at_pole(factor, divisor)))
            if self._meets_pole(term) and self._is_singular_factor(factor):
                return Term(ops.scale_tangent, operands)
        return Term(term.prim, operands)

    def _transposed(self, term: Term, cotangent: Term, step: Callable[..., Term]) -> list[Term]:
        if isinstance(term, Tangent):
            return [cotangent]
        found = []
        for position, operand in enumerate(term.operands):
            if isinstance(operand, Term) and operand.is_linear:
                found += self._transposed(operand, step(term, position, cotangent), step)
        return found

    def _step_back(self, term: Term, position: int, cotangent: Term) -> Term:
        """The cotangent of one operand of a linear term."""
        prim, operands = term.prim, term.operands
        assert prim is not None
        if prim is ops.scale and (divisor := self._divisor(operands[1])):
            return ops.scale_at_pole(cotangent, operands[1], divisor)
        plain = _transpose(term, position, cotangent)
        if not self._meets_pole(operands[position]) or plain is cotangent:
            return plain
        if prim is ops.scale:
            zero = COMPUTED if self._is_singular_factor(operands[1]) else UNUSED
            return ops.scale_cotangent(cotangent, operands[1], zero)
        if plain.prim is ops.negative:
            return ops.scale_cotangent(cotangent, -1.0, COMPUTED)
        if prim is ops.select:
            sides = (cotangent, UNUSED) if position == 1 else (UNUSED, cotangent)
            return Term(ops.select, (operands[0], *sides))
        if prim is ops.compress:
            return ops.expand(cotangent, operands[1], UNUSED)
        if plain.prim is ops.sum_to:
            return _sum_to_shape_of(operands[0], cotangent)
        return plain if Trait.VIEW in prim.traits or prim in _KEEP_SIGNS else plain - UNUSED


def _transpose(term: Term, position: int, cotangent: Term) -> Term:
    assert term.prim is not None
    operands = term.operands
    if not isinstance(term.prim, ops.Elementwise):
        operands = [x if isinstance(x, Term) else Leaf(ops.constant(x)) for x in operands]
    return term.prim.transpose(position, cotangent, operands)


def _is_complex_call(node: CNode) -> bool:
    return is_complex(node.type) or any(is_complex(x.type) for x in node.operands)


def _complex_rule(node: CNode, position: int) -> Term | None:
    """The tangent rule of a complex call. Poles get no care here: zero times inf is NaN."""
    prim, tangent = node.prim, Tangent(node.operands[position])
    assert isinstance(prim, ops.Primitive)
    only_moves = node.is_view or isinstance(prim, ops.Read | ops.Holds) or prim is ops.make_complex
    if not (only_moves or prim.linear or node.has(Trait.COMPLEX_JVP)):
        cause = f"the derivative of `{prim}` of complex values is not supported"
        raise compile_error(cause, node.debug_info.call_path)
    try:
        return prim.jvp(position, tangent, Leaf(node), [Leaf(x) for x in node.operands])
    except NoDerivative:
        raise _no_derivative(node) from None


def _terms_in(term: Term) -> list[Term]:
    return [operand for operand in term.operands if isinstance(operand, Term)]


def _smooth_leaves(factor: object) -> list[Leaf]:
    """The leaves on which a factor depends smoothly, which excludes those under a comparison."""

    def smooth_operands(part: Term) -> list[Term]:
        is_mask = isinstance(part.prim, ops.Elementwise) and part.prim.predicate
        return [] if is_mask else _terms_in(part)

    parts = reachable([factor] if isinstance(factor, Term) else [], smooth_operands)
    return [x for x in parts if isinstance(x, Leaf) and not isinstance(x, Extent)]


def _is_opaque(prim: object) -> bool:
    """Whether any infinity that the primitive gives must count as a pole."""
    is_foreign = isinstance(prim, ops.Elementwise) and not prim.has_scalar_form
    return is_foreign or prim in (power_of_zero, ops.as_pole)


def _nearer_to_zero(a: Any, b: Any) -> Term:
    return Term(ops.minimum, [ops.absolute(a), ops.absolute(b)])


def _sum_to_shape_of(source: Term, cotangent: Term) -> Term:
    """As `sum_to`, but over the axes that are known to be broadcast, -0.0 stays -0.0."""
    axes = tuple(k for k, extent in enumerate(source.like.numeric.shape) if extent == 1)
    total = ops.sum_cotangents(cotangent, axes)
    for axis in axes:
        total = ops.expand_dims(total, axis)
    return ops.sum_to(total, *source.shape)


def _no_derivative(node: CNode) -> Exception:
    return compile_error(f"`{node.prim}` has no derivative", node.debug_info.call_path)
