"""`np.i0` and its derivatives, which come from an integral."""

from typing import Any

import numpy as np

from anfir.ops.elementwise import Elementwise

# The integrand is periodic, so the midpoint rule is exact to rounding wherever `i0` is finite.
_COSINES = np.cos((np.arange(64) + 0.5) * (np.pi / 128))


def _derivative(n: Any, x: Any) -> Any:
    """The mean of `cos(t) ** n * exp(x * cos(t))`, folded onto a quarter of the circle."""
    order = int(np.max(n, initial=0))
    if order == 0:
        return np.i0(x)[()]
    points = np.asarray(x, np.float64)[..., None] * _COSINES
    heights = np.sinh(points) if order % 2 else np.cosh(points)
    return (heights @ (_COSINES**order / len(_COSINES))).astype(x.dtype)


i0_derivative: Elementwise = Elementwise(
    "i0_derivative",
    _derivative,
    None,
    jvp=[None, lambda d, out, n, x: d * i0_derivative(n + 1, x)],
    costly=True,
    samples=((0.0, 0.3), (1.0, -1.7), (2.0, 2.5)),
)
