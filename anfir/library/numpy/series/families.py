"""The six families of `np.polynomial`, each given by a recurrence and by its integrals.

A family is named by the prefix of its functions. Coefficients go from the lowest degree up, along
the first axis.
"""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition


@definition()
def _recurrence(family: str, n: int) -> Any:
    """`a`, `b` and `c` in `P[n + 1] = (a * x + b) * P[n] - c * P[n - 1]`."""
    if family == "cheb":
        return 2.0 if n else 1.0, 0.0, 1.0
    if family == "leg":
        return (2 * n + 1) / (n + 1), 0.0, n / (n + 1)
    if family == "lag":
        return -1 / (n + 1), (2 * n + 1) / (n + 1), n / (n + 1)
    if family == "herm":
        return 2.0, 0.0, 2.0 * n
    return 1.0, 0.0, float(n) if family == "herme" else 0.0


@definition()
def _integral(family: str, n: int) -> Any:
    """`d`, `e` and `f` in the integral of `P[n]`: `P[n + 1] / d + e * P[n] + f * P[n - 1]`."""
    if family == "cheb":
        return 2.0 * (n + 1) if n else 1.0, 0.0, -0.5 / (n - 1) if n > 1 else 0.0
    if family == "leg":
        return 2.0 * n + 1, 0.0, -1 / (2 * n + 1)
    if family == "lag":
        return -1.0, 1.0, 0.0
    return (2.0 if family == "herm" else 1.0) * (n + 1), 0.0, 0.0


@definition()
def _advanced(family: str, n: int, value: Any, times_x: Any) -> Any:
    a, b, _ = _recurrence(family, n)
    return a * times_x(value) + b * value if family == "lag" else a * times_x(value)


@definition()
def _clenshaw(family: str, c: Any, one: Any, times_x: Any) -> Any:
    """The series of a linear operator, applied to `one`."""
    if family == "poly":
        total = c[-1] * one + times_x(0 * one)
        for n in range(len(c) - 2, -1, -1):
            total = c[n] * one + times_x(total)
        return total
    low, high = c[-1] * one, 0 * one
    if len(c) > 1:
        low, high = c[-2] * one, low
    for n in range(len(c) - 2, 0, -1):
        lower = c[n - 1] * one - _recurrence(family, n)[2] * high
        low, high = lower, low + _advanced(family, n, high, times_x)
    return low + _advanced(family, 0, high, times_x)


@definition()
def evaluated(family: str, x: Any, c: Any) -> Any:
    """The other axes of `c` broadcast against `x`."""
    one = np.ones_like(c[0] * x)[()]
    return _clenshaw(family, c, one, lambda value: value * x)


@definition()
def basis(family: str, x: Any, degree: int) -> Any:
    """Each polynomial at `x`, along a first axis."""
    values = np.empty((degree + 1, *x.shape), x.dtype)
    values[0] = x * 0 + 1
    for n in range(degree):
        raised = _advanced(family, n, values[n], lambda value: value * x)
        values[n + 1] = raised - _recurrence(family, n)[2] * values[n - 1] if n else raised
    return values


@definition()
def differentiated(family: str, c: Any) -> Any:
    slopes = np.zeros((len(c) + 1, *c.shape[1:]), c.dtype)
    for n in range(len(c) - 2, -1, -1):
        higher = _integral(family, n + 1)[1] * slopes[n + 1]
        higher = higher + _integral(family, n + 2)[2] * slopes[n + 2]
        slopes[n] = (c[n + 1] - higher) * _integral(family, n)[0]
    return slopes[: max(len(c) - 1, 1)].copy()


@definition()
def integrated(family: str, c: Any, point: Any, value: Any) -> Any:
    """The integral that has this value at this point."""
    sums = np.zeros((len(c) + 1, *c.shape[1:]), c.dtype)
    for n in range(len(c)):
        divisor, same, lower = _integral(family, n)
        sums[n + 1] = c[n] / divisor
        sums[n] += same * c[n]
        if n:
            sums[n - 1] += lower * c[n]
    sums[0] += value - evaluated(family, point, sums)
    return sums


@definition()
def _times_x(family: str, c: Any) -> Any:
    """The last coefficient must be 0, since the length stays."""
    product = np.zeros_like(c)
    for n in range(len(c) - 1):
        a, b, lower = _recurrence(family, n)
        product[n + 1] = c[n] / a
        product[n] -= b * c[n] / a
        if n:
            product[n - 1] += lower * c[n] / a
    return product


@definition()
def extended(c: Any, length: int) -> Any:
    return np.concatenate((c, np.zeros(max(length - len(c), 0), c.dtype)))


@definition()
def product(family: str, c: Any, other: Any) -> Any:
    one = extended(other.astype(np.result_type(c, other)), len(c) + len(other) - 1)
    return _clenshaw(family, c, one, lambda value: _times_x(family, value))


@definition()
def converted(family: str, c: Any, target: str, offset: Any, scale: Any) -> Any:
    """The series at `offset + scale * x`, as one of the target family in `x`."""
    one = extended(np.ones(1, np.result_type(c, offset, scale)), len(c))
    return _clenshaw(family, c, one, lambda value: offset * value + scale * _times_x(target, value))
