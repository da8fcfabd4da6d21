"""Links the code of one program, and reports its exceptions."""

import functools
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, NoReturn

from anfir.backends.llvm.jit import Library, Object, compile_object
from anfir.backends.native import runtime
from anfir.backends.native.entry.callable import NativeCallable, slow_path
from anfir.backends.native.entry.stack import room_for_frames
from anfir.backends.native.entry.vectorcall import ENTRY, MAIN, entry_module
from anfir.backends.native.runtime.memory import TAPE_IS_FULL, Context
from anfir.blame import owning
from anfir.calling.budget import TapeIsFull
from anfir.calling.interface import Interface, Outline
from anfir.ir import Location
from anfir.ir.tracebacks import with_frames
from anfir.ops.limits import located, past_handlers

BACKEND = "the native back end"
NO_MEMORY = "unable to allocate {0:,} bytes"
_SATURATED = 2**63 - 1  # a length whose computation overflowed


class Site(NamedTuple):
    """A place at which the program can fail, and the exception if Python has set none."""

    frames: list[Location]
    error: type[BaseException]
    message: str
    is_catchable: bool = False


class MachineCode(NamedTuple):
    """All of a program but its entry. It holds no address, so another process can link it."""

    body: Object
    sites: list[Site]
    outline: Outline


class _Entry(NativeCallable):
    def __init__(self, library: Library, program: object) -> None:
        self._entry, self._keeps = library.addresses[ENTRY], (library, program)

    def _on_miss(self, *_: object) -> NoReturn:
        raise ValueError("these arguments do not have the extents that the program was made for")

    def _on_full_tape(self) -> NoReturn:
        raise TapeIsFull("the gradient has stored more than its budget")


DECLINED = object()


class _Alone(_Entry):
    def _on_miss(self, *_: object) -> object:  # type: ignore[override]
        return DECLINED


class NativeProgram:
    def __init__(self, code: MachineCode, interface: Interface, otherwise: int) -> None:
        """Calls that fail the guards go on to the entry at the address `otherwise`."""
        self._report = functools.partial(_report, code.sites, interface.handled)
        self._room = room_for_frames(code.body.image)
        with owning(BACKEND):
            objects = code.body, self._entry_for(interface, otherwise)
            self._library = Library(objects, [ENTRY, MAIN], runtime.address)
        self.entry = self._library.addresses[ENTRY]
        weakref.finalize(self, runtime.trim).atexit = False

    def _entry_for(self, interface: Interface, otherwise: int) -> Object:
        module = entry_module(interface, otherwise, self._report, self._room)
        return compile_object(module, is_hot=False)

    def _address(self, name: str) -> int | None:
        return self._library.addresses.get(name) or runtime.address(name)

    def alone(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call a program that was linked with the slow path. Gives DECLINED if a guard fails."""
        return self._alone(*args, **kwargs)

    @functools.cached_property
    def _alone(self) -> Callable[..., Any]:
        return _Alone(self._library, None)

    def entered_by(self, interface: Interface) -> Callable[..., Any]:
        """The same machine code behind another interface."""
        entry = self._entry_for(interface, slow_path())
        return _Entry(Library([entry], [ENTRY], self._address), self)


def _report(
    sites: Sequence[Site],
    handled: Collection[type[BaseException]],
    error: BaseException | None,
    context: bytes,
    called: NativeCallable,
) -> None:
    """Raises, unless the call is to start again."""
    words = memoryview(context).cast("q")
    trail = [sites[k] for k in words[Context.TRAIL :][: words[Context.TRAIL_LENGTH]]]
    if error is None:
        message = trail[0].message
        numbers = [*words[Context.DETAILS :][: Context.DETAILS_SIZE], *"?" * len(message)]
        error = trail[0].error(message.format(*numbers))
        if message.startswith(NO_MEMORY) and numbers[0] == TAPE_IS_FULL:
            return called._on_full_tape()
        if message.startswith(NO_MEMORY) and numbers[0] == _SATURATED:
            error = ValueError("array is too big")
    # An exception that ends the call from inside a `try` has passed it by. See Note [Signals].
    if words[Context.DEFERRING] or not (trail and trail[0].is_catchable):
        error = past_handlers(error, handled)
    frames = [frame for site in trail for frame in site.frames]
    raise with_frames(located(error, frames), frames)
