"""The Python side of a running program: what its native code calls."""

import struct
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

from anfir.backends.cuda.mirrors import Mirrors, Use
from anfir.backends.cuda.strided import Numbers, Strided
from anfir.backends.cuda.work.workspace import Workspace
from anfir.ir.types import DType
from anfir.ops.boxing import Assembler

# It takes arrays on the device and other words. It gives False to leave the work to the host.
Work: TypeAlias = Callable[[Workspace, Sequence[Strided], Numbers], bool]


class Current(threading.local):
    """Of the innermost call on this thread."""

    mirrors: Mirrors
    released: list[int]  # that of `mirrors`, where a block's destructor finds it
    results: Assembler
    add_inputs: Callable[[Sequence[int]], None]


current = Current()


def _words(packed: bytes) -> Numbers:
    return struct.unpack(f"{len(packed) // 8}q", packed)


def begin(packed: bytes) -> None:
    in_step, ahead, *blocks = _words(packed)
    current.mirrors.begin((in_step, ahead))
    current.add_inputs(blocks)


def to_host(packed: bytes) -> None:
    block, start, stop, use = _words(packed)
    current.mirrors.forget_released()
    current.mirrors.to_host(block, range(start, stop), Use(use))


def hand_over(packed: bytes) -> None:
    current.mirrors.forget_released()
    current.mirrors.hand_over(everything=bool(*_words(packed)))


class Operation:
    """Takes each array as its block, data, extents and strides, and then other words."""

    def __init__(self, work: Work, arrays: Sequence[tuple[DType, int, Use]]) -> None:
        self._work, self._arrays = work, arrays

    def __call__(self, packed: bytes) -> bool:
        words, mirrors, at, arrays = _words(packed), current.mirrors, 0, []
        mirrors.forget_released()
        space, has_run = Workspace(mirrors.device), False
        try:
            for dtype, ndim, use in self._arrays:
                block, middle, end = words[at], at + 2 + ndim, at + 2 + 2 * ndim
                array = Strided(dtype, words[at + 1], words[at + 2 : middle], words[middle:end])
                if 0 in array.sizes:
                    return False
                arrays.append(mirrors.on_device(block, array, use, space))
                at = end
            has_run = self._work(space, arrays, words[at:])
            return has_run
        finally:
            mirrors.settle(has_run)
            space.clear()
