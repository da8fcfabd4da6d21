"""Finds the kinks, cusps and jumps of an integrand, at which its derivative needs care."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MAX_BREAKS = 64
_SAMPLES = np.linspace(0, 1, 17)
_SMOOTH = 2.6  # a higher power does no harm to two derivatives
_ROUNDING = 1e-13  # of a fourth difference, relative to the values
_NEGLIGIBLE = 1e-7  # a relative jump, as an inner solver leaves when its steps change


class Break(NamedTuple):
    at: float
    doubt: float  # the true place is no further away
    power: float  # of the distance, in the term that is not smooth: 0 for a jump, 1 for a kink


def _break_in(
    f: Callable[[float], float], low: float, high: float, size: float, length: float
) -> Break | None:
    """Zooms in on the largest fourth difference. How fast that shrinks gives the power."""
    heights = []
    while True:
        x = low + (high - low) * _SAMPLES
        values = np.array([f(each) for each in x.tolist()])
        differences = np.abs(np.diff(values, 4))
        worst = int(differences.argmax())
        if not math.isfinite(height := differences[worst]):
            return Break(x[worst + 2], high - low, -1.0)
        by_places = max(abs(low), abs(high)) * np.abs(np.diff(values)).max() / (x[1] - x[0])
        if height <= _ROUNDING * max(size, np.abs(values).max(), by_places):
            break
        heights.append(height)
        low, high = x[worst], x[worst + 4]
        if high - low <= 1e-13 * max(abs(low), 1e-3 * length):
            break
    if len(heights) < 5 or heights[-1] < heights[-3] / 16**_SMOOTH:
        return None
    late = heights[len(heights) // 2 :]
    power = -np.polyfit(np.arange(len(late)), np.log2(late), 1)[0] / 2
    if power > _SMOOTH or (power < 0.25 and heights[-1] < _NEGLIGIBLE * size):
        return None
    return Break((low + high) / 2, high - low, power)


def breaks_in(
    f: Callable[[float], float], brackets: Sequence[tuple[float, float]], size: float, length: float
) -> list[Break]:
    """Up to `MAX_BREAKS`. `size` is that of the values, and `length` that of the whole range."""
    found: list[Break] = []

    def parts_of(low: float, high: float) -> list[tuple[float, float]]:
        """What the breaks that are known leave of a bracket."""
        cuts = [low]
        for each in sorted(x for x in found if low <= x.at <= high):
            margin = max(4 * each.doubt, (1e-7 if abs(each.power - 1) < 0.25 else 1e-3) * length)
            cuts += [each.at - margin, each.at + margin]
        pairs = itertools.islice(itertools.pairwise([*cuts, high]), 0, None, 2)
        return [(start, end) for start, end in pairs if start < end]

    work = list(brackets)
    while work and len(found) < MAX_BREAKS:
        for low, high in parts_of(*work.pop()):
            if new := _break_in(f, low, high, size, length):
                found.append(new)
                work.append((low, high))
    return sorted(found)
