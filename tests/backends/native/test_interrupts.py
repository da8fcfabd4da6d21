"""Ctrl-C stops native code, and the function stays usable."""

import signal
import threading
import time

import numpy as np
import pytest

import anfir


def scalar_loop(n):
    total = 0.0
    for i in range(n):
        total += np.sin(total + i)
    return total


def nested_loops(n):
    total = 0.0
    for _ in range(n):
        for j in range(min(n, 60_000)):
            total += np.sin(total + j)
    return total


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def recursion(n):
    return fibonacci(min(n, 90))


def copies(n):
    a, total = np.ones(min(n, 4_000_000)), 0.0
    for i in range(n):
        b = a.copy()
        b[i % 2] = 2.0
        total += b[i % 3]
    return total


def matrix_product(n):
    a = np.broadcast_to(np.ones((300, 1)), (300, n)).T
    b = np.broadcast_to(np.ones(300), (n, 300))
    return a.T @ b


def fused_sums(n):
    x = np.linspace(0, 1, min(n, 2_000_000))
    near = np.exp(-((x[:, None] - x) ** 2))
    return near.sum()


def trips_of_fused_sums(n):
    return anfir.vmap(lambda x: fused_sums(n) if x > 0 else 0.0)(np.ones(4))


def trips(n):
    return anfir.vmap(lambda x: scalar_loop(n if x > 0 else 1))(np.ones(100))


def parts(n):
    return anfir.shard(lambda x: x * scalar_loop(n), parts=3)(np.ones(9))


@anfir.custom_vjp
def slow_backward(x, n):
    return x


slow_backward.defvjp(lambda x, n: (x, n), lambda n, g: (g * scalar_loop(n), None))


def backward_loop(n):
    def loss(x):
        for _ in range(n % 7):
            x = slow_backward(x, n)
        return x

    return anfir.grad(loss)(1.0)


LONG = [scalar_loop, nested_loops, recursion, copies, matrix_product, trips, parts, backward_loop]
LONG += [fused_sums, trips_of_fused_sums]


@pytest.mark.parametrize("fn", LONG)
def test_ctrl_c_stops_native_work_and_other_threads_run_meanwhile(fn):
    """The signal comes from a Python thread, so it is never sent unless the GIL is released."""
    compiled = anfir.compile(fn)
    before = compiled(3)
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    start = time.thread_time()  # which a busy machine does not lengthen
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            compiled(10**10)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, old)
    assert time.thread_time() - start < 1
    np.testing.assert_array_equal(compiled(3), before)
    assert compiled.compilations == 1
