"""NumPy may read what it has just written in a 1-d assignment. Just those calls are refused."""

import itertools

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal, same_as_cpython

import anfir
from anfir import ops


def assign(x, to, to_step, start, step, count):
    x[to::to_step][:count] = x[start::step][:count]


@pytest.mark.parametrize("dtype", [float, complex])
def test_only_calls_that_would_differ_are_refused(backend, dtype):
    compiled, steps, refused = anfir.compile(assign, backend=backend), (1, 2, 3, -1, -2), 0
    for to, to_step, start, step in itertools.product(range(12), steps, repeat=2):
        found, wanted, copied = (np.arange(12).astype(dtype) for _ in range(3))
        count = min(len(found[to::to_step]), len(found[start::step]))
        assign(wanted, to, to_step, start, step, count)
        copied[to::to_step][:count] = copied[start::step][:count].copy()
        if np.array_equal(copied, wanted):
            compiled(found, to, to_step, start, step, count)
            assert np.array_equal(found, wanted)
        else:
            refused += 1
            with pytest.raises(anfir.CompileError, match="already overwritten"):
                compiled(found, to, to_step, start, step, count)
    assert refused


def test_arguments_that_overlap(backend):
    @anfir.compile(backend=backend)
    def copy(a, b):
        a[:] = b

    a = np.arange(16.0).reshape(4, 4)
    copy(a[:, 2], np.ones(4))
    with pytest.raises(anfir.CompileError, match="already overwritten"):
        copy(a[:, 2], a[1])


def test_row_to_the_column_that_mirrors_it(backend):
    def f(x):
        a = x * x
        a[:, 1] = a[1]
        return np.sum(np.sin(a))

    x = normal(3, 3)
    same_as_cpython(f, x, backend=backend, rtol=1e-14)
    gradient_agrees(f, x, backend=backend)
    same_as_cpython(lambda xs: anfir.vmap(f)(xs), normal(2, 3, 3), backend=backend, rtol=1e-14)


def test_usual_assignments_have_no_check():
    def f(a, x, y, i):
        x[1:] = x[:-1]
        x[::2] = x[1::2]
        a[i] = a[0]
        a[:, i] = y[::2]
        a[:, 0] = a[1] * 2

    assert not calls_of(ops.rereads, last_stage(f, normal(4, 4), normal(8), normal(8), 1))
