"""Some of the eigenpairs of a Hermitian matrix, as routines of `decompose`.

The matrix is dense or banded, and a dense one may have a metric. The derivatives need only the
selected pairs. Within their span the vectors turn as those of `eigh` do. Outside it each moves by
the solution of a shifted system, which for a banded matrix has linear cost.

The operands after the matrix are the metric if there is one, the two ends of the selection, and a
`Request`. A matrix is given whole, with both of its triangles.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.ir import Node
from anfir.ir.traits import Trait
from anfir.ir.types import Tensor, Type
from anfir.ops import factor_tangents as tangents
from anfir.ops.arithmetic import floor_divide
from anfir.ops.bands import band_times
from anfir.ops.base import Primitive, Term, constant_or
from anfir.ops.builder import SizeOrigin
from anfir.ops.complex_numbers import conjugate
from anfir.ops.factorisations import ROUTINES, Routine
from anfir.ops.gaps import gap_noise, tolerance
from anfir.ops.matrix_products import times
from anfir.ops.phases import FIRST, LAST, anchoring_turn, spin
from anfir.ops.real_or_complex import dagger, promoted
from anfir.ops.solving import lapack, scipy_linalg
from anfir.ops.stacks import ON, weigh_triangles


class Request(NamedTuple):
    """How the program called SciPy. In the IR it is a plain tuple."""

    function: str
    select: str  # "a" for all, "i" by index, or "v" by value
    is_lower: bool
    driver: str | None
    is_banded: bool = False


def is_banded(last_operand: Node) -> bool:
    """Of any routine of `decompose`."""
    fields = constant_or(last_operand)
    return isinstance(fields, tuple) and Request(*fields).is_banded


def _compute(a: Any, *more: Any, eigvals_only: bool) -> Any:
    *metric, low, high, fields = more
    request, ends = Request(*fields), (low, high)
    function = functools.partial(
        getattr(scipy_linalg(), request.function), eigvals_only=eigvals_only, check_finite=False
    )
    if not request.is_banded:
        subset = {"a": {}, "i": {"subset_by_index": ends}, "v": {"subset_by_value": ends}}
        options = subset[request.select]
        return function(a, *metric, lower=request.is_lower, driver=request.driver, **options)
    function = functools.partial(function, select=request.select, select_range=ends)
    if request.function == "eigh_tridiagonal":
        return function(a[1], a[2, :-1], lapack_driver=request.driver)
    stored = a[len(a) // 2 :] if request.is_lower else a[: len(a) // 2 + 1]
    return function(stored, lower=request.is_lower)


def _banded_shifts(bands: Any, values: Any, sides: Any, noise: float) -> Any:
    width = len(bands) // 2
    padded = np.concatenate((np.zeros_like(bands[:width]), bands))  # LAPACK needs room to pivot
    factorise, solve = lapack("gbtrf", bands), lapack("gbtrs", bands)
    x = np.zeros_like(sides)
    for k in np.flatnonzero(sides.any(0)):
        shifted = padded.copy("F")
        shifted[2 * width] -= values[k]
        factors, pivots, _ = factorise(shifted, width, width, overwrite_ab=True)
        factors[2 * width, abs(factors[2 * width]) < noise] = noise
        x[:, k] = solve(factors, width, width, sides[:, k], pivots)[0]
    return x


def _times(a: Term, x: Term, is_banded: bool) -> Term:
    """`a` is a leaf or a tangent, so that it has a shape."""
    return band_times(a, x, floor_divide(a.shape[0], 2), False) if is_banded else times(a, x)


def _weighted(metric: Sequence[Term], x: Term) -> Term:
    return times(metric[0], x) if metric else x


def _by_columns(a: Term, x: Term, values: Term) -> Term:
    return times(x, promoted(a, tangents.diagonal(values)))


class _SolveOutside(Primitive):
    """`solve_outside(r, w, v, a, is_banded, *metric)`: what solves `a @ x - metric @ x * w = r`
    outside the span of the eigenvectors `v`.

    Each shifted matrix is singular along `v`. But `r` has nothing there once it is projected, so a
    pivot of the size of rounding does no harm. A column that still comes out huge has met an
    eigenvalue that was not selected, and is NaN.
    """

    traits = Trait.COMPLEX_JVP
    samples = (
        "scipy.linalg.eigh(np.tri(2) + number * np.eye(2)[0], subset_by_index=[0, 0])[1] ** 2",
    )

    def infer(self, r: Node, *others: Node) -> Type:
        return Tensor(r.numeric.dtype, r.numeric.shape)

    def evaluate(self, r: Any, w: Any, v: Any, a: Any, is_banded: bool, *metric: Any) -> Any:
        if len(w) == len(v) or not r.any():
            return np.zeros(r.shape, r.dtype)
        weighted, limits = metric[0] @ v if metric else v, np.finfo(r.dtype)
        sides = r - weighted @ (v.T.conj() @ r)
        if not is_banded:
            values, vectors = scipy_linalg().eigh(a, *metric, check_finite=False)
            noise = max(limits.eps * abs(values).max(), limits.tiny)
            gaps, sides = values[:, None] - w, vectors.T.conj() @ sides
            overlaps = vectors.T.conj() @ weighted
            x = sides / np.where(abs(gaps) < noise, noise, gaps)
        else:
            noise, overlaps = max(limits.eps * abs(a).max(), limits.tiny), v
            x = _banded_shifts(a, w, sides, noise)
        x -= overlaps @ (overlaps.T.conj() @ x)
        given = r if is_banded else vectors.T.conj() @ r
        x[:, abs(x).max(0) * noise > tolerance(r.dtype) * abs(given).max(0)] = np.nan
        return np.ascontiguousarray(x if is_banded else vectors @ x)

    def size(self, operands: Sequence[Node], axis: int) -> SizeOrigin:
        return operands[0], axis

    def jvp(self, position: int, tangent: Term, out: Term, operands: Sequence[Term]) -> Term:
        r, w, v, a, is_banded, *metric = operands

        def solved(sides: Term) -> Term:
            return self(sides, *operands[1:])

        inside = times(dagger(v), r)
        if position == 0:
            return solved(tangent)
        if position == 1:
            return solved(_by_columns(a, _weighted(metric, out), tangent))
        if position == 2:
            leak = times(v, times(dagger(tangent), _weighted(metric, out)))
            return -solved(_weighted(metric, times(tangent, inside))) - leak
        if position == 3:
            return -solved(_times(tangent, out, is_banded.value))
        sides = times(tangent, _by_columns(a, out, w) - times(v, inside))
        return solved(sides) - times(v, times(dagger(v), times(tangent, out)))

    def transpose(self, position: int, cotangent: Term, operands: Sequence[Term]) -> Term:
        return conjugate(self(conjugate(cotangent), *operands[1:]))


solve_outside = _SolveOutside("solve_outside")


class _Problem:
    """The operands of a routine and its results, as its rules get them."""

    def __init__(self, a: Term, *others: Term) -> None:
        *self.metric, _, _, request, self.w, self.v = others
        self.a, self.request = a, Request(*request.value)

    def applied(self, matrix: Term) -> Term:
        return _times(matrix, self.v, self.request.is_banded)

    def noise(self) -> Term:
        identity = promoted(self.a, tangents.diagonal(tangents.ones(self.w)))
        return gap_noise(self.w, dagger(self.v), self.applied(self.a), identity)

    def tangent(self, which: int, moved: Term) -> Term:
        """`moved` is the change of `a @ v - metric @ v * w` for fixed eigenpairs."""
        a, w, v = self.a, self.w, self.v
        inside = tangents.turned(which, times(dagger(v), moved), a, w, v, self.noise())
        if not which:
            return inside
        return inside - solve_outside(moved, w, v, a, self.request.is_banded, *self.metric)


def _by_matrix(which: int, d: Term, *others: Term) -> Term:
    problem = _Problem(*others)
    return problem.tangent(which, problem.applied(d))


def _by_metric(which: int, d: Term, *others: Term) -> Term:
    problem = _Problem(*others)
    moved, v = problem.applied(d), problem.v
    tangent = problem.tangent(which, -_by_columns(problem.a, moved, problem.w))
    stretch = times(v, weigh_triangles(times(dagger(v), moved), ON))
    return tangent - stretch * 0.5 if which else tangent


def _phases(which: int, change: tangents.Change, *others: Term) -> Term:
    problem = _Problem(*others)
    request, moved, anchored = problem.request, change.result(which), problem.v
    if problem.metric and request.is_lower:
        moved, anchored = tangents.through_metric(change, problem.metric[0], problem.v)
    row = FIRST if request.is_lower or request.is_banded else LAST
    return spin(problem.v, anchoring_turn(moved, anchored, row, problem.w, problem.noise()))


for _suffix, _second in (("", None), ("_pencil", _by_metric)):
    _basis = f"scipy_eigh_selected{_suffix}"
    _both, _values = (functools.partial(_compute, eigvals_only=x) for x in (False, True))
    ROUTINES[_basis] = Routine(_both, ("s", "ns"), _by_matrix, _basis, _second, [0], _phases)
    ROUTINES[f"scipy_eigvalsh_selected{_suffix}"] = Routine(
        _values, ("s",), _by_matrix, _basis, _second, [0]
    )
