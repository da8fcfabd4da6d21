"""LLVM values with Python's operators, so that generated code reads like ordinary code."""

from __future__ import annotations

import contextlib
import math
import operator
import struct
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from anfir.ir.types import DType

if TYPE_CHECKING:
    from anfir.backends.native.code import Code


class Form(NamedTuple):
    """A machine type. `kind` is a dtype's, or "p" for a pointer."""

    kind: str
    bits: int
    lanes: int = 1

    @property
    def element(self) -> str:
        if self.kind == "f":
            return "double" if self.bits == 64 else "float"
        return "ptr" if self.kind == "p" else f"i{self.bits}"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell it."""
        element = f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    @property
    def in_memory(self) -> Form:
        return Form("u", 8, self.lanes) if self.kind == "b" else self

    @property
    def words(self) -> int:
        return -(-self.in_memory.bits * self.lanes // 64)

    def times(self, lanes: int) -> Form:
        return Form(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"


BIT, I8, I32, I64 = Form("b", 1), Form("i", 8), Form("i", 32), Form("i", 64)
U64, F64, PTR = Form("u", 64), Form("f", 64), Form("p", 64)
WORD = 8
Operand: TypeAlias = "Val | float"


def form_of(dtype: DType) -> Form:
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


_FOLDED = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FOLDED |= {"sdiv": operator.floordiv, "srem": operator.mod, "and": operator.and_}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "sdiv": 1}


class Val:
    """Arithmetic on constant indices and extents is done at once."""

    __slots__ = ("code", "constant", "form", "text")

    def __init__(self, code: Code, form: Form, text: str, constant: float | None = None) -> None:
        self.code, self.form, self.text, self.constant = code, form, text, constant

    @property
    def kind(self) -> str:
        return self.form.kind

    @property
    def bits(self) -> int:
        return self.form.bits

    def __str__(self) -> str:
        return f"{self.form} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("the value is only known at run time")

    def like(self, value: Operand) -> Val:
        return value if isinstance(value, Val) else self.code.const(value, self.form)

    def _constants(self, other: Val) -> tuple[int, int] | None:
        if self.form != I64 or self.constant is None or other.constant is None:
            return None
        return int(self.constant), int(other.constant)

    def _binary(self, floating: str, signed: str, unsigned: str, other: Operand) -> Val:
        opcode = floating if self.kind == "f" else signed if self.kind == "i" else unsigned
        other = self.like(other)
        if (pair := self._constants(other)) and min(pair) >= 0 and opcode in _FOLDED:
            with contextlib.suppress(ZeroDivisionError):
                if -(2**63) <= (result := _FOLDED[opcode](*pair)) < 2**63:
                    return self.like(result)
        if self.form == I64 and other.constant == _NEUTRAL.get(opcode, math.nan):
            return self
        return self.code.op(self.form, f"{opcode} {self}, {other.text}")

    def _compare(self, floating: str, integral: str, other: Operand) -> Val:
        if pair := self._constants(self.like(other)):
            return self.code.const(getattr(operator, integral)(*pair), BIT)
        sign = "" if integral in ("eq", "ne") else "s" if self.kind == "i" else "u"
        opcode = f"fcmp {floating}" if self.kind == "f" else f"icmp {sign}{integral}"
        return self.code.op(BIT.times(self.form.lanes), f"{opcode} {self}, {self.like(other).text}")

    def __add__(self, other: Operand) -> Val:
        """On a pointer, moves it by that many bytes."""
        if self.kind != "p":
            return self._binary("fadd", "add", "add", other)
        offset = other if isinstance(other, Val) else self.code.const(other)
        return (
            self
            if offset.constant == 0
            else self.code.op(PTR, f"getelementptr i8, {self}, {offset}")
        )

    def __sub__(self, other: Operand) -> Val:
        return self._binary("fsub", "sub", "sub", other)

    def __rsub__(self, other: float) -> Val:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Val:
        factor = self.like(other)
        if self.form == I64 and 0 in (self.constant, factor.constant):
            return self.like(0)
        if self.form == I64 and self.constant == 1:
            return factor
        return self._binary("fmul", "mul", "mul", factor)

    def __truediv__(self, other: Operand) -> Val:
        return self._binary("fdiv", "sdiv", "udiv", other)

    def __rtruediv__(self, other: float) -> Val:
        return self.like(other) / self

    def __mod__(self, other: Operand) -> Val:
        return self._binary("frem", "srem", "urem", other)

    def __and__(self, other: Operand) -> Val:
        if self.form == BIT and self.constant is not None:
            return self.like(other) if self.constant else self
        return self._binary("", "and", "and", other)

    def __or__(self, other: Operand) -> Val:
        if self.form == BIT and self.constant is not None:
            return self if self.constant else self.like(other)
        return self._binary("", "or", "or", other)

    def __xor__(self, other: Operand) -> Val:
        return self._binary("", "xor", "xor", other)

    def __lshift__(self, other: Operand) -> Val:
        return self._binary("", "shl", "shl", other)

    def __rshift__(self, other: Operand) -> Val:
        return self._binary("", "ashr", "lshr", other)

    def __invert__(self) -> Val:
        return self ^ -1

    def __neg__(self) -> Val:
        return self.code.op(self.form, f"fneg {self}") if self.kind == "f" else 0 - self

    def __lt__(self, other: Operand) -> Val:
        return self._compare("olt", "lt", other)

    def __le__(self, other: Operand) -> Val:
        return self._compare("ole", "le", other)

    def __gt__(self, other: Operand) -> Val:
        return self._compare("ogt", "gt", other)

    def __ge__(self, other: Operand) -> Val:
        return self._compare("oge", "ge", other)

    def __eq__(self, other: Operand) -> Val:  # type: ignore[override]
        return self._compare("oeq", "eq", other)

    def __ne__(self, other: Operand) -> Val:  # type: ignore[override]
        return self._compare("une", "ne", other)

    __radd__, __rmul__ = __add__, __mul__
    __hash__ = None  # type: ignore[assignment]

    def cast(self, opcode: str, form: Form) -> Val:
        form = form.times(self.form.lanes)
        if str(form) == str(self.form):
            return Val(self.code, form, self.text)
        return self.code.op(form, f"{opcode} {self} to {form}")

    def to(self, form: Form) -> Val:
        """Convert as C does. A float must fit in the int."""
        if form.kind == "b":
            return self if self.kind == "b" else self != 0
        if self.form.times(1) == form.times(1):
            return self
        if "p" in (self.kind, form.kind):
            return self.cast("ptrtoint" if self.kind == "p" else "inttoptr", form)
        if self.kind == "f" and form.kind == "f":
            return self.cast("fpext" if form.bits > self.bits else "fptrunc", form)
        if self.kind == "f":
            return self.cast("fptosi" if form.kind == "i" else "fptoui", form)
        if form.kind == "f":
            return self.cast("sitofp" if self.kind == "i" else "uitofp", form)
        return self.cast(
            "trunc" if form.bits < self.bits else "sext" if self.kind == "i" else "zext", form
        )

    def load(self, form: Form = I64, word: Operand = 0) -> Val:
        """From this pointer, plus so many 8-byte words."""
        stored = form.in_memory
        text = f"load {stored}, {self + word * WORD}, align {stored.bits // 8}"
        return self.code.op(stored, text).to(form) if form.kind == "b" else self.code.op(form, text)

    def store(self, value: Operand, word: Operand = 0) -> None:
        stored = (
            value.to(value.form.in_memory) if isinstance(value, Val) else self.code.const(value)
        )
        self.code.emit(f"store {stored}, {self + word * WORD}, align {stored.bits // 8}")
