"""What `compile` returns: a callable that keeps one program for each signature."""

import contextlib
import copy
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import MethodType
from typing import Any, ClassVar

import attrs
import numpy as np

from anfir import nans
from anfir.backends.native import NativeCallable, NativeProgram, slow_path
from anfir.backends.numpy import NumPyProgram
from anfir.errors import CompileError, PassError, compile_error
from anfir.explain import explain
from anfir.ir import FuncGraph
from anfir.library.transforms import Compiled, Transformed
from anfir.passes.guards import HUNTING_NANS, Arguments, Interface
from anfir.passes.manager import Observer
from anfir.passes.observers import Saver, Snapshots, snapshot
from anfir.passes.specialize import Request, SizeHistory
from anfir.plugins import Plugins

MAX_COMPILATIONS = 256
_COMPILER_FRAMES = 20_000  # parsing and specialising recurse as deep as the program nests
_lock = threading.RLock()  # LLVM's context, and the recursion limit, belong to the process


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _COMPILER_FRAMES)
        try:
            yield
        except RecursionError:
            raise CompileError(
                "the program, or one of its arguments, is nested too deeply"
            ) from None
        except PassError:
            raise
        except CompileError as error:  # it is about the user's code, so our frames are noise
            raise CompileError(*error.args) from None
        finally:
            sys.setrecursionlimit(limit)


@attrs.frozen
class Options:
    plugins: tuple[object, ...] = ()
    save_graphs: Path | None = None


@attrs.frozen(slots=False)
class Compilation:
    graph: FuncGraph
    interface: Interface
    program: Any
    reason: str  # why the one before would not do

    @functools.cached_property
    def on_values(self) -> Callable[..., Any]:
        """Takes the graph's own arguments, and writes nothing back to the caller's objects."""
        with _lock:
            return self.program.entered_by(Interface.of_values(self.graph, self.interface.result))  # type: ignore[no-any-return]

    def watched(self, *values: Any) -> Any:
        """Like `on_values`, but a NaN in the result raises."""
        interface = Interface.of_values(self.graph, self.interface.result)
        return nans.watched(self.graph, interface, values)


def copied_inputs(graph: FuncGraph, inputs: Sequence[Any], only_written: bool = False) -> list[Any]:
    """For a later run of the graph. The buffers of `grad_into` stay the caller's."""
    wanted = graph.flags.get("written", ()) if only_written else range(len(inputs))
    wanted = set(wanted).difference(graph.flags.get("collecting", ()))
    return [
        copy.copy(x) if k in wanted and type(x) in (np.ndarray, list) else x
        for k, x in enumerate(inputs)
    ]


class CompiledFunction(Compiled):
    backend: ClassVar[str]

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
        with compiling(), nans.hunting(False):
            request = Request(self.function, arguments, keywords, history)
            graph = Plugins(self.options.plugins).compile(request, observers)
            request.interface.describe(graph)
        return graph, request.interface

    def compilation(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """The one for this call, which is made if there is none."""
        with _lock, nans.hunting(False):
            reasons = []
            for known in reversed(self._compilations):
                reasons.append(known.interface.objection(arguments, keywords))
                if not reasons[-1]:
                    return known
            if self.compilations == MAX_COMPILATIONS:
                cause = f"this function has {MAX_COMPILATIONS} signatures, and now {reasons[0]}"
                raise compile_error(cause, self._compilations[0].graph.debug_info.call_path)
            folder = self.options.save_graphs
            graph, interface = self.lower(
                arguments, keywords, self._history, [Saver(folder)] if folder else []
            )
            with compiling():
                program = self._build(graph, interface)
            self._compilations.append(Compilation(graph, interface, program, "".join(reasons[:1])))
            return self._compilations[-1]

    def _hunt_nans(self, arguments: Arguments, keywords: tuple[str, ...]) -> Any:
        """A program with no outward effect runs at full speed, and again if it must be watched."""
        found = self.compilation(arguments, keywords)
        if found.graph.effect_info.io or found.graph.flags["overlapping"]:
            return nans.watched(found.graph, found.interface, arguments)
        inputs = copied_inputs(found.graph, found.interface.values(arguments), only_written=True)
        result = found.on_values(*found.interface.values(arguments))
        if nans.holds_nan(result):
            found.watched(*inputs)
        return result

    def _build(self, graph: FuncGraph, interface: Interface) -> Any:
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

    def _build(self, graph: FuncGraph, interface: Interface) -> NumPyProgram:
        return NumPyProgram(graph)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, keywords = _flat(args, kwargs)
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, keywords)
        compilation = self.compilation(arguments, keywords)
        return compilation.program.call(compilation.interface, arguments)


class NativeFunction(NativeCallable, CompiledFunction):
    """The newest program's entry is called first, and each hands a miss to the one before."""

    backend = "native"

    def __init__(self, function: Any, options: Options) -> None:
        CompiledFunction.__init__(self, function, options)
        with _lock:
            self._entry = slow_path()

    def _build(self, graph: FuncGraph, interface: Interface) -> NativeProgram:
        program = NativeProgram(graph, interface, self._entry)
        self._entry = program.entry
        return program

    def _on_miss(self, arguments: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any:
        names = keywords or ()
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, names)
        self.compilation(arguments, names)
        count = len(arguments) - len(names)
        return self(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


BACKENDS: dict[str, type[CompiledFunction]] = {"native": NativeFunction, "numpy": NumPyFunction}


def backend_named(name: str) -> type[CompiledFunction]:
    if name not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {name!r}")
    return BACKENDS[name]
