"""Arguments that NumPy accepts but few pass: lists, its own scalars, options by position."""

import inspect

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from checks import always_refused, gradient_agrees, needs_python, normal
from exact import agrees, outcome

import anfir
from anfir.library.abstract.registry import DEFINITIONS, RULES

SQUARE, WAVES = np.ones((3, 3)), normal(2, 3) + 1j


def positional_names(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name.lower() for p in parameters if p.kind < p.VAR_POSITIONAL]


def test_rules_take_positional_arguments_in_numpys_order():
    real = {function: rule.build for function, rule in RULES.items()}
    checked = 0
    for function, ours in [*real.items(), *DEFINITIONS.items()]:
        is_public = vars(np).get(getattr(function, "__name__", "")) is function
        if not is_public or isinstance(function, np.ufunc | type) or function is np.arange:
            continue
        try:
            theirs = positional_names(function)
        except ValueError:  # older releases have no signatures for functions written in C
            continue
        names = positional_names(ours)
        assert names[1:] == theirs[1 : len(names)], function
        checked += 1
    assert checked > 100


def test_complex_arrays_with_a_positional_order(backend):
    agrees(lambda z: (np.copy(z, "F"), np.copy(z.T), np.copy(z.T, "C")), backend, WAVES)
    agrees(lambda z: (np.reshape(z, (3, 2), "F"), z.T.reshape(2, 3, order="F")), backend, WAVES)


def test_real_array_from_a_python_complex(backend):
    agrees(lambda z: np.array(z, float), backend, 1j)


def test_complex_mean_with_inf(backend):
    def f(z):
        return np.mean(z).real, np.mean(z).imag, np.mean(z, 0, keepdims=True).imag.copy()

    agrees(f, backend, np.array([[np.inf, 1j], [1, 3]]))
    agrees(f, backend, np.array([[2, 1j], [1, 3]], np.complex64))


def test_trapezoids_with_steps_in_arrays(backend):
    def running(y, dx):
        return scipy.integrate.cumulative_trapezoid(y, dx=dx, axis=0, initial=0)

    agrees(running, backend, normal(3, 2), np.array([1.0, 2.0]), rtol=1e-14)
    y = np.float32([0.5, 0.25, 2])
    agrees(lambda y, dx: scipy.integrate.trapezoid(y, dx=dx), backend, y, np.array(0.5))
    agrees(lambda y, x: scipy.integrate.trapezoid(y, x), backend, y, np.arange(3.0))


@pytest.mark.parametrize("k", [np.uint8(0), np.uint8(1), np.uint64(0), np.int8(-1)])
def test_triangles_with_a_numpy_offset(backend, k):
    agrees(lambda a, k: (np.triu(a, k), np.triu_indices(3, k)), backend, SQUARE, k)


def test_triangle_with_a_float_offset_is_refused(backend):
    always_refused(lambda a, k: np.tril(a, k), SQUARE, 1.0, backend=backend)


def test_reductions_start_from_initial(backend):
    def products(x):
        return np.prod(x, initial=1e-200), np.prod(x, initial=0.0)

    def sums(x):
        masked = np.sum(x, initial=-0.0, where=np.array([True, False]))
        return np.sum(x, initial=-0.0), np.sum(x, initial=0.0), masked, np.sum(x, axis=())

    agrees(products, backend, np.array([1e200, 1e200]))
    agrees(sums, backend, np.array([-0.0, -0.0]))
    gradient_agrees(lambda x, s: np.prod(x, initial=s), normal(3), 2.0, backend=backend, wrt=(0, 1))


def store(x, value):
    x[0] = value


def test_storing_numbers_beyond_int64(backend):
    for n in (np.uint64(2**63 + 1), np.uint64(2**64 - 1), np.uint64(7)):
        agrees(store, backend, np.zeros(1, np.int8), n)
        agrees(lambda n: (np.array(n, np.int64), np.full(2, n, np.int64)), backend, n)
    for value in (1e19, 2e19, 3.5, -0.5, -1.0, np.nan):
        agrees(store, backend, np.zeros(1, np.uint64), value)


def spaced(start, stop, step):
    return np.arange(start, stop, step)


def test_arange_divides_as_its_bounds_do(backend):
    for step in (10**17, np.int64(10**17), -(10**17), 0, np.int64(0)):
        agrees(spaced, backend, 0, 10**18 + 1, step)
    for step in (0.0, np.float64(0)):
        agrees(spaced, backend, 0.0, 5.0, step)


def test_views_of_a_numpy_scalar_are_scalars(backend):
    def f(x):
        return np.transpose(x), np.reshape(x, ()), np.moveaxis(x, (), ()), np.reshape(x, 1)

    agrees(f, backend, np.float64(2))
    agrees(f, backend, 2.0)


def test_lists_in_place_of_arrays(backend):
    def solve(b):
        return scipy.linalg.lu_solve(([[2.0, 1.0], [0.5, 3.0]], [0, 1]), b)

    agrees(lambda i: np.choose(i, [[1, 2, 3], [4, 5, 6]]), backend, np.array([0, 1, 0]))
    agrees(solve, backend, np.ones(2), rtol=1e-14)
    agrees(lambda x: np.array_equal([[1], [1, 2]], x), backend, np.ones(2))
    needs_python(lambda rows: np.dsplit(rows, 2), [[[1, 2]]], backend=backend)
    needs_python(lambda rows: np.diag_indices_from(rows), [[1, 2], [3, 4]], backend=backend)


def test_adding_numpy_values_to_a_list_in_place_gives_an_array(backend):
    def f(values, shift):
        values += shift
        return values

    agrees(f, backend, [1.0, 2.0], np.float64(1))
    agrees(f, backend, [1.0, 2.0], np.ones(2))


def test_clip_of_bools_with_out(backend):
    x, out = np.array([True, False]), np.zeros(2, bool)
    agrees(lambda x, out: np.clip(x, False, True, out=out), backend, x, out)


@pytest.mark.parametrize("rows", [0, 2])
def test_take_checks_its_indices_only_if_there_are_rows(backend, rows):
    agrees(lambda a, i: np.take(a, i, axis=1), backend, np.zeros((rows, 3)), np.array([5]))


def test_max_of_two_with_a_default(backend):
    agrees(lambda a, b: max(a, b, default=0), backend, 1, 2)


@pytest.mark.parametrize("out", [np.zeros(4), np.zeros((2, 3), order="F"), np.zeros(4, "f")])
def test_random_numbers_into_out(backend, out):
    def f(rng, out):
        rng.random(out.shape, np.float64, out)[0] = 2
        first = out.copy()
        rng.standard_gamma(2.0, out=out)
        return first, out.copy(), rng.random()

    found, wanted = (
        outcome(each, [np.random.default_rng(0), out])[0]
        for each in (anfir.compile(f, backend=backend), f)
    )
    np.testing.assert_equal(found, wanted)
