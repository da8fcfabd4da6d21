"""Linear systems. A failure gives NaNs, so these primitives are pure."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir.ir import Node
from anfir.ir.types import BOOL, Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.products import flipped, times
from anfir.ops.stacks import weigh_triangles


def scipy_linalg() -> Any:
    """Only programs that call SciPy themselves reach it."""
    return importlib.import_module("scipy.linalg")


@attrs.frozen
class Method:
    """A way to solve `a @ x = b`."""

    compute: Callable[[Any, Any], Any]
    transposed: str  # the method for the transposed matrix
    # Whether it reads below, on and above the diagonal. An unread diagonal counts as ones.
    reads: tuple[int, int, int] = (1, 1, 1)


def _upper(a: Any, b: Any) -> Any:
    """Given an upper triangle, elimination has nothing to do, and what is left is substitution."""
    return np.linalg.solve(np.triu(a), b)


def _lower(a: Any, b: Any) -> Any:
    return _upper(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]


def _complex(a: Any, b: Any) -> Any:
    """The real system `[[re, -im], [im, re]] @ x = b` stands for a complex one of half the size."""
    n = len(a) // 2
    matrix, sides = np.empty((n, n), complex), np.empty((n, b.shape[1]), complex)
    matrix.real, matrix.imag, sides.real, sides.imag = a[:n, :n], a[n:, :n], b[:n], b[n:]
    x = np.linalg.solve(matrix, sides)
    return np.concatenate((x.real, x.imag))


def _scipy_triangle(a: Any, b: Any, *, lower: bool, unit: bool) -> Any:
    """A zero on the diagonal gives infinities, as it does in `cho_solve` and `lu_solve`."""
    linalg, prefix = scipy_linalg(), "s" if a.dtype == np.float32 else "d"
    if b.size == 0:
        return b.copy()
    x, zero_at = getattr(linalg.lapack, f"{prefix}trtrs")(a.T, b, not lower, 1, unit)
    if zero_at:
        return getattr(linalg.blas, f"{prefix}trsm")(1, a.T, b, lower=not lower, trans_a=1)
    return x


def _scipy_solve(a: Any, b: Any, **options: Any) -> Any:
    return scipy_linalg().solve(a, b, check_finite=False, **options)


METHODS = {
    "lower": Method(_lower, "upper", (1, 1, 0)),
    "upper": Method(_upper, "lower", (0, 1, 1)),
    "complex": Method(_complex, "complex"),
    "scipy_any": Method(_scipy_solve, "scipy_any"),
    "scipy_gen": Method(functools.partial(_scipy_solve, assume_a="gen"), "scipy_gen"),
}
for _side, _other, _is_lower in (("lower", "upper", True), ("upper", "lower", False)):
    for _prefix, _is_unit in (("scipy", False), ("scipy_unit", True)):
        METHODS[f"{_prefix}_{_side}"] = Method(
            functools.partial(_scipy_triangle, lower=_is_lower, unit=_is_unit),
            f"{_prefix}_{_other}",
            (int(_is_lower), int(not _is_unit), int(not _is_lower)),
        )
    for _kind in ("sym", "pos"):  # of a symmetric matrix, for which the side affects only rounding
        _name = f"scipy_{_kind}_{_side}"
        METHODS[_name] = Method(
            functools.partial(_scipy_solve, assume_a=_kind, lower=_is_lower), _name
        )


def _solution(compute: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    try:
        return np.ascontiguousarray(compute(a, b), b.dtype)
    except np.linalg.LinAlgError:
        return np.full(b.shape, np.nan, b.dtype)


class _Solver(Primitive):
    def infer(self, a: Node, b: Node, *options: Node) -> Type:
        return Tensor(b.numeric.dtype, b.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1], axis


class _LinearSolve(_Solver):
    """`linear_solve(a, b)` is NumPy's, for matrices or for stacks of one shape."""

    samples = ("np.linalg.solve(square, matrix)",)

    def evaluate(self, a: Any, b: Any) -> Any:
        return _solution(np.linalg.solve, a, b)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(operands[0], tangent if position else -times(tangent, out))

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return self(flipped(operands[0]), cotangent)


class _SolveBy(_Solver):
    """`solve_by(a, b, method)`, with the name of one of `METHODS`."""

    samples = ("np.linalg.solve(square + 1j, matrix)",)

    def evaluate(self, a: Any, b: Any, method: str) -> Any:
        return _solution(METHODS[method].compute, a, b)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        a, _, method = operands
        if position:
            return self(a, tangent, method)
        reads = METHODS[method.value].reads
        seen = tangent if all(reads) else weigh_triangles(tangent, reads)
        return self(a, -times(seen, out), method)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        a, _, method = operands
        return self(flipped(a), cotangent, METHODS[method.value].transposed)


class _SolveFails(Primitive):
    """`solve_fails(a, b, method)`: whether the method raises `LinAlgError`."""

    samples = _SolveBy.samples

    def infer(self, a: Node, b: Node, method: Node) -> Type:
        return BOOL

    def evaluate(self, a: Any, b: Any, method: str) -> Any:
        try:
            METHODS[method].compute(a, b)
        except np.linalg.LinAlgError:
            return np.True_
        return np.False_


linear_solve, solve_by = _LinearSolve("linear_solve"), _SolveBy("solve_by")
solve_fails = _SolveFails("solve_fails")
