"""Primitives that give a special point its derivatives, where a `select` would give it none."""

import math
from typing import Any

import numpy as np

from anfir.ops.arithmetic import equal
from anfir.ops.base import Term
from anfir.ops.elementwise import Element, Elementwise, ScalarBuilder, select

# `differentiated_as(value, twin)` is `value`, with all the derivatives of `twin`.
differentiated_as = Elementwise(
    "differentiated_as",
    lambda value, twin: np.array(np.broadcast_arrays(value, twin)[0], order="C")[()],
    lambda b, value, twin: value,
    jvp=[None, lambda d, out, value, twin: d],
)


def _limit_at_zero(x: Any, k: Any, m: Any) -> Any:
    pole = np.where(m % 2 == 1, -np.inf, np.inf)
    limit = np.where(k > 0, 0, np.where((k == 0) & (m == 0), 1, pole))
    return np.array(np.broadcast_arrays(limit, x)[0], x.dtype, order="C")[()]


def _scalar_limit_at_zero(b: ScalarBuilder, x: Element, k: Element, m: Element) -> Element:
    is_even = b.math("floor", m / 2) * 2 == m
    pole = b.select(is_even, x.like(math.inf), -math.inf)
    return b.select(k > 0, 0, b.select((k == 0) & (m == 0), 1, pole))


def _slope_at_zero(d: Term, out: Term, x: Term, k: Term, m: Term) -> Term:
    """The highest power of the logarithm outweighs the others."""
    is_constant = equal(k, 0)
    lower = select(equal(m, 0), 0, m * power_of_zero(x, k - 1, m - 1))
    return d * select(is_constant, lower, k * power_of_zero(x, k - 1, m))


# `power_of_zero(x, k, m)`, for an `x` that is 0, is the limit of `x**k * log(x)**m` from above.
# Its derivatives of every order are the limits of that function's.
power_of_zero: Elementwise = Elementwise(
    "power_of_zero",
    _limit_at_zero,
    _scalar_limit_at_zero,
    jvp=[_slope_at_zero, lambda d, out, x, k, m: d * power_of_zero(x, k, m + 1), None],
)
