"""Writes LLVM text: values, modules, functions and structured control flow."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from anfir.backends.llvm.forms import (
    BIT,
    I8,
    I32,
    I64,
    PTR,
    WORD,
    Form,
    listed,
    literal,
)

_METADATA = '!0 = !{!"branch_weights", i32 1, i32 2000}'
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'
Operand: TypeAlias = "Val | float"
_FOLDED = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_FOLDED |= {"sdiv": operator.floordiv, "srem": operator.mod, "and": operator.and_}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "sdiv": 1}
_MAY_TRAP = "sdiv", "udiv", "srem", "urem"


class Val:
    """A value with Python's operators. Arithmetic on constant indices is done at once."""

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
        if opcode in _MAY_TRAP:
            other = other.padded_with(1)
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
        if (pair := self._constants(factor)) and abs(product := math.prod(pair)) < 2**63:
            return self.like(product)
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

    def shuffle(self, positions: Sequence[int], lanes: int, second: Val | None = None) -> Val:
        """A vector that starts with these lanes. Those of `second` follow this one's padding."""
        form, other = I32.times(lanes), f"{self.form} poison" if second is None else second
        mask = f"{form} {listed(positions, form)}"
        return self.code.op(self.form.times(lanes), f"shufflevector {self}, {other}, {mask}")

    def lane(self, position: int) -> Val:
        return self.code.op(self.form.times(1), f"extractelement {self}, i64 {position}")

    def with_lane(self, position: int, value: Val) -> Val:
        return self.code.op(self.form, f"insertelement {self}, {value}, i64 {position}")

    def padded_with(self, value: float) -> Val:
        """The whole vector, for an operation that would not keep poison in its own lane."""
        lanes, width = self.form.lanes, self.form.width
        if lanes == width:
            return self
        return self.shuffle(
            [*range(lanes), *range(width + lanes, 2 * width)], width, self.like(value)
        )

    def any_lane(self) -> Val:
        if self.form.lanes == 1:
            return self
        whole = self.padded_with(False)
        return self.code.call(BIT, f"llvm.vector.reduce.or.{whole.form.suffix}", whole)

    def whole(self) -> Val:
        """With the padding as lanes, for a stack slot that has room for it."""
        return Val(self.code, self.form.times(self.form.width), self.text)

    def load(self, form: Form = I64, word: Operand = 0) -> Val:
        """From this pointer, plus so many 8-byte words."""
        stored, start, half = form.in_memory, self + word * WORD, form.width // 2
        size, rest = stored.bits // 8, form.lanes - half
        if form.lanes == form.width:
            value = self.code.op(stored, f"load {stored}, {start}, align {size}")
        else:
            low, high = (
                start.load(stored.times(half)),
                (start + half * size).load(stored.times(rest)),
            )
            if rest == 1:
                value = low.shuffle(range(half), form.lanes).with_lane(half, high)
            else:
                value = low.shuffle(range(form.lanes), form.lanes, high.shuffle(range(rest), half))
        return value.to(form) if form.kind == "b" else value

    def store(self, value: Operand, word: Operand = 0) -> None:
        stored = (
            value.to(value.form.in_memory) if isinstance(value, Val) else self.code.const(value)
        )
        start, size, lanes = self + word * WORD, stored.bits // 8, stored.form.lanes
        if lanes == stored.form.width:
            self.code.emit(f"store {stored}, {start}, align {size}")
            return
        half = stored.form.width // 2
        start.store(stored.shuffle(range(half), half))
        rest = range(half, lanes)
        (start + half * size).store(
            stored.lane(half) if len(rest) == 1 else stored.shuffle(rest, len(rest))
        )


class Module:
    def __init__(self, name: str) -> None:
        self.name = name
        self.functions: list[Code] = []
        self.declarations: dict[str, str] = {}
        self.imports: dict[str, int] = {}  # addresses that the linker supplies
        self.objects: dict[int, tuple[str, object]] = {}  # kept alive as long as the code

    def function(
        self, name: str, result: Form | None, parameters: Sequence[Form], private: bool = False
    ) -> Code:
        self.functions.append(Code(self, name, result, parameters, private))
        return self.functions[-1]

    def external(self, name: str, address: int) -> str:
        self.imports[name] = address
        self.declarations[name] = f"@{name} = external global i8"
        return f"@{name}"

    def python_object(self, value: object) -> str:
        name, _ = self.objects.setdefault(
            id(value), (f"{self.name}.object{len(self.objects)}", value)
        )
        return self.external(name, id(value))

    def data(self, name: str, definition: str) -> str:
        self.declarations[name] = f"@{name} = {definition}"
        return f"@{name}"

    def text(self) -> str:
        defined = {function.name for function in self.functions}
        declared = (text for name, text in self.declarations.items() if name not in defined)
        bodies = (function.text() for function in self.functions)
        return "\n".join([*declared, *bodies, _ATTRIBUTES, _METADATA])


class Variable:
    """A stack slot, which LLVM turns into registers."""

    def __init__(self, code: Code, form: Form) -> None:
        self.form, self._slot = form, code.stack(str(form))

    def get(self) -> Val:
        return self._slot.code.op(self.form, f"load {self.form}, {self._slot}")

    def set(self, value: Operand) -> None:
        code = self._slot.code
        stored = value if isinstance(value, Val) else code.const(value, self.form)
        code.emit(f"store {stored}, {self._slot}")


class Code:
    """The body of one function."""

    def __init__(
        self,
        module: Module,
        name: str,
        result: Form | None,
        parameters: Sequence[Form],
        private: bool,
    ) -> None:
        self.module, self.name, self.result, self._private = module, name, result, private
        self.parameters = [Val(self, form, f"%p{k}") for k, form in enumerate(parameters)]
        self.splats: set[str] = set()  # the vectors that repeat one number, known only to a run
        self._slots: list[str] = []
        self._scratches: dict[tuple[str, int], Val] = {}
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def body(self) -> str:
        return "\n".join([*self._slots, *self._lines])

    def text(self) -> str:
        linkage = "internal " if self._private else ""
        head = f"define {linkage}{self.result or 'void'} @{self.name}"
        end = "unreachable" if self.result else "ret void"
        parameters = ", ".join(map(str, self.parameters))
        return f"{head}({parameters}) #0 {{\n{self.body()}\n{end}\n}}"

    def emit(self, text: str) -> None:
        self._lines.append(text)

    def op(self, form: Form, text: str) -> Val:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return Val(self, form, name)

    def const(self, value: float, form: Form = I64) -> Val:
        return Val(self, form, literal(value, form), value)

    def pointer(self, symbol: str) -> Val:
        return Val(self, PTR, symbol)

    def python_object(self, value: object) -> Val:
        return self.pointer(self.module.python_object(value))

    def stack(self, type_text: str) -> Val:
        name = f"%s{next(self._numbers)}"
        self._slots.append(f"{name} = alloca {type_text}")
        return Val(self, PTR, name)

    def named_stack(self, name: str, type_text: str) -> None:
        """For a slot that was used before its size was known."""
        self._slots.insert(0, f"{name} = alloca {type_text}")

    def scratch(self, type_text: str, number: int) -> Val:
        """A stack slot that all who give this number share, so each must finish with it."""
        if (key := (type_text, number)) not in self._scratches:
            self._scratches[key] = self.stack(type_text)
        return self._scratches[key]

    def stack_pointer(self) -> Val:
        return self.call(PTR, "llvm.stacksave.p0")

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        """For what must be at hand everywhere. It may not branch."""
        lines, self._lines = self._lines, self._slots
        yield
        self._lines = lines

    def clear(self, start: Val, length: Val) -> None:
        self.do("llvm.memset.p0.i64", start, self.const(0, I8), length, self.const(0, BIT))

    def words(self, count: int) -> Val:
        return self.stack(f"[{max(count, 1)} x i64]")

    def packed(self, values: Sequence[Operand]) -> Val:
        """A stack array that holds these values in turn, each from the start of a word."""
        widths = [value.form.words if isinstance(value, Val) else 1 for value in values]
        array = self.words(sum(widths))
        for word, value in zip(itertools.accumulate(widths, initial=0), values, strict=False):
            array.store(value, word)
        return array

    def variable(self, initial: Val) -> Variable:
        variable = Variable(self, initial.form)
        variable.set(initial)
        return variable

    def _call(self, result: Form | None, callee: str | Val, arguments: Sequence[Operand]) -> str:
        given = [x if isinstance(x, Val) else self.const(x) for x in arguments]
        target = callee.text if isinstance(callee, Val) else f"@{callee}"
        if isinstance(callee, str) and callee not in self.module.declarations:
            forms = ", ".join(str(argument.form) for argument in given)
            self.module.declarations[callee] = f"declare {result or 'void'} {target}({forms})"
        return f"call {result or 'void'} {target}({', '.join(map(str, given))})"

    def call(self, result: Form, callee: str | Val, *arguments: Operand) -> Val:
        """A plain int is passed as an i64."""
        return self.op(result, self._call(result, callee, arguments))

    def do(self, callee: str | Val, *arguments: Operand) -> None:
        self.emit(self._call(None, callee, arguments))

    def select(self, condition: Val, a: Operand, b: Operand) -> Val:
        model = a if isinstance(a, Val) else b if isinstance(b, Val) else self.const(0)
        if condition.constant is not None:
            return model.like(a if condition.constant else b)
        return self.op(model.form, f"select {condition}, {model.like(a)}, {model.like(b)}")

    def minimum(self, a: Val, b: Operand) -> Val:
        return self.select(a < b, a, b)

    def maximum(self, a: Val, b: Operand) -> Val:
        return self.select(a > b, a, b)

    def units(self, value: Val, unit: Operand) -> Val:
        """How many units hold it."""
        return (value + unit - 1) / unit

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        """Start a block, which the code so far runs into."""
        self._lines += [f"br label %{label}", f"{label}:"]

    def _end_with(self, terminator: str) -> None:
        self._lines += [terminator, f"{self.label()}:"]

    def jump(self, label: str) -> None:
        self._end_with(f"br label %{label}")

    def jump_if(self, condition: Val, label: str, rare: bool = False) -> None:
        otherwise = self.label()
        weights = ", !prof !0" if rare else ""
        self._lines += [
            f"br {condition}, label %{label}, label %{otherwise}{weights}",
            f"{otherwise}:",
        ]

    def return_(self, value: Operand | None = None) -> None:
        if value is not None and self.result and not isinstance(value, Val):
            value = self.const(value, self.result)
        self._end_with(f"ret {'void' if value is None else value}")

    @contextlib.contextmanager
    def when(self, condition: Val, rare: bool = False) -> Iterator[str]:
        """Yields the label after the block."""
        inside, after = self.label(), self.label()
        weights = ", !prof !0" if rare else ""
        self._lines += [f"br {condition}, label %{inside}, label %{after}{weights}", f"{inside}:"]
        yield after
        self.begin(after)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """Yields the label that leaves the loop."""
        top, after = self.label(), self.label()
        self.begin(top)
        yield after
        self._lines += [f"br label %{top}", f"{after}:"]

    @contextlib.contextmanager
    def count(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Val]:
        first, end = self.const(0).like(start), self.const(0).like(stop)
        if first.constant is not None and end.constant == first.constant + step:
            yield first
            return
        counter = self.variable(first)
        with self.forever() as done:
            i = counter.get()
            self.jump_if(i >= stop, done)
            yield i
            counter.set(i + step)
