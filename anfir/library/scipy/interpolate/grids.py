"""Interpolation on rectangular grids: a sum over one basis for each axis."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import differentiated_as, nan_unless
from anfir.library.numpy.intrinsics import chosen, inexact, refuse
from anfir.library.python.unrolled import each, folded
from anfir.library.scipy.interpolate import fitting
from anfir.library.scipy.interpolate.borrowed import from_scipy
from anfir.library.scipy.interpolate.bsplines import basis, combined, integral_inside
from anfir.library.scipy.interpolate.fitpack import checked_points, require_no_smoothing
from anfir.library.scipy.interpolate.points import (
    as_points,
    clamped,
    intervals,
    padded,
)
from anfir.library.scipy.releases import scipy_is_at_least

_METHODS = ("linear", "nearest", "slinear", "cubic", "quintic")


@definition()
def _degree(method: str) -> int:
    """Of a spline. The other methods have 0."""
    if method not in _METHODS:
        refuse("this method of interpolation on a grid is not supported")
    return 1 if method == "slinear" else 3 if method == "cubic" else 5 if method == "quintic" else 0


@definition()
def _through(axes: Any, degrees: Any, values: Any) -> Any:
    """The coefficients of the spline that has these values on the grid."""

    def along(c: Any, j: int) -> Any:
        knots = fitting.not_a_knot(axes[j], degrees[j])
        return np.moveaxis(fitting.through(knots, degrees[j], axes[j], np.moveaxis(c, j, 0)), 0, j)

    return folded(len(axes), along, values)


def _solve_in_scipy(grid: Any, values: Any, method: str) -> Any:
    """SciPy iterates, and stops well short of the exact coefficients."""
    return interpolate.RegularGridInterpolator(grid, values, method)._spline.c


@definition()
def _coordinates(xi: Any, count: int) -> Any:
    """A number or an array for each axis, all of one shape."""
    if isinstance(xi, tuple) and len(xi) != 1:
        if len(xi) != count:
            refuse("there must be a coordinate for each axis of the grid")
        given = np.broadcast_arrays(*each(count, lambda j: np.asarray(xi[j], np.float64)))
        return each(count, lambda j: given[j][()])
    points = np.asarray(xi[0] if isinstance(xi, tuple) else xi, np.float64)
    if points.ndim == 0:
        refuse("a point must have coordinates")
    rows = points.reshape(-1, count) if points.ndim == 1 else points
    if rows.shape[-1] != count:
        raise ValueError("The requested sample points xi do not have the dimension of the grid")
    return each(count, lambda j: rows[..., j])


@definition()
def _linear_basis(x: Any, points: Any) -> Any:
    low = intervals(x, points, 0, len(x) - 2)
    high = np.minimum(low + 1, len(x) - 1)
    share = chosen(low == high, 0.0, (points - x[low]) / chosen(low == high, 1.0, x[high] - x[low]))
    return (low, high), (1 - share, share)


@definition()
def _nearest(x: Any, points: Any) -> Any:
    (low, high), (_, share) = _linear_basis(x, points)
    return chosen(share <= 0.5, low, high)


@model(interpolate.RegularGridInterpolator)
class Grid(Model):
    FIELDS = {  # noqa: RUF012
        "grid": "_grid | grid",
        "values": "_values | values",
        **{name: name for name in ("method", "bounds_error", "fill_value")},
        "coefficients": "_spline._c | _spline.c |",
        "degrees": "_spline._k | _spline.k |",
    }

    @classmethod
    def rebuild(cls, *fields: Any) -> Any:
        return interpolate.RegularGridInterpolator(*fields[:5])

    def __call__(self, xi: Any, method: Any = None, *, nu: Any = None) -> Any:
        how, grid, values = self.method if method is None else method, self.grid, self.values
        count, k = len(grid), _degree(how)
        if (k and (how != self.method or self.coefficients is None)) or (nu is not None and not k):
            refuse("this method, or its derivative, is not the one that was prepared")
        at, extra = _coordinates(xi, count), values.ndim - count
        sides = each(count, lambda j: (at[j] < grid[j][0]) | (at[j] > grid[j][-1]))
        is_outside = folded(count, lambda so_far, j: so_far | sides[j], False)
        is_number = folded(count, lambda so_far, j: so_far & (at[j] == at[j]), True)
        if self.bounds_error and np.any(is_outside | ~is_number):
            raise ValueError("One of the requested xi is out of bounds")
        if how == "nearest":
            found = values[each(count, lambda j: _nearest(grid[j], at[j]))]
        elif how == "linear":
            found = combined(values, each(count, lambda j: _linear_basis(grid[j], at[j])))
        else:
            refuse_if(self.degrees[0] != k, "the method has changed since the spline was made")
            if nu is not None and len(nu) != count:
                raise ValueError("there must be an order of derivative for each axis")
            orders = each(count, lambda j: 0 if nu is None else fixed(nu[j], "`nu`"))
            knots = each(count, lambda j: fitting.not_a_knot(grid[j], k))
            bases = each(count, lambda j: basis(knots[j], k, at[j], orders[j]))
            found = combined(self.coefficients, bases)
        dtype = found.dtype
        if not self.bounds_error and self.fill_value is not None:
            found = chosen(padded(is_outside, extra), np.asarray(self.fill_value, dtype), found)
        return np.asarray(nan_unless(padded(is_number, extra), found), dtype)


@definition()
def _rising(axis: Any, values: Any, position: int) -> Any:
    """An axis of the grid and the values, both reversed if that axis falls."""
    x = np.asarray(axis, np.float64)
    if x.ndim != 1:
        refuse("each axis of a grid must have one dimension")
    step = 1 if np.all(x[1:] > x[:-1]) else -1
    if len(x) != values.shape[position] or (step < 0 and not np.all(x[1:] < x[:-1])):
        raise ValueError("The points of each dimension must be in order, and one for each value")
    return x[::step], values[(*(slice(None),) * position, slice(None, None, step))]


@converter(interpolate.RegularGridInterpolator)
def _grid(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    values, k = inexact(np.asarray(values)), _degree(method)
    is_complex_fill = fill_value is not None and np.iscomplexobj(fill_value)
    if len(points) > values.ndim or is_complex_fill:
        refuse("these values do not fit the grid or the `fill_value`")

    def add_axis(done: Any, j: int) -> Any:
        axis, turned = _rising(points[j], done[1], j)
        return (*done[0], axis), turned

    grid, values = folded(len(points), add_axis, ((), values))
    raises = fixed(bounds_error, "`bounds_error`")
    if not k:
        return Grid(grid, values, method, raises, fill_value, None, None)
    if values.dtype != np.float64 or not scipy_is_at_least(1, 13):
        refuse("a spline on a grid is supported for float64")
    found = from_scipy(_solve_in_scipy, values.ndim, grid, values, method)
    degrees = (k,) * len(grid)
    c = differentiated_as(found, _through(grid, degrees, values))
    return Grid(grid, values, method, raises, fill_value, c, degrees)


@converter(interpolate.interpn)
def _interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    found = _grid(points, values, method, bounds_error, fill_value)(xi)
    is_one_point = isinstance(xi, tuple) and found.ndim == np.ndim(values) - len(points)
    return found[None] if is_one_point else found


class Surface(Model):
    FIELDS = {"tck": "tck", "degrees": "degrees", "arguments": ""}  # noqa: RUF012

    @property
    def _parts(self) -> Any:
        """The knots and the degree along each axis, and the coefficients as a matrix."""
        (tx, ty, c), (kx, ky) = self.tck, fixed(self.degrees, "the degrees")
        rows, columns = len(tx) - kx - 1, len(ty) - ky - 1
        return tx, kx, ty, ky, c[: rows * columns].reshape(rows, columns)

    def __call__(self, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
        tx, kx, ty, ky, c = self._parts
        dx, dy = fixed((dx, dy), "the order of a derivative")
        if (dx or dy) and not (0 <= dx < kx and 0 <= dy < ky):
            refuse("the order of a derivative must be less than the degree")
        x, y = as_points(x), as_points(y)
        if fixed(grid, "`grid`"):
            if np.ndim(x) > 1 or np.ndim(y) > 1:
                refuse("the axes of a grid must have one dimension")
            x, y = np.atleast_1d(x)[:, None], np.atleast_1d(y)
            if len(x) and len(y) and not (np.all(x[1:] >= x[:-1]) and np.all(y[1:] >= y[:-1])):
                raise ValueError("x and y must be strictly increasing when `grid` is True")
        across = basis(tx, kx, clamped(x, tx[kx], tx[-kx - 1]), dx)
        along = basis(ty, ky, clamped(y, ty[ky], ty[-ky - 1]), dy)
        return np.asarray(combined(c, (across, along)))

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Any:
        return self(xi, yi, dx, dy, False)

    def integral(self, xa: Any, xb: Any, ya: Any, yb: Any) -> float:
        tx, kx, ty, ky, c = self._parts
        return float(integral_inside(ty, integral_inside(tx, c, kx, xa, xb), ky, ya, yb))

    def get_coeffs(self) -> Any:
        return self.tck[2]

    def get_knots(self) -> Any:
        return self.tck[:2]


@model(interpolate.RectBivariateSpline)
class GridSurface(Surface):
    @classmethod
    def rebuild(cls, _: Any, degrees: Any, arguments: Any) -> Any:
        return interpolate.RectBivariateSpline(*arguments, kx=degrees[0], ky=degrees[1])


@model(interpolate.SmoothBivariateSpline)
class SmoothSurface(Surface):
    pass


@model(interpolate.LSQBivariateSpline)
class LeastSquaresSurface(Surface):
    pass


@converter(interpolate.RectBivariateSpline)
def _grid_surface(x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0) -> Any:
    require_no_smoothing(s)
    (kx, ky), z = fixed((kx, ky), "the degrees"), np.array(z, np.float64)
    x, y = checked_points(np.ravel(x), kx), checked_points(np.ravel(y), ky)
    if z.shape != (len(x), len(y)):
        raise ValueError("z must have a row for each x, and a column for each y")
    c = _through((x, y), (kx, ky), z).ravel()
    return GridSurface(
        (fitting.not_a_knot(x, kx), fitting.not_a_knot(y, ky), c), (kx, ky), (x, y, z)
    )
