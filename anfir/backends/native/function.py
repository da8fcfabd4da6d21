"""The state of translating one function of the IR: its values, its failures, its memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from anfir import ops
from anfir.backends.llvm.code import Code, Module, Val, Variable
from anfir.backends.llvm.elements import Elements
from anfir.backends.llvm.forms import BIT, I64, PTR, Form, form_of
from anfir.backends.llvm.vectors import joined
from anfir.backends.native.arrays import (
    Array,
    Held,
    dense_strides,
    flatten,
    forms,
    gathered,
    laid_out,
    retained,
    shape_of,
    unflatten,
)
from anfir.backends.native.runtime.memory import HEADER, Context, nothing
from anfir.backends.native.storage import Storage
from anfir.ir import CNode, FuncGraph, Node
from anfir.ir.types import DType, Numeric, Ref, Type, is_complex, is_tiny, part_dtype

# How often a loop looks for Ctrl-C: one of scalars alone, and any other.
_QUICK_TRIPS, _SLOW_TRIPS = 1 << 16, 256
_FIRST_LOOK = 4096  # early, since a loop around a quick one counts all of it as one trip


class Placement:
    """Where work runs. This one keeps it all on the host; a GPU's may move some. See Note [GPU].

    `on_host` writes the code that does the work here.
    """

    def begin(self, f: Function, at: CNode, inputs: Sequence[Array]) -> None:
        """At the start of the program."""

    def statement(self, f: Function, node: CNode, on_host: Callable[[], object]) -> object:
        return on_host()

    def copy(self, f: Function, target: Array, source: Array, on_host: Callable[[], None]) -> None:
        on_host()

    def fill(self, f: Function, target: Array, zero: float, on_host: Callable[[], None]) -> None:
        on_host()

    def before_reading(self, f: Function, at: CNode, array: Array) -> None:
        """For a read that is no statement's own."""

    def are_on_host(self, f: Function, arrays: Sequence[Array]) -> Val:
        """Whether other threads may read and write them."""
        return f.code.const(True, BIT)


@attrs.define
class Unit:
    """What the functions of one program share."""

    module: Module
    free: dict[FuncGraph, list[Node]]
    names: dict[FuncGraph, str]
    storage: Storage
    placement: Placement
    hears_signals: bool = False  # see Note [Signals]
    tape_limit: int = 0  # in bytes, if there is one. See Note [Budget]
    sites: list[CNode] = attrs.Factory(list)  # the nodes at which it can fail
    helpers: dict[str, str] = attrs.Factory(dict)  # the name of each shared function, by its text
    weights: dict[FuncGraph, int] = attrs.Factory(dict)  # see `pieces`

    def shared(self, code: Code) -> str:
        """The symbol of a finished helper, or of an equal one that came before it."""
        name = self.helpers.setdefault(code.body(), code.name)
        if name != code.name:
            self.module.functions.remove(code)
        return f"@{name}"

    def helper(self, kind: str, parameters: Sequence[Form]) -> Code:
        name = f"{kind}{len(self.module.functions)}"
        return self.module.function(name, None, parameters, private=True)


class Function:
    """`ok = function(context, depth, results, *arguments)`. It returns counts on its results."""

    def __init__(self, unit: Unit, code: Code) -> None:
        self.unit, self.code, self.elements = unit, code, Elements(code)
        self.context, self.depth = code.parameters[:2]
        self.values: dict[Node, Any] = {}
        self.shared_work: dict[tuple[object, Node], Any] = {}  # by graph, and what it is about
        self.frame: Any = None  # once it has been cut into pieces
        self.pieces: list[Function] = []
        self._site, self._failure = Variable(code, I64), code.label()

    def held(self, node: Node) -> Held:
        if node.func_graph is None and is_complex(node.type):
            form = form_of(part_dtype(node.numeric.dtype))
            return joined([self.code.const(x, form) for x in (node.value.real, node.value.imag)])
        if node.func_graph is None:
            return self.code.const(node.value, form_of(node.numeric.dtype))
        return self.own(self.values[node])

    def item(self, call: Node, position: int) -> Held:
        return self.own(self.values[call][position])

    def own(self, held: Held) -> Held:
        """A value that may have been made in another piece of this function."""
        if self.frame is None:
            return held
        if isinstance(held, Array):
            block, data, *rest = (self.frame.passed(x, self.code) for x in flatten(held))
            ndim = len(held.sizes)
            return Array(held.dtype, block, data, tuple(rest[:ndim]), tuple(rest[ndim:]))
        return self.frame.passed(held, self.code)  # type: ignore[no-any-return]

    def scalar(self, node: Node) -> Val:
        value = self.held(node)
        assert isinstance(value, Val)
        return value

    def scalars(self, nodes: Sequence[Node]) -> tuple[Val, ...]:
        return tuple(map(self.scalar, nodes))

    def is_dense(self, array: Node) -> bool:
        """In C order."""
        return self.unit.storage.is_dense(array)

    def bind(self, node: Node, held: Any) -> None:
        """Extents and strides that are known become constants."""
        if isinstance(held, Array):
            pairs = zip(node.numeric.shape, held.sizes, strict=True)
            sizes = (self.code.const(n) if isinstance(n, int) else size for n, size in pairs)
            held = held._replace(sizes=tuple(sizes))
            if self.is_dense(node):
                held = laid_out(held, range(len(held.sizes)), node.is_apply(ops.regroup))
        self.values[node] = held

    def array(self, node: Node) -> Array:
        """A tiny value goes to the stack, so the array must not be kept."""
        value = self.held(node)
        if isinstance(value, Array):
            return value
        array = self.on_stack(node.type)
        array.data.store(value.whole())
        return array

    def lasting_stack(self, type_text: str, length: int) -> Val:
        """A slot that lasts until the function of the IR returns."""
        return self.code.stack(type_text)

    def on_stack(self, type_: Type, lasts: bool = False) -> Array:
        assert isinstance(type_, Numeric)
        code, shape = self.code, shape_of(type_)
        element = form_of(type_.dtype).in_memory
        form = element.times(element.lanes * math.prod(shape))
        length = form.width * form.bits // 8
        # LLVM 22's SROA uses values before they are made, if a slot gets only disjoint vectors.
        with code.at_entry():
            data = self.lasting_stack(str(form), length) if lasts else code.stack(str(form))
            code.clear(data, code.const(length))
        sizes = tuple(map(code.const, shape))
        return laid_out(Array(type_.dtype, nothing(code), data, sizes, ()), range(len(shape)))

    def on_heap(self, node: CNode, value: Val, type_: Type) -> Array:
        """Of a number or a tiny value. The caller has a count on it."""
        assert isinstance(type_, Numeric)
        array = self.allocate(node, type_.dtype, [*map(self.code.const, shape_of(type_))])
        array.data.store(value)
        return array

    def vector(self, node: Node, shape: Sequence[int]) -> Val:
        """The elements of an array that has this shape, whatever its type says."""
        value = self.held(node)
        return gathered(value, shape) if isinstance(value, Array) else value

    def converted(self, at: CNode, held: Held, source: Type, target: Type) -> Held:
        """Types that agree may differ in being tiny. The count on `held` passes to the result."""
        if is_tiny(source) == is_tiny(target):
            return held
        if not isinstance(held, Array):
            return self.on_heap(at, held, source)
        self.unit.placement.before_reading(self, at, held)
        vector = gathered(held, shape_of(target))
        self.code.do("anfir_release", held.block)
        return vector

    def passed(self, at: CNode, node: Node, target: Type) -> Held:
        """With a count of its own."""
        return self.converted(at, retained(self.held(node)), node.type, target)

    def arguments(self, call: CNode, callee: FuncGraph) -> tuple[list[Held], list[Array]]:
        """As the callee takes them, and those among them that were made for this call."""
        given, made = [], []
        for operand, parameter in zip(call.operands, callee.arguments, strict=True):
            is_same = is_tiny(operand.type) == is_tiny(parameter.type)
            held = self.held(operand) if is_same else self.passed(call, operand, parameter.type)
            given.append(held)
            made += [held] if isinstance(held, Array) and not is_same else []
        return given, made

    def array_or(self, test: Val, rarely: Callable[[], Array], usually: Array) -> Array:
        type_ = Ref(usually.dtype, (None,) * len(usually.sizes))
        chosen = self.either(type_, test, rarely, lambda: usually, rare=True)
        assert isinstance(chosen, Array)
        return chosen

    def either(self, type_: Type, test: Val, *sides: Callable[[], Any], rare: bool = False) -> Held:
        code = self.code
        if test.constant is not None:
            return sides[not test.constant]()  # type: ignore[no-any-return]
        variables, done = [Variable(code, form) for form in forms(type_)], code.label()

        def take(side: Callable[[], Held]) -> None:
            for variable, part in zip(variables, flatten(side()), strict=True):
                variable.set(part)

        with code.when(test, rare):
            take(sides[0])
            code.jump(done)
        take(sides[1])
        code.begin(done)
        return unflatten(type_, (variable.get() for variable in variables))

    def fail(self, node: CNode) -> None:
        """Leave the function. Unless Python's exception is set, `node` tells what went wrong."""
        self._site.set(len(self.unit.sites))
        self.unit.sites.append(node)
        self.code.jump(self._failure)

    def fail_if(self, condition: Val, node: CNode) -> None:
        if condition.constant == 0:
            return
        with self.code.when(condition, rare=True):
            self.fail(node)

    def _check_signals(self, node: CNode) -> None:
        self.fail_if(~self.code.call(BIT, "anfir_poll", self.context), node)

    def poll(self, node: CNode) -> None:
        left = self.context.load(I64, Context.POLL) - 1
        self.context.store(left, Context.POLL)
        with self.code.when((left & (_SLOW_TRIPS - 1)) == 0, rare=True):
            self._check_signals(node)

    def look_for_signals(self, loop: CNode, counter: Val, step: int, is_slow: bool) -> None:
        """At the end of a trip."""
        if is_slow:
            self.poll(loop)
            return
        with self.code.when(((counter + step) & (_QUICK_TRIPS - 1)) == _FIRST_LOOK, rare=True):
            self._check_signals(loop)

    def finish(self) -> None:
        for piece in self.pieces:
            piece.finish()
        self.code.return_(True)
        self.code.begin(self._failure)
        self.code.do("anfir_note_site", self.context, self._site.get())
        self.code.return_(False)

    def allocate_block(self, node: CNode, length: Val | int) -> Val:
        block = self.code.call(PTR, "anfir_allocate", self.context, length)
        self.fail_if(block == 0, node)
        return block

    def allocate(self, node: CNode, dtype: DType, sizes: Sequence[Val]) -> Array:
        strides, length = dense_strides(self.code, dtype, sizes)
        block = self.allocate_block(node, length)
        return Array(dtype, block, block + HEADER, tuple(sizes), strides)

    def dense_copy(self, node: CNode, source: Array) -> Array:
        return self.copy_into(self.allocate(node, source.dtype, source.sizes), source)

    def copy_into(self, target: Array, source: Array) -> Array:
        def on_host() -> None:
            (ndim, sizes, strides), size = source.layout(), source.dtype.itemsize
            to = target.data, self.code.packed(target.strides)
            self.code.do("anfir_copy", ndim, sizes, size, *to, source.data, strides)

        self.unit.placement.copy(self, target, source, on_host)
        return target
