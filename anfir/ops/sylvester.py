"""Sylvester's equation, to which the derivatives of matrix equations and of roots lead."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.matrix_products import flipped, times
from anfir.ops.solving import lapack, scipy_linalg


class _Sylvester(Primitive):
    """`sylvester(a, b, q)` is the `x` with `a @ x + x @ b = q`, or NaNs unless there is just one.

    It works on Schur forms, so it needs no eigenvectors and holds where eigenvalues repeat.
    """

    traits = Trait.COMPLEX_JVP
    samples = ("scipy.linalg.solve_lyapunov(np.eye(2) + number, np.tri(2))",)

    def infer(self, a: Node, b: Node, q: Node) -> Type:
        return Tensor(q.numeric.dtype, q.numeric.shape)

    def evaluate(self, a: Any, b: Any, q: Any) -> Any:
        if q.size and np.isfinite(a).all() and np.isfinite(b).all():
            left, u = scipy_linalg().schur(a, check_finite=False)
            right, v = (left, u) if a is b else scipy_linalg().schur(b, check_finite=False)
            y, scale, is_singular = lapack("trsyl", q)(left, right, u.T.conj() @ q @ v)
            if not is_singular:
                return np.ascontiguousarray(u @ (y / scale) @ v.T.conj(), q.dtype)
        return np.full(q.shape, np.nan, q.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[2], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        sides = -times(tangent, out), -times(out, tangent), tangent
        return self(*operands[:2], sides[position])

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(flipped(operands[0]), flipped(operands[1]), cotangent)


sylvester = _Sylvester("sylvester")
