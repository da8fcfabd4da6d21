"""Each kind of kernel gives NumPy's answer, in each of the ways in which it can be tiled."""

import numpy as np
import pytest
from checks import gradient_agrees, normal, same_as_cpython

import anfir
from anfir import ops
from anfir.backends.cuda.work import tiling


def agrees(fn, *args, rtol=None):
    same_as_cpython(fn, *args, backend="cuda", rtol=rtol)


@pytest.mark.parametrize("count", [65, 256, 1000, 600_001])
def test_arithmetic_has_numpys_bits(count, traffic):
    def f(x, y, a):
        return a * x + y / (x - a) - np.sqrt(np.abs(y)) * x

    for dtype in np.float64, np.float32:
        x, y = normal(2, count).astype(dtype)
        assert np.array_equal(anfir.compile(f, backend="cuda")(x, y, 0.3), f(x, y, 0.3))
    assert (traffic["sweeps"], traffic["live"]) == (2, 0)


EDGES = np.array([0, -0.0, 1, -1, 0.5, -2.5, 3, 40, 1e-310, 1e22, 710, np.inf, -np.inf, np.nan])
UFUNCS = [
    prim.implementation
    for prim in ops.PRIMITIVES.values()
    if isinstance(prim, ops.Elementwise) and isinstance(prim.implementation, np.ufunc)
]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i1", "u4"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_ufunc(dtype):
    dtype = np.dtype(dtype)
    values = EDGES if dtype.kind == "f" else np.array([0, 1, -1, 2, 3, 7, -8, 64, 127, -128])
    x, y = (grid.ravel().astype(dtype) for grid in np.meshgrid(values, values))
    fitting = [u for u in UFUNCS if any(t.startswith(dtype.char * u.nin + "-") for t in u.types)]
    unary, binary = (tuple(u for u in fitting if u.nin == count) for count in (1, 2))
    y = y if dtype.kind == "f" else y & 7  # an int has no negative power

    def f(x, y):
        return [u(x) for u in unary] + [u(x, y) for u in binary]

    ufuncs, got = unary + binary, anfir.compile(f, backend="cuda")(x, y)
    for ufunc, ours, theirs in zip(ufuncs, got, f(x, y), strict=True):
        assert ours.dtype == theirs.dtype, ufunc
        if theirs.dtype.kind == "f":
            tolerances = 4 * np.finfo(dtype).eps, np.finfo(dtype).smallest_subnormal
            np.testing.assert_allclose(ours, theirs, *tolerances, err_msg=str(ufunc))
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=str(ufunc))


SHAPES = [(3, 70_001), (70_001, 3), (300, 300), (40, 17, 33), (5000, 20), (2, 100, 2), (900, 13)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_folds_along_every_axis(shape, order):
    def f(x):
        y = x * 2
        return y.sum(0), y.max(1), y.sum(-1), y.min(), (y > 3).any(0), (y > 0).sum((0, -1))

    agrees(f, normal(*shape).copy(order), rtol=1e-9)


def test_a_small_operand_that_is_read_across_its_layout(traffic):
    def f(points, centres):
        return ((points[:, None] - centres) ** 2).sum(-1)

    agrees(f, normal(300, 12), normal(16, 12))
    assert traffic["sweeps"] == 2  # the first copies the centres


def test_indices_of_64_bits(monkeypatch):
    def f(x):
        y = x[::-1, ::-2] * 2
        return y, y.sum(0), y.max(1), y.sum(), y[:, :5].sum(1)

    monkeypatch.setattr(tiling, "_is_wide", lambda loops: True)
    agrees(f, normal(300, 601), rtol=1e-9)


def test_a_long_sum_of_float32_does_not_drift():
    x = np.full((3_000_000, 2), 0.1, np.float32)
    whole, columns = anfir.compile(lambda x: (x.sum(), x.sum(0)), backend="cuda")(x)
    assert (whole, *columns) == (np.float32(600_000), 300_000, 300_000)


def test_more_layouts_than_get_kernels_of_their_own(device, monkeypatch):
    def f(x, v):
        e = np.exp(x * v - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True), e.sum(0)

    compiled, kernels, compile_ = anfir.compile(f, backend="cuda"), [], device.compile
    monkeypatch.setattr(device, "compile", lambda write: kernels.append(write) or compile_(write))
    for rows in range(300, 340):
        x, v = normal(rows, rows - 7)[::-1], normal(rows - 7)
        for ours, theirs in zip(compiled(x, v), f(x, v), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-12)
    assert len(kernels) < 60


def shifted(a):
    a[1:] += a[:-1] * 2
    a[:, ::-1] -= a
    a[::2, 1:] = np.arange(a.shape[1] - 1) + a[::2, :-1]


def test_a_store_reads_before_it_writes():
    agrees(shifted, normal(300, 301))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_of_every_layout(dtype):
    def f(a, b, s):
        turned = s.transpose(1, 0, 2, 3)
        plain = a @ b, a.T @ a, b.T @ a.T, a[::-1, ::2] @ b[::2], a[3:, 2:9] @ b[2:9, 1:] + b[0, 1:]
        return *plain, s @ b, turned @ turned.swapaxes(-1, -2), a @ b[:, 0], a[:7, :6] @ b[:6, :5]

    agrees(f, *(normal(*x).astype(dtype) ** 2 for x in ((50, 40), (40, 30), (3, 4, 20, 40))))


@pytest.mark.parametrize("places", [5000, 40, 2], ids=["few ties", "many", "too many"])
def test_scatter_adds_in_order(places):
    def f(a, rows, i, j, terms):
        np.add.at(a, (i, j), terms)
        np.add.at(rows, i, terms[..., None] * np.arange(3.0))
        return a[i, j], rows[i.T]

    rng = np.random.default_rng(0)
    i, j = rng.integers(-places, places, (40, 50)), rng.integers(3, size=(40, 50))
    agrees(f, normal(places, 3), normal(places, 3), i, j, np.exp(9 * normal(40, 50)), rtol=0)


def test_scans_keep_their_order():
    agrees(lambda x: (x.cumsum(0), x.T.cumsum(0), x.cumsum()), normal(130, 70), rtol=0)
    gradient_agrees(lambda x: np.sum(x.cumsum(1) ** 2), normal(130, 70), backend="cuda")


def model(w, table, tokens, u):
    for _ in range(3):
        u = u.copy()
        u[1:-1] += 0.1 * (u[2:] + u[:-2]) * np.tanh(table[tokens][1:-1] @ w)
    return np.log(np.exp(u).sum(axis=1)).mean()


def test_gradients_are_right_and_the_same_on_every_run():
    args = normal(20, 30), normal(50, 20), np.arange(400) % 47, normal(400, 30)
    gradient_agrees(model, *args, backend="cuda", wrt=(0, 1, 3))
    first, second = (anfir.compile(anfir.grad(model, (0, 1)), backend="cuda")(*args) for _ in "12")
    assert all(map(np.array_equal, first, second))


def test_a_nan_in_a_gradient_is_taken_again_as_a_limit():
    gradient = anfir.grad(anfir.compile(lambda k: np.cos(2 * np.sqrt(k)).sum(), backend="cuda"))
    np.testing.assert_allclose(gradient(np.zeros(100)), -2)
