"""Writes LLVM text: modules, functions and structured control flow."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from anfir.backends.native.values import BIT, I8, I64, PTR, Form, Operand, Val, literal

_METADATA = '!0 = !{!"branch_weights", i32 1, i32 2000}'
_ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'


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
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def body(self) -> str:
        return "\n".join([*self._slots, *self._lines])

    def text(self) -> str:
        linkage = "internal " if self._private else ""
        head = f"define {linkage}{self.result or 'void'} @{self.name}"
        end = "unreachable" if self.result else "ret void"
        return f"{head}({', '.join(map(str, self.parameters))}) #0 {{\n{self.body()}\n{end}\n}}"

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
        """A stack array that holds these values, one in each word."""
        array = self.words(len(values))
        for word, value in enumerate(values):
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
