"""A Dask array in compiled code: it has a shape and a dtype, and can be given to `shard`."""

import operator
from typing import Any

import attrs
import numpy as np

from anfir.ir.types import DType
from anfir.library.abstract.registry import METHODS, PROPERTIES, definition, rule
from anfir.library.abstract.values import Foreign, Known, Record, Value, tuple_of
from anfir.library.emit.python_calls import python_call


class DaskArray(Foreign):
    """The form of one: its handle. The detail is a `Blocks`."""


@attrs.frozen
class Blocks:
    dtype: DType
    ndim: int


def is_dask_array(kind: type) -> bool:
    return (kind.__module__, kind.__name__) == ("dask.array.core", "Array")


def _extent(array: Any, axis: int) -> int:
    size = array.shape[axis]
    return operator.index(
        array.copy().compute_chunk_sizes().shape[axis] if np.isnan(size) else size
    )


def _shape(array: Record) -> Value:
    axes = range(array.detail_as(Blocks).ndim)
    return tuple_of(python_call(_extent, [array.items[0], axis], like=0) for axis in axes)


def _dtype(array: Record) -> Value:
    return Known(array.detail_as(Blocks).dtype)


def _ndim(array: Record) -> Value:
    return Known(array.detail_as(Blocks).ndim)


@definition()
def _length(array: Any) -> Any:
    return array.shape[0]


@definition()
def _size(array: Any) -> Any:
    count = 1
    for extent in array.shape:
        count *= extent
    return count


for _name, _read in (("shape", _shape), ("dtype", _dtype), ("ndim", _ndim)):
    PROPERTIES[DaskArray, _name] = rule(_read)(_read)
PROPERTIES[DaskArray, "size"], METHODS[DaskArray, "__len__"] = _size, _length
