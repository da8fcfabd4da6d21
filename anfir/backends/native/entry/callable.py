"""An object whose call goes straight to machine code, with no Python frame in between."""

import ctypes
import functools
from typing import TYPE_CHECKING, Any

from anfir.backends.llvm.code import Module
from anfir.backends.llvm.forms import I64, PTR
from anfir.backends.llvm.jit import Library, compile_object, keep_forever

VECTORCALL = PTR, PTR, I64, PTR  # self, arguments, their count and a flag, keyword names
COUNT_MASK = 2**63 - 1


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("value", ctypes.c_void_p))


class _Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


def _make_type() -> Any:
    ssize_t, read_only, tp_call, tp_members = 19, 1, 50, 72
    base_type, has_vectorcall, has_version_tag = 1 << 10, 1 << 11, 1 << 18
    offset = object.__basicsize__
    members = (_Member * 3)(
        _Member(b"__vectorcalloffset__", ssize_t, offset, read_only),
        _Member(b"_entry", ssize_t, offset, 0),
    )
    call = ctypes.cast(ctypes.pythonapi.PyVectorcall_Call, ctypes.c_void_p)
    slots = (_Slot * 3)(_Slot(tp_call, call), _Slot(tp_members, ctypes.addressof(members)))
    flags = base_type | has_vectorcall | has_version_tag
    spec = _Spec(b"anfir.NativeCallable", offset + 8, 0, flags, slots)
    keep_forever((members, slots, spec))
    from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_Spec))
    return from_spec(("PyType_FromSpec", ctypes.pythonapi))(spec)


if TYPE_CHECKING:

    class NativeCallable:
        _entry: int  # the address of a vectorcall function

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

        def _on_full_tape(self) -> None: ...

else:
    NativeCallable = _make_type()


@functools.cache
def slow_path() -> int:
    """The entry that calls `self._on_miss(arguments, keyword names or None)`."""
    module = Module("slow")
    code = module.function("anfir_slow_path", PTR, VECTORCALL)
    self, arguments, flagged_count, keywords = code.parameters
    count = code.variable(flagged_count & COUNT_MASK)
    with code.when(keywords != 0):
        count.set(count.get() + code.call(I64, "PyTuple_Size", keywords))
    gathered = code.call(PTR, "PyTuple_New", count.get())
    with code.when(gathered == 0):
        code.return_(0)
    with code.count(0, count.get()) as k:
        code.do("Py_IncRef", arguments.load(PTR, k))
        code.do("PyTuple_SetItem", gathered, k, arguments.load(PTR, k))
    passed = code.packed(
        [self, gathered, code.select(keywords == 0, code.python_object(None), keywords)]
    )
    method = code.python_object("_on_miss")
    result = code.call(PTR, "PyObject_VectorcallMethod", method, passed, 3, code.const(0, PTR))
    code.do("Py_DecRef", gathered)
    code.return_(result)
    library = Library([compile_object(module, is_hot=False)], [code.name], lambda name: None)
    keep_forever(library)
    return library.addresses[code.name]
