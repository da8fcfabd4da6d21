"""Functions of a matrix, such as its exponential and its roots."""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.ir.types import has_few_elements
from anfir.library.abstract.registry import definition
from anfir.library.abstract.values import Known, Value
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.scipy.linalg.arguments import (
    as_matrix,
    inexact,
    stands_in,
)

# The Padé approximant of degree 9. Up to the norm 1 it is exact to rounding, and needs no pivoting.
_PADE = tuple(math.comb(9, k) / math.perm(18, k) for k in range(10))
_MODERATE_NORM = 16.0  # beyond it, squaring would cost digits


@intrinsic
def _is_tiny(a: Value) -> Value:
    return Known(has_few_elements(arrays.as_array(a).type))


@stands_in("f(3 * square)", "f(30 * square - 70 * np.eye(3))")
def expm(A: Any) -> Any:
    given = as_matrix(A, False)
    if given.shape[0] != given.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    matrix = inexact(given)
    if _is_tiny(matrix):
        size = float(np.max(np.sum(np.abs(stop_gradient(matrix)), axis=0)))
        if size <= _MODERATE_NORM:
            return _moderate_expm(
                matrix.astype(np.result_type(matrix.dtype, np.float64)), size
            ).astype(matrix.dtype)
    return by_routine("scipy_expm", matrix)[0]


@definition()
def _moderate_expm(matrix: Any, norm: float) -> Any:
    """By scaling and squaring, which for a tiny matrix stays in registers."""
    halvings = max(math.frexp(norm)[1], 0)
    scaled = matrix * 0.5**halvings
    square, identity = scaled @ scaled, np.eye(len(matrix))
    even, odd = _PADE[8] * identity, _PADE[9] * identity
    for k in (6, 4, 2, 0):
        even, odd = even @ square + _PADE[k] * identity, odd @ square + _PADE[k + 1] * identity
    odd = odd @ scaled
    result = np.linalg.solve(even - odd, even + odd)
    for _ in range(halvings):
        result = result @ result
    return result
