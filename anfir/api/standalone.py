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

# From the values of a graph's arguments to its results.
Evaluate = Callable[..., Sequence[Any]]
Build = Callable[[FuncGraph], Evaluate]


def build_native(graph: FuncGraph) -> Evaluate:
    code = machine_code(graph)
    results = layouts.Tuple([layouts.LEAF] * len(graph.results))
    interface = Interface.of_values(code.outline, results)
    return NativeProgram(code, interface, slow_path()).entered_by(interface)


def build_numpy(graph: FuncGraph) -> Evaluate:
    program = NumPyProgram(graph)
    return lambda *values: program.evaluate(values)


def _finished(graph: FuncGraph, rules: Sequence[Rule]) -> FuncGraph:
    TYPED.set(graph, True)
    return typed_pipeline(rules).run(graph)


def to_native(graph: FuncGraph, rules: Sequence[Rule] = ()) -> Evaluate:
    with compiling():
        return build_native(_finished(graph, rules))


def to_numpy(graph: FuncGraph, rules: Sequence[Rule] = ()) -> Evaluate:
    with compiling():
        return build_numpy(_finished(graph, rules))
