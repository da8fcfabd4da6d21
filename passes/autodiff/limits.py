"""Finds a derivative that came out as NaN at a pole, as its limit from inside the domain.

Note [Limits]
-------------
The gradient of `cos(2 * sqrt(k))` is NaN at `k = 0`, and tends to -2. To find that, the same
derivative is taken again with the *inputs* moved by ever smaller steps. Moving the root's operand
instead would be wrong for `sqrt(k) * sqrt(4 * k)`, whose operands must move in proportion.

A NaN is replaced only if all of these hold, and otherwise stays:

- The function is continuous along the way, so no branch has made it another function.
- A second direction gives the same value. `sqrt(x) * sqrt(y)` has no limit at the origin.
- The samples approach the value gradually. A jump means that rounding has swallowed the step, as
  in `exp(sqrt(k)) - 1`, or that large terms have cancelled.

Samples that grow without bound give an infinity.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir.errors import InternalError

Array = Any
_MAX_FREE_SIGNS = 4  # inputs for which every combination of sides is tried


class Sample(NamedTuple):
    """The results of a derivative transform, each kind flattened into one array."""

    values: Array
    slopes: Array


class _Precision(NamedTuple):
    near_zero: range  # the steps from an input of 0, as negative powers of 2
    relative: range  # those from any other, relative to its size
    tolerance: float
    noise: float  # of rounding


_PRECISIONS = {
    8: _Precision(range(10, 203, 8), range(14, 45, 6), 1e-6, 2e-13),
    4: _Precision(range(8, 41, 4), range(8, 18, 3), 1e-3, 1e-5),
}


def resolved(
    evaluate: Callable[[Array], Sample], point: Array, suspects: Array, at: Sample, itemsize: int
) -> Array:
    """`at.slopes`, with limits for NaNs. `suspects` marks the inputs that may lie on an edge."""
    precision, slopes = _PRECISIONS[itemsize], at.slopes.copy()
    finite = np.isfinite(point)
    choices = [suspects & (point == 0), suspects & finite, finite]
    for k, moved in enumerate(choices):
        if moved.any() and not any(np.array_equal(moved, earlier) for earlier in choices[:k]):
            pending = np.isnan(slopes)
            slopes[pending] = _Approach(evaluate, point, moved, at, pending, precision).limits()
            if not np.isnan(slopes).any():
                break
    return slopes


class _Approach:
    """To one point, along lines on which the `moved` inputs change."""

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

    def limits(self) -> Array:
        """For the pending slopes. NaN where there is none."""
        for signs in self._sides():
            first, second = self._steps * signs
            nearest = self._sample(first, -1)
            if not self._is_continuous(nearest, first):
                continue
            other = self._sample(second, -1) if signs.size > 1 else nearest
            if not (np.isnan(nearest.slopes) | np.isnan(other.slopes)).all():
                return self._judged(self._ladder(first, nearest.slopes), other.slopes)
        return np.nan

    def _sides(self) -> Iterator[Array]:
        """Most domains lie above 0, or between -1 and 1."""
        start = self._point[self._moved]
        inwards, upwards = np.where(start > 0, -1, 1), np.ones(start.size, int)
        sides = [inwards, upwards, -inwards, -upwards]
        if start.size <= _MAX_FREE_SIGNS:
            sides += map(np.array, itertools.product((1, -1), repeat=start.size))
        return iter({signs.tobytes(): signs for signs in sides}.values())

    def _sample(self, step: Array, rung: int) -> Sample:
        point = self._point.copy()
        point[self._moved] += np.ldexp(step, -self._powers[rung])
        try:
            values, slopes = self._evaluate(point)
        except InternalError:
            raise
        except Exception:  # the function rejects the point, in whatever way it likes
            values, slopes = (np.full_like(x, np.nan) for x in self._at)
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
        """A row of slopes for each step, down to the first that gives the nearest's."""
        rows: list[Array] = []
        for rung in range(len(self._powers) - 1):
            rows.append(self._sample(step, rung).slopes)
            if rung > 1 and (np.abs(rows[-1] - nearest) <= self._noise([*rows, nearest])).all():
                break
        return np.array([*rows, nearest])

    def _noise(self, rows: Sequence[Array]) -> Array:
        """A slope of 0 has the rounding errors of the larger ones beside it."""
        sizes = np.concatenate([np.fmin.reduce(np.abs(rows)), np.abs(self._at.slopes)])
        largest = sizes[np.isfinite(sizes)].max(initial=0)
        return self._precision.noise * (_size(rows) + 0.1 * largest)

    def _judged(self, rows: Array, other: Array) -> Array:
        nearest, noise = rows[-1], self._noise(rows)
        allowed = self._precision.tolerance * _size(rows) + noise
        last_error = np.zeros_like(nearest)
        for errors in np.abs(rows[:-1] - nearest):
            last_error = np.where(errors <= noise, last_error, errors)
        limits = np.where(last_error <= allowed, nearest, np.nan)
        changes = np.diff(rows, axis=0)
        if self._is_relative:
            # These steps end before an error like `sqrt(step)` is gone, so its series is summed.
            ratios = changes[1:] / changes[:-1]
            ratio = ratios[-1]
            is_series = (np.abs(ratios / ratio - 1) < 0.25).all(axis=0) & (np.abs(ratio) < 0.6)
            limits = np.where(is_series, nearest + changes[-1] * ratio / (1 - ratio), limits)
            allowed = allowed + np.where(is_series, np.abs(changes[-1]), 0)
        limits = np.where(np.abs(other - nearest) <= allowed, limits, np.nan)
        limits = np.where(np.abs(limits) <= noise, 0, limits)
        grows = (rows[-2:] / rows[-3:-1] > 1.5).all(axis=0) & (other / nearest > 0)
        return np.where(grows & np.isnan(limits), nearest * np.inf, limits)


def _size(rows: Sequence[Array]) -> Array:
    """What errors are measured against. The first row stands in where the limit is 0."""
    return np.fmax(np.abs(rows[0]), np.abs(rows[-1]))
