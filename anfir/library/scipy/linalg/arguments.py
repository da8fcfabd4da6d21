"""How a definition stands in for a function of `scipy.linalg`, and checks its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.ir.memory_order import Order, order_of
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import Array, Certainty, Known, Value, is_numeric
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import complex_from, intrinsic
from anfir.library.numpy.long_tail import call_pure

F = TypeVar("F", bound=Callable[..., Any])

_DEFINITE = np.array([[2.0, 1.0], [1.0, 3.0]])
# Arguments for the functions that take more than a matrix.
_PROBES: dict[str, Sequence[Any]] = {
    **dict.fromkeys(["solve", "solve_triangular", "lstsq"], (_DEFINITE, _DEFINITE)),
    "cho_solve": ((_DEFINITE, True), _DEFINITE),
    "lu_solve": ((_DEFINITE, np.arange(2, dtype=np.int32)), _DEFINITE),
}


@intrinsic
def has_batched_results() -> Value:
    """From release 1.18 on, a few results have the form that they have for a stack of matrices."""
    release = sys.modules["scipy"].__version__.split(".")
    return Known((int(release[0]), int(release[1])) >= (1, 18))


@functools.cache
def _orders(name: str) -> list[Order]:
    """Of each result. It depends on SciPy's release, but not on the order of the operands."""
    results = getattr(sys.modules["scipy.linalg"], name)(*_PROBES.get(name, [_DEFINITE]))
    return [order_of(np.asarray(x)) for x in (results if isinstance(results, tuple) else [results])]


@intrinsic
def ordered_as(name: Value, result: Value, position: Known = Known(0)) -> Value:
    """A new array, in the memory order in which SciPy's function gives that result."""
    array, order = arrays.as_array(result), _orders(str(known(name, "a name")))[position.as_a(int)]
    is_right = array.ndim < 2 or (array.certainty is Certainty.KNOWN and array.order == order)
    return array if is_right else arrays.allocate(arrays.contents(array), order)


def _is_ordinary(parameter: str, value: Value, options: Mapping[str, Sequence[object]]) -> bool:
    if parameter in options:
        return known(value, f"`{parameter}`") in options[parameter]
    if not isinstance(value, Array):
        return not (parameter in ("a", "A", "b") and is_numeric(value))
    # SciPy, unlike NumPy, takes bools and short ints as float32.
    return value.dtype.itemsize >= 4 and value.ndim in (1, 2)


def stands_in(*samples: str, **options: Sequence[object]) -> Callable[[F], F]:
    """Register a definition for SciPy's function of its name, with these values of its options."""

    def register(function: F) -> F:
        def compile_it(*args: Value, **kwargs: Value) -> Value:
            try:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
            except TypeError:
                given = {}
            if given and all(_is_ordinary(*argument, options) for argument in given.items()):
                return call(function, *args, **kwargs)
            return call_pure(getattr(sys.modules["scipy.linalg"], function.__name__), args, kwargs)

        STAND_INS["scipy.linalg", function.__name__] = rule(compile_it, samples=samples)(compile_it)
        return definition()(function)

    return register


@definition()
def checked(given: Any, check_finite: bool) -> Any:
    array = np.asarray(given)
    refuse_if(array.ndim > 2, "`scipy.linalg` on stacks of matrices is not supported")
    if check_finite and not np.all(np.isfinite(array)):
        raise ValueError("array must not contain infs or NaNs")
    return array


@definition()
def inexact(array: Any, other: Any = None) -> Any:
    """In the dtype in which LAPACK works on both."""
    peer = array if other is None else other
    return np.asarray(array, np.result_type(array.dtype, peer.dtype, np.float32))


@definition()
def as_matrix(given: Any, check_finite: bool) -> Any:
    array = checked(given, check_finite)
    refuse_if(array.ndim != 2 or array.size == 0, "this needs a matrix that is not empty")
    return array


@definition()
def as_square(given: Any, check_finite: bool) -> Any:
    matrix = checked(given, check_finite)
    refuse_if(matrix.ndim != 2, "this needs a matrix")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError("expected a square matrix")
    return matrix


@definition()
def as_system(a: Any, b: Any, check_finite: bool) -> Any:
    matrix, sides = as_square(a, check_finite), checked(b, check_finite)
    if len(matrix) != len(sides):
        raise ValueError("the shapes of the matrix and `b` are incompatible")
    return inexact(matrix, sides), inexact(sides, matrix)


@definition()
def dagger(matrix: Any) -> Any:
    return np.conj(matrix.T) if matrix.dtype.kind == "c" else matrix.T


@definition()
def mirrored(matrix: Any, lower: bool) -> Any:
    stored = matrix if lower else matrix.T
    return np.where(np.tri(len(matrix), dtype=np.bool_), stored, stored.T)


@definition()
def hermitian(matrix: Any, lower: bool) -> Any:
    """What LAPACK sees in one triangle. It takes the diagonal for real."""
    if matrix.dtype.kind != "c":
        return mirrored(matrix, lower)
    refuse_if(len(matrix) == 1, "a complex 1 by 1 matrix with `assume_a` is not supported")
    beside = np.tril(matrix.imag, -1) if lower else np.triu(matrix.imag, 1)
    return complex_from(mirrored(matrix.real, lower), beside - beside.T)


@definition()
def as_pencil(a: Any, b: Any, check_finite: bool) -> Any:
    first, second = as_square(a, check_finite), as_square(b, check_finite)
    if first.shape != second.shape:
        raise ValueError("the two matrices must have the same shape")
    return inexact(first, second), inexact(second, first)
