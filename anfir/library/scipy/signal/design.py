"""The design of filters, by their critical frequencies, and their frequency responses."""

from typing import Any

import numpy as np
from scipy import signal

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import integers_from, refuse
from anfir.library.scipy.signal.arguments import MODULE, as_floats, coefficients, window_of
from anfir.library.scipy.twins import constants_from, twin_of, unknown_by

_twin, _TURN = twin_of(MODULE), 2 * np.pi


@definition()
def _angles(worN: Any, whole: bool, fs: Any, include_nyquist: bool) -> Any:
    if worN is not None and not isinstance(worN, (int, np.integer)):
        return _TURN * np.atleast_1d(as_floats(worN)) / fs
    count = 512 if worN is None else worN
    steps = count if whole else 2 * max(count - int(include_nyquist), 1)
    return np.arange(count) * (_TURN / steps)


@definition()
def _response(b: Any, a: Any, delay: Any) -> Any:
    return np.polyval(coefficients(b)[::-1], delay) / np.polyval(coefficients(a)[::-1], delay)


@_twin
def freqz(
    b: Any,
    a: Any = 1,
    worN: Any = 512,
    whole: bool = False,
    plot: None = None,
    fs: Any = _TURN,
    include_nyquist: bool = False,
) -> Any:
    angles = _angles(worN, whole, fs, include_nyquist)
    return angles * (fs / _TURN), _response(b, a, np.exp(-1j * angles))


@twin_of(MODULE, "sosfreqz", "freqz_sos")
def _freqz_sos(sos: Any, worN: Any = 512, whole: bool = False, fs: Any = _TURN) -> Any:
    angles = _angles(worN, whole, fs, False)
    delay, response = np.exp(-1j * angles), np.ones(angles.shape, np.complex128)
    for section in np.atleast_2d(sos):
        response = response * _response(section[:3], section[3:], delay)
    return angles * (fs / _TURN), response


@_twin
def freqs(b: Any, a: Any, worN: Any = 200) -> Any:
    if worN is None or isinstance(worN, (int, np.integer)):
        refuse("`freqs` needs an array of frequencies")
    angles = np.atleast_1d(as_floats(worN))
    return angles, _response(coefficients(b)[::-1], coefficients(a)[::-1], 1j * angles)


def _prototype(kind: str, order: int, ripple: float, loss: float) -> Any:
    """The gain, poles and zeros of an analog low-pass filter with its edge at 1, as pairs."""
    zeros, poles, gain = signal.iirfilter(order, 1.0, ripple, loss, "low", True, kind, "zpk")
    return np.concatenate(([gain], poles, zeros)).astype(complex).view(float)


@definition()
def _moved(roots: Any, edges: Any, is_band: bool, is_inverse: bool) -> Any:
    """What becomes of the prototype's roots."""
    width = edges[-1] - edges[0] if is_band else edges[0]
    scaled = width / roots if is_inverse else width * roots
    if not is_band:
        return scaled
    spread = np.sqrt(scaled * scaled / 4 - edges[0] * edges[-1])
    return np.concatenate((scaled / 2 + spread, scaled / 2 - spread))


@definition()
def _analog(prototype: Any, order: int, edges: Any, btype: str) -> Any:
    """The zeros, poles and gain."""
    is_band = btype not in ("low", "lowpass", "lp", "l", "high", "highpass", "hp", "h")
    is_inverse = btype in ("high", "highpass", "hp", "h", "bandstop", "bands", "bs", "stop")
    roots = prototype[::2] + 1j * prototype[1::2]
    gain, poles, zeros = roots[0].real, roots[1 : order + 1], roots[order + 1 :]
    missing = np.zeros(order - len(zeros), np.complex128)  # the zeros at infinity
    if is_inverse:
        gain = gain * (_polynomial(zeros)[-1] / _polynomial(poles)[-1])
        notch = 1j * np.sqrt(edges[0] * edges[-1])
        further = np.concatenate((missing + notch, missing - notch)) if is_band else missing
    else:
        gain = gain * (edges[-1] - edges[0] if is_band else edges[0]) ** len(missing)
        further = missing if is_band else missing[:0]
    zeros = np.concatenate((_moved(zeros, edges, is_band, is_inverse), further))
    return zeros, _moved(poles, edges, is_band, is_inverse), gain


@definition()
def _polynomial(roots: Any) -> Any:
    terms = np.zeros(len(roots) + 1, np.complex128)
    terms[0] = 1
    for root in roots:
        terms[1:] = terms[1:] - root * terms[:-1]
    return terms.real


def _pairing(zeros: Any, poles: Any, gain: float) -> Any:
    """For each section, the positions of its two zeros and its two poles."""
    sections = signal.zpk2sos(zeros, poles, gain)
    found = np.zeros((len(sections), 2, 2), np.intp)
    for side, roots in enumerate((zeros, poles)):
        unused = dict(enumerate([*roots, 0.0]))
        for k, section in enumerate(sections):
            for j, root in enumerate(np.roots(section[3 * side : 3 * side + 3])):
                found[k, side, j] = nearest = min(unused, key=lambda i: abs(unused[i] - root))
                del unused[nearest]
    return found


@definition()
def _sections(zeros: Any, poles: Any, gain: Any) -> Any:
    places = integers_from(_pairing, 3, *stop_gradient((zeros, poles, gain)))
    pairs = np.stack((np.append(zeros, 0)[places[:, 0]], np.append(poles, 0)[places[:, 1]]), 1)
    first, second = pairs[..., 0], pairs[..., 1]
    sections = np.stack((np.ones(first.shape), -(first + second).real, (first * second).real), -1)
    sections[0, 0] *= gain
    return sections.reshape(-1, 6)


@_twin
def iirfilter(
    N: int,
    Wn: Any,
    rp: Any = None,
    rs: Any = None,
    btype: str = "band",
    analog: bool = False,
    ftype: str = "butter",
    output: str = "ba",
    fs: Any = None,
) -> Any:
    is_analog = fixed(analog, "`analog`")
    if output not in ("ba", "sos") or (is_analog and output == "sos") or btype != btype.lower():
        refuse("this form of a filter is not supported")
    edges = np.ravel(np.asarray(Wn, np.float64))
    if not is_analog:
        edges = np.tan(np.pi * edges / (2 if fs is None else fs))
    prototype = constants_from(_prototype, 1, ftype, N, rp, rs)
    prototype = prototype * unknown_by((0.0 if rp is None else rp) + (0.0 if rs is None else rs))
    zeros, poles, gain = _analog(prototype, int(N), edges, btype)
    if not is_analog:  # the bilinear transform
        gain = gain * np.sum(_polynomial(zeros)) / np.sum(_polynomial(poles))
        at_nyquist = np.full(len(poles) - len(zeros), -1.0)
        zeros, poles = (
            np.concatenate(((1 + zeros) / (1 - zeros), at_nyquist)),
            (1 + poles) / (1 - poles),
        )
    if output == "sos":
        return _sections(zeros, poles, gain)
    return gain * _polynomial(zeros), _polynomial(poles)


@_twin
def butter(
    N: int, Wn: Any, btype: str = "low", analog: bool = False, output: str = "ba", fs: Any = None
) -> Any:
    return iirfilter(N, Wn, None, None, btype, analog, "butter", output, fs)


@_twin
def bessel(
    N: int,
    Wn: Any,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    norm: str = "phase",
    fs: Any = None,
) -> Any:
    return iirfilter(N, Wn, None, None, btype, analog, "bessel_" + norm, output, fs)


@_twin
def cheby1(
    N: int,
    rp: Any,
    Wn: Any,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    fs: Any = None,
) -> Any:
    return iirfilter(N, Wn, rp, None, btype, analog, "cheby1", output, fs)


@_twin
def cheby2(
    N: int,
    rs: Any,
    Wn: Any,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    fs: Any = None,
) -> Any:
    return iirfilter(N, Wn, None, rs, btype, analog, "cheby2", output, fs)


@_twin
def ellip(
    N: int,
    rp: Any,
    rs: Any,
    Wn: Any,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    fs: Any = None,
) -> Any:
    return iirfilter(N, Wn, rp, rs, btype, analog, "ellip", output, fs)


@twin_of(MODULE, "iirnotch", "iirpeak", takes_name=True)
def _resonator(name: str, w0: Any, Q: Any, fs: Any = 2.0) -> Any:
    """The two filters add up to 1."""
    angle = _TURN * float(w0) / float(fs)
    gain = 1 / (1 + np.tan(angle / float(Q) / 2))
    notch = gain * np.array([1, -2 * np.cos(angle), 1])
    bottom = np.array([1, notch[1], 2 * gain - 1])
    return notch if name == "iirnotch" else bottom - notch, bottom


@_twin
def firwin(
    numtaps: int,
    cutoff: Any,
    *,
    width: Any = None,
    window: Any = "hamming",
    pass_zero: Any = True,
    scale: bool = True,
    fs: Any = None,
) -> Any:
    if width is not None:
        refuse("`width` is not supported")
    passes = pass_zero in ("lowpass", "bandstop") if isinstance(pass_zero, str) else pass_zero
    edges = np.ravel(np.asarray(cutoff, np.float64)) * 2 / (2 if fs is None else fs)
    lags, sign = np.arange(numtaps) - (numtaps - 1) / 2, 1.0 if passes else -1.0
    taps = np.zeros(numtaps)
    for edge in edges:
        taps, sign = taps + sign * edge * np.sinc(edge * lags), -sign
    taps = (taps + (sign > 0) * np.sinc(lags)) * window_of(window, numtaps, False)
    centre = 0.0 if passes else 1.0 if len(edges) == 1 else float(edges[:2].mean())
    return taps / np.sum(taps * np.cos(np.pi * centre * lags)) if scale else taps
