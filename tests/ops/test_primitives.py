"""Every element-wise primitive that is a ufunc, on its own `samples`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anfir
from anfir import ops

PRIMITIVES = [
    prim
    for prim in ops.PRIMITIVES.values()
    if isinstance(prim, ops.Elementwise) and isinstance(prim.implementation, np.ufunc)
]
DIFFERENTIABLE = [
    prim
    for prim in PRIMITIVES
    if f"{'d' * prim.implementation.nin}->d" in prim.implementation.types
]
LONG = 1003  # whole vectors, and some left over
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def columns(prim, dtype):
    """One array for each operand."""
    return list(np.array(prim.samples).reshape(len(prim.samples), -1).T.astype(dtype))


def accepted(prim):
    is_whole = np.array(prim.samples).dtype.kind == "i"
    return ["int64", "int32", "uint8"] if is_whole else ["float64", "float32", "int64", "int32"]


def test_the_registry_is_not_empty():
    assert {ops.add, ops.exp, ops.less, ops.invert} <= set(PRIMITIVES)
    assert {ops.add, ops.exp, ops.power} <= set(DIFFERENTIABLE)


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        limits = [info.min, info.max, info.smallest_subnormal]
        return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, *limits], dtype)
    info = np.iinfo(dtype)
    return np.array([info.min, info.max, 0, 1, 2, 8, 31, 32, 63, 64, -1, -7]).astype(dtype)


def on_each(ufunc, *groups):
    """One program for all dtypes, so that it is compiled once."""
    results = ()
    for operands in groups:
        results += (ufunc(*operands),)
    return results


def assert_agrees(compiled, prim, groups):
    if prim is ops.power:  # NumPy refuses negative powers of ints
        groups = [(x, y & 63 if y.dtype.kind == "i" else y) for x, y in groups]
    arguments = prim.implementation, *groups
    for got, want in zip(compiled(*arguments), on_each(*arguments), strict=True):
        assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape)
        if want.dtype.kind == "f" and prim.costly and prim is not ops.divide:
            info = np.finfo(want.dtype)
            assert_allclose(got, want, 4 * info.eps, info.smallest_subnormal)
        else:
            assert_array_equal(got, want)


@pytest.mark.parametrize("prim", PRIMITIVES, ids=str)
def test_same_as_numpy(prim, jit):
    groups = [columns(prim, dtype) for dtype in accepted(prim)]
    compiled = jit(on_each)

    def check(select):
        assert_agrees(compiled, prim, [tuple(map(select, group)) for group in groups])

    for k in range(len(prim.samples)):
        check(lambda column: column[k])
    check(lambda column: np.resize(column, LONG))
    check(lambda column: column[:0])
    check(lambda column: np.resize(column, 5 * LONG)[::5])
    check(lambda column: np.resize(column, LONG)[::-1])
    combinations = (
        itertools.product(edges(dtype), repeat=prim.implementation.nin) for dtype in accepted(prim)
    )
    assert_agrees(compiled, prim, [tuple(np.array(list(rows)).T) for rows in combinations])


@pytest.mark.parametrize("prim", DIFFERENTIABLE, ids=str)
def test_first_and_second_derivatives(prim, jit):
    ufunc, wrt = prim.implementation, tuple(range(prim.implementation.nin))

    def total(*operands):
        return np.sum(ufunc(*operands))

    def slope(*operands):
        parts = anfir.grad(total, wrt)(*operands)
        return np.sum(parts[0]) + 0.5 * np.sum(parts[-1])

    def derivatives(*operands):
        return anfir.grad(total, wrt)(*operands), anfir.grad(slope, wrt)(*operands)

    def differences(fn, operands, k, step=1e-6):
        up, down = ([x + by * (i == k) for i, x in enumerate(operands)] for by in (step, -step))
        return (fn(*up) - fn(*down)) / (2 * step)

    def slopes(*operands):
        parts = compiled(*operands)[0]
        return parts[0] + 0.5 * parts[-1]

    compiled = jit(derivatives)
    # Off the samples themselves, one of which is a jump of `rint`.
    operands = [np.resize(column + 1e-3, 37) for column in columns(prim, "float64")]
    first, second = compiled(*operands)
    for k in wrt:
        assert_allclose(first[k], differences(ufunc, operands, k), 1e-6, 1e-8)
        assert_allclose(second[k], differences(slopes, operands, k), 1e-6, 1e-8)
    want = np.array([first, second])
    for part in (*range(len(prim.samples)), np.s_[:], np.s_[::-2], np.s_[:0]):
        for dtype, rtol in ((np.float64, 1e-12), (np.float32, 1e-4)):
            got = np.array(compiled(*(x.astype(dtype)[part] for x in operands)))
            assert got.dtype == dtype
            assert_allclose(got, want[..., part], rtol, rtol / 100)
