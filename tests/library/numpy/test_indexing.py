"""Masks, index arrays, slices and stores, where NumPy differs from the obvious."""

import numpy as np
import pytest
from checks import same_as_cpython
from exact import agrees


def test_an_empty_mask_fits_any_axis(backend):
    agrees(lambda x, mask: x[mask], backend, np.ones(3), np.zeros(0, bool))


def test_slice_bound_beyond_int64_is_clipped(backend):
    agrees(lambda x, stop: x[:stop], backend, np.ones(3), np.uint64(2**63))


def test_assignment_through_a_mask_takes_at_most_one_dimension(backend):
    def f(x):
        x[x > 0] = np.ones((1, 2))
        return x

    agrees(f, backend, np.array([2.0, -1.0, 3.0]))


def test_int_beside_an_empty_index_array_is_checked(backend):
    agrees(lambda x, i: x[5, i], backend, np.eye(3), np.zeros(0, int))


@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 40, 2)])
def test_an_index_array_with_no_axes(shape, backend):
    def f(a, i):
        np.add.at(a, i, 2.0)
        return a[i, ...] * np.take(a, i, 0)

    same_as_cpython(
        f, np.arange(float(np.prod(shape))).reshape(shape), np.array(-2), backend=backend
    )
