"""Matrix products by cuBLAS, at the full precision of their dtype."""

import ctypes
from ctypes import byref, c_int, c_int64, c_void_p

from cuda import pathfinder

from anfir.backends.cuda.strided import Strided

_OUT_OF_MEMORY = 3
_MATRIX = c_void_p, c_int64, c_int64  # its start, its leading dimension, and the stack's stride
_SIGNATURE = (
    *(c_void_p, c_int, c_int, c_int64, c_int64, c_int64),
    *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int64),
)


def _check(status: int) -> None:
    if status:
        error = MemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise error(f"cuBLAS reports the status {status}")


def _described(x: Strided) -> tuple[int, int, int, int]:
    """Whether it lies by columns, and then its parts of `_MATRIX`."""
    (_, rows, columns), size = x.sizes, x.dtype.itemsize
    stack, down, across = (stride // size for stride in x.strides)
    if x.lies_by_rows:
        return 0, x.address, down if rows > 1 else columns, stack
    return 1, x.address, across if columns > 1 else rows, stack


class Cublas:
    def __init__(self) -> None:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
        self._handle = c_void_p()
        _check(library.cublasCreate_v2(byref(self._handle)))
        self._routines = {
            4: (library.cublasSgemmStridedBatched_64, ctypes.c_float),
            8: (library.cublasDgemmStridedBatched_64, ctypes.c_double),
        }
        for routine, _ in self._routines.values():
            routine.argtypes = _SIGNATURE

    def multiply(self, a: Strided, b: Strided, out: Strided, adds: bool) -> None:
        """cuBLAS reads by columns, so it is asked for the transpose, `b.T @ a.T`."""
        routine, number = self._routines[out.dtype.itemsize]
        (turn_a, *of_a), (turn_b, *of_b), (_, *of_out) = map(_described, (a, b, out))
        count, rows, columns = out.sizes
        shape = turn_b, turn_a, columns, rows, a.sizes[2]
        one, kept = byref(number(1)), byref(number(adds))
        _check(routine(self._handle, *shape, one, *of_b, *of_a, kept, *of_out, count))
