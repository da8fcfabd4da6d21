"""An array or list that cannot be allocated raises, and the function stays usable."""

import numpy as np
import pytest

import anfir


def square(n):
    return np.ones((n, n))


def outer_sum(n):
    x = np.broadcast_to(1.0, (n,))
    return x[:, None] + x


@pytest.mark.parametrize("fn", [square, outer_sum])
def test_impossible_allocation(fn):
    compiled = anfir.compile(fn)
    with pytest.raises(MemoryError, match=f"unable to allocate {2**53:,} bytes"):
        compiled(2**25)
    with pytest.raises(ValueError, match="too big"):
        compiled(2**32)  # the size in bytes wraps to zero
    np.testing.assert_array_equal(compiled(3), fn(3))


def test_impossible_list(jit):
    repeated = jit(lambda n: [1.0, 2.0] * n)
    assert repeated(2) == [1.0, 2.0] * 2
    with pytest.raises(MemoryError):
        repeated(2**62)


def stretched_sum(x, n):
    return np.broadcast_to(x[0], (n, n)).sum()


def total_of_outer_sum(x, n):
    return (np.broadcast_to(x[0], (n, 1)) + np.broadcast_to(x[1], n)).sum()


@pytest.mark.parametrize("total", [stretched_sum, total_of_outer_sum])
def test_too_many_elements_that_are_never_stored(total, jit):
    compiled = jit(total)
    assert compiled(np.ones(2), 3) == total(np.ones(2), 3)
    for function in compiled, total:
        with pytest.raises(ValueError):
            function(np.ones(2), 2**32)
