"""Functions of a matrix, such as its exponential and its roots."""

import math
from typing import Any

import numpy as np

from anfir.calling.transforms import stop_gradient
from anfir.ir.types import has_few_elements
from anfir.library.abstract.registry import definition
from anfir.library.abstract.values import Known, Value
from anfir.library.emit import arrays
from anfir.library.emit.slopes import derivative_order
from anfir.library.numpy.intrinsics import intrinsic
from anfir.library.numpy.linear_algebra import by_routine
from anfir.library.scipy.linalg.arguments import (
    SCALED,
    as_matrix,
    common_dtype,
    inexact,
    stands_in,
    under_derivatives,
)
from anfir.library.scipy.linalg.twins import (
    array_from,
    by_scipy,
    came_out_complex,
    complex_dtype,
    quietly,
    solved_sylvester,
    twinned,
)
from anfir.ops.matrix_logarithm import logm_derivative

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


@definition()
def _on_a_branch(name: str, twin: Any, a: Any, *more: Any) -> Any:
    """A function with a branch cut, where a real matrix may have a complex result."""
    found, dtype = by_scipy(name, a, *more), common_dtype(a)
    if name == "logm" or name == "fractional_matrix_power":  # these always compute in doubles
        dtype = np.result_type(dtype, np.float64)
    if dtype.kind != "c" and came_out_complex(found):
        wider = complex_dtype(dtype)
        return twin(array_from(found, wider, 2), np.asarray(a, wider), *more)
    return twin(array_from(found, dtype, 2), np.asarray(a, dtype), *more)


@definition()
def _with_root_derivatives(value: Any, a: Any) -> Any:
    root = value
    for _ in range(derivative_order()):
        root = twinned(root, root + solved_sylvester(value, value, a - root @ root))
    return root


@intrinsic
def _logarithm(a: Value) -> Value:
    return arrays.result(logm_derivative(arrays.contents(a)))


@definition()
def _exponential(a: Any) -> Any:
    return quietly("scipy_expm", a)[0]


@definition()
def _with_log_derivatives(value: Any, a: Any) -> Any:
    return twinned(value, _logarithm(a))


@definition()
def _with_power_derivatives(value: Any, a: Any, t: Any) -> Any:
    if isinstance(t, (int, np.integer)):
        return twinned(value, np.linalg.matrix_power(a, t))
    return twinned(value, _exponential(t * _logarithm(a)))


@under_derivatives(f"f({SCALED})")
def sqrtm(A: Any) -> Any:
    return _on_a_branch("sqrtm", _with_root_derivatives, A)


@under_derivatives(f"f({SCALED})")
def logm(A: Any) -> Any:
    return _on_a_branch("logm", _with_log_derivatives, A)


@under_derivatives(f"f({SCALED}, number.real)")
def fractional_matrix_power(A: Any, t: Any) -> Any:
    return _on_a_branch("fractional_matrix_power", _with_power_derivatives, A, t)


@definition()
def _from_exponentials(name: str, a: Any, unit: Any, is_even: bool) -> Any:
    """The hyperbolic functions if `unit` is 1, and the circular ones if it is `1j`."""
    value = array_from(by_scipy(name, a), common_dtype(a), 2)
    matrix = unit * np.asarray(a, value.dtype)
    rising, falling = _exponential(matrix), _exponential(-matrix)
    even, odd = (rising + falling) / 2, (rising - falling) / (2 * unit)
    return twinned(value, even if is_even else odd)


@under_derivatives(f"f({SCALED})")
def cosm(A: Any) -> Any:
    return _from_exponentials("cosm", A, 1j, True)


@under_derivatives(f"f({SCALED})")
def sinm(A: Any) -> Any:
    return _from_exponentials("sinm", A, 1j, False)


@under_derivatives(f"f({SCALED})")
def coshm(A: Any) -> Any:
    return _from_exponentials("coshm", A, 1, True)


@under_derivatives(f"f({SCALED})")
def sinhm(A: Any) -> Any:
    return _from_exponentials("sinhm", A, 1, False)
