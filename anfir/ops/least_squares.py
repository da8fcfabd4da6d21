"""Least squares as routines of `decompose`: the solution, residuals, rank and singular values.

The residuals are zeros where the original gives none.
"""

import warnings
from typing import Any

import numpy as np

from anfir.ir.types import INT
from anfir.ops import factor_tangents as tangents
from anfir.ops.arithmetic import equal, minimum
from anfir.ops.base import Term
from anfir.ops.elementwise import cast
from anfir.ops.factor_tangents import if_tall, if_wide
from anfir.ops.factorisations import ROUTINES, Routine, results_of
from anfir.ops.matrix_products import times
from anfir.ops.real_or_complex import dagger, real_part
from anfir.ops.solving import scipy_linalg
from anfir.ops.stacks import main_diagonal, provided

_SOLUTION, _RESIDUALS, _RANK, _VALUES = range(4)


def has_full_rank(a: Term, rank: Term) -> Term:
    return equal(cast(rank, INT.dtype), minimum(*a.shape))


def _padded(x: Any, residuals: Any, rank: Any, values: Any) -> tuple[Any, ...]:
    return x, residuals if np.size(residuals) else np.zeros(x.shape[1]), rank, values


def _by_numpy(a: Any, b: Any, rcond: float) -> tuple[Any, ...]:
    return _padded(*np.linalg.lstsq(a, b, rcond))


def _by_scipy(a: Any, b: Any, cond: float) -> tuple[Any, ...]:
    return _padded(*scipy_linalg().lstsq(a, b, cond, check_finite=False))


def _for_polyfit(a: Any, b: Any, rcond: float) -> tuple[Any, ...]:
    results = _by_numpy(a, b, rcond)
    if results[_RANK] != a.shape[1]:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    return results


def _truncated_inverse(a: Any, rank: float) -> Any:
    """The pseudo-inverse at a given rank. Finding the rank again might give another."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    kept = slice(int(rank))
    return (vh[kept].T.conj() / s[kept]) @ u[:, kept].T.conj()


def _truncated_inverse_jvp(which: int, d: Term, a: Term, rank: Term, result: Term) -> Term:
    return tangents.pseudo_inverse(d, a, result, has_full_rank(a, rank))


def _by_sides(which: int, d: Term, a: Term, b: Term, cutoff: Term, *results: Term) -> Term | None:
    if which == _SOLUTION:
        return times(results_of("truncated_inverse", a, results[_RANK])[0], d)
    if which == _RESIDUALS:
        return main_diagonal(real_part(a, times(dagger(b - times(a, results[_SOLUTION])), d))) * 2.0
    return None


def _by_matrix(which: int, d: Term, a: Term, b: Term, cutoff: Term, *results: Term) -> Term | None:
    x, _, rank, _ = results
    if which == _VALUES:
        return tangents.singular_values(0, d, a, *results_of("svd", a, in_any_phase=True))
    if which != _SOLUTION:
        return _by_sides(which, -times(d, x), a, b, cutoff, *results)
    (inverse,) = results_of("truncated_inverse", a, rank)
    pull = times(dagger(inverse), times(dagger(d), b - times(a, x)))
    drift = times(dagger(d), times(dagger(inverse), x))
    tangent = times(inverse, if_tall(a, pull) - times(d, x))
    tangent += if_wide(a, drift - times(inverse, times(a, drift)))
    message = "no gradient through least squares by a matrix that lacks full rank"
    return provided(tangent, has_full_rank(a, rank), message)


ROUTINES["truncated_inverse"] = Routine(
    _truncated_inverse, ("nm",), _truncated_inverse_jvp, "truncated_inverse"
)
for _name, _compute in {
    "lstsq": _by_numpy,
    "scipy_lstsq": _by_scipy,
    "polyfit": _for_polyfit,
}.items():
    ROUTINES[_name] = Routine(
        _compute,
        ("nr", "r", "", "k"),
        _by_matrix,
        _name,
        _by_sides,
        real=(_RESIDUALS, _RANK, _VALUES),
    )
