"""Brent's root finder, natively, with the steps that `scipy.optimize.brentq` takes."""

import math
from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition


@definition()
def _interpolated(newest: Any, older: Any, across: Any) -> Any:
    """The step to the root of a line, or of a hyperbola through three points `(x, value)`."""
    (x, y), (x1, y1), (x2, y2) = newest, older, across
    if x1 == x2:
        return -y * (x - x1) / (y - y1)
    slope1, slope2 = (y1 - y) / (x1 - x), (y2 - y) / (x2 - x)
    return -y * (y2 * slope2 - y1 * slope1) / (slope2 * slope1 * (y2 - y1))


@definition()
def _is_negative(y: Any) -> bool:
    return math.copysign(1.0, y) < 0


@definition()
def bracketed_root(function: Any, a: Any, b: Any, xtol: Any, rtol: Any, most_steps: Any) -> Any:
    """The root, and whether it has converged. One call of the function keeps the code short."""
    x = np.float64(a)
    newest = older = across = x, x
    step = last_step = np.float64(0.0)
    for calls in range(most_steps + 2):
        older, newest = newest, (x, np.float64(float(function(float(x)))))
        if math.isnan(newest[1]):
            raise ValueError("the function is NaN at a point of the bracket")
        if calls == 0:
            x = np.float64(b)
            continue
        has_crossed = _is_negative(older[1]) != _is_negative(newest[1])
        if calls == 1 and (older[1] == 0 or newest[1] == 0):
            return float(older[0] if older[1] == 0 else x), True
        if calls == 1 and not has_crossed:
            raise ValueError("f(a) and f(b) must have different signs")
        if calls > most_steps:
            break
        if has_crossed and older[1] != 0 and newest[1] != 0:
            across = older
            step = last_step = x - older[0]
        if abs(across[1]) < abs(newest[1]):
            older, newest, across = newest, across, newest
        x = newest[0]
        least, half = (xtol + rtol * abs(x)) / 2, (across[0] - x) / 2
        if newest[1] == 0 or abs(half) < least:
            return float(x), True
        trial = np.float64(np.inf)
        if abs(last_step) > least and abs(newest[1]) < abs(older[1]):
            trial = _interpolated(newest, older, across)
        is_short = 2 * abs(trial) < min(abs(last_step), 3 * abs(half) - least)
        last_step, step = (step, trial) if is_short else (half, half)
        x += step if abs(step) > least else least if half > 0 else -least
    return float(x), False
