"""Linear systems. A failure gives NaNs, so these primitives are pure."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import BOOL, Tensor, Type
from anfir.ops.base import Primitive, Term
from anfir.ops.builder import SizeOrigin
from anfir.ops.matrix_products import flipped, times
from anfir.ops.stacks import ABOVE, BELOW, LOWER, UPPER, weigh_triangles

# Flags for the parts below, on and above the diagonal. A missing diagonal stands for ones.
Triangle = tuple[int, int, int]


@functools.cache
def scipy_linalg() -> Any:
    """Import `scipy.linalg` lazily. Only programs that themselves call SciPy need it."""
    return importlib.import_module("scipy.linalg")


@attrs.frozen
class Method:
    """A way to solve `a @ x = b`."""

    compute: Callable[[Any, Any], Any]
    transposed: str  # the method for the transposed matrix
    # The triangles of `a` whose product is the system's matrix. Without any, it is `a` itself.
    triangles: tuple[Triangle, ...] = ()


def _upper(a: Any, b: Any) -> Any:
    """Given an upper triangle, elimination has nothing to do, and what is left is substitution."""
    return np.linalg.solve(np.triu(a), b)


def _lower(a: Any, b: Any) -> Any:
    return _upper(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]


def _adjoint(a: Any, b: Any) -> Any:
    """The system of an adjoint, whose transpose is the one that the program solved.

    Pivoting may suit that one and spoil this, as for a triangle or columns of unlike size. NumPy
    cannot reuse its factors, but it can invert with them.
    """
    with contextlib.suppress(np.linalg.LinAlgError):
        x = np.linalg.solve(a, b)
        allowed = 16 * a.shape[-1] * np.finfo(a.dtype).eps * (abs(a) @ abs(x) + abs(b))
        if np.all(abs(b - a @ x) <= allowed):
            return x
    return np.linalg.inv(a.mT).mT @ b


def _complex(a: Any, b: Any, *, solve: Callable[[Any, Any], Any]) -> Any:
    """The real system `[[re, -im], [im, re]] @ x = b` stands for a complex one of half the size."""
    n = len(a) // 2
    matrix, sides = np.empty((n, n), complex), np.empty((n, b.shape[1]), complex)
    matrix.real, matrix.imag, sides.real, sides.imag = a[:n, :n], a[n:, :n], b[:n], b[n:]
    x = solve(matrix, sides)
    return np.concatenate((x.real, x.imag))


def lapack(name: str, a: Any) -> Any:
    return scipy_linalg().get_lapack_funcs(name, dtype=a.dtype)


def _scipy_triangle(a: Any, b: Any, *, lower: bool, unit: bool) -> Any:
    x, zero_at = lapack("trtrs", a)(a.T, b, not lower, 1, unit)
    if zero_at:
        raise np.linalg.LinAlgError
    return x


def _scipy_cholesky(a: Any, b: Any, *, lower: bool) -> Any:
    return lapack("potrs", a)(a.T, b, lower)[0]


def _scipy_lu(a: Any, b: Any, *, trans: bool) -> Any:
    return lapack("getrs", a)(a.T if trans else a, np.arange(len(a), dtype=np.int32), b, trans)[0]


def _scipy_solve(a: Any, b: Any, **options: Any) -> Any:
    return scipy_linalg().solve(a, b, check_finite=False, **options)


def _scipy_adjoint(a: Any, b: Any, **options: Any) -> Any:
    if a.dtype.kind == "c":  # SciPy solves no transposed complex system
        return _adjoint(a, b)
    return _scipy_solve(a.T, b, transposed=True, **options)


def _levinson(a: Any, b: Any) -> Any:
    return scipy_linalg().solve_toeplitz((a[:, 0], a[0]), b, check_finite=False)


def _method(
    compute: Callable[..., Any], transposed: str, *triangles: Triangle, **options: Any
) -> Method:
    return Method(functools.partial(compute, **options), transposed, triangles)


# An adjoint's method pivots as for the transposed matrix.
METHODS = {
    "lower": _method(_lower, "upper", LOWER),
    "upper": _method(_upper, "lower", UPPER),
    "general": _method(np.linalg.solve, "general_adjoint"),
    "general_adjoint": _method(_adjoint, "general"),
    # Only IR files of 0.1.0 name these two.
    "complex": _method(_complex, "complex_adjoint", solve=np.linalg.solve),
    "complex_adjoint": _method(_complex, "complex", solve=_adjoint),
    "scipy_any": _method(_scipy_solve, "scipy_any_adjoint"),
    "scipy_any_adjoint": _method(_scipy_adjoint, "scipy_any"),
    "scipy_gen": _method(_scipy_solve, "scipy_gen_adjoint", assume_a="gen"),
    "scipy_gen_adjoint": _method(_scipy_adjoint, "scipy_gen", assume_a="gen"),
    "scipy_toeplitz": _method(_levinson, "scipy_toeplitz"),
    "scipy_lower": _method(_scipy_triangle, "scipy_upper", LOWER, lower=True, unit=False),
    "scipy_upper": _method(_scipy_triangle, "scipy_lower", UPPER, lower=False, unit=False),
    "scipy_unit_lower": _method(_scipy_triangle, "scipy_unit_upper", BELOW, lower=True, unit=True),
    "scipy_unit_upper": _method(_scipy_triangle, "scipy_unit_lower", ABOVE, lower=False, unit=True),
    "scipy_lu": _method(_scipy_lu, "scipy_lu_transposed", BELOW, UPPER, trans=False),
    "scipy_lu_transposed": _method(_scipy_lu, "scipy_lu", LOWER, ABOVE, trans=True),
}
# These take a symmetric or Hermitian `a`, so the side that SciPy reads affects only rounding.
for _side, _is_lower in (("lower", True), ("upper", False)):
    _name = f"scipy_cho_{_side}"
    METHODS[_name] = _method(_scipy_cholesky, _name, LOWER, UPPER, lower=_is_lower)
    for _kind in ("sym", "her", "pos"):
        _name = f"scipy_{_kind}_{_side}"
        METHODS[_name] = _method(_scipy_solve, _name, assume_a=_kind, lower=_is_lower)


def _triangle_times(a: Term, triangle: Triangle, x: Term) -> Term:
    product = times(weigh_triangles(a, triangle), x)
    return product if triangle[1] else product + x


def _tangent_times(d: Term, a: Term, triangles: Sequence[Triangle], x: Term) -> Term:
    """The tangent of the system's matrix, times `x`."""
    if len(triangles) < 2:
        return times(weigh_triangles(d, *triangles) if triangles else d, x)
    first, second = triangles
    inner = _triangle_times(a, first, _tangent_times(d, a, [second], x))
    return inner + _tangent_times(d, a, [first], _triangle_times(a, second, x))


def solution_or_nan(compute: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    try:
        return np.ascontiguousarray(compute(a, b), b.dtype)
    except np.linalg.LinAlgError:
        return np.full(b.shape, np.nan, b.dtype)


class _Solver(Primitive):
    traits = Trait.COMPLEX_JVP | Trait.OWNS_RESULT

    def infer(self, a: Node, b: Node, *options: Node) -> Type:
        return Tensor(b.numeric.dtype, b.numeric.shape)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[1], axis


class _LinearSolve(_Solver):
    """`linear_solve(a, b)` is NumPy's, for matrices or for stacks of one shape."""

    samples = ("np.linalg.solve(square, matrix)",)

    def evaluate(self, a: Any, b: Any) -> Any:
        return solution_or_nan(np.linalg.solve, a, b)

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        return self(operands[0], tangent if position else -times(tangent, out))

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return solve_by(flipped(operands[0]), cotangent, "general_adjoint")


class _SolveBy(_Solver):
    """`solve_by(a, b, method)`, with the name of one of `METHODS`."""

    samples = ("scipy.linalg.solve(square, matrix)",)

    def evaluate(self, a: Any, b: Any, method: str) -> Any:
        return solution_or_nan(METHODS[method].compute, a, b) if b.size else b.copy()

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        a, _, method = operands
        if position:
            return self(a, tangent, method)
        return self(a, -_tangent_times(tangent, a, METHODS[method.value].triangles, out), method)

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        a, _, method = operands
        return self(flipped(a), cotangent, METHODS[method.value].transposed)


class _SolveFails(Primitive):
    """`solve_fails(a, b, method)`: whether the method raises `LinAlgError`."""

    samples = _SolveBy.samples

    def infer(self, a: Node, b: Node, method: Node) -> Type:
        return BOOL

    def evaluate(self, a: Any, b: Any, method: str) -> Any:
        if b.size == 0 and method.startswith("scipy"):  # SciPy then does not look at the matrix
            return np.False_
        try:
            METHODS[method].compute(a, b)
        except np.linalg.LinAlgError:
            return np.True_
        return np.False_


linear_solve, solve_by = _LinearSolve("linear_solve"), _SolveBy("solve_by")
solve_fails = _SolveFails("solve_fails")
