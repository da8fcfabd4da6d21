"""The derivatives of `scipy.signal`."""

import numpy as np
import pytest
from checks import gradient_agrees, normal
from scipy import signal

import anfir
from anfir.ops.filters import convolve
from tests.library.scipy.two_parameters import check

SECTIONS = "[[p, q, 1, 1, -p, 0.2], [1, p, 0, 1, 0.1 * q, 0]]"


@pytest.mark.parametrize(
    "model",
    [
        "signal.convolve(line + p, q * times**2 + p, 'same')",
        "signal.correlate(kernel * p, image + q * 1j, 'valid')",
        "signal.fftconvolve(kernel + q, image + p, 'same')",
        "signal.oaconvolve(lines * p, kernel + q, 'same', axes=1)",
        "signal.convolve2d(image + p, kernel + q, 'full', 'symm')",
        "signal.correlate2d(image * p, kernel + q, 'same', fillvalue=q)",
        "signal.lfilter([1 - p], [q, -p], line * q)",
        "np.concatenate(signal.lfilter([p, q, 3, 1], [q, -p], lines.T * q, 0, kernel[:, 1:] * p))",
        "signal.lfilter_zi([1 - p, q], [q, -p, 0.1])",
        "signal.filtfilt([1 - p, q], [q, -p, 0.1], lines * q)",
        "signal.filtfilt([1 - p, q], 1, line * q, padtype='constant', padlen=4)",
        f"signal.sosfilt({SECTIONS}, lines.T * q, 0)",
        f"signal.sosfilt({SECTIONS}, line[:4] * q, zi=signal.sosfilt_zi({SECTIONS}))[1]",
        f"signal.sosfiltfilt({SECTIONS}, line * q)",
        "signal.savgol_filter(np.exp(lines * p), 7, 3, 1, q)",
        "signal.savgol_filter(np.exp(line * p + q), 6, 2, mode='nearest')",
    ],
)
def test_derivatives(load, model):
    check(load, model)


@pytest.mark.parametrize("shapes", [[(1500,), (1100,)], [(20, 30), (15, 14)], [(3, 2), (9, 1)]])
def test_each_method_of_the_convolution(shapes):
    a, b = (normal(*shape) for shape in shapes)
    whole = signal.convolve(a, b, method="direct")
    found = convolve.evaluate(a, b, False, *[-1] * a.ndim, *(n + 2 for n in whole.shape))
    np.testing.assert_allclose(found, np.pad(whole, 1), atol=1e-11)


def test_gradient_by_a_whole_signal(backend):
    def misfit(pole, samples):
        smooth = signal.lfilter([1 - pole], [1.0, -pole], samples)
        return np.sum((smooth[:-1] - samples[1:]) ** 2)

    gradient_agrees(misfit, 0.7, normal(20), backend=backend, wrt=(0, 1))


def test_errors_are_scipys():
    slope = anfir.grad(lambda x: signal.filtfilt([1.0, 2.0], [1.0, 0.5], x).sum())
    with pytest.raises(ValueError, match="padlen"):
        anfir.compile(slope, backend="numpy")(normal(4))
