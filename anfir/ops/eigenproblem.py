"""The eigenvalues and vectors of a real matrix, with derivatives, in real and imaginary parts."""

from typing import Any

import numpy as np

from anfir.ops.arithmetic import greater
from anfir.ops.base import Term
from anfir.ops.gaps import divided, tolerance
from anfir.ops.matrix_products import matmul
from anfir.ops.shapes import transpose
from anfir.ops.stacks import OFF, ON, as_every_row, main_diagonal, provided, weigh_triangles
from anfir.ops.transcendental import hypot

Parts = tuple[Term, Term]
# The values, the vectors and their inverse, each in two parts; then `pivots` and `margin`.
SHAPES = ("m", "m", "mn", "mn", "mn", "mn", "mn", "")


def compute(a: Any) -> tuple[Any, ...]:
    return _with_aids(a, *np.linalg.eig(a))


def values_alone(a: Any) -> tuple[Any, Any]:
    values = np.linalg.eigvals(a)
    return values.real, values.imag


def ordered_as_eigvals(a: Any) -> tuple[Any, ...]:
    """Without the vectors LAPACK takes other steps, and may find the values in another order."""
    (values, vectors), wanted = np.linalg.eig(a), np.linalg.eigvals(a)
    nearest = abs(wanted[:, None] - values).argmin(1) if len(a) else slice(None)
    return _with_aids(a, values[nearest], vectors[:, nearest])


def _with_aids(a: Any, values: Any, vectors: Any) -> tuple[Any, ...]:
    """LAPACK makes one component of each vector real. `pivots` has its reciprocal there."""
    inverse, pivots, columns = _inverse(vectors), np.zeros_like(a), np.arange(len(a))
    rows = np.where(vectors.imag == 0, abs(vectors), -1).argmax(0) if len(a) else columns
    pivots[rows, columns] = 1 / vectors.real[rows, columns]
    parts = [part for z in (values, vectors, inverse) for part in (z.real, z.imag)]
    return *parts, pivots, np.asarray(_margin(a, values, vectors, inverse), a.dtype)


def _inverse(vectors: Any) -> Any:
    """The rows of a badly scaled matrix's vectors differ in size, which would mislead pivoting."""
    sizes = abs(vectors).max(1, initial=0)
    try:
        return np.linalg.inv(vectors / sizes[:, None]) / sizes
    except np.linalg.LinAlgError:
        return np.full_like(vectors, np.nan)


def _margin(a: Any, values: Any, vectors: Any, inverse: Any) -> Any:
    """Positive if every gap is far above its error. Rounding can split a multiple root widely."""
    rounding = np.finfo(a.dtype).eps * (abs(inverse) @ abs(a) @ abs(vectors))
    errors = np.maximum(abs(inverse @ (a @ vectors - vectors * values)), rounding)
    own, roots = errors.diagonal(), np.sqrt(errors)
    # In this mean the lengths of the vectors cancel.
    noise = np.maximum(roots * roots.T, np.maximum(own, own[:, None]))
    margins = abs(values - values[:, None]) - noise / tolerance(a.dtype)
    return margins[~np.eye(len(a), dtype=bool)].min(initial=np.inf)


def _product(a: Parts, b: Parts) -> Parts:
    return matmul(a[0], b[0]) - matmul(a[1], b[1]), matmul(a[0], b[1]) + matmul(a[1], b[0])


def _scaled(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _vectors_jvp(rotated: Parts, values: Parts, vectors: Parts, pivots: Term) -> Parts:
    re, im = (as_every_row(part) - transpose(as_every_row(part), (1, 0)) for part in values)
    column_sums = pivots * 0.0 + 1.0
    gaps = hypot(re + weigh_triangles(column_sums, ON), im)
    sizes = as_every_row(hypot(*values))
    noise = (sizes + transpose(sizes, (1, 0))) * (float(np.finfo(pivots.dtype).eps) / 2)
    turned = _scaled(rotated, (re / gaps, -im / gaps))
    real, imaginary = (divided(part, gaps, weigh_triangles(noise, OFF)) for part in turned)
    moved = _product(vectors, (real, imaginary))
    # Each vector must keep its length, and its real component.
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
    message = (
        "no gradient through `eig` of a matrix with a repeated, or nearly repeated, eigenvalue"
    )
    return provided(tangents[which], greater(margin, 0), message)
