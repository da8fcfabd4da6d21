"""Eigenvalues and eigenvectors."""

from typing import Any

from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.scipy.linalg.arguments import (
    as_pencil,
    as_square,
    dagger,
    inexact,
    ordered_as,
    stands_in,
)


@stands_in("f(definite, lower=False)", "f(square, definite)")
def eigvalsh(a: Any, b: Any = None, *, lower: bool = True, check_finite: bool = True) -> Any:
    if b is None:
        matrix = inexact(as_square(a, check_finite))
        if lower:
            return by_routine("scipy_eigvalsh", matrix)[0]
        return by_routine("scipy_eigvalsh_upper", dagger(matrix))[0]
    matrix, metric = as_pencil(a, b, check_finite)
    if lower:
        return by_routine("scipy_eigvalsh_pencil", matrix, metric)[0]
    return by_routine("scipy_eigvalsh_pencil_upper", dagger(matrix), dagger(metric))[0]


@stands_in("f(definite)[1] ** 2", "f(definite, eigvals_only=True)", "f(square, definite)[1] ** 2")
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
        matrix = inexact(as_square(a, check_finite))
        if lower:
            values, vectors = by_routine("scipy_eigh", matrix)
        else:
            values, vectors = by_routine("scipy_eigh_upper", dagger(matrix))
    else:
        matrix, metric = as_pencil(a, b, check_finite)
        if lower:
            values, vectors = by_routine("scipy_eigh_pencil", matrix, metric)
        else:
            values, vectors = by_routine("scipy_eigh_pencil_upper", dagger(matrix), dagger(metric))
    return values, ordered_as("eigh", vectors, 1)
