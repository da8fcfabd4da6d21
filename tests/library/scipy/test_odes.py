"""`solve_ivp` and `odeint`: SciPy's steps and results, and derivatives against differences."""

import math

import numpy as np
import pytest
from conformance.compare import assert_same
from scipy.integrate import odeint, solve_ivp

import anfir

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
TIMES = np.linspace(0.5, 4, 5)
POINT = np.array([1.1, 0.6, 2.0])
FIELDS = "t y t_events y_events nfev njev nlu status message success".split()


def dosing(t, amount, absorb, clear):
    gut, blood = amount
    return [-absorb * gut, absorb * gut - clear * blood / (1 + blood)]


def at_peak(t, amount, absorb, clear):
    return dosing(t, amount, absorb, clear)[1]


def is_cleared(t, amount, *_):
    return amount[1] - 0.4


is_cleared.terminal, is_cleared.direction = True, -1


def robertson(y, t, slow, fast):
    made, lost = slow * y[0] - 1e4 * y[1] * y[2], fast * y[1] ** 2
    return [-made, made - lost, lost]


def differences(fn, x, step=1e-4):
    return np.array([(fn(x + d) - fn(x - d)) / (2 * step) for d in step * np.eye(len(x))])


def assert_same_solution(got, want):
    assert type(got) is type(want)
    assert_same([got[name] for name in FIELDS], [want[name] for name in FIELDS], 1e-6)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_explicit_methods_take_scipys_steps(method):
    def solve(p, end):
        options = {"events": [at_peak, is_cleared], "dense_output": True, "rtol": 1e-5}
        found = solve_ivp(dosing, (0, end), [p[2], 0], method, args=(p[0], p[1]), **options)
        return found, found.sol(found.t[-1] * TIMES / 3.99), found.sol(0.1 * end)

    compiled = anfir.compile(solve)
    for end in (20.0, 0.6, -0.2):
        got, want = compiled(POINT, end), solve(POINT, end)
        assert_same_solution(got[0], want[0])
        assert_same([*got[1:], got[0].sol(end / 9)], [*want[1:], want[0].sol(end / 9)], 1e-6)


def test_output_times_failures_and_bad_arguments(jit):
    def solve(start, times):
        return solve_ivp(lambda t, y: y * y, (0, 4), [start], t_eval=times, max_step=0.5)

    compiled = jit(solve)
    for start in (-1.0, 0.6, 9.0):  # the last two blow up, one before any output
        got, want = compiled(start, TIMES), solve(start, TIMES)
        assert (got.status, got.message, type(got.y)) == (want.status, want.message, type(want.y))
        assert_same([got.t, got.y], [want.t, want.y], 1e-8)
    for start, times in [(math.nan, TIMES), (1.0, TIMES + 1), (1.0, TIMES[::-1].copy())]:
        with pytest.raises(ValueError, match=r"y0|t_eval"):
            compiled(start, times)


def at_output_times(p, method="RK45"):
    args = p[0], p[1]
    found = solve_ivp(dosing, (0, 4), [p[2], 0], method, TIMES, args=args, **TIGHT)
    return np.sum(found.y[1] ** 2)


def by_the_times(p):
    found = solve_ivp(lambda t, y: np.cos(t * y), (p[1], p[2]), [p[0]], dense_output=True, **TIGHT)
    return found.y[0, -1] * found.t[-1] + found.sol(p[0])[0]


def until_landing(p, method="DOP853"):
    def ground(t, state):
        return state[0]

    ground.terminal, ground.direction = True, -1
    slope = lambda t, state: [state[1], -9.8 - p[1] * state[1]]
    found = solve_ivp(slope, (0, 9), [p[0], p[2]], method, events=ground, **TIGHT)
    return found.t_events[0][0] * found.y[1, -1] + found.y_events[0][0][1] + found.t[-1]


def from_rest(p):
    """The solver's own steps are far too long for the response to a small push."""
    push = p[0] - POINT[0]
    return solve_ivp(
        lambda t, y: [y[1], push - 400 * y[0]], (0, 9), [0, 0], rtol=1e-10, atol=1e-16
    ).y[0, -1]


def of_a_complex_state(p):
    found = solve_ivp(lambda t, y: -1j * p[0] * y - p[1] * y[::-1], (0, 1), [1 + 0j, 0], **TIGHT)
    return np.abs(found.y[0, -1]) ** 2


def by_odeint(p):
    states = odeint(dosing, [p[2], 0], TIMES * p[1], args=(p[0], p[1]), tfirst=True, **TIGHT)
    return np.sum(states[:, 1] ** 2)


def stiff(p):
    rates = 0.04 * p[0], 3e7 * p[1]
    states = odeint(robertson, [p[2], 0, 0], [0, 1, 100, 1e4], args=rates, rtol=1e-9, atol=1e-13)
    return np.sum(states[:, 0] + 1e4 * states[:, 1])


def by_bdf(p):
    return at_output_times(p, "BDF")


def event_by_lsoda(p):
    return until_landing(p, "LSODA")


NATIVE = [at_output_times, by_the_times, until_landing, from_rest, of_a_complex_state]


@pytest.mark.parametrize("fn", [*NATIVE, by_odeint, stiff, by_bdf, event_by_lsoda])
def test_gradient(fn, fallback):
    compiled = anfir.compile(anfir.value_and_grad(fn), strict=fn in NATIVE)
    value, gradient = compiled(POINT)
    assert value == pytest.approx(fn(POINT), rel=1e-9)
    np.testing.assert_allclose(gradient, differences(fn, POINT), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("fn", [until_landing, pytest.param(stiff, marks=pytest.mark.slow)])
def test_hessian(fn, fallback):
    wanted = differences(anfir.grad(fn), POINT)
    np.testing.assert_allclose(anfir.hessian(fn)(POINT), wanted, rtol=1e-3, atol=1e-5)


def test_a_failed_integration_has_no_confident_gradient():
    slope = anfir.grad(lambda c: solve_ivp(lambda t, y: c * y * y, (0, 4), [1.0]).y[0, -1])
    assert math.isnan(slope(1.0))
    assert slope(-1.0) == pytest.approx(4 / 25, rel=2e-2)


def test_effects_happen_as_often_as_in_python():
    def fn(c):
        seen = []

        def slope(t, y):
            seen.append(t)
            return -c * y

        found = solve_ivp(slope, (0, 1), [1.0], **TIGHT)
        return found.y[0, -1], len(seen) - found.nfev

    slope, uncounted = anfir.grad(fn, has_aux=True)(1.0)
    assert (slope, uncounted) == (pytest.approx(-math.exp(-1)), 0)


def lagged(t, y, p):
    return [(2.0 if t > p[0] else 0.0) - p[1] * y[0] * (1 + t), p[2] * y[0]]


def overflowing(t, y, p):
    return [1 + y[1] - np.where(y > p[0], p[1], 0.0)[0] * y[0] / 9, -p[2] * y[1]]


def scheduled(t, y, p):
    rate = np.array([1.0, 3.0, 0.5])[np.sum(np.array([p[0], p[2] + 0.2]) < t)]
    return [rate - p[1] * y[0], y[0] * (t % (p[0] + 0.2)) - y[1]]


def emptying(t, y, p):
    """The first stops at 0, and the second has a kink."""
    return [-p[1] - y[0] if y[0] > 0 else 0.0, max(y[0] - p[0] / 4, 0.0) + p[2] * (y[0] > 0)]


def stiffly_lagged(t, y, p):
    return [lagged(t, y, p)[0], 1e6 * (p[2] * y[0] - y[1])]


@pytest.mark.parametrize(
    ("f", "method", "order"),
    [
        (lagged, "RK45", 2),
        (overflowing, "RK45", 1),
        (scheduled, "DOP853", 1),
        (emptying, "RK45", 1),
        (stiffly_lagged, "LSODA", 1),
    ],
)
@pytest.mark.usefixtures("unverified", "fallback")
def test_switch_that_moves_with_the_parameters(f, method, order):
    def loss(p):
        return np.sum(solve_ivp(f, (0, 4), [0.5, 1], method, TIMES, args=(p,), **TIGHT).y ** 2)

    gradient = anfir.grad(loss)
    np.testing.assert_allclose(gradient(POINT), differences(loss, POINT, 1e-3), 2e-4)
    if order == 2:
        found = anfir.hessian(loss)(POINT)
        np.testing.assert_allclose(found, differences(gradient, POINT, 1e-3), 1e-4)


@pytest.mark.parametrize(
    "f", [lambda t, y, p: -np.sign(y - p), lambda t, y, p: y * np.argmax(np.array([t, p]))]
)
@pytest.mark.usefixtures("unverified")
def test_no_gradient_along_a_switch_or_through_an_opaque_one(f):
    def loss(p):
        return solve_ivp(f, (0, 2), [1.0], args=(p,), max_step=0.1).y[0, -1]

    assert np.isnan(anfir.grad(loss)(0.3))
