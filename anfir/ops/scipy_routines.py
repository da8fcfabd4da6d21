"""The routines of `decompose` that SciPy computes.

They differ from NumPy's in their methods, signs and failures, and keep float32 in float32.
A routine for a symmetric matrix reads its lower triangle. One whose name ends in `_upper` hands
SciPy the transpose.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.ops import factor_tangents as tangents
from anfir.ops.base import Term
from anfir.ops.factorisations import ROUTINES, Routine
from anfir.ops.least_squares import has_full_rank
from anfir.ops.matrix_exponential import expm_derivative
from anfir.ops.matrix_products import flipped, times
from anfir.ops.solving import scipy_linalg
from anfir.ops.stacks import leading_columns

_Rule = Callable[..., Term | None]


def _function(name: str, **options: Any) -> Callable[..., Any]:
    def compute(*matrices: Any) -> Any:
        return getattr(scipy_linalg(), name)(*matrices, check_finite=False, **options)

    return compute


def _add(
    name: str,
    compute: Callable[..., Any],
    shapes: tuple[str, ...],
    jvp: _Rule,
    basis: str = "",
    second_jvp: _Rule | None = None,
) -> None:
    ROUTINES[f"scipy_{name}"] = Routine(compute, shapes, jvp, f"scipy_{basis or name}", second_jvp)


def _upper_cholesky(a: Any) -> Any:
    return _function("cholesky")(a.T).T


def _eigh(*matrices: Any, lower: bool, **options: Any) -> Any:
    return _function("eigh", lower=lower, **options)(*(x if lower else x.T for x in matrices))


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
    return tangents.lu(which - 1, times(permutation, d), *triangles) if which else None


def _lu_jvp(which: int, d: Term, a: Term, permutation: Term, *triangles: Term) -> Term | None:
    if which:
        return None
    lower, upper = (tangents.lu(k, times(permutation, d), *triangles) for k in (0, 1))
    rows, columns = leading_columns(flipped(triangles[0])), leading_columns(triangles[1])
    return times(lower, flipped(columns)) + times(rows, upper)


_add("inv", _function("inv"), ("mn",), tangents.inverse)
_add("cholesky", _function("cholesky", lower=True), ("mn",), tangents.cholesky)
_add("cholesky_upper", _upper_cholesky, ("mn",), tangents.cholesky)
_add("svd", _function("svd", full_matrices=False), ("mk", "k", "kn"), tangents.svd)
_add("full_svd", _function("svd"), ("mm", "k", "nn"), tangents.full_svd, "svd")
_add("svdvals", _function("svdvals"), ("k",), tangents.singular_values, "svd")
_add("qr", _function("qr", mode="economic"), ("mk", "kn"), tangents.qr)
_add("pinv", _function("pinv", return_rank=True), ("nm", ""), _pinv_jvp)
_add("lu", _function("lu_factor"), ("mn", "k"), _lu_jvp, "lu_apart")
_add("lu_apart", _lu_apart, ("mm", "mk", "kn"), _lu_apart_jvp)
_add("expm", lambda a: scipy_linalg().expm(a), ("mn",), lambda _, d, a, out: expm_derivative(a, d))
for _side in ("", "_upper"):
    _both = functools.partial(_eigh, lower=not _side)
    _values = functools.partial(_both, eigvals_only=True)
    _add(f"eigh{_side}", _both, ("m", "mn"), tangents.eigh)
    _add(f"eigvalsh{_side}", _values, ("m",), tangents.eigh, f"eigh{_side}")
    # With a second matrix, the metric.
    _first, _second = _without_metric(tangents.eigh), _without_metric(tangents.eigh_by_metric)
    _basis = f"eigh_pencil{_side}"
    _add(_basis, _both, ("m", "mn"), _first, _basis, _second)
    _add(f"eigvalsh_pencil{_side}", _values, ("m",), _first, _basis, _second)
