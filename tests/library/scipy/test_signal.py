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
        "signal.medfilt(line * p + q * lines[0], 5)",
        "signal.upfirdn(times * p, lines * q, 3, 2)",
        "signal.resample_poly(np.exp(line * p + q), 4, 6)",
        "signal.hilbert(np.exp(p * image + q), axis=0)",
        "signal.detrend(np.exp(p * line) * q, bp=[10, 31])",
        "signal.resample(np.exp(p * line + q), 20, window='hann')",
        "signal.resample(np.exp(p * line + q * 1j), 72)",
        "signal.welch(np.exp(p * lines.T), q, nperseg=15, axis=0, nfft=18, detrend='linear')[1]",
        "signal.periodogram(np.exp(p * line + 1j * lines[0]), q, 'hann', 40)",
        "signal.coherence(np.exp(p * line), np.sin(q * lines[0]), nperseg=16)",
        "signal.spectrogram(np.exp(p * lines), q, nperseg=16)[2]",
        "signal.freqz([p, q, 1], [1, -p], 20, fs=q, include_nyquist=True)",
        "signal.sosfreqz(signal.butter(5, p / q, output='sos'), times)",
        "signal.butter(3, p, 'high', fs=3 * q)",
        "signal.butter(3, [p / 3, q / 2], 'bandstop', output='sos')",
        "signal.cheby2(3, 30, [p / 3, q / 2], 'band')",
        "signal.firwin(11, [p / 3, q / 2], pass_zero=False, window=('kaiser', 3.0))",
        "signal.iirnotch(p, 9 * q)",
        "signal.lsim(([p, 1], [q, 1, 2]), line, np.arange(60) * 0.1 * q)[1]",
        "signal.lsim(signal.StateSpace([[0, 1], [-p, -q]], [[0], [1]], [1, 0], 0), "
        "times, times)[2]",
        "signal.step(signal.TransferFunction([p, q], [q, 1, 2]), T=times)[1]",
        "signal.lti([p], [1, q, 2]).impulse(T=times)[1]",
        "signal.bode(([p], [1, 1, q, 2]), 3 * times)",
    ],
)
@pytest.mark.usefixtures("fallback")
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


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
def test_a_leading_zero_of_a_numerator_has_a_slope(load):
    model = "signal.step(signal.lti([p, 1, q], [q, 1, 2]), T=times)[1]"
    check(load, model, (0, 1.2), may_do_more=False)


def test_the_slope_by_a_ripple_is_unknown():
    def first_tap(ripple, cutoff):
        return signal.cheby1(2, ripple, cutoff)[0][0]

    slopes = anfir.compile(anfir.grad(first_tap, (0, 1)), backend="numpy")(1.0, 0.3)
    assert list(np.isnan(slopes)) == [True, False]
