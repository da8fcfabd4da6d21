"""Calls of Python that need no Python to box their operands, or to unbox their result."""

import operator
from collections.abc import Callable

from anfir import ops
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import BIT, F64, I32, I64, PTR, WORD
from anfir.backends.native.arrays import Array, Held
from anfir.backends.native.boxer import Boxer, is_plain
from anfir.backends.native.boxing import despite_signals, holding, unbox_array
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import OBJECT_WORD, Block
from anfir.backends.native.runtime.ndarrays import NDArray
from anfir.calling.replay import expectations, log, sites
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, FLOAT, INT, NOTHING, OBJECT, Rows, is_tiny
from anfir.ops import layouts
from anfir.ops.matching import tested_classes


def _enter_python(f: Function, node: CNode) -> None:
    f.fail_if(~f.code.call(BIT, "anfir_enter_python", f.context), node)


@native(ops.shared_array)
def _shared_array(f: Function, node: CNode, found: Node, type_: Node) -> Array:
    _enter_python(f, node)
    array = f.scalar(found).load(PTR, OBJECT_WORD)
    block = holding(f, node, array)
    block.store(array, Block.NDARRAY)
    return unbox_array(node.numeric, array, block)


def _is_number_in_object(node: CNode) -> bool:
    call = ops.PythonCall(node)
    is_unboxing = isinstance(call.layout, layouts.Leaf) and call.leaves[0].type == OBJECT
    return is_unboxing and node.type in (FLOAT, INT, BOOL)


@native(ops.python, when=_is_number_in_object)
def _number(f: Function, node: CNode, layout: Node, type_: Node, found: Node) -> Val:
    """Its class has been tested, so this cannot fail."""
    _enter_python(f, node)
    return _as_number(node, f.scalar(found).load(PTR, OBJECT_WORD))


def _as_number(node: CNode, found: Val) -> Val:
    if node.type == FLOAT:
        return found.code.call(F64, "PyFloat_AsDouble", found)
    if node.type == INT:
        return found.code.call(I64, "PyLong_AsLongLong", found)
    return found.code.call(I32, "PyObject_IsTrue", found) != 0


def _is_direct(node: CNode) -> bool:
    """A call of the run time of open programs, whose operands native code can box."""
    call = ops.PythonCall(node)
    if not isinstance(call.layout, layouts.Call) or node.type not in (OBJECT, INT, NOTHING):
        return False
    is_ours = str(getattr(call.layout.function, "__module__", "")).startswith(
        "anfir.calling.replay"
    )
    has_lists = any(isinstance(x.type, Rows) for x in call.leaves)
    return is_ours and all(map(is_plain, call.layout.items)) and not has_lists


@native(ops.python, when=_is_direct)
def _direct(f: Function, node: CNode, described: Node, type_: Node, *leaves: Node) -> Held | None:
    code, layout = f.code, described.value
    values = [f.array(x) if is_tiny(x.type) else f.held(x) for x in leaves]

    def run() -> Val:
        given = iter(zip((x.type for x in leaves), values, strict=True))
        operands = [Boxer(code).plain(item, given) for item in layout.items]
        result, done = code.variable(code.const(0, PTR)), code.label()
        for operand in operands:
            code.jump_if(operand == 0, done, rare=True)
        array = code.packed(operands) if operands else code.const(0, PTR)
        caller = _caller(f, _SHORTCUTS.get(type(layout.function)))
        result.set(
            code.call(PTR, caller, code.python_object(layout.function), array, len(operands))
        )
        code.begin(done)
        for operand in operands:
            code.do("Py_DecRef", operand)
        return result.get()

    _enter_python(f, node)
    result = despite_signals(f, node, run) if f.unit.hears_signals else run()
    f.fail_if(result == 0, node)
    held = None
    if node.type != NOTHING:
        held = holding(f, node, result) if node.type == OBJECT else _as_number(node, result)
    code.do("Py_DecRef", result)
    return held


def _caller(f: Function, shortcut: Callable[[Code], None] | None) -> str:
    """The name of a function `(callable, operands, count) -> result`, which the program shares."""
    name = f"call{shortcut.__name__ if shortcut else '_python'}"
    if name not in f.unit.helpers:
        f.unit.helpers[name] = name
        code = f.unit.module.function(name, PTR, [PTR, PTR, I64], private=True)
        if shortcut:
            shortcut(code)
        code.return_(_vectorcall(*code.parameters))
    return name


def _vectorcall(function: Val, operands: Val, count: Val) -> Val:
    code = function.code
    return code.call(PTR, "PyObject_Vectorcall", function, operands, count, code.const(0, PTR))


def _looked_up(owner: Val, name: str, key: Val) -> Val:
    """A borrowed entry of the dict `owner.name`, or null."""
    code = owner.code
    table = code.call(PTR, "PyObject_GetAttr", owner, code.python_object(name))
    found = code.call(PTR, "PyDict_GetItem", table, key)
    code.do("Py_DecRef", table)
    return found


def _in_lane(code: Code) -> None:
    """Make and log the call without `Site.__call__`, if the log allows that for this site."""
    site, operands, count = code.parameters
    function, first = operands.load(PTR), operands.load(PTR, (count > 1).to(I64))
    variable, slot = (
        code.call(PTR, "PyObject_GetAttr", site, code.python_object("lanes")),
        code.words(1),
    )
    code.call(I32, "PyContextVar_Get", variable, code.const(0, PTR), slot)
    code.do("Py_DecRef", variable)
    current = slot.load(PTR)
    lane = code.call(PTR, "PyDict_GetItem", current, site)
    code.do("Py_DecRef", current)
    with code.when(lane != 0), code.when(code.call(I64, "PyList_Size", lane) < log.MAX_ENTRIES):
        result = _vectorcall(function, operands + WORD, count - 1)
        with code.when(result != 0):
            for item in (site, function, first, result):
                code.call(I32, "PyList_Append", lane, item)
        code.return_(result)


def _by_class(code: Code) -> None:
    expectation, found = code.parameters[0], code.parameters[1].load(PTR)
    cls, overflow = found.load(PTR, NDArray.TYPE), code.words(1)
    position = _looked_up(expectation, "by_class", cls)
    overflow.store(0)
    with code.when(cls == code.python_object(int)):
        code.call(I64, "PyLong_AsLongLongAndOverflow", found, overflow)
    with code.when((position != 0) & (overflow.load() == 0)):
        code.return_(Boxer(code).shared(position))


_SHORTCUTS = {sites.Site: _in_lane, expectations.Expectation: _by_class}


def _is_identity_test(node: CNode) -> bool:
    call = ops.PythonCall(node)
    match call.layout:
        case layouts.Invoke(
            _, layouts.Tuple([layouts.Constant(operator.is_), layouts.Tuple(pair), _])
        ):
            are_objects = all(isinstance(x, layouts.Leaf | layouts.Constant) for x in pair)
            return are_objects and all(x.type == OBJECT for x in call.leaves)
    return False


@native(ops.python, when=_is_identity_test)
def _identity(f: Function, node: CNode, described: Node, type_: Node, *leaves: Node) -> Val:
    held = (f.scalar(x).load(PTR, OBJECT_WORD) for x in leaves)
    first, second = (
        next(held) if isinstance(x, layouts.Leaf) else f.code.python_object(x.value)
        for x in described.value.parts.items[1].items
    )
    return first == second


@native(ops.python, when=lambda node: tested_classes(node) is not None)
def _inherits(f: Function, node: CNode, described: Node, type_: Node, error: Node) -> Val:
    _enter_python(f, node)
    operands = f.scalar(error).load(PTR, OBJECT_WORD), f.code.python_object(tested_classes(node))
    return f.code.call(I32, "PyErr_GivenExceptionMatches", *operands) != 0
