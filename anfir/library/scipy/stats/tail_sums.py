"""Points and weights that sum a density over a tail: a row of each for every element of `z`."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition

_MOST_COUNTS = 10_000  # a longer tail is cut, so its sum is found wanting


@definition()
def tail_of_counts(z: Any, low: Any, high: Any, is_upper: Any) -> Any:
    """The counts above `z`, or else those up to it."""
    length = np.where(is_upper, high - z, z - low + 1)
    most = np.max(np.where(length < _MOST_COUNTS, length, 0.0), initial=1.0)
    steps = np.arange(int(most))
    points = z[:, None] + np.where(is_upper[:, None], steps + 1, -steps)
    return np.where(steps < length[:, None], points, np.nan), 1.0


@definition()
def tail_of_line(z: Any, end: Any, is_upper: Any) -> Any:
    """The tanh-sinh rule up to a finite end, and the exp-sinh rule towards an infinite one."""
    steps = np.arange(-128, 129) / 32
    stretch, speed = np.exp(np.pi * np.sinh(steps)), np.pi / 32 * np.cosh(steps)
    width, is_open = (z - end)[:, None], np.isinf(end)[:, None]
    share = stretch / (1 + stretch)
    outwards = z[:, None] + np.where(is_upper[:, None], 1, -1) * np.sqrt(stretch)
    points = np.where(is_open, outwards, end[:, None] + width * share)
    weights = np.where(is_open, np.sqrt(stretch) / 2, np.abs(width) * share / (1 + stretch))
    return points, weights * speed
