"""What a definition cannot say in plain Python, because it is decided at compile time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anfir import ops
from anfir.errors import Unsupported
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import definition, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import (
    Known,
    Record,
    Value,
    checked_dtype,
    dict_of,
    is_python_number,
    lift,
    tuple_of,
)
from anfir.library.emit import arrays, orders, ufuncs
from anfir.library.emit.python_calls import python_call
from anfir.library.numpy.reductions import count_of
from anfir.library.numpy.shaping import axes_of


def intrinsic(build: Callable[..., Value]) -> Callable[..., Any]:
    """Register a rule that definitions call by its own name."""
    return rule(build)(build)


@intrinsic
def refuse(cause: Value) -> Value:
    raise Unsupported(str(known(cause, "a cause")))


@intrinsic
def is_known_to_be(value: Value, wanted: Value) -> Value:
    return Known(ops.constant_or(arrays.contents(value)) == known(wanted, "a number"))


@intrinsic
def operand(value: Value) -> Value:
    """Unlike `np.asarray`, it lets a Python number adapt to the other operands' dtype."""
    return arrays.numeric(value)


@intrinsic
def inexact(value: Value) -> Value:
    """An `operand` whose ints or bools have become floats."""
    value = arrays.numeric(value)
    if np.result_type(example(value)).kind in "fc":
        return value
    return call(float if is_python_number(value) else np.float64, value)


@intrinsic
def one_axis(axis: Value, ndim: Value) -> Value:
    given: Any = known(axis, "an axis"), known(ndim, "a number of axes")
    return Known(ask(normalize_axis_index, *given))


@intrinsic
def all_axes(axis: Value, ndim: Value) -> Value:
    count: Any = known(ndim, "a number of axes")
    return lift(axes_of(axis, count))


@intrinsic
def swapped(a: Value, first: Value, second: Value) -> Value:
    array = arrays.as_array(a)
    (i,), (j,), axes = axes_of(first, array.ndim), axes_of(second, array.ndim), [*range(array.ndim)]
    axes[i], axes[j] = j, i
    return arrays.permuted(array, axes)


@intrinsic
def merged_last(a: Value, axis: Value) -> Value:
    """A copy in which these axes have become one, the last."""
    node = arrays.contents(arrays.as_array(a))
    axes = axes_of(axis, node.numeric.ndim)
    others = [k for k in range(node.numeric.ndim) if k not in axes]
    sizes = [*(ops.size(node, k) for k in others), count_of(node, axes)]
    moved = ops.transpose(node, (*others, *axes)) if node.numeric.ndim else node
    return arrays.allocate(ops.reshape(moved, *sizes))


@intrinsic
def model_of(function: Value, *args: Value, **kwargs: Value) -> Value:
    """NumPy's result for small arguments like these, and the call. Keywords must be constants."""
    target: Any = known(function, "a function")
    options = {name: known(value, f"`{name}`") for name, value in kwargs.items()}
    result = Known(ask(target, *map(example, args), **options))
    return tuple_of([result, function, tuple_of(args), dict_of(kwargs)])


@intrinsic
def dtype_of(model: Record) -> Value:
    return Known(checked_dtype(np.asarray(example(model.items[0])).dtype))


def _order_of(model: Record) -> arrays.MemoryOrder:
    result, function, args, named = model.items
    assert isinstance(args, Record) and isinstance(named, Record)
    if np.ndim(example(result)) < 2:
        return ()
    options = {name: known(x, name) for name, x in named.by_name.items()}
    return orders.of_result(example(function), *args.items, gaps_matter=True, **options)


@intrinsic
def laid_out_as(model: Record, value: Value) -> Value:
    """A copy with the model's memory order."""
    return arrays.allocate(arrays.contents(value), _order_of(model))


@intrinsic
def finished(value: Value, model: Record, axis: Value = Known(()), ndim: Value = Known(0)) -> Value:
    """A result with the model's dtype and order. If it keeps `axis` of `ndim` axes, so do we."""
    like: Any = example(model.items[0])
    node = arrays.contents(value, checked_dtype(like.dtype))
    if node.numeric.ndim < like.ndim:
        count: Any = known(ndim, "a number of axes")
        for position in sorted(axes_of(axis, count)):
            node = ops.expand_dims(node, like.ndim - count + position)
    if isinstance(like, np.ndarray):
        return arrays.allocate(node, _order_of(model))
    return arrays.result(node)


def from_numpy(function: Callable[..., Any], like: Any, *args: Value, **kwargs: Value) -> Value:
    """NumPy computes it at run time. A gradient that would pass through it is refused."""
    is_float = np.asarray(like).dtype.kind in "fc"
    return python_call(function, args, kwargs, like=like, only_looks=not is_float)


@intrinsic
def integers_from(function: Value, ndim: Value, *args: Value) -> Value:
    """A Python function's array of positions or counts."""
    count: Any = known(ndim, "a number of axes")
    return python_call(function, args, like=np.zeros((1,) * count, np.intp))


@intrinsic
def complex_from(re: Value, im: Value) -> Value:
    """Unlike `re + 1j * im`, it keeps an infinite part from spoiling the other."""
    dtype = np.result_type(example(re), example(im), np.float32)
    return ufuncs.elementwise(ops.make_complex, [re, im], [dtype, dtype])


@definition()
def chosen(condition: Any, yes: Any, no: Any) -> Any:
    """`np.where` that gives a number for numbers."""
    return np.where(condition, yes, no)[()]
