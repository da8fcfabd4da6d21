"""Factorisations of one tiny matrix, in registers and in float64, as NumPy's are.

Near a singular matrix rounding decides the outcome, so there NumPy is asked.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anfir.backends.native.arrays import shape_of
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.elements import splat
from anfir.backends.native.function import Function
from anfir.backends.native.llvm.code import Val
from anfir.backends.native.llvm.forms import F64, form_of
from anfir.backends.native.vector_math.floats import fma
from anfir.backends.native.vectors import folded, joined, shuffled
from anfir.ir import CNode, Node
from anfir.ir.types import Numeric, Scalar, is_tiny
from anfir.ops.determinants import cofactors, determinant
from anfir.ops.factorisations import ROUTINES, decompose, factor, linear_solve

_LEAST_PIVOT = 1e-11  # as a fraction of the sum of the upper triangle
_LEAST_PRODUCT = 1e-30  # and the reciprocal of the largest, so that a determinant is safe


def emitter(node: CNode) -> Callable[..., object] | None:
    arrays = [x for x in (node, *node.operands) if isinstance(x.type, Numeric)]
    if not all(is_tiny(x.type) or type(x.type) is Scalar for x in arrays):
        return None
    if node.prim is decompose and node.operands[1].value not in _ROUTINES:
        return None
    is_single = node.operands[0].numeric.ndim == 2
    is_gradient = node.prim is not cofactors or len(node.operands) == 1
    return EMITTERS[node.prim] if (is_single and is_gradient) or node.prim is factor else None


def _rows(f: Function, matrix: Node) -> list[Val]:
    (count, width), whole = shape_of(matrix.type), f.scalar(matrix).to(F64)
    return [shuffled(whole, range(k * width, (k + 1) * width)) for k in range(count)]


def _entry(row: Val, k: int) -> Val:
    return row.lane(k) if row.form.lanes > 1 else row


def _less(row: Val, multiple: Val, other: Val) -> Val:
    return fma(splat(-multiple, row.form.lanes), other, row)


def _exchange(rows: list[Val], i: int, k: int, is_swapped: Val) -> None:
    select = is_swapped.code.select
    rows[k], rows[i] = select(is_swapped, rows[i], rows[k]), select(is_swapped, rows[k], rows[i])


class _Elimination:
    """With partial pivoting. It keeps its steps, to repeat them on any right-hand side."""

    def __init__(self, f: Function, matrix: Node) -> None:
        self._f, rows = f, _rows(f, matrix)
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
        self.is_regular = least > total * _LEAST_PIVOT  # false with any NaN or infinity
        self.is_moderate = self.is_regular & (least > _LEAST_PRODUCT) & (total < 1 / _LEAST_PRODUCT)

    @classmethod
    def of(cls, f: Function, node: CNode) -> "_Elimination":
        key = node.func_graph, node.operands[0]
        if key not in f.shared_work:
            f.shared_work[key] = cls(f, node.operands[0])
        return f.shared_work[key]  # type: ignore[no-any-return]

    def _size(self, x: Val) -> Val:
        return self._f.elements.math("fabs", x)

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

    def inverse(self) -> Val:
        code, each = self._f.code, range(len(self.pivots))
        return self.solved([joined([code.const(i == k, F64) for k in each]) for i in each])


def _provided(f: Function, node: CNode, is_safe: Val, result: Val) -> object:
    narrowed = result.to(form_of(node.numeric.dtype))
    return f.either(node.type, ~is_safe, lambda: call_numpy(f, node), lambda: narrowed, rare=True)


def _solve(f: Function, node: CNode, a: Node, b: Node) -> object:
    steps = _Elimination.of(f, node)
    return _provided(f, node, steps.is_regular, steps.solved(_rows(f, b)))


def _determinant(f: Function, node: CNode, a: Node) -> object:
    steps = _Elimination.of(f, node)
    return _provided(f, node, steps.is_moderate, steps.determinant())


def _cofactors(f: Function, node: CNode, a: Node) -> object:
    steps, (n, _) = _Elimination.of(f, node), shape_of(a.type)
    flipped = shuffled(steps.inverse(), (i + n * k for i in range(n) for k in range(n)))
    return _provided(f, node, steps.is_moderate, flipped * splat(steps.determinant(), n * n))


def _inverse(f: Function, node: CNode) -> object:
    steps = _Elimination.of(f, node)
    return _provided(f, node, steps.is_regular, steps.inverse())


def _slogdet(f: Function, node: CNode) -> object:
    steps, math_ = _Elimination.of(f, node), f.elements.math
    whole = steps.determinant()
    parts = math_("copysign", whole.like(1), whole), math_("log", math_("fabs", whole))
    return _provided(f, node, steps.is_moderate, joined(parts))


def _cholesky(f: Function, node: CNode) -> object:
    rows, code = _rows(f, node.operands[0]), f.code
    lower: dict[tuple[int, int], Val] = {}
    is_safe = code.const(0) == 0
    for k in range(len(rows)):
        rests = []
        for i in range(k, len(rows)):
            rest = _entry(rows[i], k)
            for j in range(k):
                rest = _less(rest, lower[i, j], lower[k, j])
            rests.append(rest)
        is_safe &= (rests[0] > _entry(rows[k], k) * _LEAST_PIVOT) & (rests[0] > 0)
        lower[k, k] = f.elements.math("sqrt", rests[0])
        reciprocal = 1 / lower[k, k]
        lower.update(((i, k), rest * reciprocal) for i, rest in enumerate(rests[1:], k + 1))
    each, zero = range(len(rows)), code.const(0, F64)
    return _provided(
        f, node, is_safe, joined([lower.get((i, k), zero) for i in each for k in each])
    )


def _factor(f: Function, node: CNode, a: Node, packed: Node, routine: Node, which: Node) -> Val:
    sizes = list(map(math.prod, ROUTINES[routine.value].shapes_for(a.numeric)))
    start = sum(sizes[: which.value])
    return shuffled(f.scalar(packed), range(start, start + sizes[which.value]))


_ROUTINES = {"inv": _inverse, "slogdet": _slogdet, "cholesky": _cholesky}
EMITTERS: dict[Any, Callable[..., object]] = {
    linear_solve: _solve,
    determinant: _determinant,
    cofactors: _cofactors,
    decompose: lambda f, node, a, routine: _ROUTINES[routine.value](f, node),
    factor: _factor,
}
