"""Variables whose type depends on the path that was taken."""

import numpy as np
import pytest
from checks import same_as_cpython
from exact import agrees

import anfir


@pytest.mark.parametrize("flag", [True, False])
def test_iterators_over_a_value_of_several_types(flag, backend):
    def fn(x, flag):
        items = x if flag else (1, 2.5)
        total = 0.0
        for k, (a, b) in enumerate(zip(items, reversed(items)), 1 if flag else np.int64(2)):
            total += k * a - b
        return total, list(enumerate(items)), sum(a * b for a, b in zip(items, x))

    same_as_cpython(fn, np.arange(3.0), flag, backend=backend)


def test_a_tangent_through_a_variable_that_changes_rank(jit):
    def fn(a, b):
        for x in a:
            if x:
                return b.max()
            else:
                b = a
        return 0.0

    slope = jit(lambda a, b: anfir.jvp(fn, (a, b), (a, 2 * b)))
    assert slope(np.ones(2), np.arange(12.0).reshape(3, 2, 2)) == (11.0, 22.0)


class Metres:
    def __init__(self, size):
        self.size = size


def test_an_object_is_no_index(backend):
    def looked_up(k):
        return [1.0, 2.0][k if k < 2 else Metres(k)]

    for k in (1, 2):
        agrees(looked_up, backend, k)


def test_an_extent_of_one_survives_a_choice_of_types(backend):
    def f(a, b):
        v = np.zeros(2)
        if b[0] > 0:
            v = b
        return np.reshape(v[0], (1, 1, 1)) + a.transpose(1, 2, 0)

    for sign in (1, -1):
        agrees(f, backend, np.ones((2, 2, 2), np.float32), np.full(2, sign, np.float32))
