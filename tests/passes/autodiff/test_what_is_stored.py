"""A gradient stores little, and what it reads again has not changed meanwhile."""

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal, same_as_cpython

import anfir
from anfir import ir, ops
from anfir.ir.types import Numeric, is_inexact
from anfir.ops.attributes import TAPE

N = 90  # too many elements for registers


def taped(fn, *args):
    """The floats and arrays of which the gradient stores one for each trip."""
    appends = calls_of(ops.rows_append, last_stage(anfir.grad(fn), *args))
    values = (x for node in appends if TAPE.is_on(node) for x in ops.RowAppend(node).values)
    return [x.type for x in values if isinstance(x.type, Numeric) and is_inexact(x.type)]


def history(k):
    u = np.ones(len(k))
    for i in range(1, len(k)):
        u[i] = np.sin(u[:i] @ k[:i])
    return u.sum()


def history_by_elements(k):
    u = np.ones(len(k))
    for i in range(1, len(k)):
        total = 0.0
        for j in range(i):
            total += k[i - j] * u[j]
        u[i] = np.sin(total)
    return u.sum()


def table(x):
    cells = np.ones((len(x), len(x)))
    for i in range(1, len(x)):
        for j in range(1, len(x)):
            cells[i, j] = np.sin(cells[i - 1, j] * x[i]) + 0.3 * cells[i, j - 1] * x[j]
    return cells[-1].sum()


def sum_of_array_terms(x):
    total, scaled = 0.0, x * x
    for i in range(len(x)):
        part = np.exp(-scaled * x[i])
        part[0] *= x[i]
        total += np.sum(part * part) / np.sum(part)
    return total


def least(x):
    total = 0.0
    for a in x:
        total += min(np.sin(a - 2 * b) for b in x)
    return total


def best_so_far(x):
    best, worst = x[0] * x[1], -0.5
    for i in range(len(x)):
        term = np.exp(x[i]) * x[i - 1]
        if term > best:
            best = term
        if term < worst:
            worst = term
    return best * worst


@pytest.mark.parametrize(
    "fn", [history, history_by_elements, table, sum_of_array_terms, least, best_so_far]
)
def test_these_loops_store_nothing(fn, backend):
    x = 0.2 * normal(12 if backend == "numpy" else N)
    gradient_agrees(fn, x, backend=backend)
    assert not taped(fn, x)


def rereads_its_element(k):
    u = k * 2
    for i in range(1, len(k)):
        u[i] = np.sin(u[: i + 1] @ k[: i + 1])
    return u.sum()


def reads_ahead(k):
    u = k * 2
    for i in range(1, len(k) - 1):
        u[i] = np.sin(u[i + 1] * u[i - 1])
    return u.sum()


def wraps_around(k):
    u = k * 2
    for i in range(len(k)):
        u[i] = np.sin(u[i - 1] * k[i])
    return u.sum()


def sweeps_twice(k):
    u = k * 2
    for _ in range(len(k) // 30):
        for i in range(1, len(k)):
            u[i] = np.sin(u[i - 1] * k[i]) + 0.5
    return u.sum()


def overwrites_afterwards(k):
    u = k * 2
    for i in range(1, len(k)):
        u[i] = np.sin(u[:i] @ k[:i])
    total = u.sum()
    u[:5] = 0
    return total + u[3:].sum()


def overwrites_what_was_stopped(k):
    u, total = k * 2, 0.0
    u[:] = np.arange(len(k))
    fixed = anfir.stop_gradient(u)
    for i in range(len(k)):
        total += fixed[i] * np.sin(k[i])
    u[:] = 0
    return total + u[0]


def writes_what_it_was_handed(k):
    u = k.copy()
    for _ in range(len(k) // 20):
        new = np.sin(u) * u[::-1]
        u[1:] = new[:-1]
        u = new + u
    return u.sum()


def writes_after_handing_on(k):
    u = k.copy()
    for i in range(len(k) // 20):
        new = np.cos(u)
        old, u = u, new if i % 2 else u
        new[2:] *= u[:-2] * old[1:-1]
    return u.sum()


@pytest.mark.parametrize(
    "fn",
    [
        rereads_its_element,
        reads_ahead,
        wraps_around,
        sweeps_twice,
        overwrites_afterwards,
        overwrites_what_was_stopped,
        writes_what_it_was_handed,
        writes_after_handing_on,
    ],
)
def test_what_is_overwritten_is_not_read_again(fn):
    gradient_agrees(fn, 0.3 * normal(N), backend="native")


def diffusion(u):
    for _ in range(len(u)):
        new = u.copy()
        new[1:-1, 1:-1] += 0.1 * np.sin(
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
        u = new
    return np.sum(u**2)


def lopsided(u):
    out = np.zeros_like(u)
    out[3:] = 3 * u[3:] - u[2:-1] + 0.5 * u[:-3] - u[1:-2] ** 2
    return np.sum(np.sin(out))


def test_a_time_loop_stores_one_array_a_step(backend):
    gradient_agrees(diffusion, normal(12, 13), backend=backend)
    assert len(taped(diffusion, normal(12, 13))) == 1


@pytest.mark.parametrize("shape", [(N,), (3,), (100, 100)])
def test_a_stencil_is_reversed_at_its_edges_too(shape, backend):
    same_as_cpython(lopsided, normal(*shape), backend=backend, rtol=1e-12)
    gradient_agrees(lopsided, normal(*shape), backend=backend)


def expand(a, row, columns):
    if len(columns) == 1:
        return a[row, columns[0]]
    total = 0.0
    for k, j in enumerate(columns):
        total += (-1) ** k * a[row, j] * expand(a, row + 1, columns[:k] + columns[k + 1 :])
    return total


def determinants(stack):
    total = 0.0
    for a in stack:
        total += expand(a, 0, list(range(len(a))))
    return total


def test_recursion_allocates_no_tape_for_each_call(jit):
    stack, slope = normal(5, 4, 4), anfir.grad(determinants)
    cofactors = np.linalg.det(stack)[:, None, None] * np.linalg.inv(stack).mT
    np.testing.assert_allclose(jit(slope)(stack), cofactors, rtol=1e-9)
    np.testing.assert_allclose(anfir.jvp(jit(slope), (stack,), (stack,))[1], 3 * cofactors, 1e-9)
    callees = {x.callee for x in ir.statements(last_stage(slope, stack)) if x.callee}
    made = (x for callee in callees for x in calls_of(ops.rows_new, callee))
    assert callees
    assert not any(map(TAPE.is_on, made))


def recurrent(w, v, xs):
    h = np.zeros(len(w))
    for x in xs:
        h = np.tanh(w @ h + x @ v) * np.cos(h @ w)
    return np.sum(h**2)


@pytest.mark.parametrize("steps", [0, 1, 9])
def test_a_weight_gradient_is_one_product(steps, backend):
    args = normal(40, 40) / 6, normal(30, 40) / 6, normal(steps, 30)
    gradient_agrees(recurrent, *args, backend=backend, wrt=(0, 1, 2))
    if steps > 1:
        backward = calls_of(ops.loop, last_stage(anfir.grad(recurrent), *args))[-1]
        assert all(x.numeric.shape != (40, 40) for x in ops.Loop(backward).carried)
