"""What machine code assumes of the platform, CPython and NumPy, checked before any of it runs."""

import ctypes
import functools
import importlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from anfir.backends.llvm.forms import WORD
from anfir.backends.native.runtime.ndarrays import (
    ALIGNED,
    OWNS_DATA,
    WRITEABLE,
    Descriptor,
    NDArray,
    api_slot,
)
from anfir.errors import CompileError

LENGTH, LIST_ITEMS = 2, 3  # words of a list; a tuple and a dict have their length there too
TUPLE_ITEMS = tuple.__basicsize__ // WORD
TYPE_VERSION = 48  # the word of a class that starts with `tp_version_tag`
SCALAR_VALUE = 2  # the word that holds a Python float or a NumPy scalar
_NUMPY_ABI = 0x02000000
_ABI_VERSION, _ARRAY_TYPE, _GET_HANDLER = 0, 2, 305  # slots of NumPy's table
_Finding = tuple[bool, str]


@functools.cache
def require_known_host() -> None:
    """Each finding makes it safe to read the memory that the next one looks at."""
    for findings in (_platform, _python, _numpy):
        for holds, need in findings():
            if not holds:
                raise CompileError(
                    f"native code needs {need}; this is Python {sys.version.split()[0]} with "
                    f"NumPy {np.__version__} on {sys.platform}\n"
                    'hint: compile with backend="numpy"'
                )


def _word(address: int, word: int) -> int:
    return ctypes.c_ssize_t.from_address(address + WORD * word).value


def _platform() -> Iterator[_Finding]:
    yield sys.platform in ("linux", "darwin"), "Linux or macOS"
    yield sys.maxsize == 2**63 - 1 and sys.byteorder == "little", "a little-endian 64-bit CPU"
    yield sys.implementation.name == "cpython", "CPython"
    yield "t" not in sys.abiflags, "a Python with a GIL, not a free-threaded build"


def _python() -> Iterator[_Finding]:
    need, number = "the usual layout of CPython's objects", 1.5
    yield object.__basicsize__ == 2 * WORD, need
    yield _word(id(number), NDArray.TYPE) == id(float), need
    yield ctypes.c_double.from_address(id(number) + WORD * SCALAR_VALUE).value == number, need
    pair, items, table = (need, number), [need, number], {0: need, 1: number}
    yield all(_word(id(x), LENGTH) == 2 for x in (pair, items, table)), need
    yield _word(id(pair), TUPLE_ITEMS + 1) == id(number), need
    yield list.__basicsize__ == (LIST_ITEMS + 2) * WORD, need
    yield _word(_word(id(items), LIST_ITEMS), 1) == id(number), need
    yield hasattr(ctypes.pythonapi, "_PyType_Lookup"), "CPython's function `_PyType_Lookup`"
    cls: Any = type("Probe", (), {"number": number})
    version = ctypes.c_uint32.from_address(id(cls) + WORD * TYPE_VERSION)
    yield cls.number is number and (first := version.value) != 0, need
    cls.number = None
    yield version.value != first, need


def _numpy() -> Iterator[_Finding]:
    need = "the C interface of NumPy 2"
    yield np.__version__.startswith("2."), need
    yield ctypes.PYFUNCTYPE(ctypes.c_uint)(api_slot(_ABI_VERSION))() == _NUMPY_ABI, need
    yield api_slot(_ARRAY_TYPE) == id(np.ndarray), need
    yield hasattr(importlib.import_module("numpy._core.umath"), "_extobj_contextvar"), need
    need = "the usual layout of NumPy's objects"
    yield np.ndarray.__basicsize__ > WORD * NDArray.HANDLER, need
    array = np.empty((2, 3), ">i4")
    at, handler = id(array), ctypes.PYFUNCTYPE(ctypes.py_object)(api_slot(_GET_HANDLER))()
    found = [_word(at, k) for k in (NDArray.DATA, NDArray.BASE, NDArray.DTYPE, NDArray.HANDLER)]
    yield found == [array.ctypes.data, 0, id(array.dtype), id(handler)], need
    ndim, flags = (_word(at, k) & 0xFFFFFFFF for k in (NDArray.NDIM, NDArray.FLAGS))
    yield ndim == 2 and flags == array.flags.num, need
    yield flags & ~1 == OWNS_DATA | ALIGNED | WRITEABLE, need  # the first bit is for C order
    extents = [_word(_word(at, x), k) for x in (NDArray.SHAPE, NDArray.STRIDES) for k in (0, 1)]
    yield extents == [2, 3, 12, 4], need
    raw = ctypes.string_at(id(array.dtype), Descriptor.TYPE_NUMBER + 1)
    places = Descriptor.KIND, Descriptor.BYTE_ORDER, Descriptor.TYPE_NUMBER
    yield [raw[k] for k in places] == [*b"i>", array.dtype.num], need
    scalars: list[Any] = [np.True_, np.int8(3), np.float32(1.5), np.complex128(1 + 2j)]
    for scalar in scalars:
        raw = ctypes.string_at(id(scalar) + WORD * SCALAR_VALUE, scalar.itemsize)
        yield raw == scalar.tobytes(), need
