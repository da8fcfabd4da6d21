"""What `compile` returns: a callable that keeps one program for each signature."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import attrs

from anfir import loading
from anfir.api.entry_points import declared
from anfir.api.replaying import until_done, warn_of_fallbacks
from anfir.backends.llvm.jit import target
from anfir.backends.native import DECLINED, MachineCode, NativeCallable, NativeProgram, slow_path
from anfir.backends.native.host import require_known_host
from anfir.backends.native.runtime.threads import thread_count
from anfir.cache.programs import Stored
from anfir.cache.warm_start import WarmStart
from anfir.calling.ambient import HUNTING_NANS, hunting
from anfir.calling.budget import TapeIsFull
from anfir.calling.devices import StandIn
from anfir.calling.innermost import innermost
from anfir.calling.interface import Interface
from anfir.calling.replay.log import Log
from anfir.calling.replay.profile import Miss, Profile
from anfir.calling.sources import Arguments
from anfir.calling.transforms import Compiled, Transformed
from anfir.compiling import compiling, lock
from anfir.errors import CompileError, LostGradient, PassError, compile_error
from anfir.ir import FuncGraph

if TYPE_CHECKING:
    from anfir.api import lowering
    from anfir.passes.manager import Observer
    from anfir.passes.specialize import SizeHistory
else:

    class _Lowering:
        """`api/lowering.py`, imported on first use: a warm start needs none of the compiler."""

        def __getattr__(self, name: str) -> object:
            return getattr(loading.load("anfir.api.lowering"), name)

    lowering = _Lowering()

MAX_COMPILATIONS = 256
MAX_TRIED = 4  # open programs whose entries are tried before Python tests the guards


@attrs.frozen
class Options:
    plugins: tuple[object, ...] = ()
    save_graphs: Path | None = None
    is_strict: bool = False
    backend: str = ""  # the name of a plugin's


class Compilation:
    """A program and how to call it. One from a warm start has no graph."""

    def __init__(self, interface: Interface, graph: Callable[[], FuncGraph] | None) -> None:
        self.interface, self._graph = interface, graph and functools.cache(graph)
        self.program: Any = None
        self.reason = ""  # why the one before would not do
        self.history: Callable[[], SizeHistory] | None = None  # as it was once this was compiled

    @property
    def has_graph(self) -> bool:
        return self._graph is not None

    @property
    def graph(self) -> FuncGraph:
        """For a program from the disk cache, the later passes run only when this is asked for."""
        assert self._graph is not None
        with lock:
            return self._graph()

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
        return lowering.watched(self.graph, self._of_values, values)


class CompiledFunction(Compiled):
    backend: str

    def __init__(self, function: Any, options: Options) -> None:
        original = function
        while isinstance(original, Transformed):
            original = original.function
        functools.update_wrapper(self, original, updated=())  # type: ignore[arg-type]
        self.function, self.options = function, options
        self._history: Callable[[], SizeHistory] = functools.cache(lambda: lowering.SizeHistory())
        self._compilations: list[Compilation] = []
        self._retired: list[Compilation] = []
        self._profile = Profile(options.is_strict, functools.partial(_on_host, self.backend))

    @property
    def compilations(self) -> int:
        """How many signatures have been compiled."""
        return len(self._compilations)

    def stages(self, /, *args: Any, **kwargs: Any) -> dict[str, FuncGraph]:
        """The graph after each pass, in order, of the program that this call would run."""
        snapshots, call = lowering.Snapshots(), _flat(args, kwargs)
        serving = (x for x in reversed(self._compilations) if not x.interface.objection(*call))
        history = next((x.history for x in serving if x.history), self._history)
        self.lower(*call, history().copy(), [snapshots])
        return snapshots.stages

    def record(self, /, *args: Any, **kwargs: Any) -> FuncGraph:
        """Run once on the NumPy back end. Each node of the result that ran holds its last value."""
        arguments, keywords = _flat(args, kwargs)

        def once(log: Log) -> FuncGraph:
            graph, interface = self.lower(arguments, keywords, lowering.SizeHistory())
            recorded, log.written = lowering.snapshot(graph), _written(interface, arguments)
            lowering.NumPyProgram(recorded, record=True).call(interface, arguments)
            return recorded

        return until_done(Log(self._profile, arguments), once, self._retire)  # type: ignore[no-any-return]

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What became of each line in the program for these arguments. It is not run."""
        graph = self._final_graph(*_flat(args, kwargs))
        reasons = [compilation.reason for compilation in self._compilations[1:]]
        plugins = lowering.Plugins(self.options.plugins).names
        return lowering.explain(graph, self.backend, reasons, plugins)

    def _final_graph(self, arguments: Arguments, keywords: tuple[str, ...]) -> FuncGraph:
        return self.with_graph(arguments, keywords).graph

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Give a `custom_vjp` function its rules."""
        Transformed.defvjp(self.function, fwd, bwd)

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Give a `custom_jvp` function its rule. Also a decorator."""
        return Transformed.defjvp(self.function, rule)

    def lower(
        self,
        arguments: Arguments,
        keywords: tuple[str, ...],
        history: SizeHistory,
        observers: Sequence[Observer] = (),
    ) -> tuple[FuncGraph, Interface]:
        """Run the pipeline."""
        request = lowering.Request(self.function, arguments, keywords, history, self._profile)
        return lowering.observed(request, self.backend, self.options.plugins, observers)

    def with_graph(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """The compilation for this call, which is made again if it came from a warm start."""
        return self.compilation(arguments, keywords)

    def compilation(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """The one for this call, which is made if there is none."""
        with lock, hunting(False):
            reasons = []
            for known in reversed(self._compilations):
                reasons.append(known.interface.objection(arguments, keywords))
                if not reasons[-1]:
                    return known
            if self.compilations == MAX_COMPILATIONS:
                cause = f"this function has {MAX_COMPILATIONS} signatures, and now {reasons[0]}"
                raise compile_error(cause, self._compilations[0].interface.path)
            with compiling():
                self._compilations.append(new := self._with_gradients(arguments, keywords))
            new.reason, new.history = "".join(reasons[:1]), self._history
            self._history = _copied_when_needed(self._history)
        warn_of_fallbacks(new.interface, self._profile)
        return new

    def _with_gradients(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """SciPy's own Python is compiled only where a derivative has to pass through it."""
        while True:
            try:
                return self._compile(arguments, keywords)
            except PassError:
                raise
            except CompileError as error:
                profile = self._profile
                if (
                    isinstance(error, LostGradient)
                    and profile.from_source.get(error.place) is False
                ):
                    profile.from_source[error.place] = True
                    profile.lost = profile.lost or str(error)
                    continue
                if profile.lost:  # the user's line says more than one deep in SciPy
                    cause = str(error).partition("\n")[0]
                    text = f"{profile.lost}\nnote: its Python source was tried, but {cause}"
                    raise CompileError(text) from None
                raise CompileError(*error.args) from None

    def run(
        self,
        arguments: Arguments,
        keywords: tuple[str, ...],
        use: Callable[[Compilation], Any],
        find: Callable[[Arguments, tuple[str, ...]], Compilation] | None = None,
    ) -> Any:
        """Let `use` run the program for this call, and after a miss, the next one."""
        find = find or self.compilation
        found = [find(arguments, keywords)]
        if found[0].interface.boundary is None:
            try:
                return use(found[0])
            except TapeIsFull:
                self._on_full_tape()
            return self.run(arguments, keywords, use, find)

        def once(log: Log) -> Any:
            while True:
                compilation = found.pop() if found else find(arguments, keywords)
                log.written = _written(compilation.interface, arguments)
                try:
                    if (result := use(compilation)) is not DECLINED:
                        return result
                except TapeIsFull as error:
                    self._on_full_tape()
                    raise Miss(str(error)) from None

        return until_done(Log(self._profile, arguments), once, self._retire)

    def call_with(self, compilation: Compilation, arguments: Arguments) -> Any:
        """For `run`: the call by position, which this compilation accepts."""
        if compilation.interface.boundary is None:
            return self(*arguments)  # type: ignore[operator]
        with hunting(False):
            return self._call_open(compilation, arguments)

    def _call_open(self, compilation: Compilation, arguments: Arguments) -> Any:
        return compilation.program.call(compilation.interface, arguments)

    def _on_full_tape(self) -> None:
        """From now on, gradients are compiled with checkpoints. See Note [Budget]."""
        with lock:
            self._profile.has_long_tapes = True
            self._profile.version += 1
            self._retired += self._compilations  # one of them is still running
            self._compilations.clear()

    def _retire(self, log: Log) -> None:
        with lock:
            kept = (x for x in self._compilations if x.interface.boundary is not log.boundary)
            self._compilations[:] = kept if log.boundary else self._compilations

    def _lowered(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        savers = lowering.savers(self.options.save_graphs, self.options.plugins)
        graph, interface = self.lower(arguments, keywords, self._history(), savers)
        return Compilation(interface, lambda: graph)

    def _hunt_nans(self, arguments: Arguments, keywords: tuple[str, ...]) -> Any:
        """A program with no outward effect runs at full speed, and again if it must be watched."""

        def hunt(found: Compilation) -> Any:
            if found.interface.outline.has_io or found.interface.outline.may_overlap:
                return lowering.watched(found.graph, found.interface, arguments)
            inputs = found.interface.copied(found.interface.values(arguments), only_written=True)
            result = found.on_values(*found.interface.values(arguments))
            if lowering.holds_nan(result):
                found.watched(*inputs)
            return result

        return self.run(arguments, keywords, hunt, self.with_graph)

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


def _copied_when_needed(history: Callable[[], SizeHistory]) -> Callable[[], SizeHistory]:
    return functools.cache(lambda: history().copy())


def _on_host(backend: str, function: Any) -> CompiledFunction:
    return compiled_for("numpy" if backend == "numpy" else "native", function, Options())


def _flat(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, tuple[str, ...]]:
    return (*args, *kwargs.values()), tuple(kwargs)


def _written(interface: Interface, arguments: Arguments) -> Callable[[], list[Any]]:
    """The inputs on the host that a program may write."""
    sources = [interface.inputs[k] for k in interface.outline.written]
    return lambda: [x.fetch(arguments) for x in sources if type(x) is not StandIn]


class NumPyFunction(CompiledFunction):
    backend = "numpy"

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        compilation = self._lowered(arguments, keywords)
        compilation.program = lowering.NumPyProgram(compilation.graph)
        return compilation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, keywords = _flat(args, kwargs)
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, keywords)
        return self.run(arguments, keywords, lambda x: x.program.call(x.interface, arguments))


class PluginFunction(NumPyFunction):
    def __init__(self, function: Any, options: Options) -> None:
        self.backend = options.backend
        super().__init__(function, options)

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        build = lowering.Plugins(self.options.plugins).backend(self.backend)
        compilation = self._lowered(arguments, keywords)
        compilation.program = lowering.PluginProgram(self.backend, build, compilation.graph)
        return compilation


class _Unavailable(NumPyFunction):
    """For a host without native code. Only a call is refused, so another back end can wrap it."""

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        require_known_host()
        return super()._compile(arguments, keywords)


class CudaFunction(CompiledFunction):
    backend = "cuda"

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        require_known_host()
        compilation = self._lowered(arguments, keywords)
        compilation.program = _cuda().CudaProgram(compilation.graph, compilation.interface)
        return compilation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, keywords = _flat(args, kwargs)
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, keywords)
        with _cuda().Imports() as imports:
            return self.run(
                arguments, keywords, lambda x: x.program.call(x.interface, arguments, imports)
            )

    def with_graph(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        """Its callers keep copies of the inputs, and a device array's stand-in has no elements."""
        with _cuda().Imports() as imports:
            found = self.compilation(arguments, keywords)
        if imports:
            cause = "`vjp` and `debug_nans` do not take device arrays"
            raise compile_error(cause, found.interface.path, "use `grad`, or pass NumPy arrays")
        return found

    def _call_open(self, compilation: Compilation, arguments: Arguments) -> Any:
        with _cuda().Imports() as imports:
            return compilation.program.call(compilation.interface, arguments, imports)

    def _final_graph(self, arguments: Arguments, keywords: tuple[str, ...]) -> FuncGraph:
        with _cuda().Imports():
            return self.compilation(arguments, keywords).graph

    def stages(self, /, *args: Any, **kwargs: Any) -> dict[str, FuncGraph]:
        with _cuda().Imports():
            return super().stages(*args, **kwargs)


def _cuda() -> Any:
    return loading.load("anfir.backends.cuda")


class NativeFunction(NativeCallable, CompiledFunction):
    """The newest program's entry is called first, and each hands a miss to the one before."""

    backend = "native"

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
        self._lineage = ""  # the keys of its programs so far, on which the next one depends
        self._remade: list[Compilation] = []

    def _compile(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        thread_count()  # a bad setting is told at once, whatever the program needs
        # Plugins are code that no key covers, and they and the verifier must see the passes run.
        is_observed = self.options.plugins or self.options.save_graphs or declared()
        if is_observed or os.environ.get("ANFIR_VERIFY") == "1":
            compilation = self._lowered(arguments, keywords)
            code = lowering.machine_code(compilation.graph)
            compilation.interface.outline = code.outline
            self._lineage += "observed"
        else:
            warm = self._warm_start(arguments, keywords)
            found = warm and self._started_warm(warm)
            compilation, code = found or self._specialized(arguments, keywords, warm)
        if compilation.interface.boundary is None:
            self._entry = _linked(compilation, code, self._entry).program.entry
        else:  # its calls need a log, so they take the slow path
            _linked(compilation, code, slow_path())
        return compilation

    def _on_full_tape(self) -> None:
        with lock:
            CompiledFunction._on_full_tape(self)
            self._retired += self._remade
            self._entry, self._remade = slow_path(), []
            self._lineage += "long tapes"

    def _warm_start(self, arguments: Arguments, keywords: tuple[str, ...]) -> WarmStart | None:
        function, path = innermost(self.function, arguments)
        if type(function) is not FunctionType or "observed" in self._lineage:
            return None
        outermost = type(getattr(self.function, "options", None)).__name__
        context = f"{_machine()} {path} {outermost} {self.options.is_strict} {self._lineage}"
        return WarmStart(self.function, (function.__code__, context), arguments, keywords)

    def _started_warm(self, warm: WarmStart) -> tuple[Compilation, MachineCode] | None:
        found = warm.load()
        if found is None or (code := Stored(found.program, found.objects).load()) is None:
            return None
        self._history, self._lineage = functools.cache(found.history), self._lineage + found.program
        return Compilation(found.interface, None), code

    def _specialized(
        self, arguments: Arguments, keywords: tuple[str, ...], warm: WarmStart | None
    ) -> tuple[Compilation, MachineCode]:
        compilation, code, stored = self._from_source(arguments, keywords, self._history())
        if compilation.interface.boundary is not None:
            return compilation, code
        if warm and stored.key:
            warm.save(compilation.interface, stored.key, stored.objects, self._history())
        self._lineage += stored.key or "observed"
        return compilation, code

    def _from_source(
        self, arguments: Arguments, keywords: tuple[str, ...], history: SizeHistory
    ) -> tuple[Compilation, MachineCode, Stored]:
        request = lowering.Request(self.function, arguments, keywords, history, self._profile)
        stored = Stored.of(typed := lowering.specialized(request), _machine())
        compilation = Compilation(request.interface, lambda: lowering.finished(typed))
        if (code := stored.load()) is None:
            stored.save(code := lowering.machine_code(compilation.graph))
        compilation.interface.outline = code.outline
        return compilation, code, stored

    def with_graph(self, arguments: Arguments, keywords: tuple[str, ...]) -> Compilation:
        if (found := self.compilation(arguments, keywords)).has_graph:
            return found
        with compiling(), hunting(False):
            for remade in self._remade:
                if not remade.interface.objection(arguments, keywords):
                    return remade
            remade, code, _ = self._from_source(arguments, keywords, self._history().copy())
            self._remade.append(_linked(remade, code, slow_path()))
            return remade

    def _call_open(self, compilation: Compilation, arguments: Arguments) -> Any:
        return compilation.program.alone(*arguments)

    def _on_miss(self, arguments: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any:
        names = keywords or ()
        if HUNTING_NANS.get():
            return self._hunt_nans(arguments, names)
        count = len(arguments) - len(names)
        args, kwargs = arguments[:count], dict(zip(names, arguments[count:], strict=True))

        def use(compilation: Compilation) -> Any:
            if compilation.interface.boundary is None:
                return self(*args, **kwargs)
            return compilation.program.alone(*args, **kwargs)

        guesses = [x for x in self._compilations[-MAX_TRIED:] if x.interface.boundary is not None]

        def find(*call: Any) -> Compilation:
            """An entry tests its guards much faster than Python does."""
            return guesses.pop() if guesses else self.compilation(*call)

        return self.run(arguments, names, use, find)


def _machine() -> str:
    return f"{target()} {thread_count()}"


def _linked(compilation: Compilation, code: MachineCode, otherwise: int) -> Compilation:
    compilation.program = NativeProgram(code, compilation.interface, otherwise)
    return compilation


BACKENDS: dict[str, type[CompiledFunction]] = {
    kind.backend: kind for kind in (NativeFunction, NumPyFunction, CudaFunction)
}


def inherited(fn: object) -> tuple[type[CompiledFunction], Options]:
    """A transform of a compiled function keeps its back end and options."""
    if isinstance(fn, CompiledFunction):
        return type(fn), fn.options
    return NativeFunction, Options()


def compiled_for(backend: str, function: Any, options: Options) -> CompiledFunction:
    if backend in BACKENDS:
        return BACKENDS[backend](function, attrs.evolve(options, backend=""))
    lowering.Plugins(options.plugins).backend(backend)  # a wrong name is told at once
    return PluginFunction(function, attrs.evolve(options, backend=backend))
