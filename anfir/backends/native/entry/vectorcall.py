"""The vectorcall entry of one program: guards, unboxing, the call, and boxing."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, WORD, form_of
from anfir.backends.native import arrays
from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.boxer import Boxer, is_plain
from anfir.backends.native.boxing import unbox_array
from anfir.backends.native.entry.callable import COUNT_MASK, VECTORCALL
from anfir.backends.native.entry.guards import Guards
from anfir.backends.native.entry.stack import stack_limit
from anfir.backends.native.host import SCALAR_VALUE
from anfir.backends.native.operations.views import reach
from anfir.backends.native.runtime.gil import set_aside
from anfir.backends.native.runtime.memory import (
    IMMORTAL,
    OBJECT_WORD,
    Block,
    Context,
    is_stack_full,
    start_context,
    uncounted_block,
)
from anfir.backends.native.runtime.ndarrays import NDArray
from anfir.backends.native.runtime.strides import meet
from anfir.calling.guards import HasElements, HasType
from anfir.calling.interface import Interface, Outline
from anfir.calling.mapped_files import require_one_mapping_each
from anfir.ir.types import OBJECT, Numeric, Ref, Type
from anfir.ops import layouts
from anfir.ops.boxing import assemble
from anfir.ops.layouts import Layout

ENTRY, MAIN = "anfir_entry", "anfir_main"
_UNCHECKED_ROOM = 8 << 10  # bytes of stack that any C function might take
_NO_STACK = "too little of this thread's stack is left for the compiled function"
# Takes the error, if any, the context and the called object. If it returns, the call starts again.
Report = Callable[[BaseException | None, bytes, Any], None]


def entry_module(interface: Interface, otherwise: int, report: Report, room: int) -> Module:
    """`otherwise` takes the calls that this entry turns down. `room` is for the stack frames."""
    module = Module("entry")
    code = module.function(ENTRY, PTR, VECTORCALL)
    miss = code.label()
    guards = Guards(code, code.parameters[1], miss)
    inputs, borrowed = _accept(guards, interface)
    # Python code lets other threads change containers, so it runs only after all has been fetched.
    in_python = [(x, guards.fetch(x.source)) for x in interface.guards if type(x) is HasElements]
    borrowed += [found for _, found in in_python]
    for pointer in borrowed:  # Python code that runs meanwhile may drop the last other reference
        code.do("Py_IncRef", pointer)

    def give_back() -> None:
        for pointer in borrowed:
            code.do("Py_DecRef", pointer)

    for guard, found in in_python:
        answer = code.call(PTR, "PyObject_CallOneArg", code.python_object(guard.holds), found)
        code.do("Py_DecRef", answer)
        with code.when(answer != code.python_object(True), rare=True):
            give_back()
            code.jump_if(answer != 0, miss)
            code.return_(0)
    if interface.outline.written and len(interface.outline.arrays) > 1:
        with code.when(_has_two_mappings(code, inputs, interface), rare=True):
            give_back()
            code.return_(0)
    context = code.words(Context.SIZE)
    if interface.outline.has_calls or room > _UNCHECKED_ROOM:
        _set_limits(context, room)
        with code.when(is_stack_full(context), rare=True):
            give_back()
            code.do("PyErr_SetObject", *map(code.python_object, (RecursionError, _NO_STACK)))
            code.return_(0)
    result, starts_again = _run(context, interface, inputs, report)
    give_back()
    code.jump_if(starts_again, miss, rare=True)
    code.return_(result)
    code.begin(miss)
    code.return_(
        code.call(PTR, code.pointer(module.external("otherwise", otherwise)), *code.parameters)
    )
    return module


def _accept(guards: Guards, interface: Interface) -> tuple[list[Held], list[Val]]:
    code = guards.code
    _, _, count, keywords = code.parameters
    guards.require((count & COUNT_MASK) == interface.count - len(interface.keywords))
    if interface.keywords:
        guards.equals(keywords, interface.keywords)
    else:
        with code.when(keywords != 0):
            guards.equals(keywords, ())
    for guard in interface.guards:
        if type(guard) is not HasElements:
            guards.check(guard)
    types = {guard.source: guard.type for guard in interface.guards if isinstance(guard, HasType)}
    inputs: list[Held] = []
    borrowed = []
    named: dict[object, Val] = {}
    for type_, source in zip(interface.outline.parameters, interface.inputs, strict=True):
        found = guards.fetch(source)
        if type_ == OBJECT:
            inputs.append(block := code.words(OBJECT_WORD + 1))
            block.store(IMMORTAL, Block.COUNT)
            block.store(found, OBJECT_WORD)
            borrowed.append(found)
            continue
        assert isinstance(type_, Numeric)
        if not isinstance(type_, Ref):
            inputs.append(_unbox_number(found, types[source], type_.dtype))
            continue
        block = uncounted_block(code)
        block.store(found, Block.NDARRAY)
        inputs.append(array := unbox_array(type_, found, block))
        borrowed.append(found)
        for wanted, size in zip(type_.shape, array.sizes, strict=True):
            if wanted is not None:
                guards.require(
                    size == (wanted if isinstance(wanted, int) else named.setdefault(wanted, size))
                )
    if interface.outline.separate:
        _require_separate(guards, inputs, interface.outline)
    return inputs, borrowed


def _unbox_number(found: Val, kind: type, dtype: Any) -> Val:
    code = found.code
    if kind is bool:
        return found == code.python_object(True)
    if kind is int:
        return code.call(I64, "PyLong_AsLongLong", found)
    return found.load(form_of(dtype), SCALAR_VALUE)


def _arrays(inputs: Sequence[Held], outline: Outline) -> list[Array]:
    return [array for k in outline.arrays if isinstance(array := inputs[k], Array)]


def _has_two_mappings(code: Code, inputs: Sequence[Held], interface: Interface) -> Val:
    """If so, an exception is set. Python is asked only if memory that is written is not NumPy's."""
    outline = interface.outline
    objects = [array.block.load(PTR, Block.NDARRAY) for array in _arrays(inputs, outline)]
    count, has_failed = len(outline.written), code.variable(code.const(0, BIT))
    is_foreign, written = code.variable(code.const(0, BIT)), code.packed(objects[:count])
    with code.count(0, count) as k:
        owner = code.variable(written.load(PTR, k))
        with code.forever() as done:
            owner.set(owner.get().load(PTR, NDArray.BASE))
            code.jump_if(owner.get() == 0, done)
            with code.when(owner.get().load(PTR, NDArray.TYPE) != code.python_object(np.ndarray)):
                is_foreign.set(True)
                code.jump(done)
    with code.when(is_foreign.get(), rare=True):
        check = code.python_object(
            functools.partial(require_one_mapping_each, interface.path, count)
        )
        answer = code.call(
            PTR,
            "PyObject_Vectorcall",
            check,
            code.packed(objects),
            len(objects),
            code.const(0, PTR),
        )
        code.do("Py_DecRef", answer)
        has_failed.set(answer == 0)
    return has_failed.get()


def _require_separate(guards: Guards, inputs: Sequence[Held], outline: Outline) -> None:
    code, given = guards.code, _arrays(inputs, outline)
    ranges = code.words(2 * len(given))
    for k, array in enumerate(given):
        reach(array, ranges + 2 * WORD * k)
    with code.count(0, len(outline.written)) as first, code.count(first + 1, len(given)) as second:
        guards.require(~meet(ranges + first * (2 * WORD), ranges + second * (2 * WORD)))


def _set_limits(context: Val, room: int) -> None:
    code = context.code
    context.store(code.call(I32, "Py_GetRecursionLimit").to(I64), Context.MAX_DEPTH)
    context.store(stack_limit(code) + room, Context.STACK_LIMIT)
    context.store(room, Context.FRAME_ROOM)


def _run(context: Val, interface: Interface, inputs: list[Held], report: Report) -> tuple[Val, Val]:
    code, types = context.code, list(interface.outline.results)
    results = code.words(arrays.word_count(types))
    kept = list(interface.outline.published)
    published = code.words(arrays.word_count(kept))
    context.store(published, Context.PUBLISHED)
    start_context(context)
    given = code.packed([part for held in inputs for part in arrays.flatten(held)])
    ok = code.call(BIT, MAIN, context, 0, results, given)
    with code.when(context.load(PTR, Context.THREAD_STATE) != 0):
        code.call(BIT, "anfir_enter_python", context)
    result, answer = (code.variable(code.const(0, PTR)) for _ in range(2))
    changes = interface.changes if kept else None
    with code.when(ok):
        layout = layouts.Then(changes, interface.result) if changes else interface.result
        values = [*arrays.load_all(kept, published), *arrays.load_all(types, results)]
        result.set(_box_result(Boxer(code), layout, [*kept, *types], values))
    with code.when(~ok, rare=True):
        pending = set_aside(code)
        with code.when(context.load(PTR, Context.PUBLISHED) == 0):
            if changes:
                values = arrays.load_all(kept, published)
                code.do("Py_DecRef", _box_result(Boxer(code), changes, kept, values))
                code.do("PyErr_Clear")  # the first exception is the one to tell
        answer.set(_reported(code, context, pending, report))
    code.do("anfir_sweep", context)
    return result.get(), answer.get() != 0


def _box_result(boxer: Boxer, layout: Layout, types: list[Type], values: list[Held]) -> Val:
    boxer.prepare(types)
    if is_plain(layout):
        result = boxer.plain(layout, zip(types, values, strict=True))
    else:
        result = boxer.call(functools.partial(assemble, layout), boxer.leaves(types, values))
    boxer.finish()
    return result


def _reported(code: Code, context: Val, pending: Val, report: Report) -> Val:
    boxer, error = Boxer(code), pending.load(PTR, 1)
    error = code.select(error == 0, code.python_object(None), error)
    state = lambda: code.call(PTR, "PyBytes_FromStringAndSize", context, WORD * Context.SIZE)  # noqa: E731
    called = functools.partial(boxer.shared, code.parameters[0])
    code.do("Py_DecRef", answer := boxer.call(report, [lambda: boxer.shared(error), state, called]))
    for word in range(3):
        code.do("Py_DecRef", pending.load(PTR, word))
    return answer
