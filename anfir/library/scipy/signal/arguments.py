"""The arguments that many functions of `scipy.signal` have."""

from typing import Any

import numpy as np
from scipy import signal

from anfir.library.abstract.registry import definition
from anfir.library.numpy.intrinsics import refuse
from anfir.library.scipy.twins import constants_from, unknown_by

MODULE = "scipy.signal"


@definition()
def as_floats(x: Any) -> Any:
    array = np.asarray(x)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


@definition()
def coefficients(given: Any) -> Any:
    line = np.atleast_1d(as_floats(given))
    if line.ndim > 1 or line.dtype != np.float64:
        refuse("only real vectors in double precision are supported as coefficients")
    return line


@definition()
def window_of(window: Any, count: int, is_periodic: bool = True) -> Any:
    if not isinstance(window, (str, tuple)):
        return np.asarray(window)
    shape = constants_from(signal.get_window, 1, window, count, is_periodic)
    return shape if isinstance(window, str) else shape * unknown_by(sum(window[1:]))
