"""Applying a Python function to each element or each row of an array."""

import itertools
from typing import Any

import numpy as np

from anfir.library.abstract.registry import definition, library_class, rule
from anfir.library.abstract.staging import call, known
from anfir.library.abstract.values import NONE, Value
from anfir.library.emit import arrays
from anfir.library.numpy.intrinsics import intrinsic, one_axis, refuse


@definition(np.ndindex, samples=["[i - j for i, j in f(2, 3)]"])
def _ndindex(*shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return itertools.product(*_ranges(sizes))


@definition()
def _ranges(sizes: Any) -> Any:
    if len(sizes) == 0:
        return ()
    if sizes[0] < 0:
        raise ValueError("negative dimensions are not allowed")
    return (range(sizes[0]), *_ranges(sizes[1:]))


@intrinsic
def _moved(a: Value, start: Value, count: Value, to: Value) -> Value:
    """A view in which `count` axes from `start` on begin at `to`."""
    first, number, place = (int(str(known(x, "an axis"))) for x in (start, count, to))
    array, block = arrays.as_array(a), range(first, first + number)
    others = [k for k in range(array.ndim) if k not in block]
    return arrays.permuted(array, (*others[:place], *block, *others[place:]))


@definition(
    np.apply_along_axis, samples=["f(np.cumsum, 0, matrix)", "f(lambda row: row @ line, -1, stack)"]
)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    a = np.asarray(arr)
    axis = one_axis(axis, a.ndim)
    rows = _moved(a, axis, 1, a.ndim - 1)
    shape, count = rows.shape[:-1], 1
    for size in shape:
        count *= size
    if count == 0:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(rows[(*_position(0, shape), ...)], *args, **kwargs))
    out = np.empty(shape + first.shape, first.dtype)
    out[_position(0, shape)] = first
    for k in range(1, count):
        at = _position(k, shape)
        out[at] = func1d(rows[(*at, ...)], *args, **kwargs)
    return _moved(out, a.ndim - 1, first.ndim, axis)


@definition()
def _position(flat: int, shape: Any) -> Any:
    if len(shape) == 0:
        return ()
    return (*_position(flat // shape[-1], shape[:-1]), flat % shape[-1])


@definition()
def _broadcast_all(operands: Any, shape: Any) -> Any:
    if len(operands) == 0:
        return ()
    flat = np.broadcast_to(operands[0], shape).flatten()
    return (flat, *_broadcast_all(operands[1:], shape))


@definition()
def _zeros_for(operands: Any) -> Any:
    zeros = np.zeros_like(operands[0], bool)
    return zeros | _zeros_for(operands[1:]) if len(operands) > 1 else zeros


@definition()
def _elements(operands: Any, k: int, as_python: bool) -> Any:
    if len(operands) == 0:
        return ()
    item = operands[0][k].item() if as_python else operands[0][k]
    return (item, *_elements(operands[1:], k, as_python))


@library_class(np.vectorize)
class _Vectorized:
    def __init__(self, pyfunc: Any, dtype: Any) -> None:
        self.pyfunc, self._dtype = pyfunc, dtype

    def __call__(self, *args: Any) -> Any:
        layout = _zeros_for(args)
        shape = np.shape(layout)
        flat, dtype = _broadcast_all(args, shape), self._dtype
        if dtype is None:
            if len(flat[0]) == 0:
                raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
            # As in NumPy, one more call, on NumPy's scalars, decides the dtype.
            first = np.asarray(self.pyfunc(*_elements(flat, 0, False)))
            if first.ndim:
                refuse("a vectorized function must return one number")
            out = np.empty(len(flat[0]), first.dtype)
        else:
            out = np.empty(len(flat[0]), dtype)
        for k in range(len(out)):
            out[k] = self.pyfunc(*_elements(flat, k, True))
        result = np.empty_like(layout, out.dtype)
        result[...] = out.reshape(shape)
        return result


@rule(np.vectorize, samples=["f(lambda x, y: x * y if x > 0 else y)(matrix, line)"])
def _vectorize(pyfunc: Value, otypes: Value = NONE) -> Value:
    dtypes: Any = known(otypes, "`otypes`")
    if dtypes is not None and len(dtypes) != 1:
        return call(refuse, "a vectorized function must return one number")
    return call(_Vectorized, pyfunc, None if dtypes is None else dtypes[0])
