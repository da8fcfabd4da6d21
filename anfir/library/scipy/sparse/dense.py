"""`np.matrix`, which `todense` and the sums of the sparse matrix classes give."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from anfir.calling.replay.profile import NDArray
from anfir.errors import Unsupported
from anfir.library.abstract.asking import usually_gives
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.interception import Intercepted
from anfir.library.abstract.registry import definition, library_class
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    Array,
    Held,
    Known,
    Record,
    Value,
    is_numeric,
    is_record,
)
from anfir.library.numpy.intrinsics import refuse


@library_class(np.matrix)
class DenseMatrix(Intercepted):
    def __init__(self, array: Any) -> None:
        self.array_ = array

    def __iter__(self) -> Iterator[Any]:
        for row in range(len(self.array_)):
            yield DenseMatrix(self.array_[row : row + 1])

    def __bool__(self) -> bool:
        return refuse("the truth of an `np.matrix` is not supported")  # type: ignore[no-any-return]

    @staticmethod
    def rebuild(array: Any) -> Any:
        return array.view(np.matrix)


# These give the same numbers for a matrix as for its array, if not in the same shape.
_FUNCTIONS = (
    *(operator.add, operator.sub, operator.truediv, operator.matmul, operator.neg, abs, len),
    *(np.asarray, np.array, np.ravel, np.squeeze, np.sum, np.mean, np.max, np.min, np.dot),
    *(np.diag, np.trace, np.transpose, np.shape, np.linalg.norm, np.linalg.solve, np.linalg.inv),
    *(np.linalg.det, np.linalg.eigvalsh, np.linalg.cholesky, operator.getitem),
)
METHODS = (
    *("sum", "mean", "max", "min", "trace", "dot", "item"),
    *("ravel", "flatten", "squeeze", "reshape", "transpose", "copy"),
)
_OF_THE_ARRAY = ("shape", "ndim", "size", "dtype")


@usually_gives(NDArray(np.dtype(float), (0, 1), False, True, True))
def _copied(matrix: Any) -> Any:
    return np.array(matrix)


def is_matrix(value: Value) -> bool:
    return is_record(value, DenseMatrix) or (isinstance(value, Held) and value.cls is np.matrix)


def as_array(value: Value, label: str = "") -> Value:
    if is_record(value, DenseMatrix):
        return call(getattr, value, "array_")
    return call(_copied, value) if is_matrix(value) else value


def attribute(matrix: Value, name: str) -> Value:
    array = as_array(matrix)
    if name in _OF_THE_ARRAY:
        return call(getattr, array, name)
    if name == "T":
        return call(DenseMatrix, call(np.transpose, array))
    if name not in ("A", "A1"):
        raise Unsupported(f"`matrix.{name}` is not supported")
    return call(np.ravel, array) if name == "A1" else call(operator.getitem, array, ...)


@definition()
def _shaped(result: Any, is_column: bool) -> DenseMatrix:
    if np.ndim(result) == 2:
        return DenseMatrix(result)
    return DenseMatrix(np.reshape(result, (-1, 1) if is_column else (1, -1)))


def is_modelled(target: Any, args: Sequence[Value]) -> bool:
    if target is operator.mul:
        return all(is_matrix(x) or is_numeric(x) for x in args)
    is_elementwise = isinstance(target, np.ufunc) and len(args) == target.nin and target.nout == 1
    return is_elementwise or target in _FUNCTIONS


def _example(value: Value) -> Any:
    """Long enough to tell a row from a column, and not singular."""
    found = example(value, 9)
    is_square = isinstance(value, Array) and found.shape == (9, 9) and value.dtype.kind in "fc"
    return found + np.eye(9) if is_square else found


def apply(
    target: Any, args: Sequence[Value], kwargs: Mapping[str, Value], native: Any = None
) -> Value:
    """The call on the arrays, as a matrix if NumPy gives one. `native` may stand for `target`."""
    given = list(map(as_array, args))
    if "out" in kwargs or not all(
        isinstance(x, Array | Known | Record) or is_numeric(x) for x in given
    ):
        raise Unsupported("this operation on an `np.matrix` is not supported")
    if target is operator.mul and all(isinstance(x, Array) and x.ndim for x in given):
        target = operator.matmul
    result = call(native or target, *given, **kwargs)
    if not isinstance(result, Array):
        if is_numeric(result) and any(isinstance(x, Array) and x.ndim == 1 for x in given[1:]):
            raise Unsupported("this operation on an `np.matrix` is not supported")
        return result
    examples = list(map(_example, given))
    matrices = [
        x.view(np.matrix) if is_matrix(y) else x for x, y in zip(examples, args, strict=True)
    ]
    try:
        like = ask(target, *matrices, **{name: example(x) for name, x in kwargs.items()})
    except Exception:
        raise Unsupported("this operation on an `np.matrix` is not supported") from None
    if not isinstance(like, np.matrix):
        return result
    return call(_shaped, result, like.shape[0] > 1)
