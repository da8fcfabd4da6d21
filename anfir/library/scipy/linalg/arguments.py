"""How a definition stands in for a function of `scipy.linalg`, and checks its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from anfir.ir.memory_order import Order, order_of
from anfir.library.abstract.examples import example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import STAND_INS, definition, rule
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import Array, Certainty, Known, Record, Value, is_numeric
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import complex_from, intrinsic
from anfir.library.numpy.long_tail import call_pure

F = TypeVar("F", bound=Callable[..., Any])

_DEFINITE = np.array([[2.0, 1.0], [1.0, 3.0]])
_BANDS = np.array([[0.0, 1.0], [2.0, 3.0]])
# Arguments for the functions that take more than a matrix.
_PROBES: dict[str, Sequence[Any]] = {
    **dict.fromkeys(["solve", "solve_triangular", "lstsq"], (_DEFINITE, _DEFINITE)),
    "cho_solve": ((_DEFINITE, True), _DEFINITE),
    "solve_banded": ((1, 0), _DEFINITE, _DEFINITE),
    "solveh_banded": (_BANDS, _DEFINITE),
    "cho_solve_banded": ((_BANDS, False), _DEFINITE),
    "eig_banded": (_BANDS,),
    "eigh_tridiagonal": (_DEFINITE[0], _DEFINITE[0, 1:]),
    "lu_solve": ((_DEFINITE, np.arange(2, dtype=np.int32)), _DEFINITE),
}

# For the samples of functions whose values are SciPy's own: the dtypes and layouts of inputs
# then test nothing of ours.
SCALED = "np.array([[3.0, 1], [1, 2]]) + number.real * np.array([[1, 0.5], [0.5, 0]])"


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
    if isinstance(value, Record) and value.form is tuple:
        return all(
            _is_ordinary(parameter, item, options) for item in value.items if _may_be_data(item)
        )
    if not isinstance(value, Array):
        return not (parameter in options.get("arrays", ("a", "A", "b")) and is_numeric(value))
    # SciPy, unlike NumPy, takes bools and short ints as float32.
    ranks = (1,) if parameter in options.get("vectors", ()) else (1, 2)
    return value.dtype.itemsize >= 4 and value.ndim in ranks


def _may_be_data(item: Value) -> bool:
    return isinstance(item, Array) and item.ndim > 0 and item.dtype.kind in "fc"


def stands_in(*samples: str, **options: Sequence[object]) -> Callable[[F], F]:
    """Register a definition for SciPy's function of its name, with these values of its options.

    Three options name parameters instead. `vectors`: SciPy takes a matrix there as a stack.
    `arrays`: they may not be single numbers. `with_derivative`: a call that passes one is left
    to SciPy unless a derivative is taken.
    """

    def register(function: F) -> F:
        def compile_it(*args: Value, **kwargs: Value) -> Value:
            try:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
            except TypeError:
                given = {}
            is_plain = given.keys().isdisjoint(options.get("with_derivative", ()))
            is_wanted = given and (current.stage.derivative_order or is_plain)
            if is_wanted and all(_is_ordinary(*argument, options) for argument in given.items()):
                return call(function, *args, **kwargs)
            return call_pure(getattr(sys.modules["scipy.linalg"], function.__name__), args, kwargs)

        STAND_INS["scipy.linalg", function.__name__] = rule(compile_it, samples=samples)(compile_it)
        return definition()(function)

    return register


def under_derivatives(*samples: str, **options: Sequence[object]) -> Callable[[F], F]:
    """As `stands_in`, for a definition that gains nothing but a derivative."""

    def register(function: F) -> F:
        every = [*inspect.signature(function).parameters]
        return stands_in(*samples, with_derivative=every, **options)(function)

    return register


@intrinsic
def common_dtype(*operands: Value) -> Value:
    """The inexact dtype of a result that is computed from all of these."""
    return Known(np.result_type(*(example(arrays.numeric(x)) for x in operands), 1.0))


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
