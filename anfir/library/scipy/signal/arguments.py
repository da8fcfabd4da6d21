"""The arguments that many functions of `scipy.signal` have."""

from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition

MODULE = "scipy.signal"


@definition()
def as_floats(x: Any) -> Any:
    array = np.asarray(x)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)
