"""The common parts of `scipy.linalg`, for single matrices.

Their arguments are checked here, and SciPy's routines compute, as primitives that have derivatives.
Any other call of these functions is a call of Python, and so has no gradient.
"""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.ir.memory_order import Order, order_of
from anfir.ir.types import has_few_elements
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Array, Certainty, Known, Value, is_numeric
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import complex_from, intrinsic
from anfir.library.numpy.linear_algebra import by_method, by_routine
from anfir.library.numpy.long_tail import call_pure
from anfir.ops.determinants import scipy_determinant

F = TypeVar("F", bound=Callable[..., Any])

# The Padé approximant of degree 9. Up to the norm 1 it is exact to rounding, and needs no pivoting.
_PADE = tuple(math.comb(9, k) / math.perm(18, k) for k in range(10))
_MODERATE_NORM = 16.0  # beyond it, squaring would cost digits
_DEFINITE = np.array([[2.0, 1.0], [1.0, 3.0]])
# Arguments for the functions that take more than a matrix.
_PROBES: dict[str, Sequence[Any]] = {
    **dict.fromkeys(["solve", "solve_triangular", "lstsq"], (_DEFINITE, _DEFINITE)),
    "cho_solve": ((_DEFINITE, True), _DEFINITE),
    "lu_solve": ((_DEFINITE, np.arange(2, dtype=np.int32)), _DEFINITE),
}


@intrinsic
def _has_batched_results() -> Value:
    """From release 1.18 on, a few results have the form that they have for a stack of matrices."""
    release = sys.modules["scipy"].__version__.split(".")
    return Known((int(release[0]), int(release[1])) >= (1, 18))


@functools.cache
def _orders(name: str) -> list[Order]:
    """Of each result. It depends on SciPy's release, but not on the order of the operands."""
    results = getattr(sys.modules["scipy.linalg"], name)(*_PROBES.get(name, [_DEFINITE]))
    return [order_of(np.asarray(x)) for x in (results if isinstance(results, tuple) else [results])]


@intrinsic
def _ordered_as(name: Value, result: Value, position: Known = Known(0)) -> Value:
    """A new array, in the memory order in which SciPy's function gives that result."""
    array, order = arrays.as_array(result), _orders(str(known(name, "a name")))[position.as_a(int)]
    is_right = array.ndim < 2 or (array.certainty is Certainty.KNOWN and array.order == order)
    return array if is_right else arrays.allocate(arrays.contents(array), order)


@intrinsic
def _is_tiny(a: Value) -> Value:
    return Known(has_few_elements(arrays.as_array(a).type))


@intrinsic
def _determinant(a: Value) -> Value:
    return arrays.result(scipy_determinant(arrays.contents(a)))


def _is_ordinary(parameter: str, value: Value, options: Mapping[str, Sequence[object]]) -> bool:
    if parameter in options:
        return known(value, f"`{parameter}`") in options[parameter]
    if not isinstance(value, Array):
        return not (parameter in ("a", "A", "b") and is_numeric(value))
    # SciPy, unlike NumPy, takes bools and short ints as float32.
    return value.dtype.itemsize >= 4 and value.ndim in (1, 2)


def _stands_in(*samples: str, **options: Sequence[object]) -> Callable[[F], F]:
    """Register a definition for SciPy's function of its name, with these values of its options."""

    def register(function: F) -> F:
        def compile_it(*args: Value, **kwargs: Value) -> Value:
            try:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
            except TypeError:
                given = {}
            if given and all(_is_ordinary(*argument, options) for argument in given.items()):
                return call(function, *args, **kwargs)
            return call_pure(getattr(sys.modules["scipy.linalg"], function.__name__), args, kwargs)

        STAND_INS["scipy.linalg", function.__name__] = rule(compile_it, samples=samples)(compile_it)
        return definition()(function)

    return register


@definition()
def _checked(given: Any, check_finite: bool) -> Any:
    array = np.asarray(given)
    refuse_if(array.ndim > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if check_finite and not np.all(np.isfinite(array)):
        raise ValueError("array must not contain infs or NaNs")
    return array


@definition()
def _inexact(array: Any, other: Any = None) -> Any:
    """In the dtype in which LAPACK works on both."""
    peer = array if other is None else other
    return np.asarray(array, np.result_type(array.dtype, peer.dtype, np.float32))


@definition()
def _matrix(given: Any, check_finite: bool) -> Any:
    array = _checked(given, check_finite)
    refuse_if(array.ndim != 2 or array.size == 0, "this needs a matrix that is not empty")
    return array


@definition()
def _square(given: Any, check_finite: bool) -> Any:
    matrix = _checked(given, check_finite)
    refuse_if(matrix.ndim != 2, "this needs a matrix")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("expected a square matrix")
    return matrix


@definition()
def _system(a: Any, b: Any, check_finite: bool) -> Any:
    matrix, sides = _square(a, check_finite), _checked(b, check_finite)
    if len(matrix) != len(sides):
        raise ValueError("the shapes of the matrix and `b` are incompatible")
    return _inexact(matrix, sides), _inexact(sides, matrix)


@_stands_in("f(definite)", "f(definite, lower=True)")
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    matrix = _inexact(_square(a, check_finite))
    if lower:
        return _ordered_as("cholesky", by_routine("scipy_cholesky", matrix)[0])
    return _ordered_as("cholesky", by_routine("scipy_cholesky_upper", matrix.T)[0].T)


@_stands_in("f(definite)", "f(definite, True)")
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    factor = cholesky(a, lower, check_finite=check_finite)
    if _has_batched_results():
        return factor, np.array(lower)
    factor += np.triu(a, 1) if lower else np.tril(a, -1)
    return factor, lower


@definition()
def _is_transposed(trans: Any) -> bool:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError('trans must be 0, 1, 2, "N", "T" or "C"')
    return trans not in (0, "N")


@definition()
def _dagger(matrix: Any) -> Any:
    return np.conj(matrix.T) if matrix.dtype.kind == "c" else matrix.T


@definition()
def _transposed(matrix: Any, trans: Any) -> Any:
    return _dagger(matrix) if matrix.dtype.kind == "c" and trans in (2, "C") else matrix.T


@definition()
def _mirrored(matrix: Any, lower: bool) -> Any:
    stored = matrix if lower else matrix.T
    return np.where(np.tri(len(matrix), dtype=np.bool_), stored, stored.T)


@definition()
def _hermitian(matrix: Any, lower: bool) -> Any:
    """What LAPACK sees in one triangle. It takes the diagonal for real."""
    if matrix.dtype.kind != "c":
        return _mirrored(matrix, lower)
    refuse_if(len(matrix) == 1, "a complex 1 by 1 matrix with `assume_a` is not supported")
    beside = np.tril(matrix.imag, -1) if lower else np.triu(matrix.imag, 1)
    return complex_from(_mirrored(matrix.real, lower), beside - beside.T)


@definition()
def _substituted(triangle: Any, sides: Any, lower: bool, has_unit_diagonal: bool) -> Any:
    if lower:
        if has_unit_diagonal:
            return by_method("scipy_unit_lower", triangle, sides)
        return by_method("scipy_lower", triangle, sides)
    if has_unit_diagonal:
        return by_method("scipy_unit_upper", triangle, sides)
    return by_method("scipy_upper", triangle, sides)


@_stands_in("f(square, vector)", "f(square, matrix, 'T', lower=True, unit_diagonal=True)")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    matrix, sides = _system(a, b, check_finite)
    if _is_transposed(trans):
        x = _substituted(_transposed(matrix, trans), sides, not lower, unit_diagonal)
    else:
        x = _substituted(matrix, sides, lower, unit_diagonal)
    return _ordered_as("solve_triangular", x)


@_stands_in("f((definite, True), vector)", "f((definite, False), matrix)")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    given, lower = c_and_lower
    factor, sides = _system(given, b, check_finite)
    if factor.dtype.kind == "c":  # no one matrix can hold a diagonal and its conjugate
        refuse_if(np.any(np.diag(factor) == 0), "`cho_solve` needs a factor that is not singular")
        left = factor if lower else _dagger(factor)
        x = by_method("scipy_upper", _dagger(left), by_method("scipy_lower", left, sides))
    elif lower:
        x = by_method("scipy_cho_lower", _mirrored(factor, True), sides)
    else:
        x = by_method("scipy_cho_upper", _mirrored(factor, False), sides)
    return _ordered_as("cho_solve", x)


@_stands_in(
    "f(square, matrix)",
    "f(definite, vector, assume_a='pos')",
    "f(square, vector, lower=True, assume_a='sym')",
    assume_a=(None, "gen", "sym", "her", "pos"),
)
def solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Any:
    refuse_if(np.size(a) == 1 and len(b) != 1, "`solve` cannot broadcast a 1 by 1 matrix")
    matrix, sides = _system(a, b, check_finite)
    return _ordered_as("solve", _solution(matrix, sides, lower, assume_a))


@definition()
def _solution(matrix: Any, sides: Any, lower: bool, assume_a: Any) -> Any:
    if assume_a is None:  # SciPy looks for a structure
        return by_method("scipy_any", matrix, sides)
    if assume_a == "gen":
        return by_method("scipy_gen", matrix, sides)
    if assume_a == "sym":
        if lower:
            return by_method("scipy_sym_lower", _mirrored(matrix, True), sides)
        return by_method("scipy_sym_upper", _mirrored(matrix, False), sides)
    whole = _hermitian(matrix, lower)
    if assume_a == "pos":
        if lower:
            return by_method("scipy_pos_lower", whole, sides)
        return by_method("scipy_pos_upper", whole, sides)
    if lower:
        return by_method("scipy_her_lower", whole, sides)
    return by_method("scipy_her_upper", whole, sides)


@_stands_in("f(square)")
def inv(a: Any, *, check_finite: bool = True) -> Any:
    return _ordered_as("inv", by_routine("scipy_inv", _inexact(_square(a, check_finite)))[0])


@_stands_in("f(square)")
def det(a: Any, *, check_finite: bool = True) -> Any:
    return _determinant(_inexact(_square(a, check_finite)))


@_stands_in("f(square)", "f(matrix)", "f(matrix.T)")
def lu_factor(a: Any, *, check_finite: bool = True) -> Any:
    factors, pivots = by_routine("scipy_lu", _inexact(_matrix(a, check_finite)))
    return _ordered_as("lu_factor", factors), pivots.astype(np.int32)


@definition()
def _rows_after(pivots: Any, count: int) -> Any:
    rows = np.arange(count)
    for k, other in enumerate(pivots):
        rows[k], rows[other] = rows[other], rows[k]
    return rows


@_stands_in("f((square, np.array([2, 2, 2])), vector)", "f((square, np.arange(3)), matrix, 1)")
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *, check_finite: bool = True) -> Any:
    given, pivots = lu_and_piv
    factors, sides = np.asarray(given), _checked(b, check_finite)
    refuse_if(np.ndim(factors) > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if len(factors) != len(sides):
        raise ValueError("the shapes of `lu` and `b` are incompatible")
    refuse_if(
        factors.shape != (len(pivots),) * 2, "`lu_solve` needs square factors, each row pivoted"
    )
    both, sides = _inexact(factors, sides), _inexact(sides, factors)
    rows = _rows_after(pivots, len(sides))
    if _is_transposed(trans):
        x = by_method("scipy_lu_transposed", _transposed(both, trans), sides)[np.argsort(rows)]
    else:
        x = by_method("scipy_lu", both, sides[rows])
    return _ordered_as("lu_solve", x)


@definition()
def _pencil(a: Any, b: Any, check_finite: bool) -> Any:
    first, second = _square(a, check_finite), _square(b, check_finite)
    if first.shape != second.shape:
        raise ValueError("the two matrices must have the same shape")
    return _inexact(first, second), _inexact(second, first)


@_stands_in("f(definite, lower=False)", "f(square, definite)")
def eigvalsh(a: Any, b: Any = None, *, lower: bool = True, check_finite: bool = True) -> Any:
    if b is None:
        matrix = _inexact(_square(a, check_finite))
        if lower:
            return by_routine("scipy_eigvalsh", matrix)[0]
        return by_routine("scipy_eigvalsh_upper", _dagger(matrix))[0]
    matrix, metric = _pencil(a, b, check_finite)
    if lower:
        return by_routine("scipy_eigvalsh_pencil", matrix, metric)[0]
    return by_routine("scipy_eigvalsh_pencil_upper", _dagger(matrix), _dagger(metric))[0]


@_stands_in("f(definite)[1] ** 2", "f(definite, eigvals_only=True)", "f(square, definite)[1] ** 2")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
) -> Any:
    if eigvals_only:
        return eigvalsh(a, b, lower=lower, check_finite=check_finite)
    if b is None:
        matrix = _inexact(_square(a, check_finite))
        if lower:
            values, vectors = by_routine("scipy_eigh", matrix)
        else:
            values, vectors = by_routine("scipy_eigh_upper", _dagger(matrix))
    else:
        matrix, metric = _pencil(a, b, check_finite)
        if lower:
            values, vectors = by_routine("scipy_eigh_pencil", matrix, metric)
        else:
            values, vectors = by_routine(
                "scipy_eigh_pencil_upper", _dagger(matrix), _dagger(metric)
            )
    return values, _ordered_as("eigh", vectors, 1)


@_stands_in("f(matrix)")
def svdvals(a: Any, *, check_finite: bool = True) -> Any:
    return by_routine("scipy_svdvals", _inexact(_matrix(a, check_finite)))[0]


@_stands_in("f(matrix, full_matrices=False)", "f(matrix, compute_uv=False)")
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *, check_finite: bool = True
) -> Any:
    if not compute_uv:
        return svdvals(a, check_finite=check_finite)
    matrix = _inexact(_matrix(a, check_finite))
    if full_matrices:
        left, values, right = by_routine("scipy_full_svd", matrix)
    else:
        left, values, right = by_routine("scipy_svd", matrix)
    return _ordered_as("svd", left), values, _ordered_as("svd", right, 2)


@_stands_in("f(matrix.T, mode='economic')", mode=["economic"])
def qr(a: Any, *, mode: str, check_finite: bool = True) -> Any:
    q, r = by_routine("scipy_qr", _inexact(_matrix(a, check_finite)))
    return _ordered_as("qr", q), _ordered_as("qr", r, 1)


@_stands_in("f(matrix)")
def pinv(a: Any, *, check_finite: bool = True) -> Any:
    return _ordered_as("pinv", by_routine("scipy_pinv", _inexact(_matrix(a, check_finite)))[0])


@_stands_in("f(matrix.T, line)", "f(square, matrix, cond=1e-9)")
def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> Any:
    matrix, sides = _matrix(a, check_finite), _checked(b, check_finite)
    if len(matrix) != len(sides):
        raise ValueError("`a` and `b` must have the same number of rows")
    matrix, columns = (
        _inexact(matrix, sides),
        _inexact(sides if sides.ndim == 2 else sides[:, None], matrix),
    )
    refuse_if(columns.size == 0, "`lstsq` needs a right-hand side that is not empty")
    cutoff = float(np.finfo(matrix.dtype).eps if cond is None else cond)
    x, squares, rank, values = by_routine("scipy_lstsq", matrix, columns, cutoff)
    m, n = matrix.shape
    solution = _ordered_as("lstsq", x if sides.ndim == 2 else x[:, 0])
    if _has_batched_results():
        squares = squares.astype(x.dtype)
    elif sides.ndim == 2:  # LAPACK leaves it in the first rows of a copy of `b`
        solution = np.zeros((x.shape[1], max(m, n)), x.dtype).T[:n]
        solution[...] = x
    count = np.int64(rank) if _has_batched_results() else int(rank)
    if m <= n or (rank < n and not _has_batched_results()):
        return (
            solution,
            np.zeros(0, x.dtype),
            count,
            values,
        )
    if sides.ndim == 2:
        return solution, squares, count, values
    return solution, np.array(squares[0]) if _has_batched_results() else squares[0], count, values


@_stands_in("f(vector)", "f(matrix, 1, axis=0)", "f(matrix)")
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    array = _checked(a, check_finite)
    is_whole = array.dtype.kind in "fc" and axis is None and not keepdims and array.size > 0
    if is_whole and array.ndim == 2:  # its type would depend on the matrix's strides
        refuse_if(ord in (1, np.inf), "this norm is only supported in `np.linalg.norm`")
    if is_whole and array.ndim == 1 and ord in (None, 2):
        # As BLAS does, it keeps the squares in range. A power of two scales without rounding.
        wide = np.asarray(array, np.result_type(array.dtype, np.float64))
        largest = np.max(np.abs(stop_gradient(wide)))
        unit = 2.0**600 if largest > 1e140 else 2.0**-600 if largest < 1e-140 else 1.0
        return float(array.real.dtype.type(unit * np.linalg.norm(wide / unit)))
    return np.linalg.norm(array, ord, axis, keepdims)


@_stands_in("f(vector)", "f(vector, line)")
def toeplitz(c: Any, r: Any = None) -> Any:
    column = np.atleast_1d(c)
    row = _dagger(column) if r is None else np.atleast_1d(r)
    refuse_if(column.ndim > 1 or row.ndim > 1, "`toeplitz` is supported for vectors")
    diagonals = np.concatenate((column[::-1], row[1:]))
    return diagonals[np.arange(len(column))[::-1, None] + np.arange(len(row))]


@_stands_in("f(3 * square)", "f(30 * square - 70 * np.eye(3))")
def expm(A: Any) -> Any:
    given = _matrix(A, False)
    if given.shape[0] != given.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    matrix = _inexact(given)
    if _is_tiny(matrix):
        size = float(np.max(np.sum(np.abs(stop_gradient(matrix)), axis=0)))
        if size <= _MODERATE_NORM:
            return _moderate_expm(
                matrix.astype(np.result_type(matrix.dtype, np.float64)), size
            ).astype(matrix.dtype)
    return by_routine("scipy_expm", matrix)[0]


@definition()
def _moderate_expm(matrix: Any, norm: float) -> Any:
    """By scaling and squaring, which for a tiny matrix stays in registers."""
    halvings = max(math.frexp(norm)[1], 0)
    scaled = matrix * 0.5**halvings
    square, identity = scaled @ scaled, np.eye(len(matrix))
    even, odd = _PADE[8] * identity, _PADE[9] * identity
    for k in (6, 4, 2, 0):
        even, odd = even @ square + _PADE[k] * identity, odd @ square + _PADE[k + 1] * identity
    odd = odd @ scaled
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result


@definition(samples=["f(matrix, 2, vector)"])
def block_diag(first: Any, *others: Any) -> Any:
    result = np.atleast_2d(_checked(first, False)).copy()
    for other in others:
        block = np.atleast_2d(_checked(other, False))
        rows, columns = result.shape
        shape = rows + block.shape[0], columns + block.shape[1]
        larger = np.zeros(shape, np.result_type(result, block))
        larger[:rows, :columns], larger[rows:, columns:] = result, block
        result = larger
    return result


STAND_INS["scipy.linalg", "block_diag"] = block_diag
