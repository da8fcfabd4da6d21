"""Solvers of `scipy.optimize` inside a model: SciPy's value, and the implicit derivative."""

import math
import sys

import numpy as np
import pytest
from conformance.compare import assert_same
from scipy import integrate, optimize, signal, spatial, stats
from scipy.spatial import distance

import anfir

pytestmark = pytest.mark.usefixtures("fallback")
POINT = np.array([0.4, 1.1])
TIMES = np.linspace(0, 2, 9)
NOISE = 0.05 * np.cos(7 * TIMES)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
MODELS = {}


def model(fn):
    MODELS[fn.__name__] = fn
    return fn


def kepler(angle, eccentricity, mean):
    return angle - eccentricity * math.sin(angle) - mean


def balance(x, p):
    return [x[0] ** 3 + p[0] * x[1] - 1, np.exp(x[1]) - p[1] * x[0] - 1]


def energy(x, p):
    return np.sum(np.cosh(x - p)) + p[0] * x[0] * x[1]


def decay(t, height, rate):
    return height * np.exp(-rate * t)


@model
def by_brentq(p):
    return optimize.brentq(kepler, 0, 4, args=tuple(p), xtol=1e-14) ** 2


@model
def by_other_brackets(p):
    root, report = optimize.ridder(lambda x: kepler(x, *p), 0, 4, xtol=1e-14, full_output=True)
    found = optimize.root_scalar(kepler, args=(p[0], root), bracket=[0, 4], xtol=1e-14)
    return found.root * report.root if found.converged and report.iterations > 1 else 0.0


@model
def by_newton(p):
    one = optimize.newton(kepler, 1.0, args=(p[0], p[1]), tol=1e-13)
    many = optimize.newton(
        lambda x: x**3 + p * x - one, np.ones(2), lambda x: 3 * x**2 + p, tol=1e-13
    )
    return np.sum(many**2)


@model
def by_fsolve(p):
    x, details, flag, _ = optimize.fsolve(balance, [1, 1], args=(p,), full_output=True, xtol=1e-13)
    return x @ x if flag == 1 and details["nfev"] > 0 else 0.0


@model
def by_root_and_fixed_point(p):
    found = optimize.root(balance, np.ones(2), args=p, tol=1e-13)
    rate = found.x[0]
    return optimize.fixed_point(lambda x: np.cos(x * rate), 0.5, xtol=1e-13) * found["x"][1]


@model
def by_minimize(p):
    def slope(x, p):
        return np.sinh(x - p) + p[0] * x[::-1]

    found = optimize.minimize(energy, np.zeros(2), args=(p,), jac=slope, tol=1e-12)
    return found.x[0] * found.fun


@model
def against_a_bound(p):
    bounds = [(None, None), (0, p[1] / 2)]
    found = optimize.minimize(
        lambda x: (energy(x, p), np.sinh(x - p) + p[0] * x[::-1]),
        [0, 0],
        jac=True,
        bounds=bounds,
        tol=1e-14,
    )
    return found.x @ found.x + found.fun


@model
def by_minimize_scalar(p):
    found = optimize.minimize_scalar(lambda x: np.cosh(x - p[0]) + p[1] * x, tol=1e-12)
    edge = optimize.minimize_scalar(lambda x: -x * x, bounds=(0, p[1]), options={"xatol": 1e-12})
    return found.fun + edge.x


@model
def by_least_squares(p):
    data = decay(TIMES, *p) ** 1.2 + NOISE

    def slopes(q):
        return np.column_stack([decay(TIMES, 1, q[1]), -TIMES * decay(TIMES, *q)])

    found = optimize.least_squares(
        lambda q: decay(TIMES, q[0], q[1]) - data, [1, 1], jac=slopes, loss="soft_l1", **TIGHT
    )
    return found.x[1] + found.cost + found.fun[0]


@model
def by_curve_fit(p):
    best, _ = optimize.curve_fit(decay, TIMES, p[0] / (1 + p[1] * TIMES), sigma=1 + TIMES, **TIGHT)
    return best[0] * best[1]


@model
def by_an_unweighted_fit_against_a_moving_bound(p):
    data, bounds = decay(TIMES, *p), (-9, [p[0] / 2, 9])
    return optimize.curve_fit(lambda t, a, b: a + b * t, TIMES, data, bounds=bounds, **TIGHT)[0][1]


@model
def with_a_direction_that_costs_nothing(p):
    def cost(x):
        return (x[0] - x[1] - p[0]) ** 2 + p[1] * np.cosh(x[0] - x[1])

    return optimize.minimize(cost, [0, 0], tol=1e-10).fun


def differences(fn, x, step):
    return np.array([(fn(x + d) - fn(x - d)) / (2 * step) for d in step * np.eye(len(x))])


def run_by_python(fn, *args):
    """The names of this file's functions. A call of Python has a frame with its caller's name."""
    codes = []
    sys.settrace(lambda frame, *_: codes.append(frame.f_code))
    try:
        fn(*args)
    finally:
        sys.settrace(None)
    return {code.co_name for code in codes if code.co_filename == __file__} - {fn.__name__}


@pytest.mark.parametrize("name", MODELS)
def test_value_and_gradient(name):
    fn = MODELS[name]
    compiled = anfir.value_and_grad(fn)
    value, gradient = compiled(POINT)
    assert value == pytest.approx(fn(POINT), rel=1e-7)
    np.testing.assert_allclose(gradient, differences(fn, POINT, 1e-3), rtol=1e-4, atol=1e-6)
    assert not run_by_python(compiled, POINT + 0.01)


@pytest.mark.parametrize("name", ["by_brentq", "by_fsolve", "by_minimize"])
def test_value_alone_and_hessian(name):
    fn = MODELS[name]
    assert_same(anfir.compile(fn)(POINT), fn(POINT), 1e-7)
    wanted = differences(lambda x: differences(fn, x, 3e-3), POINT, 3e-3)
    np.testing.assert_allclose(anfir.hessian(fn)(POINT), wanted, rtol=1e-3, atol=1e-5)


def test_brentq_takes_scipys_steps(jit):
    def steps(power, limit):
        seen = []

        def f(x):
            seen.append(x)
            return x**power - 0.3

        return optimize.brentq(f, 0.0, 2.0, maxiter=limit, disp=False), seen

    compiled = jit(steps, strict=True)
    for args in [(1.0, 100), (0.1, 100), (9.0, 100), (9.0, 3), (2.0, 0)]:
        assert compiled(*args) == steps(*args)


def test_brentq_raises_as_scipy_does(jit):
    compiled = jit(lambda c, n: optimize.brentq(lambda x: np.log(x) - c, 0.5, 2.0, maxiter=n))
    with pytest.raises(ValueError, match="different signs"):
        compiled(5.0, 100)
    with pytest.raises(ValueError, match="NaN"):
        compiled(math.nan, 100)
    with pytest.raises(RuntimeError, match="converge"):
        compiled(0.3, 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "fn",
    [
        lambda c: optimize.fsolve(lambda x: x**2 + c, 1.0)[0],
        lambda c: optimize.brentq(lambda x: x - c + (5 if x > 0.5 else -5), 0, 1),
        lambda c: optimize.minimize(lambda x: np.cosh(x[0] - c), [5.0], options={"maxiter": 1}).x[
            0
        ],
        lambda c: optimize.brentq(lambda x: np.sign(x - c) + 0.1 * x, -5, 5),
        lambda c: optimize.minimize_scalar(lambda x: abs(x - c) + 0.1 * x * x, bounds=(0, 3)).fun,
        lambda c: optimize.minimize_scalar(lambda x: 0.004 * abs(x - c) + (x - 0.701) ** 2).x,
        lambda c: optimize.newton(lambda x: 4 * x + 0.1 * x[::-1] - c, np.ones(2))[0],
    ],
    ids=[
        "no root",
        "a jump",
        "too few steps",
        "a moving jump",
        "a kink",
        "a slight kink",
        "coupled",
    ],
)
def test_a_failed_solve_has_no_confident_gradient(fn):
    assert math.isnan(anfir.grad(fn)(0.7))


def of_a_filter_and_distances(c):
    def f(x):
        smooth = signal.lfilter([1.0], [1.0, -0.5], TIMES * x * c)
        return np.sum(distance.pdist(smooth[:, None])) - 3

    return optimize.brentq(f, 0.0, 9.0)


def of_a_distribution(c):
    law = stats.norm(c, 2.0)
    return integrate.quad(law.pdf, 0, 1)[0] + integrate.quad(stats.norm.pdf, 0, c)[0]


@pytest.mark.parametrize("fn", [of_a_filter_and_distances, of_a_distribution])
def test_a_solved_function_may_use_what_is_compiled_only_for_derivatives(fn):
    wanted = (fn(0.7001) - fn(0.6999)) / 2e-4
    assert anfir.grad(fn)(0.7) == pytest.approx(wanted, rel=1e-6)


def test_effects_happen_as_often_as_in_python(capsys):
    def fn(c):
        calls = 0

        def f(x):
            nonlocal calls
            calls += 1
            print("at", x)
            return x * x - c

        return optimize.brentq(f, 0, 2), calls

    wanted, printed = fn(2.0), capsys.readouterr().out
    slope, calls = anfir.grad(fn, has_aux=True)(2.0)
    assert (calls, capsys.readouterr().out) == (wanted[1], printed)
    assert slope == pytest.approx(0.5 / math.sqrt(2))


def kept_from_the_iterations(c):
    last = {}

    def f(x):
        last["cube"] = x**3
        return x * x - c

    optimize.brentq(f, 0, 2)
    return last["cube"]


def from_the_covariance(c):
    return optimize.curve_fit(decay, TIMES, decay(TIMES, 1.0, c) + NOISE)[1][0, 0]


@pytest.mark.parametrize("fn", [kept_from_the_iterations, from_the_covariance])
def test_what_has_no_derivative_is_refused(fn):
    with pytest.raises(anfir.CompileError):
        anfir.grad(fn)(2.0)


def test_first_call_is_exact_when_the_function_calls_python(fallback):
    tree = spatial.KDTree(np.arange(12.0).reshape(4, 3) ** 0.5)

    def root(x):
        return optimize.brentq(lambda t: t * x + tree.query([float(int(t)), 0, 0])[0] - 3, 0.01, 30)

    assert anfir.value_and_grad(root)(0.7)[0] == root(0.7)
