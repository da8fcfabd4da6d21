"""`np.polynomial`, `np.poly1d` and `np.roots` against NumPy's."""

import numpy as np
import pytest

import anfir
from tests.library.expressions import derivatives_agree, value_agrees

pytestmark = pytest.mark.usefixtures("unverified")

HEAD = """
import numpy as np
from numpy.polynomial import *
from numpy.polynomial.chebyshev import *
from numpy.polynomial.hermite import *
from numpy.polynomial.hermite_e import *
from numpy.polynomial.laguerre import *
from numpy.polynomial.legendre import *
from numpy.polynomial.polynomial import *

fitted, line = Chebyshev([1.0, 0.5, -2.0], [0, 5]), np.poly1d([1.0, -2.0])
"""


@pytest.mark.parametrize(
    "expression",
    [
        "chebval(p / 5, y) + legval2d(p / 5, p / 7, np.outer(y, x[:2])) + fitted(p) + line(q)",
        "chebder(y, 2, q) + legder(y, 2) + lagder(y, 2) + hermder(y, 2) / 99",
        "chebint(y, 2, [q], q / 2) + legint(y, 2) + lagint(y, 2, lbnd=q) + hermeint(y, 2, k=3)",
        "polyfit(x, y, 3, w=1 + x) + legvander2d(p / 5, p / 7, [1, 1])",
        "Legendre.fit(x, y, 3).convert(kind=Polynomial).coef",
        "(Laguerre(p) ** 2 / 9 - q).deriv()(0.4)",
        "np.poly1d(y - 0.3)(p / 5) + (Polynomial(y - 0.2) + 1)(q)",  # the highest terms are 0
        "np.roots(y).real + np.roots(y).imag",
        "cheb2poly(chebmul(y[:2], [1, q])) + polysub(poly2leg(y[:3]), q)",
        "np.roots([1, -5, q, q - 1.3]).real + np.poly(p[:2]) + hermfromroots(y[:2])",
    ],
)
def test_derivatives(load, expression):
    derivatives_agree(load, HEAD, expression)


def test_values_and_shapes(load):
    expression = """(
        polyval(q, y.astype("f")), lagval([1, 2], [1, 2, 3]), hermval(1j * p, y[:1]),
        hermeval(p, np.outer(y, p)), polygrid2d(p, x, np.outer(y, p)), fitted(q), line(p),
    )"""
    value_agrees(load, HEAD, expression)


def test_a_write_to_the_coefficients_changes_the_polynomial():
    def without_constants(c):
        series, old = np.polynomial.Polynomial(c) + 1, np.poly1d(c * 1.0)
        series.coef[0] = old.coeffs[-1] = 0.0
        return series(2.0) + old(3.0)

    compiled = anfir.compile(anfir.value_and_grad(without_constants), backend="numpy")
    value, gradient = compiled(np.array([1.0, 5.0]))
    assert (value, gradient.tolist()) == (13.0, [3.0, 2.0])


@pytest.mark.parametrize("is_old", [False, True])
def test_a_write_to_trimmed_coefficients_is_not_lost_in_silence(is_old):
    def cancelled(c):
        if is_old:
            total = np.poly1d(c) + np.poly1d([-3.0, 1.0, 1.0])
            total.coeffs[-1] = c[1]
        else:
            total = np.polynomial.Polynomial(c) + np.polynomial.Polynomial([1.0, 1.0, -3.0])
            total.coef[0] = c[1]
        return total(2.0)

    with pytest.raises(ValueError, match="read-only"):
        anfir.compile(anfir.grad(cancelled), backend="numpy")(np.array([3.0, 2.0, 3.0]))


def test_a_double_root_has_no_derivative():
    def largest(shift):
        return np.roots([1.0, 1.0, -5.0, 3.0 + shift]).real.max()  # 1, 1 and -3

    assert np.isnan(anfir.compile(anfir.grad(largest), backend="numpy")(0.0))
