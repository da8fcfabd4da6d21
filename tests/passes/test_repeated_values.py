"""Derivatives of smooth functions where eigenvalues or singular values repeat."""

import numpy as np
import pytest
import scipy.linalg as sl
from checks import gradient_agrees, normal

import anfir

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WEIGHTS, ALONG, ACROSS = normal(3, 3, 3, seed=1)
FRAME, EYE = np.linalg.qr(normal(3, 3))[0], np.eye(3)
RANK_ONE = np.outer(normal(3, seed=2), normal(3, seed=3))


def with_values(*values):
    return FRAME * np.array(values) @ FRAME.T


def logarithm(a):
    w, v = np.linalg.eigh(a.T @ a)
    return np.sum(WEIGHTS * ((v * np.log(w)) @ v.T))


def quadratic_form(a):
    """At the identity, the vectors are multiplied by zeros."""
    w, v = sl.eigh(a + a.T)
    return np.sum(np.log(w / 2) * np.sum(v * WEIGHTS[:, :1], axis=0) ** 2)


def polar(a):
    u, _, vt = np.linalg.svd(a)
    return np.sum((u @ vt - WEIGHTS) ** 2)


def truncated(a):
    u, s, vt = sl.svd(np.vstack((a, a)))
    return np.sum((s[0] * np.outer(u[:3, 0], vt[0]) - WEIGHTS) ** 2)


def energy(a):
    return np.sum(np.linalg.eigvalsh(a.T @ a) ** 1.5)


def whitened_in_range(a):
    w, v = np.linalg.eigh(a[:, :1] @ a[:, :1].T)
    kept = w > 1e-9
    return np.sum(WEIGHTS * ((v[:, kept] / np.sqrt(w[kept])) @ v[:, kept].T))


def propagator(a):
    w, v = np.linalg.eigh(a + a.T + 1j * (a - a.T), "U")
    return np.sum(WEIGHTS * ((v * np.exp(-1j * w)) @ v.conj().T)).imag


def modes(a):
    w, v = sl.eigh(a + a.T, a @ a.T, subset_by_index=[0, 1])
    return np.sum(WEIGHTS * ((v / w) @ v.T))


def ground_state_of_a_ring(a):
    """Its other states come in pairs, whatever the input."""
    ring = np.roll(np.eye(5), 1, 0)
    w, v = np.linalg.eigh(a[0, 0] * (ring + ring.T) + a[0, 1] * np.ones((5, 5)))
    return np.sum((v * np.exp(w)) @ v.T * np.arange(5) * ring) + w[-1] * v[0, -1] ** 2


def slope_of(function):
    return lambda a: anfir.jvp(function, (a,), (ALONG,))[1]


def difference(function, a, direction, step=1e-4):
    return (function(a + step * direction) - function(a - step * direction)) / (2 * step)


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (logarithm, [np.diag([1, 1, 1.5]), EYE, with_values(1, 1 + 1e-12, 2)]),
        (quadratic_form, [EYE]),
        (polar, [FRAME, FRAME + 1e-13 * ALONG]),
        (truncated, [RANK_ONE]),
        (whitened_in_range, [WEIGHTS]),
        (propagator, [0 * EYE]),
        (modes, [with_values(2, 2, 1)]),
        (ground_state_of_a_ring, [EYE]),
    ],
)
@pytest.mark.usefixtures("unverified")
def test_first_derivative_in_both_modes(function, points):
    reverse, forward = (anfir.compile(f(function), backend="numpy") for f in (anfir.grad, slope_of))
    for a in points:
        expected = difference(function, a, ALONG, 1e-5)
        assert [np.sum(reverse(a) * ALONG), forward(a)] == pytest.approx([expected] * 2, 1e-7)


@pytest.mark.usefixtures("unverified")
def test_hessians(backend):
    for function in energy, logarithm:
        hessian = anfir.compile(anfir.hessian(function), backend=backend)(EYE)
        ahead, behind = (difference(function, EYE + k * ACROSS, ALONG) for k in (1e-4, -1e-4))
        found = np.einsum("ij,ijkl,kl", ALONG, hessian, ACROSS)
        assert found == pytest.approx((ahead - behind) / 2e-4, 1e-5)


def test_stack_in_a_loop_keeps_its_digits(backend):
    def twice_rooted(stack):
        for _ in range(2):
            w, v = np.linalg.eigh(stack + stack.mT)
            stack = (v * np.sqrt(w / 2)[:, None]) @ v.mT
        return np.sum(WEIGHTS * stack)

    stack = np.array([EYE, with_values(1, 2, 3), with_values(4, 4, 1)])
    gradient_agrees(twice_rooted, stack, backend=backend)
    slopes = anfir.compile(anfir.grad(twice_rooted), backend=backend)(stack)
    np.testing.assert_allclose(slopes[0], (WEIGHTS + WEIGHTS.T) / 8, 1e-9)


def one_vector(a):
    return np.sum(WEIGHTS[0] * np.linalg.eigh(a)[1][:, 0] ** 2)


def steps_by_its_own_gradient(a):
    return a[0, 0] if anfir.grad(logarithm)(a)[0, 0] < 1e9 else a[1, 1]


@pytest.mark.parametrize(
    ("derivative", "a"),
    [
        (anfir.grad(one_vector), with_values(1, 1, 2)),
        (slope_of(one_vector), np.diag([1.0, 1, 2])),
        (anfir.grad(polar), RANK_ONE),
        (anfir.grad(polar), with_values(0, 1, 2)),
        (anfir.hessian(lambda a: np.linalg.eigvalsh(a)[-1]), EYE),
        (anfir.grad(steps_by_its_own_gradient), EYE),
    ],
)
@pytest.mark.usefixtures("unverified")
def test_what_is_not_smooth_is_refused(derivative, a):
    with pytest.raises(anfir.CompileError, match=r"repeat(?s:.*)test_repeated_values.py:\d+"):
        anfir.compile(derivative, backend="numpy")(a)


def test_vectors_that_complete_a_basis():
    def null_vector(a):
        return np.sum(WEIGHTS[0] * np.linalg.svd(a)[2][-1] ** 2)

    gradient_agrees(null_vector, ALONG[:2], backend="numpy")
    with pytest.raises(anfir.CompileError, match="complete a basis"):
        anfir.compile(anfir.grad(null_vector), backend="numpy")(ALONG[:1])
