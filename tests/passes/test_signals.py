"""`except`, `finally` and `with` act on what a signal handler raises."""

import contextlib
import itertools
import math
import signal

import numpy as np
import pytest
from checks import calls_of, last_stage

import anfir
from anfir import ops

LONG = 10**12


@contextlib.contextmanager
def alarm(error):
    def expire(*_):
        raise error

    old = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        yield
        assert signal.getsignal(signal.SIGVTALRM) is expire
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)


def scalars(n):
    x = 0.0
    for _ in range(n):
        x = math.cos(x)
    return x


def recursion(n):
    return n if n < 2 else recursion(min(n, 90) - 1) + recursion(min(n, 90) - 2)


def streamed(n):
    return sum(math.cos(k) for k in itertools.takewhile(lambda k: k < n, itertools.count()))


def in_numpy(n):
    x = np.sin(np.arange(50_000.0))
    for _ in range(n):
        x = np.sin(9 * np.sort(x))
    return x[0]


def in_python(n):
    return sum(len(f"{k * 0.1:.3f}") for k in range(n))


def in_a_gradient(n):
    return anfir.grad(lambda x: x * scalars(n))(1.0)


@pytest.mark.parametrize("work", [scalars, recursion, streamed, in_numpy, in_python, in_a_gradient])
def test_finally_runs(work, jit):
    def probe(w, n):
        old, w[0] = w[0], 99.0
        try:
            return work(n)
        finally:
            w[0] = old

    compiled, w = jit(probe), np.ones(2)
    assert compiled(w, 3) == pytest.approx(work(3))
    with alarm(TimeoutError("late")), pytest.raises(TimeoutError, match="late"):
        compiled(w, LONG)
    assert w[0] == 1.0
    assert compiled(w, 3) == pytest.approx(work(3))


def stopped_early(x, counts, n):
    trips, total = 0, 0.0
    try:
        while trips < n:
            trips += 1
            total += x * scalars(300)
            counts[0] += 1
    except KeyboardInterrupt:
        counts[1] = trips
    return total


def test_ctrl_c_is_caught_and_the_gradient_is_that_of_the_work_done(jit):
    compiled, counts = jit(anfir.value_and_grad(stopped_early)), np.zeros(2, int)
    compiled(2.0, counts.copy(), 1)
    with alarm(KeyboardInterrupt):
        value, slope = compiled(2.0, counts, LONG)
    assert counts[0] > 0 and counts[1] - counts[0] in (0, 1)
    assert (value, slope) == pytest.approx(np.array([2, 1]) * counts[0] * scalars(300))


class Quiet:
    def __init__(self):
        self.left = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.left += 1
        return isinstance(error, TimeoutError)


def test_an_inner_try_leaves_the_outer_one_listening(jit):
    def fn(w, first, second):
        try:
            try:
                w[0] = scalars(first)
            finally:
                w[1] = 1.0
            return scalars(second)
        except TimeoutError:
            return -1.0

    compiled, w = jit(fn), np.zeros(2)
    assert compiled(w, 1, 2) == scalars(2)
    with alarm(TimeoutError):
        assert compiled(w, 1, LONG) == -1.0


def test_with_blocks_see_the_exception_and_later_loops_can_be_stopped(jit):
    def fn(quiet, first, second):
        with quiet:
            try:
                scalars(first)
            except ValueError:
                return -1.0
        return scalars(second)

    compiled, quiet = jit(fn), Quiet()
    compiled(Quiet(), 1, 1)
    with alarm(TimeoutError):
        assert compiled(quiet, LONG, 2) == scalars(2)
    assert quiet.left == 1
    with alarm(KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        compiled(quiet, 2, LONG)
    assert quiet.left == 2


def test_only_loops_inside_such_a_try_ask_for_signals():
    def outside(w, n):
        try:
            w[n] = 1.0
        finally:
            w[0] = 0.0
        try:
            return scalars(n)
        except ValueError:
            return 0.0

    def inside(w, n):
        try:
            return scalars(n)
        finally:
            w[0] = 0.0

    for fn, count in (outside, 0), (inside, 1):
        (loop,) = calls_of(ops.loop, last_stage(fn, np.ones(2), 1))
        assert len(calls_of(ops.has_signal, ops.Loop(loop).body)) == count
