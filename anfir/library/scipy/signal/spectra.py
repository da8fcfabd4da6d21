"""What works through a Fourier transform: analytic signals, resampling and power spectra."""

from typing import Any

import numpy as np
from scipy import fft

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import one_axis, refuse
from anfir.library.scipy.signal.arguments import MODULE, as_floats, window_of
from anfir.library.scipy.twins import twin_of

_twin = twin_of(MODULE)


@_twin
def hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    given = np.asarray(x)
    own = one_axis(axis, given.ndim)
    spectrum = fft.fft(given.swapaxes(own, -1), N)
    places = np.arange(spectrum.shape[-1])
    gains = np.where(places == 0, 1, 1 + np.sign(len(places) - 2 * places))
    return fft.ifft(spectrum * gains.astype(spectrum.real.dtype)).swapaxes(own, -1)


@definition()
def _level(x: Any) -> Any:
    return x - x.mean(-1, keepdims=True)


@definition()
def _straightened(x: Any) -> Any:
    ramp = np.arange(x.shape[-1]) - (x.shape[-1] - 1) / 2
    return _level(x) - np.sum(x * ramp, -1, keepdims=True) * (ramp / max(ramp @ ramp, 0.5))


@_twin
def detrend(data: Any, axis: int = -1, type: str = "linear", bp: Any = 0) -> Any:
    x = as_floats(data)
    own = one_axis(axis, x.ndim)
    lines = x.swapaxes(own, -1)
    if type in ("constant", "c"):
        return _level(lines).swapaxes(own, -1)
    found, start = np.zeros(lines.shape, x.dtype), 0
    for end in np.sort(np.append(bp, lines.shape[-1])):
        if end > start:
            found[..., start : int(end)] = _straightened(lines[..., start : int(end)])
            start = int(end)
    return found.swapaxes(own, -1)


@_twin
def resample(
    x: Any, num: int, t: Any = None, axis: int = 0, window: Any = None, domain: str = "time"
) -> Any:
    given = as_floats(x)
    own = one_axis(axis, given.ndim)
    lines, count = given.swapaxes(own, -1), given.shape[own]
    spectrum = fft.fft(lines) if domain == "time" else lines + 0j
    if window is not None:
        is_named = isinstance(window, (str, tuple))
        spectrum = spectrum * (np.fft.fftshift(window_of(window, count)) if is_named else window)
    # Both signs of the highest frequency are kept. If they came from one term, each gets half.
    top = min(count, num) // 2
    frequencies = np.arange(-top, top + 1)
    kept = spectrum[..., frequencies % count] * np.where(2 * abs(frequencies) == count, 0.5, 1)
    moved = np.zeros((*lines.shape[:-1], num), np.complex128)
    moved[..., : top + 1] = kept[..., top:]
    moved[..., num - top :] += kept[..., :top]
    found = (fft.ifft(moved) * (num / count)).swapaxes(own, -1)
    if domain == "time" and not np.iscomplexobj(given):
        found = found.real.astype(given.dtype)
    else:
        found = found.astype(np.result_type(given.dtype, np.complex64))
    return found if t is None else (found, t[0] + (t[1] - t[0]) * (count / num) * np.arange(num))


@definition()
def _segment_window(window: Any, nperseg: Any, count: int) -> Any:
    return window_of(window, min(256 if nperseg is None else int(nperseg), count))


@definition()
def _transforms(x: Any, taper: Any, overlap: int, length: int, trend: Any) -> Any:
    """Of the segments of the last axis, which become the last but one."""
    starts = np.arange(0, x.shape[-1] - len(taper) + 1, len(taper) - overlap)
    segments = x[..., starts[:, None] + np.arange(len(taper))]
    if isinstance(trend, str):
        segments = _level(segments) if trend in ("constant", "c") else _straightened(segments)
    return fft.fft(segments * taper, length)


@definition()
def _powers(
    x: Any,
    y: Any,
    fs: Any,
    taper: Any,
    overlap: int,
    nfft: Any,
    trend: Any,
    is_half: bool,
    scaling: str,
) -> Any:
    """The frequencies, and each segment's cross spectrum with `y`, or else with itself."""
    length = len(taper) if nfft is None else int(nfft)
    first = _transforms(x, taper, overlap, length, trend)
    second = first if y is None else _transforms(y, taper, overlap, length, trend)
    whole = fs * np.sum(taper * taper) if scaling == "density" else np.sum(taper) ** 2
    powers = first.conj() * second / whole
    if (
        np.iscomplexobj(x)
        or (y is not None and np.iscomplexobj(y))
        or not fixed(is_half, "`return_onesided`")
    ):
        return np.fft.fftfreq(length) * fs, powers
    places = np.arange(length // 2 + 1)
    return places / length * fs, powers[..., : len(places)] * np.where(2 * places % length, 2, 1)


@definition()
def _averaged(
    x: Any,
    y: Any,
    fs: Any,
    window: Any,
    nperseg: Any,
    noverlap: Any,
    options: Any,
    axis: int,
    average: str,
) -> Any:
    if average != "mean":
        refuse("only the mean of the segments is supported")
    first = np.moveaxis(np.asarray(x), axis, -1)
    second = None if y is None else np.moveaxis(np.asarray(y), axis, -1)
    count = first.shape[-1]
    if second is not None:
        count = max(count, second.shape[-1])
        first, second = _lengthened(first, count), _lengthened(second, count)
    taper = _segment_window(window, nperseg, count)
    overlap = len(taper) // 2 if noverlap is None else int(noverlap)
    frequencies, powers = _powers(first, second, fs, taper, overlap, *options)
    dtype = np.result_type(
        first.dtype, first.dtype if second is None else second.dtype, np.complex64
    )
    return frequencies, np.moveaxis(powers.mean(-2), -1, axis).astype(dtype)


@definition()
def _lengthened(x: Any, count: int) -> Any:
    return np.concatenate((x, np.zeros((*x.shape[:-1], count - x.shape[-1]), x.dtype)), -1)


@_twin
def csd(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> Any:
    options = nfft, detrend, return_onesided, scaling
    return _averaged(x, y, fs, window, nperseg, noverlap, options, axis, average)


@_twin
def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> Any:
    options = nfft, detrend, return_onesided, scaling
    frequencies, powers = _averaged(x, None, fs, window, nperseg, noverlap, options, axis, average)
    return frequencies, powers.real


@_twin
def coherence(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> Any:
    options = fs, window, nperseg, noverlap, nfft, detrend, True, "density", axis
    frequencies, cross = csd(x, y, *options)
    both = welch(x, *options)[1] * welch(y, *options)[1]
    return frequencies, (cross.real**2 + cross.imag**2) / both


@_twin
def periodogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    given = np.asarray(x)
    part = given[(slice(None),) * one_axis(axis, given.ndim) + (slice(nfft),)]
    options = nfft, detrend, return_onesided, scaling, axis
    return welch(part, fs, "boxcar" if window is None else window, part.shape[axis], 0, *options)


@_twin
def spectrogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> Any:
    if mode != "psd":
        refuse("only the mode 'psd' of `spectrogram` is supported")
    lines = np.moveaxis(x, axis, -1)
    taper = _segment_window(window, nperseg, lines.shape[-1])
    overlap = len(taper) // 8 if noverlap is None else int(noverlap)
    frequencies, powers = _powers(
        lines, None, fs, taper, overlap, nfft, detrend, return_onesided, scaling
    )
    times = (len(taper) / 2 + (len(taper) - overlap) * np.arange(powers.shape[-2])) / fs
    found = powers.astype(np.result_type(lines.dtype, np.complex64)).real
    return frequencies, times, np.moveaxis(found, -1, one_axis(axis, lines.ndim))
