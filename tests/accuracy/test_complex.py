"""Complex arithmetic at zeros, infinities and NaN, as the running Python and NumPy do it."""

import cmath
import itertools
import math

import mpmath as mp
import numpy as np
import pytest

import anfir
from accuracy.judge import each, judge, judge_derivative

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("unverified")]

REALS = [0.0, -0.0, 1.0, -2.0, 0.5, math.inf, -math.inf, math.nan]
NUMBERS = [complex(re, im) for re in REALS for im in REALS]
OPERATORS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "**": lambda a, b: a**b,
}


@pytest.mark.parametrize("symbol", OPERATORS)
def test_python_operators(symbol, backend):
    """Python 3.14 changed how a real operand and an infinite one are treated."""
    large = [complex(1e200, 1e200), complex(1e200, math.nan)] if symbol == "*" else []
    pairs = [
        *itertools.product(NUMBERS + large, NUMBERS[::5] + large),
        *itertools.product(NUMBERS[::3], [*REALS, 0, 3, -1]),
        *itertools.product(REALS, NUMBERS[::3]),
    ]
    for pair in pairs:
        judge(OPERATORS[symbol], pair, backend=backend)


def test_a_constant_on_a_branch_cut(backend):
    judge(lambda: cmath.sqrt(-4.0 - 0j), [], backend=backend)


def test_logarithm_in_a_base(backend):
    for pair in itertools.product([0j, 1j, 2 + 0j], [0j, 1 + 0j, 1j]):
        judge(lambda z, base: cmath.log(z, base), pair, backend=backend)


def test_powers_of_arrays(backend):
    z, w = map(np.array, zip(*itertools.product(NUMBERS, repeat=2), strict=True))
    judge(OPERATORS["**"], [z, w], backend=backend)
    for exponent in (-1, 2, 3, 0.5, 2.0):
        judge(OPERATORS["**"], [np.array(NUMBERS), exponent], backend=backend)

    def constants(z):
        return z**1, z**-1, z**-1.0, z**2, z**3, z**0.5, np.power(z, 0.5), np.power(z, 2)

    judge(constants, [np.array(NUMBERS)], backend=backend)


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "cos"])
def test_functions(name, backend):
    function, reference = getattr(np, name), getattr(mp, name)
    parts = [*REALS, 1e-300, -1e-9, 0.8, 90.0, -710.0, 1e300]
    z = np.array([complex(re, im) for re in parts for im in parts])
    judge(lambda z: function(z), [z], each(reference), backend=backend)
    x, y = np.array([[1e-40, 0.6, -2, 90, 0], [1e-41, 0.9, 1e-9, 100, 3]])

    def mixed(function):
        return lambda x, y: (function(x + 1j * y) * (1 + 2j)).real

    options = {"backend": backend, "elementwise": True, "order": 2, "digits": 240}
    judge_derivative(mixed(function), [x, y], each(mixed(reference)), **options)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ((x + 0j) ** 0.5).real,
        lambda x: np.power(x + 0j, 0.5).real,
        lambda x: np.sqrt(complex(0, x)).imag,
    ],
)
def test_a_root_is_steep_at_zero(function, jit):
    assert not np.isfinite(jit(anfir.grad(function))(0.0))
