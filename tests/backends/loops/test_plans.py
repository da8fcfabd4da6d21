"""Loops in lanes and on threads: how each runs, and that it gives what a plain loop gives."""

import copy
import math

import numpy as np
import pytest
from checks import gradient_agrees, normal, run_python, same_as_cpython, write_script
from conformance.compare import assert_same
from eagerness import eager_loops

import anfir

LANES, THREADS, IN_TURN = "in vector lanes", "on threads", "in turn: "
LENGTHS = [0, 1, 11, 12, 63, 64, 65, 1000]


def how(fn, *args):
    """What `explain` says under the first `for` line."""
    paragraphs = anfir.compile(fn).explain(*args).split("\n\n")
    return next(x for x in paragraphs if ": for " in x.splitlines()[0])


def branches(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 0.5:
            out[i] = math.log(x[i]) * math.exp(-x[i])
        elif x[i] < -0.5:
            out[i] = math.sqrt(-x[i])
    return np.sum(out * x)


def newton(x):
    total = 0.0
    for value in x:
        target, root = 1 + value * value, 1.0
        while abs(root * root - target) > 1e-13 * target:
            root = 0.5 * (root + target / root)
        total += root
    return total


def tiny_arrays(x):
    total = 0.0
    for value in x:
        point = np.array([value, math.sin(value), 2.0])
        total += np.linalg.norm(np.cross(point, np.array([1.0, 0.5, 0.0])))
    return total


def least(x):
    best = 100.0
    for value in x:
        best = min(best, math.exp(value) + math.cos(value))
    return best


def scatter(x):
    bins = np.zeros(100)
    for value in x:
        bins[int(abs(value) * 10)] += math.exp(math.sin(value))
    return np.sum(bins**2)


def recurrence(x):
    total, variance = 0.0, 1.0
    for value in x:
        total += math.log(variance) + math.exp(-value * value / variance)
        variance = 0.1 + 0.2 * value * value + 0.7 * variance
    return total


def wave(x):
    table = np.zeros((len(x) + 1, 41))
    for i in range(1, len(x) + 1):
        for j in range(1, 41):
            near = math.exp(-table[i - 1, j]) + math.exp(-table[i, j - 1])
            table[i, j] = 0.01 * j * x[i - 1] + math.log(near + math.exp(-table[i - 1, j - 1]))
    return table.sum()


IN_LANES = [branches, newton, tiny_arrays, least, scatter, recurrence, wave]


@pytest.mark.parametrize("fn", IN_LANES)
def test_lanes(fn):
    assert LANES in how(fn, normal(100))
    compiled = anfir.compile(fn)
    for length in LENGTHS:
        assert_same(compiled(normal(length)), fn(normal(length)), where=f"length {length}")


@pytest.mark.parametrize("fn", IN_LANES)
def test_gradient(fn):
    gradient_agrees(fn, normal(150), backend="native")


def test_kinds_of_plan_are_named():
    assert "its recurrence runs in turn" in how(recurrence, normal(100))
    assert "lagging behind" in how(wave, normal(100))
    assert THREADS in how(newton, normal(100))


def test_serial_loop_names_its_dependence():
    def through_memory(cells):
        for i in range(1, len(cells)):
            cells[i] = math.sin(cells[i - 1])

    def through_a_variable(x):
        angle = 0.5
        for value in x:
            angle = math.sin(angle + value)
        return angle

    assert f"{IN_TURN}trips may share what is written to `cells`" in how(through_memory, normal(99))
    assert "needs the last trip's `angle`" in how(through_a_variable, normal(99))


def test_sum_keeps_its_order():
    def f(x):
        total = 0.0
        for value in x:
            total += math.sqrt(abs(value)) / (1.5 + value * value) / value
        return total

    x = normal(100_000)
    assert LANES in how(f, x)
    assert anfir.compile(f)(x) == f(x)


def shifted(out, x, offset):
    for i in range(len(x) - 20):
        out[i + offset] = math.sqrt(abs(x[i])) / (1 + x[i] * x[i]) + 1


@pytest.mark.parametrize("offset", [-3, 0, 1, 5, 20])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1]])
def test_arguments_that_overlap(offset, view):
    ours, theirs = normal(200), normal(200)
    anfir.compile(shifted)(ours[view], ours, offset)
    shifted(theirs[view], theirs, offset)
    assert_same(ours, theirs)


def logs(out, x, places):
    for i in range(len(x)):
        out[i] = 1.0
        for _ in range(len(x) // 100):
            out[i] += math.log(x[places[i]] + out[i])


@pytest.mark.parametrize("at", [0, 70, 2999])
@pytest.mark.parametrize(("bad", "error"), [(-5.0, ValueError), (3000, IndexError)])
def test_failing_trip_leaves_the_writes_of_a_plain_loop(at, bad, error):
    ours = np.zeros(3000), 1 + normal(3000) ** 2, np.arange(3000)
    ours[1 if error is ValueError else 2][at] = bad
    theirs = copy.deepcopy(ours)
    for fn, args in (anfir.compile(logs), ours), (logs, theirs):
        with pytest.raises(error):
            fn(*args)
    assert_same(ours, theirs)


def test_first_of_two_errors_is_raised():
    x, places = 1 + normal(3000) ** 2, np.arange(3000)
    places[1500], x[2900] = 3000, -5.0
    with pytest.raises(IndexError):
        anfir.compile(logs)(np.zeros(3000), x, places)


def pairs(x):
    total = 0.0
    for i in range(len(x)):
        near = 0.0
        for j in range(i):
            near += math.exp(-((x[i] - x[j]) ** 2))
        total += math.sqrt(1 + near)
    return total


def test_threads():
    assert THREADS in how(pairs, normal(400))
    same_as_cpython(pairs, normal(400), backend="native")
    gradient_agrees(pairs, normal(300), backend="native")


def test_bits_do_not_depend_on_the_number_of_threads(tmp_path):
    source = """
        from tests.backends.loops.test_plans import *
        for fn in pairs, newton, scatter:
            value, gradient = anfir.value_and_grad(fn)(normal(3000))
            print(float(value).hex(), gradient.tobytes().hex())
    """
    script = write_script(tmp_path, source)
    assert run_python(script, ANFIR_NUM_THREADS="1") == run_python(script, ANFIR_NUM_THREADS="3")


def test_independent_trips_need_no_tape():
    tape = "the gradient stores, each time this runs"
    assert tape not in anfir.grad(tiny_arrays).explain(normal(100))
    assert tape in anfir.grad(recurrence).explain(normal(100))


def test_trips_that_read_what_is_overwritten_later_are_not_replayed():
    def f(x):
        work, total = x * 2, 0.0
        for i in range(len(x)):
            total += math.sin(work[i]) * work[i]
        work[:] = x * x
        return total + work.sum()

    gradient_agrees(f, normal(100), backend="native")


def test_trips_that_write_the_arrays_of_a_list(backend):
    def f(x):
        bodies, total = [x[i : i + 3] * 1.0 for i in range(len(x) - 3)], 0.0
        for i in range(len(bodies)):
            bodies[i][0] = bodies[i][0] * bodies[i - 1][1]
        for body in bodies:
            total += math.sin(body[0]) * body[2]
        for body in bodies:
            body[2] = 1.0
        return total

    gradient_agrees(f, normal(40), backend=backend)


def rows(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        weights = np.exp(a[i] - a[i].max())
        out[i] = np.cumsum(weights) / weights.sum() + a[i - 1]
    return np.sum(out * a)


def test_trips_of_array_work_run_on_threads():
    a = normal(300, 500)
    assert THREADS in how(rows, a)
    same_as_cpython(rows, a, backend="native")
    gradient_agrees(rows, a, backend="native")


@pytest.mark.parametrize("length", LENGTHS)
def test_appends_under_a_test(length):
    def f(x):
        above, below = [], []
        for value in x:
            if value > 0.2:
                above.append(value)
            if value > -0.2:
                continue
            below.append((value, 1))
        return above, below

    same_as_cpython(f, normal(length), backend="native")


def fractions(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = math.exp(x[i] * (i / int(x[0] ** 2 * 10 + 3 * len(x))))
    return out.sum()


def table_lookups(x):
    knots, total = np.linspace(-1, 1, len(x) + 70), 0.0
    values = knots**2
    for value in x:
        total += math.exp(np.interp(value, knots, values)) * math.sin(math.cos(value) * value)
    return total


def complex_elements(x):
    z = x + 1j * x[::-1]
    rows = np.zeros((len(x), 2), complex)
    for i in range(len(x)):
        turned = np.exp(1j * z[i]) * np.sqrt(z[i] + 9)
        rows[i] = np.array([turned, z[i]]) * turned
    return np.sum(rows.real * rows.imag)


@pytest.mark.parametrize("fn", [fractions, table_lookups, complex_elements])
def test_what_must_not_keep_trips_in_turn(fn):
    assert "    runs " in how(fn, normal(100)) or THREADS in how(fn, normal(100))
    for length in (5, 100, 3000):
        same_as_cpython(fn, normal(length), backend="native")
    gradient_agrees(fn, normal(100), backend="native")


def test_quotients_of_large_ints_round_once():
    def f(a, b):
        out = np.zeros(len(a))
        for i in range(len(a)):
            out[i] = int(a[i]) / int(b[i])
        return out

    random = np.random.default_rng(0)
    a, b = random.integers(-(2**63), 2**63, (2, 20_000)) >> random.integers(0, 63, (2, 20_000))
    a[:6], b[:6] = (
        [-(2**63), 0, 2**53 + 1, 2**54 + 6, 1, 3 * 2**60],
        [-1, -(2**60), 1, 4, -(2**63), 3],
    )
    b[b == 0] = 3
    assert anfir.compile(f)(a, b).tobytes() == f(a, b).tobytes()


def test_read_under_a_mask_comes_before_the_write():
    """Going backward, each side of the branch reads a cell's cotangent and then clears it."""

    def f(a):
        table = a + 0.0
        for i in range(1, len(a)):
            for j in range(a.shape[1] - 2, 0, -1):
                table[i, j] = min(1.5, min(table[1][j], 0.75))
        return np.sum(table)

    with eager_loops(prefers_outer=True):
        gradient_agrees(f, normal(2, 17), backend="native")
