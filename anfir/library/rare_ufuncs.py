"""Element-wise functions that are not one primitive: formulas, or calls of NumPy."""

import functools
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library import arrays
from anfir.library.examples import ask, example
from anfir.library.intrinsics import from_numpy
from anfir.library.registry import definition, rule
from anfir.library.values import Value


@definition(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    # The series gives the derivatives at zero, where the quotient has none.
    small, safe = np.where(angle == 0, angle, 0) ** 2, np.where(angle == 0, 1, angle)
    return np.where(angle == 0, 1 - small / 6 + small * small / 120, np.sin(safe) / safe)[()]


@definition(np.divmod)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _by_numpy(ufunc: np.ufunc, /, *operands: Value) -> Value:
    values = list(map(arrays.numeric, operands))
    if len(values) != ufunc.nin:
        raise Unsupported(f"`{ufunc.__name__}` is supported with {ufunc.nin} inputs and no `out`")
    return from_numpy(ufunc, ask(ufunc, *map(example, values)), *values)


for _ufunc in (np.gcd, np.lcm, np.bitwise_count, np.nextafter, np.spacing, np.ldexp):
    rule(_ufunc)(functools.partial(_by_numpy, _ufunc))
