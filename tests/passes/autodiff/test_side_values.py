"""A value that does not feed the result has no part in the gradient, even when it overflows."""

import numpy as np
import pytest

import anfir

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

A, TRIPS = np.array([[1.0, 2.0], [3.0, 4.0]]), 4


def in_a_loop_test(a, n):
    p, total = a * 1e100, 0.0
    while n and p.sum() > 0:
        p, total, n = p @ p @ a, total + np.sum(a * a), n - 1
    return total


def in_a_buffer(a, n):
    p, total = a * 1e100, 0.0
    for _ in range(n):
        p[...] = p @ p @ a
        total += np.sum(a * a) * (p[0, 0] > 0)
    return total


def in_a_list(a, n):
    history, total = [a * 1e100], 0.0
    for _ in range(n):
        history.append(history[-1] @ history[-1] @ a)
        total += np.sum(a * a) * (history[-1][0, 0] > 0)
    return total


def descend(a, p, n):
    if n == 0:
        return 0.0, p
    total, p = descend(a, p @ p @ a, n - 1)
    return total + np.sum(a * a), p


def in_a_recursion(a, n):
    total, p = descend(a, a * 1e100, n)
    return total * (p[0, 0] > 0)


def in_a_checkpoint(a, n):
    return anfir.checkpoint(in_a_buffer)(a, n)


@pytest.mark.parametrize(
    "fn", [in_a_loop_test, in_a_buffer, in_a_list, in_a_recursion, in_a_checkpoint]
)
def test_a_product_that_only_decides(fn, jit):
    np.testing.assert_array_equal(jit(anfir.grad(fn))(A, TRIPS), 2 * TRIPS * A)


def test_a_product_that_is_only_reported(jit):
    def fn(a, n):
        p, total = a * 1e100, 0.0
        for _ in range(n):
            p, total = p @ p @ a, total + np.sum(a * a)
        return total, p

    gradient, p = jit(anfir.grad(fn, has_aux=True))(A, TRIPS)
    np.testing.assert_array_equal(gradient, 2 * TRIPS * A)
    assert np.isinf(p).all()
