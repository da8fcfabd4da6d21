"""What LAPACK computes, on matrices or stacks of them.

These primitives are pure: a failure gives NaNs, and `lapack_fails` tells those from the data's.
A primitive has one result, so `decompose` packs a routine's into a vector and `factor` takes one
out. The derivative belongs to `factor`, so that a result that is not used has none.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import attrs
import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Tensor, Type, part_dtype, value_type
from anfir.ops import eigenproblem
from anfir.ops import factor_tangents as tangents
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.phases import FIRST
from anfir.ops.real_or_complex import is_complex_matrix


@attrs.frozen
class Routine:
    """A function of an m by n matrix, and perhaps of more operands."""

    compute: Callable[..., Any]
    # The shape of each result. k is the lesser of m and n, r counts the second operand's
    # columns, and s is as many as the routine selects, which the length of the results tells.
    shapes: tuple[str, ...]
    # (which result, the matrix's tangent, *the operands, *the results of `basis`) -> its tangent
    jvp: Callable[..., Term | None]
    basis: str
    second_jvp: Callable[..., Term | None] | None = None  # the same for the second operand
    real: Collection[int] = ()  # the results that are real even for a complex matrix
    # (which result, a `Change`, *the operands, *the results of `basis`) -> the turn of its phases
    phases: Callable[..., Term] | None = None

    def shapes_for(self, a: Any, *more: Any, length: int | None = None) -> list[tuple[Any, ...]]:
        """The shapes of the results, for operands given as arrays or as types."""
        *stack, m, n = a.shape
        is_known = isinstance(m, int) and isinstance(n, int)
        sizes = {"m": m, "n": n, "k": min(m, n) if is_known else None, "s": None}
        if "s" in self.shapes and length is not None:
            sizes["s"] = length // self.length_of_one(n)
        if "r" in self.shapes:
            sizes["r"] = more[0].shape[-1]
        return [(*stack, *(sizes[letter] for letter in shape)) for shape in self.shapes]

    def length_of_one(self, n: Any) -> Any:
        """The elements in the results for each selected eigenvalue."""
        return n + 1 if "ns" in self.shapes else 1


def _slogdet_jvp(which: int, d: Term, a: Term, sign: Term, logarithm: Term) -> Term | None:
    return tangents.slogdet(which, d, a, results_of("inv", a)[0], sign)


def _inverse_or_nan(a: Any) -> Any:
    """In a stack, only the singular matrices give NaNs."""
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return np.array([*map(_inverse_or_nan, a)]) if a.ndim > 2 else np.full_like(a, np.nan)


def _eig(compute: Callable[..., Any], basis: str, shapes: tuple[str, ...]) -> Routine:
    return Routine(compute, shapes, eigenproblem.jvp, basis, real=range(len(shapes)))


def svd_routines(svd: Callable[..., Any], prefix: str = "") -> dict[str, Routine]:
    reduced, values = (
        functools.partial(svd, **{x: False}) for x in ("full_matrices", "compute_uv")
    )
    basis = f"{prefix}svd"
    full, with_vectors = f"{prefix}full_svd", functools.partial(Routine, real=[1])
    return {
        basis: with_vectors(
            reduced, ("mk", "k", "kn"), tangents.svd, basis, phases=tangents.svd_phases
        ),
        full: with_vectors(
            svd, ("mm", "k", "nn"), tangents.full_svd, full, phases=tangents.full_svd_phases
        ),
        f"{prefix}svdvals": Routine(values, ("k",), tangents.singular_values, basis, real=[0]),
    }


_upper_eigh = functools.partial(np.linalg.eigh, UPLO="U")
_upper_eigvalsh = functools.partial(np.linalg.eigvalsh, UPLO="U")
_lower_phases = functools.partial(tangents.eigh_phases, FIRST)
# NumPy's. `least_squares`, `scipy_routines` and `selected_eigenpairs` add theirs.
ROUTINES = {
    "inv": Routine(np.linalg.inv, ("mn",), tangents.inverse, "inv"),
    "inv_or_nan": Routine(_inverse_or_nan, ("mn",), tangents.inverse, "inv_or_nan"),
    "slogdet": Routine(np.linalg.slogdet, ("", ""), _slogdet_jvp, "slogdet", real=[1]),
    "cholesky": Routine(np.linalg.cholesky, ("mn",), tangents.cholesky, "cholesky"),
    "eigh": Routine(np.linalg.eigh, ("m", "mn"), tangents.eigh, "eigh", None, [0], _lower_phases),
    "eigvalsh": Routine(np.linalg.eigvalsh, ("m",), tangents.eigh, "eigh", real=[0]),
    "eigh_upper": Routine(
        _upper_eigh,
        ("m", "mn"),
        tangents.upper_eigh,
        "eigh_upper",
        real=[0],
        phases=tangents.upper_eigh_phases,
    ),
    "eigvalsh_upper": Routine(_upper_eigvalsh, ("m",), tangents.upper_eigh, "eigh_upper", real=[0]),
    **svd_routines(np.linalg.svd),
    "eig": _eig(eigenproblem.compute, "eig", eigenproblem.SHAPES),
    "eig_without_aids": _eig(eigenproblem.without_aids, "eig", eigenproblem.SHAPES[:4]),
    "eigvals": _eig(eigenproblem.values_alone, "eig_as_eigvals", ("m", "m")),
    "eig_as_eigvals": _eig(eigenproblem.ordered_as_eigvals, "eig_as_eigvals", eigenproblem.SHAPES),
    "eig_in_order": attrs.evolve(
        _eig(eigenproblem.ordered_as, "eig_in_order", eigenproblem.SHAPES),
        jvp=lambda which, d, a, wanted, *results: eigenproblem.jvp(which, d, a, *results),
    ),
    "qr": Routine(np.linalg.qr, ("mk", "kn"), tangents.qr, "qr"),
}


class _Decompose(Primitive):
    """`decompose(a, routine, *more)`: the elements of all the results, end to end."""

    traits = Trait.COMPLEX_JVP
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
            least = ROUTINES[routine].length_of_one(a.shape[-1])
            shapes = ROUTINES[routine].shapes_for(a, *more, length=least)
            return np.full(sum(map(math.prod, shapes)), np.nan, a.dtype)
        if isinstance(results, tuple):
            return np.concatenate(results, None, dtype=a.dtype)
        return results.ravel()

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> None:
        return None


class _Factor(Primitive):
    """`factor(a, packed, routine, which, *more)`: one result, as a function of `a` and `more`."""

    traits = Trait.COMPLEX_JVP | Trait.OWNS_RESULT

    def __init__(self, name: str, sample: str) -> None:
        super().__init__(name)
        self.samples = (sample,)

    def infer(self, a: Node, packed: Node, routine: Node, which: Node, *more: Node) -> Type:
        shapes = ROUTINES[routine.value].shapes_for(a.numeric, *(x.type for x in more))
        dtype, is_real = a.numeric.dtype, which.value in ROUTINES[routine.value].real
        return value_type(part_dtype(dtype) if is_real else dtype, shapes[which.value])

    def evaluate(self, a: Any, packed: Any, routine: str, which: int, *more: Any) -> Any:
        shapes = ROUTINES[routine].shapes_for(a, *more, length=len(packed))
        start = sum(map(math.prod, shapes[:which]))
        result = packed[start : start + math.prod(shapes[which])].reshape(shapes[which])
        return (result.real if which in ROUTINES[routine].real else result).copy()[()]

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin | None:
        a, _, routine, which, *more = operands
        stack = a.numeric.ndim - 2
        if axis < stack:
            return a, axis
        letter = ROUTINES[routine.value].shapes[which.value][axis - stack]
        if letter == "r":
            return more[0], stack + 1
        return None if letter in "ks" else (a, stack + "mn".index(letter))

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term | None:
        a, packed, name, which, *more = operands
        routine = ROUTINES[name.value]
        rule: Any = {0: routine.jvp, 4: routine.second_jvp}.get(position)
        if rule is None:
            return None
        in_any_phase = self is factor_in_any_phase or which.value in routine.real
        if routine.basis == name.value:
            results = _unpacked(name.value, a, packed, more, in_any_phase)
            results[which.value] = out
        else:
            results = results_of(routine.basis, a, *more, in_any_phase=in_any_phase)
        change = tangents.Change(
            tangent, position > 0, lambda k: rule(k, tangent, a, *more, *results)
        )
        if routine.phases and is_complex_matrix(a) and not in_any_phase:
            turn = routine.phases(which.value, change, a, *more, *results)
            return change.result(which.value) + turn
        return change.result(which.value)


def results_of(routine: str, a: Term, *more: Term, in_any_phase: bool = False) -> list[Term]:
    return _unpacked(routine, a, decompose(a, routine, *more), more, in_any_phase)


def _unpacked(
    routine: str, a: Term, packed: Term, more: Sequence[Term], in_any_phase: bool
) -> list[Term]:
    has_phases = ROUTINES[routine].phases and is_complex_matrix(a)
    take = factor_in_any_phase if in_any_phase and has_phases else factor
    return [take(a, packed, routine, k, *more) for k in range(len(ROUTINES[routine].shapes))]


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

    traits = Trait.COMPLEX_JVP | Trait.OWNS_RESULT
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


decompose, factor = _Decompose("decompose"), _Factor("factor", "np.linalg.svdvals(matrix)")
# For a use on which the phases of the vectors have no effect. See Note [Phases] in `phases.py`.
factor_in_any_phase = _Factor("factor_in_any_phase", "np.linalg.eigvalsh(square + 1j * definite)")
lapack_fails = _Raises("lapack_fails", np.linalg.LinAlgError, "np.linalg.inv(square)")
lapack_rejects = _Raises("lapack_rejects", ValueError, "scipy.linalg.svdvals(square)")
pseudo_inverse = _PseudoInverse("pseudo_inverse")
