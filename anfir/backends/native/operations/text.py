"""Strings and other constant objects, by reading them in place or through Python's C API."""

from anfir import ops
from anfir.backends.llvm.code import Operand, Val
from anfir.backends.llvm.forms import BIT, I32, I64, PTR, WORD, Form
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import IMMORTAL, OBJECT_WORD, Block, drop_object
from anfir.ir import CNode, Node
from anfir.ir.types import BOOL, OBJECT
from anfir.ops import hashing, layouts, text

# The words of a string. Its type ends the header that all objects have.
_TYPE, _LENGTH, _HASH = range(object.__basicsize__ // WORD - 1, object.__basicsize__ // WORD + 2)


def _object(f: Function, node: Node) -> Val:
    return f.scalar(node).load(PTR, OBJECT_WORD)


def _call_api(f: Function, node: CNode, result: Form, name: str, *arguments: Operand) -> Val:
    f.fail_if(~f.code.call(BIT, "anfir_enter_python", f.context), node)
    return f.code.call(result, name, *arguments)


def _new_text(f: Function, node: CNode, name: str, *arguments: Operand) -> Val:
    block = f.allocate_block(node, WORD)
    made = _call_api(f, node, PTR, name, *arguments)
    f.fail_if(made == 0, node)
    block.store(made, OBJECT_WORD)
    block.store(drop_object(f.code), Block.DESTRUCTOR)
    return block


def _is_constant(node: CNode) -> bool:
    return node.type == OBJECT and isinstance(node.operands[0].value, layouts.Constant)


@native(ops.python, when=_is_constant)
def _constant(f: Function, node: CNode, layout: Node, *_: Node) -> Val:
    """Its block is a part of the program, and is never freed."""
    module = f.code.module
    found = module.python_object(layout.value.value)
    header = f"i64 {IMMORTAL}, [{OBJECT_WORD - 1} x i64] zeroinitializer"
    definition = (
        f"internal global {{i64, [{OBJECT_WORD - 1} x i64], ptr}} {{{header}, ptr {found}}}"
    )
    return f.code.pointer(module.data(f"{found[1:]}.block", definition))


@native(hashing.hash_object)
def _hash_object(f: Function, node: CNode, x: Node) -> Val:
    """A string remembers its hash."""
    code, found = f.code, _object(f, x)
    result = code.variable(code.const(hashing.NO_HASH))
    with code.when(found.load(PTR, _TYPE) == code.python_object(str)):
        result.set(found.load(I64, _HASH))
    with code.when(result.get() == hashing.NO_HASH):
        result.set(_call_api(f, node, I64, "PyObject_Hash", found))
        f.fail_if(result.get() == hashing.NO_HASH, node)
    return result.get()


@native(text.text_length)
def _length(f: Function, node: CNode, x: Node) -> Val:
    return _object(f, x).load(I64, _LENGTH)


@native(text.text_code)
def _code(f: Function, node: CNode, x: Node, position: Node) -> Val:
    return _call_api(f, node, I32, "PyUnicode_ReadChar", _object(f, x), f.scalar(position)).to(I64)


@native(text.text_equal)
def _equal(f: Function, node: CNode, first: Node, second: Node) -> object:
    a, b = _object(f, first), _object(f, second)
    must_compare = (a != b) & (a.load(I64, _LENGTH) == b.load(I64, _LENGTH))
    return f.either(
        BOOL,
        must_compare,
        lambda: _call_api(f, node, I32, "PyUnicode_Compare", a, b) == 0,
        lambda: a == b,
    )


@native(text.text_less)
def _less(f: Function, node: CNode, a: Node, b: Node) -> Val:
    return _call_api(f, node, I32, "PyUnicode_Compare", _object(f, a), _object(f, b)) < 0


@native(text.text_slice)
def _slice(f: Function, node: CNode, x: Node, start: Node, count: Node) -> Val:
    low = f.scalar(start)
    return _new_text(f, node, "PyUnicode_Substring", _object(f, x), low, low + f.scalar(count))


@native(text.text_concatenate)
def _concatenate(f: Function, node: CNode, a: Node, b: Node) -> Val:
    return _new_text(f, node, "PyUnicode_Concat", _object(f, a), _object(f, b))
