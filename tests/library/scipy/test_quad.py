"""`quad` and its relatives: SciPy's value, and the derivative under the integral sign."""

import math

import numpy as np
import pytest
from checks import same_with_fallback
from scipy import integrate

import anfir
from tests.library.scipy.two_parameters import check, check_hessian, loaded

pytestmark = pytest.mark.usefixtures("fallback")


@pytest.mark.parametrize(
    "call",
    [
        "quad(lambda z: 1 / math.sqrt(p * (1 + z) ** 3 + 1 - p), 0, q)",
        "quad(lambda x, a: x**3 / np.expm1(x / a) , p, 50 * q, args=q)",
        "quad(lambda x: np.exp(-((x - p) ** 2) / q), -np.inf, np.inf, full_output=1)",
        "quad(np.sin, q, p)",
        "quad(lambda x: np.exp(x * q), p, 0.7)",
        "quad(lambda x: x if x < p else q, 0, 1, points=[p])",
        "quad(lambda x: np.exp(-x * p), 0, np.inf, weight='cos', wvar=q)",
        "quad(lambda x: np.exp(-x * p), 3 * q, 0, weight='cauchy', wvar=q * p)",
        "quad(lambda x: np.exp(-x * p), 0, q, weight='alg', wvar=(-p / 2, -0.5))",
        "quad(lambda x: np.exp(1j * x * p), 0, q, complex_func=True)",
        "quad(lambda x: integrate.quad(lambda y: np.sin(x * y * p), 0, x)[0], 0, q)",
        "dblquad(lambda y, x: np.sin(x * y * p), 0, q, 0, lambda x: x * p)",
        "nquad(lambda x, y, c: np.exp(-x * y * c), [lambda y, c: (0, y * q), [1, 2]], (p,))",
        "quad_vec(lambda x: np.exp(-x * p * np.arange(1, 4)), q, np.inf)",
        "fixed_quad(lambda x: np.exp(-x * p), 0, q, n=7)",
    ],
)
def test_derivatives(load, call):
    check(load, f"integrate.{call}[0]", may_do_more="y" not in call)


@pytest.mark.parametrize(
    "call",
    [
        "simpson(np.exp(p * lines), np.arange(60) ** q)",
        "simpson(np.exp(p * image), dx=q, axis=0)",
        "cumulative_simpson(np.exp(p * image), x=np.cumsum(other**2 * q, 0), axis=0, initial=p)",
        "romb(np.exp(p * lines[:, :17]), q)",
    ],
)
def test_rules_on_samples(load, call):
    check(load, f"integrate.{call}")


def test_a_tiny_integral_has_the_slope_of_the_coarse_sum_that_scipy_gives(load):
    check(load, "1e20 * integrate.quad(lambda x: 1e-20 / (1 + 50 * (x - p) ** 2), 0, 3 * q)[0]")


def test_gradient_of_a_triple_integral():
    def mass(p):
        limits = 0, 1, 0, lambda x: x * p, 0, lambda x, y: 2 * x - y
        return integrate.tplquad(lambda z, y, x: p, *limits)[0]

    assert anfir.grad(mass)(0.7) == pytest.approx((4 * 0.7 - 1.5 * 0.7**2) / 3)


HARD = {
    "singular ends": ("x ** (p - 1) * (1 - x) ** (q - 1), 0, 1", (0.3, 0.6), "special.beta(p, q)"),
    "a turning point": (
        "q / np.sqrt(np.cos(x) - np.cos(p)), 0, p",
        (1, 1.4),
        "2**0.5 * special.ellipk(np.sin(p / 2) ** 2) * q",
    ),
    "a slow tail": ("q * (1 + x) ** -p, 0, np.inf", (1.3, 3), "q / (p - 1)"),
    "a peak of no height": (
        "1 + p / (1 + 400 * (x - q) ** 2), 0, 1",
        (0, 0.6),
        "1 + p / 20 * (np.arctan(20 * (1 - q)) + np.arctan(20 * q))",
    ),
    "the power 0": ("q * x**p, 0, 1", (0, 0.6), "q / (p + 1)"),
    "a kink": ("max(x - p, 0) * np.exp(-q * x), 0, np.inf", (0.7, 1.2), "np.exp(-q * p) / q**2"),
    "a kink in the middle": ("abs(x - p) * q, 0, 1", (0.5, 1.2), "q * (p * p - p + 0.5)"),
    "a kink at the fold": (
        "np.exp(-abs(x - p) * q) * np.cos(x), -np.inf, np.inf",
        (0, 2),
        "2 * q / (1 + q * q) * np.cos(p)",
    ),
    "a jump that stays": ("p * x if x < 0.3 else q * q, 0, 1", (0.5, 2), "0.045 * p + 0.7 * q * q"),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_integrands(load, name):
    arguments, point, exact = HARD[name]
    model = f"integrate.quad(lambda x: {arguments})[0]"
    check(load, model, point, exact, may_do_more=False)
    if name.startswith(("a kink", "a jump", "a turning")):
        check_hessian(load, model, point, exact)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("arguments", "point", "is_known"),
    [
        ("1.0 if x < p else q, 0, 1", (0.5, 2.0), [False, True]),
        ("p / x**q, 0, 1", (1.0, 1.5), [False, False]),
    ],
    ids=["a jump that moves", "divergent"],
)
def test_unknown_slopes_are_nan(load, arguments, point, is_known):
    model = loaded(load, f"integrate.quad(lambda x: {arguments})[0]").model
    gradient = anfir.compile(anfir.grad(model), backend="numpy")(np.array(point))
    assert list(np.isfinite(gradient)) == is_known


def test_integrals_in_a_loop(jit):
    def total(rate, limits):
        return sum(integrate.quad(lambda x: math.exp(rate * x), 0, b)[0] for b in limits)

    limits = np.array([0.0, 0.4, -2.0])
    assert jit(total)(0.3, limits) == total(0.3, limits)
    np.testing.assert_allclose(jit(anfir.grad(total, 1))(0.3, limits), np.exp(0.3 * limits))


def test_effects_happen_as_often_as_in_python(capsys):
    def area(p):
        def f(x):
            print(x)
            return math.exp(p * x)

        return integrate.quad(f, 0, 1)[0]

    area(1.0)
    plain = capsys.readouterr().out
    assert anfir.grad(area)(1.0) == pytest.approx(1)
    assert capsys.readouterr().out == plain


def test_warnings_and_errors_are_scipys():
    def area(p, limit):
        return integrate.quad(lambda x: math.sin(p / x), 0, 1, limit=limit)

    with pytest.warns(integrate.IntegrationWarning):
        anfir.compile(anfir.grad(lambda p: area(p, 5)[0]), backend="numpy")(1.0)
    same_with_fallback(area, 1.0, 0, backend="numpy")
