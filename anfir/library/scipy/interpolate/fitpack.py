"""FITPACK's curves, as tuples `(t, c, k)` and as objects. One that smooths is made by SciPy."""

from typing import Any

import numpy as np
from scipy import interpolate

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.models import Model, converter, model
from anfir.library.abstract.registry import LIBRARY_CLASSES, definition
from anfir.library.emit.slopes import only_for_a_derivative
from anfir.library.numpy.intrinsics import chosen, refuse
from anfir.library.python.unrolled import each
from anfir.library.scipy.interpolate import bsplines, fitting
from anfir.library.scipy.interpolate.borrowed import as_roots, from_scipy
from anfir.library.scipy.interpolate.points import (
    as_points,
    clamped,
)

_OUTSIDE = ("extrapolate", "zeros", "raise", "const")  # the meanings of `ext`
_ZEROS, _RAISE, _CONSTANT = 1, 2, 3


@definition()
def _outside(ext: Any) -> int:
    given = fixed(ext, "`ext`")
    if given not in (*_OUTSIDE, 0, 1, 2, 3):
        refuse("this `ext` is not supported")
    return fixed(_OUTSIDE.index(given) if isinstance(given, str) else given, "`ext`")


@definition()
def _parts(tck: Any) -> Any:
    t, c, k = tck
    return np.asarray(t, np.float64), np.asarray(c, np.float64), int(fixed(k, "the degree"))


@definition()
def _values(t: Any, c: Any, k: int, points: Any, nu: int, ext: int) -> Any:
    if not 0 <= nu <= k or ext not in (0, 1, 2, 3):
        refuse("this order of derivative or this `ext` is not supported")
    low, high = t[k], t[-k - 1]
    is_outside = (points < low) | (points > high)
    if ext == _RAISE and np.any(is_outside):
        raise ValueError("Found x value not in the domain")
    if ext == _CONSTANT and nu == 0:  # a derivative is extrapolated
        points = clamped(points, low, high)
    values = bsplines.evaluated(t, c, k, points, nu)
    return np.asarray(chosen(is_outside, 0.0, values) if ext == _ZEROS else values)


@converter(interpolate.splev)
def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    nu, mode = fixed(der, "`der`"), fixed(ext, "`ext`")
    if isinstance(tck, interpolate.BSpline):
        if mode != 0 or tck.c.ndim > 1:
            refuse("`splev` does not take this `BSpline`")
        return tck(x, nu, True)
    (t, c, k), points = _parts(tck), as_points(x)
    if np.size(points) == 0:
        raise ValueError("Invalid input data")
    if c.ndim == 1:
        return _values(t, c, k, points, nu, mode)
    return list(each(len(tck[1]), lambda j: _values(t, c[j], k, points, nu, mode)))


@definition()
def _single(tck: Any) -> Any:
    t, c, k = _parts(tck)
    if c.ndim != 1:
        refuse("this is supported for a spline with one value at each point")
    return t, c, k


@converter(interpolate.splint)
def _splint(a: Any, b: Any, tck: Any) -> Any:
    t, c, k = _single(tck)
    return float(bsplines.integral_inside(t, c, k, a, b))


@converter(interpolate.splder)
def _splder(tck: Any, n: int = 1) -> Any:
    t, c, k = _single(tck)
    if len(c) != len(t):
        raise ValueError("there must be as many coefficients as knots")
    return bsplines.derivative(t, c, k, fixed(n, "`n`"))


@converter(interpolate.splantider)
def _splantider(tck: Any, n: int = 1) -> Any:
    return _splder(tck, -fixed(n, "`n`"))


def _zeros_by_scipy(t: Any, c: Any, most: int) -> Any:
    return interpolate.sproot((t, c, 3), most)


@converter(interpolate.sproot)
def _sproot(tck: Any, mest: int = 10) -> Any:
    t, c, k = _single(tck)
    if k != 3:
        refuse("only a cubic spline gives its roots")
    found = from_scipy(_zeros_by_scipy, 1, t, c, mest)
    return as_roots(lambda at: bsplines.evaluated(t, c, 3, at), found, t)


@definition()
def checked_points(x: Any, k: int) -> Any:
    """A copy. FITPACK has its own ways to fail, which are left to it."""
    only_for_a_derivative()
    points = np.array(x, np.float64)
    if points.ndim != 1 or not 1 <= k <= 5:
        refuse("the points must have one axis, and the degree must be from 1 to 5")
    is_valid = len(points) > k and np.all(points[1:] > points[:-1])
    refuse_if(not is_valid, "the points must increase, and be more than the degree")
    return points


@definition()
def require_no_smoothing(s: Any) -> None:
    if s is None or fixed(s, "`s`") != 0:
        refuse("a smoothing spline chooses its knots from the data, and has no derivative by them")


@definition()
def _through(x: Any, y: Any, k: int, per: Any) -> Any:
    points = checked_points(x, k)
    refuse_if(len(y) != len(points), "there must be a value for each point")
    if not fixed(per, "`per`"):
        t = fitting.not_a_knot(points, k)
        return t, fitting.through(t, k, points, y)
    if k % 2 == 0:
        refuse("a periodic spline of even degree is not supported")
    return fitting.periodic(k, points, y)


@definition()
def _fitted(x: Any, y: Any, k: int, t: Any = None, w: Any = None, per: Any = False) -> Any:
    """It interpolates, unless it is given its inner knots."""
    values, k = np.asarray(y, np.float64), fixed(k, "the degree")
    if values.ndim != 1 or (t is not None and fixed(per, "`per`")):
        refuse("this form of spline is not supported")
    if t is None:
        knots, c = _through(x, values, k, per)
    else:
        points = np.asarray(x, np.float64)
        knots = fitting.with_ends(points, np.asarray(t, np.float64), k + 1)
        checked_points(knots[k:-k], k=1)
        c = fitting.nearest(knots, k, points, values, w)
    return knots, np.concatenate((c, np.zeros(k + 1))), k


@converter(interpolate.splrep)
def _splrep(
    x: Any, y: Any, w: Any = None, *, k: int = 3, s: Any = None, t: Any = None, per: Any = 0
) -> Any:
    if t is None and (s is not None or w is not None):
        require_no_smoothing(s if w is None else None)
    return _fitted(x, y, k, t, w, per)


@converter(interpolate.splprep)
def _splprep(x: Any, *, u: Any = None, k: int = 3, s: Any = None, per: Any = 0) -> Any:
    require_no_smoothing(s)
    path, k = np.asarray(x, np.float64), fixed(k, "the degree")
    if path.ndim != 2:
        refuse("a curve needs a row for each coordinate")
    if fixed(per, "`per`"):
        refuse_if(np.any(path[:, 0] != path[:, -1]), "a periodic curve must end where it starts")
    if u is None:
        lengths = np.cumsum(np.sqrt(np.sum(np.diff(path) ** 2, axis=0)))
        along = np.concatenate((np.zeros(1), lengths / lengths[-1]))
    else:
        along = np.array(u, np.float64)
    t, c = _through(along, path.T, k, per)
    return [t, list(each(len(x), lambda j: c[:, j].copy())), k], along


@model(interpolate.UnivariateSpline)
class Curve(Model):
    CHANGING_METHODS = ("set_smoothing_factor",)
    FIELDS = {"_eval_args": "_eval_args", "ext": "ext", "arguments": ""}  # noqa: RUF012

    @classmethod
    def rebuild(cls, tck: Any, ext: int, arguments: Any) -> Any:
        if arguments is None:
            return interpolate.UnivariateSpline._from_tck(tck, ext)
        return LIBRARY_CLASSES[cls](*arguments, k=tck[2], ext=ext)

    def __call__(self, x: Any, nu: int = 0, ext: Any = None) -> Any:
        (t, c, k), mode = _parts(self._eval_args), self.ext if ext is None else _outside(ext)
        return _values(t, c, k, as_points(x), fixed(nu, "`nu`"), mode)

    def derivative(self, n: int = 1) -> Any:
        return Curve(
            _splder(self._eval_args, n), _ZEROS if self.ext == _CONSTANT else self.ext, None
        )

    def antiderivative(self, n: int = 1) -> Any:
        return Curve(_splantider(self._eval_args, n), self.ext, None)

    def integral(self, a: Any, b: Any) -> Any:
        return _splint(a, b, self._eval_args)

    def derivatives(self, x: Any) -> Any:
        t, c, k = _parts(self._eval_args)
        point = np.float64(x)
        if np.ndim(point):
            refuse("`derivatives` is supported at one point")
        if not t[k] <= point <= t[-k - 1]:
            raise TypeError("Invalid input data. t(k)<=x<=t(n-k+1) must hold.")
        return np.array(each(k + 1, lambda nu: bsplines.evaluated(t, c, k, point, nu)))

    def roots(self) -> Any:
        return _sproot(self._eval_args, 3 * (len(self._eval_args[0]) - 7))

    def get_knots(self) -> Any:
        t, _, k = self._eval_args
        return t[k : len(t) - k]

    def get_coeffs(self) -> Any:
        t, c, k = self._eval_args
        return c[: len(t) - k - 1]


@model(interpolate.InterpolatedUnivariateSpline)
class Interpolating(Curve):
    pass


@model(interpolate.LSQUnivariateSpline)
class LeastSquares(Curve):
    pass


@converter(interpolate.InterpolatedUnivariateSpline)
def _interpolating(x: Any, y: Any, *, k: int = 3, ext: Any = 0) -> Any:
    return Interpolating(_fitted(x, y, k), _outside(ext), (np.array(x), np.array(y)))


@converter(interpolate.UnivariateSpline)
def _univariate(x: Any, y: Any, *, k: int = 3, s: Any = None, ext: Any = 0) -> Any:
    require_no_smoothing(s)
    return _interpolating(x, y, k=k, ext=ext)


@converter(interpolate.LSQUnivariateSpline)
def _least_squares(x: Any, y: Any, t: Any, w: Any = None, *, k: int = 3, ext: Any = 0) -> Any:
    arguments = np.array(x), np.array(y), np.array(t), None if w is None else np.array(w)
    return LeastSquares(_fitted(x, y, k, t, w), _outside(ext), arguments)
