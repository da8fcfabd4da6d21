"""What `compile` returns: a callable that keeps one program for each signature."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from anfir.backends.native import NativeCallable, NativeProgram, slow_path
from anfir.backends.numpy import NumPyProgram
from anfir.errors import CompileError, compile_error
from anfir.ir import FuncGraph, clone
from anfir.library.transforms import Compiled, Gradient
from anfir.passes import standard_pipeline
from anfir.passes.guards import Arguments, Interface
from anfir.passes.specialize import Request, SizeHistory

MAX_COMPILATIONS = 256
_COMPILER_FRAMES = 20_000  # parsing and specialising recurse as deep as the program nests
_lock = threading.RLock()  # LLVM's context, and the recursion limit, belong to the process


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _COMPILER_FRAMES)
        try:
            yield
        except RecursionError:
            raise CompileError(
                "the program, or one of its arguments, is nested too deeply"
            ) from None
        except CompileError as error:
            raise error.with_traceback(None) from None
        finally:
            sys.setrecursionlimit(limit)


class CompiledFunction(Compiled):
    def __init__(self, function: Any) -> None:
        original = function
        while isinstance(original, Gradient):
            original = original.function
        functools.update_wrapper(self, original, updated=())  # type: ignore[arg-type]
        self.function = function
        self._history = SizeHistory()
        self._interfaces: list[Interface] = []

    @property
    def compilations(self) -> int:
        """How many signatures have been compiled."""
        return len(self._interfaces)

    def stages(self, *args: Any, **kwargs: Any) -> dict[str, FuncGraph]:
        """The graph after each pass, in order, for a first call with these arguments."""
        snapshots: dict[str, FuncGraph] = {}

        def observe(name: str, graph: FuncGraph) -> None:
            snapshots[name] = clone(graph)

        request = Request(self.function, (*args, *kwargs.values()), (*kwargs,), SizeHistory())
        with _compiling():
            standard_pipeline(request).run(observe)
        return snapshots

    def _position(self, arguments: Arguments, keywords: tuple[str, ...]) -> int:
        """Of the program for this call, which is compiled if there is none."""
        with _lock:
            for position, interface in enumerate(self._interfaces):
                if interface.accepts(arguments, keywords):
                    return position
            with _compiling():
                request = Request(self.function, arguments, keywords, self._history)
                graph = standard_pipeline(request).run()
                if self.compilations == MAX_COMPILATIONS:
                    raise compile_error(
                        f"this function has been compiled {MAX_COMPILATIONS} times",
                        graph.debug_info.call_path,
                        "a string, a tuple's length or the like differs in every call",
                    )
                request.interface.describe(graph)
                self._add_program(graph, request.interface)
            self._interfaces.append(request.interface)
            return self.compilations - 1

    def _add_program(self, graph: FuncGraph, interface: Interface) -> None:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (type(self), (self.function,))

    def __repr__(self) -> str:
        return f"<compiled {getattr(self, '__qualname__', self.function)}>"


class NumPyFunction(CompiledFunction):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._programs: list[NumPyProgram] = []

    def _add_program(self, graph: FuncGraph, interface: Interface) -> None:
        self._programs.append(NumPyProgram(graph, interface))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = (*args, *kwargs.values())
        return self._programs[self._position(arguments, tuple(kwargs))].run(arguments)


class NativeFunction(NativeCallable, CompiledFunction):
    """The newest program's entry is called first, and each hands a miss to the one before."""

    def __init__(self, function: Any) -> None:
        CompiledFunction.__init__(self, function)
        self._programs: list[NativeProgram] = []
        with _lock:
            self._entry = slow_path()

    def _add_program(self, graph: FuncGraph, interface: Interface) -> None:
        self._programs.append(NativeProgram(graph, interface, self._entry))
        self._entry = self._programs[-1].entry

    def _on_miss(self, arguments: tuple[Any, ...], keywords: tuple[str, ...] | None) -> Any:
        names = keywords or ()
        self._position(arguments, names)
        count = len(arguments) - len(names)
        return self(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


BACKENDS: dict[str, Callable[[Any], CompiledFunction]] = {
    "native": NativeFunction,
    "numpy": NumPyFunction,
}
