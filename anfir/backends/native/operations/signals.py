"""The exception of a signal handler that waits for a `try`. See Note [Signals]."""

from anfir import ops
from anfir.backends.llvm.code import Val
from anfir.backends.llvm.forms import I64, PTR
from anfir.backends.native.function import Function
from anfir.backends.native.operations.table import native
from anfir.backends.native.runtime.memory import Context
from anfir.ir import CNode, Node


@native(ops.defer_signals)
def _defer_signals(f: Function, node: CNode, step: Node) -> None:
    f.context.store(f.context.load(I64, Context.DEFERRING) + f.scalar(step), Context.DEFERRING)


@native(ops.has_signal)
def _has_signal(f: Function, node: CNode) -> Val:
    return f.context.load(PTR, Context.SIGNAL) != 0


@native(ops.take_signal)
def _take_signal(f: Function, node: CNode) -> Val:
    block = f.context.load(PTR, Context.SIGNAL)
    f.context.store(0, Context.SIGNAL)
    return block
