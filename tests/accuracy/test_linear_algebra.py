"""Linear algebra and polynomials on hard inputs, against the originals and mpmath."""

import mpmath
import numpy as np
import pytest
import scipy.linalg as sl
from checks import gradient_agrees, normal
from numpy import linalg

import anfir

from .judge import judge, judge_derivative

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TINY, LARGE = 4, 9  # the first stays in registers


def with_singular_values(values, rows=None):
    n = len(values)
    u, v = linalg.qr(normal(rows or n, n, seed=1))[0], linalg.qr(normal(n, n, seed=2))[0]
    return u * values @ v.T


def with_eigenvalues(values):
    v = linalg.qr(normal(len(values), len(values), seed=3))[0]
    return v * values @ v.T


def with_element(a, value):
    changed = a.copy()
    changed[-1, 1] = changed[1, -1] = value
    return changed


def hard_matrices(n, dtype=np.float64):
    limits, plain = np.finfo(dtype), normal(n, n, seed=n)
    definite, digits = plain @ plain.T + np.eye(n), limits.precision
    mild, steep = np.logspace(0, digits / 4, n), np.logspace(0, digits * 0.8, n)
    whole = np.round(3 * plain)
    matrices = {
        "plain": plain,
        "definite": definite,
        "rows scaled": steep[:, None] * plain,
        "columns scaled": plain * steep,
        "mixed units": mild[:, None] * definite * mild,
        "far apart units": steep[:, None] * definite * steep,
        "similar to a plain one": steep[:, None] * plain / steep,
        "upper": np.triu(plain, 1) * 1e3 + np.eye(n),
        "lower": np.tril(plain, -1) * 1e2 + np.eye(n),
        "stiff chain": np.diag(-steep[::-1]) + np.diag(steep[:0:-1], -1),
        "hilbert": sl.hilbert(n),
        "nearly singular": with_singular_values(np.logspace(0, 1 - digits, n)),
        "dependent rows": np.vstack([whole[:-1], whole[0] - whole[1]]),
        "semidefinite": whole[:, 1:] @ whole[:, 1:].T,
        "rank one": np.ones((n, n)),
        "zeros": np.zeros((n, n)),
        "jordan block": np.eye(n) + np.eye(n, k=1),
        "huge": definite * (limits.max / 1e3),
        "small": definite * limits.tiny * 1e3,
        "subnormal": np.eye(n) * limits.tiny / 1e3,
        "infinite": with_element(definite, np.inf),
        "nan": with_element(definite, np.nan),
    }
    return {name: a.astype(dtype) for name, a in matrices.items()}


def sides(a):
    """A right-hand side that stays in range."""
    return (normal(len(a), seed=7) * abs(a).max(1) / 4).astype(a.dtype)


def exactly(function):
    """A reference from a function of mpmath's matrices."""

    def reference(*arrays):
        results = function(*(mpmath.matrix(x.tolist()) for x in arrays))
        return results if isinstance(results, tuple) else (results,)

    return reference


def inverse(a):
    """mpmath takes a badly scaled matrix for a singular one."""
    with mpmath.extraprec(2200):
        return a**-1


def symmetric(a):
    return mpmath.matrix([[a[max(i, k), min(i, k)] for k in range(a.cols)] for i in range(a.rows)])


def lower(a, diagonal=None):
    triangle = np.tril(np.array(a.tolist()))
    if diagonal is not None:
        np.fill_diagonal(triangle, diagonal)
    return mpmath.matrix(triangle.tolist())


def solved(a, b):
    return inverse(a) * b


def cholesky(a, b):
    return mpmath.cholesky(symmetric(a), tol=0)


def determinant(a, b=None):
    rest, product = np.array(a.tolist()), 1
    while len(rest) and product:
        k = abs(rest[:, 0]).argmax()
        product *= rest[k, 0] * (-1) ** int(k)
        rest = np.delete(rest - rest[:, :1] / (rest[k, 0] or 1) * rest[k], k, 0)[:, 1:]
    return product


def by_lu(a, b):
    return sl.lu_solve(sl.lu_factor(a), b), sl.lu_solve(sl.lu_factor(a), b, 1)


# Of a square matrix and a vector. Those without a reference must agree with the original to ulps.
FUNCTIONS = {
    "solve": (lambda a, b: linalg.solve(a, b), solved),
    "inv": (lambda a, b: linalg.inv(a), lambda a, b: inverse(a)),
    "det": (lambda a, b: linalg.det(a), determinant),
    "slogdet": (
        lambda a, b: tuple(linalg.slogdet(a)),
        lambda a, b: (mpmath.sign(determinant(a)), mpmath.log(abs(determinant(a)))),
    ),
    "cholesky": (lambda a, b: linalg.cholesky(a), cholesky),
    "eigh": (lambda a, b: (*linalg.eigh(a), linalg.eigvalsh(a, "U")), None),
    "eig": (lambda a, b: (*linalg.eig(a), linalg.eigvals(a)), None),
    "qr": (lambda a, b: (*linalg.qr(a), linalg.qr(a[1:], "r")), None),
    "svd": (lambda a, b: (*linalg.svd(a), linalg.matrix_rank(a), linalg.norm(a, 2)), None),
    "pinv": (lambda a, b: linalg.pinv(a), None),
    "lstsq": (lambda a, b: (*linalg.lstsq(a, b), *linalg.lstsq(a[:, 1:], b)), None),
    "norm": (lambda a, b: (linalg.norm(a), linalg.norm(b, 3), linalg.norm(a, 1)), None),
    "matrix_power": (lambda a, b: linalg.matrix_power(a, 3), lambda a, b: a**3),
    "complex solve": (
        lambda a, b: linalg.solve(a * (1 + 2j), b),
        lambda a, b: solved(a * (1 + 2j), b),
    ),
    "scipy solve": (lambda a, b: sl.solve(a, b), solved),
    "scipy solve gen": (lambda a, b: sl.solve(a, b, assume_a="gen"), solved),
    "scipy solve sym": (
        lambda a, b: sl.solve(a, b, True, assume_a="sym"),
        lambda a, b: solved(symmetric(a), b),
    ),
    "scipy solve pos": (
        lambda a, b: sl.solve(a, b, assume_a="pos"),
        lambda a, b: solved(symmetric(a.T), b),
    ),
    "scipy solve_triangular": (
        lambda a, b: (
            sl.solve_triangular(a, b, 0, True),
            sl.solve_triangular(a, b, 1, False, True),
        ),
        lambda a, b: (solved(lower(a), b), solved(lower(a.T, 1), b)),
    ),
    "scipy cho_solve": (
        lambda a, b: sl.cho_solve((a, True), b),
        lambda a, b: solved(lower(a) * lower(a).T, b),
    ),
    "scipy cholesky": (lambda a, b: sl.cholesky(a), lambda a, b: cholesky(a.T, b).T),
    "scipy inv": (lambda a, b: sl.inv(a), lambda a, b: inverse(a)),
    "scipy det": (lambda a, b: sl.det(a), determinant),
    "scipy lu_factor": (lambda a, b: sl.lu_factor(a), None),
    "scipy lu_solve": (by_lu, lambda a, b: (solved(a, b), solved(a.T, b))),
    "scipy eigh": (lambda a, b: (*sl.eigh(a), sl.eigvalsh(a, lower=False)), None),
    "scipy eigh pencil": (lambda a, b: sl.eigh(np.diag(b), a), None),
    "scipy svd": (lambda a, b: (*sl.svd(a), *sl.svd(a[1:], False)), None),
    "scipy svdvals unchecked": (lambda a, b: sl.svdvals(a, check_finite=False), None),
    "scipy qr": (lambda a, b: sl.qr(a, mode="economic"), None),
    "scipy pinv": (lambda a, b: sl.pinv(a), None),
    "scipy lstsq": (lambda a, b: (*sl.lstsq(a, b), *sl.lstsq(a[:, 1:], b)), None),
    "scipy norm": (lambda a, b: sl.norm(b), None),
    "scipy expm": (lambda a, b: sl.expm(a), lambda a, b: mpmath.expm(a)),
}
# LAPACK itself may never return from these.
LEFT_OUT = {(name, "infinite") for name in ("svd", "pinv", "lstsq", "scipy svdvals unchecked")}
# Where the terms of a product overflow, the order of their sum decides between inf and NaN.
LEFT_OUT |= {("matrix_power", "huge")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value(name, backend):
    function, reference = FUNCTIONS[name]
    # On a single matrix, the original's own error may be small by luck.
    exact, ulps, faults = reference and exactly(reference), 32 if reference else 8, []
    for n, dtype in (TINY, np.float64), (TINY, np.float32), (LARGE, np.float64):
        for kind, a in hard_matrices(n, dtype).items():
            if (name, kind) in LEFT_OUT:
                continue
            with np.errstate(all="ignore"):
                args = a, sides(a)
            try:
                judge(function, args, exact, backend=backend, normwise=True, ulps=ulps)
            except AssertionError as fault:
                faults.append(f"{kind}, {n} rows of {a.dtype}: {fault!r:.300}")
    assert not faults, "\n".join(faults)


def test_logarithm_of_a_determinant_near_one(backend):
    function, reference = FUNCTIONS["slogdet"]
    a = np.eye(TINY) + np.triu(normal(TINY, TINY)) * 1e-9
    judge(function, (a, a[0]), exactly(reference), backend=backend)


def fit(x, y):
    return np.polyfit(x, y, 5)


def exact_fit(x, y):
    table = mpmath.matrix([[point**k for k in range(5, -1, -1)] for point in x])
    return solved(table.T * table, table.T * mpmath.matrix(y.tolist()))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_polyfit(dtype, backend):
    t, y = np.linspace(0, 1, 30), np.cos(np.arange(30) / 9).astype(dtype)
    for x in t, t + 1, t + 2000, t * 1e6, t * 1e-6, np.round(2 * t), t * 0 + 1:
        judge(fit, (x.astype(dtype), y), exact_fit, backend=backend, normwise=True)


@pytest.mark.parametrize(
    ("function", "warning"),
    [
        (lambda a: np.polyfit(a[0] + 2000, a[1], 8), np.exceptions.RankWarning),
        (lambda a: sl.solve(a, a[0], assume_a="gen"), sl.LinAlgWarning),
        (lambda a: sl.lu_factor(a * 0), sl.LinAlgWarning),
    ],
)
def test_warning_is_the_originals(function, warning, jit):
    for run in function, jit(function):
        with pytest.warns(warning):
            run(sl.hilbert(14))


def test_tiny_cholesky_rejects_the_singular_matrices_that_lapack_rejects():
    random = np.random.default_rng(0)

    def succeeds(a):
        try:
            return linalg.cholesky(a).size > 0
        except linalg.LinAlgError:
            return False

    compiled = anfir.compile(succeeds)
    for _ in range(3000):
        x = random.integers(-3, 4, (8, 7)) + random.integers(-99, 99, (8, 1)) * (np.arange(7) % 2)
        a = (x @ x.T).astype(float)
        assert compiled(a) == succeeds(a), a


def test_multi_dot_groups_its_factors_as_numpy_does(backend):
    def three(a, b):
        return linalg.multi_dot([a, a, b])

    def four(a, b):
        return linalg.multi_dot([a, a, b, a])

    for function, n in (four, 2), (three, 2), (three, 3):  # at last the extents are not constants
        judge(function, (np.eye(n) * 1e160, np.eye(n) * 1e-300), backend=backend)


# Derivatives, along a direction that changes each element in proportion to its size.


def oscillator(rate):
    return np.array([[0, 1 / rate, 0], [-rate, -0.1, 1e-3], [0, 1e-3, -1]])


def decay_chain(*rates):
    return np.diag(-np.array(rates)) + np.diag(rates[:-1], -1)


PLAIN, UNITS = normal(3, 3, seed=4), np.array([1e-5, 1, 1e5])
DEFINITE = PLAIN @ PLAIN.T + np.eye(3)
MIXED_UNITS = UNITS[:, None] * DEFINITE * UNITS
SCALED = [PLAIN * UNITS, PLAIN * 1e-90, PLAIN * 1e90, np.triu(PLAIN, 1) * 1e4 + np.eye(3)]
# Pivoting suits them, but not their transposes.
LOPSIDED = [np.array([[1.1, 1, 0.3], [big, 1.3, 0.7], [0.9, 0.2, 1.7]]) for big in (1e9, 1e18)]
TRIANGLES = [MIXED_UNITS, PLAIN * UNITS, UNITS[:, None] * PLAIN]
STIFF = [
    oscillator(1e8),
    decay_chain(0.7, 4.7e10, 1.4e15),
    decay_chain(1e16, 1, 1),
    PLAIN * 4,
    PLAIN * 1e-9,
    PLAIN - 300 * np.eye(3),
    np.triu(PLAIN, 1) * 1e8 - np.eye(3),
]
WHOLE = np.round(3 * normal(LARGE, LARGE))
SINGULAR = [
    WHOLE,
    np.vstack([WHOLE[:-1], WHOLE[0] - WHOLE[1]]),
    WHOLE * (np.arange(LARGE)[:, None] > 1),
    WHOLE[:, [0, 0, *range(2, LARGE)]],
    np.triu(WHOLE, 1) * 5 + np.eye(LARGE),
    WHOLE * np.logspace(-100, 100, LARGE),
]
CLOSE = [with_singular_values([1, 1 + 1e-4, 2]), with_singular_values([1, 2, 1e-13])]
RIGHT = normal(3, seed=6)


def on_right(function):
    return lambda a: function(a, mpmath.matrix(RIGHT.tolist()))


def whitening(a):
    values, vectors = linalg.eigh(a)
    return vectors / np.sqrt(values) @ vectors.T


def exact_whitening(a):
    values, vectors = mpmath.eigsy(symmetric(a))
    return vectors * mpmath.diag([x**-0.5 for x in values]) * vectors.T


def polar(a):
    u, _, vh = linalg.svd(a, full_matrices=False)
    return u @ vh


def exact_polar(a):
    u, _, vh = mpmath.svd_r(a)
    return u * vh


def exact_pencil(a):
    values, vectors = mpmath.eigsy(symmetric(a))
    return vectors.apply(lambda x: x**2) * inverse(mpmath.diag(values))


def exact_lu(a):
    """For matrices that need no pivoting."""
    both = np.array(a.tolist())
    for k in range(a.rows - 1):
        both[k + 1 :, k] /= both[k, k]
        both[k + 1 :, k + 1 :] -= both[k + 1 :, k, None] * both[k, k + 1 :]
    return mpmath.matrix(both.tolist())


def exact_lstsq(a, b):
    if a.rows < a.cols:
        return a.T * solved(a * a.T, b[: a.rows, 0])
    return solved(a.T * a, a.T * b)


def spectral_sum(values):
    return sum(x.real**3 + 2 * x.imag**2 for x in values)


# The function, its reference, and matrices of one shape.
DERIVATIVES = {
    "solve": (lambda a: linalg.solve(a, RIGHT), on_right(solved), SCALED + LOPSIDED),
    "complex solve": (
        lambda a: linalg.solve(a + 1j, RIGHT).imag,
        on_right(lambda a, b: solved(a + 1j, b).apply(mpmath.im)),
        LOPSIDED,
    ),
    "scipy solve": (lambda a: sl.solve(a, RIGHT), on_right(solved), SCALED + LOPSIDED),
    "inv": (lambda a: linalg.inv(a), inverse, SCALED),
    "det": (lambda a: linalg.det(a), determinant, [*SCALED, np.ones((3, 3))]),
    "large det": (lambda a: linalg.det(a), determinant, SINGULAR),
    "slogdet": (
        lambda a: linalg.slogdet(a)[1],
        lambda a: mpmath.log(abs(determinant(a))),
        SCALED[:3],
    ),
    "cholesky": (lambda a: linalg.cholesky(a), on_right(cholesky), [MIXED_UNITS, DEFINITE * 1e90]),
    "eigh": (whitening, exact_whitening, [with_eigenvalues([1, 1.001, 2]), DEFINITE * 1e-170]),
    "eigvals": (
        lambda a: spectral_sum(linalg.eigvals(a)),
        lambda a: spectral_sum(mpmath.eig(a, right=False)),
        [UNITS[:, None] * PLAIN / UNITS, decay_chain(1e-9, 2e-9, 1)],
    ),
    "svd": (polar, exact_polar, [CLOSE[0], PLAIN * 1e170, PLAIN * 1e-170]),
    "qr": (
        lambda a: linalg.qr(a)[0] ** 2,
        lambda a: mpmath.qr(a)[0].apply(lambda x: x**2),
        [*SCALED[:3], CLOSE[1]],
    ),
    "lstsq": (
        lambda a: linalg.lstsq(a[:, :2], RIGHT)[0],
        on_right(lambda a, b: exact_lstsq(a[:, :2], b)),
        SCALED[:3],
    ),
    "scipy lstsq": (
        lambda a: sl.lstsq(a[:2], RIGHT[:2])[0],
        on_right(lambda a, b: exact_lstsq(a[:2, :], b)),
        SCALED[1:3],
    ),
    "scipy pinv": (lambda a: sl.pinv(a), inverse, SCALED[1:3]),
    "scipy solve_triangular": (
        lambda a: sl.solve_triangular(a, RIGHT, lower=True),
        on_right(lambda a, b: solved(lower(a), b)),
        TRIANGLES,
    ),
    "scipy cho_solve": (
        lambda a: sl.cho_solve(sl.cho_factor(a, lower=True), RIGHT),
        on_right(lambda a, b: solved(symmetric(a), b)),
        [MIXED_UNITS, sl.hilbert(3)],
    ),
    "scipy lu_solve": (lambda a: by_lu(a, RIGHT)[1], on_right(lambda a, b: solved(a.T, b)), SCALED),
    "scipy lu_factor": (
        lambda a: sl.lu_factor(a)[0],
        exact_lu,
        [np.array([[4.0, 1, 2], [1, 3, 1], [2.5, 2, 1.5]]), (PLAIN + 9 * np.eye(3)) * UNITS],
    ),
    "scipy eigh pencil": (
        lambda a: sl.eigh(-np.eye(3), a)[1] ** 2,
        exact_pencil,
        [DEFINITE, DEFINITE * 1e90],
    ),
    "scipy expm": (lambda a: sl.expm(a), mpmath.expm, STIFF),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives_in_both_modes_under_vmap(name, backend):
    function, reference, matrices = DERIVATIVES[name]
    stack = np.array(matrices, float)
    directions = stack * normal(*stack.shape, seed=8)
    weights = normal(*np.shape(function(stack[0])), seed=9)

    def one(t, a, direction):
        return np.sum(weights * function(a + t * direction))

    def exact_one(t, a, direction):
        result = reference(mpmath.matrix((a + direction * t).tolist()))
        return np.sum(weights.ravel() * np.ravel(getattr(result, "tolist", lambda: result)()))

    def mapped(ts, stack, directions):
        return anfir.vmap(one)(ts, stack, directions)

    for order in (1, 2) if backend == "numpy" else (1,):  # the rules are the same for both
        judge_derivative(
            mapped,
            (np.zeros(len(stack)), stack, directions),
            lambda *stacks: list(map(exact_one, *stacks)),
            backend=backend,
            order=order,
            rtol=1e-10 if order == 1 else 1e-7,
            elementwise=True,
        )


def along(function, a):
    """The derivative in forward mode."""
    return anfir.jvp(function, (a,), (PLAIN,))[1]


def scored(function):
    return lambda a: np.sum(PLAIN * function(a))


def squared_vectors(a):
    return linalg.eigh(a)[1] ** 2


TRIPLE_ROOT = PLAIN @ (np.eye(3) + np.eye(3, k=1)) @ linalg.inv(PLAIN)


@pytest.mark.parametrize(
    ("function", "a", "forward_refusal"),
    [
        (lambda a: linalg.svd(a)[0] ** 2, with_singular_values([1, 1 + 1e-12, 2]), None),
        (
            lambda a: polar(a[:, :2])[:, :1] + polar(a[:, :2])[:, 1:],
            PLAIN[:, [0, 0, 1]] + 1e-13 * PLAIN,
            None,
        ),
        (squared_vectors, with_eigenvalues([1, 1 + 1e-12, 2]), None),
        (lambda a: linalg.eigvals(a).real, TRIPLE_ROOT, "nearly repeated, eigenvalue"),
        (lambda a: linalg.qr(a)[0], PLAIN[:, [0, 0, 1]] + 1e-14 * PLAIN, None),
        (lambda a: linalg.lstsq(a, RIGHT)[0], np.ones((3, 3)), "lacks full rank"),
    ],
)
def test_derivative_that_rounding_would_decide_is_withheld(function, a, forward_refusal, jit):
    with pytest.raises(anfir.CompileError, match=r"no gradient(?s:.*)test_linear_algebra.py:\d+"):
        jit(anfir.grad(scored(function)))(a)
    if forward_refusal:
        with pytest.raises(anfir.CompileError, match=forward_refusal):
            jit(along)(scored(function), a)
    else:
        assert np.isnan(jit(along)(scored(function), a))


def test_second_derivative_needs_a_wider_gap(jit):
    a, slope = with_eigenvalues([1, 1 + 1e-7, 2]), anfir.grad(scored(squared_vectors))
    assert np.isfinite(jit(slope)(a)).all()
    with pytest.raises(anfir.CompileError, match="nearly repeat"):
        jit(along)(slope, a)
    assert np.isnan(jit(anfir.grad(scored(slope)))(a)).any()


@pytest.mark.parametrize(
    ("function", "reference", "make"),
    [(polar, exact_polar, with_singular_values), (whitening, exact_whitening, with_eigenvalues)],
)
@pytest.mark.usefixtures("unverified")
def test_smooth_function_keeps_its_digits_at_any_gap(function, reference, make):
    def f(t, a):
        return np.sum(PLAIN * function(a + t * DEFINITE))

    def exact(t, a):
        moved = mpmath.matrix((a + DEFINITE * t).tolist())
        return np.sum(PLAIN * np.array(reference(moved).tolist()))

    for order, gap in (1, 0), (1, 1e-12), (2, 0), (2, 1e-7):
        given = 0.0, make([1, 1 + gap, 2])
        judge_derivative(
            f, given, exact, backend="numpy", order=order, rtol=1e-10 * 300 ** (order - 1)
        )


def test_close_values_do_not_spoil_the_other_vectors(jit, backend):
    a = with_eigenvalues([1, 1 + 1e-12, 2])

    def leading(a):
        return np.sum(RIGHT * linalg.eigh(a)[1][:, -1] ** 2)

    gradient_agrees(leading, a, backend=backend)
    assert jit(along)(leading, a) == pytest.approx(np.sum(jit(anfir.grad(leading))(a) * PLAIN))


def test_least_squares_without_full_rank_is_linear_in_its_sides(backend):
    gradient_agrees(lambda b: linalg.lstsq(np.ones((3, 2)), b)[0].sum(), RIGHT, backend=backend)


def test_polymul_keeps_the_derivative_by_leading_zeros(jit):
    def value(p):
        product = np.polymul(np.polymul(p, RIGHT), [1.0, 2])
        return np.polyval(np.polyadd(np.polyder(product), np.polyint(product)), 3.0)

    both = jit(lambda p: (anfir.grad(value)(p), anfir.jvp(value, (p,), (RIGHT,))[1]))
    slopes = np.array([value(unit) for unit in np.eye(3)])  # as it is linear
    for p in [0.0, 0, 0], [0.0, 0, 2], [0.0, 1, 2], [3.0, 1, 2]:
        gradient, slope = both(np.array(p))
        np.testing.assert_allclose([*gradient, slope], [*slopes, slopes @ RIGHT], 1e-13)


def test_other_uses_of_a_trimmed_product_have_no_derivative_by_what_was_dropped(jit):
    def changed(p):
        product = np.polymul(p, RIGHT)
        product *= 2
        return np.polyval(product, 3.0)

    p = np.array([0.0, 1, 2])
    slope = jit(anfir.grad(changed))(p)
    np.testing.assert_allclose(slope, np.array([np.nan, 6, 2]) * np.polyval(RIGHT, 3))
    with pytest.raises(anfir.CompileError, match="leading zero"):
        jit(lambda p: anfir.jvp(changed, (p,), (RIGHT,))[1])(p)
