"""The routines that all compiled programs share. They are built once for each process.

Every routine but a pool worker runs with the GIL held, which is what protects their state.
"""

import ctypes
import functools
import os

from anfir.backends.native.code import Module
from anfir.backends.native.jit import Library, keep_forever
from anfir.backends.native.runtime import blas, launch, memory, ndarrays, strides, threads


@functools.cache
def symbols() -> dict[str, int]:
    module = Module("runtime")
    for part in (memory, strides, threads, launch, blas, ndarrays):
        part.define(module)
    exports = [function.name for function in module.functions]
    exports += [memory.NOTHING, threads.STATE, ndarrays.HANDLER]
    library = Library([(module, True)], exports, {})
    keep_forever(library)
    ndarrays.install_handler(library.addresses)
    started = ctypes.c_int64.from_address(
        library.addresses[threads.STATE] + 8 * threads.Pool.STARTED
    )
    if hasattr(os, "register_at_fork"):  # threads do not survive a fork
        os.register_at_fork(after_in_child=lambda: setattr(started, "value", 0))
    return library.addresses
