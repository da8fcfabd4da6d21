"""The CUDA back end: native code on the host, which hands large array work to a GPU.

Note [GPU]
----------
The program is the native back end's. Branches, loops, numbers, tiny arrays, views and tapes stay on
the host, at its speed. `placement.py` adds a second path to each operation on large arrays:

    if the work is large, or an operand is only on the device:
        allocate the results as usual, and call Python to start the kernels (`work/`)
    else:
        bring to the host what the operation touches, and run it there

An array is always named by its host address, so views and aliases need nothing new. Its block may
have a *mirror* in device memory (`mirrors.py`). The host pages of a block that only kernels use are
never touched, and cost nothing. A word in the block's header says which copy is current, so host
code pays one comparison for an array that has no mirror.

Kernels are queued on one stream. The host waits only when it needs data that a kernel makes, such
as a sum that decides a branch. So a check runs before anything that follows it, as on the CPU.

Nearly every kernel is a *sweep* (`work/sweeps.py`), written once for a `Grid` of threads. A grid
becomes PTX for a GPU, or a loop over the thread indices for the emulator that the tests use.

Invariant: which thread adds which terms follows from shapes and strides alone, and no float is
added atomically. So a call gives the same bits each time.
"""

from anfir.backends.cuda.dlpack import Imports
from anfir.backends.cuda.program import CudaProgram

__all__ = ["CudaProgram", "Imports"]
