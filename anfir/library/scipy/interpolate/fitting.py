"""The B-splines that pass through data, or near it with given knots."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.models import converter
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import only_for_a_derivative
from anfir.library.numpy.intrinsics import one_axis, refuse
from anfir.library.python.unrolled import each
from anfir.library.scipy.interpolate.bsplines import BSpline, basis
from anfir.library.scipy.interpolate.cubic import solved
from anfir.library.scipy.interpolate.points import as_floats, padded
from anfir.library.scipy.releases import scipy_is_at_least


@definition()
def with_ends(x: Any, inner: Any, count: int) -> Any:
    """Knots that repeat the first and the last point."""
    return np.concatenate((np.full(count, x[0]), inner, np.full(count, x[-1])))


@definition()
def not_a_knot(x: Any, k: int) -> Any:
    """As many knots as make a spline pass through the points with no other condition."""
    candidates, skipped = (x, (k + 1) // 2) if k % 2 else ((x[1:] + x[:-1]) / 2, k // 2)
    return with_ends(x, candidates[skipped:-skipped], k + 1)


@definition()
def _rows(t: Any, k: int, points: Any, nu: int = 0) -> Any:
    """The columns and the entries of the equations at these points, a row for each."""
    columns, entries = basis(t, k, points, nu)
    return np.stack(columns, axis=-1), np.stack(entries, axis=-1)


@definition()
def _solution(columns: Any, entries: Any, sides: Any, k: int) -> Any:
    bands = k + np.arange(len(columns))[:, None] - columns
    if np.any((bands < 0) | (bands > 2 * k)):
        raise np.linalg.LinAlgError("Colocation matrix is singular.")
    matrix = np.zeros((2 * k + 1, len(columns)))
    matrix[bands, columns] = entries
    return np.ascontiguousarray(solved(matrix, k, sides))


@definition()
def through(t: Any, k: int, x: Any, y: Any) -> Any:
    """The coefficients of the spline with these knots that has the values `y` at `x`."""
    columns, entries = _rows(t, k, x)
    return _solution(columns, entries, y, k)


@definition()
def _design(t: Any, k: int, x: Any, width: int) -> Any:
    """The dense matrix of the basis. Columns beyond `width` start again from the first."""
    (columns, entries), matrix = _rows(t, k, x), np.zeros((len(x), width))
    np.add.at(matrix, (np.arange(len(x))[:, None], columns % width), entries)
    return matrix


@definition()
def periodic(k: int, x: Any, y: Any) -> Any:
    """The knots and the coefficients. The last value is taken to be the first."""
    only_for_a_derivative()
    count, inner = len(x) - 1, x.copy()
    if k % 2 == 0:
        inner[1:-1] -= np.diff(x)[:-1] / 2
    positions = np.arange(-k, count + k + 1)
    t = inner[positions % count] + positions // count * (x[-1] - x[0])
    t[k:-k] = inner
    c = np.linalg.solve(_design(t, k, x[:-1], count), y[:-1].reshape(count, -1))
    return t, c.reshape(y[:-1].shape)[np.arange(count + k) % count]


@definition()
def nearest(t: Any, k: int, x: Any, y: Any, w: Any) -> Any:
    """The coefficients that leave the least sum of squares."""
    only_for_a_derivative()
    count = len(t) - k - 1
    is_valid = np.all(t[1:] >= t[:-1]) and np.all(x[1:] >= x[:-1]) and len(x) == len(y)
    refuse_if(not (is_valid and t[k] <= x[0] and x[-1] <= t[count]), "these knots do not fit `x`")
    matrix, sides = _design(t, k, x, count), y.reshape(len(y), -1)
    if w is not None:
        refuse_if(np.shape(w) != x.shape, "there must be a weight for each point")
        matrix, sides = matrix * padded(as_floats(w), 1), sides * padded(as_floats(w), 1)
    c, _, rank, _ = np.linalg.lstsq(matrix, sides)
    refuse_if(rank < count, "the data do not determine a spline with these knots")
    return np.ascontiguousarray(c).reshape((count, *y.shape[1:]))


@definition()
def _conditions(given: Any, y: Any) -> Any:
    """The order and the value of each derivative that is prescribed at one end."""
    if given is None:
        return ()
    if not isinstance(given, str):
        return each(len(given), lambda j: (fixed(given[j][0], "an order"), given[j][1]))
    if given not in ("clamped", "natural"):
        refuse("this `bc_type` is not supported")
    return ((1 if given == "clamped" else 2, np.zeros(y.shape[1:])),)


@definition()
def _with_conditions(t: Any, k: int, x: Any, y: Any, start: Any, end: Any) -> Any:
    def equation(point: Any, condition: Any) -> Any:
        if not 0 <= condition[0] <= k:
            refuse("the order of a boundary condition exceeds the degree")
        side = np.reshape(np.asarray(condition[1], y.dtype), (1, *y.shape[1:]))
        return (*_rows(t, k, point, condition[0]), side)

    before = each(len(start), lambda j: equation(x[:1], start[j]))
    after = each(len(end), lambda j: equation(x[-1:], end[j]))
    blocks = (*before, (*_rows(t, k, x), y), *after)
    columns, entries, sides = each(
        3, lambda part: np.concatenate(each(len(blocks), lambda j: blocks[j][part]))
    )
    return _solution(columns, entries, sides, k)


@definition()
def _data(x: Any, y: Any, axis: int, check_finite: bool) -> Any:
    x, y = np.ascontiguousarray(np.asarray(x, np.float64)), np.ascontiguousarray(as_floats(y))
    if x.ndim != 1:
        refuse("`x` must have one axis")
    if check_finite and not (np.all(np.isfinite(x)) and np.all(np.isfinite(y))):
        raise ValueError("Array must not contain infs or nans.")
    own = one_axis(axis, y.ndim)
    if len(x) != y.shape[own]:
        raise ValueError("Shapes of x and y are incompatible")
    return x, np.moveaxis(y, own, 0), own


@converter(interpolate.make_interp_spline)
def make_interp_spline(
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    (x, y, axis), k = _data(x, y, axis, check_finite), fixed(k, "the degree")
    is_plain = bc_type is None or bc_type == "not-a-knot"
    is_odd_case = k < 0 or (k < 2 and not is_plain) or (k == 0 and t is not None)
    if is_odd_case or (k % 2 == 0 and k > 2 and not scipy_is_at_least(1, 15)):
        refuse("this degree is not supported with these options")
    if np.any(x[1:] <= x[:-1]):
        raise ValueError("Expect x to be a 1D strictly increasing sequence.")
    if k < 2 and t is None:
        knots = np.concatenate((np.full(k, x[0]), x, x[-1:]))
        return BSpline(knots, np.ascontiguousarray(y), k, True, axis)
    if bc_type == "periodic":
        if t is not None:
            refuse("a periodic spline chooses its own knots")
        if not np.allclose(y[0], y[-1], atol=1e-15):
            raise ValueError("First and last points does not match while periodic case expected")
        return BSpline(*periodic(k, x, y), k, "periodic", axis)
    ends = (None, None) if is_plain else (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    left, right = ends
    start, end = _conditions(left, y), _conditions(right, y)
    if t is not None:
        t = np.ascontiguousarray(np.asarray(t, np.float64))
        if not np.all(t[1:] >= t[:-1]):
            raise ValueError("Expect t to be a 1-D sorted array_like.")
    else:
        t = not_a_knot(x, k) if left is None and right is None else with_ends(x, x, k)
    if len(t) - k - 1 != len(x) + len(start) + len(end) or x[0] < t[k] or x[-1] > t[-k]:
        raise ValueError("The knots do not fit the points and the boundary conditions")
    return BSpline(t, _with_conditions(t, k, x, y, start, end), k, True, axis)


@converter(interpolate.make_lsq_spline)
def _make_lsq_spline(
    x: Any, y: Any, t: Any, k: int = 3, w: Any = None, axis: int = 0, check_finite: bool = True
) -> Any:
    (x, y, axis), k = _data(x, y, axis, check_finite), fixed(k, "the degree")
    knots = np.ascontiguousarray(np.asarray(t, np.float64))
    return BSpline(knots, nearest(knots, k, x, y, w), k, True, axis)
