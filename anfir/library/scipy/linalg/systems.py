"""Linear systems, inverses, determinants and least squares."""

from typing import Any

import numpy as np

from anfir.ir.types import has_few_elements
from anfir.library.abstract.examples import example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import current
from anfir.library.abstract.values import Array, Known, Value
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import from_numpy, intrinsic
from anfir.library.numpy.linear_algebra import by_method, by_routine
from anfir.library.scipy.linalg.arguments import (
    as_matrix,
    as_square,
    as_system,
    checked,
    dagger,
    has_batched_results,
    hermitian,
    inexact,
    mirrored,
    ordered_as,
    stands_in,
)
from anfir.ops.determinants import scipy_determinant
from anfir.ops.solving import lapack


@intrinsic
def _determinant(a: Value) -> Value:
    return arrays.result(scipy_determinant(arrays.contents(a)))


@definition()
def _is_transposed(trans: Any) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError('trans must be 0, 1, 2, "N", "T" or "C"')
    return trans not in (0, "N")


@definition()
def _transposed(matrix: Any, trans: Any) -> Any:
    return dagger(matrix) if matrix.dtype.kind == "c" and trans in (2, "C") else matrix.T


@definition()
def _substituted(triangle: Any, sides: Any, lower: bool, has_unit_diagonal: bool) -> Any:
    if lower:
        if has_unit_diagonal:
            return by_method("scipy_unit_lower", triangle, sides)
        return by_method("scipy_lower", triangle, sides)
    if has_unit_diagonal:
        return by_method("scipy_unit_upper", triangle, sides)
    return by_method("scipy_upper", triangle, sides)


@stands_in("f(square, vector)", "f(square, matrix, 'T', lower=True, unit_diagonal=True)")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    matrix, sides = as_system(a, b, check_finite)
    if _is_transposed(trans):
        x = _substituted(_transposed(matrix, trans), sides, not lower, unit_diagonal)
    else:
        x = _substituted(matrix, sides, lower, unit_diagonal)
    return ordered_as("solve_triangular", x)


def _potrs(factor: Any, sides: Any, lower: bool) -> Any:
    return lapack("potrs", factor)(factor, sides, lower)[0] if sides.size else sides.copy()


@intrinsic
def _is_left_to_lapack(factor: Array) -> Value:
    """Only a derivative or the inline solver needs the factor mirrored, which costs a pass."""
    return Known(not (current.stage.serves_derivative or has_few_elements(factor.type)))


@intrinsic
def _by_lapack(factor: Value, sides: Value, lower: Value) -> Value:
    return from_numpy(_potrs, example(sides), factor, sides, lower)


@stands_in("f((definite, True), vector)", "f((definite, False), matrix)")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    given, lower = c_and_lower
    factor, sides = as_system(given, b, check_finite)
    if factor.dtype.kind == "c":  # no one matrix can hold a diagonal and its conjugate
        refuse_if(np.any(np.diag(factor) == 0), "`cho_solve` needs a factor that is not singular")
        left = factor if lower else dagger(factor)
        x = by_method("scipy_upper", dagger(left), by_method("scipy_lower", left, sides))
    elif _is_left_to_lapack(factor):
        x = _by_lapack(factor, sides, bool(lower))
    elif lower:
        x = by_method("scipy_cho_lower", mirrored(factor, True), sides)
    else:
        x = by_method("scipy_cho_upper", mirrored(factor, False), sides)
    return ordered_as("cho_solve", x)


@stands_in(
    "f(square, matrix)",
    "f(definite, vector, assume_a='pos')",
    "f(square, vector, lower=True, assume_a='sym')",
    assume_a=(None, "gen", "sym", "her", "pos"),
    with_derivative=["transposed"],
)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    *,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    refuse_if(np.size(a) == 1 and len(b) != 1, "`solve` cannot broadcast a 1 by 1 matrix")
    matrix, sides = as_system(a, b, check_finite)
    if transposed:
        refuse_if(matrix.dtype.kind == "c", "`transposed` is supported for real matrices")
        matrix, lower = matrix.T, not lower
    return ordered_as("solve", _solution(matrix, sides, lower, assume_a))


@definition()
def _solution(matrix: Any, sides: Any, lower: bool, assume_a: Any) -> Any:
    if assume_a is None:  # SciPy looks for a structure
        return by_method("scipy_any", matrix, sides)
    if assume_a == "gen":
        return by_method("scipy_gen", matrix, sides)
    if assume_a == "sym":
        if lower:
            return by_method("scipy_sym_lower", mirrored(matrix, True), sides)
        return by_method("scipy_sym_upper", mirrored(matrix, False), sides)
    whole = hermitian(matrix, lower)
    if assume_a == "pos":
        if lower:
            return by_method("scipy_pos_lower", whole, sides)
        return by_method("scipy_pos_upper", whole, sides)
    if lower:
        return by_method("scipy_her_lower", whole, sides)
    return by_method("scipy_her_upper", whole, sides)


@stands_in("f(square)")
def inv(a: Any, *, check_finite: bool = True) -> Any:
    return ordered_as("inv", by_routine("scipy_inv", inexact(as_square(a, check_finite)))[0])


@stands_in("f(square)")
def det(a: Any, *, check_finite: bool = True) -> Any:
    return _determinant(inexact(as_square(a, check_finite)))


@definition()
def _rows_after(pivots: Any, count: int) -> Any:
    rows = np.arange(count)
    for k, other in enumerate(pivots):
        rows[k], rows[other] = rows[other], rows[k]
    return rows


@stands_in("f((square, np.array([2, 2, 2])), vector)", "f((square, np.arange(3)), matrix, 1)")
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *, check_finite: bool = True) -> Any:
    given, pivots = lu_and_piv
    factors, sides = np.asarray(given), checked(b, check_finite)
    refuse_if(np.ndim(factors) > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if len(factors) != len(sides):
        raise ValueError("the shapes of `lu` and `b` are incompatible")
    refuse_if(
        factors.shape != (len(pivots),) * 2, "`lu_solve` needs square factors, each row pivoted"
    )
    both, sides = inexact(factors, sides), inexact(sides, factors)
    rows = _rows_after(pivots, len(sides))
    if _is_transposed(trans):
        x = by_method("scipy_lu_transposed", _transposed(both, trans), sides)[np.argsort(rows)]
    else:
        x = by_method("scipy_lu", both, sides[rows])
    return ordered_as("lu_solve", x)


@stands_in("f(matrix)")
def pinv(a: Any, *, check_finite: bool = True) -> Any:
    return ordered_as("pinv", by_routine("scipy_pinv", inexact(as_matrix(a, check_finite)))[0])


@stands_in("f(matrix.T, line)", "f(square, matrix, cond=1e-9)")
def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> Any:
    matrix, sides = as_matrix(a, check_finite), checked(b, check_finite)
    if len(matrix) != len(sides):
        raise ValueError("`a` and `b` must have the same number of rows")
    matrix, columns = (
        inexact(matrix, sides),
        inexact(sides if sides.ndim == 2 else sides[:, None], matrix),
    )
    refuse_if(columns.size == 0, "`lstsq` needs a right-hand side that is not empty")
    cutoff = float(np.finfo(matrix.dtype).eps if cond is None else cond)
    x, squares, rank, values = by_routine("scipy_lstsq", matrix, columns, cutoff)
    m, n = matrix.shape
    solution = ordered_as("lstsq", x if sides.ndim == 2 else x[:, 0])
    if has_batched_results():
        squares = squares.astype(x.dtype)
    elif sides.ndim == 2:  # LAPACK leaves it in the first rows of a copy of `b`
        solution = np.zeros((x.shape[1], max(m, n)), x.dtype).T[:n]
        solution[...] = x
    count = np.int64(rank) if has_batched_results() else int(rank)
    if m <= n or (rank < n and not has_batched_results()):
        return (
            solution,
            np.zeros(0, x.dtype),
            count,
            values,
        )
    if sides.ndim == 2:
        return solution, squares, count, values
    return solution, np.array(squares[0]) if has_batched_results() else squares[0], count, values
