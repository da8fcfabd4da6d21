"""The smallest programs that need each part of the pipeline."""

import math

import numpy as np

from conformance.spec import case, scenario


@case(lambda r: (1.5, 2.0), wrt=(0, 1))
def arithmetic(x, y):
    return x * y + math.sin(x) / y - y**3


@case(lambda r: (2.0,), lambda r: (-3.0,), wrt=(0,))
def branch_on_a_value(x):
    if x > 0:
        y = x * x
    else:
        y = -5.0 * x
    return y + 1.0


@case(lambda r: (2.0,), lambda r: (1e6,), wrt=(0,))
def loop_until_converged(a):
    x = a
    while abs(x * x - a) > 1e-13 * a:
        x = 0.5 * (x + a / x)
    return x


@case(lambda r: (1.1, 13), lambda r: (0.9, 0), wrt=(0,))
def power_by_recursion(x, n):
    if n == 0:
        return 1.0
    half = power_by_recursion(x, n // 2)
    return half * half * x if n % 2 else half * half


def twice(f):
    return lambda x: f(f(x))


@case(lambda r: (0.3, 0.7), wrt=(0, 1))
def closure_over_an_argument(a, x):
    def step(v):
        return np.tanh(a * v + 1.0)

    return twice(twice(step))(x)


@case(lambda r: (r.normal(size=(4, 3)), r.normal(size=3), r.normal(size=(8, 4))), wrt=(0, 1))
def dense_layer(w, b, x):
    h = np.maximum(x @ w + b, 0.0)
    return np.mean((h - h.sum(axis=1, keepdims=True)) ** 2)


@case(lambda r: (r.normal(size=9), 0.3), lambda r: (r.normal(size=500), 0.8), wrt=(0, 1))
def fill_an_array_in_a_loop(x, alpha):
    out = np.empty_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = alpha * x[i] + (1 - alpha) * out[i - 1]
    return np.sum(out * out)


@case(lambda r: (r.normal(size=12), 0.2, 5), wrt=(0, 1))
def update_a_slice_in_place(u0, c, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1] += c * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


@case(lambda r: (r.normal(size=(3, 4)),))
def write_to_an_argument_through_a_view(a):
    row = a[1]
    before = a.sum()
    row *= 2.0
    return before, a.sum()


@case(lambda r: (3,))
def prints_in_order(n):
    for i in range(n):
        print("step", i)
    print("done")


@case(lambda r: (np.arange(3.0), -1), lambda r: (np.arange(3.0), 3), raises=True)
def index_out_of_bounds(x, i):
    return x[i]


@scenario()
def captured_values_are_never_stale(jit):
    scale, table = 2.0, np.ones(3)

    @jit
    def f(x):
        return scale * x + table

    first = f(np.arange(3.0))
    scale = 5.0
    table[0] = -1.0
    return first, f(np.arange(3.0))
