"""`np.i0`. NumPy computes it, and its derivatives come from an integral."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import of_terms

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


_i0_derivative: ops.Elementwise = ops.Elementwise(
    "i0_derivative",
    _derivative,
    None,
    jvp=[None, lambda d, out, n, x: d * _i0_derivative(n + 1, x)],
    costly=True,
    samples=((0.0, 0.3), (1.0, -1.7), (2.0, 2.5)),
)
_value = of_terms(lambda x: _i0_derivative(0, x))


@definition(np.i0, samples=["f(matrix)", "f(number)"])
def _i0(x: Any) -> Any:
    given = np.asarray(x)
    if given.dtype.kind == "c":
        raise TypeError("`i0` takes no complex values")
    return np.asarray(_value(given if given.dtype.kind == "f" else given.astype(np.float64)))
