"""A device made of the host: the same kernels, with loops over the blocks and their threads.

Its memory is apart from the program's, so a missing transfer shows as it would on a GPU.
"""

import contextlib
import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from anfir.backends.cuda.devices.base import KERNEL, THREADS, Device, Grid, Launch
from anfir.backends.cuda.strided import Strided
from anfir.backends.llvm.code import Code, Module, Val
from anfir.backends.llvm.elements import Elements
from anfir.backends.llvm.forms import I64, PTR
from anfir.backends.llvm.jit import Library, compile_object
from anfir.backends.native import runtime

_POISON = 0xFF  # as a float, NaN
_FENCE = 64  # bytes on each side of an allocation, which must stay poison


class _HostGrid(Grid):
    def __init__(self, code: Code, block: Val) -> None:
        self.code, self.elements, self.block = code, Elements(code), block
        self._positions = itertools.count()

    def next_word(self) -> Val:
        with self.code.at_entry():
            return self.code.parameters[0].load(I64, next(self._positions))

    def pointer(self, address: Val) -> Val:
        return address.to(PTR)

    def shared(self, length: int) -> Val:
        return self.code.stack(f"[{length} x i8], align 16")

    @contextlib.contextmanager
    def threads(self) -> Iterator[Val]:
        with self.code.count(0, THREADS) as k:
            yield THREADS - 1 - k  # backwards, so that no kernel comes to rely on their order


class Emulator(Device):
    capacity = 1 << 32  # bytes

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.allocations: dict[int, Any] = {}
        self._kernels: dict[str, Launch] = {}

    def _selected(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def wait(self) -> None:
        """Its work is done at once."""

    _wait_for_every_stream = wait

    def allocate(self, length: int) -> int:
        if length > self.capacity:
            raise MemoryError(f"unable to allocate {length:,} bytes on the emulated GPU")
        memory = np.full(length + 2 * _FENCE, _POISON, np.uint8)
        self.allocations[address := memory.ctypes.data + _FENCE] = memory
        return int(address)

    def free(self, address: int) -> None:
        memory = self.allocations.pop(address)
        fences = memory[:_FENCE], memory[-_FENCE:]
        assert np.all(np.equal(fences, _POISON)), "a kernel wrote outside its array"
        memory.fill(_POISON)

    def upload(self, target: int, source: int, length: int) -> None:
        ctypes.memmove(target, source, length)

    def download(self, target: int, source: int, length: int) -> None:
        ctypes.memmove(target, source, length)

    def compile(self, write: Callable[[Grid], None]) -> Launch:
        module = Module("kernel")
        code = module.function(KERNEL, None, [PTR, I64])
        with code.count(0, code.parameters[1]) as block:
            write(_HostGrid(code, block))
        if (text := module.text()) not in self._kernels:
            self._kernels[text] = _linked(module)
        return self._kernels[text]

    def multiply(self, a: Strided, b: Strided, out: Strided, adds: bool) -> None:
        with np.errstate(all="ignore"):
            product, target = a.as_ndarray() @ b.as_ndarray(), out.as_ndarray()
            target[...] = target + product if adds else product


def _linked(module: Module) -> Launch:
    library = Library([compile_object(module, is_hot=False)], [KERNEL], runtime.address)
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)

    def launch(blocks: int, words: Sequence[int]) -> None:
        prototype(library.addresses[KERNEL])(struct.pack(f"{len(words)}q", *words), blocks)

    return launch
