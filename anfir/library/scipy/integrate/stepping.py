"""Adaptive explicit Runge-Kutta steps, chosen as SciPy chooses them."""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.library.abstract.registry import definition

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0


@definition()
def run_stages(f: Any, method: Any, t: Any, y: Any, h: Any, slopes: Any, rows: range) -> Any:
    """Fill these rows of `slopes`. Gives the last state and slope, as `f` has left them."""
    nodes, stages, _, _ = method
    state = slope = y
    for s in rows:
        state = y + (stages[s] @ slopes) * h
        slope = f(np.float64(t + nodes[s] * h), state)
        slopes[s] = slope
    return state, slope


@definition()
def end_stage(method: Any) -> int:
    return int(method[2].shape[1] - 1)


@definition()
def _exponent(method: Any) -> float:
    """One over the order of the error of a step."""
    return 1 / 3 if end_stage(method) == 3 else 1 / 5 if end_stage(method) == 6 else 1 / 8


@definition()
def _squares(x: Any) -> Any:
    return np.sum(x.real**2 + x.imag**2) if x.dtype.kind == "c" else np.sum(x * x)


@definition()
def _size(x: Any) -> Any:
    return np.sqrt(_squares(x)) / math.sqrt(len(x))


@definition()
def first_width(f: Any, method: Any, span: Any, y: Any, slope: Any, tolerances: Any) -> Any:
    """Hairer, Norsett and Wanner's estimate, from one Euler step."""
    (t, end), (rtol, atol, widest) = span, tolerances
    length, scale = abs(end - t), atol + np.abs(y) * rtol
    distance, speed = _size(y / scale), _size(slope / scale)
    trial = min(
        np.float64(1e-6) if distance < 1e-5 or speed < 1e-5 else 0.01 * distance / speed, length
    )
    h = stop_gradient(np.float64(math.copysign(trial, end - t)))
    bend = _size((f(t + h, y + h * slope) - slope) / scale) / trial
    if speed <= 1e-15 and bend <= 1e-15:
        return min(100 * trial, max(1e-6, trial * 1e-3), length, widest)
    return min(100 * trial, (0.01 / max(speed, bend)) ** _exponent(method), length, widest)


@definition()
def _error(method: Any, slopes: Any, h: Any, scale: Any) -> Any:
    weights, used = method[2], slopes[: method[2].shape[1]]
    if len(weights) == 1:
        return _size((weights[0] @ used) * h / scale)
    fifth, third = _squares(weights[0] @ used / scale), _squares(weights[1] @ used / scale)
    if fifth == 0 and third == 0:
        return np.float64(0)
    return abs(h) * fifth / np.sqrt((fifth + 0.01 * third) * len(scale))


@definition()
def _least_width(span: Any, width: Any) -> Any:
    """Ten units in the last place of the time, or 0 if `width` is plainly more."""
    t, end = span
    if width > 1e-14 * abs(t) + 1e-300:
        return np.float64(0)
    return 10 * abs(np.nextafter(t, math.copysign(math.inf, end - t)) - t)


@definition()
def take_step(
    f: Any, method: Any, span: Any, y: Any, slope: Any, width: Any, tolerances: Any
) -> Any:
    """One accepted step: `(time, state, slope, slopes), next width, error, attempts`.

    If the steps become too small, the time is the one that it started from.
    """
    (t, end), (rtol, atol, widest) = span, tolerances
    width, attempts = (
        np.float64(widest if width > widest else max(width, _least_width(span, width))),
        0,
    )
    slopes = np.zeros((len(method[0]), len(y)), y.dtype)
    while not width < _least_width(span, width):
        later = t + math.copysign(width, end - t)
        later = np.float64(end) if (later > end if end > t else later < end) else later
        h, attempts = later - t, attempts + 1
        slopes[0] = slope
        state, last = run_stages(f, method, t, y, h, slopes, range(1, end_stage(method) + 1))
        error = stop_gradient(
            _error(method, slopes, h, atol + np.maximum(np.abs(y), np.abs(state)) * rtol)
        )
        factor = _SAFETY * error ** -_exponent(method)
        if error < 1:
            factor = min(_MOST_FACTOR if attempts == 1 else 1.0, factor)
            return (later, state, last, slopes), abs(h) * factor, error, attempts
        width = abs(h) * max(_LEAST_FACTOR, factor)
        slopes[:] = 0  # a NaN would outlast a weight of zero
    return (t, y, slope, slopes), width, np.float64(1), attempts
