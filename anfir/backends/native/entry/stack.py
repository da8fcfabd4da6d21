"""How far down the calling thread's stack native code may go."""

import ctypes
import heapq
import re
import sys
import threading

from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.forms import I64, PTR, WORD

_RESERVE = 128 << 10  # bytes left for BLAS, and for Python when it is called back
_ASSUMED = 256 << 10  # bytes of stack, where the system cannot be asked
# `sub rsp, imm32` for a multiple of 8 below 128 MiB. LLVM tells a frame's size in no other way.
_MAKES_FRAME = re.compile(rb"\x48\x81\xec(...[\x00-\x07])", re.DOTALL)
_thread = threading.local()


def room_for_frames(image: bytes) -> int:
    """The bytes that may be taken between two looks at the stack: a function, a piece, a kernel."""
    sizes = (int.from_bytes(found, "little") for found in _MAKES_FRAME.findall(image))
    return sum(heapq.nlargest(3, (size for size in sizes if size % WORD == 0)))


def _bottom(here: int) -> int:
    if sys.platform not in ("linux", "darwin"):
        return here - _ASSUMED
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if sys.platform == "darwin":
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = (
            ctypes.c_size_t
        )
        return int(libc.pthread_get_stackaddr_np(thread) - libc.pthread_get_stacksize_np(thread))
    settings, start, size = (ctypes.c_uint64 * 16)(), ctypes.c_size_t(), ctypes.c_size_t()
    if libc.pthread_getattr_np(thread, settings):
        return here - _ASSUMED
    libc.pthread_attr_getstack(settings, ctypes.byref(start), ctypes.byref(size))
    libc.pthread_attr_destroy(settings)
    return max(start.value, here - (1 << 30))  # an unlimited stack reports all memory below it


def _limit(here: int) -> int:
    if not hasattr(_thread, "limit"):
        bottom = _bottom(here)
        _thread.limit = bottom + min(_RESERVE, (here - bottom) // 2)
    return int(_thread.limit)


_CALLBACK = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(_limit)


def stack_limit(code: Code) -> Val:
    """Python is asked only when the thread is not the one that called last."""
    cache = code.pointer(
        code.module.data("last_thread", "internal global [2 x i64] zeroinitializer")
    )
    state = code.call(PTR, "PyThreadState_Get")
    thread = code.call(I64, "PyThreadState_GetID", state)
    with code.when(cache.load() != thread, rare=True):
        address = ctypes.cast(_CALLBACK, ctypes.c_void_p).value or 0
        cache.store(
            code.call(
                I64, code.pointer(code.module.external("stack_limit", address)), code.words(1)
            ),
            1,
        )
        cache.store(thread)
    return cache.load(I64, 1)
