"""Links the code of one program, and reports its exceptions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from anfir import ops
from anfir.backends.native import runtime
from anfir.backends.native.callable import NativeCallable, slow_path
from anfir.backends.native.control import MAIN, translate
from anfir.backends.native.entry import ENTRY, entry_module
from anfir.backends.native.jit import Library
from anfir.backends.native.runtime.memory import Context
from anfir.ir import CNode, FuncGraph
from anfir.ir.tracebacks import with_user_frames
from anfir.passes.guards import Interface


class _Entry(NativeCallable):
    def __init__(self, library: Library, program: object) -> None:
        self._entry, self._keeps = library.addresses[ENTRY], (library, program)

    def _on_miss(self, *_: object) -> NoReturn:
        raise ValueError("these arguments do not have the extents that the program was made for")


class NativeProgram:
    def __init__(self, graph: FuncGraph, interface: Interface, otherwise: int) -> None:
        """Calls that fail the guards go on to the entry at the address `otherwise`."""
        unit = translate(graph)
        self._graph, self._report = graph, functools.partial(_report, unit.sites)
        entry = entry_module(graph, interface, otherwise, self._report)
        modules = [(unit.module, True), (entry, False)]
        self._library = Library(modules, [ENTRY, MAIN], runtime.address)
        self.entry = self._library.addresses[ENTRY]

    def entered_by(self, interface: Interface) -> Callable[..., Any]:
        """The same machine code behind another interface."""
        entry = entry_module(self._graph, interface, slow_path(), self._report)
        known = lambda name: self._library.addresses.get(name) or runtime.address(name)  # noqa: E731
        return _Entry(Library([(entry, False)], [ENTRY], known), self)


def _report(sites: Sequence[CNode], error: BaseException | None, context: bytes) -> NoReturn:
    words = memoryview(context).cast("q")
    trail = [sites[k] for k in words[Context.TRAIL :][: words[Context.TRAIL_LENGTH]]]
    if error is None and trail[0].prim is ops.check:
        _, kind, message, *details = trail[0].operands
        numbers = [*words[Context.DETAILS :][: Context.DETAILS_SIZE], *["?"] * len(details)]
        error = kind.value(message.value.format(*numbers))
    elif error is None:  # what fails without the GIL can only say where
        is_call = trail[0].prim is None
        error = RecursionError("maximum recursion depth exceeded") if is_call else MemoryError()
    raise with_user_frames(error, trail)


def llvm_text(graph: FuncGraph) -> str:
    """The program as it goes into LLVM, without its entry and the shared routines."""
    return translate(graph).module.text() + "\n"
