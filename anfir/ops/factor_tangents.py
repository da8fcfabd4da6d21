"""The tangents of factorisations, from the tangent `d` of the matrix `a` and from the factors.

`which` picks one of the routine's results.
"""

import functools

import numpy as np

from anfir.ops.arithmetic import absolute, equal, greater
from anfir.ops.base import Term
from anfir.ops.elementwise import select
from anfir.ops.gaps import are_distinct, divided, gap_noise
from anfir.ops.matrix_products import flipped, times
from anfir.ops.reductions import reduce_sum
from anfir.ops.scaling import as_pole
from anfir.ops.solving import solve_by
from anfir.ops.stacks import (
    ABOVE,
    BELOW,
    LOWER,
    OFF,
    ON,
    UPPER,
    as_every_row,
    leading_columns,
    main_diagonal,
    provided,
    weigh_triangles,
)


def chain(*matrices: Term) -> Term:
    return functools.reduce(lambda a, b: times(a, b), matrices)


def mirrored(d: Term) -> Term:
    """The symmetric matrix that LAPACK sees, as it reads only the lower triangle."""
    return weigh_triangles(d, LOWER) + flipped(weigh_triangles(d, BELOW))


def if_tall(a: Term, x: Term) -> Term:
    """For a term that otherwise vanishes, but only up to rounding."""
    return select(greater(*a.shape[-2:]), x, 0)


def if_wide(a: Term, x: Term) -> Term:
    return select(greater(*a.shape[:-3:-1]), x, 0)


def _diagonal(values: Term) -> Term:
    return weigh_triangles(as_every_row(values), ON)


def _columns_over(x: Term, like: Term, divisors: Term, noise: Term) -> Term:
    """Each column of `x` over its divisor. `like` is a finite matrix of the same shape."""
    ones = like * 0.0 + 1.0
    return divided(x, times(ones, _diagonal(divisors)), times(ones, _diagonal(noise)))


def _over_gaps(x: Term, values: Term, noise: Term) -> Term:
    rows = as_every_row(values)
    gaps = rows - flipped(rows)
    return weigh_triangles(divided(weigh_triangles(x, OFF), gaps, noise), OFF)


def _over_triangle(x: Term, like: Term, upper: Term, sizes: Term) -> Term:
    """`x @ inv(upper)`. Each pivot is what cancellation left of its element of `sizes`.

    A column with nothing below its diagonal has no effect on the factors. So the last pivot of a
    square matrix may be zero, and that column of the result is arbitrary.
    """
    below = weigh_triangles(like * 0.0 + 1.0, BELOW)
    is_used = greater(main_diagonal(times(flipped(below), below)), 0)
    pivots = select(is_used, main_diagonal(upper), 1)
    noise = select(is_used, sizes, 0) * float(np.finfo(upper.dtype).eps)
    unit = upper / flipped(as_every_row(pivots))
    unit = weigh_triangles(unit, ABOVE) + weigh_triangles(upper * 0.0 + 1.0, ON)
    return _columns_over(flipped(solve_by(flipped(unit), flipped(x), "lower")), like, pivots, noise)


def inverse(which: int, d: Term, a: Term, result: Term) -> Term:
    return -chain(result, d, result)


def slogdet(which: int, d: Term, a: Term, inverted: Term) -> Term | None:
    return reduce_sum(d * as_pole(flipped(inverted)), (a.ndim - 2, a.ndim - 1)) if which else None


def cholesky(which: int, d: Term, a: Term, lower: Term) -> Term:
    whitened = solve_by(lower, flipped(solve_by(lower, mirrored(d), "lower")), "lower")
    return weigh_triangles(times(lower, weigh_triangles(whitened, (2, 1, 0))), LOWER) * 0.5


def _turned(which: int, rotated: Term, a: Term, w: Term, v: Term) -> Term:
    """From the change of the matrix in the basis of its eigenvectors."""
    if not which:
        return main_diagonal(rotated)
    turn = _over_gaps(rotated, w, gap_noise(w, flipped(v), mirrored(a), v))
    message = "no gradient through the eigenvectors of a matrix with a repeated eigenvalue"
    return provided(times(v, turn), are_distinct(w, False), message)


def eigh(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    return _turned(which, chain(flipped(v), mirrored(d), v), a, w, v)


def upper_eigh(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    return eigh(which, flipped(d), flipped(a), w, v)


def eigh_by_metric(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    """Of `a @ v = b @ v * w`, where `d` is the tangent of `b`."""
    rotated = chain(flipped(v), mirrored(d), v)
    turned = _turned(which, -(rotated * as_every_row(w)), a, w, v)
    return turned - times(v, weigh_triangles(rotated, ON)) * 0.5 if which else turned


def singular_values(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    return main_diagonal(chain(flipped(u), d, flipped(vh)))


def _left_vectors(d: Term, u: Term, s: Term, v: Term, noise: Term) -> tuple[Term, Term]:
    """Their turn among themselves, and out of their span. No value is squared, lest it overflow."""
    moved, rows = times(d, v), as_every_row(s)
    inside = times(flipped(u), moved)
    weighted = inside * (rows / (rows + flipped(rows)))
    turn = times(u, _over_gaps(weighted + flipped(weighted), s, noise))
    return turn, _columns_over(moved - times(u, inside), u, s, main_diagonal(noise))


def svd(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    if which == 1:
        return singular_values(0, d, a, u, s, vh)
    noise = gap_noise(s, flipped(u), a, flipped(vh))
    if which == 0:
        turn, outward = _left_vectors(d, u, s, flipped(vh), noise)
        tangent = turn + if_tall(a, outward)
    else:
        turn, outward = _left_vectors(flipped(d), flipped(vh), s, u, noise)
        tangent = flipped(turn + if_wide(a, outward))
    message = "no gradient through singular vectors where a singular value is repeated or zero"
    return provided(tangent, are_distinct(s, True), message)


def full_svd(which: int, d: Term, a: Term, *reduced: Term) -> Term:
    """The vectors that complete a basis are LAPACK's choice, so they have no derivative."""
    tangent = svd(which, d, a, *reduced)
    message = "no gradient through all singular vectors of an oblong matrix; "
    message += "pass `full_matrices=False`"
    return tangent if which == 1 else provided(tangent, equal(*a.shape[-2:]), message)


def qr(which: int, d: Term, a: Term, q: Term, r: Term) -> Term:
    cut = leading_columns(r)
    sizes = main_diagonal(chain(flipped(absolute(q)), absolute(a), cut))
    moved = _over_triangle(times(d, cut), q, times(r, cut), sizes)
    inside = times(flipped(q), moved)
    below = weigh_triangles(inside, BELOW)
    turn = below - flipped(below)
    if which:
        return weigh_triangles(times(flipped(q), d) - times(turn, r), UPPER)
    return times(q, turn) + if_tall(a, moved - times(q, inside))


def lu(which: int, d: Term, lower: Term, upper: Term) -> Term:
    """The rows of `d` are in the order that pivoting gave."""
    rows, columns = flipped(leading_columns(flipped(lower))), leading_columns(upper)
    top, left = times(rows, lower), times(upper, columns)
    sizes = main_diagonal(times(absolute(top), absolute(left)))
    moved = _over_triangle(times(d, columns), lower, left, sizes)
    inside = solve_by(top, times(rows, moved), "lower")
    if which:
        whole = solve_by(top, times(rows, d), "lower")
        return weigh_triangles(whole - times(weigh_triangles(inside, BELOW), upper), UPPER)
    return weigh_triangles(moved - times(lower, weigh_triangles(inside, UPPER)), BELOW)


def pseudo_inverse(d: Term, a: Term, result: Term, has_full_rank: Term) -> Term:
    """It is not taken through the singular vectors, which have no tangent where values repeat."""
    left = chain(result, flipped(result), flipped(d))
    right = chain(flipped(d), flipped(result), result)
    outside = if_tall(a, left - chain(left, a, result))
    outside += if_wide(a, right - chain(result, a, right))
    message = "no gradient through the pseudo-inverse of a matrix that lacks full rank"
    return provided(outside - chain(result, d, result), has_full_rank, message)
