"""What the twins of `scipy.ndimage` and `scipy.signal` share."""

from typing import Any, cast

import numpy as np

from anfir import ops
from anfir.library.abstract.registry import definition
from anfir.library.abstract.staging import known
from anfir.library.abstract.values import Record, Value
from anfir.library.emit import arrays
from anfir.library.emit.numbers import index_node
from anfir.library.numpy.intrinsics import intrinsic, is_known_to_be
from anfir.library.numpy.padding import sources
from anfir.library.numpy.shaping import axes_of
from anfir.ops import filters

# What `np.pad` calls the modes of `ndimage`.
_PADDINGS = (
    *(("reflect", "symmetric"), ("grid-mirror", "symmetric"), ("mirror", "reflect")),
    *(("wrap", "wrap"), ("grid-wrap", "wrap"), ("nearest", "edge")),
)


def _widened(*values: Value) -> list[Any]:
    given = list(map(arrays.as_array, values))
    return [arrays.contents(x, np.result_type(float, *(x.dtype for x in given))) for x in given]


@intrinsic
def convolved(a: Value, b: Value, offsets: Record, sizes: Record) -> Value:
    """The part of the full convolution that starts at `offsets`, in double precision."""
    extents = map(index_node, (*offsets.items, *sizes.items))
    return arrays.allocate(filters.convolve(*_widened(a, b), False, *extents))


@intrinsic
def deconvolved(x: Value, a: Value) -> Value:
    return arrays.allocate(filters.deconvolve(*_widened(x, a), False))


@intrinsic
def on_axis(line: Value, axis: Value, ndim: Value) -> Value:
    """A vector, with further axes of extent 1."""
    node, count = arrays.contents(arrays.as_array(line)), cast(int, known(ndim, "a number of axes"))
    (own,) = axes_of(axis, count)
    for other in range(count):
        node = node if other == own else ops.expand_dims(node, other)
    return arrays.allocate(node)


@definition()
def extended(x: Any, axis: int, before: int, after: int, mode: str, fill: Any) -> Any:
    """With more elements at the ends of an axis, by a mode of `ndimage`."""
    count = x.shape[axis]
    places = np.arange(-before, count + after if count else -before)
    for name, padding in _PADDINGS:
        if mode == name:
            return np.take(x, sources(places, count, padding), axis)
    is_inside = on_axis((places >= 0) & (places < count), axis, x.ndim)
    return np.where(is_inside, np.take(x, sources(places, count, "edge"), axis), fill)


@definition()
def convolved_beyond(x: Any, kernel: Any, offsets: Any, sizes: Any, mode: str, fill: Any) -> Any:
    """`convolved`, where `x` goes on outside its bounds by a mode of `ndimage`."""
    if mode in ("constant", "grid-constant") and is_known_to_be(fill, 0):
        return convolved(x, kernel, offsets, sizes)
    starts: Any = ()
    for axis in tuple(range(x.ndim)):
        reach = kernel.shape[axis] - 1
        if not is_known_to_be(reach, 0):
            after = offsets[axis] + sizes[axis] - x.shape[axis]
            x = extended(x, axis, reach - offsets[axis], after, mode, fill)
        starts = (*starts, reach)
    return convolved(x, kernel, starts, sizes)


@definition()
def convolved_along(x: Any, kernel: Any, axis: int, offset: int, mode: str, fill: Any) -> Any:
    offsets = tuple([offset if k == axis else 0 for k in tuple(range(x.ndim))])
    return convolved_beyond(x, on_axis(kernel, axis, x.ndim), offsets, x.shape, mode, fill)


@definition()
def convolved_last(x: Any, kernel: Any, start: int, count: int) -> Any:
    """Some of the convolution along the last axis."""
    offsets = (0,) * (x.ndim - 1) + (start,)
    return convolved(x, on_axis(kernel, -1, x.ndim), offsets, (*x.shape[:-1], count))
