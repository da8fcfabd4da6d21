"""Computes one element, or one vector of them: the builder that primitives' rules write to."""

from collections.abc import Callable

from anfir.backends.llvm.code import Code, Operand, Val
from anfir.backends.llvm.forms import BIT, F64, I32, I64, U64, form_of
from anfir.backends.llvm.vector_math import EXACT, INLINED, library
from anfir.backends.llvm.vector_math.floats import power_of_two
from anfir.ir.types import DType

_INSTRUCTIONS = {"sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fma"}
_EXACT_IN_FLOAT, _QUOTIENT_BITS = 2**53, 60


def splat(x: Val, lanes: int) -> Val:
    code, form = x.code, x.form.times(lanes)
    if x.constant is not None or lanes == 1:
        return x if x.constant is None else code.const(x.constant, form)
    vector = Val(code, form, "poison").with_lane(0, x).shuffle([0] * form.width, lanes)
    code.splats.add(vector.text)
    return vector


def _normalised(n: Val) -> tuple[Val, Val]:
    """The size of an int, shifted until its first bit is the second of 64, and by how much."""
    size = n.code.select(n < 0, -n, n).to(U64)
    is_zero_poison = n.code.const(False, BIT)
    zeros = n.code.call(size.form, f"llvm.ctlz.{n.form.suffix}", size | 1, is_zero_poison)
    return (size << zeros) >> 1, zeros.to(I64) - 1


class Elements:
    def __init__(self, code: Code) -> None:
        self.code = code

    def select(self, condition: Val, a: Operand, b: Operand) -> Val:
        return self.code.select(condition, a, b)

    def convert(self, x: Val, dtype: DType) -> Val:
        form = form_of(dtype)
        if x.kind != "f" or form.kind not in "iu":
            return x.to(form)
        # What does not fit becomes the lowest int, as in NumPy on x86, and never LLVM's poison.
        lowest = -(2**31) if form.bits < 32 or form == I32 else -(2**63)
        whole = self.select(self.math("fabs", x) < -float(lowest), x.to(I64), lowest)
        if form == U64:
            return self.select((x >= 2.0**63) & (x < 2.0**64), x.to(U64), whole.to(U64))
        return whole.to(form)

    def math(self, name: str, *operands: Val) -> Val:
        """A function of C's math library. Single numbers use the library, as CPython does."""
        form = operands[0].form
        if name in _INSTRUCTIONS:
            return self.code.call(form, f"llvm.{name}.{form.suffix}", *operands)
        if form.lanes > 1 and form.kind == "f" and (inlined := INLINED.get(name, EXACT.get(name))):
            return inlined(*operands)
        return self.from_library(name, *operands)

    def from_library(self, name: str, *operands: Val) -> Val:
        return library.call(name, operands)

    def overflows(self, operation: str, x: Val, y: Val) -> Val:
        form, bits = x.form, BIT.times(x.form.lanes)
        name, pair = f"llvm.s{operation}.with.overflow.{form.suffix}", f"{{{form}, {bits}}}"
        self.code.module.declarations[name] = f"declare {pair} @{name}({form}, {form})"
        both = self.code.op(I64, f"call {pair} @{name}({x}, {y})")
        return self.code.op(bits, f"extractvalue {pair} {both.text}, 1")

    def quotient(self, x: Val, y: Val) -> Val:
        """Of two int64s, rounded once."""
        a, b = ((n + _EXACT_IN_FLOAT).to(U64) > 2 * _EXACT_IN_FLOAT for n in (x, y))
        return self.rarely(a | b, lambda: self._long_division(x, y), x.to(F64) / y.to(F64))

    def _long_division(self, x: Val, y: Val) -> Val:
        code, (a, a_shift), (b, b_shift) = self.code, _normalised(x), _normalised(y)
        rest, digits = code.variable(a), code.variable(a.like(0))
        with code.count(0, _QUOTIENT_BITS):
            fits = rest.get() >= b
            digits.set((digits.get() << 1) | fits.to(U64))
            rest.set((rest.get() - self.select(fits, b, 0)) << 1)
        size = (digits.get() | (rest.get() != 0).to(U64)).to(F64)  # a rest breaks a tie
        size *= power_of_two(b_shift - a_shift - (_QUOTIENT_BITS - 1))
        return self.select((x ^ y) < 0, -size, size)

    def rarely(self, condition: Val, a: Callable[[], Val], b: Val) -> Val:
        """`a()`, which is known to equal `b` where `condition` is false.

        It is made in a branch, which keeps it out of a recurrence.
        """
        result = self.code.variable(b)
        with self.code.when(condition.any_lane(), rare=True):
            result.set(a())
        return result.get()
