"""The tangents of factorisations, from the tangent `d` of the matrix `a` and from the factors.

`which` picks one of the routine's results. Eigenvalues and singular values are real, and the other
factors have the dtype of `a`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anfir.ops.arithmetic import greater, minimum, not_equal
from anfir.ops.base import Term
from anfir.ops.complex_numbers import imag, make_complex, real
from anfir.ops.elementwise import select
from anfir.ops.gaps import are_distinct, divided, gap_noise
from anfir.ops.matrix_products import flipped, times
from anfir.ops.phases import FIRST, LAST, anchoring_turn, spin
from anfir.ops.real_or_complex import dagger, is_complex_matrix, magnitude, promoted, real_part
from anfir.ops.reductions import reduce_sum
from anfir.ops.scaling import as_pole
from anfir.ops.solving import Triangle, solve_by
from anfir.ops.stacks import (
    ABOVE,
    BELOW,
    LOWER,
    OFF,
    ON,
    UPPER,
    as_every_row,
    completion,
    leading_columns,
    main_diagonal,
    provided,
    weigh_triangles,
)


class Change(NamedTuple):
    """What a rule for phases starts from. See Note [Phases] in `phases.py`."""

    operand: Term  # the tangent of the matrix, or else of the second operand
    is_of_second: bool
    result: Callable[[int], Term]  # the tangent of each result, without a turn of its phase


def chain(*matrices: Term) -> Term:
    return functools.reduce(lambda a, b: times(a, b), matrices)


def _hermitian(a: Term, x: Term) -> Term:
    """The matrix that LAPACK sees: it reads the lower triangle, and the diagonal's real part."""

    def mirror(part: Term) -> Term:
        return flipped(weigh_triangles(part, BELOW))

    symmetric = weigh_triangles(real_part(a, x), LOWER) + mirror(real_part(a, x))
    if not is_complex_matrix(a):
        return symmetric
    return make_complex(symmetric, weigh_triangles(imag(x), BELOW) - mirror(imag(x)))


def if_tall(a: Term, x: Term) -> Term:
    """`x` if `a` is tall, else exactly 0. For a term that would vanish only up to rounding."""
    return select(greater(*a.shape[-2:]), x, 0)


def _is_wide(a: Term) -> Term:
    return greater(*a.shape[:-3:-1])


def if_wide(a: Term, x: Term) -> Term:
    return select(_is_wide(a), x, 0)


def diagonal(values: Term) -> Term:
    return weigh_triangles(as_every_row(values), ON)


def ones(like: Term) -> Term:
    return like * 0.0 + 1.0


def _columns_over(a: Term, x: Term, like: Term, divisors: Term, noise: Term) -> Term:
    """Each column of `x` over its divisor. `like` is a finite matrix of the same shape."""
    units = ones(real_part(a, like))
    return divided(x, times(promoted(a, units), diagonal(divisors)), times(units, diagonal(noise)))


def _over_gaps(a: Term, x: Term, values: Term, noise: Term) -> Term:
    rows = as_every_row(values)
    gaps = promoted(a, rows - flipped(rows))
    return weigh_triangles(divided(weigh_triangles(x, OFF), gaps, noise), OFF)


def _over_triangle(
    a: Term, x: Term, like: Term, upper: Term, sizes: Term, acting: Triangle
) -> Term:
    """`x @ inv(upper)`. Each pivot is what cancellation left of its element of `sizes`.

    A column with nothing in the triangle `acting` has no effect on the factors. So the last pivot
    of a square matrix may be zero, and that column of the result is arbitrary.
    """
    acts = weigh_triangles(ones(real_part(a, like)), acting)
    is_used = greater(main_diagonal(times(flipped(acts), acts)), 0)
    pivots = select(is_used, main_diagonal(upper), 1)
    noise = select(is_used, sizes, 0) * float(np.finfo(a.dtype).eps)
    unit = upper / flipped(as_every_row(pivots))
    unit = weigh_triangles(unit, ABOVE) + weigh_triangles(ones(upper), ON)
    solved = flipped(solve_by(flipped(unit), flipped(x), "lower"))
    return _columns_over(a, solved, like, pivots, noise)


def inverse(which: int, d: Term, a: Term, result: Term) -> Term:
    return -chain(result, d, result)


def slogdet(which: int, d: Term, a: Term, inverted: Term, sign: Term) -> Term | None:
    axes = a.ndim - 2, a.ndim - 1
    if not is_complex_matrix(a):
        return reduce_sum(d * as_pole(flipped(inverted)), axes) if which else None
    change = reduce_sum(d * flipped(inverted), axes)
    return real(change) if which else make_complex(0, imag(change)) * sign


def cholesky(which: int, d: Term, a: Term, lower: Term) -> Term:
    whitened = solve_by(lower, dagger(solve_by(lower, _hermitian(a, d), "lower")), "lower")
    return weigh_triangles(times(lower, weigh_triangles(whitened, (2, 1, 0))), LOWER) * 0.5


def _eigenvalue_noise(a: Term, w: Term, v: Term) -> Term:
    return gap_noise(w, dagger(v), _hermitian(a, a), v)


def turned(which: int, rotated: Term, a: Term, w: Term, v: Term, noise: Term) -> Term:
    """The tangent of `w` or `v`, from `rotated`: the matrix's tangent in the eigenbasis."""
    if not which:
        return main_diagonal(real_part(a, rotated))
    turn = _over_gaps(a, rotated, w, noise)
    message = "no gradient through the eigenvectors of a matrix with a repeated eigenvalue"
    return provided(times(v, turn), are_distinct(w, False), message)


def eigh(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    rotated = chain(dagger(v), _hermitian(a, d), v)
    return turned(which, rotated, a, w, v, _eigenvalue_noise(a, w, v))


def upper_eigh(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    return eigh(which, dagger(d), dagger(a), w, v)


def eigh_by_metric(which: int, d: Term, a: Term, w: Term, v: Term) -> Term:
    """The tangent of `w` or `v` in `a @ v = b @ v * w`, where `d` is the tangent of `b`."""
    rotated = chain(dagger(v), _hermitian(a, d), v)
    weighted = -(rotated * promoted(a, as_every_row(w)))
    tangent = turned(which, weighted, a, w, v, _eigenvalue_noise(a, w, v))
    return tangent - times(v, weigh_triangles(rotated, ON)) * 0.5 if which else tangent


def eigh_phases(row: int, which: int, change: Change, a: Term, *others: Term) -> Term:
    *_, w, v = others
    return spin(v, anchoring_turn(change.result(which), v, row, w, _eigenvalue_noise(a, w, v)))


def upper_eigh_phases(which: int, change: Change, a: Term, w: Term, v: Term) -> Term:
    return eigh_phases(LAST, which, change, dagger(a), w, v)


def through_metric(change: Change, b: Term, v: Term) -> tuple[Term, Term]:
    """The tangent of `b @ v`, and that product, which has the anchors if LAPACK reads the lower
    triangles: it then finds the eigenvectors `dagger(cholesky(b)) @ v`."""
    metric = _hermitian(b, b)
    moved = times(metric, change.result(1))
    if change.is_of_second:
        moved += times(_hermitian(b, change.operand), v)
    return moved, times(metric, v)


def lower_pencil_phases(which: int, change: Change, a: Term, b: Term, w: Term, v: Term) -> Term:
    moved, anchored = through_metric(change, b, v)
    return spin(v, anchoring_turn(moved, anchored, FIRST, w, _eigenvalue_noise(a, w, v)))


def singular_values(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    return main_diagonal(real_part(a, chain(dagger(u), d, dagger(vh))))


def _left_vectors(a: Term, d: Term, u: Term, s: Term, v: Term, noise: Term) -> tuple[Term, Term]:
    """The tangent of `u`, within its span and outside it. Squares are avoided, for overflow."""
    moved, rows = times(d, v), as_every_row(s)
    inside = times(dagger(u), moved)
    weighted = inside * promoted(a, rows / (rows + flipped(rows)))
    turn = times(u, _over_gaps(a, weighted + dagger(weighted), s, noise))
    outward = moved - times(u, inside)
    return turn, _columns_over(a, outward, u, promoted(a, s), main_diagonal(noise))


def svd(which: int, d: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    if which == 1:
        return singular_values(0, d, a, u, s, vh)
    noise = gap_noise(s, dagger(u), a, dagger(vh))
    if which == 0:
        turn, outward = _left_vectors(a, d, u, s, dagger(vh), noise)
        tangent = turn + if_tall(a, outward)
        if is_complex_matrix(a):  # `u` turns against `vh`, so that the values stay real
            unreal = main_diagonal(imag(chain(dagger(u), d, dagger(vh))))
            tangent += spin(u, divided(unreal, s, main_diagonal(noise)))
    else:
        turn, outward = _left_vectors(a, dagger(d), dagger(vh), s, u, noise)
        tangent = dagger(turn + if_wide(a, outward))
    message = "no gradient through singular vectors where a singular value is repeated or zero"
    return provided(tangent, are_distinct(s, True), message)


def svd_phases(which: int, change: Change, a: Term, u: Term, s: Term, vh: Term) -> Term:
    """The anchors are in the shorter vectors, which for a square matrix are those of `vh`."""
    noise = gap_noise(s, dagger(u), a, dagger(vh))
    by_left = anchoring_turn(change.result(0), u, FIRST, s, noise)
    by_right = anchoring_turn(dagger(change.result(2)), dagger(vh), FIRST, s, noise)
    turn = select(_is_wide(a), by_left, by_right)
    return dagger(spin(dagger(vh), turn)) if which else spin(u, turn)


def _reduced(a: Term, u: Term, s: Term, vh: Term) -> tuple[Term, Term, Term]:
    def cut(basis: Term) -> Term:
        """The other columns are selected away first, as their tangents may be NaN."""
        leading = leading_columns(basis, minimum(*a.shape[-2:]))
        is_kept = not_equal(as_every_row(main_diagonal(times(leading, flipped(leading)))), 0)
        return times(select(is_kept, basis, 0), leading)

    return cut(u), s, flipped(cut(flipped(vh)))


def _completed(which: int, tangent: Term, a: Term, u: Term, s: Term, vh: Term) -> Term:
    """A full factor's tangent from the reduced one's. The added vectors must stay orthogonal."""
    basis, moved = (dagger(vh), dagger(tangent)) if which else (u, tangent)
    count = minimum(*a.shape[-2:])
    cut = leading_columns(vh if which else u, count)
    inside = times(dagger(moved), basis)
    added = chain(basis, cut, inside - chain(inside, cut, flipped(cut)))
    whole = times(moved, flipped(cut)) - completion(added, count, False)
    return dagger(whole) if which else whole


def full_svd(which: int, d: Term, a: Term, *results: Term) -> Term:
    tangent = svd(which, d, a, *_reduced(a, *results))
    return tangent if which == 1 else _completed(which, tangent, a, *results)


def full_svd_phases(which: int, change: Change, a: Term, *results: Term) -> Term:
    reduced = _reduced(a, *results)
    inner = change._replace(result=lambda k: svd(k, change.operand, a, *reduced))
    return _completed(which, svd_phases(which, inner, a, *reduced), a, *results)


def qr(which: int, d: Term, a: Term, q: Term, r: Term) -> Term:
    """The diagonal of `r` is real, so a complex pivot decides the phase of its column of `q`."""
    cut, acting = leading_columns(r), LOWER if is_complex_matrix(a) else BELOW
    sizes = main_diagonal(chain(flipped(magnitude(a, q)), magnitude(a, a), real_part(a, cut)))
    moved = _over_triangle(a, times(d, cut), q, times(r, cut), sizes, acting)
    inside = times(dagger(q), moved)
    below = weigh_triangles(inside, BELOW)
    turn = below - dagger(below)
    if is_complex_matrix(a):
        turn += make_complex(0, weigh_triangles(imag(inside), ON))
    if which:
        return weigh_triangles(times(dagger(q), d) - times(turn, r), UPPER)
    return times(q, turn) + if_tall(a, moved - times(q, inside))


def lu(which: int, d: Term, a: Term, lower: Term, upper: Term) -> Term:
    """The rows of `d` are in the order that pivoting gave."""
    rows, columns = flipped(leading_columns(flipped(lower))), leading_columns(upper)
    top, left = times(rows, lower), times(upper, columns)
    sizes = main_diagonal(times(magnitude(a, top), magnitude(a, left)))
    moved = _over_triangle(a, times(d, columns), lower, left, sizes, BELOW)
    inside = solve_by(top, times(rows, moved), "lower")
    if which:
        whole = solve_by(top, times(rows, d), "lower")
        return weigh_triangles(whole - times(weigh_triangles(inside, BELOW), upper), UPPER)
    return weigh_triangles(moved - times(lower, weigh_triangles(inside, UPPER)), BELOW)


def pseudo_inverse(d: Term, a: Term, result: Term, has_full_rank: Term) -> Term:
    """The tangent of `pinv`. It avoids singular vectors, which have none where values repeat."""
    left = chain(result, dagger(result), dagger(d))
    right = chain(dagger(d), dagger(result), result)
    outside = if_tall(a, left - chain(left, a, result))
    outside += if_wide(a, right - chain(result, a, right))
    message = "no gradient through the pseudo-inverse of a matrix that lacks full rank"
    return provided(outside - chain(result, d, result), has_full_rank, message)
