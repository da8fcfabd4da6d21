"""`np.fft`, `scipy.linalg`, and the functions that have no rule."""

import numpy as np
import pytest
import scipy.linalg as sl
import scipy.ndimage
import scipy.special
from checks import gradient_agrees, needs_python, normal, same_as_cpython

import anfir

SPD = normal(4, 4) @ normal(4, 4).T + 4 * np.eye(4)
FUNCTIONS = {
    "fft": lambda x: np.fft.fft(x, 7, axis=0, norm="ortho"),
    "ifft": lambda x: np.fft.ifft(x + 1j * x[::-1], 3, norm="forward"),
    "rfft": lambda x: np.fft.rfft(x, axis=0),
    "irfft": lambda x: np.fft.irfft(x * (1 + 2j)),
    "odd irfft": lambda x: np.fft.irfft(x * (1 + 2j), 5, 0),
    "fftn": lambda x: np.fft.fftshift(np.fft.ifftn(x, (3, 5), (0, 1))),
    "shift": lambda x: np.fft.ifftshift(x[:3], 0) * np.fft.fftfreq(4, 0.5),
    "cholesky": lambda x: sl.cholesky(SPD + 0.1 * x),
    "cho_solve": lambda x: sl.cho_solve(sl.cho_factor(SPD + 0.1 * x, lower=True), x[0]),
    "triangular": lambda x: sl.solve_triangular(x, x, "T", unit_diagonal=True),
    "expm": lambda x: sl.expm(5 * x) / 1e3,
    "block_diag": lambda x: sl.block_diag(x, 2, x[0]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_gradient(name, backend):
    f, x, weights = FUNCTIONS[name], normal(4, 4, seed=3), normal(99)

    def score(x):
        y = f(x)
        return np.sum((y.real + 2 * y.imag).ravel() * weights[: y.size])

    result = anfir.compile(f, backend=backend)(x)
    np.testing.assert_allclose(result, f(x), rtol=1e-10, atol=1e-13, strict=True)
    gradient_agrees(score, x, backend=backend)


def test_single_precision_stays_single(jit):
    assert jit(lambda x: np.fft.rfft(x))(np.ones(4, np.float32)).dtype == np.complex64


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.special.spence(x),
        lambda x: scipy.special.struve(0, x[0]),
        lambda x: scipy.ndimage.distance_transform_edt(x > 0, x[0, :2] ** 2),
        lambda x: sl.lu(x)[2],
    ],
)
@pytest.mark.usefixtures("fallback")
def test_function_without_a_rule_runs_but_has_no_gradient(f, jit):
    x = normal(12, 12)
    np.testing.assert_array_equal(jit(f)(x), f(x), strict=True)
    with pytest.raises(anfir.CompileError, match=r"gradient|a transform cannot follow"):
        jit(anfir.grad(lambda x: np.sum(f(x))))(x)
    with pytest.raises(anfir.CompileError, match="not supported"):
        jit(f, strict=True)(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.special.spence(x, x),
        lambda x: sl.lu(x, overwrite_a=True),
        lambda x: np.real_if_close(x),
    ],
)
def test_function_that_writes_or_gives_a_view_needs_python(f, backend):
    needs_python(f, normal(3, 3), backend=backend, match="not supported")


@pytest.mark.usefixtures("fallback")
def test_function_that_writes_a_file_is_not_tried(jit, tmp_path, monkeypatch):
    def save(x):
        np.save("saved", x)

    monkeypatch.chdir(tmp_path)
    with pytest.raises(anfir.CompileError, match="not supported"):
        jit(save, strict=True)(normal(3, 3))
    assert not list(tmp_path.iterdir())
    jit(save)(normal(3, 3))
    np.testing.assert_array_equal(np.load("saved.npy"), normal(3, 3))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sl.inv(x[:3]),
        lambda x: sl.solve(x[:3], x[0, :3]),
        lambda x: sl.cholesky(x[:3]),
        lambda x: sl.expm(x[:3]),
        lambda x: sl.solve(-x, x, assume_a="pos"),
        lambda x: np.fft.fftfreq(x[0, 0]),
        lambda x: np.fft.fftfreq(-len(x)),
    ],
)
def test_error_has_the_same_class(f):
    with pytest.raises(ValueError) as expected:
        f(SPD)
    with pytest.raises(ValueError) as raised:
        anfir.compile(f, backend="numpy")(SPD)
    assert raised.type is expected.type


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sl.inv((9 * x).astype(np.int16)),
        lambda x: sl.det(np.stack((x, 2 * x))),
        lambda x: sl.cholesky(x[0, 0]),
        lambda x: sl.qr(x[:, :2]),
        lambda x: sl.eigh(x, subset_by_index=[0, 1]),
    ],
)
def test_unusual_call_goes_to_scipy(f):
    same_as_cpython(f, SPD, backend="numpy")


def test_eigenvectors_are_scipys_even_where_values_repeat(backend):
    same_as_cpython(lambda x: sl.eigh(x), np.eye(4) + 1, backend=backend)
    same_as_cpython(lambda x: sl.eigh(x, lower=False), normal(6, 6), backend=backend)


def test_norm_of_a_vector_does_not_overflow(backend):
    same_as_cpython(lambda x: sl.norm(x), 1e200 * normal(3), backend=backend)


def test_lu_solve_of_a_stack_of_factors(backend):
    def solve(factors, b):
        return sl.lu_solve((factors, np.arange(3)), b)

    same_as_cpython(solve, normal(2, 3, 3), np.ones(3), backend=backend)
