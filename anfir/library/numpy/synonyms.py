"""Functions of NumPy that are a line or two of others."""

from typing import Any

import numpy as np

from anfir.library.abstract.limits import fixed, refuse_if
from anfir.library.abstract.registry import definition
from anfir.library.numpy.axes import along
from anfir.library.numpy.intrinsics import finished, model_of, one_axis


@definition(np.astype, samples=["f(matrix, np.float64)", "f(vector, int)"])
def _astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    if not isinstance(x, (np.ndarray, np.generic)):
        raise TypeError("Input should be a NumPy array or scalar.")
    return x.astype(dtype, copy=copy)


@definition(np.copyto, samples=["f(matrix, line)", "f(matrix, number, where=matrix > 0.5)"])
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    refuse_if(not isinstance(dst, np.ndarray), "`np.copyto` takes an array")
    is_python_number = isinstance(src, (int, float, complex)) and not isinstance(src, np.generic)
    values = np.asarray(src, np.result_type(dst, src)) if is_python_number else np.asarray(src)
    casting = fixed(casting, "`casting`")
    refuse_if(
        casting == "same_value" or (is_python_number and casting != "same_kind"),
        "this `casting` is not supported for this source",
    )
    if not np.can_cast(values.dtype, dst.dtype, casting):
        raise TypeError(f"Cannot cast the source according to the rule '{casting}'")
    refuse_if(np.asarray(where).dtype.kind != "b", "`where` must hold bools")
    if where is True:
        dst[...] = values
    else:
        dst[...] = np.where(np.broadcast_to(where, dst.shape), values.astype(dst.dtype), dst)


def _products_along(x: Any, y: Any, axis: int) -> Any:
    """An example's extents are made up, so those along the axis need not agree."""
    firsts = (each[along(axis % each.ndim, slice(1))] for each in (x, y))
    return np.vecdot(*firsts, axis=axis)  # type: ignore[call-overload]


@definition(np.vecdot, np.linalg.vecdot, samples=["f(matrix, line)", "f(matrix, matrix, axis=0)"])
def _vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    if np.ndim(x1) == 0 or np.ndim(x2) == 0:
        raise ValueError("vecdot: an operand does not have enough dimensions")
    a, b = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("vecdot: mismatch in the core dimension")
    model = model_of(_products_along, np.asarray(x1), np.asarray(x2), axis=axis)
    return finished(np.sum(a.conj() * b, -1, np.result_type(a, b)), model)


@definition(np.linalg.vector_norm, samples=["f(matrix)", "f(matrix, axis=1, ord=3, keepdims=True)"])
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    array = np.asarray(x)
    if axis is not None:
        refuse_if(not isinstance(axis, int), "`vector_norm` over several axes is not supported")
        return np.linalg.norm(array, ord, one_axis(axis, array.ndim), keepdims)
    size = np.linalg.norm(array.flatten(), ord)
    return np.full((1,) * array.ndim, size) if keepdims and array.ndim else size


@definition(np.linalg.matrix_norm, samples=["f(stack)", "f(matrix, ord='nuc', keepdims=True)"])
def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@definition(np.putmask, samples=["f(matrix, matrix > 0, vector)", "f(vector, mask, number)"])
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    refuse_if(not isinstance(a, np.ndarray), "`np.putmask` takes an array")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise TypeError("Cannot cast the values according to the rule 'safe'")
    chosen, repeated = np.asarray(mask, bool), np.array(values, a.dtype)
    if chosen.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if repeated.size > 0:
        a[...] = np.where(chosen.flatten().reshape(a.shape), np.resize(repeated, a.shape), a)


@definition(np.fromiter, samples=["f([number, 2], float)", "f(vector, np.float64, count=2)"])
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = []
    if count != 0:
        for item in iter:
            if np.ndim(item):
                raise ValueError("setting an array element with a sequence.")
            items.append(item)
            if len(items) == count:
                break
    if len(items) < count:
        raise ValueError("iterator too short")
    return np.array(items, dtype)


@definition(np.linalg.trace, samples=["f(square)", "f(stack, offset=1)"])
def _linalg_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)
