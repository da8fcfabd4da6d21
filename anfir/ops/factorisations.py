"""What LAPACK computes, through NumPy, on matrices or stacks of them.

These primitives are pure: a failure gives NaNs, and `lapack_fails` tells those from the data's.
A primitive has one result, so `decompose` packs a routine's into a vector and `factor` takes one
out. The derivative belongs to `factor`, so that a result that is not used has none.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir.ir import Node
from anfir.ir.types import BOOL, Tensor, Type, static_shape, value_type
from anfir.ops import eigenproblem
from anfir.ops.arithmetic import equal
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.products import flipped, times
from anfir.ops.reductions import reduce_sum
from anfir.ops.stacks import as_every_row, leading_columns, main_diagonal, provided, weigh_triangles


@attrs.frozen
class Routine:
    compute: Callable[[Any], Any]
    shapes: tuple[str, ...]  # of each result for an m by n matrix; k is the lesser of the two
    # (which result, the matrix's tangent, the matrix, *the results of `basis`) -> its tangent
    jvp: Callable[..., Term | None]
    basis: str

    def shapes_for(self, a: Any) -> list[tuple[int, ...]]:
        *stack, m, n = a.shape
        sizes = {"m": m, "n": n, "k": min(m, n)}
        return [(*stack, *(sizes[letter] for letter in shape)) for shape in self.shapes]


def _chain(*matrices: Term) -> Term:
    return functools.reduce(lambda a, b: times(a, b), matrices)


def _mirrored(d: Term) -> Term:
    """The symmetric matrix that LAPACK sees, as it reads only the lower triangle."""
    return weigh_triangles(d, (1, 1, 0)) + flipped(weigh_triangles(d, (1, 0, 0)))


def _inverse_gaps(values: Term) -> Term:
    rows = as_every_row(values)
    return weigh_triangles(1 / (rows - flipped(rows)), (1, 0, 1))


def _inv_jvp(which: int, d: Term, a: Term, inverse: Term) -> Term:
    return -_chain(inverse, d, inverse)


def _slogdet_jvp(which: int, d: Term, a: Term, inverse: Term) -> Term | None:
    return reduce_sum(d * flipped(inverse), (a.ndim - 2, a.ndim - 1)) if which else None


def _cholesky_jvp(which: int, d: Term, a: Term, lower: Term) -> Term:
    whitened = linear_solve(lower, flipped(linear_solve(lower, _mirrored(d))))
    return weigh_triangles(times(lower, weigh_triangles(whitened, (2, 1, 0))), (1, 1, 0)) * 0.5


def _eigh_jvp(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    rotated = _chain(flipped(v), _mirrored(d), v)
    if not which:
        return main_diagonal(rotated)
    message = "no gradient through the eigenvectors of a matrix with a repeated eigenvalue"
    return provided(times(v, rotated * _inverse_gaps(w)), are_distinct(w, False), message)


def _upper_eigh_jvp(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    return _eigh_jvp(which, flipped(d), a, w, v)


def _singular_values_jvp(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    return main_diagonal(_chain(flipped(u), d, flipped(vh)))


def _left_vectors_jvp(d: Term, u: Term, s: Term, v: Term) -> Term:
    moved = times(d, v)
    inside = times(flipped(u), moved)
    weighted = inside * as_every_row(s)
    turn = times(u, (weighted + flipped(weighted)) * _inverse_gaps(s * s))
    return turn + times(moved - times(u, inside), weigh_triangles(as_every_row(1 / s), (0, 1, 0)))


def _svd_jvp(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    if which == 1:
        return _singular_values_jvp(0, d, a, u, s, vh)
    if which == 0:
        tangent = _left_vectors_jvp(d, u, s, flipped(vh))
    else:
        tangent = flipped(_left_vectors_jvp(flipped(d), flipped(vh), s, u))
    message = "no gradient through singular vectors where a singular value is repeated or zero"
    return provided(tangent, are_distinct(s, True), message)


def _full_svd_jvp(which: int, d: Term, a: Term, *reduced: Term) -> Term:
    """The vectors that complete a basis are LAPACK's choice, so they have no derivative."""
    tangent = _svd_jvp(which, d, a, *reduced)
    message = "no gradient through all singular vectors of an oblong matrix; "
    message += "pass `full_matrices=False`"
    return tangent if which == 1 else provided(tangent, equal(*a.shape[-2:]), message)


def _qr_jvp(which: int, d: Term, a: Term, q: Term, r: Term) -> Term:
    cut = leading_columns(r)
    moved = flipped(linear_solve(flipped(times(r, cut)), flipped(times(d, cut))))
    inside = times(flipped(q), moved)
    below = weigh_triangles(inside, (1, 0, 0))
    turn = below - flipped(below)
    if which:
        return weigh_triangles(times(flipped(q), d) - times(turn, r), (0, 1, 1))
    return times(q, turn - inside) + moved


_reduced_svd = functools.partial(np.linalg.svd, full_matrices=False)
_upper_eigh = functools.partial(np.linalg.eigh, UPLO="U")
_upper_eigvalsh = functools.partial(np.linalg.eigvalsh, UPLO="U")
ROUTINES = {
    "inv": Routine(np.linalg.inv, ("mn",), _inv_jvp, "inv"),
    "slogdet": Routine(np.linalg.slogdet, ("", ""), _slogdet_jvp, "inv"),
    "cholesky": Routine(np.linalg.cholesky, ("mn",), _cholesky_jvp, "cholesky"),
    "eigh": Routine(np.linalg.eigh, ("m", "mn"), _eigh_jvp, "eigh"),
    "eigvalsh": Routine(np.linalg.eigvalsh, ("m",), _eigh_jvp, "eigh"),
    "eigh_upper": Routine(_upper_eigh, ("m", "mn"), _upper_eigh_jvp, "eigh_upper"),
    "eigvalsh_upper": Routine(_upper_eigvalsh, ("m",), _upper_eigh_jvp, "eigh_upper"),
    "svd": Routine(_reduced_svd, ("mk", "k", "kn"), _svd_jvp, "svd"),
    "full_svd": Routine(np.linalg.svd, ("mm", "k", "nn"), _full_svd_jvp, "svd"),
    "svdvals": Routine(np.linalg.svdvals, ("k",), _singular_values_jvp, "svd"),
    "eig": Routine(eigenproblem.compute, eigenproblem.SHAPES, eigenproblem.jvp, "eig"),
    "qr": Routine(np.linalg.qr, ("mk", "kn"), _qr_jvp, "qr"),
}


class _Decompose(Primitive):
    """`decompose(a, routine)`: the elements of all the results, end to end."""

    samples = ("np.linalg.slogdet(square)",)

    def infer(self, a: Node, routine: Node) -> Type:
        if static_shape(a.type) is None:
            return Tensor(a.numeric.dtype, (None,))
        shapes = ROUTINES[routine.value].shapes_for(a.numeric)
        return Tensor(a.numeric.dtype, (sum(map(math.prod, shapes)),))

    def evaluate(self, a: Any, routine: str) -> Any:
        try:
            results = ROUTINES[routine].compute(a)
        except np.linalg.LinAlgError:
            return np.full(sum(map(math.prod, ROUTINES[routine].shapes_for(a))), np.nan, a.dtype)
        return np.concatenate(results, None) if isinstance(results, tuple) else results.ravel()

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


class _Factor(Primitive):
    """`factor(a, decompose(a, routine), routine, which)`: one result, as a function of `a`."""

    samples = ("np.linalg.svdvals(matrix)",)

    def infer(self, a: Node, packed: Node, routine: Node, which: Node) -> Type:
        *stack, m, n = a.numeric.shape
        sizes = {
            "m": m,
            "n": n,
            "k": min(m, n) if isinstance(m, int) and isinstance(n, int) else None,
        }
        own = (sizes[letter] for letter in ROUTINES[routine.value].shapes[which.value])
        return value_type(a.numeric.dtype, (*stack, *own))

    def evaluate(self, a: Any, packed: Any, routine: str, which: int) -> Any:
        shapes = ROUTINES[routine].shapes_for(a)
        start = sum(map(math.prod, shapes[:which]))
        return packed[start : start + math.prod(shapes[which])].reshape(shapes[which]).copy()[()]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin | None:
        a, _, routine, which = operands
        stack = a.numeric.ndim - 2
        if axis < stack:
            return a, axis
        letter = ROUTINES[routine.value].shapes[which.value][axis - stack]
        return None if letter == "k" else (a, stack + "mn".index(letter))

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        if position:
            return None
        a, packed, name, which = operands
        routine = ROUTINES[name.value]
        if routine.basis != name.value:
            packed = decompose(a, routine.basis)
        count = len(ROUTINES[routine.basis].shapes)
        results = [self(a, packed, routine.basis, k) for k in range(count)]
        if routine.basis == name.value:
            results[which.value] = out
        return routine.jvp(which.value, tangent, a, *results)


class _LapackFails(Primitive):
    """`lapack_fails(a, routine)`: whether NumPy raises `LinAlgError`."""

    samples = ("np.linalg.inv(square)",)

    def infer(self, a: Node, routine: Node) -> Type:
        return BOOL

    def evaluate(self, a: Any, routine: str) -> Any:
        try:
            ROUTINES[routine].compute(a)
        except np.linalg.LinAlgError:
            return np.True_
        return np.False_


class _AreDistinct(Primitive):
    """`are_distinct(values, and_from_zero)`: whether no gap in a sorted row is mere rounding."""

    samples = ("np.linalg.svd(square)",)

    def infer(self, values: Node, and_from_zero: Node) -> Type:
        return BOOL

    def evaluate(self, values: Any, and_from_zero: bool) -> Any:
        gaps = np.diff(values, append=0) if and_from_zero else np.diff(values)
        noise = 16 * np.finfo(values.dtype).eps * abs(values).max(-1, keepdims=True, initial=0)
        return ~np.any(abs(gaps) <= noise)


class _LinearSolve(Primitive):
    """`linear_solve(a, b)`, for matrices or for stacks of one shape."""

    samples = ("np.linalg.solve(square, matrix)",)

    def infer(self, a: Node, b: Node) -> Type:
        return Tensor(b.numeric.dtype, b.numeric.shape)

    def evaluate(self, a: Any, b: Any) -> Any:
        try:
            return np.ascontiguousarray(np.linalg.solve(a, b))
        except np.linalg.LinAlgError:
            return np.full(b.shape, np.nan, b.dtype)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(operands[0], tangent if position else -times(tangent, out))

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(flipped(operands[0]), cotangent)


class _PseudoInverse(Primitive):
    """`pseudo_inverse(a, rcond, has_full_rank)`. Only the derivative needs the last.

    That is not taken through the singular vectors, which have none where values repeat.
    """

    samples = ("np.linalg.pinv(matrix.T)",)

    def infer(self, a: Node, rcond: Node, has_full_rank: Node) -> Type:
        *stack, m, n = a.numeric.shape
        return Tensor(a.numeric.dtype, (*stack, n, m))

    def evaluate(self, a: Any, rcond: float, has_full_rank: bool) -> Any:
        try:
            return np.ascontiguousarray(np.linalg.pinv(a, rcond))
        except np.linalg.LinAlgError:
            return np.full(a.mT.shape, np.nan, a.dtype)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        if position:
            return None
        a, _, has_full_rank = operands
        left = times(times(out, flipped(out)), flipped(tangent))
        right = _chain(flipped(tangent), flipped(out), out)
        outside = (left - _chain(left, a, out)) + (right - _chain(out, a, right))
        message = "no gradient through the pseudo-inverse of a matrix that lacks full rank"
        return provided(outside - _chain(out, tangent, out), has_full_rank, message)


decompose, factor = _Decompose("decompose"), _Factor("factor")
lapack_fails, linear_solve = _LapackFails("lapack_fails"), _LinearSolve("linear_solve")
pseudo_inverse, are_distinct = _PseudoInverse("pseudo_inverse"), _AreDistinct("are_distinct")
