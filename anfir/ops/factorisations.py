"""What LAPACK computes, on matrices or stacks of them.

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
from anfir.ir.types import BOOL, Tensor, Type, value_type
from anfir.ops import eigenproblem
from anfir.ops import factor_tangents as tangents
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin


@attrs.frozen
class Routine:
    """A function of an m by n matrix, and perhaps of more operands."""

    compute: Callable[..., Any]
    # Of each result. k is the lesser of m and n, and r counts the second operand's columns.
    shapes: tuple[str, ...]
    # (which result, the matrix's tangent, *the operands, *the results of `basis`) -> its tangent
    jvp: Callable[..., Term | None]
    basis: str
    second_jvp: Callable[..., Term | None] | None = None  # the same for the second operand

    def shapes_for(self, a: Any, *more: Any) -> list[tuple[Any, ...]]:
        """From arrays, or from their types."""
        *stack, m, n = a.shape
        is_known = isinstance(m, int) and isinstance(n, int)
        sizes = {"m": m, "n": n, "k": min(m, n) if is_known else None}
        if "r" in self.shapes:
            sizes["r"] = more[0].shape[-1]
        return [(*stack, *(sizes[letter] for letter in shape)) for shape in self.shapes]


_reduced_svd = functools.partial(np.linalg.svd, full_matrices=False)
_upper_eigh = functools.partial(np.linalg.eigh, UPLO="U")
_upper_eigvalsh = functools.partial(np.linalg.eigvalsh, UPLO="U")
# NumPy's. `least_squares` and `scipy_routines` add theirs.
ROUTINES = {
    "inv": Routine(np.linalg.inv, ("mn",), tangents.inverse, "inv"),
    "slogdet": Routine(np.linalg.slogdet, ("", ""), tangents.slogdet, "inv"),
    "cholesky": Routine(np.linalg.cholesky, ("mn",), tangents.cholesky, "cholesky"),
    "eigh": Routine(np.linalg.eigh, ("m", "mn"), tangents.eigh, "eigh"),
    "eigvalsh": Routine(np.linalg.eigvalsh, ("m",), tangents.eigh, "eigh"),
    "eigh_upper": Routine(_upper_eigh, ("m", "mn"), tangents.upper_eigh, "eigh_upper"),
    "eigvalsh_upper": Routine(_upper_eigvalsh, ("m",), tangents.upper_eigh, "eigh_upper"),
    "svd": Routine(_reduced_svd, ("mk", "k", "kn"), tangents.svd, "svd"),
    "full_svd": Routine(np.linalg.svd, ("mm", "k", "nn"), tangents.full_svd, "svd"),
    "svdvals": Routine(np.linalg.svdvals, ("k",), tangents.singular_values, "svd"),
    "eig": Routine(eigenproblem.compute, eigenproblem.SHAPES, eigenproblem.jvp, "eig"),
    "eigvals": Routine(eigenproblem.values_alone, ("m", "m"), eigenproblem.jvp, "eig_as_eigvals"),
    "eig_as_eigvals": Routine(
        eigenproblem.ordered_as_eigvals, eigenproblem.SHAPES, eigenproblem.jvp, "eig_as_eigvals"
    ),
    "qr": Routine(np.linalg.qr, ("mk", "kn"), tangents.qr, "qr"),
}


class _Decompose(Primitive):
    """`decompose(a, routine, *more)`: the elements of all the results, end to end."""

    samples = ("np.linalg.slogdet(square)",)

    def infer(self, a: Node, routine: Node, *more: Node) -> Type:
        shapes = ROUTINES[routine.value].shapes_for(a.numeric, *(x.type for x in more))
        sizes = [*a.numeric.shape, *(size for shape in shapes for size in shape)]
        is_known = all(isinstance(size, int) for size in sizes)
        return Tensor(a.numeric.dtype, (sum(map(math.prod, shapes)) if is_known else None,))

    def evaluate(self, a: Any, routine: str, *more: Any) -> Any:
        try:
            results = ROUTINES[routine].compute(a, *more)
        except ValueError:  # `LinAlgError` is one
            shapes = ROUTINES[routine].shapes_for(a, *more)
            return np.full(sum(map(math.prod, shapes)), np.nan, a.dtype)
        if isinstance(results, tuple):
            return np.concatenate(results, None, dtype=a.dtype)
        return results.ravel()

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


class _Factor(Primitive):
    """`factor(a, packed, routine, which, *more)`: one result, as a function of `a` and `more`."""

    samples = ("np.linalg.svdvals(matrix)",)

    def infer(self, a: Node, packed: Node, routine: Node, which: Node, *more: Node) -> Type:
        shapes = ROUTINES[routine.value].shapes_for(a.numeric, *(x.type for x in more))
        return value_type(a.numeric.dtype, shapes[which.value])

    def evaluate(self, a: Any, packed: Any, routine: str, which: int, *more: Any) -> Any:
        shapes = ROUTINES[routine].shapes_for(a, *more)
        start = sum(map(math.prod, shapes[:which]))
        return packed[start : start + math.prod(shapes[which])].reshape(shapes[which]).copy()[()]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin | None:
        a, _, routine, which, *more = operands
        stack = a.numeric.ndim - 2
        if axis < stack:
            return a, axis
        letter = ROUTINES[routine.value].shapes[which.value][axis - stack]
        if letter == "r":
            return more[0], stack + 1
        return None if letter == "k" else (a, stack + "mn".index(letter))

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        a, packed, name, which, *more = operands
        routine = ROUTINES[name.value]
        rule = {0: routine.jvp, 4: routine.second_jvp}.get(position)
        if rule is None:
            return None
        if routine.basis == name.value:
            results = [self(a, packed, name, k, *more) for k in range(len(routine.shapes))]
            results[which.value] = out
        else:
            results = results_of(routine.basis, a, *more)
        return rule(which.value, tangent, a, *more, *results)


def results_of(routine: str, a: Term, *more: Term) -> list[Term]:
    packed = decompose(a, routine, *more)
    return [factor(a, packed, routine, k, *more) for k in range(len(ROUTINES[routine].shapes))]


class _Raises(Primitive):
    """Whether a routine raises exactly this error. It has the operands of `decompose`."""

    def __init__(self, name: str, error: type[ValueError], sample: str) -> None:
        super().__init__(name)
        self._error, self.samples = error, (sample,)

    def infer(self, a: Node, routine: Node, *more: Node) -> Type:
        return BOOL

    def evaluate(self, a: Any, routine: str, *more: Any) -> Any:
        try:
            ROUTINES[routine].compute(a, *more)
        except ValueError as error:
            return np.bool_(type(error) is self._error)
        return np.False_


class _PseudoInverse(Primitive):
    """`pseudo_inverse(a, rcond, has_full_rank)`. Only the derivative needs the last."""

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
        return tangents.pseudo_inverse(tangent, a, out, has_full_rank)


decompose, factor = _Decompose("decompose"), _Factor("factor")
lapack_fails = _Raises("lapack_fails", np.linalg.LinAlgError, "np.linalg.inv(square)")
lapack_rejects = _Raises("lapack_rejects", ValueError, "scipy.linalg.svdvals(square)")
pseudo_inverse = _PseudoInverse("pseudo_inverse")
