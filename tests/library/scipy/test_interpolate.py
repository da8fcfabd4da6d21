"""Splines and tables, made outside or from differentiated values, against SciPy's."""

import numpy as np
import pytest
from checks import gradient_agrees
from scipy import integrate, interpolate

import anfir
from tests.library.expressions import X, Y, derivatives_agree, value_agrees

pytestmark = pytest.mark.usefixtures("unverified")

HEAD = """
import numpy as np
from scipy.interpolate import *

X = np.array([0.0, 0.7, 1.5, 2.1, 3.2, 3.9, 5.0])
ROWS, GRID = np.stack([np.sin(X), X * X]), np.sin(X[:, None] * X[:6])
cubic = CubicSpline(X, ROWS, axis=1, extrapolate=False)
spline = make_interp_spline(X, ROWS, k=2, axis=1)
lines = interp1d(X, ROWS, fill_value="extrapolate")
smooth = UnivariateSpline(X, ROWS[0], s=0.1)
surface = RectBivariateSpline(X, X[:6], GRID)
grid = RegularGridInterpolator((X, X[:6]), GRID, "cubic", bounds_error=False, fill_value=0)
"""


@pytest.mark.parametrize(
    "expression",
    [
        "cubic(2 * p - 1) + cubic.antiderivative()(p, 2) + cubic.integrate(p[1], q)[0]",
        "spline(2 * p - 1) + spline.derivative()(p) + spline.integrate(-q, 12, 'periodic')[1]",
        "lines(2 * p - 1) + smooth(2 * p, ext='const') + smooth.integral(q, 9)",
        "surface.ev(p, q, dx=1) + grid((q, p))",
        "CubicSpline(x, y)(p)",
        "CubicSpline(x, np.append(y[1:], y[1]), bc_type='periodic')(2 * p)",
        "CubicSpline(x, y, bc_type=((1, q), (2, q * q))).derivative().roots(extrapolate=False)",
        "PchipInterpolator(x, y)(p) + Akima1DInterpolator(x, y, method='makima')(q)",
        "interp1d(x[::-1], y, bounds_error=False, fill_value=(q, 2))(2 * p - 1)",
        "make_interp_spline(x, y, k=2, bc_type=([(1, q)], None))(p)",
        "splev(p, splrep(x, y, k=2))",
        "splev(p / 5, splprep([x, y], s=0, k=1)[0])",
        "LSQUnivariateSpline(x, y, [2 * q], w=1 + x, k=1)(p)",
        "interpn((x, x[::-1]), np.outer(y, y * x), (p, q))",
        "RectBivariateSpline(x, x[:5], np.outer(y, p), kx=2, ky=1).ev(p, q)",
    ],
)
def test_derivatives(load, expression):
    derivatives_agree(load, HEAD, expression)


@pytest.mark.parametrize(
    "expression",
    [
        "cubic(np.ones((2, 3))), cubic(q, 5), cubic.integrate(-1, 2), spline([np.nan, 9], 2)",
        "CubicSpline(x[:3], 1j * y[:3])(q), CubicSpline(x[:2], y[:2], bc_type='natural')(p)",
        "PPoly(np.stack([y[1:], y[:-1]]), x, 'periodic').integrate(-q, 13 * q)",
        "PPoly(np.stack([y[1:], y[:-1]]), x[::-1]).integrate(3 * q, -q)",
        "interp1d(x, np.where(y > 1.5, np.inf, y))(x), interp1d(x, y.astype('f'))(q), lines(1)",
        "interp1d(x, y, 'next', bounds_error=False)([np.nan, -1, 9, x[2], q])",
        "interp1d(x, y, 'previous', fill_value='extrapolate')([-1, 9, x[2], q])",
        "interp1d([0, 1], y[:2], 'nearest')(0.5), interp1d([0, 1], y[:2], 'nearest-up')(0.5)",
        "interp1d(x, y, 'cubic')(p), make_interp_spline(x, y, 0)(x)",
        "smooth(2 * p, 1, 'zeros'), surface(q, x), surface.integral(-1, q, 3, q)",
        "interpn((x, [1.0]), y[:, None], (q, 1)), interpn((x,), y.astype('f'), p, 'nearest')",
    ],
)
def test_values_and_shapes(load, expression):
    value_agrees(load, HEAD, expression)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y: interpolate.interp1d(x, y)(5.1),
        lambda x, y: interpolate.CubicSpline(x[::-1], y),
        lambda x, y: interpolate.PchipInterpolator(x, y * np.inf),
        lambda x, y: interpolate.interpn((x,), y, [np.nan]),
    ],
)
def test_bad_data_raises_as_in_scipy(use):
    for function in (use, anfir.compile(use, backend="numpy")):
        with pytest.raises(ValueError):
            function(X, Y)


def test_a_forcing_table_in_an_ode():
    forcing = interpolate.CubicSpline(X, Y)

    def level(rate, delay):
        def slope(t, y):
            return forcing(t - delay) - rate * y

        return integrate.solve_ivp(slope, (0, 2), [1.0], rtol=1e-11, atol=1e-12).y[0, -1]

    gradient_agrees(level, 0.8, 0.1, backend="native", wrt=(0, 1))
