"""The routines of `decompose` that SciPy computes.

They differ from NumPy's in their methods, signs and failures, and keep float32 in float32.
A routine for a symmetric matrix reads its lower triangle. One whose name ends in `_upper` hands
SciPy the transpose, conjugated if the results are those of the matrix itself.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.ops import factor_tangents as tangents
from anfir.ops.base import Term
from anfir.ops.factorisations import ROUTINES, Routine, svd_routines
from anfir.ops.least_squares import has_full_rank
from anfir.ops.matrix_exponential import expm_derivative
from anfir.ops.matrix_products import flipped, times
from anfir.ops.phases import FIRST, LAST
from anfir.ops.solving import scipy_linalg
from anfir.ops.stacks import leading_columns

_Rule = Callable[..., Term | None]


def _function(name: str, **options: Any) -> Callable[..., Any]:
    def compute(*matrices: Any, **more: Any) -> Any:
        return getattr(scipy_linalg(), name)(*matrices, check_finite=False, **options, **more)

    return compute


def _add(
    name: str,
    compute: Callable[..., Any],
    shapes: tuple[str, ...],
    jvp: _Rule,
    basis: str = "",
    **more: Any,
) -> None:
    ROUTINES[f"scipy_{name}"] = Routine(compute, shapes, jvp, f"scipy_{basis or name}", **more)


def _upper_cholesky(a: Any) -> Any:
    return _function("cholesky")(a.T).T


def _eigh(*matrices: Any, lower: bool, **options: Any) -> Any:
    return _function("eigh", lower=lower, **options)(
        *(x if lower else x.T.conj() for x in matrices)
    )


def _without_metric(rule: _Rule) -> _Rule:
    return lambda which, d, a, metric, w, v: rule(which, d, a, w, v)


def _pinv_jvp(which: int, d: Term, a: Term, result: Term, rank: Term) -> Term | None:
    return None if which else tangents.pseudo_inverse(d, a, result, has_full_rank(a, rank))


def _lu_apart(a: Any) -> tuple[Any, ...]:
    """The permutation as a matrix, and the two triangles of `lu_factor`."""
    both, pivots = _function("lu_factor")(a)
    rows, count = list(range(len(a))), len(pivots)
    for k, other in enumerate(pivots):
        rows[k], rows[other] = rows[other], rows[k]
    lower = np.tril(both[:, :count], -1) + np.eye(len(a), count)
    return np.eye(len(a))[rows], lower, np.triu(both[:count])


def _lu_apart_jvp(which: int, d: Term, a: Term, permutation: Term, *triangles: Term) -> Term | None:
    return tangents.lu(which - 1, times(permutation, d), a, *triangles) if which else None


def _lu_jvp(which: int, d: Term, a: Term, permutation: Term, *triangles: Term) -> Term | None:
    if which:
        return None
    lower, upper = (tangents.lu(k, times(permutation, d), a, *triangles) for k in (0, 1))
    rows, columns = leading_columns(flipped(triangles[0])), leading_columns(triangles[1])
    return times(lower, flipped(columns)) + times(rows, upper)


_add("inv", _function("inv"), ("mn",), tangents.inverse)
_add("cholesky", _function("cholesky", lower=True), ("mn",), tangents.cholesky)
_add("cholesky_upper", _upper_cholesky, ("mn",), tangents.cholesky)
ROUTINES.update(svd_routines(_function("svd"), "scipy_"))
_add("qr", _function("qr", mode="economic"), ("mk", "kn"), tangents.qr)
_add("pinv", _function("pinv", return_rank=True), ("nm", ""), _pinv_jvp, real=[1])
_add("lu", _function("lu_factor"), ("mn", "k"), _lu_jvp, "lu_apart", real=[1])
_add("lu_apart", _lu_apart, ("mm", "mk", "kn"), _lu_apart_jvp)
_add("expm", lambda a: scipy_linalg().expm(a), ("mn",), lambda _, d, a, out: expm_derivative(a, d))
for _side in ("", "_upper"):
    _both = functools.partial(_eigh, lower=not _side)
    _values = functools.partial(_both, eigvals_only=True)
    _phases: _Rule = functools.partial(tangents.eigh_phases, LAST if _side else FIRST)
    _add(f"eigh{_side}", _both, ("m", "mn"), tangents.eigh, real=[0], phases=_phases)
    _add(f"eigvalsh{_side}", _values, ("m",), tangents.eigh, f"eigh{_side}", real=[0])
    # With a second matrix, the metric.
    _first, _second = _without_metric(tangents.eigh), _without_metric(tangents.eigh_by_metric)
    _basis, _phases = f"eigh_pencil{_side}", _phases if _side else tangents.lower_pencil_phases
    _add(_basis, _both, ("m", "mn"), _first, second_jvp=_second, real=[0], phases=_phases)
    _add(f"eigvalsh_pencil{_side}", _values, ("m",), _first, _basis, second_jvp=_second, real=[0])
