"""Runs the compiler for a `CompiledFunction`. Importing this module loads the compiler."""

from collections.abc import Sequence
from pathlib import Path

from anfir.api import standalone
from anfir.api.explain import explain
from anfir.api.nan_tracking import holds_nan, watched
from anfir.api.plugin_programs import PluginProgram
from anfir.api.plugins import Plugins
from anfir.backends.native.compiler import machine_code
from anfir.backends.numpy import NumPyProgram
from anfir.calling.ambient import hunting
from anfir.calling.interface import Interface, Outline
from anfir.compiling import compiling
from anfir.ir import FuncGraph
from anfir.passes.manager import Observer
from anfir.passes.observers import Saver, Snapshots, snapshot
from anfir.passes.pipeline import source_pipeline, typed_pipeline
from anfir.passes.specialize import Request, SizeHistory

__all__ = [
    "NumPyProgram",
    "PluginProgram",
    "Plugins",
    "Request",
    "SizeHistory",
    "Snapshots",
    "explain",
    "holds_nan",
    "machine_code",
    "snapshot",
    "watched",
]


def observed(
    request: Request, backend: str, plugins: Sequence[object], observers: Sequence[Observer]
) -> tuple[FuncGraph, Interface]:
    """The whole pipeline, as plugins have edited it."""
    with compiling(), hunting(False):
        graph = Plugins(plugins).compile(request, observers, backend)
        request.interface.outline = Outline.of(graph)
    return graph, request.interface


def savers(folder: Path | None, plugins: Sequence[object]) -> list[Observer]:
    return [Saver(folder, Plugins(plugins).names)] if folder else []


def specialized(request: Request) -> FuncGraph:
    return source_pipeline(request).run(FuncGraph())


def finished(typed: FuncGraph) -> FuncGraph:
    """The rest of the standard pipeline, for native code."""
    with compiling():
        return typed_pipeline(backend=standalone.to_native, is_observed=False).run(typed)
