"""Views that show one element in several places: sliding windows and broadcasts."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython
from conformance.compare import assert_same
from numpy.lib.stride_tricks import sliding_window_view

import anfir


def convolved(image, kernel):
    padded = np.zeros((image.shape[0] + 2, image.shape[1] + 2))
    padded[1:-1, 1:-1] = image
    return np.tanh(np.einsum("ijkl,kl->ij", sliding_window_view(padded, (3, 3)), kernel)).sum()


def follows_writes(x, kernel):
    x = x * 1.0
    windows, total = sliding_window_view(x, 2, axis=0), 0.0
    for i in range(len(x)):
        x[i] = np.sin(x[i]) + windows[0, :, 1]
        total += (windows * windows * kernel[0, :2]).sum()
    return total


def stretched_and_written(x, kernel):
    row = x[0] * kernel[0, 0]
    view = np.broadcast_to(row, x.shape)
    before = (view * x).sum()
    row[1] = row[0] * row[1]
    return before + np.sin(view * x).sum()


def smoothed_in_place(x, kernel):
    x = x * 1.0
    x[1:-1] = sliding_window_view(x, 3, axis=0).mean(-1) * kernel[1, 1]
    x[:, 2:] += sliding_window_view(x, 3, axis=1)[..., 0]
    return np.sin(x).sum()


FUNCTIONS = [convolved, follows_writes, stretched_and_written, smoothed_in_place]


@pytest.mark.parametrize("shape", [(4, 3), (13, 21)])
@pytest.mark.parametrize("fn", FUNCTIONS)
def test_values_and_gradients(fn, shape, backend):
    args = normal(*shape), normal(3, 3, seed=1)
    same_as_cpython(fn, *args, backend=backend, rtol=1e-11)
    gradient_agrees(fn, *args, backend=backend, wrt=(0, 1))


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_second_derivatives_and_vmap(fn, jit):
    x, kernel, direction = normal(4, 3), normal(3, 3, seed=1), normal(4, 3, seed=2)
    gradient = jit(anfir.grad(fn))
    slope = (gradient(x + 1e-6 * direction, kernel) - gradient(x - 1e-6 * direction, kernel)) / 2e-6
    twice = jit(anfir.grad(lambda x: (anfir.grad(fn)(x, kernel) * direction).sum()))
    np.testing.assert_allclose(twice(x), slope, rtol=1e-5, atol=1e-6)
    forward = jit(lambda x: anfir.jvp(lambda x: anfir.grad(fn)(x, kernel), (x,), (direction,))[1])
    np.testing.assert_allclose(forward(x), slope, rtol=1e-5, atol=1e-6)
    mapped = jit(anfir.vmap(lambda x: fn(x, kernel)))(np.stack([x, direction]))
    np.testing.assert_allclose(mapped, [fn(x, kernel), fn(direction, kernel)])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (1, 1), (0, 0)])
def test_the_view_and_the_order_of_what_is_made_from_it(order, axes, jit):
    def fn(x, width):
        view = sliding_window_view(x, (2, width), axes)
        return view, view * 2, view.reshape(len(view), -1)

    x = normal(5, 6).copy(order)
    for got, want in zip(jit(fn)(x, 3), fn(x, 3), strict=True):
        assert_same(got, want)
        assert (got.strides, got.flags.writeable) == (want.strides, want.flags.writeable)
        assert np.shares_memory(got, x) == np.shares_memory(want, x)


@pytest.mark.parametrize("width", [-1, 4])
def test_a_window_that_does_not_fit(width, jit):
    with pytest.raises(ValueError, match="window"):
        jit(lambda x, width: sliding_window_view(x, width))(np.ones(3), width)
