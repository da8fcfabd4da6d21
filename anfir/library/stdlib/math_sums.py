"""The functions of the `math` module that combine several floats."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import Value, python_number, tuple_of
from anfir.library.emit.numbers import float_argument

_MOST_PARTIALS = 2100  # they share no binary place, and floats have 2098 of those


def _real(value: Any) -> float:
    """Unlike `float`, this takes no text."""
    return math.ldexp(value, 0)


@rule(_real)
def _compile_real(value: Value) -> Value:
    return python_number(float_argument(value))


def _held(x: float) -> float:
    """The same float, but constant to differentiation."""
    return x


@rule(_held)
def _compile_held(x: Value) -> Value:
    return python_number(ops.stop_gradient(float_argument(x)))


def _shifted(x: float, places: int) -> float:
    """`x * 2**places`, which may overflow to inf."""
    return float(np.ldexp(x, places))


@rule(_shifted)
def _compile_shifted(x: Value, places: Value) -> Value:
    return python_number(ops.ldexp(float_argument(x), float_argument(places)))


@definition(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> bool:
    x, y, relative, absolute = _real(a), _real(b), _real(rel_tol), _real(abs_tol)
    if relative < 0 or absolute < 0:
        raise ValueError("tolerances must be non-negative")
    if math.isinf(x) or math.isinf(y):
        return x == y
    gap = abs(x - y)
    return x == y or gap <= abs(relative * x) or gap <= abs(relative * y) or gap <= absolute


@definition(math.prod)
def _prod(factors: Iterable[Any], /, *, start: Any = 1) -> Any:
    for factor in factors:
        start = start * factor
    return start


@definition()
def _length(coordinates: Any) -> float:
    """Scaled by a power of two, so that the squares neither overflow nor vanish."""
    largest = 0.0
    for x in coordinates:
        if abs(x) > largest:
            largest = abs(x)
    if math.isinf(largest):
        return largest
    places, total, lost = math.frexp(largest)[1], 0.0, 0.0
    for x in coordinates:
        scaled = _shifted(x, -places)
        total, error = _sum_and_error(total, scaled * scaled)
        lost += _held(error)
    return _shifted(math.sqrt(total + lost), places)


@rule(math.hypot)
def _hypot(*coordinates: Value) -> Value:
    nodes = list(map(float_argument, coordinates))
    if len(nodes) == 2:
        return python_number(ops.hypot(*nodes))
    return call(_length, tuple_of(map(python_number, nodes)))


@definition(math.dist)
def _dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    gaps = np.empty(len(p))
    for k in range(len(p)):
        gaps[k] = _real(p[k]) - _real(q[k])
    return float(_length(gaps))


@definition(math.fsum)
def _fsum(terms: Iterable[Any], /) -> float:
    """Shewchuk's method: the exact sum is kept as floats that do not overlap, smallest first."""
    partials, count = np.empty(_MOST_PARTIALS), 0
    not_finite, has_high, has_low = 0.0, False, False
    slope = 0.0  # always zero; it has the derivative, which dropped partials would lose
    for term in terms:
        x = _real(term)
        if math.isfinite(x):
            slope += x - _held(x)
            count = _absorb(partials, count, _held(x))
        else:
            not_finite, count = not_finite + x, 0
            has_high, has_low = has_high or x > 0, has_low or x < 0
    if has_high and has_low:
        raise ValueError("-inf + inf in fsum")
    return slope + (not_finite if not_finite else _nearest(partials, count))


@definition()
def _sum_and_error(a: float, b: float) -> tuple[float, float]:
    total = a + b
    return total, b - (total - a) if abs(a) >= abs(b) else a - (total - b)


@definition()
def _absorb(partials: Any, count: int, x: float) -> int:
    """Add `x` to the first `count` partials, and give their new number."""
    kept = 0
    for k in range(count):
        x, error = _sum_and_error(x, float(partials[k]))
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        if error:
            partials[kept] = error
            kept += 1
    partials[kept] = x
    return kept + 1 if x else kept


@definition()
def _nearest(partials: Any, count: int) -> float:
    total, error = 0.0, 0.0
    while count > 0 and not error:
        count -= 1
        total, error = _sum_and_error(total, float(partials[count]))
    # If that sum lay halfway between two floats, the next partial breaks the tie.
    if count > 0 and (error > 0) == (float(partials[count - 1]) > 0):
        other = total + 2 * error
        if other - total == 2 * error:
            return other
    return total
