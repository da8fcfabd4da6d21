"""Comparing floats with a tolerance, and finding or replacing those that are not finite."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Value, lift
from anfir.library.numpy.intrinsics import inexact, intrinsic, operand


@definition(
    np.isclose,
    samples=[
        "f(matrix, line, atol=0.5)",
        "f(vector, vector, 0, 0, equal_nan=True)",
        "f(waves, matrix, 1)",
    ],
)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operand(a), inexact(b)
    is_near = np.less_equal(abs(x - y), operand(atol) + operand(rtol) * abs(y))
    is_close = (is_near & np.isfinite(y)) | (x == y)
    if equal_nan:
        is_close |= np.isnan(x) & np.isnan(y)
    return is_close


@definition(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@definition(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    try:
        x, y = np.asarray(a1), np.asarray(a2)
    except ValueError:  # a ragged list
        return False
    if x.ndim != y.ndim or x.shape != y.shape:
        return False
    return bool(np.all((x == y) | ((x != x) & (y != y) & bool(equal_nan))))


@definition()
def _is_infinity(x: Any, infinity: float) -> Any:
    if np.iscomplexobj(x):
        raise TypeError("a complex infinity has no sign")
    return np.equal(x, infinity)


@definition(np.isposinf)
def _isposinf(x: Any) -> Any:
    return _is_infinity(x, np.inf)


@definition(np.isneginf)
def _isneginf(x: Any) -> Any:
    return _is_infinity(x, -np.inf)


@intrinsic
def _largest(dtype: Value) -> Value:
    given: Any = known(dtype, "a dtype")
    return lift(np.finfo(given).max)


@definition(np.nan_to_num, samples=["f(matrix, nan=number, posinf=9)"])
def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    out = np.array(x) if fixed(copy, "`copy`") else np.asarray(x)
    if out.dtype.kind in "fc":
        largest = _largest(out.dtype)
        for part in (out.real, out.imag) if out.dtype.kind == "c" else (out,):
            found = np.where(part == np.inf, largest if posinf is None else posinf, part)
            found = np.where(part == -np.inf, -largest if neginf is None else neginf, found)
            part[...] = np.where(np.isnan(part), nan, found)
    return out if out.ndim else out[()]
