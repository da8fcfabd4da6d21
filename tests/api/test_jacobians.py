"""jvp, vjp, Jacobians and Hessians, alone and nested."""

import dataclasses
import functools
import math

import numpy as np
import pytest
from checks import normal

import anfir
from anfir.api.jvp_vjp import applier
from anfir.calling.transforms import Jvp
from tests.api.vector_functions import (
    VECTOR_FUNCTIONS,
    Model,
    Point,
    W,
    X,
    close,
    dense,
    differences,
)

pytestmark = pytest.mark.usefixtures("users_path")


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_products_and_jacobian(f, jit):
    want, t = differences(f, X), normal(3)
    g = normal(len(want), seed=1)
    out, tangent = anfir.jvp(jit(f), (X,), (t,))
    close(out, f(X))
    close(tangent, want @ t)
    out, pullback = anfir.vjp(jit(f), X)
    close(out, f(X))
    for _ in range(2):
        close(pullback(g)[0], g @ want)
    close(anfir.jacobian(jit(f))(X), want)


@pytest.mark.parametrize("f", VECTOR_FUNCTIONS)
def test_hessian(f, jit):
    def total(x):
        return np.sum(f(x) ** 2)

    close(anfir.hessian(jit(total))(X), differences(anfir.grad(jit(total)), X))


def test_jacobian_takes_either_mode_by_size(jit):
    def f(x, n):
        return np.sin(np.arange(n)[:, None] * x).sum(1)

    jacobian = anfir.jacobian(jit(f))
    for inputs, outputs in [(40, 70), (70, 40), (12, 0)]:
        x, k = normal(inputs), np.arange(outputs)[:, None]
        close(jacobian(x, outputs), k * np.cos(k * x))


def test_jacobian_has_the_structure_of_the_result_then_of_the_arguments(jit):
    def f(p, s, n):
        return {"a": p["w"] * s, "b": (p["w"].sum() * p["c"], n)}, "aux"

    w = normal(2, 2)
    got, aux = anfir.jacobian(jit(f), (0, 1), has_aux=True)({"w": w, "c": 3.0, "k": 1}, 2.0, 5)
    assert (aux, got["b"][1], got["a"][0]["k"]) == ("aux", None, None)
    close(got["a"][0]["w"], 2 * np.eye(4).reshape(2, 2, 2, 2))
    close(got["a"][1], w)
    close(got["b"][0][0]["w"], np.full((2, 2), 3.0))
    close(got["b"][0][0]["c"], w.sum())


def test_products_of_structures(jit):
    def f(m):
        return [m.weights * m.at.x, {"y": m.at.y**m.steps}]

    model = Model(X, Point(2.0, np.float32(3)), 2)
    _, tangent = anfir.jvp(jit(f), [model], [Model(np.ones(3), Point(1, 1.0), None)])
    close(tangent[0], 2 + X)
    assert tangent[1] == {"y": 6} and type(tangent[1]["y"]) is np.float32
    (gradient,) = anfir.vjp(jit(f), model)[1]([np.ones(3), {"y": 1.0}])
    assert (gradient.steps, gradient.at) == (None, Point(pytest.approx(X.sum()), 6))


@pytest.mark.parametrize(
    ("tangents", "error"),
    [((np.ones(4),), ValueError), ((1.0,), ValueError), ((X, X), TypeError), (X, TypeError)],
)
def test_tangents_must_fit(tangents, error):
    with pytest.raises(error):
        anfir.jvp(dense, (X,), tangents)


def test_cotangents_must_fit():
    _, pullback = anfir.vjp(lambda x: (x, x), X)
    with pytest.raises(ValueError, match="shape"):
        pullback((X, X[:2]))
    with pytest.raises(TypeError, match="tuple of 2"):
        pullback(X)


def test_numpy_functions_can_be_transformed_directly():
    assert anfir.jvp(np.sin, (0.0,), (2.0,)) == (0.0, 2.0)
    assert anfir.grad(math.exp)(0.0) == 1.0
    close(anfir.vmap(np.dot)(W, W), (W * W).sum(1))


def test_new_closures_over_one_code_are_compiled_once():
    def scaled(c):
        return lambda x: c * x

    assert [anfir.jvp(scaled(c), (1.0,), (1.0,))[1] for c in (2.0, 3.0)] == [2.0, 3.0]
    assert applier(scaled(0.0), Jvp(False)).compilations == 1


def noisy(x, rng, log, counter):
    print("ran")
    log.append(1)
    counter[0] += 1
    x *= 2.0
    return x * x * rng.normal(size=len(x)) * counter[0]


@pytest.mark.parametrize("how", ["vjp", "inner vjp", "jacobian", "checkpoint"])
def test_effects_happen_once(how, jit, capsys):
    rng, log, counter, x = np.random.default_rng(0), [], np.zeros(1), X.copy()
    want = 8 * X * np.random.default_rng(0).normal(size=3)

    def f(x):
        return noisy(x, rng, log, counter)

    def twice(x):
        pullback = anfir.vjp(f, x)[1]
        return (pullback(np.ones(3))[0] + pullback(np.ones(3))[0]) / 2

    if how == "vjp":
        pullback = anfir.vjp(jit(f), x)[1]
        got = (pullback(np.ones(3))[0] + pullback(np.ones(3))[0]) / 2
    elif how == "inner vjp":
        got = jit(twice)(x)
    elif how == "jacobian":
        got = anfir.jacobian(jit(f))(x).sum(0)
    else:
        got = anfir.grad(jit(lambda x: anfir.checkpoint(f)(x).sum()))(x)
    close(got, want)
    close(x, 2 * X)
    assert (capsys.readouterr().out, log, counter[0]) == ("ran\n", [1], 1)


def test_pullback_is_for_the_inputs_as_they_were(jit):
    c, x = X.copy(), X.copy()

    def f(x):
        return c * x * x

    def inner(x):
        pullback = anfir.vjp(f, x)[1]
        x[:] = c[:] = 0
        return pullback(np.ones(3))[0]

    pullback = anfir.vjp(jit(f), x)[1]
    close(jit(inner)(x), 2 * X * X)
    close(pullback(np.ones(3))[0], 2 * X * X)


def test_a_pullback_from_python_can_be_mapped_and_compiled(jit):
    _, pullback = anfir.vjp(lambda m: dense(m.weights), Model(X, Point(1.0, 2), 3))
    (rows,) = jit(anfir.vmap(pullback))(np.eye(4))
    close(rows.weights, differences(dense, X))
    close(jit(lambda g: 2 * pullback(g)[0].weights)(np.ones(4)), 2 * rows.weights.sum(0))
    with pytest.raises(anfir.CompileError, match=r"test_jacobians\.py"):
        anfir.grad(lambda g: pullback(g)[0].weights.sum())(np.ones(4))


def test_transformed_methods_are_bound_in_compiled_code(jit):
    @dataclasses.dataclass
    class Scaled:
        scale: float

        @functools.partial(anfir.grad, argnums=1)
        def slope(self, x, y=5.0):
            return self.scale * x * y

        @anfir.checkpoint
        def twice(self, x):
            return 2 * self.slope(x) * x

    assert jit(lambda s: s.slope(2.0, 3.0))(Scaled(7.0)) == Scaled(7.0).slope(2.0, 3.0) == 21
    assert anfir.grad(jit(lambda s: s.twice(2.0)))(Scaled(7.0)).scale == 20


def test_modes_nest_in_any_order(jit):
    def f(x):
        total = 0.0
        for k in range(3):
            total += np.exp(k * x)
        return total

    def forward(g):
        return lambda x: anfir.jvp(g, (x,), (1.0,))[1]

    def reverse(g):
        return lambda x: anfir.vjp(g, x)[1](1.0)[0]

    want = np.exp(0.5) + 8 * np.exp(1.0)
    for a, b, c in [(forward, reverse, anfir.grad), (anfir.jacobian, forward, reverse)]:
        close(jit(a(b(c(f))))(0.5), want)


def test_inner_and_outer_tangents_are_not_confused(jit):
    def f(x):
        return x * anfir.jvp(lambda y: x + y, (1.0,), (1.0,))[1]

    assert anfir.jvp(jit(f), (1.0,), (1.0,))[1] == 1.0


def epidemic(p, n):
    s, i, out, peaks = 0.99, 0.01, np.zeros(n), [0.0]
    for t in range(n):
        new = p[0] * s * i * np.exp(-p[t % len(p)])
        if new > 0.01:
            peaks.append(new * p[1])
        s, i = s - new, i + new - p[2] * i
        out[t] = i + peaks[len(peaks) // 2]
    return out


def rod(p, n):
    u, frame = np.linspace(0, 1, 100), np.eye(2)
    for t in range(n):
        u[1:-1] += p[0] * np.tanh(u[2:] - 2 * u[1:-1] + u[:-2]) + p[t % len(p)] * u[1:-1] ** 2 / 50
        frame = frame @ np.array([[1, p[1]], [-p[2], u[5]]])
    return u.reshape(10, 10).T[0] * frame[0, 1]


@pytest.mark.parametrize("fn", [epidemic, rod])
@pytest.mark.parametrize("count", [3, 19])
def test_tangents_side_by_side_are_those_of_single_runs(fn, count, jit):
    def repeated(p, n):
        return np.tile(fn(p, n), 3)

    p = np.linspace(0.9, 0.1, count)
    columns = [anfir.jvp(repeated, (p, 12), (seed, None))[1] for seed in np.eye(count)]
    np.testing.assert_allclose(
        jit(anfir.jacobian(repeated))(p, 12), np.array(columns).T, 1e-9, 1e-14
    )


def test_a_hessian_of_a_loop_keeps_its_tangents_side_by_side(jit):
    def loss(p, n):
        return np.sum(epidemic(p, n) ** 2)

    p = np.array([0.9, 0.4, 0.1])
    rows = [anfir.jvp(anfir.grad(loss), (p, 12), (seed, None))[1] for seed in np.eye(3)]
    np.testing.assert_allclose(jit(anfir.hessian(loss))(p, 12), rows, 1e-9)
