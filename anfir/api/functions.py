"""What `compile` returns: a callable that keeps one program for each signature."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import MethodType
from typing import Any, ClassVar

import attrs

from anfir.api import nan_tracking, standalone
from anfir.api.explain import explain
from anfir.api.plugins import Plugins, installed
from anfir.backends.llvm.jit import target
from anfir.backends.native import MachineCode, NativeCallable, NativeProgram, slow_path
from anfir.backends.native.entry.host import require_known_host
from anfir.backends.native.runtime.threads import thread_count
from anfir.backends.numpy import NumPyProgram
from anfir.cache.programs import Stored
from anfir.calling.ambient import HUNTING_NANS
from anfir.calling.interface import Interface, Outline
from anfir.calling.sources import Arguments
from anfir.compiling import compiling, lock
from anfir.errors import CompileError, compile_error
from anfir.ir import FuncGraph
from anfir.library.emit.transforms import Compiled, Transformed
from anfir.passes.manager import Observer
from anfir.passes.observers import Saver, Snapshots, snapshot
from anfir.passes.pipeline import source_pipeline, typed_pipeline
from anfir.passes.specialize import Request, SizeHistory

MAX_COMPILATIONS = 256


@attrs.frozen
class Options:
    plugins: tuple[object, ...] = ()
    save_graphs: Path | None = None


class Compilation:
    def __init__(self, graph: FuncGraph, interface: Interface, is_finished: bool = True) -> None:
        self._graph, self._is_finished, self.interface = graph, is_finished, interface
        self.program: Any = None
        self.reason = ""  # why the one before would not do

    @property
    def graph(self) -> FuncGraph:
        """For a program from the disk cache, the later passes run only when this is asked for."""
        with compiling():
            if not self._is_finished:
                typed_pipeline(backend=standalone.to_native, is_observed=False).run(self._graph)
                self._is_finished = True
        return self._graph

    @property
    def _of_values(self) -> Interface:
        of_values = Interface.of_values(self.interface.outline, self.interface.result)
        return attrs.evolve(of_values, handled=self.interface.handled)

    @functools.cached_property
    def on_values(self) -> Callable[..., Any]:
        """Takes the graph's own arguments, and writes nothing back to the caller's objects."""
        with lock:
            return self.program.entered_by(self._of_values)  # type: ignore[no-any-return]

    def watched(self, *values: Any) -> Any:
        """Like `on_values`, but a NaN in the result raises."""
        return nan_tracking.watched(self.graph, self._of_values, values)


class CompiledFunction(Compiled):
    backend: ClassVar[str]
    compile_graph: ClassVar["staticmethod[..., Any]"]

    def __init__(self, function: Any, options: Options) -> None:
        original = function
        while isinstance(original, Transformed):
            original = original.function
        functools.update_wrapper(self, original, updated=())  # type: ignore[arg-type]
        self.function, self.options = function, options
        self._history = SizeHistory()
        self._compilations: list[Compilation] = []

    @property
    def compilations(self) -> int:
        """How many signatures have been compiled."""
        return len(self._compilations)

    def stages(self, /, *args: Any, **kwargs: Any) -> dict[str, FuncGraph]:
        """The graph after each pass, in order, for a first call with these arguments."""
        snapshots = Snapshots()
        self.lower(*_flat(args, kwargs), SizeHistory(), [snapshots])
        return snapshots.stages

    def record(self, /, *args: Any, **kwargs: Any) -> FuncGraph:
        """Run once on the NumPy back end. Each node of the result that ran holds its last value."""
        arguments, keywords = _flat(args, kwargs)
        graph, interface = self.lower(arguments, keywords, SizeHistory())
        recorded = snapshot(graph)
        NumPyProgram(recorded, record=True).call(interface, arguments)
        return recorded

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What became of each line in the program for these arguments. It is not run."""
        graph = self.compilation(*_flat(args, kwargs)).graph
        reasons = [compilation.reason for compilation in self._compilations[1:]]
        return explain(graph, self.backend == "native", reasons)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Give a `custom_vjp` function its rules."""
        Transformed.defvjp(self.function, fwd, bwd)

    def lower(
        self,
        arguments: Arguments,
        keywords: tuple[str, ...],
        history: SizeHistory,
        observers: Sequence[Observer] = (),
    ) -> tuple[FuncGraph, Interface]:
        """Run the pipeline."""
        with compiling(), nan_tracking.hunting(False):
            request = Request(self.function, arguments, keywords, history)
            graph = Plugins(self.options.plugins).compile(
                request, observers, type(self).compile_graph
            )
            request.interface.outline = Outline.of(graph)
        return graph, request.interface

    def compilation(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """The one for this call, which is made if there is none."""
        with lock, nan_tracking.hunting(False):
            reasons = []
            for known in reversed(self._compilations):
                reasons.append(known.interface.objection(arguments, keywords))
                if not reasons[-1]:
                    return known
            if self.compilations == MAX_COMPILATIONS:
                cause = f"this function has {MAX_COMPILATIONS} signatures, and now {reasons[0]}"
                raise compile_error(cause, self._compilations[0].graph.debug_info.call_path)
            with compiling():
                self._compilations.append(new := self._compile(arguments, keywords))
            new.reason = "".join(reasons[:1])
            return new

    def _lowered(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        folder = self.options.save_graphs
        observers = [Saver(folder)] if folder else []
        return Compilation(*self.lower(arguments, keywords, self._history, observers))

    def _hunt_nans(self, arguments: Arguments, keywords: tuple[str, ...]) -> Any:
        """A program with no outward effect runs at full speed, and again if it must be watched."""
        found = self.compilation(arguments, keywords)
        if found.interface.outline.has_io or found.interface.outline.may_overlap:
            return nan_tracking.watched(found.graph, found.interface, arguments)
        inputs = found.interface.copied(found.interface.values(arguments), only_written=True)
        result = found.on_values(*found.interface.values(arguments))
        if nan_tracking.holds_nan(result):
            found.watched(*inputs)
        return result

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (type(self), (self.function, self.options))

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', self.function)}>"


def _flat(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, tuple[str, ...]]:
    return (*args, *kwargs.values()), tuple(kwargs)


class NumPyFunction(CompiledFunction):
    backend = "numpy"
    compile_graph = staticmethod(standalone.to_numpy)

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        compilation = self._lowered(arguments, keywords)
        compilation.program = NumPyProgram(compilation.graph)
        return compilation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, keywords = _flat(args, kwargs)
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, keywords)
        compilation = self.compilation(arguments, keywords)
        return compilation.program.call(compilation.interface, arguments)


class _Unavailable(NumPyFunction):
    """For a host without native code. Only a call is refused, so another back end can wrap it."""

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        require_known_host()
        return super()._compile(arguments, keywords)


class NativeFunction(NativeCallable, CompiledFunction):
    """The newest program's entry is called first, and each hands a miss to the one before."""

    backend = "native"
    compile_graph = staticmethod(standalone.to_native)

    def __new__(cls, function: Any, options: Options) -> Any:
        try:
            require_known_host()
        except CompileError:
            return _Unavailable(function, options)
        return super().__new__(cls)

    def __init__(self, function: Any, options: Options) -> None:
        CompiledFunction.__init__(self, function, options)
        with lock:
            self._entry = slow_path()

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        thread_count()  # a bad setting is told at once, whatever the program needs
        # Plugins are code that no key covers, and they and the verifier must see the passes run.
        if self.options != Options() or installed() or os.environ.get("ANFIR_VERIFY") == "1":
            compilation = self._lowered(arguments, keywords)
            code = MachineCode.of(compilation.graph)
        else:
            request = Request(self.function, arguments, keywords, self._history)
            stored = Stored(
                typed := source_pipeline(request).run(FuncGraph()), f"{target()} {thread_count()}"
            )
            compilation = Compilation(typed, request.interface, is_finished=False)
            if (found := stored.load()) is None:
                stored.save(found := MachineCode.of(compilation.graph))
            code = found
        compilation.interface.outline = code.outline
        compilation.program = NativeProgram(code, compilation.interface, self._entry)
        self._entry = compilation.program.entry
        return compilation

    def _on_miss(self, arguments: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any:
        names = keywords or ()
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, names)
        self.compilation(arguments, names)
        count = len(arguments) - len(names)
        return self(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


BACKENDS: dict[str, type[CompiledFunction]] = {"native": NativeFunction, "numpy": NumPyFunction}


def inherited(fn: object) -> tuple[type[CompiledFunction], Options]:
    """A transform of a compiled function keeps its back end and options."""
    if isinstance(fn, CompiledFunction):
        return type(fn), fn.options
    return NativeFunction, Options()


def backend_named(name: str) -> type[CompiledFunction]:
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {name!r}")
    return BACKENDS[name]
