"""Hands blocks to Python as ndarrays that own their data, and takes them back when those die."""

import contextlib
import contextvars
import ctypes
import functools
import importlib
from collections.abc import Iterator, Mapping

import numpy as np

from anfir.backends.llvm.code import Code, Module, Operand, Val
from anfir.backends.llvm.forms import BIT, I8, I32, I64, PTR, WORD
from anfir.backends.llvm.jit import keep_forever
from anfir.backends.native.runtime.memory import HEADER, OBJECT_WORD, Block, drop_object, nothing

HANDLER = "anfir_handler"  # holds the capsule of our NumPy memory handler
C_ORDERED, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400
_API = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_ERROR_STATE = "numpy_error_variable", "numpy_errors_ignored"


class NDArray:
    """The words of NumPy 2's array object."""

    REFERENCES, TYPE, DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS, WEAK_REFERENCES = range(10)
    HANDLER = 11


class Descriptor:
    """The bytes of a dtype."""

    KIND, BYTE_ORDER, TYPE_NUMBER = 24, 26, 28


_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_pointer(capsule: object, name: bytes | None = None) -> int:
    return int(_get_pointer(capsule, name))


@functools.cache
def _api_table() -> int:
    return capsule_pointer(importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API)


def api(code: Code, name: str) -> Val:
    code.module.declarations.setdefault(name, f"declare void @{name}()")
    return code.pointer(f"@{name}")


def api_slot(number: int) -> int:
    return ctypes.c_size_t.from_address(_api_table() + WORD * number).value


def api_address(name: str) -> int | None:
    if name in _ERROR_STATE:
        return id(_quiet_state()[_ERROR_STATE.index(name)])
    return api_slot(_API[name]) if name in _API else None


@functools.cache
def _quiet_state() -> tuple[object, object]:
    """The context variable that `np.errstate` sets, and its value for ignoring all errors."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    (entry,) = context.items()
    return entry


@contextlib.contextmanager
def quietly(code: Code) -> Iterator[None]:
    """As `np.errstate(all="ignore")`, which costs more than a call on a small array."""
    variable, ignoring = (api(code, name) for name in _ERROR_STATE)
    token = code.call(PTR, "PyContextVar_Set", variable, ignoring)
    yield
    with code.when(token != 0):
        code.call(I32, "PyContextVar_Reset", variable, token)
        code.do("Py_DecRef", token)


def define(module: Module) -> None:
    module.data(HANDLER, "global ptr null")
    _wrap(module.function("anfir_wrap", PTR, [PTR, I64, PTR, PTR, PTR, I32]))
    _is_same_view(module.function("anfir_is_same_view", BIT, [PTR, I64, PTR, PTR, PTR]))
    _box(module.function("anfir_box", PTR, [PTR, PTR, I64, I64, PTR, PTR, PTR]))
    _sole_owner(module.function("anfir_sole_owner", PTR, [PTR]))
    _malloc(module.function("anfir_handler_malloc", PTR, [PTR, I64]))
    _calloc(module.function("anfir_handler_calloc", PTR, [PTR, I64, I64]))
    _realloc(module.function("anfir_handler_realloc", PTR, [PTR, PTR, I64]))
    _free(module.function("anfir_handler_free", None, [PTR, PTR, I64]))


class _Handler(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", ctypes.c_void_p),
        ("functions", ctypes.c_void_p * 4),
    )


def install_handler(addresses: Mapping[str, int]) -> None:
    names = "malloc", "calloc", "realloc", "free"
    handler = _Handler(b"anfir", 1, None, tuple(addresses[f"anfir_handler_{x}"] for x in names))
    label = ctypes.c_char_p(b"mem_handler")
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )
    capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(handler), label, None)
    keep_forever((handler, label, capsule))
    ctypes.c_size_t.from_address(addresses[HANDLER]).value = id(capsule)


def _wrap(code: Code) -> None:
    dtype, ndim, shape, strides, data, flags = code.parameters
    code.do("Py_IncRef", dtype)
    layout = dtype, ndim.to(I32), shape, strides, data, flags, code.const(0, PTR)
    code.return_(
        code.call(PTR, api(code, "PyArray_NewFromDescr"), code.python_object(np.ndarray), *layout)
    )


def _is_same_view(code: Code) -> None:
    array, ndim, shape, strides, data = code.parameters
    with code.when(
        (array.load(PTR, NDArray.DATA) != data) | (array.load(I32, NDArray.NDIM).to(I64) != ndim)
    ):
        code.return_(False)
    with code.count(0, ndim) as axis:
        for word, given in ((NDArray.SHAPE, shape), (NDArray.STRIDES, strides)):
            with code.when(array.load(PTR, word).load(I64, axis) != given.load(I64, axis)):
                code.return_(False)
    code.return_(True)


def _element_count(array: Val) -> Val:
    count = array.code.variable(array.code.const(1))
    with array.code.count(0, array.load(I32, NDArray.NDIM).to(I64)) as axis:
        count.set(count.get() * array.load(PTR, NDArray.SHAPE).load(I64, axis))
    return count.get()


def _sole_owner(code: Code) -> None:
    """The owner of a C-ordered array's memory, if only the caller can reach that. Otherwise null.

    A block that holds the owner, its *donor*, then stands for that memory.
    """
    (array,) = code.parameters
    base = array.load(PTR, NDArray.BASE)
    owner = code.select(base == 0, array, base)

    def require(condition: Val) -> None:
        with code.when(~condition):
            code.return_(0)

    require(owner.load(PTR, NDArray.TYPE) == code.python_object(np.ndarray))
    for each, flags in ((array, C_ORDERED | ALIGNED | WRITEABLE), (owner, OWNS_DATA)):
        require((each.load(I32, NDArray.FLAGS) & flags) == flags)
        require(each.load(I64, NDArray.REFERENCES) == 1)
        require(each.load(PTR, NDArray.WEAK_REFERENCES) == 0)
    for word in (NDArray.DATA, NDArray.DTYPE):
        require(array.load(PTR, word) == owner.load(PTR, word))
    require(_element_count(array) == _element_count(owner))
    handler = owner.load(PTR, NDArray.HANDLER)  # with ours, it is an operand's block
    require((handler != 0) & (handler != code.pointer(f"@{HANDLER}").load(PTR)))
    require(owner.load(PTR, NDArray.BASE) == 0)
    code.return_(owner)


def _box(code: Code) -> None:
    """A new reference to the ndarray of a view. Views of one block get one base."""
    block, dtype, itemsize, ndim, shape, strides, data = code.parameters
    with code.when(block == nothing(code)):
        code.return_(
            code.call(PTR, "anfir_wrap", dtype, ndim, shape, strides, data, code.const(0, I32))
        )
    base = code.variable(block.load(PTR, Block.NDARRAY))
    code.do("Py_IncRef", base.get())
    with code.when(base.get() == 0):
        _adopt(code, block, dtype, itemsize, ndim, shape, strides, data)
        base.set(block.load(PTR, Block.NDARRAY))
    is_same = code.call(BIT, "anfir_is_same_view", base.get(), ndim, shape, strides, data)
    # The real part of a complex array differs from it in nothing but the dtype.
    kinds = [(x + Descriptor.KIND).load(I8) for x in (dtype, base.get().load(PTR, NDArray.DTYPE))]
    with code.when(is_same & (kinds[0] == kinds[1])):
        code.return_(base.get())
    flags = base.get().load(I32, NDArray.FLAGS) & WRITEABLE
    view = code.call(PTR, "anfir_wrap", dtype, ndim, shape, strides, data, flags)
    with code.when(view == 0):
        code.do("Py_DecRef", base.get())
        code.return_(0)
    code.call(I32, api(code, "PyArray_SetBaseObject"), view, base.get())
    code.return_(view)


def _adopt(code: Code, block: Val, dtype: Val, itemsize: Val, *view: Val) -> None:
    """Make the ndarray that owns a block: the view itself if it covers all, or else a flat one."""
    ndim, shape, _, data = view
    length, covered = block.load(I64, Block.LENGTH), code.variable(itemsize)
    with code.count(0, ndim) as axis:
        covered.set(covered.get() * shape.load(I64, axis))
    start, capsule = (
        code.variable(block + HEADER),
        code.variable(code.pointer(f"@{HANDLER}").load(PTR)),
    )
    has_donor = block.load(PTR, Block.DESTRUCTOR) == drop_object(code)
    with code.when(has_donor):
        start.set(block.load(PTR, OBJECT_WORD).load(PTR, NDArray.DATA))
        capsule.set(block.load(PTR, OBJECT_WORD).load(PTR, NDArray.HANDLER))
    is_whole = (data == start.get()) & (covered.get() == length)
    flat: tuple[Operand, ...] = 1, code.packed([length / itemsize]), 0
    layout = (code.select(is_whole, mine, other) for mine, other in zip(view, flat, strict=False))
    owner = code.call(PTR, "anfir_wrap", dtype, *layout, start.get(), code.const(WRITEABLE, I32))
    with code.when(owner == 0):
        code.return_(0)
    code.do("Py_IncRef", capsule.get())
    owner.store(capsule.get(), NDArray.HANDLER)
    owner.store(owner.load(I32, NDArray.FLAGS) | OWNS_DATA, NDArray.FLAGS)
    block.store(owner, Block.NDARRAY)
    with code.when(has_donor):  # the new array takes its memory, and its place in the block
        donor = block.load(PTR, OBJECT_WORD)
        donor.store(donor.load(I32, NDArray.FLAGS) & ~OWNS_DATA, NDArray.FLAGS)
        code.do("Py_DecRef", donor.load(PTR, NDArray.HANDLER))
        donor.store(0, NDArray.HANDLER)
        code.do("Py_DecRef", donor)
        code.do("Py_IncRef", owner)
        block.store(owner, OBJECT_WORD)


# NumPy may allocate through an array's handler without the GIL, so these raise nothing.


def _malloc(code: Code) -> None:
    block = code.call(PTR, "anfir_system_block", code.parameters[1])
    code.return_(code.select(block == 0, block, block + HEADER))


def _calloc(code: Code) -> None:
    context, count, size = code.parameters
    data = code.call(PTR, "anfir_handler_malloc", context, count * size)
    with code.when(data != 0):
        code.call(PTR, "memset", data, code.const(0, I32), count * size)
    code.return_(data)


def _realloc(code: Code) -> None:
    context, old, length = code.parameters
    data = code.call(PTR, "anfir_handler_malloc", context, length)
    with code.when((data != 0) & (old != 0)):
        kept = code.minimum((old + -HEADER).load(I64, Block.CAPACITY), length)
        code.call(PTR, "memcpy", data, old, kept)
        code.do("anfir_handler_free", context, old, 0)
    code.return_(data)


def _free(code: Code) -> None:
    with code.when(code.parameters[1] != 0):
        code.do("anfir_give_up", code.parameters[1] + -HEADER, Block.NDARRAY)
