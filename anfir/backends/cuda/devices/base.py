"""What every device offers, and the grid of threads for which kernels are written."""

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

from anfir.backends.cuda.strided import Strided
from anfir.backends.llvm.code import Code, Val
from anfir.backends.llvm.elements import Elements

THREADS = 256  # in a block
KERNEL = "sweep"  # the symbol of every kernel, each in a module of its own
Launch: TypeAlias = Callable[[int, Sequence[int]], None]  # takes the number of blocks, and words


class Grid(abc.ABC):
    """The code of one block of threads. Its arguments are 64-bit words."""

    code: Code
    elements: Elements
    block: Val

    @abc.abstractmethod
    def next_word(self) -> Val: ...

    @abc.abstractmethod
    def pointer(self, address: Val) -> Val: ...

    @abc.abstractmethod
    def shared(self, length: int) -> Val:
        """Bytes that the threads of a block share."""

    @abc.abstractmethod
    def threads(self) -> AbstractContextManager[Val]:
        """Each thread runs the code inside, once all have finished the code before it.

        No value may leave it, except through shared memory.
        """


class Device(abc.ABC):
    """Copies and kernels take effect in the order in which they are asked for."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.returned: list[int] = []  # the memory of results that their users have dropped

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """All other methods need this. When it ends, all work is done."""
        with self._selected():
            if count := len(self.returned):
                self._wait_for_every_stream()  # another library may still be reading them
            with contextlib.suppress(IndexError):  # another thread took them
                for _ in range(count):
                    self.free(self.returned.pop(0))
            try:
                yield
            finally:
                self.wait()

    @abc.abstractmethod
    def _selected(self) -> AbstractContextManager[None]: ...

    @abc.abstractmethod
    def _wait_for_every_stream(self) -> None: ...

    @abc.abstractmethod
    def wait(self) -> None: ...

    @abc.abstractmethod
    def allocate(self, length: int) -> int:
        """Raises MemoryError if the device is full."""

    @abc.abstractmethod
    def free(self, address: int) -> None: ...

    @abc.abstractmethod
    def upload(self, target: int, source: int, length: int) -> None:
        """The source may change as soon as this returns."""

    @abc.abstractmethod
    def download(self, target: int, source: int, length: int) -> None:
        """Waits for the work before it."""

    @abc.abstractmethod
    def compile(self, write: Callable[[Grid], None]) -> Launch: ...

    @abc.abstractmethod
    def multiply(self, a: Strided, b: Strided, out: Strided, adds: bool) -> None:
        """`out = a @ b`, or `out += a @ b`, for stacks of matrices that BLAS could take."""
