"""The common parts of `scipy.linalg`, for single real matrices, in terms of `np.linalg`.

Any other call of these functions goes to SciPy itself, and so has no gradient.
"""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.library.basics.transforms import stop_gradient
from anfir.library.model.limits import refuse_if
from anfir.library.model.registry import STAND_INS, definition, rule
from anfir.library.model.staging import call, known
from anfir.library.model.values import Array, Known, Value, is_numeric
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.long_tail import call_pure

F = TypeVar("F", bound=Callable[..., Any])

# The Padé approximant of degree 13 is exact to rounding up to this norm (Higham, 2005).
_PADE = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_PADE_NORM = 5.37


@intrinsic
def _by_scipy(name: Value, /, *args: Value, **kwargs: Value) -> Value:
    return call_pure(getattr(sys.modules["scipy.linalg"], str(known(name, "a name"))), args, kwargs)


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
            return _by_scipy(Known(function.__name__), *args, **kwargs)  # type: ignore[no-any-return]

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


@_stands_in("f(definite)", "f(definite, lower=True)")
def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    matrix = _square(a, check_finite)
    if lower:
        return np.asfortranarray(np.linalg.cholesky(matrix))
    return np.linalg.cholesky(matrix.T).T


@_stands_in("np.triu(f(definite)[0])", "np.tril(f(definite, True)[0])")
def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """SciPy leaves the other triangle unspecified. Here it is that of `a`."""
    factor = cholesky(a, lower, check_finite=check_finite)
    factor += np.triu(a, 1) if lower else np.tril(a, -1)
    return factor, lower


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
    matrix, sides = _square(a, check_finite), _checked(b, check_finite)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError('trans must be 0, 1, 2, "N", "T" or "C"')
    triangle = np.tril(matrix) if lower else np.triu(matrix)
    if unit_diagonal:
        np.fill_diagonal(triangle, 1)
    is_plain = trans in (0, "N")
    system = triangle if is_plain else triangle.T
    # Given an upper triangle, elimination has nothing to do, and what is left is substitution.
    if bool(lower) == is_plain:
        return np.linalg.solve(system[::-1, ::-1], sides[::-1])[::-1].copy("F")
    return np.asfortranarray(np.linalg.solve(system, sides))


@_stands_in("f((definite, True), vector)", "f((definite, False), matrix)")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = solve_triangular(factor, b, int(not lower), lower, check_finite=check_finite)
    return solve_triangular(factor, half, int(bool(lower)), lower, check_finite=False)


@_stands_in(
    "f(square, matrix)",
    "f(definite, vector, assume_a='pos')",
    "f(square, vector, lower=True, assume_a='sym')",
    assume_a=(None, "gen", "sym", "pos"),
)
def solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Any:
    matrix, sides = _square(a, check_finite), _checked(b, check_finite)
    refuse_if(matrix.size == 1 and len(sides) != 1, "`solve` cannot broadcast a 1 by 1 matrix")
    if assume_a == "pos":
        common = matrix.astype(np.result_type(matrix, sides))
        factor = cholesky(common, lower, check_finite=False)
        return np.ascontiguousarray(cho_solve((factor, lower), sides, check_finite=False))
    if assume_a == "sym":
        stored = matrix if lower else matrix.T
        return np.linalg.solve(np.tril(stored) + np.tril(stored, -1).T, sides)
    return np.linalg.solve(matrix, sides)


@_stands_in("f(square)")
def inv(a: Any, *, check_finite: bool = True) -> Any:
    return np.linalg.inv(_square(a, check_finite))


@_stands_in("f(square)")
def det(a: Any, *, check_finite: bool = True) -> Any:
    return np.float64(np.linalg.det(_square(a, check_finite)))


@_stands_in("f(square)", "f(matrix)")
def lu_factor(a: Any, *, check_finite: bool = True) -> Any:
    """The pivots are SciPy's, since rounding decides between equal candidates."""
    matrix = _matrix(a, check_finite)
    found, pivots = _by_scipy("lu_factor", stop_gradient(matrix), check_finite=False)
    factors = matrix.astype(found.dtype)[_rows_after(pivots, len(matrix))]
    for k in range(len(pivots)):
        if factors[k, k] != 0:
            factors[k + 1 :, k] /= factors[k, k]
        factors[k + 1 :, k + 1 :] -= factors[k + 1 :, k, None] * factors[k, k + 1 :]
    return np.asfortranarray(factors), pivots


@definition()
def _rows_after(pivots: Any, count: int) -> Any:
    rows = np.arange(count)
    for k, other in enumerate(pivots):
        rows[k], rows[other] = rows[other], rows[k]
    return rows


@_stands_in("f((square, np.array([2, 2, 2])), vector)", "f((square, np.arange(3)), matrix, 1)")
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, *, check_finite: bool = True) -> Any:
    (factors, pivots), sides = lu_and_piv, _checked(b, check_finite)
    refuse_if(np.ndim(factors) > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if len(factors) != len(sides):
        raise ValueError("the shapes of `lu` and `b` are incompatible")
    refuse_if(
        factors.shape != (len(pivots),) * 2, "`lu_solve` needs square factors, each row pivoted"
    )
    refuse_if(np.any(np.diag(factors.copy()) == 0), "`lu_solve` needs a regular matrix")
    rows = _rows_after(pivots, len(sides))
    if trans == 0:
        half = solve_triangular(factors, sides[rows], 0, True, True, check_finite=False)
        return solve_triangular(factors, half, check_finite=False)
    half = solve_triangular(factors, sides, trans, check_finite=False)
    whole = solve_triangular(factors, half, trans, True, True, check_finite=False)
    return np.asfortranarray(whole[np.argsort(rows)])


@definition()
def _standard_form(a: Any, b: Any, lower: bool, check_finite: bool) -> Any:
    """With `b = L @ L.T`, the matrix `inv(L) @ a @ inv(L).T` has the same eigenvalues. Also `L`."""
    first, second = _square(a, check_finite), _square(b, check_finite)
    if first.shape != second.shape:
        raise ValueError("the two matrices must have the same shape")
    stored = first if lower else first.T
    whole = np.tril(stored) + np.tril(stored, -1).T
    factor = np.linalg.cholesky(
        (second if lower else second.T).astype(np.result_type(first, second))
    )
    return np.linalg.solve(factor, np.linalg.solve(factor, whole).T), factor


@_stands_in("f(definite, lower=False)", "f(square, definite)")
def eigvalsh(a: Any, b: Any = None, *, lower: bool = True, check_finite: bool = True) -> Any:
    if b is not None:
        return np.linalg.eigvalsh(_standard_form(a, b, lower, check_finite)[0])
    matrix = _square(a, check_finite)
    return np.linalg.eigvalsh(matrix if lower else matrix.T)


@_stands_in("f(definite)[1] ** 2", "f(definite, eigvals_only=True)", "f(square, definite)[1] ** 2")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    check_finite: bool = True,
) -> Any:
    """SciPy's routine chooses other signs and bases than NumPy's, which only lends its slope."""
    if eigvals_only:
        return eigvalsh(a, b, lower=lower, check_finite=check_finite)
    matrix, metric = _square(a, check_finite), None
    if b is None:
        values, vectors = np.linalg.eigh(matrix if lower else matrix.T)
    else:
        standard, factor = _standard_form(a, b, lower, check_finite)
        values, vectors = np.linalg.eigh(standard)
        vectors, metric = np.linalg.solve(factor.T, vectors), stop_gradient(np.asarray(b))
    chosen = _by_scipy("eigh", stop_gradient(matrix), metric, lower=lower, check_finite=False)[1]
    frozen = stop_gradient(vectors)
    slope = (vectors - frozen) * np.sign(np.sum(frozen * chosen, axis=0))
    return values, np.asfortranarray(chosen + slope)


@_stands_in("f(matrix)")
def svdvals(a: Any, *, check_finite: bool = True) -> Any:
    return np.linalg.svdvals(_matrix(a, check_finite))


@_stands_in("f(matrix, full_matrices=False)", "f(matrix, compute_uv=False)")
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *, check_finite: bool = True
) -> Any:
    if not compute_uv:
        return svdvals(a, check_finite=check_finite)
    left, values, right = np.linalg.svd(_matrix(a, check_finite), full_matrices)
    return np.asfortranarray(left), values, np.asfortranarray(right)


@_stands_in("f(matrix.T, mode='economic')", mode=["economic"])
def qr(a: Any, *, mode: str, check_finite: bool = True) -> Any:
    q, r = np.linalg.qr(_matrix(a, check_finite))
    return np.asfortranarray(q), r


@definition()
def _epsilon(a: Any) -> float:
    return float(np.finfo(np.float32 if a.dtype == np.float32 else np.float64).eps)


@_stands_in("f(matrix)")
def pinv(a: Any, *, check_finite: bool = True) -> Any:
    matrix = _matrix(a, check_finite)
    return np.asfortranarray(np.linalg.pinv(matrix, max(matrix.shape) * _epsilon(matrix)))


@_stands_in("f(matrix.T, line)", "f(square, matrix, cond=1e-9)")
def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> Any:
    matrix, sides = _matrix(a, check_finite), _checked(b, check_finite)
    if len(matrix) != len(sides):
        raise ValueError("`a` and `b` must have the same number of rows")
    epsilon = min(_epsilon(matrix), _epsilon(sides))
    x, squares, rank, values = np.linalg.lstsq(matrix, sides, epsilon if cond is None else cond)
    residues = squares[0] if sides.ndim == 1 and len(squares) else squares
    return np.asfortranarray(x), residues, int(rank), values


@_stands_in("f(vector)", "f(matrix, 1, axis=0)", "f(matrix)")
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    array = _checked(a, check_finite)
    is_whole = array.dtype.kind == "f" and axis is None and not keepdims and array.size > 0
    if is_whole and array.ndim == 2:  # its type would depend on the matrix's strides
        refuse_if(ord in (1, np.inf), "this norm is only supported in `np.linalg.norm`")
    if is_whole and array.ndim == 1 and ord in (None, 2):
        # As BLAS does, it keeps the squares in range.
        largest = np.max(np.abs(stop_gradient(array)))
        unit = largest if 0 < largest < np.inf else array.dtype.type(1)
        return float(unit * np.linalg.norm(array / unit))
    return np.linalg.norm(array, ord, axis, keepdims)


@_stands_in("f(vector)", "f(vector, line)")
def toeplitz(c: Any, r: Any = None) -> Any:
    column = np.atleast_1d(c)
    row = column if r is None else np.atleast_1d(r)
    refuse_if(column.ndim > 1 or row.ndim > 1, "`toeplitz` is supported for vectors")
    diagonals = np.concatenate((column[::-1], row[1:]))
    return diagonals[np.arange(len(column))[::-1, None] + np.arange(len(row))]


@_stands_in("f(3 * square)")
def expm(A: Any) -> Any:
    """By scaling and squaring."""
    given = _matrix(A, False)
    if given.shape[0] != given.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    matrix = given.astype(np.float64)
    size = np.max(np.sum(np.abs(stop_gradient(matrix)), axis=0))
    refuse_if(not np.isfinite(size), "`expm` of a matrix with inf or NaN is not supported")
    halvings = math.ceil(math.log2(size / _PADE_NORM)) if size > _PADE_NORM else 0
    scaled = matrix * 0.5**halvings
    square, identity = scaled @ scaled, np.eye(len(matrix))
    even, odd = _PADE[12] * identity, _PADE[13] * identity
    for k in (10, 8, 6, 4, 2, 0):
        even, odd = even @ square + _PADE[k] * identity, odd @ square + _PADE[k + 1] * identity
    odd = odd @ scaled
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result.astype(np.float32) if given.dtype == np.float32 else result


@definition(samples=["f(matrix, 2, vector)"])
def block_diag(first: Any, *others: Any) -> Any:
    result = np.array(np.atleast_2d(_checked(first, False)))
    for other in others:
        block = np.atleast_2d(_checked(other, False))
        rows, columns = result.shape
        shape = rows + block.shape[0], columns + block.shape[1]
        larger = np.zeros(shape, np.result_type(result, block))
        larger[:rows, :columns], larger[rows:, columns:] = result, block
        result = larger
    return result


STAND_INS["scipy.linalg", "block_diag"] = block_diag
