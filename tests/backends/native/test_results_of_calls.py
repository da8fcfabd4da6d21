"""What comes back from NumPy is used in place, and what goes to Python is built natively."""

import dataclasses
import gc
import tracemalloc
import warnings

import numpy as np
import pytest
from checks import normal, same_as_cpython

import anfir

LONG = 3000


def test_an_array_that_was_taken_over_owns_its_memory_like_any_result():
    def results(x):
        ordered = np.sort(x)
        ordered[0] = -9
        return ordered, ordered[1:], np.sort(x.reshape(3, -1), 0), np.fft.fft(x)[::2]

    same_as_cpython(results, x := normal(LONG), backend="native")
    ordered, rest, matrix, part = anfir.compile(results)(x)
    assert ordered.flags.owndata and rest.base is ordered and matrix.base is None
    assert part.base.size == LONG
    del rest
    ordered.resize(2 * LONG, refcheck=False)
    assert ordered[0] == -9 and ordered[LONG - 1] == x.max()


def test_a_result_is_neither_copied_nor_leaked():
    def steps(x, fail):
        for _ in range(3):
            x = np.sort(x[::-1])
        if fail:
            raise ValueError
        return x

    compiled, x = anfir.compile(steps), normal(100_000)
    compiled(x, False)
    tracemalloc.start()
    try:
        kept = compiled(x, False)
        assert tracemalloc.get_traced_memory()[0] >= x.nbytes  # NumPy's allocations are traced
        del kept
        with pytest.raises(ValueError):
            compiled(x, True)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < x.nbytes
    finally:
        tracemalloc.stop()


def test_an_array_that_its_maker_keeps_is_copied(registries):
    kept = np.ones(LONG)

    def whole(x):
        return kept

    def view(x):
        return kept[:]

    for function in (whole, view):
        anfir.ops.primitive(function)

    def overwrite(x):
        a, b = whole(x), view(x)
        a[0] = b[1] = 5
        return a, b

    a, b = anfir.compile(overwrite)(np.zeros(LONG))
    assert (kept == 1).all() and not np.shares_memory(a, kept) and not np.shares_memory(b, kept)


def test_numpy_is_quiet_and_its_error_state_is_restored():
    def gaps(x, kth):
        return np.partition(np.spacing(x), kth)

    compiled, before = anfir.compile(gaps), np.geterr()
    compiled(x := np.full(3, np.finfo(float).max), 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        compiled(x, 1)
        with pytest.raises(ValueError):
            compiled(x, 7)
    assert not caught and np.geterr() == before


@dataclasses.dataclass
class Point:
    x: float
    tags: list


def test_containers_keep_their_contents_and_identities():
    def records(n):
        shared, out = [k for k in range(n)], []
        for k in range(n):
            row = {"k": k, "x": None if k % 2 else k * 0.5, "own": [k] * k, "shared": shared}
            if k > 1:
                row["late"] = f"{k:03d}"
            out.append(row)
        out.append(out[0])
        return out, shared

    def points(n):
        made = [Point(k * 0.5, [k] * k) for k in range(n)]
        return made, made[1]

    for function in (records, points):
        same_as_cpython(function, 4, backend="native")
    out, shared = anfir.compile(records)(4)
    assert out[-1] is out[0] and out[2]["shared"] is shared and out[0]["own"] is not out[1]["own"]
    made, second = anfir.compile(points)(4)
    assert made[1] is second
