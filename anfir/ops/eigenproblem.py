"""The eigenvalues and vectors of any square matrices, with derivatives.

They come in real and imaginary parts, because those of a real matrix may be complex.
"""

from typing import Any

import numpy as np

from anfir.ops.arithmetic import greater
from anfir.ops.base import Term
from anfir.ops.complex_numbers import imag, real
from anfir.ops.gaps import divided, tolerance
from anfir.ops.matrix_products import times
from anfir.ops.real_or_complex import is_complex_matrix
from anfir.ops.reductions import reduce_min
from anfir.ops.shapes import transpose
from anfir.ops.stacks import OFF, ON, as_every_row, main_diagonal, provided, weigh_triangles
from anfir.ops.transcendental import hypot

Parts = tuple[Term, Term]
# The values, the vectors and their inverse, each in two parts; then `pivots` and `margin`.
SHAPES = ("m", "m", "mn", "mn", "mn", "mn", "mn", "")


def compute(a: Any) -> tuple[Any, ...]:
    return _with_aids(a, *np.linalg.eig(a))


def without_aids(a: Any) -> tuple[Any, ...]:
    values, vectors = np.linalg.eig(a)
    return values.real, values.imag, vectors.real, vectors.imag


def values_alone(a: Any) -> tuple[Any, Any]:
    values = np.linalg.eigvals(a)
    return values.real, values.imag


def ordered_as_eigvals(a: Any) -> tuple[Any, ...]:
    """`eig` in the order of `eigvals`, which may differ since LAPACK then takes other steps."""
    return ordered_as(a, np.linalg.eigvals(a))


def ordered_as(a: Any, wanted: Any) -> tuple[Any, ...]:
    values, vectors = np.linalg.eig(a)
    if not a.size:
        return _with_aids(a, values, vectors)
    nearest = abs(wanted[..., None] - values[..., None, :]).argmin(-1)
    ordered = np.take_along_axis(vectors, nearest[..., None, :], -1)
    return _with_aids(a, np.take_along_axis(values, nearest, -1), ordered)


def _with_aids(a: Any, values: Any, vectors: Any) -> tuple[Any, ...]:
    """Add what the derivative needs: the inverse of the vectors, `pivots` and `margin`.

    LAPACK makes one component of each vector real. `pivots` holds its reciprocal at that place.
    """
    inverse, pivots = _inverse(vectors), np.zeros_like(a.real)
    if a.size:
        sizes = vectors.real if a.dtype.kind == "c" else abs(vectors)  # the first is positive too
        rows = np.where(vectors.imag == 0, sizes, -1).argmax(-2, keepdims=True)
        np.put_along_axis(pivots, rows, 1 / np.take_along_axis(vectors.real, rows, -2), -2)
    parts = [part for z in (values, vectors, inverse) for part in (z.real, z.imag)]
    return *parts, pivots, np.asarray(_margin(a, values, vectors, inverse), a.dtype)


def _inverse(vectors: Any) -> Any:
    """Invert the vectors after scaling their rows, whose unequal sizes would mislead pivoting."""
    sizes = abs(vectors).max(-1, initial=0, keepdims=True)
    try:
        return np.linalg.inv(vectors / sizes) / sizes.mT
    except np.linalg.LinAlgError:
        return np.full_like(vectors, np.nan)


def _margin(a: Any, values: Any, vectors: Any, inverse: Any) -> Any:
    """Positive if every gap is far above its error. Rounding can split a multiple root widely."""
    rounding = np.finfo(a.dtype).eps * (abs(inverse) @ abs(a) @ abs(vectors))
    row = values[..., None, :]
    errors = np.maximum(abs(inverse @ (a @ vectors - vectors * row)), rounding)
    own, roots = errors.diagonal(0, -2, -1)[..., None], np.sqrt(errors)
    # In this mean the lengths of the vectors cancel.
    noise = np.maximum(roots * roots.mT, np.maximum(own, own.mT))
    margins = abs(row - row.mT) - noise / tolerance(a.dtype)
    return margins[..., ~np.eye(a.shape[-1], dtype=bool)].min(-1, initial=np.inf)


def _product(a: Parts, b: Parts) -> Parts:
    return times(a[0], b[0]) - times(a[1], b[1]), times(a[0], b[1]) + times(a[1], b[0])


def _scaled(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _vectors_jvp(rotated: Parts, values: Parts, vectors: Parts, pivots: Term) -> Parts:
    *stack, rows, columns = range(pivots.ndim)
    flip = (*stack, columns, rows)
    re, im = (as_every_row(part) - transpose(as_every_row(part), flip) for part in values)
    column_sums = pivots * 0.0 + 1.0
    gaps = hypot(re + weigh_triangles(column_sums, ON), im)
    sizes = as_every_row(hypot(*values))
    noise = (sizes + transpose(sizes, flip)) * (float(np.finfo(pivots.dtype).eps) / 2)
    turned = _scaled(rotated, (re / gaps, -im / gaps))
    real, imaginary = (divided(part, gaps, weigh_triangles(noise, OFF)) for part in turned)
    moved = _product(vectors, (real, imaginary))
    # Each vector must keep its length, and its real component.
    stretch = times(column_sums, moved[0] * vectors[0] + moved[1] * vectors[1])
    excess = _scaled((stretch, times(column_sums, moved[1] * pivots)), vectors)
    return moved[0] - excess[0], moved[1] - excess[1]


def jvp(which: int, d: Term, a: Term, *results: Term) -> Term | None:
    if which == len(SHAPES) - 1:
        return None
    values, vectors, inverse = ((results[k], results[k + 1]) for k in (0, 2, 4))
    pivots, margin = results[6:]
    if is_complex_matrix(a):
        rotated = _product(inverse, _product((real(d), imag(d)), vectors))
    else:
        rotated = _product(inverse, (times(d, vectors[0]), times(d, vectors[1])))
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
    return provided(
        tangents[which], greater(reduce_min(margin, tuple(range(a.ndim - 2))), 0), message
    )
