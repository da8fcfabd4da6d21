"""Plain draws, by NumPy's C routines."""

import functools
from types import MethodType

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import BIT, I8, I32, I64, PTR
from anfir.backends.native import runtime
from anfir.backends.native.arrays import Array, Held, forms
from anfir.backends.native.boxing import call_numpy
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime import draws
from anfir.backends.native.runtime.memory import OBJECT_WORD, Context
from anfir.ir import CNode, Node
from anfir.ir.types import is_tiny
from anfir.ops.draws import PlainDraw

_MOST_WITH_GIL = 4096  # more draws than this are left to NumPy, which lets other threads run


@functools.cache
def _has_routine(family: str, name: str) -> bool:
    routine = draws.ROUTINES[family].get(name)
    if not routine or not draws.words_of(family):
        return False
    if routine.symbol and not draws.exported(routine.symbol):
        return False
    address = runtime.address(draws.symbol_of(family, name))
    return address is not None and draws.agrees_with_numpy(family, name, address)


def _is_native(node: CNode) -> bool:
    draw = PlainDraw.of(node)
    return draw is not None and _has_routine(draw.family, draw.name)


def _generator(f: Function, draw: PlainDraw) -> Val:
    if isinstance(draw.holder, Node):
        return f.scalar(draw.holder).load(PTR, OBJECT_WORD)
    # The cache knows the method, as a constant of the graph. It would store a copy of its owner.
    getter = "PyMethod_Self" if isinstance(draw.holder, MethodType) else "PyCFunction_GetSelf"
    return f.code.call(PTR, getter, f.code.python_object(draw.holder))


def _take_gil(f: Function, node: CNode) -> None:
    """The clock starts again. Otherwise the next poll would let go of the GIL at once."""
    code, context = f.code, f.context
    is_without = (context.load(I64, Context.THREAD_STATE) | context.load(I64, Context.JOB)) != 0
    with code.when(is_without, rare=True):
        f.fail_if(~code.call(BIT, "anfir_enter_python", context), node)
        f.fail_if(code.call(I32, "PyErr_CheckSignals") != 0, node)
        context.store(code.call(I64, "anfir_now"), Context.CLOCK)


@native(ops.python, when=_is_native)
def _draw(f: Function, node: CNode, *_: Node) -> Held:
    code, type_, draw = f.code, node.numeric, PlainDraw.of(node)
    assert draw is not None
    sizes = f.scalars(draw.sizes)
    count = functools.reduce(Val.__mul__, sizes, code.const(1))
    given = [x.to(I64) if x.kind == "b" else x for x in f.scalars([*draw.parameters.values()])]

    def drew(out: Val) -> Val:
        _take_gil(f, node)
        routine = draws.symbol_of(draw.family, draw.name)
        return code.call(I8, routine, _generator(f, draw), count, out, code.packed(given)) != 0

    def in_python() -> Held | None:
        return call_numpy(f, node)

    if not sizes or is_tiny(type_):
        out = f.on_stack(type_).data if sizes else code.words(1)
        return f.either(type_, ~drew(out), in_python, lambda: out.load(forms(type_)[0]), rare=True)

    def in_c() -> Array:
        def instead() -> Held | None:
            code.do("anfir_release", array.block)
            return in_python()

        array = f.allocate(node, type_.dtype, sizes)
        return f.array_or(~drew(array.data), instead, array)  # type: ignore[arg-type]

    return f.either(type_, count > _MOST_WITH_GIL, in_python, in_c)
