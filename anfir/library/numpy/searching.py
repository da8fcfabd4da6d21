"""Searches, partitions and set operations. Their positions come from NumPy at run time."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, definition, rule
from anfir.library.abstract.staging import call, current, known
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    TRUE,
    Array,
    Known,
    Value,
    is_python_number,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.python_calls import python_call
from anfir.library.emit.slopes import serves_derivative
from anfir.library.numpy.axes import along
from anfir.library.numpy.intrinsics import (
    finished,
    from_numpy,
    integers_from,
    intrinsic,
    model_of,
    one_axis,
)


def _one_for_each(value: Value) -> Any:
    ndim = np.ndim(example(value))
    return np.zeros((1,) * ndim, np.intp)[()]


@rule(
    np.searchsorted,
    samples=["f(rising, matrix, side='right')", "f(vector, number, sorter=np.argsort(vector))"],
)
def _searchsorted(a: Value, v: Value, side: Value = Known("left"), sorter: Value = NONE) -> Value:
    v = arrays.numeric(v)
    search = np.ndarray.searchsorted  # the function only wraps it, at twice the cost
    return from_numpy(search, _one_for_each(v), arrays.as_array(a), v, side, sorter)


@rule(np.digitize, samples=["f(matrix, rising, right=True)", "f(vector, rising[::-1])"])
def _digitize(x: Value, bins: Value, right: Value = FALSE) -> Value:
    x = arrays.numeric(x)
    return from_numpy(np.digitize, _one_for_each(x), x, arrays.as_array(bins), right)


@rule(np.lexsort)
def _lexsort(keys: Value, axis: Value = Known(-1)) -> Value:
    ndim = np.ndim(example(keys if isinstance(keys, Array) else call(operator.getitem, keys, 0)))
    like = np.zeros((1,) * (ndim - isinstance(keys, Array)), np.intp)[()]
    return from_numpy(np.lexsort, like, keys, axis)


@definition(np.unravel_index, samples=["f(indices, (2, 2))", "f(5, (2, 3))"])
def _unravel_index(indices: Any, shape: Any) -> Any:
    flat, sizes = np.asarray(indices), tuple(shape) if np.ndim(shape) else (shape,)
    if flat.dtype.kind in "fc":
        raise TypeError("only int indices permitted")
    total = 1
    for size in sizes:
        total *= max(int(size), 0)
    if np.any((flat < 0) | (flat >= total)):
        raise ValueError("index is out of bounds for an array of this shape")
    digits = _digits(flat.astype(np.intp)[()], sizes)
    if flat.ndim == 0 or len(sizes) == 0:
        return digits
    return _columns(np.stack(digits, axis=-1), len(sizes))  # NumPy gives views of one table


@definition()
def _columns(table: Any, count: int) -> Any:
    return (*_columns(table, count - 1), table[..., count - 1]) if count else ()


@definition()
def _digits(flat: Any, sizes: Any) -> Any:
    if len(sizes) == 0:
        return ()
    return (*_digits(flat // int(sizes[-1]), sizes[:-1]), flat % int(sizes[-1]))


@rule(np.argpartition)
def _argpartition(a: Value, kth: Value, axis: Value = Known(-1)) -> Value:
    array = arrays.as_array(a)
    like = ask(np.argpartition, example(array), 0, known(axis, "an axis"))
    return from_numpy(np.argpartition, like, array, kth, axis)


def _partition_sources(a: Any, kth: Any, axis: int) -> Any:
    """Flat positions. `argpartition` may arrange the two sides otherwise than `partition` does."""
    ordered = np.take_along_axis(np.arange(a.size).reshape(a.shape), a.argsort(axis), axis)
    sources = np.empty(a.shape, np.intp)
    np.put_along_axis(sources, np.partition(a, kth, axis).argsort(axis), ordered, axis)
    return sources


@intrinsic
def _partitioned(a: Array, kth: Value, axis: Value) -> Value:
    return from_numpy(np.partition, example(a), a, kth, axis)


@definition(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = np.asarray(a)
    model = model_of(np.partition, a, 0, axis=axis)
    if axis is None:
        a, axis = a.flatten(), 0
    if not serves_derivative():
        return finished(_partitioned(a, kth, axis), model)
    return finished(a.flatten()[integers_from(_partition_sources, a.ndim, a, kth, axis)], model)


@rule(np.isin, samples=["f(matrix, matrix[0])", "f(indices, [0, 1], invert=True)"])
def _isin(
    element: Value, test_elements: Value, assume_unique: Value = FALSE, invert: Value = FALSE
) -> Value:
    array = arrays.as_array(element)
    like = np.zeros((1,) * array.ndim, bool)
    return from_numpy(np.isin, like, array, arrays.as_array(test_elements), assume_unique, invert)


def _unique_part(a: Any, axis: Any, equal_nan: bool, part: int) -> Any:
    return np.unique(a, True, True, True, axis, equal_nan=equal_nan)[part]


def _without_repeats(a: Any, axis: int) -> Any:
    """A model whose slices all differ, so that none is dropped and its memory order shows."""
    return np.unique(np.arange(a.size).reshape(a.shape), axis=axis).astype(a.dtype)


@definition()
def _distinct(a: Any, axis: Any, equal_nan: bool) -> Any:
    """Picking the first of each keeps the derivative."""
    firsts = integers_from(_unique_part, 1, a, axis, equal_nan, 1)
    if axis is None:
        return a.flatten()[firsts]
    return finished(
        a[along(one_axis(axis, a.ndim), firsts)], model_of(_without_repeats, a, axis=axis)
    )


def _unique_by_numpy(array: Array, flags: list[Any], equal_nan: Value) -> Value:
    model, given = ask(np.unique, example(array), *flags), [array, *map(Known, flags)]
    if not any(flags):
        return from_numpy(np.unique, model, *given, equal_nan=equal_nan)
    whole = python_call(np.unique, given, {"equal_nan": equal_nan}, like=object())
    return tuple_of(
        python_call(operator.getitem, [whole, k], like=part, acts=False)
        for k, part in enumerate(model)
    )


@rule(np.unique, samples=["f(indices, True, True, True)", "f(matrix, axis=0)"])
def _unique(
    ar: Value,
    return_index: Value = FALSE,
    return_inverse: Value = FALSE,
    return_counts: Value = FALSE,
    axis: Value = NONE,
    *,
    equal_nan: Value = TRUE,
) -> Value:
    array, chosen = arrays.as_array(ar), known(axis, "an axis")
    inverse = ask(_unique_part, example(array), chosen, True, 2)
    wanted = return_index, return_inverse, return_counts
    flags = [known(x, "what `unique` returns") for x in wanted]
    if chosen is None and not (array.dtype.kind in "fc" and current.stage.serves_derivative):
        return _unique_by_numpy(array, flags, equal_nan)
    parts = [call(_distinct, array, Known(chosen), equal_nan)]
    for part, flag in enumerate(flags, 1):
        if flag:
            ndim = inverse.ndim if part == 2 else 1
            parts.append(call(integers_from, _unique_part, ndim, array, axis, equal_nan, part))
    return tuple_of(parts) if len(parts) > 1 else parts[0]


def _of_two_sets(function: Callable[..., Any], ar1: Value, ar2: Value, **options: Value) -> Value:
    if options.keys() - {"assume_unique"}:
        raise Unsupported(f"these options of `{function.__name__}` are not supported")
    operands = [x if is_python_number(x) else arrays.as_array(x) for x in (ar1, ar2)]
    return from_numpy(function, ask(function, *map(example, operands)), *operands, **options)


for _function in (np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d):
    rule(_function)(functools.partial(_of_two_sets, _function))
METHODS[np.ndarray, "searchsorted"] = np.searchsorted
METHODS[np.ndarray, "argpartition"] = np.argpartition
