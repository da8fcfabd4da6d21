"""Operands and arguments that NumPy rejects raise the same error."""

import math

import numpy as np
from exact import agrees


def test_matmul_operator_on_scalars_is_a_type_error(backend):
    agrees(lambda a, b: a @ b, backend, np.float64(2), 3)


def test_round_takes_no_array(backend):
    agrees(lambda a: round(a), backend, np.array(7))


def test_argmax_takes_no_tuple_of_axes(backend):
    agrees(lambda x: np.argmax(x, axis=(0, 1)), backend, np.eye(3))


def test_trunc_takes_no_float32(backend):
    agrees(lambda a: math.trunc(a), backend, np.float32(2.5))


def test_a_bool_is_no_extent(backend):
    agrees(lambda n: np.zeros(n), backend, True)


def test_an_array_too_big_to_address_is_a_value_error(backend):
    agrees(lambda n: np.zeros((n, n)).shape, backend, 2**40)
