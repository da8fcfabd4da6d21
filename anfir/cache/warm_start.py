"""Finds a program on disk from a call alone, with no parsing and no specialising.

Note [Warm starts]
------------------
A program is right for every call that passes its guards. So to reuse one from another process it
is enough to store its interface, and to run the guards. But guards name live objects:

    Is(f.__code__, <code object>)      HasType(model, <class Net>)      Is(globals.np, <module>)

Each such object is stored as a *reference*: where to find it, which is the source of the guard
that names it, and its description (`descriptions.py`). A reader takes the guards in order. It
fetches the object, compares its description, binds the reference to it, and runs the guard. An
edit to a helper in any file changes a description, and a changed global fails a guard.

Invariant: a program is reused only if all its guards hold, with each reference bound to an object
of its own that is described as the writer's was. Anything else costs a specialisation, after which
`programs.py` may still find the machine code.
"""

import builtins
import contextlib
import enum
import functools
import importlib
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from anfir.cache import disk
from anfir.cache.descriptions import NotPortable, by_name, code_digest, description, published
from anfir.cache.programs import compiler_stamp
from anfir.calling import definitions, guards
from anfir.calling.ambient import Ambient, ClassIsUnchanged, outline_of
from anfir.calling.interface import Interface
from anfir.calling.sources import UNDEFINED, Arguments, Entry, Fixed, Source
from anfir.ir.nodes import OPERATORS, Operator

MAX_CANDIDATES = 8  # under one key, the newest first
_BY_VALUE = (
    *(bool, int, float, complex, str, bytes, tuple, frozenset, range, slice),
    *(types.NoneType, types.EllipsisType, np.generic, np.dtype),
)
_CONTAINERS = list, dict, set, functools.partial


class Found(NamedTuple):
    interface: Interface
    program: str  # the key of its machine code
    objects: list[Any]  # the constants that the machine code takes from its process
    history: Callable[[], Any]  # gives the function's `SizeHistory` after this compilation


def _is_ours(found: object) -> bool:
    return str(getattr(found, "__module__", "")).startswith("anfir.")


def _summary(found: object, place: str) -> str:
    """A function's globals are read through guards, so only their name and built-ins matter."""
    if place == "at" and type(found) is dict:
        names = found.get("__builtins__", builtins)
        return f"{found.get('__name__')} {names is builtins or names is vars(builtins)}"
    return "" if place in ("self", "vars", "base") else description(found)


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, function: object) -> None:
        super().__init__(file)
        self._places: dict[int, tuple[object, str, object]] = {}
        self._numbers: dict[int, int] = {}
        self.locate(function, "self", None)
        self.locate(sys.modules, "vars", None)

    def locate(self, found: object, place: str, where: object) -> None:
        """Note how a reader finds an object, and so its bases or its namespace."""
        if found is None or type(found) is bool or id(found) in self._places:
            return
        self._places[id(found)] = found, place, where
        if isinstance(found, types.ModuleType):
            self.locate(vars(found), "vars", found)
        for position, base in enumerate(found.__mro__[1:] if isinstance(found, type) else (), 1):
            if not published(base):
                self.locate(base, "base", (found, position))

    def note(self, guard: guards.Guard) -> None:
        if isinstance(guard, guards.Is) and isinstance(guard.other, Fixed):
            self.locate(guard.other.value, "at", guard.source)
            if isinstance(guard.other.value, enum.Enum):
                self.locate(type(guard.other.value), "type", guard.source)
        elif isinstance(guard, guards.HasType | guards.HasLength) and not published(guard.type):
            self.locate(guard.type, "type", guard.source)

    def persistent_id(self, found: Any) -> object:
        if id(found) in self._numbers:
            return self._numbers[id(found)]
        if id(found) not in self._places and not self._needs_reference(found):
            return None
        _, place, where = self._places[id(found)]
        number = self._numbers[id(found)] = len(self._numbers)
        return number, place, where, _summary(found, place)

    def _needs_reference(self, found: Any) -> bool:
        if type(found) is Fixed and isinstance(found.value, _CONTAINERS):
            self._locate_namespace(found.value)
        if isinstance(found, Operator):
            raise NotPortable
        is_data = isinstance(found, _BY_VALUE + _CONTAINERS) or _is_ours(type(found))
        if is_data or (isinstance(found, type) and (_is_ours(found) or found in _BY_VALUE)):
            return False
        if isinstance(found, types.ModuleType):
            self.locate(found, "module", found.__name__)
        elif name := published(found):
            self.locate(found, "name", name)
        else:
            raise NotPortable
        return True

    def _locate_namespace(self, namespace: Any) -> None:
        """A guard reads from it, so a copy would not do."""
        if id(namespace) not in self._places:
            module = sys.modules.get(namespace.get("__name__")) if type(namespace) is dict else None  # type: ignore[arg-type]
            if module is None or vars(module) is not namespace:
                raise NotPortable
            self.locate(module, "module", module.__name__)

    def reducer_override(self, found: Any) -> Any:
        if isinstance(found, ClassIsUnchanged):
            return _class_guard, (found.source,)
        if isinstance(found, Ambient):  # without what it remembers of this process
            fields = (x for x in attrs.fields(type(found)) if x.eq)
            return type(found), tuple(getattr(found, x.name) for x in fields)
        return NotImplemented


def _class_guard(source: Fixed) -> ClassIsUnchanged:
    return ClassIsUnchanged(source, outline_of(source.value))


def _fetched(source: Source, arguments: Arguments) -> object:
    """NumPy, SciPy and anfir load a submodule when it is first read."""
    found = source.fetch(arguments)
    if found is UNDEFINED and isinstance(source, Entry):
        name = source.whole.fetch(arguments).get("__name__")
        if str(name).partition(".")[0] in ("numpy", "scipy", "anfir"):
            getattr(sys.modules[name], source.key, None)
            return source.fetch(arguments)
    return found


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes, function: object, arguments: Arguments) -> None:
        super().__init__(io.BytesIO(data))
        self._function, self.arguments = function, arguments
        self._bound: dict[int, object] = {}
        self._taken: set[int] = set()

    def persistent_load(self, reference: Any) -> object:
        if isinstance(reference, int):
            return self._bound[reference]
        number, place, where, wanted = reference
        found = self._bound[number] = self._found(place, where)
        if id(found) in self._taken or _summary(found, place) != wanted:
            raise NotPortable
        self._taken.add(id(found))
        return found

    def _found(self, place: str, where: Any) -> object:
        match place:
            case "self":
                return self._function
            case "at":
                return _fetched(where, self.arguments)
            case "type":
                return type(_fetched(where, self.arguments))
            case "base":
                return where[0].__mro__[where[1]]
            case "vars":
                return sys.modules if where is None else vars(where)
            case "module":
                return sys.modules.get(where)
        if where[0].startswith("anfir."):
            importlib.import_module(where[0])
        return by_name(*where)

    def passes(self, guard: guards.Guard) -> bool:
        return guard.holds(guard.source.fetch(self.arguments), self.arguments)


def _shapes(interface: Interface, arguments: Arguments) -> list[tuple[int, ...]]:
    """Other extents might pass the guards, but would have got a program of their own."""
    return [x.shape for x in interface.fetch(arguments) if type(x) is np.ndarray]


def _signature(arguments: Arguments) -> Iterator[object]:
    for x in arguments:
        yield (x.dtype.str, x.shape) if type(x) is np.ndarray else type(x).__qualname__


class WarmStart:
    """The place of the programs for one call."""

    def __init__(
        self,
        function: object,
        identity: tuple[types.CodeType, str],
        arguments: Arguments,
        keywords: Sequence[str],
    ) -> None:
        """`identity` has the innermost code, and all else that tells calls apart before guards."""
        self._function, self._arguments, self._keywords = function, arguments, tuple(keywords)
        code, context = identity
        call = repr((list(_signature(arguments)), self._keywords))
        self._key = disk.key_of("warm start", compiler_stamp(), code_digest(code), context, call)
        # A user's primitive or definition changes what a call means, and no guard sees that.
        is_built_in = all(operator.is_built_in for operator in OPERATORS.values())
        self._is_allowed = is_built_in and not definitions.GIVEN

    def _candidates(self) -> list[bytes]:
        data = disk.load(self._key) if self._is_allowed else None
        return pickle.loads(data) if data else []

    def load(self) -> Found | None:
        for data in self._candidates():
            with contextlib.suppress(NotPortable):
                if found := self._read(_Reader(data, self._function, self._arguments)):
                    return found
        return None

    def _read(self, reader: _Reader) -> Found | None:
        own = []
        while (guard := reader.load()) is not None:
            if not reader.passes(guard):  # the next may rely on it to fetch its object
                return None
            own.append(guard)
        interface, shapes, program, objects = reader.load()
        interface.guards += own
        is_right = not interface.objection(self._arguments, self._keywords)
        if not is_right or shapes != _shapes(interface, self._arguments):
            return None
        reader.arguments = ()  # the reader is kept for the history, whose references are bound
        return Found(interface, program, objects, reader.load)

    def save(self, interface: Interface, program: str, objects: list[Any], history: object) -> None:
        if not (self._is_allowed and interface.is_portable):
            return
        writer = _Writer(file := io.BytesIO(), self._function)
        ambient = [guard for guard in interface.guards if isinstance(guard, Ambient)]
        try:
            for guard in (x for x in interface.guards if not isinstance(x, Ambient)):
                writer.note(guard)
                writer.dump(guard)
            writer.dump(None)
            shapes = _shapes(interface, self._arguments)
            writer.dump((attrs.evolve(interface, guards=[*ambient]), shapes, program, objects))
            writer.dump(history)
        except (NotPortable, pickle.PicklingError, AttributeError, RecursionError):
            return
        kept = dict.fromkeys([file.getvalue(), *self._candidates()])
        disk.store(self._key, pickle.dumps(list(kept)[:MAX_CANDIDATES]))
