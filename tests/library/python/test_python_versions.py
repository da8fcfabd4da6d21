"""Built-in functions whose behaviour depends on the running Python."""

import functools
import math

import numpy as np
import pytest
from exact import agrees

import anfir

BIG = 1e100
TERMS = [
    [BIG, 1.0, -BIG],
    [0.1] * 10,
    [0.1] * 100,
    [1, 2, True],
    [1, BIG, 1, -BIG, 0.5, True],
    [BIG, 1.0, np.float64(1), -BIG, 1.0],
    [BIG, 1.0, -BIG, np.float32(1)],
    [1e308, 1e308, 1.0, -1e308],
    [math.inf, 1.0],
    [0.1, 0.2, 0.3j, 1e20j, 0.7, 1, -1e20j, np.float64(0.1)],
    [BIG + 1j, 1.0, -BIG, np.complex128(1), 1.0],
    [BIG, 1.0, -BIG, np.ones(2)],
    [],
]


@pytest.mark.parametrize("terms", TERMS, ids=range(len(TERMS)))
def test_sum_rounds_as_this_python_does(terms, backend):
    agrees(lambda terms: sum(terms), backend, terms)


@pytest.mark.parametrize("start", [0.0, -0.0, True, np.float64(0), 0j, "", None])
def test_the_start_of_a_sum_decides_how_it_rounds(start, backend):
    agrees(lambda x, start: sum([BIG, x, -BIG], start), backend, 1.0, start)
    agrees(lambda x, start: sum((x, x), start), backend, -0.0, start)


def test_sum_of_a_generator_and_its_derivatives(jit):
    def series(x, n):
        return sum(x**3 / k for k in range(1, n))

    harmonic = series(1.0, 50)
    assert jit(series)(1.0, 50) == harmonic
    assert jit(anfir.grad(series))(0.5, 50) == pytest.approx(0.75 * harmonic, rel=1e-14)
    assert jit(anfir.grad(anfir.grad(series)))(0.5, 50) == pytest.approx(3 * harmonic, rel=1e-14)


@pytest.mark.skipif(not hasattr(functools, "Placeholder"), reason="new in Python 3.14")
def test_placeholders_are_filled_in_order(backend):
    hole = functools.Placeholder

    def digits(a, b, c):
        return 100 * a + 10 * b + c

    outside = functools.partial(digits, hole, 2)
    for use in (
        lambda x: outside(x, 3),
        lambda x: functools.partial(digits, hole, hole, x)(1, 2),
        lambda x: functools.partial(functools.partial(digits, hole, hole, x), hole, 5)(4),
        lambda x: functools.partial(digits, hole, hole, x)(1),
        lambda x: functools.partial(digits, x, hole)(1, 2),
        lambda x: functools.partial(digits, c=hole)(x, x),
    ):
        agrees(use, backend, 7)
