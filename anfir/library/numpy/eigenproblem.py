"""`np.linalg.eig` and `eigvals` of a real matrix."""

from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.values import Known, Record, Value, tuple_of
from anfir.library.emit import arrays
from anfir.library.numpy.linear_algebra import factors, square_floats

_OF_IDENTITY = np.linalg.eig(np.eye(1))
_IS_ALWAYS_COMPLEX = np.iscomplexobj(_OF_IDENTITY[0])  # this depends on NumPy's version


def _parts(a: Any, routine: str) -> Any:
    """For library code."""


@rule(_parts)
def _compile_parts(a: Value, routine: Known) -> Value:
    _, node = square_floats(np.linalg.eigvals, a)
    if node.numeric.ndim > 2:
        raise Unsupported("`eig` of a stack of matrices is not supported")
    return tuple_of(map(arrays.result, factors(node, routine.value)[:4]))


def _result(values: Any, vectors: Any) -> Any:
    """For library code."""


@rule(_result)
def _compile_result(values: Value, vectors: Value) -> Value:
    return Record(type(_OF_IDENTITY), (values, vectors))


@definition(np.linalg.eig, samples=["f(square)"])
def _eig(a: Any) -> Any:
    values, imaginary_values, vectors, imaginary_vectors = _parts(a, "eig")
    if _IS_ALWAYS_COMPLEX or np.any(imaginary_values != 0):
        return _result(values + 1j * imaginary_values, vectors + 1j * imaginary_vectors)
    return _result(values, vectors)


@definition(np.linalg.eigvals, samples=["f(square)"])
def _eigvals(a: Any) -> Any:
    values, imaginary_values = _parts(a, "eigvals")
    if _IS_ALWAYS_COMPLEX or np.any(imaginary_values != 0):
        return values + 1j * imaginary_values
    return values
