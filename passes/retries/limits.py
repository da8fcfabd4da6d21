"""Finds a derivative that came out as NaN at a pole, as its limit from inside the domain.

Note [Limits]
-------------
The gradient of `cos(2 * sqrt(k))` is NaN at `k = 0`, and tends to -2. To find that, the same
derivative is taken again with the *inputs* moved by ever smaller steps, on the same branches
(`autodiff/moved.py`). Moving the root's operand instead would be wrong for `sqrt(k) * sqrt(4 * k)`,
whose operands must move in proportion. A pole that stays when the inputs move is ignored, if the
result is the same whatever passes it. Otherwise rounding has merely swallowed the step.

A NaN is replaced only if all of these hold, and otherwise stays:

- The function is continuous along the way, which one with `floor` or `sign` need not be.
- A second direction gives the same value, or the entry's own input is the only one that moves.
- The samples approach the value gradually. A jump means that rounding has swallowed the step, as
  in `exp(sqrt(k)) - 1`, or that large terms have cancelled.

Samples that grow without bound give an infinity.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

Array = Any
_MAX_ALONE = 8  # entries of a gradient that are tried one by one
_MAX_FREE_SIGNS = 4  # inputs for which every combination of sides is tried


class Sample(NamedTuple):
    """The results of a derivative transform, each kind flattened into one array."""

    values: Array
    slopes: Array


class _Precision(NamedTuple):
    near_zero: range  # the steps from an input of 0, as negative powers of 2
    relative: range  # those from any other, relative to its size
    tolerance: float
    noise: float  # the relative rounding error


_PRECISIONS = {
    8: _Precision(range(10, 203, 8), range(14, 45, 6), 1e-6, 2e-13),
    4: _Precision(range(8, 41, 4), range(8, 18, 3), 1e-3, 1e-5),
}


def resolved(
    evaluate: Callable[..., Sample],
    point: Array,
    at: Sample,
    is_gradient: bool,
    itemsize: int,
) -> Array:
    """`at.slopes`, with limits for NaNs.

    `evaluate(point, at_poles)` lets the cotangent `at_poles` pass each pole, unless that is None.
    """
    slopes = at.slopes.copy()

    def approach(moved: Array, ignores_poles: bool, wanted: Array = True) -> None:
        if moved.any() and (pending := np.isnan(slopes) & wanted).any():
            sample = functools.partial(evaluate, at_poles=0 if ignores_poles else None)
            found = _Approach(sample, point, moved, at, pending, _PRECISIONS[itemsize])
            probe = functools.partial(evaluate, at_poles=1) if ignores_poles else None
            slopes[pending] = found.limits(probe)

    finite = np.isfinite(point)
    suspects = finite & (np.isnan(slopes) if is_gradient else True)
    approach(suspects & (point == 0), False)
    if point[suspects].any():
        approach(suspects, False)
    approach(finite, True)
    if is_gradient and np.isnan(slopes).sum() <= _MAX_ALONE:
        for k in np.flatnonzero(np.isnan(slopes) & finite):
            alone = np.arange(point.size) == k
            approach(alone, True, alone)
    return slopes


class _Approach:
    """Finds limits at one point, along lines on which only the `moved` inputs change."""

    def __init__(
        self,
        evaluate: Callable[[Array], Sample],
        point: Array,
        moved: Array,
        at: Sample,
        pending: Array,
        precision: _Precision,
    ) -> None:
        self._evaluate, self._point, self._moved, self._at = evaluate, point, moved, at
        self._pending, self._precision = pending, precision
        start = point[moved]
        self._is_relative = bool(start.any())
        self._powers = precision.relative if self._is_relative else precision.near_zero
        sizes = np.where(start == 0, np.abs(start).max() or 1.0, np.abs(start))
        # Steps of few bits are added without rounding. Unequal ones avoid other special points.
        weights = np.random.default_rng(0).integers(64, 128, (2, start.size)) / 128
        self._steps = np.ldexp(weights, np.frexp(sizes)[1])

    def limits(self, probe: Callable[[Array], Sample] | None) -> Array:
        """The limits of the pending slopes. NaN where none exists, or where `probe` disagrees."""
        for signs in self._sides():
            first, second = self._steps * signs
            nearest = self._sample(first, -1)
            if not self._is_continuous(nearest, first):
                continue
            other = self._sample(second, -1) if signs.size > 1 else nearest
            if (np.isnan(nearest.slopes) | np.isnan(other.slopes)).all():
                continue
            found = self._judged(self._ladder(first, nearest.slopes))
            agrees = self._are_close(other.slopes, nearest.slopes)
            if not (agrees | np.isnan(found)).all():
                agrees |= self._are_close(self._judged(self._ladder(second, other.slopes)), found)
            if probe is not None:
                probed = probe(self._moved_by(first, -1)).slopes[self._pending]
                agrees &= self._are_close(probed, nearest.slopes)
            return np.where(agrees, found, np.nan)
        return np.nan

    def _are_close(self, a: Array, b: Array) -> Array:
        allowed = self._precision.tolerance * np.abs(b) + self._noise([a], b)
        return (a == b) | (np.isfinite(b) & (np.abs(a - b) <= allowed))

    def _sides(self) -> Iterator[Array]:
        """The signs of the steps to try, likeliest first: most domains are x > 0 or |x| < 1."""
        start = self._point[self._moved]
        inwards, upwards = np.where(start > 0, -1, 1), np.ones(start.size, int)
        sides = [inwards, upwards, -inwards, -upwards]
        if start.size <= _MAX_FREE_SIGNS:
            sides += map(np.array, itertools.product((1, -1), repeat=start.size))
        return iter({signs.tobytes(): signs for signs in sides}.values())

    def _moved_by(self, step: Array, rung: int) -> Array:
        point = self._point.copy()
        point[self._moved] += np.ldexp(step, -self._powers[rung])
        return point

    def _sample(self, step: Array, rung: int) -> Sample:
        values, slopes = self._evaluate(self._moved_by(step, rung))
        return Sample(values, slopes[self._pending])

    def _is_continuous(self, nearest: Sample, step: Array) -> bool:
        known = np.isfinite(self._at.values)
        values = self._at.values[known]

        def distance(sample: Sample) -> Any:
            return np.abs(sample.values[known] - values).max()

        if not np.isfinite(gap := distance(nearest)):
            return False
        noise = self._precision.noise * np.abs(values).max()
        return bool(gap <= noise or gap <= 0.6 * distance(self._sample(step, -2)))

    def _ladder(self, step: Array, nearest: Array) -> Array:
        """A row of slopes for each ever smaller step, until one agrees with `nearest`."""
        rows: list[Array] = []
        for rung in range(len(self._powers) - 1):
            rows.append(self._sample(step, rung).slopes)
            if rung > 1 and (np.abs(rows[-1] - nearest) <= self._noise(rows, nearest)).all():
                break
        return np.array([*rows, nearest])

    def _noise(self, rows: Sequence[Array], nearest: Array) -> Array:
        """Each slope's rounding error. One that stays 0 takes that of the other pending slopes."""
        least, most = np.fmin.reduce(np.abs([*rows, nearest])), np.abs([*rows, nearest]).max(0)
        floor = self._precision.noise / 10 * least[np.isfinite(least)].max(initial=0)
        return np.where(most <= floor, 2 * floor, self._precision.noise * np.abs(nearest))

    def _judged(self, rows: Array) -> Array:
        nearest, noise = rows[-1], self._noise(rows[:-1], rows[-1])
        allowed = self._precision.tolerance * np.abs(nearest) + noise
        last_error = np.zeros_like(nearest)
        for errors in np.abs(rows[:-1] - nearest):
            last_error = np.where(errors <= noise, last_error, errors)
        limits = np.where(last_error <= allowed, nearest, np.nan)
        # An error like `sqrt(step)` may not be gone by the last step, so its series is summed.
        changes = np.diff(rows, axis=0)
        is_series = _falls_steadily(changes)
        ratio = changes[-1] / changes[-2]
        limits = np.where(is_series, nearest + changes[-1] * ratio / (1 - ratio), limits)
        limits = np.where(_falls_steadily(rows), 0, limits)
        grows = (rows[-2:] / rows[-3:-1] > 1.5).all(axis=0)
        return np.where(grows & np.isnan(limits), nearest * np.inf, limits)


def _falls_steadily(rows: Array) -> Array:
    """Whether the last rows are a geometric series towards 0, and no earlier one fell faster."""
    ratios = np.abs(rows[1:] / rows[:-1])
    last = ratios[-1]
    is_geometric = (np.abs(ratios[-3:] / last - 1) < 0.25).all(axis=0) & (last < 0.6)
    return is_geometric & ~(ratios < last**3).any(axis=0)
