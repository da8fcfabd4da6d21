"""Products that read a view where it lies, or compute one triangle."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython
from numpy.lib.stride_tricks import sliding_window_view


def by_windows(x, w):
    windows = sliding_window_view(x, w.shape[:2], (1, 2))[:, ::-2]
    return np.tensordot(windows, w, ((4, 5, 3), (0, 1, 2)))


def by_shifts(x, w):
    out = np.zeros((len(x), 7, 9, w.shape[-1]), x.dtype)
    for i in range(3):
        for j in range(3):
            out += x[:, i : i + 7, j : j + 9] @ w[i, j]
    return out


@pytest.mark.parametrize("convolve", [by_windows, by_shifts])
def test_convolutions(convolve):
    x, w = normal(5, 9, 11, 33), normal(3, 3, 33, 19)
    same_as_cpython(convolve, x, w, backend="native", rtol=1e-9)
    same_as_cpython(convolve, x[:0].astype("f"), w.astype("f"), backend="native")
    gradient_agrees(
        lambda x, w: np.sum(np.sin(convolve(x, w / 20))), x, w, backend="native", wrt=(0, 1)
    )


@pytest.mark.parametrize("shape", [(5, 40), (37, 300), (300, 33), (600, 70)])
def test_a_matrix_times_its_transpose(shape):
    def products(a):
        return a @ a.T, a.T @ a, a[1:] @ a[:-1].T, a[:5, :5] @ a[:5, :5], a @ a[:-1].T

    same_as_cpython(products, normal(*shape), backend="native", rtol=1e-9)
