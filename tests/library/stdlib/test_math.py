"""The `math` module and the methods of Python's numbers, against CPython."""

import itertools
import math
import random

import numpy as np
import pytest
from checks import gradient_agrees
from exact import agrees, outcome

import anfir

NAN, INF = math.nan, math.inf
FLOATS = [NAN, INF, -INF, 0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.5, 5.0, 200.0, 1e308, 5e-324, -1e-300]
INTS = [0, 1, -1, 2, 7, -12, 20, 66, 33, 2**31 + 11, 2**63 - 1, -(2**63) + 1]


def apply(function, *args):
    return function(*args)


@pytest.mark.parametrize("name", "asinh acosh atanh cbrt exp2 erf erfc gamma lgamma".split())
def test_transcendental_functions(name, backend):
    function = getattr(math, name)
    for x in FLOATS:
        agrees(apply, backend, function, x, rtol=1e-14)
    gradient = anfir.grad(lambda x: function(x))
    for x in {"acosh": [1.5], "atanh": [-0.4]}.get(name, [0.3, -1.6, 2.0]):
        gradient_agrees(lambda x: function(x), x, backend=backend)
        gradient_agrees(lambda x: gradient(x), x, backend=backend)


def test_gamma_is_exact_where_a_float_can_be(backend):
    for n in range(1, 24):
        agrees(apply, backend, math.gamma, n)


@pytest.mark.parametrize("function", [math.degrees, math.radians, math.modf, math.frexp], ids=str)
def test_exact_functions_of_a_float(function, backend):
    for x in FLOATS:
        agrees(apply, backend, function, x)


@pytest.mark.parametrize("function", [math.copysign, math.fmod, math.pow, math.isclose], ids=str)
def test_functions_of_two_floats(function, backend):
    for x, y in itertools.product(FLOATS, FLOATS):
        agrees(apply, backend, function, x, y, rtol=1e-15 if function is math.pow else 0)


def test_ldexp(backend):
    for x, n in itertools.product(FLOATS, [0, 3, -1074, 1074, 2**62, -(2**62), 1.0]):
        agrees(apply, backend, math.ldexp, x, n)


def test_lengths(backend):
    def f(x, y, z):
        return math.hypot(), math.hypot(x), math.hypot(x, y, z), math.dist((x, y), [z, 1])

    for point in itertools.product([NAN, -INF, 0.0, 3.0, 1e308, 1e-310], repeat=3):
        agrees(f, backend, *point, rtol=1e-15)
    gradient_agrees(lambda *p: sum(f(*p)[2:]), 0.0, 2.0, -1.5, backend=backend, wrt=(0, 1, 2))


def test_derivatives_of_exact_functions(backend):
    def f(x, y):
        pieces = math.modf(x)[0] + math.frexp(y)[0] + math.ldexp(x, 3) + math.degrees(y)
        sums = math.fsum([x, -x, 1e16, y * y, -1e16]) + math.prod((x, y), start=x)
        return pieces + sums + math.pow(y, x) + math.fmod(x, y) + math.copysign(x, y)

    gradient_agrees(f, -2.3, 0.7, backend=backend, wrt=(0, 1))


def test_fsum_is_exact(backend):
    rng = np.random.default_rng(0)
    hard = [[1e16, 1.0, 1e-16], [2.0**53, 1.0, -1e-30], [], [-0.0], [1e308, 1e308], [INF, 1.0]]
    hard += [[INF, -INF], [NAN, INF, -INF], [NAN, 1.0], [1e308, INF, 1e308]]
    wide = [rng.integers(-3, 4, 12) * 2.0 ** rng.integers(-60, 60, 12) for _ in range(200)]
    for terms in (*hard, *wide):
        agrees(apply, backend, math.fsum, np.array(terms))


def agrees_unless_too_large(function, backend, *args):
    wanted = outcome(function, args)[0]
    if isinstance(wanted, int) and not -(2**63) <= wanted < 2**63:
        with pytest.raises(OverflowError):
            anfir.compile(apply, backend=backend)(function, *args)
    else:
        agrees(apply, backend, function, *args)


def test_functions_of_ints(backend):
    for n in (*INTS, 3037000499**2 - 1, 3037000499**2):
        agrees(apply, backend, math.isqrt, n)
        agrees(lambda n: (n.bit_length(), (n / 2).is_integer()), backend, n)
    for n in (-1, 0, 20, 21, 2.0, np.int8(4)):
        agrees_unless_too_large(math.factorial, backend, n)
        agrees_unless_too_large(math.perm, backend, n)
    for pair in itertools.product(INTS, INTS):
        agrees(apply, backend, math.gcd, *pair)
        if abs(math.lcm(*pair)) < 2**63:
            agrees(apply, backend, math.lcm, *pair)
    for pair in [(66, 33), (67, 33), (5, 7), (-1, 0), (5, -1), (2**40, 1), (9, 9)]:
        agrees_unless_too_large(math.comb, backend, *pair)
        agrees_unless_too_large(math.perm, backend, *pair)
    agrees(lambda x: (x / math.factorial(25), math.gcd(), math.lcm(4, 6, 10)), backend, 1.0)


def test_modular_power(backend):
    for triple in itertools.product(INTS, [0, 5, -1, -3, 1000], INTS):
        agrees(apply, backend, pow, *triple)
    agrees(apply, backend, pow, 2.0, 3, 5)


def test_round_to_digits(backend):
    rng = random.Random(0)
    halves = [rng.randrange(-9999, 9999) / 1000 for _ in range(100)]
    for x, digits in itertools.product([*FLOATS, 1.7e308, *halves], [0, 2, 17, 30, -1, -308]):
        agrees(apply, backend, round, x, digits)
    for n, digits in itertools.product([15, 25, -35, 2**62], [1, -1, -18, -19, -30]):
        agrees(apply, backend, round, n, digits)
    for x in (np.float64(2.675), np.float32(2.675), np.int8(25), np.array(2.5)):
        agrees(apply, backend, round, x, 2)
