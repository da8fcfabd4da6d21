"""`scipy.fft`, and the corners that `np.fft` shares with it."""

import numpy as np
import pytest
import scipy.fft
from checks import gradient_agrees, normal
from exact import agrees

import anfir
from tests.library.scipy.two_parameters import check

X = normal(3, 4, 5)
Z = X + 1j * normal(3, 4, 5, seed=1)
both_modules = pytest.mark.parametrize("module", [np.fft, scipy.fft], ids=["numpy", "scipy"])


@both_modules
def test_lengths_known_at_run_time(module, backend):
    def f(x, z, n):
        real = module.rfft(x, n, 1), module.ihfft(x, n), module.rfftn(x, (n, 3), (2, 0))
        halves = module.irfft(z, n, 0), module.hfft(z, n), module.irfftn(z, (-1, n), (0, 1))
        return *real, *halves, module.ifft2(z, [n, -1]), module.fftn(z, axes=range(2))

    for n in (1, 2, 7, 8, 0, -1, -2):
        agrees(f, backend, X, Z, n)


@both_modules
def test_gradient_through_padding_and_cutting(module, backend):
    def f(x):
        z = module.rfftn(x, (5, 2, 6), (0, 1, 2), "ortho") + module.ihfft(x[0, 0], 7)
        back = module.irfft2(z * z, (3, 5), norm="forward"), module.hfft(z, 10, 0)
        return np.sum(np.sin(back[0])) + np.sum(np.sin(back[1]))

    gradient_agrees(f, X, backend=backend)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
def test_cosines_and_sines_of_every_type(norm):
    def f(x):
        total = 0.0
        for kind in (1, 2, 3, 4):
            for function in (scipy.fft.dct, scipy.fft.idct, scipy.fft.dst, scipy.fft.idstn):
                total += np.sum(np.sin(function(x, kind, 3 + kind, -1, norm) / 3 + 1))
        return total

    agrees(f, "numpy", X[0], rtol=1e-12)
    gradient_agrees(f, X[0], backend="numpy")


def test_numpy_may_transform_an_axis_twice(backend):
    def f(x):
        return np.fft.fftn(x, (3, 6), (1, 1)), np.fft.irfftn(x, (5, 2, 4), (0, 0, 1))

    agrees(f, backend, X)
    gradient_agrees(lambda x: np.sum(abs(f(x)[0])) + np.sum(f(x)[1] ** 2), X, backend=backend)


@both_modules
def test_memory_order_that_a_branch_chooses(module, backend):
    def f(z, flag):
        a = z.T if flag else z.transpose(1, 0, 2)
        return module.fft(a, axis=1), module.irfft2(a), module.rfft(a.real, 3), module.fftshift(a)

    for flag in (True, False):
        agrees(f, backend, Z, flag)


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.float32, np.complex64])
def test_dtypes(dtype):
    def f(x):
        return scipy.fft.fft(x), scipy.fft.irfft(x), scipy.fft.rfft2(x.real), np.fft.hfft(x)

    agrees(f, "numpy", (3 * X).astype(dtype))


def test_overwrite_x_writes_where_scipy_does(jit):
    def f(x, z, n):
        first = scipy.fft.fft(z, n, overwrite_x=True)
        first[0] = 0
        second = scipy.fft.ifftn(z[1:], 2, 1, None, True)
        return (
            first,
            second,
            scipy.fft.fft(x, overwrite_x=True),
            scipy.fft.irfft(z, overwrite_x=True),
        )

    for n in (3, 5, 8):
        found, wanted = (g(X.copy(), z := Z.copy(), n) + (z,) for g in (jit(f), f))
        for pair in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(*pair, strict=True)


def test_workers_and_fast_lengths(backend):
    def f(x, workers, n):
        sizes = scipy.fft.next_fast_len(n), scipy.fft.next_fast_len(13, True)
        return scipy.fft.rfft(x, sizes[0], workers=workers), sizes, scipy.fft.rfftfreq(n, 0.5)

    for workers, n in ((1, 13), (2, 17), (-1, 1), (0, 3), (-(10**6), 3), (1, -1)):
        agrees(f, backend, X, workers, n)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.fft.fftn(x, axes=(0, 0)),
        lambda x: scipy.fft.fftn(x, (2, 2, 2, 2)),
        lambda x: scipy.fft.fft2(x[0, 0]),
        lambda x: scipy.fft.fft(x, axis=3),
        lambda x: scipy.fft.fft(x, 2.0),
        lambda x: scipy.fft.fft(x, norm="none"),
        lambda x: scipy.fft.rfft(x * 1j),
        lambda x: scipy.fft.irfft(x[..., :1]),
        lambda x: np.fft.fft(x[0, 0, 0]),
        lambda x: np.fft.fftn(x, 3),
        lambda x: np.fft.ihfft(x * 1j),
    ],
)
def test_errors(f):
    with pytest.raises((TypeError, ValueError, IndexError)) as original:
        f(X)
    with pytest.raises(original.type):
        anfir.compile(f, backend="numpy")(X)


def test_vmap(jit):
    found = jit(anfir.vmap(lambda x: scipy.fft.rfft2(x, (3, 6))))(X)
    np.testing.assert_allclose(found, scipy.fft.rfft2(X, (3, 6)), 1e-13, 1e-13)


@pytest.mark.parametrize(
    "model",
    [
        "fft.hfft2(image * p + 1j * q)",
        "fft.ihfftn(image * p + q, norm='forward')",
        "fft.dct(image * p + q, norm='ortho', orthogonalize=True)",
        "fftpack.idctn(image * p + q)",
        "fftpack.ifft(image * p + q, 5, 0)",
    ],
)
def test_derivatives_of_the_rarer_transforms(load, model):
    check(load, model, may_do_more=False)
