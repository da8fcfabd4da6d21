"""Models of `scipy.sparse.linalg`. Each differentiates the system, and not the algorithm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.calling.replay.profile import Other, Scalar
from anfir.errors import Unsupported
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.registry import definition, library_class, without_unions
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Number,
    Value,
    is_record,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import differentiated_as
from anfir.library.scipy.sparse.results import Call
from anfir.library.scipy.sparse.runtime import inverses, plans
from anfir.library.scipy.sparse.runtime.matrices import Operand
from anfir.library.scipy.sparse.twins import (
    blank,
    entries_of,
    field,
    rearranged,
    shape_of,
    solved,
    times,
    with_entries,
)

usually_gives(Other(inverses.Factors))(inverses.held_factors)
usually_gives(Scalar(np.float64))(inverses.sample_of)
usually_gives(Scalar(int))(inverses.size_of)


@library_class(object)
class Factorisation:
    """A `SuperLU`, with the twin of its matrix. `zero` has its dtype."""

    def __init__(self, factors: Any, pattern: Any, entries: Any, size: int, zero: Any) -> None:
        self.factors_ = factors
        self.pattern_ = pattern
        self.entries_ = entries
        self.size_ = size
        self.zero_ = zero

    @staticmethod
    def rebuild(factors: inverses.Factors, *_: object) -> Any:
        return factors.lu


def is_superlu(cls: object) -> bool:
    return isinstance(cls, type) and cls.__name__ == "SuperLU"


def of_held(lu: Value) -> Value:
    factors = call(inverses.held_factors, lu)
    size = call(inverses.size_of, factors)
    return without_unions(
        [call(inverses.sample_of, factors)],
        lambda zero: call(Factorisation, factors, factors, zero[0], size, zero[0]),
    )


def _require_matrix(matrix: Value) -> None:
    if not (is_record(matrix, Operand) and len(shape_of(matrix)) == 2):
        raise Unsupported("this solver is only compiled for a sparse matrix")


def _right_side(b: Value) -> Array:
    if is_record(b, Operand) or (array := arrays.as_array(b)).ndim not in (1, 2):
        raise Unsupported("the right-hand side must be a dense vector or matrix")
    return array


def _floats(matrix: Value) -> np.dtype[Any]:
    return np.result_type(entries_of(matrix).dtype, np.float32)


def splu(op: Call, A: Value, *args: Value, **kwargs: Value) -> Value:
    _require_matrix(A)
    factors = python_call(inverses.factored, [A, *args], kwargs, like=blank(inverses.Factors))
    twin = field(A, "pattern"), entries_of(A)
    return call(Factorisation, factors, *twin, shape_of(A)[0], _floats(A).type(0))


@definition()
def _solve_by_factors(lu: Factorisation, rhs: Any, trans: str) -> Any:
    if len(rhs) != lu.size_:
        raise ValueError("b is of incompatible size")
    b = np.asarray(rhs, lu.zero_.dtype)
    if trans == "H":
        return solved(lu.factors_, lu.pattern_, lu.entries_, b.conj(), True).conj()
    return solved(lu.factors_, lu.pattern_, lu.entries_, b, trans == "T")


def solve(lu: Value, rhs: Value, trans: Value = Known("N")) -> Value:
    zero, mode = call(getattr, lu, "zero_"), known(trans, "`trans`")
    assert isinstance(zero, Number)
    is_array = isinstance(rhs, Array) and rhs.ndim in (1, 2) and np.can_cast(rhs.dtype, zero.dtype)
    if not is_array or mode not in ("N", "T", "H"):
        raise Unsupported("this call of `SuperLU.solve` is not supported")
    return call(_solve_by_factors, lu, rhs, mode)


@definition()
def _check_shapes(matrix: Operand, b: Any) -> None:
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] != len(b):
        raise ValueError("the matrix must be square, with as many rows as the right-hand side")


@definition()
def _without_single_column(x: Any) -> Any:
    return x.ravel() if x.ndim == 2 and x.shape[1] == 1 else x


def _spsolve(
    op: Call, A: Value, b: Value, permc_spec: Value = NONE, use_umfpack: Value = TRUE
) -> Value:
    _require_matrix(A)
    dtype = np.promote_types(_floats(A), (b := _right_side(b)).dtype)
    call(_check_shapes, A, b)
    args = [A, dtype, permc_spec]
    inverse = python_call(inverses.factored_for_spsolve, args, like=blank(inverses.Factors))
    x = call(solved, inverse, field(A, "pattern"), entries_of(A), call(np.asarray, b, dtype), False)
    return call(_without_single_column, x)


@definition()
def _implicitly(x: Any, residual: Any, inverse: Any, pattern: Any, entries: Any) -> Any:
    """`x` solves the system, so the correction is zero, but it has all the derivatives of `x`."""
    zero = differentiated_as(np.zeros_like(x), residual.astype(x.dtype))
    return x + solved(inverse, pattern, entries, zero, False)


@definition()
def _residual(matrix: Operand, b: Any, x: Any) -> Any:
    return b.reshape(x.shape) - times(matrix, x, False)


def _spsolve_triangular(
    op: Call,
    A: Value,
    b: Value,
    lower: Value = TRUE,
    overwrite_A: Value = FALSE,
    overwrite_b: Value = FALSE,
    unit_diagonal: Value = FALSE,
) -> Value:
    _require_matrix(A)
    if known(overwrite_A, "`overwrite_A`") or known(overwrite_b, "`overwrite_b`"):
        raise Unsupported("overwriting an operand of `spsolve_triangular` is not supported")
    b = _right_side(b)
    x = op.value(np.zeros((1,) * b.ndim, np.promote_types(_floats(A), b.dtype)))
    pattern, entries, matrix = field(A, "pattern"), field(A, "entries"), A
    if known(unit_diagonal, "`unit_diagonal`") and isinstance(entries, Array):
        pattern, entries = rearranged(plans.without_diagonal, A)(NONE, field(A, "shape"))
        matrix = with_entries(A, entries, pattern)
    args, like = [matrix, lower, unit_diagonal], blank(inverses.Triangle)
    inverse = python_call(inverses.Triangle, args, like=like, is_journalled=False)
    return call(_implicitly, x, call(_residual, matrix, b, x), inverse, pattern, entries)


def _iterative(op: Call, A: Value, b: Value, x0: Value = NONE, **options: Value) -> Value:
    _require_matrix(A)
    if options.get("callback", NONE) != NONE or options.keys() & {"shift", "outer_v", "CU"}:
        raise Unsupported("this option of an iterative solver is not supported")
    b = _right_side(b)
    dtypes = (x.dtype if x.dtype.kind in "fc" else float for x in (entries_of(A), b))
    like = np.zeros(1, np.result_type(*dtypes))
    args = [op.function, A, b, x0]
    found = python_call(inverses.Iterated, args, options, like=blank(inverses.Iterated))
    x = python_call(inverses.part_of, [found, "solution"], like=like)
    x = call(_implicitly, x, call(_residual, A, b, x), found, field(A, "pattern"), entries_of(A))
    return tuple_of([x, python_call(inverses.part_of, [found, "status"], like=0)])


@definition()
def _rayleigh_quotients(a: Operand, metric: Operand | None, vectors: Any) -> Any:
    weighted = vectors if metric is None else times(metric, vectors, False)
    return np.sum(vectors * times(a, vectors, False), 0) / np.sum(vectors * weighted, 0)


@definition()
def _without_derivatives(vectors: Any, entries: Any) -> Any:
    return differentiated_as(vectors, vectors + np.sum(entries * np.nan))


def _eigsh(
    op: Call, A: Value, k: Value = NONE, M: Value = NONE, sigma: Value = NONE, **options: Value
) -> Value:
    """An eigenvalue has the first derivative of its vector's Rayleigh quotient."""
    matrices = [A] if M == NONE else [A, M]
    for matrix in matrices:
        _require_matrix(matrix)
    is_real = all(entries_of(x).dtype == np.float64 for x in matrices)
    if not is_real or current.stage.derivative_order > 1 or options.keys() & {"OPinv", "Minv"}:
        raise Unsupported("`eigsh` has only first derivatives, for sparse matrices of float64")
    found = python_call(inverses.Eigenpairs, op.args, op.kwargs, like=blank(inverses.Eigenpairs))
    values = python_call(inverses.part_of, [found, "values"], like=np.zeros(1))
    vectors = python_call(inverses.part_of, [found, "vectors"], like=np.zeros((1, 1)))
    values = call(differentiated_as, values, call(_rayleigh_quotients, A, M, vectors))
    if not known(options.get("return_eigenvectors", TRUE), "`return_eigenvectors`"):
        return values
    entries = call(np.hstack, tuple_of(map(entries_of, matrices)))
    return tuple_of([values, call(_without_derivatives, vectors, entries)])


def _norm(op: Call, x: Value, ord: Value = NONE) -> Value:
    if not is_record(x, Operand) or known(ord, "`ord`") not in (None, "fro"):
        raise Unsupported("this norm of a sparse matrix is not supported")
    return call(differentiated_as, op.value(op.like()), call(np.linalg.norm, entries_of(x)))


_ITERATIVE = ["cg", "gmres", "bicgstab", "bicg", "cgs", "minres", "lgmres", "gcrotmk", "tfqmr"]
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_ITERATIVE, _iterative),
    "splu": splu,
    "spsolve": _spsolve,
    "spsolve_triangular": _spsolve_triangular,
    "eigsh": _eigsh,
    "norm": _norm,
}
