"""A GPU, through NVIDIA's driver. All work goes to the default stream of its primary context."""

import contextlib
import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import driver

from anfir.backends.cuda.devices.base import KERNEL, THREADS, Device, Grid, Launch
from anfir.backends.cuda.devices.cublas import Cublas
from anfir.backends.cuda.devices.ptx import kernel_text, ptx_of
from anfir.backends.cuda.strided import Strided
from anfir.errors import CompileError

_STREAM = driver.CUstream(driver.CU_STREAM_LEGACY)
_MAX_WORDS = 4095  # of one kernel's arguments


def _checked(outcome: tuple[Any, ...]) -> Any:
    if status := outcome[0]:
        is_full = status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (MemoryError if is_full else RuntimeError)(f"the GPU's driver reports {status.name}")
    return outcome[-1]


class _Arguments(threading.local):
    """The driver takes a pointer to each."""

    def __init__(self) -> None:
        self.words = (ctypes.c_int64 * _MAX_WORDS)()
        start = ctypes.addressof(self.words)
        self._pointers = (ctypes.c_void_p * _MAX_WORDS)(*range(start, start + 8 * _MAX_WORDS, 8))
        self.address = ctypes.addressof(self._pointers)


_arguments = _Arguments()


def _launch(function: Any, blocks: int, words: Sequence[int]) -> None:
    struct.pack_into(f"{len(words)}q", _arguments.words, 0, *words)
    shape = blocks, 1, 1, THREADS, 1, 1
    _checked(driver.cuLaunchKernel(function, *shape, 0, _STREAM, _arguments.address, 0))


@functools.cache
def _libdevice() -> bytes:
    return Path(pathfinder.find_bitcode_lib("device")).read_bytes()


class Gpu(Device):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        try:
            _checked(driver.cuInit(0))
            handle = _checked(driver.cuDeviceGet(number))
        except RuntimeError as error:  # the bindings raise it too, if there is no driver
            cause = str(error).splitlines()[0]
            raise CompileError(
                f'backend="cuda" found no NVIDIA GPU that it can use: {cause}\n'
                "hint: `nvidia-smi` shows whether the driver is installed and sees one"
            ) from None
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(handle))
        self._kernels: dict[str, Launch] = {}
        with self._selected():
            self._pool = _pool_on(number, kept=_checked(driver.cuDeviceTotalMem(handle)) // 2)

    @contextlib.contextmanager
    def _selected(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def _wait_for_every_stream(self) -> None:
        _checked(driver.cuCtxSynchronize())

    def wait(self) -> None:
        _checked(driver.cuStreamSynchronize(_STREAM))

    def allocate(self, length: int) -> int:
        try:
            return int(_checked(driver.cuMemAllocFromPoolAsync(length or 1, self._pool, _STREAM)))
        except MemoryError:
            raise MemoryError(f"unable to allocate {length:,} bytes on the GPU") from None

    def free(self, address: int) -> None:
        _checked(driver.cuMemFreeAsync(address, _STREAM))

    def upload(self, target: int, source: int, length: int) -> None:
        _checked(driver.cuMemcpyHtoDAsync(target, source, length, _STREAM))
        if _is_pinned(source):  # other memory has been copied to a staging buffer by now
            self.wait()

    def download(self, target: int, source: int, length: int) -> None:
        _checked(driver.cuMemcpyDtoHAsync(target, source, length, _STREAM))
        self.wait()

    def compile(self, write: Callable[[Grid], None]) -> Launch:
        if (text := kernel_text(write)) not in self._kernels:
            module = _checked(driver.cuModuleLoadData(ptx_of(text, _libdevice()) + b"\0"))
            function = _checked(driver.cuModuleGetFunction(module, KERNEL.encode()))
            self._kernels[text] = functools.partial(_launch, function)
        return self._kernels[text]

    @functools.cached_property
    def _cublas(self) -> Cublas:
        return Cublas()

    def multiply(self, a: Strided, b: Strided, out: Strided, adds: bool) -> None:
        self._cublas.multiply(a, b, out, adds)


def _is_pinned(address: int) -> bool:
    return not driver.cuMemHostGetFlags(address)[0]


def _pool_on(number: int, kept: int) -> Any:
    """Between calls it holds on to so many bytes, and gives the rest back."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = number
    pool = _checked(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    _checked(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(kept)))
    return pool
