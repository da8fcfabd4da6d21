"""Corners in which releases of NumPy, SciPy and Python differ. The running ones are the oracle."""

import math
import operator

import numpy as np
import pytest
import scipy.special
from exact import agrees

import anfir

SHOWS_ROOT = np.array([-np.inf, -0.0, 4.0])


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.clip(),
        lambda a: np.clip(a, min=1),
        lambda a: np.clip(a, -999, 999),
        lambda a: np.unwrap(a),
        lambda a: np.linalg.norm(a[:0], np.inf),
        lambda a: np.linalg.norm(a.reshape(3, 1)[:, :0], 1),
        lambda a: a[0] == len,
    ],
)
def test_corners_of_small_ints(function, backend):
    agrees(function, backend, np.array([200, 3, 250], np.uint8), rtol=1e-14)


def powers(x, y):
    return np.power(x, y), x**y, np.power(x, 0.5), x**0.5


@pytest.mark.parametrize(
    "exponent", [0.5, np.array(0.5), np.full(1, 0.5), np.full((1, 1), 0.5), np.full(3, 0.5)]
)
def test_one_exponent_of_a_half_may_take_the_root(exponent, backend):
    for base in (SHOWS_ROOT, SHOWS_ROOT[:1], np.stack([SHOWS_ROOT] * 2)):
        if np.size(exponent) == 1 or base.size > 1:
            agrees(powers, backend, base, exponent)


def test_a_power_in_place(backend):
    def root(x, y):
        x **= y
        return x

    agrees(root, backend, SHOWS_ROOT, 0.5)


@pytest.mark.parametrize(
    ("base", "kind"), [(np.ones(2, bool), int), (np.ones(2, np.float32), np.float64)]
)
def test_a_power_whose_dtype_depends_on_the_exponent(base, kind, jit):
    power = jit(lambda x, y: x**y)
    assert power(base, kind(3)).dtype == (base ** kind(3)).dtype
    if (base ** kind(2)).dtype == (base ** kind(3)).dtype:
        assert power(base, kind(2)).dtype == (base ** kind(2)).dtype
    else:
        with pytest.raises(anfir.CompileError, match="dtype of this power"):
            power(base, kind(2))


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (operator.pow, (0.0, -1.0)),
        (operator.pow, (0j, -1)),
        (operator.truediv, (1j, 0j)),
        (operator.mod, (1, 0)),
        (math.log, (0.0,)),
        (math.acos, (3.0,)),
        (math.sin, (math.inf,)),
    ],
)
def test_messages_are_worded_as_by_this_python(function, args, jit):
    def message(*args):
        try:
            return function(*args)
        except (ArithmeticError, ValueError) as error:
            return str(error)

    assert jit(message)(*args) == message(*args).partition(", got")[0]


BY_SCIPY = """erfcx erfinv erfcinv ndtri log_ndtr loggamma dawsn exp1 expi gammainc gammaincc entr
    rel_entr kl_div jv yv iv kv ive j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e beta""".split()


@pytest.mark.parametrize("name", BY_SCIPY)
def test_the_c_entry_of_a_special_function_agrees_with_its_ufunc(name):
    ufunc = getattr(scipy.special, name)
    compiled = anfir.compile(lambda *args: ufunc(*args))
    points = [-math.inf, -2.0, -0.3, 0.0, 1e-300, 0.4, 1.0, 2.5, 800.0, math.inf, math.nan]
    for args in np.stack(np.meshgrid(*[points] * ufunc.nin), -1).reshape(-1, ufunc.nin).tolist():
        np.testing.assert_equal(compiled(*args), ufunc(*args), str(args))
