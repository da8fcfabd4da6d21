"""Lines that need the specialiser to try harder before it refuses."""

import functools
import itertools
import math

import numpy as np
import pytest
from checks import gradient_agrees, needs_python, normal, same_as_cpython
from strictness import python_allowed

import anfir


def centred(x):
    for axis in range(x.ndim):
        shape = list(x.shape)
        shape[axis] = 1
        x = x - np.tanh(np.mean(x, axis=axis)).reshape(shape)
    return np.sum(x**2)


def smoothed(x, count):
    for _ in range(1000):
        for axis in range(count):
            x = 0.5 * (x + np.roll(x, 1, axis))
    return x


def weighted(x, weights):
    total = 0.0
    for axis, weight in enumerate(weights):
        weights[-1] += 1  # a later trip must see it
        if weight > 50:
            break
        total += weight * np.diff(x, axis=axis).max()
    return total


def test_an_axis_that_a_loop_counts(backend):
    x = normal(2, 3, 4)
    same_as_cpython(centred, x, backend=backend)
    gradient_agrees(centred, x, backend=backend)
    for weights in [1.0, 2.0, 3.0], [1.0, 99.0, 3.0]:
        same_as_cpython(weighted, x, np.array(weights), backend=backend)
    compiled = anfir.compile(smoothed, backend=backend)
    for count in 3, 0, 1:
        np.testing.assert_allclose(compiled(x, count), smoothed(x, count))


def test_an_axis_that_the_data_chooses_needs_python(backend):
    def f(x):
        for _ in range(3):
            x = x - x.sum(int(x[0, 0] > 0), keepdims=True)
        return x

    needs_python(f, normal(2, 2), backend=backend, match="must be known at compile time")


def test_none_that_a_test_rules_out(backend):
    def f(x, n):
        states, last = [None] * n, None
        for i in range(1, n):
            if last is None or not np.allclose(last, x * i):
                states[i] = last = x * i
        return sum(np.sum(state**2) for state in states if state is not None)

    same_as_cpython(f, normal(3), 4, backend=backend)
    gradient_agrees(f, normal(3), 4, backend=backend)


def test_none_that_does_occur_is_refused_past_any_handler(jit):
    def f(x):
        last = x if x[0] > 0 else None
        try:
            return np.array(last).size
        except Exception:
            return -1

    assert jit(f)(np.ones(3)) == 3
    with pytest.raises(anfir.CompileError, match=r"(?s)NoneType.*np.array\(last\)"):
        jit(f)(-np.ones(3))


def test_a_decorator_that_keeps_names(backend):
    def doubled(fn):
        @functools.wraps(fn)
        def wrapper(*args, **options):
            return 2 * fn(*args, **options)

        return wrapper

    same_as_cpython(lambda x: doubled(lambda t, k=1: t**k)(x, k=3), 0.7, backend=backend)
    needs_python(lambda: doubled(centred).__name__, backend=backend)

    def renamed():
        pass

    def rename():
        functools.wraps(smoothed)(renamed)

    with python_allowed():
        with pytest.raises(anfir.CompileError):
            anfir.compile(rename, backend=backend, strict=True)()
        assert renamed.__name__ == "renamed"
        anfir.compile(rename, backend=backend)()
    assert renamed.__name__ == "smoothed"


def spread(x, start, count):
    total = math.hypot(*x[start : start + 3]) + math.atan2(*x[-2:])
    for i in range(count):
        total += math.hypot(*x[3 * i : 3 * (i + 1)]) * max(*x[i + 1 :][:2], 0.1)
    return total


def test_a_slice_of_evident_length_is_spread(backend):
    compiled = anfir.compile(spread, backend=backend)
    for length, start, count in (12, 4, 4), (30, -5, 2), (3, 0, 1):
        assert compiled(x := normal(length), start, count) == pytest.approx(spread(x, start, count))
    gradient_agrees(spread, normal(12), 4, 3, backend=backend)
    with pytest.raises(anfir.CompileError, match="fewer than 3 items"):
        compiled(normal(12), 10, 0)


def test_slices_of_evident_length_are_clipped_as_pythons(jit):
    def f(x, i):
        return x[i : i + 3], x[2 * i - 1 : 2 * (i + 1)], x[i + 2 : i], x[: i - i + 2], x[i:][-2:]

    compiled, x = jit(f), np.arange(11.0)
    for i in range(-14, 14):
        assert all(map(np.array_equal, compiled(x, i), f(x, i)))


def test_a_tuple_of_what_short_loops_make(backend):
    def f(x, n):
        total = 0.0
        for shift in itertools.product((-1, 0, 1), repeat=3):
            total += x[tuple((c + s) % n for c, s in zip((0, 1, 1), shift))] * shift[0]
        total += math.hypot(*[v * v for v in x[0, 0]]) + sum(tuple(map(abs, x[1, 1])))
        return total + x.sum(tuple(axis for axis in range(x.ndim) if axis != 1))[0]

    same_as_cpython(f, normal(3, 3, 3), 3, backend=backend)
    gradient_agrees(f, normal(3, 3, 3), 3, backend=backend)
