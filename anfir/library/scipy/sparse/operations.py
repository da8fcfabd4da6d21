"""Models of the operators and methods of a sparse matrix."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from anfir.errors import Unsupported
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Known,
    Record,
    Value,
    is_numeric,
    is_record,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.scipy.sparse.results import Call, predicted
from anfir.library.scipy.sparse.runtime import matrices, plans
from anfir.library.scipy.sparse.runtime.matrices import Operand
from anfir.library.scipy.sparse.twins import (
    Twin,
    class_of,
    entries_of,
    is_sequence,
    on_same_pattern,
    paired,
    rearranged,
    shape_of,
    times,
    tiny,
    with_entries,
)

Model = Callable[..., Value]
_ZERO = Known(0)


def is_scalar(value: Value) -> bool:
    return is_numeric(value) and not (isinstance(value, Array) and value.ndim)


def _is_operand(value: Value) -> bool:
    return is_record(value, Operand)


def _on_entries(function: Any, value: Value, *args: object) -> Value:
    if _is_operand(value):
        return with_entries(value, call(function, entries_of(value), *args))
    return call(function, arrays.numeric(value), *args)


def _entrywise(function: Any, matrix: Value, *args: object) -> Twin:
    return on_same_pattern(matrix, lambda: call(function, entries_of(matrix), *args))


def _require_matrices(*operands: Value) -> None:
    if any(len(shape_of(x)) != 2 for x in operands if _is_operand(x)):
        raise Unsupported("this operation on a sparse vector is not supported")


# Operators


def _add(op: Call, a: Value, b: Value) -> Value:
    if is_scalar(a) or is_scalar(b):  # SciPy takes only 0, as `sum` starts from
        matrix, number = (a, b) if _is_operand(a) else (b, a)
        if python_type(number) is not int or op.function is operator.sub:
            raise Unsupported("adding a number to a sparse matrix is not supported")
        return op.result(_entrywise(np.asarray, matrix), tiny(matrix))
    like = op.like()
    b = _on_entries(np.asarray, b, like.dtype)
    b = _on_entries(operator.neg, b) if op.function is operator.sub else b
    return op.result(rearranged(plans.added, tuple_of([a, b])), like)


def _multiply(op: Call, a: Value, b: Value) -> Value:
    matrix, other = (a, b) if _is_operand(a) else (b, a)
    if is_scalar(other):
        return op.result(_entrywise(operator.mul, matrix, other))
    return op.result(paired(plans.elementwise_product, matrix, other))


def _divide(op: Call, a: Value, b: Value) -> Value:
    if _is_operand(b):
        raise Unsupported("dividing by a sparse matrix is not supported")
    like = op.like()
    if is_scalar(b):
        return op.result(_entrywise(np.divide, a, b), like)
    return op.result(paired(plans.elementwise_product, a, call(np.divide, 1.0, b)), like)


@definition()
def _times_dense(matrix: Operand, x: Any, is_on_left: bool) -> Any:
    x = x.T if is_on_left else x
    if len(x) != matrix.shape[0 if is_on_left else 1]:
        raise ValueError("matmul: dimension mismatch")
    result = times(matrix, x, is_on_left)
    return result.T if is_on_left else result


def matmul(op: Call, a: Value, b: Value) -> Value:
    _require_matrices(a, b)
    if _is_operand(a) and _is_operand(b):
        return op.result(paired(plans.matrix_product, a, b))
    matrix, x = (a, b) if _is_operand(a) else (b, a)
    x = arrays.as_array(x)
    if x.ndim not in (1, 2):
        raise Unsupported("a sparse product needs a vector or a matrix")
    dtype = predicted(operator.matmul, tiny(matrix), np.ones((1, 1), x.dtype)).dtype
    return call(_times_dense, matrix, call(np.asarray, x, dtype), matrix is b)


def _star(op: Call, a: Value, b: Value) -> Value:
    is_array = issubclass(class_of(a if _is_operand(a) else b), sparse.sparray)
    return _multiply(op, a, b) if is_array or is_scalar(a) or is_scalar(b) else matmul(op, a, b)


def _dot(op: Call, matrix: Value, other: Value) -> Value:
    return _multiply(op, matrix, other) if is_scalar(other) else matmul(op, matrix, other)


def _power(op: Call, matrix: Value, n: Value, dtype: Value = NONE) -> Value:
    if not (_is_operand(matrix) and is_scalar(n)):
        raise Unsupported("this power of a sparse matrix is not supported")
    return op.result(_entrywise(np.power, matrix, n))


def _stars(op: Call, matrix: Value, n: Value) -> Value:
    if not _is_operand(matrix) or issubclass(class_of(matrix), sparse.sparray):
        return _power(op, matrix, n)
    if known(n, "the exponent") != 2:
        raise Unsupported("this power of a sparse matrix is not supported")
    return op.result(paired(plans.matrix_product, matrix, matrix))


def _unary(function: Any, op: Call, matrix: Value) -> Value:
    return op.result(_entrywise(function, matrix))


def tiny_index(key: Value) -> Any:
    """An index of the same kind, for a matrix with one element."""
    if isinstance(key, Record) and key.form is tuple:
        return tuple(map(tiny_index, key.items))
    if is_record(key, slice):
        return slice(None)
    if key in (NONE, Known(...)):
        return known(key, "an index")
    if is_record(key, range) or is_sequence(key):
        key = arrays.as_array(key)
    if not is_numeric(key):
        raise Unsupported("this index of a sparse matrix is not supported")
    example = np.asarray(tiny(key))
    return example[()] if example.dtype.kind == "b" else np.zeros_like(example)[()]


def _get_item(op: Call, matrix: Value, key: Value) -> Value:
    example = tiny(matrix)
    like = predicted(operator.getitem, example, tiny_index(key))
    return op.result(rearranged(plans.selected, matrix, key), like)


OPERATORS: dict[object, Model] = {
    **dict.fromkeys([operator.add, operator.sub], _add),
    **dict.fromkeys([operator.pow, pow], _stars),
    **{f: functools.partial(_unary, f) for f in (operator.neg, abs)},
    operator.mul: _star,
    operator.truediv: _divide,
    operator.matmul: matmul,
    operator.getitem: _get_item,
}


# Methods that give a new result


def _copy(op: Call, matrix: Value) -> Value:
    format_ = Known(class_of(matrix)._format)
    return op.result(_entrywise(np.asarray, matrix), format_=format_)


def _to_dense(op: Call, matrix: Value) -> Value:
    return op.result(_entrywise(np.asarray, matrix))


def _sum(op: Call, matrix: Value, axis: Value = NONE, dtype: Value = NONE) -> Value:
    return op.result(rearranged(plans.summed, matrix, _axis(axis)))


def _axis(axis: Value) -> object:
    found = known(axis, "an axis")
    if isinstance(found, tuple):
        raise Unsupported("this axis of a sparse matrix is not supported")
    return found


def _mean(op: Call, matrix: Value, axis: Value = NONE, dtype: Value = NONE) -> Value:
    like, found, shape = op.like(), _axis(axis), shape_of(matrix)
    count = shape[found] if isinstance(found, int) else call(np.prod, tuple_of(shape))
    return op.result(rearranged(plans.summed, _on_entries(np.divide, matrix, count), found), like)


def _diagonal(op: Call, matrix: Value, k: Value = _ZERO) -> Value:
    like = predicted(op.function, tiny(matrix))
    return op.result(rearranged(plans.diagonal, matrix, k), like)


def _trace(op: Call, matrix: Value, offset: Value = _ZERO) -> Value:
    like = predicted(op.function, tiny(matrix))
    return op.result(rearranged(plans.trace, matrix, offset), like)


def _line(is_row: bool, op: Call, matrix: Value, i: Value) -> Value:
    one, every = call(np.atleast_1d, i), call(slice, None)
    key = tuple_of([one, every] if is_row else [every, one])
    return op.result(
        rearranged(plans.selected, matrix, key), predicted(op.function, tiny(matrix), 0)
    )


_ELEMENTWISE = (
    *(np.sqrt, np.sin, np.tan, np.sinh, np.tanh, np.expm1, np.log1p),
    *(np.arcsin, np.arctan, np.arcsinh, np.arctanh),
)
METHODS: dict[str, Model] = {
    **dict.fromkeys(["toarray", "todense"], _to_dense),
    **{f.__name__: functools.partial(_unary, f) for f in _ELEMENTWISE},
    "copy": _copy,
    "dot": _dot,
    "multiply": _multiply,
    "power": _power,
    "sum": _sum,
    "mean": _mean,
    "diagonal": _diagonal,
    "trace": _trace,
    "getrow": functools.partial(_line, True),
    "getcol": functools.partial(_line, False),
}


# Methods whose result may be a view. Each gives an operand.


def _view(op: Call, twin: Twin, like: Any = None) -> Value:
    return op.operand(matrices.kind_of(op.like() if like is None else like), twin)


def _converted(op: Call, matrix: Value, copy: Value = FALSE) -> Value:
    return _view(op, _entrywise(np.asarray, matrix))


def _as_format(op: Call, matrix: Value, format: Value, copy: Value = FALSE) -> Value:
    return _converted(op, matrix)


def _as_type(
    op: Call, matrix: Value, dtype: Value, casting: Value = NONE, copy: Value = FALSE
) -> Value:
    return _converted(op, matrix)


def _part(function: Any, op: Call, matrix: Value, copy: Value = FALSE) -> Value:
    return _view(op, _entrywise(function, matrix))


def _transpose(op: Call, matrix: Value, axes: Value = NONE, copy: Value = FALSE) -> Value:
    return _view(op, rearranged(plans.transposed, matrix))


def _reshape(
    op: Call, matrix: Value, *shape: Value, order: Value = Known("C"), copy: Value = FALSE
) -> Value:
    extents = shape[0].items if len(shape) == 1 and isinstance(shape[0], Record) else shape
    like = predicted(op.function, tiny(matrix), (1,) * len(extents))
    return _view(op, rearranged(plans.reshaped, matrix, order), like)


VIEWS: dict[str, Model] = {
    **dict.fromkeys(["tocsr", "tocsc", "tocoo", "todia", "tolil", "todok", "asfptype"], _converted),
    **dict.fromkeys(["conj", "conjugate"], functools.partial(_part, np.conjugate)),
    **dict.fromkeys(["transpose", "T"], _transpose),
    "real": functools.partial(_part, np.real),
    "imag": functools.partial(_part, np.imag),
    "asformat": _as_format,
    "astype": _as_type,
    "reshape": _reshape,
}


# Changes in place. Each gives the twin of the matrix afterwards.


def _set_item(matrix: Value, key: Value, new: Value) -> Twin:
    tiny_index(key)
    return rearranged(plans.assigned, tuple_of([matrix, _as_block(new)]), key)


def _as_block(new: Value) -> Value:
    return new if _is_operand(new) else arrays.as_array(new)


def _set_diagonal(matrix: Value, values: Value, k: Value = _ZERO) -> Twin:
    return rearranged(plans.with_diagonal, tuple_of([matrix, _as_block(values)]), k)


CHANGES: dict[object, Callable[..., Twin]] = {
    **dict.fromkeys(
        ["eliminate_zeros", "sum_duplicates", "sort_indices", "prune"],
        lambda matrix: _entrywise(np.asarray, matrix),
    ),
    "setdiag": _set_diagonal,
    operator.setitem: _set_item,
    operator.imul: lambda matrix, number: _entrywise(np.multiply, matrix, number),
    operator.itruediv: lambda matrix, number: _entrywise(np.divide, matrix, number),
}
