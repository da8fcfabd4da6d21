"""`a.shape = ...` compiles where only local variables refer to the array."""

import numpy as np
import pytest
from behaviour import behaves_alike
from checks import gradient_agrees, normal, same_as_cpython

import anfir

pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")


def test_a_new_array_and_a_new_view(backend):
    def fn(x):
        out = np.empty((2, 3))
        same = out
        row = out[0]
        for i in range(2):
            out[i] = x[3 * i : 3 * i + 3] ** 2
        out.shape = 6
        row[0] = x[5]
        part = x[::2]
        part.shape = -1, 1
        part.shape = 1, 3
        for _ in range(2):
            y = np.sin(x)
            y.shape = (3, 2)
            x = y.T.ravel()
        return same @ x + out[4] + part[0, 2] * same.ndim

    same_as_cpython(fn, normal(6), backend=backend)
    gradient_agrees(fn, normal(6), backend=backend)


class Grid:
    pass


def needs_a_copy(x):
    turned = x.T
    turned.shape = 6
    return turned


def has_another_size(x):
    y = x + 1
    y.shape = 4
    return y


def is_no_array(x):
    grid = Grid()
    grid.shape = x.shape
    return grid


@pytest.mark.parametrize("fn", [needs_a_copy, has_another_size, is_no_array])
def test_errors_and_other_objects(fn, backend):
    behaves_alike(fn, backend, lambda: [normal(2, 3)])


def of_the_caller(x):
    y = np.asarray(x)
    y.shape = 6
    return x.ndim


def in_a_list(x):
    y = x + 1
    held = [y]
    y.shape = 6
    return held[0].ndim


def in_a_closure(x):
    y = x + 1
    rank = lambda: y.ndim
    y.shape = 6
    return rank()


def in_a_branch(x):
    y = x + 1
    if x[0, 0] > 0:
        y.shape = 6
    return y.ndim


def in_a_field(x):
    grid = Grid()
    grid.cells = x + 1
    grid.cells.shape = 6
    return grid.cells.ndim


@pytest.mark.parametrize("fn", [of_the_caller, in_a_list, in_a_closure, in_a_branch, in_a_field])
def test_an_array_that_is_shared_is_refused(fn):
    with pytest.raises(anfir.CompileError, match=r"\.shape"):
        anfir.compile(fn, backend="numpy")(np.ones((2, 3)))


def test_unpacked_rows_and_index_arrays_are_not_shared(backend):
    def f(x):
        rows, columns = np.mgrid[0:2, 0:3]
        picked = x[rows]
        rows.shape = 6
        columns.shape = 6
        return picked, x[rows, columns]

    same_as_cpython(f, np.arange(6.0).reshape(2, 3), backend=backend)
