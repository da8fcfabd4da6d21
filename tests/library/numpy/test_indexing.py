"""Masks, index arrays, slices and stores, where NumPy differs from the obvious."""

import numpy as np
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
