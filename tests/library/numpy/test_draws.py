"""Draws that native code makes by NumPy's C routines: the same bits, state, errors and locking."""

import copy
import sys
import threading
from fractions import Fraction

import numpy as np
import pytest

import anfir
from anfir.backends.native.operations import draws as lowering
from anfir.backends.native.runtime import draws as routines
from anfir.library.numpy import draw_slopes

SOURCES = [np.random.default_rng, np.random.RandomState]


def state(rng):
    found = rng.bit_generator.state if hasattr(rng, "bit_generator") else rng.get_state(False)
    return repr(found)


def exactly(function, rng, *args):
    try:
        results = function(rng, *args)
    except (ValueError, OverflowError) as error:
        return type(error), state(rng)
    return [(type(x), np.shape(x), np.asarray(x).tobytes()) for x in results], state(rng)


def draws_alike(function, compiled, rng, *args):
    assert exactly(compiled, copy.deepcopy(rng), *args) == exactly(function, rng, *args)


@pytest.mark.parametrize("family", routines.ROUTINES)
def test_each_routine_is_found_and_agrees_with_numpy(family):
    missing = {
        name for name in routines.ROUTINES[family] if not lowering._has_routine(family, name)
    }
    assert missing <= {"normal", "lognormal", "randn", "standard_normal"}
    assert not missing or (
        family == "RandomState" and draw_slopes.rounds_once(np.random.RandomState, "normal")
    )


def common(rng, a, b, n):
    return (
        rng.random(),
        rng.uniform(a, b),
        rng.normal(a, scale=b),
        rng.standard_normal(),
        rng.standard_normal(),
        rng.exponential(b),
        rng.lognormal(a, b),
        rng.poisson(b),
        rng.binomial(n, 0.3),
        rng.gamma(b, 2),
        rng.choice(n),
        rng.choice([-1, 1]),
        rng.normal(a, b, 3),
        rng.uniform(size=(n, 2)),
        rng.laplace(size=[2, 2]),
        rng.random(size=()),
    )


@pytest.mark.parametrize("source", SOURCES)
def test_values_errors_and_state_are_numpys(source, jit):
    compiled = jit(common)
    for a, b in [(0.5, 2.0), (-1.0, 0.0), (-1.0, -0.0), (3.0, 2.0), (0.0, np.inf), (np.nan, 1.0)]:
        draws_alike(common, compiled, source(1), a, b, 5)
    for n in (0, -1, 3000):
        draws_alike(common, compiled, source(2), 0.5, 2.0, n)


@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_integers_from_each_bit_generator(bits, jit):
    def f(rng, low, high):
        first = rng.integers(high), rng.random(), rng.integers(low, high, 3)
        return *first, rng.integers(low, high, endpoint=True), rng.integers(9, dtype=np.int8)

    compiled = jit(f)
    for low, high in [(0, 1), (-5, 7), (4, 4), (5, 4), (0, 2**32), (-(2**63), 2**63 - 1)]:
        draws_alike(f, compiled, np.random.Generator(getattr(np.random, bits)(3)), low, high)


@pytest.mark.parametrize("source", SOURCES)
def test_a_choice_by_probabilities(source, jit):
    def f(rng, p):
        path = np.array([rng.choice(3, p=p) for _ in range(40)])
        return path, rng.choice(len(p), p=p), rng.choice(p, p=p), rng.choice((4, 5), p=[0.1, 0.9])

    compiled = jit(f)
    for p in [[0.2, 0.3, 0.5], [0, 1, 0], [0.5, 0.5 + 5e-9, 0], [0.5, 0.6, 0], [-1, 1, 1], [1]]:
        draws_alike(f, compiled, source(1), np.array(p, float))


def test_arguments_whose_type_or_length_depends_on_the_data(jit):
    def f(rng, x):
        scale = 1 if x[0] > 0 else 0.5
        return rng.normal(0, scale), rng.choice([k for k in range(len(x)) if x[k] > 1])

    compiled = jit(f)
    for x in ([1.0, 2, 3], [-1.0, 2, 0], [0.0, 0, 0]):
        draws_alike(f, compiled, np.random.default_rng(0), np.array(x))


def test_the_global_functions_follow_a_new_seed_and_bit_generator(jit):
    def f(n):
        first = np.random.rand(), np.random.randn(), np.random.randint(n), np.random.randn(2, n)
        return *first, np.random.normal(1, n), np.random.random(), np.random.randn()

    def run(function):
        np.random.set_bit_generator(np.random.SFC64(5))
        first = exactly(lambda _: function(3), np.random.mtrand._rand)
        np.random.set_bit_generator(np.random.MT19937())
        np.random.seed(4)
        return first, exactly(lambda _: function(3), np.random.mtrand._rand)

    assert run(jit(f)) == run(f)


def test_a_caught_error_draws_nothing(jit):
    def f(rng, scales):
        total = 0.0
        for scale in scales:
            try:
                total += rng.normal(0, scale)
            except ValueError:
                total += rng.random()
        return (total,)

    draws_alike(f, jit(f), np.random.default_rng(0), np.array([1.0, -1.0, 0.0, np.inf, -2.0]))


def walk(rng, n):
    total = 0.0
    for _ in range(n):
        try:
            total += rng.normal(0.5, 2.0) + rng.uniform() + rng.exponential(size=2)[1]
        except ValueError:
            break
    return total


def test_a_loop_of_draws_runs_no_python():
    compiled, rng, calls = anfir.compile(walk), np.random.default_rng(0), []
    compiled(rng, 1000)
    sys.setprofile(lambda *event: calls.append(event))
    try:
        compiled(rng, 1000)
    finally:
        sys.setprofile(None)
    assert len(calls) < 100


def test_a_draw_waits_for_the_lock():
    compiled, rng, found = anfir.compile(walk), np.random.default_rng(0), []
    compiled(np.random.default_rng(0), 5)
    thread = threading.Thread(target=lambda: found.append(compiled(rng, 5)))
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.1)
        assert state(rng) == state(np.random.default_rng(0))
    thread.join()
    assert found == [walk(np.random.default_rng(0), 5)]


def test_threads_that_share_a_generator_get_each_draw_once():
    def fill(rng, out):
        for i in range(len(out)):
            out[i] = rng.random()

    compiled, rng, out = anfir.compile(fill), np.random.default_rng(0), np.zeros((4, 400_000))
    compiled(np.random.default_rng(0), out[0])
    threads = [threading.Thread(target=compiled, args=(rng, row)) for row in out[1:]]
    for thread in threads:
        thread.start()
    for part in out[0].reshape(40, -1):
        rng.random(out=part)
    for thread in threads:
        thread.join()
    wanted = np.random.default_rng(0).random(out.size)
    assert np.array_equal(np.sort(out, None), np.sort(wanted))


@pytest.mark.parametrize("transform", [anfir.jacobian, lambda f: anfir.grad(anfir.checkpoint(f))])
def test_a_second_run_does_not_draw_again(transform, jit):
    def f(x, rng):
        return x * x * rng.normal() * rng.uniform(size=2)[1]

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    assert jit(transform(f))(1.0, ours) == pytest.approx(2 * f(1.0, theirs))
    assert state(ours) == state(theirs)


# Derivatives


def located(x, rng):
    a, b = x[0], x[1]
    return (
        rng.normal(a, b),
        rng.normal(a, b, 3),
        rng.normal(x, b),
        rng.normal(x[:, None], x),
        rng.normal([a, b], 2, size=(3, 2)),
        rng.normal(a, b, ()),
        rng.uniform(a, 2 + b),
        rng.uniform(-x, high=x, size=(2, len(x))),
        rng.exponential(b),
        rng.lognormal(a, b),
        rng.lognormal(x, b),
        rng.laplace(a, x),
        rng.logistic(a, b),
        rng.gumbel(a, b, 70),
        rng.rayleigh(x),
        rng.gamma(0.5, x),
        rng.gamma([1.0, 2.5], b),
        rng.multivariate_normal(x[:2], np.array([[2.0, 0.5], [0.5, 1.0]]), 3),
        rng.choice(x),
        rng.choice(x, 2, replace=False),
        rng.permutation(x),
    )


def flat(x, rng):
    return np.concatenate([np.ravel(part) for part in located(x, rng)])


@pytest.mark.parametrize("source", SOURCES)
def test_locations_and_scales_have_slopes_and_keep_numpys_bits(source, jit):
    def f(rng, x, direction):
        return anfir.jvp(lambda x: flat(x, rng), (x,), (direction,))

    x, direction, h = np.array([0.7, 1.3, 0.4]), np.array([1.0, -2.0, 0.5]), 1e-6
    ours, theirs = source(7), source(7)
    value, slope = jit(f)(ours, x, direction)
    assert value.tobytes() == flat(x, theirs).tobytes()
    assert state(ours) == state(theirs)
    ends = [flat(x + step * direction, source(7)) for step in (h, -h)]
    np.testing.assert_allclose(slope, (ends[0] - ends[1]) / (2 * h), 1e-6, 1e-8)


def test_a_scale_that_is_tiny_or_zero_has_its_slope(jit):
    def f(scale, location):
        np.random.seed(3)
        return np.random.normal(location, scale) + np.random.exponential(scale)

    slope, rng = jit(anfir.grad(f)), np.random.RandomState(3)
    wanted = rng.normal() + rng.exponential()
    assert [slope(scale, 1e9) for scale in (1e-12, 0.0)] == [wanted] * 2


def test_second_derivatives_of_a_lognormal_draw(jit):
    def f(sigma):
        return np.random.default_rng(0).lognormal(0.5, sigma)

    noise = np.random.default_rng(0).normal()
    assert jit(anfir.grad(anfir.grad(f)))(0.7) == pytest.approx(noise**2 * f(0.7))


def test_bad_parameters_raise_under_a_gradient_before_anything_is_drawn(jit):
    def f(rng, x, y, n):
        return (rng.uniform(0, y[0]) + rng.normal(x, y, n).sum() + rng.normal(x, y).sum(),)

    def under_gradient(rng, x, y, n):
        return (anfir.value_and_grad(lambda x: f(rng, x, y, n)[0])(x)[0],)

    compiled, x = jit(under_gradient), np.zeros(2)
    for y, n in [([1, -1], 2), ([np.inf, 1], 2), ([1, 1], 3), ([1, 1], -2), ([1, np.nan], 2)]:
        ours, theirs = (np.random.default_rng(0) for _ in range(2))
        found = exactly(compiled, ours, x, np.array(y, float), n)
        wanted = exactly(f, theirs, x, np.array(y, float), n)
        assert found == wanted


def test_the_shape_of_a_gamma_draw_has_no_gradient(jit):
    with pytest.raises(anfir.CompileError, match="gradient"):
        jit(anfir.grad(lambda k, rng: rng.gamma(k, 2.0)))(1.5, np.random.default_rng(0))


def test_a_numpy_that_fuses_the_product_and_the_sum_is_followed(jit, monkeypatch):
    def f(x, rng):
        return anfir.jvp(lambda x: (rng.normal(x, x), rng.normal(x, x, 100)), (x,), (1.0,))

    monkeypatch.setattr(draw_slopes, "rounds_once", lambda kind, name: True)
    value, slope = jit(f)(0.7, np.random.default_rng(0))
    noise = np.random.default_rng(0).normal(size=101)
    assert [*np.hstack(value)] == [float(Fraction(0.7) * (1 + Fraction(z))) for z in noise]
    np.testing.assert_allclose(np.hstack(slope), 1 + noise)
