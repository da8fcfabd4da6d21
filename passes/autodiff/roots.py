"""Amends the derivative rules where a root meets an operand that is flat at 0.

By Note [Zeros and poles], such a root has the slope 0, as a norm does. That is wrong where the root
undoes an odd power, as in `cbrt(x ** 3)`. Those forms are found here, and get a NaN for `retries`.
The search follows powers and products, so it misses a flat operand of another kind.

Two common ways to compute a matrix of distances are also helped to keep the zero of its diagonal:
clamping with `maximum`, and weighting by a matrix product.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from anfir import ops
from anfir.analysis.signs import constant_of, is_positive, parts_of
from anfir.ir import CNode, Node, ValueNode
from anfir.ops.base import Leaf, Term
from anfir.passes.autodiff.activity import Activity

_PRODUCT_DEPTH, _NEAR = 4, 12  # search depths, counted in calls
_OWN_EXPONENTS: dict[Any, float] = {ops.multiply: 1, ops.sqrt: 1 / 2, ops.cbrt: 1 / 3}


class Roots:
    def __init__(self, active: list[CNode], activity: Activity, derivative_order: int) -> None:
        self._activity = activity
        roots = {x: degree for x in active if (degree := _degree_of_root(x)) is not None}
        self._roots, self._distance = set[Node](roots), functools.cache(self._distance_to_root)
        self._operands = {node for x in roots for node in _under_root(x)}
        self._undone, self._undoing = self._undone_powers(active, roots, derivative_order)

    def _undone_powers(
        self, active: list[CNode], roots: dict[CNode, float], derivative_order: int
    ) -> tuple[set[tuple[CNode, int]], set[CNode]]:
        """The powers that a later root may undo, as in `cbrt(x ** 3)`, and those roots.

        A root of an even power has a kink, and the slope 0.
        """
        powers: defaultdict[float, list[tuple[CNode, int]]] = defaultdict(list)
        for node in active if roots else ():
            for position, exponent in _flat_powers(node).items():
                bases = node.operands[:1] if node.prim is ops.power else node.operands
                is_even = not exponent % 2 or all(is_positive(x, True) for x in bases)
                if not is_even or (derivative_order > 1 and exponent > 2):
                    powers[exponent].append((node, position))
        undone: set[tuple[CNode, int]] = set()
        undoing: set[CNode] = set()
        for exponent, uses in powers.items():
            later = self._activity.computed_from(node for node, _ in uses)
            steep = (
                x for x, degree in roots.items() if exponent * degree < derivative_order + 1e-9
            )
            if found := {x for x in steep if x.operands[0] in later}:
                undone.update(uses)
                undoing |= found
        return undone, undoing

    def amended(
        self, node: CNode, tangent: Term, rule: Callable[[Term], Term | None]
    ) -> Term | None:
        """`rule(tangent)`, corrected if the node feeds a root. Both modes use it."""
        if node not in self._operands:
            return rule(tangent)
        is_active = all(map(self._activity.has_cotangent, node.operands))
        if node.prim is ops.maximum and node.numeric.ndim > 1 and not is_active:
            return rule(ops.select(ops.equal(Leaf(node), 0), 0, tangent))  # the bound wins a tie
        term = rule(tangent)
        if term and node.prim is ops.multiply and is_active and not _is_square(node):
            # As in `sqrt(x * abs(x))`.
            both = ops.bitwise_and(*(ops.equal(Leaf(x), 0) for x in node.operands))
            return term + tangent * _nan_where(both, node, 0.0)
        return term

    def is_outweighed(self, node: CNode, position: int) -> bool:
        """Whether a zero in the other factor may discard this one, as in `h * sqrt(h)`.

        That is right unless the other factor has met a pole too. Then its own derivative gives NaN,
        so only one of the two must be watched. The one nearer to a root is let go.
        """
        if node.prim is not ops.multiply or not self._roots:
            return False
        own, other = (self._distance(node.operands[k], _NEAR) for k in (position, 1 - position))
        return own < other

    def _distance_to_root(self, node: Node, limit: int) -> float:
        if node in self._roots:
            return 0
        prim, operands = parts_of(node)
        is_plain = isinstance(prim, ops.Elementwise | ops.View) or prim in (ops.load, ops.new)
        nearer = (self._distance(x, limit - 1) for x in operands if limit and is_plain)
        return 1 + min(nearer, default=math.inf)

    def forward(self, node: CNode, position: int, term: Term) -> Term:
        """Make the tangent NaN where a root that undoes a power is 0, even if the tangent was 0."""
        if node in self._undoing and position == 0:
            return ops.multiply(term, _nan_where(ops.equal(Leaf(node), 0), node, 1.0))
        return term

    def incoming(self, node: CNode, position: int, cotangent: Term) -> Term:
        """Drop a matrix product's infinite cotangents where they would multiply only zeros."""
        if node.prim is ops.matmul and node in self._operands:
            return ops.zero_if_infinite(cotangent, _sizes_of_factors(node, 1 - position))
        return cotangent

    def backward(self, node: CNode, position: int, cotangent: Term) -> list[Term]:
        """A further cotangent of an operand: NaN where a power that is undone removes a pole."""
        if (node, position) not in self._undone:
            return []
        is_flat = ops.equal(Leaf(node.operands[position]), 0)
        is_lost = ops.bitwise_and(is_flat, ops.invert(ops.isfinite(cotangent)))
        return [_nan_where(is_lost, node, -0.0)]


def _nan_where(condition: Term, like: Node, otherwise: float) -> Term:
    return ops.select(condition, math.nan, Leaf(ValueNode(like.numeric.dtype.type(otherwise))))


def _sizes_of_factors(product: CNode, position: int) -> Term:
    """For each element of a matrix product, the largest size of its factors from one operand."""
    sizes = ops.reduce_max(ops.absolute(Leaf(product.operands[position])), (1 - position,))
    return ops.broadcast_to(ops.expand_dims(sizes, 1 - position), *Leaf(product).shape)


def _degree_of_root(node: CNode) -> float | None:
    """The exponent of a call that may be a root. One that is not known counts as 0."""
    if node.prim is ops.power:
        exponent = constant_of(node.operands[1])
        return 0 if exponent is None else exponent if 0 < exponent < 1 else None
    return None if node.prim is ops.multiply else _OWN_EXPONENTS.get(node.prim)


def _flat_powers(node: CNode) -> dict[int, float]:
    """The operands that a call raises to a power flat at 0, each with its least exponent."""
    if node.prim is ops.power:
        exponent = constant_of(node.operands[1])
        return {0: 1.0} if exponent is None else {0: exponent} if exponent > 1 else {}
    if node.prim is not ops.multiply:
        return {}
    whole = _exponents(node)
    each = (max(whole[base] for base in _exponents(x, _PRODUCT_DEPTH - 1)) for x in node.operands)
    return {k: exponent for k, exponent in enumerate(each) if exponent > 1}


def _is_square(node: CNode) -> bool:
    """Whether a product has a factor to an even power."""
    return any(not exponent % 2 for exponent in _exponents(node).values())


def _exponents(node: Node, depth: int = _PRODUCT_DEPTH) -> defaultdict[Node, float]:
    """A node as a product of powers: the exponent of each base."""
    prim, operands = parts_of(node)
    own = constant_of(operands[1]) if prim is ops.power else _OWN_EXPONENTS.get(prim)
    if own is None or not depth:
        return defaultdict(float, {node: 1})
    found: defaultdict[Node, float] = defaultdict(float)
    for operand in operands if prim is ops.multiply else operands[:1]:
        for base, exponent in _exponents(operand, depth - 1).items():
            found[base] += own * exponent
    return found


def _under_root(root: CNode) -> list[CNode]:
    """The calls from which a root's operand comes, back to the first that is no view or clamp."""
    found: list[CNode] = []
    node = root.operands[0]
    while isinstance(node, CNode):
        found.append(node)
        if not (node.is_view or node.prim in (ops.load, ops.new, ops.maximum)):
            break
        node = next((x for x in node.operands if isinstance(x, CNode)), node.operands[0])
    return found
