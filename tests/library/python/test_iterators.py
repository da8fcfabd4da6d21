"""Iterators that are kept, or made from what cannot be walked."""

import numpy as np
import pytest
from checks import same_as_cpython

import anfir


@pytest.mark.parametrize("flag", [True, False])
def test_an_iterator_over_a_number_fails_at_once(flag, backend):
    def fn(x, flag):
        try:
            pairs = zip(x if flag else 3, x)
        except TypeError:
            return -1.0
        x[0] = 9.0
        return 1.0

    same_as_cpython(fn, np.ones(2), flag, backend=backend)


def test_iterator_in_a_field_is_refused(jit):
    def f(x):
        holder = {"items": map(abs, x)}
        return sum(holder["items"]), sum(holder["items"])

    with pytest.raises(anfir.CompileError, match="iterator"):
        jit(f)(np.array([1.0, -2.0]))


def test_class_with_next_is_refused(jit):
    class Countdown:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            return self

        def __next__(self):
            if self.n == 0:
                raise StopIteration
            self.n -= 1
            return self.n

    def f(n):
        return list(Countdown(n))

    with pytest.raises(anfir.CompileError, match="__next__"):
        jit(f)(3)
