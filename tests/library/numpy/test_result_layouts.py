"""The strides and flags of what reshapes, indexing and creation give."""

import itertools

import numpy as np
import pytest
from checks import normal
from exact import agrees


@pytest.mark.parametrize("dtype", [float, complex])
def test_like_another_with_a_shape_or_an_order(dtype):
    def f(a):
        other_rank, same_rank = np.ones_like(a, shape=(2, 3, 4)), np.zeros_like(a, shape=(4, 5))
        return other_rank, same_rank, np.full_like(a, 2, order="C"), np.size(a, 0)

    agrees(f, "numpy", np.ones((2, 3), dtype, "F"))


def test_ufuncs_with_two_outputs_keep_the_order():
    def f(a):
        return np.frexp(a), np.modf(a)

    for a in (normal(3, 2).T, normal(2, 3, 4).transpose(1, 2, 0), normal(3, 1, 2).T):
        agrees(f, "numpy", a)


def test_reshape_that_gives_a_view_keeps_its_memory_order(backend):
    agrees(lambda x: x.T.reshape(2, 2, 3) * 2, backend, np.arange(12.0).reshape(3, 4))


def test_fancy_indexing_keeps_the_order_of_the_other_axes(backend):
    agrees(lambda x, i: x[i], backend, np.arange(24.0).reshape(2, 3, 4).T, np.array([0, 1]))


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
def test_order_of_reshapes_with_run_time_extents(axes, backend):
    def f(x, shape):
        y = x.transpose(axes).reshape(shape)
        y[0] = -1
        return y * 2

    x = np.arange(9.0 * 10 * 12).reshape(9, 10, 12)
    a, b, c = (x.shape[axis] for axis in axes)
    for shape in [(a * b, c), (a, b * c), (c, a * b), (a, b, c), (c, b, a), (a, b, c, 1)]:
        agrees(f, backend, x, shape)


def test_a_reshaped_read_only_array_is_writeable_only_if_it_is_a_copy(backend):
    def f(x):
        x.reshape(-1)[0] = 1.0
        x.ravel()[0] = 1.0
        return x.sum()

    x = np.frombuffer(bytes(96)).reshape(3, 4)
    for given in (x, x.T, x[:, ::2], x[:, :3]):
        agrees(f, backend, given)
        agrees(lambda x: x.ravel() + x.reshape(2 - 1, -1), backend, given)


def test_order_of_fancy_indexing(backend):
    def f(x, i):
        return x[i], x[:, i], x[..., i], x[i, :, i], x[i, i, i], x[1, i], x[x[:, 0, 0] >= 0]

    x, i = np.arange(60.0).reshape(3, 4, 5), np.array([[0, 1, 2], [2, 1, 1]])
    for pair in itertools.product([x, x.T, x.transpose(1, 0, 2)], [i, i.T]):
        agrees(f, backend, *pair)


def test_dot_with_a_number_has_numpys_order(jit):
    x = np.ones((3, 4), order="F")
    assert jit(lambda x: np.dot(x, 2.0))(x).strides == np.dot(x, 2.0).strides
