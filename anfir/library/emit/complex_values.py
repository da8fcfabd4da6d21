"""Complex values, made of real ones so that the IR has no complex type.

A scalar is a record of two floats. An ndarray is a record around its memory, seen as a real array
with a last axis of length 2, so views and writes need nothing new.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anfir import ops
from anfir.errors import Unsupported
from anfir.ir import Node
from anfir.ir.memory_order import order_of
from anfir.ir.types import DType
from anfir.library.abstract.staging import call
from anfir.library.abstract.values import (
    COMPLEX_SCALARS,
    NONE,
    Array,
    Known,
    Number,
    Record,
    Value,
    checked_dtype,
    is_numeric,
    python_number,
)
from anfir.library.emit import arrays
from anfir.library.emit.indexing import subarray


class Detail(NamedTuple):
    """What keeps two complex arrays apart in a union, as it does two real ones."""

    dtype: DType
    order: tuple[int, ...]
    writeable: bool | None


def is_complex_array(value: Value) -> bool:
    return isinstance(value, Record) and value.form is np.ndarray


def is_complex(value: Value) -> bool:
    return isinstance(value, Record) and value.form in (*COMPLEX_SCALARS, np.ndarray)


def is_array(value: Value) -> bool:
    return isinstance(value, Array) or is_complex_array(value)


def is_operand(value: Value) -> bool:
    return is_numeric(value) or is_complex(value)


def operand(value: Value) -> Value:
    """A number or an array, real or complex; a sequence is converted as NumPy would."""
    return value if is_operand(value) else call(np.array, value)


def part_dtype(dtype: DType) -> DType:
    if dtype.kind != "c":
        raise Unsupported(
            f"converting complex values to {dtype} is not supported", "take `.real` first"
        )
    return checked_dtype(np.empty(0, dtype).real.dtype)


def scalar(form: type, *nodes: Node) -> Record:
    return Record(
        form, tuple(python_number(x) if form is complex else Number(x, False) for x in nodes)
    )


def from_pairs(pairs: Value, handle: Value = NONE) -> Record:
    assert isinstance(pairs, Array)
    order = tuple(axis for axis in pairs.order if axis != pairs.ndim - 1)
    detail = Detail(np.result_type(pairs.dtype, np.complex64), order, pairs.writeable)
    return Record(np.ndarray, (pairs,), detail, handle=handle)


def pairs_of(array: Value) -> Array:
    assert isinstance(array, Record) and isinstance(array.items[0], Array)
    return array.items[0]


def parts(value: Value) -> Sequence[Value]:
    """The real and the imaginary part. Those of a complex array are views."""
    if is_complex_array(value):
        pairs = pairs_of(value)
        return [subarray(pairs, pairs.ndim - 1, ops.constant(k)) for k in range(2)]
    return value.items if isinstance(value, Record) else (value, Known(0.0))


def part_nodes(value: Value, dtype: DType) -> list[Node]:
    """The two parts as they are now, in a real dtype and of one shape."""
    re, im = (arrays.contents(part, dtype) for part in parts(value))
    return [re, arrays.stretched(im, ops.shape(re))]


def parts_in(value: Value, dtype: DType) -> tuple[Value, ...]:
    """Copies of the two parts, as NumPy's scalars or arrays of a real dtype."""
    real = parts(value)[0]
    order = real.order if isinstance(real, Array) else ()
    return tuple(arrays.result(node, order) for node in part_nodes(value, dtype))


def new_array(dtype: DType, sizes: Sequence[Node], order: tuple[int, ...]) -> Record:
    shape = [*sizes, ops.constant(2)]
    return from_pairs(arrays.uninitialised(part_dtype(dtype), shape, (*order, len(order))))


def store(array: Value, given: Sequence[Value]) -> None:
    """Both parts are read before either is written, since they may be views of the array."""
    nodes = [arrays.contents(part, pairs_of(array).dtype) for part in given]
    for view, node in zip(parts(array), nodes, strict=True):
        assert isinstance(view, Array)
        arrays.overwrite(view.node, node)


def like(model: Any, given: Sequence[Value]) -> Record:
    """A new value from two parts, with the type, dtype and memory order of `model`."""
    dtype = np.asarray(model).dtype
    if not isinstance(model, np.ndarray):
        return scalar(type(model), *(arrays.contents(x, part_dtype(dtype)) for x in given))
    sizes = ops.shape(given[0].node) if isinstance(given[0], Array) else []
    array = new_array(dtype, sizes, order_of(model))
    store(array, given)
    return array
