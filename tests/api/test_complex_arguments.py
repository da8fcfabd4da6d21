"""Complex arguments and results of the transforms. The gradient by `x + iy` is `d/dx - i d/dy`."""

import numpy as np
import pytest
from checks import normal
from conformance.compare import assert_same

import anfir

Z, W = normal(3, seed=1) + 1j * normal(3, seed=2), normal(3, seed=3) + 1j * normal(3, seed=4)
MATRIX = normal(2, 3, seed=5) + 1j * normal(2, 3, seed=6)


@pytest.mark.parametrize(
    "z", [1 + 2j, np.complex64(1 - 1j), Z, Z.astype(np.complex64), Z[0, ...]], ids=range(5)
)
def test_gradient_has_the_type_of_its_argument(jit, z):
    slope = jit(anfir.grad(lambda z: np.sum(np.abs(z) ** 2)))(z)
    assert type(slope) is type(z)
    assert_same(np.asarray(slope), np.asarray(2 * z.conjugate()), 1e-6)


def test_trees_and_writes(jit):
    def energy(model):
        field = model["field"].copy()
        field[1:] *= np.exp(1j * model["phase"])
        return np.abs(np.fft.fft(field) @ W + model["bias"])

    anfir.check_grad(energy, {"field": Z, "phase": 0.3, "bias": 1j})
    assert_same(
        jit(anfir.grad(lambda x: anfir.grad(lambda z: abs(z) ** 2)(x * 1j).imag))(3.0), -2.0
    )


def test_check_grad_tries_both_parts():
    wrong = anfir.custom_vjp(lambda z: z)
    wrong.defvjp(lambda z: (z, None), lambda _, g: (np.conj(g),))
    with pytest.raises(AssertionError, match="imaginary part"):
        anfir.check_grad(lambda z: abs(wrong(z)), 1 + 2j)


def test_jvp_and_vjp_are_transposes():
    def fn(z):
        return np.conj(z) * z**2

    _, tangent = anfir.jvp(fn, (Z,), (W,))
    assert_same(tangent, np.conj(W) * Z**2 + 2 * np.abs(Z) ** 2 * W)
    (pulled,) = anfir.vjp(fn, Z)[1](MATRIX[0])
    assert (pulled @ W).real == pytest.approx((MATRIX[0] @ tangent).real)


@pytest.mark.parametrize("matrix", [MATRIX, MATRIX.T], ids=["reverse", "forward"])
def test_jacobians(jit, matrix):
    z = Z[: matrix.shape[1]]
    assert_same(jit(anfir.jacobian(lambda z: matrix @ z**2))(z), 2 * matrix * z)
    assert_same(jit(anfir.jacobian(lambda x: matrix @ x))(z.real), np.array(matrix, order="C"))
    assert_same(jit(anfir.jacobian(lambda z: (matrix @ z).imag))(z), -1j * matrix)
    with pytest.raises(anfir.CompileError, match="not holomorphic"):
        jit(anfir.jacobian(lambda z: matrix @ z.conj()))(z)


def test_rules_see_the_users_convention(jit):
    backward, forward = anfir.custom_vjp(np.exp), anfir.custom_jvp(np.exp)
    backward.defvjp(lambda z: (np.exp(z), z), lambda z, g: (g * np.exp(z),))
    forward.defjvp(lambda zs, ts: (np.exp(zs[0]), ts[0] * np.exp(zs[0])))
    for exp in (backward, forward):
        assert_same(jit(anfir.grad(lambda z, exp=exp: (exp(z) @ W).real))(Z), W * np.exp(Z))
        assert_same(anfir.jvp(exp, (Z,), (W,))[1], W * np.exp(Z))
    buffer = np.zeros(3, complex)
    jit(anfir.grad(lambda z: (anfir.grad_into(z, buffer) @ W).real))(Z)
    assert_same(buffer, W)


def test_a_limit_at_a_pole():
    assert_same(anfir.grad(lambda z: np.cos(2 * np.sqrt(z.real)) + z.imag)(0j), -2 - 1j, 1e-6)
