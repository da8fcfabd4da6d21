"""Linear time-invariant systems, as transfer functions or in state space, and their responses."""

from typing import Any

import numpy as np
from scipy import linalg, signal

from anfir.library.abstract.asking import rarely
from anfir.library.abstract.limits import fixed
from anfir.library.abstract.models import Model, model
from anfir.library.abstract.registry import ONLY_UNDER_DERIVATIVES, definition
from anfir.library.emit.slopes import derivative_order
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.signal.arguments import MODULE, coefficients
from anfir.library.scipy.signal.design import freqs
from anfir.library.scipy.twins import constants_from, twin_of

_twin = twin_of(MODULE)
_NEGLIGIBLE = 1e-14  # as a leading term of a numerator


class _System(Model):
    def output(self, U: Any, T: Any, X0: Any = None) -> Any:
        return signal.lsim(self, U, T, X0)

    def step(self, X0: Any = None, T: Any = None, N: Any = None) -> Any:
        return signal.step(self, X0, T, N)

    def impulse(self, X0: Any = None, T: Any = None, N: Any = None) -> Any:
        return signal.impulse(self, X0, T, N)

    def freqresp(self, w: Any = None, n: int = 10000) -> Any:
        return signal.freqresp(self, w, n)

    def bode(self, w: Any = None, n: int = 100) -> Any:
        return signal.bode(self, w, n)


@model(type(signal.TransferFunction(1, [1, 1])))
class Ratio(_System):
    """`top_` keeps the leading zeros that `num` lacks, since they may have derivatives."""

    FIELDS = {"top_": "_num", "den": "_den"}  # noqa: RUF012

    @classmethod
    def rebuild(cls, top: Any, bottom: Any) -> Any:
        return signal.TransferFunction(top, bottom)

    @property
    def num(self) -> Any:
        if self.top_.ndim > 1 or rarely(abs(self.top_[0]) <= _NEGLIGIBLE):
            refuse("a numerator with leading zeros is not supported here")
        return self.top_

    def as_argument(self) -> Any:
        return self.top_, self.den


@model(type(signal.StateSpace(1, 1, 1, 1)))
class States(_System):
    FIELDS = {name: f"_{name}" for name in "ABCD"}  # noqa: RUF012

    @classmethod
    def rebuild(cls, *matrices: Any) -> Any:
        return signal.StateSpace(*matrices)

    def as_argument(self) -> Any:
        return self.A, self.B, self.C, self.D


@definition()
def _normalised(num: Any, den: Any) -> Any:
    top, bottom = coefficients(num), coefficients(den)
    return top / bottom[0], bottom / bottom[0]


def _checked(*parts: Any) -> Any:
    """For SciPy's errors and warnings."""
    signal.lti(*parts)
    return np.zeros(0)


@definition(signal.lti)
def _lti(*parts: Any) -> Any:
    if not derivative_order() or len(parts) not in (2, 4):
        refuse("a system is compiled only under a derivative, from two parts or four")
    constants_from(_checked, 1, *parts)
    if len(parts) == 2:
        if rarely(np.ravel(parts[1])[0] == 0):
            refuse("a denominator with leading zeros is not supported")
        return Ratio(*_normalised(*parts))
    matrices = _, b, c, d = tuple([np.atleast_2d(np.asarray(x)) for x in parts])
    if rarely(d.shape != (len(c), b.shape[1])):
        refuse("`D` must have the shape that `B` and `C` give it")
    return States(*matrices)


ONLY_UNDER_DERIVATIVES.add(_lti)


@definition(signal.TransferFunction)
def _transfer_function(num: Any, den: Any) -> Any:
    return _lti(num, den)


@definition(signal.StateSpace)
def _state_space(A: Any, B: Any, C: Any, D: Any) -> Any:
    return _lti(A, B, C, D)


@_twin
def tf2ss(num: Any, den: Any) -> Any:
    """The controller canonical form."""
    top, bottom = _normalised(num, den)
    count = len(bottom) - 1
    top = np.concatenate((np.zeros(count + 1), top))[len(top) :]
    a = np.eye(count, k=-1)
    a[:1] = -bottom[1:]
    return a, np.eye(count, 1), (top[1:] - top[0] * bottom[1:])[None], top[None, :1]


@definition()
def _matrices(system: Any) -> Any:
    if len(system) == 2:
        return tf2ss(*system)
    a, b, c, d = [np.atleast_2d(np.asarray(x)) * 1.0 for x in system]
    return a, b, c, d + np.zeros((len(c), b.shape[1]))


@definition()
def _squeezed(columns: Any) -> Any:
    """The number of columns is rarely known beforehand, but the number of axes must be."""
    return columns[:, 0] if fixed(columns.shape[1] == 1, "the size of a system") else columns


@definition()
def _states(a: Any, b: Any, inputs: Any, times: Any, start: Any, is_linear: bool) -> Any:
    """Over a step, the state, the input and its change together follow one linear equation."""
    n, m = b.shape
    rates = np.zeros((n + 2 * m, n + 2 * m))
    rates[:n, : n + m] = np.concatenate((a, b), 1) * (times[1] - times[0])
    rates[n : n + m, n + m :] = np.eye(m) * is_linear
    step = linalg.expm(rates)[:n]
    driven = inputs[:-1] @ step[:, n : n + m].T + np.diff(inputs, axis=0) @ step[:, n + m :].T
    states, onward = np.zeros((len(times), n)), step[:, :n].copy()
    state = np.zeros(n) if start is None else linalg.expm(a * times[0]) @ (np.zeros(n) + start)
    states[0] = state
    for k in range(len(driven)):
        state = onward @ state + driven[k]
        states[k + 1] = state
    return states


@definition()
def _response(system: Any, U: Any, T: Any, X0: Any, interp: bool) -> Any:
    if T is None:
        refuse("the response of a system needs its times `T`")
    (a, b, c, d), times = _matrices(system), np.asarray(T, np.float64)
    inputs = np.zeros((len(times), b.shape[1]))
    if U is not None:
        inputs += np.asarray(U)[:, None] if np.ndim(U) == 1 else U
    states = _states(a, b, inputs, times, X0, interp)
    outputs = states @ c.T + inputs @ d.T
    return times, outputs[:, 0] if len(system) == 2 else _squeezed(outputs), states


@_twin
def lsim(system: Any, U: Any, T: Any, X0: Any = None, interp: bool = True) -> Any:
    times, outputs, states = _response(system, U, T, X0, interp)
    return times, outputs, _squeezed(states)


@_twin
def step(system: Any, X0: Any = None, T: Any = None, N: Any = None) -> Any:
    return _response(system, 1.0, T, X0, False)[:2]


@_twin
def impulse(system: Any, X0: Any = None, T: Any = None, N: Any = None) -> Any:
    b = _matrices(system)[1]
    return _response(system, None, T, np.ravel(b if X0 is None else b + X0), False)[:2]


@_twin
def freqresp(system: Any, w: Any = None, n: int = 10000) -> Any:
    if len(system) != 2:
        refuse("the frequency response needs a transfer function")
    return freqs(system[0], system[1], w)


@_twin
def bode(system: Any, w: Any = None, n: int = 100) -> Any:
    angles, response = freqresp(system, w)
    return angles, 20 * np.log10(np.abs(response)), np.degrees(np.angle(response))
