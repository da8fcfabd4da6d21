"""The piecewise cubics that pass through data. They differ in their slopes at the breakpoints."""

from typing import Any

import numpy as np
from scipy import interpolate, linalg

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import converter, model
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.interpolate.piecewise import Piecewise, extrapolation
from anfir.library.scipy.interpolate.points import as_floats, padded
from anfir.library.scipy.releases import scipy_is_at_least

_NEGLIGIBLE_WEIGHT = 1e-9  # of the largest, in Akima's mean


@model(interpolate.CubicHermiteSpline)
class Hermite(Piecewise):
    pass


@model(interpolate.CubicSpline)
class Spline(Piecewise):
    pass


@model(interpolate.PchipInterpolator)
class Monotone(Piecewise):
    pass


@model(interpolate.Akima1DInterpolator)
class Akima(Piecewise):
    pass


@definition()
def _checked(x: Any, y: Any, axis: int) -> Any:
    """A copy of the breakpoints, the data with its axis first, and that axis."""
    x, y = np.array(x, np.float64), as_floats(y)
    if x.ndim != 1 or y.ndim == 0:
        refuse("`x` must have one axis, and `y` at least one")
    own = fixed(axis, "`axis`") % y.ndim
    if len(x) < 2 or len(x) != y.shape[own]:
        raise ValueError("`x` must have at least 2 elements, and as many as `y` along `axis`")
    if not (np.all(np.isfinite(x)) and np.all(np.isfinite(y))):
        raise ValueError("`x` and `y` must contain only finite values.")
    if np.any(x[1:] <= x[:-1]):
        raise ValueError("`x` must be strictly increasing sequence.")
    return x, np.moveaxis(y, own, 0), own


@definition()
def _secants(x: Any, y: Any) -> Any:
    """The width of each interval, and the mean slope over it."""
    widths = padded(x[1:] - x[:-1], y.ndim - 1)
    return widths, (y[1:] - y[:-1]) / widths


@definition()
def _coefficients(x: Any, y: Any, slopes: Any) -> Any:
    if not np.all(np.isfinite(slopes)):
        raise ValueError("`dydx` must contain only finite values.")
    widths, secants = _secants(x, y)
    excess = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    square = (secants - slopes[:-1]) / widths - excess
    return np.ascontiguousarray(np.stack((excess / widths, square, slopes[:-1], y[:-1])))


@converter(interpolate.CubicHermiteSpline)
def _hermite(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    if np.shape(y) != np.shape(dydx):
        raise ValueError("The shapes of `y` and `dydx` must be identical.")
    x, y, axis = _checked(x, y, axis)
    c = _coefficients(x, y, np.moveaxis(as_floats(dydx), axis, 0))
    return Hermite(c, x, extrapolation(extrapolate, True), axis)


@definition()
def solved(bands: Any, reach: int, sides: Any) -> Any:
    """A banded system, for right-hand sides with any number of axes."""
    columns = sides if sides.ndim <= 2 else sides.reshape(len(sides), -1)
    found = linalg.solve_banded((reach, reach), bands, columns, check_finite=False)
    return found if sides.ndim <= 2 else found.reshape(sides.shape)


@definition()
def _end_equation(condition: Any, widths: Any, secants: Any, sign: float) -> Any:
    """The weights of the end's slope and of its neighbour's, and the right-hand side.

    The intervals are in order from that end, and `sign` is the direction in which they go.
    """
    near, secant = widths[0], secants[0]
    if condition == "not-a-knot":
        if len(widths) == 1:
            return 1.0, 0.0, secant
        far = widths[1]
        both = near + far
        return far, both, ((near + 2 * both) * far * secant + near**2 * secants[1]) / both
    if condition == "clamped":
        return 1.0, 0.0, 0.0
    if condition == "natural":
        return 2 * near, near, 3 * near * secant
    if isinstance(condition, str):
        refuse("this `bc_type` is not supported")
    order, given = condition
    value = np.asarray(given)[()]
    if order not in (1, 2) or np.shape(value) != np.shape(secant):
        raise ValueError("a boundary condition needs the order 1 or 2, and a value like `y`'s")
    if order == 1:
        return 1.0, 0.0, value + np.zeros_like(secant)[()]
    return 2 * near, near, 3 * near * secant - 0.5 * sign * value * near**2


@definition()
def _smooth_slopes(x: Any, y: Any, start: Any, end: Any) -> Any:
    """They make the second derivative continuous."""
    widths, (weights, secants) = np.diff(x), _secants(x, y)
    bands, sides = np.zeros((3, len(x))), np.empty(y.shape, y.dtype)
    bands[0, 2:], bands[2, :-2] = widths[:-1], widths[1:]
    bands[1, 1:-1] = 2 * (widths[:-1] + widths[1:])
    sides[1:-1] = 3 * (weights[1:] * secants[:-1] + weights[:-1] * secants[1:])
    bands[1, 0], bands[0, 1], sides[0] = _end_equation(start, widths, secants, 1.0)
    bands[1, -1], bands[2, -2], sides[-1] = _end_equation(end, widths[::-1], secants[::-1], -1.0)
    if start == "not-a-knot" and end == "not-a-knot" and len(x) == 3:  # a parabola
        bands[1, 0], bands[0, 1], sides[0] = 1.0, 1.0, 2 * secants[0]
        bands[1, -1], bands[2, -2], sides[-1] = 1.0, 1.0, 2 * secants[-1]
    return solved(bands, 1, sides)


@definition()
def _periodic_slopes(x: Any, y: Any) -> Any:
    """Those of a spline with one slope at both ends, which makes the curvatures meet there."""
    if not np.allclose(y[0], y[-1], rtol=1e-15, atol=1e-15):
        raise ValueError("The first and last `y` point must be identical if they are periodic")
    widths, secants = _secants(x, y)
    level = _smooth_slopes(x, y, "clamped", "clamped")
    response = padded(_smooth_slopes(x, np.zeros(len(x)), (1, 1.0), (1, 1.0)), y.ndim - 1)
    first, last = widths[0], widths[-1]
    misfit = last * (3 * secants[0] - level[1]) + first * (3 * secants[-1] - level[-2])
    return level + response * (misfit / (last * (2 + response[1]) + first * (2 + response[-2])))


@converter(interpolate.CubicSpline)
def _spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    x, y, axis = _checked(x, y, axis)
    if bc_type == "periodic":
        slopes, mode = _periodic_slopes(x, y), extrapolation(extrapolate, "periodic")
    else:
        start, end = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        slopes, mode = _smooth_slopes(x, y, start, end), extrapolation(extrapolate, True)
    return Spline(_coefficients(x, y, slopes), x, mode, axis)


@definition()
def _monotone_end(widths: Any, secants: Any) -> Any:
    """That of a parabola, unless it would overshoot. The intervals are in order from that end."""
    near, far, own, next_ = widths[0], widths[1], secants[0], secants[1]
    slope = ((2 * near + far) * own - near * next_) / (near + far)
    is_steep = (np.sign(own) != np.sign(next_)) & (np.abs(slope) > 3 * np.abs(own))
    return np.where(np.sign(slope) != np.sign(own), 0.0, np.where(is_steep, 3 * own, slope))


@definition()
def _require_real(y: Any) -> None:
    if np.iscomplexobj(y):
        refuse("this interpolator needs real values")


@converter(interpolate.PchipInterpolator)
def _monotone(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    x, y, axis = _checked(x, y, axis)
    _require_real(y)
    (widths, secants), slopes = _secants(x, y), np.empty(y.shape)
    if len(x) == 2:
        slopes[:] = secants[0]
    else:
        is_steady = np.sign(secants[:-1]) * np.sign(secants[1:]) > 0
        before, after = np.where(is_steady, secants[:-1], 1), np.where(is_steady, secants[1:], 1)
        early, late = 2 * widths[1:] + widths[:-1], widths[1:] + 2 * widths[:-1]
        harmonic_mean = 1.0 / ((early / before + late / after) / (early + late))
        slopes[1:-1] = np.where(is_steady, harmonic_mean, 0.0)
        slopes[0] = _monotone_end(widths, secants)
        slopes[-1] = _monotone_end(widths[::-1], secants[::-1])
    return Monotone(_coefficients(x, y, slopes), x, extrapolation(extrapolate, True), axis)


@converter(interpolate.pchip_interpolate)
def _pchip_interpolate(xi: Any, yi: Any, x: Any, der: int = 0, axis: int = 0) -> Any:
    return _monotone(xi, yi, axis).derivative(der)(x)


@definition()
def _continued(secants: Any) -> Any:
    """With one more at each end, on a straight line."""
    before, after = 2 * secants[:1] - secants[1:2], 2 * secants[-1:] - secants[-2:-1]
    return np.concatenate((before, secants, after))


@converter(interpolate.Akima1DInterpolator)
def _akima(x: Any, y: Any, axis: int = 0, *, method: str = "akima", extrapolate: Any = None) -> Any:
    x, y, axis = _checked(x, y, axis)
    _require_real(y)
    if method not in ("akima", "makima") or not scipy_is_at_least(1, 14):
        refuse("this form of Akima's interpolator is not supported")
    secants, slopes = _secants(x, y)[1], np.empty(y.shape)
    if len(x) == 2:
        slopes[:] = secants[0]
    else:
        m = _continued(_continued(secants))
        weights = np.abs(m[1:] - m[:-1])
        if method == "makima":
            weights = weights + 0.5 * np.abs(m[1:] + m[:-1])
        totals = weights[2:] + weights[:-2]
        is_weighted = totals > _NEGLIGIBLE_WEIGHT * (np.max(totals) if totals.size else 0.0)
        share = weights[:-2] / np.where(is_weighted, totals, 1.0)
        mean = m[1:-2] + share * (m[2:-1] - m[1:-2])
        slopes[:] = np.where(is_weighted, mean, 0.5 * (m[3:] + m[:-3]))
    return Akima(_coefficients(x, y, slopes), x, extrapolation(extrapolate, False), axis)
