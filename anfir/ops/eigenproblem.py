"""The eigenvalues and vectors of a real matrix, with derivatives, in real and imaginary parts."""

from typing import Any

import numpy as np

from anfir.ops.arithmetic import greater
from anfir.ops.base import Term
from anfir.ops.products import matmul
from anfir.ops.shapes import transpose
from anfir.ops.stacks import as_every_row, main_diagonal, provided, weigh_triangles

Parts = tuple[Term, Term]
# The values, the vectors and their inverse, each in two parts; then `pivots` and `margin`.
SHAPES = ("m", "m", "mn", "mn", "mn", "mn", "mn", "")


def compute(a: Any) -> tuple[Any, ...]:
    """LAPACK makes one component of each vector real. `pivots` has its reciprocal there."""
    values, vectors = np.linalg.eig(a)
    inverse, pivots, columns = np.linalg.pinv(vectors, 0), np.zeros_like(a), np.arange(len(a))
    rows = np.where(vectors.imag == 0, abs(vectors), -1).argmax(0) if len(a) else columns
    pivots[rows, columns] = 1 / vectors.real[rows, columns]
    gaps = abs(values - values[:, None])[columns != columns[:, None]]
    # Rounding splits a double root by about the square root of epsilon.
    margin = gaps.min(initial=np.inf) - np.finfo(a.dtype).eps ** 0.5 * abs(a).max(initial=0)
    parts = [part for z in (values, vectors, inverse) for part in (z.real, z.imag)]
    return *parts, pivots, np.asarray(margin, a.dtype)


def _product(a: Parts, b: Parts) -> Parts:
    return matmul(a[0], b[0]) - matmul(a[1], b[1]), matmul(a[0], b[1]) + matmul(a[1], b[0])


def _scaled(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _vectors_jvp(rotated: Parts, values: Parts, vectors: Parts, pivots: Term) -> Parts:
    re, im = (as_every_row(part) - transpose(as_every_row(part), (1, 0)) for part in values)
    square = re * re + im * im
    inverse_gaps = weigh_triangles(re / square, (1, 0, 1)), weigh_triangles(-im / square, (1, 0, 1))
    moved = _product(vectors, _scaled(rotated, inverse_gaps))
    # Each vector must keep its length, and its real component.
    column_sums = pivots * 0.0 + 1.0
    stretch = matmul(column_sums, moved[0] * vectors[0] + moved[1] * vectors[1])
    excess = _scaled((stretch, matmul(column_sums, moved[1] * pivots)), vectors)
    return moved[0] - excess[0], moved[1] - excess[1]


def jvp(which: int, d: Term, a: Term, *results: Term) -> Term | None:
    if which == len(SHAPES) - 1:
        return None
    values, vectors, inverse = ((results[k], results[k + 1]) for k in (0, 2, 4))
    pivots, margin = results[6:]
    rotated = _product(inverse, (matmul(d, vectors[0]), matmul(d, vectors[1])))
    moved = _vectors_jvp(rotated, values, vectors, pivots)
    tangents = [
        *(main_diagonal(part) for part in rotated),
        *moved,
        *(-part for part in _product(_product(inverse, moved), inverse)),
        -(moved[0] * (pivots * pivots)),
    ]
    message = "no gradient through `eig` of a matrix with a repeated eigenvalue"
    return provided(tangents[which], greater(margin, 0), message)
