"""Between machine values and Python objects."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from anfir import ops
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import BIT, F64, I32, I64, PTR, WORD, form_of
from anfir.backends.native.arrays import Array, Held, forms, load_all, word_count
from anfir.backends.native.function import Function
from anfir.backends.native.runtime import special
from anfir.backends.native.runtime.gil import take_error
from anfir.backends.native.runtime.memory import HEADER, OBJECT_WORD, Block, List, drop_object
from anfir.backends.native.runtime.ndarrays import NDArray, api
from anfir.calling.replay.sites import site_in
from anfir.ir import CNode
from anfir.ir.types import FLOAT, OBJECT, STATIC, Numeric, Rows, Scalar, Type, is_tiny
from anfir.ops import layouts
from anfir.ops.boxing import failed_attempt
from anfir.ops.packed_rows import MIN_PACKED, PackedRows


def is_plain(layout: layouts.Layout) -> bool:
    """Whether native code can build the object by itself."""
    is_slice = isinstance(layout, layouts.Call) and layout.function in (slice, range)
    if is_slice or isinstance(layout, layouts.Tuple | layouts.List):
        return all(map(is_plain, layout.items))  # type: ignore[attr-defined]
    return isinstance(layout, layouts.Constant | layouts.PythonNumber | layouts.Leaf | layouts.View)


class Boxer:
    """Each method gives a new reference, or null with an exception set."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._lists: Val | None = None  # from address to list, so that one list stays one

    def prepare(self, types: Sequence[Type]) -> None:
        if any(isinstance(type_, Rows) for type_ in types):
            self._lists = self.code.call(PTR, "PyDict_New")

    def finish(self) -> None:
        if self._lists is not None:
            self.code.do("Py_DecRef", self._lists)

    def constant(self, value: object) -> Val:
        return self.shared(self.code.python_object(value))

    def python_number(self, value: Val) -> Val:
        if value.form.lanes == 2:
            return self.code.call(PTR, "PyComplex_FromDoubles", value.lane(0), value.lane(1))
        if value.kind == "f":
            return self.code.call(PTR, "PyFloat_FromDouble", value)
        name = "PyBool_FromLong" if value.kind == "b" else "PyLong_FromLongLong"
        return self.code.call(PTR, name, value.to(I64))

    def leaf(self, type_: Type, held: Held) -> Val:
        """As the NumPy back end would hold it."""
        code = self.code
        if isinstance(held, Array):
            return self._array(held)
        if isinstance(type_, Rows):
            return self._rows(type_, held)
        if not isinstance(type_, Scalar):
            found = held.load(PTR, OBJECT_WORD)  # null in a filler
            return self.shared(code.select(found == 0, code.python_object(None), found))
        operands = code.packed([held]), code.python_object(type_.dtype), code.const(0, PTR)
        return code.call(PTR, api(code, "PyArray_Scalar"), *operands)

    def _array(self, array: Array) -> Val:
        dtype = self.code.python_object(array.dtype), array.dtype.itemsize
        return self.code.call(PTR, "anfir_box", array.block, *dtype, *array.layout(), array.data)

    def sequence(self, kind: str, items: Sequence[Callable[[], Val]]) -> Val:
        """A "Tuple" or a "List"."""
        code = self.code
        whole = code.variable(code.call(PTR, f"Py{kind}_New", len(items)))
        with code.when(whole.get() != 0) as done:
            failed = code.label()
            for position, make in enumerate(items):
                item = make()
                code.jump_if(item == 0, failed, rare=True)
                code.call(I32, f"Py{kind}_SetItem", whole.get(), position, item)
            code.jump(done)
            code.begin(failed)
            code.do("Py_DecRef", whole.get())
            whole.set(0)
        return whole.get()

    def plain(self, layout: layouts.Layout, leaves: Iterator[tuple[Type, Any]]) -> Val:
        match layout:
            case layouts.Tuple(items) | layouts.List(items):
                parts = [functools.partial(self.plain, item, leaves) for item in items]
                return self.sequence(
                    "Tuple" if isinstance(layout, layouts.Tuple) else "List", parts
                )
            case layouts.Call(function, items):
                return self.call(
                    function, [functools.partial(self.plain, x, leaves) for x in items]
                )
            case layouts.View():
                return self.call(np.ndarray.view, [lambda: self.leaf(*next(leaves))])
            case layouts.Constant(value):
                return self.constant(value)
            case layouts.PythonNumber():
                return self.python_number(next(leaves)[1])
        return self.leaf(*next(leaves))

    def leaves(self, types: Sequence[Type], values: Sequence[Held]) -> list[Callable[[], Val]]:
        pairs = zip(types, values, strict=True)
        return [lambda pair=pair: self.leaf(*pair) for pair in pairs]  # type: ignore[misc]

    def call(self, function: Callable[..., Any], items: Sequence[Callable[[], Val]]) -> Val:
        code, arguments = self.code, self.sequence("Tuple", items)
        result = code.variable(arguments)
        with code.when(arguments != 0):
            result.set(
                code.call(PTR, "PyObject_CallObject", code.python_object(function), arguments)
            )
            code.do("Py_DecRef", arguments)
        return result.get()

    def _rows(self, type_: Rows, rows: Val) -> Val:
        code, length = self.code, rows.load(I64, List.LENGTH)
        is_numbers = bool(type_.fields) and all(isinstance(x, Scalar) for x in type_.fields)
        is_packed = code.const(is_numbers, BIT) & (length >= MIN_PACKED)
        unpacked = code.select(is_packed, 0, length)
        result = code.variable(code.call(PTR, "PyList_New", unpacked))
        with code.when(result.get() != 0) as done, code.count(0, unpacked) as i:
            start = rows.load(PTR, List.STORAGE) + HEADER + i * (WORD * word_count(type_.fields))
            row = self.sequence("Tuple", self.leaves(type_.fields, load_all(type_.fields, start)))
            with code.when(row == 0):
                code.do("Py_DecRef", result.get())
                result.set(0)
                code.jump(done)
            code.call(I32, "PyList_SetItem", result.get(), i, row)
        if is_numbers:
            with code.when(is_packed):
                code.do("Py_DecRef", result.get())
                result.set(self._packed(type_.fields, rows))
        with code.when(result.get() != 0):
            made, lists = result.get(), self._lists
            assert lists is not None
            key = lambda: code.call(PTR, "PyLong_FromVoidPtr", rows)  # noqa: E731
            result.set(self.call(dict.setdefault, [lambda: self.shared(lists), key, lambda: made]))
        return result.get()

    def _packed(self, fields: Sequence[Any], rows: Val) -> Val:
        *offsets, size = (WORD * word_count(fields[:k]) for k in range(len(fields) + 1))
        names, formats = list(map(str, offsets)), [field.dtype for field in fields]
        row_type = np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
        )
        stored = rows.load(PTR, List.STORAGE) + HEADER, rows.load(I64, List.LENGTH) * size
        copy = functools.partial(self.code.call, PTR, "PyBytes_FromStringAndSize", *stored)
        return self.call(functools.partial(PackedRows, row_type), [copy])

    def shared(self, pointer: Val) -> Val:
        self.code.do("Py_IncRef", pointer)
        return pointer


def unbox_array(type_: Numeric, array: Val, block: Val) -> Array:
    shape, strides = array.load(PTR, NDArray.SHAPE), array.load(PTR, NDArray.STRIDES)
    sizes, steps = (tuple(x.load(I64, k) for k in range(type_.ndim)) for x in (shape, strides))
    return Array(type_.dtype, block, array.load(PTR, NDArray.DATA), sizes, steps)


def _evaluate(prim: ops.Primitive, constants: dict[int, Any], type_: Type, *given: Any) -> Any:
    operands = list(given)
    for position, value in constants.items():
        operands.insert(position, value)
    is_programs_own = prim is ops.python and site_in(operands[0]) is not None
    with contextlib.nullcontext() if is_programs_own else np.errstate(all="ignore"):
        result = prim.evaluate(*operands)
    if not isinstance(type_, Numeric):
        return result
    return np.asarray(result, type_.dtype, "C" if is_tiny(type_) else "K")


def call_numpy(function: Function, node: CNode, is_direct: bool = False) -> Held | None:
    """Run a primitive that has no native form by its NumPy implementation.

    is_direct: that takes no static operand, emits no warning, and gives a C-ordered array.
    """
    code, prim, type_ = function.code, node.prim, node.type
    assert isinstance(prim, ops.Primitive)
    constants = {k: x.value for k, x in enumerate(node.operands) if x.type is STATIC}
    dynamic = [x for x in node.operands if x.type is not STATIC]
    evaluate = prim.evaluate if is_direct else functools.partial(_evaluate, prim, constants, type_)
    may_enter = code.call(BIT, "anfir_enter_python", function.context)
    function.fail_if(~may_enter, node)
    if type_ == FLOAT and special.address(prim.name):
        numbers = function.scalars(dynamic)
        value = code.call(F64, api(code, prim.name), *numbers, code.const(0, I32))
        function.fail_if(code.call(PTR, "PyErr_Occurred") != 0, node)  # under `special.errstate`
        return value
    boxer, types = Boxer(code), [x.type for x in dynamic]
    values = [function.array(x) if is_tiny(x.type) else function.held(x) for x in dynamic]

    def run() -> Val:
        boxer.prepare(types)
        result = boxer.call(evaluate, boxer.leaves(types, values))
        boxer.finish()
        return result

    result = despite_signals(function, node, run) if function.unit.hears_signals else run()
    function.fail_if(result == 0, node)
    held = unboxed(function, node, result)
    code.do("Py_DecRef", result)
    return held


def despite_signals(function: Function, node: CNode, run: Callable[[], Val]) -> Val:
    """Python runs a signal's handler in whatever code it is in, which may be our own.

    An attempt has then failed with that exception. Work without effects is done again, while the
    exception waits. If the exception was the work's own, it comes again. See Note [Signals].
    """
    code, call = function.code, ops.PythonCall.of(node)
    result = code.variable(run())
    if call and isinstance(call.layout, layouts.Attempt):
        with code.when(result.get() == 0, rare=True):
            error = take_error(code)
            result.set(Boxer(code).call(failed_attempt, [lambda: error]))
    elif _may_run_again(node):
        with code.when(result.get() == 0, rare=True):
            with code.when(code.call(BIT, "anfir_defer_error", function.context)):
                result.set(run())
    return result.get()


def _may_run_again(node: CNode) -> bool:
    assert node.prim is not None
    if (call := ops.PythonCall.of(node)) and layouts.reads_attempt(call.layout):
        return True
    effect = node.prim.effect_of(node)
    return not (effect.memory or effect.io or node.prim is ops.raise_)


def holding(function: Function, node: CNode, found: Val) -> Val:
    """A block with a reference of its own to a Python object."""
    block = function.allocate_block(node, WORD)
    block.store(Boxer(function.code).shared(found), OBJECT_WORD)
    block.store(drop_object(function.code), Block.DESTRUCTOR)
    return block


def unboxed(function: Function, node: CNode, result: Val) -> Held | None:
    """The value of `node`, from an object that is an array of its dtype if it is numeric."""
    type_ = node.type
    if type_ == OBJECT:
        return holding(function, node, result)
    if not isinstance(type_, Numeric):
        return None
    if isinstance(type_, Scalar) or is_tiny(type_):
        form = forms(type_)[0] if type_.ndim else form_of(type_.dtype)
        return result.load(PTR, NDArray.DATA).load(form)
    return function.dense_copy(node, unbox_array(type_, result, result))
