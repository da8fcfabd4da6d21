"""The derivatives of the matrix exponential, of any order.

They are computed by scaling and squaring on a *jet*: `jet[s]` is the derivative of a matrix along
the directions whose bits are set in `s`. In a stiff or badly scaled matrix, scaling leaves the slow
modes so close to 1 that they round to it. So the diagonal is kept apart, both as it is and less 1,
and each squaring continues from the more accurate of the two.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.matrix_products import flipped
from anfir.ops.powers_of_two import ldexp

# The Taylor coefficients from the power 1 to 16, in groups of four. They suffice up to `_NORM`.
_TAYLOR = np.array([1 / math.factorial(k) for k in range(1, 17)]).reshape(4, 4)
_NORM = 0.5


def _product(x: Any, y: Any) -> Any:
    product = x[0] @ y
    for whole in range(1, len(x)):
        for part in range(1, whole + 1):
            if part & whole == part:
                product[whole] += x[part] @ y[whole - part]
    return product


def _less_identity(jet: Any) -> Any:
    """`exp(jet) - I` for a small jet, by Horner's rule in the jet's fourth power."""
    powers = [jet]
    for _ in range(3):
        powers.append(_product(powers[-1], jet))
    *groups, total = (_TAYLOR @ np.reshape(powers, (4, -1))).reshape(4, *jet.shape)
    for group in reversed(groups):
        total = _product(total, powers[-1]) + group
    return total


def _take_diagonal(matrix: Any) -> Any:
    diagonal = matrix.diagonal().copy()
    matrix.flat[:: len(matrix) + 1] = 0
    return diagonal


def _derivative(a: Any, directions: Sequence[Any]) -> Any:
    jet = np.zeros((2 ** len(directions), *a.shape), np.promote_types(a.dtype, float))
    jet[0] = a
    norm = abs(jet[0]).sum(0).max(initial=0)
    if not np.isfinite(norm):
        return np.full(a.shape, np.nan)
    squarings = max(math.frexp(norm)[1] - math.frexp(_NORM)[1] + 1, 0)
    exponents = [math.frexp(abs(each).max(initial=0))[1] for each in directions]
    for k, direction in enumerate(directions):
        jet[1 << k] = ldexp(np.asarray(direction, jet.dtype), -exponents[k])
    rest = _less_identity(ldexp(jet, -squarings))
    less_one = _take_diagonal(rest[0])
    diagonal = 1 + less_one
    for _ in range(squarings):
        rest = _product(rest, rest) + rest * (diagonal[:, None] + diagonal)
        through_others = _take_diagonal(rest[0])
        less_one, squared = less_one * (1 + diagonal) + through_others, diagonal**2 + through_others
        is_near_one = abs(less_one) < 0.5
        diagonal = np.where(is_near_one, 1 + less_one, squared)
        less_one = np.where(is_near_one, less_one, squared - 1)
    return ldexp(rest[-1], sum(exponents))


class MatrixFunctionDerivative(Primitive):
    """With the operands `(a, *directions)`: a function of `a`, differentiated along each."""

    traits = Trait.COMPLEX_JVP

    def __init__(
        self, name: str, compute: Callable[[Any, Sequence[Any]], Any], sample: str
    ) -> None:
        super().__init__(name)
        self._compute, self.samples = compute, (sample,)

    def infer(self, a: Node, *directions: Node) -> Type:
        return Tensor(a.numeric.dtype, a.numeric.shape)

    def evaluate(self, a: Any, *directions: Any) -> Any:
        return np.ascontiguousarray(self._compute(a, directions), a.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        if position:
            return self(*operands[:position], tangent, *operands[position + 1 :])
        return self(*operands, tangent)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        """The derivatives of `trace(f(a))` are symmetric in all their directions."""
        return self(*(cotangent if k == position else flipped(x) for k, x in enumerate(operands)))


expm_derivative = MatrixFunctionDerivative(
    "expm_derivative", _derivative, "scipy.linalg.expm(30 * square - 70 * np.eye(3))"
)
