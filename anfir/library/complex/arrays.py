"""Attributes, views, items, sums and products of complex arrays, by way of their real parts."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example, mismatch
from anfir.library.abstract.registry import definition, without_inner_unions, without_unions
from anfir.library.abstract.staging import Raises, call
from anfir.library.abstract.values import (
    FALSE,
    NONE,
    Array,
    Known,
    Method,
    Record,
    Value,
    is_record,
    python_number,
    python_type,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.complex_values import (
    from_pairs,
    is_array,
    is_complex,
    is_complex_array,
    like,
    operand,
    pairs_of,
    part_dtype,
    parts,
    parts_in,
)
from anfir.library.emit.indexing import entries_of, refuse_rereading
from anfir.library.numpy.axes import EVERYTHING
from anfir.library.numpy.complex_calls import complex_rule, holds_complex
from anfir.library.numpy.creation import given_sizes, is_fortran
from anfir.library.numpy.shaping import axes_of
from anfir.library.python.sequences import is_sequence


@complex_rule(getattr)
def _get_attribute(owner: Value, name: Value, default: Value | None = None, /) -> Value | None:
    is_numpy = is_complex(owner) and python_type(owner) is not complex
    if is_numpy and name in (Known("conj"), Known("conjugate")):  # of a real, these do nothing
        return Record(Method, (Known(np.conjugate), owner))
    return None


@complex_rule(setattr)
def _set_attribute(owner: Value, name: Value, value: Value, /) -> Value | None:
    if is_complex_array(owner) and name in (Known("real"), Known("imag")):
        return call(operator.setitem, call(getattr, owner, name), ..., value)
    return None


def _part(position: int, val: Value) -> Value:
    return parts(operand(val))[position]


def _of_real_part(function: Callable[..., Any], a: Value, *args: Value, **kwargs: Value) -> Value:
    return call(function, _part(0, a), *args, **kwargs)


complex_rule(np.real)(functools.partial(_part, 0))
complex_rule(np.imag)(functools.partial(_part, 1))
for _query in (np.shape, np.ndim, np.size):
    complex_rule(_query)(functools.partial(_of_real_part, _query))


@complex_rule(len)
def _len(value: Value, /) -> Value:
    return _of_real_part(len, value) if is_array(value) else mismatch(len, value)


@complex_rule(np.ndarray.item)
def _item(value: Value, /) -> Value:
    return like(0j, [call(np.ndarray.item, part) for part in parts(value)])


def complex_like(re: Value, im: Value) -> Value:
    model = example(re)
    return like(model.astype(np.result_type(model, np.complex64)), (re, im))


def _check_key(key: Value) -> None:
    if holds_complex(key):
        raise Unsupported("an index cannot be complex")


@complex_rule(operator.getitem)
def _get_item(whole: Value, key: Value, /) -> Value | None:
    if not (is_array(whole) or is_complex(whole)):
        return None
    _check_key(key)
    if not is_array(whole):
        mismatch(operator.getitem, whole, key)

    def get(key: Value) -> Value:
        re, im = (call(operator.getitem, part, key) for part in parts(whole))
        entries = entries_of(key)
        is_fancy = any(is_array(x) or is_sequence(x) or is_record(x, range) for x in entries)
        if is_fancy or not isinstance(re, Array):
            return complex_like(re, im)
        rest = [EVERYTHING] if Known(...) in entries else []
        return from_pairs(call(operator.getitem, pairs_of(whole), tuple_of([*entries, *rest])))

    return without_inner_unions(key, get)


def _names_one_element(array: Value, key: Value) -> bool:
    kinds = list(map(python_type, entries_of(key)))
    return len(kinds) == example(array).ndim and all(issubclass(k, int | np.integer) for k in kinds)


@complex_rule(operator.setitem)
def _set_item(whole: Value, key: Value, item: Value, /) -> Value | None:
    if not (is_array(whole) or is_complex(whole)):
        return None
    _check_key(key)
    if not is_array(whole):
        mismatch(operator.setitem, whole, key, item)
    dtype = part_dtype(example(whole).dtype)
    given = call(np.array, item, example(whole).dtype) if is_sequence(item) else operand(item)
    if is_array(given) and example(given).ndim and _names_one_element(whole, key):
        raise Unsupported("assigning a sequence to one complex element is not supported")
    if is_complex_array(given):
        refuse_rereading(call(operator.getitem, parts(whole)[0], key), parts(given)[0])
    for view, part in zip(parts(whole), parts_in(given, dtype), strict=True):
        call(operator.setitem, view, key, part)
    return NONE


@complex_rule(np.ndarray.fill)
def _fill(array: Value, value: Value, /) -> Value:
    return call(operator.setitem, array, ..., call(complex, value))


def _as_array(value: Value) -> Value:
    return call(np.asarray, value)


@complex_rule(np.transpose)
def _transpose(a: Value, axes: Value = NONE) -> Value:
    if not is_array(a) and not is_sequence(a):
        raise Unsupported("transposing a complex scalar is not supported")
    pairs = pairs_of(_as_array(a))
    order = axes_of(axes, pairs.ndim - 1)[:: -1 if axes == NONE else 1]
    if len(order) != pairs.ndim - 1:
        raise Raises(ValueError("axes don't match array"))
    return from_pairs(arrays.permuted(pairs, (*order, len(order))))


@complex_rule(np.ndarray.transpose)
def _transpose_method(a: Value, /, *axes: Value) -> Value:
    return _transpose(a, tuple_of(axes) if len(axes) > 1 else axes[0] if axes else NONE)


@complex_rule(np.reshape)
def _reshape(a: Value, /, shape: Value, order: Value = Known("C")) -> Value:
    if not is_complex_array(a):
        raise Unsupported("of complex values, only an array can be reshaped")
    sizes = list(map(python_number, given_sizes(shape)))
    if is_fortran(order):
        return call(np.transpose, _reshape(_transpose(a), tuple_of(sizes[::-1])))
    pairs = call(np.reshape, pairs_of(a), tuple_of([*sizes, Known(2)]))
    return without_unions([pairs], lambda one: from_pairs(one[0]))


@complex_rule(np.ndarray.reshape)
def _reshape_method(a: Value, first: Value, /, *more: Value, order: Value = Known("C")) -> Value:
    return _reshape(a, tuple_of([first, *more]) if more else first, order)


def _flat(function: Callable[..., Any], a: Value) -> Value:
    array = _as_array(a)
    pairs = call(np.reshape, call(function, pairs_of(array)), (call(np.size, array), 2))
    return without_unions([pairs], lambda one: from_pairs(one[0]))


for _function in (np.ravel, np.ndarray.flatten):
    complex_rule(_function)(functools.partial(_flat, _function))


@complex_rule(np.sum)
def _sum(a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    re, im = (call(np.sum, part, axis, keepdims=keepdims) for part in parts(operand(a)))
    return complex_like(re, im)


@complex_rule(np.mean)
def _mean(a: Value, axis: Value = NONE, *, keepdims: Value = FALSE) -> Value:
    """A complex division, in which one part that is not finite spoils the other."""
    whole = operand(a)
    return call(np.divide, _sum(whole, axis, keepdims=keepdims), call(np.size, whole, axis))


@complex_rule(np.cumsum)
def _cumsum(a: Value, axis: Value = NONE) -> Value:
    return complex_like(*(call(np.cumsum, part, axis) for part in parts(operand(a))))


@definition()
def _bilinear(function: Any, z: Any, w: Any) -> Any:
    re = function(z[0], w[0]) - function(z[1], w[1])
    return re, function(z[0], w[1]) + function(z[1], w[0])


def _product(function: Callable[..., Any], a: Value, b: Value, /, **options: Value) -> Value:
    if any(map(holds_complex, options.values())):
        raise Unsupported("an option cannot be complex")
    operands = [_as_array(a), _as_array(b)]
    dtype = part_dtype(ask(np.result_type, *map(example, operands)))
    z, w = (tuple_of(parts_in(x, dtype)) for x in operands)
    bound = call(functools.partial, function, **options)
    result = call(_bilinear, bound, z, w)
    re, im = parts(result)
    # Arithmetic on the parts turns the 0-d array of `tensordot` into a scalar.
    return complex_like(_as_array(re) if function is np.tensordot else re, im)


for _multiply in (np.dot, np.matmul, np.outer, np.inner, np.kron):
    complex_rule(_multiply)(functools.partial(_product, _multiply))


@complex_rule(np.tensordot)
def _tensordot(a: Value, b: Value, axes: Value = Known(2)) -> Value:
    return _product(np.tensordot, a, b, axes=axes)


@complex_rule(np.convolve)
def _convolve(a: Value, v: Value, mode: Value = Known("full")) -> Value:
    return _product(np.convolve, a, v, mode=mode)


@complex_rule(np.vdot)
def _vdot(a: Value, b: Value, /) -> Value:
    return _product(np.vdot, call(np.conjugate, operand(a)), b)


@complex_rule(np.var)
def _var(a: Value, axis: Value = NONE, *, ddof: Value = Known(0), keepdims: Value = FALSE) -> Value:
    spreads = (call(np.var, x, axis, ddof=ddof, keepdims=keepdims) for x in parts(operand(a)))
    return call(operator.add, *spreads)


@complex_rule(np.std)
def _std(a: Value, axis: Value = NONE, *, ddof: Value = Known(0), keepdims: Value = FALSE) -> Value:
    return call(np.sqrt, _var(a, axis, ddof=ddof, keepdims=keepdims))
