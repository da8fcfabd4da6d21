"""`np.random` draws the same stream as in CPython."""

import numpy as np
from behaviour import behaves_alike
from checks import needs_python


def test_rng_normal_stream(backend):
    def f(rng, n):
        a = rng.normal(size=n)
        rng.uniform()
        b = rng.integers(0, n, size=(2, n))
        return a, b, rng.choice(a), rng.permutation(n), rng.random()

    behaves_alike(f, backend, lambda: [np.random.default_rng(1), 3])


def test_rng_choice_from_list_of_floats(backend):
    def f(rng, n):
        return rng.choice([1.5, 2.5], p=[0.25, 0.75]), rng.choice(n, size=2, replace=False)

    behaves_alike(f, backend, lambda: [np.random.default_rng(1), 4])


def test_random_scalar_parameter_type(backend):
    def f(rng, n):
        return (
            rng.binomial(n, 0.5),
            rng.poisson(2.0),
            rng.integers(n),
            rng.exponential(np.ones(n)),
            rng.choice([1, 2, 3]),
            rng.standard_normal((n, 2), dtype=np.float32),
        )

    behaves_alike(f, backend, lambda: [np.random.default_rng(0), 3])


def test_shuffle_with_a_keyword(jit):
    def f(rng, values):
        rng.shuffle(x=values)

    got, wanted = np.arange(5.0), np.arange(5.0)
    f(np.random.default_rng(1), wanted)
    jit(f)(np.random.default_rng(1), got)
    assert list(got) == list(wanted)


def test_shuffle_along_an_axis_needs_python(backend):
    def f(rng, values):
        rng.shuffle(values, axis=1)

    values = np.arange(24.0).reshape(4, 6)
    needs_python(f, np.random.default_rng(3), values, backend=backend, match="axis")


def test_seeding_the_global_generator(jit):
    def f(seed):
        np.random.seed(seed)
        return np.random.rand()

    assert jit(f)(4) == f(4)
