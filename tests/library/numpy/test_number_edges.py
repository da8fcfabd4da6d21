"""Powers, casts and comparisons of numbers at the edges of their dtypes."""

import numpy as np
import pytest
from checks import same_as_cpython
from exact import agrees


def test_array_to_a_run_time_power_of_one_half(backend):
    agrees(lambda x, p: x**p, backend, np.array([-np.inf, 4.0]), 0.5)


def test_numpy_scalar_to_the_power_of_one_half(backend):
    agrees(lambda x: x**0.5, backend, np.float64(-np.inf))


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


def test_dtype_of_a_ufunc_decides_where_it_computes(backend):
    def f(x, small):
        return np.add(x, 1e-9, dtype=np.float32), np.multiply(small, small, dtype=np.int64)

    same_as_cpython(f, np.arange(3.0), np.array([200, 3], np.uint8), backend=backend)
