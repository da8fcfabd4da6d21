"""The routines that all compiled programs share. They are built once for each process."""

import ctypes
import functools
import os

from anfir.backends.native.code import Module
from anfir.backends.native.jit import Library, keep_forever
from anfir.backends.native.runtime import (
    blas,
    gil,
    launch,
    memory,
    ndarrays,
    strides,
    threads,
    trips,
)


@functools.cache
def symbols() -> dict[str, int]:
    module = Module("runtime")
    for part in (memory, gil, strides, threads, trips, launch, blas, ndarrays):
        part.define(module)
    exports = [function.name for function in module.functions]
    exports += [memory.NOTHING, memory.ARENAS, threads.STATE, ndarrays.HANDLER]
    library = Library([(module, True)], exports, {})
    keep_forever(library)
    ndarrays.install_handler(library.addresses)
    os.register_at_fork(after_in_child=functools.partial(_forget_threads, library.addresses))
    return library.addresses


def _forget_threads(addresses: dict[str, int]) -> None:
    """Threads do not survive a fork, and may have been in the middle of anything."""
    pool = (ctypes.c_int64 * threads.Pool.SIZE).from_address(addresses[threads.STATE])
    pool[threads.Pool.STARTED] = pool[threads.Pool.IS_BUSY] = 0
    pool[threads.Pool.CLAIMED] = -1
    ctypes.memset(addresses[memory.ARENAS], 0, 8 * memory.MAX_THREADS * memory.Arena.SIZE)
