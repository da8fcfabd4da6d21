"""The routines that compiled programs share. Each part is built when it is first needed."""

import ctypes
import functools
import os
import pickle
from collections.abc import Callable, Iterable

from anfir.backends.llvm.code import Module
from anfir.backends.llvm.jit import Library, compile_object, keep_forever, target
from anfir.backends.native.runtime import (
    draws,
    gemm,
    gil,
    memory,
    nans,
    ndarrays,
    special,
    strides,
    threads,
    trips,
    truths,
)
from anfir.cache import disk
from anfir.cache.programs import compiler_stamp

_Addresses = dict[str, int]


def address(name: str) -> int | None:
    """None for a symbol that is not ours."""
    if name.startswith(("anfir_gemm", "anfir_pack")):
        return _product(name)[name]
    if name.startswith(draws.PREFIX):
        return _draw(name)[name]
    if name in _PARTS:
        return _PARTS[name]()[name]
    if name.startswith("anfir_"):
        return _core().get(name)
    return ndarrays.api_address(name) or special.address(name) or draws.exported(name)


def trim() -> None:
    """Give the system the blocks that wait in the arenas."""
    ctypes.CFUNCTYPE(None)(_core()["anfir_trim"])()


def _built(name: str, define: Callable[[Module], object], data: Iterable[str] = ()) -> _Addresses:
    settings = repr((name, threads.thread_count(), memory.has_guard_pages()))
    key = disk.key_of("run time", compiler_stamp(), target(), settings)
    if stored := disk.load(key):  # writing the text again would be a third of a warm start
        code, exports = pickle.loads(stored)
    else:
        define(module := Module(name))
        code = compile_object(module, is_hot=True)
        exports = [*(function.name for function in module.functions), *data]
        assert not code.addresses, "an address would not hold in another process"
        disk.store(key, pickle.dumps((code, exports)))
    library = Library([code], exports, lambda x: None if x in exports else address(x))
    keep_forever(library)
    return library.addresses


@functools.cache
def _core() -> _Addresses:
    def define(module: Module) -> None:
        for part in (memory, gil, ndarrays):
            part.define(module)

    addresses = _built("core", define, [memory.NOTHING, memory.ARENAS, ndarrays.HANDLER])
    ndarrays.install_handler(addresses)
    # Another thread may be in the middle of an arena when this one forks.
    size = 8 * memory.MAX_THREADS * memory.Arena.SIZE
    os.register_at_fork(after_in_child=lambda: ctypes.memset(addresses[memory.ARENAS], 0, size))
    return addresses


@functools.cache
def _pool() -> _Addresses:
    addresses = _built("pool", threads.define, [threads.STATE])
    state = (ctypes.c_int64 * threads.Pool.SIZE).from_address(addresses[threads.STATE])
    key = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_tss_alloc", ctypes.pythonapi))()
    if not key or ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(key)):
        raise MemoryError("no room for thread-local storage")
    state[threads.Pool.WATCH] = key

    def forget_threads() -> None:
        state[threads.Pool.STARTED] = state[threads.Pool.IS_BUSY] = 0
        state[threads.Pool.CLAIMED] = -1

    os.register_at_fork(after_in_child=forget_threads)
    return addresses


@functools.cache
def _product(name: str) -> _Addresses:
    return _built(name, lambda module: gemm.define(module, name))


@functools.cache
def _draw(name: str) -> _Addresses:
    return _built(name, lambda module: draws.define(module, name))


@functools.cache
def _nan_search(itemsize: int) -> _Addresses:
    return _built(nans.NAMES[itemsize], lambda module: nans.define(module, itemsize))


_strides = functools.cache(lambda: _built("strides", strides.define))
_overlap = functools.cache(lambda: _built("overlap", strides.define_overlap))
_PARTS: dict[str, Callable[[], _Addresses]] = {
    **dict.fromkeys(["anfir_launch", "anfir_run_chunks", "anfir_may_go_on"], _pool),
    "anfir_run_trips": functools.cache(lambda: _built("trips", trips.define)),
    truths.NAME: functools.cache(lambda: _built("truths", truths.define)),
    "anfir_copy": functools.cache(lambda: _built("copy", strides.define_copy)),
    **{name: functools.partial(_nan_search, size) for size, name in nans.NAMES.items()},
    **dict.fromkeys(["anfir_is_dense", "anfir_restride"], _strides),
    **dict.fromkeys(["anfir_reach", "anfir_clashes"], _overlap),
}
