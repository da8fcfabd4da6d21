"""Probes for behaviour that differs between releases of NumPy and Python."""

from collections.abc import Callable
from typing import Any

import numpy as np


def complaint(function: Callable[..., Any], *args: Any) -> str:
    """The message of the error that the call raises, or "" if it succeeds.

    An operand that the message ends with is left out, since the real one will be another.
    """
    try:
        with np.errstate(all="ignore"):
            function(*args)
    except (ArithmeticError, TypeError, ValueError) as error:
        return str(error).partition(", got ")[0]
    return ""


CLIP_IGNORES_WIDE_INTS = not complaint(np.clip, np.zeros(1, np.int8), -999, 999)
CLIP_KEEPS_ZEROS_SIGN = bool(np.signbit(np.clip(np.array([-0.0, -0.0]), 0.0, 1.0))[0])
EMPTY_HAS_MAXIMUM_NORM = not complaint(np.linalg.norm, np.zeros(0), np.inf)
POWER_TAKES_ROOT = bool(np.signbit(np.power(np.array([-0.0, -0.0]), 0.5))[0])
TRI_CONVERTS_FIRST = not complaint(np.tri, 2, 2, np.uint8(1))
UNWRAP_CONVERTS_FIRST = bool(np.unwrap(np.array([200, 3], np.uint8))[1] > 0)
