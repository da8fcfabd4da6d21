"""The quadrature behind derivatives that have no closed form, such as that of `gammainc` by `a`.

Note [Derivatives by a shape]
-----------------------------
A distribution function is the integral of a density, so its derivative by a shape is the integral
of the density times the *score*, which is the derivative of the density's logarithm. Over the
whole line that integral is 0. So either tail will do, and the one that leads away from the mode
keeps its digits. In a suitable variable the density falls steadily from there, and one tanh-sinh
rule fits all parameters once it is stretched to where the density has vanished.

All here is plain NumPy, which primitives run. The nodes of the rule lie along a last axis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_STEPS = np.arange(-80, 81) / 24
NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))  # between 0 and 1
_WEIGHTS = np.pi / 24 * np.cosh(_STEPS) * NODES * NODES[::-1]
_VANISHED = -48.0  # the logarithm of a share that no longer counts
_SETTLED = 1e-6  # halving the step about squares the error
_BLOCK = 256  # elements at a time, so that their nodes stay in the cache


def integral(heights: Any) -> Any:
    """From 0 to 1. It is NaN where every other node alone gives something else."""
    total, coarse = heights @ _WEIGHTS, heights[:, ::2] @ (2 * _WEIGHTS[::2])
    is_settled = abs(total - coarse) <= _SETTLED * (abs(heights) @ _WEIGHTS)
    return np.where(is_settled, total, np.nan)[:, None]


def reach(fall: Callable[[Any], Any]) -> Any:
    """How far from 0 the decreasing logarithm `fall` has vanished, to within a few percent."""
    far = np.float64(2.0**128)
    for ratio in (2.0**16, 2.0, 2 ** (1 / 16)):
        trials = far / ratio ** np.arange(1, 17)
        far = far / ratio ** np.sum(~(fall(trials) > _VANISHED), axis=1, keepdims=True)
    return far


def in_blocks(compute: Callable[..., Any]) -> Callable[..., Any]:
    """An element-wise function, from one that takes columns and gives a column."""

    def evaluate(*operands: Any) -> Any:
        given = np.broadcast_arrays(*operands)
        columns, result = [x.reshape(-1, 1) for x in given], np.empty((given[0].size, 1))
        with np.errstate(all="ignore"):
            for start in range(0, len(result), _BLOCK):
                rows = slice(start, start + _BLOCK)
                result[rows] = compute(*(x[rows] for x in columns))
        return result.reshape(given[0].shape)[()]

    return evaluate


def once_if_alike(function: Callable[..., Any], *columns: Any) -> Any:
    """Shapes are mostly the same for all the points."""
    are_alike = all((x == x[0]).all() for x in columns)
    return function(*(x[:1] if are_alike else x for x in columns))
