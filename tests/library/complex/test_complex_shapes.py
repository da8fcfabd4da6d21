"""Complex arrays in the functions that join, rearrange, view and multiply."""

import numpy as np
import pytest
from checks import gradient_agrees, normal
from conformance.compare import assert_same

import anfir

Z = normal(3, 4) + 1j * normal(3, 4, seed=1)
CALLS = {
    "hstack": lambda z: np.hstack([1j, np.ones(2, np.float32), z[1]]),
    "vstack of a growing list": lambda z: np.vstack([row * row for row in z]),
    "column_stack": lambda z: np.column_stack((z[0], np.arange(4))),
    "append": lambda z: np.append(z.real, z[0, 0]),
    "roll": lambda z: np.roll(z.T, 1, 0),
    "tile": lambda z: np.tile(z[0], (2, 2)),
    "repeat": lambda z: z.repeat(2, 0),
    "delete": lambda z: np.delete(z, 1, 0),
    "triu": lambda z: np.triu(z, 1),
    "trace": lambda z: np.trace(z),
    "diff": lambda z: np.diff(z, 2, axis=0),
    "pad": lambda z: np.pad(z, 1, "wrap"),
    "pad with a constant": lambda z: np.pad(z, 1, constant_values=1),
    "pad with a maximum": lambda z: np.pad(z, 1, "maximum"),
    "diff with a border": lambda z: np.diff(z, prepend=1),
    "trapezoid": lambda z: np.trapezoid(z.real, z),
    "diag": lambda z: np.diag(z[0], 1),
    "view of a diagonal": lambda z: np.diag(z.T, -1),
    "squeeze": lambda z: z[:, None].squeeze(1),
    "swapaxes": lambda z: np.swapaxes(z, 0, -1),
    "atleast_2d": lambda z: np.atleast_2d(z[0]),
    "ascontiguousarray": lambda z: np.ascontiguousarray(z.T),
    "inner": lambda z: np.inner(z, z.real),
    "kron": lambda z: np.kron(z, z[:2]),
    "vdot": lambda z: np.vdot(z, z[::-1]),
    "tensordot": lambda z: np.tensordot(z, z),
    "einsum": lambda z: np.einsum("ij,kj,k->i", z, z, z[:, 0]),
    "solve": lambda z: np.linalg.solve(z[:, :3], z[:, 3]),
    "inv": lambda z: np.linalg.inv(z[:, 1:]),
    "polyval": lambda z: np.polyval(z[0].real, z),
    "round": lambda z: np.round(z, 1),
    "std": lambda z: z.std(0, ddof=1),
    "allclose": lambda z: np.asarray(np.allclose(np.fft.ifft(np.fft.fft(z)), z)),
}


@pytest.mark.parametrize("name", CALLS)
def test_value_layout_and_gradient(name):
    f = CALLS[name]

    def score(x):
        y = f(x * Z)
        return np.sum(np.sin(y.real + 2.0 * y.imag))

    for z in (Z, Z.astype(np.complex64)):
        got, want = anfir.compile(f, backend="numpy")(z), f(z)
        assert_same(got, want)
        assert np.shares_memory(got, z) == np.shares_memory(want, z)
        assert (got.flags.f_contiguous, got.flags.writeable) == (
            want.flags.f_contiguous,
            want.flags.writeable,
        )
    gradient_agrees(score, normal(3, 4, seed=2), backend="numpy")
