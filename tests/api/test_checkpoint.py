"""`checkpoint` changes no derivative."""

import numpy as np
import pytest
from checks import normal

import anfir
from tests.api.vector_functions import X, close

pytestmark = pytest.mark.usefixtures("users_path")


def swapping(previous, u, c, steps):
    for _ in range(steps):
        previous[1:-1] = 2 * u[1:-1] - previous[1:-1] + c * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u = u, previous
    return previous, u


def rebinding(previous, u, c, steps):
    for _ in range(steps):
        previous, u = u, 2 * u - previous + c * np.sin(np.roll(u, 1) - u)
    return previous, u


@pytest.mark.parametrize("block", [swapping, rebinding])
def test_checkpoint_changes_no_derivative(block, jit):
    def simulation(advance):
        def loss(u0, c):
            previous, u, total = u0.copy(), u0.copy(), 0.0
            for k in range(3):
                previous, u = advance(previous, u, c, 1 + k)
                total += np.sum(u * u) + previous[2]
            return total

        return jit(loss)

    plain, saving, args = simulation(block), simulation(anfir.checkpoint(block)), (normal(6), 0.3)
    for got, want in zip(*(anfir.grad(f, (0, 1))(*args) for f in (saving, plain)), strict=True):
        close(got, want)
    close(anfir.hessian(saving, 1)(*args), anfir.grad(anfir.grad(plain, 1), 1)(*args))


def test_checkpoint_calls_python_once_beside_custom_rules_and_shards(jit, capsys):
    def loud_sine(x):
        print("sine")
        return np.sin(x)

    sine = anfir.custom_vjp(lambda x: anfir.callback(loud_sine, x, like=x))
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * np.cos(x),))

    def f(x):
        return np.sum(sine(x) * anfir.shard(np.sin, parts=2)(x))

    close(anfir.grad(jit(lambda x: anfir.checkpoint(f)(x) + f(x)))(X), 2 * np.sin(2 * X))
    assert capsys.readouterr().out == "sine\n" * 2


def test_checkpoints_nest_by_recursion(jit):
    def halves(x, n):
        if n == 1:
            return np.sin(x) + 0.1
        return anfir.checkpoint(halves)(anfir.checkpoint(halves)(x, n // 2), n - n // 2)

    def plain(x):
        for _ in range(11):
            x = np.sin(x) + 0.1
        return x

    close(anfir.grad(jit(halves))(0.4, 11), anfir.grad(plain)(0.4))


def test_checkpoint_that_fills_a_list_still_gives_the_gradient(jit):
    def f(x):
        found = []
        for k in range(3):
            anfir.checkpoint(lambda v: found.append(v * v))(x * k)
        return sum(found)

    close(anfir.grad(jit(f))(2.0), 20.0)
    assert "stores its values" in anfir.grad(f).explain(2.0)


def test_checkpoint_that_captures_variables_of_a_loop(backend):
    def total(a):
        t = 0.0
        for k in range(1, 4):
            v, s = a * a * k, a[0] * k
            t += anfir.checkpoint(lambda: np.sum(v * v) * s)()
        return t

    def plain(a):
        return sum(np.sum((a * a * k) ** 2) * a[0] * k for k in range(1, 4))

    for a in np.array([1.0, 2.0]), np.linspace(1, 2, 100):
        got, expected = (anfir.compile(anfir.grad(f), backend=backend)(a) for f in (total, plain))
        np.testing.assert_allclose(got, expected)


def test_checkpoint_of_a_nested_function_may_assign_outer_variables(jit):
    def simulation(wrap):
        def loss(u, c, n):
            total = 0.0

            def advance():
                nonlocal u, total
                for _ in range(n):
                    u = np.sin(u) + c
                    total += u[0]

            for _ in range(n):
                wrap(advance)()
            return total + np.sum(u)

        return jit(anfir.grad(loss, (0, 1)))

    saving, args = simulation(anfir.checkpoint), (normal(100), 0.3, 3)
    for got, want in zip(saving(*args), simulation(lambda f: f)(*args), strict=True):
        close(got, want)
    assert "stores its values" not in saving.explain(*args)
