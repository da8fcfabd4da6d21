"""The phases of complex eigenvectors and singular vectors.

Note [Phases]
-------------
Such a vector `v` may be multiplied by any `exp(i t)`. LAPACK reduces the matrix to a real one by
reflections that leave the first or the last axis alone, so that component of `v` comes out real.
We call it the *anchor*. The rules in `factor_tangents.py` give a tangent `dv` that does not turn
the phase. The true one is `dv + i t v`, with the `t` that keeps the anchor real:

    t = -imag(dv[0] / v[0])

Where the anchor is zero, as for a block-diagonal matrix, or is lost in rounding, the phase has no
derivative. But most programs do not depend on it, as `abs(v) ** 2` does not. In reverse mode that
shows: the cotangent of `t` is mere rounding, and is taken for zero. Any other is refused. Forward
mode cannot know, and gives NaN for that vector.

Eigenvalues and singular values never depend on a phase. So their rules take the vectors from
`factor_in_any_phase`, which leaves `t` out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type, part_dtype
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.gaps import tolerance
from anfir.ops.limits import DataRefusal

FIRST, LAST = 0, -1  # the row of the anchors
_MERE_ROUNDING = 256  # in rounding errors of the terms of a sum


class _OnVectors(Primitive):
    """Base of primitives on matrices with a vector per column, and on a number per vector."""

    traits = Trait.COMPLEX_JVP
    samples = ("np.linalg.eigh(square + 1j * definite)[1]",)

    def infer(self, x: Node, *others: Node) -> Type:
        return Tensor(x.numeric.dtype, x.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis


class _Spin(_OnVectors):
    """`spin(v, t)` is `1j * t * v`, and zero where either is."""

    def evaluate(self, v: Any, t: Any) -> Any:
        turns = t[..., None, :]
        return np.where((v != 0) & (turns != 0), v * (1j * turns), 0)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(operands[0], tangent) if position else self(tangent, operands[1])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return net_spin(cotangent, operands[0]) if position else self(cotangent, operands[1])


class _NetSpin(_OnVectors):
    """`net_spin(x, y)` is `-imag(x * y)` summed over each column, or zero if that is rounding."""

    def infer(self, x: Node, *others: Node) -> Type:
        *stack, _, columns = x.numeric.shape
        return Tensor(part_dtype(x.numeric.dtype), (*stack, columns))

    def evaluate(self, x: Any, y: Any) -> Any:
        products = np.where((x != 0) & (y != 0), x * y, 0)
        total = -products.imag.sum(-2)
        noise = _MERE_ROUNDING * np.finfo(x.dtype).eps * abs(products).sum(-2)
        return np.where(abs(total) < noise, 0, total)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis + (axis == operands[0].numeric.ndim - 2)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(tangent, operands[1 - position])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return spin(operands[1 - position], cotangent)


class _OverAnchors(_OnVectors):
    """`over_anchors(v, row)` is `1 / v` in that row, unless `v` is zero. The rest is zeros."""

    def evaluate(self, v: Any, row: int) -> Any:
        result = np.zeros(v.shape, v.dtype)
        if v.size:
            anchors = v[..., row, :]
            np.divide(1, anchors, out=result[..., row, :], where=anchors != 0)
        return result

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return -(tangent * out * out)


class _IfAnchored(_OnVectors):
    """`if_anchored(t, v, row, values, noise, order, is_adjoint)` is `t`, where anchors have digits.

    `noise` is that of the gaps between the values, and `order` that of the derivative.
    """

    def evaluate(
        self, t: Any, v: Any, row: int, values: Any, noise: Any, order: int, is_adjoint: bool
    ) -> Any:
        if not v.size:
            return t.copy()
        sizes, gaps = abs(v[..., row, :]), abs(values[..., None] - values[..., None, :])
        largest = sizes.max(-1, keepdims=True)
        # Rounding mixes into each vector those whose values are near its own.
        mixed = np.divide(noise, gaps, out=np.zeros_like(gaps), where=gaps != 0)
        errors = (sizes[..., None] * mixed).sum(-2) + np.finfo(t.dtype).eps * largest
        errors = np.maximum(errors, abs(v[..., row, :].imag)) * (largest / sizes) ** int(order - 1)
        is_spoilt = ~(errors < tolerance(t.dtype) * sizes)
        if not is_adjoint:
            return np.where(is_spoilt, np.nan, t)
        if np.any(is_spoilt & (abs(t) > 0)):
            raise DataRefusal(
                "no gradient through the phase of a complex eigenvector or singular vector where "
                "the component that LAPACK makes real is nearly zero: rounding would decide it"
            )
        return t.copy()

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        *options, order, is_adjoint = operands[1:]
        return None if position else self(tangent, *options, order.value + 1, is_adjoint)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(cotangent, *operands[1:-1], not operands[-1].value)


spin, net_spin = _Spin("spin"), _NetSpin("net_spin")
over_anchors, if_anchored = _OverAnchors("over_anchors"), _IfAnchored("if_anchored")


def anchoring_turn(moved: Term, v: Term, row: int, values: Term, noise: Term) -> Term:
    """The `t` that keeps a row of `v` real, where its tangent is otherwise `moved`."""
    return if_anchored(net_spin(moved, over_anchors(v, row)), v, row, values, noise, 1, False)
