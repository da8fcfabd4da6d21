"""Lets `except`, `finally` and `with` act on what a signal handler raises, as after Ctrl-C.

Note [Signals]
--------------
A back end runs Python's signal handlers wherever it looks for Ctrl-C, which may be in the middle
of a kernel. An exception there ends the call, since the program is in no state that Python could
have been in. But `lower_try` needs every way out of a `try` to be a branch in the graph.

So inside a `try` that *hears signals*, the exception is deferred, and the graph asks for it:

    defer_signals(1)
    for i in range(n):
        if has_signal(): raise take_signal()     what `lower_try` makes of a `signal_point`
        ...
    defer_signals(-1)
    if has_signal(): raise take_signal()         still caught by this `try`

The specialiser puts a `signal_point` in each of the user's loops, if the program has such a `try`
at all. `lower_try` drops those that are outside any such `try`, so those loops pay nothing.
Library loops have none: like Python's own C code, they finish first and leave containers whole.

A second exception while one waits ends the call at once.
"""

from collections.abc import Iterable

from anfir import ops
from anfir.ir import FuncGraph, Node, ValueNode, graphs, statements
from anfir.ops.attributes import HEARS_SIGNALS
from anfir.passes.editing import replace_nodes

# Numerical code catches these in hot loops, and signal handlers hardly raise them. If one does,
# `past_handlers` makes it a refusal.
_ROUTINE = ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError


def may_come_from_signal(kinds: Iterable[type[BaseException]]) -> bool:
    return not all(issubclass(kind, _ROUTINE) for kind in kinds)


def end_deferral(failed: Node, error: Node) -> tuple[Node, Node]:
    """After the body of a `try`: whether it has failed, now counting signals, and with what."""
    ops.defer_signals(ops.constant(-1))
    is_signalled = ops.has_signal()
    (error,) = ops.branch(is_signalled, lambda: [ops.take_signal()], lambda: [error])
    return ops.bitwise_or(failed, is_signalled), error


def drop_signal_points(root: FuncGraph) -> bool:
    """Of all graphs but those that a `try` which hears signals may run."""
    bodies = (ops.Try(node).body for node in statements(root) if HEARS_SIGNALS.is_on(node))
    heard = {graph for body in bodies for graph in graphs(body)}
    others = (graph for graph in graphs(root) if graph not in heard)
    holders = [x for x in others if any(node.prim is ops.signal_point for node in x.order)]
    for graph in holders:
        graph.order = [node for node in graph.order if node.prim is not ops.signal_point]
    return bool(holders)


def ignore_signals(function: FuncGraph) -> None:
    """For a function that runs again for its derivative, and must then take the same path."""
    dropped: dict[Node, Node] = {}
    for node in statements(function):
        HEARS_SIGNALS.pop(node)
        if node.prim in (ops.has_signal, ops.defer_signals):
            dropped[node] = ValueNode(False)
    drop_signal_points(function)
    replace_nodes(function, dropped)
