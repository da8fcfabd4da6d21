"""How each type of the IR is held in machine values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from anfir.backends.native.code import Code
from anfir.backends.native.values import I64, PTR, Form, Val, form_of
from anfir.ir.types import DType, Numeric, Scalar, Type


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

    def layout(self) -> tuple[int, Val, Val]:
        """The rank, extents and strides, as the routines of the runtime take them."""
        code = self.data.code
        return len(self.sizes), code.packed(self.sizes), code.packed(self.strides)


Held: TypeAlias = Val | Array  # a list is the pointer to its block


def forms(type_: Type) -> list[Form]:
    if isinstance(type_, Scalar):
        return [form_of(type_.dtype)]
    return [PTR, PTR, *[I64] * (2 * type_.ndim)] if isinstance(type_, Numeric) else [PTR]


def flatten(held: Held) -> list[Val]:
    return (
        [held.block, held.data, *held.sizes, *held.strides] if isinstance(held, Array) else [held]
    )


def unflatten(type_: Type, parts: Iterator[Val]) -> Held:
    if isinstance(type_, Scalar) or not isinstance(type_, Numeric):
        return next(parts)
    block, data = next(parts), next(parts)
    sizes, strides = (tuple(next(parts) for _ in type_.shape) for _ in range(2))
    return Array(type_.dtype, block, data, sizes, strides)


def block_of(held: Held) -> Val | None:
    """What must be counted to keep the value alive."""
    return held.block if isinstance(held, Array) else held if held.kind == "p" else None


def load_all(types: Sequence[Type], words: Val) -> list[Held]:
    """Values that lie one after another, a word to each part."""
    every_form = (form for type_ in types for form in forms(type_))
    parts = iter([words.load(form, k) for k, form in enumerate(every_form)])
    return [unflatten(type_, parts) for type_ in types]


def store_all(values: Sequence[Held], words: Val) -> None:
    for k, part in enumerate(part for held in values for part in flatten(held)):
        words.store(part, k)


def word_count(types: Sequence[Type]) -> int:
    return sum(len(forms(type_)) for type_ in types)


def dense_strides(code: Code, dtype: DType, sizes: Sequence[Val]) -> tuple[tuple[Val, ...], Val]:
    """The strides of C order, and the length in bytes, which saturates in place of wrapping."""
    steps = [code.const(dtype.itemsize)]
    for size in reversed(sizes):
        scale = code.const(0, Form("i", 32))
        steps.append(code.call(I64, "llvm.smul.fix.sat.i64", steps[-1], size, scale))
    return tuple(steps[-2::-1]), steps[-1]
