"""How each type of the IR is held in machine values."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import I64, PTR, Form, form_of
from anfir.backends.llvm.vectors import joined, shuffled
from anfir.backends.native.runtime.memory import retain
from anfir.ir.types import DType, Numeric, Scalar, Type, is_tiny, static_shape


class Array(NamedTuple):
    """A reference or a tensor. Strides are in bytes."""

    dtype: DType
    block: Val
    data: Val
    sizes: tuple[Val, ...]
    strides: tuple[Val, ...]

    def address(self, indices: Sequence[Val]) -> Val:
        address = self.data
        for index, stride in zip(indices, self.strides, strict=True):
            address += index * stride
        return address

    def with_axes(self, sizes: Sequence[Val], strides: Sequence[Val]) -> "Array":
        return self._replace(sizes=tuple(sizes), strides=tuple(strides))

    def layout(self) -> tuple[int, Val, Val]:
        """The rank, extents and strides, as the routines of the runtime take them."""
        code = self.data.code
        return len(self.sizes), code.packed(self.sizes), code.packed(self.strides)


Held: TypeAlias = Val | Array  # a list is the pointer to its block; a tiny value is one vector


def shape_of(type_: Type) -> tuple[int, ...]:
    shape = static_shape(type_)
    assert shape is not None
    return shape


def forms(type_: Type) -> list[Form]:
    if isinstance(type_, Scalar):
        return [form_of(type_.dtype)]
    if isinstance(type_, Numeric) and is_tiny(type_):
        return [form_of(type_.dtype).times(math.prod(shape_of(type_)))]
    return [PTR, PTR, *[I64] * (2 * type_.ndim)] if isinstance(type_, Numeric) else [PTR]


def flatten(held: Held) -> list[Val]:
    return (
        [held.block, held.data, *held.sizes, *held.strides] if isinstance(held, Array) else [held]
    )


def unflatten(type_: Type, parts: Iterator[Val]) -> Held:
    if isinstance(type_, Scalar) or not isinstance(type_, Numeric) or is_tiny(type_):
        return next(parts)
    block, data = next(parts), next(parts)
    sizes, strides = (tuple(next(parts) for _ in type_.shape) for _ in range(2))
    return Array(type_.dtype, block, data, sizes, strides)


def block_of(held: Held) -> Val | None:
    """What must be counted to keep the value alive."""
    return held.block if isinstance(held, Array) else held if held.kind == "p" else None


def load_all(types: Sequence[Type], words: Val) -> list[Held]:
    """Values that lie one after another, a word to each part."""
    every_form = [form for type_ in types for form in forms(type_)]
    offsets = itertools.accumulate((form.words for form in every_form), initial=0)
    parts = iter([words.load(form, k) for form, k in zip(every_form, offsets, strict=False)])
    return [unflatten(type_, parts) for type_ in types]


def store_all(values: Sequence[Held], words: Val) -> None:
    offset = 0
    for part in (part for held in values for part in flatten(held)):
        words.store(part, offset)
        offset += part.form.words


def word_count(types: Sequence[Type]) -> int:
    return sum(form.words for type_ in types for form in forms(type_))


def dense_strides(code: Code, dtype: DType, sizes: Sequence[Val]) -> tuple[tuple[Val, ...], Val]:
    """The strides of C order, and the length in bytes, which saturates in place of wrapping."""
    steps = [code.const(dtype.itemsize)]
    for size in reversed(sizes):
        if (product := steps[-1] * size).constant is None:
            scale = code.const(0, Form("i", 32))
            product = code.call(I64, "llvm.smul.fix.sat.i64", steps[-1], size, scale)
        steps.append(product)
    return tuple(steps[-2::-1]), steps[-1]


def laid_out(array: Array, permutation: Sequence[int], is_view: bool = False) -> Array:
    """With the strides of a dense array whose axes lie in memory in this order.

    In NumPy an empty view still has an order, which a reduction over its empty axis shows.
    """
    strides, step = {}, array.data.code.const(array.dtype.itemsize)
    for axis in reversed(permutation):
        strides[axis] = step
        if axis != permutation[0]:
            size = array.sizes[axis]
            step *= size.code.maximum(size, 1) if is_view and len(permutation) > 2 else size
    return array._replace(strides=tuple(strides[axis] for axis in range(len(permutation))))


def is_known_dense(array: Array) -> bool:
    step: float | None = array.dtype.itemsize
    for size, stride in zip(array.sizes[::-1], array.strides[::-1], strict=True):
        if size.constant != 1 and (step is None or stride.constant != step):
            return False
        step = None if step is None or size.constant is None else step * size.constant
    return True


def retained(held: Held) -> Held:
    if (block := block_of(held)) is not None:
        retain(block)
    return held


def _rows(array: Array, shape: Sequence[int]) -> tuple[list[Val], int]:
    """Where each run of neighbouring elements starts, and how long the runs are."""
    code = array.data.code
    array, split = array._replace(sizes=tuple(map(code.const, shape))), 0
    while not is_known_dense(
        array._replace(sizes=array.sizes[split:], strides=array.strides[split:])
    ):
        split += 1
    outer = array._replace(strides=array.strides[:split])
    starts = [outer.address([*map(code.const, at)]) for at in np.ndindex(*shape[:split])]
    return starts, int(np.prod(shape[split:]))


def gathered(array: Array, shape: Sequence[int]) -> Val:
    starts, length = _rows(array, shape)
    return joined([start.load(form_of(array.dtype).times(length)) for start in starts])


def scatter(array: Array, shape: Sequence[int], vector: Val) -> None:
    starts, length = _rows(array, shape)
    for k, start in enumerate(starts):
        start.store(shuffled(vector, range(k * length, (k + 1) * length)))
