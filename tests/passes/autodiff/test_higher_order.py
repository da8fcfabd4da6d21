"""Gradients of gradients. Each order is held against differences of the order below."""

import math

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython
from numpy.testing import assert_allclose

import anfir

pytestmark = pytest.mark.usefixtures("users_path")


def swapped_buffers(x, c, n):
    def damp(v, k):
        return v if k == 0 else np.tanh(damp(v * c, k - 1)) + 0.1 * v

    old, new = x.copy(), np.zeros_like(x)
    step = 0
    while step < n and old.sum() < 1e6:
        old[1:] += c * old[:-1]
        new[1:-1] = np.sin(old[2:]) * old[:-2] - new[1:-1]
        new[0] = damp(old[-1], 3)
        old, new = new, old
        step += 1
    return np.sum(old * old) + new[2]


def branches(x):
    total = 0.0
    for v in x:
        if v > 1.0:
            continue
        total = total * np.cos(v) + v**3 if v > 0 else total + np.exp(v) * x[0]
        if total > 50.0:
            break
    return total * total


def recursion(x):
    if len(x) == 1:
        return np.sin(x[0])
    half = len(x) // 2
    return recursion(x[:half]) * np.cos(recursion(x[half:])) + x[0] ** 2


def growing_list(x):
    terms = [x[0]]
    for i in range(1, len(x)):
        terms.append(np.tanh(terms[-1] * x[i]) + terms[i // 2])
    return terms[-1] * terms[-2]


def list_of_arrays(x):
    states = [x]
    while len(states) < 4:
        states.append(np.sin(states[-1]) * states[0])
    return np.sum(states[-1] * states[1])


READ, WRITTEN = np.array([3, 0, 3, 7, -1]), np.array([1, 4, 1, 2, 4])


def fancy_indices(x):
    y = x * x
    y[WRITTEN] = np.sin(x[READ]) * y[READ]
    return np.sum(y * y * x)


def masks(x):
    y = x.copy()
    y[x < 0] = np.exp(x[x < 0])
    return np.sum(y[y > 0.5] ** 3)


def matrices(x):
    w = x.reshape(3, 4)
    h = np.tanh(w @ w.T)
    return np.sum((h - h.mean(axis=0)) ** 2 * w[:, :1]) + x.max() ** 3


def rebound_cell(x):
    total = 1.0

    def absorb(v):
        nonlocal total
        total = np.sin(total * v) + v

    for v in x:
        absorb(v)
    return total**2


def along(fn, v):
    return lambda x, *rest: np.sum(anfir.grad(fn)(x, *rest) * v)


def differences(fn, x, v, *rest, step=1e-6):
    return (fn(x + step * v, *rest) - fn(x - step * v, *rest)) / (2 * step)


def test_hessian_vector_product_through_views_swaps_and_a_recursive_closure(jit, backend):
    x, v = normal(20), normal(20, seed=1)
    same_as_cpython(swapped_buffers, x, 0.3, 4, backend=backend)
    gradient_agrees(swapped_buffers, x, 0.3, 4, backend=backend, wrt=(0, 1))
    gradient = jit(anfir.grad(swapped_buffers))
    product = jit(anfir.grad(along(swapped_buffers, v)))
    for n in (4, 1, 0):
        assert_allclose(product(x, 0.3, n), differences(gradient, x, v, 0.3, n), 1e-6, 1e-6)


@pytest.mark.parametrize(
    "fn",
    [
        branches,
        recursion,
        growing_list,
        list_of_arrays,
        fancy_indices,
        masks,
        matrices,
        rebound_cell,
    ],
)
def test_three_orders(fn, jit):
    x, lower = normal(12), fn
    for order in (1, 2, 3):
        v = normal(12, seed=order)
        gradient = jit(anfir.grad(fn))
        got = gradient(x) @ v
        assert got == pytest.approx(differences(lower, x, v), rel=1e-6, abs=1e-7), order
        assert abs(got) > 1e-4
        fn, lower = along(fn, v), lambda x, gradient=gradient, v=v: gradient(x) @ v


def power_by_recursion(x, n):
    return 1.0 if n == 0 else x * power_by_recursion(x, n - 1)


def power_by_loop(x, n):
    result = 1.0
    for _ in range(n):
        result *= x
    return result


@pytest.mark.parametrize("fn", [power_by_recursion, power_by_loop])
def test_exact_derivatives_of_a_power(fn, jit):
    for order in (1, 2, 3):
        fn = jit(anfir.grad(fn))
        assert fn(1.5, 6) == math.perm(6, order) * 1.5 ** (6 - order)
        assert fn(1.5, order - 1) == 0.0


def test_mixed_partials(jit):
    def f(x, y):
        return x**3 * math.sin(y)

    want = pytest.approx(3 * 2.0**2 * math.cos(0.5))
    assert jit(anfir.grad(anfir.grad(f, 0), 1))(2.0, 0.5) == want
    assert jit(anfir.grad(anfir.grad(f, 1), 0))(2.0, 0.5) == want


def test_inner_and_outer_perturbations_are_kept_apart(jit):
    def outer(x):
        return x * anfir.grad(lambda y: x + y)(1.0)

    def captures(x):
        return x * anfir.grad(lambda y: x * y * y)(x)

    assert jit(anfir.grad(outer))(3.0) == 1.0
    assert jit(anfir.grad(captures))(3.0) == 54.0


def test_gradient_through_gradient_descent(jit):
    def descend(rate, w, steps):
        for _ in range(steps):
            w = w - rate * anfir.grad(lambda w: w * w)(w)
        return w

    assert jit(anfir.value_and_grad(descend))(0.25, 8.0, 3) == (1.0, -12.0)


def test_has_aux(jit):
    def f(x):
        return x**3, (x + 1, "note")

    assert jit(anfir.grad(f, has_aux=True))(2.0) == (12.0, (3.0, "note"))
    assert jit(anfir.value_and_grad(f, has_aux=True))(2.0) == ((8.0, (3.0, "note")), 12.0)
