"""Determinants, with derivatives of any order that hold at singular ones too."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import DType, Tensor, Type, scalar_type, value_type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.elementwise import cast
from anfir.ops.powers_of_two import frexp, ldexp
from anfir.ops.reductions import reduce_sum
from anfir.ops.solving import scipy_linalg

_MAX_FOR_MINORS = 8  # rows
_MAX_CONDITION = 1e6  # up to which derivatives are taken from the inverse


def _double(dtype: DType) -> DType:
    return np.promote_types(dtype, np.float64)


class _Determinant(Primitive):
    traits = Trait.COMPLEX_JVP
    samples: Sequence[str] = ("np.linalg.det(square)",)

    def infer(self, a: Node) -> Type:
        return value_type(a.numeric.dtype, a.numeric.shape[:-2])

    def evaluate(self, a: Any) -> Any:
        return np.linalg.det(a)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        (a,) = operands
        return reduce_sum(tangent * cofactors(a), (a.ndim - 2, a.ndim - 1))


class _ScipyDeterminant(_Determinant):
    """SciPy's determinant, which is in double precision whatever the matrix's dtype."""

    samples = ("scipy.linalg.det(square)",)

    def infer(self, a: Node) -> Type:
        return scalar_type(_double(a.numeric.dtype))

    def evaluate(self, a: Any) -> Any:
        return scipy_linalg().det(a, check_finite=False)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return super().jvp(position, cast(tangent, out.dtype), out, [cast(operands[0], out.dtype)])


def _signed_minors(a: Any) -> Any:
    each = np.arange(len(a))
    others = np.array([np.delete(each, k) for k in each])
    minors = np.linalg.det(a[others[:, None, :, None], others[None, :, None, :]])
    return np.where((each[:, None] + each) % 2, -minors, minors)


def _from_minors(a: Any, directions: Sequence[Any]) -> Any:
    """The determinant is linear in each row, so a direction takes the place of each in turn."""
    total = np.zeros(a.shape, a.dtype)
    for rows in itertools.permutations(range(len(a)), len(directions)):
        mixed = a.copy()
        for row, direction in zip(rows, directions, strict=True):
            mixed[row] = direction[row]
        kept = np.delete(np.arange(len(a)), rows) if rows else slice(None)
        total[kept] += _signed_minors(mixed)[kept]
    return total


def _sum_over_permutations(weights: Any, directions: Sequence[Any], size: int) -> Any:
    """The cofactors of a diagonal matrix, differentiated along each direction.

    `weights[i, j, ...]` is the product of the diagonal without those elements.
    """
    total = np.zeros((size, size), np.result_type(weights, *directions))
    axes = range(len(directions) + 1)
    for order in itertools.permutations(axes):
        swaps = sum(i > j for i, j in itertools.combinations(order, 2))
        factors = [x for k in axes[1:] for x in (directions[k - 1], [k, order[k]])]
        term = np.einsum(weights, axes, *factors, [0, order[0]] if order[0] else [0])
        total += (-1) ** swaps * (term if order[0] else np.diag(term))
    return total


def _products_without(diagonal: Any, count: int) -> Any:
    """For each choice of `count` distinct elements, the product of the others.

    Zeros are counted and exponents added apart, so nothing overflows on the way.
    """
    is_zero = diagonal == 0
    mantissas, exponents = frexp(np.where(is_zero, 1, diagonal))
    product: Any = 1.0
    exponent, zeros = exponents.sum(), is_zero.sum()
    for mantissa in mantissas:
        product, shift = frexp(product * mantissa)
        exponent += shift
    chosen = np.ix_(*[range(len(diagonal))] * count)
    for k in chosen:
        product, exponent, zeros = (
            product / mantissas[k],
            exponent - exponents[k],
            zeros - is_zero[k],
        )
    for i, j in itertools.combinations(chosen, 2):
        zeros = zeros + (i == j) * count * 2
    return np.where(zeros == 0, ldexp(product, exponent), 0)


def _diagonalised(a: Any, is_complete: bool) -> tuple[Any, Any, Any]:
    """`left`, `right` and the diagonal of `left @ a @ right`. The first two have determinant 1.

    Pivoting is partial, as in LAPACK, except that columns of zeros are left to the end. Higher
    derivatives need it complete, so that no small pivot comes early.
    """
    n, work = len(a), a.copy()
    left, right = np.eye(n, dtype=a.dtype), np.eye(n, dtype=a.dtype)
    for k in range(n):
        sizes = abs(work[k:, k:])
        tops = sizes.max(0)
        column = (tops if is_complete else tops > 0).argmax()
        if tops[column] == 0:
            break
        i, j = k + sizes[:, column].argmax(), k + column
        for matrix, other in ((work, i), (left, i), (work.T, j), (right.T, j)):
            if other != k:
                matrix[k], matrix[other] = matrix[other].copy(), -matrix[k]
        down, across = work[k + 1 :, k, None] / work[k, k], work[k, k + 1 :]
        work[k + 1 :, k + 1 :] -= down * across
        left[k + 1 :] -= down * left[k]
        right[:, k + 1 :] -= right[:, k, None] * (across / work[k, k])
    return left, right, work.diagonal()


def _from_inverse(a: Any, directions: Sequence[Any]) -> Any:
    """The cofactors or their derivative, from the inverse. None if `a` is ill conditioned."""
    size = np.linalg.det(a)
    if not 1e-290 < abs(size) < 1e290:
        return None
    inverse = np.linalg.inv(a)
    condition = np.linalg.norm(a, 1) * np.linalg.norm(inverse, 1)
    if not condition ** (len(directions) + 1) < _MAX_CONDITION:
        return None
    if not directions:
        return size * inverse.T
    weights = np.broadcast_to(1.0, (len(a),) * (len(directions) + 1))
    inner = _sum_over_permutations(weights, [inverse @ d for d in directions], len(a))
    return size * (inverse.T @ inner)


def _from_elimination(a: Any, directions: Sequence[Any]) -> Any:
    if not np.isfinite(a).all():
        return np.full(a.shape, np.nan)
    left, right, diagonal = _diagonalised(a, is_complete=bool(directions))
    weights = _products_without(diagonal, len(directions) + 1)
    inner = _sum_over_permutations(weights, [left @ d @ right for d in directions], len(a))
    return left.T @ inner @ right.T


class _Cofactors(Primitive):
    """`cofactors(a, *directions)`: the gradient of the determinant, differentiated along each."""

    traits = Trait.COMPLEX_JVP
    samples = _Determinant.samples

    def infer(self, a: Node, *directions: Node) -> Type:
        return Tensor(a.numeric.dtype, a.numeric.shape)

    def evaluate(self, a: Any, *directions: Any) -> Any:
        if a.ndim > 2:
            each = [self.evaluate(*matrices) for matrices in zip(a, *directions, strict=True)]
            return np.array(each, a.dtype).reshape(a.shape)
        if 0 < len(a) <= _MAX_FOR_MINORS:
            return _from_minors(a, directions)
        wide = a.astype(_double(a.dtype))
        found = _from_inverse(wide, directions) if len(a) else wide
        return (_from_elimination(wide, directions) if found is None else found).astype(a.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self.transpose(position, tangent, operands) if position else self(*operands, tangent)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        """Derivatives of one function are symmetric in all their directions."""
        return self(operands[0], *operands[1:position], cotangent, *operands[position + 1 :])


determinant, cofactors = _Determinant("determinant"), _Cofactors("cofactors")
scipy_determinant = _ScipyDeterminant("scipy_determinant")
