"""The NumPy, math and SciPy calls that real code makes most, a few related ones to a case.

A differentiated case folds its results into one float with `score`. The others return theirs as
they are, so that dtypes are compared too.
"""

import math

import numpy as np
import scipy.linalg
import scipy.special

from conformance.spec import case


def score(*results):
    """One float that depends on every element of every result, on its place and on the shape."""
    total, phase = 0.0, 0.0
    for y in results:
        phase += 1.0
        for n in np.shape(y):
            phase = 0.5 * phase + n
        total += np.sum(np.ravel(y) * np.cos(phase + np.arange(np.size(y))))
    return total


def normal(*shapes):
    return lambda r: tuple(r.normal(size=shape) for shape in shapes)


def uniform(low, high, *shapes):
    return lambda r: tuple(r.uniform(low, high, size=shape) for shape in shapes)


def with_gaps(r):
    x = r.normal(size=(3, 5))
    x[0, 1] = x[2, 3] = np.nan
    return (x,)


# Creation and dtypes


@case(lambda r: (2, 3), lambda r: (0, 1))
def create_constant(n, m):
    scratch = np.empty((n, m), dtype=np.float32)
    scratch.fill(2)
    return np.zeros((n, m)), np.ones(m, dtype=int), np.full((m, n), 7), scratch, np.zeros(n, bool)


@case(lambda r: (r.normal(size=(2, 3)), 0.7), wrt=(0, 1))
def create_like(x, c):
    y = np.empty_like(x)
    y[...] = c * x
    return score(np.zeros_like(x) + x, c * np.ones_like(x), np.full_like(x, c), y, np.copy(x))


@case(lambda r: (0.2, 1.3, 5), lambda r: (-1.0, 0.5, 1), wrt=(0, 1))
def create_ranges(a, b, n):
    return score(
        a * np.arange(n),
        b * np.arange(0, 1, 0.25),
        np.linspace(a, b, n),
        np.linspace(a, b, n, endpoint=False),
        np.logspace(a, b, 3),
    )


@case(lambda r: (0.5, r.normal(size=3)), wrt=(0, 1))
def create_from_sequences(a, v):
    return score(
        np.array([[a, 1], [2, a * a]]),
        np.array([v, 2 * v]),
        np.asarray((a, v[0])),
        np.asanyarray(v),
        np.ascontiguousarray(v[::-1]),
    )


@case(normal(3, 4), wrt=(0, 1))
def create_grids(x, y):
    X, Y = np.meshgrid(x, y)
    i, j = np.mgrid[0:4, 0:3]
    table = np.fromfunction(lambda p, q: (p * q + 1) / 4, (4, 3), dtype=np.float64)
    return score(X * Y, i * X + j * Y, table * X, np.indices((4, 3))[1] * Y)


@case(normal(3, (3, 4)), wrt=(0, 1))
def diagonals(v, a):
    b = a.copy()
    np.fill_diagonal(b, v)
    return score(np.diag(v, 1), np.diag(a), np.diagonal(a, 1), np.trace(a), a.diagonal(), b)


@case(normal((4, 4)), wrt=(0,))
def triangles_and_identity(a):
    b = a + np.eye(4, k=1) @ a + np.identity(4)
    b[np.diag_indices(4)] *= 2
    return score(np.triu(a), np.tril(a, -1), a[np.triu_indices(4, 1)], a[np.tril_indices(4)], b)


@case(uniform(0, 100, 4))
def casts(x):
    types = (np.float32, np.float16, np.int64, np.int32, np.int16, np.int8, np.uint8, np.complex64)
    scalars = np.float64(3), np.float32(x[0]), np.int32(x[1]), np.uint32(7), np.intp(2), np.bool_(1)
    return [x.astype(t) for t in types], scalars, x.astype(np.float32) * 2.0, x.astype(int) / 2


@case(normal((2, 3)), lambda r: (np.ones(4, dtype=np.float32),), lambda r: (np.arange(3),))
def ask_about_dtypes(x):
    if np.issubdtype(x.dtype, np.integer):
        limit = np.iinfo(x.dtype).max
    else:
        limit = np.finfo(x.dtype).eps
    wide = np.zeros(2, dtype=np.result_type(x, np.float32))
    return limit, wide, x.dtype == np.dtype("float64"), np.issubdtype(x.dtype, np.floating)


@case(normal((2, 3)), lambda r: (2.5,), lambda r: ([1j, 2.0],))
def ask_about_values(x):
    kinds = isinstance(x, np.ndarray), np.isscalar(x), np.iterable(x), np.iscomplexobj(x)
    return kinds, np.shape(x), np.ndim(x), np.size(x), np.isreal(x)


@case(normal((2, 3)))
def attributes_and_python_values(x):
    return x.shape, x.ndim, x.size, x.itemsize, len(x), x.tolist(), x[0, 1].item(), x.flat[4]


# Shape


@case(normal((2, 3, 4)), wrt=(0,))
def reshape_and_flatten(x):
    return score(x.reshape(-1, 4), np.reshape(x, (4, 6), order="F"), x.T.ravel(), x[:, 1].flatten())


@case(normal((2, 3, 4)), wrt=(0,))
def permute_axes(x):
    return score(
        np.transpose(x, (1, 2, 0)),
        x.transpose(2, 1, 0),
        np.swapaxes(x, 0, 1),
        np.moveaxis(x, 0, -1),
        x.mT,
    )


@case(lambda r: (r.normal(size=(3, 1)), 0.4), wrt=(0, 1))
def add_and_drop_axes(x, c):
    return score(
        np.expand_dims(x, 0),
        np.squeeze(x),
        x[np.newaxis].squeeze(axis=0),
        np.atleast_1d(c),
        np.atleast_2d(x[:, 0]),
    )


@case(normal((3, 1), 4), wrt=(0, 1))
def broadcast_explicitly(a, b):
    p, q = np.broadcast_arrays(a, b)
    return score(p, q, np.broadcast_to(b, (2, *np.broadcast_shapes(a.shape, b.shape))))


@case(normal((2, 3), (2, 3)), wrt=(0, 1))
def join(a, b):
    return score(
        np.concatenate([a, b, a], axis=1),
        np.stack([a, b], axis=-1),
        np.vstack([a, b[0]]),
        np.hstack([a[0], 1.0, b[1]]),
        np.column_stack([a.T, b[0]]),
    )


@case(normal((2, 2), 2), wrt=(0, 1))
def join_by_shorthand(a, v):
    blocks = np.block([[a, v[:, None]], [np.zeros((1, 2)), np.ones((1, 1))]])
    return score(np.r_[0, v, v[-1]], np.c_[a, v], blocks, np.dstack([a, a.T]))


@case(normal((4, 6)), wrt=(0,))
def split(x):
    top, bottom = np.vsplit(x, 2)
    return score(
        *np.split(x, [1, 4], axis=1), *np.array_split(x[0], 4), top * bottom, *np.hsplit(x, 3)
    )


@case(normal(5, (2, 3)), wrt=(0, 1))
def grow_and_shrink(v, a):
    return score(
        np.append(v, a[0, 0]),
        np.append(a, [v[:3]], axis=0),
        np.insert(v, 2, a[1, 1]),
        np.delete(a, 1, axis=1),
        np.resize(v, (2, 4)),
    )


@case(normal((2, 3)), wrt=(0,))
def tile_and_repeat(x):
    return score(
        np.tile(x, (2, 2)), np.repeat(x, 2), np.repeat(x, [2, 0, 1], axis=1), x.repeat(2, 0)
    )


@case(normal((3, 4)), wrt=(0,))
def flip_and_roll(x):
    return score(np.flip(x), np.flipud(x), np.fliplr(x), np.rot90(x), np.roll(x, -1, axis=1))


@case(normal((3, 4)), wrt=(0,))
def pad(x):
    return score(
        np.pad(x, 1),
        np.pad(x, ((0, 1), (2, 0)), constant_values=1.5),
        np.pad(x, 1, mode="edge"),
        np.pad(x[0], 2, mode="reflect"),
        np.pad(x[1], (1, 3), mode="wrap"),
    )


# Indexing


@case(lambda r: (r.normal(size=(3, 4, 5)), np.array([2, 0, 2, -1])), wrt=(0,))
def index_by_slices_and_arrays(x, i):
    return score(
        x[::-1, 1:, ::2], x[..., -1], x[i], x[i, :, i], x[0][np.ix_(i, [1, 3])], x[np.s_[1:]]
    )


@case(lambda r: (r.normal(size=(3, 4)), r.integers(0, 4, size=(3, 1))), wrt=(0,))
def take_and_put(x, i):
    y = x.copy()
    np.put_along_axis(y, i, 2 * x[:, :1], axis=1)
    return score(np.take(x, [0, 5, 5]), x.take([3, 1], axis=1), np.take_along_axis(x, i, axis=1), y)


@case(normal((3, 4)), uniform(-2, -1, (2, 2)), wrt=(0,))
def boolean_masks(x):
    y = x.copy()
    y[x < 0] = x[x < 0] ** 2
    y[x > 1] = 0
    return score(
        x[x > 0], x[x[:, 0] > 0], y, np.extract(x > 0.3, x), np.compress(x[0] > 0, x, axis=1)
    )


@case(normal((3, 4)), lambda r: (np.zeros((2, 2)),))
def positions_of_true(x):
    m = x > 0.2
    return (
        np.nonzero(m),
        np.where(m),
        np.flatnonzero(m),
        np.argwhere(m),
        np.count_nonzero(m, axis=0),
    )


@case(normal((3, 4), 4), wrt=(0, 1))
def choose_elementwise(x, y):
    return score(
        np.where(x > y, x * y, 0.0),
        np.clip(x, -0.5, 0.5),
        x.clip(min=y),
        np.select([x < -1, x < 0.2], [-x, x * y], default=1.0),
    )


# Elementwise


@case(uniform(0.5, 2, (2, 3), 3), wrt=(0, 1))
def arithmetic_by_name(a, b):
    return score(
        np.add(a, b), np.subtract(a, b), np.multiply(a, b), np.divide(a, b), np.negative(a)
    )


@case(uniform(0.5, 2, (2, 3), 3), wrt=(0, 1))
def powers_and_roots(a, b):
    powers = np.power(a, b), np.float_power(a, 3), np.square(b), np.reciprocal(a)
    return score(*powers, np.sqrt(a), np.cbrt(-b))


@case(uniform(0.2, 2, 5), wrt=(0,))
def exponentials_and_logarithms(x):
    logs = np.log(x), np.log1p(x), np.log2(x), np.log10(x)
    return score(np.exp(x), np.expm1(x), np.exp2(x), np.logaddexp(x, np.e), *logs)


@case(uniform(-0.9, 0.9, 5), wrt=(0,))
def trigonometry(x):
    return score(np.sin(np.pi * x), np.cos(x), np.tan(x), np.arcsin(x), np.arccos(x), np.arctan(x))


@case(uniform(-0.9, 0.9, 5), wrt=(0,))
def hyperbolics(x):
    return score(
        np.sinh(x), np.cosh(x), np.tanh(x), np.arcsinh(x), np.arccosh(x + 2), np.arctanh(x)
    )


@case(normal(6, 6), wrt=(0, 1))
def angles(x, y):
    turns = np.deg2rad(40 * x), np.rad2deg(y) / 50, np.unwrap(4 * x)
    return score(np.arctan2(y, x), np.hypot(x, y), np.sinc(x), *turns)


@case(normal((2, 4), 4), wrt=(0, 1))
def signs_and_extremes(x, y):
    sizes = np.abs(x), np.absolute(y), np.fabs(x), np.sign(x) * y
    return score(*sizes, np.maximum(x, y), np.minimum(x, 0), np.fmax(y, np.nan))


@case(lambda r: (np.array([-2.5, -0.5, 0.5, 1.5, 2.567, -7.123]),))
def rounding(x):
    return np.floor(x), np.ceil(x), np.round(x), x.round(1), np.rint(x), np.trunc(x)


@case(lambda r: (3 * r.normal(size=6), 0.7), lambda r: (3 * r.normal(size=6), -1.3), wrt=(0, 1))
def remainders(x, m):
    return score(np.mod(x, m), np.remainder(-x, m), np.fmod(x, m), np.floor_divide(x, m) * x)


@case(lambda r: (r.integers(0, 3, size=(2, 4)), r.integers(0, 3, size=4)))
def comparisons_and_logic(a, b):
    p, q = np.less(a, b), np.greater_equal(a, 1)
    named = np.equal(a, b), np.not_equal(a, b), np.greater(a, b), np.less_equal(a, b)
    return named, np.logical_and(p, q), np.logical_or(p, a), np.logical_not(a), np.logical_xor(p, q)


@case(lambda r: (np.array([1.0, 0.0, -2.0, 3.0]), np.array([0.0, 0.0, 0.0, 2.0])))
def infinities_and_nans(a, b):
    with np.errstate(divide="ignore", invalid="ignore"):
        x = a / b
    tests = np.isnan(x), np.isinf(x), np.isfinite(x), np.isposinf(x), np.isneginf(x)
    return x, tests, np.nan_to_num(x, posinf=9.0, neginf=-9.0), x < np.inf


@case(lambda r: (np.array([1.0, 2.0]), np.array([1.0, 2.0 + 1e-7])), normal(3, 3))
def closeness(a, b):
    gaps = np.nextafter(a, np.inf) - a, np.spacing(b)
    return np.allclose(a, b), np.isclose(a, b, rtol=0, atol=1e-9), np.array_equal(a, b), gaps


@case(normal(4, 4), wrt=(0, 1))
def complex_numbers(x, y):
    z = (x + 1j * y).astype(np.complex128)
    w = np.exp(z) * np.conj(z) / (2 + z.conj() ** 2)
    return score(np.real(w), np.imag(w), np.abs(w), np.angle(z), np.sqrt(z).real, np.log(z).imag)


@case(lambda r: (r.normal(size=5), np.array([2.0, 0.0, -1.0, 0.0, 0.5])), wrt=(0,))
def ufunc_out_and_where(x, d):
    ratio = np.divide(x, d, out=np.zeros_like(x), where=d != 0)
    y = np.empty(5)
    np.multiply(x, x, out=y)
    np.exp(-y[1:], out=y[:-1])
    return score(ratio, y, np.log(x, out=np.ones(5), where=x > 0))


@case(lambda r: (r.normal(size=(3, 4)), np.array([0, 2, 0, 0])), wrt=(0,))
def ufunc_methods(x, i):
    bins = np.zeros(3)
    np.add.at(bins, i, x[0])
    return score(
        bins,
        np.subtract.outer(x[0], x[:, 1]),
        np.multiply.reduce(x, axis=1),
        np.maximum.accumulate(x, axis=1),
        np.add.reduceat(x[1], [0, 3]),
    )


@case(normal((2, 3)), wrt=(0,))
def map_a_python_function(x):
    leaky = np.vectorize(lambda v: v if v > 0 else 0.1 * v)
    y = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        y[index] = x[index] ** 2 * sum(index)
    return score(leaky(x), np.apply_along_axis(lambda row: row / (row @ row), 1, x), y)


# Reductions


@case(normal((2, 3, 4)), wrt=(0,))
def sums_and_products(x):
    sums = np.sum(x, axis=(0, 2)), x.sum(-1, keepdims=True), np.sum(x, where=x > 0)
    return score(*sums, np.prod(x, axis=1), x[0, 0].prod())


@case(lambda r: (r.normal(size=(3, 2, 4)), r.uniform(1, 2, 4)), wrt=(0, 1))
def moments(x, w):
    spreads = np.std(x, axis=0), x.std(ddof=1), np.var(x, axis=(1, 2), keepdims=True), x.var(0)
    return score(np.mean(x, axis=(0, 1)), x.mean(), np.average(x, axis=2, weights=w), *spreads)


@case(normal((2, 3, 4)), wrt=(0,))
def largest_and_smallest(x):
    named = np.max(x, axis=(0, 2)), np.min(x, axis=1, keepdims=True), np.amax(x), np.amin(x, 0)
    return score(*named, x.max(-1), x.min(), np.ptp(x, axis=2))


@case(lambda r: (r.integers(0, 3, size=(3, 4)),))
def positions_of_extremes_and_truth(x):
    where = np.argmax(x, axis=1), np.argmin(x), x.argmin(0), np.unravel_index(x.argmax(), x.shape)
    return where, np.any(x > 1, axis=0), np.all(x), (x < 3).all(axis=1), x.any(), (x > 0).sum()


@case(normal((3, 6)), normal((2, 5)), wrt=(0,))
def order_statistics(x):
    return score(
        np.median(x), np.median(x, axis=1), np.percentile(x, [10, 75]), np.quantile(x, 0.3, 1)
    )


@case(with_gaps, wrt=(0,))
def reductions_that_skip_nan(x):
    return score(np.nansum(x, axis=0), np.nanmean(x, axis=1), np.nanmax(x), np.nanmin(x, axis=1))


@case(normal((3, 8), 8), wrt=(0, 1))
def covariance(x, y):
    return score(np.cov(x), np.cov(x.T, rowvar=False, bias=True), np.corrcoef(x[0], y))


@case(normal((3, 4)), lambda r: (np.array([[2.0, 0.0, 3.0], [1.0, -1.0, 0.5]]),), wrt=(0,))
def running_totals_and_differences(x):
    running = np.cumsum(x), x.cumsum(axis=0), np.cumprod(x, axis=1)
    return score(*running, np.diff(x, axis=0), np.diff(x, n=2), np.gradient(x[0], 0.5))


# Sorting, searching and counting


@case(normal((3, 5)), wrt=(0,))
def sorting(x):
    y = x.copy()
    y.sort(axis=0)
    smallest = np.sort(x[1][np.argpartition(x[1], 2)[:2]])
    return score(np.sort(x), y, x[0][np.argsort(-x[1])], np.partition(x[2], 3)[3], smallest)


@case(lambda r: (r.integers(0, 4, size=9), r.normal(size=9)))
def searching(keys, x):
    edges = np.array([-1.0, 0.0, 0.5])
    orders = keys.argsort(kind="stable"), np.lexsort((x, keys))
    return orders, np.searchsorted(np.sort(keys), [1, 2], side="right"), np.digitize(x, edges)


@case(lambda r: (r.integers(0, 7, size=10), np.array([1, 2, 3, 9])))
def sets(a, b):
    full = np.unique(a, return_index=True, return_inverse=True, return_counts=True)
    return np.unique(b), full, np.isin(a, b), np.setdiff1d(a, b), np.intersect1d(a, b)


@case(lambda r: (r.normal(size=20), r.random(20), r.integers(0, 4, size=20)), wrt=(0, 1))
def histograms(x, w, labels):
    counts, edges = np.histogram(x, bins=4)
    weighted, _ = np.histogram(x, bins=[-3, -0.5, 0, 3], weights=w)
    return score(
        counts, edges, weighted, np.bincount(labels), np.bincount(labels, w * x, minlength=6)
    )


# Signals and polynomials


@case(
    lambda r: (r.uniform(0, 6, 7), np.cumsum(r.uniform(0.5, 1.5, 5)), r.normal(size=5)),
    wrt=(0, 1, 2),
)
def interpolate_and_integrate(x, xp, fp):
    return score(np.interp(x, xp, fp), np.trapezoid(fp, xp), np.trapezoid(x, dx=0.1))


@case(normal(7, 3), wrt=(0, 1))
def convolution(x, k):
    return score(np.convolve(x, k), np.convolve(x, k, mode="same"), np.correlate(x, k, "valid"))


@case(normal(4, 7, 7), wrt=(0, 1, 2))
def polynomials(c, x, y):
    return score(np.polyval(c, x), np.polyfit(x, y, 2), np.vander(x, 3), np.polyder(c))


@case(normal(8), normal(7), wrt=(0,))
def fourier_1d(x):
    n = len(x)
    slope = np.fft.ifft(2j * np.pi * np.fft.fftfreq(n) * np.fft.fft(x)).real
    half = np.fft.rfft(x)
    return score(slope, np.abs(half), np.fft.irfft(half / (1 + np.fft.rfftfreq(n)), n))


@case(normal((4, 5), (4, 5)), wrt=(0, 1))
def fourier_2d(image, kernel):
    spectrum = np.fft.fftshift(np.fft.fft2(image) * np.fft.fftn(kernel))
    return score(spectrum.imag / 10, np.fft.ifft2(np.fft.ifftshift(spectrum)).real)


# Linear algebra


@case(normal((2, 3, 4), (4, 3), 3), wrt=(0, 1, 2))
def products(a, b, v):
    vectors = np.outer(v, b[0]), np.inner(b, v), np.vdot(b, b), np.cross(b, v)
    return score(np.matmul(a, b), np.dot(b, v), a.dot(b), v @ a, *vectors)


@case(normal((2, 3, 4), (4, 3), (3, 3)), wrt=(0, 1, 2))
def contractions(a, b, c):
    return score(
        np.einsum("bij,jk,kl->bil", a, b, c),
        np.einsum("ii->i", c),
        np.einsum("...j,jk", a, b),
        np.tensordot(a, b, axes=([1, 2], [1, 0])),
        np.kron(c, b[:2]),
    )


@case(lambda r: (r.normal(size=(3, 3)) + 3 * np.eye(3), r.normal(size=(3, 2))), wrt=(0, 1))
def solve_and_invert(a, b):
    sign, logdet = np.linalg.slogdet(-a)
    solved = np.linalg.solve(a, b), np.linalg.solve(a, b[:, 0]), np.linalg.inv(a)
    return score(*solved, np.linalg.det(a) / 20, sign * logdet, np.linalg.matrix_power(a / 3, 3))


@case(normal((3, 4)), wrt=(0,))
def norms(x):
    norm = np.linalg.norm
    return score(
        norm(x), norm(x, axis=1, keepdims=True), norm(x[0], 1), norm(x[1], np.inf), norm(x, 2)
    )


@case(normal((4, 4)), wrt=(0,))
def symmetric_factorisations(a):
    s = a @ a.T + np.eye(4)
    w, v = np.linalg.eigh(s)
    return score(np.linalg.cholesky(s), w, (v * np.log(w)) @ v.T, np.linalg.eigvalsh(a + a.T))


@case(uniform(0.1, 1, (4, 4)), wrt=(0,))
def general_eigenproblem(a):
    w, v = np.linalg.eig(a)
    leading = v[:, np.argmax(w.real)].real
    return score(np.true_divide(leading, leading.sum()), np.abs(np.linalg.eigvals(a)).max())


@case(lambda r: (np.diag([1.0, 4.0]),), lambda r: (np.diag([1.0, -4.0]),), raises=True)
def factorisation_that_fails(a):
    try:
        return np.linalg.inv(a - a[0, 0] * np.eye(2))
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(a)


@case(normal((5, 3)), normal((3, 4)), wrt=(0,))
def svd_and_qr(a):
    """The sign of each vector is the library's choice, so only what is free of it counts."""
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    q, r = np.linalg.qr(a)
    signs = np.sign(np.diag(r))
    return score(s, u @ vt, q * signs, signs[:, None] * r, np.linalg.matrix_rank(a))


@case(normal((6, 3), 6), wrt=(0, 1))
def least_squares(a, b):
    x, residual, rank, singular = np.linalg.lstsq(a, b, rcond=None)
    return score(x, residual, rank, singular, np.linalg.pinv(a))


# math


@case(lambda r: (0.7, 1.9), wrt=(0, 1))
def math_elementary(x, y):
    logs = math.log(y), math.log(y, x), math.log1p(x), math.log2(y), math.log10(y)
    powers = math.exp(x), math.expm1(x), math.sqrt(y), math.pow(x, y), math.hypot(x, y)
    trig = math.sin(x), math.cos(math.pi * y), math.tan(x), math.atan2(x, -y), math.acos(x)
    other = math.tanh(x), math.erf(x), math.lgamma(y), math.gamma(y), math.fabs(-x)
    return score(*logs, *powers, *trig, *other)


@case(lambda r: (-2.5, 6), lambda r: (7.25, 0))
def math_exact(x, n):
    whole = math.floor(x), math.ceil(x), math.factorial(n), math.comb(n + 2, 2), math.gcd(n, 4)
    tests = math.isnan(x), math.isfinite(x * math.inf), math.isclose(x, 7.25)
    return whole, tests, math.prod([x, n, 2]), math.fsum([1e16, x, -1e16]), math.copysign(n, x)


# SciPy


@case(uniform(0.5, 4, 5, 5), wrt=(0, 1))
def special_gamma(a, b):
    sp = scipy.special
    return score(sp.gammaln(a), sp.gamma(b), sp.digamma(a), sp.polygamma(1, b), sp.betaln(a, b))


@case(lambda r: (r.normal(size=5), r.uniform(0.1, 0.9, 5)), wrt=(0, 1))
def special_links(x, p):
    sp = scipy.special
    return score(sp.erf(x), sp.erfc(x), sp.ndtr(x), sp.expit(x), sp.logit(p))


@case(lambda r: (r.normal(size=(3, 4)), np.array([0, 2, 1, 0])), wrt=(0,))
def special_probabilities(x, counts):
    sp = scipy.special
    p = sp.softmax(x, axis=1)
    totals = sp.logsumexp(x), sp.logsumexp(x + 800, axis=0, keepdims=True) - 800
    return score(p, sp.log_softmax(x, axis=0), sp.xlogy(counts, p), *totals)


@case(normal((3, 3), (3, 2)), wrt=(0, 1))
def scipy_linear_algebra(a, b):
    sl = scipy.linalg
    s = a @ a.T + np.eye(3)
    lower = sl.cholesky(s, lower=True)
    solved = sl.solve_triangular(lower, b, lower=True), sl.cho_solve(sl.cho_factor(s), b)
    return score(*solved, sl.solve(s, b), sl.expm(a), sl.block_diag(a, b))
