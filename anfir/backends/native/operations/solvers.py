"""Factorisations of one tiny matrix, in registers and in float64, as NumPy's are.

Near a singular matrix rounding decides the outcome, so there the original routine is asked. So it
is where that may take a more accurate way than elimination, as SciPy does for a triangle.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from anfir.backends.llvm.code import Val
from anfir.backends.llvm.elements import splat
from anfir.backends.llvm.forms import F64, form_of
from anfir.backends.llvm.vector_math.floats import fma
from anfir.backends.llvm.vectors import folded, joined, shuffled
from anfir.backends.native.arrays import shape_of
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.operations import complex_matrices
from anfir.ir import CNode, Node
from anfir.ir.types import Numeric, Scalar, is_complex, is_tiny, part_dtype
from anfir.ops.determinants import cofactors, determinant, scipy_determinant
from anfir.ops.factorisations import decompose
from anfir.ops.shapes import transpose
from anfir.ops.solving import METHODS, Triangle, linear_solve, solve_by

_LEAST_PIVOT = 1e-11  # as a fraction of the sum of the upper triangle
_LEAST_SINGLE_PIVOT = 1e-4  # the same, where the original works in float32
_AMPLE_PIVOT = 1e-3  # the same, for every method to be about as accurate
_LEAST_NUMBER = 1e-290  # so that no reciprocal overflows, and no product loses digits
_LEAST_SINGLE_NUMBER = 1e-30
_LEAST_PRODUCT = 1e-30  # and the reciprocal of the largest, so that a determinant is safe


def applies(node: CNode) -> bool:
    a, *others = node.operands
    if a.numeric.ndim != 2:
        return False
    if is_complex(a.type):
        return complex_matrices.fits(a, 4) and _has_complex_form(node)
    arrays = [x for x in (node, *node.operands) if isinstance(x.type, Numeric)]
    if not all(is_tiny(x.type) or type(x.type) is Scalar for x in arrays):
        return False
    if node.prim is decompose:
        return others[0].value in _ROUTINES
    return node.prim is not cofactors or not others


def _has_complex_form(node: CNode) -> bool:
    _, *others = node.operands
    if node.prim is decompose:
        return bool(others[0].value == "inv")
    if node.prim is linear_solve or (node.prim is solve_by and "general" in others[1].value):
        return complex_matrices.fits(others[0], 2)
    return node.prim is determinant


def _rows(f: Function, matrix: Node, of_transpose: bool = False) -> list[Val]:
    if is_complex(matrix.type):
        whole, lanes = complex_matrices.real_form(f, matrix)
    else:
        whole = f.scalar(matrix).to(F64)
        lanes = np.arange(whole.form.lanes).reshape(shape_of(matrix.type))
    return [shuffled(whole, row) for row in (lanes.T if of_transpose else lanes)]


def _side_rows(f: Function, sides: Node) -> list[Val]:
    return complex_matrices.split_rows(f, sides) if is_complex(sides.type) else _rows(f, sides)


def _entry(row: Val, k: int) -> Val:
    return row.lane(k) if row.form.lanes > 1 else row


def _less(row: Val, multiple: Val, other: Val) -> Val:
    return fma(splat(-multiple, row.form.lanes), other, row)


def _exchange(rows: list[Val], i: int, k: int, is_swapped: Val) -> None:
    select = is_swapped.code.select
    rows[k], rows[i] = select(is_swapped, rows[i], rows[k]), select(is_swapped, rows[k], rows[i])


def _is_flip(node: Node) -> bool:
    """Whether it transposes a matrix whose value is at hand."""
    if not (isinstance(node, CNode) and node.prim is transpose):
        return False
    return node.operands[1].value == (1, 0) and is_tiny(node.operands[0].type)


def _both(tests: Iterable[Val]) -> Val:
    return functools.reduce(operator.and_, tests)


def _is_finite(vector: Val) -> Val:
    return folded(vector - vector, [[k] for k in range(vector.form.lanes)], operator.add) == 0


def _least_scipy_pivot(matrix: Node) -> float:
    return _LEAST_SINGLE_PIVOT if matrix.numeric.dtype == np.float32 else _LEAST_PIVOT


def _least_scipy_number(matrix: Node) -> float:
    return _LEAST_SINGLE_NUMBER if matrix.numeric.dtype == np.float32 else _LEAST_NUMBER


def _is_moderate(least: Val, total: Val) -> Val:
    """Whether a product of pivots is safe, from the least and the sum of the upper triangle."""
    return (least > total * _LEAST_PIVOT + _LEAST_PRODUCT) & (total < 1 / _LEAST_PRODUCT)


class _Elimination:
    """With partial pivoting. It keeps its steps, to repeat them on any right-hand side."""

    def __init__(self, f: Function, matrix: Node, of_transpose: bool) -> None:
        self._f, self._matrix, rows = f, matrix, _rows(f, matrix, of_transpose)
        self._given = list(rows)
        self.sign = f.code.const(1, F64)
        self._swaps: dict[tuple[int, int], Val] = {}
        self._multiples: dict[tuple[int, int], Val] = {}
        self._reciprocals: list[Val] = []
        for k in range(len(rows)):
            for i in range(k + 1, len(rows)):
                here, there = (self._size(_entry(rows[n], k)) for n in (k, i))
                self._swaps[i, k] = is_swapped = there > here
                _exchange(rows, i, k, is_swapped)
                self.sign = f.code.select(is_swapped, -self.sign, self.sign)
            self._reciprocals.append(1 / _entry(rows[k], k))
            for i in range(k + 1, len(rows)):
                self._multiples[i, k] = _entry(rows[i], k) * self._reciprocals[k]
                rows[i] = _less(rows[i], self._multiples[i, k], rows[k])
        self._upper, self.pivots = rows, [_entry(row, k) for k, row in enumerate(rows)]
        least = functools.reduce(f.code.minimum, map(self._size, self.pivots))
        # A pivot may be only the rounding error of the entries above it, however large it is.
        columns = functools.reduce(operator.add, map(self._size, rows))
        total = folded(columns, [[k] for k in range(len(rows))], operator.add)
        self._least, self._total = least, total
        self.is_regular = self.has_pivots_above(_LEAST_PIVOT)
        self.is_moderate = _is_moderate(least, total)

    @classmethod
    def of(cls, f: Function, node: CNode, of_transpose: bool = False) -> "_Elimination":
        matrix = node.operands[0]
        if of_transpose and matrix.func_graph is node.func_graph and _is_flip(matrix):
            assert isinstance(matrix, CNode)
            matrix, of_transpose = matrix.operands[0], False
        key = (node.func_graph, of_transpose), matrix
        if key not in f.shared_work:
            f.shared_work[key] = cls(f, matrix, of_transpose)
        return f.shared_work[key]  # type: ignore[no-any-return]

    def _size(self, x: Val) -> Val:
        return self._f.elements.math("fabs", x)

    def has_pivots_above(self, fraction: float) -> Val:
        """False with any NaN or infinity."""
        return self._least > self._total * fraction + _LEAST_NUMBER

    def is_regular_for_scipy(self) -> Val:
        is_in_range = self._least > _least_scipy_number(self._matrix)
        return is_in_range & self.has_pivots_above(_least_scipy_pivot(self._matrix))

    def is_like_any_method(self) -> Val:
        """Without swaps, elimination takes the steps of substitution or of Cholesky's method."""
        is_ample = self.has_pivots_above(_AMPLE_PIVOT)
        unswapped = _both([self.is_regular, *(~swap for swap in self._swaps.values())])
        return is_ample | unswapped

    def is_like_scipy(self, method: str) -> Val:
        """Unless told the method, SciPy looks for a triangular or symmetric matrix."""
        is_safe = self.is_regular_for_scipy()
        if method == "scipy_gen":
            return is_safe
        if "pos" in method:
            is_definite, _ = _cholesky_factor(self._f, self._matrix, is_scipys=True)
            return is_safe & is_definite & self.is_like_any_method()
        rows, n = self._given, len(self.pivots)
        pairs = [(_entry(rows[k], i), _entry(rows[i], k)) for i in range(n) for k in range(i)]
        is_lower = _both([is_safe, *(above == 0 for above, _ in pairs)])
        is_symmetric = _both([is_safe, *(above == below for above, below in pairs)])
        return is_safe & (self.is_like_any_method() | ~(is_lower | is_symmetric))

    def determinant(self) -> Val:
        return functools.reduce(operator.mul, self.pivots, self.sign)

    def solved(self, sides: Sequence[Val]) -> Val:
        rows, count = list(sides), len(sides)
        for k in range(count):
            for i in range(k + 1, count):
                _exchange(rows, i, k, self._swaps[i, k])
            for i in range(k + 1, count):
                rows[i] = _less(rows[i], self._multiples[i, k], rows[k])
        for k in reversed(range(count)):
            rows[k] *= splat(self._reciprocals[k], rows[k].form.lanes)
            for i in range(k):
                rows[i] = _less(rows[i], _entry(self._upper[i], k), rows[k])
        return joined(rows)

    def solved_transposed(self, sides: Sequence[Val]) -> Val:
        """The steps of `solved`, each transposed, in reverse order."""
        rows, count = list(sides), len(sides)
        for k in range(count):
            for i in range(k):
                rows[k] = _less(rows[k], _entry(self._upper[i], k), rows[i])
            rows[k] *= splat(self._reciprocals[k], rows[k].form.lanes)
        for k in reversed(range(count)):
            for i in range(k + 1, count):
                rows[k] = _less(rows[k], self._multiples[i, k], rows[i])
            for i in reversed(range(k + 1, count)):
                _exchange(rows, i, k, self._swaps[i, k])
        return joined(rows)

    def inverse(self) -> Val:
        code, each = self._f.code, range(len(self.pivots))
        columns = each[:: 2 if is_complex(self._matrix.type) else 1]
        return self.solved([joined([code.const(i == k, F64) for k in columns]) for i in each])


def _provided(f: Function, node: CNode, is_safe: Val, result: Val) -> object:
    narrowed = result.to(form_of(part_dtype(node.numeric.dtype)))

    def usual() -> object:
        is_in_memory = is_complex(node.type) and node.numeric.ndim
        return f.on_heap(node, narrowed, node.type) if is_in_memory else narrowed

    return f.either(node.type, ~is_safe, lambda: call_numpy(f, node), usual, rare=True)


def _numpy_solution(f: Function, node: CNode, steps: _Elimination, rows: Val) -> object:
    if not is_complex(node.type):
        return _provided(f, node, steps.is_regular, rows)
    # NumPy picks other pivots in a complex matrix than we do in its real form.
    paired = complex_matrices.paired(rows, len(steps.pivots) // 2)
    return _provided(f, node, steps.is_like_any_method(), paired)


def _solve(f: Function, node: CNode, a: Node, b: Node) -> object:
    steps = _Elimination.of(f, node)
    return _numpy_solution(f, node, steps, steps.solved(_side_rows(f, b)))


def _substitute(
    f: Function, node: CNode, a: Node, b: Node, triangles: Sequence[Triangle]
) -> object:
    matrix, rows, fabs = _rows(f, a), _rows(f, b), functools.partial(f.elements.math, "fabs")
    tests = []
    for is_lower, has_diagonal, _ in triangles:
        order = range(len(rows))[:: 1 if is_lower else -1]
        for done, k in enumerate(order, 1):
            if has_diagonal:
                pivot = _entry(matrix[k], k)
                tests.append(fabs(pivot) > _least_scipy_number(a))
                rows[k] /= splat(pivot, rows[k].form.lanes)
            for i in order[done:]:
                rows[i] = _less(rows[i], _entry(matrix[i], k), rows[k])
    solution = joined(rows)
    tests.append(_is_finite(solution.to(form_of(node.numeric.dtype))))
    return _provided(f, node, _both(tests), solution)


def _solve_by(f: Function, node: CNode, a: Node, b: Node, method: Node) -> object:
    if triangles := METHODS[method.value].triangles:
        return _substitute(f, node, a, b, triangles)
    name = method.value.removesuffix("_adjoint")
    is_adjoint = name != method.value
    steps, sides = _Elimination.of(f, node, is_adjoint), _side_rows(f, b)
    solution = steps.solved_transposed(sides) if is_adjoint else steps.solved(sides)
    if name == "general":
        return _numpy_solution(f, node, steps, solution)
    is_safe = steps.is_like_any_method() if name == "complex" else steps.is_like_scipy(name)
    return _provided(f, node, is_safe & _is_finite(solution), solution)


def _determinant(f: Function, node: CNode, a: Node) -> object:
    if is_complex(a.type):
        parts, least, total = complex_matrices.determinant(f, a)
        return _provided(f, node, _is_moderate(least, total), parts)
    steps = _Elimination.of(f, node)
    return _provided(f, node, steps.is_moderate, steps.determinant())


def _scipy_determinant(f: Function, node: CNode, a: Node) -> object:
    """SciPy may eliminate in the transpose."""
    steps = _Elimination.of(f, node)
    is_safe = steps.is_moderate & steps.is_regular_for_scipy() & steps.is_like_any_method()
    return _provided(f, node, is_safe, steps.determinant())


def _cofactors(f: Function, node: CNode, a: Node) -> object:
    steps, (n, _) = _Elimination.of(f, node), shape_of(a.type)
    flipped = shuffled(steps.inverse(), (i + n * k for i in range(n) for k in range(n)))
    return _provided(f, node, steps.is_moderate, flipped * splat(steps.determinant(), n * n))


def _inverse(f: Function, node: CNode) -> object:
    steps = _Elimination.of(f, node)
    return _numpy_solution(f, node, steps, steps.inverse())


def _scipy_inverse(f: Function, node: CNode) -> object:
    steps = _Elimination.of(f, node)
    return _provided(f, node, steps.is_like_scipy("scipy_any"), steps.inverse())


def _slogdet(f: Function, node: CNode) -> object:
    steps, math_ = _Elimination.of(f, node), f.elements.math
    # Near 1, the rounding error of the product would take the leading digits of its logarithm.
    whole, lost = steps.sign, steps.sign.like(0)
    for pivot in steps.pivots:
        product = whole * pivot
        whole, lost = product, fma(lost, pivot, fma(whole, pivot, -product))
    logarithm = math_("log", math_("fabs", whole)) + lost / whole
    parts = math_("copysign", whole.like(1), whole), logarithm
    return _provided(f, node, steps.is_moderate, joined(parts))


def _cholesky_factor(f: Function, matrix: Node, is_scipys: bool) -> tuple[Val, Val]:
    """Whether the matrix is safely positive definite, and its factor."""
    rows, code = _rows(f, matrix), f.code
    least_pivot = _least_scipy_pivot(matrix) if is_scipys else _LEAST_PIVOT
    least = _least_scipy_number(matrix) if is_scipys else _LEAST_NUMBER
    lower: dict[tuple[int, int], Val] = {}
    is_safe, least_kept = code.const(0) == 0, code.const(1, F64)
    for k in range(len(rows)):
        rests = []
        for i in range(k, len(rows)):
            rest = _entry(rows[i], k)
            for j in range(k):
                rest = _less(rest, lower[i, j], lower[k, j])
            rests.append(rest)
        # Cancellation in an earlier pivot magnifies the error of this one.
        kept = rests[0] / _entry(rows[k], k)
        is_safe &= (kept * least_kept > least_pivot) & (rests[0] > least)
        least_kept = code.minimum(least_kept, kept)
        lower[k, k] = f.elements.math("sqrt", rests[0])
        reciprocal = 1 / lower[k, k]
        lower.update(((i, k), rest * reciprocal) for i, rest in enumerate(rests[1:], k + 1))
    each, zero = range(len(rows)), code.const(0, F64)
    return is_safe, joined([lower.get((i, k), zero) for i in each for k in each])


def _cholesky(f: Function, node: CNode) -> object:
    matrix, routine = node.operands
    return _provided(f, node, *_cholesky_factor(f, matrix, routine.value.startswith("scipy")))


_ROUTINES = {
    "inv": _inverse,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
    "scipy_inv": _scipy_inverse,
    "scipy_cholesky": _cholesky,
    "scipy_cholesky_upper": _cholesky,
}
EMITTERS: dict[Any, Callable[..., object]] = {
    linear_solve: _solve,
    solve_by: _solve_by,
    determinant: _determinant,
    scipy_determinant: _scipy_determinant,
    cofactors: _cofactors,
    decompose: lambda f, node, a, routine: _ROUTINES[routine.value](f, node),
}
