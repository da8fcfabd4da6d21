"""Compiles typed graphs that have no Python function behind them."""

from collections.abc import Callable, Sequence
from typing import Any

from anfir.backends.native import NativeProgram, slow_path
from anfir.backends.native.compiler import machine_code
from anfir.backends.numpy import NumPyProgram
from anfir.calling.interface import Interface
from anfir.compiling import compiling
from anfir.ir import FuncGraph
from anfir.ops import layouts
from anfir.ops.attributes import TYPED
from anfir.passes.pipeline import typed_pipeline
from anfir.passes.rewriting import Rule


def _finished(graph: FuncGraph, rules: Sequence[Rule]) -> FuncGraph:
    TYPED.set(graph, True)
    return typed_pipeline(rules).run(graph)


def to_native(graph: FuncGraph, rules: Sequence[Rule] = ()) -> Callable[..., Sequence[Any]]:
    """The result takes the values of the graph's arguments, and gives its results."""
    with compiling():
        code = machine_code(_finished(graph, rules))
        interface = Interface.of_values(
            code.outline, layouts.Tuple([layouts.LEAF] * len(graph.results))
        )
        return NativeProgram(code, interface, slow_path()).entered_by(interface)


def to_numpy(graph: FuncGraph, rules: Sequence[Rule] = ()) -> Callable[..., Sequence[Any]]:
    with compiling():
        program = NumPyProgram(_finished(graph, rules))
    return lambda *values: program.evaluate(values)
