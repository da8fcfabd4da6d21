"""The types of machine values, and how LLVM text spells them and their constants."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anfir.ir.types import DType


class Form(NamedTuple):
    """A machine type. `kind` is a dtype's, or "p" for a pointer.

    A vector is padded with poison lanes to a power of two, because LLVM's x86 back end can take
    the wrong lanes from the middle of any other. Loads and stores leave the padding out.
    """

    kind: str
    bits: int
    lanes: int = 1

    @property
    def element(self) -> str:
        if self.kind == "f":
            return "double" if self.bits == 64 else "float"
        return "ptr" if self.kind == "p" else f"i{self.bits}"

    @property
    def width(self) -> int:
        """The lanes, with the padding."""
        return 1 << (self.lanes - 1).bit_length()

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell it."""
        element = f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.width}{element}"

    @property
    def in_memory(self) -> Form:
        return Form("u", 8, self.lanes) if self.kind == "b" else self

    @property
    def words(self) -> int:
        return -(-self.in_memory.bits * self.lanes // 64)

    def times(self, lanes: int) -> Form:
        return Form(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.width} x {self.element}>"


BIT, I8, I32, I64 = Form("b", 1), Form("i", 8), Form("i", 32), Form("i", 64)
U64, F64, PTR = Form("u", 64), Form("f", 64), Form("p", 64)
WORD = 8


def form_of(dtype: DType) -> Form:
    if dtype.kind == "c":
        return Form("f", 4 * dtype.itemsize, 2)
    return BIT if dtype.kind == "b" else Form(dtype.kind, 8 * dtype.itemsize)


def literal(value: float, form: Form) -> str:
    if form.kind == "f":
        rounded = float(np.float32(value)) if form.bits == 32 else float(value)
        text = "0x" + struct.pack(">d", rounded).hex().upper()
    elif form.kind in "bp":
        text = "null" if form.kind == "p" else "true" if value else "false"
    else:
        half = 2 ** (form.bits - 1)
        text = str((int(value) + half) % (2 * half) - half)
    return text if form.lanes == 1 else f"splat ({form.element} {text})"


def listed(numbers: Sequence[int], form: Form) -> str:
    """A constant vector of ints. Lanes beyond the numbers are poison."""
    lanes = [*numbers, *["poison"] * (form.width - len(numbers))]
    return f"<{', '.join(f'{form.element} {number}' for number in lanes)}>"
