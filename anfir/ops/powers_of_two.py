"""NumPy's `frexp` and `ldexp` for complex values too, to keep a computation in range."""

from typing import Any

import numpy as np


def ldexp(x: Any, exponent: Any) -> Any:
    if x.dtype.kind != "c":
        return np.ldexp(x, exponent)
    scaled = np.array(np.ldexp(x.real, exponent), x.dtype)
    scaled.imag = np.ldexp(x.imag, exponent)
    return scaled


def frexp(x: Any) -> tuple[Any, Any]:
    if x.dtype.kind != "c":
        return np.frexp(x)
    _, exponent = np.frexp(abs(x))
    return ldexp(x, -exponent), exponent
