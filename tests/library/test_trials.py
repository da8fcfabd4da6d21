"""Calls on made-up data have no effect, and their failures do not become raises."""

import functools
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.signal
from checks import gradient_agrees, needs_python, normal
from exact import agrees

import anfir


def recording(seen):
    original = scipy.signal.lfilter

    @functools.wraps(original)
    def recorded(b, a, x):
        seen.append(x.copy())
        return original(b, a, x)

    return recorded


@pytest.mark.usefixtures("fallback")
def test_a_wrapper_of_scipy_sees_only_the_real_data(jit):
    seen = []
    recorded, x = recording(seen), np.arange(3.0)
    found = jit(lambda x: recorded([1.0], [1.0, -0.5], x))(x)
    np.testing.assert_equal((found, seen), (scipy.signal.lfilter([1.0], [1.0, -0.5], x), [x]))


@pytest.mark.usefixtures("fallback")
def test_so_does_one_that_is_patched_into_scipy(jit):
    seen = []
    with mock.patch.object(scipy.signal, "lfilter", recording(seen)):
        jit(lambda x: scipy.signal.lfilter([1.0], [1.0, -0.5], x))(np.arange(3.0))
    np.testing.assert_equal(seen, [np.arange(3.0)])


@pytest.mark.usefixtures("fallback")
def test_a_cached_function_of_scipy_is_not_tried(jit):
    cached = functools.cache(scipy.signal.get_window)
    with pytest.raises(anfir.CompileError):
        jit(lambda n: cached("hann", n), strict=True)(4)
    assert cached.cache_info().misses == 0
    assert jit(lambda n: cached("hann", n))(4).tolist() == cached("hann", 4).tolist()
    assert cached.cache_info()[:2] == (1, 1)


@pytest.mark.usefixtures("fallback")
def test_a_class_that_scipy_would_call_is_not_tried(jit):
    made = []

    class Window:
        def __init__(self, frequencies):
            made.append(frequencies)

    def resampled(x):
        return scipy.signal.resample(x, 4, window=Window)

    with pytest.raises(anfir.CompileError):
        jit(resampled, strict=True)(np.ones(8))
    assert not made
    for function in (resampled, jit(resampled)):
        with pytest.raises(TypeError):
            function(np.ones(8))
    assert len(made) == 2


@pytest.mark.usefixtures("fallback")
def test_compiling_does_not_advance_the_global_stream(jit):
    def sketch(a):
        return scipy.linalg.clarkson_woodruff_transform(a, 2)

    def run(function):
        np.random.seed(0)
        np.random.normal()  # leaves a second normal number waiting
        return function(np.ones((4, 3))), np.random.normal(), np.random.rand()

    np.testing.assert_equal(run(jit(sketch)), run(sketch))


@pytest.mark.usefixtures("fallback")
def test_a_trial_prints_and_warns_of_nothing(jit, capsys):
    def shown(y, rng):
        return scipy.integrate.romb(y, show=True), rng.random_integers(3)

    def run(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(np.arange(5.0), np.random.RandomState(0))
        return result, capsys.readouterr(), len(caught)

    assert run(jit(shown)) == run(shown)


@pytest.mark.usefixtures("fallback")
def test_a_setting_is_changed_only_by_a_call_that_runs(jit):
    def set_style(style):
        np.polynomial.set_default_printstyle(style)

    line = np.polynomial.Polynomial([1, 2, 3])
    set_style("unicode")
    with pytest.raises(anfir.CompileError):
        jit(lambda: set_style("ascii"), strict=True)()
    assert str(line) == f"{line:unicode}"
    jit(lambda: set_style("ascii"))()
    assert str(line) == f"{line:ascii}"
    set_style("unicode")


@pytest.mark.usefixtures("fallback")
def test_a_result_whose_parts_depend_on_the_data(jit):
    def decomposed(a, separate):
        return scipy.linalg.hessenberg(a, separate)[0]

    compiled = jit(decomposed)
    np.testing.assert_equal(compiled(np.eye(3), True), np.eye(3))
    np.testing.assert_equal(compiled(np.eye(3), False), np.eye(3)[0])


def rows_of_different_counts(turn, shift):
    try:
        return np.sum(np.block([[turn, shift], [np.ones((1, 3))]]) ** 2)
    except ValueError:
        return -1.0


def test_the_rows_of_a_block_may_have_different_counts(backend):
    agrees(rows_of_different_counts, backend, np.eye(2), np.ones((2, 1)))
    agrees(rows_of_different_counts, backend, np.eye(2), np.ones((2, 2)))
    gradient_agrees(rows_of_different_counts, np.eye(2), normal(2, 1), backend=backend, wrt=(1,))


@pytest.mark.parametrize(
    "nest", [lambda x: [], lambda x: [[x], x], lambda x: ([x],), lambda x: [[x], []], lambda x: x]
)
def test_numpy_judges_the_nesting_of_a_block(nest, backend):
    agrees(lambda x: np.block(nest(x)), backend, np.ones(2))


@pytest.mark.parametrize("x", [np.array([1.0, -1.0]), np.ones(2)])
def test_a_number_joins_a_vector_that_turns_out_to_have_one_element(x, backend):
    agrees(lambda x: np.vstack([2.0, x[x > 0]]), backend, x)
    agrees(lambda x: np.column_stack([2.0, x[x > 0]]), backend, x)


def test_a_growing_list_is_not_taken_for_an_empty_one(backend):
    agrees(lambda k, n: k | [i for i in range(n)], backend, np.int8(4), 3)


def test_stretched_arrays_are_not_reported_read_only(jit, backend):
    def written(a, b):
        stretched, _ = np.broadcast_arrays(a, b)
        stretched[0, 0] = 5.0

    needs_python(written, np.zeros(3), np.ones((2, 3)), backend=backend, match="stretched")
    a = np.zeros(3)
    stretched = jit(lambda a, b: np.broadcast_arrays(a, b)[0])(a, np.ones((2, 3)))
    with pytest.warns(DeprecationWarning):
        stretched[1, 0] = 5.0
    assert a[0] == stretched[0, 0] == 5.0


def test_the_whole_one_of_two_broadcast_arrays_takes_writes(backend):
    def written(a, b):
        _, whole = np.broadcast_arrays(a, b[b[:, 0] > 0])
        whole[0, 0] = 5.0
        return whole

    agrees(written, backend, np.zeros(3), np.ones((2, 3)))


def test_a_list_that_may_be_empty_is_not_reported_ragged(backend):
    for n in (0, 1):
        needs_python(lambda n: np.array([[], [[k] for k in range(n)]]), n, backend=backend)


def test_a_function_that_scipy_wraps_itself_is_tried(backend):
    agrees(lambda x: scipy.fft.dstn(x, type=4), backend, np.eye(3), rtol=1e-14)
