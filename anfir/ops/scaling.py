"""The products in derivative code: a tangent or a cotangent, times a partial derivative.

They differ from `multiply` only where a zero meets an inf or a NaN. Rules are written with
`scale`. `passes/autodiff/poles.py` chooses the others, and says why.
"""

import math
from collections.abc import Callable
from typing import Any

from anfir.ops.base import Term
from anfir.ops.elementwise import Element, Elementwise, ScalarBuilder, evaluator

Formula = Callable[..., Element]
_TINY_DIVISOR = 1e-18  # not only 0: near a pole, other factors underflow


class Scaling(Elementwise):
    """The product of its first two operands."""

    def __init__(self, name: str, formula: Formula, **rules: Any) -> None:
        slopes = [lambda d, out, x, y, *_: d * y, lambda d, out, x, y, *_: d * x, None]
        super().__init__(name, evaluator(formula), formula, jvp=slopes, **rules)


def _scale(b: ScalarBuilder, x: Element, y: Element) -> Element:
    """Zero times anything is zero."""
    product = x * y
    return b.rarely(
        product != product,
        lambda: b.select((product == product) | ((x != 0) & (y != 0)), product, 0),
        product,
    )


def _scale_tangent(b: ScalarBuilder, tangent: Element, y: Element) -> Element:
    """As `scale`, but a tangent that is NaN stays so."""
    product = tangent * y

    def unless_zero() -> Element:
        is_kept = (tangent != 0) & ((y != 0) | (tangent != tangent))
        return b.select((product == product) | is_kept, product, 0)

    return b.rarely(product != product, unless_zero, product)


def _is_zero_or_nan(x: Element) -> Element:
    return ~((x > 0) | (x < 0))


def _scale_cotangent(b: ScalarBuilder, cotangent: Element, y: Element, zero: Element) -> Element:
    """A factor of zero gives `zero`. A cotangent of zero keeps its sign, unless `zero` is -0.0."""
    product = cotangent * y

    def with_zeros() -> Element:
        either_sign = -(-cotangent - zero)  # of two zeros, this is negative if either is
        at_zero = b.select(cotangent == 0, either_sign, zero)
        return b.select(y == 0, at_zero, b.select(cotangent == 0, cotangent, product))

    def unless_plain() -> Element:  # a cotangent that has faded to zero is the commonest case
        return b.rarely((cotangent != 0) | (y == 0), with_zeros, cotangent)

    return b.rarely(_is_zero_or_nan(product), unless_plain, product)


def _is_pole(b: ScalarBuilder, y: Element, divisor: Element) -> Element:
    """An infinite `y` with an ordinary divisor comes from infinite data, or from an overflow."""
    return (y == math.inf) & (b.math("fabs", divisor) < _TINY_DIVISOR)


def _scale_at_pole(b: ScalarBuilder, cotangent: Element, y: Element, divisor: Element) -> Element:
    """As `scale_cotangent`, but +0.0 at a pole of `y` is NaN."""
    product = cotangent * y

    def with_zeros() -> Element:
        is_undefined = _is_pole(b, b.math("copysign", y, cotangent), divisor)
        at_zero = b.select(is_undefined, product, cotangent)
        return b.select(cotangent == 0, at_zero, b.select(y == 0, 0, product))

    return b.rarely(_is_zero_or_nan(product), with_zeros, product)


scale: Scaling = Scaling("scale", _scale, transpose=[lambda g, x, y: scale(g, y)])
scale_tangent = Scaling("scale_tangent", _scale_tangent)
scale_cotangent = Scaling("scale_cotangent", _scale_cotangent)
scale_at_pole = Scaling("scale_at_pole", _scale_at_pole)


def _amendment(name: str, formula: Formula, **rules: Any) -> Elementwise:
    """Changes its first operand at single points, which a further derivative ignores."""

    def unchanged(d: Term, *_: Term) -> Term:
        return d

    return Elementwise(
        name, evaluator(formula), formula, jvp=[unchanged, None, None, None], **rules
    )


nan_at_pole = _amendment(
    "nan_at_pole",
    lambda b, y, divisor: b.select(_is_pole(b, b.math("fabs", y), divisor), math.nan, y),
)
# For a pole that stays where it is when all inputs move, as on the diagonal of a distance matrix.
replace_at_pole = _amendment(
    "replace_at_pole",
    lambda b, x, y, divisor, other: b.select(
        (b.math("fabs", y) == math.inf) & (divisor == 0), other, x
    ),
)
# Marks a factor that may have a pole although it divides by nothing. There it may also be NaN.
as_pole = _amendment("as_pole", lambda b, y: b.select(y != y, math.inf, y))
# For a cotangent that only multiplies `x`, in a product in which zero does not win.
zero_if_infinite = _amendment(
    "zero_if_infinite", lambda b, g, x: b.select((x == 0) & (g - g != 0), 0, g)
)
# `abs` has the slope 0 at 0. These two give that to a tangent and to a cotangent.
cotangent_at_kink = _amendment(
    "cotangent_at_kink", lambda b, g, x: b.select((x == 0) & (g != 0), 0, g)
)
tangent_at_kink = _amendment(
    "tangent_at_kink",
    lambda b, d, x: b.select((x == 0) & (d == d), 0, d),
    transpose=[lambda g, d, x: cotangent_at_kink(g, x)],
)
