"""Holds the derivatives of a smooth program against central differences."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from conformance.compare import Mismatch, assert_slope

import anfir
from fuzz.reference import Reference

_STEPS = (1e-5, 1e-6)


def reverse_mode(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    return anfir.value_and_grad(function, tuple(range(count)))


def forward_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    def with_tangent(primals, tangents):
        return anfir.jvp(function, primals, tangents)

    return with_tangent


class Slope:
    """The slope of one call in a random direction. `is_reliable` is false near a kink or a jump,
    and where the differences lose their digits."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        random = np.random.default_rng(reference.program.seed)
        self._direction = tuple(_like(x, random.normal(size=np.shape(x))) for x in self._point())
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                self._measure()
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError, MemoryError):
            self.is_reliable = False

    def _point(self) -> tuple[Any, ...]:
        return tuple(self._reference.program.arguments(self._reference.sizes))

    def _value(self, step: float) -> float:
        args = list(self._point())
        for k, direction in enumerate(self._direction):
            args[k] += step * direction  # in place, which keeps an array's layout
        return float(self._reference.function(*args))

    def _measure(self) -> None:
        self._middle, slopes, bends = self._value(0), [], []
        for step in _STEPS:
            above, below = self._value(step), self._value(-step)
            slopes.append((above - below) / (2 * step))
            bends.append((above - 2 * self._middle + below) / step)
        self._slope = slopes[1]
        allowed = 2e-6 * abs(self._slope) + 1e-8
        # Curvature bends the slope in proportion to the step, and a kink by a fixed amount.
        kink = bends[1] - bends[0] * _STEPS[1] / _STEPS[0]
        self.is_reliable = abs(slopes[0] - slopes[1]) < allowed and abs(kink) < allowed
        self.is_reliable &= abs(self._middle) * 1e-10 < allowed
        self.is_reliable &= self._reference.is_well_conditioned()

    def check_reverse(self, compiled: Callable[..., Any]) -> None:
        value, gradient = compiled(*self._point())
        self._check_value(value)
        assert_slope(gradient, self._direction, self._slope, "gradient")

    def check_forward(self, compiled: Callable[..., Any]) -> None:
        value, tangent = compiled(self._point(), self._direction)
        self._check_value(value)
        if not abs(tangent - self._slope) <= 2e-5 * abs(self._slope) + 1e-6:
            raise Mismatch(f"tangent: got {tangent:.9g}, differences give {self._slope:.9g}")

    def _check_value(self, value: Any) -> None:
        if not abs(value - self._middle) <= 1e-7 * (1 + abs(self._middle)):
            raise Mismatch(f"value: got {value:.12g}, want {self._middle:.12g}")


def _like(model: Any, array: np.ndarray) -> Any:
    return array if isinstance(model, np.ndarray) else type(model)(array)
