"""Products and `np.linalg`, against NumPy and central differences."""

import numpy as np
import pytest
from checks import calls_of, gradient_agrees, last_stage, normal
from exact import agrees
from numpy import linalg

import anfir
from anfir import ops

STACK = normal(2, 3, 3) + 4 * np.eye(3)
TALL, ONES = normal(4, 3, seed=1), np.ones((3, 3))


def products(a, b):
    stacks = a @ b.T, b @ a, a @ b[0], b[0] @ a, a[:, None] @ a, a[:1] @ a
    dots = np.dot(a, a), np.inner(a, b), np.vdot(a, a.T), np.tensordot(a, a, ([0, -1], [0, 1]))
    others = np.kron(b, a), np.cross(a, b[0]), np.cross(b.T, b.T[::-1], axis=0), np.tensordot(b, b)
    traces = np.trace(b), a.trace(1, 2, 1), np.trace(b, -9)
    return *stacks, *dots, *others, *traces, linalg.multi_dot([b, a[0], a[1], b.T])


def sums(a, b):
    e = np.einsum
    one = e("bii", a), e("bii->ib", a), e("ij->", b), e("jA", b), e("...ii->...", a)
    two = e("bij,bkj->kbi", a, a), e("ij,ij->j", b, b), e("i,j", b[0], b[1]), e(",ij", b[0, 0], b)
    return *one, *two, e("...j,...j", a, b[:1]), e("ij,kl,bjl", b, b, a, optimize=True)


def solvers(a):
    solved = linalg.solve(a, a[0, 0] ** 2), linalg.solve(a[0], a * a), linalg.inv(a)
    powers = linalg.matrix_power(a / 4, 5), linalg.matrix_power(a[0], -2)
    return *solved, *powers, linalg.det(a) / 50, linalg.slogdet(-a).logabsdet


def symmetric(a):
    """The matrices are not symmetric, so it shows which triangle is read."""
    lower = linalg.cholesky(a), *linalg.eigh(a), linalg.eigvalsh(a[0])
    return *lower, linalg.cholesky(a[1], upper=True), *linalg.eigh(a[0], "U")


def oblong(a):
    wide = *linalg.svd(a.T, full_matrices=False), *linalg.qr(a.T), linalg.pinv(a.T)
    return *wide, *linalg.qr(a), linalg.svd(a).S, *linalg.svd(a[:3]), linalg.pinv(a)


def norms(a):
    norm = linalg.norm
    singular = norm(a[0], 2), norm(a, -2, (0, 2)), norm(a, "nuc", (2, 1), keepdims=True)
    return *singular, norm(a[0], 1), norm(a, -1, (2, 0)), norm(a[1], np.inf), norm(a[1], -np.inf)


def fit(a, b):
    return linalg.lstsq(a, b)


CASES = {
    products: (STACK, TALL),
    sums: (STACK, TALL),
    solvers: (STACK,),
    symmetric: (STACK,),
    oblong: (TALL,),
    norms: (STACK,),
    fit: (TALL, normal(4, 2)),
}


def score(results):
    total = 0.0
    for result in results:
        y = np.asarray(result).flatten()
        total = total + np.sum(np.sin(y + np.arange(y.size)))
    return total


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_values_and_gradients(function, backend):
    args = CASES[function]
    agrees(function, backend, *args, rtol=1e-10)
    wrt = tuple(range(len(args)))
    gradient_agrees(lambda *args: score(function(*args)), *args, backend=backend, wrt=wrt)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_other_dtypes(function):
    args = CASES[function]
    agrees(function, "numpy", *(x.astype(np.float32) for x in args), rtol=1e-3)
    agrees(function, "numpy", *((x * 5).astype(np.int32) for x in args), rtol=1e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (linalg.solve(a, a @ a @ a.transpose(0, 2, 1)), linalg.slogdet(a)[1]),
        lambda a: (linalg.cholesky(a), *linalg.eigh(a), np.einsum("bii", a * a)),
        lambda a: (*linalg.svd(a[:, :2], False), *linalg.qr(a[:, :2]), linalg.pinv(a[:, :2])),
    ],
)
def test_second_derivatives(function, backend):
    slope = anfir.grad(lambda a: score(function(a)))
    first = anfir.compile(slope, backend="numpy")
    second = anfir.compile(anfir.grad(lambda a: np.sum(slope(a) * STACK[::-1])), backend=backend)
    step = 1e-6 * STACK[::-1]
    expected = (first(STACK + step) - first(STACK - step)) / 2e-6
    np.testing.assert_allclose(second(STACK), expected, 1e-5, 1e-6)


def test_a_stack_times_a_matrix_is_one_product():
    graph = last_stage(lambda a, b: a @ b, STACK, TALL.T)
    assert len(calls_of(ops.matmul, graph)) == 1
    assert not calls_of(ops.matmul_stacks, graph)


def test_einsum_gives_a_view_to_write_through(backend):
    def f(a):
        np.einsum("bii->bi", a)[1] = 7
        return np.einsum("bij->jbi", a)

    agrees(f, backend, STACK.copy())


def test_failures(backend):
    def caught(a):
        try:
            return linalg.solve(a, a[0])
        except linalg.LinAlgError:
            return linalg.cholesky(a + np.eye(3))[0]

    for a in (STACK[0], ONES, -ONES, ONES * np.nan, TALL):
        agrees(caught, backend, a, rtol=1e-12)


def test_least_squares_without_residuals(backend):
    for a in (TALL.T, ONES):
        agrees(fit, backend, a, TALL[0], rtol=1e-10)


def test_repeated_values_have_derivatives(backend):
    def f(a):
        return np.sum(linalg.eigh(a)[0] ** 2) + score([linalg.pinv(a)])

    gradient_agrees(f, np.eye(3), backend=backend)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda a: linalg.svd(a).U.sum(), TALL[:, :2]),
        (lambda a: linalg.pinv(a).sum(), ONES),
        (lambda a: linalg.eigh(a).eigenvectors.sum(), ONES),
        (lambda a: linalg.svd(a).Vh.sum(), ONES),
        (lambda a: np.cross(a[0, :2], a[1, :2]).sum(), ONES),
    ],
)
def test_refusals(function, a, jit):
    with pytest.raises(anfir.CompileError):
        jit(anfir.grad(function))(a)


def test_general_eigenproblem_to_second_order(backend):
    a, weights = normal(4, 4, seed=5), normal(4, 4)

    def f(a):
        w, v = np.linalg.eig(a)
        return np.sum(weights * (v.real + 2 * v.imag)) + np.sum(weights[0] * (w.real + 3 * w.imag))

    slope = anfir.compile(anfir.grad(f), backend=backend)
    assert np.linalg.eigvals(a).imag.any()
    gradient_agrees(f, a, backend=backend)
    gradient_agrees(lambda a: np.sum(slope(a) * weights), a, backend=backend)
    with pytest.raises(anfir.CompileError, match="repeated"):
        slope(np.eye(4))
