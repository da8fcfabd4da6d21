"""Links the code of one program, and reports its exceptions."""

import functools
from collections.abc import Sequence
from typing import NoReturn

from anfir import ops
from anfir.backends.native import runtime
from anfir.backends.native.control import translate
from anfir.backends.native.entry import ENTRY, entry_module
from anfir.backends.native.jit import Library
from anfir.backends.native.runtime.memory import Context
from anfir.ir import CNode, FuncGraph
from anfir.ir.tracebacks import with_user_frames
from anfir.passes.guards import Interface


class NativeProgram:
    def __init__(self, graph: FuncGraph, interface: Interface, otherwise: int) -> None:
        """Calls that fail the guards go on to the entry at the address `otherwise`."""
        unit = translate(graph)
        entry = entry_module(graph, interface, otherwise, functools.partial(_report, unit.sites))
        self._library = Library([(unit.module, True), (entry, False)], [ENTRY], runtime.symbols())
        self.entry = self._library.addresses[ENTRY]


def _report(sites: Sequence[CNode], error: BaseException | None, context: bytes) -> NoReturn:
    words = memoryview(context).cast("q")
    trail = [sites[k] for k in words[Context.TRAIL :][: words[Context.TRAIL_LENGTH]]]
    if error is None:
        assert trail[0].prim is ops.check
        _, kind, message, *details = trail[0].operands
        numbers = [*words[Context.DETAILS :][: Context.DETAILS_SIZE], *["?"] * len(details)]
        error = kind.value(message.value.format(*numbers))
    raise with_user_frames(error, trail)


def llvm_text(graph: FuncGraph) -> str:
    """The program as it goes into LLVM, without its entry and the shared routines."""
    return translate(graph).module.text() + "\n"
