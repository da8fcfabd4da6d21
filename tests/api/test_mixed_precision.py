"""`mixed_precision`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anfir
from tests.api.vector_functions import X

pytestmark = pytest.mark.usefixtures("users_path")


def test_mixed_precision(jit):
    def f(p, x, n):
        x[0] = 1.0
        return np.sum(p["w"] * x) * n, x.dtype == np.float32

    x = X.copy()
    low = anfir.mixed_precision(jit(f), np.float32)
    (value, was_low), gradient = anfir.value_and_grad(low, has_aux=True)({"w": X}, x, 2)
    assert (was_low, type(value), gradient["w"].dtype, x[0]) == (True, np.float64, np.float64, 1)
    assert_array_equal(gradient["w"], 2 * np.float32([1, *X[1:]]))
    assert_array_equal(x[1:], X[1:])


def test_mixed_precision_refuses_to_part_arrays_that_share_written_memory(jit):
    def f(a, b):
        a += 1
        return b.sum()

    x = np.zeros(2)
    assert anfir.mixed_precision(jit(f), np.float64)(x, x) == 2
    with pytest.raises(anfir.CompileError, match="share memory"):
        anfir.mixed_precision(jit(f), np.float32)(x, x)
