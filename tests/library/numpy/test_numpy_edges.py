"""Corners of NumPy where the obvious implementation differs from it."""

import itertools
import math

import numpy as np
import pytest
from checks import same_as_cpython
from exact import agrees
from numpy import c_, mgrid, r_

import anfir


def test_reshape_that_gives_a_view_keeps_its_memory_order(backend):
    agrees(lambda x: x.T.reshape(2, 2, 3) * 2, backend, np.arange(12.0).reshape(3, 4))


def test_fancy_indexing_keeps_the_order_of_the_other_axes(backend):
    agrees(lambda x, i: x[i], backend, np.arange(24.0).reshape(2, 3, 4).T, np.array([0, 1]))


def test_array_to_a_run_time_power_of_one_half(backend):
    agrees(lambda x, p: x**p, backend, np.array([-np.inf, 4.0]), 0.5)


def test_numpy_scalar_to_the_power_of_one_half(backend):
    agrees(lambda x: x**0.5, backend, np.float64(-np.inf))


def test_arange_with_an_infinite_step(backend):
    agrees(lambda step: np.arange(0.0, 1.0, step), backend, math.inf)


def test_uint64_compared_with_a_negative_int(backend):
    agrees(lambda x, k: x > k, backend, np.arange(3, dtype=np.uint64), -1)


def test_where_casts_a_python_int_that_does_not_fit(backend):
    agrees(lambda x: np.where(x > 1, x, -1), backend, np.arange(4, dtype=np.uint8))


def test_storing_a_negative_numpy_float_in_an_unsigned_array(backend):
    def f(x, value):
        x[:] = value
        return x

    agrees(f, backend, np.zeros(2, np.uint8), np.float64(-2))


def test_storing_a_one_element_array_in_a_bool_element(backend):
    def f(x):
        x[0] = np.ones(1)
        return x

    agrees(f, backend, np.zeros(2, bool))


def test_empty_int_array_to_a_negative_power(backend):
    agrees(lambda x: x**-1, backend, np.zeros(0, int))


def test_an_empty_mask_fits_any_axis(backend):
    agrees(lambda x, mask: x[mask], backend, np.ones(3), np.zeros(0, bool))


def test_slice_bound_beyond_int64_is_clipped(backend):
    agrees(lambda x, stop: x[:stop], backend, np.ones(3), np.uint64(2**63))


def test_argmax_takes_no_tuple_of_axes(backend):
    agrees(lambda x: np.argmax(x, axis=(0, 1)), backend, np.eye(3))


def test_assignment_through_a_mask_takes_at_most_one_dimension(backend):
    def f(x):
        x[x > 0] = np.ones((1, 2))
        return x

    agrees(f, backend, np.array([2.0, -1.0, 3.0]))


def test_int_beside_an_empty_index_array_is_checked(backend):
    agrees(lambda x, i: x[5, i], backend, np.eye(3), np.zeros(0, int))


def test_trunc_takes_no_float32(backend):
    agrees(lambda a: math.trunc(a), backend, np.float32(2.5))


def test_a_bool_is_no_extent(backend):
    agrees(lambda n: np.zeros(n), backend, True)


def test_an_array_too_big_to_address_is_a_value_error(backend):
    agrees(lambda n: np.zeros((n, n)).shape, backend, 2**40)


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


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64"])
@pytest.mark.parametrize("key", [0, slice(None), [0], [True, False]], ids=str)
def test_storing_a_number_that_does_not_fit(key, dtype, backend):
    def f(x, key, value):
        x[key] = value

    for value in (-2, -2.5, 300.0, np.float64(-2), np.float64(300), np.int64(-200)):
        agrees(f, backend, np.zeros(2, dtype), key, value)


def test_storing_a_sequence_in_a_bool_element(backend):
    def f(x, value):
        x[0] = value

    for value in ([0], (), np.zeros(1), np.ones(2), np.ones((1, 1))):
        agrees(f, backend, np.array([True, False]), value)


def test_ints_of_any_kind_compare_exactly(backend):
    def f(u, s, k):
        return u > s, s <= u, u == s, u != k, k < u, s < 2**63, u >= 2**64 - 1, s > -(10**30)

    unsigned = np.array([0, 2**63, 2**64 - 1, 2**62 + 1], np.uint64)
    signed = np.array([-1, -(2**63), -1, 2**62])
    agrees(f, backend, unsigned, signed, -1)
    agrees(f, backend, unsigned[2], np.int8(-1), 7)


def test_float_ranges(backend):
    def f(start, stop, step):
        return np.arange(start, stop, step)

    steps = (0.1, -0.3, -math.inf, math.nan, 0.0)
    for bounds in itertools.product((-0.0, 0.7, 1e-17), (1.0, -2.0, math.inf), steps):
        agrees(f, backend, *bounds)


def test_shorthands_imported_by_name(backend):
    def f(x):
        return r_[x, 1, 0:1:3j], c_[x, x], mgrid[0:2, 0:3]

    same_as_cpython(f, np.arange(3.0), backend=backend)


def test_arange_in_a_narrow_dtype_never_wraps(jit):
    compiled = jit(lambda n: np.arange(n, dtype=np.uint8))
    np.testing.assert_array_equal(compiled(256), np.arange(256, dtype=np.uint8), strict=True)
    with pytest.raises(anfir.CompileError, match="exact range"):
        compiled(257)


def test_dtype_of_a_ufunc_decides_where_it_computes(backend):
    def f(x, small):
        return np.add(x, 1e-9, dtype=np.float32), np.multiply(small, small, dtype=np.int64)

    same_as_cpython(f, np.arange(3.0), np.array([200, 3], np.uint8), backend=backend)


def test_dot_with_a_number_has_numpys_order(jit):
    x = np.ones((3, 4), order="F")
    assert jit(lambda x: np.dot(x, 2.0))(x).strides == np.dot(x, 2.0).strides


def test_weighted_count_of_nothing_is_not_given_as_floats(jit):
    with pytest.raises(anfir.CompileError, match="gives ints"):
        jit(lambda i, w: np.bincount(i, w))(np.zeros(0, int), np.zeros(0))
