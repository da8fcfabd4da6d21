"""Joining, rearranging and viewing complex arrays: what treats the two parts alike."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import without_unions
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import NONE, Array, Known, Value, python_number
from anfir.library.complex.arrays import complex_like
from anfir.library.complex.creation import common_dtype, take_part
from anfir.library.emit import arrays
from anfir.library.emit.complex_values import (
    from_pairs,
    is_complex,
    is_complex_array,
    like,
    operand,
    pairs_of,
    part_dtype,
    parts,
)
from anfir.library.numpy.axes import axis_of
from anfir.library.numpy.complex_calls import complex_rule, holds_complex
from anfir.library.numpy.creation import given_sizes
from anfir.library.numpy.rounding import rounded
from anfir.library.numpy.shaping import axes_of


def _on_each_part(function: Callable[..., Any], a: Value, /, *args: Value, **kw: Value) -> Value:
    """For a function that is linear in its first argument, and gives a new array."""
    whole = operand(a)
    if not is_complex(whole) or any(map(holds_complex, (*args, *kw.values()))):
        raise Unsupported(f"only the first argument of `{function.__name__}` may be complex")
    # The order of these results depends on contiguity, which a part never has.
    if function in (np.pad, np.delete) and not np.asarray(example(whole)).flags.c_contiguous:
        raise Unsupported(
            f"`{function.__name__}` of a complex array needs C order", "copy it first"
        )
    results = [call(function, part, *args, **kw) for part in parts(whole)]
    return without_unions(results, lambda chosen: complex_like(*chosen))


for _function in (
    *(np.roll, np.tile, np.repeat, np.resize, np.take, np.take_along_axis, np.delete),
    *(np.tril, np.triu, np.diagflat, np.trapezoid),
):
    complex_rule(_function)(functools.partial(_on_each_part, _function))


@complex_rule(np.trace)
def _trace(
    a: Value, offset: Value = Known(0), axis1: Value = Known(0), axis2: Value = Known(1)
) -> Value:
    return _on_each_part(np.trace, a, offset, axis1, axis2)


@complex_rule(np.round, np.around)
def _round(a: Value, decimals: Value = Known(0)) -> Value:
    whole = operand(a)
    digits: Any = known(decimals, "`decimals`")
    model = ask(np.round, example(whole), digits)
    dtype = part_dtype(model.dtype)
    return like(model, [arrays.result(rounded(part, digits, dtype)) for part in parts(whole)])


@complex_rule(np.diff)
def _diff(a: Value, n: Value = Known(1), axis: Value = Known(-1)) -> Value:
    return a if known(n, "`n`") == 0 else _on_each_part(np.diff, a, n, axis)


@complex_rule(np.pad)
def _pad(array: Value, pad_width: Value, mode: Value = Known("constant")) -> Value:
    if known(mode, "`mode`") in ("maximum", "minimum", "median"):
        raise Unsupported("this mode of `np.pad` is not supported for complex values")
    return _on_each_part(np.pad, array, pad_width, mode)


def _join(function: Callable[..., Any], items: Value, /, *args: Value, **kwargs: Value) -> Value:
    if len(args) > 1 or kwargs.keys() - {"axis"} or not holds_complex(items):
        raise Unsupported("`axis` is the only option for joining complex arrays")
    dtype = common_dtype(items)
    re, im = (
        call(function, take_part(items, Known(k), Known(part_dtype(dtype))), *args, **kwargs)
        for k in range(2)
    )
    return like(example(re).astype(dtype), (re, im))


for _joiner in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack):
    complex_rule(_joiner)(functools.partial(_join, _joiner))


@complex_rule(np.append)
def _append(arr: Value, values: Value, axis: Value = NONE) -> Value:
    return call(np.concatenate, (call(np.asarray, arr), call(np.asarray, values)), axis)


def _pairs(a: Value) -> tuple[Array, int]:
    """The memory of a complex array, and the array's own number of axes."""
    if not is_complex_array(a):
        raise Unsupported("of complex values, only an array can be viewed so")
    return pairs_of(a), pairs_of(a).ndim - 1


@complex_rule(np.flip)
def _flip(m: Value, axis: Value = NONE) -> Value:
    pairs, ndim = _pairs(m)
    flipped = from_pairs(call(np.flip, pairs, axes_of(axis, ndim)))
    return flipped if ndim else call(operator.getitem, m, ())


@complex_rule(np.squeeze)
def _squeeze(a: Value, axis: Value = NONE) -> Value:
    pairs, ndim = _pairs(a)
    return from_pairs(call(np.squeeze, pairs, axis if axis == NONE else axes_of(axis, ndim)))


@complex_rule(np.expand_dims)
def _expand_dims(a: Value, axis: Value) -> Value:
    pairs, _ = _pairs(a)
    ndim = ask(np.expand_dims, example(a), known(axis, "an axis")).ndim
    return from_pairs(call(np.expand_dims, pairs, axes_of(axis, ndim)))


def _permuted(function: Callable[..., Any], a: Value, axes: Sequence[Value]) -> Value:
    """An empty array whose extents are its axes' numbers shows where NumPy puts each axis."""
    labelled = np.empty(range(_pairs(a)[1]))
    return call(
        np.transpose, a, ask(function, labelled, *(known(k, "an axis") for k in axes)).shape
    )


@complex_rule(np.swapaxes)
def _swapaxes(a: Value, axis1: Value, axis2: Value) -> Value:
    return _permuted(np.swapaxes, a, (axis1, axis2))


@complex_rule(np.moveaxis)
def _moveaxis(a: Value, source: Value, destination: Value) -> Value:
    return _permuted(np.moveaxis, a, (source, destination))


@complex_rule(np.broadcast_to)
def _broadcast_to(array: Value, shape: Value) -> Value:
    sizes = (*map(python_number, given_sizes(shape)), 2)
    return from_pairs(call(np.broadcast_to, _pairs(call(np.asarray, array))[0], sizes))


@complex_rule(np.diagonal)
def _diagonal(
    a: Value, offset: Value = Known(0), axis1: Value = Known(0), axis2: Value = Known(1)
) -> Value:
    pairs, ndim = _pairs(a)
    ask(np.diagonal, example(a), 0, known(axis1, "an axis"), known(axis2, "an axis"))
    diagonals = call(np.diagonal, pairs, offset, axis_of(axis1, ndim), axis_of(axis2, ndim))
    return from_pairs(call(np.swapaxes, diagonals, -1, -2))


@complex_rule(np.diag)
def _diag(v: Value, k: Value = Known(0)) -> Value:
    array = operand(v)
    return _diagonal(array, k) if example(array).ndim == 2 else _on_each_part(np.diag, array, k)


def _at_least(ndim: int, value: Value, /) -> Value:
    array = call(np.asarray, value)
    missing = ndim - _pairs(array)[1]
    return call(np.expand_dims, array, tuple(range(missing))) if missing > 0 else array


complex_rule(np.atleast_1d)(functools.partial(_at_least, 1))
complex_rule(np.atleast_2d)(functools.partial(_at_least, 2))


@complex_rule(np.ascontiguousarray)
def _ascontiguousarray(a: Value) -> Value:
    pairs = call(np.ascontiguousarray, _pairs(_at_least(1, a))[0])
    return without_unions([pairs], lambda one: from_pairs(one[0]))
