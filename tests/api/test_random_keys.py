"""`anfir.random`."""

import numpy as np
import pytest

import anfir
from anfir import random

# The known-answer vectors of the Random123 library: key, counter, result.
VECTORS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]


def draws(seed):
    first, second = random.split(random.key(seed))
    singles = random.uniform(second, 3, np.float32)
    return random.split(first, 3), random.uniform(first, (2, 3)), singles, random.uniform(second)


@pytest.mark.parametrize(("key", "counter", "result"), VECTORS)
def test_known_answers(key, counter, result):
    low, high = np.array(counter, np.uint32)[:, None]
    assert tuple(np.concatenate(random.threefry(np.array(key, np.uint32), low, high))) == result


@pytest.mark.parametrize("seed", [0, 7, -3, 2**62])
def test_compiled_draws_have_the_same_bits(seed, backend):
    for ours, plain in zip(anfir.compile(draws, backend=backend)(seed), draws(seed), strict=True):
        assert (type(ours), ours.dtype, ours.tobytes()) == (
            type(plain),
            plain.dtype,
            plain.tobytes(),
        )


def test_moments_and_independence():
    first, second = random.split(random.key(1))
    a, b, u = (
        random.normal(first, 10**5),
        random.normal(second, 10**5),
        random.uniform(first, 10**5),
    )
    assert u.min() >= 0 and u.max() < 1
    np.testing.assert_allclose([a.mean(), u.mean(), 12 * u.var()], [0, 0.5, 1], atol=0.015)
    np.testing.assert_allclose(np.cov([a, b, u * 12**0.5]), np.eye(3), atol=0.015)


def test_gradient_through_a_reparameterised_sample(backend):
    def f(scale, key):
        return np.sum(scale * random.normal(key, (4,)))

    key = random.key(5)
    slope = anfir.compile(anfir.grad(f), backend=backend)(2.0, key)
    assert slope == pytest.approx(random.normal(key, (4,)).sum(), rel=1e-12)


def test_a_stack_of_keys_is_not_a_key():
    with pytest.raises(TypeError, match="one key"):
        random.uniform(random.split(random.key(0)))
