"""The library's NumPy functions, against NumPy and central differences."""

import itertools
import math

import numpy as np
import pytest
from checks import gradient_agrees, needs_python, normal
from exact import agrees

import anfir

NAN, INF = math.nan, math.inf
CUBE = normal(3, 4, 10)
LAYOUTS = [CUBE, CUBE.T, CUBE.transpose(1, 0, 2).astype(np.float32), (CUBE * 3).astype(np.int8)]
EDGES = np.array([NAN, INF, -INF, 0.0, -0.0, 1.0, -2.5, 0.125, 1e300])


def products(a):
    return a.prod(), np.prod(a, (0, 2), keepdims=True), a.prod(1), np.prod(a[0, 0, 0])


def scans(a):
    return a.cumsum(), np.cumsum(a, 1), np.cumprod(a, axis=0), a.cumsum(-1, np.float32)


def spreads(a):
    return a.var(), np.std(a, 1, ddof=1), np.var(a, (0, 2), keepdims=True), a.var(0, ddof=99)


def without_nan(a):
    return np.nansum(a, 1), np.nanmean(a, 2), np.nanmax(a), np.nanmin(a, 0, keepdims=True)


def norms(a):
    norm = np.linalg.norm
    vectors = norm(a, 1, 0), norm(a, np.inf, -1), norm(a, 3, 1, True), norm(a, 0, 2)
    return norm(a), norm(a, "fro", (0, 1)), norm(a, axis=1), norm(a, -np.inf, 0), vectors


def sorts(a):
    a[1:].sort(axis=1)
    return np.sort(a), np.sort(a, None), np.argsort(a, 0), a.argsort(kind="stable")


def rounds(a):
    return np.round(a), a.round(2), np.around(a * 9, -1), np.round(a[0, 0, 0], 1), np.round(2.5)


def clips(a):
    np.clip(a[0], -1, 1, out=a[1])
    return np.clip(a, -0.5, 300), a.clip(-999, 1), a.clip(max=0), np.clip(a, a[0], 2)


def joins(a):
    stacked = np.stack([a, a], -1), np.stack((a[0], a[1] * 0.5)), np.stack([a[0, 0, 0], 2])
    return stacked, np.concatenate([a, a[:, :1]], axis=1), np.vstack([a[0], a[1, 0]])


def repeats(a):
    return a.repeat(2), np.repeat(a, 3, 1), np.repeat(a, np.arange(len(a)), 0), np.repeat(1.5, 2)


def parts(a):
    a.real[0] = 1
    return a.imag, a.conj(), np.conj(a), a[0, 0, 0].imag, (1.5).imag, True.real, (2).conjugate()


def masked(a):
    np.add(a, a[0], out=a, where=a[1] > 0)
    return np.negative(1, a[0], where=False), np.power(a, a, out=a, where=a > 0)


FUNCTIONS = [products, scans, spreads, without_nan, norms, sorts, rounds, clips, joins, repeats]


@pytest.mark.parametrize("function", [*FUNCTIONS, parts, masked])
def test_same_as_numpy(function, backend):
    is_exact = function not in (products, spreads, without_nan, norms, masked)
    with_nan = np.where(CUBE > 0.8, NAN, CUBE)
    for a in (*LAYOUTS, with_nan, CUBE[:, :0, :1], CUBE[:, :1, :0]):
        agrees(function, backend, a, rtol=0 if is_exact else 1e-13)


def weighted(y):
    return np.sum(np.sin(y.flatten() + np.arange(y.size)))


DIFFERENTIABLE = {
    "prod": lambda a: a.prod(1),
    "cumprod": lambda a: np.cumprod(a, 0) + np.cumsum(a, 1),
    "std": lambda a: a.std(1, ddof=1) + a.var(),
    "nan": lambda a: np.nanmax(np.where(a > 0.5, NAN, a)) + np.nansum(np.sqrt(a - 0.05)),
    "norm": lambda a: np.linalg.norm(a, axis=0) + np.linalg.norm(a, 3, 0),
    "sort": lambda a: np.sort(a, 0) + np.sort(a),
    "clip": lambda a: np.clip(a, a[0, 0] - 0.1, 0.7) + np.fmax(a, 0.2) + np.round(a, 1),
    "join": lambda a: np.concatenate([np.stack([a[0], a[1] * a[2]]), a]).repeat(2, 0),
    "diag": lambda a: np.diag(np.diag(a.T, -1), 1) + np.outer(a[0], a[1]),
    "det": lambda a: np.linalg.det(a),
    "linspace": lambda a: np.linspace(a[0, 0], a[1, 1], 7),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name, backend):
    function = DIFFERENTIABLE[name]
    a = normal(3, 3, seed=1)
    a[1, 2] = 0.0

    def total(a):
        return weighted(np.asarray(function(a)))

    gradient = anfir.grad(total)
    with np.errstate(invalid="ignore"):
        gradient_agrees(total, a, backend=backend)
    gradient_agrees(lambda a: weighted(gradient(a)), a, backend=backend)


def test_element_wise_functions_at_the_edges(backend):
    def f(x, y):
        extremes = np.fmax(x, y) + 0.0, np.fmin(x, y) + 0.0  # which zero wins varies by machine
        return extremes, np.signbit(x), np.degrees(x), np.radians(x), np.round(x, 2), x.clip(0, 1)

    for dtype in (np.float64, np.float32):
        with np.errstate(over="ignore"):
            agrees(f, backend, *np.array(list(itertools.product(EDGES, EDGES)), dtype).T.copy())


def test_determinants(backend):
    def det(a):
        return np.linalg.det(a)

    huge = np.diag([1e200, 1e200, 1e-200, 1e-200])
    odd = [np.ones((2, 3)), np.ones(2), np.ones((0, 0)), np.ones((12, 12)), np.diag([1, NAN]), huge]
    for a in (normal(9, 9), normal(3, 3).astype(np.float32), np.eye(2, dtype=int)[::-1], *odd):
        agrees(det, backend, a, rtol=1e-12)


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_derivatives_of_a_singular_determinant(rank, backend):
    def det(a):
        return np.linalg.det(a)

    def slope(a):
        return np.sum((1 + anfir.grad(det)(a) + np.arange(9.0).reshape(3, 3)) ** 2)

    a = np.diag([2.0, 4.0, 0.0]) * (np.arange(3) < rank) @ np.triu(np.ones((3, 3)))
    gradient_agrees(lambda a: 1 + det(a), a, backend=backend)
    gradient_agrees(slope, a, backend=backend)


def test_diagonals(backend):
    def f(a, k):
        view = np.diag(a, k)
        a += 1
        return view + 0, np.diag(a[0], k), np.eye(2, len(a), k, int), np.identity(2)

    def write(a):
        np.diag(a)[0] = 1

    for a, k in itertools.product([normal(3, 4), normal(3, 4).T], [0, 1, -2, 7, -7]):
        agrees(f, backend, a, k)
    agrees(write, backend, np.eye(2))


def test_linspace(backend):
    def f(a, b, n):
        return np.linspace(a, b, n), np.linspace(a, b, n, False, True), np.linspace(a, b, dtype=int)

    for ends in [(0.1, 7.3), (1.0, 1.0), (0.0, 5e-324), (-3, 4), (np.float32(0.1), 2.0)]:
        for n in (-1, 0, 1, 2, 11):
            agrees(f, backend, *ends, n)


def test_joining_a_growing_list(backend):
    def f(x, n):
        pieces, rows = [], []
        for k in range(n):
            pieces.append(x[:k] * k)
            rows.append(x[: 3 + k // 4] ** 2)
        return np.concatenate(pieces), np.stack(rows, 1)

    for n in (0, 1, 4, 5):
        agrees(f, backend, normal(6), n)
    gradient_agrees(
        lambda x: weighted(f(x, 4)[0]) + weighted(f(x, 3)[1]), normal(6), backend=backend
    )


def test_ufunc_at(backend):
    def f(a, i, v):
        np.add.at(a, i, v)
        np.multiply.at(a, (i, 1), 1.5)
        np.maximum.at(a, (slice(None), 0), 0.25)
        return weighted(a)

    for a, i in itertools.product(
        [normal(3, 2), np.arange(6).reshape(3, 2)], ([0, 2, 0], [0, 3, 0])
    ):
        agrees(f, backend, a, np.array(i), normal(3, 2), rtol=1e-13)
    arguments = normal(3, 2), np.array([0, 2, 0]), normal(2)
    gradient_agrees(f, *arguments, backend=backend, wrt=(0, 2))


def test_flat(backend):
    def f(a, i):
        a.flat[i] = a.flat[-2] * 2
        a.flat[::5] += 1
        a.flat[1:6] = a[0, :2] * 2
        return weighted(a.flat[::-1])

    for a, i in itertools.product([normal(3, 4), normal(8, 3).T[:, ::2]], [5, 12]):
        agrees(f, backend, a, i, rtol=1e-13)
    gradient_agrees(f, normal(3, 4), 7, backend=backend)


def test_indexing_a_numpy_scalar(backend):
    agrees(lambda x: (x[()], x[...], x[None]), backend, np.float32(2))
    agrees(lambda x: x[0], backend, np.float32(2))


def test_broadcast_to_is_a_read_only_view(backend, jit):
    def f(x, n):
        view = np.broadcast_to(x, (2, n))
        x += 1
        return view, view * 2, np.broadcast_to(1.5, n)

    for n in (3, 2, -1):
        agrees(f, backend, normal(3), n)
    assert not jit(f)(normal(3), 3)[0].flags.writeable
    gradient_agrees(lambda x: weighted(np.broadcast_to(x, (2, 3)) * 2), normal(3), backend=backend)
    gradient_agrees(lambda x: weighted(f(x * 1.0, 3)[1]), normal(3), backend=backend)


NOT_NATIVE = {
    "out": lambda a: np.fft.fft2(a, out=a + 0j),
    "initial": lambda a: np.nanmax([a], initial=2),
    "where": lambda a: np.add(a, a, where=a > 0)[a > 0],
    "raw factors": lambda a: np.linalg.qr(a, "raw"),
    "flattened join of a number": lambda a: np.concatenate([a, 1], None),
}


@pytest.mark.parametrize("name", NOT_NATIVE)
def test_what_is_not_implemented_needs_python(name, backend):
    needs_python(NOT_NATIVE[name], normal(3, 3), backend=backend)
