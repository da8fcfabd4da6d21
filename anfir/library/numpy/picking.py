"""Functions that find positions in an array, or read and write it by positions or masks."""

import operator
from typing import Any

import attrs
import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.types import BOOL
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.limits import refuse_if
from anfir.library.abstract.registry import METHODS, definition, rule, without_inner_unions
from anfir.library.abstract.staging import Raises, call, known
from anfir.library.abstract.values import NONE, Array, Known, Record, Value, python_number, tuple_of
from anfir.library.emit import arrays, ufuncs
from anfir.library.emit.indexing import subarray
from anfir.library.numpy.axes import along, axis_of
from anfir.library.numpy.grids import on_axis
from anfir.library.numpy.intrinsics import operand
from anfir.library.python.sequences import is_sequence


def _true_positions(a: Value) -> Node:
    """A row for each axis."""
    array = arrays.as_array(a)
    if not array.ndim:
        raise Raises(ValueError("Calling nonzero on 0d arrays is not allowed."))
    return ops.nonzero(arrays.contents(array, BOOL.dtype))


@rule(np.nonzero)
def _nonzero(a: Value) -> Value:
    array = arrays.as_array(a)
    table = arrays.allocate(_true_positions(array), (1, 0))
    rows = (subarray(table, 0, ops.constant(k)) for k in range(array.ndim))
    return tuple_of(attrs.evolve(row, is_view=True) for row in rows)


@rule(np.where, samples=["f(matrix > 0, matrix, line)", "f(mask, number, vector)", "f(mask)"])
def _where(condition: Value, /, *choices: Value) -> Value:
    if len(choices) == 2:
        return ufuncs.choose(condition, *choices)
    ask(np.where, [True], *[0] * len(choices))
    return _nonzero(condition)


@rule(np.argwhere)
def _argwhere(a: Value) -> Value:
    array = arrays.as_array(a)
    if not array.ndim:
        raise Unsupported("`np.argwhere` of a single number is not supported")
    return arrays.permuted(arrays.allocate(_true_positions(array)), (1, 0))


@definition(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return np.nonzero(np.asarray(a).flatten())[0]


_COUNTS_IN_INTS = not hasattr(np.count_nonzero(()), "dtype")  # as older NumPy does


@definition(np.count_nonzero, samples=["f(matrix > 0, 0, keepdims=True)", "f(vector)"])
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = np.sum(np.asarray(a, bool), axis, keepdims=keepdims)
    return int(count) if _COUNTS_IN_INTS and axis is None and not keepdims else count


@definition()
def _taken(array: Any, indices: Any, axis: int, mode: str) -> Any:
    n = array.shape[axis]
    if mode == "wrap":
        indices = indices % max(n, 1)
    elif mode == "clip":
        indices = np.maximum(np.minimum(indices, n - 1), 0)
    elif axis > 0:  # NumPy checks the indices once for each row before the axis
        indices = np.where(0 in array.shape[:axis], 0, indices)
    if axis > 0:
        is_void = n == 0 and 0 in array.shape[:axis] and indices.size > 0
        refuse_if(is_void, "taking from an empty axis of no rows is not supported")
    if array.ndim == 2 and axis == 1 and indices.ndim == 1:  # this key gives C order at once
        return array[np.arange(len(array))[:, None], indices].copy()
    found = array[along(axis, indices)]
    return found.copy() if isinstance(found, np.ndarray) else found


@rule(
    np.take,
    samples=["f(matrix, indices, 1)", "f(vector, indices + 4, mode='wrap')", "f(waves, indices)"],
)
def _take(a: Value, indices: Value, axis: Value = NONE, *, mode: Value = Known("raise")) -> Value:
    array, given = arrays.as_array(a), arrays.as_array(indices)
    name: Any = known(mode, "`mode`")
    if name not in ("raise", "wrap", "clip"):
        raise Unsupported("`mode` must be 'raise', 'wrap' or 'clip'")
    if given.dtype.kind == "f" and (isinstance(indices, Array) or given.type.shape != (0,)):
        raise Unsupported("the indices of `take` must be ints")
    if axis == NONE or not array.ndim:
        array = arrays.as_array(call(np.ndarray.flatten, array))
    k = 0 if axis == NONE else axis_of(axis, array.ndim)
    return call(_taken, array, call(np.asarray, given, int), k, name)


def _along_key(arr: Value, indices: Value, axis: Value) -> Value:
    if not (isinstance(arr, Array) and isinstance(indices, Array)):
        raise Unsupported("indexing along an axis takes arrays", "pass `np.asarray` of each")
    k = axis_of(axis, arr.ndim)
    ask(
        np.take_along_axis,
        np.ones((1,) * arr.ndim),
        np.zeros((1,) * indices.ndim, indices.dtype),
        k,
    )
    lines = (call(np.arange, python_number(size)) for size in ops.shape(arr.node))
    return tuple_of(indices if i == k else on_axis(x, i, arr.ndim) for i, x in enumerate(lines))


@rule(np.take_along_axis, samples=["f(matrix, np.argsort(matrix), 1)"])
def _take_along_axis(arr: Value, indices: Value, axis: Value = Known(-1)) -> Value:
    if axis == NONE:
        arr, axis = call(call(getattr, arr, "flatten")), Known(0)
    return call(operator.getitem, arr, _along_key(arr, indices, axis))


@rule(np.put_along_axis, samples=["f(matrix, indices[:, None], number, 1)"])
def _put_along_axis(arr: Value, indices: Value, values: Value, axis: Value) -> Value:
    if axis == NONE:
        raise Unsupported("`np.put_along_axis` with `axis=None` is not supported")
    return call(operator.setitem, arr, _along_key(arr, indices, axis), values)


@definition(np.compress, samples=["f(mask, matrix, axis=0)"])
def _compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@definition()
def _compress_method(a: Any, /, condition: Any, axis: Any = None) -> Any:
    return np.compress(condition, a, axis)


@definition(np.extract)
def _extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@definition(np.put, samples=["f(vector, indices[:2], other)"])
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    refuse_if(mode not in ("raise", "wrap", "clip"), "`mode` must be 'raise', 'wrap' or 'clip'")
    refuse_if(not isinstance(a, np.ndarray) or a.ndim == 0, "`put` takes an array with an axis")
    refuse_if(np.size(ind) and np.asarray(ind).dtype.kind == "f", "the indices must be ints")
    positions = np.asarray(ind, int).flatten()
    needed = v[: len(positions)] if isinstance(v, np.ndarray) and v.ndim == 1 else v
    values = np.array(needed, a.dtype).flatten()
    if a.size == 0 and len(positions) > 0:
        raise IndexError("cannot replace elements of an empty array")
    if mode != "raise":
        positions = positions % a.size if mode == "wrap" else np.clip(positions, 0, a.size - 1)
    if len(values) > 0:
        for k in range(len(positions)):
            a.flat[positions[k]] = values[k % len(values)]


@rule(np.select, samples=["f([mask, vector > 0.5], [vector, other], number)"])
def _select(condlist: Value, choicelist: Value, default: Value = Known(0)) -> Value:
    def select(given: Value) -> Value:
        assert isinstance(given, Record)
        tests, choices = given.items
        if not (isinstance(tests, Record) and isinstance(choices, Record)):
            raise Unsupported("`np.select` takes lists of a fixed length")
        if not (is_sequence(tests) and is_sequence(choices)):
            raise Unsupported("`np.select` takes lists or tuples")
        masks = list(map(arrays.as_array, tests.items))
        values = list(map(arrays.numeric, (*choices.items, default)))
        *models, last = (
            np.ones(1, x.dtype) if isinstance(x, Array) else example(x) for x in values
        )
        dtype = ask(np.select, [np.ones(1, x.dtype) for x in masks], models, last).dtype
        *parts, result = (call(np.array, arrays.as_array(value), dtype) for value in values)
        for mask, part in zip(masks[::-1], parts[::-1], strict=True):
            result = call(np.where, mask, part, result)
        return arrays.allocate(arrays.contents(result))

    return without_inner_unions(tuple_of([condlist, choicelist]), select)


@definition(
    np.choose,
    samples=["f(indices, [vector, number, other])", "f(indices - 1, square, mode='wrap')"],
)
def _choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    index = np.asarray(a)
    if not np.can_cast(index.dtype, np.intp):
        raise TypeError("Cannot cast the indices to ints according to the rule 'safe'")
    refuse_if(mode not in ("raise", "wrap", "clip"), "`mode` must be 'raise', 'wrap' or 'clip'")
    count = len(choices)
    if count == 0:
        raise ValueError("0-length sequence.")
    index = index.astype(np.intp)
    if mode != "raise":
        index = np.asarray(index % count if mode == "wrap" else np.clip(index, 0, count - 1))
    if isinstance(choices, np.ndarray):
        dtype = choices.dtype
    else:
        dtype = np.result_type(*[operand(choice) for choice in choices])
    result = np.zeros(index.shape, dtype)
    for k, choice in enumerate(choices):
        result = np.where(index == k, choice, result)
    if result.size and np.any((index < 0) | (index >= count)):
        raise ValueError("invalid entry in choice array")
    return result[()] if result.ndim == 0 else result.copy()


METHODS[np.ndarray, "choose"] = np.choose
METHODS[np.ndarray, "nonzero"], METHODS[np.ndarray, "take"] = np.nonzero, np.take
METHODS[np.ndarray, "compress"], METHODS[np.ndarray, "put"] = _compress_method, np.put
