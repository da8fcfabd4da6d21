"""`np.i0`."""

from typing import Any

import numpy as np

from anfir import ops
from anfir.library.abstract.registry import definition
from anfir.library.emit.slopes import of_terms

_value = of_terms(lambda x: ops.i0_derivative(0, x))


@definition(np.i0, samples=["f(matrix)", "f(number)"])
def _i0(x: Any) -> Any:
    given = np.asarray(x)
    if given.dtype.kind == "c":
        raise TypeError("`i0` takes no complex values")
    return np.asarray(_value(given if given.dtype.kind == "f" else given.astype(np.float64)))
