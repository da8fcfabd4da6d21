"""Functions that take another path for long arrays, or where no derivative is taken."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from checks import gradient_agrees, normal, same_as_cpython


def test_any_and_all_see_every_element(jit):
    any_of, all_of = jit(lambda m: m.any()), jit(lambda m: m.all())
    for size in (600, 513, 0):
        for place in (0, 255, 256, 511, 512, size - 1, None) if size else [None]:
            mask = np.zeros(size, bool)
            mask[[] if place is None else place] = True
            for view in (mask, mask[::2], (2 * mask.view(np.uint8)).view(bool)):
                assert any_of(view) == view.any() and all_of(~view) == (~view).all()


@pytest.mark.parametrize("knots", [100, 5000])
def test_interp_is_numpys_on_any_table(knots, backend):
    def lookups(points, xp, fp):
        total = 0.0
        for point in points:
            total += np.interp(point, xp, fp, left=-3)
        return total, np.interp(points, xp, fp)

    def changing(points, xp, fp):
        total = 0.0
        for point in points:
            total += np.interp(point, xp, fp)
            xp[knots // 2] = 5 * point
        return total

    points, xp, fp = 2 * normal(20), np.sort(normal(knots)), normal(knots, seed=1)
    same_as_cpython(changing, points, xp, fp, backend=backend)
    for table in (xp, normal(knots)):
        same_as_cpython(lookups, points, table, fp, backend=backend)


def test_partition_and_unique(backend):
    def both(x):
        parts = np.partition(x, 10), np.partition(x.reshape(20, -1).T, [1, 3], 0)
        return parts, np.unique(x), np.unique(x, True, True, True), np.unique(x, return_counts=True)

    x = normal(400).round(1)
    x[:2] = np.nan
    same_as_cpython(both, x, backend=backend)
    gradient_agrees(lambda x: np.partition(x, 7) @ np.arange(30), normal(30), backend=backend)


def test_delete_and_take_check_their_indices(jit):
    def pick(a, k, indices):
        return np.delete(a, k, 0), np.delete(a.T, k, 1), np.take(a, indices, 1)

    compiled, a = jit(pick), normal(9, 20)
    for k in (0, 8, -9, -1):
        for got, want in zip(*(f(a, k, np.array([k, 3])) for f in (compiled, pick)), strict=True):
            assert np.array_equal(got, want) and got.strides == want.strides
    for k, index in ((9, 0), (-10, 0), (0, 20)):
        with pytest.raises(IndexError):
            compiled(a, k, np.array([index, 3]))


def test_scipy_on_long_arrays(backend):
    def special(x):
        return scipy.special.gamma(x), scipy.special.airy(x), scipy.special.sici(x.T)

    def solved(a, b):
        return [scipy.linalg.cho_solve((a, lower), b) for lower in (True, False)]

    same_as_cpython(special, 3 * normal(10, 20), backend=backend)
    for n, sides in ((3, ()), (12, ()), (12, (2,))):
        same_as_cpython(solved, normal(n, n) + 5 * np.eye(n), normal(n, *sides), backend=backend)
    gradient_agrees(lambda x: scipy.special.gamma(x).sum(), normal(70) / 4 + 2, backend=backend)


def test_repeat_with_counts_of_zero(backend):
    def repeats(x, counts, n):
        return np.repeat(x, counts), np.repeat(x, n), np.repeat(x, 0)

    same_as_cpython(repeats, normal(9), np.array([0, 0, 3, 1, 0, 0, 2, 0, 0]), 2, backend=backend)


def test_operands_that_need_no_copy(backend):
    def used(x, values):
        np.put(x, [4, 1], values)
        return np.polysub(x, values), np.polyadd(values, values), np.convolve(values[::2], x)

    same_as_cpython(used, normal(70), normal(200, seed=1), backend=backend)
