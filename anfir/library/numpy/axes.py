"""Views that add, drop, move, reverse or stretch axes."""

import functools
import operator
from typing import Any

import attrs
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from anfir import ops
from anfir.library.abstract.control import branch
from anfir.library.abstract.examples import ask, example
from anfir.library.abstract.registry import METHODS, PROPERTIES, rule
from anfir.library.abstract.staging import (
    Raises,
    call,
    known,
    prefer_unrolled,
    refuse_unless,
    require,
)
from anfir.library.abstract.values import (
    NONE,
    Array,
    Certainty,
    Known,
    Number,
    Record,
    Value,
    python_number,
    tuple_of,
)
from anfir.library.emit import arrays
from anfir.library.emit.indexing import subarray, with_new_axis
from anfir.library.numpy.creation import given_sizes
from anfir.library.numpy.shaping import axes_of, broadcast_to

EVERYTHING, _BACKWARDS = Record(slice, (NONE, NONE, NONE)), Record(slice, (NONE, NONE, Known(-1)))
_FIRST_TWO = tuple_of([Known(0), Known(1)])


def axis_of(axis: Value, ndim: int) -> int:
    given: Any = known(axis, "an axis")
    return ask(normalize_axis_index, given, ndim)


@rule(
    np.lib.stride_tricks.sliding_window_view,
    samples=["f(vector, 2)", "f(matrix, (2, 3))", "f(stack, (2, 2), axis=(-1, 2))"],
)
def _sliding_window_view(x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    array, widths = arrays.as_array(x), given_sizes(window_shape)
    given: Any = known(axis, "an axis")
    ask(np.lib.stride_tricks.sliding_window_view, example(array), [1] * len(widths), given)
    axes = range(array.ndim) if given is None else np.ravel(given) % array.ndim
    node, order = array.node, list(array.order)
    for k, width in zip(map(int, axes), widths, strict=True):
        size = ops.size(node, k)
        require(ops.greater_equal(width, 0), ValueError, "a window cannot have a negative width")
        require(ops.less_equal(width, size), ValueError, "the window is larger than the array")
        node = ops.windows(node, k, ops.add(ops.subtract(size, width), 1), width)
        like_it = (new for new, old in enumerate(axes, array.ndim) if old == k and new in order)
        order.insert(order.index(max([k, *like_it])) + 1, len(order))  # they have one stride
    # No order of the axes says how two with one stride rank after a step or a transposition.
    return Array(node, tuple(order), False, is_view=True, certainty=Certainty.LIKELY)


def along(axis: int, key: Any) -> Any:
    """The index that applies `key` to one axis."""
    return (slice(None),) * axis + (key,)


@rule(along)
def _along(axis: Value, key: Value) -> Value:
    count: Any = known(axis, "an axis")
    return tuple_of([*[EVERYTHING] * count, key])


def _as_view(array: Array) -> Array:
    return attrs.evolve(array, is_view=True)


@rule(np.expand_dims, samples=["f(matrix, (0, -1))", "f(waves, 1)"])
def _expand_dims(a: Value, axis: Value) -> Value:
    array = arrays.as_array(a)
    ndim = ask(np.expand_dims, example(array), known(axis, "an axis")).ndim
    return _as_view(functools.reduce(with_new_axis, sorted(axes_of(axis, ndim)), array))


@rule(np.squeeze, samples=["f(matrix[:, None], 1)", "f(matrix[None])"])
def _squeeze(a: Value, axis: Value = NONE) -> Value:
    array = arrays.as_array(a)
    ask(np.squeeze, np.ones((1,) * array.ndim), known(axis, "an axis"))
    if not array.ndim:
        return a if isinstance(a, Number) and not a.python else array
    sizes = ops.shape(array.node)
    if axis == NONE:
        dropped = [k for k, size in enumerate(sizes) if ops.constant_or(size) == 1]
        kept = [ops.not_equal(size, 1) for k, size in enumerate(sizes) if k not in dropped]
        if ops.constant_or(are_kept := arrays.all_of(kept)) is None:
            prefer_unrolled()
        cause = "which axes `squeeze` drops here is not known at compile time"
        refuse_unless(are_kept, cause, "give `axis`")
    else:
        dropped = sorted(axes_of(axis, array.ndim))
        message = "cannot select an axis to squeeze out which has size not equal to one"
        require(arrays.all_of([ops.equal(sizes[k], 1) for k in dropped]), ValueError, message)
    for k in reversed(dropped):
        array = _as_view(subarray(array, k, ops.constant(0)))
    return array


def with_rank(ndim: int, value: Value) -> Array:
    """As `np.atleast_2d` and its like do it: only a third axis is added at the end."""
    array = arrays.as_array(value)
    while array.ndim < ndim:
        array = _as_view(with_new_axis(array, 2 if array.ndim == 2 else 0))
    return array


def _at_least(ndim: int, /, *arys: Value) -> Value:
    results = [with_rank(ndim, value) for value in arys]
    return results[0] if len(results) == 1 else tuple_of(results)


for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    rule(_function)(functools.partial(_at_least, _ndim))


def _moved(function: Any, a: Value, *axes: Value) -> Value:
    """An empty array whose extents are its axes' numbers shows where NumPy puts each axis."""
    array = arrays.as_array(a)
    labelled = np.empty(range(array.ndim))
    order = ask(function, labelled, *(known(k, "an axis") for k in axes)).shape
    return a if arrays.is_numpy_scalar(a) else arrays.permuted(array, order)


@rule(np.swapaxes)
def _swapaxes(a: Value, axis1: Value, axis2: Value) -> Value:
    return _moved(np.swapaxes, a, axis1, axis2)


@rule(np.moveaxis, samples=["f(stack, (0, 1), (-1, 0))", "f(waves, 0, 1)"])
def _moveaxis(a: Value, source: Value, destination: Value) -> Value:
    return _moved(np.moveaxis, a, source, destination)


@rule(np.rollaxis)
def _rollaxis(a: Value, axis: Value, start: Value = Known(0)) -> Value:
    return _moved(np.rollaxis, a, axis, start)


@rule(np.matrix_transpose)
def _matrix_transpose(x: Value, /) -> Value:
    return _moved(np.matrix_transpose, x)


@rule(np.flip, samples=["f(stack, (0, -1))", "f(waves)"])
def _flip(m: Value, axis: Value = NONE) -> Value:
    array = arrays.as_array(m)
    axes = axes_of(axis, array.ndim)
    key = tuple(_BACKWARDS if k in axes else EVERYTHING for k in range(array.ndim))
    return call(operator.getitem, array, key)


def _flip_one(axis: int, /, m: Value) -> Value:
    array = arrays.as_array(m)
    if array.ndim <= axis:
        raise Raises(ValueError(f"Input must be >= {axis + 1}-d."))
    return _flip(array, Known(axis))


rule(np.flipud)(functools.partial(_flip_one, 0))
rule(np.fliplr)(functools.partial(_flip_one, 1))


@rule(np.rot90, samples=["f(matrix, 3)", "f(stack, 1, (2, 0))"])
def _rot90(m: Value, k: Value = Known(1), axes: Value = _FIRST_TWO) -> Value:
    array = arrays.as_array(m)
    plane: Any = known(axes, "an axis")
    ask(np.rot90, example(array), 1, plane)
    turns = ask(operator.index, known(k, "the number of turns")) % 4
    flipped = call(np.flip, array, [(), plane[1], tuple(plane), plane[0]][turns])
    return call(np.swapaxes, flipped, *plane) if turns % 2 else flipped


@rule(np.broadcast_shapes)
def _broadcast_shapes(*args: Value) -> Value:
    shapes = list(map(given_sizes, args))
    valid = arrays.all_of([ops.greater_equal(size, 0) for sizes in shapes for size in sizes])
    require(valid, ValueError, "negative dimensions are not allowed")
    target = [
        functools.reduce(ops.broadcast_size, (sizes[-k] for sizes in shapes if len(sizes) >= k))
        for k in range(max(map(len, shapes), default=0), 0, -1)
    ]
    fit = arrays.all_of([arrays.fits(sizes, target) for sizes in shapes])
    require(fit, ValueError, "shape mismatch: objects cannot be broadcast to a single shape")
    return tuple_of(map(python_number, target))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*args: Value) -> Value:
    given = list(map(arrays.as_array, args))
    shape = _broadcast_shapes(*(call(np.shape, array) for array in given))
    target = given_sizes(shape)

    def view(array: Array) -> Value:
        whole = arrays.as_array(broadcast_to(array, shape))
        return whole if array.writeable is False else attrs.evolve(whole, writeable=None)

    def stretched(array: Array) -> Value:
        if array.ndim < len(target):
            return view(array)
        is_whole = arrays.all_of(list(map(arrays.same_size, ops.shape(array.node), target)))
        return branch(is_whole, lambda: array, lambda: view(array))

    return tuple_of(map(stretched, given))


METHODS[np.ndarray, "squeeze"] = METHODS[np.generic, "squeeze"] = np.squeeze
METHODS[np.ndarray, "swapaxes"], PROPERTIES[np.ndarray, "mT"] = np.swapaxes, np.matrix_transpose
